"""Large files on a server. Each is stored once, and may be named only by those who have sent all of it."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Select, delete, exists, select, update
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, NotFoundError
from canitrace.app.services.tokens import Actor
from canitrace.app.store.database import Database
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.uploads import Upload, UploadPart, UploadSender


class UploadView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    digest: str = Field(description="Its SHA-256.")
    size: int
    used_at: datetime = Field(description="When this token last sent it, or named it in a model.")


def sender_of(actor: Actor) -> str:
    return "" if actor.token_id is None else actor.name


def listed(session: Session, actor: Actor) -> list[UploadView]:
    return list(map(UploadView.model_validate, session.execute(_own(actor).order_by(Upload.id.desc()))))


def find(session: Session, actor: Actor, digest: str) -> UploadView:
    """Someone else's is answered as one that nobody has."""
    row = session.execute(_own(actor).where(Upload.digest == digest)).first()
    if row is None:
        raise NotFoundError(f"This token has uploaded no file {digest}.")
    return UploadView.model_validate(row)


def use(session: Session, actor: Actor, digests: Mapping[str, str]) -> None:
    """Refuses a model's large files unless the actor has sent them all. They are then not pruned for a while."""
    own = dict(session.execute(_own(actor).with_only_columns(Upload.digest, Upload.id).order_by(Upload.id)).all())
    for name in (name for name, digest in digests.items() if digest not in own):
        raise BadInputError(
            f"This token has not uploaded {name[:200]!r}. Send it with PUT /api/v1/files/{digests[name]}."
        )
    theirs = (
        UploadSender.sender == sender_of(actor),
        UploadSender.upload_id.in_({own[each] for each in digests.values()}),
    )
    session.connection().execute(update(UploadSender).where(*theirs).values(used_at=now()))


def give_up(session: Session, actor: Actor, digest: str) -> None:
    """The file goes with its last sender."""
    find(session, actor, digest)
    upload_id = session.scalar(select(Upload.id).where(Upload.digest == digest).with_for_update())
    session.execute(delete(UploadSender).filter_by(upload_id=upload_id, sender=sender_of(actor)))
    session.execute(delete(Upload).where(Upload.id == upload_id, ~exists().where(UploadSender.upload_id == Upload.id)))


def id_of(session: Session, digest: str) -> int | None:
    return session.scalar(select(Upload.id).where(Upload.digest == digest))


def parts(database: Database, upload_id: int) -> Iterator[bytes]:
    """Each is read in a transaction of its own. They end early if the file is removed meanwhile."""
    position = 0
    while True:
        with database.read() as session:
            content = session.scalar(select(UploadPart.content).filter_by(upload_id=upload_id, position=position))
        if content is None:
            return
        yield content
        position += 1


def _own(actor: Actor) -> Select[str | None, int, datetime]:
    sent = select(Upload.digest, Upload.size, UploadSender.used_at).join_from(Upload, UploadSender)
    return sent.where(UploadSender.sender == sender_of(actor), Upload.digest.is_not(None))
