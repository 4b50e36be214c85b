"""Symbolic sizes such as `s0` and `u3`, which each release numbers in its own way."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

_SYMBOL = re.compile(r"\b(s|u|zf|zuf|unk__)\d+\b")
_BETWEEN_SIZES = re.compile(r"[\[\],;]")


@lru_cache(maxsize=4096)
def without_symbols(text: str) -> str:
    return _SYMBOL.sub(r"\1#", text)


@lru_cache(maxsize=4096)
def outline(shape: str) -> str:
    """Equal for shapes that are the same under some numbering."""
    return _in_order(without_symbols(shape))


class Renumbering:
    """Learns which symbol became which from pairs of shapes, the earlier pairs first."""

    def __init__(self, shapes: Iterable[tuple[str, str]]) -> None:
        self._before: dict[str, str] = {}
        self._after: dict[str, str] = {}
        for pair in dict.fromkeys(shapes):
            for before, after in zip(*map(_sizes, pair), strict=False):
                is_new = before not in self._before and after not in self._after
                if is_new and _SYMBOL.fullmatch(before) and _SYMBOL.fullmatch(after):
                    self._before[before] = self._after[after] = f"#{len(self._before)}"

    def same(self, before: str, after: str) -> bool:
        if before == after and not self._before:
            return True
        return _in_order(_renamed(before, self._before)) == _in_order(_renamed(after, self._after))


def _renamed(shape: str, names: Mapping[str, str]) -> str:
    return _SYMBOL.sub(lambda symbol: names.get(symbol[0], f"{symbol[1]}#"), shape)


def _sizes(shape: str) -> list[str]:
    return [size.strip() for size in _BETWEEN_SIZES.split(shape)]


@lru_cache(maxsize=4096)
def _in_order(shape: str) -> str:
    """sympy prints terms and factors in the order of their symbols' names."""
    return ",".join("+".join(sorted(map(_term, size.replace(" - ", " + -").split(" + ")))) for size in _sizes(shape))


def _term(term: str) -> str:
    return "*".join(sorted(re.findall(r"[^\s*()/-]+|//?|-|\*\*", term)))
