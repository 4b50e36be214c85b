"""Edits to a syntax tree, and what the passes ask of one."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from pyflakes import checker, messages

# What takes the place of each node. An empty list deletes it.
Edit = Mapping[Any, Sequence[ast.AST]]
Scope = ast.Module | ast.FunctionDef | ast.ClassDef
_Node = TypeVar("_Node", bound=ast.AST)
_UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal)
# What canitrace reads of a script that is not run as written.
OFFERED = frozenset({"model", "inputs", "other_inputs", "dynamic_shapes"})


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def edited(node: _Node, edit: Edit) -> _Node:
    """A copy. A replacement may hold nodes that the edit also replaces."""
    made: _Node = _copies(node, edit)[0]
    return ast.fix_missing_locations(made)


def _copies(node: Any, edit: Edit) -> list[Any]:
    if not isinstance(node, ast.AST):
        return [node]
    if node in edit:
        rest = {other: new for other, new in edit.items() if other is not node}
        return [made for each in edit[node] for made in _copies(each, rest)]
    fields: dict[str, Any] = {}
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            fields[name] = [made for each in value for made in _copies(each, edit)]
        else:
            fields[name] = next(iter(_copies(value, edit)), None)
    if fields.get("body") == [] and not isinstance(node, ast.Module):
        fields["body"] = [ast.Pass()]
    return [type(node)(**fields)]


def name(text: str) -> ast.Name:
    return ast.Name(text, ast.Load())


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def assignment(target: ast.expr, value: ast.expr) -> ast.Assign:
    return ast.fix_missing_locations(ast.Assign([target], value))


def within(node: ast.AST, kind: type[_Node]) -> list[_Node]:
    """Outer nodes first."""
    return [each for each in ast.walk(node) if isinstance(each, kind)]


def reads(node: ast.AST, identifier: str) -> list[ast.Name]:
    return [each for each in within(node, ast.Name) if each.id == identifier and isinstance(each.ctx, ast.Load)]


def writes(node: ast.AST, identifier: str) -> list[ast.Name]:
    return [each for each in within(node, ast.Name) if each.id == identifier and not isinstance(each.ctx, ast.Load)]


def words(node: ast.AST) -> Counter[str]:
    """The names that it reads, and its attributes after a dot: `x` and `.weight`."""
    found = Counter[str]()
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute) and not isinstance(each.ctx, ast.Store):
            found[word_of(each)] += 1
        elif isinstance(each, ast.AugAssign):
            found[word_of(each.target)] += 1
    return found


def word_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else f".{node.attr}" if isinstance(node, ast.Attribute) else ""


def last_name(node: ast.AST) -> str:
    return word_of(node).lstrip(".")


def root_of(node: ast.AST) -> str:
    """`torch` for `torch.nn.Linear(2, 2).weight`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def target_of(statement: ast.AST) -> ast.expr | None:
    return statement.targets[0] if isinstance(statement, ast.Assign) and len(statement.targets) == 1 else None


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def is_literal(node: ast.AST) -> bool:
    return not any(isinstance(each, ast.Name) for each in ast.walk(node))


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and bool(reads(node.test, "__name__"))


def size_of(tree: ast.AST) -> tuple[int, int, int]:
    """Every edit must lower it, so that the search ends."""
    nodes = [each for each in ast.walk(tree) if not isinstance(each, ast.expr_context | ast.Pass)]
    numbers = (each.value for each in nodes if isinstance(each, ast.Constant) and type(each.value) is int)
    return sum(isinstance(each, ast.stmt) for each in nodes), len(nodes), sum(numbers)


def undefined_in(tree: ast.Module) -> set[str]:
    return {str(each.message_args[0]) for each in checker.Checker(tree).messages if isinstance(each, _UNDEFINED)}


class Script:
    """A parsed script. `kept` are the names that something outside it reads."""

    def __init__(self, tree: ast.Module, kept: frozenset[str]) -> None:
        self.tree, self.kept = tree, kept

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def imported(self) -> set[str]:
        return set(map(bound_by, within(self.tree, ast.alias)))

    @cached_property
    def words(self) -> Counter[str]:
        return words(self.tree)

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def scope_of(self, node: ast.AST) -> Scope:
        return next((each for each in self.above(node) if isinstance(each, Scope)), self.tree)

    def statement_of(self, node: ast.AST) -> ast.AST:
        return next((each for each in (node, *self.above(node)) if isinstance(each, ast.stmt)), self.tree)

    def blocks(self) -> Iterator[list[ast.stmt]]:
        """Outer ones first."""
        for node in ast.walk(self.tree):
            for field in ("body", "orelse", "finalbody"):
                if isinstance(block := getattr(node, field, None), list) and block:
                    yield block

    def uses(self, identifier: str, scope: ast.AST) -> list[ast.Name]:
        """The reads of a variable of this scope, without those of inner variables of the same name."""

        def is_hidden(node: ast.AST) -> bool:
            for outer in self.above(node):
                if outer is scope:
                    return False
                if isinstance(outer, ast.FunctionDef | ast.Lambda) and _has_own(outer, identifier):
                    return True
            return False

        return [each for each in reads(scope, identifier) if not is_hidden(each)]

    def bindings(self, identifier: str, scope: ast.AST) -> list[ast.AST]:
        found = [*writes(scope, identifier), *(each for each in within(scope, ast.arg) if each.arg == identifier)]
        return [each for each in found if self.scope_of(each) is scope]


def _has_own(function: ast.FunctionDef | ast.Lambda, identifier: str) -> bool:
    if any(isinstance(each, ast.Global | ast.Nonlocal) and identifier in each.names for each in ast.walk(function)):
        return False
    return any(each.arg == identifier for each in within(function.args, ast.arg)) or bool(writes(function, identifier))
