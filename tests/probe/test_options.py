"""Backends with options: how a name is read, and what reaches the capture call."""

import pytest

from canitrace.probe.contract.backends import DEFAULT_BACKENDS, are_defaults, canonical, resolve
from canitrace.probe.contract.options import BadBackendError, split
from tests.support.scripts import assert_verdict, script

NET = script(
    """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.norm = nn.Linear(4, 3), nn.BatchNorm1d(3)
        def forward(self, x, double: bool = False):
            return self.norm(self.layer(x)) * (2 if double else 1)
    model = Net()
    """,
    "torch.randn(2, 4)",
)
BRANCH = script("def model(x):\n    x = x * 2\n    return x + 1 if x.sum() > 0 else x - 1")


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" compile[] ", "compile"),
        ("compile[ mode='max-autotune', dynamic = true, ]", "compile[dynamic=True,mode=max-autotune]"),
        ('compile[options={"b": (1,), a.c: -0.5}]', "compile[options={'a.c':-0.5,'b':(1,)}]"),
        ("fx[concrete_args={'a': 'x, y', 'b': 'None'}]", "fx[concrete_args={'a':'x, y','b':'None'}]"),
        ("compile[backend='None']", "compile[backend='None']"),
        ("jit_trace[check_tolerance=1e-3]", "jit_trace[check_tolerance=0.001]"),
    ],
)
def test_all_spellings_of_a_backend_are_one(typed, stored):
    assert canonical(typed) == canonical(stored) == stored
    assert resolve(typed).given == resolve(stored).given


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("compil[dynamic=True]", "Did you mean 'compile'?"),
        ("compile[dynamc=True]", "Unknown compile option 'dynamc'. Did you mean 'dynamic'?"),
        ("compile[mode=max_autotune]", "Did you mean 'max-autotune'?"),
        ("compile[dynamic=1]", "takes True or False or None, not 1"),
        ("compile[dynamic=True", "does not end with"),
        ("compile[dynamic]", "key=value"),
        ("compile[dynamic=True,dynamic=False]", "twice"),
        ("compile[backend=print(1)]", "not a literal"),
        ("compile[options={**a}]", "not a literal"),
        ("compile[options={'a':1e999}]", "not a literal"),
        ("compile[options={'a':1,'a':2}]", "not a literal"),
        ("compile[options={[1]:2}]", "not a literal"),
        ("compile[backend='a\\n']", "not a literal"),
        ("compile[backend='\0\ud800']", "not a literal"),
        (f"compile[options={'(' * 250}{')' * 250}]", "not a literal"),
        (f"compile[backend={'a' * 300}]", "at most 300 characters"),
        ("onnx_legacy[opset_version=3]", "at least 7"),
        ("onnx_legacy[optimize=False]", "Unknown onnx_legacy option"),
        ("onnx[dynamo=False]", "`onnx_legacy` is dynamo=False"),
        ("pre_autograd[strict=True]", "takes no options"),
    ],
    ids=range(20),
)
def test_a_bad_name_is_refused_with_the_cause(name, why):
    with pytest.raises(BadBackendError) as raised:
        canonical(name)
    assert why in str(raised.value)


def test_a_list_is_split_outside_brackets_only():
    assert split("fx, compile[a=1,b={'x':']'},c=(1,2)],export") == ["fx", "compile[a=1,b={'x':']'},c=(1,2)]", "export"]


def test_traits_follow_the_options():
    assert resolve("compile[backend=eager]").traits == resolve("dynamo").traits
    assert resolve("dynamo[backend=inductor]").needs_compiler
    assert resolve("export[strict=True]").traits == resolve("export_strict").traits
    assert resolve("export_strict[strict=False]").traits == resolve("export").traits
    assert not resolve("jit_trace[freeze=True]").traits.trains
    assert resolve("compile[options={'cpp.cxx':('cc',)}]").runs_any_code
    assert not resolve("compile[mode=default,options={'max_autotune':True}]").runs_any_code


def test_what_was_stored_before_compile_was_a_default_named_no_backend():
    before = [name for name in DEFAULT_BACKENDS if name != "compile"]
    assert are_defaults(before)
    assert are_defaults(DEFAULT_BACKENDS)
    assert not are_defaults(before[1:])
    assert not are_defaults(["compile"])


def test_compile_is_the_bare_call_and_lists_its_breaks(bench):
    outcome = bench.run(script("def model(x):\n    print(end='')\n    return x + 1"), "compile")
    assert_verdict(outcome, "partial")
    assert [item.location.line for item in outcome.breaks] == [3]
    assert "program = torch.compile(model)\n" in outcome.repro.check


def test_a_keyword_replaces_ours(bench):
    assert_verdict(bench.run(BRANCH, "dynamo[fullgraph=False]"), "partial")
    assert_verdict(bench.run(BRANCH, "compile[backend=eager,fullgraph=True]"), "fail")


@pytest.mark.parametrize(
    ("backend", "line", "operator_gone"),
    [
        ("compile[backend=aot_eager,dynamic=True]", 'torch.compile(model, backend="aot_eager", dynamic=True)', ""),
        ("export[decompose=True,strict=True]", "strict=True)\n    exported = exported.run_decompositions()", "linear"),
        ("jit_trace[freeze=True,strict=True]", "strict=True)\n    program = torch.jit.freeze(program)", "GetAttr"),
        ("jit_script[optimize_for_inference=True]", "torch.jit.optimize_for_inference(program)", "GetAttr"),
        ("fx[concrete_args={'double':False}]", "concrete_args={'double': False})", ""),
        ("onnx_legacy[opset_version=13,optimization_level=basic]", "opset_version=13", ""),
        ("onnx[keep_initializers_as_inputs=True,optimize=False]", "optimize=False", ""),
    ],
)
def test_options_reach_the_lines_that_run(bench, backend, line, operator_gone):
    outcome = bench.run(NET, backend)
    assert_verdict(outcome, "pass")
    assert line in outcome.repro.check
    (graph,) = outcome.graphs
    assert not operator_gone or not any(operator_gone in node.operator for node in graph.nodes)


@pytest.mark.parametrize(
    ("backend", "why"),
    [
        ("onnx[fallback=True]", "has no fallback in torch.onnx.export"),
        ("onnx_legacy[opset_version=99]", "does not take the options"),
        ("compile[backend=aot_egaer]", "does not take the options"),
        ("compile[backend=tvm]", "does not take the options"),
        ("compile[options={'no_such':True}]", "Unexpected optimization option"),
        ("export[preserve_module_call_signature=('nowhere',)]", "nowhere"),
        ("fx[concrete_args={'double':True}]", "the example does not"),
    ],
)
def test_a_bad_option_is_no_finding(bench, backend, why):
    assert_verdict(bench.run(NET, backend), "unavailable", why)


def test_a_models_own_failure_is_a_finding_whatever_the_options(bench):
    assert_verdict(
        bench.run(script("def model(x): return x.fliplr().svd()", "torch.rand(2, 2)"), "onnx_legacy[opset_version=13]"),
        "fail",
    )


def test_a_function_is_wrapped_to_be_frozen(bench):
    assert_verdict(bench.run(script("def model(x): return x + 1"), "jit_trace[freeze=True]"), "pass")
