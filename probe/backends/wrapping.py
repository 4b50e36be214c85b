"""Lines that fit a call to an API that cannot take it as it is."""

from __future__ import annotations

import types
from typing import Any

import torch

from ..models.signatures import outline, positional_names
from ..models.subject import Call
from ..models.tensors import call_tensors, leaves
from ..source.literals import UnwritableError, as_tuple, bracketed, literal, quoted
from ..source.places import PLAIN, is_name, places_in
from .base import RefusedCallError, Task
from .code import Code, defining

_FUNCTION_MODULE = """\
def __init__(self, function):
    super().__init__()
    self.function = function

def forward(self, *args, {taken}):
    return self.function(*args, {passed})"""


def as_module(task: Task, code: Code) -> str:
    """The expression for the model as a module."""
    if isinstance(task.model, torch.nn.Module):
        return code.model
    task.adaptations.append("the function is wrapped in a module, which this backend needs")
    code.model_value = _called_forward(task.model)
    names = spelled_out(task)
    taken, passed = (", ".join(each) or "**kwargs" for each in (names, [f"{name}={name}" for name in names]))
    code.add(*defining("class FunctionModule(torch.nn.Module)", _FUNCTION_MODULE.format(taken=taken, passed=passed)))
    return f"FunctionModule({code.model})"


def spelled_out(task: Task) -> list[str]:
    """The keywords that a function's module names. Some releases cannot make a size inside `**kwargs` symbolic."""
    names = list(task.example.kwargs) if task.symbolic else []
    return names if all(is_name(name) and name not in ("self", "args") for name in names) else []


def _called_forward(function: Any) -> Any:
    """Non-strict export keeps a node's source line only from functions of that name."""
    if not isinstance(function, types.FunctionType) or vars(function):
        return function
    code = function.__code__.replace(co_name="forward")
    same = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    same.__kwdefaults__ = function.__kwdefaults__
    return same


def in_order(task: Task) -> str | None:
    """The example's arguments all by position, if its keywords are the next parameters in line."""
    call = task.example
    names = positional_names(task.model, len(call.args) + len(call.kwargs))[len(call.args) :]
    if set(names) != set(call.kwargs):
        return None
    return as_tuple(["*args"] * bool(call.args) + [f"kwargs[{quoted(name)}]" for name in names])


def tensors_of(task: Task, code: Code) -> str:
    """The tuple of a call's tensors, in the example's order. Calls that differ in anything else are refused."""
    example = task.example

    def guard(call: Call) -> None:
        tensors = call_tensors(call)

        def rest(other: Call) -> dict[str, object]:
            return {path: None if path in tensors else part for path, part in outline(other, sizes=False)}

        if rest(example) != rest(call) or call_tensors(example).keys() != tensors.keys():
            text = "the example's Python values are built in, so a call with others would silently get the example's"
            task.note("fixed_arguments", text)
            raise RefusedCallError("the program takes only tensors, and has the example's other arguments built in")

    code.guards = [guard]
    places = places_in(example)
    return as_tuple(places[path] for path in call_tensors(example))


def tensors_like(example: Call, call: Call) -> tuple[Any, ...]:
    """What the expression of `tensors_of` gives."""
    tensors = call_tensors(call)
    return tuple(tensors[path] for path in call_tensors(example))


def tensors_only(task: Task, code: Code) -> str:
    """The expression for a module that takes `tensors_of` a call, and fills in the rest as the example has it."""
    try:
        body = [_call_written_out(task.example)]
    except UnwritableError:
        body = _call_copied(task.example, tensors_of(task, code))
    training = bool(getattr(task.model, "training", False))
    start = defining(
        "def __init__(self, model)", "super().__init__()", f"self.model, self.training = model, {training}"
    )
    forward = defining("def forward(self, *tensors)", *body)
    code.add(*defining("class TensorsOnly(torch.nn.Module)", *start[1:], *forward[1:-1]))
    return f"TensorsOnly({code.model})"


def _call_written_out(example: Call) -> str:
    values = (*example.args, *example.kwargs.values())
    if not _is_literal(values, set()) or not all(map(is_name, example.kwargs)):
        raise UnwritableError
    stand_ins = {id(tensor): f"tensors[{index}]" for index, tensor in enumerate(call_tensors(example).values())}
    given = [literal(value, stand_ins) for value in example.args]
    given += [f"{name}={literal(value, stand_ins)}" for name, value in example.kwargs.items()]
    return bracketed("return self.model(", given, ")")


def _is_literal(value: Any, met: set[int]) -> bool:
    """Whether `literal` gives just what the value is. A list that is passed twice would become two."""
    if type(value) in (list, dict):
        if id(value) in met:
            return False
        met.add(id(value))
    if type(value) in (tuple, list, dict):
        items = [*value, *value.values()] if type(value) is dict else value
        # It abbreviates a list of equal numbers, and 1 equals 1.0.
        is_mixed = type(value) is list and {int, float} <= set(map(type, items))
        return not is_mixed and all(_is_literal(item, met) for item in items)
    return type(value) in (*PLAIN, torch.dtype) or isinstance(value, torch.Tensor)


def _call_copied(example: Call, tensors: str) -> list[str]:
    """Containers are copied, since a tracer calls twice and the model may write to them. What they hold is not."""
    places = places_in(example)
    found = [*leaves(example.args, "args"), *leaves(example.kwargs, "kwargs")]
    kept = [places[path] for path, leaf in found if not isinstance(leaf, (*PLAIN, tuple, list, dict, torch.Tensor))]
    return [
        "import copy",
        "",
        f"memo = {{id(old): new for old, new in zip({tensors}, tensors)}}",
        *[f"memo.update({{id(item): item for item in {as_tuple(kept)}}})"] * bool(kept),
        "new_args, new_kwargs = copy.deepcopy((args, kwargs), memo)",
        "return self.model(*new_args, **new_kwargs)",
    ]
