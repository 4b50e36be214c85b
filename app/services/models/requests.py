"""How a submitter names a model. The browser, REST and the command line all make these."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from canitrace.app.libraries import NAMED
from canitrace.app.rules.documents import Format, without_outputs
from canitrace.app.services.models.carried import CarriesFiles
from canitrace.probe.contract import MAX_CALLS

# The field of a ModelRequest that each stands for, as in `arch:qwen3`. A library's stays in its field.
PREFIXES = {"arch": "architecture", "hub": "hub", "suite": "suite"} | dict.fromkeys(NAMED, "library")
_SOURCES = ("script", "config", "architecture", "library", "hub", "suite", "program")
MOST_CALLS = 10_000
FOR_SCRIPTS_AS_WRITTEN = "is only for a script that is run as it is written"


class ModelRequest(CarriesFiles):
    """Exactly one of `script`, `config`, `architecture`, `library`, `hub`, `suite` and `program`."""

    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(default=None, description="The row's name. A script or a config needs one.")
    script: str | None = Field(
        default=None, description="Python source, a notebook's JSON, or Markdown with fenced Python."
    )
    config: dict[str, Any] | str | None = Field(default=None, description="A config.json, as an object or as text.")
    architecture: str | None = Field(default=None, description="A transformers model type, such as `qwen3`.")
    library: str | None = Field(default=None, description="A library and its model, such as `timm:resnet18`.")
    hub: str | None = Field(default=None, description="A hub id, `id@revision`, or the repository's URL.")
    suite: str | None = Field(default=None, description="A named set of models, such as `popular`.")
    program: str | None = Field(
        default=None, description="The path of a saved .pt2, .pt or .onnx, in `archive` or among `large_files`."
    )

    format: Format | None = Field(default=None, description="That of `script`. Left out, it is told from the text.")
    archive: str | None = Field(default=None, description="Base64 of a zip or tar file, unpacked beside the script.")
    requirements: list[str] = Field(default=[], max_length=200, description="Extra packages, or wheels in `archive`.")
    inputs: str | None = Field(default=None, description="The path of the safetensors or npz that `program` takes.")
    head: str | None = Field(default=None, description="A task such as `causal-lm`, a class, or a pipeline's part.")
    real_weights: bool = Field(default=False, description="Load a hub model's safetensors, at full size.")
    remote_code: bool = Field(default=False, description="Run the code in a hub model's repository.")
    max_calls: int | None = Field(
        default=None,
        ge=1,
        le=MOST_CALLS,
        description=f"End a script that is run as written after this many uses of its captures. Left out: {MAX_CALLS}.",
    )

    @property
    def label(self) -> str:
        """As the command line would name it, where it can."""
        return label_of(vars(self))

    @model_validator(mode="before")
    @classmethod
    def _is_no_word(cls, given: Any) -> Any:
        if isinstance(given, str):
            example = json.dumps(prefixed(given[:100]) or {"architecture": "qwen3"})
            raise ValueError(f"A model is an object, such as {example}.")
        return given

    @field_validator("script")
    @classmethod
    def _has_no_outputs(cls, text: str | None) -> str | None:
        """A notebook's are dropped here, so that no sweep keeps them and no server is sent them."""
        return text and without_outputs(text)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = [kind for kind in _SOURCES if getattr(self, kind) is not None]
        if len(given) != 1:
            raise ValueError(
                "A model needs exactly one of script, config, architecture, library, hub, suite and program."
            )
        applies_to = {
            "name": ("script", "config", "architecture", "library", "hub", "program"),
            "head": ("config", "architecture", "hub"),
            "real_weights": ("hub",),
            "remote_code": ("hub",),
            "format": ("script",),
            "max_calls": ("script",),
            "inputs": ("program",),
            **dict.fromkeys(("project", "incomplete"), ("script",)),
            **dict.fromkeys(("large_files", "unsent"), ("script", "program")),
        }
        for option, kinds in applies_to.items():
            if getattr(self, option) and given[0] not in kinds:
                raise ValueError(f"`{option}` does not apply to a {given[0]}.")
        return self


def prefixed(text: str) -> dict[str, str]:
    """The fields that `arch:qwen3` and its like stand for. Empty for any other text."""
    prefix, colon, rest = text.partition(":")
    return {PREFIXES[prefix]: text if prefix in NAMED else rest} if colon and prefix in PREFIXES else {}


def label_of(fields: Mapping[str, Any]) -> str:
    named = (f"{prefix}:{fields[field]}" for prefix, field in PREFIXES.items() if fields.get(field) is not None)
    return str(fields.get("name") or fields.get("library") or fields.get("program") or next(named, ""))
