"""Under `generate`, a backend captures the model's forward or one step of it, and `generate` then calls that."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..contract import Fault, Stage
from ..contract.backends import Backend
from ..failures import describe_error, headline
from ..judge.true_eager import Uncompiled
from ..models.generation.steps import Step
from ..models.generation.ways import STATIC, TOKENS, Way
from ..models.subject import Call, NotAvailableError
from ..models.tensors import clone_call
from ..shortages import raise_if_shortage
from ..source.literals import quoted
from . import needs
from .base import CannotRunError, Capture, Program, Task, Token, UnwrittenError


def lines_for(way: Way, task: Task, write: Callable[[Task, str], Capture]) -> Capture:
    """What `capture` does. The lines also see the functions of probe/models/generation/, and the way as `SETTINGS`."""
    module = f"model.get_submodule({quoted(way.part)})" if way.part else "model"
    if not way.stepwise:
        inner = write(_for_the_backend(way, task), f"{module}.forward")
        return replace(inner, to_run=[*inner.to_run, "program = generating(model, program, **SETTINGS)"])
    inner = write(_for_the_backend(way, task), "step")
    before = [
        "prompt = args, kwargs",
        f"generate_with = lambda forward: generating(model, forward, {way.start}, **SETTINGS)(*args, **kwargs)",
        f"step, examples = step_of({module}, generate_with)",
        "args, kwargs = examples[1], {}",
    ]
    after = [f"program = generating(model, through(step, program), {way.start}, **SETTINGS)", "args, kwargs = prompt"]
    return Capture([*before, *inner.lines], [*inner.to_run, *after], inner.to_reload)


def _for_the_backend(way: Way, task: Task) -> Task:
    if not way.stepwise:
        forward = task.model.get_submodule(way.part).forward
        return replace(task, model=forward, generation=None, calls=task.calls * TOKENS)
    with task.our_time(), Uncompiled():
        step, example, symbolic = way.step(task.model, clone_call(task.example))
    return replace(task, model=step, example=example, symbolic=symbolic, generation=None, to_come=[example])


def capture(way: Way, row: Backend, task: Task, capture_it: Callable[[Task], Program]) -> Program:
    inner = _for_the_backend(way, task)
    # Before the backend's lines raise it.
    limit = None if way.stepwise else importlib.import_module("torch._dynamo").config.cache_size_limit
    program = _of_a_step(row, inner, capture_it) if way.stepwise else capture_it(inner)
    captured, reload, before_call = program.run, program.reload, program.before_call
    # The number of tokens that have compiled, for each kind of cache.
    compiled: dict[bool, int] = {}

    def counted(*args: Any, **kwargs: Any) -> Any:
        token, compiles, runs = Token(way.start + len(program.tokens)), program.compiles, program.runs
        program.tokens.append(token)
        try:
            output = captured(*args, **kwargs)
        finally:
            token.compiles, token.ran = program.compiles - compiles, way.stepwise or program.runs > runs
        if token.compiles and limit and not row.given.get("recompile_limit"):
            kind = list(compiled)[-1]
            compiled[kind] += 1
            if compiled[kind] > limit:
                text = f"these prompts pass dynamo's usual limit of {limit} compiles"
                task.note("recompile_limit", f"{text}, after which it runs eagerly or raises")
        return output

    def before_generation(call: Call) -> None:
        is_static = STATIC.items() <= {name: call.kwargs.get(name) for name in STATIC}.items()
        if compiled and is_static not in compiled:
            # Whoever uses a static cache has not taught dynamo first that every size changes.
            torch._dynamo.reset()
        compiled.setdefault(is_static, 0)
        program.tokens = []
        before_call(call)

    def generating_with(function: Callable[..., Any]) -> Callable[..., Any]:
        if way.stepwise:
            return _eager_around(way.with_step(task.model, inner.model, function))
        return way.generating(task.model, function)

    program.run, program.before_call = generating_with(counted), before_generation
    program.reload = (lambda: generating_with(reload())) if reload else None
    # The eager prompt writes to the model's own buffers, which a step does not read.
    program.state = None if way.stepwise else program.state
    return program


def _eager_around(generate: Callable[..., Any]) -> Callable[..., Any]:
    """A forward that the script has compiled itself must not answer for the prompt in the backend's name."""

    def run(*args: Any, **kwargs: Any) -> Any:
        with Uncompiled():
            return generate(*args, **kwargs)

    return run


def _of_a_step(row: Backend, task: Task, capture_it: Callable[[Task], Program]) -> Program:
    exports = row.traits.through_export or row.traits.through_dynamo
    if exports and task.symbolic and not hasattr(needs.feature("torch.export", "Dim"), "DYNAMIC"):
        message = f"the step's sizes grow with each token, and torch {torch.__version__} has no Dim.DYNAMIC for them"
        raise NotAvailableError(message, Fault.BACKEND)
    try:
        return capture_it(task)
    except (NotAvailableError, CannotRunError, UnwrittenError):
        raise
    except Exception as error:
        raise_if_shortage(error)
        if describe_error(error, Stage.CAPTURE).location is None:
            with task.our_time():
                _require_the_wrapper(row, task, capture_it)
        raise


class _Echo(torch.nn.Module):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return args, kwargs


def _require_the_wrapper(row: Backend, task: Task, capture_it: Callable[[Task], Program]) -> None:
    """An error that the step has with no model in it says nothing of this one."""
    empty = Step(_Echo(), task.model.given, task.model.given, task.model.count)
    try:
        capture_it(Task(empty, task.example, task.device))
    except CannotRunError:
        pass
    except Exception as error:
        raise_if_shortage(error)
        line = headline(describe_error(error, Stage.CAPTURE))
        message = f"{row.name} in torch {torch.__version__} cannot capture the module that passes the cache: {line}"
        raise NotAvailableError(message, Fault.BACKEND) from None
