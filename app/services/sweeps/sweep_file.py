"""Reads sweeps from a TOML file. Paths in it are relative to the file."""

import os
from pathlib import Path
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.rules import invalid_fields
from canitrace.app.rules.hub import is_hub_url
from canitrace.app.rules.saved_text import parse_toml
from canitrace.app.rules.text import one_line
from canitrace.app.services.models.arguments import ModelOptions, model_requests
from canitrace.app.services.models.requests import prefixed
from canitrace.app.services.projects import read_file
from canitrace.app.services.sweeps.requests import SweepRequest
from canitrace.app.settings import Settings


def read_sweeps(path: Path, settings: Settings) -> list[SweepRequest]:
    document = parse_toml(read_file(path), str(path))
    tables = document.pop("sweep", None)
    for key in document:
        raise BadInputError(f"{path}: `{key[:100]}` is not known here. Each sweep starts with the line [[sweep]].")
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadInputError(f"{path} holds no list of sweeps. Each starts with the line [[sweep]], in two brackets.")
    return [_sweep(path, number, table, settings) for number, table in enumerate(tables, 1)]


def _sweep(path: Path, number: int, table: dict[str, Any], settings: Settings) -> SweepRequest:
    name, job = table.get("name"), table.get("job")
    where = f"{path}, sweep {number}" + (f" ({one_line(name, 100)})" if isinstance(name, str) else "")
    if isinstance(job, dict):
        if isinstance(models := job.get("models"), list):
            try:
                job["models"] = [_model(each, path.parent, settings) for each in models]
            except BadInputError as error:
                raise BadInputError(f"{where}: job.models: {error}") from error
        if isinstance(specs := job.get("environments"), list):
            job["environments"] = [_environment(each, path.parent, where) for each in specs]
    with invalid_fields.refused(invalid_fields.naming(invalid_fields.dotted), where):
        return SweepRequest.model_validate(table)


def _model(entry: Any, folder: Path, settings: Settings) -> Any:
    """A string is a MODEL of the command line. A table has the fields of a model in REST.

    In a table, `file` may stand for the script or the config.
    """
    if isinstance(entry, dict) and isinstance(file := entry.get("file"), str):
        given = {name: value for name, value in entry.items() if name != "file"}
        return _model(file, folder, settings).model_dump(exclude_defaults=True) | given
    if not isinstance(entry, str):
        return entry
    named = prefixed(entry) or entry.startswith("~") or is_hub_url(entry)
    options = ModelOptions(packs_large_files=True)
    return model_requests([entry if named else str(folder / entry)], options, settings)[0].with_on_disk(None)


def _environment(entry: Any, folder: Path, where: str) -> Any:
    if isinstance(entry, float):
        raise BadInputError(f'{where}: job.environments: put versions in quotes, as "2.10" is not the number 2.1.')
    is_path = isinstance(entry, str) and "/" in entry and "://" not in entry and not entry.startswith("~")
    return os.path.normpath(folder.absolute() / entry) if is_path else entry
