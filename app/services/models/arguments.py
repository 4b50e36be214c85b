"""Turns MODEL arguments into requests, with the files that a script on this disk needs."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.libraries import NAMED
from canitrace.app.rules import archives, documents, manifests, scripts
from canitrace.app.rules.configs import default_name, parse_config
from canitrace.app.rules.hub import is_hub_url
from canitrace.app.rules.projects.dependencies import not_overridden
from canitrace.app.rules.saved_text import decode
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.services.models import placing, saved
from canitrace.app.services.models.carried import OnDisk
from canitrace.app.services.models.requests import FOR_SCRIPTS_AS_WRITTEN, ModelRequest, prefixed
from canitrace.app.services.projects import read_file
from canitrace.app.services.projects.bundles import Bundle, Bundler
from canitrace.app.services.validation import parse
from canitrace.app.settings import Settings
from canitrace.probe.contract import ModelKind, ModelSource
from canitrace.probe.contract.saved import MANIFEST

_BY_NAME = ", ".join(f"{prefix}:NAME" for prefix in ("arch", *NAMED))
_FILES = "file.py, file.ipynb, file.md, config.json or its folder, a saved .pt2, .pt or .onnx"
FORMS = f"{_FILES}, {_BY_NAME}, hub:ID or suite:NAME"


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
    # For those that are saved programs.
    inputs: Path | None = None
    # What the command itself writes, which is no file of any model's.
    outputs: Sequence[Path] = ()
    # For a request that is stored as JSON, and so can point at nothing on this disk.
    packs_large_files: bool = False


def model_requests(arguments: Sequence[str], options: ModelOptions, settings: Settings) -> list[ModelRequest]:
    if options.name and len(arguments) > 1:
        raise BadInputError("--name goes with one model only.")
    bundler = _bundler(options, settings)
    requests = [_request(*_source(argument, options, bundler, settings), options) for argument in arguments]
    if options.max_calls is not None and all(request.max_calls is None for request in requests):
        raise BadInputError(f"--max-calls {FOR_SCRIPTS_AS_WRITTEN}, and none of these models is such a file.")
    if options.inputs and all(request.program is None for request in requests):
        raise BadInputError("--inputs is only for a saved .pt2, .pt or .onnx, and none of these models is one.")
    return requests


def script_request(
    name: str,
    text: str,
    files: Mapping[str, Path],
    options: ModelOptions,
    settings: Settings,
    around: Path | None = None,
) -> ModelRequest:
    """For a script that is no file, with `files` beside it. With `around`, it is in the project around that folder."""
    bundle = _bundler(options, settings).of_text("canitrace_model.py", text, files, around)
    return _request({"name": name, "script": text, "format": documents.Format.PYTHON}, bundle, options)


def _bundler(options: ModelOptions, settings: Settings) -> Bundler:
    outputs = [*options.outputs, settings.home, settings.environments_folder]
    return Bundler(options.includes, outputs, int(settings.max_local_mb * 1e6), options.packs_large_files)


def _request(fields: dict[str, Any], bundle: Bundle, options: ModelOptions) -> ModelRequest:
    wheels = {Path(text).name: read_file(Path(text)) for text in options.requirements if text.endswith(".whl")}
    asked = [Path(text).name if text.endswith(".whl") else text for text in options.requirements]
    files = bundle.packed | wheels
    shared = {
        "name": options.name or fields.get("name"),
        "head": options.head,
        "real_weights": options.real_weights,
        "remote_code": options.remote_code,
        "requirements": [*not_overridden(bundle.requirements, asked), *asked],
        "archive": base64.b64encode(archives.pack(files)).decode() if files else None,
        "project": bundle.place and {**vars(bundle.place), "folders": bundle.folders},
        "unsent": [*bundle.named, *bundle.unsent],
        "incomplete": bundle.cut_short or bool(bundle.large_unsent),
    }
    request = parse(ModelRequest, **fields | shared)
    if not bundle.in_place:
        return request
    return request.with_on_disk(OnDisk(bundle.in_place, (*bundle.named,), (*bundle.large_unsent,), bundle.cut_short))


def _source(
    argument: str, options: ModelOptions, bundler: Bundler, settings: Settings
) -> tuple[dict[str, Any], Bundle]:
    if named := prefixed(argument):
        return named, Bundle()
    if is_hub_url(argument):
        return {"hub": argument}, Bundle()
    path = Path(os.path.expanduser(argument))  # noqa: PTH111 (Path's raises on ~nobody)
    if path.is_dir():
        path = path / "config.json"
        if len(kept := list(path.parent.glob(f"*{MANIFEST}"))) == 1 and not path.is_file():
            # One that --save has written.
            path = kept[0].with_name(kept[0].name.removesuffix(MANIFEST))
        elif not path.is_file():
            raise BadInputError(f"The folder {argument} holds no config.json. For a project, name its script.")
    if not path.exists():
        raise BadInputError(f"There is no file {argument}. A model is {FORMS}.")
    if path.suffix.lower() in manifests.SUFFIXES:
        room = int(settings.max_local_mb * 1e6) if options.packs_large_files else None
        program = {"name": saved.name_of(path), "program": path.name, "inputs": options.inputs and options.inputs.name}
        return program, saved.bundle_of(path, options.inputs, room)
    if path.suffix.lower() in manifests.ONLY_WEIGHTS:
        raise BadInputError(f"A {path.suffix} file holds only weights or data. Check a script that loads {argument}.")
    if path.suffix.lower() not in (*documents.SUFFIXES, ".json"):
        raise BadInputError(f"{argument} is no script, .json config or saved program. A model is {FORMS}.")
    content = read_file(path)
    if path.suffix.lower() == ".json":
        config = parse_config(content, str(path))
        name = default_name(path.parent.resolve() / path.name) or config["model_type"]
        return {"name": name, "config": config}, Bundle()
    kind = documents.SUFFIXES[path.suffix.lower()]
    is_python = kind is documents.Format.PYTHON
    text = (scripts.decode_script if is_python else decode)(content, str(path))
    code = documents.as_script(text, str(path), None if is_python else kind).text
    bundle = bundler.of_file(path, code)
    fields: dict[str, Any] = {"name": path.stem, "script": text} | ({} if is_python else {"format": kind})
    if options.max_calls is not None and is_as_written(code, str(path), _modules_in(bundle)):
        fields["max_calls"] = options.max_calls
    return fields, bundle


def _modules_in(bundle: Bundle) -> Mapping[str, bytes]:
    if bundle.place is None:
        return bundle.packed
    source = ModelSource(ModelKind.SCRIPT, bundle.place.script, import_paths=tuple(bundle.place.import_paths))
    return placing.as_imported(source, bundle.packed)
