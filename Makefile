PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Its needs differ between its CPU and CUDA builds, so it is pinned alone.
TORCH := torch==2.13.0
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
NEEDS_NO_MORE := not releases and not image and not gpu

.PHONY: run test test-long test-releases test-image test-gpu bench lint format pins

run: .venv/.product
	$(BIN)/canitrace serve --demo $(ARGS)

test: .venv/.development
	$(BIN)/python tools/fetch_test_programs.py
	$(PYTEST) -m 'not long and $(NEEDS_NO_MORE)' $(ARGS)

test-long: .venv/.development
	$(BIN)/python tools/fetch_test_programs.py
	$(PYTEST) -m 'long and $(NEEDS_NO_MORE)' $(ARGS)

# RELEASES="2.8.0 2.3.1" chooses some. With MINUTES=30, those that do not fit the time or the disk are left out.
test-releases: .venv/.development
	$(BIN)/python tools/fetch_test_programs.py
	$(BIN)/python -m tools.check_releases $(if $(MINUTES),--minutes $(MINUTES))

# Needs root, mmdebstrap, micromamba and about 10 GB of disk.
test-image: .venv/.development
	$(BIN)/python tools/fetch_test_programs.py
	$(BIN)/pytest -m image $(ARGS)

# Fails without a GPU. docs/gpu.md explains TEST_TORCH, TEST_PYTHON and TEST_DEVICE.
test-gpu: $(if $(TEST_PYTHON),,.venv/.gpu)
	PYTHONUNBUFFERED=1 $(or $(TEST_PYTHON),$(BIN)/python) -m pytest -m gpu --verbose --durations 5 tests/gpu $(ARGS)

bench: .venv/.development
	$(BIN)/python -m benchmarks.throughput $(ARGS)
	$(BIN)/python -m benchmarks.edit_loop

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.development
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

pins: .venv/.product
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml requirements-dev.in --output-file requirements-dev.txt
	echo '$(TORCH)' >> requirements-dev.txt

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "canitrace needs Python 3.11 or later. Name one: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.product: .venv/.created pyproject.toml requirements-dev.txt
	@echo "Installing canitrace and its dependencies into .venv"
	@$(PIP) --constraint requirements-dev.txt --editable .
	@$(BIN)/python -m compileall -q app cli probe workers src/canitrace/*.py
	@touch $@

.venv/.gpu: .venv/.product
	@$(PIP) --constraint requirements-dev.txt pytest
	@touch $@

.venv/.development: .venv/.product
	@echo "Installing the development tools, torch and transformers into .venv"
	@$(PIP) --requirement requirements-dev.txt
	@touch $@
