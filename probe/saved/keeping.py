"""Leaves the file that a cell has judged, with its example calls and what its manifest must say."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

import torch

from .. import files
from ..backends.base import SavedAs, Task
from ..contract import Artifact, CellRequest, CheckStatus, Device, LeftFile, Outcome, Stage, TensorSpec
from ..contract.backends import Format
from ..contract.saved import INPUTS, external_data
from ..failures import describe_error, headline
from ..judge.numbers import identical
from ..judge.snapshot import Snapshot
from ..judge.state import fingerprints, model_state
from ..judge.verdict import Evidence
from ..models.copies import Copies, Copy
from ..models.signatures import new_name, tensor_names
from ..models.subject import Call
from ..models.tensors import call_tensors, clone_call
from ..source.literals import UnwritableError
from . import examples, lines, weights
from .examples import Example, values_of

NOT_SURVIVED = "The process did not survive writing the file's examples."
_MOST_FILES = 900
# For the calls after the first.
_MOST_EXAMPLE_BYTES = 100_000_000
_MAY_BE_RANDOM = "Whether its weights are random is not known, as the script cannot be run again under another seed."
_FOR_THIS_MACHINE = "It is compiled for this kind of processor or card, and for this torch."


class Keeper:
    def __init__(self, request: CellRequest) -> None:
        self._request = request
        self._saved_as: SavedAs | None = None
        # The program's first, each as it was just before it was loaded.
        self._files: dict[Path, LeftFile] = {}
        self._variables: Any = None
        self._output_names: list[str] = []
        # None for a call that the file cannot be given.
        self._calls: list[Example | None] = []
        self._dynamic: dict[tuple[int, int], str] = {}
        self._marks: dict[str, object] = {}

    def watch(self, task: Task, made: Copy) -> None:
        self._marks = fingerprints(model_state(made)())

        def on_saved(saved_as: SavedAs, variables: Any) -> None:
            with task.our_time():
                program = Path(variables.file)
                beside = external_data(program) if saved_as.format is Format.ONNX else ()
                paths = [program, *(program.parent / name for name in beside)]
                self._files = {path: files.described(path) for path in paths if path.is_file()}
            self._saved_as, self._variables = saved_as, variables

        def on_call(call: Call) -> None:
            self._calls.append(None)
            with task.our_time(), contextlib.suppress(Exception):
                self._calls[-1] = self._as_fed(task, clone_call(call))

        task.on_saved, task.on_call = on_saved, on_call

    def _as_fed(self, task: Task, call: Call) -> Example:
        assert self._saved_as
        fed, tensors = self._saved_as.feed(self._variables, call), call_tensors(call)
        if self._saved_as.format is Format.ONNX:
            # A tensor that is passed twice is still two of the file's inputs.
            fed = Call((), {name: tensor.detach() for name, tensor in fed.kwargs.items()})
            names = {id(tensor): name for name, tensor in fed.kwargs.items()}
        else:
            # By position where the file is fed a converted tensor.
            own, theirs = tensor_names(task.model, call), call_tensors(fed).values()
            known = {id(tensors[path]): name for path, name in reversed(own.items())}
            names = {id(tensor): known.get(id(tensor), name) for tensor, name in zip(theirs, own.values())}
        if not self._calls[1:]:
            self._output_names = self._saved_as.output_names(self._variables)
            for size in task.symbolic.sizes if task.symbolic else ():
                self._dynamic[tensors[size.path].data_ptr(), size.dim] = size.name
        return Example("", fed, names=names)

    def leave_with(self, outcome: Outcome, evidence: Evidence, copies: Copies) -> None:
        """Nothing that goes wrong here changes the verdict."""
        if self._saved_as is None:
            outcome.no_artifact = f"{self._request.backend} makes no such file in torch {torch.__version__}."
        elif len(self._files) > _MOST_FILES:
            outcome.no_artifact = f"Its weights are in more than {_MOST_FILES} files."
        else:
            try:
                outcome.artifact, outcome.files = self._leave(self._saved_as, evidence, copies)
            except Exception as error:
                outcome.no_artifact = f"canitrace could not keep it: {headline(describe_error(error, Stage.JUDGE))}"

    def _leave(self, saved_as: SavedAs, evidence: Evidence, copies: Copies) -> tuple[Artifact, list[LeftFile]]:
        kind, program, calls = saved_as.format, next(iter(self._files)), self._examples(evidence)
        imports, notes = self._needs(kind, program)
        load = lines.loading(kind, program.name, imports, saved_as.rewrites)
        first, written = calls[0], []
        try:
            written = examples.write(files.new_path(INPUTS).parent, calls)
        except UnwritableError as error:
            notes.append(f"It has no example files, as its call holds {error}, which safetensors cannot.")
        else:
            with contextlib.suppress(UnwritableError):
                load += self._calling(kind, first)
        inputs = {first.names[id(tensor)]: tensor for tensor in call_tensors(first.call).values()}
        for name, item in (first.expected or {}).items():
            others = [(each.expected or {}).get(name, item) for each in calls]
            for dim in range(item.dim()) if torch.is_tensor(item) else ():
                if len({other.shape[dim : dim + 1] for other in others if isinstance(other, torch.Tensor)}) > 1:
                    self._dynamic[item.data_ptr(), dim] = "varies"
        artifact = Artifact(self._specs(inputs), self._specs(first.expected or {}), load, notes=notes)
        left = [files.leave(self._request, path, seen) for path, seen in self._files.items()]
        left += [files.leave(self._request, path) for path in written]
        why_random = weights.why_random(copies, self._marks)
        artifact.random_weights = why_random or ""
        artifact.notes += [_MAY_BE_RANDOM] * (why_random is None)
        return artifact, left

    def _calling(self, kind: Format, first: Example) -> list[str]:
        """safetensors gives plain tensors on the CPU, and numpy has no bfloat16."""
        tensors = call_tensors(first.call).values()
        dtypes = {item.dtype for item in [*tensors, *(first.expected or {}).values()] if torch.is_tensor(item)}
        is_elsewhere = self._request.device is not Device.CPU and kind is not Format.ONNX
        if is_elsewhere or torch.complex128 in dtypes or (kind is Format.ONNX and torch.bfloat16 in dtypes):
            return []
        if kind is Format.AOT_INDUCTOR and not all(tensor.is_contiguous() for tensor in tensors):
            return []
        return lines.calling(kind, INPUTS, first.call, first.names)

    def _examples(self, evidence: Evidence) -> list[Example]:
        """The first call, and those after it on which the file was seen to agree with eager."""
        found: list[Example] = []
        room = _MOST_EXAMPLE_BYTES
        for example, (trial, seen), ruling in zip(self._calls, evidence.run.items(), evidence.on_calls()):
            agrees, eager = ruling.check.status is CheckStatus.PASSED, evidence.reference.run[trial].output
            if example and (not found or (agrees and examples.can_write(example.call))):
                example.name, example.seed, example.expected = trial.name, trial.seed, self._named(values_of(eager))
                own = self._named(values_of(seen.output, eager if evidence.traits.flat_outputs else None))
                example.accepted = _unlike(own, example.expected) if agrees else None
                room -= _bytes_in(example) * bool(found)
                if room >= 0:
                    found.append(example)
                    continue
            if not found:
                raise ValueError("the example could not be told in the file's own terms")
            # A call that is left out has moved the program's state on.
            if room < 0 or (evidence.reference.has_state and not seen.failure):
                break
        return found

    def _named(self, values: Snapshot) -> Snapshot:
        if len(set(self._output_names)) == len(values):
            return dict(zip(self._output_names, values.values()))
        taken: set[str] = set()
        return {new_name(path.removeprefix("output."), taken): item for path, item in values.items()}

    def _specs(self, values: Snapshot) -> list[TensorSpec]:
        specs = []
        for name, item in values.items():
            if torch.is_tensor(item):
                shape = [self._dynamic.get((item.data_ptr(), dim), size) for dim, size in enumerate(item.shape)]
                specs.append(TensorSpec(name, shape, str(item.dtype).removeprefix("torch.")))
            else:
                specs.append(TensorSpec(name, [], type(item).__name__))
        return specs

    def _needs(self, kind: Format, program: Path) -> tuple[list[str], list[str]]:
        """It was loaded beside the script, which whoever is given the file does not have. Gives imports and notes."""
        notes = [_FOR_THIS_MACHINE] * (kind is Format.AOT_INDUCTOR)
        if kind in (Format.ONNX, Format.EXECUTORCH):
            return [], notes
        modules, libraries = lines.named_in(program)
        imports = [name for name in [*modules, *libraries] if self._is_installed(name)]
        if lacked := [name for name in [*modules, *libraries] if name not in imports]:
            notes.append(f"It loads only where the classes and operators of {', '.join(lacked)} are registered.")
        return imports, notes

    def _is_installed(self, module: str) -> bool:
        file = getattr(sys.modules.get(module), "__file__", None)
        return bool(file) and not Path(str(file)).is_relative_to(self._request.folder)


def _unlike(values: Snapshot, others: Snapshot) -> Snapshot:
    """The tensors that are not the others', bit for bit."""
    return {
        name: item
        for name, item in values.items()
        if torch.is_tensor(item) and torch.is_tensor(other := others.get(name)) and not identical(item, other)
    }


def _bytes_in(example: Example) -> int:
    held = [
        *call_tensors(example.call).values(),
        *(example.expected or {}).values(),
        *(example.accepted or {}).values(),
    ]
    return sum(item.numel() * item.element_size() for item in held if torch.is_tensor(item))
