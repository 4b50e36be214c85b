"""Keeps whatever the product does in this process away from every host and program but the test's own."""

import os
import socket
import subprocess

from uv import find_uv_bin

LOOPBACK = "127.0.0.1"


class Fence:
    """Connections go only to `ports` on loopback. uv may resolve, with `index` as its only peer; nothing else starts.

    `connections` and `programs` collect what was stopped.
    """

    def __init__(self, monkeypatch, index, ports=()):
        self.connections, self.programs = [], []
        self._index = index
        self._addresses = {(LOOPBACK, port) for port in (index.server_port, *ports)}
        for name in ("connect", "connect_ex"):
            self._guard(monkeypatch, socket.socket, name, lambda _socket, address: self._check_address(address))
        self._guard(monkeypatch, socket, "getaddrinfo", lambda host, port, *_, **__: self._check_address((host, port)))
        start = subprocess.Popen.__init__

        def start_if_allowed(process, command, **options):
            start(process, command, **options | {"env": self._environment_for(command, options.get("env"))})

        monkeypatch.setattr(subprocess.Popen, "__init__", start_if_allowed)

    @staticmethod
    def _guard(monkeypatch, owner, name, check):
        original = getattr(owner, name)

        def guarded(*arguments, **options):
            check(*arguments, **options)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, guarded)

    def _check_address(self, address):
        if address not in self._addresses:
            self.connections.append(address)
            raise ConnectionRefusedError(f"The test allows no connection to {address}.")

    def _environment_for(self, command, given):
        if list(command[:3]) != [find_uv_bin(), "pip", "compile"]:
            self.programs.append(command)
            raise PermissionError(13, "The test starts no such program", str(command[0]))
        # uv opens its own sockets. With the index as its proxy, any address at all leads there.
        kept = {name: value for name, value in (given or os.environ).items() if "PROXY" not in name.upper()}
        return kept | dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), self._index.url)
