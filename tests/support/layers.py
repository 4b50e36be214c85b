"""Made-up findings of a look inside a backend, for what shows them."""

from canitrace.app.rules.diagnosis.findings import Findings, LayerAtFault, RankedBreak, Removal, Rung, Step
from canitrace.app.rules.diagnosis.operators import first_operator
from canitrace.probe.contract import Graph, Location, Mismatch, Node, Outcome, Repro, Symptom, SymptomKind, Verdict
from canitrace.probe.contract.insights import Divergence, Operator, Showing, Split
from canitrace.probe.contract.looks import Layer

MARKUP = "<img src=x onerror=alert(1)>"
LINE = Location("net.py", 4, "return x.sin() * 2")
GRAPH = Graph(
    [
        Node("x", "input", "x"),
        Node("sin", "call", "aten.sin", inputs=["x"], source="net.py:4"),
        Node("mul", "call", "aten.mul", inputs=["sin"], source="net.py:4"),
        Node("output", "output", "output", inputs=["mul"]),
    ]
)
DIFFERENCE = Mismatch("output", "values", "9", "4 at [2] (1 of 3 differ)")
SYMPTOM = Symptom(SymptomKind.DIFFERS, mismatch=DIFFERENCE)
WRONG = Outcome(Verdict.WRONG, "It differs.", graphs=[GRAPH], symptom=SYMPTOM, repro=Repro("def reproduce(): ..."))


def fault_found(layer=Layer.INDUCTOR):
    rungs = [
        Rung(layer=Layer.DYNAMO, name="dynamo", fault="absent", detail=MARKUP),
        Rung(layer=Layer.INDUCTOR, name="inductor", fault="shows"),
    ]
    title = f"inductor, lowerings: {MARKUP}" if layer else "not known"
    operator = Operator("aten.mul", LINE, ["float32[3]", "2"], "float32[3]", node="mul")
    return Findings(
        layer=LayerAtFault(layer=layer, candidates=[Layer.INDUCTOR], title=title, summary=MARKUP, rungs=rungs),
        operator=first_operator(Divergence(Showing.ALONE, operator, DIFFERENCE, length=1), [GRAPH]),
    )


def breaks_found():
    removal = Removal(step=Step(name="capture scalar outputs", lines="flag = True", caveat="A cost."), breaks_left=0)
    split = Split("Tensor.item", LINE, MARKUP, cuts=3)
    return Findings(breaks=[RankedBreak(split=split, summary="ends 3 of the 4 graph runs", removed_by=removal)])
