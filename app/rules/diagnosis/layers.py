"""Climbs a backend's layers to the first that shows a finding, and then looks for the part of it that is to blame."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from canitrace.app.rules.diagnosis.findings import LayerAtFault, Rung
from canitrace.app.rules.diagnosis.sameness import is_rid_of, is_silent, same_finding
from canitrace.app.rules.text import one_line
from canitrace.probe.contract import Outcome, Verdict
from canitrace.probe.contract.insights import Insight
from canitrace.probe.contract.looks import EXPORTER, RUNTIME, SETTINGS, Layer, Look

NAMES = {
    Layer.DYNAMO: "dynamo",
    Layer.AOT_AUTOGRAD: "AOT autograd",
    Layer.DECOMPOSITIONS: "decompositions",
    Layer.INDUCTOR: "inductor",
    Layer.OTHER_COMPILER: "the compiler behind dynamo",
    Layer.CAPTURE: "capture",
    Layer.SAVE_AND_LOAD: "save and load",
    Layer.TRANSLATION: "translation to ONNX",
    Layer.REWRITES: "onnxruntime's rewrites",
}
# CompilerBisector's order. With no lowerings nothing is left to go wrong, so those come after all the rest.
_ORDER = {SETTINGS: 0, "decomposition": 1, "cudagraphs": 2, "lowerings": 3}
_WORDS = {
    EXPORTER: "the exporter's own optimisation",
    RUNTIME: "the rewrites that ran",
    SETTINGS: "torch's settings",
}
# Once one pass or rewrite is off, another may take the same nodes.
_MOST_ROUNDS = 4
_OVERLOAD = re.compile(r"<OpOverload\(op='(.*)', overload='(.*)'\)>")
Switches = tuple[str, ...]


@dataclass(frozen=True)
class Seen:
    outcome: Outcome
    insight: Insight


class LayerSearch:
    """`attempt` may raise to stop it. What was found so far then stands, and both searches go on from there."""

    def __init__(self, watched: Seen, attempt: Callable[[Look], Seen], works: Callable[[Outcome], bool]) -> None:
        self.ladder = tuple(watched.insight.ladder)
        self.off: Switches = ()
        self._watched, self._attempt, self._works = watched, attempt, works
        self._tried: dict[tuple[Layer, Switches], Seen] = {}
        # For each subsystem that was turned off to no avail: whether the finding was then the same.
        self._in_vain: dict[str, bool] = {}
        self._has_ended = False

    @property
    def layer(self) -> Layer | None:
        candidates = self._candidates()
        return candidates[0] if len(candidates) == 1 else None

    def climb(self) -> None:
        for layer in self.ladder[:-1]:
            self._try(layer, ())
            if self._rung(layer).fault == "shows":
                return

    def look_into_it(self) -> None:
        layer = self.layer
        if layer and self._may_have_parts(layer) and not self._has_ended:
            suspects = (self._watched if layer is Layer.INDUCTOR else self._try(layer, ())).insight.suspects
            subsystems = sorted(dict.fromkeys(map(_subsystem, suspects)), key=lambda it: _ORDER.get(it, -1))
            for subsystem in subsystems:
                if self._is_gone_without(layer, suspects, [subsystem]):
                    break
            else:
                # Two of them may each be enough to cause it.
                if len(passes := [each for each in subsystems if each != SETTINGS]) > 1:
                    self._is_gone_without(layer, suspects, passes)
            self._narrow(layer)
        self._has_ended = layer is not None

    def _may_have_parts(self, layer: Layer) -> bool:
        of_compile = layer is Layer.DECOMPOSITIONS and Layer.DYNAMO in self.ladder
        return of_compile or layer in (Layer.INDUCTOR, Layer.TRANSLATION, Layer.REWRITES)

    def _is_gone_without(self, layer: Layer, suspects: Sequence[str], subsystems: Sequence[str]) -> bool:
        off: Switches = ()
        for _ in range(_MOST_ROUNDS):
            if not (more := [each for each in suspects if _subsystem(each) in subsystems and each not in off]):
                break
            seen = self._try(layer, off := (*off, *more))
            if self._is_absent(seen):
                self.off = off
                return True
            suspects = seen.insight.suspects
            if len(subsystems) == 1:
                self._in_vain[subsystems[0]] = same_finding(self._watched.outcome, seen.outcome)
        return False

    def _narrow(self, layer: Layer) -> None:
        """Turns them back on, the earliest first: an early pass may only clear the way for the guilty one."""
        size = len(self.off) // 2
        while size:
            start = 0
            while start < len(self.off) > size:
                rest = self.off[:start] + self.off[start + size :]
                if self._is_absent(self._try(layer, rest)):
                    self.off = rest
                else:
                    start += size
            size = min(size - 1, len(self.off) // 2, (size + 1) // 2)

    def _try(self, layer: Layer, off: Switches) -> Seen:
        if (layer, off) not in self._tried:
            self._tried[layer, off] = self._attempt(Look(self.ladder, layer, off))
        return self._tried[layer, off]

    def _is_absent(self, seen: Seen) -> bool:
        return not seen.insight.problem and self._works(seen.outcome) and is_rid_of(self._watched.outcome, seen.outcome)

    def _rung(self, layer: Layer) -> Rung:
        name, seen, original = NAMES[layer], self._tried.get((layer, ())), self._watched.outcome
        if layer is self.ladder[-1]:
            return Rung(layer=layer, name=name, fault="shows", detail="This is the result itself.")
        if seen is None:
            return Rung(layer=layer, name=name, fault="not tried")
        outcome, insight = seen.outcome, seen.insight
        detail = one_line(insight.problem or f"{outcome.verdict}: {outcome.summary}")
        if self._is_absent(seen):
            return Rung(layer=layer, name=name, fault="absent", detail=detail)
        # A step has less time than the cell had, so its timeout is not the cell's.
        if insight.problem or outcome.verdict is Verdict.TIMEOUT or not same_finding(original, outcome):
            return Rung(layer=layer, name=name, fault="not known", detail=detail)
        if insight.raised_later and not is_silent(original):
            return Rung(layer=layer, name=name, fault="absent", detail="It ends before the error is raised.")
        return Rung(layer=layer, name=name, fault="shows", detail=detail)

    def _candidates(self) -> list[Layer]:
        found: list[Layer] = []
        for rung in map(self._rung, self.ladder):
            found = [] if rung.fault == "absent" else [*found, rung.layer]
            if rung.fault == "shows":
                break
        return found

    def found(self) -> LayerAtFault | None:
        if not self.ladder:
            return None
        rungs, candidates, layer = list(map(self._rung, self.ladder)), self._candidates(), self.layer
        first, last = NAMES[candidates[0]], NAMES[candidates[-1]]
        if layer is None:
            title = "not known" if len(candidates) == len(self.ladder) else f"between {first} and {last}"
            open_ones = ", ".join(f"{it.name} is {it.fault}" for it in rungs if it.layer in candidates[:-1])
            summary = f"It lies in one of the layers from {first} to {last}: {open_ones}."
        else:
            title, place = first + _in_brief(self.off, self._has_ended), self.ladder.index(layer)
            if place:
                summary = f"It is absent up to {NAMES[self.ladder[place - 1]]}, and shows with {first}."
            else:
                summary = (
                    f"It shows with {first} alone." if self.ladder[1:] else "No other layer has a part in this result."
                )
            summary += self._on_its_parts(layer)
        return LayerAtFault(
            layer=layer, candidates=candidates, off=list(self.off), title=title, summary=summary, rungs=rungs
        )

    def _on_its_parts(self, layer: Layer) -> str:
        if not self._may_have_parts(layer):
            return ""
        if self.off and self._has_ended:
            how = "set" if _subsystem(self.off[0]) == SETTINGS else "off"
            return f" It is gone with {_listed([_name(each) or _subsystem(each) for each in self.off])} {how}."
        if self.off:
            subsystems = _listed([_WORDS.get(it, it) for it in dict.fromkeys(map(_subsystem, self.off))])
            return f" It is gone once {subsystems} are switched; the time ran out before fewer were found."
        same, other = (
            _listed([_WORDS.get(it, it) for it, is_same in self._in_vain.items() if is_same is wanted], "or")
            for wanted in (True, False)
        )
        cleared = f" Switching {same} does not remove it." * bool(same)
        cleared += f" Switching {other} ends in another way, which tells nothing." * bool(other)
        if not self._has_ended:
            return f"{cleared} The time ran out before {'the rest of ' * bool(cleared)}its parts were tried."
        return cleared or " This release has no switch for a part of it that ran."


def _subsystem(switch: str) -> str:
    return switch.partition(":")[0]


def _name(switch: str) -> str:
    return _OVERLOAD.sub(r"\1.\2", switch.partition(":")[2])


def _listed(names: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _in_brief(off: Switches, with_names: bool) -> str:
    """Such as ", lowerings: add + mul"."""
    subsystems = [each for each in dict.fromkeys(map(_subsystem, off)) if each not in (RUNTIME, "decomposition")]
    names = " + ".join(filter(None, map(_name, off))) if with_names else ""
    return f", {' + '.join(subsystems)}" * bool(subsystems) + f": {names}" * bool(names)
