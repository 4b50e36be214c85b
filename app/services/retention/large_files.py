"""When an uploaded file goes."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, exists, select
from sqlalchemy.orm import Session

from canitrace.app.services import models, queue
from canitrace.app.store.database import Database
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Batch
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.uploads import Upload, UploadSender

# For the job that an upload was made for.
_GRACE = timedelta(hours=1)


def named_by(session: Session, *conditions: ColumnElement[bool]) -> set[str]:
    stored = session.scalars(select(Revision.outside).where(Revision.outside.is_not(None), *conditions))
    return {digest for each in stored for digest in models.as_outside(each).uploaded.values()}


def prune(database: Database, cutoff: datetime) -> int:
    """Those that nobody has used since then, and that neither a current revision nor a waiting cell needs."""
    used = exists().where(UploadSender.upload_id == Upload.id, UploadSender.used_at >= min(cutoff, now() - _GRACE))
    with database.read() as session:
        old = session.execute(select(Upload.id, Upload.digest).where(~used)).all()
        is_waiting = Revision.id.in_(select(Batch.revision_id).where(queue.UNFINISHED))
        needed = named_by(session, exists().select_from(Model).where(models.IS_CURRENT) | is_waiting) if old else set()
    count = 0
    for upload_id in (upload_id for upload_id, digest in old if digest not in needed):
        with database.write() as session:
            count += session.connection().execute(delete(Upload).where(Upload.id == upload_id, ~used)).rowcount
    return count


def remove_unnamed(session: Session, digests: Collection[str], owner: str) -> None:
    """Of a model that has just been removed. One that someone else has sent too is left to the pruning."""
    of_another = exists().where(UploadSender.upload_id == Upload.id, UploadSender.sender != owner)
    for digest in sorted(set(digests) - named_by(session)) if digests else ():
        session.execute(delete(Upload).where(Upload.digest == digest, ~of_another))
