"""The cells of the matrix as HTML. A page has thousands, which a template writes several times slower."""

from collections import Counter
from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

from app.rules.text import one_line
from app.rules.verdicts import WORDING
from app.services.matrix.shapes import Column, Counts, MatrixCell, Row
from probe.contract import Backend

_SHOWN_OF_A_SUMMARY = 120


class Grid:
    """Only numbers, our own words and escaped text go into what it writes."""

    def __init__(self, columns: Sequence[Column], backends: Sequence[Backend], may_run: bool) -> None:
        self._columns = columns
        self._backends = backends
        self._may_run = may_run

    def cells(self, row: Row, only: Backend | None = None) -> Markup:
        """A `td` for each column: one backend's verdict in words, or a strip with a symbol for each backend."""
        results = {(cell.environment, cell.backend): cell for cell in row.cells}
        queued = {(cell.environment, cell.backend): cell.job_id for cell in row.queued}
        backends = [only] if only else self._backends
        alone = len(backends) == 1
        with_cells = {name for name, _ in (*results, *queued)}
        parts = []
        for column in self._columns:
            parts.append("<td>")
            place = f"{row.model_id}:{column.id}"
            if not alone and column.name not in with_cells:
                parts.append(self._not_run(place, "", alone=True))
            else:
                for backend in backends:
                    if cell := results.get((column.name, backend)):
                        parts.append(_in_words(cell) if alone else _as_symbol(cell))
                    elif job_id := queued.get((column.name, backend)):
                        parts.append(_queued(job_id, backend, alone))
                    else:
                        parts.append(self._not_run(place, backend, alone))
            parts.append("</td>")
        return Markup("".join(parts))

    def _not_run(self, place: str, backend: str, alone: bool) -> str:
        if not self._may_run:
            return '<span class="verdict not-run">not run</span>' if alone else f'<b title="{backend}: not run">·</b>'
        button = f'<button name="cell" value="{place}:{backend}"'
        if alone:
            return f'{button} class="verdict not-run" title="Run it">not run</button>'
        return f'{button} aria-label="{backend}: not run. Run it">·</button>'


def added_up(counts: Iterable[Counts]) -> Counts:
    return sum(map(Counter, counts), Counter())


def _as_symbol(cell: MatrixCell) -> str:
    verdict = classes = words = cell.verdict.value
    if cell.regressed or cell.noted or cell.passes_with:
        marks = _marks(cell)
        classes, words = " ".join([verdict, *marks]), ", ".join([verdict, *marks.values()])
    label, symbol = f"{cell.backend.value}: {words}", WORDING[cell.verdict].symbol
    return f'<a href="/results/{cell.result_id}" class="{classes}" aria-label="{label}">{symbol}</a>'


def _in_words(cell: MatrixCell) -> str:
    symbol = f'<i aria-hidden="true">{WORDING[cell.verdict].symbol}</i>'
    html = f'<a href="/results/{cell.result_id}" class="verdict {cell.verdict}">{symbol}{cell.verdict}</a>'
    html += "".join(f'<em class="{name}">{words}</em>' for name, words in _marks(cell).items() if name != "mended")
    if cell.passes_with:
        html += f'<small class="mended">passes with {escape(one_line(cell.passes_with, _SHOWN_OF_A_SUMMARY))}</small>'
    elif cell.cause and cell.summary:
        html += f"<small>{escape(cell.summary[:_SHOWN_OF_A_SUMMARY])}</small>"
    return html


def _marks(cell: MatrixCell) -> dict[str, str]:
    """Each mark's class, and its words."""
    marks = (
        ("regressed", "regressed", cell.regressed),
        ("noted", "noted", cell.noted),
        ("mended", "has a workaround", cell.passes_with),
    )
    return {name: words for name, words, applies in marks if applies}


def _queued(job_id: int, backend: Backend, alone: bool) -> str:
    if alone:
        return f'<a href="/jobs/{job_id}" class="verdict queued"><i aria-hidden="true">…</i>queued</a>'
    return f'<a href="/jobs/{job_id}" class="queued" aria-label="{backend}: queued">…</a>'
