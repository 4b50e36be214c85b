"""The `generate` scenario: a generation for each call, in a way that eager has proven and with eager's tokens."""

from __future__ import annotations

from typing import Any

from ...contract import Occasion
from ...contract.backends import resolve
from ..subject import Call
from ..tensors import clone_call
from ..trials import DISTANT_VALUES, PADDED_BATCH, Plan, Trial
from .prompts import prompt_of, takes_settings
from .proving import Proof, prove
from .ways import STATIC, Way, require_generate, ways_of

# With these, torch.compile records a CUDA graph for each length of a growing cache.
_CUDA_GRAPHS = ("reduce-overhead", "max-autotune")


class Generation:
    """What is learnt from one copy of the model, and holds for all the later ones."""

    def __init__(self, backend: str, *, is_script: bool) -> None:
        row = resolve(backend)
        self.proof = Proof()
        self._is_script = is_script
        self._stepwise = not row.traits.just_in_time
        self._needs_static = (
            self._stepwise or row.given.get("dynamic") is False or row.given.get("mode") in _CUDA_GRAPHS
        )

    @property
    def way(self) -> Way | None:
        return self.proof.way

    def prove(self, model: Any, plan: Plan) -> None:
        self.proof = prove(list(ways_of(model, stepwise=self._stepwise, needs_static=self._needs_static)), model, plan)

    def plan(self, model: Any, usual: Plan) -> Plan:
        """`usual` is that of the default scenario. Once a way is proven, each call has eager's tokens."""
        require_generate(model, is_script=self._is_script)
        calls, sources = {}, {}
        for trial, call in usual.calls.items():
            if trial.name != DISTANT_VALUES:
                is_ours = trial.name.startswith(PADDED_BATCH) or trial.occasion is Occasion.OTHER_VALUES
                calls[trial] = prompt_of(model, call, padded=is_ours)
                sources[trial.seed] = trial
        if not self._needs_static and self.proof.static_differs and takes_settings(model):
            example, _, *others = calls
            for seed, trial in enumerate([example, *others[:1]], max(sources) + 1):
                name = f"{'the example' if trial is example else trial.name} with a static cache"
                prompt = clone_call(calls[trial])
                calls[Trial(name, occasion=Occasion.STATIC_CACHE, seed=seed)] = Call((), {**prompt.kwargs, **STATIC})
                sources[seed] = trial
        left_out = {trial.seed for trial in self.proof.left_out}
        calls = {trial: self._following(trial, call) for trial, call in calls.items() if trial.seed not in left_out}
        spare = self._following(next(iter(calls)), prompt_of(model, usual.spare))
        return Plan(prompt_of(model, usual.example), spare, calls, None, self.proof.adaptations, usual, sources)

    def _following(self, trial: Trial, call: Call) -> Call:
        tokens = self.proof.tokens.get(trial.seed)
        return call if tokens is None else Call(call.args, {**call.kwargs, "follow": tokens.clone()})
