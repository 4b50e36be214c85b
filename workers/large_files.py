"""Large files on their way between the database and a cell. What is fetched stays on this disk for a while."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from canitrace.app.errors import BadInputError, DatabaseUnavailableError, TooLargeError, UnavailableError
from canitrace.app.rules import outside
from canitrace.app.rules.outside import InPlace, Outside
from canitrace.app.services import uploads
from canitrace.app.services.uploads import kept
from canitrace.app.settings import Settings
from canitrace.app.store import in_place
from canitrace.app.store.database import Database
from canitrace.probe.contract import LeftFile
from canitrace.workers.probing.holding import Holding
from canitrace.workers.probing.outside import OutsideFiles
from canitrace.workers.probing.process import StoppedError

_KEPT_SECONDS = 86_400
# A batch may still be reading one that it took this lately.
_IN_USE_SECONDS = 3_600


def gather(
    database: Database, settings: Settings, files: Outside, withheld: bool, should_stop: Callable[[], bool]
) -> OutsideFiles:
    absent = {name: outside.was_not_sent(name) for name in files.unsent}
    if withheld:
        absent |= {name: outside.is_withheld(name) for name in (*files.in_place, *files.uploaded)}
        return OutsideFiles({}, absent, files.folders)
    present, cache = dict(files.in_place), settings.home / "files"
    for name, digest in files.uploaded.items():
        if fetched := _fetch(database, cache / digest, should_stop):
            present[name] = fetched
        else:
            absent[name] = outside.was_removed(name)
    if files.uploaded:
        _evict(cache, settings.max_uploads_mb * 1e6)
    return OutsideFiles(present, absent, files.folders)


def of_result(
    database: Database, settings: Settings, result_id: int, should_stop: Callable[[], bool]
) -> dict[str, Path]:
    """By name, those that it still keeps. They must not be written to."""
    with database.write() as session:
        kept.renew(session, [result_id])
        digests = kept.of_result(session, result_id)
    cache = settings.home / "files"
    fetched = {name: _fetch(database, cache / digest, should_stop) for name, digest in digests.items()}
    _evict(cache, settings.max_uploads_mb * 1e6)
    return {name: Path(file.path) for name, file in fetched.items() if file}


def keep(
    database: Database, settings: Settings, holding: Holding, files: Sequence[LeftFile], should_stop: Callable[[], bool]
) -> str | None:
    """Streams what a cell left into the store. Gives the reason if that could not be done for all of it."""

    def on_part() -> None:
        if should_stop():
            raise StoppedError

    for file in files:
        changed = f"{file.name} was not kept, as it is no longer the file that the cell described."
        if (path := holding.path_of(file)) is None:
            return changed
        try:
            kept.store(database, settings, file, path, on_part)
        except DatabaseUnavailableError:
            raise
        except (TooLargeError, UnavailableError, OSError) as error:
            return f"{file.name} ({file.size / 1e6:,.1f} MB) was not kept. {error}"
        except BadInputError:
            return changed
    return None


def _fetch(database: Database, folder: Path, should_stop: Callable[[], bool]) -> InPlace | None:
    with database.read() as session:
        upload_id = uploads.id_of(session, folder.name)
    if upload_id is None:
        shutil.rmtree(folder, ignore_errors=True)
        return None
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    whole = folder / "content"
    while not whole.exists():
        if should_stop():
            raise StoppedError
        with suppress(Timeout), FileLock(folder / "lock", timeout=0.2):
            if not whole.exists() and not _download(database, upload_id, whole, should_stop):
                return None
    return in_place.look_at(whole)


def _download(database: Database, upload_id: int, whole: Path, should_stop: Callable[[], bool]) -> bool:
    partial, seen = whole.with_name("partial"), hashlib.sha256()
    try:
        with partial.open("wb") as file:
            for part in uploads.parts(database, upload_id):
                if should_stop():
                    raise StoppedError
                seen.update(part)
                file.write(part)
            # Or a power cut could leave a short file under the name of a whole one.
            file.flush()
            os.fsync(file.fileno())
        if is_whole := seen.hexdigest() == whole.parent.name:
            partial.replace(whole)
        return is_whole
    finally:
        partial.unlink(missing_ok=True)


def _evict(cache: Path, room: float) -> None:
    # Another slot may be doing the same.
    with suppress(FileNotFoundError):
        for idle, folder in sorted((time.time() - each.stat().st_mtime, each) for each in cache.iterdir()):
            room -= sum(file.stat().st_size for file in folder.iterdir())
            if idle > (_IN_USE_SECONDS if room < 0 else _KEPT_SECONDS):
                shutil.rmtree(folder, ignore_errors=True)
