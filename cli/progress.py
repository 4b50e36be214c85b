"""Shows on stderr how work goes: as a bar, or without a terminal as a line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from canitrace.cli.terminal import console
from canitrace.client.progress import Progress, Tell

_SECONDS_BETWEEN_LINES = 2


@contextmanager
def showing_progress() -> Iterator[Tell]:
    display = _Display()
    try:
        yield display.tell
    finally:
        display.clear()


@contextmanager
def showing_status() -> Iterator[Callable[[str], None]]:
    """For work with no known end."""
    out, said, said_at = console(stderr=True), "", time.monotonic()

    def now_and_then(text: str) -> None:
        nonlocal said, said_at
        if text != said and time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
            out.print(text, soft_wrap=True)
            said, said_at = text, time.monotonic()

    if not out.is_terminal:
        yield now_and_then
        return
    columns = (bars.SpinnerColumn(), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}", markup=False))
    with bars.Progress(*columns, console=out, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda text: bar.update(task, description=text)


class _Display:
    def __init__(self) -> None:
        self._out = console(stderr=True)
        self._bar: bars.Progress | None = None
        self._said, self._said_at = "", 0.0

    def tell(self, news: Progress | str) -> None:
        if isinstance(news, str):
            self.clear()
            self._out.print(news, soft_wrap=True)
        elif news.job.finished:
            self.clear()
        elif self._out.is_terminal:
            self._draw(news)
        else:
            (done, total), what = news.job.steps, "eager runs compared" if news.job.drift_total else "cells"
            line = f"{done}/{total} {what}  {news.note}".rstrip()
            if line != self._said and news.seconds - self._said_at > _SECONDS_BETWEEN_LINES:
                self._out.print(line)
                self._said, self._said_at = line, news.seconds

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar, self._said, self._said_at = None, "", 0.0

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            note = bars.TextColumn("{task.description}", markup=False)
            columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), note)
            self._bar = bars.Progress(*columns, console=self._out, transient=True, redirect_stdout=False)
            self._bar.add_task("", total=None)
            self._bar.start()
        done, total = progress.job.steps
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=progress.note)
