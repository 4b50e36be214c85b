"""A model's files that are not stored with its revision: on this disk, uploaded apart, or never sent."""

import re
from dataclasses import dataclass, field, replace

from canitrace.app.rules.text import one_line
from canitrace.probe.contract import Fault, Outcome, Stage, Verdict

# A file above this is large.
SMALL_BYTES = 1_000_000
MOST_FILES = 1_000
_MISSING = re.compile(r"FileNotFoundError|OSError|No such file|NO_SUCHFILE|does(n't| not) exist")
_HOW = "A large, ignored or hidden file is sent only if it is named, with --include PATH."
_INCOMPLETE = "some of the project's large files or data were left out"


@dataclass(frozen=True)
class InPlace:
    path: str
    size: int
    # The times of its last write and change, and its inode. Any edit alters them, and reading them costs nothing.
    stamp: str


@dataclass(frozen=True)
class Outside:
    """Each by its path in the model's folder."""

    in_place: dict[str, InPlace] = field(default_factory=dict)
    # Their SHA-256.
    uploaded: dict[str, str] = field(default_factory=dict)
    unsent: list[str] = field(default_factory=list)
    # Those that may hold none of the model's files, such as one that the script saves into.
    folders: list[str] = field(default_factory=list)
    # Whether large files were left out, perhaps without their names.
    incomplete: bool = False

    def __bool__(self) -> bool:
        return any(vars(self).values())


def was_not_sent(name: str) -> str:
    return f"The script reads {name}, which was not sent. Send it with --include {name}"


def has_changed(name: str) -> str:
    return (
        f"The script reads {name}, which has changed or gone since this revision was made, or is on another machine. "
        "Check the model again."
    )


def was_removed(name: str) -> str:
    return f"The script reads {name}, which is no longer on the server. Check the model again, with --include {name}"


def is_withheld(name: str) -> str:
    return f"The script reads {name}, which only its sender or an admin may run with options that can run code."


def lacking(why: str) -> Outcome:
    return Outcome(Verdict.ERROR, one_line(why, 1000), fault=Fault.MACHINE)


def with_advice(outcome: Outcome, outside: Outside, in_project: bool) -> Outcome:
    """For a file whose name stayed behind with it."""
    if outside.incomplete:
        outcome = replace(outcome, adaptations=[*outcome.adaptations, _INCOMPLETE])
    if outcome.verdict is not Verdict.BROKEN or outcome.error is None or "--include" in outcome.summary:
        return outcome
    misses_a_file = in_project and _MISSING.search(f"{outcome.error.type}: {outcome.error.message}")
    if misses_a_file or (outside.incomplete and outcome.error.stage is Stage.LOAD):
        return replace(outcome, summary=f"{outcome.summary.rstrip('.')}. {_HOW}")
    return outcome
