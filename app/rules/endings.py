"""The outcome of a cell whose process gave none. The stage that it had reached decides who is blamed."""

import builtins
import signal
from dataclasses import dataclass
from enum import Enum

from canitrace.probe.contract import FINDINGS, NO_ANSWER, Failure, Fault, Outcome, Stage, Symptom, SymptomKind, Verdict


class Party(Enum):
    MODEL = "The model"
    BACKEND = "The backend"
    PROBE = "canitrace"


PARTY_OF = {
    Stage.SETUP: Party.PROBE,
    Stage.LOAD: Party.MODEL,
    Stage.EAGER: Party.MODEL,
    Stage.CAPTURE: Party.BACKEND,
    Stage.RUN: Party.BACKEND,
    Stage.JUDGE: Party.PROBE,
}
_DOING = {
    Stage.SETUP: "while starting",
    Stage.LOAD: "while loading",
    Stage.EAGER: "while running eagerly",
    Stage.CAPTURE: "while capturing",
    Stage.RUN: "while running the captured program",
    Stage.JUDGE: "while comparing results",
}
# The next run may have another limit, and SIGKILL mostly comes from outside.
_PASSING = ("MemoryLimit", "SIGKILL", "ProcessDied")
_OS_ERRORS = {name for name, kind in vars(builtins).items() if isinstance(kind, type) and issubclass(kind, OSError)}


@dataclass(frozen=True)
class Ending:
    """How a process ended, and the verdict that this earns if the backend was at work."""

    verdict: Verdict
    type: str
    what: str
    time_limit: float | None = None


KILLED_FOR_MEMORY = Ending(
    Verdict.ERROR, "MachineMemory", "The worker ran out of memory, and the kernel ended the cell."
)
_THE_MACHINES = ("DiskLimit", KILLED_FOR_MEMORY.type)


def timed_out(seconds: float) -> Ending:
    return Ending(Verdict.TIMEOUT, "TimeLimit", f"passed the time limit of {seconds:g} s", seconds)


def out_of_memory(limit_bytes: int) -> Ending:
    return Ending(Verdict.OOM, "MemoryLimit", f"passed the memory limit of {limit_bytes >> 20:,} MB")


def out_of_disk(free_bytes: int) -> Ending:
    summary = (
        f"The worker's disk is full: the cell was stopped to keep {free_bytes / 1e6:,.1f} MB free for the database."
    )
    return Ending(Verdict.ERROR, "DiskLimit", summary)


def died(status: int | None) -> Ending:
    if status is None:
        return Ending(Verdict.CRASH, "ProcessDied", "ended the process that it ran under")
    if status >= 0:
        return Ending(Verdict.CRASH, "ProcessExited", f"ended the process with exit code {status}")
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return Ending(Verdict.CRASH, name, f"killed the process with {name}")


def outcome_of(ending: Ending, stage: Stage) -> Outcome:
    if ending.type in _THE_MACHINES:
        return Outcome(Verdict.ERROR, ending.what, Failure(stage, ending.type, ending.what), fault=Fault.MACHINE)
    party = PARTY_OF[stage]
    verdict = {Party.BACKEND: ending.verdict, Party.MODEL: Verdict.BROKEN, Party.PROBE: Verdict.ERROR}[party]
    summary = f"{party.value} {ending.what} {_DOING[stage]}."
    failure, symptom = Failure(stage, ending.type, summary), Symptom(SymptomKind.DIES, ending.type, stage=stage)
    return Outcome(verdict, summary, failure, time_limit=ending.time_limit, symptom=symptom)


def would_repeat(outcome: Outcome) -> bool:
    """Whether another run on the same setup can be trusted to end alike, so that this one may stand for it."""
    if outcome.fault in NO_ANSWER or outcome.time_limit or outcome.verdict in (Verdict.TIMEOUT, Verdict.OOM):
        return False
    if outcome.error is None:
        return True
    # A file that was missing may be there the next time.
    read_a_file = outcome.error.stage is Stage.LOAD and outcome.error.type in _OS_ERRORS
    return not read_a_file and outcome.error.type not in _PASSING


def in_cublas(outcome: Outcome, ending: Ending, stage: Stage, known_fault: str | None) -> Outcome:
    """It kills eager and every backend alike. A wrong result that was seen before the death still stands."""
    if known_fault is None or ending.type != "SIGFPE" or outcome.verdict in (Verdict.WRONG, Verdict.FRAGILE):
        return outcome
    return Outcome(Verdict.UNAVAILABLE, known_fault, Failure(stage, ending.type, known_fault), fault=Fault.MACHINE)


def on_a_full_disk(outcome: Outcome) -> Outcome:
    """A full disk raises wherever it strikes, and often without saying so."""
    if outcome.verdict not in FINDINGS:
        return outcome
    return Outcome(Verdict.ERROR, f"The worker's disk is full: {outcome.summary}", outcome.error, fault=Fault.MACHINE)
