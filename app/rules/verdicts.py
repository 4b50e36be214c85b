"""What each verdict means, in the words that every page uses, and which of them make up a pass rate."""

from collections.abc import Mapping
from dataclasses import dataclass

from canitrace.probe.contract import Fault, Verdict


@dataclass(frozen=True)
class Wording:
    symbol: str
    headline: str
    meaning: str


WORDING = {
    Verdict.PASS: Wording(
        "✓", "Captured, and right", "Captured whole, and agrees with eager on every input it accepts."
    ),
    Verdict.PARTIAL: Wording("◐", "Right, with graph breaks", "Agrees with eager, but was captured in pieces."),
    Verdict.FRAGILE: Wording(
        "!",
        "Right on the example only",
        "Right on the first call. On a later call or other inputs it silently differs from eager, or raises.",
    ),
    Verdict.WRONG: Wording("≠", "Silently wrong", "Raises nothing, and differs from eager on the example itself."),
    Verdict.FAIL: Wording("✕", "Fails with an error", "The capture raised, or the captured program did."),
    Verdict.CRASH: Wording("↯", "Kills the process", "The backend killed the process."),
    Verdict.TIMEOUT: Wording("◷", "Takes too long", "The backend passed the time limit."),
    Verdict.OOM: Wording("▲", "Runs out of memory", "The backend passed the memory limit."),
    Verdict.UNVERIFIED: Wording("?", "Captured, but not checked", "Captured, but it cannot be compared with eager."),
    Verdict.UNAVAILABLE: Wording(
        "\N{EN DASH}",
        "Not available here",
        "The environment lacks the backend or the model, or they do not go together.",
    ),
    Verdict.BROKEN: Wording("⊘", "The model itself does not run", "The model does not load or run eagerly here."),
    Verdict.ERROR: Wording("*", "canitrace could not tell", "A fault of canitrace or of the machine."),
}
# `load` captures nothing, and may have no eager to go by.
LOAD_WORDING = WORDING | {
    verdict: Wording(WORDING[verdict].symbol, headline, meaning)
    for verdict, headline, meaning in (
        (Verdict.PASS, "Loads, and gives the same values", "It agrees with its reference on every stored call."),
        (Verdict.WRONG, "Silently gives other values", "It loads and raises nothing, and differs from its reference."),
        (Verdict.FAIL, "Does not load, or does not run", "Loading the file raised, or calling it did."),
        (Verdict.UNVERIFIED, "Loads, but is not checked", "There is nothing to compare its values with."),
        (Verdict.BROKEN, "Not a saved program", "The file is damaged, or is of another kind."),
    )
}
WHOSE_FAULT = {
    Fault.MODEL: "This is down to the model.",
    Fault.BACKEND: "This is down to the backend, in this release.",
    Fault.MACHINE: "This is the machine's fault, and says nothing of the model or the backend. It is never reused.",
    Fault.CANITRACE: "This is canitrace's fault, and says nothing of the model or the backend. It is never reused.",
}
ABOUT_THE_BACKEND = (
    Verdict.PASS,
    Verdict.PARTIAL,
    Verdict.FRAGILE,
    Verdict.WRONG,
    Verdict.FAIL,
    Verdict.CRASH,
    Verdict.TIMEOUT,
    Verdict.OOM,
)


def judged(counts: Mapping[Verdict, int]) -> int:
    """What a pass rate is out of. A backend is not marked down for what is no fault of its own."""
    return sum(counts.get(verdict, 0) for verdict in ABOUT_THE_BACKEND)
