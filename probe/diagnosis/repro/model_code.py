"""The source that readies, calls and captures a model, noted from a cell's first copy of it, which it lets go."""

from __future__ import annotations

import collections
import enum
import itertools
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ...backends import lines_for
from ...backends.base import Capture, Task
from ...contract import CellRequest, Device, ModelKind, Scenario
from ...judge.numbers import identical
from ...models.copies import Copy, can_be_copied
from ...models.generation.ways import Way
from ...models.holdings import contents
from ...models.subject import Call, Subject
from ...models.tensors import is_dense
from ...source import places
from ...source.literals import quoted
from . import calls, generation
from .calls import Calls, Written

_HALF = {Scenario.BF16: "torch.bfloat16", Scenario.FP16: "torch.float16"}
# Parameters are watched for writes only while a copy of them is this cheap.
_MOST_WATCHED_ELEMENTS = 1 << 20
# A check that is too long is not stored.
_MOST_VARIABLES = 300
_CONTAINERS = (list, dict, set, collections.deque, types.SimpleNamespace)


@dataclass
class ModelCode:
    calls: Calls
    capture: Capture
    # Defines `model` and `inputs()`, where no script does.
    script: str = ""
    # Statements that ready the model for the scenario and the device.
    setup: list[str] = field(default_factory=list)
    # Further functions.
    definitions: list[str] = field(default_factory=list)
    # The expression for what is captured.
    target: str = "model"
    # Whether a call is a generation.
    generates: bool = False
    # What each input tensor is converted with, such as `.to("cuda")`.
    conversion: str = ""
    # For a model that is a function: expressions for the modules that it may use.
    roots: list[str] | None = None
    # Expressions for the tensors that are trained though no module has registered them.
    loose_weights: list[str] = field(default_factory=list)
    # The generators beside torch's that the script uses.
    generators: list[str] = field(default_factory=list)
    # Whether loading the script again gives an independent model.
    runs_again: bool = False
    # If not: what a call may change and `deepcopy` would share, as an expression and the name of its attribute.
    variables: list[tuple[str, str]] = field(default_factory=list)
    watched: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def eagerly(self, model: str) -> str:
        """The expression for what eager's calls go to."""
        return generation.eagerly(model) if self.generates else model

    def written_to(self) -> list[str]:
        """The tensors that the first copy's calls have changed in place."""
        return [name for name, (tensor, before) in self.watched.items() if not identical(tensor.detach(), before)]


def before_any_model(request: CellRequest) -> ModelCode:
    task = Task(torch.nn.Module(), Call((), {}), request.device)
    return ModelCode(Calls(Written("inputs()"), {}), lines_for(request.backend, task, "model"))


def capture_of(request: CellRequest, made: Copy, target: str) -> Capture:
    plan = made.plan
    task = Task(made.model, plan.example, request.device, plan.symbolic, calls=len(plan.calls))
    return lines_for(request.backend, task, target)


class ModelWatcher:
    """Made from a subject as it was built, to learn later what the cell did to it."""

    def __init__(self, request: CellRequest, subject: Subject, modules: list[types.ModuleType]) -> None:
        self._request = request
        names = places.script_globals(subject.model, modules, request.model.entry)
        self._other_inputs = names.get("other_inputs")
        variables = _variables(subject.model, modules, request.model.entry) if request.run_once else ()
        self._variables = list(itertools.islice(variables, _MOST_VARIABLES))
        held = places.held(subject.model, modules, request.model.entry)
        self._roots = places.outermost(held) | ({"model": subject.model} if "model" in held else {})
        self._modules = [module for root in self._roots.values() for module in root.modules()]
        self._training = [name for name, root in self._roots.items() if _trains(root)]
        self._rates = [_rates(module) for module in self._modules]
        self._cached = getattr(getattr(subject.model, "config", None), "use_cache", None)
        self._script = ""
        self._needs_seed = False
        if request.model.kind is ModelKind.SCRIPT:
            subject.inputs, subject.other_inputs = self._watch(subject.inputs), self._watch(subject.other_inputs)
        else:
            from .architecture import script_for

            self._script = script_for(request, subject)

    def _watch(self, make: Any) -> Any:
        def watched() -> Any:
            state, seed = torch.get_rng_state(), torch.initial_seed()
            made = make()
            self._needs_seed |= not calls.has_own_seed(state, seed)
            return made

        return watched

    def code(self, made: Copy, way: Way | None = None) -> ModelCode:
        request = self._request
        generators = [] if self._script else _generators(request.folder)
        held = places.held(made.model, made.modules, request.model.entry)
        loose = {name: item for name, item in held.items() if isinstance(item, torch.Tensor)}
        plan = made.plan.usual or made.plan
        if self._script:
            written = calls.of_architecture(plan)
        else:
            written = calls.of_script(plan, self._other_inputs, seeded=self._needs_seed or bool(generators))
        code = ModelCode(written, capture_of(request, made, "model"), self._script, generators=generators)
        if way:
            code.calls, code.generates = generation.prompts(made.plan, written), True
            code.definitions = generation.definitions(way, with_step=request.experiment.submodule is None)
        code.runs_again = not self._script and not request.run_once
        code.variables = self._variables
        code.setup = self._modes(made)
        if not made.weightless:
            self._convert(code, loose)
            code.watched = self._watched(loose)
        if not isinstance(made.model, torch.nn.Module):
            code.roots = list(self._roots)
        code.loose_weights = [f"*{root}.parameters()" for root in self._roots if root != "model"]
        code.loose_weights += [name for name, item in loose.items() if item.requires_grad and item.is_leaf]
        return code

    def _modes(self, made: Copy) -> list[str]:
        roots = self._roots
        if self._request.scenario is not Scenario.TRAIN:
            lines = [f"{root}.eval()" for root in self._training if not _trains(roots[root])]
        else:
            lines = [f"{root}.train()" for root in roots]
        zeroed = {
            (type(module).__name__, name)
            for module, before in zip(self._modules, self._rates)
            for name in before.keys() - _rates(module).keys()
        }
        for root in roots if zeroed else ():
            lines.append(f"for module in {root}.modules():")
            for cls, name in sorted(zeroed):
                lines += [f"    if type(module).__name__ == {quoted(cls)}:", f"        module.{name} = 0.0"]
        if self._cached and not made.model.config.use_cache:
            lines.append("model.config.use_cache = False")
        return lines

    def _convert(self, code: ModelCode, loose: dict[str, Any]) -> None:
        request, roots = self._request, self._roots
        if dtype := _HALF.get(request.scenario):
            code.conversion = f".to({dtype} if tensor.is_floating_point() else tensor.dtype)"
            code.setup += [f"{root}.to({dtype})" for root in roots]
            code.setup += [f"{n}.data = {n}.to({dtype})" for n, item in loose.items() if item.is_floating_point()]
        if request.device is not Device.CPU:
            code.conversion += f'.to("{request.device}")'
            if hasattr(torch.backends, "fp32_precision"):
                code.setup += ['torch.backends.fp32_precision = torch.backends.cudnn.fp32_precision = "none"']
            code.setup += ["torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False"]
            code.setup += [f'{root}.to("{request.device}")' for root in roots]
            code.setup += [f'{name}.data = {name}.to("{request.device}")' for name in loose]

    def _watched(self, loose: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
        held = {**loose, **places.module_tensors(self._roots)}
        held = {name: tensor for name, tensor in held.items() if is_dense(tensor) and not tensor.is_meta}
        if sum(tensor.numel() for tensor in held.values()) > _MOST_WATCHED_ELEMENTS:
            small = {name: tensor for name, tensor in held.items() if tensor.numel() <= _MOST_WATCHED_ELEMENTS}
            held = {name: tensor for name, tensor in small.items() if not isinstance(tensor, torch.nn.Parameter)}
        return {name: (tensor, tensor.detach().clone()) for name, tensor in held.items()}


def _variables(model: Any, modules: list[types.ModuleType], entry: str | None) -> Iterator[tuple[str, str]]:
    """The globals of the user's files, the attributes of their classes, and what their functions close over."""
    own = {module.__name__ for module in modules}
    script = places.script_among(modules, entry)
    queue: list[tuple[str, Any]] = [("script", script)]
    queue += [(f"sys.modules[{quoted(item.__name__)}]", item) for item in modules if item is not script]
    seen = {id(item) for item in modules}
    for expression, holder in queue:
        for key, item in contents(holder, own):
            is_shared = isinstance(holder, (types.ModuleType, type, types.CellType))
            if is_shared and item is not model and not isinstance(holder, enum.EnumMeta) and _is_variable(item, own):
                yield expression, key
            if isinstance(key, (str, int)) and not isinstance(item, places.PLAIN) and id(item) not in seen:
                seen.add(id(item))
                queue.append((places.inside(expression, holder, key), item))


def _is_variable(item: Any, own: set[str]) -> bool:
    if isinstance(item, torch.Tensor):
        return bool(item.is_leaf)
    is_data = isinstance(item, (*places.PLAIN, *_CONTAINERS, torch.nn.Module)) or type(item).__module__ in own
    return is_data and can_be_copied(item)


def _trains(root: Any) -> bool:
    return any(getattr(module, "training", False) for module in root.modules())


def _rates(module: Any) -> dict[str, float]:
    return {name: value for name, value in vars(module).items() if isinstance(value, float) and value}


def _generators(folder: str) -> list[str]:
    """Read from the source, as any of the model's files may import one, and inside a function too."""
    sources = [path.read_bytes() for path in Path(folder).rglob("*.py") if path.is_file()]
    imports = b" ".join(line for source in sources for line in re.findall(rb"\b(?:import|from) .*", source))
    return [name for name in ("random", "numpy") if name.encode() in re.findall(rb"\w+", imports)]
