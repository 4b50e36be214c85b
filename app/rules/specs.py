"""The ways to name an environment."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from packaging.version import InvalidVersion, Version

from canitrace.app.errors import BadInputError
from canitrace.app.rules.companions import OLDEST_TORCH
from canitrace.app.rules.requirements import parse_requirement, parse_requirements, requirement_name

MAX_LENGTH = 1000
# A command turns it into the path of an interpreter.
HERE = "here"
EXAMPLES = "2.8, 2.8.0, latest, nightly, torch==2.8.0,transformers==4.57.3 or the path of a Python"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}")
_VERSION = re.compile(r"v?\d+(\.\d+)+([a-z.+][a-z0-9.+]*)?")
# A comma also separates the clauses of a range, and the extras between brackets.
_BETWEEN_REQUIREMENTS = re.compile(r",\s*(?=[A-Za-z0-9-])(?![^\[]*\])")
_WORD = re.compile(r"([\s,]*+)((?:[^\s,\[]|\[[^\[\]]*\]?)+)")
_AROUND_AN_OPERATOR = re.compile(r" ?([=!~]=|[<>]=?|:(?!/)) ?")
_PACKAGE = re.compile(r"(?:^|, ?)([A-Za-z][\w.-]*)")


class SpecKind(Enum):
    RELEASE = auto()
    LATEST = auto()
    NIGHTLY = auto()
    INTERPRETER = auto()
    # Only the name of a track, which must exist already.
    TRACK = auto()


@dataclass(frozen=True)
class Spec:
    kind: SpecKind
    # The track's name. It is also the spec in its normal form: parsing it gives the same spec.
    name: str
    requirements: tuple[str, ...] = ()
    interpreter: str | None = None

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(requirement_name(text) for text in self.requirements))

    @property
    def moves(self) -> bool:
        """Whether it follows new releases by itself."""
        return self.kind in (SpecKind.LATEST, SpecKind.NIGHTLY)


def parse_spec(text: str) -> Spec:
    text = text.strip()
    word = text.lower()
    if not text or len(text) > MAX_LENGTH or not text.isprintable():
        raise BadInputError(f"{text[:100]!r} is not an environment. Give {EXAMPLES}.")
    if word in ("latest", "nightly"):
        return Spec(SpecKind[word.upper()], word, ("torch",))
    if _VERSION.fullmatch(word):
        return _release(word)
    if is_path(text):
        # Not resolved: a venv's python is a symlink, and its target knows nothing of the venv.
        path = os.path.normpath(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111 (Path's raises on ~nobody)
        return Spec(SpecKind.INTERPRETER, path, interpreter=path)
    if _NAME.fullmatch(text):
        return Spec(SpecKind.TRACK, text)
    return _spelled_out(text)


def split_specs(text: str) -> list[str]:
    """Environments as people list them: on lines of their own, or with spaces, commas or semicolons between them."""
    specs: list[str] = []
    for line in filter(None, map(str.strip, re.split(r"[;\n]", text))):
        previous = ""
        for gap, word in _WORD.findall(_AROUND_AN_OPERATOR.sub(r"\1", line)):
            if len(previous) <= MAX_LENGTH and _goes_on(previous, gap, word):
                specs[-1] += gap + word
            else:
                specs.append(word)
            previous = specs[-1]
    return specs


def _goes_on(spec: str, gap: str, word: str) -> bool:
    if is_path(spec):
        # A folder's name may hold a space.
        return "," not in gap and "/" in word and not word.startswith(("/", ".", "~"))
    packages = {name.lower() for name in _PACKAGE.findall(spec)}
    if "," not in gap or not (re.search("[=<>]", spec) or "torch" in packages):
        return False
    # The next clause of a range, or another package of the same environment.
    package = _PACKAGE.match(word)
    is_package = package and package[1].lower() not in (*packages, "latest", "nightly") and not is_path(word)
    return word[0] in "<>=!" or word.startswith("~=") or bool(is_package and ":" not in word)


def is_here(text: str) -> bool:
    return text.strip().lower() == HERE


def is_path(text: str) -> bool:
    return ("/" in text and "://" not in text) or text.startswith((".", "~"))


def check_track_name(name: str, spec: Spec) -> str:
    name = name.strip()
    if name == spec.name:
        return name
    if not _NAME.fullmatch(name):
        raise BadInputError(f"{name[:100]!r} cannot be a name: use up to 64 letters, digits and any of _ . + -.")
    if _VERSION.fullmatch(name.lower()) or name.lower() in ("latest", "nightly"):
        raise BadInputError(f"{name!r} already means a torch release. Choose another name, such as our-prod.")
    if is_here(name):
        raise BadInputError(
            f"{name!r} already means a project's own environment. Choose another name, such as our-prod."
        )
    return name


def _release(word: str) -> Spec:
    try:
        version = Version(word)
    except InvalidVersion as error:
        raise BadInputError(f"{word[:100]!r} is not a torch version such as 2.8 or 2.8.0.") from error
    check_supported(version)
    is_series = str(version) == f"{version.major}.{version.minor}"
    return Spec(SpecKind.RELEASE, str(version), (f"torch=={version}.*" if is_series else f"torch=={version}",))


def _spelled_out(text: str) -> Spec:
    parsed = [parse_requirement(part.strip()) for part in _BETWEEN_REQUIREMENTS.split(text.strip(", "))]
    names = [requirement.name for requirement in parsed]
    if "torch" not in names:
        raise BadInputError(f"The environment {text[:100]!r} does not name torch. Give {EXAMPLES}.")
    for requirement in parsed:
        if names.count(requirement.name) > 1:
            raise BadInputError(f"The environment {text[:100]!r} names {requirement.name} twice.")
        if requirement.marker or (requirement.extras and requirement.name in ("torch", "transformers")):
            raise BadInputError(f"In an environment, give {requirement.name} with its version alone.")
    leading = {"torch": 0, "transformers": 1}
    requirements = sorted(parse_requirements(map(str, parsed)), key=lambda each: leading.get(requirement_name(each), 2))
    if requirements == ["torch"]:
        return parse_spec("latest")
    return Spec(SpecKind.RELEASE, ",".join(requirements), tuple(requirements))


def check_supported(torch: Version) -> None:
    if torch.release[:2] < OLDEST_TORCH.release:
        raise BadInputError(f"torch {torch} is too old: canitrace works with torch {OLDEST_TORCH} and later.")
