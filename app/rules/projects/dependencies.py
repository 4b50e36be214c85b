"""A project's dependencies, as requirements that suit any column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from canitrace.app.rules.projects.layouts import at, name_of, texts_at
from canitrace.app.rules.requirements import FOLLOW_TORCH, SET_BY_ENVIRONMENT, parse_requirement, parse_requirements

_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_ELSEWHERE = ("git", "url", "path", "file", "source")


@dataclass
class Dependencies:
    requirements: list[str] = field(default_factory=list)
    # Those from a URL, a folder or an index of the project's own. A stranger may hold the same name on the default one.
    from_elsewhere: list[str] = field(default_factory=list)


def dependencies_of(document: Mapping[str, Any], listed: Sequence[str] | None) -> Dependencies:
    """`listed` takes the place of `project.dependencies`."""
    poetry = {canonicalize_name(name): given for name, given in at(document, "tool.poetry.dependencies", dict).items()}
    poetry.pop(canonicalize_name("python"), None)
    elsewhere = {canonicalize_name(name) for name in at(document, "tool.uv.sources", dict)}
    elsewhere |= {name for name, given in poetry.items() if any(each.keys() & _ELSEWHERE for each in _tables(given))}
    if listed is None:
        listed = texts_at(document, "project.dependencies")
        if "dependencies" not in at(document, "project", dict):
            listed = [text for name, given in poetry.items() for text in _from_poetry(name, given)]
    found = Dependencies()
    for text in (line.partition(" #")[0].strip() for line in listed):
        name = canonicalize_name(match[0]) if (match := _NAME.match(text)) else None
        if name is None or name in (*SET_BY_ENVIRONMENT, "canitrace", canonicalize_name(name_of(document))):
            continue
        if name in FOLLOW_TORCH:
            marker = None if "@" in text else parse_requirement(text).marker
            found.requirements.append(f"{name}; {marker}" if marker else name)
        elif name in elsewhere or "@" in text or "://" in text:
            found.from_elsewhere.append(name)
        else:
            found.requirements.append(text)
    return Dependencies(parse_requirements(found.requirements), sorted(set(found.from_elsewhere)))


def not_overridden(requirements: Sequence[str], asked: Sequence[str]) -> list[str]:
    """`asked` holds requirements and the file names of wheels, which take the place of the project's own."""
    stems = (text.partition("-")[0] if text.endswith(".whl") else text.strip() for text in asked)
    names = {canonicalize_name(match[0]) for stem in stems if (match := _NAME.match(stem))}
    return [text for text in requirements if parse_requirement(text).name not in names]


def lines_of(requirements_file: str) -> list[str]:
    """Without the hashes that a compiled one has."""
    return [line.partition(" --")[0] for line in re.sub(r"\\\r?\n", " ", requirements_file).splitlines()]


def _tables(given: Any) -> list[dict[str, Any]]:
    return [
        each if isinstance(each, dict) else {"version": each} for each in (given if type(given) is list else [given])
    ]


def _from_poetry(name: str, given: Any) -> Iterator[str]:
    for table in (each for each in _tables(given) if not each.get("optional")):
        extras = f"[{','.join(texts_at(table, 'extras'))}]" if table.get("extras") else ""
        markers = [f'python_version {sign} "{version}"' for sign, version in _clauses(at(table, "python", str))]
        markers += [f'sys_platform == "{platform}"' for platform in texts_at(table, "platform")]
        markers += [f"({marker})" for marker in texts_at(table, "markers")]
        versions = ",".join(sign + version for sign, version in _clauses(at(table, "version", str)))
        yield f"{name}{extras}{versions}" + (f"; {' and '.join(markers)}" if markers else "")


def _clauses(constraint: str) -> Iterator[tuple[str, str]]:
    """Of several alternatives the last is taken, as a requirement has no way to say "or"."""
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[^\s,]*)", constraint.rpartition("|")[2]):
        if sign not in ("^", "~"):
            yield "==" if sign in ("", "=") else sign, version
            continue
        yield ">=", version
        with suppress(InvalidVersion):
            parts = Version(version).release
            first_set = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
            raised = first_set if sign == "^" else min(len(parts) - 1, 1)
            yield "<", ".".join(map(str, [*parts[:raised], parts[raised] + 1]))
