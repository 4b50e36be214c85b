"""Checks where a script stands in its project, and the files that it has beside those in its archive."""

import posixpath
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from canitrace.app.errors import BadInputError
from canitrace.app.rules import archives, documents
from canitrace.app.rules.outside import Outside
from canitrace.app.rules.projects.layouts import ROOT
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import Actor
from canitrace.app.store import in_place
from canitrace.probe.contract import ModelSource


def script_stem(request: ModelRequest) -> str | None:
    """With its folder. None outside a project."""
    return documents.stem_of(archives.safe_path(request.project.script)) if request.project else None


def placed(request: ModelRequest, source: ModelSource) -> ModelSource:
    if request.project is None:
        return source
    paths = tuple(path if path == ROOT else archives.safe_path(path) for path in request.project.import_paths)
    own = posixpath.dirname(source.entry or "")
    return replace(source, import_paths=paths, working_folder=own if request.project.runs_in_own_folder else "")


def as_imported(source: ModelSource, files: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """The modules by their paths from the folder in which an import finds them."""
    if not source.import_paths:
        return files
    folders = [posixpath.dirname(source.entry or ""), *source.import_paths]
    prefixes = ["" if folder in ("", ROOT) else f"{folder}/" for folder in reversed(folders)]
    modules = [name for name in files if name.endswith(".py") and name != source.entry]
    return {
        name.removeprefix(prefix): files[name] for prefix in prefixes for name in modules if name.startswith(prefix)
    }


def outside_of(request: ModelRequest, actor: Actor) -> Outside:
    folders = sorted(set(map(archives.safe_path, request.project.folders))) if request.project else []
    uploaded = {archives.safe_path(name): digest for name, digest in sorted(request.large_files.items())}
    on_disk = request.on_disk
    if on_disk is None or actor.token_id is not None:
        unsent = sorted(set(map(archives.safe_path, request.unsent)))
        return Outside({}, uploaded, unsent, folders, request.incomplete)
    seen = {name: in_place.look_at(path) for name, path in sorted(on_disk.files.items())}
    for name in (name for name in on_disk.named if seen[name] is None):
        raise BadInputError(f"Cannot include {on_disk.files[name]}: there is no such file or folder.")
    return Outside({name: file for name, file in seen.items() if file}, uploaded, [], folders, on_disk.cut_short)


def names_in(outside: Outside) -> list[str]:
    return [*outside.in_place, *outside.uploaded, *outside.unsent]


def check_no_clashes(files: Mapping[str, bytes], outside: Outside) -> None:
    names = [*files, *names_in(outside)]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise BadInputError(f"{name!r} is given twice: among the archive, `large_files` and `unsent`.")
    archives.check_no_clashes([*names, *(f"{folder}/" for folder in outside.folders)])
