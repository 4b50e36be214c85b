"""How a probe is started: its command line, its sandbox and its clean environment."""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canitrace.app.rules.outside import InPlace
from canitrace.workers import cuda_driver, machine
from canitrace.workers.children import spawn
from canitrace.workers.interpreter import Interpreter
from canitrace.workers.probing import landlock_script
from canitrace.workers.probing.sandbox import DRIVER, FILES, INSIDE, Sandbox

# Some processors need these for right answers from older OpenBLAS builds. Nothing else of ours is passed on.
_PASSED_ON = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# For the loader, the linker and Triton. They name a folder with the driver's libraries and no others.
_FIND_THE_DRIVER = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "TRITON_LIBCUDA_PATH")
PIPES: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}


@dataclass(frozen=True)
class ProbeSpec:
    """Probes with equal specs can stand in for each other."""

    interpreter: Interpreter
    sandbox: Sandbox | None
    scratch_parent: Path
    # Whose models it may run. Two submitters' scripts never share a probe.
    tenant: str
    hub_cache: Path
    max_graph_bytes: int
    gpu: machine.Gpu | None = None
    # A model's large files, which it may read and cannot write.
    files: tuple[InPlace, ...] = ()

    @property
    def can_protect_files(self) -> bool:
        return self.sandbox is not None or landlock_script.is_available()

    def view_of_file(self, file: InPlace) -> Path:
        return FILES / str(self.files.index(file)) / Path(file.path).name if self.sandbox else Path(file.path)

    def view_of(self, scratch: Path) -> Path:
        """Where the probe sees its scratch folder."""
        return INSIDE if self.sandbox else scratch


def launch(spec: ProbeSpec, scratch: Path, events_fd: int, warm: bool) -> subprocess.Popen[bytes]:
    command, variables = command_for(spec, scratch, events_fd, warm)
    # Passed here, because bubblewrap's --clearenv would leave ours readable in /proc/1/environ.
    return spawn(command, env=variables, cwd=scratch, pass_fds=[events_fd], **PIPES)


def command_for(spec: ProbeSpec, scratch: Path, events_fd: int, warm: bool) -> tuple[list[str], dict[str, str]]:
    """With its variables. A probe that is kept between commands is used only while both would be the same."""
    interpreter = spec.interpreter
    start = machine.PROBE_FOLDER / "start.py"
    command = [str(interpreter.python), str(start), str(events_fd), "warm" if warm else "cold"]
    spec.hub_cache.mkdir(parents=True, exist_ok=True)
    # Before the sandbox looks for the devices, as asking the driver is what creates some of them.
    driver = cuda_driver.driver().libraries if spec.gpu else {}
    toolkit = cuda_driver.toolkit() if spec.gpu else None
    if spec.sandbox:
        shown = [*shown_to(spec), machine.PROBE_FOLDER, spec.hub_cache]
        shown += cuda_driver.toolkit_folders(toolkit) if toolkit else []
        files = {spec.view_of_file(file): file.path for file in spec.files}
        command = spec.sandbox.wrap(command, scratch, shown, gpu=spec.gpu is not None, driver=driver, files=files)
    elif spec.files:
        kept = {str(Path(file.path).parent) for file in spec.files}
        command = [sys.executable, "-I", "-S", landlock_script.__file__, str(scratch), *kept, "--", *command]
    variables = variables_of(spec, spec.view_of(scratch)) | ({"CUDA_HOME": str(toolkit)} if toolkit else {})
    if driver:
        folder = DRIVER if spec.sandbox else _folder_of_links(driver, spec.scratch_parent.with_name("drivers"))
        variables |= dict.fromkeys(_FIND_THE_DRIVER, str(folder))
    return command, variables


def _folder_of_links(files: dict[str, Path], parent: Path) -> Path:
    """Named by its contents, as machines with different drivers may share a home."""
    folder = parent / hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in files.items():
        with suppress(FileExistsError):
            (folder / name).symlink_to(target)
    return folder


def shown_to(spec: ProbeSpec) -> list[Path]:
    """Its environment and its compiler."""
    interpreter, compiler = spec.interpreter, machine.compiler()
    shown = [*interpreter.read_paths, *([interpreter.overlay] if interpreter.overlay else [])]
    return shown + ([compiler.path.resolve().parents[1], compiler.path] if compiler else [])


def variables_of(spec: ProbeSpec, root: Path) -> dict[str, str]:
    compiler = machine.compiler()
    variables = {
        "PATH": f"{spec.interpreter.python.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": root / "home",
        "USER": "canitrace",
        "LANG": "C.UTF-8",
        "TMPDIR": root / "tmp",
        "XDG_CACHE_HOME": root / "cache",
        "TORCHINDUCTOR_CACHE_DIR": root / "cache" / "inductor",
        "TRITON_CACHE_DIR": root / "cache" / "triton",
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
        # One that was named and not found is passed on, or the probe would use g++ unasked.
        "CXX": compiler.path if compiler else os.environ.get("CXX"),
        "PYTHONPATH": spec.interpreter.overlay,
        "PYTHONHASHSEED": 0,
        "PYTHONUNBUFFERED": 1,
        "PYTHONDONTWRITEBYTECODE": 1,
        # After a parallel operation in the parent, a forked child hangs on its first one.
        "OMP_NUM_THREADS": 1,
        "MKL_NUM_THREADS": 1,
        "OPENBLAS_NUM_THREADS": 1,
        "TOKENIZERS_PARALLELISM": "false",
        "CUDA_VISIBLE_DEVICES": spec.gpu.uuid if spec.gpu else "",
        # Lets torch ask whether there is a GPU without initialising CUDA, which a fork would not survive.
        "PYTORCH_NVML_BASED_CUDA_CHECK": 1,
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
        # cuBLAS and cuDNN then use no TF32, even where a model turns it on again inside its own call.
        "NVIDIA_TF32_OVERRIDE": 0 if spec.gpu else None,
        "HF_HUB_CACHE": root / "hub",
        "HF_HUB_OFFLINE": 1,
        "TRANSFORMERS_OFFLINE": 1,
        **{name: os.environ.get(name) for name in _PASSED_ON},
    }
    return {name: str(value) for name, value in variables.items() if value is not None}
