"""Warm probes that wait for the user's next command, each under a keeper of its own: see keeper_script.py.

The command that has one supervises it like any other. One that waits is a socket in the home folder, named by all that
went into starting it. Whatever is amiss with it, it is ended, and a new one is started.
"""

import contextlib
import hashlib
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import psutil

from canitrace.app.settings import Settings
from canitrace.workers import machine
from canitrace.workers.probing import keeper_script as keeper
from canitrace.workers.probing.launching import PIPES, ProbeSpec, command_for
from canitrace.workers.probing.process import ProbeProcess, ProbeStartError, start
from canitrace.workers.probing.runner import FORK_IS_SAFE, ProbePool
from canitrace.workers.probing.scratch import Scratch

MOST_KEPT = 4
# One is kept for each so much of the machine's memory, and none that takes over half of that.
_MEMORY_FOR_ONE = 4 << 30
_ANSWER_SECONDS = 3.0
_INHERITED = re.compile(r"^(?:Umask|Uid|Gid|Groups|SigIgn|Cap|NoNewPrivs|Seccomp|Cpus_allowed|Mems_allowed).*", re.M)


class KeepingPool(ProbePool):
    """Looks for a probe that waits before it starts one, and leaves its idle ones waiting when it is closed."""

    def __init__(self, max_idle: int) -> None:
        super().__init__(max_idle)
        self._seconds = 0.0
        self._from_earlier_jobs: set[ProbeProcess] = set()

    def follow(self, settings: Settings) -> None:
        """Call it as each job begins."""
        with self._lock:
            self._from_earlier_jobs = set(self._idle)
        self._seconds = settings.keep_warm_seconds if FORK_IS_SAFE and not settings.cold else 0
        if FORK_IS_SAFE and not settings.keep_warm_seconds and _folder_in(settings.home).exists():
            with contextlib.suppress(OSError), _private(_folder_in(settings.home)) as folder:
                _end_all_but(folder, newest=0)

    def take(self, spec: ProbeSpec) -> ProbeProcess:
        """A library may be edited between two checks of a notebook, as between two commands."""
        while True:
            probe = super().take(spec)
            is_old = probe in self._from_earlier_jobs
            self._from_earlier_jobs.discard(probe)
            if not is_old or not isinstance(probe, KeptProbe) or probe.is_current():
                return probe
            probe.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = list(self._idle), {}
        for probe in idle:
            if isinstance(probe, KeptProbe) and self._seconds and probe in idle[-_most_kept() :]:
                with contextlib.suppress(OSError, psutil.Error):
                    probe.leave(self._seconds)
            probe.close()

    def _start(self, spec: ProbeSpec) -> ProbeProcess:
        # It would hold on to a card's driver, or to large files that have been deleted.
        if self._seconds and not spec.gpu and not spec.files:
            with contextlib.suppress(OSError, psutil.Error, subprocess.TimeoutExpired):
                key = _key_of(spec)
                return _waiting_probe(spec, key) or KeptProbe(spec, key, *start(spec, partial(_launch, spec)))
        return super()._start(spec)


class _Loan:
    """Stands for the `Popen` of a probe whose parent is a keeper. The keeper hangs up once the probe has ended."""

    def __init__(
        self, connection: socket.socket, said: dict[str, Any], stdin: IO[bytes] | None, stdout: IO[bytes] | None
    ) -> None:
        self.connection, self.stdin, self.stdout = connection, stdin, stdout
        self.pid: int = said["probe"]
        self._keeper = psutil.Process(said["keeper"])

    def poll(self) -> int | None:
        return 1 if self.connection.fileno() < 0 or keeper.is_readable(self.connection, 0) else None

    def kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._keeper.kill()

    def wait(self) -> int:
        self.connection.close()
        return 1


class KeptProbe(ProbeProcess):
    def __init__(self, spec: ProbeSpec, key: str, scratch: Scratch, events_fd: int, loan: _Loan) -> None:
        self._attach(spec, scratch, events_fd, loan)
        self._key, self._loan = key, loan

    def is_current(self) -> bool:
        """Whether it answers, has nothing left to say from before, and holds the code that is on the disk now."""
        word = secrets.token_hex(8)
        self.send("look", word=word)
        try:
            answer = self.expect("looked", _ANSWER_SECONDS, lambda: False)
        except ProbeStartError:
            return False
        self._ready = answer.get("word") == word and answer.get("is_current") is True
        return self._ready

    def leave(self, seconds: float) -> None:
        """Gives it back to its keeper. `close` then does nothing."""
        family = {psutil.Process(self._loan.pid), *self.descendants()}
        if not self._ready or _takes_more(family, _MEMORY_FOR_ONE // 2):
            return
        path, interpreter = _folder_in(self.spec.scratch_parent.parent), self.spec.interpreter
        name = f"{self._key}-{time.time_ns()}"
        needs = [path / name, self.scratch.path, interpreter.python, *filter(None, [interpreter.overlay])]
        terms = {"name": name, "seconds": seconds, "scratch": str(self.scratch.path), "needs": list(map(str, needs))}
        with _private(path) as folder:
            held = [self._commands.fileno(), self._output.fileno(), self._events_fd, self.scratch.lock]
            keeper.send(self._loan.connection, terms, [folder, *held])
            keeper.receive(self._loan.connection)
            self._close_pipes()
            os.close(self.scratch.lock)
            self._loan.connection.close()
            _end_all_but(folder, newest=_most_kept())


def _takes_more(family: set[psutil.Process], most_bytes: int) -> bool:
    """Resident sizes count the pages that forks share once for each, but are much quicker to read."""
    if sum(member.memory_info().rss for member in family) <= most_bytes:
        return False
    return sum(member.memory_full_info().pss for member in family) > most_bytes


def _launch(spec: ProbeSpec, scratch: Path, events_fd: int) -> _Loan:
    command, variables = command_for(spec, scratch, events_fd, warm=True)
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(ours).settimeout(_ANSWER_SECONDS)
        with theirs:
            passed = [theirs.fileno(), events_fd]
            command = [sys.executable, "-I", "-S", keeper.__file__, *map(str, passed), *command]
            first = subprocess.Popen(
                command, env=variables, cwd=scratch, pass_fds=passed, start_new_session=True, **PIPES
            )
        cleanup.enter_context(first)
        cleanup.callback(first.kill)
        loan = _Loan(ours, keeper.receive(ours)[0], first.stdin, first.stdout)
        first.wait(_ANSWER_SECONDS)
        cleanup.pop_all()
    return loan


def _waiting_probe(spec: ProbeSpec, key: str) -> KeptProbe | None:
    with _private(_folder_in(spec.scratch_parent.parent)) as folder:
        for name in reversed(_oldest_first(folder)):
            if name.startswith(key) and (taken := _take(folder, name)):
                scratch, events_fd, loan = taken
                probe = KeptProbe(spec, key, scratch, events_fd, loan)
                if probe.is_current():
                    return probe
                probe.close()
    return None


def _take(folder: int, name: str) -> tuple[Scratch, int, _Loan] | None:
    """None if another command was quicker, or the keeper is dead or frozen."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(_ANSWER_SECONDS)
    try:
        connection.connect(keeper.address(folder, name))
        peer = psutil.Process(keeper.peer_of(connection))
        try:
            said, (commands, output, events_fd, lock) = keeper.receive(connection)
        except TimeoutError:
            peer.kill()
            raise
        loan = _Loan(connection, said, os.fdopen(commands, "wb", 0), os.fdopen(output, "rb", 0))
    except (OSError, ValueError, psutil.Error):
        connection.close()
        # A keeper that lives ends when its socket is gone.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        return None
    return Scratch.taken_over(Path(said["scratch"]), lock), events_fd, loan


def _end_all_but(folder: int, newest: int) -> None:
    for name in _oldest_first(folder)[: -newest or None]:
        if taken := _take(folder, name):
            scratch, events_fd, loan = taken
            loan.kill()
            loan.wait()
            for pipe in filter(None, (loan.stdin, loan.stdout)):
                pipe.close()
            os.close(events_fd)
            scratch.remove()


def _oldest_first(folder: int) -> list[str]:
    names = [name for name in os.listdir(folder) if re.fullmatch(r"[0-9a-f]{32}-\d+", name)]
    return sorted(names, key=lambda name: int(name.partition("-")[2]))


def _most_kept() -> int:
    return max(min(machine.memory_bytes() // _MEMORY_FOR_ONE, MOST_KEPT), 1)


def _folder_in(home: Path) -> Path:
    return home / "warm"


@contextlib.contextmanager
def _private(path: Path) -> Iterator[int]:
    """Opens the folder, if it is ours and nobody else can enter it."""
    path.mkdir(mode=0o700, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionError
        yield folder
    finally:
        os.close(folder)


def _key_of(spec: ProbeSpec) -> str:
    """All that a probe gets from the command that starts it. What it loads afterwards, it watches itself."""
    command, variables = command_for(spec, spec.scratch_parent / "new", 0, warm=True)
    # A mount goes on showing a folder that has been moved away and replaced.
    mounted = [_inode_of(word) for word in command if word.startswith("/") and not word.startswith("/proc")]
    ours = [machine.probe_digest(), [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]]
    own = Path("/proc/self")
    inherited = [
        _INHERITED.findall((own / "status").read_text(errors="replace")),
        [file.read_bytes() for file in (own / "limits", own / "cgroup") if file.exists()],
        sorted(str(link.readlink()) for link in (own / "ns").iterdir()),
        os.getpriority(os.PRIO_PROCESS, 0),
    ]
    parts = [spec, command, variables, mounted, machine.compiler(), ours, inherited]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _inode_of(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
