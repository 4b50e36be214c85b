"""Whether two runs went wrong in the same way."""

from canitrace.app.rules.causes import cause_key
from canitrace.probe.contract import FINDINGS, Location, Outcome, SymptomKind, Verdict

_DEATHS = (Verdict.CRASH, Verdict.TIMEOUT, Verdict.OOM)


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
