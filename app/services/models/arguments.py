"""Turns MODEL arguments into requests, with the files that a script on this disk needs."""

import base64
import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import archives, documents, scripts
from canitrace.app.rules.configs import default_name, parse_config
from canitrace.app.rules.hub import is_hub_url
from canitrace.app.rules.saved_text import decode
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.services.models.requests import FOR_SCRIPTS_AS_WRITTEN, ModelRequest, prefixed
from canitrace.app.services.validation import parse
from canitrace.app.settings import Settings

FORMS = "file.py, file.ipynb, file.md, config.json or its folder, arch:NAME, hub:ID or suite:NAME"


@dataclass(frozen=True)
class ModelOptions:
    name: str | None = None
    head: str | None = None
    real_weights: bool = False
    remote_code: bool = False
    requirements: Sequence[str] = ()
    includes: Sequence[Path] = ()
    # For those of the models that are run as written.
    max_calls: int | None = None


def model_requests(arguments: Sequence[str], options: ModelOptions, settings: Settings) -> list[ModelRequest]:
    if options.name and len(arguments) > 1:
        raise BadInputError("--name goes with one model only.")
    wheels = {Path(text).name: read_file(Path(text)) for text in options.requirements if text.endswith(".whl")}
    shared = {
        "head": options.head,
        "real_weights": options.real_weights,
        "remote_code": options.remote_code,
        "requirements": [Path(text).name if text.endswith(".whl") else text for text in options.requirements],
    }
    requests = []
    for argument in arguments:
        fields, files = _source(argument, options, settings)
        archive = base64.b64encode(archives.pack(files | wheels)).decode() if files or wheels else None
        name = options.name or fields.pop("name", None)
        requests.append(parse(ModelRequest, **{**fields, **shared, "name": name, "archive": archive}))
    if options.max_calls is not None and all(request.max_calls is None for request in requests):
        raise BadInputError(f"--max-calls {FOR_SCRIPTS_AS_WRITTEN}, and none of these models is such a file.")
    return requests


def _source(argument: str, options: ModelOptions, settings: Settings) -> tuple[dict[str, Any], dict[str, bytes]]:
    if named := prefixed(argument):
        return named, {}
    if is_hub_url(argument):
        return {"hub": argument}, {}
    path = Path(os.path.expanduser(argument))  # noqa: PTH111 (Path's raises on ~nobody)
    if path.is_dir():
        path = path / "config.json"
        if not path.is_file():
            raise BadInputError(f"The folder {argument} holds no config.json. For a project, name its script.")
    if not path.exists():
        raise BadInputError(f"There is no file {argument}. A model is {FORMS}.")
    if path.suffix.lower() not in (*documents.SUFFIXES, ".json"):
        raise BadInputError(f"{argument} is neither a script nor a .json config. A model is {FORMS}.")
    content = read_file(path)
    if path.suffix.lower() == ".json":
        config = parse_config(content, str(path))
        return {"name": default_name(path.parent.resolve() / path.name) or config["model_type"], "config": config}, {}
    kind = documents.SUFFIXES[path.suffix.lower()]
    is_python = kind is documents.Format.PYTHON
    text = (scripts.decode_script if is_python else decode)(content, str(path))
    code = documents.as_script(text, str(path), None if is_python else kind).text
    files = project_files(path, options.includes, int(settings.max_local_mb * 1e6), code)
    fields: dict[str, Any] = {"name": path.stem, "script": text} | ({} if is_python else {"format": kind})
    if options.max_calls is not None and is_as_written(code, str(path), files):
        fields["max_calls"] = options.max_calls
    return fields, files


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


def project_files(script: Path, includes: Sequence[Path], max_bytes: int, code: str | None = None) -> dict[str, bytes]:
    """By path relative to the script. An include from elsewhere is placed beside it.

    `code` is the Python of a notebook or of Markdown.
    """
    folder = Path(os.path.normpath(script.absolute())).parent
    files: dict[str, bytes] = {}
    looked_up = _imports(script.name, read_file(script)) if code is None else scripts.imports_in(code)
    unread = [found for module in looked_up for found in _module_files(folder, module)]
    for given in includes:
        if not given.exists():
            raise BadInputError(f"Cannot include {given}: there is no such file or folder.")
        path = Path(os.path.normpath(given.absolute()))
        unread += _files_under(path, folder if path.is_relative_to(folder) else path.parent)
    while unread:
        path, name = unread.pop()
        if name in files or name == script.name:
            continue
        max_bytes -= path.stat().st_size
        if max_bytes < 0 or len(files) >= archives.MAX_FILES:
            raise TooLargeError(
                f"The files that {script.name} needs are too many or too large, at {name} (CANITRACE_MAX_REQUEST_MB)."
            )
        files[name] = read_file(path)
        for module in _imports(name, files[name]) - looked_up:
            looked_up.add(module)
            unread += _module_files(folder, module)
    return files


def _imports(name: str, content: bytes) -> set[str]:
    # A module that cannot be read fails when it is imported, if it ever is, and is then reported with its line.
    with contextlib.suppress(BadInputError):
        if name.endswith(".py"):
            text = scripts.normalise_script(scripts.decode_script(content, name))
            return scripts.imports_in(text)
    return set()


def _module_files(folder: Path, module: str) -> Iterator[tuple[Path, str]]:
    package, single = folder / module, folder / f"{module}.py"
    if (package / "__init__.py").is_file():
        yield from _files_under(package, folder)
    elif single.is_file():
        yield single, single.name
    # A clone of a library that happens to lie beside the script is not what it imports.
    elif package.is_dir() and not any((package / mark).exists() for mark in ("setup.py", "pyproject.toml")):
        yield from (found for found in _files_under(package, folder) if found[1].endswith(".py"))


def _files_under(path: Path, root: Path) -> Iterator[tuple[Path, str]]:
    if path.is_file():
        yield path, path.relative_to(root).as_posix()
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [
            name for name in subfolders if name[0] != "." and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        for file in (Path(folder, name) for name in names if name[0] != "."):
            relative = file.relative_to(root).as_posix()
            if file.is_file() and not archives.is_litter(relative):
                yield file, relative
