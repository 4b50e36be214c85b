"""Every measured cell's repro script shows that cell's fault in its environment, or exits with 0 for a pass."""

import json
import os
import shutil
import subprocess

from uv import find_uv_bin

from canitrace.app.services.environments.index_settings import uv_environment
from canitrace.probe.contract import ModelKind, ModelSource
from canitrace.probe.contract.backends import BACKENDS
from tests.support.cases import CASES, EXPECTED
from tests.support.processes import EXAMPLES, canitrace, results_of
from tests.support.releases import ENVIRONMENTS, chosen_releases, spec_for
from tests.support.repros import disagreement, repro_of, run_repros

# A finding and a pass for each release, to run as a user would.
BY_ITSELF = {
    "2.1.2": [("tensor_hasattr_custom", "fx"), ("tensor_hasattr_size", "jit_trace")],
    "2.2.2": [("bert_tokenizer_kwargs", "pre_autograd"), ("tensor_hasattr_size", "jit_trace")],
    "2.3.1": [("tensor_hasattr_custom", "dynamo"), ("tensor_hasattr_size", "jit_trace")],
    "2.7.1": [("tensor_hasattr_size", "dynamo"), ("tensor_hasattr_size", "jit_trace")],
    "2.8.0": [("tensor_hasattr_custom", "export"), ("tensor_hasattr_size", "jit_trace")],
    "2.16.0": [("tensor_hasattr_custom", "fx"), ("tensor_hasattr_size", "export")],
}
ARCHITECTURE_CELLS = {
    "2.1.2": [("hf_fx", "default"), ("jit_trace", "decode")],
    "2.2.2": [("jit_trace", "train")],
    "2.3.1": [("hf_fx", "dynamic"), ("export", "full_size")],
    "2.7.1": [("export", "default")],
    "2.8.0": [("export", "full_size"), ("dynamo", "decode")],
    "2.16.0": [("export", "dynamic"), ("export", "bf16")],
}
KEYWORDS = """
    import torch
    weight = torch.randn(3, 3, requires_grad=True)
    def model(x, *, shift, flip=False):
        return {"y": (x @ weight.to(x.dtype)).tanh() + shift}
    def inputs():
        return (torch.randn(4, 3),), {"shift": torch.ones(4, 1)}
    def other_inputs():
        return (torch.randn(6, 3),), {"shift": torch.ones(6, 1)}
"""


def test_the_repro_of_each_measured_cell_shows_its_verdict(release, release_bench, case_outcome):
    problems, count = [], 0
    for case, releases in EXPECTED.items():
        backends = [backend for backend, verdict in releases.get(release, {}).items() if verdict != "unavailable"]
        outcomes = [case_outcome(case, backend) for backend in backends]
        scripts = [repro_of(release_bench, CASES / f"{case}.py", outcome) for outcome in outcomes]
        runs = run_repros(release_bench, scripts, backends) if scripts else []
        count += len(runs)
        for backend, outcome, run in zip(backends, outcomes, runs, strict=True):
            if problem := disagreement(outcome, run):
                problems.append(f"{case}, {backend}: {problem}")
    assert not problems, "\n".join(problems)
    assert count == sum(v != "unavailable" for case in EXPECTED.values() for v in case.get(release, {}).values())


def problems_in(bench, model, cells):
    outcomes = {cell: bench.run(model, *cell) for cell in cells}
    judged = {cell: outcome for cell, outcome in outcomes.items() if outcome.verdict != "unavailable"}
    assert judged
    assert not [outcome.summary for outcome in judged.values() if outcome.verdict == "error"]
    runs = run_repros(bench, [repro_of(bench, model, outcome) for outcome in judged.values()])
    found = {cell: disagreement(outcome, run) for (cell, outcome), run in zip(judged.items(), runs, strict=True)}
    return "\n".join(f"{cell}: {problem}" for cell, problem in found.items() if problem)


def test_each_case_that_tries_the_judge_has_a_repro_that_agrees(release, release_bench):
    quick = {name for name, backend in BACKENDS.items() if not backend.needs_compiler}
    measured = json.loads((CASES / "judge" / "expected.json").read_text())
    cells = [(case, backend) for case in measured for backend in measured[case].get(release, ()) if backend in quick]
    found = [problems_in(release_bench, CASES / "judge" / f"{case}.py", [(name, "default")]) for case, name in cells]
    assert not any(found), list(zip(cells, found, strict=True))


def test_each_way_of_calling_a_backend_has_a_repro_that_agrees(release_bench):
    quick = ["jit_trace", "dynamo_breaks", "aot_eager", "export_strict", "pre_autograd", "onnx", "onnx_legacy"]
    cells = [(backend, "dynamic") for backend in quick] + [("export_strict", "train"), ("export_strict", "fp16")]
    assert not problems_in(release_bench, KEYWORDS, cells)


def test_an_architecture_has_a_repro_that_agrees_in_each_scenario(release, release_bench):
    model = ModelSource(ModelKind.ARCHITECTURE, architecture="gpt2", head="causal-lm")
    assert not problems_in(release_bench, model, ARCHITECTURE_CELLS[release])


def test_a_repro_exits_as_it_should_in_a_plain_interpreter(release, release_bench, tmp_path):
    for (case, backend), expected in zip(BY_ITSELF[release], (1, 0), strict=True):
        outcome = release_bench.run(EXAMPLES / f"{case}.py", backend)
        (tmp_path / "repro.py").write_text(repro_of(release_bench, EXAMPLES / f"{case}.py", outcome))
        finished = subprocess.run(
            [release_bench.python, "-I", "repro.py"], cwd=tmp_path, capture_output=True, text=True
        )
        assert finished.returncode == expected, finished.stderr
        assert not expected or (outcome.error.type if outcome.error else "not close") in finished.stderr


def test_uv_runs_what_the_command_line_prints_with_the_versions_that_it_pins(tmp_path):
    release, home = chosen_releases()[0], tmp_path / "home"
    case, backend = BY_ITSELF[release][0]
    arguments = [EXAMPLES / f"{case}.py", "--env", spec_for(release), "--backend", backend, "--json"]
    [result] = results_of(canitrace("check", *arguments, home=home, environments_dir=ENVIRONMENTS, cold=1))
    script = canitrace("repro", result["id"], home=home).stdout
    telling = "    print(torch.__version__, sys.prefix)\n    reproduce()"
    (tmp_path / "repro.py").write_text(script.replace("    reproduce()", telling))

    # The wheels are those that built the release's own environment.
    cache = os.environ.get("UV_CACHE_DIR") or str(ENVIRONMENTS / "uv-cache")
    variables = uv_environment(os.environ) | {"UV_CACHE_DIR": cache, "UV_LINK_MODE": "hardlink"}
    finished = subprocess.run(
        [find_uv_bin(), "run", "repro.py"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )

    assert finished.stdout, finished.stderr
    version, prefix = finished.stdout.splitlines()[0].split(" ", 1)
    assert prefix.startswith(cache)
    shutil.rmtree(prefix)
    assert version.partition("+")[0] == release
    assert finished.returncode == 1
    assert (result["error"]["type"] if result["error"] else "not close") in finished.stderr
