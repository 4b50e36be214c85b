"""The layer at fault, the first operator that differs and a partial's breaks, on real faults that need no C++."""

import textwrap

from tests.support.cases import CASES
from tests.support.diagnoses import diagnosed

BRANCH = """\
    import torch
    class Fold(torch.nn.Module):
        def forward(self, x):
            if x.sum() > 0:
                return x + 1
            return x * 3
    model = torch.nn.Sequential(torch.nn.Identity(), Fold(), torch.nn.Tanh()).eval()
    def inputs(): return (torch.ones(3),), {}
    def other_inputs(): return (-torch.ones(3),), {}
"""
# Its own decomposition is wrong, which only a layer that decomposes ever runs.
DECOMPOSED = """\
    import torch
    from torch._inductor.decomposition import decompositions
    decompositions[torch.ops.aten.erf.default] = lambda x: x * 0 + 5
    class Error(torch.nn.Module):
        def forward(self, x):
            return x.erf()
    model = torch.nn.Sequential(torch.nn.ReLU(), Error(), torch.nn.Flatten(0)).eval()
    def inputs(): return (torch.zeros(2, 3),), {}
"""
# In eager this dropout gives its argument back. Under AOT autograd it copies, as it does in torch up to 2.8.
COPYING_DROPOUT = """\
    import torch
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    torch.ops.aten.dropout.default.py_kernels[composite] = lambda x, *_: x.clone()
    class Shift(torch.nn.Module):
        def forward(self, x):
            x = torch.dropout(x, 0.5, False)
            x += 1
            return x.relu()
    shift = Shift().eval()
    def model(x): return shift(x).neg()
    def inputs(): return (torch.ones(2),), {}
"""
CONJUGATE = """\
    import torch
    class Spin(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("phase", torch.tensor([2j]).conj())
        def forward(self, x):
            turned = x.abs() * self.phase
            return turned.imag + 1
    model = Spin().eval()
    def inputs(): return (torch.ones(1),), {}
"""
BREAKS = """\
    import torch
    class Block(torch.nn.Module):
        def forward(self, x):
            return x * x.sin().argmax().item()
    blocks = [Block(), Block(), Block()]
    def model(x):
        if x.sum() > 0:
            x = x.cos()
        return blocks[2](blocks[1](blocks[0](x)))
    def inputs(): return (torch.arange(4.0),), {}
"""


def findings_of(bench, model, backend):
    outcome, found = diagnosed(bench, model, backend)
    assert found.findings.finished, found.findings.notes
    return outcome, found.findings


def marked(outcome, findings):
    mark = findings.operator.mark
    return [outcome.graphs[mark.graph].nodes[index].operator for index in mark.nodes]


def rungs(findings):
    return [(rung.layer, rung.fault) for rung in findings.layer.rungs]


def workaround(findings):
    [found] = findings.workarounds
    return found.name, found.verdict, found.steps[0].lines


def test_the_rewrites_of_onnxruntime_are_named_with_the_stretch_that_they_fuse(bench):
    outcome, findings = findings_of(bench, CASES / "judge/norm_without_keepdim.py", "onnx_legacy")
    assert rungs(findings) == [("capture", "absent"), ("translation", "absent"), ("rewrites", "shows")]
    assert findings.layer.off == ["onnxruntime:LayerNormFusionL1", "onnxruntime:SimplifiedLayerNormFusion"]
    found = findings.operator.found
    assert (found.showing, found.length, found.is_smallest) == ("vanishes", 6, True)
    assert marked(outcome, findings) == [f"onnx.{it}" for it in ("Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul")]
    name, verdict, lines = workaround(findings)
    assert (name, verdict) == ("guilty rewrite off", "pass")
    assert 'disabled_optimizers=["LayerNormFusionL1", "SimplifiedLayerNormFusion"]' in lines


def test_a_frozen_branch_is_shown_beside_eagers_and_is_scripted(bench):
    outcome, findings = findings_of(bench, BRANCH, "jit_trace")
    found = findings.operator.found
    assert (findings.layer, found.showing) == (None, "other_step")
    assert (found.operator.location.source, found.in_eager.location.source) == ("return x + 1", "return x * 3")
    assert (found.mismatch.eager, found.mismatch.captured.split()[0]) == ("-3", "0")
    assert marked(outcome, findings) == ["aten.add"]
    name, verdict, lines = workaround(findings)
    assert (name, verdict, lines.splitlines()[0]) == (
        "submodule scripted",
        "pass",
        "model[1] = torch.jit.script(model[1])",
    )


def test_a_constant_that_the_capture_keeps_is_told_from_another_operator(bench):
    _, findings = findings_of(bench, CASES / "fresh_accumulator_in_place.py", "fx")
    found = findings.operator.found
    assert (found.showing, found.operator.location.source) == ("other_value", "total.add_(x[0])")


def test_the_ladder_stops_at_the_decomposition_that_is_wrong(bench):
    outcome, findings = findings_of(bench, DECOMPOSED, "compile[backend=aot_eager_decomp_partition]")
    assert rungs(findings) == [("dynamo", "absent"), ("aot_autograd", "absent"), ("decompositions", "shows")]
    assert findings.layer.title == "decompositions: aten.erf.default"
    assert (findings.operator.found.showing, marked(outcome, findings)) == ("alone", ["Tensor.erf"])
    assert workaround(findings)[:2] == ("guilty pass off", "pass")


def test_a_submodule_is_kept_out_of_the_compiler_where_no_pass_is_to_blame(bench):
    _, findings = findings_of(bench, COPYING_DROPOUT, "aot_eager")
    assert (findings.layer.layer, findings.operator.found.operator.location.source) == ("aot_autograd", "x += 1")
    name, verdict, lines = workaround(findings)
    assert (name, verdict) == ("submodule left eager", "partial")
    assert lines.startswith("shift.forward = torch.compiler.disable(shift.forward)")


def test_saving_and_loading_is_blamed_for_what_the_file_loses(bench):
    _, findings = findings_of(bench, CONJUGATE, "export")
    assert rungs(findings) == [("capture", "absent"), ("save_and_load", "shows")]
    found = findings.operator.found
    assert (found.showing, found.operator.location.source) == ("alone", "turned = x.abs() * self.phase")


def test_a_script_as_written_gets_its_layer_and_its_operator(bench):
    ending = "torch.export.save(torch.export.export(model, (torch.ones(1),)), 'a.pt2')\n"
    ending += "torch.export.load('a.pt2').module()(torch.ones(1))\n"
    outcome, findings = findings_of(bench, textwrap.dedent(CONJUGATE) + ending, "as_written")
    assert (findings.layer.title, marked(outcome, findings)) == ("save and load", ["aten.mul.Tensor"])


def test_an_error_is_put_down_to_the_translation_once_the_capture_has_ended(bench):
    model = "import torch\nmodel = lambda x: x.erfinv()\ndef inputs(): return (torch.zeros(2),), {}\n"
    outcome, findings = findings_of(bench, model, "onnx_legacy")
    assert (outcome.verdict, findings.layer.layer, findings.operator) == ("fail", "translation", None)


def test_breaks_are_ordered_by_their_cuts_and_one_is_proved_to_go(bench):
    _, findings = findings_of(bench, BREAKS, "dynamo_breaks")
    item, branch = findings.breaks
    assert (item.split.location.line, branch.split.location.line) == (4, 7)
    assert item.split.cuts > branch.split.cuts > 0
    assert "Hint:" in branch.split.explanation
    assert (item.removed_by.step.name, item.removed_by.breaks_left) == ("capture scalar outputs", 1)
    assert (branch.removed_by, findings.workarounds) == (None, [])
