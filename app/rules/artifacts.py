"""The file of a result's program: whether there can be one, what it is called, and what must be said beside it."""

import json
from typing import Any

from pydantic import BaseModel, Field

from canitrace.app.rules.diagnosis.findings import Step
from canitrace.app.rules.labels import without_build
from canitrace.app.rules.text import file_name
from canitrace.probe.contract import FINDINGS, Caveat, Device, LeftFile, Scenario, TensorSpec, Verdict
from canitrace.probe.contract.backends import AS_WRITTEN, LOAD, row_of
from canitrace.probe.contract.saved import EXAMPLES, MANIFEST

# No file with another verdict is kept.
KEPT = (Verdict.PASS, Verdict.PARTIAL, Verdict.UNVERIFIED)
WITHOUT_A_FILE = {
    Scenario.FULL_SIZE: "A model at full size has no weights to save.",
    Scenario.GENERATE: "Under generate a program is only one step of a loop, and no file is made of it.",
}
_MAKE_NONE = {
    AS_WRITTEN: "A script's own files are not kept. Name a backend for its model, as with --backend export.",
    LOAD: "load checks a file that you have, and makes none.",
}


class Description(BaseModel):
    """What came of asking for a result's file."""

    why_not: str | None = Field(default=None, description="Why there is none.")
    files: list[LeftFile] = Field(default=[], description="The program, then its external data and its examples.")
    verdict: Verdict | None = Field(default=None, description="Of the program as it was loaded from these bytes.")
    summary: str = ""
    random_weights: str = Field(default="", description="Why its weights are not a trained model's, if they are not.")
    workaround: list[Step] = Field(default=[], description="The changes that it was made with.")
    backend: str = Field(default="", description="With its options, if a workaround has changed the result's.")
    caveats: list[Caveat] = []
    notes: list[str] = []
    inputs: list[TensorSpec] = []
    outputs: list[TensorSpec] = []
    load: list[str] = Field(default=[], description="Python that loads it and calls it, in its folder.")

    @property
    def warnings(self) -> list[str]:
        """What whoever holds the file must not miss."""
        found = [f"RANDOM WEIGHTS: {self.random_weights}."] * bool(self.random_weights)
        found += [f"NOT VERIFIED: {self.summary}."] * (self.verdict is Verdict.UNVERIFIED)
        return found + [f'Made with the workaround "{step.name}": {step.caveat}' for step in self.workaround]


class Origin(BaseModel):
    """The result that a file belongs to."""

    result: int
    model: str
    backend: str
    scenario: Scenario
    device: Device
    versions: dict[str, str]


class ArtifactView(Description):
    name: str = Field(default="", description="For its folder, or its download.")
    manifest: dict[str, Any] | None = None

    @property
    def manifest_name(self) -> str:
        return self.files[0].name + MANIFEST

    @property
    def has_external_data(self) -> bool:
        return any(each.name not in EXAMPLES for each in self.files[1:])

    @property
    def manifest_bytes(self) -> bytes:
        """A line for each field, and for each item of a list."""
        lines = []
        for key, value in (self.manifest or {}).items():
            items = ",\n".join(f"    {_json(item)}" for item in value) if isinstance(value, list) else ""
            lines.append(f"  {_json(key)}: " + (f"[\n{items}\n  ]" if items else _json(value)))
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def never_has_a_file(backend: str, scenario: Scenario) -> str | None:
    row = row_of(backend)
    if row is None or row.saves is None:
        return _MAKE_NONE.get(backend, "This backend makes no file.")
    return WITHOUT_A_FILE.get(scenario)


def why_no_file(backend: str, scenario: Scenario, verdict: Verdict) -> str | None:
    """None if a job with `keep` would ask for one."""
    if reason := never_has_a_file(backend, scenario):
        return reason
    if verdict in (Verdict.WRONG, Verdict.FRAGILE):
        return f"The program is {verdict}, so its file is not given out."
    if verdict in KEPT:
        return None
    return "The capture did not work." if verdict in FINDINGS else "Nothing was captured."


def viewed(description: Description, origin: Origin) -> ArtifactView:
    if not description.files:
        return ArtifactView(**dict(description))
    return ArtifactView(**dict(description), name=_name(description, origin), manifest=_manifest(description, origin))


def _name(description: Description, origin: Origin) -> str:
    way = [origin.backend, *(each for each in (origin.scenario, origin.device) if each not in ("default", "cpu"))]
    marks = {
        "RANDOM-WEIGHTS": description.random_weights,
        "UNVERIFIED": description.verdict is Verdict.UNVERIFIED,
        "workaround": description.workaround,
    }
    torch = f"torch-{without_build(origin.versions.get('torch'))}"
    return file_name(file_name(origin.model) or "model", *way, torch, *(mark for mark in marks if marks[mark]))


def _manifest(description: Description, origin: Origin) -> dict[str, Any]:
    backend = description.backend or origin.backend
    row, said = row_of(backend), description.model_dump(mode="json")
    return {
        "canitrace_manifest": 1,
        "warnings": description.warnings,
        "model": origin.model,
        "format": row.saves.value if row and row.saves else None,
        "backend": backend.partition("[")[0],
        "options": dict(row.given) if row else {},
        **origin.model_dump(mode="json", include={"scenario", "device", "versions", "result"}),
        **{key: said[key] for key in ("verdict", "summary", "caveats", "workaround", "notes")},
        **{key: said[key] for key in ("inputs", "outputs", "files", "load")},
    }
