"""Runs a repro script as Python would, and says how it ended in a cell's own terms."""

from __future__ import annotations

import runpy
import sys
import traceback
from pathlib import Path

from .. import locations
from ..contract import Outcome, Progress, Stage, Verdict
from ..failures import describe_error, headline
from .repro.checks import COMPARER


def replay(folder: str, name: str, progress: Progress) -> Outcome:
    locations.set_folder(folder)
    sys.path.insert(0, folder)
    # Whatever ends the process from here on is what the script set out to show.
    progress(Stage.RUN)
    try:
        runpy.run_path(str(Path(folder, name)), run_name="__main__")
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return Outcome(Verdict.PASS, "It exits with 0.")
        failure = describe_error(error, Stage.RUN)
        differs = any(frame.f_code.co_name == COMPARER for frame, _ in traceback.walk_tb(error.__traceback__))
        return Outcome(Verdict.WRONG if differs else Verdict.FAIL, headline(failure), failure)
    return Outcome(Verdict.PASS, "It exits with 0.")
