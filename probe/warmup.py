"""Work that every cell would repeat, done once before the fork. Nothing here may change a verdict."""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import importlib
import importlib.machinery
import io
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import kernels
from .contract import ModelKind, ModelSource
from .contract.backends import AS_WRITTEN, BACKENDS, Backend, runnable

if TYPE_CHECKING:
    from .backends.toolchain import InstructionSets

# What nearly every architecture imports.
_TRANSFORMERS = (
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
    "transformers.generation.utils",
    "transformers.masking_utils",
    "transformers.modeling_layers",
    "transformers.processing_utils",
)
# What its first compile imports, on any device. None of them registers a pattern or an operator.
_INDUCTORS_LATE_IMPORTS = (
    "sympy.tensor.tensor",
    "torch._inductor.choices",
    "torch._inductor.codegen.cpp_wrapper_gpu",
    "torch._inductor.codegen.cuda_combined_scheduling",
    "torch._inductor.codegen.halide",
    "torch._inductor.codegen.mps",
    "torch._inductor.codegen.pallas",
    "torch._inductor.codegen.wrapper_fxir",
)
# Long files that dynamo steps into for most models.
_OFTEN_TRACED = (
    "torch.nn.modules.module",
    "torch.nn.modules.container",
    "transformers.configuration_utils",
    "transformers.masking_utils",
    "transformers.modeling_utils",
    "transformers.utils.generic",
    "transformers.utils.import_utils",
)


@contextlib.contextmanager
def _optional() -> Iterator[None]:
    """A step that fails here fails again in the cell, where it is reported."""
    with contextlib.suppress(Exception, SystemExit):
        yield


def _import(*names: str) -> None:
    for name in names:
        with _optional():
            importlib.import_module(name, __package__)


@functools.cache
def _instruction_sets() -> InstructionSets:
    from .backends.toolchain import InstructionSets

    return InstructionSets()


def warm_environment() -> None:
    # Lets torch ask whether there is a GPU without initialising CUDA, which a fork does not survive.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    # Nearly all that is made here lives on, so looking for garbage on the way would only cost time.
    gc.disable()
    import torch

    torch.set_num_threads(1)
    importlib.import_module(".diagnosis.experiments", __package__)
    _instruction_sets()
    with _optional():
        # Its own would be one lock for all cells, and making it settles multiprocessing's start method.
        importlib.import_module("tqdm").tqdm.set_lock(threading.RLock())
    _import("torch._dynamo", "torch._export", "torch.export", *_TRANSFORMERS)
    _import(".models.hf.subjects", ".diagnosis.repro.architecture")
    _read_often_traced_files()
    gc.freeze()
    gc.enable()
    # On a machine with a GPU, tracing saves the generator's state and so initialises CUDA.
    if not torch.cuda.is_available():
        _first_captures(torch)
    gc.collect()
    # Otherwise each child's first collection copies every page that holds an object.
    gc.freeze()


def _read_often_traced_files() -> None:
    """dynamo tokenises each file that it steps into, to name the function that a line is in."""
    for name in _OFTEN_TRACED:
        with _optional():
            importlib.import_module("torch._dynamo.funcname_cache").get_funcname(sys.modules[name].__file__, 1)


def _first_captures(torch: Any) -> None:
    class Tiny(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layer = torch.nn.Linear(3, 3)

        def forward(self, x: Any) -> Any:
            return self.layer(x).softmax(-1) + x.shape[0]

    def round_trip(strict: bool) -> None:
        file = io.BytesIO()
        torch.export.save(torch.export.export(Tiny(), (torch.ones(2, 3),), strict=strict), file)
        file.seek(0)
        torch.export.load(file).module()(torch.ones(2, 3))

    def compile_twice() -> None:
        compiled = torch.compile(Tiny(), backend="aot_eager", fullgraph=True)
        compiled(torch.ones(2, 3))
        compiled(torch.ones(4, 3))

    steps: list[Callable[[], None]] = [compile_twice, lambda: round_trip(False), lambda: round_trip(True)]
    for step in steps:
        with _optional(), warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            step()
    with _optional():
        torch._dynamo.reset()


def gains_from_warm_inductor(model: ModelSource, folder: str, backends: list[str]) -> bool:
    """Beside a GPU, its imports may start CUDA."""
    has_gpu = bool(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return not has_gpu and any(row.needs_compiler for row in _rows(model, folder, backends))


def warm_inductor() -> None:
    """Its patterns are left to the cell: which are registered depends on settings that a script may change."""
    gc.disable()
    _import(".backends.compile", *BACKENDS["compile"].imports, *_INDUCTORS_LATE_IMPORTS)
    with _optional():
        # A hash of all of torch's source.
        importlib.import_module("torch._inductor.codecache").torch_key()
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        with _optional():
            # And one of Triton's, if inductor has imported it.
            sys.modules[name].triton_key()
    gc.freeze()
    gc.enable()


def _rows(model: ModelSource, folder: str, backends: list[str]) -> list[Backend]:
    if AS_WRITTEN in backends:
        with _optional():
            backends = [*backends, *_likely_backends(Path(folder, model.entry or "").read_bytes())]
    return [row for row in map(runnable, backends) if row and row.function]


def warm_batch(model: ModelSource, folder: str, backends: list[str]) -> None:
    kernels.use_workers_cache(Path(folder).parent)
    runs_as_written = model.as_written or AS_WRITTEN in backends
    rows = _rows(model, folder, backends)
    for row in rows:
        _import(f".backends.{row.function.rpartition('.')[0]}", *row.imports)
    if any(row.needs_compiler for row in rows):
        with _optional():
            _instruction_sets().check()
    _instruction_sets().close()
    with _optional():
        if runs_as_written:
            # Its libraries may capture as they are imported, which must be seen.
            _import(".as_written.cell", ".as_written.captures", ".as_written.lending")
        elif model.saved:
            _import(".saved.cell")
        elif model.kind is ModelKind.SCRIPT:
            _import_for_script(Path(folder), model)
        else:
            from .models import hf

            hf.preload(model, folder)
    gc.freeze()


def _likely_backends(source: bytes) -> list[str]:
    """Those whose imports a script that captures by itself will probably make, in each of its runs."""
    by_default = re.search(rb"\.compile\(|@torch\.compile", source) and not re.search(rb"backend *=", source)
    names = ["inductor"] * bool(by_default or re.search(rb"""['"]inductor['"]|aoti?_compile""", source))
    return names + ["onnx_legacy" if b"dynamo=False" in source else "onnx"] * (b"onnx" in source)


def renew_thread_pool() -> None:
    """Call after the last fork. torch replaces its pool at the next use, and autograd's threads would race to."""
    import torch

    torch.set_num_threads(torch.get_num_threads())


def _import_for_script(folder: Path, model: ModelSource) -> None:
    """Imports the installed packages that the script starts by importing, and none of the user's own code."""
    script = folder / (model.entry or "")
    own = [str(folder), str(script.parent), *(str(folder / path) for path in model.import_paths)]
    for statement in ast.parse(script.read_bytes()).body:
        if isinstance(statement, ast.Import):
            wanted: list[tuple[str, list[str]]] = [(alias.name, []) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            wanted = [(statement.module, [alias.name for alias in statement.names])]
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        else:
            # What follows may depend on this, as when a script sets a variable that a library reads at import.
            return
        for module, names in wanted:
            top = module.partition(".")[0]
            if top not in sys.modules and importlib.machinery.PathFinder.find_spec(top, own):
                return
            loaded = importlib.import_module(module)
            for name in names:
                # transformers imports a model's code when its class is first asked for.
                getattr(loaded, name, None)
