"""The part of a project that goes into a repro, which people paste into bug reports."""

import posixpath

from sqlalchemy.orm import Session

from canitrace.app.rules.diagnosis.embedding import MOST_EMBEDDED_BYTES, Project
from canitrace.app.rules.projects.layouts import INSTALLED, ROOT
from canitrace.app.rules.projects.mentions import Mentions
from canitrace.app.services import models
from canitrace.app.services.models import placing
from canitrace.app.store import blobs
from canitrace.app.store.tables.models import Revision
from canitrace.probe.contract.imports import reached

_MOST_READ_BYTES = 10_000_000


def used_by_script(session: Session, revision: Revision) -> tuple[dict[str, bytes], list[str], Project]:
    """The code that it reaches and the files that this spells out; the names of those that were not read."""
    source, outside = models.source_of(revision), models.as_outside(revision.outside)
    entry, told, room = source.entry or "", Mentions(), _MOST_READ_BYTES
    files: dict[str, bytes] = {}
    unread: set[str] = set()

    def read(name: str) -> bytes:
        nonlocal room
        digest, most = revision.files[name], min(room, MOST_EMBEDDED_BYTES)
        content = blobs.get(session, digest) if name == entry else blobs.get_if_small(session, digest, most)
        if content is None:
            unread.add(name)
            return b""
        files[name], room = content, max(room - len(content), 0)
        told.read(name, content)
        return content

    reached(entry, revision.files, source.import_paths, read)
    data = sorted(name for name in revision.files if not name.endswith(".py"))
    # Twice, as a config names further files.
    for name in data * 2:
        if name not in files and name not in unread and (name.startswith(f"{INSTALLED}/") or told.has_name(name)):
            read(name)
    others = placing.names_in(outside)
    unread.update(name for name in others if told.has_name(name))
    has_more = not {*revision.files, *others} <= {*files, *unread, "pyproject.toml"}

    own, stem = posixpath.split(entry.removesuffix(".py"))
    paths = [path for path in source.import_paths if path != (own or ROOT)]
    # As in the cell, where the script has the name of a module that it may import.
    modules = placing.as_imported(source, dict.fromkeys(revision.files, b""))
    is_hiding = any(name == f"{stem}.py" or name.startswith(f"{stem}/") for name in modules)
    paths.insert(len(paths) if is_hiding else 0, own or ROOT)
    folders = list(filter(told.has_every_part, outside.folders))
    return files, sorted(unread), Project(entry, paths, source.working_folder, folders, has_more)
