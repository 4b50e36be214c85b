"""Timings that a probe could have sent."""

from canitrace.app.rules.speed import speed_of
from canitrace.probe.contract import Timed


def timed(program, eager=(0.010,) * 11, peaks=(None, None, None)):
    """One number stands for eleven equal rounds."""
    rounds = [program] * len(eager) if isinstance(program, float) else list(program)
    return Timed(1.5, 0.25, rounds, list(eager), 1, False, *peaks)


def speed(program, eager=(0.010,) * 11, *, shrunk=False, host="one", peaks=(None, None, None)):
    return speed_of(timed(program, eager, peaks), shrunk, host)
