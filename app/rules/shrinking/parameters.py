"""Drops a function's parameter, together with what each call gives for it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from canitrace.app.rules.shrinking import trees
from canitrace.app.rules.shrinking.trees import Edit, Script


@dataclass(frozen=True)
class _Site:
    """The arguments of one call, which may be written as an (args, kwargs)."""

    positional: list[ast.expr]
    # The value, and the nodes that go with it.
    named: dict[str, tuple[ast.expr, list[ast.AST]]]

    def giving(self, name: str, place: int | None) -> tuple[ast.expr | None, list[ast.AST]]:
        if place is not None and place < len(self.positional):
            return self.positional[place], [self.positional[place]]
        return self.named.get(name, (None, []))


def parameters(script: Script) -> Iterator[Edit]:
    for function in trees.within(script.tree, ast.FunctionDef):
        taken, sites = function.args, list(_sites(script, function))
        is_method = isinstance(script.parents[function], ast.ClassDef)
        defaults = dict(zip(reversed(taken.args), reversed(taken.defaults), strict=False))
        placed = list(enumerate(taken.args[is_method:]))
        for place, parameter in reversed(placed):
            default = defaults.get(parameter)
            given = [site.giving(parameter.arg, place) for site in sites]
            gone = [parameter, *filter(None, [default]), *(node for _, nodes in given for node in nodes)]
            values = [value or default for value, _ in given] or [default]
            if (in_its_place := _substitution(script, function, parameter.arg, values)) is not None:
                yield {node: [] for node in gone} | in_its_place
        for rest in filter(None, (taken.vararg, taken.kwarg)):
            yield {rest: []} | {script.parents[each]: [] for each in script.uses(rest.arg, function)}


def _substitution(
    script: Script, function: ast.FunctionDef, name: str, values: list[ast.expr | None]
) -> dict[ast.AST, list[ast.AST]] | None:
    """None unless the function can do without it: it is not read, or it is always the same."""
    uses, value = script.uses(name, function), values[0]
    if not uses:
        return {}
    if value is None or trees.writes(function, name) or len({each and ast.dump(each) for each in values}) > 1:
        return None
    is_global = all(script.bindings(each.id, script.tree) for each in trees.within(value, ast.Name))
    is_setting = function.name == "__init__" and (is_global or (isinstance(value, ast.Call) and not uses[1:]))
    # A copy, as the edit deletes the original.
    return {each: [trees.edited(value, {})] for each in uses} if trees.is_literal(value) or is_setting else None


def _sites(script: Script, function: ast.FunctionDef) -> Iterator[_Site]:
    owner = script.parents[function]
    if not isinstance(owner, ast.ClassDef):
        callees = _holders(script, function.name)
    elif function.name == "forward":
        callees = _holders(script, owner.name)
    else:
        callees = {owner.name if function.name == "__init__" else f".{function.name}"}
    made_by = owner.name if isinstance(owner, ast.ClassDef) and function.name == "forward" else None
    for call in trees.within(script.tree, ast.Call):
        called = call.func
        is_wrapped = isinstance(called, ast.Call | ast.Subscript) and callees & trees.words(called).keys()
        if (trees.word_of(called) in callees and trees.word_of(called) != made_by) or is_wrapped:
            yield _Site(call.args, {each.arg: (each.value, [each]) for each in call.keywords if each.arg})
        elif call.args[1:] and callees & trees.words(call.args[0]).keys() and isinstance(call.args[1], ast.Tuple):
            # An exporter's example.
            yield _Site(call.args[1].elts, {})
    if "model" in callees and script.kept:
        for offer in (each for each in script.tree.body if getattr(each, "name", "") in ("inputs", "other_inputs")):
            for pair in trees.within(offer, ast.Tuple):
                match pair.elts:
                    case [ast.Tuple(positional), ast.Dict(keys, values)]:
                        named = [
                            (key, it) for key, it in zip(keys, values, strict=True) if isinstance(key, ast.Constant)
                        ]
                        yield _Site(positional, {str(key.value): (it, [key, it]) for key, it in named})


def _holders(script: Script, name: str) -> set[str]:
    """The name, and the variables and attributes that are made from it, such as an instance or a compiled one."""
    found, count = {name}, 0
    while count < (count := len(found)):
        for node in ast.walk(script.tree):
            match node:
                case ast.Assign([target], value) | ast.For(target, value) if found & trees.words(value).keys():
                    found.add(trees.word_of(target) or name)
    return found
