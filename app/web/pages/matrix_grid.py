"""The matrix's cells as HTML, and its charts as SVG. A page has thousands, which a template writes far slower."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from markupsafe import Markup, escape

from canitrace.app.rules.text import one_line
from canitrace.app.rules.verdicts import ABOUT_THE_BACKEND, WORDING, judged
from canitrace.app.services.matrix.shapes import Column, CountedColumn, Counts, MatrixCell, Row
from canitrace.app.web.pages.formats import percent
from canitrace.probe.contract import Verdict
from canitrace.probe.contract.backends import runnable

_SHOWN_OF_A_SUMMARY = 120


class Grid:
    """Only numbers, our own words and escaped text go into what it writes."""

    def __init__(self, columns: Sequence[Column], backends: Sequence[str], may_run: bool) -> None:
        self._columns = columns
        self._backends = backends
        self._may_run = may_run

    def cells(self, row: Row, only: str | None = None) -> Markup:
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
        may_run = self._may_run and any(map(runnable, [backend] if backend else self._backends))
        backend = escape(backend)
        if not may_run:
            return '<span class="verdict not-run">not run</span>' if alone else f'<b title="{backend}: not run">·</b>'
        button = f'<button name="cell" value="{place}:{backend}"'
        if alone:
            return f'{button} class="verdict not-run" title="Run it">not run</button>'
        return f'{button} aria-label="{backend}: not run. Run it">·</button>'


def added_up(counts: Iterable[Counts]) -> Counts:
    total: Counter[Verdict] = Counter()
    for each in counts:
        total.update(each)
    return total


def _as_symbol(cell: MatrixCell) -> str:
    rest = _symbol(cell.backend, cell.verdict, cell.regressed, cell.noted, bool(cell.passes_with), bool(cell.caveats))
    return f'<a href="/results/{cell.result_id}" {rest}</a>'


@cache
def _symbol(backend: str, verdict: Verdict, regressed: bool, noted: bool, mended: bool, has_caveats: bool) -> str:
    marks = _marks(regressed, noted, mended) | ({"caveat": "has a caveat"} if has_caveats else {})
    classes, words = " ".join([verdict, *marks]), ", ".join([verdict, *marks.values()])
    return f'class="{classes}" aria-label="{escape(backend)}: {words}">{WORDING[verdict].symbol}'


def _in_words(cell: MatrixCell) -> str:
    symbol = f'<i aria-hidden="true">{WORDING[cell.verdict].symbol}</i>'
    html = f'<a href="/results/{cell.result_id}" class="verdict {cell.verdict}">{symbol}{cell.verdict}</a>'
    html += "".join(
        f'<em class="{name}">{words}</em>' for name, words in _marks(cell.regressed, cell.noted, False).items()
    )
    if cell.caveats:
        kinds = ", ".join(dict.fromkeys(caveat.kind for caveat in cell.caveats))
        html += f'<small class="caveat">caveat: {escape(kinds)}</small>'
    if cell.passes_with:
        html += f'<small class="mended">passes with {escape(one_line(cell.passes_with, _SHOWN_OF_A_SUMMARY))}</small>'
    elif cell.cause and cell.summary:
        html += f"<small>{escape(cell.summary[:_SHOWN_OF_A_SUMMARY])}</small>"
    return html


def _marks(regressed: bool, noted: bool, mended: bool) -> dict[str, str]:
    """The class and the words of each that applies."""
    marks = (("regressed", "regressed", regressed), ("noted", "noted", noted), ("mended", "has a workaround", mended))
    return {name: words for name, words, applies in marks if applies}


def _queued(job_id: int, backend: str, alone: bool) -> str:
    if alone:
        return f'<a href="/jobs/{job_id}" class="verdict queued"><i aria-hidden="true">…</i>queued</a>'
    return f'<a href="/jobs/{job_id}" class="queued" aria-label="{escape(backend)}: queued">…</a>'


_STEP, _BAR_WIDTH = 46, 30
_TOP, _BAR_HEIGHT, _HEIGHT = 16, 72, 106
_LONGEST_LABEL = 8


def pass_rates(columns: Sequence[CountedColumn], backend: str) -> Markup:
    counted = [(column.label, column.totals.get(backend, {})) for column in columns]
    spoken = " ".join(f"{label}: {counts.get(Verdict.PASS, 0)} of {judged(counts)} pass." for label, counts in counted)
    bars = "".join(_bar(position, label, counts) for position, (label, counts) in enumerate(counted))
    width = _STEP * len(columns)
    size = f'width="{width}" viewBox="0 0 {width} {_HEIGHT}"'
    return Markup(f'<svg role="img" aria-label="{escape(spoken)}" {size}>{bars}</svg>')


def _bar(position: int, label: str, counts: Counts) -> str:
    total, y, parts = judged(counts), float(_TOP + _BAR_HEIGHT), []
    for verdict in ABOUT_THE_BACKEND:
        if verdict in counts:
            height = _BAR_HEIGHT * counts[verdict] / total
            y -= height
            parts.append(_rectangle(verdict, y, height))
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if verdict in counts)
    short = label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
    centre = _STEP * position + _STEP // 2
    return (
        f'<g transform="translate({centre})"><title>{escape(label)}: {tally or "not run"}</title>'
        f"{''.join(parts) or _rectangle('nothing', _TOP, _BAR_HEIGHT)}"
        f'<text y="{_TOP - 5}" class="share">{percent(counts.get(Verdict.PASS, 0), total)}</text>'
        f'<text y="{_HEIGHT - 4}">{escape(short)}</text></g>'
    )


def _rectangle(name: str, y: float, height: float) -> str:
    return f'<rect class="{name}" x="{-_BAR_WIDTH // 2}" width="{_BAR_WIDTH}" y="{y:.1f}" height="{height:.1f}"/>'
