"""Models and their revisions."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from app.errors import NotFoundError
from app.rules.parts import in_parts
from app.services import graphs
from app.services.sources.draft import Draft
from app.services.tokens import Actor
from app.store import blobs
from app.store.database import upsert
from app.store.tables.models import Blob, Model, Revision
from app.store.tables.results import JobTally
from probe.contract import ModelSource

IS_CURRENT = (Revision.model_id == Model.id) & (Revision.digest == Model.current_digest)
_SOURCE = TypeAdapter(ModelSource)


def store(session: Session, drafts: Sequence[Draft], owner_id: int | None) -> dict[str, int]:
    """Makes each draft its model's current revision. Returns revision ids by model name."""
    # In name order, so that two jobs never take their row locks in opposite orders.
    ordered = sorted(drafts, key=lambda draft: draft.name)
    revision_ids: dict[str, int] = {}
    for part in in_parts(ordered):
        some = {draft.name: draft for draft in part}
        current = select(Model.name, Revision.digest, Revision.id).join(Revision, IS_CURRENT)
        rows = session.execute(current.where(Model.name.in_(some))).all()
        unchanged = {name for name, digest, _ in rows if digest == some[name].digest}
        if changed := [draft for name, draft in some.items() if name not in unchanged]:
            _make_current(session, changed, owner_id)
            made = session.execute(current.where(Model.name.in_(some.keys() - unchanged))).all()
            rows = [*rows, *made]
        revision_ids |= {name: revision_id for name, _, revision_id in rows}
        _note_senders(session, [draft for draft in part if draft.runs_user_code], revision_ids)
    return revision_ids


def _note_senders(session: Session, drafts: Sequence[Draft], revision_ids: dict[str, int]) -> None:
    sent: dict[tuple[bool, int | None], list[int]] = defaultdict(list)
    for draft in drafts:
        sent[draft.from_admin, draft.sender_id].append(revision_ids[draft.name])
    for (from_admin, sender_id), ids in sent.items():
        # Once an admin has vouched for the files, that stands.
        unvouched = update(Revision).where(Revision.id.in_(ids), ~Revision.from_admin)
        session.connection().execute(unvouched.values(from_admin=from_admin, sender_id=sender_id))


def _make_current(session: Session, drafts: Sequence[Draft], owner_id: int | None) -> None:
    connection = session.connection()
    blobs.put_all(session, [content for draft in drafts for content in [*draft.files.values(), *draft.wheels]])
    model = upsert(session, Model)
    made_current = model.on_conflict_do_update(
        index_elements=[Model.name], set_={"current_digest": model.excluded.current_digest}
    )
    rows = [{"name": draft.name, "current_digest": draft.digest, "owner_id": owner_id} for draft in drafts]
    model_ids = dict(connection.execute(made_current.returning(Model.name, Model.id), rows).all())
    revisions = [
        {
            "model_id": model_ids[draft.name],
            "digest": draft.digest,
            "source": dataclasses.asdict(draft.source),
            "files": draft.file_digests,
            "requirements": draft.requirements,
            "repositories": draft.repositories,
        }
        for draft in drafts
    ]
    connection.execute(upsert(session, Revision).on_conflict_do_nothing(), revisions)


def source_of(revision: Revision) -> ModelSource:
    return _SOURCE.validate_python(revision.source)


def draft_of(session: Session, revision: Revision) -> Draft:
    files = {name: blobs.get(session, digest) for name, digest in revision.files.items()}
    return dataclasses.replace(outline_of(revision), files=files)


def outline_of(revision: Revision) -> Draft:
    """Without its files, which may be large."""
    needs = revision.requirements, revision.repositories
    outline = Draft(revision.model.name, source_of(revision), {}, *needs)
    return dataclasses.replace(outline, from_admin=revision.from_admin, sender_id=revision.sender_id)


def named_with(words: str) -> list[ColumnElement[bool]]:
    return [Model.name.icontains(word, autoescape=True) for word in words.split()]


def find(session: Session, id_or_name: int | str) -> Model:
    column = Model.id if isinstance(id_or_name, int) else Model.name
    model = session.scalar(select(Model).where(column == id_or_name))
    if model is None:
        raise NotFoundError(f"There is no model {id_or_name!r}.")
    return model


def current_revision(session: Session, model: Model) -> Revision:
    return session.scalars(select(Revision).filter_by(model_id=model.id, digest=model.current_digest)).one()


def remove(session: Session, actor: Actor, id_or_name: int | str) -> None:
    """Takes its revisions, results and queued cells with it, and the files and graphs that nothing else uses."""
    model = find(session, id_or_name)
    actor.require_owner(model.owner_id, "remove this model")
    its_blobs = _blobs_held(session, Revision.model_id == model.id)
    session.execute(delete(Model).where(Model.id == model.id))
    for some in in_parts(its_blobs - _blobs_held(session, Revision.model_id != model.id)):
        session.execute(delete(Blob).where(Blob.digest.in_(some)))
    graphs.remove_unused(session)
    # Jobs have lost its cells.
    session.execute(delete(JobTally))


def _blobs_held(session: Session, condition: ColumnElement[bool]) -> set[str]:
    held: set[str] = set()
    for files, requirements in session.execute(select(Revision.files, Revision.requirements).where(condition)):
        held.update(files.values())
        held.update(text.removeprefix("wheel:").partition("/")[0] for text in requirements if text.startswith("wheel:"))
    return held
