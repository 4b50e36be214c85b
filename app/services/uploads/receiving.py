"""Takes a large file in, part by part. Nobody can name it until all of it has been seen to have its SHA-256."""

import hashlib
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, NotFoundError, NotSignedInError, TooLargeError, UnavailableError
from canitrace.app.services import tokens, uploads
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, upsert
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.uploads import Upload, UploadPart, UploadSender

PART_BYTES = 4 << 20
# An upload that has had no part for this long lost its web process.
ABANDONED_AFTER = timedelta(hours=1)
_MOST_FOR_A_TOKEN = 10_000
_REMOVED = "The file was removed while it arrived. Send it again."


class Arrival:
    """Close it, however it ends."""

    def __init__(
        self, database: Database, sender: str, digest: str, size: int, admit: Callable[[Session], None]
    ) -> None:
        self._database, self._sender, self._digest, self._size = database, sender, digest, size
        self._hash, self._received, self._parts = hashlib.sha256(), 0, 0
        with database.write() as session:
            admit(session)
            # Its bytes are then needed only as proof that the sender has them.
            self._is_stored = uploads.id_of(session, digest) is not None
            # It counts against the quota from now on.
            self._id = session.scalars(insert(Upload).values(size=size).returning(Upload.id)).one()
            self._note_sender(session, self._id)

    def add(self, part: bytes) -> None:
        self._received += len(part)
        if self._received > self._size:
            raise BadInputError(f"The file is longer than the {self._size:,} bytes that it was said to have.")
        self._hash.update(part)
        with self._database.write() as session:
            alive = update(UploadSender).filter_by(upload_id=self._id).values(used_at=now())
            if not session.connection().execute(alive).rowcount:
                raise UnavailableError(_REMOVED)
            if not self._is_stored:
                session.connection().execute(
                    insert(UploadPart), {"upload_id": self._id, "position": self._parts, "content": part}
                )
        self._parts += 1

    def finish(self) -> None:
        if (self._received, self._hash.hexdigest()) != (self._size, self._digest):
            raise BadInputError(f"What arrived has the SHA-256 {self._hash.hexdigest()}, and not {self._digest}.")
        if not self._is_stored:
            # Someone else may have finished the same file first.
            with suppress(IntegrityError), self._database.write() as session:
                session.connection().execute(update(Upload).filter_by(id=self._id).values(digest=self._digest))
        with self._database.write() as session:
            stored = session.scalar(select(Upload.id).filter_by(digest=self._digest).with_for_update())
            if stored is None:
                raise UnavailableError(_REMOVED)
            self._note_sender(session, stored)

    def close(self) -> None:
        with suppress(UnavailableError), self._database.write() as session:
            session.execute(delete(Upload).where(Upload.id == self._id, Upload.digest.is_(None)))

    def _note_sender(self, session: Session, upload_id: int) -> None:
        row = upsert(session, UploadSender).values(upload_id=upload_id, sender=self._sender, used_at=now())
        session.execute(row.on_conflict_do_update(index_elements=["upload_id", "sender"], set_={"used_at": now()}))


def arrival_from(database: Database, settings: Settings, actor: Actor, digest: str, size: int) -> Arrival:
    return Arrival(
        database, uploads.sender_of(actor), digest, size, lambda session: _admit(session, settings, actor, digest, size)
    )


def digest_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


def store_file(database: Database, settings: Settings, actor: Actor, path: Path) -> str:
    """For a command that opens the database itself, and whose workers are elsewhere."""
    digest = digest_of_file(path)
    with suppress(NotFoundError), database.read() as session:
        return uploads.find(session, actor, digest).digest
    arrival = arrival_from(database, settings, actor, digest, path.stat().st_size)
    with closing(arrival), path.open("rb") as file:
        while part := file.read(PART_BYTES):
            arrival.add(part)
        arrival.finish()
    return digest


def check_size(settings: Settings, size: int) -> None:
    if size > settings.max_file_mb * 1e6:
        raise TooLargeError(f"The file is over the limit of {settings.max_file_mb:,g} MB (CANITRACE_MAX_FILE_MB).")


def _admit(session: Session, settings: Settings, actor: Actor, digest: str, size: int) -> None:
    check_size(settings, size)
    if actor.token_id is not None and not tokens.hold(session, actor.token_id):
        raise NotSignedInError("This token has been revoked.")
    theirs = select(UploadSender.upload_id).filter_by(sender=uploads.sender_of(actor))
    idle = theirs.where(UploadSender.used_at < now() - ABANDONED_AFTER)
    session.execute(delete(Upload).where(Upload.digest.is_(None), Upload.id.in_(idle)))
    others = Upload.id.in_(theirs), Upload.digest.is_distinct_from(digest)
    count, held = session.execute(select(func.count(), func.coalesce(func.sum(Upload.size), 0)).where(*others)).one()
    if int(held) + size > settings.max_uploads_mb * 1e6 or count >= _MOST_FOR_A_TOKEN:
        raise TooLargeError(
            f"This token holds {int(held) / 1e6:,.0f} MB in {count:,} files, and may hold "
            f"{settings.max_uploads_mb:,g} MB (CANITRACE_MAX_UPLOADS_MB) in {_MOST_FOR_A_TOKEN:,}. "
            "Remove a model, or a file with DELETE /api/v1/files/SHA256."
        )
