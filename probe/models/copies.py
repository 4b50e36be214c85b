"""Makes independent copies of the model under test, each set up for the cell's scenario and device."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import dataclasses
import gc
import re
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import devices
from ..contract import CellRequest, Device, ModelKind, Recipe, Scenario
from ..shortages import raise_if_shortage
from .generation import Generation
from .holdings import convert_holdings, holdings, modules_in, put
from .libraries import LibraryScript
from .script import Script
from .seeds import seed_all
from .subject import Call, NotAvailableError, Subject
from .tensors import Converter, call_tensors
from .trials import Plan, plan_trials

_HALF = {Scenario.BF16: torch.bfloat16, Scenario.FP16: torch.float16}
_DROP_RATE = re.compile(r"drop(out|_?path|_prob|_rate)|layerdrop|pdrop|jitter_noise")
# Collecting takes a while, and is only worth it to free a model of some size.
_WORTH_COLLECTING = 16 << 20
_WORTH_TRIMMING = 1 << 18
_RUN_ONCE = (
    "a second run of the script in one process fails or gives other results, so it is run once, and its model and "
    "globals are copied with deepcopy"
)
# `deepcopy` hands these back as they are, so what they hold is copied and put back into them.
_SHARED = (types.ModuleType, type, types.CellType)


class RunOnceInstead(BaseException):
    """Running the script again does not give the same model. The cell must start over, in a process of its own."""


@dataclass
class Copy:
    model: Any
    # The user's own modules, whose globals belong to this copy.
    modules: list[types.ModuleType]
    plan: Plan
    weightless: bool
    # What eager's calls go to, if not to the model itself.
    caller: Callable[..., Any] | None = None

    @property
    def function(self) -> Any:
        return self.caller or self.model

    def convert(self, change: Callable[[Any], Any]) -> None:
        def change_and_tidy(tensor: Any) -> Any:
            if tensor.numel() > _WORTH_TRIMMING:
                return_freed_memory()
            return change(tensor)

        converter = Converter(change_and_tidy)
        convert_holdings(self.model, self.modules, converter)
        self.plan.example, self.plan.spare = converter.call(self.plan.example), converter.call(self.plan.spare)
        self.plan.calls = {trial: converter.call(call) for trial, call in self.plan.calls.items()}

    def tensors(self) -> list[Any]:
        found = {id(item): item for _, _, item in holdings(self.model, self.modules) if isinstance(item, torch.Tensor)}
        return [item for item in found.values() if not isinstance(item, torch.nn.parameter.UninitializedTensorMixin)]


class Copies:
    """Only the latest copy may be run: a script that defines an operator redefines it for the earlier ones."""

    def __init__(self, request: CellRequest, adapt: Callable[[Any, Call], list[str]]) -> None:
        self.request = request
        self.adaptations: list[str] = []
        self.recipe: Recipe | None = None
        # What each copy is built under.
        self.seed = 0
        self.model_bytes = self.fp64_bytes = 0
        self._adapt = adapt
        self._dtype = torch.get_default_dtype()
        self._original: Original | None = None
        self._has_run = False
        self._script = None
        # Turns off the model's own torch.compile.
        self.as_eager: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        self.generation: Generation | None = None
        if request.scenario is Scenario.GENERATE:
            self.generation = Generation(request.backend, is_script=request.model.kind is ModelKind.SCRIPT)
        if request.model.kind is ModelKind.SCRIPT:
            if request.scenario in (Scenario.DECODE, Scenario.FULL_SIZE):
                raise NotAvailableError(f"the {request.scenario} scenario needs a transformers model, not a script")
            self._script = LibraryScript(request) if request.model.library else Script(request.folder, request.model)

    def fresh(self, *, move: bool = True) -> Copy:
        if self.generation and not self.generation.way:
            self._prove(self.generation)
        made = self._readied(move)
        if self.generation and self.generation.way:
            made.caller = self.generation.way.generating(made.model)
        return made

    def _prove(self, generation: Generation) -> None:
        """On a copy of its own, as generating leaves things in a model."""
        made = self._readied(move=True)
        with self.as_eager:
            generation.prove(made.model, made.plan)

    def _readied(self, move: bool) -> Copy:
        if self._script and not self._original:
            self._script.forget()
        self._collect()
        subject = self.build()
        if self._original:
            # The script's globals held the previous copy until now.
            self._collect()
        self.recipe = subject.recipe
        scenario = self.request.scenario
        plan = plan_trials(subject, scenario, is_script=self._script is not None)
        if self.generation:
            plan = self.generation.plan(subject.model, plan)
        made = Copy(subject.model, self._script.modules() if self._script else [], plan, subject.weightless)
        notes = [
            *plan.adaptations,
            *_set_mode(made, scenario is Scenario.TRAIN),
            *self._adapt(made.model, plan.example),
        ]
        if scenario in _HALF:
            made.convert(lambda tensor: tensor.to(_HALF[scenario]) if tensor.is_floating_point() else tensor)
            if not any(item.is_floating_point() for item in [*made.tensors(), *call_tensors(plan.example).values()]):
                raise NotAvailableError(f"the model and its inputs have no floats to cast to {scenario}")
        if move and self.request.device is not Device.CPU and not subject.weightless:
            made.convert(lambda tensor: tensor.to(self.request.device.value))
            for module in modules_in(made.model, made.modules):
                if isinstance(module, torch.nn.RNNBase):
                    module.flatten_parameters()
            # Again, because the script has just run, and many turn it on.
            devices.turn_tf32_off()
            notes.append("the model and its inputs are moved to the GPU, and TF32 is off")
        self.adaptations += [note for note in notes if note not in self.adaptations]
        held = made.tensors()
        self.model_bytes = sum(tensor.numel() * tensor.element_size() for tensor in held)
        self.fp64_bytes = sum(tensor.numel() * 8 for tensor in held)
        return made

    def for_backend(self) -> Copy:
        """The copy that is captured."""
        return self.fresh()

    def _collect(self) -> None:
        if self.model_bytes > _WORTH_COLLECTING:
            gc.collect()
            return_freed_memory()

    def build(self) -> Subject:
        seed_all(self.seed)
        if self._original:
            return self._original.copy()
        if self._script is None:
            from . import hf

            return hf.build(self.request)
        torch.set_default_dtype(self._dtype)
        try:
            with torch.enable_grad():
                subject = self._script.run()
        except BaseException as error:
            raise_if_shortage(error)
            if self._has_run:
                self.distrust_reruns()
            raise
        self._has_run = True
        if not self.request.run_once:
            return subject
        self.adaptations.append(_RUN_ONCE)
        self._original = Original(subject, self._script.modules())
        return self._original.copy()

    def distrust_reruns(self) -> None:
        """Call it when two copies behave differently. Whatever a script sets for its process may be why."""
        if self._script and not self.request.run_once:
            raise RunOnceInstead


def return_freed_memory() -> None:
    """glibc keeps what is freed, and the holes that narrow tensors leave are too small for wide ones."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _set_mode(made: Copy, training: bool) -> list[str]:
    modules = modules_in(made.model, made.modules)
    # A module's own train() may do more than set the flag, or may keep a child frozen.
    inner = {id(child) for module in modules for child in module.children()}
    was_training = any(getattr(module, "training", False) for module in modules)
    # transformers keeps plain functions as modules that `eval()` does not reach, and whose mode means nothing.
    is_news = any(
        getattr(module, "training", False) and (module is made.model or id(module) in inner or not _is_bare(module))
        for module in modules
    )
    for module in modules:
        if id(module) not in inner and (training or was_training):
            try:
                module.train(training)
            except NotImplementedError:  # An exported program keeps the mode that it was exported in.
                was_training = False
    if training:
        return ["dropout is set to zero"] if sum(_zero_dropout(module) for module in modules) else []
    return ["the model was in training mode, and is put in eval mode"] if was_training and is_news else []


def _is_bare(module: Any) -> bool:
    public = (name for name in vars(module) if name[:1] != "_" and name != "training")
    return not any(public) and not [*module.children(), *module.parameters(), *module.buffers()]


def _zero_dropout(module: Any) -> bool:
    is_dropout = isinstance(module, torch.nn.modules.dropout._DropoutNd) or "Stochastic" in type(module).__name__
    rates = [
        name
        for name, value in vars(module).items()
        if isinstance(value, float) and 0 < value <= 1 and (_DROP_RATE.search(name) or (is_dropout and name == "p"))
    ]
    for name in rates:
        setattr(module, name, 0.0)
    return bool(rates)


class Original:
    """The model, and the script's globals, class attributes and closures, as its only run left them."""

    def __init__(self, subject: Subject, modules: Sequence[types.ModuleType]) -> None:
        self._subject = subject
        held = list(holdings(subject.model, modules))
        holders = {id(holder) for holder, _, _ in held}
        leaves = {id(item): item for _, _, item in held if id(item) not in holders}
        self._tensors = [item for item in leaves.values() if isinstance(item, torch.Tensor)]
        # Locks, open files, libraries of operators and the like.
        self._kept = {key: item for key, item in leaves.items() if not can_be_copied(item)}
        self._kept.update({id(module): module for module in modules})
        self._places = [(holder, key, item) for holder, key, item in held if isinstance(holder, _SHARED)]

    def copy(self) -> Subject:
        # `deepcopy` refuses a tensor that was computed from a parameter, as weight_norm keeps one.
        computed = {id(item): item.detach().clone() for item in self._tensors if not item.is_leaf}
        items = [item for _, _, item in self._places]
        try:
            model, *copies = copy.deepcopy([self._subject.model, *items], {**self._kept, **computed})
        except Exception as error:
            raise_if_shortage(error)
            raise NotAvailableError(
                f"the script cannot be run twice in a process, and its model cannot be copied: {error}"
            ) from error
        for (holder, key, old), new in zip(self._places, copies):
            # An enum refuses to be given even its own members again.
            if not isinstance(holder, type) or (vars(holder).get(key) is not new and not _is_code(old)):
                put(holder, key, new)
        return dataclasses.replace(self._subject, model=model)


def _is_code(item: Any) -> bool:
    return hasattr(type(item), "__get__")


def can_be_copied(item: Any) -> bool:
    if isinstance(item, torch.Tensor):
        return True
    if type(item) is object:  # A sentinel, which is nothing but its identity.
        return False
    try:
        copy.deepcopy(item)
    except Exception as error:
        raise_if_shortage(error)
        return False
    return True
