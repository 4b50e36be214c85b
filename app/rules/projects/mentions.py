"""The files and packages that a text spells out. No code is run, so these are hints."""

import re
from collections.abc import Collection, Iterable

from packaging.utils import canonicalize_name

from canitrace.app.rules.requirements import PACKAGE_OF, requirement_name

_WORD = re.compile(rb"[\w.+=@\x80-\xff-]+")
_QUOTED = re.compile(r"""(["'])([^"'\n]{1,300})\1""")
_CONFIGS = (".py", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".jsonnet")


class Mentions:
    def __init__(self) -> None:
        self._words: set[bytes] = set()

    def read(self, name: str, content: bytes) -> None:
        if name.endswith(_CONFIGS):
            self._words.update(word for found in _WORD.findall(content) for word in (found, *found.split(b"=")))

    def has_name(self, path: str) -> bool:
        return self._has(path.rpartition("/")[2])

    def has_every_part(self, path: str) -> bool:
        return self._has(path)

    def _has(self, text: str) -> bool:
        words = _WORD.findall(text.encode())
        return bool(words) and self._words.issuperset(words)


def relative_paths_in(code: str) -> set[str]:
    """Every short string may be one. That of an f-string ends at its last whole folder."""
    texts = (found[2] for found in _QUOTED.finditer(code))
    paths = (text.partition("{")[0].rpartition("/")[0] if "{" in text else text for text in texts)
    return {path for path in paths if path.strip("./ ") and not path.startswith(("/", "~")) and "\0" not in path}


def imports_any(imported: Collection[str], requirements: Iterable[str]) -> bool:
    wanted = {canonicalize_name(PACKAGE_OF.get(name, name)) for name in imported}
    packages = set(map(requirement_name, requirements))
    return not wanted.isdisjoint(
        [*packages, *(re.sub(r"^py(thon-)?|-(python|headless|core)", "", p) for p in packages)]
    )
