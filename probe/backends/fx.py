"""torch.fx, and transformers' tracer that is built on it."""

from __future__ import annotations

import contextlib
import importlib
import weakref
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch

from ..contract import Device, Fault
from ..graphs.fx import noting_fx_sources, read_symbolic
from ..judge.state import module_state
from ..models.made_up_inputs import is_transformers_model
from ..models.signatures import named_arguments, positional_names, signature
from ..models.subject import Call, NotAvailableError
from ..models.tensors import clone_call
from ..source.literals import bracketed, literal
from . import needs
from .base import RefusedCallError, Task
from .code import Code, program_that

_HAD_CACHE_ON: weakref.WeakSet[Any] = weakref.WeakSet()


def trace(task: Task, code: Code) -> None:
    code.add(
        bracketed("program = torch.fx.symbolic_trace(", [code.model, *code.keywords("torch.fx.symbolic_trace")], ")"),
        around=noting_fx_sources,
    )
    if fixed := code.options.get("concrete_args"):
        _fix_arguments(task, code, fixed)
    code.then(
        lambda it: task.read_later(read_symbolic, it.program, named_arguments(task.model, clone_call(task.example)))
    )
    code.state = lambda it: module_state(it.traced if fixed else it.program)


def _fix_arguments(task: Task, code: Code, fixed: Mapping[str, Any]) -> None:
    """The program is for these values alone. It renames their parameters, so it is called by position."""
    found = signature(task.model)
    parameters = found.parameters if found else {}

    def differing(call: Call) -> list[str]:
        given = {name: item.default for name, item in parameters.items()} | named_arguments(task.model, call)
        return [name for name, value in fixed.items() if name not in given or repr(given[name]) != repr(value)]

    def guard(call: Call) -> None:
        if names := differing(call):
            raise RefusedCallError(f"concrete_args has fixed {names[0]} at another value")

    if names := differing(task.example):
        raise NotAvailableError(f"concrete_args has {names[0]}={fixed[names[0]]!r}, and the example does not")
    code.guards.append(guard)
    forward = f"{code.model}.forward" if isinstance(task.model, torch.nn.Module) else code.model
    binding = f"call = inspect.signature({forward}).bind(*args, **kwargs)"
    running = program_that(binding, "call.apply_defaults()", "return traced(*call.args, **call.kwargs)")
    code.to_run = ["import inspect", "traced = program", *running]


def trace_with_transformers(task: Task, code: Code) -> None:
    ours = {}
    if "disable_check" not in code.options and not _is_listed(task.model):
        task.adaptations.append("the tracer's list of supported classes lacks this one, so that check is turned off")
        ours["disable_check"] = True
    options = [f"input_names={literal(list(_given(task.model, task.example)))}"]
    options += code.keywords("transformers.utils.fx.symbolic_trace", **ours)
    code.add("from transformers.utils.fx import symbolic_trace")
    code.then(lambda it: _note_lost_cache(task))
    code.add(bracketed("traced = symbolic_trace(", [code.model, *options], ")"), around=noting_fx_sources)
    code.then(lambda it: task.read_later(read_symbolic, it.traced, _given(task.model, clone_call(task.example))))
    code.state = lambda it: module_state(it.traced)
    names = positional_names(task.model, max(len(call.args) for call in [task.example, *task.to_come]))
    code.to_run = program_that(
        *[f"kwargs.update(zip({literal(names)}, args))"] * bool(names),
        "return traced(**{name: value for name, value in kwargs.items() if value is not None})",
    )


def _note_lost_cache(task: Task) -> None:
    """An encoder's config may have `use_cache` too, so the model is asked."""
    if task.model not in _HAD_CACHE_ON:
        return
    call = clone_call(task.example)
    with task.our_time(), contextlib.suppress(Exception), mock.patch.object(task.model.config, "use_cache", True):
        if task.model(*call.args, **call.kwargs).past_key_values is not None:
            text = "the tracer turns the model's use_cache off without a word, so the program returns no cache"
            task.note("dropped_cache", text)


def _is_listed(model: Any) -> bool:
    try:
        if check := needs.feature("transformers.utils.fx", "check_if_model_is_supported"):
            check(model)
    except NotImplementedError:
        return False
    return True


def require_tracer(device: Device) -> None:
    try:
        version = importlib.import_module("transformers").__version__
    except Exception:
        # A model that needs it says so as it loads. For any other, no install would help.
        return
    try:
        importlib.import_module("transformers.utils.fx")
    except ImportError as error:
        raise NotAvailableError(
            f"transformers {version} has no HFTracer (transformers.utils.fx)", Fault.BACKEND
        ) from error


def _given(model: Any, call: Call) -> dict[str, Any]:
    return {name: value for name, value in named_arguments(model, call).items() if value is not None}


def turn_cache_off(model: Any, example: Call) -> list[str]:
    if not is_transformers_model(model):
        raise NotAvailableError("hf_fx traces transformers models only")
    if "past_key_values" in _given(model, example) or not getattr(model.config, "use_cache", False):
        return []
    model.config.use_cache = False
    _HAD_CACHE_ON.add(model)
    return ["config.use_cache is set to False, for eager too, because the tracer sets it without asking"]
