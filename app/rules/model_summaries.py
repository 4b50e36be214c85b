"""A model's results in a few sentences, such as "Exports on 2.16; on 2.8 only with no cache; fails on 2.3"."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from canitrace.app.rules.verdicts import ABOUT_THE_BACKEND
from canitrace.probe.contract import Verdict
from canitrace.probe.contract.backends import AS_WRITTEN, BACKENDS, ordered


@dataclass(frozen=True)
class Seen:
    """One cell. Only the versions that were run are ever named, never a range."""

    version: str
    backend: str
    verdict: Verdict
    passes_with: str | None = None


_VERBS = {name: row.headline for name, row in reversed(BACKENDS.items()) if row.headline}
_BACKENDS_TOLD = 2
_SILENT = {Verdict.WRONG: "silently wrong", Verdict.FRAGILE: "right only on the example"}
_PHRASES = {
    Verdict.PARTIAL: "is right, with graph breaks,",
    Verdict.WRONG: f"is {_SILENT[Verdict.WRONG]}",
    Verdict.FRAGILE: f"is {_SILENT[Verdict.FRAGILE]}",
    Verdict.FAIL: "fails",
    Verdict.CRASH: "kills the process",
    Verdict.TIMEOUT: "takes too long",
    Verdict.OOM: "runs out of memory",
    Verdict.UNVERIFIED: "is captured, but not checked,",
    Verdict.BROKEN: "cannot be tried, as the model itself does not run,",
    Verdict.UNAVAILABLE: "is not available",
    Verdict.ERROR: "could not be tried",
}


def answer(cells: Sequence[Seen]) -> list[str]:
    """A sentence for each leading backend, and one for silent faults in the rest. Give the cells in version order."""
    if not cells:
        return ["It has not been run here yet."]
    leading_first = [AS_WRITTEN, *_VERBS, *ordered(cell.backend for cell in cells)]
    lines = {backend: line for backend in leading_first if (line := [c for c in cells if c.backend == backend])}
    judged = [backend for backend, line in lines.items() if any(cell.verdict in ABOUT_THE_BACKEND for cell in line)]
    told = (judged or list(lines))[:_BACKENDS_TOLD]
    sentences = [_sentence(backend, lines[backend]) for backend in told]
    for verdict, words in _SILENT.items():
        backends_on: defaultdict[str, list[str]] = defaultdict(list)
        for backend, line in lines.items():
            if backend not in told and (versions := [cell.version for cell in line if cell.verdict is verdict]):
                backends_on[_listed(versions)].append(backend)
        if places := [f"with {_listed(backends)} on {where}" for where, backends in backends_on.items()]:
            sentences.append(f"It is {words} {'; '.join(places)}.")
    return sentences


def _sentence(backend: str, line: Sequence[Seen]) -> str:
    plain: defaultdict[Verdict, list[str]] = defaultdict(list)
    mended: defaultdict[str, list[str]] = defaultdict(list)
    for cell in line:
        # A workaround does not make a silent fault any less worth saying.
        if cell.passes_with:
            mended[cell.passes_with].append(cell.version)
        if not cell.passes_with or cell.verdict in _SILENT:
            plain[cell.verdict].append(cell.version)
    working = [f"on {_listed(plain[Verdict.PASS])}"] if Verdict.PASS in plain else []
    working += [f"on {_listed(versions)} only with {change}" for change, versions in mended.items()]
    others = [f"{words} on {_listed(plain[verdict])}" for verdict, words in _PHRASES.items() if verdict in plain]
    if not working:
        return f"With {backend}, it {'; '.join(others)}."
    opening = _VERBS[backend].capitalize() if backend in _VERBS else f"Passes with {backend}"
    return f"{opening} {'; '.join([*working, *others])}."


def _listed(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
