"""Shrinks faults that are buried in 120 lines or more. The target: 25 lines for eight of ten, in two minutes each.

    .venv/bin/python -m benchmarks.shrinking --python ENV/bin/python [FAULT...] [--show]

ENV should have torch 2.7.1, where each of them shows. Blank lines and comments count. No C++ is compiled.
"""

import argparse
import sys

from tests.support.buried import FAULTS, shrunk
from tests.support.cells import CellBench

MOST_LINES, MOST_SECONDS = 25, 120


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=[[], *FAULTS], metavar="FAULT")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--seconds", type=float, default=300, help="the budget of each")
    parser.add_argument("--show", action="store_true", help="print the scripts")
    options = parser.parse_args()
    names, met = options.names or list(FAULTS), 0
    with CellBench(options.python) as bench:
        for name in names:
            fault = FAULTS[name]
            outcome, found = shrunk(bench, fault.text, fault.backend, seconds=options.seconds)
            is_it = outcome.verdict == fault.verdict and found.confirmed
            met += is_it and found.lines <= MOST_LINES and found.seconds <= MOST_SECONDS
            print(
                f"{name}: {fault.backend}, {outcome.verdict}: {found.lines_at_first} to {found.lines} lines",
                f"in {found.seconds:.0f} s and {found.tries} tries.",
                *found.notes,
                flush=True,
            )
            if options.show:
                print(f"{outcome.summary}\n{found.script}", flush=True)
    print(f"{met} of {len(names)} have {MOST_LINES} lines or fewer within {MOST_SECONDS} s.")


if __name__ == "__main__":
    main()
