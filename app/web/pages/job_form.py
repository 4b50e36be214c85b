"""The submit form: what was typed, kept as text so that it can be shown again, and the job that it asks for."""

import base64
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.rules import archives, documents
from canitrace.app.rules.configs import default_name, parse_config
from canitrace.app.rules.documents import Format
from canitrace.app.rules.saved_text import decode
from canitrace.app.rules.scripts import decode_script
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models import saved
from canitrace.app.services.models.drafting import check_size, from_base64
from canitrace.app.settings import Settings
from canitrace.app.web.field_errors import parse_form
from canitrace.app.web.pages.job_fields import JobFields, lines_of, named_models
from canitrace.app.web.posted_form import File
from canitrace.probe.contract.backends import DEFAULT_BACKENDS

# The field of a model request that each way to name a model fills, its label, and what is asked for.
KINDS = {
    "script": ("Script", "Paste a script, choose a file, or start from an example."),
    "architecture": ("Architecture", "Name an architecture, such as qwen3."),
    "library": ("Library", "Name a library's model, such as timm:resnet18."),
    "config": ("config.json", "Paste a config.json, or choose one."),
    "hub": ("Hub id", "Give a hub id, such as google-bert/bert-base-uncased."),
    "program": ("Saved file", "Choose a .pt2, .pt or .onnx file, or a zip that holds one."),
    "suite": ("Suite", "Choose a suite."),
}
_LISTS = ("architecture", "library", "hub")
# The browser cannot be given a file back, so an archive up to this size travels in the page.
_LARGEST_ARCHIVE_KEPT = 900_000


@dataclass
class JobForm(JobFields):
    kind: str = "script"
    name: str = ""
    script: str = ""
    architecture: str = ""
    library: str = ""
    config: str = ""
    hub: str = ""
    suite: str = ""
    # The paths of a saved program and its inputs, within the archive.
    program: str = ""
    inputs: str = ""
    head: str = ""
    max_calls: str = ""
    requirements: str = ""
    # In base64.
    archive: str = ""
    archive_name: str = ""
    real_weights: bool = False
    remote_code: bool = False

    def take_files(self, files: Mapping[str, File], settings: Settings) -> None:
        """A file takes the place of what was typed, and is shown there should the job be refused."""
        if archive := files.get("archive_file"):
            self.archive, self.archive_name = base64.b64encode(archive.content).decode(), archive.name
        if self.kind == "program":
            self._take_program(files.get("program_file"), files.get("inputs_file"), settings)
        if self.kind in ("script", "config") and (upload := files.get(f"{self.kind}_file")):
            path = PurePosixPath(PurePosixPath(upload.name).name)
            is_document = documents.SUFFIXES.get(path.suffix.lower(), Format.PYTHON) is not Format.PYTHON
            if not is_document:
                check_size(len(upload.content), upload.name, settings)
            text = (decode if is_document else decode_script)(upload.content, upload.name)
            text = documents.without_outputs(text) if self.kind == "script" else text
            check_size(len(text), upload.name, settings)
            if is_document:
                # From here on it is as if pasted, and one with no Python would be refused only for its syntax.
                documents.as_script(text, path.name, documents.SUFFIXES[path.suffix.lower()])
            setattr(self, self.kind, text)
            self.name = self.name.strip() or (path.stem if self.kind == "script" else default_name(path))
        self.script = documents.without_outputs(self.script)
        if self.kind == "config" and not self.name.strip():
            # What is wrong with it is told when the job is asked for.
            with suppress(BadInputError):
                self.name = parse_config(self.config, "config.json")["model_type"]

    def _take_program(self, program: File | None, inputs: File | None, settings: Settings) -> None:
        """Both join the archive, which may hold the program's manifest or its external data."""
        most = int(settings.max_request_mb * 1e6)
        held = archives.unpack(from_base64(self.archive), most) if self.archive and (program or inputs) else {}
        if program:
            # What came back with the page belongs to the program that this one replaces.
            if self.program in held:
                held = {name: content for name, content in held.items() if name == self.inputs}
            self.program, self.archive_name = PurePosixPath(program.name).name, program.name
            if self.program.lower().endswith(".zip"):
                unpacked = archives.unpack(program.content, most)
                self.program = saved.program_in(list(unpacked), program.name)
                held |= unpacked
            else:
                held[archives.safe_path(self.program)] = program.content
        if inputs:
            self.inputs = archives.safe_path(PurePosixPath(inputs.name).name)
            held[self.inputs] = inputs.content
        elif program and self.inputs not in held:
            self.inputs = ""
        if program or inputs:
            self.archive = base64.b64encode(archives.pack(held)).decode()

    @property
    def keeps_archive(self) -> bool:
        return 0 < len(self.archive) <= _LARGEST_ARCHIVE_KEPT

    def request(self, columns: Collection[str]) -> JobRequest:
        if self.kind == "program":
            # It takes one backend and one scenario, so the page hides the choice.
            self.backends, self.more_backends, self.scenarios = list(DEFAULT_BACKENDS), "", ["default"]
        return parse_form(JobRequest, **self.job(columns), models=self._models())

    def _models(self) -> list[dict[str, Any]]:
        if self.kind not in KINDS:
            raise BadInputError(f"Choose one of: {', '.join(KINDS)}.")
        given = getattr(self, self.kind)
        if not given.replace(",", " ").strip():
            raise BadInputError(KINDS[self.kind][1])
        model: dict[str, Any] = {
            "requirements": lines_of([self.requirements]),
            "archive": self.archive or None,
        }
        if self.kind in ("script", "config"):
            if not self.name.strip():
                if self.kind == "config":
                    parse_config(given, "config.json")
                raise BadInputError("Give the model a name. It becomes a row of the matrix.")
            model["name"] = self.name
        if self.kind == "program":
            model |= {"name": self.name.strip() or None, "inputs": self.inputs or None}
        named = named_models(given, self.kind) if self.kind in _LISTS else [{self.kind: given}]
        return [model | each | self._options_for(*each) for each in named]

    def _options_for(self, kind: str) -> dict[str, Any]:
        """Those that the page shows for the chosen kind, and that apply to this one."""
        has_head = {kind, self.kind} <= {"architecture", "config", "hub"}
        options: dict[str, Any] = {"head": self.head.strip() or None} if has_head else {}
        if kind == "script":
            options["max_calls"] = self.max_calls.strip() or None
        if kind == self.kind == "hub":
            options |= {"real_weights": self.real_weights, "remote_code": self.remote_code}
        return options
