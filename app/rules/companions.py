"""What goes with each torch release: a transformers, a Python and the other packages of a managed environment."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

OLDEST_TORCH = Version("2.1")
OLDEST_PYTHON = "3.9"
BUILT_AGAINST_TORCH = ("torchvision", "torchaudio")


@dataclass(frozen=True)
class Companions:
    # None stands for the newest release.
    transformers: str | None
    # Wheels often come out for a new Python some releases before torch.compile runs on it.
    newest_python: str
    required: tuple[str, ...]
    # Left out, one by one, where the platform has no wheel.
    optional: tuple[str, ...]


# These releases were built against numpy 1, and their inductor imports pkg_resources.
_OLD = ("numpy<2", "setuptools<70")
_NEW = ("numpy", "setuptools")
# Up to the newest series that were seen to work with these releases.
_PROVEN = ("onnx<1.25", "onnxruntime<1.33", "onnxscript<0.8", "pillow", "scipy")
_NEWEST = ("onnx", "onnxruntime", "onnxscript", "pillow", "scipy")

# Each row holds up to the series that it names. Neighbours share a transformers wherever they can, so that a change
# between two columns is torch's.
_UP_TO: dict[tuple[int, int], Companions] = {
    (2, 2): Companions("4.37.2", "3.11", _OLD, _PROVEN),
    (2, 3): Companions("4.44.2", "3.11", _OLD, _PROVEN),
    (2, 4): Companions("4.44.2", "3.12", _NEW, _PROVEN),
    (2, 5): Companions("4.57.3", "3.12", _NEW, _PROVEN),
    (2, 9): Companions("4.57.3", "3.13", _NEW, _PROVEN),
    (2, 16): Companions("5.27.1", "3.14", _NEW, _PROVEN),
}
_BEYOND_THE_TABLE = Companions(None, "3.14", _NEW, _NEWEST)


def companions(torch: Version) -> Companions:
    series = (torch.major, torch.minor)
    return next((row for last, row in _UP_TO.items() if series <= last), _BEYOND_THE_TABLE)


def preferred_extras(torch: Version) -> dict[str, str]:
    """Taken unless a requirement says otherwise. Later releases claim to suit this torch, and fail to import."""
    return {"diffusers": "0.32.2"} if torch.release < (2, 5) else {}


def suitable_pythons(torch: Version, with_wheels: Iterable[str]) -> list[str]:
    """The Python versions to build on, best first: from 3.11 upwards, as those have the most wheels, then older."""
    known = sorted((python for python in with_wheels if Version(python) >= Version(OLDEST_PYTHON)), key=Version)
    proven = [python for python in known if Version(python) <= Version(companions(torch).newest_python)] or known[:1]
    older = [python for python in proven if Version(python) < Version("3.11")]
    return proven[len(older) :] + older[::-1]
