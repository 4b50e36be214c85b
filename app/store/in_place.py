"""Large files of this machine's own commands stay where they are. Only a stamp of each is stored."""

from pathlib import Path

from canitrace.app.rules.outside import InPlace


def look_at(path: Path) -> InPlace | None:
    """None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return InPlace(str(path), status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}")


def is_unchanged(file: InPlace) -> bool:
    return look_at(Path(file.path)) == file
