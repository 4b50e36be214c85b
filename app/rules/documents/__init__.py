"""Makes an ordinary script of a notebook or a Markdown file, and leads what is said of it back to that file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import scripts
from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.documents import issue, notebook
from canitrace.app.rules.documents.cells import Reader
from canitrace.app.rules.text import one_line
from canitrace.probe.contract import Fault, Location, ModelKind, ModelSource, Outcome, Verdict


class Format(StrEnum):
    PYTHON = "python"
    NOTEBOOK = "notebook"
    MARKDOWN = "markdown"


SUFFIXES = {".py": Format.PYTHON, ".ipynb": Format.NOTEBOOK, ".md": Format.MARKDOWN, ".markdown": Format.MARKDOWN}
_NOTEBOOK = re.compile(r'\A\ufeff?\s*\{\s*"(?:cells|worksheets|metadata|nbformat\w*)"\s*:')
_FENCE = re.compile(r"(?:^|\r)[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(?:```|~~~)", re.MULTILINE)
_LONG_STRING = re.compile(r'""".*?"""|' + r"'''.*?'''", re.DOTALL)
# What lends a script's model stands alone in repros, and so knows of no cells.
_LENT_AT = re.compile(r"(?<=\bat )line (\d{1,9})\b(?! of )")
_MOST_LISTED = 50


@dataclass(frozen=True)
class Script:
    text: str
    # With no entry yet.
    source: ModelSource
    requirements: tuple[str, ...] = ()


def format_of(text: str) -> Format:
    """For text that came with no file name."""
    if _NOTEBOOK.match(text):
        return Format.NOTEBOOK
    if not (_FENCE.search(text) and _FENCE.search(_LONG_STRING.sub("", text))):
        return Format.PYTHON
    try:
        scripts.parse_script(scripts.normalise_script(text), "")
    except (BadInputError, TooLargeError):
        return Format.MARKDOWN
    return Format.PYTHON


def without_outputs(text: str) -> str:
    """Of a notebook, all that need be sent or kept. Any other text stays as it is."""
    return notebook.without_outputs(text) if _NOTEBOOK.match(text) else text


def stem_of(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), name)


def as_script(text: str, name: str, given: Format | None = None) -> Script:
    kind = given or format_of(text)
    if kind is Format.PYTHON:
        return Script(scripts.normalise_script(text), ModelSource(ModelKind.SCRIPT))
    reader = Reader()
    if kind is Format.NOTEBOOK:
        origin = f"{stem_of(name)}.ipynb"
        body, cells = notebook.python_of(text, origin, reader)
    else:
        origin = f"{stem_of(name)}.md"
        body, cells = issue.python_of(text, origin, reader), ()
    # The first line of either is blank, so this moves no other.
    code = scripts.normalise_script(reader.opening(body) + body)
    reader.doubt_loops(code)
    left_out = sorted(reader.skipped, key=lambda each: not each.may_be_code)
    listed = set(left_out[:_MOST_LISTED])
    skipped = [f"{each.where}: {each.what}" for each in reader.skipped if each in listed]
    skipped += [f"and {len(left_out) - _MOST_LISTED:,} more"] if left_out[_MOST_LISTED:] else []
    if not _has_code(code):
        seen = f" Left out: {'; '.join(skipped[:5])}" if skipped else ""
        raise BadInputError(
            f"{origin} holds no Python{' in a fenced block' if kind is Format.MARKDOWN else ''} that can be run.{seen}"
        )
    unread = tuple(each.where for each in left_out[:_MOST_LISTED] if each.may_be_code)
    source = ModelSource(ModelKind.SCRIPT, skipped=tuple(skipped), unread=unread, origin=origin, cells=cells)
    return Script(code, source, tuple(reader.requirements.values()))


def _has_code(code: str) -> bool:
    return re.search(r"^(?!pass\b)[^\s#]", code.partition("\n")[2], re.MULTILINE) is not None


def as_told_of(source: ModelSource, outcome: Outcome) -> Outcome:
    """Its lines are those of the user's own file, and it is no pass if something that may be code was not run."""
    if source.origin is None:
        return outcome
    for location in _locations(outcome):
        locate(source, location)
    outcome.summary = _with_places(source, outcome.summary)
    outcome.adaptations = [
        _LENT_AT.sub(lambda found: source.line_named(int(found[1])), _with_places(source, text))
        for text in outcome.adaptations
    ]
    outcome.caveats = [replace(each, text=_with_places(source, each.text)) for each in outcome.caveats]
    for capture in outcome.captures:
        capture.summary = _with_places(source, capture.summary)
    if outcome.error:
        outcome.error.traceback = _with_places(source, outcome.error.traceback)
    if not source.unread or outcome.verdict not in WORKING:
        return outcome
    summary = (
        f"what was run agrees with eager, but {source.origin} may hold more code, which could not be run: "
        f"{'; '.join(source.unread)}. Mend it or take it out"
    )
    return replace(outcome, verdict=Verdict.UNVERIFIED, summary=one_line(summary), fault=Fault.MODEL)


def locate(source: ModelSource, location: Location | None) -> None:
    if location and source.origin and location.file == source.entry:
        location.place = _place(source, location.line)


def _locations(outcome: Outcome) -> Iterator[Location | None]:
    yield outcome.error.location if outcome.error else None
    yield from (each.location for each in outcome.breaks)
    for capture in outcome.captures:
        yield from (capture.location, capture.differs_at)


def _place(source: ModelSource, line: int) -> str:
    return f"{source.origin}, {source.line_named(line)}" if source.cells else f"{source.origin}:{line}"


def _with_places(source: ModelSource, text: str) -> str:
    entry = re.escape(source.entry or "")
    if source.cells:
        frame = rf'(?<=["/]){entry}", line (\d{{1,9}})'
        text = re.sub(frame, lambda found: f"{found[0]} ({source.line_named(int(found[1]))})", text)
    return re.sub(rf"(?<![\w./-]){entry}:(\d{{1,9}})", lambda found: _place(source, int(found[1])), text)
