"""Whether two runs went wrong in the same way."""

import math
import re

from canitrace.app.rules.causes import cause_key
from canitrace.probe.contract import FINDINGS, CheckStatus, Location, Mismatch, Outcome, SymptomKind, Verdict

_DEATHS = (Verdict.CRASH, Verdict.TIMEOUT, Verdict.OOM)
# As `Mismatch.captured` has it.
_ELEMENT = re.compile(r"(?P<value>-?(?:[\d.]+(?:e[-+]\d+)?|inf))(?: at (?P<place>\[.*\]) \((?P<count>\d+) of .*)?")
# One wrong value, as two layers round it.
_SAME_VALUE = 0.02


def is_silent(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.WRONG or (outcome.verdict is Verdict.FRAGILE and outcome.error is None)


def location_of(outcome: Outcome) -> Location | None:
    return outcome.error.location if outcome.error else None


def _cause(outcome: Outcome) -> object:
    if is_silent(outcome):
        return "silent"
    if outcome.verdict in _DEATHS:
        return outcome.error.type if outcome.error else outcome.verdict
    # Among errors the key does not depend on the backend.
    return cause_key(outcome.verdict, "fx", outcome.symptom)


def same_fault(whole: Outcome, part: Outcome) -> bool:
    """One message at two lines of the model is two faults. A layer of torch's own has no line of the model to name."""
    if whole.verdict not in FINDINGS or part.verdict not in FINDINGS or _cause(whole) != _cause(part):
        return False
    if (whole.verdict is Verdict.BROKEN) != (part.verdict is Verdict.BROKEN):
        return False
    first, second = location_of(whole), location_of(part)
    if first is None or second is None or second.file.startswith("torch/"):
        return True
    return (first.file, first.line) == (second.file, second.line)


def repro_shows(outcome: Outcome, ended: Outcome, log: str) -> bool:
    """`ended` and `log` are from a run of the outcome's repro script."""
    if outcome.verdict not in FINDINGS:
        # An unverified program may be one that the runtime cannot load.
        return ended.verdict is (Verdict.FAIL if outcome.error else Verdict.PASS)
    if outcome.verdict is Verdict.TIMEOUT:
        # The script stops itself, through faulthandler.
        return ended.verdict is Verdict.CRASH and "Timeout (" in log
    kind, raised = outcome.symptom and outcome.symptom.kind, ended.error and ended.error.type
    if outcome.verdict is Verdict.OOM and ended.verdict is Verdict.FAIL:
        # Past the limit, the script exits by itself.
        return raised in ("SystemExit", outcome.error and outcome.error.type)
    if kind is SymptomKind.RECOMPILES:
        return raised == "RecompileError"
    if kind in (SymptomKind.UNCAPTURED, SymptomKind.RECOMPILES_EACH_TOKEN):
        return raised == "AssertionError"
    if outcome.error and outcome.error.type in ("ScriptError", "SystemExit"):
        # The cell put these in words of its own.
        return ended.verdict is Verdict.FAIL
    return ended.verdict in FINDINGS and _cause(outcome) == _cause(ended)


def same_finding(original: Outcome, other: Outcome) -> bool:
    """For two runs of one model on the same calls: the same error, or the same wrong value in the same check."""
    first, second = original.symptom, other.symptom
    if first is None or second is None or original.verdict is not other.verdict or not same_fault(original, other):
        return False
    if (first.kind, first.check, first.stage) != (second.kind, second.check, second.stage):
        return False
    if first.mismatch is None or second.mismatch is None:
        return first.mismatch is second.mismatch and (not is_silent(original) or first.text == second.text)
    return _same_mismatch(first.mismatch, second.mismatch)


def _same_mismatch(first: Mismatch, second: Mismatch) -> bool:
    if (first.path, first.kind) != (second.path, second.kind):
        return False
    one, other = (_ELEMENT.fullmatch(each.captured) for each in (first, second))
    if first.captured == second.captured or not (one and other):
        return first.captured == second.captured
    if one["place"] == other["place"]:
        return math.isclose(float(one["value"]), float(other["value"]), rel_tol=_SAME_VALUE)
    # Where many are equally wrong, rounding picks the worst one.
    ours, theirs = _how_wrong(first, one), _how_wrong(second, other)
    pairs = zip(ours, theirs, strict=True) if ours and theirs else None
    return pairs is not None and all(math.isclose(*pair, rel_tol=_SAME_VALUE) for pair in pairs)


def _how_wrong(mismatch: Mismatch, element: re.Match[str]) -> tuple[float, float] | None:
    """How many elements are, and how many times the tolerance the worst one is off by."""
    if not (element["count"] and mismatch.error and mismatch.allowed):
        return None
    return float(element["count"]), mismatch.error / mismatch.allowed


def is_rid_of(original: Outcome, other: Outcome) -> bool:
    """For a run that works: whether it passed the very check that showed the fault, and did not just refuse it."""
    symptom = original.symptom
    statuses = {check.status for check in other.checks if symptom and check.name == symptom.check}
    if symptom and symptom.mismatch:
        return statuses == {CheckStatus.PASSED}
    return statuses <= {CheckStatus.PASSED, CheckStatus.NOTED}
