"""The file of a result's program: storing what came of asking for it, and giving it to those who may have it."""

import hashlib
from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import ColumnElement, delete, exists, or_, select, true
from sqlalchemy.orm import Session

from canitrace.app.errors import ForbiddenError, NotFoundError, UnavailableError
from canitrace.app.rules import artifacts
from canitrace.app.rules.artifacts import KEPT, WITHOUT_A_FILE, ArtifactView, Description, Origin
from canitrace.app.services import models, uploads
from canitrace.app.services.tokens import Actor
from canitrace.app.services.uploads import kept
from canitrace.app.store.database import Database, upsert
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.app.store.tables.jobs import Cell, Job
from canitrace.app.store.tables.results import Result, ResultArtifact, ResultFile
from canitrace.app.store.tables.tokens import Token
from canitrace.probe.contract import LeftFile, Scenario
from canitrace.probe.contract.backends import row_of

GONE = "Its file is no longer kept. A job with `keep`, or `canitrace check --save DIR`, runs the cell again."
_NOT_ASKED = "Its job did not ask for the file. One with `keep`, or `canitrace check --save DIR`, runs the cell again."
# The id of the token whose job made it.
_MAKER = "maker"


def record(session: Session, job: Job, result_id: int, description: Description) -> None:
    """Its files must have been stored. They take the place of any that it had."""
    if earlier := session.get(ResultArtifact, result_id):
        names = [file["name"] for file in earlier.description["files"]]
        session.execute(delete(ResultFile).where(ResultFile.result_id == result_id, ResultFile.name.in_(names)))
    stored = description.model_dump(mode="json") | {_MAKER: job.submitter_id}
    values = {"has_file": bool(description.files), "description": stored}
    row = upsert(session, ResultArtifact).values(result_id=result_id, **values)
    session.execute(row.on_conflict_do_update(index_elements=["result_id"], set_=values))
    kept.attach(session, result_id, description.files)


def serves(job: Job) -> ColumnElement[bool]:
    """For a query with Result: the job may reuse it, as it wants no file that the result lacks."""
    if not job.keep:
        return true()
    saving = [name for name in job.backends if not artifacts.never_has_a_file(name, Scenario.DEFAULT)]
    no_file = Result.backend.not_in(saving), Result.scenario.in_(WITHOUT_A_FILE), Result.verdict.not_in(KEPT)
    return or_(*no_file, _has_one_for(job))


def awaiting_a_workarounds(session: Session, job: Job, batch_id: int) -> Sequence[tuple[Result, Diagnosis]]:
    """The batch's findings that a workaround mends, and whose file the job still lacks."""
    mended = select(Result, Diagnosis).join(Diagnosis).join(Cell, Cell.result_id == Result.id)
    mended = mended.where(Cell.batch_id == batch_id, Diagnosis.passes_with.is_not(None), ~_has_one_for(job))
    rows = session.execute(mended.order_by(Cell.id))
    return [(result, each) for result, each in rows if not artifacts.never_has_a_file(result.backend, result.scenario)]


def _has_one_for(job: Job) -> ColumnElement[bool]:
    """Another token's may hold weights that this one may not fetch."""
    is_theirs = true() if job.by_admin else ResultArtifact.description[_MAKER].as_integer() == job.submitter_id
    return exists().where(ResultArtifact.result_id == Result.id, ResultArtifact.has_file, is_theirs) & kept.ALL_KEPT


def of_results(session: Session, results: Collection[Result]) -> dict[int, ArtifactView]:
    """Of those that have been asked for their file."""
    by_id = {each.id: each for each in results if not artifacts.never_has_a_file(each.backend, each.scenario)}
    rows = session.scalars(select(ResultArtifact).where(ResultArtifact.result_id.in_(by_id))).all() if by_id else []
    present = kept.of_results(session, [row.result_id for row in rows]) if rows else {}
    views = {}
    for row in rows:
        description = Description.model_validate(row.description)
        if any(present.get(row.result_id, {}).get(file.name) != file.sha256 for file in description.files):
            description = Description(why_not=GONE)
        views[row.result_id] = artifacts.viewed(description, _origin(by_id[row.result_id]))
    return views


def _origin(result: Result) -> Origin:
    setup, row = result.setup, row_of(result.backend)
    packages = ["torch", "transformers", *(row.needs.packages if row else ())]
    versions = {"python": setup.python, **{name: setup.packages[name] for name in packages if name in setup.packages}}
    way = {"backend": result.backend, "scenario": result.scenario, "device": setup.device}
    return Origin(result=result.id, model=result.revision.model.name, versions=versions, **way)


def why_withheld(session: Session, actor: Actor, result: Result) -> str | None:
    """A file has its model's weights. Where a reader cannot see those, only whoever had it made may fetch it."""
    revision, row = result.revision, session.get(ResultArtifact, result.id)
    outside = models.as_outside(revision.outside)
    is_private = outside.in_place or outside.uploaded or revision.repositories or revision.source.get("real_weights")
    if actor.is_admin or not is_private or row is None:
        return None
    maker = row.description[_MAKER]
    if maker and session.scalar(select(exists().where(Token.id == maker, models.is_own(actor, Token.id)))):
        return None
    return "This file has weights that readers are not shown. It is for an admin, and for the token whose job made it."


def to_fetch(session: Session, actor: Actor, result: Result) -> ArtifactView:
    view = of_results(session, [result]).get(result.id)
    if view is None or not view.files:
        reason = view.why_not if view else artifacts.why_no_file(result.backend, result.scenario, result.verdict)
        raise NotFoundError(f"Result {result.id} has no file. {reason or _NOT_ASKED}")
    if refusal := why_withheld(session, actor, result):
        raise ForbiddenError(refusal)
    return view


def parts(database: Database, file: LeftFile) -> Iterator[bytes]:
    """The last is held back until the whole is seen to have its hash, so that other bytes never arrive in full."""
    with database.read() as session:
        upload_id = uploads.id_of(session, file.sha256)
    digest, last = hashlib.sha256(), b""
    for part in uploads.parts(database, upload_id) if upload_id else ():
        yield last
        digest.update(last := part)
    if digest.hexdigest() != file.sha256:
        raise UnavailableError(f"{file.name} was removed or damaged in the store while it was read.")
    yield last
