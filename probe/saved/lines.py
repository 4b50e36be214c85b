"""The lines that load a saved program and call it. A manifest and a repro show them, and `load` runs them."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..backends import needs
from ..backends.base import Rewrites
from ..contract.backends import Format
from ..models.subject import Call
from ..source.literals import bracketed, literal, quoted
from ..source.places import is_name

# The class of a container in a call or an output, in JSON that may be inside a string.
_CONTAINER = re.compile(rb'"type\\*": ?\\*"([A-Za-z_]\w*(?:\.\w+)*)\.\w+\\*"')
_OPERATOR = re.compile(rb"\bops\.([A-Za-z_]\w*)\.\w")
_BUILT_IN = {"builtins", "collections", "torch"}
_TORCHS_OPERATORS = re.compile(r"aten|prims?|higher_order|_?quantized\w*|profiler|mkl(dnn)?|onednn|inductor|_?c10d\w*")
_LARGEST_READ = 1 << 28


def named_in(path: Path) -> tuple[list[str], list[str]]:
    """The modules of the classes that one of torch's archives names, and the libraries of operators beside torch's."""
    modules: set[bytes] = set()
    libraries: set[bytes] = set()
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith((".json", ".py", "wrapper.cpp")) and member.file_size < _LARGEST_READ:
                content = archive.read(member)
                modules.update(_CONTAINER.findall(content))
                libraries.update(_OPERATOR.findall(content))
    return (
        [name for name in sorted(map(bytes.decode, modules)) if name.partition(".")[0] not in _BUILT_IN],
        [name for name in sorted(map(bytes.decode, libraries)) if not _TORCHS_OPERATORS.fullmatch(name)],
    )


def loading(kind: Format, file: str, imports: Sequence[str], rewrites: Rewrites) -> list[str]:
    """They set `program`. Importing a module is what registers its classes and operators."""
    name = quoted(file)
    if kind is Format.ONNX:
        level = f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{rewrites.optimization}"
        options = ["options = onnxruntime.SessionOptions()", level] if rewrites.optimization else []
        keywords = [f"{key}={literal(value)}" for key, value in rewrites.keywords.items()]
        arguments = ", ".join([name, *["options"] * bool(options), 'providers=["CPUExecutionProvider"]', *keywords])
        return ["import onnxruntime", *options, f"program = onnxruntime.InferenceSession({arguments})"]
    lines = ["import torch", *(f"import {module}" for module in imports)]
    if kind is Format.TORCHSCRIPT:
        return [*lines, f"program = torch.jit.load({name})"]
    if kind is Format.EXPORTED:
        return [*lines, f"program = torch.export.load({name}){'' if needs.export_takes_functions() else '.module()'}"]
    if kind is Format.AOT_INDUCTOR:
        checking = ["import os", 'os.environ["AOTI_RUNTIME_CHECK_INPUTS"] = "1"']
        return [
            *lines,
            "import torch._inductor.codecache",
            *checking,
            f"program = torch._inductor.aoti_load_package({name})",
        ]
    loaded = f"loaded = Runtime.get().load_program({name})"
    return [*lines, "from executorch.runtime import Runtime", loaded, 'program = loaded.load_method("forward")']


def calling(kind: Format, file: str, call: Call, names: Mapping[int, str]) -> list[str]:
    """They set `outputs`. `file` holds the call's tensors under these names. Raises UnwritableError."""
    as_arrays = kind is Format.ONNX
    if file.lower().endswith(".npz"):
        value = "array" if as_arrays else "torch.from_numpy(array)"
        reading = ["import numpy", f"inputs = {{name: {value} for name, array in numpy.load({quoted(file)}).items()}}"]
    else:
        package = "numpy" if as_arrays else "torch"
        reading = [f"from safetensors.{package} import load_file", f"inputs = load_file({quoted(file)})"]
    stand_ins = {key: f"inputs[{quoted(name)}]" for key, name in names.items()}
    if as_arrays:
        return [*reading, f"outputs = program.run(None, {literal(dict(call.kwargs), stand_ins)})"]
    if kind is Format.EXECUTORCH:
        return [*reading, f"outputs = program.execute({literal(list(call.args), stand_ins)})"]
    given = [literal(item, stand_ins) for item in call.args]
    if all(map(is_name, call.kwargs)):
        given += [f"{key}={literal(item, stand_ins)}" for key, item in call.kwargs.items()]
    else:
        given.append(f"**{literal(dict(call.kwargs), stand_ins)}")
    return [*reading, bracketed("outputs = program(", given, ")")]
