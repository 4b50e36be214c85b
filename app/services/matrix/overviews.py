"""All that is known of one model: its answer in words, its cells, its revisions and its source."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.model_summaries import Seen, answer
from canitrace.app.rules.speed import Speed, fastest, why_never_timed
from canitrace.app.services import models
from canitrace.app.services.filters import Filters
from canitrace.app.services.matrix import cells
from canitrace.app.services.matrix.scope import Scope, all_columns, all_rows, in_columns
from canitrace.app.services.matrix.shapes import Column, MatrixCell, QueuedCell, Row
from canitrace.app.services.results import observations, speeds
from canitrace.app.services.validation import DeviceName, ScenarioName
from canitrace.app.store import blobs
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Latest
from canitrace.probe.contract import Device, ModelKind, ModelSource, Scenario

_LARGEST_FILE_SHOWN = 10_000_000


class ModelQuery(Filters):
    revision: int | None = Field(default=None, ge=0, lt=2**63, description="Its id. Left out: the current one.")
    scenario: ScenarioName = Scenario.DEFAULT
    device: DeviceName = Device.CPU
    file: str | None = Field(default=None, description="The file to give as `text`. Left out: the script or config.")


class RevisionView(BaseModel):
    id: int
    digest: str
    current: bool = Field(description="Whether it was submitted last, and so is the one in the matrix.")
    author: str | None = Field(description="The name of the token that first sent it, if that is known.")
    created_at: datetime


class ListedModel(BaseModel):
    id: int
    name: str
    kind: ModelKind
    revision_id: int = Field(description="Its current revision.")


class Variant(BaseModel):
    scenario: Scenario
    device: Device


class ColumnSpeeds(BaseModel):
    environment: str
    fastest: str | None = Field(description="Null if eager is, within noise, and for a shrunk model.")
    answer: str = Field(description="The same in a sentence.")
    speeds: dict[str, Speed] = Field(description="By backend, fastest first. Only those that agree with eager.")


class Overview(BaseModel):
    id: int
    name: str
    owner: str | None = Field(description="The name of the token that first submitted it. Null if it is `shared`.")
    shared: bool = Field(description="Whether it belongs to nobody, as an architecture or a hub model does.")
    answer: list[str] = Field(description="Where it passes and fails, in a few sentences.")
    revision: RevisionView
    source: ModelSource
    requirements: list[str]
    repositories: list[str]
    files: list[str]
    file: str | None
    text: str | None = Field(description="The content of `file`, unless it is not text or is over 10 MB.")
    variants: list[Variant] = Field(description="The scenarios and devices that have results.")
    columns: list[Column]
    cells: list[MatrixCell]
    queued: list[QueuedCell]
    speeds: list[ColumnSpeeds] = Field(description="For each column in which something was measured.")


def listed(session: Session, search: str = "", suite: str | None = None) -> list[ListedModel]:
    """In the matrix's order."""
    rows = all_rows(session, search, suite)
    return [ListedModel(id=row.model_id, name=row.model, kind=row.kind, revision_id=row.revision_id) for row in rows]


def overview(session: Session, model_id: int, query: ModelQuery) -> Overview:
    model = models.find(session, model_id)
    revision = (
        models.current_revision(session, model) if query.revision is None else session.get(Revision, query.revision)
    )
    if revision is None or revision.model_id != model.id:
        raise NotFoundError(f"{model.name} has no revision {query.revision}.")
    scope = Scope(all_columns(session), query.scenario, query.device)
    row = row_of(session, revision, scope, summaries=True)
    cells.add_queued(session, scope, [row])
    labels = {column.name: column.label for column in scope.columns}
    source = models.source_of(revision)
    file = query.file or (None if source.saved else source.entry)
    ran = select(Latest.scenario, Latest.device).where(Latest.revision_id == revision.id, in_columns(scope.columns))
    variants = {(scenario, device) for scenario, device in session.execute(ran.distinct())}
    return Overview(
        id=model.id,
        name=model.name,
        owner=models.owner_name(session, model.owner_id),
        shared=model.shared,
        answer=answer([Seen(labels[c.environment], c.backend, c.verdict, c.passes_with) for c in row.cells]),
        revision=_view(model, revision),
        source=source,
        requirements=revision.requirements,
        repositories=revision.repositories,
        files=sorted(revision.files),
        file=file,
        text=_text(session, revision, file) if file else None,
        variants=[Variant(scenario=s, device=d) for d in Device for s in Scenario if (s, d) in variants],
        columns=list(scope.columns),
        cells=row.cells,
        queued=row.queued,
        speeds=list(_speeds(session, row, scope)),
    )


def _speeds(session: Session, row: Row, scope: Scope) -> Iterator[ColumnSpeeds]:
    measured = speeds.newest(session, [row.revision_id])
    right = [cell for cell in row.cells if measured and cell.verdict in WORKING]
    results = observations.load(session, (cell.result_id for cell in right))
    for column in scope.columns:
        its_own = [results[cell.result_id] for cell in right if cell.environment == column.name]
        keys = {each.backend: (each.revision_id, each.setup_id, each.backend, each.scenario) for each in its_own}
        if found := {backend: measured[key] for backend, key in keys.items() if key in measured}:
            found = dict(sorted(found.items(), key=lambda each: -each[1].speedup.median))
            winner, words = fastest(found, [name for name in keys if name not in found and not why_never_timed(name)])
            yield ColumnSpeeds(environment=column.name, fastest=winner, answer=words, speeds=found)


def row_of(session: Session, revision: Revision, scope: Scope, summaries: bool = False) -> Row:
    row = Row(revision.model_id, revision.id, revision.model.name, models.source_of(revision).listed_as)
    cells.fill(session, scope, [row], summaries)
    return row


def revisions(session: Session, model_id: int, limit: int, before: int | None = None) -> list[RevisionView]:
    """Newest first."""
    model = models.find(session, model_id)
    newest = select(Revision).where(Revision.model_id == model.id).order_by(Revision.id.desc()).limit(limit)
    found = session.scalars(newest if before is None else newest.where(Revision.id < before))
    return [_view(model, revision) for revision in found]


def _view(model: Model, revision: Revision) -> RevisionView:
    current = revision.digest == model.current_digest
    same = ("id", "digest", "author", "created_at")
    return RevisionView(**{name: getattr(revision, name) for name in same}, current=current)


def _text(session: Session, revision: Revision, file: str) -> str | None:
    if file not in revision.files:
        raise NotFoundError(f"This revision has no file {file[:200]!r}.")
    # A script is shown whatever its size, which has a limit of its own.
    digest, is_script = revision.files[file], file == revision.source.get("entry")
    content = blobs.get(session, digest) if is_script else blobs.get_if_small(session, digest, _LARGEST_FILE_SHOWN)
    if content is None:
        return None
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text
