"""The layers that a program passes through."""

from __future__ import annotations

from collections.abc import Collection

from ...backends import needs
from ...contract.backends import Backend, Family
from ...contract.looks import Layer

# Each runs the layers up to its own.
COMPILERS = {
    Layer.DYNAMO: "eager",
    Layer.AOT_AUTOGRAD: "aot_eager",
    Layer.DECOMPOSITIONS: "aot_eager_decomp_partition",
    Layer.INDUCTOR: "inductor",
}
_ONNX = [Layer.CAPTURE, Layer.TRANSLATION, Layer.REWRITES]
_OWN_COMPILERS = {"dynamo": "eager", "dynamo_breaks": "eager", "aot_eager": "aot_eager"}


def of_backend(row: Backend, *, reloaded: bool) -> list[Layer]:
    """Empty for one that has no layers to tell apart."""
    if row.family is Family.COMPILE:
        return _of_compiler(row.given.get("backend") or _OWN_COMPILERS.get(row.name, "inductor"))
    if row.family is Family.ONNX:
        return _ONNX[: -1 if row.given.get("optimization_level") == "disabled" else None]
    exported = [Layer.CAPTURE, *[Layer.DECOMPOSITIONS] * bool(row.given.get("decompose"))]
    if row.name == "aot_inductor":
        return [*exported, Layer.INDUCTOR] if needs.feature("torch._inductor", "aoti_load_package") else []
    if row.name in ("export", "export_strict", "pre_autograd"):
        return exported + [Layer.SAVE_AND_LOAD] * reloaded
    return []


def of_capture(function: str, compiler: str, steps: Collection[str]) -> list[Layer]:
    """For a script's own capture, and the names of what it did to the program."""
    if compiler:
        return _of_compiler(compiler)
    if function == "torch.onnx.export":
        return _ONNX
    if function.endswith("aoti_compile_and_package"):
        return [Layer.CAPTURE, Layer.INDUCTOR]
    if function.startswith(("torch.export.", "torch._export.")) and not function.endswith("aot_compile"):
        later = {Layer.DECOMPOSITIONS: "run_decompositions", Layer.SAVE_AND_LOAD: "torch.export.save"}
        return [Layer.CAPTURE, *(layer for layer, step in later.items() if step in steps)]
    return []


def _of_compiler(name: str) -> list[Layer]:
    names = list(COMPILERS.values())
    return list(COMPILERS)[: names.index(name) + 1] if name in names else [Layer.DYNAMO, Layer.OTHER_COMPILER]
