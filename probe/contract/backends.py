"""The table of backends. A result stores only a backend's name, which may be one that is no longer here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

# The random generators that a backend may draw from in its own way.
TORCH = "torch"
NUMPY = "numpy"


class Family(Enum):
    """Those that stand in for each other most readily are side by side."""

    COMPILE = auto()
    EXPORT = auto()
    ONNX = auto()
    TORCHSCRIPT = auto()
    FX = auto()
    # Whatever the script itself calls.
    SCRIPT = auto()


@dataclass(frozen=True)
class Traits:
    # Captures during the first call, and must take every valid input.
    just_in_time: bool = False
    # The random generators whose draws it may make in its own way.
    redraws: frozenset[str] = frozenset()
    # Returns a flat list of tensors, and need not write to its arguments.
    flat_outputs: bool = False
    # Works on copies of the containers that it is given.
    rebuilds_arguments: bool = False
    trains: bool = True
    # Can capture a model that has no weights.
    weightless: bool = False
    cpu_only: bool = False
    # What it is built on, and so whose needs and workarounds it shares.
    through_dynamo: bool = False
    through_export: bool = False
    through_inductor: bool = False
    # Captures what the model's own forward hooks do.
    sees_hooks: bool = True
    # Passes on arguments that are not tensors, such as `return_dict=False`.
    takes_flags: bool = True


@dataclass(frozen=True)
class Needs:
    # Such as "torch.jit.trace". A release that lacks one does not have the backend.
    features: tuple[str, ...] = ()
    # To be installed beside torch.
    packages: tuple[str, ...] = ()
    # A function that tests for anything else: it takes the device, and raises NotAvailableError.
    check: str = ""
    # Packages that it may use and that nothing asks for, so that a repro has to.
    implied: tuple[str, ...] = ()


@dataclass(frozen=True)
class Backend:
    """Functions are named as text, `file.function` in probe/backends/, since importing them takes torch."""

    name: str
    family: Family
    # Writes its lines.
    function: str
    traits: Traits = field(default_factory=Traits)
    needs: Needs = field(default_factory=Needs)
    # Imported ahead of the fork, where they exist. Other backends' cells get them too, so none may change torch.
    imports: tuple[str, ...] = ()
    # A function that changes every copy of the model, eager's too, and says how.
    adapt: str = ""
    # The same call with the other strictness, which a diagnosis may advise.
    counterpart: str = ""
    # Run by a job that names no backend.
    default: bool = False
    # What a pass means, for the backends that most people ask about. A model's summary opens with these.
    headline: str = ""
    # The line of `canitrace doctor` that tries it. Of those that share one, the first that the release has is tried.
    checkup: str = ""

    @property
    def needs_compiler(self) -> bool:
        return self.traits.through_inductor

    @property
    def packages(self) -> tuple[str, ...]:
        """What a repro pins beside torch, where the environment has it."""
        return self.needs.packages + self.needs.implied


# dynamo turns numpy's random functions into torch's. A compiler also replaces or reorders torch's own.
_DYNAMO = Traits(just_in_time=True, redraws=frozenset({NUMPY}), weightless=True, through_dynamo=True)
_COMPILED = replace(_DYNAMO, redraws=frozenset({NUMPY, TORCH}))
_EXPORT = Traits(rebuilds_arguments=True, weightless=True, through_export=True)
_STRICT = replace(_EXPORT, redraws=frozenset({NUMPY}), through_dynamo=True)
_OWN_RUNTIME = Traits(redraws=frozenset({TORCH}), flat_outputs=True, trains=False)
_INDUCTOR_IMPORTS = (
    "torch._inductor.compile_fx",
    "torch._inductor.codegen.cpp",
    "torch._inductor.codegen.cpp_wrapper_cpu",
    "torch._inductor.fx_passes.joint_graph",
    "torch._inductor.fx_passes.post_grad",
    "torch._inductor.scheduler",
    "torch.utils.cpp_extension",
)

AS_WRITTEN = "as_written"

_TABLE = (
    # It writes no lines: probe/as_written/ runs the script's own.
    Backend(AS_WRITTEN, Family.SCRIPT, "", needs=Needs(implied=("setuptools",)), headline="runs as written"),
    Backend("fx", Family.FX, "fx.trace", Traits(sees_hooks=False), default=True, checkup="fx"),
    Backend(
        "hf_fx",
        Family.FX,
        "fx.trace_with_transformers",
        Traits(sees_hooks=False, takes_flags=False),
        Needs(check="fx.require_tracer"),
        imports=("transformers.utils.fx",),
        adapt="fx.turn_cache_off",
        default=True,
    ),
    Backend(
        "jit_trace",
        Family.TORCHSCRIPT,
        "torchscript.trace",
        needs=Needs(("torch.jit.trace",)),
        default=True,
        checkup="torchscript",
    ),
    Backend(
        "jit_script",
        Family.TORCHSCRIPT,
        "torchscript.script",
        Traits(sees_hooks=False),
        Needs(("torch.jit.script",)),
        default=True,
    ),
    Backend(
        "dynamo",
        Family.COMPILE,
        "compile.dynamo",
        _DYNAMO,
        default=True,
        headline="compiles as one graph",
        checkup="dynamo",
    ),
    Backend("dynamo_breaks", Family.COMPILE, "compile.dynamo_with_breaks", _DYNAMO, default=True),
    Backend("aot_eager", Family.COMPILE, "compile.aot_eager", _COMPILED),
    Backend(
        "inductor",
        Family.COMPILE,
        "compile.inductor",
        replace(_COMPILED, weightless=False, through_inductor=True),
        Needs(implied=("setuptools",)),
        imports=_INDUCTOR_IMPORTS,
        checkup="inductor",
    ),
    Backend(
        "export",
        Family.EXPORT,
        "export.non_strict",
        _EXPORT,
        Needs(("torch.export.export",), check="export.require_non_strict"),
        counterpart="export_strict",
        default=True,
        headline="exports",
        checkup="export",
    ),
    Backend(
        "export_strict",
        Family.EXPORT,
        "export.strict",
        _STRICT,
        Needs(("torch.export.export",)),
        counterpart="export",
        default=True,
        checkup="export",
    ),
    Backend(
        "pre_autograd",
        Family.EXPORT,
        "export.pre_autograd",
        replace(_STRICT, through_export=False),
        Needs(("torch._export.capture_pre_autograd_graph",)),
        default=True,
    ),
    Backend(
        "aot_inductor",
        Family.EXPORT,
        "aot_inductor.compile_ahead",
        replace(_EXPORT, redraws=_COMPILED.redraws, trains=False, weightless=False, through_inductor=True),
        Needs(check="aot_inductor.require", implied=("setuptools",)),
        imports=_INDUCTOR_IMPORTS,
        checkup="aot_inductor",
    ),
    Backend(
        "onnx",
        Family.ONNX,
        "onnx.through_dynamo",
        replace(_OWN_RUNTIME, through_export=True),
        Needs(packages=("onnx", "onnxscript", "onnxruntime"), check="onnx.require_dynamo"),
        imports=(
            "onnx",
            "onnxscript.optimizer",
            "onnxscript.function_libs.torch_lib.ops",
            "torch.onnx._internal.exporter._compat",
        ),
        checkup="onnx",
    ),
    Backend(
        "onnx_legacy",
        Family.ONNX,
        "onnx.through_torchscript",
        _OWN_RUNTIME,
        Needs(packages=("onnx", "onnxruntime"), check="onnx.require_torchscript"),
        imports=("onnx",),
        checkup="onnx",
    ),
    Backend(
        "executorch",
        Family.EXPORT,
        "executorch.lower",
        replace(_OWN_RUNTIME, cpu_only=True, through_export=True),
        Needs(packages=("executorch",), check="executorch.require", implied=("setuptools",)),
    ),
)
BACKENDS = {backend.name: backend for backend in _TABLE}
DEFAULT_BACKENDS = tuple(backend.name for backend in _TABLE if backend.default)
_POSITIONS = {name: position for position, name in enumerate(BACKENDS)}


def row_of(name: str) -> Backend | None:
    """To describe a stored name, such as `export` or `export[key=value]`. Only a name in BACKENDS may be run."""
    return BACKENDS.get(name.partition("[")[0])


def default_backends(as_written: bool) -> tuple[str, ...]:
    """Those that a model gets from a job that names none."""
    return (AS_WRITTEN,) if as_written else DEFAULT_BACKENDS


def are_defaults(names: Iterable[str]) -> bool:
    """Whether a job that names none could have these."""
    return set(names) - {AS_WRITTEN} in (set(), set(DEFAULT_BACKENDS))


def position(name: str) -> tuple[int, str]:
    """Sorts names as the table has them, and those that it lacks last."""
    return _POSITIONS.get(name.partition("[")[0], len(_POSITIONS)), name


def ordered(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=position)
