"""What is asked of the matrix, and what it answers. Cells are plain dataclasses, as a page holds thousands."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import Field

from canitrace.app.services.filters import Filters, Paged
from canitrace.app.services.validation import BackendFilter, DeviceName, ScenarioName
from canitrace.probe.contract import Caveat, Device, ModelKind, Scenario, Verdict

Counts = dict[Verdict, int]


class MatrixFilters(Filters):
    q: str = Field(default="", max_length=500, description="Words that must all be in the model's name.")
    suite: str | None = None
    backend: BackendFilter | None = None
    scenario: ScenarioName = Scenario.DEFAULT
    device: DeviceName = Device.CPU
    transformers: str | None = Field(default=None, description="Only the columns with this version of it.")
    verdict: Verdict | None = Field(default=None, description="Only rows with such a cell.")
    differ: bool = Field(default=False, description="Only rows where a backend's verdict differs between columns.")
    regressions: bool = Field(default=False, description="Only rows with a cell that is worse than the one before it.")
    caveats: bool = Field(default=False, description="Only rows with a cell that has a caveat.")


class MatrixQuery(MatrixFilters, Paged):
    """Left out, `limit` is as many rows as make a page of a few thousand cells."""


@dataclass
class Column:
    id: int
    name: str
    # Short, and different from that of every other column.
    label: str
    environment_id: int
    torch: str | None
    transformers: str | None


@dataclass
class CountedColumn(Column):
    # Over every row that the filters let through, not only this page's.
    totals: dict[str, Counts] = field(default_factory=dict)


@dataclass(slots=True)
class MatrixCell:
    # The column's name.
    environment: str
    backend: str
    verdict: Verdict
    result_id: int
    cause: str | None
    summary: str | None
    # The changes to the model with which it was seen to pass.
    passes_with: str | None
    # Whether someone has written a note on its cause.
    noted: bool = False
    # Worse than in the nearest column to its left that has a result.
    regressed: bool = False
    caveats: tuple[Caveat, ...] = ()


@dataclass(frozen=True, slots=True)
class QueuedCell:
    environment: str
    backend: str
    job_id: int


@dataclass
class Row:
    model_id: int
    revision_id: int
    model: str
    kind: ModelKind
    cells: list[MatrixCell] = field(default_factory=list)
    queued: list[QueuedCell] = field(default_factory=list)


@dataclass
class Group:
    kind: ModelKind
    models: int
    # By the column's name.
    totals: dict[str, Counts]


@dataclass
class Matrix:
    columns: list[CountedColumn]
    # Those that have a result or a queued cell.
    backends: list[str]
    groups: list[Group]
    rows: list[Row]
    total: int
    limit: int
    # Of the results on this page.
    oldest: datetime | None
    newest: datetime | None
