"""Passes that drop something: statements, branches, loops, arguments and parts of expressions."""

import ast
import builtins
import re
from collections.abc import Iterator

from canitrace.app.rules.shrinking import trees
from canitrace.app.rules.shrinking.trees import Edit, Script

# Their arguments are sizes and values, which cannot stand for what they make.
MAKERS = re.compile(r"rand\w*|zeros|ones|empty|full|eye|a?range|linspace|tensor|manual_seed|super|__init__|[A-Z]\w*")


def annotations(script: Script) -> Iterator[Edit]:
    for node in ast.walk(script.tree):
        match node:
            case ast.arg(annotation=ast.expr() as note) | ast.FunctionDef(returns=ast.expr() as note):
                yield {note: []}
            case ast.AnnAssign(target, value=ast.expr() as value) if not isinstance(script.parents[node], ast.ClassDef):
                yield {node: [trees.assignment(target, value)]}


def statements(script: Script) -> Iterator[Edit]:
    """Level by level, and in each block from the end, as later statements need earlier ones."""
    for block in script.blocks():
        for statement in reversed(block):
            if (new := _without(script, statement)) is not None:
                yield {statement: new}


def _without(script: Script, statement: ast.stmt) -> list[ast.stmt] | None:
    """None if the rest plainly needs it. Where its answer is read, what it was given takes that one's place."""
    scope = script.scope_of(statement)
    match statement:
        case ast.FunctionDef(name=name):
            is_optional = name in script.kept - {"model", "inputs"} or not script.words[name] + script.words[f".{name}"]
            return [] if is_optional and name not in ("model", "inputs", "forward", "__init__") else None
        case ast.Import() | ast.ImportFrom() | ast.ClassDef() | ast.Return() | ast.Pass():
            return None
        case ast.Expr(value) if trees.root_of(value) == "super":
            return None
        case ast.Assign([ast.Attribute(attr=attr)]):
            stores = [it for it in trees.within(script.tree, ast.Attribute) if isinstance(it.ctx, ast.Store)]
            is_only = sum(it.attr == attr for it in stores) == 1 and trees.root_of(statement.targets[0]) == "self"
            return None if is_only and script.words[f".{attr}"] else []
        case ast.Assign([ast.Name(name) as target], value):
            earlier = [it for it in script.bindings(name, scope) if getattr(it, "lineno", 0) < statement.lineno]
            if earlier or not (script.uses(name, scope) or name in script.kept & {"model"}):
                return []
            given = next((each for each in _operands(script, value, deep=True) if isinstance(each, ast.Name)), None)
            is_computing = isinstance(scope, ast.FunctionDef) and scope.name != "__init__"
            return [trees.assignment(target, given)] if given and given is not value and is_computing else None
    return []


def early_returns(script: Script) -> Iterator[Edit]:
    for function in trees.within(script.tree, ast.FunctionDef):
        *body, last = function.body
        if isinstance(last, ast.Return) and function.name not in ("inputs", "other_inputs"):
            for index, statement in enumerate(body):
                if isinstance(target := trees.target_of(statement), ast.Name):
                    yield {each: [] for each in body[index + 1 :]} | {last: [ast.Return(trees.name(target.id))]}


def wrappers(script: Script) -> Iterator[Edit]:
    """A block takes the place of the statement around it, and a definition loses a decorator."""
    for node in ast.walk(script.tree):
        match node:
            case ast.If(body=body, orelse=other) if not (script.kept and trees.is_main_guard(node)):
                yield from ({node: block} for block in (body, other) if block)
            case ast.With(body=body) | ast.Try(body=body) | ast.While(body=body):
                yield {node: body}
            case ast.For():
                yield from _one_turn(script, node)
            case ast.FunctionDef() | ast.ClassDef():
                yield from ({each: []} for each in node.decorator_list)
                if isinstance(node, ast.ClassDef) and "torch" in script.imported:
                    foreign = [it for it in node.bases if trees.last_name(it) not in ("Module", "Function")]
                    yield from ({it: [trees.expression("torch.nn.Module")]} for it in foreign)
            case ast.Subscript(held, ast.Constant(int(index))) if isinstance(node.ctx, ast.Load):
                for container, items in _containers(script, held):
                    yield {node: [held], container: [items[index % len(items)]]}


def _one_turn(script: Script, loop: ast.For) -> Iterator[Edit]:
    def turn(value: ast.expr, *before: ast.stmt) -> list[ast.stmt]:
        return [*before, trees.assignment(target, value), *loop.body]

    target, source, counting = loop.target, loop.iter, []
    match target, source:
        case ast.Tuple([count, target]), ast.Call(ast.Name("enumerate"), [source]):
            counting = [trees.assignment(count, ast.Constant(0))]
    if isinstance(source, ast.Subscript) and isinstance(source.slice, ast.Slice):
        source = source.value
    if trees.root_of(source) == "range":
        yield {loop: turn(ast.Constant(0), *counting)}
    elif isinstance(source, ast.List | ast.Tuple):
        yield from ({loop: turn(each, *counting)} for each in source.elts)
    else:
        for container, items in _containers(script, source):
            for each in items:
                yield {loop: turn(source, *counting), container: [each]}
        yield {loop: turn(ast.Subscript(source, ast.Constant(0), ast.Load()), *counting)}


def _containers(script: Script, holder: ast.expr) -> Iterator[tuple[ast.expr, list[ast.expr]]]:
    """What is assigned to it, if that is a list or a list of modules, with the items."""
    for statement in trees.within(script.tree, ast.Assign):
        inner = statement.value
        if not (word := trees.word_of(holder)) or trees.word_of(statement.targets[0]) != word:
            continue
        if isinstance(inner, ast.Call) and trees.last_name(inner.func) == "ModuleList" and inner.args:
            inner = inner.args[0]
        if isinstance(inner, ast.List | ast.Tuple) and inner.elts:
            yield statement.value, inner.elts
        elif isinstance(inner, ast.ListComp | ast.GeneratorExp):
            yield statement.value, [_first_of(inner)]


def _first_of(comprehension: ast.ListComp | ast.GeneratorExp) -> ast.expr:
    counters = trees.reads(comprehension.elt, trees.word_of(comprehension.generators[0].target))
    return trees.edited(comprehension.elt, {each: [ast.Constant(0)] for each in counters})


def keywords(script: Script) -> Iterator[Edit]:
    for call in trees.within(script.tree, ast.Call):
        # Without its backend, torch.compile would bring in inductor, and every later try would compile C++.
        kept = "backend" if trees.last_name(call.func) == "compile" else ""
        droppable = (each for each in reversed(call.keywords) if each.arg != kept)
        yield from ({each: []} for each in droppable if not _keeps_small(script, each))


def items(script: Script) -> Iterator[Edit]:
    """Of lists, tuples, dicts and stacks of layers."""
    for node in ast.walk(script.tree):
        match node:
            case ast.Dict(keys, values):
                pairs = [(key, value) for key, value in zip(keys, values, strict=True) if key]
                yield from ({key: [], value: []} for key, value in pairs if not _keeps_small(script, value))
            case ast.List(found, ast.Load()) | ast.Tuple(found, ast.Load()) if found[1:] and not _is_call(script, node):
                is_data = trees.is_literal(node) and not isinstance(script.parents[node], ast.For)
                yield from ({each: []} for each in reversed(found) if not is_data)
            case ast.Call(function, found) if trees.last_name(function) in ("Sequential", "print") and found[1:]:
                yield from ({each: []} for each in reversed(found))


def _is_call(script: Script, node: ast.AST) -> bool:
    """Whether it is an (args, kwargs), or a shape."""
    last = node.elts[-1] if isinstance(node, ast.Tuple) and node.elts else None
    return isinstance(last, ast.Dict) or isinstance(script.parents[node], ast.Subscript | ast.Call)


def _keeps_small(script: Script, node: ast.AST) -> bool:
    """Without a size, a library's config has that of the full model."""
    calls = (each for each in script.above(node) if isinstance(each, ast.Call))
    if not any(trees.root_of(each) in script.imported and "Config" in ast.unparse(each.func) for each in calls):
        return False
    return any(type(each.value) is int for each in trees.within(node, ast.Constant))


def operands(script: Script) -> Iterator[Edit]:
    """An expression gives way to one that it is made from."""
    for node in trees.within(script.tree, ast.expr):
        parent = script.parents[node]
        is_callee = isinstance(parent, ast.Call) and parent.func is node and isinstance(node, ast.Attribute)
        if is_callee or isinstance(getattr(node, "ctx", None), ast.Store) or trees.is_main_guard(parent):
            continue
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            yield {node: [ast.List([_first_of(node)], ast.Load())]}
        elif not (isinstance(node, ast.Tuple) and _is_call(script, node)):
            yield from ({node: [each]} for each in _operands(script, node))


def _operands(script: Script, node: ast.AST, deep: bool = False) -> Iterator[ast.expr]:
    found: list[ast.expr] = []
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            found = [left, right]
        case ast.UnaryOp(_, inner) | ast.Subscript(inner):
            found = [inner]
        case ast.Attribute(inner) if isinstance(inner, ast.Call) or node.attr in ("T", "mT", "data", "real"):
            found = [inner]
        case ast.BoolOp(_, values):
            found = values
        case ast.Tuple(values) | ast.Dict(_, values) if isinstance(script.parents.get(node), ast.Return | ast.Expr):
            found = values
        case ast.List([inner]) if isinstance(script.parents.get(node), ast.Return):
            found = [inner]
        case ast.Call(function, given, named) if MAKERS.fullmatch(trees.last_name(function)):
            is_output = isinstance(script.parents.get(node), ast.Return)
            found = [each for each in given if isinstance(each, ast.Call)] + [it.value for it in named if is_output]
        case ast.Call(ast.Attribute(receiver)) if trees.word_of(receiver) != "self" and _is_value(script, receiver):
            found = [receiver]
        case ast.Call(_, given):
            found = [
                item for each in given for item in (each.elts if isinstance(each, ast.List | ast.Tuple) else [each])
            ]
    for each in found:
        if isinstance(each, ast.Call) and "empty" in trees.last_name(each.func):
            # Its values are whatever was in memory.
            continue
        if _is_value(script, each) or (isinstance(each, ast.Call) and trees.root_of(each) != "super"):
            yield each
            yield from _operands(script, each, deep) if deep else ()


def _is_value(script: Script, node: ast.expr) -> bool:
    """And not a module, or a number that is written out."""
    if isinstance(node, ast.Starred) or trees.root_of(node) == "super":
        return False
    own = (each.id for each in trees.within(node, ast.Name) if not hasattr(builtins, each.id) or each.id == "input")
    return any(each not in script.imported for each in own) or bool(trees.within(node, ast.Call))
