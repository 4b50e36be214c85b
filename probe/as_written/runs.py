"""Runs the script as `__main__`, each time in a process of its own and on the files as they first were.

Nothing here imports torch, as a script may set variables that torch reads when it is imported.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import importlib.machinery
import os
import pickle
import random
import re
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..contract import CellRequest, Stage
from ..contract.looks import Look
from ..forking import end_descendants, fork
from ..importing import when_imported
from ..kernels import use_workers_cache
from ..models.project import enter_project, own_sources
from ..warmup import renew_thread_pool

_SETS_A_VARIABLE = re.compile(
    rb"(environ(\[|\.setdefault\(|\.update\(|\s*\|=)|putenv\()[^)\]]*?"
    rb"(TORCH|AOT|INDUCTOR|DYNAMO|ATEN|DNNL|MKL|OMP_|TRITON|CUBLAS|CXX|TRANSFORMERS|HF_)"
)


class Role(enum.Enum):
    REAL = "the real run"
    TWIN = "the eager run"
    # A twin that calls each model on its example before it is captured. Only its errors count.
    REHEARSAL = "the eager run that tries each example"
    # Twins that differ in one way, to learn whether eager's values could have differed as well.
    LATE = "the eager run with another clock"
    RESEEDED = "the eager run with other draws"
    DISTURBED = "the eager run with other rounding"
    WIDENED = "the eager run in fp64"


@dataclass(frozen=True)
class Run:
    request: CellRequest
    role: Role
    # Where it writes its events.
    folder: Path
    # The real run's events. A twin that has them goes on from the real run's values after each event.
    guide: Path | None = None
    variation: int = 0
    # The captures that the script never calls, as the first twin found.
    uncalled: tuple[int, ...] | None = None
    last_event: int | None = None
    without_assertions: bool = False
    # Inductor draws random numbers as eager does.
    eager_draws: bool = False
    asks_if_compiling: bool = False
    # For a step of a diagnosis.
    look: Look | None = None


class Runner:
    def __init__(self, request: CellRequest, can_fork: bool) -> None:
        self.sources = own_sources(request.folder, request.model)
        self.forks = can_fork and not any(map(_SETS_A_VARIABLE.search, self.sources))
        self._model_folder = Path(request.folder)
        self._home = Path(tempfile.mkdtemp(prefix="as-written-"))
        shutil.copytree(self._model_folder, self._home / "files", symlinks=True)
        # The worker gave the cell both of these for itself.
        self._others = {folder: set(folder.glob("*")) for folder in (self._home.parent, Path.home())}
        self._count = 0

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._home))

    def start(self, run: Run, announce: Callable[[Stage], None]) -> int:
        """Returns its exit status, once it has ended with all that it started."""
        if self._count:
            self._restore_files()
        self._count += 1
        stages, writing = os.pipe()
        pid = fork(lambda: _in_this_fork(run, writing) if self.forks else _in_new_interpreter(run, writing))
        os.close(writing)
        ended = status = 0
        while True:
            heard = os.read(stages, 1 << 16) if select.select([stages], [], [], 0 if ended else 0.02)[0] else None
            for code in heard or b"":
                announce(list(Stage)[code % len(Stage)])
            if ended and not heard:
                break
            if not ended:
                ended, status = os.waitpid(pid, 0 if heard == b"" else os.WNOHANG)
                if ended:
                    end_descendants(pid)
        os.close(stages)
        return os.waitstatus_to_exitcode(status)

    def _restore_files(self) -> None:
        for folder, kept in [*self._others.items(), (self._model_folder, set())]:
            for path in set(folder.glob("*")) - kept:
                if path.is_dir() and not path.is_symlink():
                    # A script may have taken its own rights away.
                    subprocess.run(["chmod", "-R", "u+rwx", path], check=False)
                    shutil.rmtree(path)
                else:
                    path.unlink()
        shutil.copytree(self._home / "files", self._model_folder, symlinks=True, dirs_exist_ok=True)


def _in_this_fork(run: Run, stages: int) -> None:
    if "torch" in sys.modules:
        renew_thread_pool()
    run_script(run, stages)


def _in_new_interpreter(run: Run, stages: int) -> None:
    (run.folder / "run").write_bytes(pickle.dumps(run))
    os.set_inheritable(stages, True)
    start = str(Path(__file__).parents[1] / "start.py")
    os.execv(sys.executable, [sys.executable, start, str(stages), str(run.folder / "run")])


def resume(stages: int, file: str) -> None:
    os.set_inheritable(stages, False)
    run = pickle.loads(Path(file).read_bytes())
    use_workers_cache(Path(run.request.scratch))
    run_script(run, stages)


def run_script(run: Run, stages: int) -> None:
    """Ends the process."""
    path = Path(run.request.folder).resolve() / (run.request.model.entry or "")
    main = types.ModuleType("__main__")
    vars(main).update(__file__=str(path), __builtins__=sys.modules["builtins"])
    watchers: list[Any] = []
    environment = dict(os.environ)
    os.chdir(Path(run.request.folder, run.request.model.working_folder))
    if run.role in (Role.REAL, Role.TWIN) and not run.guide:
        print(f"--- {run.role.value} ---")
    else:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    def watch(_: Any) -> None:
        from . import captures
        from .watcher import Watcher

        watchers.append(Watcher(run, main, lambda stage: os.write(stages, bytes([list(Stage).index(stage)]))))
        captures.watch(watchers[0])
        watchers[0].begin()

    when_imported("numpy.random", _seed_numpy)
    when_imported("torch", watch)
    random.seed(0)
    sys.argv = [str(path)]
    if run.request.model.import_paths:
        enter_project(run.request.folder, run.request.model)
    else:
        # Last, where the script has the name of a module that it imports.
        hides_another = any(importlib.machinery.PathFinder.find_spec(path.stem, [place]) for place in sys.path)
        sys.path.insert(len(sys.path) if hides_another else 0, str(path.parent))
    importlib.invalidate_caches()
    previous, sys.modules["__main__"] = sys.modules["__main__"], main
    error = None
    try:
        exec(_compiled(path, run.without_assertions), vars(main))
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                # A pool's idle threads wait until the interpreter ends.
                thread.join(0 if "Executor" in thread.name or "Manager" in type(thread).__name__ else None)
    except BaseException as raised:
        error = None if isinstance(raised, SystemExit) and not raised.code else raised
    del previous
    importlib.import_module("torch")
    named = {name: value for name, value in os.environ.items() if f"{name}".encode() in path.read_bytes()}
    watchers[0].ending.variables = dict(sorted(named.items() - environment.items()))
    watchers[0].finish(error)


def _seed_numpy(module: Any) -> None:
    module.seed(0)
    with contextlib.suppress(AttributeError):
        # Where `default_rng()` gets a seed, if it is given none.
        module.bit_generator.randbits = random.Random(0).getrandbits


class _WithoutAssertions(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        # Its test may well call a program.
        return ast.copy_location(ast.Expr(node.test), node)


def _compiled(path: Path, without_assertions: bool) -> types.CodeType:
    tree = ast.parse(path.read_bytes(), str(path))
    code: types.CodeType = compile(
        _WithoutAssertions().visit(tree) if without_assertions else tree, str(path), "exec", dont_inherit=True
    )
    return code
