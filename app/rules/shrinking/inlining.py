"""Passes that put a definition where it is used: settings, variables, functions and submodules."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping

from canitrace.app.rules.shrinking import trees
from canitrace.app.rules.shrinking.trees import Edit, Script

# Beyond this, two lines read better than one.
_LONGEST_STATEMENT = 80
_LONGEST_CONSTANT = 30
_MOST_CALLS = 3


def settings(script: Script, known: Mapping[str, str]) -> Iterator[Edit]:
    """`config.width` becomes its value. `known` has, as source, those that the script leaves to a library."""
    values: defaultdict[str, list[ast.expr]] = defaultdict(list)
    for node in ast.walk(script.tree):
        match node:
            case ast.keyword(str(name), value) if trees.last_name(getattr(script.parents[node], "func", node))[
                :1
            ].isupper():
                values[name].insert(0, value)
            case ast.Assign([ast.Attribute(attr=name)], value):
                values[name].append(value)
            case ast.AnnAssign(ast.Name(name), value=ast.expr() as value) | ast.Assign([ast.Name(name)], value) if (
                isinstance(script.parents[node], ast.ClassDef)
            ):
                values[name].append(value)
            case ast.Dict(keys, items):
                for key, item in zip(keys, items, strict=True):
                    values[str(getattr(key, "value", ""))].append(item)
    places: defaultdict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(script.tree):
        match node:
            case ast.Attribute(owner, name, ast.Load()) | ast.Subscript(owner, ast.Constant(str(name)), ast.Load()):
                is_called = getattr(script.parents[node], "func", None) is node
                if trees.root_of(owner) not in script.imported and not is_called:
                    places[name].append(node)
    changing = {trees.last_name(each.target) for each in trees.within(script.tree, ast.AugAssign)}
    for name, nodes in places.items():
        offered = [*values[name], *([trees.expression(known[name])] if name in known else [])]
        if name not in changing and (constant := next(filter(_is_constant, offered), None)):
            yield {node: [constant] for node in nodes}


def _is_constant(value: ast.expr) -> bool:
    is_mutable = any(isinstance(each, ast.List | ast.Dict | ast.Set) for each in ast.walk(value))
    return trees.is_literal(value) and not is_mutable and len(ast.unparse(value)) <= _LONGEST_CONSTANT


def imports(script: Script) -> Iterator[Edit]:
    """`nn.Module` becomes `torch.nn.Module`, where that saves a line."""
    for statement in script.tree.body:
        match statement:
            case ast.ImportFrom(str(module), [alias]):
                path = f"{module}.{alias.name}"
            case ast.Import([ast.alias(path, str()) as alias]):
                pass
            case _:
                continue
        uses = trees.reads(script.tree, trees.bound_by(alias))
        if path.startswith("torch.") and "torch" in script.imported and len(uses) <= _MOST_CALLS:
            yield {statement: []} | {each: [trees.expression(path)] for each in uses}


def variables(script: Script) -> Iterator[Edit]:
    for block in script.blocks():
        for statement, following in zip(block, [*block[1:], None], strict=True):
            target, scope = trees.target_of(statement), script.scope_of(statement)
            if not (isinstance(statement, ast.Assign) and isinstance(target, ast.Name)):
                continue
            if isinstance(scope, ast.ClassDef) or target.id in script.kept:
                continue
            value, uses = statement.value, script.uses(target.id, scope)
            is_only = len(script.bindings(target.id, scope)) == 1
            if is_only and (_is_constant(value) or isinstance(value, ast.Name | ast.Attribute)):
                yield {statement: []} | {each: [value] for each in uses}
                continue
            if isinstance(value, ast.Name) and len(script.uses(value.id, scope)) == 1 and scope is not script.tree:
                # It only carries on under another name.
                both = [*uses, *trees.writes(scope, target.id)]
                yield {statement: []} | {each: [ast.Name(value.id, each.ctx)] for each in both}
            if following and not is_only:
                ends_here = isinstance(following, ast.Return) or trees.writes(following, target.id)
                uses = trees.reads(following, target.id) if ends_here else []
            home = script.statement_of(uses[0]) if len(uses) == 1 else None
            is_plain = isinstance(home, ast.Assign | ast.Expr | ast.Return | ast.AugAssign) and home in block
            if home and is_plain and len(ast.unparse(home)) + len(ast.unparse(value)) <= _LONGEST_STATEMENT:
                yield {statement: [], uses[0]: [value]}


def functions(script: Script) -> Iterator[Edit]:
    for function in trees.within(script.tree, ast.FunctionDef):
        is_method = isinstance(script.parents[function], ast.ClassDef)
        word = "." * is_method + function.name
        calls = [each for each in trees.within(script.tree, ast.Call) if trees.word_of(each.func) == word]
        if word in script.kept or word == ".__init__" or not 0 < len(calls) == script.words[word] <= _MOST_CALLS:
            continue
        *body, last = function.body
        exits = [each for each in ast.walk(function) if isinstance(each, ast.Return | ast.Yield | ast.YieldFrom)]
        if function.decorator_list or exits not in ([], [last]) or (calls[1:] and (body or not exits)):
            continue
        edits = [_inlined(script, function, call, is_method) for call in calls]
        if all(edits):
            yield {node: new for edit in edits for node, new in (edit or {}).items()} | {function: []}


def _inlined(script: Script, function: ast.FunctionDef, call: ast.Call, is_method: bool) -> Edit | None:
    taken = function.args
    names = [each.arg for each in taken.args]
    receiver = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
    given = dict(zip(reversed(names), reversed(taken.defaults), strict=False))
    given |= dict(zip(names, [*receiver, *call.args], strict=False))
    given |= {each.arg or "": each.value for each in call.keywords}
    if given.keys() != set(names) or taken.vararg or taken.kwarg or taken.kwonlyargs:
        return None
    home, before = script.statement_of(call), []
    theirs = {each.id for each in trees.within(script.scope_of(call), ast.Name) if function not in script.above(each)}
    renaming: dict[ast.AST, list[ast.AST]] = {}
    for name in dict.fromkeys([*names, *(each.id for each in trees.within(function, ast.Name))]):
        value, reads, writes = given.get(name), trees.reads(function, name), trees.writes(function, name)
        if value and not writes and (not reads[1:] or isinstance(value, ast.Name | ast.Constant | ast.Attribute)):
            renaming |= {each: [value] for each in reads}
        elif (value or writes) and not (value and trees.word_of(value) == name):
            free = f"{name}_2" if name in theirs else name
            renaming |= {each: [ast.Name(free, each.ctx)] for each in [*reads, *writes]}
            before += [trees.assignment(trees.name(free), value)] if value else []
    body = [trees.edited(each, renaming) for each in function.body]
    last = body[-1]
    answer = (last.value if isinstance(last, ast.Return) else None) or ast.Constant(None)
    steps = [*before, *(each for each in body if not isinstance(each, ast.Return))]
    return {call: [answer]} | ({home: [*steps, home]} if steps else {})


def submodules(script: Script) -> Iterator[Edit]:
    """The layers of a class that is built once join those of its owner, and its `forward` becomes a method there."""
    classes = {each.name: each for each in trees.within(script.tree, ast.ClassDef)}
    for statement in trees.within(script.tree, ast.Assign):
        match statement:
            case ast.Assign([ast.Attribute(ast.Name("self"), held)], ast.Call(ast.Name(name), [], [])):
                inner, builder = classes.get(name), script.scope_of(statement)
            case _:
                continue
        if inner is None or not isinstance(script.parents.get(builder), ast.ClassDef):
            continue
        setup: list[ast.AST] = []
        moved: list[ast.AST] = []
        for member in (trees.edited(each, {}) for each in inner.body):
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                setup = [each for each in member.body if trees.root_of(getattr(each, "value", each)) != "super"]
            elif isinstance(member, ast.FunctionDef):
                member.name = held if member.name == "forward" else member.name
                moved.append(member)
        yield {statement: setup, builder: [builder, *moved], inner: []}


def plain_functions(script: Script) -> Iterator[Edit]:
    """A module that holds nothing becomes a function."""
    for cls in trees.within(script.tree, ast.ClassDef):
        calls = [each for each in trees.within(script.tree, ast.Call) if trees.word_of(each.func) == cls.name]
        match cls.body, calls:
            case [ast.FunctionDef(name="forward") as forward], [call] if not trees.reads(forward, "self"):
                function = trees.edited(forward, {each: [] for each in forward.args.args[:1]})
                home = script.parents[call]
                if isinstance(target := trees.target_of(home), ast.Name):
                    function.name = target.id
                    yield {cls: [function], home: []}
                else:
                    function.name = "function"
                    yield {cls: [function], call: [trees.name(function.name)]}
