"""The parent of a probe that outlives its command: `python keeper_script.py CONNECTION EVENTS_FD COMMAND...`.

The probe dies with it, as another dies with its worker. It never talks to the probe. It holds its pipes while no
command does, and gives them to the next that connects. It ends when that command goes without giving them back.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_LOOK_SECONDS = 0.5
_MOST_DESCRIPTORS = 8
_MOST_BYTES = 1 << 16


def send(connection: socket.socket, message: dict[str, Any], descriptors: list[int]) -> None:
    socket.send_fds(connection, [json.dumps(message).encode()], descriptors)


def receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    data, descriptors, _, _ = socket.recv_fds(connection, _MOST_BYTES, _MOST_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    if not data:
        raise ConnectionResetError
    return json.loads(data), descriptors


def peer_of(connection: socket.socket) -> int:
    """Its process id. Refuses another user, and a process in another container, whose end could not be seen."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid() or not pid:
        raise PermissionError
    return int(pid)


def address(folder: int, name: str) -> str:
    """A socket's own path may have only 107 bytes."""
    return f"/proc/self/fd/{folder}/{name}"


def main() -> None:
    # The command then has no child to wait for.
    if os.fork():
        os._exit(0)
    connection, events_fd, scratch = socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), Path.cwd()
    probe = _start(sys.argv[3:], events_fd)
    is_idle = False
    try:
        send(connection, {"probe": probe.pid, "keeper": os.getpid()}, [])
        while True:
            with connection:
                _wait_for_return(connection, probe)
                terms, (folder, *held) = receive(connection)
                listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                listener.bind(address(folder, terms["name"]))
                listener.listen()
                is_idle = True
                send(connection, {}, [])
            try:
                connection = _next_command(listener, probe, terms)
            finally:
                listener.close()
                Path(address(folder, terms["name"])).unlink(missing_ok=True)
            send(connection, {"probe": probe.pid, "keeper": os.getpid(), "scratch": terms["scratch"]}, held)
            is_idle = False
            for descriptor in (folder, *held):
                os.close(descriptor)
    except OSError:
        probe.kill()
        probe.wait()
        # What a cell has written is left to the worker, which knows how to remove it.
        if is_idle:
            shutil.rmtree(scratch, ignore_errors=True)


def _start(command: list[str], events_fd: int) -> subprocess.Popen[bytes]:
    """It takes over our pipes and our folder, and we let go of them."""
    keeper, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def die_with_keeper() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
        if os.getppid() != keeper:
            os._exit(1)

    probe = subprocess.Popen(command, pass_fds=[events_fd], preexec_fn=die_with_keeper, start_new_session=True)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2, events_fd):
        os.dup2(nothing, descriptor)
    os.chdir("/")
    return probe


def _wait_for_return(connection: socket.socket, probe: subprocess.Popen[bytes]) -> None:
    # A fork of the command may hold the connection open, so the process itself is watched too.
    status = Path(f"/proc/{peer_of(connection)}/stat")
    while not is_readable(connection, _LOOK_SECONDS):
        if probe.poll() is not None or status.read_bytes().rpartition(b")")[2].split()[0] == b"Z":
            raise ProcessLookupError


def _next_command(listener: socket.socket, probe: subprocess.Popen[bytes], terms: dict[str, Any]) -> socket.socket:
    # This clock runs on while the machine sleeps.
    deadline = time.clock_gettime(time.CLOCK_BOOTTIME) + terms["seconds"]
    while time.clock_gettime(time.CLOCK_BOOTTIME) < deadline and probe.poll() is None:
        if not all(Path(path).exists() for path in terms["needs"]):
            break
        if is_readable(listener, _LOOK_SECONDS):
            connection = listener.accept()[0]
            try:
                peer_of(connection)
                return connection
            except PermissionError:
                connection.close()
    raise TimeoutError


def is_readable(connection: socket.socket, within_seconds: float) -> bool:
    # `select` takes no descriptor above 1023.
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(within_seconds * 1000))


if __name__ == "__main__":
    main()
