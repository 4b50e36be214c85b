"""What timings amount to: a program against eager, one backend against the others, and one release against another."""

import math
import statistics
from collections.abc import Mapping, Sequence
from enum import StrEnum

from pydantic import BaseModel, Field, computed_field

from canitrace.app.rules.text import counted
from canitrace.probe.contract import Timed
from canitrace.probe.contract.backends import AS_WRITTEN

# The name of the check that says why a result has no speed.
NOT_MEASURED = "speed"
HEADINGS = ("Speed-up", "Call", "Eager's", "First call", "Capture", "Peak memory")
SHRUNK = "The model was shrunk, so this says little of the real one."
# Two equal programs differ by this much through where they lie in memory alone.
_LEAST_DIFFERENCE = 1.03
# Between two processes, which did not take turns.
_LEAST_CHANGE = 1.1
# Below this, a process's memory moves by itself.
_LEAST_BYTES = 1_000_000


class Spread(BaseModel):
    median: float
    low: float = Field(description="The 10th percentile of the rounds.")
    high: float = Field(description="The 90th.")

    @property
    def as_time(self) -> str:
        return f"{seconds(self.median)} ±{(self.high - self.low) / self.median / 2:.0%}"

    def is_above(self, other: "Spread", margin: float) -> bool:
        return self.low > other.high and self.median > other.median * margin


_EVEN = Spread(median=1, low=1, high=1)


class Speed(BaseModel):
    capture_seconds: float = Field(description="For `torch.compile`, that is most of the first call.")
    first_call_seconds: float
    call_seconds: Spread = Field(description="A steady call of the program.")
    eager_call_seconds: Spread
    speedup: Spread = Field(description="Eager's time over the program's, round by round.")
    rounds: int
    threads: int
    capture_peak_bytes: int | None = Field(description="The most memory that capturing added. On CUDA, the card's.")
    peak_bytes: int | None = Field(description="The same for one call.")
    eager_peak_bytes: int | None
    shrunk: bool = Field(description="Whether canitrace made the model small.")
    recompiles: bool = Field(description="Whether steady calls still compiled.")
    host: str

    @computed_field(description="Whether the noise exceeds the difference from eager.")  # type: ignore[prop-decorator]
    @property
    def noisy(self) -> bool:
        return not (self.speedup.is_above(_EVEN, _LEAST_DIFFERENCE) or _EVEN.is_above(self.speedup, _LEAST_DIFFERENCE))

    @computed_field(description="A call's peak over eager's, unless either is tiny.")  # type: ignore[prop-decorator]
    @property
    def memory_ratio(self) -> float | None:
        ours, eager = self.peak_bytes or 0, self.eager_peak_bytes or 0
        return ours / eager if min(ours, eager) >= _LEAST_BYTES else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        doubts = {
            "The noise exceeds the difference.": self.noisy,
            SHRUNK: self.shrunk,
            "It kept compiling while it was timed.": self.recompiles,
        }
        return " ".join([f"{self.ratio} eager's speed.", *(text for text, holds in doubts.items() if holds)])

    @property
    def ratio(self) -> str:
        return f"{times(self.speedup.median)} ({times(self.speedup.low)} to {times(self.speedup.high)})"

    @property
    def cells(self) -> list[str]:
        """Under HEADINGS."""
        calls = self.call_seconds.as_time, self.eager_call_seconds.as_time
        ratio = self.ratio + ", within noise" * self.noisy + ", recompiles" * self.recompiles
        return [ratio, *calls, seconds(self.first_call_seconds), seconds(self.capture_seconds), self._memory]

    @property
    def _memory(self) -> str:
        """Of one call."""
        if self.peak_bytes is None or self.eager_peak_bytes is None:
            return "not known"
        if max(self.peak_bytes, self.eager_peak_bytes) < _LEAST_BYTES:
            return "under 1 MB"
        eagers = f"{times(self.memory_ratio)} eager's" if self.memory_ratio else f"eager {size(self.eager_peak_bytes)}"
        return f"{size(self.peak_bytes)}, {eagers}"


def why_never_timed(backend: str) -> str | None:
    return {
        AS_WRITTEN: "A script's own captures are not timed. Name a backend for it, as with --backend compile.",
        "load": "A saved program has no eager to be timed against.",
    }.get(backend.partition("[")[0])


def speed_of(timed: Timed, shrunk: bool, host: str) -> Speed | None:
    """None for figures that no clock gives: a script can send any."""
    calls = [*timed.program, *timed.eager]
    once = timed.capture_seconds, timed.first_call_seconds
    if len(timed.program) != len(timed.eager) or len(timed.eager) < 2:
        return None
    if not (all(1e-9 <= each < 1e6 for each in calls) and all(0 <= each < 1e6 for each in once)):
        return None
    peaks = {name: getattr(timed, name) for name in ("capture_peak_bytes", "peak_bytes", "eager_peak_bytes")}
    return Speed(
        capture_seconds=timed.capture_seconds,
        first_call_seconds=timed.first_call_seconds,
        call_seconds=_spread(timed.program),
        eager_call_seconds=_spread(timed.eager),
        speedup=_spread([eager / ours for eager, ours in zip(timed.eager, timed.program, strict=True)]),
        rounds=len(timed.eager),
        threads=timed.threads,
        **{name: peak if peak is not None and 0 <= peak < 2**60 else None for name, peak in peaks.items()},
        shrunk=shrunk,
        recompiles=timed.recompiles,
        host=host,
    )


def _spread(values: Sequence[float]) -> Spread:
    low, *_, high = statistics.quantiles(values, n=10, method="inclusive")
    return Spread(median=statistics.median(values), low=low, high=high)


def fastest(speeds: Mapping[str, Speed], unmeasured: Sequence[str] = ()) -> tuple[str | None, str]:
    """Of backends that agree with eager: the winner, if there is one, and a sentence. Eager takes part."""
    if any(speed.shrunk for speed in speeds.values()):
        return None, "No backend is named the fastest. The model was shrunk, so its timings say little of the real one."
    rest = f" Not measured: {', '.join(unmeasured)}." * bool(unmeasured)
    spreads = {name: speed.speedup for name, speed in speeds.items()} | {"eager": _EVEN}
    best = max(spreads, key=lambda name: spreads[name].median)
    level = [name for name, spread in spreads.items() if not spreads[best].is_above(spread, _LEAST_DIFFERENCE)]
    if best in speeds:
        # Each had a process of its own, in which eager may have been slower.
        quickest = min(speeds, key=lambda name: speeds[name].call_seconds.median)
        level = list(dict.fromkeys([*level, quickest]))
    if len(level) > 1:
        return None, f"None is the fastest: the noise exceeds the difference between {_listed(level)}.{rest}"
    if best == "eager":
        return None, f"Eager is faster than every backend that was measured.{rest}"
    return best, f"{best} is both right and fastest, at {speeds[best].ratio} eager's speed.{rest}"


class Pace(StrEnum):
    """Most pressing first."""

    SLOWER = "slower"
    FASTER = "faster"
    WITHIN_NOISE = "within_noise"
    SHRUNK = "shrunk"
    NOT_MEASURED = "not_measured"

    @property
    def in_words(self) -> str:
        return self.replace("_", " ")


def tally(counts: Mapping[Pace, int]) -> str:
    parts = [f"{counts[each]:,} {each.in_words}" for each in Pace if each in counts]
    return f"Of {counted(sum(counts.values()), 'cell')} right on both sides: {', '.join(parts)}."


def pace(before: Speed, after: Speed) -> tuple[Pace, float, str]:
    """What has become of a steady call, its time over what it was, and the same in words."""
    if before.host == after.host:
        was, now, takes = before.call_seconds, after.call_seconds, "A call takes"
        eager = _moved(before.eager_call_seconds, after.eager_call_seconds)
    else:
        # A higher speedup is a shorter time.
        was, now, eager = after.speedup, before.speedup, None
        takes = "On another machine, and as a share of eager's, a call takes"
    ratio, moved = now.median / was.median, _moved(was, now)
    words = f"{takes} {times(ratio)} as long ({times(now.low / was.high)} to {times(now.high / was.low)})."
    if before.shrunk or after.shrunk:
        return Pace.SHRUNK, ratio, f"{words} {SHRUNK}"
    if moved is None:
        return Pace.WITHIN_NOISE, ratio, f"{words} The noise exceeds the difference."
    if eager is moved:
        of_eager = times(after.eager_call_seconds.median / before.eager_call_seconds.median)
        words += f" Eager's takes {of_eager} as long, which may also be the machine's load."
    return moved, ratio, words


def _moved(was: Spread, now: Spread) -> Pace | None:
    if now.is_above(was, _LEAST_CHANGE):
        return Pace.SLOWER
    return Pace.FASTER if was.is_above(now, _LEAST_CHANGE) else None


def times(ratio: float) -> str:
    return f"{_rounded(ratio) if ratio >= 1 else f'{ratio:.2f}' if ratio >= 0.1 else f'{ratio:.2g}'}x"


def seconds(value: float) -> str:
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{_rounded(value * scale)} {unit}"


def size(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def _rounded(value: float) -> str:
    """To three digits."""
    return f"{value:.{max(2 - int(math.log10(max(value, 1))), 0)}f}"


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"
