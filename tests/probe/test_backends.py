"""Every backend that this torch has, and the one graph format that they share."""

import contextlib
import functools
import importlib.util
import symtable
import sys

import pytest
import torch

from canitrace.probe.backends import lines_for, strategy_of
from canitrace.probe.backends.base import Task
from canitrace.probe.contract import Device
from canitrace.probe.contract.backends import BACKENDS
from canitrace.probe.models.subject import Call, NotAvailableError
from tests.support.backends import TELLS_WHAT_RUNS, assert_shown_is_run
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.scripts import assert_verdict, check, script

NESTED = script(
    """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([nn.Linear(4, 3)])
        def forward(self, x):
            return torch.sigmoid(self.blocks[0](x))
    model = Net()
    """,
    "torch.randn(2, 4)",
)
GONE = ["hf_fx", "pre_autograd"]
# `compile` is inductor again, at a compile's cost, and test_options.py has it.
LEFT_OUT = ["as_written", "load", "compile"]
NOT_INSTALLED = [name for name, row in BACKENDS.items() if not all(map(importlib.util.find_spec, row.needs.packages))]
# inductor comes first, so that the batch checks the compiler once for both of its kinds.
PRESENT = [
    backend for backend in dict.fromkeys(["inductor", *BACKENDS]) if backend not in GONE + NOT_INSTALLED + LEFT_OUT
]


@pytest.fixture(scope="module")
def outcome_and_log(bench):
    return functools.cache(lambda backend: (bench.run(NESTED + TELLS_WHAT_RUNS, backend, timeout=900), bench.last_log))


@pytest.fixture
def outcome_of(outcome_and_log):
    return lambda backend: outcome_and_log(backend)[0]


@pytest.mark.parametrize("backend", PRESENT)
def test_a_backend_captures_a_small_model(outcome_of, backend):
    assert_verdict(outcome_of(backend), "pass", "agrees with eager on 4 calls")


@pytest.mark.parametrize("backend", ["jit_trace", "jit_script", "export", "export_strict"])
def test_what_can_be_saved_is_loaded_and_run_again(outcome_of, backend):
    assert check(outcome_of(backend), "saving and loading").status == "passed"


@pytest.mark.parametrize("backend", GONE)
def test_a_backend_that_the_environment_lacks_is_unavailable(outcome_of, backend):
    assert_verdict(outcome_of(backend), "unavailable", "has no")


@pytest.mark.parametrize("backend", PRESENT)
def test_every_graph_has_the_same_format(outcome_of, backend):
    (graph,) = outcome_of(backend).graphs
    seen = set()
    for node in graph.nodes:
        assert node.name not in seen
        assert set(node.inputs) <= seen
        seen.add(node.name)
    assert {"input", "call", "output"} <= {node.kind for node in graph.nodes}
    assert "sigmoid" in graph.text.lower()
    (sigmoid,) = [node for node in graph.nodes if "sigmoid" in node.operator.lower()]
    assert sigmoid.inputs[0] in sigmoid.arguments
    # TorchScript's compiler knows no shapes.
    assert (sigmoid.shape, sigmoid.dtype) == (("", "") if backend == "jit_script" else ("[2, 3]", "float32"))
    assert sigmoid.source == "script.py:7"
    assert any(node.module == "blocks.0" for node in graph.nodes if node.kind == "call")


@pytest.mark.parametrize("backend", ["dynamo", "export", "jit_trace"])
def test_a_graph_is_the_same_from_run_to_run_so_that_it_is_stored_once(bench, outcome_of, backend):
    assert bench.run(NESTED, backend).graphs == outcome_of(backend).graphs


@pytest.mark.parametrize(
    ("body", "backend"),
    [
        ("def model(x): return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))", "export"),
        ("def model(x): return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))", "dynamo"),
        ("def model(x): return x.sin() if x.sum() > 0 else x.cos()", "jit_script"),
        ("@torch.jit.script\ndef model(x): return x.sin() if x.sum() > 0 else x.cos()", "onnx_legacy"),
    ],
)
def test_branches_are_subgraphs(bench, body, backend):
    outcome = bench.run(script(body), backend)
    assert_verdict(outcome, "pass")
    nodes = outcome.graphs[0].nodes
    homes = {node.subgraph for node in nodes if node.operator.lower().split(".")[1:2] in (["sin"], ["cos"])}
    assert len(homes - {""}) == 2


def test_module_paths_survive_decorators_and_global_modules(bench):
    body = """
        ACTIVATION = nn.Tanh()
        class Block(nn.Module):
            def forward(self, x): return ACTIVATION(x * 2)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.block = Block()
            def forward(*args): return args[0].block(args[1])
        model = Net()
    """
    nodes = bench.run(script(body), "dynamo").graphs[0].nodes
    assert [node.module for node in nodes if node.kind == "call"] == ["block", "block"]


@pytest.mark.parametrize(
    ("backend", "adaptation"),
    [("export", "wrapped in a module"), ("jit_trace", "a wrapper supplies"), ("onnx_legacy", "a wrapper supplies")],
)
def test_a_call_that_an_api_cannot_take_is_adapted_and_says_so(bench, backend, adaptation):
    outcome = bench.run(script("def model(x, k, y): return x * k + y", "torch.rand(2), 3, torch.rand(2)"), backend)
    assert_verdict(outcome, "pass")
    assert any(adaptation in line for line in outcome.adaptations)


def test_a_file_that_onnxruntime_cannot_load_is_unverified(bench):
    outcome = bench.run(NESTED, "onnx_legacy", "bf16")
    assert_verdict(outcome, "unverified", "cannot load it")
    assert outcome.graphs


def test_a_missing_compiler_is_unavailable_and_asked_again_next_time(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    for backend in ("inductor", "aot_inductor", "compile", "dynamo[backend=inductor]"):
        with pytest.raises(NotAvailableError, match="no-such-compiler is not on the path: install it") as raised:
            strategy_of(backend).require("cpu")
        assert raised.value.fault == "machine"
    strategy_of("compile[backend=aot_eager]").require("cpu")


def test_a_missing_onnx_package_is_unavailable_with_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for backend in ("onnx", "onnx_legacy"):
        with pytest.raises(NotAvailableError, match="lacks onnxruntime: pip install onnxruntime"):
            strategy_of(backend).require("cpu")


@pytest.mark.parametrize("backend", PRESENT)
def test_the_lines_that_a_repro_shows_are_those_that_the_cell_ran(outcome_and_log, backend):
    assert_shown_is_run(*outcome_and_log(backend))


@pytest.mark.parametrize("backend", [name for name, row in BACKENDS.items() if row.function])
def test_a_row_names_functions_that_write_lines_even_where_the_backend_is_missing(backend):
    row = BACKENDS[backend]
    with contextlib.suppress(NotAvailableError):
        strategy_of(backend).require(Device.CPU)
    capture = lines_for(backend, Task(torch.nn.ReLU(), Call((torch.ones(2),), {}), Device.CPU), "layer")
    source = "\n".join([*capture.lines, *capture.to_reload, *capture.to_run])
    names = symtable.symtable(source, backend, "exec")
    assert names.lookup("layer").is_referenced()
    assert names.lookup("program").is_assigned()
    assert not row.counterpart or BACKENDS[row.counterpart].counterpart == backend


@pytest.mark.parametrize("backend", ["tensorrt", "fx[leaves=all]"])
def test_a_backend_that_is_not_in_the_table_is_our_error_and_the_batch_goes_on(bench, backend):
    model = script("def model(x): return x + 1  # " + backend)
    outcome = bench.run(model, backend)
    assert_verdict(outcome, "error", f"has no backend {backend}: upgrade it")
    assert (outcome.fault, outcome.graphs, bench.last_is_reusable) == ("canitrace", [], False)
    assert_verdict(bench.run(model, "fx"), "pass")


@pytest.mark.parametrize("backend", ["jit_trace", "onnx_legacy"])
def test_arguments_that_have_no_literal_reach_the_model_as_they_are(bench, backend):
    body = """
        import enum, types
        Key, MARK = enum.Enum("Key", "A B"), object()
        def model(table, box, mark, one, same):
            assert mark is MARK and one is same
            return table[Key.B] - table[Key.A] * box.scale + getattr(box, "a b")
    """
    table, box = (
        "{Key.A: torch.rand(2), Key.B: torch.rand(2)}",
        'types.SimpleNamespace(scale=3, **{"a b": torch.rand(2)})',
    )
    assert_verdict(bench.run(script(body, f"{table}, {box}, MARK, *[[1]] * 2"), backend), "pass", "on 4 calls")


def test_a_default_number_that_the_exporter_makes_an_input_is_fed(bench):
    body = """
        class Net(nn.Module):
            def forward(self, x, mask=None, unused=7, times=2, rate=0.5, flag=True):
                return x * times + rate * flag
        model = Net()
    """
    assert_verdict(bench.run(script(body), "onnx_legacy"), "pass")


def test_onnxruntime_gives_back_a_bfloat16_that_no_input_or_weight_has(bench):
    model = script("def model(x): return x.to(torch.bfloat16)")
    outcome = bench.run(model, "onnx_legacy")
    assert_verdict(outcome, "pass")
    assert not disagreement(outcome, *run_repros(bench, [repro_of(bench, model, outcome)]))


def test_a_functions_keyword_may_have_a_dynamic_size(bench):
    model = """
        import torch
        def model(x, y): return x.relu() + y
        def inputs(): return (torch.randn(3, 2),), {"y": torch.randn(3, 2)}
        dynamic_shapes = {name: {0: torch.export.Dim("rows", max=64)} for name in "xy"}
    """
    assert_verdict(bench.run(model, "export", "dynamic"), "pass")


@pytest.mark.parametrize("backend", [name for name, row in BACKENDS.items() if row.traits.cpu_only])
def test_a_backend_for_the_cpu_does_not_apply_on_a_gpu_whether_or_not_it_is_installed(bench, backend):
    outcome = bench.run(NESTED, backend, device="cuda")
    assert_verdict(outcome, "unavailable", "runs on the CPU only")
    assert outcome.fault == "model"


REGISTERED_CLASSES = """
    import dataclasses, uuid, torch
    @dataclasses.dataclass
    class Extra:
        bias: torch.Tensor = None
    torch.export.register_dataclass(Extra, serialized_type_name=uuid.uuid4().hex)
    def model(x, empty, nested):
        return x + nested["all"][0].bias
    def call(size):
        return (torch.randn(size, 4), Extra(), {"all": [Extra(torch.randn(size, 4))]}), {}
    inputs, other_inputs = lambda: call(3), lambda: call(5)
"""


def test_dynamic_sizes_beside_a_registered_class_that_is_empty_or_nested(bench):
    assert_verdict(bench.run(REGISTERED_CLASSES, "export", "dynamic"), "pass")
