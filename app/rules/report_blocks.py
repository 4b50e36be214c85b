"""A document as blocks, which a template writes as HTML and `as_markdown` as Markdown.

A plain `str` is our own words. Anything that a user, a model or a package wrote must be a `Name` or a `Quote`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from canitrace.app.rules import markdown

_LONGEST = 1000


@dataclass(frozen=True)
class Name:
    text: str
    kind: ClassVar[str] = "name"


@dataclass(frozen=True)
class Quote:
    text: str
    kind: ClassVar[str] = "quote"


@dataclass(frozen=True)
class Label:
    """Our own word, which stands out. Its tone is good, bad, warn or nothing."""

    text: str
    tone: str = ""
    kind: ClassVar[str] = "label"


Part = str | Name | Quote | Label
Line = Sequence[Part]


@dataclass(frozen=True)
class Heading:
    level: int
    line: Line
    kind: ClassVar[str] = "heading"


@dataclass(frozen=True)
class Paragraph:
    line: Line
    # The answer has a tone, and small print has "muted".
    tone: str = ""
    kind: ClassVar[str] = "paragraph"


@dataclass(frozen=True)
class Table:
    headings: Sequence[Part]
    rows: Sequence[Sequence[Line]]
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Code:
    text: str
    kind: ClassVar[str] = "code"


Block = Heading | Paragraph | Table | Code


def as_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(level, line):
            return f"{'#' * level} {_line(line)}"
        case Paragraph(line, tone):
            return _line(line) if tone in ("", "muted") else f"**{_line(line)}**"
        case Table(headings, rows):
            return markdown.table([_line([each]) for each in headings], [list(map(_line, row)) for row in rows])
        case Code(text):
            return markdown.fenced(text, "python")


def _line(line: Line) -> str:
    def written(part: Part) -> str:
        if isinstance(part, Label):
            return f"**{part.text}**" if part.tone == "bad" else part.text
        return part if isinstance(part, str) else markdown.code(part.text, _LONGEST)

    return "".join(map(written, line))
