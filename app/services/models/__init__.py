"""Models and their revisions, and whose they are."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Row, bindparam, select, update
from sqlalchemy.orm import Mapped, Session

from canitrace.app.errors import BadInputError, NotFoundError, RemovedError
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.outside import Outside
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.requests import prefixed
from canitrace.app.services.tokens import Actor
from canitrace.app.store import blobs, locks
from canitrace.app.store.database import upsert
from canitrace.app.store.in_place import is_unchanged
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.tokens import Token
from canitrace.probe.contract import ModelKind, ModelSource

IS_CURRENT = (Revision.model_id == Model.id) & (Revision.digest == Model.current_digest)
IS_AS_WRITTEN = Revision.source["as_written"].as_boolean()
IS_SAVED = Revision.source["kind"].as_string() == ModelKind.SAVED.value
_SOURCE = TypeAdapter(ModelSource)
_OUTSIDE = TypeAdapter(Outside)
_STANDING = (Model.id, Model.name, Model.current_digest, Model.owner_id, Model.shared)


def store(session: Session, drafts: Sequence[Draft], actor: Actor) -> dict[str, int]:
    """Makes each new draft its model's current revision. Returns revision ids by model name, and holds them."""
    revision_ids = {draft.name: draft.revision_id for draft in drafts if draft.revision_id is not None}
    present = locks.hold_models(session, revision_ids.values())
    for name, revision_id in revision_ids.items():
        if revision_id not in present:
            raise RemovedError(f"The model {name!r} has just been removed.")
    # In name order, so that two jobs never take their row locks in opposite orders.
    sent = sorted((draft for draft in drafts if draft.revision_id is None), key=lambda draft: draft.name)
    for part in in_parts(sent):
        some = {draft.name: draft for draft in part}
        current = select(Model.name, Revision.digest, Revision.id).join(Revision, IS_CURRENT)
        rows = session.execute(current.where(Model.name.in_(some))).all()
        unchanged = {name: revision_id for name, digest, revision_id in rows if digest == some[name].digest}
        present = locks.hold_models(session, unchanged.values())
        revision_ids |= {name: revision_id for name, revision_id in unchanged.items() if revision_id in present}
        if changed := {name: draft for name, draft in some.items() if name not in revision_ids}:
            _make_current(session, changed, actor)
            made = session.execute(current.where(Model.name.in_(changed)))
            revision_ids |= {name: revision_id for name, _, revision_id in made}
        _note_senders(session, [draft for draft in part if draft.runs_user_code], revision_ids)
    # Those of an unchanged model too, so that sending it again mends a store that has lost one.
    blobs.put_all(session, [content for draft in sent for content in [*draft.files.values(), *draft.wheels]])
    return revision_ids


def why_refused(session: Session, actor: Actor, draft: Draft) -> str | None:
    """Why storing the draft would replace a model that is not the actor's, if it would."""
    if actor.is_admin or draft.revision_id is not None or prefixed(draft.name):
        return None
    row = session.execute(select(*_STANDING).where(Model.name == draft.name)).first()
    return _why_not_replaced(session, actor, row, draft) if row else None


def is_own(actor: Actor, token_id: Mapped[int | None]) -> ColumnElement[bool]:
    """Whether a column names the actor's token, or one that had its name before it, as a token is renewed so."""
    if actor.token_id is None:
        return token_id.is_(None)
    return token_id.is_not(None) & token_id.in_(select(Token.id).where(Token.name == actor.name))


def owns(session: Session, actor: Actor, model_id: int) -> bool:
    return bool(session.scalar(select(~Model.shared & is_own(actor, Model.owner_id)).where(Model.id == model_id)))


def owner_name(session: Session, owner_id: int | None) -> str | None:
    return session.scalar(select(Token.name).where(Token.id == owner_id))


def _why_not_replaced(session: Session, actor: Actor, row: Row[*tuple[Any, ...]], draft: Draft) -> str | None:
    if row.current_digest == draft.digest or actor.is_admin or (row.shared and _is_shared(draft)):
        return None
    if owns(session, actor, row.id):
        return None
    whose = "is built in" if row.shared else f"belongs to {owner_name(session, row.owner_id) or 'an admin'}"
    return (
        f"Another model is named {draft.name!r}, and {whose}. Give yours a name of its own, such as "
        f"{f'{actor.name}-{draft.name}'[:200]!r}: in the form's Name field, with --name, or as `name` in JSON."
    )


def _is_shared(draft: Draft) -> bool:
    return draft.built_in or bool(prefixed(draft.name))


def _note_senders(session: Session, drafts: Sequence[Draft], revision_ids: dict[str, int]) -> None:
    sent: dict[tuple[bool, int | None], list[int]] = defaultdict(list)
    for draft in drafts:
        sent[draft.from_admin, draft.sender_id].append(revision_ids[draft.name])
    for (from_admin, sender_id), ids in sent.items():
        # Once an admin has vouched for the files, that stands.
        unvouched = update(Revision).where(Revision.id.in_(ids), ~Revision.from_admin)
        session.connection().execute(unvouched.values(from_admin=from_admin, sender_id=sender_id))


def _make_current(session: Session, drafts: dict[str, Draft], actor: Actor) -> None:
    connection = session.connection()
    # A row that is already there is locked and left as it is, to be judged as it stands.
    locking = upsert(session, Model).on_conflict_do_update(
        index_elements=[Model.name], set_={"current_digest": Model.current_digest}
    )
    new = [
        {"name": name, "current_digest": draft.digest, "shared": shared, "owner_id": None if shared else actor.token_id}
        for name, draft in drafts.items()
        for shared in [_is_shared(draft)]
    ]
    rows = {row.name: row for row in connection.execute(locking.returning(*_STANDING), new)}
    replaced = [row for name, row in rows.items() if row.current_digest != drafts[name].digest]
    for row in replaced:
        if refusal := _why_not_replaced(session, actor, row, drafts[row.name]):
            raise BadInputError(refusal)
    if moves := [{"which": row.id, "current_digest": drafts[row.name].digest} for row in replaced]:
        connection.execute(update(Model).where(Model.id == bindparam("which")), moves)
    revisions = [
        {
            "model_id": rows[name].id,
            "digest": draft.digest,
            "source": dataclasses.asdict(draft.source),
            "files": draft.file_digests,
            "requirements": draft.requirements,
            "repositories": draft.repositories,
            "author": actor.name,
            "outside": dataclasses.asdict(draft.outside) if draft.outside else None,
        }
        for name, draft in drafts.items()
    ]
    connection.execute(upsert(session, Revision).on_conflict_do_nothing(), revisions)


def source_of(revision: Revision) -> ModelSource:
    return _SOURCE.validate_python(revision.source)


def as_outside(stored: dict[str, Any] | None) -> Outside:
    return _OUTSIDE.validate_python(stored or {})


def outdated(session: Session, which: ColumnElement[bool]) -> list[int]:
    """The revisions of which a file that is read in place has changed, or is not on this machine."""
    rows = session.execute(select(Revision.id, Revision.outside).where(Revision.outside.is_not(None), which))
    return [row.id for row in rows if not all(map(is_unchanged, as_outside(row.outside).in_place.values()))]


def draft_of(session: Session, revision: Revision) -> Draft:
    files = {name: blobs.get(session, digest) for name, digest in revision.files.items()}
    return dataclasses.replace(outline_of(revision), files=files, outside=as_outside(revision.outside))


def outline_of(revision: Revision) -> Draft:
    """Without its files, which may be large."""
    needs = revision.requirements, revision.repositories
    outline = Draft(
        revision.model.name, source_of(revision), {}, *needs, revision_id=revision.id, stored_digest=revision.digest
    )
    return dataclasses.replace(outline, from_admin=revision.from_admin, sender_id=revision.sender_id)


def named_with(words: str) -> list[ColumnElement[bool]]:
    return [Model.name.icontains(word, autoescape=True) for word in words.split()]


def find(session: Session, id_or_name: int | str, lock: bool = False) -> Model:
    query = select(Model).where((Model.id if isinstance(id_or_name, int) else Model.name) == id_or_name)
    model = session.scalar(query.with_for_update() if lock else query)
    if model is None:
        raise NotFoundError(f"There is no model {id_or_name!r}.")
    return model


def current_revision(session: Session, model: Model) -> Revision:
    return session.scalars(select(Revision).filter_by(model_id=model.id, digest=model.current_digest)).one()
