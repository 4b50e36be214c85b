"""Tells, without running it, whether a script offers `model` and `inputs()` or is to be run as it is written."""

import ast
import difflib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules.scripts import decode_script, normalise_script, parse_script

_NEEDED = {"model": "a module or a function", "inputs": "a function that returns (args, kwargs)"}
_CAPTURES = re.compile(
    r"torch\b.*\.(optimize|dynamo_export|export_for_\w+)|(?!re\.|regex\.).+\.(compile|export)"
    r"|(.*\.)?(jit\.(trace|trace_module|script)|symbolic_trace|make_fx|\w*Tracer|capture_pre_autograd_graph|aoti?_\w+)"
)
# They have neither name to give, and what they make is data.
_LIBRARIES = {"torch", "numpy", "transformers", "torchvision", "onnx", "onnxruntime"}
_DEFINES_INPUTS = re.compile(r"^(?:def inputs\b|inputs\s*=\s*lambda\b|from .* import .*\binputs\b)", re.MULTILINE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEEPEST = 8


class _Kind(Enum):
    FUNCTION = auto()
    DATA = auto()
    UNKNOWN = auto()


def is_as_written(text: str, name: str, files: Mapping[str, bytes]) -> bool:
    """Refuses bad syntax, and a script that plainly means to offer the two names and lacks one."""
    try:
        tree = parse_script(text, name)
    except TooLargeError:
        # Its cell reports its faults.
        return not _DEFINES_INPUTS.search(text)
    if not tree.body:
        raise BadInputError(f"{name} has no code.")
    script = _Module(tree, "", files, {})
    inputs, has_model = script.kinds_of("inputs"), bool(script.kinds_of("model"))
    captures = any(_CAPTURES.fullmatch(script.full_name(node)) for node in _called_in(tree))
    if has_model and _Kind.FUNCTION in inputs:
        return captures and (_Kind.DATA in inputs or any(map(_gives_no_pair, script.bound.get("inputs", ()))))
    if has_model and _Kind.UNKNOWN in inputs:
        return script.reads_as_data("inputs") and "other_inputs" not in script.bound
    if captures or inputs == {_Kind.DATA}:
        return True
    if script.may_bind_any_name() and (_Kind.FUNCTION in inputs or not script.does_work()):
        return False
    unused = script.unused_functions()
    like_inputs = difflib.get_close_matches("inputs", unused - {"other_inputs"}, n=1, cutoff=0.75)
    if unused & {"inputs", "other_inputs"} or (has_model and like_inputs):
        lacked = [needed for needed, found in (("model", has_model), ("inputs", inputs)) if not found]
        hint = f" Is `{like_inputs[0]}` meant to be `inputs`?" if like_inputs and not inputs else ""
        what = " or ".join(f"`{needed}` ({_NEEDED[needed]})" for needed in lacked)
        raise BadInputError(f"{name} does not define {what} when it is imported, and captures nothing itself.{hint}")
    return True


class _Module:
    """What importing a file binds. `read` holds the project's modules that have been looked at."""

    def __init__(
        self, tree: ast.Module, package: str, files: Mapping[str, bytes], read: dict[str, "_Module | None"]
    ) -> None:
        self._tree, self._package, self._files, self._read = tree, package, files, read
        # The value, the definition or the import that gives each name, or else the name itself.
        self.bound: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self._kinds: dict[str, set[_Kind]] = {}
        self._bind(list(_run_by(tree)))
        self._imported: dict[str, str] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and (body := list(_run_by(node))):
                self._bind(body, {name for each in body if isinstance(each, ast.Global) for name in each.names})
            elif isinstance(node, ast.Import | ast.ImportFrom):
                source = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imported |= {each.asname or each.name: source + each.name for each in node.names}

    def _bind(self, nodes: list[ast.AST], only: set[str] | None = None) -> None:
        values: dict[ast.AST, ast.AST] = {}
        for node in nodes:
            found: list[tuple[str, ast.AST]] = []
            if isinstance(node, ast.Assign):
                values |= {name: value for target in node.targets for name, value in _paired(target, node.value)}
            elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value:
                values[node.target] = node.value
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                found = [(node.id, values.get(node, node))]
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found = [(node.name, node)]
            elif isinstance(node, ast.ImportFrom):
                found = [(each.asname or each.name, node) for each in node.names]
            for name, value in found:
                if only is None or name in only:
                    self.bound[name].append(value)

    def kinds_of(self, name: str, depth: int = 0) -> set[_Kind]:
        """Empty if nothing is seen to bind it."""
        if name not in self._kinds and depth < _DEEPEST:
            # Set first, as a name may be given in terms of itself.
            self._kinds[name] = set()
            own = [self._kinds_given(value, name, depth + 1) for value in self.bound.get(name, ())]
            starred = [module.kinds_of(name, depth + 1) for module in self._starred() if module]
            self._kinds[name] = set().union(*own, *starred)
        return self._kinds.get(name, set())

    def _kinds_given(self, value: ast.AST, name: str, depth: int) -> set[_Kind]:
        found: set[_Kind] = set()
        if isinstance(value, _FUNCTIONS):
            found = {_Kind.FUNCTION}
        elif isinstance(value, ast.ImportFrom):
            original = next(each.name for each in value.names if (each.asname or each.name) == name)
            found = module.kinds_of(original, depth) if (module := self._sibling(value)) else set()
        elif isinstance(value, ast.Name):
            found = self.kinds_of(value.id, depth) if isinstance(value.ctx, ast.Load) else set()
        elif isinstance(value, ast.Call):
            called = self.full_name(value.func)
            if called == "functools.partial":
                found = {_Kind.FUNCTION}
            elif called in (name, "list", "tuple", "dict") or (
                called.partition(".")[0] in _LIBRARIES and not called.endswith(("no_grad", "mode", "autocast"))
            ):
                found = {_Kind.DATA}
        elif not isinstance(value, ast.Attribute | ast.Subscript | ast.IfExp | ast.BoolOp | ast.ClassDef):
            found = {_Kind.DATA}
        return found or {_Kind.UNKNOWN}

    def full_name(self, node: ast.AST) -> str:
        """`torch.jit.trace`, however it was imported. Calls on the way are passed over."""
        parts = []
        while isinstance(node, ast.Attribute | ast.Call):
            parts += [node.attr] if isinstance(node, ast.Attribute) else []
            node = node.value if isinstance(node, ast.Attribute) else node.func
        root = self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else "_"
        return ".".join([root, *reversed(parts)])

    def reads_as_data(self, name: str) -> bool:
        """Whether it is used, and never called."""
        uses = {node for node in ast.walk(self._tree) if _reads(node, name)}
        return bool(uses) and not uses.intersection(_called_in(self._tree))

    def unused_functions(self) -> set[str]:
        defined = {name for name, values in self.bound.items() if isinstance(values[-1], _FUNCTIONS)}
        code = (each for each in self._tree.body if getattr(each, "name", "") != "other_inputs")
        used = (node for each in code for node in ast.walk(each) if isinstance(node, ast.Name))
        return defined - {node.id for node in used if isinstance(node.ctx, ast.Load)}

    def may_bind_any_name(self, depth: int = 0) -> bool:
        if any(map(_reaches_globals, ast.walk(self._tree))):
            return True
        return depth < 2 and any(module is None or module.may_bind_any_name(depth + 1) for module in self._starred())

    def does_work(self) -> bool:
        """Beyond defining names and setting things up."""
        for each in self._tree.body:
            if any(map(_reaches_globals, ast.walk(each))):
                continue
            if isinstance(each, ast.For | ast.While) or _is_main_guard(each):
                return True
            if any(_reads(node, "print") or _reads(node, "model") for node in _called_in(each, _run_by)):
                return True
        return False

    def _starred(self) -> Iterator["_Module | None"]:
        """None for one that cannot be seen from here."""
        for node in self.bound.get("*", ()):
            assert isinstance(node, ast.ImportFrom)
            root = (node.module or "").partition(".")[0]
            if (module := self._sibling(node)) or not (root in _LIBRARIES or root in sys.stdlib_module_names):
                yield module

    def _sibling(self, node: ast.ImportFrom) -> "_Module | None":
        parents = self._package.split("/")
        parents = parents[: len(parents) - node.level + 1] if node.level else []
        stem = "/".join(filter(None, [*parents, *(node.module or "").split(".")]))
        path = next((each for each in (f"{stem}/__init__.py", f"{stem}.py") if each in self._files), None)
        if path and path not in self._read and len(self._read) < _DEEPEST:
            self._read[path] = None
            with suppress(BadInputError, TooLargeError):
                tree = parse_script(normalise_script(decode_script(self._files[path], path)), path)
                self._read[path] = _Module(tree, path.rpartition("/")[0], self._files, self._read)
        return self._read.get(path or "")


def _run_by(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of its own scope, each before its children. A `__main__` block is not run by an import."""
    waiting = [scope]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.If) and _is_main_guard(node):
            waiting += node.orelse
        elif node is scope or not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.comprehension)):
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _is_main_guard(node: ast.AST) -> bool:
    test = node.test if isinstance(node, ast.If) else None
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        test = test.values[0]
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.In)):
        return False
    sides = list(ast.walk(test))
    return any(_reads(each, "__name__") for each in sides) and any(
        isinstance(each, ast.Constant) and each.value == "__main__" for each in sides
    )


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.AST, ast.AST]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        yield from zip(target.elts, value.elts, strict=True)
    else:
        yield target, value


def _called_in(tree: ast.AST, walk: Callable[[ast.AST], Iterator[ast.AST]] = ast.walk) -> Iterator[ast.AST]:
    """What is called, or used as a decorator."""
    for node in walk(tree):
        yield from [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ())


def _reads(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)


def _reaches_globals(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _reads(node.func, "exec") or (
            not node.args and any(_reads(node.func, name) for name in ("globals", "locals", "vars"))
        )
    return isinstance(node, ast.Subscript) and _reads(node.slice, "__name__")


def _gives_no_pair(definition: ast.AST) -> bool:
    """Whether a function called `inputs` is plainly the script's own, and not the one that canitrace would call."""
    if not isinstance(definition, _FUNCTIONS):
        return False
    if len(definition.args.args) > len(definition.args.defaults) and not getattr(definition, "decorator_list", ()):
        return True
    returned = [each.value for each in _run_by(definition) if isinstance(each, ast.Return)]
    return any(map(_is_no_pair, [definition.body] if isinstance(definition, ast.Lambda) else returned))


def _is_no_pair(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Tuple | ast.List):
        return len(value.elts) != 2 or _is_made_by_torch(value.elts[0])
    return isinstance(value, ast.Dict) or _is_made_by_torch(value)


def _is_made_by_torch(value: ast.AST | None) -> bool:
    return isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and _reads(value.func.value, "torch")
