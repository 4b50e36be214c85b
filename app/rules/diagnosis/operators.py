"""The first operator that differs: when there is one to look for, what to say of it, and where it is in a graph."""

import re
from collections.abc import Sequence
from dataclasses import replace

from canitrace.app.rules.diagnosis.findings import FirstOperator, Mark
from canitrace.app.rules.labels import where
from canitrace.app.rules.text import counted
from canitrace.probe.contract import Graph, Location, Mismatch, Node, Outcome
from canitrace.probe.contract.backends import Family, row_of
from canitrace.probe.contract.insights import Divergence, Operator, Showing

_GRADIENT = re.compile(r"^grad |\.grad$")


def has_a_wrong_number(outcome: Outcome) -> bool:
    """A lost side effect or shared memory is no operator's output."""
    found = outcome.symptom and outcome.symptom.mismatch
    return bool(
        found and found.kind in ("values", "shape", "dtype") and not found.path.startswith(("attribute ", "global "))
    )


def can_be_traced(backend: str, outcome: Outcome) -> bool:
    """For a program with no layers: whether it runs on torch's own operators, which a trace sees."""
    row = row_of(backend)
    if row and row.family is Family.SCRIPT:
        return not any("aot" in capture.function or "onnx" in capture.function for capture in outcome.captures)
    return row is not None and row.family in (Family.FX, Family.TORCHSCRIPT)


def is_of_a_gradient(outcome: Outcome) -> bool:
    return bool(outcome.symptom and outcome.symptom.mismatch and _GRADIENT.search(outcome.symptom.mismatch.path))


def as_a_call(operator: Operator) -> str:
    """Such as `aten.add(float32[3], 1) -> float32[3]`."""
    return f"{operator.name}({', '.join(operator.arguments)}) -> {operator.output}"


def place_of(operator: Operator) -> str:
    return f"{where(operator.location)}  {operator.location.source}" if operator.location else ""


def values_of(mismatch: Mismatch) -> str:
    what = "is" if mismatch.kind == "values" else f"has {mismatch.kind}"
    return f"{mismatch.path} {what} {mismatch.captured}, where eager has {mismatch.eager}"


def in_lines(first: FirstOperator) -> list[str]:
    """The first names it."""
    found = first.found
    lines = [as_a_call(found.operator), place_of(found.operator), values_of(found.mismatch) if found.mismatch else ""]
    lines.append(first.summary)
    if other := found.in_eager:
        lines += [f"eager runs {as_a_call(other)}", place_of(other) * (other.location != found.operator.location)]
    lines += [f"  {as_a_call(each)}  {where(each.location) if each.location else ''}" for each in found.stretch]
    lines += [f"  and {found.length - len(found.stretch):,} more"] * (0 < len(found.stretch) < found.length)
    return [line.rstrip() for line in lines if line]


def first_operator(found: Divergence, graphs: Sequence[Graph]) -> FirstOperator:
    mark = _mark(found, graphs)
    if mark and mark.node is not None and found.operator.location is None:
        place = _location(
            graphs[mark.graph].nodes[mark.node].source, found.in_eager.location if found.in_eager else None
        )
        found = replace(found, operator=replace(found.operator, location=place))
    return FirstOperator(summary=_summary(found), found=found, mark=mark)


def _location(source: str, near: Location | None) -> Location | None:
    """Of a node, with its text if that is among the lines around another place."""
    file, _, number = source.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,9}", number):
        return None
    if near and near.file == file:
        lines = dict(enumerate(near.context.splitlines(), near.context_start))
        if int(number) in lines:
            return replace(near, line=int(number), source=lines[int(number)].strip(), place="")
    return Location(file, int(number))


def _summary(found: Divergence) -> str:
    size = counted(found.length, "operator")
    stretch = f"The smallest stretch that shows it has {size}."
    if not found.is_smallest:
        stretch = f"A stretch of {size} shows it; the time ran out before a smaller one was found."
    return {
        Showing.ALONE: "It differs by itself, on eager's own inputs.",
        Showing.TOGETHER: f"It differs only together with others. {stretch}",
        Showing.VANISHES: f"The fault vanishes when every operator's output is looked at, as with a fusion. {stretch}",
        Showing.OTHER_STEP: "Up to here the program has eager's values, and here it takes another step than eager.",
        Showing.OTHER_VALUE: "It reads a value that eager never has on this call, as one that the capture froze.",
        Showing.LEFT_OUT: "Eager runs it, and the program does not.",
    }[found.showing]


def _mark(found: Divergence, graphs: Sequence[Graph]) -> Mark | None:
    """None where no node is surely the one, as in a graph that a later call compiled."""
    if found.showing is Showing.LEFT_OUT:
        return None
    marks = []
    for place, graph in enumerate(graphs):
        own = _nodes_of(found.operator, found, graph)
        others = [index for each in found.stretch for index in _nodes_of(each, found, graph)]
        if own:
            node, nodes = _the_one(own, found, graph), sorted({*own, *others})
            is_last = node is not None and found.stretch[-1:] in ([], [found.operator])
            marks.append(Mark(graph=place, node=node, nodes=[it for it in nodes if not is_last or it <= (node or 0)]))
    # dynamo may compile one line several times, and then any of those graphs shows the operator.
    return marks[0] if len(marks) == 1 or (marks and found.operator.location and not found.becomes) else None


def _nodes_of(operator: Operator, found: Divergence, graph: Graph) -> list[int]:
    source = f"{operator.location.file}:{operator.location.line}" if operator.location else ""
    calls = [(index, node) for index, node in enumerate(graph.nodes) if node.kind == "call"]
    here = [(index, node) for index, node in calls if node.source == source]
    if found.becomes:
        return [
            index
            for index, node in here
            if node.operator.rpartition(".")[2] in found.becomes
            and (not operator.module or node.module == operator.module)
        ]
    if named := [index for index, node in here if node.name == operator.node and node.module == operator.module]:
        return named
    # TorchScript does not say which node is running, and decomposing gives nodes other names.
    alike = [index for index, node in (here if source else calls) if _is_alike(node, operator)]
    if not source and len(alike) > 1 and found.in_eager and found.in_eager.name == operator.name:
        return _nodes_of(found.in_eager, found, graph) if found.in_eager.location else []
    if source and not alike:
        return [index for index, node in here if node.module == operator.module]
    return alike if source or len(alike) == 1 else []


def _is_alike(node: Node, operator: Operator) -> bool:
    return operator.name.lower() in (
        node.operator.lower(),
        node.operator.rpartition(".")[0].lower(),
        node.operator.lower().replace("onnx.", "aten."),
    )


def _the_one(indices: list[int], found: Divergence, graph: Graph) -> int | None:
    if len(indices) > 1 and found.becomes:
        indices = [it for it in indices if graph.nodes[it].operator.endswith(f".{found.becomes[-1]}")]
    if len(indices) > 1:
        indices = [it for it in indices if graph.nodes[it].dtype + graph.nodes[it].shape == found.operator.output]
    return indices[0] if len(indices) == 1 else None
