"""Compares eager's numbers between two environments for the models of `popular`, to count false drifts and unknowns.

.venv/bin/python -m benchmarks.drift BEFORE/bin/python AFTER/bin/python [TYPE:HEAD...] [--scenario S]
"""

import argparse
import time
from collections import Counter

from benchmarks.architecture_results import popular, source_of
from tests.support.cells import CellBench
from tests.support.drift import drift_between


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--scenario", default="default")
    options, states = parser.parse_args(), Counter()
    with CellBench(options.before) as before, CellBench(options.after) as after:
        for name in options.names or popular():
            started = time.monotonic()
            found = drift_between((before, source_of(name)), (after, source_of(name)), options.scenario)
            states[found.state.value] += 1
            said = " ".join([found.summary, found.origin or "", *found.drift.notes])
            print(f"{name:32} {found.state:10} {time.monotonic() - started:5.1f} s  {said}", flush=True)
    print(dict(states))


if __name__ == "__main__":
    main()
