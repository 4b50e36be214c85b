"""The bubblewrap command that a probe runs under. docs/security.md has the threat model."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from canitrace.app.errors import UnavailableError
from canitrace.app.settings import Settings

# Where the scratch folder appears inside.
INSIDE = Path("/tmp")
DRIVER = Path("/nvidia-driver")
FILES = Path("/files")

# A short list, never "/": a Unix socket under a read-only mount can still be connected to.
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system/cpu"]
_SYSTEM += ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/localtime"]


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: str
    # Kept out of view even where they lie inside a folder that is shown.
    hidden: tuple[Path, ...]
    # The kernel gives no new /proc where part of the present one is covered, as NVIDIA's container runtime does.
    own_processes: bool = True

    def wrap(
        self,
        command: list[str],
        scratch: Path,
        shown: Iterable[Path],
        gpu: bool = False,
        driver: Mapping[str, Path] | None = None,
        files: Mapping[Path, str] | None = None,
    ) -> list[str]:
        """The files of `driver` appear under those names in the folder DRIVER, without the folders that hold them.

        So do `files`, each at the path that is its key.
        """
        arguments = [self.bubblewrap, "--cap-drop", "ALL", "--new-session", "--die-with-parent", *self._namespaces()]
        arguments += ["--hostname", "sandbox", "--dev", "/dev", "--bind", str(scratch), str(INSIDE)]
        arguments += ["--bind", str(scratch / "shm"), "/dev/shm"]
        if gpu:
            arguments += ["--ro-bind", "/sys", "/sys"]
            for device in sorted(Path("/dev").glob("nvidia*")):
                arguments += ["--dev-bind", str(device), str(device)]
        for name, library in (driver or {}).items():
            arguments += ["--ro-bind-try", str(library), str(DRIVER / name)]
        for inside, file in (files or {}).items():
            arguments += ["--ro-bind-try", file, str(inside)]
        mounts, masks = self._mounts([*map(Path, _SYSTEM), *shown])
        arguments += mounts
        # Only the scratch folder stays writable, so that wiping it leaves a cell nothing of the one before.
        for folder in [*masks, "/dev", "/"]:
            arguments += ["--remount-ro", str(folder)]
        return [*arguments, "--chdir", str(INSIDE), "--", *command]

    def _namespaces(self) -> list[str]:
        """/proc stays writable: CUDA's driver names its threads there, and a cell sets its `oom_score_adj`."""
        if self.own_processes:
            arguments = ["--unshare-all", "--proc", "/proc"]
        else:
            # Process ids must be those of that /proc. The user namespace alone keeps others' variables and memory shut.
            arguments = ["--unshare-user", "--unshare-ipc", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try"]
            arguments += ["--bind", "/proc", "/proc"]
        if os.geteuid() == 0:
            # Root needs no capability to write the kernel's settings, and bubblewrap covers only some of them.
            for entry in Path("/proc").iterdir():
                if not entry.name.isdecimal() and not entry.is_symlink():
                    arguments += ["--ro-bind", str(entry), str(entry)]
        return arguments

    def _mounts(self, shown: list[Path]) -> tuple[list[str], list[Path]]:
        present = {path for path in shown if path.exists() and path not in (Path("/"), INSIDE, *self.hidden)}
        masks = {
            path / secret.resolve().relative_to(path.resolve())
            for secret in self.hidden
            for path in present
            if secret.is_dir() and secret.resolve().is_relative_to(path.resolve())
        }
        arguments: list[str] = []
        mounted: dict[Path, bool] = {}
        for path in sorted(present | masks, key=lambda each: (len(each.parts), each)):
            already_shown = next((mounted[parent] for parent in path.parents if parent in mounted), False)
            if path in masks:
                arguments += ["--tmpfs", str(path)]
            elif not already_shown:
                arguments += ["--ro-bind", str(path), str(path)]
            mounted[path] = path not in masks
        return arguments, sorted(masks)


@dataclass(frozen=True)
class Isolation:
    sandbox: Sandbox | None
    description: str


def find_isolation(settings: Settings) -> Isolation:
    """Tries the sandbox for real, as containers and hardened kernels block it in many ways."""
    program = shutil.which("bwrap")
    if settings.sandbox == "off":
        problem: str | None = "CANITRACE_SANDBOX is off"
    elif program is None:
        problem = "bubblewrap (bwrap) is not installed"
    else:
        sandbox = Sandbox(program, _private_folders(settings))
        if (problem := _problem_with(sandbox)) is None:
            return Isolation(sandbox, "bubblewrap")
        if _problem_with(sharing := replace(sandbox, own_processes=False)) is None:
            return Isolation(sharing, "bubblewrap, with no process list of its own, as it may not mount a new /proc")
    if settings.sandbox == "require":
        raise UnavailableError(f"CANITRACE_SANDBOX is 'require', but {problem}.")
    return Isolation(None, f"No sandbox, because {problem}. Limits and a clean environment still apply.")


def _private_folders(settings: Settings) -> tuple[Path, ...]:
    folders = [settings.home, Path.home()]
    if settings.database_url and settings.database_url.startswith("sqlite"):
        folders.append(Path(sa.make_url(settings.database_url).database or "").absolute().parent)
    return tuple(folder for folder in folders if folder != Path("/"))


def _problem_with(sandbox: Sandbox) -> str | None:
    ours = f"/proc/{os.getpid()}/environ"
    check = "true" if sandbox.own_processes else f"test -e {ours} && ! (: < {ours})"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "shm").mkdir()
        command = sandbox.wrap(["/bin/sh", "-c", check], Path(scratch), [])
        try:
            trial = subprocess.run(command, env={}, capture_output=True, text=True, timeout=20)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap cannot start ({error})"
    return f"bubblewrap cannot start ({trial.stderr.strip()[:200]})" if trial.returncode else None
