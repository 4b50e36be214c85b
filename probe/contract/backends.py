"""The table of backends. A result stores only a backend's name, which may be one that is no longer here."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal, get_args

from .options import BadBackendError, Option, holds_text, parse, spell, unknown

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
    # Whatever made a saved program.
    FILE = auto()


class Format(Enum):
    """What a program is saved as."""

    EXPORTED = "torch.export"
    TORCHSCRIPT = "TorchScript"
    ONNX = "ONNX"
    AOT_INDUCTOR = "AOTInductor"
    EXECUTORCH = "ExecuTorch"

    @property
    def runs_from_its_file(self) -> bool:
        """Whether every cell of such a backend judges the file, and not a program in memory."""
        return self not in (Format.EXPORTED, Format.TORCHSCRIPT)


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
    # Can capture the module that stands for one step of generation.
    generates: bool = True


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
    # The file that `keep` gives.
    saves: Format | None = None
    # The keys that may follow its name. For a keyword of its call that may not, the reason.
    options: Mapping[str, Option | str] = field(default_factory=dict)
    # The options in one name. Only `resolve` sets them.
    given: Mapping[str, Any] = field(default_factory=dict)

    def chosen(self) -> list[tuple[str, Any, Option]]:
        found = [(key, value, self.options[key]) for key, value in self.given.items()]
        return [(key, value, option) for key, value, option in found if isinstance(option, Option)]

    @property
    def runs_any_code(self) -> bool:
        """Whether its options can do what a script can, and so need a sandbox as one does."""
        return any(option.is_settings and holds_text(value) for _, value, option in self.chosen())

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

_INDUCTOR = replace(_COMPILED, weightless=False, through_inductor=True)

_Options = dict[str, "Option | str"]
_NONE = type(None)
_SIZES = "the `dynamic` scenario sets it, from the script's `dynamic_shapes` or its inputs"
_OBJECT = "it takes an object, so make the call in a script and check that as written"
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _flags(function: str, *keys: str) -> _Options:
    return dict.fromkeys(keys, Option(function))


# A setting of inductor's that has a key of its own, as `options` and `mode` do not go together.
_FALLBACK_RANDOM: _Options = {"fallback_random": Option("", is_step=True)}
_COMPILE_OPTIONS: _Options = {
    **_FALLBACK_RANDOM,
    "backend": Option("torch.compile", (str,)),
    "dynamic": Option("torch.compile", (bool, _NONE)),
    "mode": Option("torch.compile", (str, _NONE), words=_MODES),
    "options": Option("torch.compile", (dict, _NONE), is_settings=True),
    "recompile_limit": Option("torch.compile", (int, _NONE), least=1),
    **_flags("torch.compile", "fullgraph", "disable", "isolate_recompiles"),
    "dynamic_shapes": _SIZES,
}
_EXPORT_OPTIONS: _Options = {
    **_flags("torch.export.export", "strict", "prefer_deferred_runtime_asserts_over_guards"),
    "preserve_module_call_signature": Option("torch.export.export", (tuple, list)),
    "decompose": Option("torch.export.ExportedProgram.run_decompositions", is_step=True),
    "dynamic_shapes": _SIZES,
}
_FREEZING: _Options = {key: Option(f"torch.jit.{key}", is_step=True) for key in ("freeze", "optimize_for_inference")}
OptimizationLevel = Literal["disabled", "basic", "extended", "all"]
# One function fronts both exporters, and each ignores the other's keywords in silence.
_ONNX_OPTIONS: _Options = {
    "opset_version": Option("torch.onnx.export", (int, _NONE), least=7),
    "optimization_level": Option("", (str,), is_step=True, words=get_args(OptimizationLevel)),
    "disabled_optimizers": Option("", (tuple, list), is_step=True),
    "output_names": Option("torch.onnx.export", (tuple, list)),
    **_flags("torch.onnx.export", "keep_initializers_as_inputs", "verbose"),
    **dict.fromkeys(("dynamic_axes", "dynamic_shapes"), _SIZES),
    "dynamo": "`onnx` is dynamo=True, and `onnx_legacy` is dynamo=False",
    "export_params": "a file without its weights cannot be run",
    "input_names": "canitrace sets it, from the names of `forward`'s arguments",
}

AS_WRITTEN = "as_written"
LOAD = "load"

_TABLE = (
    # It writes no lines: probe/as_written/ runs the script's own.
    Backend(AS_WRITTEN, Family.SCRIPT, "", needs=Needs(implied=("setuptools",)), headline="runs as written"),
    Backend(
        "fx",
        Family.FX,
        "fx.trace",
        Traits(sees_hooks=False),
        default=True,
        checkup="fx",
        options={"concrete_args": Option("torch.fx.symbolic_trace", (dict,))},
    ),
    Backend(
        "hf_fx",
        Family.FX,
        "fx.trace_with_transformers",
        Traits(sees_hooks=False, takes_flags=False, generates=False),
        Needs(check="fx.require_tracer"),
        imports=("transformers.utils.fx",),
        adapt="fx.turn_cache_off",
        default=True,
        options={
            **_flags("transformers.utils.fx.symbolic_trace", "disable_check"),
            "input_names": "canitrace sets it, from the example",
        },
    ),
    Backend(
        "jit_trace",
        Family.TORCHSCRIPT,
        "torchscript.trace",
        needs=Needs(("torch.jit.trace",)),
        default=True,
        checkup="torchscript",
        saves=Format.TORCHSCRIPT,
        options={
            **_flags("torch.jit.trace", "strict", "check_trace"),
            "check_tolerance": Option("torch.jit.trace", (float, int), least=0),
            **_FREEZING,
        },
    ),
    Backend(
        "jit_script",
        Family.TORCHSCRIPT,
        "torchscript.script",
        Traits(sees_hooks=False, generates=False),
        Needs(("torch.jit.script",)),
        default=True,
        saves=Format.TORCHSCRIPT,
        options=_FREEZING,
    ),
    Backend(
        "dynamo",
        Family.COMPILE,
        "compile.dynamo",
        _DYNAMO,
        default=True,
        headline="compiles as one graph",
        checkup="dynamo",
        options=_COMPILE_OPTIONS,
    ),
    Backend(
        "dynamo_breaks", Family.COMPILE, "compile.dynamo_with_breaks", _DYNAMO, default=True, options=_COMPILE_OPTIONS
    ),
    Backend("aot_eager", Family.COMPILE, "compile.aot_eager", _COMPILED, options=_COMPILE_OPTIONS),
    Backend(
        "inductor",
        Family.COMPILE,
        "compile.inductor",
        _INDUCTOR,
        Needs(implied=("setuptools",)),
        imports=_INDUCTOR_IMPORTS,
        checkup="inductor",
        options=_COMPILE_OPTIONS,
    ),
    Backend(
        "compile",
        Family.COMPILE,
        "compile.stock",
        _INDUCTOR,
        Needs(implied=("setuptools",)),
        imports=_INDUCTOR_IMPORTS,
        default=True,
        options=_COMPILE_OPTIONS,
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
        saves=Format.EXPORTED,
        options=_EXPORT_OPTIONS,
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
        saves=Format.EXPORTED,
        options=_EXPORT_OPTIONS,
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
        saves=Format.AOT_INDUCTOR,
        options={
            **_EXPORT_OPTIONS,
            **_FALLBACK_RANDOM,
            "inductor_configs": Option("torch._inductor.aoti_compile_and_package", (dict,), is_settings=True),
        },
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
        saves=Format.ONNX,
        options={
            **_ONNX_OPTIONS,
            **_flags("torch.onnx.export", "optimize", "external_data", "fallback", "verify"),
            "custom_translation_table": _OBJECT,
        },
    ),
    Backend(
        "onnx_legacy",
        Family.ONNX,
        "onnx.through_torchscript",
        _OWN_RUNTIME,
        Needs(packages=("onnx", "onnxruntime"), check="onnx.require_torchscript"),
        imports=("onnx",),
        checkup="onnx",
        saves=Format.ONNX,
        options={
            **_ONNX_OPTIONS,
            **_flags("torch.onnx.export", "do_constant_folding", "autograd_inlining", "export_modules_as_functions"),
            "custom_opsets": Option("torch.onnx.export", (dict,)),
            **dict.fromkeys(("training", "operator_export_type"), _OBJECT),
        },
    ),
    Backend(
        "executorch",
        Family.EXPORT,
        "executorch.lower",
        replace(_OWN_RUNTIME, cpu_only=True, through_export=True),
        Needs(packages=("executorch",), check="executorch.require", implied=("setuptools",)),
        saves=Format.EXECUTORCH,
        options=_EXPORT_OPTIONS,
    ),
    # It captures nothing: probe/saved/ loads a program that was saved before.
    Backend(LOAD, Family.FILE, "", headline="loads and gives the same values"),
)
BACKENDS = {backend.name: backend for backend in _TABLE}
DEFAULT_BACKENDS = tuple(backend.name for backend in _TABLE if backend.default)
_POSITIONS = {name: position for position, name in enumerate(BACKENDS)}


@functools.lru_cache(maxsize=1024)
def resolve(name: str) -> Backend:
    """The row as this name's options make it. Raises BadBackendError for a name that cannot be run."""
    base, given = parse(name)
    if base not in BACKENDS:
        raise BadBackendError(unknown("backend", base, BACKENDS))
    row = BACKENDS[base]
    keys = sorted(key for key, option in row.options.items() if isinstance(option, Option))
    for key, value in given.items():
        option = row.options.get(key)
        if option is None:
            raise BadBackendError(unknown(f"{base} option", key, keys) if keys else f"{base} takes no options.")
        if isinstance(option, str):
            raise BadBackendError(f"{key} is not an option of {base}: {option}.")
        option.check(key, value)
    return _following(row, dict(sorted(given.items())))


def _following(row: Backend, given: Mapping[str, Any]) -> Backend:
    row = replace(row, given=given)
    if compiler := given.get("backend"):
        if compiler in ("eager", "aot_eager", "inductor"):
            like = BACKENDS["dynamo" if compiler == "eager" else compiler]
            return replace(row, traits=like.traits, needs=like.needs, imports=like.imports)
        return replace(row, traits=replace(_COMPILED, weightless=False), imports=())
    if "strict" in given and row.traits.through_export:
        redraws = row.traits.redraws - {NUMPY} | (_STRICT.redraws if given["strict"] else frozenset())
        return replace(row, traits=replace(row.traits, redraws=redraws, through_dynamo=given["strict"]))
    if any(map(given.get, _FREEZING)):
        return replace(row, traits=replace(row.traits, trains=False))
    return row


def canonical(name: str) -> str:
    """The same for all spellings of a backend. Raises as `resolve` does."""
    row = resolve(name)
    return spell(row.name, row.given)


def runnable(name: str) -> Backend | None:
    """None for a stored name that is no longer here, or that a newer canitrace queued."""
    try:
        return resolve(name)
    except BadBackendError:
        return None


def row_of(name: str) -> Backend | None:
    """To describe a stored name, even one with options that cannot be run."""
    return runnable(name) or BACKENDS.get(name.partition("[")[0])


def default_backends(as_written: bool, saved: bool = False) -> tuple[str, ...]:
    """Those that a model gets from a job that names none."""
    return (LOAD,) if saved else (AS_WRITTEN,) if as_written else DEFAULT_BACKENDS


def are_defaults(names: Iterable[str]) -> bool:
    """Whether a job that names none could have these. One from before `compile` was among them lacks it."""
    return set(names) - {AS_WRITTEN, LOAD} in (set(), set(DEFAULT_BACKENDS), set(DEFAULT_BACKENDS) - {"compile"})


def position(name: str) -> tuple[int, str]:
    """Sorts names as the table has them, and those that it lacks last."""
    return _POSITIONS.get(name.partition("[")[0], len(_POSITIONS)), name


def ordered(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=position)
