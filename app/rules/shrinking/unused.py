"""Code that nothing reads. An edit takes along what it leaves unused, which saves a try for each piece."""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache

from canitrace.app.rules.shrinking import trees
from canitrace.app.rules.shrinking.trees import Edit, Script

_CALLED_BY_TORCH = re.compile(r"__\w+__|forward|backward|setup_context")
_CAPTURES = re.compile(r"compile|export|trace|script|Session|load")


def swept(script: Script, but: Collection[str] = ()) -> ast.Module:
    """`but` has those that were unused before, and so may be there for what they do."""
    while edit := {node: new for node, new in unused(script) if ast.dump(node) not in but}:
        script = Script(trees.parse(ast.unparse(trees.edited(script.tree, edit))), script.kept)
    return script.tree


def all_at_once(script: Script) -> Iterator[Edit]:
    yield {script.tree: [swept(script)]}


def one_by_one(script: Script) -> Iterator[Edit]:
    return ({node: new} for node, new in unused(script))


def unused(script: Script) -> Iterator[tuple[ast.AST, list[ast.AST]]]:
    words_in = cache(trees.words)
    for block in script.blocks():
        for index, statement in enumerate(block):
            is_after_the_end = any(isinstance(each, ast.Return | ast.Raise) for each in block[:index])
            if is_after_the_end or _does_nothing(statement, block):
                yield statement, []
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                yield from _of_import(script, statement, block[:index])
            elif _sets_what_nothing_reads(script, statement):
                yield statement, []
            elif _is_overwritten(statement, block[index + 1 :]) or (
                (bound := _bound_by(script, statement))
                and not any(_is_read(script, statement, word, words_in(statement)) for word in bound)
            ):
                value = getattr(statement, "value", None)
                yield statement, [ast.Expr(value)] if value and _may_matter(script, statement, value) else []


def _does_nothing(statement: ast.stmt, block: list[ast.stmt]) -> bool:
    match statement:
        case ast.Pass():
            return len(block) > 1
        case ast.Expr(ast.Constant() | ast.Name()):
            return True
        case ast.Assign([ast.Name(target)], ast.Name(value)):
            return target == value
        case ast.If(body=[ast.Pass()], orelse=[] | [ast.Pass()]) | ast.For(body=[ast.Pass()]):
            return True
        case ast.With(body=[ast.Pass()]) | ast.Try(body=[ast.Pass()]):
            return True
        case ast.FunctionDef(name="__init__", args=ast.arguments(args=[_]), body=[ast.Expr(ast.Call(args=[]) as call)]):
            return trees.root_of(call) == "super"
    return False


def _sets_what_nothing_reads(script: Script, statement: ast.stmt) -> bool:
    """As `config.width = 2`, where nothing else has `config`."""
    match statement:
        case ast.Assign([ast.Attribute(ast.Name(owner))], value) if trees.is_literal(value):
            uses = [script.parents[each] for each in trees.reads(script.tree, owner)]
            is_own = owner not in script.imported | script.kept and script.scope_of(statement) is script.tree
            return is_own and all(isinstance(getattr(each, "ctx", None), ast.Store) for each in uses)
    return False


def _is_overwritten(statement: ast.stmt, later: list[ast.stmt]) -> bool:
    if not isinstance(target := trees.target_of(statement), ast.Name):
        return False
    for each in later:
        if trees.words(each)[target.id]:
            return False
        if trees.word_of(trees.target_of(each) or each) == target.id:
            return True
    return False


def _of_import(
    script: Script, statement: ast.Import | ast.ImportFrom, before: list[ast.stmt]
) -> Iterator[tuple[ast.AST, list[ast.AST]]]:
    names = [each for each in statement.names if each.name != "*" and trees.bound_by(each) not in script.kept]
    idle = [each for each in names if not script.words[trees.bound_by(each)]]
    is_repeated = any(ast.dump(each) == ast.dump(statement) for each in before if type(each) is type(statement))
    if is_repeated or len(idle) == len(statement.names):
        yield statement, []
    else:
        yield from ((each, []) for each in idle)


def _bound_by(script: Script, statement: ast.stmt) -> list[str]:
    """As `trees.words` spells them. Empty for a statement that does more than give names."""
    dot = "." * isinstance(script.parents[statement], ast.ClassDef)
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            registers = any("register" in ast.unparse(each) for each in statement.decorator_list)
            return [] if registers or _CALLED_BY_TORCH.fullmatch(name) else [dot + name]
        case ast.Expr(ast.Call(ast.Attribute(attr="register_buffer"), [ast.Constant(str(name)), *_])):
            return [f".{name}"]
        case ast.Assign([target]) | ast.AnnAssign(target):
            parts = target.elts if isinstance(target, ast.Tuple) else [target]
            if all(isinstance(each, ast.Name) for each in parts):
                return [dot + trees.word_of(each) for each in parts]
            if isinstance(target, ast.Attribute) and trees.word_of(target.value) == "self":
                return [trees.word_of(target)]
    return []


def _is_read(script: Script, statement: ast.stmt, word: str, own: Counter[str]) -> bool:
    scope = script.scope_of(statement)
    if word.startswith("."):
        # The keywords of a dataclass, and `getattr`, name attributes too.
        named = (each for each in ast.walk(script.tree) if isinstance(each, ast.keyword | ast.Constant))
        is_field = isinstance(statement, ast.AnnAssign) and isinstance(scope, ast.ClassDef)
        return script.words[word] > own[word] or (
            is_field and any(word[1:] in (getattr(each, "arg", ""), getattr(each, "value", "")) for each in named)
        )
    if scope is script.tree:
        if word in script.kept:
            return True
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) or not script.words[word]:
            return script.words[word] > own[word]
    is_changed = any(trees.word_of(each.target) == word for each in trees.within(scope, ast.AugAssign))
    is_shared = any(word in each.names for each in ast.walk(scope) if isinstance(each, ast.Global | ast.Nonlocal))
    return is_changed or is_shared or bool(script.uses(word, scope))


def _may_matter(script: Script, statement: ast.stmt, value: ast.expr) -> bool:
    """In a script that captures by itself, a call whose answer is dropped may be the very one that goes wrong."""
    if script.kept or any(isinstance(each, ast.ClassDef) for each in script.above(statement)):
        return False
    for call in trees.within(value, ast.Call):
        root, last = trees.root_of(call), trees.last_name(call.func)
        is_known = root in script.imported or hasattr(builtins, root) or root[:1].isupper()
        if _CAPTURES.search(last) or not is_known:
            return True
    return False
