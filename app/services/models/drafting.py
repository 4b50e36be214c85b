"""Checks a model request, and settles everything that makes it one immutable revision."""

import base64
import dataclasses
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.libraries import LIBRARIES
from canitrace.app.rules import architecture_needs, archives, documents, scripts
from canitrace.app.rules.architectures import Named, respelled
from canitrace.app.rules.configs import parse_config
from canitrace.app.rules.hub import parse_hub_id
from canitrace.app.rules.requirements import SET_BY_ENVIRONMENT, parse_requirements, requirement_name
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.rules.text import is_plain_line
from canitrace.app.services.environments import architectures
from canitrace.app.services.models import hub, libraries, placing, saved
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.requests import FOR_SCRIPTS_AS_WRITTEN, ModelRequest, prefixed
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.blobs import digest_of
from canitrace.app.store.database import Database
from canitrace.probe.contract import ModelKind, ModelSource

_WORD = re.compile(r"[\w.-]{1,100}", re.ASCII)
# As a head: the transformers model inside another library's repository, with the head that its config names.
_NO_OTHER_LIBRARY = "transformers"
# What a draft keeps of a file beside its name and content.
_BYTES_FOR_A_FILE = 200


class Room:
    """For the files of one request's models, all of which are in memory until its job is stored."""

    def __init__(self, settings: Settings, actor: Actor) -> None:
        self._limit_mb = settings.max_local_mb if actor.token_id is None else settings.max_request_mb
        self._left = int(self._limit_mb * 1e6)
        self._unpacked: dict[str, dict[str, bytes]] = {}
        self._last: str | None = None

    def unpack(self, encoded: str | None, as_before: bool = False) -> dict[str, bytes]:
        """Models that come with the same archive share its contents."""
        if as_before and (encoded or not self._last):
            raise BadInputError("`same_archive` is for a model with no `archive`, after one that has.")
        encoded = self._last if as_before else encoded
        if not encoded:
            return {}
        self._last = encoded
        if encoded not in self._unpacked:
            self._unpacked[encoded] = archives.unpack(from_base64(encoded), int(self._limit_mb * 1e6), self._left)
            self.take(sum(map(len, self._unpacked[encoded].values())))
        self.take(sum(_BYTES_FOR_A_FILE + len(name) for name in self._unpacked[encoded]))
        return self._unpacked[encoded]

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLargeError(
                f"The models' files come to more than {self._limit_mb:g} MB (CANITRACE_MAX_REQUEST_MB)."
            )


def draft_model(request: ModelRequest, settings: Settings, actor: Actor, room: Room | None = None) -> Draft:
    room = room or Room(settings, actor)
    files = room.unpack(request.archive, request.same_archive)
    if request.script is not None:
        draft = _script(request, files, settings, actor)
    elif request.program is not None:
        draft = saved.draft(_name(request.name or request.program), request, files, actor)
    elif request.config is not None:
        draft = _config(request, settings)
        room.take(len(draft.files["config.json"]))
    elif request.hub is not None:
        draft = _hub_model(request, actor)
    elif request.library is not None:
        draft = _library_model(request, actor)
    else:
        draft = _architecture(request)
    draft = dataclasses.replace(draft, from_admin=actor.is_admin, sender_id=actor.token_id)
    needs = draft.requirements
    if draft.source.library or draft.source.kind is not ModelKind.SCRIPT:
        # What canitrace adds by itself gives way to a release that is named.
        needs = sorted(set(needs) - _packages_named(request))
    if draft.source.kind is not ModelKind.SCRIPT:
        needs = installable(needs, settings, actor)
    return _with_requirements(draft, [*needs, *request.requirements], files)


def installable(packages: Sequence[str], settings: Settings, actor: Actor) -> list[str]:
    """Of those that nobody asked for. Without the others the model is still tried, as the environment may have them."""
    allowed = set(map(canonicalize_name, settings.allowed_packages))
    return [package for package in packages if actor.is_admin or package in allowed]


def check_names(database: Database, settings: Settings, drafts: Sequence[Draft], specs: Sequence[str] | None) -> None:
    """Refuses a mistyped architecture or head, which would become a row that nothing can run."""
    sent = (draft for draft in drafts if draft.revision_id is None and not draft.runs_user_code)
    architectures.check(database, settings, map(_named_by, sent), specs)


def _named_by(draft: Draft) -> Named:
    if draft.source.kind is ModelKind.CONFIG:
        return Named(json.loads(draft.files["config.json"])["model_type"], draft.source.head, config=draft.name)
    return Named(draft.source.architecture, draft.source.head)


def _script(request: ModelRequest, files: dict[str, bytes], settings: Settings, actor: Actor) -> Draft:
    name = _name(request.name)
    script = read_script(request, settings)
    text = script.text
    outside = placing.outside_of(request, actor)
    stem = placing.script_stem(request) or _stem(documents.stem_of(name) if script.source.origin else name)
    entry = _entry(stem, text, files, placing.names_in(outside))
    check_size(len(text.encode(errors="replace")), entry, settings)
    source = placing.placed(request, dataclasses.replace(script.source, entry=entry))
    source = dataclasses.replace(source, as_written=is_as_written(text, entry, placing.as_imported(source, files)))
    if request.max_calls is not None:
        if not source.as_written:
            raise BadInputError(f"{entry} defines `model` and `inputs()`. `max_calls` {FOR_SCRIPTS_AS_WRITTEN}.")
        source = dataclasses.replace(source, max_calls=request.max_calls)
    header = scripts.read_header(text, entry)
    repositories = _repositories(header, actor)
    files = {path: content for path, content in files.items() if not path.endswith(".whl")} | {entry: text.encode()}
    placing.check_no_clashes(files, outside)
    requirements = [*header.requirements, *script.requirements]
    return Draft(name, source, files, requirements, repositories, outside=outside)


def _repositories(header: scripts.Header, actor: Actor) -> list[str]:
    declared = [
        dataclasses.replace(hub.pin(*parse_hub_id(text), actor.is_admin), weights=header.weights[text])
        for text in header.repositories
    ]
    return sorted(set(map(str, [*declared, *hub.pin_script_code(declared, use_token=actor.is_admin)])))


def _library_model(request: ModelRequest, actor: Actor) -> Draft:
    written = libraries.by_name(request.library or "", _packages_named(request))
    name = _name(request.name, f"{written.library}:{written.model}")
    return _written(name, written, ModelSource(ModelKind.SCRIPT), actor)


def _written(name: str, written: libraries.Written, source: ModelSource, actor: Actor) -> Draft:
    """It gets no file of the submitter's, which its imports would find first."""
    header = scripts.read_header(written.text, written.entry)
    source = dataclasses.replace(source, kind=ModelKind.SCRIPT, entry=written.entry, library=written.library)
    return Draft(
        name, source, {written.entry: written.text.encode()}, header.requirements, _repositories(header, actor)
    )


def _packages_named(request: ModelRequest) -> set[str]:
    named = [text for text in request.requirements if not text.strip().endswith(".whl")]
    return set(map(requirement_name, parse_requirements(named)))


def read_script(request: ModelRequest, settings: Settings) -> documents.Script:
    text, name = request.script or "", request.project.script if request.project else request.name or "script"
    kind = request.format or documents.format_of(text)
    if kind is documents.Format.MARKDOWN:
        check_size(len(text), name, settings)
    return documents.as_script(text, name, kind)


def _config(request: ModelRequest, settings: Settings) -> Draft:
    name = _name(request.name)
    if isinstance(request.config, str):
        check_size(len(request.config), name, settings)
    config = parse_config(request.config or {}, name)
    text = json.dumps(config, indent=2, sort_keys=True)
    check_size(len(text), name, settings)
    source = ModelSource(ModelKind.CONFIG, "config.json", head=_head(request.head))
    return Draft(name, source, {"config.json": text.encode()}, architecture_needs.of_config(config))


def _architecture(request: ModelRequest) -> Draft:
    architecture, _, head = _without_prefix(request.architecture, "arch").partition(":")
    if not _WORD.fullmatch(architecture):
        raise BadInputError(f"{architecture[:100]!r} is not the name of an architecture, such as qwen3.")
    named = respelled(Named(architecture, _head(request.head or head)), architectures.shipped().heads)
    draft = architecture_draft(str(named.architecture), named.head)
    return dataclasses.replace(draft, name=_name(request.name, draft.name))


def _without_prefix(text: str | None, prefix: str) -> str:
    """People type a row's whole name where only the rest of it is asked for."""
    return re.sub(f"^{prefix}:", "", (text or "").strip(), flags=re.IGNORECASE).strip()


def architecture_draft(architecture: str, head: str | None = None) -> Draft:
    source = ModelSource(ModelKind.ARCHITECTURE, architecture=architecture, head=head)
    needs = architecture_needs.of_architecture(architecture, architectures.shipped().heads)
    return Draft(":".join(filter(None, ["arch", architecture, head])), source, requirements=needs)


def _hub_model(request: ModelRequest, actor: Actor) -> Draft:
    repository, revision = parse_hub_id(_without_prefix(request.hub, "hub"))
    head = _head(request.head)
    pinned = hub.pin(repository, revision, use_token=actor.is_admin)
    opened = libraries.opened(pinned, use_token=actor.is_admin)
    written = None if request.remote_code else libraries.in_repository(opened, request.real_weights, head)
    if not written and pinned.files and "config.json" not in pinned.files:
        raise BadInputError(
            f"The hub repository {repository} has no config.json, so it is not a transformers model. "
            f"Nor is it one of {', '.join(library.name for library in LIBRARIES if library.hub_script)}"
            f"{', which take no such option' * bool(head or request.remote_code)}."
        )
    if not written and not request.remote_code:
        head = respelled(Named(None, head), architectures.shipped().heads).head
    source = ModelSource(
        ModelKind.HUB,
        head=None if head == _NO_OTHER_LIBRARY else head,
        hub_id=repository,
        hub_commit=pinned.commit,
        real_weights=request.real_weights,
        remote_code=request.remote_code,
    )
    name = f"hub:{repository}" + (f":{head}" if head else "") + (" (real weights)" if request.real_weights else "")
    if written:
        return _written(_name(request.name, name), written, source, actor)
    code = hub.pin_model_code(pinned, use_token=actor.is_admin) if request.remote_code else []
    needs = architecture_needs.of_config(opened.settings("config.json"))
    return Draft(_name(request.name, name), source, {}, needs, sorted(map(str, code)))


def _with_requirements(draft: Draft, texts: list[str], files: dict[str, bytes]) -> Draft:
    wheel_names = [archives.safe_path(text.strip()) for text in texts if text.strip().endswith(".whl")]
    for missing in set(wheel_names) - files.keys():
        raise BadInputError(f"{draft.name} requires the wheel {missing!r}, which was not sent with it.")
    named = [text for text in texts if not text.strip().endswith(".whl")]
    uploaded = [f"wheel:{digest_of(files[name])}/{PurePosixPath(name).name}" for name in wheel_names]
    parsed = parse_requirements([*named, *uploaded])
    requirements = [text for text in parsed if requirement_name(text) not in SET_BY_ENVIRONMENT]
    return dataclasses.replace(draft, requirements=requirements, wheels=[files[name] for name in wheel_names])


def from_base64(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded.encode("ascii").translate(None, b" \t\r\n\v\f"), validate=True)
    except ValueError as error:
        raise BadInputError(f"`archive` is not valid base64: {error}") from error


def _stem(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name.removesuffix(".py"))[:60].lstrip(".") or "script"


def _entry(stem: str, text: str, files: dict[str, bytes], others: Sequence[str]) -> str:
    """The script's file, which has that stem unless one of its modules already does."""
    while f"{stem}.py" in others or (f"{stem}.py" in files and not _is_saved_as(text, files[f"{stem}.py"])):
        stem += "_"
    return f"{stem}.py"


def _is_saved_as(text: str, content: bytes) -> bool:
    with suppress(BadInputError):
        # No way to save it takes more bytes than this, and a much larger file is not worth decoding.
        return (
            len(content) <= 4 * len(text) + 1000
            and scripts.normalise_script(scripts.decode_script(content, "")).strip() == text.strip()
        )
    return False


def _name(text: str | None, usual: str = "") -> str:
    name = (text or usual).strip()
    if not 0 < len(name) <= 200 or not is_plain_line(name):
        raise BadInputError("A model needs a `name`: one line of 1 to 200 characters.")
    # Otherwise the row of an architecture could show the verdicts of something else.
    if prefixed(name) and name != usual:
        raise BadInputError(f"The name {name!r} is kept for the model that it stands for. Choose another.")
    return name


def _head(text: str | None) -> str | None:
    if text and not _WORD.fullmatch(text):
        raise BadInputError(f"{text[:100]!r} is neither a task, such as causal-lm, nor a class name.")
    return text or None


def check_size(size: int, name: str, settings: Settings) -> None:
    if size > settings.max_script_mb * 1e6:
        raise TooLargeError(
            f"{name} is {size / 1e6:.2f} MB; the limit is {settings.max_script_mb:g} MB (CANITRACE_MAX_SCRIPT_MB)."
        )
