"""What a comparison answers."""

from pydantic import BaseModel, Field

from canitrace.app.rules.all_clear import AllClear, Gap
from canitrace.app.rules.changes import ChangeKind
from canitrace.app.rules.drift import Numbers
from canitrace.app.rules.speed import Pace, Speed
from canitrace.app.rules.torch_or_transformers import Blame
from canitrace.app.services.compare.side_by_side import FollowUp
from canitrace.app.services.results.observations import MOST_GAPS, Brief, CellName
from canitrace.probe.contract import Mismatch


class ComparedColumn(BaseModel):
    name: str
    torch: str | None
    transformers: str | None


class PackageChange(BaseModel):
    name: str
    before: str | None
    after: str | None


class ComparedCell(CellName):
    kind: ChangeKind | None = Field(description="Null when nothing has changed.")
    reason: str | None
    before: Brief | None
    after: Brief | None
    confirmed: bool = Field(description="Whether the later side has been run again in a brand-new process.")
    blame: Blame | None = Field(description="Known once the two mixed pairs have been run.")


class ComparedNumbers(CellName):
    """Its `backend` is `eager`."""

    state: Numbers
    summary: str
    mismatch: Mismatch | None = Field(default=None, description="`eager` is the first side's, `captured` the second's.")
    submodule: str | None = Field(default=None, description="The first that differs. Empty for the model's own code.")
    origin: str | None = Field(default=None, description="The same in a sentence.")
    notes: list[str] = Field(default=[])
    blame: Blame | None = None


class ComparedSpeed(CellName):
    pace: Pace
    ratio: float | None = Field(description="A call's time over what it was.")
    summary: str
    before: Speed | None
    after: Speed | None


class Comparison(BaseModel):
    before: ComparedColumn
    after: ComparedColumn
    all_clear: AllClear
    answer: str = Field(description="The same in a sentence.")
    blocking: int = Field(description="Regressions, drifts, and cells that worked and are no longer available.")
    not_known: list[Gap] = Field(description=f"The first {MOST_GAPS} things that were not checked.")
    not_known_count: int
    compared: int = Field(description="The cells that can be compared: those that ran on both sides.")
    same: int
    counts: dict[ChangeKind, int]
    packages: list[PackageChange] = Field(description="Those that differ.")
    both_changed: bool = Field(description="Whether torch and transformers both differ.")
    to_run: dict[FollowUp, int] = Field(description="How many cells each follow-up would look into.")
    total: int = Field(description="The length of `cells`, over all pages.")
    cells: list[ComparedCell]
    drift: list[ComparedNumbers] = Field(description="The most pressing, up to `limit` on every page.")
    drift_counts: dict[Numbers, int]
    speed: list[ComparedSpeed] = Field(description="The same, of cells that were measured on a side.")
    speed_counts: dict[Pace, int] = Field(description="Of the cells that are right on both sides.")
