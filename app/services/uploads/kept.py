"""The files that results keep. They are stored as uploads are, under a sender that is no token."""

from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, Select, delete, exists, select, update
from sqlalchemy.orm import Session

from canitrace.app.errors import TooLargeError
from canitrace.app.services.uploads.receiving import ABANDONED_AFTER, PART_BYTES, Arrival, check_size
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, upsert
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.results import Result, ResultFile
from canitrace.app.store.tables.uploads import Upload, UploadSender
from canitrace.probe.contract import LeftFile

# No token's name begins with a space.
_KEEPER = " results"
_IS_OURS = UploadSender.sender == _KEEPER
# Whoever asked for a file may not have fetched it yet.
_GRACE = timedelta(hours=1)
# For a query with Result: none of its files has gone.
ALL_KEPT = ~exists().where(ResultFile.result_id == Result.id, ResultFile.upload_id.is_(None))


def is_kept(name: str) -> ColumnElement[bool]:
    """For a query with Result."""
    return exists().where(ResultFile.result_id == Result.id, ResultFile.name == name, ResultFile.upload_id.is_not(None))


def store(database: Database, settings: Settings, file: LeftFile, path: Path, on_part: Callable[[], None]) -> None:
    """Raises BadInputError if it is over a limit, or if its bytes are not those that `file` describes."""
    check_size(settings, file.size)
    arrival = Arrival(database, _KEEPER, file.sha256, file.size, lambda session: _make_room(session, settings, file))
    with closing(arrival), path.open("rb") as content:
        while part := content.read(PART_BYTES):
            on_part()
            arrival.add(part)
        arrival.finish()


def attach(session: Session, result_id: int, files: Iterable[LeftFile]) -> None:
    """Each takes the place of one of its name. One that has gone since it was stored is noted as gone."""
    for file in files:
        stored = select(Upload.id).filter_by(digest=file.sha256).with_for_update(read=True, key_share=True)
        upload_id = session.scalar(stored)
        row = upsert(session, ResultFile).values(result_id=result_id, name=file.name, upload_id=upload_id)
        session.execute(row.on_conflict_do_update(index_elements=["result_id", "name"], set_={"upload_id": upload_id}))


def of_result(session: Session, result_id: int) -> dict[str, str]:
    """By name, the SHA-256 of each that is still there."""
    return of_results(session, [result_id]).get(result_id, {})


def of_results(session: Session, result_ids: Collection[int]) -> dict[int, dict[str, str]]:
    rows = select(ResultFile.result_id, ResultFile.name, Upload.digest).join(Upload)
    found: dict[int, dict[str, str]] = {}
    for result_id, name, digest in session.execute(rows.where(ResultFile.result_id.in_(result_ids))):
        found.setdefault(result_id, {})[name] = str(digest)
    return found


def renew(session: Session, result_ids: Collection[int] | Select[int | None]) -> None:
    """Their files count as just used."""
    theirs = UploadSender.upload_id.in_(select(ResultFile.upload_id).where(ResultFile.result_id.in_(result_ids)))
    session.connection().execute(update(UploadSender).where(_IS_OURS, theirs).values(used_at=now()))


def held_by(session: Session, *conditions: ColumnElement[bool]) -> set[int | None]:
    """Of the results that are about to be deleted, for `let_go_unheld`."""
    return set(session.scalars(select(ResultFile.upload_id).join(Result).where(*conditions)))


def let_go_unheld(session: Session, upload_ids: Collection[int | None]) -> None:
    for upload_id in sorted(filter(None, upload_ids)):
        if not session.scalar(select(exists().where(ResultFile.upload_id == upload_id))):
            _let_go(session, upload_id)


def prune(database: Database, cutoff: datetime) -> int:
    unused = select(UploadSender.upload_id).where(_IS_OURS, UploadSender.used_at < min(cutoff, now() - _GRACE))
    with database.read() as session:
        old = session.scalars(unused).all()
    for upload_id in old:
        with database.write() as session:
            if session.scalar(unused.where(UploadSender.upload_id == upload_id).with_for_update()):
                _let_go(session, upload_id)
    return len(old)


def _make_room(session: Session, settings: Settings, file: LeftFile) -> None:
    """Also ends the retention of others, as only `serve` prunes by itself."""
    others = select(Upload.id, Upload.digest, Upload.size, UploadSender.used_at).join_from(Upload, UploadSender)
    others = others.where(_IS_OURS, Upload.digest.is_distinct_from(file.sha256)).order_by(UploadSender.used_at)
    rows = session.execute(others).all()
    excess = sum(row.size for row in rows) + file.size - settings.max_kept_mb * 1e6
    for upload_id, digest, size, used_at in rows:
        idle = now() - used_at
        is_old = 0 < settings.retention_days < idle / timedelta(days=1)
        if idle > ABANDONED_AFTER if digest is None else idle > _GRACE and (is_old or excess > 0):
            _let_go(session, upload_id)
            excess -= size
    if excess > 0:
        raise TooLargeError(
            f"With those of the last hour, the files that results keep would pass {settings.max_kept_mb:,g} MB "
            "(CANITRACE_MAX_KEPT_MB)."
        )


def _let_go(session: Session, upload_id: int) -> None:
    """Its bytes stay if a token has sent them too."""
    session.execute(select(Upload.id).filter_by(id=upload_id).with_for_update())
    session.connection().execute(update(ResultFile).filter_by(upload_id=upload_id).values(upload_id=None))
    session.execute(delete(UploadSender).filter_by(upload_id=upload_id, sender=_KEEPER))
    session.execute(delete(Upload).where(Upload.id == upload_id, ~exists().where(UploadSender.upload_id == Upload.id)))
