"""Errors that are no fault of a backend's: what the release, the machine or the script's surroundings lack."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable

import torch

from ..backends.onnx import RUNTIME_LIMITS
from ..contract import Device, Fault, Outcome, Stage, Symptom, SymptomKind, Verdict
from ..failures import describe_error, headline
from ..locations import is_ours
from ..models.subject import NotAvailableError
from ..shortages import shortage_behind
from ..tracebacks import chain, text_of
from .events import Event, Kind

_CAPTURING = (
    r"compile|export|export_for_training|draft_export|capture_pre_autograd_graph"
    r"|trace|trace_module|script|freeze|load|save"
    r"|optimize_for_inference|dynamo_export|aoti_\w+|aot_compile|aot_load|load_package|unflatten|Dim|run_decompositions"
)
_NO_FUNCTION = re.compile(
    rf"module '(?P<a>torch[\w.]*)' has no attribute '(?P<b>{_CAPTURING})'"
    rf"|cannot import name '(?P<c>{_CAPTURING}|fx)' from '(?P<d>(torch|transformers\.utils)[\w.]*)'"
    r"|No module named '(?P<e>transformers\.utils\.fx|torch\.(export|_export|_inductor\.package)[\w.]*)'"
)
_NO_OPTION = re.compile(
    r"TypeError: compile\(\) got an unexpected keyword|AttributeError: torch\._\w+\.config\.[\w.]+ does not exist"
    r"|InvalidBackend: |RuntimeError: Unexpected optimization option"
)
_NO_TOOL = re.compile(r"(No module named '|Module )(onnx\w*|triton|setuptools|pkg_resources)\b")
_NEEDS_A_GPU = re.compile(
    r"not compiled with (CUDA|XPU)|Found no NVIDIA driver|No CUDA GPUs are available"
    r"|Cannot (access accelerator|initialize CUDA)"
    r"|not linked with support for (mps|cuda|xpu)|from the '(MPS|CUDA|XPU)' backend"
    r"|torch\.cuda\.is_available\(\) is False"
    r"|libcuda\.so|assert torch\.cuda\.is_available|CUDA driver version|CUDAExecutionProvider"
)
_NEEDS_THE_NETWORK = re.compile(
    r"^(gaierror|URLError|ConnectionError|ConnectError|NameResolutionError|OfflineModeIsEnabled|LocalEntryNotFoundError)\b"
    r"|Network is unreachable|name resolution|couldn't connect to '|^RuntimeError: Error downloading ",
    re.MULTILINE,
)
_MACHINERY = re.compile(r"/torch/(jit|fx|export|_export|onnx|_dynamo|_inductor)/|/onnx\w*/|/utils/fx\.py")


def _text(error: BaseException) -> str:
    return "\n".join(f"{type(link).__name__}: {text_of(link)}" for link in chain(error))


def _lacking(what: str, error: BaseException, fault: Fault, verdict: Verdict = Verdict.UNAVAILABLE) -> Outcome:
    failure = describe_error(error, Stage.LOAD)
    line = headline(failure)
    return Outcome(verdict, f"{what}: {line}", failure, fault=fault, symptom=Symptom(SymptomKind.RAISES, line))


def _of_the_machine(error: BaseException) -> Outcome | None:
    if shortage := shortage_behind(error):
        return _lacking(shortage.what, error, Fault.MACHINE, shortage.verdict)
    if isinstance(error, NotAvailableError):
        return Outcome(Verdict.UNAVAILABLE, str(error), fault=error.fault)
    if missing := _NO_TOOL.search(_text(error)):
        return _lacking(f"this environment lacks {missing[2]}", error, Fault.MACHINE)
    return None


def of_event(error: BaseException, event: Event) -> Outcome | None:
    text = text_of(error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if not is_ours(frame.f_code.co_filename)]
    # Past the decorators of a capture function, the keyword would be the model's.
    is_direct = len(frames) <= 2 and event.kind is not Kind.USE
    if isinstance(error, TypeError) and "unexpected keyword argument" in text and is_direct:
        return _lacking(f"torch {torch.__version__} lacks an option that the script uses", error, Fault.BACKEND)
    if event.name.endswith("InferenceSession") and any(limit in text for limit in RUNTIME_LIMITS):
        return _lacking("captured, but this onnxruntime cannot load it", error, Fault.BACKEND, Verdict.UNVERIFIED)
    if isinstance(error, FileNotFoundError) and event.kind is not Kind.USE and "No such file" in text and is_direct:
        return _lacking("the script needs a file or a folder that is not there", error, Fault.MODEL, Verdict.BROKEN)
    return _of_the_machine(error)


def of_script(error: BaseException, device: Device) -> Outcome | None:
    text = _text(error) + headline(describe_error(error, Stage.LOAD))
    if device is Device.CPU and _NEEDS_A_GPU.search(text):
        return _lacking("the script needs a GPU, and this cell has none (see --device)", error, Fault.MACHINE)
    if found := _of_the_machine(error):
        return found
    if lacked := _NO_FUNCTION.search(f"{text_of(error)}") if isinstance(error, (AttributeError, ImportError)) else None:
        name = lacked["e"] or f"{lacked['a'] or lacked['d']}.{lacked['b'] or lacked['c']}"
        release = "this transformers" if name.startswith("transformers") else f"torch {torch.__version__}"
        return Outcome(Verdict.UNAVAILABLE, f"{release} has no {name}", fault=Fault.BACKEND)
    if _NO_OPTION.search(text):
        return _lacking(f"torch {torch.__version__} lacks an option that the script uses", error, Fault.BACKEND)
    if _NEEDS_THE_NETWORK.search(text):
        what = "the script needs the network, and a cell has none (send the data with it, or name a `hub` repository)"
        return _lacking(what, error, Fault.MACHINE)
    reasons = {
        "the script needs a file that was not sent with it (see --include)": isinstance(error, FileNotFoundError)
        or bool(re.search(r"No such file or directory|NO_SUCHFILE|filename .* does not exist", text)),
        "the script needs a package that is not installed (see --with)": isinstance(error, ModuleNotFoundError)
        and not (error.name or "").startswith("torch."),
        "the script needs arguments or typed input, and gets none": _reads_arguments(error),
    }
    reason = next((what for what, applies in reasons.items() if applies), None)
    return _lacking(reason, error, Fault.MODEL, Verdict.BROKEN) if reason else None


def _reads_arguments(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__) if isinstance(error, (SystemExit, IndexError, EOFError)) else []
    return any(it.filename.endswith("/argparse.py") or re.search(r"\bargv\b|\binput\(", it.line or "") for it in frames)


def is_from_machinery(error: BaseException, is_own: Callable[[str], bool]) -> bool:
    """Such as `eval()` on an exported program, which the original would have taken."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    last_own = max((index for index, file in enumerate(files) if is_own(file)), default=len(files))
    entered = next((file for file in files[last_own + 1 :] if not is_ours(file)), "")
    if entered.endswith("/torch/__init__.py"):
        return any(frame.f_code.co_name == "compile" for frame, _ in traceback.walk_tb(error.__traceback__))
    return bool(_MACHINERY.search(entered))


def identities(error: BaseException) -> list[tuple[int, str]]:
    """An error keeps its frames alive, so only this much is kept of one that the script may catch."""
    return [(id(link), type(link).__name__) for link in chain(error)]
