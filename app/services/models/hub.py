"""Pins Hugging Face repositories to commits, and fetches their files for a probe that has no network."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from canitrace.app.errors import BadInputError, TooLargeError, UnavailableError
from canitrace.app.rules.hub import Needs, Weights, code_repositories, is_hub_id, json_in, needed_files
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.hub_refusals import RateLimitedError, asking_for

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 15
# The hub counts requests in windows of five minutes.
_LONGEST_WAIT_SECONDS = 310
_DOWNLOADS_AT_ONCE = 4
_MOST_CODE_REPOSITORIES = 8
_MAX_CONFIG_BYTES = 10_000_000
_MAX_INDEX_BYTES = 100_000_000
_CODE_ONLY = "code"
_WEIGHTS = "weights="
_OPEN_TO_ALL = ("README", "LICENSE", ".")


@dataclass(frozen=True)
class Pinned:
    repository: str
    revision: str
    commit: str
    # Another repository's `auto_map` takes code from it, and nothing else.
    code_only: bool = False
    # Whether its weights are wanted, or a pattern for those that are.
    weights: bool | str = True
    # Known only to whoever pinned it.
    files: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        marks = [_CODE_ONLY] if self.code_only else [f"{_WEIGHTS}{self.weights or ''}"] * (self.weights is not True)
        return "@".join([self.repository, self.revision, self.commit, *marks])

    @property
    def needs(self) -> Needs:
        if self.code_only or not self.weights:
            return Needs(not self.code_only, True, Weights.NONE)
        return Needs(True, True, Weights.ALL_BUT_COPIES, "" if self.weights is True else str(self.weights))

    @property
    def folder(self) -> str:
        """Its name in a hub cache."""
        return f"models--{self.repository.replace('/', '--')}"

    @classmethod
    def parse(cls, text: str) -> Self:
        repository, revision, commit, *marks = text.split("@")
        weights = [mark.removeprefix(_WEIGHTS) or False for mark in marks if mark.startswith(_WEIGHTS)]
        return cls(repository, revision, commit, _CODE_ONLY in marks, weights[0] if weights else True)


def pin(repository: str, revision: str, use_token: bool) -> Pinned:
    # Imported on use, as it takes half a second.
    from huggingface_hub import HfApi, hf_hub_url

    with asking_for(repository, use_token):
        api = HfApi(token=_token(use_token))
        info = api.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
        files = tuple(file.rfilename for file in info.siblings or ())
        # A gated repository is described to anyone, and refuses only its files.
        if info.gated and (guarded := [name for name in files if not name.startswith(_OPEN_TO_ALL)]):
            url = hf_hub_url(repository, "config.json" if "config.json" in files else guarded[-1], revision=info.sha)
            api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_SECONDS)
    if not info.sha or not info.sha.isalnum():
        raise UnavailableError(f"The hub did not say which commit {repository}@{revision} is.")
    return Pinned(repository, revision, info.sha, files=files)


def pin_model_code(model: Pinned, use_token: bool) -> list[Pinned]:
    """The repositories that its `auto_map`s take code from. transformers looks in their `main`."""
    pins = []
    for repository, is_vital in _code_named_by(model, use_token).items():
        try:
            # A repository often names itself, and means the commit that is being loaded.
            own = replace(model, revision="main") if repository == model.repository else None
            pins.append(replace(own or _pin_main(repository, use_token), code_only=True))
        except BadInputError as error:
            if is_vital:
                raise BadInputError(f"{model.repository} takes its code from another repository. {error}") from error
    return pins


def pin_script_code(declared: Sequence[Pinned], use_token: bool) -> list[Pinned]:
    """As for a model, but a script may never ask for that code, so what cannot be had is left out."""
    named = {name for each in declared for name in _code_named_by(each, use_token) if name != each.repository}
    pins = []
    for repository in sorted(named - {each.repository for each in declared if each.revision == "main"}):
        with suppress(BadInputError):
            pins.append(replace(_pin_main(repository, use_token), code_only=True))
    return pins


def _pin_main(repository: str, use_token: bool) -> Pinned:
    if not is_hub_id(repository):
        raise BadInputError(f"{repository[:200]!r} is not a hub id.")
    return pin(repository, "main", use_token)


def _code_named_by(pinned: Pinned, use_token: bool) -> dict[str, bool]:
    named = code_repositories(pinned.files, partial(_read, pinned, use_token))
    if len(named) > _MOST_CODE_REPOSITORIES:
        raise BadInputError(
            f"{pinned.repository} takes code from {len(named)} repositories; the limit is {_MOST_CODE_REPOSITORIES}."
        )
    return named


def read_json(pinned: Pinned, use_token: bool, name: str) -> Any:
    return json_in(_read(pinned, use_token, name)) if name in pinned.files else None


def _read(pinned: Pinned, use_token: bool, name: str) -> bytes:
    """The library's download has no limit of size, and would sit out a rate limit while a request waits."""
    from huggingface_hub import get_session, hf_hub_url, hf_raise_for_status
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    url, content = hf_hub_url(pinned.repository, name, revision=pinned.commit), bytearray()
    headers = build_hf_headers(token=_token(use_token))
    with (
        asking_for(pinned.repository, use_token),
        get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True) as response,
    ):
        hf_raise_for_status(response)
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > _MAX_CONFIG_BYTES:
                raise TooLargeError(f"The {name} of {pinned.repository} is over {_MAX_CONFIG_BYTES / 1e6:g} MB.")
    return bytes(content)


def fetch_for(model: Draft, cache: Path, use_token: bool) -> None:
    """Sits out one window of the hub's rate limit, as giving up would fail every batch in the queue."""
    try:
        _fetch_all(model, cache, use_token)
    except RateLimitedError as error:
        if error.seconds > _LONGEST_WAIT_SECONDS:
            raise
        log.warning("The hub's rate limit was reached: waiting %.0f s for %s.", error.seconds, model.name)
        time.sleep(error.seconds)
        _fetch_all(model, cache, use_token)


def _fetch_all(model: Draft, cache: Path, use_token: bool) -> None:
    source = model.source
    if source.hub_id and source.hub_commit and not source.library:
        needs = Needs(True, source.remote_code, Weights.CHECKPOINT if source.real_weights else Weights.NONE)
        _fetch(Pinned(source.hub_id, source.hub_commit, source.hub_commit), needs, cache, use_token)
    for pinned in map(Pinned.parse, model.repositories):
        _fetch(pinned, pinned.needs, cache, use_token)


def _fetch(pinned: Pinned, needs: Needs, cache: Path, use_token: bool) -> None:
    """File by file: when the hub refuses, `snapshot_download` passes off whatever is in the cache as the whole."""
    from huggingface_hub import HfApi
    from huggingface_hub.utils.tqdm import disable_progress_bars

    done = cache / pinned.folder / ".fetched" / f"{pinned.commit}-{needs}"
    if done.exists():
        return
    disable_progress_bars()
    api = HfApi(token=_token(use_token))
    download = partial(api.hf_hub_download, pinned.repository, revision=pinned.commit, cache_dir=cache)

    def read(name: str) -> bytes:
        with Path(download(name)).open("rb") as file:
            return file.read(_MAX_INDEX_BYTES)

    with asking_for(pinned.repository, use_token), ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        info = api.model_info(pinned.repository, revision=pinned.commit, timeout=_TIMEOUT_SECONDS)
        if not info.siblings:
            raise UnavailableError(f"The hub lists no files for {pinned.repository}.")
        list(pool.map(download, needed_files([file.rfilename for file in info.siblings], needs, read)))
        done.parent.mkdir(parents=True, exist_ok=True)
        done.touch()


def _token(use_token: bool) -> bool | None:
    """None lets the library use HF_TOKEN or a saved login; False forbids both."""
    return None if use_token else False
