"""Extra requirements. They are parsed and written out again, so no text of a user's ever reaches uv as it came."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from canitrace.app.errors import BadInputError

MAX_REQUIREMENTS = 100
MAX_LENGTH = 400
# The column decides these, whatever a model asks for.
SET_BY_ENVIRONMENT = ("torch", "transformers")
# Each of their releases goes with one of torch.
FOLLOW_TORCH = ("torchvision", "torchaudio", "torchtext", "triton")
# Of well-known modules that are called otherwise.
PACKAGE_OF = {"PIL": "pillow", "yaml": "pyyaml", "sklearn": "scikit-learn", "cv2": "opencv-python"}

_WHEEL = re.compile(r"wheel:([0-9a-f]{64})/([A-Za-z0-9][A-Za-z0-9_.+!-]*\.whl)")
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz")
_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass(frozen=True)
class PrivateWheel:
    digest: str
    filename: str
    name: str
    version: str


def parse_requirements(texts: Iterable[str]) -> list[str]:
    """Validated, normalised and sorted. Blank lines and comments, as in a requirements file, are dropped."""
    lines = (_COMMENT.sub("", text.removeprefix("\ufeff").strip()).strip() for text in texts)
    requirements = sorted({line if private_wheel(line) else str(parse_requirement(line)) for line in lines if line})
    if len(requirements) > MAX_REQUIREMENTS:
        raise BadInputError(f"{len(requirements)} requirements are too many; the limit is {MAX_REQUIREMENTS}.")
    return requirements


def requirement_name(text: str) -> str:
    wheel = private_wheel(text)
    return wheel.name if wheel else parse_requirement(text).name


def private_wheel(text: str) -> PrivateWheel | None:
    """The uploaded wheel that a requirement stands for, or None if it is an ordinary one."""
    if not text.startswith("wheel:"):
        return None
    match = _WHEEL.fullmatch(text)
    if match is None or len(text) > MAX_LENGTH:
        raise BadInputError(f"{text[:150]!r} is not of the form wheel:SHA256/NAME-VERSION-TAGS.whl.")
    try:
        name, version, _, _ = parse_wheel_filename(match[2])
    except InvalidWheelFilename as error:
        raise BadInputError(f"{match[2]!r} is not a wheel's name, such as ours-1.0-py3-none-any.whl.") from error
    return PrivateWheel(digest=match[1], filename=match[2], name=name, version=str(version))


def parse_requirement(text: str) -> Requirement:
    """One package from an index, under its canonical name."""
    # Options and URLs are not repeated in the message, because they often hold a password.
    if text.startswith("-"):
        raise BadInputError("A requirement names a package; options such as --index-url or -r are not accepted.")
    if "@" in text or "://" in text:
        raise BadInputError("A requirement names a package; URLs are not accepted. Upload a private wheel instead.")
    if len(text) > MAX_LENGTH or not text.isascii() or not text.replace("\t", " ").isprintable():
        raise BadInputError(f"The requirement {text[:100]!r} is not one short line of plain ASCII.")
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise BadInputError(f"{text[:100]!r} is not a requirement such as timm or timm>=1.0.") from error
    if requirement.name.lower().endswith(_ARCHIVES):
        raise BadInputError(f"{text[:100]!r} names a file and not a package. Upload a private wheel instead.")
    requirement.name = canonicalize_name(requirement.name)
    requirement.extras = {canonicalize_name(extra) for extra in requirement.extras}
    if any(clause.operator == "===" for clause in requirement.specifier):
        raise BadInputError(f"{text[:100]!r} uses ===, which compares text and not versions. Use ==.")
    return requirement
