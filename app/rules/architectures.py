"""The names of transformers' model types and of their heads: how each is spelled, and which do not exist."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from canitrace.probe.contract import task_spelling

# The tasks and the class names of each model type.
Catalogue = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Named:
    # A model type or a class. None for a hub model, whose config only a worker reads.
    architecture: str | None
    head: str | None = None
    # Set if it is the `model_type` of the config of this name, which a class does not stand for.
    config: str | None = None


def merged(catalogues: Iterable[Catalogue]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for catalogue in catalogues:
        for model_type, heads in catalogue.items():
            found.setdefault(model_type, set()).update(heads)
    return found


def respelled(named: Named, known: Catalogue) -> Named:
    """With the capitals and hyphens that transformers has, so that `GPT2` and `gpt2` are one row."""
    architecture = named.architecture
    if architecture and not named.config and architecture not in known:
        architecture = (
            spelled_as_in(architecture, known) or spelled_as_in(architecture, _classes(known)) or architecture
        )
    head = named.head and (
        spelled_as_in(named.head, _heads(Named(architecture, named.head), known) or ()) or named.head
    )
    return Named(architecture, head, named.config)


def is_known(named: Named, known: Catalogue) -> bool:
    heads = _heads(named, known)
    if heads is None or named.head is None:
        return heads is not None
    return named.head in heads or task_spelling(named.head) in (task_spelling(each) for each in heads if each.islower())


def why_unknown(named: Named, known: Catalogue) -> str:
    heads = _heads(named, known)
    if heads is None:
        name = str(named.architecture)
        is_class = not named.config and name[:1].isupper() and not name.isupper()
        hint = nearest(name, [*known, *_classes(known)] if is_class else known)
        where = f" in the `model_type` of {named.config}" if named.config else ""
        return f"Unknown architecture {name[:100]!r}{where}.{hint}"
    tasks = sorted(head for head in heads if head.islower())
    hint = nearest(str(named.head), heads)
    if named.architecture is None:
        return f"Unknown head {named.head!r}.{hint}"
    return f"{named.architecture} has no head {named.head!r}.{hint} Its heads are: {', '.join(tasks or sorted(heads))}."


def _heads(named: Named, known: Catalogue) -> Collection[str] | None:
    """None if there is no such architecture."""
    if named.architecture is None:
        return {head for heads in known.values() for head in heads} if named.head else ()
    if named.architecture in known:
        return known[named.architecture]
    may_be_class = not named.config and not named.architecture.islower()
    owners = [heads for heads in known.values() if may_be_class and named.architecture in heads]
    return {head for heads in owners for head in heads} or None


def _classes(known: Catalogue) -> list[str]:
    return [head for heads in known.values() for head in heads if not head.islower()]


def spelled_as_in(name: str, names: Collection[str]) -> str | None:
    plain = _plain(name)
    return name if name in names else min((each for each in names if _plain(each) == plain), default=None)


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace(".", "")


def nearest(name: str, names: Iterable[str]) -> str:
    by_plain = {_plain(each): each for each in sorted(names)}
    found = difflib.get_close_matches(_plain(name[:100]), by_plain, n=1)
    return f" Did you mean {by_plain[found[0]]!r}?" if found else ""
