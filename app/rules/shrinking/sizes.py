"""Passes that make tensors and configs smaller."""

import ast
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator

from canitrace.app.rules.shrinking import trees
from canitrace.app.rules.shrinking.trees import Edit, Script

_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
# Their numbers say which dimension or item is meant, and are no sizes.
_NAME_PLACES = {"permute", "transpose", "unsqueeze", "squeeze", "size", "flatten", "manual_seed", "tensor"}
_NO_SIZES = {"dim", "axis", "opset_version"}
_FEW_VALUES = 4


def arithmetic(script: Script) -> Iterator[Edit]:
    for node in trees.within(script.tree, ast.BinOp):
        match node:
            case ast.BinOp(ast.Constant(int(left)), sign, ast.Constant(int(right))) if type(sign) in _ARITHMETIC:
                if right and (value := _ARITHMETIC[type(sign)](left, right)) >= 0:
                    yield {node: [ast.Constant(value)]}


def written_tensors(script: Script) -> Iterator[Edit]:
    """Values that are written out give way to plain ones, or to a half of them."""
    for call in trees.within(script.tree, ast.Call):
        match call.func:
            case ast.Attribute(ast.Call(ast.Attribute(attr="empty"), given, named), "uniform_"):
                yield {call: [ast.Call(trees.expression("torch.randn"), given, named)]}
        if trees.last_name(call.func) != "tensor" or not call.args or not isinstance(data := call.args[0], ast.List):
            continue
        shape, row = list[int](), ast.AST()
        while isinstance(row := row.elts[0] if shape and isinstance(row, ast.List) else data, ast.List) and row.elts:
            shape.append(len(row.elts))
        if math.prod(shape) <= _FEW_VALUES or not trees.is_literal(data):
            continue
        kinds, sizes = {type(each.value) for each in trees.within(data, ast.Constant)}, ", ".join(map(str, shape))
        makers = [f"randn({sizes})", f"rand({sizes})", f"ones({sizes})"]
        if float not in kinds:
            makers = [f"ones({sizes}, dtype=torch.{'bool' if kinds == {bool} else 'long'})"]
        for maker in (trees.expression(f"torch.{each}") for each in makers):
            assert isinstance(maker, ast.Call)
            maker.keywords = call.keywords or maker.keywords
            yield {call: [maker]}
        rows = [data]
        for size in shape:
            for gone in (slice(size // 2, None), slice(size // 2)) if size > 1 else ():
                yield {each: [] for row in rows for each in row.elts[gone]}
            rows = [each for row in rows for each in row.elts if isinstance(each, ast.List)]


def numbers(script: Script) -> Iterator[Edit]:
    """Equal numbers change together, as they are mostly one size in several places."""
    found: defaultdict[int, list[ast.AST]] = defaultdict(list)
    for node in trees.within(script.tree, ast.Constant):
        if type(node.value) is int and node.value > 2 and _may_be_a_size(script, node):
            found[node.value].append(node)
    for value, nodes in sorted(found.items(), reverse=True):
        for smaller in dict.fromkeys(each for each in (2, 3, value // 2) if 2 <= each < value):
            yield {node: [ast.Constant(smaller)] for node in nodes}
    # Sizes that are multiples of each other, as the width and the heads are.
    for least in (4, 16):
        if wide := [value for value in found if value >= least and value % 2 == 0]:
            yield {node: [ast.Constant(value // 2)] for value in wide for node in found[value]}


def _may_be_a_size(script: Script, node: ast.AST) -> bool:
    parent = script.parents[node]
    if isinstance(parent, ast.UnaryOp | ast.Subscript) or getattr(parent, "arg", None) in _NO_SIZES:
        return False
    call = next((each for each in script.above(node) if isinstance(each, ast.Call)), None)
    return call is None or trees.last_name(call.func) not in _NAME_PLACES
