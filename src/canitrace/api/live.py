"""A live model and its inputs as an ordinary script, with the files that it loads."""

import ast
import importlib
import importlib.metadata
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from canitrace.api import pickling
from canitrace.api.pickling import WRITE_A_SCRIPT
from canitrace.app.errors import BadInputError
from canitrace.app.rules.companions import BUILT_AGAINST_TORCH
from canitrace.app.rules.labels import without_build

_SAVED = "live_model.pt"
_CONFIGS = ("torch._dynamo.config", "torch._functorch.config", "torch._inductor.config")
# How a cell caches and how many processes it starts stay canitrace's to say.
_OF_THE_MACHINE = ("thread", "worker", "_dir", "graph_cache", "autograd_cache", "remote_cache", "local_cache", "cxx")
_FOLLOWS_THE_COLUMN = ("torch", "transformers", "numpy", "canitrace", "cloudpickle")
# With these, code may reach for what is not saved with it: an operator, a module, a global, a file or a variable.
_REACHING = {
    *("ops", "import_module", "__import__", "globals"),
    *("open", "load", "loadtxt", "load_file", "read_text", "read_bytes", "environ", "getenv"),
}
_SCRIPT = '''\
"""A model that was given to `canitrace.check`, with its inputs. {saved} holds them, and their code."""

import copy
import importlib.metadata
import os
import sys
import types
import unittest.mock

import cloudpickle  # noqa: F401
import torch

MADE_WITH = {versions!r}
# The modules that the code came from, and what is shown of their source.
MODULES = {modules!r}
PACKAGES = {packages!r}
LEFT_BEHIND = {left_behind!r}
VARIABLES = {variables!r}
ADVICE = {advice!r}
FOLDER = os.path.dirname(os.path.abspath(__file__))


class Missing:
    """An ImportError would not do, as the model may catch that and go another way."""

    def find_spec(self, name, path, target=None):
        if name in LEFT_BEHIND:
            raise unittest.SkipTest(f"it imports {{name}} as it runs. Import that before the check")


def load():
    for name, file in MODULES.items():
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__, module.__package__ = os.path.join(FOLDER, file or "none.py"), name.rpartition(".")[0]
        if name in PACKAGES:
            module.__path__, module.__package__ = [], name
    before = os.getcwd()
    os.chdir(FOLDER)
    try:
        given, registrations, definitions = torch.load({saved!r}, map_location="cpu", weights_only=False)
    finally:
        os.chdir(before)
    for function, *arguments in registrations:
        function(*arguments)
    for definition, module in definitions:
        definition.__module__ = module
    return given


def read_variable(environment, name, read=type(os.environ).__getitem__):
    """Its default would pass for what the caller has set."""
    try:
        return read(environment, name)
    except KeyError:
        if name in VARIABLES:
            raise unittest.SkipTest(f"it reads the variable {{name}} as it runs, and that is not passed on") from None
        raise


@unittest.mock.patch.object(type(os.environ), "__getitem__", read_variable)
def try_out(given):
    """What the caller's release or process had may be missing here, and that is no fault of the model."""
    for call in [given["example"], *given["others"]]:
        try:
            given["model"](*call[0], **call[1])
        except (ImportError, AttributeError, NameError, KeyError, OSError, unittest.SkipTest):
            raise
        except Exception:
            if moved and call is given["example"]:
                raise


def version_of(name):
    if name == "Python":
        return "{{}}.{{}}".format(*sys.version_info)
    return next((each.version.partition("+")[0] for each in importlib.metadata.distributions(name=name)), "none")


moved = [f"{{name}} {{was}} to {{version_of(name)}}" for name, was in MADE_WITH.items() if was != version_of(name)]
refusal = f"A live model cannot cross from {{' and '.join(moved)}}" if moved else "This live model cannot travel"
if MADE_WITH["Python"] != version_of("Python"):
    raise unittest.SkipTest(f"{{refusal}}, as its code is bytecode. {{ADVICE}}")
sys.meta_path += [Missing()] * bool(LEFT_BEHIND)
try:
{settings}    given = load()
    if moved or {in_doubt!r}:
        try_out(given)
        given = load()
except MemoryError:
    raise
except Exception as error:
    raise unittest.SkipTest(f"{{refusal}}: {{type(error).__name__}}: {{error}}. {{ADVICE}}") from error

model, dynamic_shapes = given.pop("model"), given.pop("dynamic_shapes")


def fresh(calls, given=given):
    """New tensors, but for those that the model holds too."""
    held = [*model.modules(), *model.parameters(), *model.buffers()] if isinstance(model, torch.nn.Module) else []
    return copy.deepcopy(given[calls], {{id(item): item for item in held}})


def inputs():
    return fresh("example")


def other_inputs():
    return fresh("others")
'''


@dataclass(frozen=True)
class LiveScript:
    name: str
    text: str
    files: dict[str, Path]
    libraries: set[str]
    on_cuda: bool


def script_for(
    model: Any, args: Any, kwargs: Mapping[str, Any] | None, others: Any, dynamic_shapes: Any, folder: Path
) -> LiveScript:
    """Its files are written to the folder."""
    if isinstance(model, type):
        raise BadInputError(f"The model is the class {model.__name__}. Give an instance of it.")
    torch = importlib.import_module("torch")
    if args is None and kwargs is None:
        raise BadInputError("A live model needs its inputs, as in check(model, (x,)) or check(model, kwargs={'x': x}).")
    if not isinstance(others or [], list):
        raise BadInputError("`other_inputs` is a list of calls, as in [(y,)] or [((y,), {'mask': mask})].")
    calls = [_call(*each) if _is_pair(each) else _call(each, None) for each in others or []]
    payload = {"model": model, "example": _call(args, kwargs), "others": calls, "dynamic_shapes": dynamic_shapes}
    luggage = pickling.save(payload, folder / _SAVED)
    for name, text in luggage.sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    versions: dict[str, str] = {
        name: version_of(name) for name in ("torch", "transformers") if name in {"torch", *luggage.libraries}
    }
    text = _SCRIPT.format(
        saved=_SAVED,
        versions={"Python": "{}.{}".format(*sys.version_info), **versions},
        modules=luggage.modules,
        advice=WRITE_A_SCRIPT,
        settings="".join(f"    {line}\n" for line in _settings(torch)),
        packages=sorted(luggage.packages),
        left_behind=sorted(luggage.left_behind),
        variables=sorted(luggage.variables),
        in_doubt=bool(luggage.names & _REACHING or luggage.left_behind or luggage.has_parts),
    )
    files = {name: folder / name for name in (_SAVED, *luggage.sources)}
    return LiveScript(_name_of(model), text, files, luggage.libraries, luggage.on_cuda)


def version_of(package: str) -> str:
    try:
        return without_build(importlib.metadata.version(package))
    except importlib.metadata.PackageNotFoundError:
        return "none"


def like_this_environment() -> str:
    """The spec of a managed one, for a server."""
    versions = {name: version_of(name) for name in ("torch", "transformers")}
    return ",".join(f"{name}=={version}" for name, version in versions.items() if version != "none")


def requirements_for(libraries: set[str]) -> list[str]:
    """What another environment needs in order to load the file."""
    wanted = libraries - {*sys.stdlib_module_names, *_FOLLOWS_THE_COLUMN}
    names = {name for library in wanted for name in _distributions().get(library, ())} - set(_FOLLOWS_THE_COLUMN)
    return sorted(name if name in BUILT_AGAINST_TORCH else f"{name}=={version_of(name)}" for name in names)


@cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def _is_pair(call: Any) -> bool:
    if not isinstance(call, tuple) or len(call) != 2:
        return False
    return isinstance(call[0], tuple | list) and isinstance(call[1], Mapping)


def _call(args: Any, kwargs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    if not isinstance({} if kwargs is None else kwargs, Mapping):
        raise BadInputError(f"`kwargs` is a mapping of names to values, not a {type(kwargs).__name__}.")
    if isinstance(args, importlib.import_module("torch").Tensor):
        args = (args,)
    if not isinstance(() if args is None else args, tuple):
        raise BadInputError(
            f"A call's arguments are a tuple, as in (x,), not a {type(args).__name__}. Keywords go in `kwargs`."
        )
    return args or (), {} if kwargs is None else kwargs


def _name_of(model: Any) -> str:
    name = getattr(model, "__name__", None)
    owner = getattr(model, "__self__", None)
    if isinstance(name, str) and owner is not None and not isinstance(owner, type(sys)):
        return f"{type(owner).__name__}.{name}"
    return name.strip("<>") if isinstance(name, str) else type(model).__name__


def _settings(torch: Any) -> list[str]:
    """The lines that set up torch as the caller has it."""
    dtype = torch.get_default_dtype()
    lines = [f"torch.set_default_dtype({dtype})"] * (dtype is not torch.float32)
    for name in _CONFIGS:
        changed = getattr(sys.modules.get(name), "codegen_config", str)().splitlines()
        kept = [line for line in changed if _is_plain_setting(line)]
        lines += [f"importlib.import_module({name!r})", *kept] * bool(kept)
    return lines


def _is_plain_setting(line: str) -> bool:
    name, _, value = line.partition(" = ")
    with suppress(ValueError, SyntaxError):
        is_plain = isinstance(ast.literal_eval(value), bool | int | float | str | None)
        return is_plain and not any(word in name for word in _OF_THE_MACHINE)
    return False
