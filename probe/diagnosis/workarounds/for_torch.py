"""The lines of the workarounds for any model. Each function gives None where it does not apply."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator

import torch

from ...backends import needs
from ...contract import Scenario
from ...contract.backends import resolve
from ...contract.options import spell
from .base import Lines, Situation


def plain_dict(it: Situation) -> Lines | None:
    return None if type(it.example.kwargs) is dict else Lines(each_call=["kwargs = dict(kwargs)"])


def dynamo_flag(name: str, holding: type | None = None) -> Callable[[Situation], Lines | None]:
    def write(it: Situation) -> Lines | None:
        if not it.traits.through_dynamo or getattr(needs.feature("torch._dynamo", "config"), name, True):
            return None
        if holding and not any(isinstance(module, holding) for _, module in it.modules()):
            return None
        return Lines([f"torch._dynamo.config.{name} = True"])

    return write


def no_logging(it: Situation) -> Lines | None:
    config = needs.feature("torch._dynamo", "config")
    name = next((name for name in ("ignore_logging_functions", "ignore_logger_methods") if hasattr(config, name)), None)
    if not it.traits.just_in_time or name is None:
        return None
    # transformers adds the last three to the class.
    methods = ("debug", "info", "warning", "error", "info_once", "warning_once", "warning_advice")
    ignored = ", ".join(f"Logger.{method}" for method in methods if hasattr(logging.Logger, method))
    return Lines(["from logging import Logger", f"torch._dynamo.config.{name}.update([{ignored}])"])


def eager_call_first(it: Situation) -> Lines | None:
    if not it.traits.through_dynamo or it.scenario is Scenario.FULL_SIZE:
        return None
    if it.scenario is Scenario.GENERATE:
        return Lines(["model.generate(*args, **kwargs, max_new_tokens=2)"])
    return Lines(["import copy", "model(*copy.deepcopy(args), **copy.deepcopy(kwargs))"])


def other_strictness(it: Situation) -> Lines | None:
    row = resolve(it.backend)
    if not row.counterpart or not needs.takes(torch.export.export, "strict"):
        return None
    strict = not row.traits.through_dynamo
    other = spell(row.counterpart, {**row.given, "strict": strict}, limit=False)
    return Lines(backend=(other, f"exported = torch.export.export(model, args, kwargs, strict={strict})"))


def no_rewrites(it: Situation) -> Lines | None:
    row = resolve(it.backend)
    if "optimization_level" not in row.options or row.given.get("optimization_level") == "disabled":
        return None
    line = "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL"
    return Lines(backend=(spell(row.name, {**row.given, "optimization_level": "disabled"}, limit=False), line))


def fields_as_tuple(it: Situation) -> Lines | None:
    if not isinstance(it.model, torch.nn.Module) or not it.traits.sees_hooks:
        return None
    if hasattr(it.model, "config"):
        return None
    return Lines(["model.register_forward_hook(lambda module, args, output: tuple(vars(output).values()))"])


def no_fast_path(it: Situation) -> Lines | None:
    has_attention = any(isinstance(module, torch.nn.MultiheadAttention) for _, module in it.modules())
    can = needs.feature("torch.backends.mha", "set_fastpath_enabled")
    return Lines(["torch.backends.mha.set_fastpath_enabled(False)"]) if has_attention and can else None


@contextlib.contextmanager
def keeping_fast_path() -> Iterator[None]:
    before = torch.backends.mha.get_fastpath_enabled()
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def keep_casts(it: Situation) -> Lines | None:
    if not it.traits.through_inductor:
        return None
    if needs.feature("torch._inductor.config", "emulate_precision_casts") is not False:
        return None
    return Lines(["torch._inductor.config.emulate_precision_casts = True"])
