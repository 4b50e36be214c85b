import importlib.util
import sys

import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.services.projects import here
from canitrace.app.services.projects.defaults import Choices, settle
from tests.support.projects import write

TABLE = """[tool.canitrace]
models = ["checks/*.py", "arch:qwen3"]
environments = ["here", "2.8", "envs/old"]
backends = ["export", "fx"]
baseline = "baseline.json"
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)
    files = dict.fromkeys(
        ["checks/a.py", "checks/b.py", "checks/__init__.py", ".venv/bin/python", "part/pyproject.toml"], ""
    )
    return write(tmp_path / "shop [1]", {**files, "pyproject.toml": f"\ufeff{TABLE}".replace("\n", "\r\n")})


def test_the_table_gives_all_from_any_folder(root):
    python, old = f"{root}/.venv/bin/python", f"{root}/envs/old"
    models = [f"{root}/checks/a.py", f"{root}/checks/b.py", "arch:qwen3"]
    names = {python: "here", old: "envs/old"}
    expected = Choices(models, [python, "2.8", old], ["export", "fx"], [], root / "baseline.json", names)
    assert [settle(Choices(), root / folder) for folder in ("", "checks", "part")] == [expected] * 3


def test_a_flag_takes_the_place_of_its_key_and_the_baseline_holds_only_for_the_tables_cells(root):
    some = settle(Choices([f"{root}/checks/a.py"], ["2.8"], ["fx", "onnx"]), root)
    assert (len(some.models), some.environments, some.backends) == (1, ["2.8"], ["fx", "onnx"])
    assert some.baseline == root / "baseline.json"
    for other in (Choices(["bug.py"]), Choices(environments=["2.3"]), Choices(backends=["onnx"])):
        assert (settle(other, root).baseline, settle(other, root, updates=True).baseline) == (None, some.baseline)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('backend = ["fx"]', "Unknown key 'backend'. Did you mean 'backends'"),
        ('backends = ["exprot"]', "Did you mean 'export'"),
        ("environments = [2.10]", "put versions in quotes"),
        ('models = "a.py"', "models: Input should be a valid list"),
        ('models = ["gone/*.py"]', "no file matches 'gone/"),
        ("", "Name a MODEL"),
        ("models = [", "is not valid TOML"),
    ],
)
def test_a_bad_table_is_refused_with_its_file(root, line, message):
    with pytest.raises(BadInputError, match=message) as refusal:
        settle(Choices(), write(root, {"pyproject.toml": f"[tool.canitrace]\n{line}"}))
    assert str(root / "pyproject.toml") in str(refusal.value)


def test_here_is_the_projects_then_the_active_then_our_own(root, tmp_path, monkeypatch):
    assert here.resolve(["Here", "2.8"], tmp_path) == [sys.executable, "2.8"]
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(BadInputError, match="no environment here"):
        here.resolve(["here"], tmp_path)
    monkeypatch.setenv("CONDA_PREFIX", str(write(tmp_path / "conda", {"bin/python": ""})))
    assert here.resolve(["here"], tmp_path) == [f"{tmp_path}/conda/bin/python"]
    assert here.resolve(["here"], root / "part") == [f"{root}/.venv/bin/python"]
    with pytest.raises(BadInputError, match="--server"):
        here.resolve(["here"], root, "http://127.0.0.1:8000")
