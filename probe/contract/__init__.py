"""What the service asks of the probe, and what the probe answers. Importing this needs no torch."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Protocol

from .looks import Clues, Look


class _Word(str, Enum):
    """An enum that prints as its value on every Python from 3.9 on."""

    def __str__(self) -> str:
        return str(self.value)


class Scenario(_Word):
    DEFAULT = "default"
    DYNAMIC = "dynamic"
    TRAIN = "train"
    BF16 = "bf16"
    FP16 = "fp16"
    DECODE = "decode"
    FULL_SIZE = "full_size"
    EDGE = "edge"
    GENERATE = "generate"


class Device(_Word):
    CPU = "cpu"
    CUDA = "cuda"


class Verdict(_Word):
    PASS = "pass"
    PARTIAL = "partial"
    FRAGILE = "fragile"
    WRONG = "wrong"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OOM = "oom"
    UNVERIFIED = "unverified"
    UNAVAILABLE = "unavailable"
    BROKEN = "broken"
    ERROR = "error"


FINDINGS = frozenset(
    {Verdict.FRAGILE, Verdict.WRONG, Verdict.FAIL, Verdict.CRASH, Verdict.TIMEOUT, Verdict.OOM, Verdict.BROKEN}
)


# A `partial` is right, but its graph breaks are worth looking into.
DIAGNOSED = FINDINGS | {Verdict.PARTIAL}
# The kind of caveat on a finding whose script also raises in eager, later on.
EAGER_RAISES = "eager_raises"


class Fault(_Word):
    """Whose doing it is that a cell did not pass."""

    MODEL = "model"
    BACKEND = "backend"
    MACHINE = "machine"
    CANITRACE = "canitrace"


# A result with one of these says nothing of the model or the backend.
NO_ANSWER = (Fault.MACHINE, Fault.CANITRACE)


def usual_fault(verdict: Verdict) -> Fault | None:
    if verdict in (Verdict.PASS, Verdict.PARTIAL):
        return None
    return {Verdict.BROKEN: Fault.MODEL, Verdict.ERROR: Fault.CANITRACE}.get(verdict, Fault.BACKEND)


class Stage(_Word):
    """Whose code is running, and so who is to blame if the process dies or passes a limit."""

    SETUP = "setup"  # ours
    LOAD = "load"  # the model's
    EAGER = "eager"  # the model's
    CAPTURE = "capture"  # the backend's
    RUN = "run"  # the backend's
    JUDGE = "judge"  # ours


class ModelKind(_Word):
    SCRIPT = "script"
    ARCHITECTURE = "architecture"
    CONFIG = "config"
    HUB = "hub"
    # A .pt2, .pt or .onnx file.
    SAVED = "saved"
    # Only in lists: the probe is given such a model's script.
    LIBRARY = "library"


def kind_in_lists(kind: ModelKind, library: str | None, hub_id: str | None) -> ModelKind:
    """A script that canitrace wrote is listed as what it stands for."""
    return ModelKind.HUB if hub_id else ModelKind.LIBRARY if library else kind


MAX_CALLS = 20
# The file that lends such a script's model to another backend.
LENDER = "canitrace_lender.py"


@dataclass(frozen=True)
class ModelSource:
    kind: ModelKind
    # The script, the config.json or the saved program, relative to the request's folder.
    entry: str | None = None
    architecture: str | None = None
    # A task such as "causal-lm", or a class name such as "Qwen3ForCausalLM".
    head: str | None = None
    # The repository is already in the local hub cache, at this commit.
    hub_id: str | None = None
    hub_commit: str | None = None
    real_weights: bool = False
    remote_code: bool = False
    # A script with no `model` and `inputs()`. Backends other than `as_written` borrow its model.
    as_written: bool = False
    # Such a script is ended after this many uses of its captured programs.
    max_calls: int = MAX_CALLS
    # Lines of a notebook that are not Python, and so are not in the script.
    skipped: tuple[str, ...] = ()
    # Where those of them are that may be code. A script with any cannot be said to pass.
    unread: tuple[str, ...] = ()
    # The notebook or the Markdown file that the script was made from.
    origin: str | None = None
    # Of each code cell of a notebook: the script's line before its first, and its number.
    cells: tuple[tuple[int, int], ...] = ()
    # In a project, whose root is the request's folder: where its packages are. Empty for a script on its own.
    import_paths: tuple[str, ...] = ()
    working_folder: str = ""
    # Set if canitrace wrote the script, for a model of this library.
    library: str | None = None
    # Of a saved program: the file of tensors that it is called with.
    inputs: str | None = None
    # Whether its manifest's example files are beside it, and whether it agreed with the outputs in them.
    has_examples: bool = False
    has_reference: bool = False

    @property
    def saved(self) -> bool:
        return self.kind is ModelKind.SAVED

    @property
    def listed_as(self) -> ModelKind:
        return kind_in_lists(self.kind, self.library, self.hub_id)

    def line_named(self, line: int) -> str:
        """A line of the script, as its user would look for it: "line 28", or "cell 6, line 3"."""
        start, number = max(((start, number) for start, number in self.cells if start < line), default=(0, 0))
        return f"cell {number}, line {line - start}" if number else f"line {line}"


RECORD, COMPARE = "record", "compare"


@dataclass(frozen=True)
class Experiment:
    """Run in place of the cell itself, mostly as a step of a diagnosis. At most one field is set."""

    survey: bool = False
    workarounds: tuple[str, ...] = ()
    # The path of the submodule to capture alone.
    submodule: str | None = None
    # A repro script in the model's folder, to run as it stands.
    script: str | None = None
    # Times the program against eager.
    measure: bool = False
    # For shrinking: the path of a submodule to write as a model, and whether the repro is wanted in brief too.
    extract: str | None = None
    brief: bool = False
    # RECORD or COMPARE: a side of a comparison of eager's numbers in two environments.
    drift: str = ""
    look: Look | None = None
    # These go with `survey` or `workarounds`.
    clues: Clues | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Experiment:
        look, clues = fields["look"], fields["clues"]
        clues = clues and Clues(tuple(clues["off"]), clues["submodule"])
        return cls(**{**fields, "look": look and Look.from_json(look), "clues": clues})


@dataclass(frozen=True)
class CellRequest:
    model: ModelSource
    # Holds a fresh copy of the model's files.
    folder: str
    backend: str
    scenario: Scenario
    device: Device
    memory_limit_bytes: int
    experiment: Experiment = Experiment()
    # For a script that cannot be run again in a process: its copies then come from `deepcopy`.
    run_once: bool = False
    # Holds the folders LEFT and GIVEN.
    scratch: str = ""
    # Judge the program as it is loaded from its file, and leave that file.
    keep: bool = False
    # For a saved program: the environment whose outputs it is given, such as "torch 2.8.0".
    held_to: str = ""


LEFT, GIVEN = "left", "given"


@dataclass(frozen=True)
class LeftFile:
    """One that a cell has left for the worker, in the folder LEFT under its hash."""

    name: str
    size: int
    sha256: str


@dataclass
class Location:
    # Relative to the model's folder or to site-packages, so that it reads the same on every worker.
    file: str
    line: int
    source: str = ""
    # The lines around it, and the number of the first.
    context: str = ""
    context_start: int = 1
    # Where that is in a notebook or a Markdown file. The worker sets it.
    place: str = ""


@dataclass
class Failure:
    stage: Stage
    type: str
    message: str
    location: Location | None = None
    break_id: str | None = None
    hints: list[str] = field(default_factory=list)
    traceback: str = ""


@dataclass
class Mismatch:
    # Such as "output.logits", "args[0]", "buffer seen", "grad fc.weight", "attribute model.calls" or "global net:log".
    path: str
    # "structure", "type", "shape", "dtype", "values", "requires_grad", or "memory" that is shared with `captured`.
    kind: str
    eager: str
    # An element of a tensor is followed by its place: "1.5 at [0, 3] (2 of 9 differ)".
    captured: str
    # Finite, or None: JSON has no NaN.
    error: float | None = None
    allowed: float | None = None


class CheckStatus(_Word):
    PASSED = "passed"
    FAILED = "failed"
    # The program raised on inputs that it was never promised to accept.
    REFUSED = "refused"
    # Worth knowing, and no part of the verdict.
    NOTED = "noted"
    SKIPPED = "skipped"


@dataclass
class Check:
    name: str
    status: CheckStatus
    detail: str = ""
    mismatch: Mismatch | None = None
    # With a mismatch: the call's arguments, one to a line, with their first values.
    inputs: list[str] = field(default_factory=list)


class SymptomKind(_Word):
    RAISES = "raises"
    DIFFERS = "differs"
    # An output is the same on every call, where eager draws random numbers.
    CONSTANT = "constant"
    # `torch.compile` compiles again for each size.
    RECOMPILES = "recompiles"
    RECOMPILES_EACH_TOKEN = "recompiles_each_token"
    UNCAPTURED = "uncaptured"
    # The process died, or passed a limit.
    DIES = "dies"
    FILLS_THE_GPU = "fills_the_gpu"


class Occasion(_Word):
    """The kind of call that shows a fault."""

    EXAMPLE = "example"
    SECOND_CALL = "second_call"
    OTHER_VALUES = "other_values"
    OTHER_INPUTS = "other_inputs"
    RELOADED = "reloaded"
    # Under `train`, with the loss from one output alone.
    ONE_OUTPUT = "one_output"
    EDGE = "edge"
    # Under `generate`, once the model's usual cache has had its turn.
    STATIC_CACHE = "static_cache"


@dataclass
class Symptom:
    """What a finding's summary says, as data. Causes, diagnoses and repros read this, and never the summary."""

    kind: SymptomKind
    # The error's line, the type of a death, the path of a constant output, or the kind of an edge input that differs.
    text: str = ""
    occasion: Occasion = Occasion.EXAMPLE
    # The name of the check that decided the verdict, if one did.
    check: str = ""
    mismatch: Mismatch | None = None
    # Of a death.
    stage: Stage | None = None


@dataclass(frozen=True)
class Caveat:
    """A real difference or a blind spot that leaves the verdict alone."""

    # One of docs/verdicts.md, such as "strides". A comparison goes by this, and never by the text.
    kind: str
    text: str


@dataclass
class ScriptCapture:
    """One capture that a script made itself, under `as_written`."""

    # Such as "torch.compile".
    function: str
    location: Location | None
    # As keywords: "backend='eager', dynamic=True".
    options: str
    verdict: Verdict
    summary: str
    uses: int = 0
    # Places in the outcome's `graphs`.
    graphs: list[int] = field(default_factory=list)
    # Of the first use that differs or raises.
    differs_at: Location | None = None
    # Whether that use is canitrace's own call of the example.
    on_example: bool = False


@dataclass
class GraphBreak:
    reason: str
    location: Location | None = None


@dataclass
class Node:
    # Unique within its subgraph.
    name: str
    # "input", "constant", "call" or "output".
    kind: str
    operator: str
    arguments: str = ""
    # Names of the nodes that it reads.
    inputs: list[str] = field(default_factory=list)
    # Such as "[2, s0, 8]" and "float32"; several results are joined with "; ".
    shape: str = ""
    dtype: str = ""
    module: str = ""
    # "file:line"
    source: str = ""
    # Empty in the main graph.
    subgraph: str = ""


@dataclass
class Graph:
    nodes: list[Node]
    # As the backend itself prints it.
    text: str = ""


@dataclass
class Recipe:
    """How a model that came without a script was built and called."""

    model_class: str
    steps: list[str]
    call: str


@dataclass
class Repro:
    """The parts of a stand-alone script that only the cell can write, as Python source."""

    # Defines `reproduce()`. It sees `torch`, `model` and `inputs`. For a script it also sees `other_inputs`,
    # `dynamic_shapes`, the module as `script`, and `load_script()`, which makes them all anew.
    check: str
    # Defines `model` and `inputs()`, for a model that came without a script, or as the LENDER of one that has neither.
    model: str = ""
    # Statements that ready a new model for the scenario and the device.
    setup: str = ""
    # The name that the script was loaded under. With `__main__`, `check` sees only `run_script()`.
    module: str = ""
    # Modules that the cell had imported already, and that one of the script's other files would hide.
    imported_first: list[str] = field(default_factory=list)
    # The limit that the cell passed, if it did. The worker sets these.
    seconds: float | None = None
    memory_bytes: int | None = None
    # If asked for: statements that show it without `check`, where there are such.
    brief: str = ""


@dataclass
class Change:
    """A workaround as it applies to one model."""

    name: str
    lines: str
    caveat: str
    # The output that it leaves out, if any.
    drops: str = ""
    # It is tried first on a failure whose text has one of these, and with none only if it is `blind`.
    signs: list[str] = field(default_factory=list)
    blind: bool = False
    # Two of one group are never stacked.
    group: str = ""


@dataclass
class Part:
    """A submodule that the example calls."""

    path: str
    # The path of the module that first called it; empty for the model itself.
    parent: str
    class_name: str
    # Equal for parts of one build that are called alike.
    likeness: str
    file: str = ""
    first_line: int = 0
    last_line: int = 0


@dataclass
class Survey:
    changes: list[Change]
    # In the order of their first calls.
    parts: list[Part]


@dataclass
class Timed:
    """In seconds and bytes."""

    capture_seconds: float
    first_call_seconds: float
    # A steady call, in each round.
    program: list[float]
    eager: list[float]
    threads: int
    recompiles: bool
    capture_peak_bytes: int | None
    peak_bytes: int | None
    eager_peak_bytes: int | None


@dataclass
class TensorSpec:
    name: str
    # A size that is dynamic has its name.
    shape: list[int | str]
    dtype: str


@dataclass
class Artifact:
    """The file that a cell has judged. It is the first of the outcome's `files`, and the others go with it."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    # Python that loads it, in its folder.
    load: list[str]
    # Why its weights are not those of a trained model, if they are not.
    random_weights: str = ""
    notes: list[str] = field(default_factory=list)
    # With its options, where a workaround has put one in place of the cell's.
    backend: str = ""


@dataclass(frozen=True)
class Reference:
    """The outputs that a saved program with no manifest is held to."""

    sha256: str
    # The result that gave them, or None if this is the one.
    result_id: int | None = None
    torch: str | None = None


@dataclass
class Drift:
    """How eager differs from another environment's. In a mismatch, `eager` is the first side and `captured` this."""

    # How many were compared.
    calls: int = 0
    # The name of the first that differs.
    call: str = ""
    mismatch: Mismatch | None = None
    # The first that differs, given equal inputs. Empty for the model's own code.
    submodule: str | None = None
    class_name: str = ""
    at_submodule: Mismatch | None = None
    # The part that it gives other inputs, if that is how it shows.
    feeds: str = ""
    # Sentences on what was not compared.
    unknown: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Extract:
    """Source that follows a script, to make one of its submodules the model."""

    # Defines `inputs()`, and perhaps `other_inputs()`.
    calls: str
    # Each sets `model`: to that part of the whole, and to one that is built anew, if that can be written.
    taken: str
    built: str = ""
    # The source of the library's module that has its class, by that module's name.
    library: dict[str, str] = field(default_factory=dict)
    # The plain values of its config, as source.
    settings: dict[str, str] = field(default_factory=dict)


@dataclass
class Outcome:
    verdict: Verdict
    summary: str
    error: Failure | None = None
    checks: list[Check] = field(default_factory=list)
    breaks: list[GraphBreak] = field(default_factory=list)
    adaptations: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    recipe: Recipe | None = None
    # Seconds by stage.
    timings: dict[str, float] = field(default_factory=dict)
    peak_device_bytes: int | None = None
    # None for `pass` and `partial`. Left out, it is the usual one for the verdict.
    fault: Fault | None = None
    # In seconds, if it decided the outcome or cut it short. The worker sets it.
    time_limit: float | None = None
    repro: Repro | None = None
    # Of a finding only. It may be left out where the summary is nothing but an error's line.
    symptom: Symptom | None = None
    caveats: list[Caveat] = field(default_factory=list)
    captures: list[ScriptCapture] = field(default_factory=list)
    files: list[LeftFile] = field(default_factory=list)
    timed: Timed | None = None
    # Under `keep`: one or the other, unless the verdict is reason enough to have no file.
    artifact: Artifact | None = None
    no_artifact: str = ""
    # The worker sets it.
    reference: Reference | None = None
    drift: Drift | None = None

    def __post_init__(self) -> None:
        self.symptom = (self.symptom or Symptom(SymptomKind.RAISES, self.summary)) if self.verdict in FINDINGS else None
        usual = usual_fault(self.verdict)
        self.fault = usual and (self.fault or usual)


_TASK_SYNONYMS = {
    "text-generation": "causal-lm",
    "fill-mask": "masked-lm",
    "text-classification": "sequence-classification",
    "text2text-generation": "seq2seq-lm",
    "feature-extraction": "base",
}


def task_spelling(head: str) -> str:
    """The same for all names of a task: `causal-lm`, `text-generation` and `AutoModelForCausalLM`."""
    return re.sub(r"^automodel(for)?|[-_ ]", "", _TASK_SYNONYMS.get(head, head).lower()) or "base"


class Progress(Protocol):
    def __call__(self, stage: Stage, if_killed: Outcome | None = None) -> None:
        """Announces a stage. `if_killed` stands as the outcome should the process not survive that stage."""
