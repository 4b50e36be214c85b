"""What `canitrace.check` gives back."""

import io
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from rich.table import Table
from rich.text import Text

from canitrace.api import printing, text
from canitrace.app.errors import BadInputError, NotFoundError
from canitrace.app.rules.all_clear import AllClear, Gap
from canitrace.app.services import results
from canitrace.app.services.diagnoses import repros
from canitrace.app.services.gate import Gate, reports
from canitrace.app.services.jobs import JobView
from canitrace.app.services.results import ResultView
from canitrace.app.settings import Settings
from canitrace.app.store.database import open_database
from canitrace.client.checks import Checked
from canitrace.client.saving import Saved

_HTML = '<p><strong>{headline}</strong></p><pre style="white-space: pre-wrap">{{code}}</pre>'


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """It prints as the command's table, and is true only if all is well."""

    checked: Checked
    _gate: Gate
    _settings: Settings
    _server: str | None
    # A live model's files, and the owner of their folder, which keeps it for as long as the report lives.
    _files: Mapping[str, Path] = field(default_factory=dict)
    _folder: object = None

    @property
    def ok(self) -> bool:
        """False on a finding, and also when that is not known."""
        return self.answer is AllClear.YES

    @property
    def answer(self) -> AllClear:
        """`yes`, `no` or `not_known`."""
        return self.checked.report.answer

    @property
    def results(self) -> list[ResultView]:
        return self.checked.results

    @property
    def findings(self) -> list[ResultView]:
        """The results that make the answer no. With a baseline, only the regressions."""
        return [case.result for case in self.checked.report.cases if case.fails]

    @property
    def gaps(self) -> list[Gap]:
        """What was asked about and not checked."""
        return self.checked.report.gaps

    @property
    def saved(self) -> list[Saved]:
        """With `save`, one for each result: the `path` of its program, or `why_not`."""
        return list(self.checked.saved)

    @property
    def job(self) -> JobView:
        return self.checked.job

    @property
    def headline(self) -> str:
        return reports.headline(self.checked.report)

    def repro(self, result: ResultView | None = None) -> str:
        """A stand-alone script that shows the result, or else the first finding."""
        if result is None and not self.findings:
            raise NotFoundError("This report has no finding. Name a result, as in report.repro(report.results[0]).")
        result_id = (result or self.findings[0]).id
        if self._server is not None:
            # Imported here, so that a local call does not wait for httpx.
            from canitrace.client import remote

            return remote.repro(self._settings, self._server, result_id, None, False)
        with closing(open_database(self._settings)) as database, database.read() as session:
            return repros.script(session, results.find(session, result_id))

    def write_repro(self, folder: str | PathLike[str], result: ResultView | None = None) -> Path:
        """Writes `repro.py` there, with the files of a live model, and gives its path. It replaces no file."""
        script, path = self.repro(result), Path(folder, "repro.py")
        for taken in (each for each in (path, *(Path(folder, name) for name in self._files)) if each.exists()):
            raise BadInputError(f"{taken} is there already. Name another folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        for name, source in self._files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, Path(folder, name))
        path.write_text(script, encoding="utf-8")
        return path

    def __bool__(self) -> bool:
        return self.ok

    def as_text(self) -> Iterator[Table | Text]:
        yield from text.results_as_text(self.job, self.results, self._server)
        yield from text.saved_as_text(self.saved)
        if self._gate.files.baseline:
            yield from text.baseline_as_text(self._gate, self.checked.report)
        yield from printing.gaps_as_text(self.gaps)

    def __repr__(self) -> str:
        out = printing.literal_console(file=io.StringIO(), force_terminal=False, color_system=None)
        return printing.rendered(self.as_text(), out).rstrip("\n")

    def _repr_html_(self) -> str:
        out = printing.literal_console(file=io.StringIO(), force_terminal=False, record=True)
        for part in self.as_text():
            out.print(part, soft_wrap=isinstance(part, Text))
        return out.export_html(inline_styles=True, code_format=_HTML.format(headline=self.headline))
