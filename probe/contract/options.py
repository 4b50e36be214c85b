"""A backend's options, as in `compile[dynamic=True,mode=max-autotune]`: how they are read, checked and spelled.

Values are data. They are never evaluated, and reach a backend's lines through `repr` alone.
"""

from __future__ import annotations

import ast
import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

LONGEST_NAME = 300
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_.+-]*")
_CONSTANTS = {"True": True, "true": True, "False": False, "false": False, "None": None}
# A name goes into Markdown, scripts and file names, and no setting needs more than these.
_TEXT = re.compile(r"[A-Za-z0-9_ .,:/+*=-]*")
_KINDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a word",
    tuple: "a tuple of words",
    list: "a list of words",
    dict: "a dict whose keys are words",
    type(None): "None",
}


class BadBackendError(ValueError):
    """Its message is for the user."""


@dataclass(frozen=True)
class Option:
    # The function that takes it as a keyword or, for a step, that is called after the capture.
    of: str
    kinds: tuple[type, ...] = (bool,)
    is_step: bool = False
    words: tuple[str, ...] = ()
    least: int | None = None
    # Its values are inductor's settings, whose text can name programs to run and files to write.
    is_settings: bool = False

    def check(self, key: str, value: Any) -> None:
        inner = value if isinstance(value, (tuple, list, dict)) else ()
        if type(value) not in self.kinds or not all(type(item) is str for item in inner):
            wanted = " or ".join(self.words or (_KINDS[kind] for kind in self.kinds))
            raise BadBackendError(f"The option {key} takes {wanted}, not {value!r}.")
        if self.words and value is not None and value not in self.words:
            raise BadBackendError(unknown(key, value, self.words))
        if self.least is not None and value is not None and value < self.least:
            raise BadBackendError(f"The option {key} is at least {self.least}, not {value}.")


def unknown(noun: str, word: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    suggestion = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"Unknown {noun} {word[:100]!r}.{suggestion} Choose from: {', '.join(known)}."


def split(text: str) -> list[str]:
    """At the commas that are in no bracket or string."""
    return [part.strip() for part in _parts(text)]


def _parts(text: str) -> Iterator[str]:
    depth = start = 0
    for found in re.finditer(r"""'[^']*'|"[^"]*"|[][(){},]""", text):
        depth += (found[0] in "[({") - (found[0] in "])}")
        if found[0] == "," and depth <= 0:
            yield text[start : found.start()]
            start = found.end()
    yield text[start:]


def parse(name: str) -> tuple[str, dict[str, Any]]:
    """The backend's own name, and its options."""
    if len(name) > 2 * LONGEST_NAME:
        raise _too_long()
    base, bracket, rest = name.strip().partition("[")
    if bracket and not rest.endswith("]"):
        raise BadBackendError(f"The backend {name[:100]!r} does not end with `]`. Write it as name[key=value,...].")
    given: dict[str, Any] = {}
    for part in filter(None, split(rest[:-1])):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not (equals and key.isidentifier() and value):
            raise BadBackendError(f"An option is written key=value, and {part[:100]!r} is not.")
        if key in given:
            raise BadBackendError(f"The option {key} is given twice.")
        given[key] = _value(key, value)
    return base.strip(), given


def _value(key: str, text: str) -> Any:
    if _WORD.fullmatch(text):
        return _CONSTANTS.get(text, text)
    try:
        # No escape can give a character that is allowed and has no plain spelling, and Python warns of unknown ones.
        if "\\" in text or "#" in text:
            raise ValueError
        return _data(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise BadBackendError(
            f"The value of {key} is not a literal or a bare word: {text[:100]!r}. It may hold numbers, True, False, "
            "None, tuples, lists, dicts, and strings of letters, digits and `_ .,:/+*=-`."
        ) from None


def _data(node: ast.expr | None) -> Any:
    if isinstance(node, (ast.Tuple, ast.List)):
        return (tuple if isinstance(node, ast.Tuple) else list)(map(_data, node.elts))
    if isinstance(node, ast.Dict):
        items = [(_data(key), _data(value)) for key, value in zip(node.keys, node.values)]
        if len(dict(items)) < len(items):
            raise ValueError
        return dict(sorted(items, key=lambda item: repr(item[0])))
    if isinstance(node, (ast.Name, ast.Attribute)) and _WORD.fullmatch(word := ast.unparse(node)):
        return _CONSTANTS.get(word, word)
    value = ast.literal_eval(node) if isinstance(node, (ast.Constant, ast.UnaryOp)) else ...
    is_text = type(value) is str and _TEXT.fullmatch(value)
    if not (is_text or value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value))):
        raise ValueError
    return value


def spell(base: str, given: Mapping[str, Any], *, limit: bool = True) -> str:
    """The one spelling that is stored."""

    def bare(value: Any) -> str:
        return value if type(value) is str and _WORD.fullmatch(value) and value not in _CONSTANTS else _tight(value)

    name = f"{base}[{','.join(f'{key}={bare(given[key])}' for key in sorted(given))}]" if given else base
    if limit and len(name) > LONGEST_NAME:
        raise _too_long()
    return name


def _tight(value: Any) -> str:
    return re.sub(r"('[^']*')| ", lambda found: found[1] or "", repr(value))


def _too_long() -> BadBackendError:
    return BadBackendError(f"A backend with its options has at most {LONGEST_NAME} characters.")


def holds_text(value: Any) -> bool:
    """A dict's keys do not count."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else ()
    return isinstance(value, str) or any(map(holds_text, items))
