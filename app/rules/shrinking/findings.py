"""What shrinking has come to, and what counts as the same finding on the way."""

from pydantic import BaseModel, Field

from canitrace.app.rules.causes import cause_key
from canitrace.probe.contract import EAGER_RAISES, FINDINGS, Mismatch, Outcome, Verdict
from canitrace.probe.contract.backends import LOAD


class Shrunk(BaseModel):
    script: str | None = Field(default=None, description="The smallest so far. Null if none has shown the finding.")
    lines: int | None = Field(default=None, description="Of `script`, blank ones included.")
    lines_at_first: int | None = Field(default=None, description="Of the code that it began with.")
    summary: str | None = Field(default=None, description="Of the finding, as the script has it.")
    confirmed: bool = Field(default=False, description="Whether the script had the finding in a brand-new process.")
    shows_alone: bool = Field(default=False, description="Whether plain Python ends in the fault when it runs it.")
    needs_files: bool = Field(default=False, description="Whether it still needs the model's other files beside it.")
    finished: bool = Field(default=False, description="False if it was stopped, so that a smaller one may exist.")
    doing: str = Field(default="", description="The step that is under way.")
    tries: int = 0
    seconds: float = 0.0
    notes: list[str] = []

    @property
    def status(self) -> str:
        so_far = f"{self.lines} lines after {self.tries} tries, " if self.lines else ""
        return so_far + (self.doing or "waiting for a worker")


def why_not_shrunk(verdict: Verdict, backend: str) -> str | None:
    if verdict not in FINDINGS:
        return f"it is {verdict}, which is no finding"
    if verdict is Verdict.BROKEN:
        return "its model does not run eagerly, so the fault is not in a capture"
    return "a saved program has no Python to make shorter" if backend == LOAD else None


def same_finding(original: Outcome, other: Outcome, backend: str) -> bool:
    return other.verdict is original.verdict and _cause(other, backend) == _cause(original, backend)


def eager_raises(outcome: Outcome) -> bool:
    return any(each.kind == EAGER_RAISES for each in outcome.caveats)


def _cause(outcome: Outcome, backend: str) -> object:
    """The cause of a `wrong` number has both numbers in it, and those change with every layer that goes."""
    symptom = outcome.symptom
    # A script must go on making the call itself.
    captures = (each for each in outcome.captures if each.verdict is outcome.verdict)
    captured_by = next(((each.function, each.on_example) for each in captures), None)
    if symptom and symptom.mismatch and symptom.mismatch.kind == "values" and outcome.verdict is Verdict.WRONG:
        return captured_by, symptom.occasion, _kind_of(symptom.mismatch)
    return captured_by, cause_key(outcome.verdict, backend, symptom)


def _kind_of(mismatch: Mismatch) -> tuple[object, ...]:
    subject = mismatch.path.replace("[", " ").replace(".", " ").partition(" ")[0].removeprefix("kw").rstrip("s")
    return subject, *(text.lstrip("-").startswith(("nan", "inf")) for text in (mismatch.eager, mismatch.captured))
