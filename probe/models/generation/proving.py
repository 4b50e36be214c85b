"""Tries each way to generate in eager, so that no backend is blamed for how canitrace drives it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ...contract import Occasion
from ...shortages import raise_if_shortage
from ..subject import Call, NotAvailableError
from ..tensors import call_tensors, clone_call
from ..trials import Plan, Trial
from .loop import greedy
from .steps import Step
from .ways import TOKENS, Way

_STEPWISE = "the prompt runs eagerly, and the backend gets one step that takes and returns the cache as tensors"
_GROWING = "the sizes that grow from token to token are symbolic"
_STATIC = 'generate is given cache_implementation="static", which this backend needs'
_ENCODER = "the encoder runs eagerly, as generate calls it apart from forward"
# A tenth of what the judge allows a program.
_CLOSE = 1e-5


@dataclass
class Proof:
    way: Way | None = None
    adaptations: list[str] = field(default_factory=list)
    # Eager's, by the trial's seed.
    tokens: dict[int, Any] = field(default_factory=dict)
    # The calls that a program could not be held to, and why.
    left_out: dict[Trial, str] = field(default_factory=dict)
    # Whether asking for a static cache gives another kind than the model has anyway.
    static_differs: bool = True


class _UnfitError(Exception):
    """Eager generates in this way, but not so that a captured forward could take over."""


def prove(ways: Sequence[Way], model: Any, plan: Plan) -> Proof:
    """Where eager raises in every way, the most usual is given, and the cell meets its error."""
    unfit = None
    for way in ways:
        try:
            with torch.no_grad():
                return _proof_of(way, model, plan)
        except _UnfitError as error:
            unfit = unfit or str(error)
        except Exception as error:
            raise_if_shortage(error)
    if unfit:
        raise NotAvailableError(f"{type(model).__name__} {unfit}")
    return Proof(next(way for way in ways if not way.is_static))


def _proof_of(way: Way, model: Any, plan: Plan) -> Proof:
    (example, first), *later = plan.calls.items()
    seen = _Run(way, model, first)
    notes = [_STATIC] * (way.is_static and any("Static" in name for name in seen.caches))
    proof = Proof(way, [*notes, *way.adaptations, *[_ENCODER] * seen.is_encoded], {example.seed: seen.tokens})
    step = _EagerStep(way, model, plan.example) if way.stepwise else None
    if step:
        if why := step.objection(first, seen):
            raise _UnfitError(f"has no step that a fixed graph could take: {why}")
        proof.adaptations += [_STEPWISE, *[_GROWING] * step.grows]
    for trial, call in later:
        if step and way.is_static and _is_larger(call, first):
            proof.left_out[trial] = "it needs another cache than the example's"
            continue
        try:
            other = _Run(way, model, call)
        except _UnfitError as error:
            proof.left_out[trial] = f"the model {error}"
        except Exception as error:
            # Eager will be seen to reject it.
            raise_if_shortage(error)
        else:
            proof.tokens[trial.seed] = other.tokens
            if trial.occasion is Occasion.STATIC_CACHE and other.caches == seen.caches:
                proof.static_differs = False
            elif step and (why := step.objection(call, other)):
                proof.left_out[trial] = why
    return proof


class _Run:
    """One greedy generation, and what it gave to forward."""

    def __init__(self, way: Way, model: Any, prompt: Call) -> None:
        self.caches: set[str] = set()
        self.is_encoded = False
        call, forward = clone_call(prompt), self._watched(model.get_submodule(way.part).forward)
        self.logits = list(way.generating(model, forward)(*call.args, **call.kwargs)["logits"].values())
        if (count := len(self.logits)) != TOKENS:
            raise _UnfitError(f"does not call its forward once for each token, but {count} times for {TOKENS}")
        if any(item.isnan().any() for item in self.logits):
            raise _UnfitError("generates NaN logits in eager")
        self.tokens = torch.stack([greedy(item, way.keywords.get("ends", ())).cpu() for item in self.logits])

    def _watched(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            self.is_encoded |= any(name.endswith("encoder_outputs") and kwargs[name] is not None for name in kwargs)
            caches = [item for item in kwargs.values() if type(item).__name__.endswith("Cache")]
            self.caches |= {type(getattr(cache, "self_attention_cache", cache)).__name__ for cache in caches}
            return forward(*args, **kwargs)

        return watched


class _EagerStep:
    """The step with no backend. What it gets wrong would be our doing."""

    def __init__(self, way: Way, model: Any, example: Call) -> None:
        try:
            step, _, symbolic = way.step(model, clone_call(example))
            # Like a program, it does not see what a later prompt leaves in the model.
            apart = copy.deepcopy(step.model, {id(weight): weight for weight in step.model.parameters()})
        except Exception as error:
            raise_if_shortage(error)
            raise _UnfitError(f"has no step that can be set apart: {_in_a_line(error)}") from error
        self.grows = symbolic is not None
        self._generate = way.with_step(model, step, Step(apart, step.given, step.returned, step.count))

    def objection(self, prompt: Call, eager: _Run) -> str | None:
        call = clone_call(prompt)
        try:
            logits = self._generate(*call.args, **call.kwargs, follow=eager.tokens)["logits"]
            if len(logits) == TOKENS and all(map(_is_close, eager.logits, logits.values())):
                return None
        except Exception as error:
            raise_if_shortage(error)
            return f"its steps differ in more than their tensors ({_in_a_line(error)})"
        return "it keeps state from token to token that is not in the tensors which forward takes and returns"


def _is_larger(call: Call, example: Call) -> bool:
    """transformers would keep its larger cache for the calls that follow."""
    ours, theirs = call_tensors(example), call_tensors(call)
    pairs = [(ours[path].shape, tensor.shape) for path, tensor in theirs.items() if path in ours]
    return any(old[:1] != new[:1] or any(size > most for size, most in zip(new, old)) for old, new in pairs)


def _is_close(expected: Any, got: Any) -> bool:
    margin = max(_CLOSE, torch.finfo(expected.dtype).eps) * expected.nan_to_num(0.0, 0.0, 0.0).abs().median()
    return bool(((expected == got) | ((expected - got).abs() <= margin)).all())


def _in_a_line(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
