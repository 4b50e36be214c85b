"""Saves live objects with cloudpickle, so that in the probe they are as a script's would be.

Alone, it gives functions no module and no source. dynamo needs the one, TorchScript and our line numbers the other.
"""

import ast
import copyreg
import functools
import importlib
import inspect
import linecache
import operator
import os
import re
import sys
import textwrap
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from canitrace.api.own_code import imports_in, is_left_behind, is_namespace, is_own
from canitrace.app.errors import BadInputError

# The probe and a repro have a `__main__` of their own.
_MAIN = "live_main"
# cloudpickle has one list for all threads of what goes by value. A fork gets a lock of its own.
_LOCKS: dict[int, threading.Lock] = {}
_CLASS_TRACKER = re.compile(r"[0-9a-f]{32}")
_CACHED = type(functools.cache(len))
_PYTREE_TABLES = {
    "torch.utils._pytree": ("SUPPORTED_NODES", "SUPPORTED_SERIALIZED_TYPES"),
    "torch.fx._pytree": ("SUPPORTED_NODES", "SUPPORTED_NODES_EXACT_MATCH"),
}
WRITE_A_SCRIPT = "Write a script that defines `model` and `inputs()`, and check its path instead."


@dataclass
class Luggage:
    """What must go with the saved file."""

    # The caller's own modules, by the names that they get, each with one of `sources` or nothing.
    modules: dict[str, str] = field(default_factory=dict)
    # By file name: the statements that hold the code which travels, each on its own line.
    sources: dict[str, str] = field(default_factory=dict)
    # The top-level modules that are imported there.
    libraries: set[str] = field(default_factory=set)
    # All that the code looks up by name.
    names: set[str] = field(default_factory=set)
    # The caller's environment variables that the code spells out. Their values may be secret, and never travel.
    variables: set[str] = field(default_factory=set)
    # The caller's modules that a function imports, and that this process has not imported yet.
    left_behind: set[str] = field(default_factory=set)
    # Those of `modules` that are packages.
    packages: set[str] = field(default_factory=set)
    # Whether any module was sent with only the parts that the code names.
    has_parts: bool = False
    on_cuda: bool = False


@dataclass(frozen=True)
class _Call:
    """Loads as the result of this call."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    state: dict[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args, self.state


@dataclass(frozen=True)
class _Later:
    """Loads as a list that is made once all before it has been saved."""

    make: Callable[[], Iterator[Any]]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self.make()),)


def save(payload: dict[str, Any], file: Path) -> Luggage:
    """The file holds the payload, the calls that register it with torch, and each definition with its module's name."""
    torch, packer = importlib.import_module("torch"), _Packer()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            return packer.reduce(item, super().reducer_override)

    pickle_module = types.SimpleNamespace(__name__="cloudpickle", Pickler=Pickler)
    try:
        with _LOCKS.setdefault(os.getpid(), threading.Lock()), _own_code_by_value():
            whole = payload, _Later(packer.registrations), _Later(packer.definitions)
            torch.save(whole, file, pickle_module=pickle_module, pickle_protocol=5)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        culprit, why = packer.name_of_last(payload), str(error).rstrip(".!")
        raise BadInputError(f"{culprit} cannot be sent to another process: {why}. {WRITE_A_SCRIPT}") from error
    return packer.luggage()


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    known = cloudpickle.list_registry_pickle_by_value()
    own = [each for name, each in list(sys.modules.items()) if name not in known and is_own(each)]
    own = [each for each in own if not is_namespace(each)]
    own = list({each.__name__: each for each in own if each.__name__ in sys.modules.keys() - known}.values())
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


class _Packer:
    def __init__(self) -> None:
        self._luggage = Luggage()
        self._torch = importlib.import_module("torch")
        self._last: Any = None
        self._functions: list[Any] = []
        self._classes: list[type] = []
        # dynamo marks its wrappers so.
        self._knowing_their_ids: list[tuple[Any, str]] = []
        # By the id of their globals.
        self._modules: dict[int, tuple[dict[str, Any], str]] = {}
        # By the name that Python knows each under: its name there, and the lines on which code that travels starts.
        self._files: dict[str, tuple[str, set[int]]] = {}
        # By file.
        self._libraries: dict[str, Any] = {}

    def reduce(self, item: Any, usual: Callable[[Any], Any]) -> Any:
        self._last, kind = item, type(item)
        if kind is types.CodeType:
            return self._code(item)
        if issubclass(kind, types.ModuleType):
            return self._module(item)
        if kind is _CACHED and is_own(sys.modules.get(item.__module__)):
            return operator.call, (
                _Call(functools.partial(functools.lru_cache, **item.cache_parameters()), ()),
                item.__wrapped__,
            )
        if kind is functools.cached_property:
            # It holds a lock in Python 3.11.
            return kind, (item.func,), {"attrname": item.attrname}
        if issubclass(kind, self._torch.Tensor):
            self._luggage.on_cuda |= item.is_cuda
        elif issubclass(kind, self._torch.nn.Module) and "parametrizations" in vars(item).get("_modules", ()):
            # torch refuses these only because plain pickle cannot save their classes.
            return copyreg.__newobj__, (kind,), dict(vars(item))  # type: ignore[attr-defined]
        reduced = usual(item)
        if reduced is NotImplemented:
            if kind is types.FunctionType or issubclass(kind, type):
                self._luggage.libraries.add(str(item.__module__).partition(".")[0])
            return reduced
        return self._function(item, *reduced) if kind is types.FunctionType else self._class(item, *reduced)

    def _function(self, function: Any, make: Any, args: tuple[Any, ...], state: Any, *rest: Any) -> tuple[Any, ...]:
        scope: dict[str, Any] = function.__globals__
        slots = state[1]
        module = sys.modules.get(scope.get("__name__", ""))
        if getattr(module, "__dict__", None) is scope and not is_own(module):
            # A library's closure, such as a decorator's, goes on using that library's globals.
            home: object = module
            slots["__globals__"], self._libraries[scope.get("__file__", "")] = {}, module
        else:
            self._functions.append(function)
            names = set(_names_in(function.__code__))
            self._luggage.names |= names
            self._note_source(function.__code__.co_filename, function.__code__.co_firstlineno, scope)
            home = _Call(importlib.import_module, (self._module_name(scope),))
            annotated = _words_of_annotations(function.__code__)
            used = {name: scope[name] for name in sorted(annotated & scope.keys())} | slots["__globals__"]
            slots["__globals__"] = {name: self._part(item, names | annotated) for name, item in used.items()}
            slots["_cloudpickle_submodules"] = [it for it in slots["_cloudpickle_submodules"] if not is_own(it)]
            slots["_cloudpickle_submodules"] += [self._part(it, names) for it in self._imported_by(function)]
        self._knowing_their_ids += [
            (function, name) for name, it in state[0].items() if type(it) is int and it == id(function)
        ]
        return make, tuple(_Call(vars, (home,)) if type(it) is dict else it for it in args), state, *rest

    def _class(self, kind: Any, make: Any, args: tuple[Any, ...], *rest: Any) -> tuple[Any, ...]:
        if is_own(sys.modules.get(kind.__module__)):
            self._classes.append(kind)
        # With its tracker, each load would get the class of the load before, and no two files would be alike.
        return make, tuple(None if type(it) is str and _CLASS_TRACKER.fullmatch(it) else it for it in args), *rest

    def _code(self, code: types.CodeType) -> Any:
        """cloudpickle leaves out its file, by which torch finds its source and tells its own code from a model's."""
        if code.co_filename not in self._libraries:
            self._luggage.variables |= os.environ.keys() & {it for it in code.co_consts if type(it) is str}
        path, saved = code.co_filename, _Call(*cloudpickle.Pickler.dispatch_table[types.CodeType](code))
        if path in self._files:
            there: object = _Call(os.path.abspath, (self._files[path][0],))
        else:
            there = _Call(getattr, (self._libraries[path], "__file__")) if path in self._libraries else Path(path).name
        return operator.methodcaller("replace", co_filename=there), (saved,)

    def _module(self, module: Any) -> Any:
        if is_own(module):
            return self._part(module, {name for name in vars(module) if not name.startswith("__")}).__reduce__()
        self._luggage.libraries.add(module.__name__.partition(".")[0])
        # Such as `torch.ops.aten`, which no import gives.
        if type(module).__module__ == "torch._ops":
            parent, _, name = module.__name__.rpartition(".")
            return getattr, (self._torch if parent == "torch" else self._torch.ops, name)
        return (importlib.import_module, (module.__name__,)) if module.__name__ in sys.modules else NotImplemented

    def _part(self, item: Any, names: set[str], inside: tuple[int, ...] = ()) -> Any:
        """Of a module of the caller's, only what the code names. The rest may be large, or secret."""
        if not is_own(item):
            return item
        self._luggage.has_parts = True
        held = {} if id(item) in inside else vars(item)
        wanted = [name for name in held if name in names or ("getattr" in names and not name.startswith("__"))]
        state = {name: self._part(held[name], names, (*inside, id(item))) for name in wanted}
        return _Call(importlib.import_module, (self._module_name(vars(item)),), state or None)

    def _module_name(self, scope: dict[str, Any]) -> str:
        if id(scope) not in self._modules:
            name = _MAIN if scope.get("__name__") in ("__main__", None) else str(scope["__name__"])
            while name in self._luggage.modules:
                name += "_"
            self._modules[id(scope)], self._luggage.modules[name] = (scope, name), ""
            self._luggage.packages.update([name] * ("__path__" in scope))
        return self._modules[id(scope)][1]

    def _imported_by(self, function: Any) -> Iterator[types.ModuleType]:
        """The caller's modules that it imports as it runs."""
        for name in imports_in(function.__code__, function.__globals__.get("__package__") or ""):
            if is_own(sys.modules.get(name)):
                yield sys.modules[name]
            elif is_left_behind(name):
                self._luggage.left_behind.add(name)
            elif "." not in name:
                self._luggage.libraries.add(name)

    def _note_source(self, path: str, line: int, scope: dict[str, Any]) -> None:
        if path not in self._files and linecache.getlines(path, scope):
            name, taken = _file_name(path, scope), {name for name, _ in self._files.values()}
            while name in taken:
                name = f"{name.removesuffix('.py')}_.py"
            self._files[path] = name, set()
        if path in self._files:
            self._files[path][1].add(line)
            module = self._module_name(scope)
            self._luggage.modules[module] = self._luggage.modules[module] or self._files[path][0]

    def registrations(self) -> Iterator[tuple[Any, ...]]:
        """What the caller's modules told torch as they were imported, without which a capture would fail."""
        for kind in list(self._classes):
            for name, tables in _PYTREE_TABLES.items():
                for table in tables:
                    if kind in (entries := getattr(sys.modules.get(name), table, {})):
                        yield dict.__setitem__, _Call(getattr, (sys.modules[name], table)), kind, entries[kind]
            pytree = sys.modules["torch.utils._pytree"]
            for text, named in getattr(pytree, "SERIALIZED_TYPE_TO_PYTHON_TYPE", {}).items():
                if named is kind:
                    yield dict.__setitem__, _Call(getattr, (pytree, "SERIALIZED_TYPE_TO_PYTHON_TYPE")), text, kind
        yield from ((setattr, function, name, _Call(id, (function,))) for function, name in self._knowing_their_ids)
        if tracer := sys.modules.get("torch.fx._symbolic_trace"):
            for scope, module in list(self._modules.values()):
                there = _Call(vars, (_Call(importlib.import_module, (module,)),))
                for name in (name for key, name in tracer._wrapped_fns_to_patch if key == id(scope)):
                    if name in self._luggage.names:
                        yield exec, f"__import__('torch').fx.wrap({name!r})", there
        if rules := sys.modules.get("torch._dynamo.trace_rules"):
            allowed = (each for each in [*self._functions, *self._classes] if rules.is_callable_allowed(each))
            yield from ((self._torch.compiler.allow_in_graph, each) for each in allowed)

    def definitions(self) -> Iterator[tuple[Any, str]]:
        for each in [*self._functions, *self._classes]:
            if is_own(module := sys.modules.get(each.__module__)):
                yield each, self._module_name(vars(module))

    def luggage(self) -> Luggage:
        named = {kind.__name__ for kind in self._classes}
        for path, (name, lines) in self._files.items():
            self._luggage.sources[name] = _statements_at(linecache.getlines(path), lines, named)
        return self._luggage

    def name_of_last(self, payload: dict[str, Any]) -> str:
        """Pickling stops at the object that it cannot save."""
        model, last = payload["model"], self._last
        holders = [("the global ", function.__globals__) for function in self._functions]
        if isinstance(model, self._torch.nn.Module):
            for path, module in model.named_modules(prefix="model"):
                holders = [(f"{path}.", vars(module)), (f"{path}.", module._modules), *holders]
        places = (f"{start}{name}" for start, held in holders for name, item in held.items() if item is last)
        place, kind = "model" if last is model else next(places, ""), type(last).__name__
        return f"The {kind} in {place}" if place else f"A {kind} that the model or its inputs hold"


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)


def _words_of_annotations(code: types.CodeType) -> set[str]:
    """TorchScript looks these up, and the bytecode does not hold them."""
    with suppress(OSError, SyntaxError):
        source = textwrap.dedent(inspect.getsource(code))
        found = (
            getattr(node, part, None) for node in ast.walk(ast.parse(source)) for part in ("annotation", "returns")
        )
        texts = [*map(ast.unparse, filter(None, found)), *re.findall(r"# type:(.*)", source)]
        return set(re.findall(r"\w+", " ".join(texts)))
    return set()


def _file_name(path: str, scope: dict[str, Any]) -> str:
    """As the caller knows it, without the folders of their machine."""
    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        cell = shell.compile.format_code_name(path)
        if cell and (number := re.search(r"\d+", cell[1])):
            return f"cell_{number[0]}.py"
    name = re.sub(r"[^\w-]", "_", Path(path).stem) or "source"
    package = str(scope.get("__package__") or "").split(".") if path == scope.get("__file__") else []
    return "/".join([*filter(str.isidentifier, package), f"{name}.py"])


def _statements_at(lines: list[str], starts: set[int], classes: set[str]) -> str:
    """Blanks the rest of the file, which may hold anything."""
    try:
        statements = ast.parse("".join(lines)).body
    except SyntaxError:
        return ""
    kept = ["\n"] * len(lines)
    for statement in statements:
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        span = range(first, (statement.end_lineno or first) + 1)
        if not starts.isdisjoint(span) or (isinstance(statement, ast.ClassDef) and statement.name in classes):
            kept[first - 1 : span[-1]] = lines[first - 1 : span[-1]]
    return "".join(kept).rstrip() + "\n"
