"""A saved program as a model: the files that go with it, and the check that they are those of its manifest."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import archives, manifests
from canitrace.app.rules.outside import SMALL_BYTES, Outside
from canitrace.app.services.models import placing
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.projects import absolute, read_file
from canitrace.app.services.projects.bundles import Bundle
from canitrace.app.services.tokens import Actor
from canitrace.app.services.uploads.receiving import digest_of_file
from canitrace.app.store.blobs import digest_of
from canitrace.probe.contract import ModelKind, ModelSource
from canitrace.probe.contract.saved import INPUTS, MANIFEST, OTHER_CALLS, OUTPUTS, external_data

_MOST_PACKED_BYTES = 8_000_000


def name_of(path: Path) -> str:
    """Every file that --save writes is called `model`, and its folder says which it is."""
    path = absolute(path)
    return f"{path.parent.name[:150]}/{path.name}" if path.stem == "model" and path.parent.name else path.name


def bundle_of(path: Path, inputs: Path | None, packs_up_to: int | None) -> Bundle:
    """With `packs_up_to` bytes, nothing is left on this disk."""
    if not os.access(path, os.R_OK) or not path.is_file():
        raise BadInputError(f"Cannot read {path}.")
    files = {path.name: path} | {name: path.parent / name for name in _external_data(path)}
    if manifest := _manifest_beside(path):
        listed = manifests.parse(read_file(manifest), str(manifest)).needed(with_examples=not inputs)
        files |= {name: path.parent / name for name in listed if (path.parent / name).is_file()}
        files[path.name + MANIFEST] = manifest
    if inputs:
        if not inputs.is_file():
            raise BadInputError(f"There is no file {inputs} for --inputs.")
        if files.setdefault(inputs.name, inputs) != inputs or inputs.name == path.name:
            raise BadInputError(f"--inputs names {inputs}, and one of the program's own files has that name.")
    bundle, room = Bundle(), packs_up_to or _MOST_PACKED_BYTES
    for name, file in sorted(files.items(), key=lambda item: not item[0].endswith(MANIFEST)):
        size = file.stat().st_size
        if size <= room and (packs_up_to or size <= SMALL_BYTES):
            bundle.packed[name], room = read_file(file), room - size
        elif packs_up_to:
            raise TooLargeError(f"{path} is too large to be part of a sweep. Check it once, and use `stored_models`.")
        else:
            bundle.in_place[name] = absolute(file)
            bundle.named.append(name)
    return bundle


def _external_data(path: Path) -> Iterator[str]:
    """Only what is within its folder, links and all, as the file itself gives the names. The probe tells of others."""
    for name in external_data(path) if path.suffix.lower() == ".onnx" else ():
        with suppress(BadInputError):
            file = path.parent / (safe := archives.safe_path(name))
            # A download cache keeps the model and its data as links into one folder.
            homes = (path.parent.resolve(), path.resolve().parent)
            if file.is_file() and any(map(file.resolve().is_relative_to, homes)):
                yield safe


def _manifest_beside(path: Path) -> Path | None:
    """By its name or, for a program that has been renamed, by its hash."""
    if (named := path.with_name(path.name + MANIFEST)).is_file():
        return named
    for other in sorted(path.parent.glob(f"*{MANIFEST}")):
        with suppress(BadInputError):
            program = manifests.parse(read_file(other), other.name).files[0]
            if program.size == path.stat().st_size and program.sha256 == digest_of_file(path):
                return other
    return None


def program_in(names: list[str], archive: str) -> str:
    found = [name for name in names if name.lower().endswith(manifests.SUFFIXES)]
    if len(found) != 1:
        raise BadInputError(f"{archive} holds {len(found)} files that end in .pt2, .pt or .onnx, and must hold one.")
    return found[0]


def draft(name: str, request: ModelRequest, files: Mapping[str, bytes], actor: Actor) -> Draft:
    outside = placing.outside_of(request, actor)
    files = {path: content for path, content in files.items() if not path.endswith(".whl")}
    placing.check_no_clashes(files, outside)
    entry, inputs = archives.safe_path(request.program or ""), request.inputs and archives.safe_path(request.inputs)
    present = {*files, *outside.in_place, *outside.uploaded}
    for field, path in (("program", entry), ("inputs", inputs)):
        if path and path not in present:
            raise BadInputError(f"`{field}` names {path!r}, which is in neither `archive` nor `large_files`.")
    listed: set[str] = set()
    if entry + MANIFEST in present:
        if entry + MANIFEST not in files:
            raise BadInputError(f"{entry + MANIFEST} belongs in `archive`.")
        listed = _checked_files(entry, files, outside, with_examples=not inputs)
    source = ModelSource(
        ModelKind.SAVED,
        entry,
        inputs=inputs or None,
        has_examples=INPUTS in listed,
        has_reference={INPUTS, OUTPUTS, OTHER_CALLS} <= listed,
    )
    return Draft(name, source, dict(files), outside=outside)


def _checked_files(entry: str, files: Mapping[str, bytes], outside: Outside, with_examples: bool) -> set[str]:
    name = entry + MANIFEST
    manifest = manifests.parse(files[name], name)
    needed = manifest.needed(with_examples)
    listed = {posixpath.join(posixpath.dirname(entry), path): file for path, file in needed.items()}
    listed = {entry: manifest.files[0], **listed}
    found: dict[str, tuple[str, int | None]] = {}
    for path in listed:
        if path in files:
            found[path] = digest_of(files[path]), len(files[path])
        elif file := outside.in_place.get(path):
            found[path] = digest_of_file(Path(file.path)), file.size
        elif path in outside.uploaded:
            found[path] = outside.uploaded[path], None
    manifests.check(name, listed, found)
    return set(needed)
