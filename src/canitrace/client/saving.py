"""Writes the files of a job's results into a folder. It replaces nothing, and leaves nothing half written."""

import hashlib
import json
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from canitrace.app.errors import BadInputError, CanitraceError, UnavailableError
from canitrace.app.rules import artifacts
from canitrace.app.rules.all_clear import AllClear, Gap
from canitrace.app.rules.artifacts import ArtifactView
from canitrace.app.services.gate.reports import Report
from canitrace.app.services.results import ResultView
from canitrace.app.services.uploads.receiving import digest_of_file
from canitrace.probe.contract import LeftFile
from canitrace.probe.contract.saved import MANIFEST

Fetch = Callable[[int, LeftFile], Iterable[bytes]]
_PLACE = {"model", "environment", "backend", "scenario", "device"}


@dataclass(frozen=True)
class Saved:
    result: ResultView
    # The program. Its manifest and its examples are beside it.
    path: Path | None = None
    why_not: str | None = None
    was_there: bool = False

    @property
    def warnings(self) -> list[str]:
        return self.result.artifact.warnings if self.result.artifact and self.path else []

    @property
    def was_due(self) -> bool:
        """Whether its verdict and its backend promised a file."""
        result = self.result
        has_one = result.artifact is not None and bool(result.artifact.files)
        return has_one or artifacts.why_no_file(result.backend, result.scenario, result.verdict) is None

    def as_json(self) -> dict[str, object]:
        path = self.path and str(self.path)
        return {"result": self.result.id, "path": path, "why_not": self.why_not, "warnings": self.warnings}


def prepare(folder: Path) -> None:
    """Before anything runs, so that a bad folder costs no time."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise BadInputError(f"--save takes a folder, and {nearest} is a file.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInputError(f"Cannot save in {nearest}: it may not be written to.")


def written_before(folder: Path) -> list[Path]:
    """They are no part of a project that holds the folder, whose other files may be."""
    return [manifest.parent for manifest in folder.glob(f"*-torch-*/model.*{MANIFEST}")]


def save(results: Sequence[ResultView], folder: Path, fetch: Fetch) -> list[Saved]:
    saved, times = [], Counter[str]()
    for result in results:
        view = result.artifact
        if view is None or not view.files:
            reason = artifacts.why_no_file(result.backend, result.scenario, result.verdict)
            saved.append(Saved(result, why_not=view.why_not if view else reason or "The server kept no file."))
            continue
        # Two environments may have one torch, and some disks ignore case.
        times[view.name.lower()] += 1
        number = times[view.name.lower()]
        try:
            saved.append(_save(result, view, _within(folder, view.name + f"-{number}" * (number > 1)), fetch))
        except CanitraceError as error:
            saved.append(Saved(result, why_not=str(error)))
        except OSError as error:
            saved.append(Saved(result, why_not=f"Cannot write in {folder}: {error.strerror}."))
    return saved


def with_gaps(report: Report, saved: Sequence[Saved]) -> Report:
    """All is not well unless each file that was due is there, and every model has one."""
    provided_for = {each.result.model for each in saved if each.path or each.was_due}
    explained = {case.result.model for case in report.cases if case.fails or case.gap}
    gaps = [
        Gap(**each.result.model_dump(include=_PLACE), why=f"No file was saved. {each.why_not}")
        for each in saved
        if not each.path and (each.was_due or each.result.model not in provided_for | explained)
    ]
    answer = AllClear.NOT_KNOWN if gaps and report.answer is AllClear.YES else report.answer
    return replace(report, answer=answer, unsaved=gaps)


def _save(result: ResultView, view: ArtifactView, target: Path, fetch: Fetch) -> Saved:
    program = _within(target, view.files[0].name)
    if os.path.lexists(target):
        if _holds(target, view):
            return Saved(result, program, was_there=True)
        raise BadInputError(f"{target} is there already, with other files. Remove it, or name another folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".canitrace-", dir=target.parent) as temporary:
        (whole := Path(temporary, "whole")).mkdir()
        for file in view.files:
            _write(_within(whole, file.name), file, fetch(result.id, file))
        _within(whole, view.manifest_name).write_bytes(view.manifest_bytes)
        # This fails if something with any content has taken the name meanwhile.
        whole.rename(target)
    return Saved(result, program)


def _holds(folder: Path, view: ArtifactView) -> bool:
    paths = {_within(folder, file.name): file for file in view.files}
    is_whole = all(path.is_file() for path in paths) and _says_the_same(_within(folder, view.manifest_name), view)
    return is_whole and all(digest_of_file(path) == file.sha256 for path, file in paths.items())


def _says_the_same(manifest: Path, view: ArtifactView) -> bool:
    """Another run may have made the same bytes, so only what their holder goes by is compared."""
    try:
        found = json.loads(manifest.read_bytes())
        return all(found[key] == (view.manifest or {})[key] for key in ("warnings", "verdict", "files", "load"))
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _write(path: Path, file: LeftFile, parts: Iterable[bytes]) -> None:
    digest = hashlib.sha256()
    with path.open("xb") as written:
        for part in parts:
            digest.update(part)
            written.write(part)
    if digest.hexdigest() != file.sha256:
        raise UnavailableError(f"What arrived of {file.name} is not the file that was checked.")


def _within(folder: Path, name: str) -> Path:
    """A server gave the name."""
    if name in ("", "..") or Path(name).name != name:
        raise BadInputError(f"{name[:100]!r} is no name for a file.")
    return folder / name
