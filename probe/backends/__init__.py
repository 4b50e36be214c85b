"""The ways to capture a graph. Each writes lines of source, which a cell runs and its repro shows."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..contract import Device, Fault, Stage
from ..contract.backends import resolve
from ..failures import describe_error, headline
from ..models.subject import Call, NotAvailableError
from ..shortages import raise_if_shortage
from . import generation, needs
from .base import CannotRunError, Capture, Program, Strategy, Task, UnwrittenError
from .code import Code


def lines_for(name: str, task: Task, target: str) -> Capture:
    """The source that captures `target`, an expression for the task's model."""
    if task.generation:
        return generation.lines_for(task.generation, task, functools.partial(lines_for, name))
    return _written(name, task, target).text()


def strategy_of(name: str) -> Strategy:
    row = resolve(name)

    def capture(task: Task) -> Program:
        if task.generation:
            return generation.capture(task.generation, row, task, capture)
        try:
            run = _written(name, task, "model").compiled(row.name)
        except (NotAvailableError, MemoryError):
            raise
        except Exception as error:
            raise UnwrittenError(f"the lines for {name} could not be written") from error
        # Every release that has a switch takes both of its values.
        if all(type(value) is bool for value in row.given.values()):
            return run()
        doubting = functools.partial(_doubting_the_options, name, task)
        with doubting():
            program = run()
        if row.traits.just_in_time:
            program.run = _first_call_inside(doubting, program.run)
        return program

    def require(device: Device) -> None:
        needs.features(*row.needs.features)
        if row.needs.check:
            _function(row.needs.check)(device)
        needs.options(row)
        if row.traits.through_inductor:
            needs.inductor(device)
        elif row.traits.through_dynamo:
            needs.dynamo()
        needs.packages(*row.needs.packages)

    return Strategy(capture, require, row.traits, _function(row.adapt) if row.adapt else lambda model, example: [])


def _written(name: str, task: Task, target: str) -> Code:
    row = resolve(name)
    code = Code(task, target, row)
    _function(row.function)(task, code)
    return code


def _function(place: str) -> Any:
    file, _, name = place.rpartition(".")
    return getattr(importlib.import_module(f".{file}", __package__), name)


def _doubling(self: Any, x: torch.Tensor) -> torch.Tensor:
    return x + x


@contextlib.contextmanager
def _doubting_the_options(name: str, task: Task) -> Iterator[None]:
    """Options that the plainest model fails with as well say nothing of this one."""
    try:
        yield
    except (NotAvailableError, CannotRunError):
        raise
    except Exception as error:
        raise_if_shortage(error)
        # A graph break is always the model's, and the trial may cost a compile.
        if type(error).__name__ == "Unsupported":
            raise
        row = resolve(name)
        with task.our_time():
            line = _error_of_the_plainest(name, task)
            # The script may have set something, such as a global hook, that fails every model.
            if line and _error_of_the_plainest("dynamo_breaks" if row.traits.just_in_time else row.name, task):
                line = None
        # Names of submodules, arguments or outputs may be right for this model alone, so only the same error tells.
        has_names = any(isinstance(value, (tuple, list, dict)) and not it.is_settings for _, value, it in row.chosen())
        if line and (not has_names or line == headline(describe_error(error, Stage.CAPTURE))):
            message = f"torch {torch.__version__} does not take the options of {name}: {line}"
            raise NotAvailableError(message, Fault.BACKEND) from None
        raise


def _error_of_the_plainest(name: str, task: Task) -> str | None:
    # An error may name the model's class.
    plainest = type(type(task.model).__name__, (torch.nn.Module,), {"forward": _doubling})().eval()
    example = Call((torch.ones(2, device=task.device.value),), {})
    try:
        program = _written(name, Task(plainest, example, task.device), "model").compiled("trial")()
        program.run(*example.args)
    except CannotRunError:
        pass
    except Exception as error:
        raise_if_shortage(error)
        return headline(describe_error(error, Stage.CAPTURE))
    return None


def _first_call_inside(
    around: Callable[[], contextlib.AbstractContextManager[None]], function: Callable[..., Any]
) -> Callable[..., Any]:
    waiting = [around]

    def run(*args: Any, **kwargs: Any) -> Any:
        with waiting.pop()() if waiting else contextlib.nullcontext():
            return function(*args, **kwargs)

    return run
