"""What sets an edge input apart: eager may not survive it, and eager's answer may not be the only right one."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import re
import resource
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..contract import Failure, Stage
from ..failures import describe_error
from ..models.edge_inputs import VERY_SMALL, Edge
from ..models.subject import Call
from ..models.tensors import is_dense, tensors_in
from ..models.trials import Trial
from .compare import mismatches
from .numbers import scale_of
from .snapshot import Snapshot

# How many times the tolerance eager may be from fp64 or from its disturbed self, and still be a reference.
_LOST = 100
_LAST_PLACES = 4
_SUMS = re.compile(
    r"sum|nansum|mean|prod|cumsum|cumprod|(var|std)\w*|dot|\w*(mm|mv)|\w*(norm|attention|convolution)\w*"
)
_ORDERS = ("sort", "topk", "kthvalue", "median", "nanmedian", "mode")


def rehearse(
    model: Callable[..., Any], example: Call, calls: Mapping[Trial, Call], seconds: float, memory_bytes: int
) -> dict[Trial, Failure]:
    """Makes the calls in a fork, and gives those that raise, kill it, or need more than this of time or memory."""
    failures, waiting = {}, list(calls)
    while waiting:
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = os.fork()
        if not child:
            _call_each(model, [example, *(calls[trial] for trial in waiting)], seconds, memory_bytes, writer.send)
        writer.close()
        answers: list[Failure | None] = []
        with reader, contextlib.suppress(EOFError):
            # A call that waits uses no CPU time.
            while len(answers) <= len(waiting) and reader.poll(5 + 4 * seconds):
                answers.append(reader.recv())
        os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
        if not answers or answers[0]:
            # This model does not run in a fork at all.
            break
        if len(answers) <= len(waiting):
            is_slow = os.WIFSIGNALED(status) and os.WTERMSIG(status) in (signal.SIGVTALRM, signal.SIGKILL)
            why = ("GaveUp", "it takes far longer than the example") if is_slow else ("Death", "it ends the process")
            answers.append(Failure(Stage.EAGER, *why))
        failures.update({trial: failure for trial, failure in zip(waiting, answers[1:]) if failure})
        waiting = waiting[len(answers) - 1 :]
    return failures


def _call_each(
    model: Callable[..., Any], calls: list[Call], seconds: float, memory_bytes: int, send: Callable[[Any], None]
) -> NoReturn:
    try:
        # OpenMP's threads are not in the fork.
        seconds *= torch.get_num_threads()
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):
            mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (mapped + memory_bytes, mapped + memory_bytes))
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
        for call in calls:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            try:
                model(*call.args, **call.kwargs)
            except BaseException as error:
                send(describe_error(error, Stage.EAGER))
            else:
                send(None)
    finally:
        os._exit(0)


def without_dust(edge: Edge, example: Snapshot, eager: Snapshot, captured: Snapshot) -> Snapshot:
    """`captured`, with eager's values where the two differ by a denormal, or by the last bits of the example's.

    A sigmoid that is 0 for 1e-20 is as exact as it ever was. Only very small inputs ask for more.
    """
    cleaned = dict(captured)
    for path, expected in eager.items():
        got: Any = captured.get(path)
        usual: Any = example.get(path)
        if _is_float(expected) and _is_float(got) and (got.shape, got.dtype) == (expected.shape, expected.dtype):
            limits = torch.finfo(expected.dtype)
            scale = scale_of(usual.reshape(-1)) if _is_float(usual) and edge.kind != VERY_SMALL else 0.0
            dust = max(limits.tiny, _LAST_PLACES * limits.eps * scale)
            cleaned[path] = expected.where((got - expected).abs() <= dust, got)
    return cleaned


def is_lost_to_rounding(path: str, eager: Snapshot, witnesses: Sequence[Snapshot]) -> bool:
    """Whether eager's own value overflows, cancels or turns on a tie, as fp64 or disturbed rounding shows."""
    expected: Any = eager.get(path)
    for other in [witness[path] for witness in witnesses if path in witness and path in eager]:
        value = other.to(expected.dtype) if torch.is_tensor(other) and torch.is_tensor(expected) else other
        for found in mismatches({path: expected}, {path: value}):
            if found.error is None or found.allowed is None or found.error > _LOST * found.allowed:
                return True
    return False


class Undefined(TorchDispatchMode):
    """Notes the steps whose result torch leaves open."""

    def __init__(self) -> None:
        super().__init__()
        self.reasons: set[str] = set()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, keywords = operator.overloadpacket.__name__.strip("_"), kwargs or {}
        result = operator(*args, **keywords)
        # An operator that is called in a way that these do not know is taken as defined.
        with contextlib.suppress(RuntimeError, IndexError, TypeError, AttributeError):
            given = {**dict(zip((item.name for item in operator._schema.arguments), args)), **keywords}
            self.reasons.update(_left_open(name, given, result))
        return result


def _left_open(name: str, given: Mapping[str, Any], result: Any) -> Iterator[str]:
    if _SUMS.fullmatch(name) and _overflows(given, result):
        yield "a sum overflows, and might not in another order"
    if name.startswith("scaled_dot_product") and _has_other_nans_unfused(given, result[0]):
        yield "eager's own attention kernels put NaN in different places"
    if name in ("to_copy", "copy") and _does_not_fit(given.get("src", given["self"]), result.dtype):
        yield "a float is cast to an integer type that cannot hold it"
    if name in _ORDERS and not given.get("stable") and isinstance(result, tuple):
        values = given["self"].movedim(given.get("dim", -1), -1).sort(descending=given.get("largest", True)).values
        values = values[..., : given["k"] + 1] if name == "topk" else values
        first, second = values[..., :-1], values[..., 1:]
        if bool(((first == second) | ((first != first) & (second != second))).any()):
            yield f"{name} may put ties in any order"
    if (places := _places_written(name, given)) is not None and places.unique().numel() < places.numel():
        yield f"{name} writes to one place twice, and either value may stay"


def _overflows(given: Mapping[str, Any], result: Any) -> bool:
    if _are_finite(result) or not _are_finite(given):
        return False
    # Not a mean of nothing, nor the logarithm that attention keeps of a masked row.
    return any(float(item.abs().max()) > torch.finfo(item.dtype).max ** 0.05 for item in _floats(given))


def _has_other_nans_unfused(given: Mapping[str, Any], fused: Any) -> bool:
    tensors = [given[name] for name in ("query", "key", "value")]
    if _are_finite(tensors):
        return False
    mask, is_causal = given.get("attn_mask", given.get("attn_bias")), given.get("is_causal", False)
    plain = torch.ops.aten._scaled_dot_product_attention_math(*tensors, mask, 0.0, is_causal, scale=given.get("scale"))
    return not torch.equal(plain[0].isnan(), fused.isnan())


def _does_not_fit(source: Any, dtype: Any) -> bool:
    if not _is_float(source) or dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        return False
    limits, wide = torch.iinfo(dtype), source.double()
    return not bool(((wide > limits.min - 1.0) & (wide < limits.max + 1.0)).all())


def _places_written(name: str, given: Mapping[str, Any]) -> Any:
    if given.get("accumulate") or "reduce" in given or name not in ("scatter", "index_put", "index_copy", "put"):
        return None
    target = given["self"]
    places = torch.arange(target.numel(), device=target.device).view(target.shape)
    if name == "index_put":
        index = tuple(slice(None) if item is None else item for item in given["indices"])
        return places[index] if given["values"].numel() > 1 else None
    if name == "scatter":
        return places.gather(given["dim"], given["index"]) if "src" in given else None
    return given["index"]


def _is_float(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and is_dense(item) and item.is_floating_point() and item.element_size() > 1


def _floats(value: Any) -> list[Any]:
    return [item for item in tensors_in(value).values() if _is_float(item) and item.numel()]


def _are_finite(value: Any) -> bool:
    return all(bool(item.isfinite().all()) for item in _floats(value))
