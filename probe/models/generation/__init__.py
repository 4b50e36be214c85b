"""The `generate` scenario: finds a way to generate, proves it in eager, and plans a generation for each call."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ...contract import Occasion
from ...contract.backends import resolve
from ...shortages import raise_if_shortage
from ..subject import Call, NotAvailableError
from ..tensors import call_tensors, clone_call
from ..trials import DISTANT_VALUES, PADDED_BATCH, Plan, Trial
from .loop import greedy
from .prompts import prompt_of, takes_settings
from .steps import Step
from .ways import STATIC, TOKENS, Way, require_generate, ways_of

# With these, torch.compile makes a graph or a CUDA graph for each length of a growing cache.
_CUDA_GRAPHS = ("reduce-overhead", "max-autotune")
_STEPWISE = "the prompt runs eagerly, and the backend gets one step that takes and returns the cache as tensors"
_CLOSE = 1e-5


class _UnfitError(Exception):
    """Eager generates in this way, but not so that a captured forward could take over."""


class Generation:
    """What is learnt from one copy of the model, and holds for all the later ones."""

    def __init__(self, backend: str, *, is_script: bool) -> None:
        row = resolve(backend)
        self.way: Way | None = None
        self.adaptations: list[str] = []
        # The calls that a captured step could not be held to, and why.
        self.left_out: dict[Trial, str] = {}
        self._stepwise = not row.traits.just_in_time
        self._needs_static = (
            self._stepwise or row.given.get("dynamic") is False or row.given.get("mode") in _CUDA_GRAPHS
        )
        self._is_script = is_script
        # By the trial's seed.
        self._tokens: dict[int, Any] = {}
        self._tries_static = not self._needs_static

    def plan(self, model: Any, usual: Plan) -> Plan:
        """`usual` is that of the default scenario. Once a way is proven, each call has eager's tokens."""
        require_generate(model, is_script=self._is_script)
        calls, sources = {}, {}
        for trial, call in usual.calls.items():
            if trial.name != DISTANT_VALUES:
                calls[trial] = prompt_of(model, call, padded=trial.name.startswith(PADDED_BATCH))
                sources[trial.seed] = trial
        if self._tries_static and takes_settings(model):
            example, _, *others = calls
            for seed, trial in enumerate([example, *others[:1]], max(sources) + 1):
                name = f"{'the example' if trial is example else trial.name} with a static cache"
                prompt = clone_call(calls[trial])
                calls[Trial(name, occasion=Occasion.STATIC_CACHE, seed=seed)] = Call((), {**prompt.kwargs, **STATIC})
                sources[seed] = trial
        left_out = {trial.seed for trial in self.left_out}
        calls = {trial: self._following(trial, call) for trial, call in calls.items() if trial.seed not in left_out}
        spare = self._following(next(iter(calls)), prompt_of(model, usual.spare))
        return Plan(prompt_of(model, usual.example), spare, calls, None, self.adaptations, usual, sources)

    def _following(self, trial: Trial, call: Call) -> Call:
        tokens = self._tokens.get(trial.seed)
        return call if tokens is None else Call(call.args, {**call.kwargs, "follow": tokens.clone()})

    def prove(self, model: Any, plan: Plan) -> None:
        """Where eager raises in every way, the most usual is taken, and the cell meets its error."""
        ways = list(ways_of(model, stepwise=self._stepwise, needs_static=self._needs_static))
        unfit = None
        for way in ways:
            try:
                with torch.no_grad():
                    self._prove(way, model, plan)
                return
            except _UnfitError as error:
                unfit = unfit or str(error)
            except Exception as error:
                raise_if_shortage(error)
        if unfit:
            raise NotAvailableError(f"{type(model).__name__} {unfit}")
        self.way = next(way for way in ways if not way.is_static)

    def _prove(self, way: Way, model: Any, plan: Plan) -> None:
        (example, first), *later = plan.calls.items()
        logits, seen = _run(way, model, first)
        tokens, left_out = {example.seed: _tokens_of(way, logits)}, {}
        notes = [*way.adaptations, *_about_encoders(seen.keywords)]
        objection = None
        if way.stepwise:
            objection, grows = _objections_of_a_step(way, model, plan.example)
            if why := objection(first, tokens[example.seed], logits):
                raise _UnfitError(f"has no step that a fixed graph could take: {why}")
            notes += [_STEPWISE, *["the sizes that grow from token to token are symbolic"] * grows]
        if way.is_static and any("Static" in name for name in seen.classes):
            notes.insert(0, 'generate is given cache_implementation="static", which this backend needs')
        for trial, call in later:
            if way.stepwise and way.is_static and _is_larger(call, first):
                left_out[trial] = "it needs another cache than the example's"
                continue
            try:
                logits, other = _run(way, model, call)
            except _UnfitError as error:
                left_out[trial] = f"the model {error}"
            except Exception as error:
                # Eager will be seen to reject it.
                raise_if_shortage(error)
            else:
                tokens[trial.seed] = _tokens_of(way, logits)
                if trial.occasion is Occasion.STATIC_CACHE and other.classes == seen.classes:
                    self._tries_static = False
                elif objection and (why := objection(call, tokens[trial.seed], logits)):
                    left_out[trial] = why
        self.way, self.adaptations, self.left_out, self._tokens = way, notes, left_out, tokens


class _Watching:
    """A forward that notes what generate gives it, and the classes of the cache."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.keywords: set[str] = set()
        self.classes: set[str] = set()
        self._forward = forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        output = self._forward(*args, **kwargs)
        self.keywords |= {name for name, value in kwargs.items() if value is not None}
        caches = [item for item in kwargs.values() if type(item).__name__.endswith("Cache")]
        self.classes |= {type(getattr(cache, "self_attention_cache", cache)).__name__ for cache in caches}
        return output


def _run(way: Way, model: Any, prompt: Call) -> tuple[list[Any], _Watching]:
    call, watching = clone_call(prompt), _Watching(model.get_submodule(way.part).forward)
    logits = list(way.generating(model, watching)(*call.args, **call.kwargs)["logits"].values())
    if len(logits) != TOKENS:
        raise _UnfitError(
            f"does not generate through its forward: it is called {len(logits)} times for {TOKENS} tokens"
        )
    if any(item.isnan().any() for item in logits):
        raise _UnfitError("generates NaN logits in eager")
    return logits, watching


def _tokens_of(way: Way, logits: list[Any]) -> Any:
    return torch.stack([greedy(item, way.keywords.get("ends", ())).cpu() for item in logits])


def _about_encoders(keywords: set[str]) -> list[str]:
    is_apart = any(name.endswith("encoder_outputs") for name in keywords)
    return ["the encoder runs eagerly, as generate calls it apart from forward"] * is_apart


def _is_larger(call: Call, example: Call) -> bool:
    """transformers would keep its larger cache for the calls that follow."""
    ours, theirs = call_tensors(example), call_tensors(call)
    pairs = [(ours[path].shape, tensor.shape) for path, tensor in theirs.items() if path in ours]
    return any(old[:1] != new[:1] or any(map(int.__gt__, new, old)) for old, new in pairs)


def _objections_of_a_step(way: Way, model: Any, example: Call) -> tuple[Callable[..., str | None], bool]:
    """What the step itself gets wrong, with no backend, would be our doing. Also gives whether any size grows."""
    try:
        step, _, symbolic = way.step(model, clone_call(example))
        # Like a program, it does not see what a later prompt leaves in the model.
        apart = copy.deepcopy(step.model, {id(weight): weight for weight in step.model.parameters()})
    except Exception as error:
        raise_if_shortage(error)
        raise _UnfitError(f"has no step that can be set apart: {_in_a_line(error)}") from error
    program = way.with_step(model, step, Step(apart, step.given, step.returned, step.count))

    def objection(prompt: Call, tokens: Any, expected: list[Any]) -> str | None:
        call = clone_call(prompt)
        try:
            logits = program(*call.args, **call.kwargs, follow=tokens)["logits"].values()
            if all(map(_is_close, expected, logits)):
                return None
        except Exception as error:
            raise_if_shortage(error)
            return f"its steps differ in more than their tensors ({_in_a_line(error)})"
        return "it keeps state from token to token that is not in the tensors which forward takes and returns"

    return objection, symbolic is not None


def _is_close(expected: Any, got: Any) -> bool:
    margin = max(_CLOSE, torch.finfo(expected.dtype).eps) * expected.nan_to_num(0.0, 0.0, 0.0).abs().median()
    return bool(((expected == got) | ((expected - got).abs() <= margin)).all())


def _in_a_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
