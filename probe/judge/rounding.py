"""How much of eager's result is rounding: a run in fp64, unless that takes another branch, or disturbed last bits."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..models.copies import Copy
from ..models.tensors import call_tensors, is_dense, tensors_in
from ..models.trials import Trial
from .compare import mismatches
from .reference import Eager, Run
from .snapshot import Snapshot

# Operators whose results are rounded. Copies, casts, selections and comparisons are exact, and stay so.
_ROUNDED = re.compile(
    r"(add|sub|rsub|mul|div|pow|sqrt|rsqrt|reciprocal|lerp|addc\w+|exp|exp2|expm1|log\w*|a?(sin|cos|tan)h?|atan2|erfc?|"
    r"sum|nansum|mean|prod|cumsum|cumprod|var|std|var_mean|std_mean|dot|\w*mm|\w*mv|linalg_\w+|_fft_\w+|_cdist\w+|"
    r"\w*(sigmoid|gelu|silu|mish|softplus|elu|glu|hardswish|softmax|norm|attention|convolution|avg_pool|upsample_bi|"
    r"rnn|lstm|gru|loss|encoder_layer|grid_sampler)\w*|tanh_backward|embedding_dense_backward)_?"
)
_DRAWS = re.compile(
    r"rand\w*|(log_)?normal_?|uniform_?|bernoulli_?|exponential_?|cauchy_?|multinomial|poisson|_sample\w+"
)
_CASTS = {"float": torch.float32, "half": torch.float16, "bfloat16": torch.bfloat16}
# In epsilons, by bytes per element. Half precision has too few digits to be generous with.
_LAST_PLACES = {2: 1.0, 4: 1.5, 8: 1.5}


class _WidenCasts(TorchFunctionMode):
    def __init__(self, narrow: set[Any]) -> None:
        super().__init__()
        self._narrow = narrow

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _CASTS.get(getattr(function, "__name__", "")) in self._narrow:
            return args[0].double()
        keywords = {name: self._widened(value) for name, value in (kwargs or {}).items()}
        return function(*map(self._widened, args), **keywords)

    def _widened(self, value: Any) -> Any:
        return torch.float64 if isinstance(value, torch.dtype) and value in self._narrow else value


@contextlib.contextmanager
def in_fp64(made: Copy, *, widen_casts: bool) -> Iterator[None]:
    """Widening casts lets `x.float()` meet fp64 weights, but turns off fast paths, so it is the second try."""
    held = [*made.tensors(), *call_tensors(made.plan.example).values()]
    narrow = {torch.float32, *(tensor.dtype for tensor in held if tensor.is_floating_point())}
    made.convert(_widen)
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _WidenCasts(narrow) if widen_casts else contextlib.nullcontext():
            yield
    finally:
        torch.set_default_dtype(default)


def _widen(tensor: Any) -> Any:
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


class Disturbed(TorchDispatchMode):
    """Eager as another correct implementation might run it: other last bits, and another order where any will do."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        # Whether the model drew random numbers, from any generator.
        self.drew = False
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, keywords = operator.overloadpacket.__name__, kwargs or {}
        self.drew |= bool(_DRAWS.fullmatch(name))
        if name in ("topk", "sort") and args[0].dim() and not keywords.get("stable") and "values" not in keywords:
            return self._with_ties_shuffled(operator, args, keywords, 2 if name == "topk" else 1)
        result = operator(*args, **keywords)
        if _ROUNDED.fullmatch(name) and not keywords.get("rounding_mode"):
            for tensor in tensors_in(result).values():
                if type(tensor) is torch.Tensor and is_dense(tensor) and tensor.is_floating_point():
                    self._disturb(tensor)
        return result

    def _with_ties_shuffled(self, operator: Any, args: Any, keywords: Any, dim_position: int) -> Any:
        dim = args[dim_position] if len(args) > dim_position else keywords.get("dim", -1)
        order = torch.randperm(args[0].shape[dim], generator=self._generator, device="cpu").to(args[0].device)
        values, indices = operator(args[0].index_select(dim, order), *args[1:], **keywords)
        is_sorted = args[4] if len(args) > 4 else keywords.get("sorted", True)
        # With `sorted=False`, any order is right.
        return (values, order[indices]) if is_sorted else (values.flip(dim), order[indices].flip(dim))

    def _disturb(self, tensor: Any) -> None:
        if tensor.numel() == 0 or tensor.element_size() == 1:
            return
        wide = tensor.double()
        epsilon = torch.finfo(tensor.dtype).eps
        # A value with few digits, such as 2.5, was computed exactly, and how it rounds next is not open to choice.
        digits = min(2.0**12, 0.25 / epsilon)
        mantissa = torch.frexp(wide).mantissa * digits
        noise = torch.rand(tensor.shape, generator=self._generator, dtype=torch.float64, device="cpu").to(wide.device)
        moved = (wide * (1 + (2 * noise - 1) * _LAST_PLACES[tensor.element_size()] * epsilon)).to(tensor.dtype)
        tensor.copy_(moved.where((mantissa != mantissa.round()) & moved.isfinite(), tensor))


class Widened(TorchDispatchMode):
    """Eager with each rounded operator computed in fp64, for a model that cannot be converted as a whole."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords, name = kwargs or {}, operator.overloadpacket.__name__
        if not _ROUNDED.fullmatch(name) or operator._schema.is_mutable or "dtype" in keywords:
            return operator(*args, **keywords)
        # Copies, and first: a batch norm writes to its statistics without saying so.
        wide = [item.double().clone() if _is_float(item) else item for item in args]
        result = operator(*args, **keywords)
        with contextlib.suppress(RuntimeError, NotImplementedError):
            for narrow, exact in zip(tensors_in(result).values(), tensors_in(operator(*wide, **keywords)).values()):
                if _is_float(narrow) and narrow.shape == exact.shape:
                    narrow.copy_(exact)
        return result


def _is_float(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and is_dense(item) and item.is_floating_point()


Setting = Callable[[Copy], contextlib.AbstractContextManager[Any]]
# A torch function's name, and the Python numbers that it was given.
Step = tuple[str, list[float]]

# How many times what disturbed rounding allows.
_FAR = 5
# A model may well ask these for one dtype only, and they change no value but by rounding.
_IGNORED = frozenset({"to", "type", "type_as", "float", "double", "half", "bfloat16", "is_floating_point", "__get__"})
# A number this large is a fill value, such as the dtype's least.
_FILL = 1e4
# A number may have come from a tensor, with its rounding.
_SAME_NUMBER = 0.02


class _Noting(TorchFunctionMode):
    """Notes what Python asks of torch. Which kernel torch then picks for a dtype does not show."""

    def __init__(self, steps: list[Step]) -> None:
        super().__init__()
        self._steps = steps

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, keywords = getattr(function, "__name__", ""), kwargs or {}
        if name not in _IGNORED:
            numbers = [item for item in (*args, *keywords.values()) if isinstance(item, (int, float))]
            self._steps.append((name, [number for number in numbers if abs(number) < _FILL]))
        return function(*args, **keywords)


def branches_on_dtype(
    eager: Eager, reference: Run, wide: Run, widened: Setting, disturbed: Callable[[Trial], list[Snapshot]]
) -> bool:
    """A wide gap alone does not tell: one sum can lose more digits than disturbing its result shows."""
    if not any(_is_far(reference[trial].values, seen.values, disturbed(trial)) for trial, seen in wide.items()):
        return False
    usual, in_fp64 = _steps(eager, reference, contextlib.nullcontext), _steps(eager, reference, widened)
    return len(usual) != len(in_fp64) or not all(map(_are_alike, usual, in_fp64))


def _is_far(eager: Snapshot, wide: Snapshot, disturbed: list[Snapshot]) -> bool:
    for path, expected in eager.items():
        value = wide.get(path, expected)
        if isinstance(value, torch.Tensor) and isinstance(expected, torch.Tensor):
            value = value.to(expected.dtype)
        for found in mismatches({path: expected}, {path: value}, disturbed):
            if found.error is None or found.allowed is None or found.error > _FAR * found.allowed:
                return True
    return False


def _steps(eager: Eager, reference: Run, setting: Setting) -> list[Step]:
    steps: list[Step] = []

    @contextlib.contextmanager
    def noted(made: Copy) -> Iterator[None]:
        model = made.function

        def call(*args: Any, **kwargs: Any) -> Any:
            with _Noting(steps):
                return model(*args, **kwargs)

        with setting(made):
            made.caller = call
            yield

    eager.variant(reference, noted)
    return steps


def _are_alike(first: Step, second: Step) -> bool:
    if (first[0], len(first[1])) != (second[0], len(second[1])):
        return False
    return all(math.isclose(one, other, rel_tol=_SAME_NUMBER) for one, other in zip(first[1], second[1]))
