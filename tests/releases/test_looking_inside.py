"""Layers and first operators of real faults, each of which a plain script has confirmed on that release."""

from tests.support.cases import CASES
from tests.support.diagnoses import diagnosed

NORM = ("judge/norm_without_keepdim", "onnx_legacy")
FUSED = (
    "onnxruntime's rewrites: LayerNormFusionL1 + SimplifiedLayerNormFusion",
    "aten.mul.Tensor",
    "guilty rewrite off",
)
VOTES = ("judge/votes_under_opset_13", "onnx_legacy[opset_version=13]")
SCATTERED = ("translation to ONNX", "aten.scatter_add.default", "default opset")
DROPOUT = "eval_dropout_then_inplace"
# The case and its backend; then the layer, the operator and the workaround.
MEASURED = {
    "2.1.2": {(DROPOUT, "aot_eager"): ("AOT autograd", "operator.iadd", None), NORM: FUSED},
    "2.2.2": {VOTES: SCATTERED},
    "2.3.1": {("generator_reads_growing_list", "dynamo"): ("dynamo", "aten.cat", None)},
    "2.7.1": {(DROPOUT, "aot_eager"): ("AOT autograd", "operator.iadd", "trace first")},
    "2.8.0": {
        VOTES: SCATTERED,
        (DROPOUT, "export[decompose=True]"): ("decompositions", "aten.add_.Tensor", "trace first"),
        ("as_written/onnx_length_baked_in", "as_written"): ("capture", "aten.div", None),
    },
    "2.16.0": {VOTES: SCATTERED, ("as_written/hook_added_after_compile", "as_written"): ("dynamo", "aten.tanh", None)},
}


def test_the_layer_and_the_operator_are_those_that_were_measured(release_bench):
    for (case, backend), expected in MEASURED[release_bench.release].items():
        findings = diagnosed(release_bench, CASES / f"{case}.py", backend)[1].findings
        assert findings.operator, findings.notes
        workaround = next((each.name for each in findings.workarounds), None)
        assert (findings.layer.title, findings.operator.found.operator.name, workaround) == expected
        assert findings.operator.mark, case
