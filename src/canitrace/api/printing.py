"""Text and tables as every command and a report print them. It imports no service, for a quick start."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from canitrace.app.rules.all_clear import Gap, in_lines

_GAP_LINES = 15
# Piped output has no width, and must not be wrapped for one.
_UNBOUNDED = 10_000


def gaps_as_text(gaps: Sequence[Gap], total: int | None = None) -> Iterator[Text]:
    """These go last, where they stay on the screen."""
    if gaps:
        yield Text("\nNot known, as this was not checked:", "yellow")
        yield from (Text(f"    {line}") for line in in_lines(gaps, _GAP_LINES, total))


def table(*headings: str) -> Table:
    return Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)


def literal_console(**options: Any) -> Console:
    """It takes no text for markup."""
    made = Console(markup=False, emoji=False, highlight=False, force_jupyter=False, **options)
    if not made.is_terminal:
        made.width = _UNBOUNDED
    return made


def rendered(parts: Iterable[Table | Text], out: Console) -> str:
    with out.capture() as captured:
        for part in parts:
            out.print(part, soft_wrap=isinstance(part, Text))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
