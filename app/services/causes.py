"""Findings in the matrix grouped by root cause, and the notes that people keep on them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, delete, distinct, func, select
from sqlalchemy.orm import Session

from app.errors import BadInputError, NotFoundError
from app.rules.causes import cause_of
from app.rules.text import clean, is_plain_line
from app.services.filters import Paged, has_words
from app.services.matrix.scope import all_columns, all_rows, among, in_columns
from app.services.matrix.shapes import Column, Row
from app.services.requests import BackendName, DeviceName, ScenarioName
from app.services.tokens import Actor
from app.store.database import upsert
from app.store.tables.base import now
from app.store.tables.causes import CauseNote
from app.store.tables.results import Latest, Result
from app.store.tables.tokens import Role
from probe.contract import Backend, Device, Scenario, Verdict

ON_A_PAGE = 30
_LONGEST_NOTE = 4000


class CauseQuery(Paged):
    suite: str | None = None
    backend: BackendName | None = None
    scenario: ScenarioName | None = None
    device: DeviceName | None = None
    environment: str | None = Field(default=None, description="A column's name.")


class CauseSearch(CauseQuery):
    q: str = Field(default="", max_length=500, description="Words that must all be in the title or the note.")


class NoteRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: str = Field(default="", max_length=_LONGEST_NOTE)
    link: str = Field(default="", max_length=2000, description="The upstream issue: an http or https address.")


class NoteView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    note: str
    link: str
    author: str
    updated_at: datetime


class Appearance(BaseModel):
    environment: str
    label: str
    models: int


class CauseView(BaseModel):
    key: str
    title: str = Field(description="The message, with its paths, addresses, sizes and names left out.")
    models: int = Field(description="How many models it blocks.")
    cells: int
    verdicts: list[Verdict]
    backends: list[Backend]
    environments: list[Appearance] = Field(description="The columns where it appears, in version order.")
    example_result_id: int | None
    note: NoteView | None


class BlockedCell(BaseModel):
    environment: str
    backend: Backend
    scenario: Scenario
    device: Device
    verdict: Verdict
    result_id: int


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
        titles = _titles(session, [example for *_, example in ranking])
        notes = {note.cause: f"{note.note} {note.link}" for note in session.scalars(select(CauseNote))}
        ranking = [each for each in ranking if has_words(f"{titles[each[3]]} {notes.get(each[0], '')}", query.q)]
    page = ranking[query.offset : query.offset + (query.limit or ON_A_PAGE)]
    return _views(session, page, columns, conditions), len(ranking)


def detail(session: Session, key: str, query: CauseQuery) -> CauseDetail:
    columns, rows, conditions = _scope(session, query)
    example = _example(session, key)
    conditions.append(Latest.cause == key)
    (view,) = _views(session, _ranking(session, conditions) or [(key, 0, 0, example)], columns, conditions)
    affected = set(session.scalars(select(Latest.revision_id).where(*conditions).distinct()))
    page = [row for row in rows if row.revision_id in affected][query.offset :][: query.limit or ON_A_PAGE]
    blocked = {row.revision_id: BlockedModel(model_id=row.model_id, model=row.model, cells=[]) for row in page}
    names = {column.id: column.name for column in columns}
    fields = (Latest.backend, Latest.scenario, Latest.device, Latest.verdict, Latest.result_id)
    cells = select(Latest.revision_id, Latest.track_id, *fields).where(*conditions, among(Latest.revision_id, blocked))
    for cell in session.execute(cells.order_by(*fields)):
        blocked[cell.revision_id].cells.append(BlockedCell(environment=names[cell.track_id], **cell._mapping))
    return CauseDetail(**dict(view), blocked=list(blocked.values()))


def key_of(session: Session, result_id: int) -> str | None:
    return session.scalar(select(Result.cause).where(Result.id == result_id))


def note_on(session: Session, key: str | None) -> NoteView | None:
    note = session.get(CauseNote, key) if key else None
    return NoteView.model_validate(note) if note else None


def is_in_matrix(session: Session, key: str | None) -> bool:
    return key is not None and session.scalar(select(Latest.result_id).where(Latest.cause == key).limit(1)) is not None


def write_note(session: Session, actor: Actor, key: str, request: NoteRequest) -> NoteView | None:
    """With neither a note nor a link, what was there is removed."""
    actor.require(Role.SUBMITTER, "write a note")
    _example(session, key)
    note, link = clean(request.note.replace("\r\n", "\n").strip(), _LONGEST_NOTE), request.link.strip()
    if link and not _is_web_address(link):
        raise BadInputError("The link must be an address that starts with https:// or http://.")
    if not note and not link:
        session.execute(delete(CauseNote).where(CauseNote.cause == key))
        return None
    values = {"note": note, "link": link, "author": actor.name, "updated_at": now()}
    row = upsert(session, CauseNote).values(cause=key, **values)
    session.execute(row.on_conflict_do_update(index_elements=[CauseNote.cause], set_=values))
    return NoteView.model_validate(values)


# A cause's key, its numbers of models and of cells, and the id of its newest result.
_Rank = tuple[str, int, int, int | None]


def _scope(session: Session, query: CauseQuery) -> tuple[list[Column], list[Row], list[ColumnElement[bool]]]:
    columns = [column for column in all_columns(session) if query.environment in (None, column.name)]
    rows = all_rows(session, suite=query.suite)
    # `+ 0` keeps the planner on the index of causes, which holds all that is read.
    conditions = [in_columns(columns), among(Latest.revision_id + 0, (row.revision_id for row in rows))]
    chosen = {Latest.backend: query.backend, Latest.scenario: query.scenario, Latest.device: query.device}
    return columns, rows, conditions + [column == value for column, value in chosen.items() if value]


def _ranking(session: Session, conditions: Sequence[ColumnElement[bool]]) -> list[_Rank]:
    counts = (func.count(distinct(Latest.revision_id)), func.count(), func.max(Latest.result_id))
    found = session.execute(select(Latest.cause, *counts).where(*conditions).group_by(Latest.cause))
    ranks = [(str(key), models, cells, example) for key, models, cells, example in found]
    return sorted(ranks, key=lambda rank: (-rank[1], -rank[2], rank[0]))


def _views(
    session: Session, ranks: Sequence[_Rank], columns: Sequence[Column], conditions: Sequence[ColumnElement[bool]]
) -> list[CauseView]:
    keys = [key for key, *_ in ranks]
    theirs = [*conditions, Latest.cause.in_(keys)]
    per_column = select(Latest.cause, Latest.track_id, func.count(distinct(Latest.revision_id))).where(*theirs)
    blocked = {(key, track): n for key, track, n in session.execute(per_column.group_by(Latest.cause, Latest.track_id))}
    seen: defaultdict[str | None, set[Backend | Verdict]] = defaultdict(set)
    for key, *words in session.execute(select(Latest.cause, Latest.backend, Latest.verdict).where(*theirs).distinct()):
        seen[key].update(words)
    titles = _titles(session, [example for *_, example in ranks])
    notes = {note.cause: note for note in session.scalars(select(CauseNote).where(CauseNote.cause.in_(keys)))}
    return [
        CauseView(
            key=key,
            title=titles[example],
            models=models,
            cells=cells,
            verdicts=[verdict for verdict in Verdict if verdict in seen[key]],
            backends=[backend for backend in Backend if backend in seen[key]],
            environments=[
                Appearance(environment=column.name, label=column.label, models=blocked[key, column.id])
                for column in columns
                if (key, column.id) in blocked
            ],
            example_result_id=example,
            note=NoteView.model_validate(notes[key]) if key in notes else None,
        )
        for key, models, cells, example in ranks
    ]


def _titles(session: Session, result_ids: Sequence[int | None]) -> defaultdict[int | None, str]:
    titles: defaultdict[int | None, str] = defaultdict(lambda: "A cause that no longer appears in the matrix")
    examples = select(Result.id, Result.verdict, Result.backend, Result.summary)
    for result_id, *outcome in session.execute(examples.where(among(Result.id, filter(None, result_ids)))):
        if cause := cause_of(*outcome):
            titles[result_id] = cause.title
    return titles


def _example(session: Session, key: str) -> int | None:
    """Raises unless the cause is in the matrix or has a note."""
    if re.fullmatch(r"[0-9a-f]{16}", key):
        example = session.scalar(select(Latest.result_id).where(Latest.cause == key).limit(1))
        if example is not None or session.get(CauseNote, key):
            return example
    raise NotFoundError(f"No cell of the matrix has the cause {key[:100]!r}.")


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return text.lower().startswith(("https://", "http://")) and bool(parts.hostname) and is_plain_line(text)
