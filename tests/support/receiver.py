"""A webhook receiver on loopback."""

import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with 200. `calls` holds the headers and bytes of each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/the-secret-path"
        self.statuses, self.calls = [], []
        # Cleared, it keeps the sender waiting.
        self.answering = threading.Event()
        self.answering.set()

    @property
    def notices(self):
        return [json.loads(body) for _, body in self.calls]

    def all_signed_with(self, key):
        expected = ["sha256=" + hmac.new(key.encode(), body, "sha256").hexdigest() for _, body in self.calls]
        return bool(expected) and expected == [headers["X-Canitrace-Signature"] for headers, _ in self.calls]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.server.calls.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture(name="receiver")
def receiver_fixture():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield receiver
        receiver.answering.set()
        receiver.shutdown()
