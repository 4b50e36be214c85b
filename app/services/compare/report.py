"""A comparison as one document, for someone who will not open the dashboard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from importlib.metadata import version

import jinja2
from sqlalchemy.orm import Session

from canitrace.app.resources import resource_folder
from canitrace.app.rules import speed
from canitrace.app.rules.all_clear import AllClear, Weight, alike
from canitrace.app.rules.changes import ChangeKind
from canitrace.app.rules.drift import Numbers
from canitrace.app.rules.labels import way_of
from canitrace.app.rules.report_blocks import (
    Block,
    Code,
    Heading,
    Label,
    Line,
    Name,
    Paragraph,
    Part,
    Quote,
    Table,
    as_markdown,
)
from canitrace.app.rules.speed import Pace
from canitrace.app.rules.text import counted
from canitrace.app.services import compare, results
from canitrace.app.services.compare.shapes import ComparedCell, ComparedColumn, Comparison
from canitrace.app.services.compare.side_by_side import Row, Scope, SideBySide
from canitrace.app.services.results import ResultView
from canitrace.app.services.results.observations import Brief
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.causes import CauseNote
from canitrace.probe.contract import FINDINGS, Scenario, Verdict
from canitrace.probe.contract.backends import LOAD

# In each list. The counts are of everything.
_MOST = 300
_ANSWER_TONES = {AllClear.YES: "good", AllClear.NO: "bad", AllClear.NOT_KNOWN: "warn"}
_PACE_TONES = {Pace.SLOWER: "warn", Pace.FASTER: "good"}
_STILL_LOADS = {Weight.FOR: Label("yes", "good"), Weight.AGAINST: Label("no", "bad")}
# A longer workaround goes to the end, where it does not push the other answers pages away.
_MOST_LINES = 20


class ReportFormat(StrEnum):
    HTML = "html"
    MARKDOWN = "md"


def write(session: Session, scope: Scope, form: ReportFormat) -> str:
    blocks = list(_Report(session, SideBySide(session, scope)).blocks())
    if form is ReportFormat.MARKDOWN:
        return as_markdown(blocks)
    loader = jinja2.FileSystemLoader(resource_folder("templates"))
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("compare/report.html").render(blocks=blocks, scope=scope)


class _Report:
    def __init__(self, session: Session, both: SideBySide) -> None:
        self._session, self._both = session, both
        self._found: Comparison = compare.of_sides(session, both, (), _MOST)
        self._sides: list[Part] = ["Before", "After"]
        # The lines of each, with its name.
        self._long_workarounds: dict[str, str] = {}

    def blocks(self) -> Iterator[Block]:
        found = self._found
        yield Heading(1, ["Can I upgrade from ", Quote(found.before.name), " to ", Quote(found.after.name), "?"])
        yield Paragraph([found.answer], _ANSWER_TONES[found.all_clear])
        yield from self._what_was_asked()
        sections = {
            "What regressed": self._regressions,
            "What was not checked": self._gaps,
            "Do the numbers change?": self._numbers,
            "Do saved files still load?": self._saved_files,
            "Is it slower?": self._speed,
            "What else changed": self._other_changes,
            "Packages that differ": self._packages,
        }
        for title, section in sections.items():
            yield Heading(2, [title])
            yield from section()
        for number, (lines, name) in enumerate(self._long_workarounds.items(), 1):
            yield Heading(2, [f"Listing {number}: ", Quote(name)])
            yield Code(lines)
        yield Paragraph([f"Made by canitrace {version('canitrace')} on {now():%Y-%m-%d at %H:%M} UTC."], "muted")

    def _what_was_asked(self) -> Iterator[Block]:
        found, rows, scope = self._found, self._both.rows, self._both.scope
        models = sorted({self._both.names[row.cell.revision_id][0] for row in rows})
        ways = list(dict.fromkeys(way_of(*row.cell[2:]) for row in rows))
        yield Paragraph(["From ", *_versions(found.before), " to ", *_versions(found.after), "."])
        if rows:
            line = [f"It covers {counted(len(models), 'model')} (", *_some(models), ") with ", *_some(ways), ". "]
            yield Paragraph([*line, "A cell is one model with one backend, run and checked."], "muted")
        if narrowed := [f"{name}={value}" for name in ("q", "suite") if (value := getattr(scope, name))]:
            yield Paragraph(["It is narrowed to ", *_some(narrowed), "."], "muted")

    def _regressions(self) -> Iterator[Block]:
        worse = [row for row in self._both.rows if self._both.reading_of(row).weight is Weight.AGAINST]
        by_cause: defaultdict[str | None, list[ComparedCell]] = defaultdict(list)
        for row, cell in zip(worse, self._cells(worse), strict=False):
            assert row.after and cell.after
            by_cause[row.after.side.cause or cell.after.summary].append(cell)
        if not worse:
            drifts = self._found.drift_counts.get(Numbers.DRIFTED)
            words = f"No cell got worse, of the {self._found.compared:,} that could be compared."
            yield Paragraph([words, " Eager's numbers drift, as shown below." * bool(drifts)])
        for number, (cause, cells) in enumerate(sorted(by_cause.items(), key=lambda each: -len(each[1])), 1):
            yield from self._one_cause(number, cause, cells)
        yield from _more(len(worse))

    def _one_cause(self, number: int, cause: str | None, cells: list[ComparedCell]) -> Iterator[Block]:
        views = [results.view(results.find(self._session, cell.after.id)) for cell in cells if cell.after]
        first, is_gone = views[0], views[0].verdict is Verdict.UNAVAILABLE
        yield Heading(3, [f"{number}. ", *_some(list(dict.fromkeys(cell.model for cell in cells)), 3)])
        yield Paragraph([Label("Cause:"), " ", Quote(first.summary)])
        if (error := first.error) and error.file:
            place = error.place or f"{error.file}:{error.line}"
            line: Line = [": ", Name(error.source.strip())] if error.source.strip() else []
            yield Paragraph(["At ", Name(place), *line])
        if note := self._session.get(CauseNote, cause):
            yield Paragraph([Label("Our note:"), " ", Quote(f"{note.note} {note.link}".strip())])
        rows = []
        for cell in cells:
            seen = "Confirmed in a new process." if cell.confirmed else "Run once." * (not is_gone)
            what = [f"{cell.reason} {seen}", f" To blame: {cell.blame}." * bool(cell.blame)]
            rows.append([*self._cell(cell), what])
        yield Table(["Model", "Backend", *self._sides, "What happened"], rows)
        if not is_gone and (changeable := [view for view in views if view.backend != LOAD]):
            yield from _diagnoses(changeable, self._long_workarounds)

    def _gaps(self) -> Iterator[Block]:
        found = self._found
        if found.not_known:
            rows = [[[Quote(where)], [Quote(why)]] for where, why, _ in alike(found.not_known)]
            yield Table(["What", "Why"], rows)
            yield from _more(found.not_known_count, len(found.not_known))
        else:
            yield Paragraph(["Nothing that was asked about is missing." if self._both.rows else "No cell has run."])
        if moot := [row for row in self._both.rows if self._both.reading_of(row).weight is Weight.MOOT]:
            words = f"{counted(len(moot), 'cell')} had no evidence to give on either side, such as of a missing backend"
            yield Paragraph([f"{words}: ", *_some(list(dict.fromkeys(way_of(*it.cell[2:]) for it in moot))), "."])

    def _numbers(self) -> Iterator[Block]:
        found = self._found
        counts = found.drift_counts
        if self._both.saved:
            yield Paragraph(["A saved file has no eager. Its own values are compared in the next section."], "muted")
        if not counts:
            only_saved = self._both.saved and self._both.saved == self._both.names.keys()
            yield from [Paragraph(["Eager's numbers were not compared."])] * (not only_saved)
            return
        words = {
            Numbers.DRIFTED: "drifted",
            Numbers.NOT_KNOWN: "not known",
            Numbers.NOT_RUN: "not run",
            Numbers.SAME: "the same",
            Numbers.NONE: "with no numbers",
        }
        tally = ", ".join(f"{counts[state]:,} {word}" for state, word in words.items() if state in counts)
        yield Paragraph([f"Eager against eager, with the first side's weights and inputs: {tally}."])
        for each in (each for each in found.drift if each.state is Numbers.DRIFTED):
            yield Heading(3, [Name(way_of(each.model, each.scenario, each.device)), " ", Label("drifted", "bad")])
            yield Paragraph([Quote(each.summary)])
            yield from (Paragraph([Quote(line)]) for line in filter(None, [each.origin]))
            yield from (Paragraph([Label("To blame:"), f" {blame}."]) for blame in filter(None, [each.blame]))
            yield from (Paragraph([Quote(note)], "muted") for note in each.notes)
        tones = {Numbers.SAME: "good", Numbers.NONE: ""}
        if rest := [each for each in found.drift if each.state is not Numbers.DRIFTED]:
            rows: list[list[Line]] = [
                [
                    [Name(way_of(each.model, each.scenario, each.device))],
                    [Label(words[each.state], tones.get(each.state, "warn"))],
                    [Quote(" ".join([each.summary, *each.notes]))],
                ]
                for each in rest
            ]
            yield Table(["Model", "Numbers", "Detail"], rows)
        yield from _more(sum(counts.values()))

    def _saved_files(self) -> Iterator[Block]:
        saved = [row for row in self._both.rows if row.cell.revision_id in self._both.saved and _is_a_load(row)]
        if not saved:
            yield Paragraph(["No saved file was checked. Give a .pt2, .pt or .onnx file as a model to check one."])
            return
        rows: list[list[Line]] = []
        for row, cell in zip(saved, self._cells(saved), strict=False):
            label = _STILL_LOADS.get(self._both.reading_of(row).weight, Label("not known", "warn"))
            detail: Line = [Quote(cell.after.summary)] if cell.after else ["It was not run."]
            sides: list[Line] = [
                ["the reference"] if seen and seen.side.is_reference else _verdict(brief)
                for seen, brief in ((row.before, cell.before), (row.after, cell.after))
            ]
            rows.append([[Name(way_of(cell.model, cell.scenario, cell.device))], [label], *sides, detail])
        yield Table(["File", "Answer", *self._sides, "After the upgrade"], rows)
        yield from _more(len(saved))

    def _speed(self) -> Iterator[Block]:
        found = self._found
        if not found.speed:
            yield Paragraph(["Speed was not measured."])
            return
        yield Paragraph([f"{speed.tally(found.speed_counts)} Speed never changes the answer."])
        rows: list[list[Line]] = [
            [
                [Name(each.model)],
                [Name(each.how)],
                *(
                    [f"{it.call_seconds.as_time}, {speed.times(it.speedup.median)}" if it else "-"]
                    for it in (each.before, each.after)
                ),
                [Label(each.pace.in_words, _PACE_TONES.get(each.pace, "")), f" {each.summary}"],
            ]
            for each in found.speed
        ]
        yield Table(["Model", "Backend", *self._sides, "Change"], rows)
        yield Paragraph(["Each side shows a steady call's time, and its speed-up over eager there."], "muted")

    def _other_changes(self) -> Iterator[Block]:
        kinds = (ChangeKind.FIXED, ChangeKind.CHANGED, ChangeKind.FLAKY, ChangeKind.REMOVED)
        both = self._both
        others = [row for row in both.rows if row.kind in kinds and both.reading_of(row).weight is not Weight.AGAINST]
        if others:
            rows = [[*self._cell(cell), [Quote(cell.reason or "")]] for cell in self._cells(others)]
            yield Table(["Model", "Backend", *self._sides, "What happened"], rows)
            yield from _more(len(others))
        failing = sum(row.kind is None and bool(row.after and row.after.side.verdict in FINDINGS) for row in both.rows)
        same = f"The same on both sides: {counted(self._found.same, 'cell')}"
        yield Paragraph([same, f", of which {failing:,} worked on neither" * bool(failing), "."])

    def _packages(self) -> Iterator[Block]:
        if packages := self._found.packages:
            versions = [(each.name, each.before, each.after) for each in packages if each.before and each.after]
            rows: list[list[Line]] = [[[Quote(text)] for text in each] for each in versions]
            yield from [Table(["Package", *self._sides], rows)] * bool(rows)
            new = [f"{each.name} {each.after}" for each in packages if not each.before]
            gone = [f"{each.name} {each.before}" for each in packages if not each.after]
            for word, names in (("New:", new), ("Gone:", gone)):
                yield from [Paragraph([Label(word), " ", *_some(names, _MOST), "."])] * bool(names)
        else:
            yield Paragraph(
                ["None differ." if self._found.compared else "That is not known until both sides have run."]
            )

    def _cells(self, rows: list[Row]) -> list[ComparedCell]:
        return compare.cells_of(self._session, self._both, rows[:_MOST])

    @staticmethod
    def _cell(cell: ComparedCell) -> list[Line]:
        return [[Name(cell.model)], [Name(cell.how)], _verdict(cell.before), _verdict(cell.after)]


def _diagnoses(views: Sequence[ResultView], long_ones: dict[str, str]) -> Iterator[Block]:
    """Cells with one cause mostly share a workaround, which is then shown once. A long one joins `long_ones`."""
    fixes: defaultdict[tuple[tuple[str, str, str], ...], list[str]] = defaultdict(list)
    without: defaultdict[str, list[str]] = defaultdict(list)
    for view in views:
        cell = f"{view.model}, {way_of(view.backend, view.scenario, view.device)}"
        if working := [each for each in view.workarounds if each.verdict is not Verdict.UNVERIFIED]:
            fixes[tuple((step.name, step.lines, step.caveat) for step in working[0].steps)].append(cell)
        elif view.diagnosis:
            without["none was found" if view.diagnosis.finished else "none was found in the time allowed"].append(cell)
        else:
            without["none has been looked for"].append(cell)
    if layers := [view.diagnosis.layer for view in views if view.diagnosis and view.diagnosis.layer]:
        titles = list(dict.fromkeys(each.title for each in layers if each.layer))
        yield from [Paragraph([Label("Layer at fault:"), " ", *_some(titles), "."])] * bool(titles)
    faults = [fault for view in views if view.diagnosis for fault in view.diagnosis.faults if fault.path]
    if culprits := list(dict.fromkeys(f"{fault.path} ({fault.class_name})" for fault in faults)):
        yield Paragraph([Label("Submodules at fault:"), " ", *_some(culprits), "."])
    for steps, cells in fixes.items():
        yield Paragraph([Label("Workaround:"), " with these lines, ", *_some(cells), " agreed with eager."])
        for name, lines, caveat in steps:
            if len(lines.splitlines()) > _MOST_LINES:
                long_ones[lines] = name
                yield Paragraph([f"See listing {list(long_ones).index(lines) + 1}, at the end."])
            else:
                yield Code(lines)
            yield Paragraph([Quote(f"{name}: {caveat}")], "muted")
    for why, cells in without.items():
        yield Paragraph([Label("Workaround:"), f" {why}", *[" for ", *_some(cells)] * (len(cells) < len(views)), "."])


def _is_a_load(row: Row) -> bool:
    return (row.cell.backend, row.cell.scenario) == (LOAD, Scenario.DEFAULT)


def _versions(column: ComparedColumn) -> Line:
    beside: Line = [" with transformers ", Quote(column.transformers)] if column.transformers else []
    return ["torch ", Quote(column.torch or "?"), *beside]


def _verdict(side: Brief | None) -> Line:
    if side is None:
        return ["not run"]
    tone = "good" if side.verdict in (Verdict.PASS, Verdict.PARTIAL) else "bad" * (side.verdict in FINDINGS)
    return [Label(side.verdict.value, tone), f" ({counted(len(side.caveats), 'caveat')})" * bool(side.caveats)]


def _some(names: Sequence[str], most: int = 12) -> Line:
    parts = [part for name in names[:most] for part in (", ", Name(name))]
    return [*parts[1:], f" and {len(names) - most:,} more" * (len(names) > most)]


def _more(count: int, shown: int = _MOST) -> Iterator[Block]:
    if count > shown:
        yield Paragraph([f"These are the first {shown:,} of {count:,}."], "muted")
