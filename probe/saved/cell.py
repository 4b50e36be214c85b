"""The backend `load`: does a saved program load here, and give the values that it gave before?"""

from __future__ import annotations

import contextlib
import json
import textwrap
from collections.abc import Callable
from pathlib import Path

from .. import devices, files, locations, shortages
from ..backends.base import Rewrites
from ..contract import (
    CellRequest,
    Check,
    CheckStatus,
    Device,
    Fault,
    Mismatch,
    Occasion,
    Outcome,
    Progress,
    Repro,
    Scenario,
    Stage,
    Symptom,
    SymptomKind,
    Verdict,
)
from ..contract.backends import LOAD, Format
from ..contract.saved import INPUTS, MANIFEST, OTHER_CALLS, REFERENCE
from ..failures import describe_error, headline, is_our_slip
from ..judge.compare import in_brief
from ..judge.snapshot import is_blank
from ..models.subject import NotAvailableError
from ..record import Record
from ..source.literals import UnwritableError
from . import examples, inputs, lines, loaders, replays
from .examples import Example
from .formats import NotAProgramError, format_of
from .inputs import UnfitError
from .loaders import Loaded

_NO_INPUTS = "it has no manifest and no example inside. Give it inputs with --inputs FILE"
_IS_THE_REFERENCE = (
    "loads and runs, with nothing to compare: it has no manifest's outputs, and no older environment of its job "
    "runs it. Newer ones are held to these values"
)


class LoadCell:
    def __init__(self, request: CellRequest, progress: Progress, send: Callable[..., None]) -> None:
        self._request, self._send = request, send
        self._record = Record(progress)
        self._path = Path(request.folder, request.model.entry or "")
        self._checks: list[Check] = []
        self._loaded: Loaded | None = None
        self._kind = Format.EXPORTED
        self._loading: list[str] = []
        self._calling: list[str] = []
        self._asserting: list[str] = []
        self._rewrites = Rewrites()
        self._doing = "does not load"

    def run(self) -> Outcome:
        locations.set_folder(self._request.folder)
        shortages.set_memory_limit(self._request.memory_limit_bytes)
        try:
            outcome = self._judge()
        except BaseException as error:
            stage = self._record.stage
            self._record(Stage.JUDGE)
            outcome = self._blame(error, stage)
        outcome.checks, outcome.repro = self._checks, self._repro()
        if loaded := self._loaded:
            outcome.adaptations += loaded.notes
            if words := self._rewrites.in_words:
                outcome.summary += f"; onnxruntime's rewrites are {words}, as its manifest says"
            self._record(Stage.JUDGE, outcome if not outcome.files else None)
            with contextlib.suppress(Exception):
                outcome.graphs = [loaded.graph()] if loaded.graph else []
        outcome.timings, outcome.peak_device_bytes = self._record.timings(), devices.peak_bytes(self._request.device)
        return outcome

    def _judge(self) -> Outcome:
        request, source, record = self._request, self._request.model, self._record
        if not source.saved:
            raise NotAvailableError("load takes a saved program: a .pt2, .pt or .onnx file")
        if request.backend != LOAD or request.scenario is not Scenario.DEFAULT:
            raise NotAvailableError("a saved program takes only the backend load, in the default scenario")
        record(Stage.SETUP)
        devices.prepare(request.device)
        self._kind = format_of(self._path)
        loaders.require(self._kind, request.device)
        calls = examples.read(self._path.parent) if source.has_examples else []
        manifest = self._path.with_name(self._path.name + MANIFEST)
        if self._kind is Format.ONNX and manifest.is_file():
            self._rewrites = Rewrites.among(json.loads(manifest.read_bytes()).get("options", {}))
        imports = loaders.importable(self._kind, self._path)
        self._loading = lines.loading(self._kind, self._path.name, imports, self._rewrites)
        self._send("repro", repro=self._repro())
        record(Stage.RUN)
        loaded = self._loaded = self._load()
        loaded.notes += [f"{name} is imported first, to register what the file names" for name in imports]
        record(Stage.JUDGE)
        self._checks.append(Check("loading", CheckStatus.PASSED, f"as {self._kind.value}"))
        if source.inputs:
            calls = [inputs.from_file(Path(request.folder, source.inputs), loaded)]
        elif not calls and (loaded.example or not loaded.names):
            calls = [Example("example", loaded.example or loaded.call_with([]))]
            loaded.notes += ["it is called with the example inside it"] * bool(loaded.example)
        if not calls:
            raise UnfitError(_NO_INPUTS)
        if reference := files.given(request, REFERENCE):
            calls[0].expected = examples.read_values(reference)
        return self._compare(loaded, calls)

    def _load(self) -> Loaded:
        return loaders.load(self._kind, self._path, self._request.device, self._rewrites)

    def _compare(self, loaded: Loaded, calls: list[Example]) -> Outcome:
        request, record = self._request, self._record
        other = request.held_to or "eager"
        replay = replays.Replay(self._kind, self._load, request.device)
        for number, example in enumerate(calls):
            self._doing = f"loads, and raises on {'the example' if not number else example.name}"
            self._note_call(example, number)
            record(Stage.RUN)
            got = replay.call(loaded, example)
            record(Stage.JUDGE)
            if not number and all(map(is_blank, (example.expected or got).values())):
                return _unverified(
                    "loads and runs, but its outputs are empty or all NaN, so there is nothing to compare"
                )
            if example.expected is None:
                return self._as_reference(replay, example)
            found = replay.difference(example)
            if isinstance(found, str):
                self._checks.append(Check(example.name, CheckStatus.SKIPPED, found))
                return _unverified(f"loads and runs, but cannot be compared with {other}: {found}")
            if found:
                return self._differs(example, found, other, is_first=not number)
            self._checks.append(Check(example.name, CheckStatus.PASSED))
        if request.held_to:
            why = "it has no manifest's outputs, so the reference is the oldest environment of its job that runs it"
            return Outcome(Verdict.PASS, f"loads, and gives the values of {other}; {why}")
        count = f"{len(calls)} call{'s' * (len(calls) != 1)}"
        return Outcome(Verdict.PASS, f"loads, and agrees on {count} with eager's outputs in its manifest")

    def _as_reference(self, replay: replays.Replay, example: Example) -> Outcome:
        if not replay.repeats():
            return _unverified("loads and runs, but gives other values each time, so there is nothing to compare")
        path = files.new_path(REFERENCE)
        examples.write_values(path, replay.outputs[0])
        self._checks.append(Check(example.name, CheckStatus.NOTED, "its outputs are the reference"))
        outcome = _unverified(_IS_THE_REFERENCE)
        outcome.files = [files.leave(self._request, path)]
        return outcome

    def _differs(self, example: Example, found: Mismatch, other: str, is_first: bool) -> Outcome:
        what = f"has {found.kind}" if found.kind in ("shape", "dtype") else "is"
        detail = f"{found.path} {what} {found.captured}, where {other} has {found.eager}"
        self._checks.append(Check(example.name, CheckStatus.FAILED, detail, found, in_brief(None, example.call)))
        self._asserting = replays.assertion(example, found)
        occasion = Occasion.EXAMPLE if is_first else Occasion.OTHER_INPUTS
        symptom = Symptom(SymptomKind.DIFFERS, occasion=occasion, check=example.name, mismatch=found)
        summary = f"loads, but {'' if is_first else f'on {example.name}, '}{detail}"
        summary += "; that is the oldest environment of its job that runs it" * bool(self._request.held_to)
        return Outcome(Verdict.WRONG if is_first else Verdict.FRAGILE, summary, symptom=symptom)

    def _blame(self, error: BaseException, stage: Stage) -> Outcome:
        shortage = shortages.shortage_behind(error)
        if isinstance(error, NotAvailableError) and not shortage:
            return Outcome(Verdict.UNAVAILABLE, str(error), fault=error.fault)
        if isinstance(error, NotAProgramError):
            return Outcome(Verdict.BROKEN, str(error))
        if isinstance(error, UnfitError):
            return _unverified(f"loads, but was not run: {error}")
        failure = describe_error(error, stage)
        line = headline(failure)
        if shortage:
            return Outcome(shortage.verdict, f"{shortage.what}: {line}", failure, fault=Fault.MACHINE)
        if stage is not Stage.RUN or is_our_slip(error):
            return Outcome(Verdict.ERROR, f"canitrace failed: {line}", failure)
        if self._request.device is Device.CPU and "CUDA" in failure.message and not self._loaded:
            return Outcome(Verdict.UNAVAILABLE, f"{self._path.name} was saved for a GPU: {line}", fault=Fault.MODEL)
        return Outcome(Verdict.FAIL, f"{self._doing}: {line}", failure, symptom=Symptom(SymptomKind.RAISES, line))

    def _note_call(self, example: Example, number: int) -> None:
        source = self._request.model
        if not example.names and self._kind is Format.EXPORTED:
            finding = f"args, kwargs = torch.export.load({self._path.name!r}).example_inputs"
            self._calling = [finding, "outputs = program(*args, **kwargs)"]
        else:
            file = Path(source.inputs).name if source.inputs else OTHER_CALLS if number else INPUTS
            with contextlib.suppress(UnwritableError):
                called = lines.calling(self._kind, file, example.call, example.names)
                self._calling += called if example.names else called[-1:]
        self._send("repro", repro=self._repro())

    def _repro(self) -> Repro:
        body = (
            "\n".join([*self._loading, *self._calling, *self._asserting]) or 'raise SystemExit("It was never loaded.")'
        )
        return Repro(
            f"def reproduce():\n{textwrap.indent(body, '    ')}", f"# Run it in the folder of {self._path.name!r}."
        )


def _unverified(summary: str) -> Outcome:
    return Outcome(Verdict.UNVERIFIED, summary, fault=Fault.MODEL)
