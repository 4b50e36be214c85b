"""Finds the script that stands for a library's model, by its name or in a hub repository."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial

from canitrace.app.errors import BadInputError, unknown
from canitrace.app.libraries import LIBRARIES, NAMED, catalogue
from canitrace.app.libraries.base import Repository
from canitrace.app.rules.architectures import nearest, spelled_as_in
from canitrace.app.rules.hub import parse_hub_id
from canitrace.app.services.models import hub

_NAME = re.compile(r"\w[\w.-]{0,149}", re.ASCII)


@dataclass(frozen=True)
class Written:
    library: str
    # As the library spells it, or the last part of a hub id.
    model: str
    text: str

    @property
    def entry(self) -> str:
        return re.sub(r"\W", "_", f"{self.library}_{self.model}")[:100] + ".py"


def by_name(text: str, also_installed: Collection[str]) -> Written:
    """Whoever names the library among the requirements has chosen its release, which may have newer models."""
    prefix, colon, name = (part.strip() for part in text.partition(":"))
    if not colon:
        raise BadInputError(f"{text[:100]!r} names no library. Write it as in timm:resnet18: {', '.join(NAMED)}.")
    library = NAMED.get(prefix.lower())
    if library is None or library.script is None:
        raise unknown("library", prefix, NAMED)
    known, package = catalogue.models(library.name), library.package or library.name
    if not _NAME.fullmatch(name):
        example = catalogue.suite(library.name)[0]
        raise BadInputError(f"{name[:100]!r} is not the name of a {library.name} model, such as {example}.")
    name = spelled_as_in(name, known) or name
    if name not in known and not (library.takes_any_name and package in also_installed):
        newer = f" If it is newer than {library.name} {catalogue.version(library.name)}, add `--with {package}`."
        raise BadInputError(
            f"Unknown {library.name} model {name!r}.{nearest(name, known)}{newer * library.takes_any_name}"
        )
    return Written(library.name, name, library.script(name, known.get(name, {})))


def opened(pinned: hub.Pinned, use_token: bool) -> Repository:
    def other(text: str) -> Repository:
        return opened(hub.pin(*parse_hub_id(text), use_token), use_token)

    read = cache(partial(hub.read_json, pinned, use_token))
    return Repository(pinned.repository, pinned.commit, pinned.files, read, other)


def in_repository(repository: Repository, real_weights: bool, head: str | None) -> Written | None:
    asked = replace(repository, real_weights=real_weights, head=head)
    for library in LIBRARIES:
        if library.hub_script and (text := library.hub_script(asked)):
            return Written(library.name, repository.id.rpartition("/")[2], text)
    return None
