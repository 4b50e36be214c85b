"""Run by path, with the Python that will import them, to compile its share of a folder's modules.

A sandbox cannot write bytecode, so without this every start of torch would compile it again. Compared with uv's
--compile-bytecode, it leaves out test suites, and links the bytecode of files that another environment shares.

Arguments: SHARE SHARES FOLDER [OTHER_FOLDER...]
"""

import contextlib
import importlib.util
import os
import py_compile
import sys
import warnings
from pathlib import Path


def link_from(other: Path, source: Path, target: Path) -> bool:
    with contextlib.suppress(OSError):
        if other.samefile(source):
            target.parent.mkdir(exist_ok=True)
            os.link(importlib.util.cache_from_source(str(other)), target)
            return True
    return False


def main() -> None:
    share, shares = int(sys.argv[1]), int(sys.argv[2])
    folder, *others = map(Path, sys.argv[3:])
    warnings.simplefilter("ignore")
    modules = sorted(path.relative_to(folder) for path in folder.rglob("*.py"))
    for module in [each for each in modules if {"tests", "test"}.isdisjoint(each.parts[:-1])][share::shares]:
        source = folder / module
        target = Path(importlib.util.cache_from_source(str(source)))
        if not any(link_from(other / module, source, target) for other in others):
            # Wheels also carry templates, and code for other versions of Python.
            with contextlib.suppress(py_compile.PyCompileError, IsADirectoryError):
                py_compile.compile(str(source), doraise=True)


if __name__ == "__main__":
    main()
