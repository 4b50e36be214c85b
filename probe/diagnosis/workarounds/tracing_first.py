"""The last resort for Python that reads tensors' values: run it once for real, and capture the operators that ran."""

from __future__ import annotations

import torch

from ...backends import needs
from ...contract import Scenario
from .base import Lines, Situation

_TRACING = """\
import copy, functools
from unittest import mock
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

def pin(tensor):
    with _disable_current_modes():
        seen = tensor.detach().clone()
    torch._assert_async((tensor == seen).all(), "Python read other values here when this was traced")
    return seen

class PinNumbersAndSizes(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in operator.tags:
            args = tree_map_only(torch.Tensor, pin, args)
            with _disable_current_modes():
                return operator(*args, **kwargs or {})
        result = operator(*args, **kwargs or {})
        if torch.Tag.dynamic_output_shape in operator.tags:
            return tree_map_only(torch.Tensor, lambda item: item.contiguous().view(item.shape), result)
        return result

class PinMemoryReads(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, given = getattr(function, "__name__", ""), [*args, *(kwargs or {}).values()]
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            tree_map_only(torch.Tensor, pin, [item for item in given if not torch.is_tensor(item)])
        elif name == "tensor_split":
            tree_map_only(torch.Tensor, pin, given[1:])
        elif name in ("tolist", "numpy", "__array__", "__dlpack__", "data_ptr"):
            pin(given[0])
        return function(*args, **kwargs or {})

def state():
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}

def attributes():
    found = {(module, name): item for module in model.modules() for name, item in vars(module).items()}
    return {place: item for place, item in found.items() if torch.is_tensor(item)}

def trace(args, kwargs):
    items, layout = tree_flatten((args, dict(kwargs)))
    key = repr([layout, *((item.shape, item.dtype) if torch.is_tensor(item) else item for item in items)])
    def run(state, tensors):
        given, before = iter(tensors), attributes()
        call = tree_unflatten([next(given) if torch.is_tensor(item) else item for item in items], layout)
        with PinMemoryReads(), PinNumbersAndSizes():
            output, form = tree_flatten(torch.func.functional_call(model, state, *call))
        written = {place: item for place, item in attributes().items() if item is not before.get(place)}
        traces[key, "facts"] = form, list(written)
        return output, list(written.values())
    if key not in traces:
        tensors = [item.detach().clone() for item in items if torch.is_tensor(item)]
        example = {**state(), **copy.deepcopy(dict(model.named_buffers()))}, tensors
        with mock.patch.object(model, "forward", eager_forward), torch.random.fork_rng():
            # Libraries then leave out their short cuts, which read values.
            with mock.patch.object(torch.compiler, "is_compiling", lambda: True):
                traces[key] = make_fx(run)(*example)
    traces["now"] = traces[key], *traces[key, "facts"]

traces, eager_forward = {}, model.forward

@functools.wraps(eager_forward)
def forward(*args, **kwargs):
    graph, form, places = traces["now"]
    output, written = graph(state(), list(filter(torch.is_tensor, tree_flatten((args, kwargs))[0])))
    for (module, name), item in zip(places, written):
        setattr(module, name, item)
    return tree_unflatten(output, form)

model.forward = forward"""


def trace_first(it: Situation) -> Lines | None:
    if not isinstance(it.model, torch.nn.Module) or not (it.traits.through_export or it.traits.through_dynamo):
        return None
    if it.scenario in (Scenario.DYNAMIC, Scenario.FULL_SIZE, Scenario.GENERATE):
        # These need symbolic sizes, or have no values.
        return None
    if needs.feature("torch.compiler", "is_compiling") is None:
        return None
    lines, call = _TRACING.splitlines(), ["trace(args, kwargs)"]
    return Lines(lines, each_call=call) if it.traits.just_in_time else Lines([*lines, *call])
