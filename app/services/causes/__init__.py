"""Findings in the matrix grouped by root cause."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, distinct, func, select
from sqlalchemy.orm import Session

from canitrace.app.rules.adapters import adapter_of
from canitrace.app.rules.causes import title_of
from canitrace.app.services.causes import notes
from canitrace.app.services.causes.notes import NoteView
from canitrace.app.services.filters import MOST_ON_A_PAGE, Paged, has_words
from canitrace.app.services.matrix.scope import all_columns, all_rows, among, in_columns
from canitrace.app.services.matrix.shapes import Column, Row
from canitrace.app.services.validation import BackendFilter, DeviceName, ScenarioName, check_backend_filter
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Latest, Result
from canitrace.probe.contract import Device, Outcome, Scenario, Verdict
from canitrace.probe.contract.backends import ordered

# A layer is shown with a cause and is no part of its key, which is stored before any diagnosis and never changes.
_LAYER = Diagnosis.findings["layer", "title"].as_string()
_IS_BLAMED = (Diagnosis.result_id == Latest.result_id) & Diagnosis.findings["layer", "layer"].as_string().is_not(None)


class CauseQuery(Paged):
    limit: int = Field(default=30, ge=1, le=MOST_ON_A_PAGE, description="The most items on one page.")
    suite: str | None = None
    backend: BackendFilter | None = None
    scenario: ScenarioName | None = None
    device: DeviceName | None = None
    environment: str | None = Field(default=None, description="A column's name.")


class CauseSearch(CauseQuery):
    q: str = Field(default="", max_length=500, description="Words that must all be in the title or the note.")


class Appearance(BaseModel):
    environment: str
    label: str
    models: int


class LayerCount(BaseModel):
    title: str = Field(description="As a result's `layer` has it.")
    cells: int
    example_result_id: int


class CauseView(BaseModel):
    key: str
    title: str = Field(description="The message, with its paths, addresses, sizes and names left out.")
    models: int = Field(description="How many models it blocks.")
    cells: int
    verdicts: list[Verdict]
    backends: list[str]
    environments: list[Appearance] = Field(description="The columns where it appears, in version order.")
    layers: list[LayerCount] = Field(description="Those that diagnoses have blamed in its cells, the commonest first.")
    example_result_id: int | None
    example_model: str | None
    note: NoteView | None


class BlockedCell(BaseModel):
    environment: str
    backend: str
    scenario: Scenario
    device: Device
    verdict: Verdict
    result_id: int
    layer: str | None = Field(description="The layer at fault, if a diagnosis has named one.")


class BlockedModel(BaseModel):
    model_id: int
    model: str
    cells: list[BlockedCell]


class CauseDetail(CauseView):
    blocked: list[BlockedModel] = Field(description="A page of the models that it blocks.")


def ranked(session: Session, query: CauseSearch) -> tuple[list[CauseView], int]:
    """A page of causes, those that block the most models first, and how many there are in all."""
    columns, _, conditions = _scope(session, query)
    ranking = _ranking(session, [*conditions, Latest.cause.is_not(None)])
    if query.q:
        titles = _titles(session, [rank.example for rank in ranking])
        written = {key: f"{note.note} {note.link}" for key, note in notes.by_cause(session).items()}
        ranking = [
            each for each in ranking if has_words(f"{titles[each.example]} {written.get(each.key, '')}", query.q)
        ]
    page = ranking[query.offset : query.offset + query.limit]
    return _views(session, page, columns, conditions), len(ranking)


def detail(session: Session, key: str, query: CauseQuery) -> CauseDetail:
    columns, rows, conditions = _scope(session, query)
    notes.require_cause(session, key)
    conditions.append(Latest.cause == key)
    ranks = _ranking(session, conditions) or [_Rank(key, 0, 0, notes.example_of(session, key))]
    (view,) = _views(session, ranks, columns, conditions)
    affected = set(session.scalars(select(Latest.revision_id).where(*conditions).distinct()))
    page = [row for row in rows if row.revision_id in affected][query.offset :][: query.limit]
    blocked = {row.revision_id: BlockedModel(model_id=row.model_id, model=row.model, cells=[]) for row in page}
    names = {column.id: column.name for column in columns}
    fields = (Latest.backend, Latest.scenario, Latest.device, Latest.verdict, Latest.result_id)
    cells = select(Latest.revision_id, Latest.track_id, *fields, _LAYER.label("layer"))
    cells = cells.outerjoin(Diagnosis, _IS_BLAMED).where(*conditions, among(Latest.revision_id, blocked))
    for cell in session.execute(cells.order_by(*fields)):
        blocked[cell.revision_id].cells.append(BlockedCell(environment=names[cell.track_id], **cell._mapping))
    return CauseDetail(**dict(view), blocked=list(blocked.values()))


class _Rank(NamedTuple):
    key: str
    models: int
    cells: int
    example: int | None


def _scope(session: Session, query: CauseQuery) -> tuple[list[Column], list[Row], list[ColumnElement[bool]]]:
    check_backend_filter(session, query.backend)
    columns = [column for column in all_columns(session) if query.environment in (None, column.name)]
    rows = all_rows(session, suite=query.suite)
    # `+ 0` keeps the planner on the index of causes, which holds all that is read.
    conditions = [in_columns(columns), among(Latest.revision_id + 0, (row.revision_id for row in rows))]
    chosen = {Latest.backend: query.backend, Latest.scenario: query.scenario, Latest.device: query.device}
    return columns, rows, conditions + [column == value for column, value in chosen.items() if value]


def _ranking(session: Session, conditions: Sequence[ColumnElement[bool]]) -> list[_Rank]:
    counts = (func.count(distinct(Latest.revision_id)), func.count(), func.max(Latest.result_id))
    found = session.execute(select(Latest.cause, *counts).where(*conditions).group_by(Latest.cause))
    ranks = [_Rank(str(key), models, cells, example) for key, models, cells, example in found]
    return sorted(ranks, key=lambda rank: (-rank.models, -rank.cells, rank.key))


def _views(
    session: Session, ranks: Sequence[_Rank], columns: Sequence[Column], conditions: Sequence[ColumnElement[bool]]
) -> list[CauseView]:
    keys = [rank.key for rank in ranks]
    theirs = [*conditions, Latest.cause.in_(keys)]
    per_column = select(Latest.cause, Latest.track_id, func.count(distinct(Latest.revision_id))).where(*theirs)
    blocked = {(key, track): n for key, track, n in session.execute(per_column.group_by(Latest.cause, Latest.track_id))}
    seen: defaultdict[str | None, set[tuple[str, Verdict]]] = defaultdict(set)
    for key, backend, verdict in session.execute(
        select(Latest.cause, Latest.backend, Latest.verdict).where(*theirs).distinct()
    ):
        seen[key].add((backend, verdict))
    titles = _titles(session, [rank.example for rank in ranks])
    named = select(Result.id, Model.name).join_from(Result, Revision).join(Model)
    names = dict(session.execute(named.where(Result.id.in_([rank.example for rank in ranks]))).all())
    written, layers = notes.by_cause(session, keys), _layers(session, theirs)
    return [
        CauseView(
            key=key,
            title=titles[example],
            models=models,
            cells=cells,
            verdicts=sorted({verdict for _, verdict in seen[key]}, key=list(Verdict).index),
            backends=ordered(backend for backend, _ in seen[key]),
            environments=[
                Appearance(environment=column.name, label=column.label, models=blocked[key, column.id])
                for column in columns
                if (key, column.id) in blocked
            ],
            layers=layers[key],
            example_result_id=example,
            example_model=names.get(example or 0),
            note=written.get(key),
        )
        for key, models, cells, example in ranks
    ]


def _layers(session: Session, conditions: Sequence[ColumnElement[bool]]) -> defaultdict[str | None, list[LayerCount]]:
    blamed = select(Latest.cause, _LAYER.label("title"), Latest.result_id).join(Diagnosis, _IS_BLAMED)
    cells = blamed.where(*conditions).subquery().c
    counts = select(cells.cause, cells.title, func.count(), func.max(cells.result_id)).group_by(
        cells.cause, cells.title
    )
    found: defaultdict[str | None, list[LayerCount]] = defaultdict(list)
    for key, title, count, example in session.execute(counts.order_by(func.count().desc(), cells.title)):
        found[key].append(LayerCount(title=title, cells=count, example_result_id=example))
    return found


def _titles(session: Session, result_ids: Sequence[int | None]) -> defaultdict[int | None, str]:
    titles: defaultdict[int | None, str] = defaultdict(lambda: "A cause that no longer appears in the matrix")
    said = (Result.verdict, Result.summary, Result.details["symptom"].label("symptom"))
    examples = select(Result.id, Result.cause, Result.backend, *said).where(among(Result.id, filter(None, result_ids)))
    for row in session.execute(examples):
        if symptom := adapter_of(Outcome).validate_python(row._asdict()).symptom:
            titles[row.id] = title_of(row.cause, row.verdict, row.backend, symptom)
    return titles
