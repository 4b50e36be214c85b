"""A hub repository: its id and revision in whatever was pasted, and the files that a model needs of it.

Anyone may have written what is read here. Only names that the hub itself lists come out as files to fetch.
"""

import fnmatch
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import unquote

from canitrace.app.errors import BadInputError

_ID = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
_REVISION = re.compile(r"\w[\w./-]{0,199}", re.ASCII)
_URL = re.compile(r"(https?://)?(www\.)?(huggingface\.co|hf\.co)/", re.IGNORECASE)
_VIEWS = {"tree", "blob", "resolve", "raw", "commit"}


def is_hub_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None and ".." not in text


def is_hub_url(text: str) -> bool:
    return _URL.match(text.strip()) is not None


def parse_hub_id(text: str) -> tuple[str, str]:
    """Takes `org/name`, `org/name@revision`, or the address of any of the repository's pages."""
    stripped = text.strip()
    if match := _URL.match(stripped):
        path = re.split("[?#]", stripped[match.end() :])[0]
        parts = [unquote(part) for part in path.split("/") if part]
        if parts[:1] in (["datasets"], ["spaces"]):
            raise BadInputError(f"{stripped[:200]} is one of the hub's {parts[0]}, not a model.")
        length = 1 if _VIEWS.intersection(parts[1:2]) else 2
        repository, rest = "/".join(parts[:length]).removesuffix(".git"), parts[length:]
        revision = rest[1] if len(rest) > 1 and rest[0] in _VIEWS else ""
    else:
        repository, _, revision = stripped.rstrip("/").partition("@")
    revision = revision or "main"
    if not is_hub_id(repository) or not _REVISION.fullmatch(revision) or ".." in revision:
        raise BadInputError(f"{text[:200]!r} is not a hub id such as google-bert/bert-base-uncased.")
    return repository, revision


# Takes a file's name, and gives its bytes.
Read = Callable[[str], bytes]

_SETTINGS = (".json", ".txt", ".model", ".jinja", ".tiktoken")
_MOST_CONFIGS = 20
# In the order in which transformers looks for them.
_CHECKPOINTS = ("model.safetensors", "model.safetensors.index.json")
_COPY = re.compile(r"original/.*|consolidated[^/]*|model-\d+-of-\d+\.safetensors")
_HAS_AUTO_MAP = re.compile(r"((tokenizer|processor|preprocessor|video_preprocessor)_config|config(\.\d[\d.]*)?)\.json")


class Weights(StrEnum):
    NONE = "none"
    # What `from_pretrained` loads by default.
    CHECKPOINT = "checkpoint"
    # A script may also load a subfolder, a variant or an adapter.
    ALL_BUT_COPIES = "all"


@dataclass(frozen=True)
class Needs:
    settings: bool
    code: bool
    weights: Weights
    # Of the weights, only those that match.
    pattern: str = ""

    def __str__(self) -> str:
        pattern = self.pattern and f"-{hashlib.sha256(self.pattern.encode()).hexdigest()[:16]}"
        return f"{self.settings:d}{self.code:d}-{self.weights}{pattern}"


def needed_files(listed: Collection[str], needs: Needs, read: Read) -> list[str]:
    """Weights come as safetensors only: the other formats are pickles."""
    endings = _SETTINGS * needs.settings + (".py",) * needs.code
    # Only code looks into subfolders.
    files = {name for name in listed if name.endswith(endings) and (needs.code or "/" not in name)}
    if needs.pattern:
        files |= {name for name in listed if name.endswith(".safetensors") and fnmatch.fnmatchcase(name, needs.pattern)}
    elif needs.weights is not Weights.NONE:
        checkpoint = _checkpoint(set(listed), read)
        files |= checkpoint
        if needs.weights is Weights.ALL_BUT_COPIES:
            others = (name for name in listed if name.endswith(".safetensors"))
            files |= {name for name in others if not (checkpoint and _COPY.fullmatch(name))}
    return sorted(files)


def _checkpoint(listed: set[str], read: Read) -> set[str]:
    chosen = _fields(read("config.json")).get("transformers_weights") if "config.json" in listed else None
    usable = isinstance(chosen, str) and chosen.endswith((".safetensors", ".safetensors.index.json"))
    first = next((name for name in ([str(chosen)] if usable else _CHECKPOINTS) if name in listed), None)
    if first is None:
        return set()
    if first.endswith(".safetensors"):
        return {first}
    shards = _texts_in(_fields(read(first)).get("weight_map"))
    return {first, *(name for name in shards if name in listed and name.endswith(".safetensors"))}


def code_repositories(listed: Collection[str], read: Read) -> dict[str, bool]:
    """Those in references such as `org/name--module.Class`, each with whether the model itself comes from it."""
    found: dict[str, bool] = {}
    for name in sorted(filter(_HAS_AUTO_MAP.fullmatch, listed), key=_versioned_last)[:_MOST_CONFIGS]:
        fields = _fields(read(name))
        own = fields.get("auto_map") if name == "config.json" else None
        entries = own.items() if isinstance(own, dict) else ()
        vital = set(_texts_in([value for key, value in entries if key.startswith(("AutoConfig", "AutoModel"))]))
        maps = [part["auto_map"] for part in nested(fields) if isinstance(part, dict) and "auto_map" in part]
        for reference in _texts_in(maps):
            repository, separator, _ = reference.partition("--")
            if separator:
                found[repository] = found.get(repository, False) or reference in vital
    return found


def _versioned_last(name: str) -> tuple[int, str]:
    """A repository may keep a config for each release of transformers, as config.4.30.0.json."""
    return name.count("."), name


def json_in(content: bytes) -> Any:
    """None for a damaged file, which the probe reports when the library comes to read it."""
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _fields(content: bytes) -> dict[str, Any]:
    fields = json_in(content)
    return fields if isinstance(fields, dict) else {}


def _texts_in(value: Any) -> Iterator[str]:
    return (part for part in nested(value) if isinstance(part, str))


def nested(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, dict):
            pending += part.values()
        elif isinstance(part, list):
            pending += part
