"""The probe's entry point: `python start.py EVENTS_FD warm|cold`, or with the file of one run of a script as written.

It is started by path and loads its package under a private name, because a user's own code may be called `probe`.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "_canitrace_probe"


def main() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])
    events_fd, mode = sys.argv[1:]
    # A script may parse its command line, and must not find ours.
    del sys.argv[1:]
    if mode in ("warm", "cold"):
        importlib.import_module(f"{PACKAGE}.processes.levels").serve(int(events_fd), warm=mode == "warm")
    else:
        importlib.import_module(f"{PACKAGE}.as_written.runs").resume(int(events_fd), mode)


if __name__ == "__main__":
    main()
