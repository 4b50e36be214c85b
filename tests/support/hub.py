"""A stand-in for the Hugging Face hub on loopback, speaking as much of its protocol as the real client uses."""

import hashlib
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest


@dataclass
class Repository:
    files: dict[str, bytes]
    # The token that may read it, if it is not open to all.
    token: str | None = None
    gated: bool = False
    earlier: dict[str, dict[str, bytes]] = field(default_factory=dict)

    @property
    def commit(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()

    def push(self, files):
        self.earlier[self.commit] = self.files
        self.files = {**self.files, **files}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = unquote(urlsplit(self.path).path).strip("/").split("/")
        is_api = parts[:2] == ["api", "models"]
        owner, name, view, revision, *rest = [*parts[2 * is_api :], "", "main"]
        token = self.headers.get("Authorization", " ").split(" ")[1]
        self.server.requests.append((self.path, token))
        if refusal := self.server.refuse(self.path):
            return self._answer(refusal[0], b"{}", refusal[1])
        repository = self.server.repositories.get(f"{owner}/{name}")
        allowed = repository and repository.token in (None, token)
        # The real hub describes a gated repository to anyone, and guards only its files.
        if repository and not allowed and repository.gated and not is_api:
            return self._answer(403 if token else 401, b"{}", {"X-Error-Code": "GatedRepo"})
        if not allowed and not (repository and repository.gated):
            return self._answer(401, b"{}", {"X-Error-Code": "RepoNotFound"})
        commit = repository.commit if revision == "main" else revision
        files = {repository.commit: repository.files, **repository.earlier}.get(commit)
        if files is None:
            return self._answer(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        if view == "tree":
            listing = [{"type": "file", "path": p, "size": len(c), "oid": _etag(c)} for p, c in files.items()]
            return self._answer(200, json.dumps(listing).encode())
        if is_api:
            siblings = [{"rfilename": path} for path in files]
            info = {
                "id": f"{owner}/{name}",
                "sha": commit,
                "siblings": siblings,
                "gated": repository.gated and "manual",
            }
            return self._answer(200, json.dumps(info).encode())
        content = files.get("/".join(rest[:-2]))
        if content is None:
            return self._answer(404, b"{}", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        self.server.downloads += ["/".join(rest[:-2])] * (self.command == "GET")
        return self._answer(200, content, {"ETag": f'"{_etag(content)}"', "X-Repo-Commit": commit})

    do_HEAD = do_GET

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _etag(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def local_hub(repositories):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repositories, server.downloads, server.requests = repositories, [], []
        # Takes a request's path, and gives a status and headers to answer it with, or None.
        server.refuse = lambda path: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def hub_for_this_process(repositories):
    """The client library reads its address once, as it is imported."""
    from huggingface_hub import constants

    with local_hub(repositories) as hub, pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
        yield hub


_CONFIG_CODE = """
from transformers import PretrainedConfig

class LentConfig(PretrainedConfig):
    model_type = "lent"
"""
_MODEL_CODE = """
import torch
from transformers import PreTrainedModel
from .configuration_lent import LentConfig

class LentModel(PreTrainedModel):
    config_class = LentConfig

    def __init__(self, config):
        super().__init__(config)
        self.embed = torch.nn.Embedding(config.vocab_size, config.hidden_size)
        self.post_init()

    def forward(self, input_ids):
        return self.embed(input_ids).cumsum(1)
"""
LENT_CODE = {"configuration_lent.py": _CONFIG_CODE.encode(), "modeling_lent.py": _MODEL_CODE.encode()}


def as_json(**fields):
    return json.dumps(fields).encode()


def borrowing_from(lender):
    """The files of a model in two shards, whose code is LENT_CODE in that repository."""
    import numpy
    from safetensors.numpy import save

    classes = {"AutoConfig": "configuration_lent.LentConfig", "AutoModel": "modeling_lent.LentModel"}
    auto_map = {auto: f"{lender}--{name}" for auto, name in classes.items()}
    shards = {"embed.weight": "model-00001-of-00002.safetensors", "spare": "model-00002-of-00002.safetensors"}
    return {
        "config.json": as_json(model_type="lent", vocab_size=300, hidden_size=8, auto_map=auto_map),
        "model.safetensors.index.json": as_json(metadata={}, weight_map=shards),
        **{file: save({key: numpy.ones((300, 8), "float32")}, {"format": "pt"}) for key, file in shards.items()},
    }
