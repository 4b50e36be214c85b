"""The Python of a Jupyter notebook."""

import io
import json
import re
from contextlib import suppress
from typing import Any

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import scripts
from canitrace.app.rules.documents.cells import Reader
from canitrace.app.rules.request_bounds import check_json
from canitrace.app.rules.saved_text import parse_json
from canitrace.app.rules.text import one_line

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_BULKY = ('"outputs"', '"attachments"', '"widgets"')


def without_outputs(text: str) -> str:
    """They are emptied unparsed, as parsed JSON can take a hundred times its bytes."""
    kept, copied, depth, opened, key = io.StringIO(), 0, 0, 0, (0, 0)
    for found in _STRING_OR_BRACKET.finditer(text):
        start, end = found.span()
        if text[start] == '"':
            key = start, end
        elif text[start] in "[{":
            if depth or (text.startswith(_BULKY, key[0]) and text[key[1] : start].strip() == ":"):
                opened, depth = opened if depth else end, depth + 1
            key = start, end
        elif depth and not (depth := depth - 1):
            kept.write(text[copied:opened])
            copied = start
    return kept.getvalue() + text[copied:]


def python_of(text: str, name: str, reader: Reader) -> tuple[str, tuple[tuple[int, int], ...]]:
    """The script, and of each code cell the line before its first and its number among all cells, as Jupyter counts."""
    lines, starts = [""], []
    for number, cell in enumerate(_cells(text, name), 1):
        if cell["cell_type"] not in ("code", "markdown", "raw"):
            raise BadInputError(f"{name}, cell {number}: its `cell_type` is none of code, markdown and raw.")
        if cell["cell_type"] != "code" or not cell["source"].strip():
            continue
        code = reader.python_of(scripts.normalise_script(cell["source"]).rstrip(), f"cell {number}, line ")
        with suppress(TooLargeError):
            scripts.parse_script(code, f"{name}, cell {number}")
        lines.append(f"# %% cell {number}")
        starts.append((len(lines), number))
        lines += [*code.split("\n"), ""]
    return "\n".join(lines), tuple(starts)


def _cells(text: str, name: str) -> list[dict[str, str]]:
    # Imported here, as it takes longer than the rest of a command's start.
    import nbformat

    bare = without_outputs(text.removeprefix("\ufeff"))
    check_json(bare.encode(errors="replace"), name)
    given: Any = parse_json(bare, f"{name} without its outputs" if len(bare) < len(text) - 1 else name)
    if not isinstance(given, dict) or not given.keys() & {"cells", "worksheets"}:
        raise BadInputError(f"{name} is not a notebook: it has no `cells`.")
    reading: Any = nbformat
    try:
        # One that was written by hand may lack these.
        given.setdefault("metadata", {})
        given.setdefault("nbformat", 3 if "worksheets" in given else 4)
        if given["nbformat"] == 4:
            given["cells"] = [{"metadata": {}} | cell for cell in given["cells"]]
        read = reading.convert(reading.reader.reads(json.dumps(given)), 4)
        about = read.metadata.get("kernelspec", {}).get("language") or read.metadata.get("language_info", {}).get(
            "name"
        )
        cells = [{"cell_type": cell["cell_type"], "source": "".join(cell["source"])} for cell in read.cells]
    # It checks little as it reads, so a fault of the file's can be of any type.
    except Exception as error:
        raise BadInputError(
            one_line(f"{name} is not a notebook that can be read: {type(error).__name__}: {error}")
        ) from error
    if about and "python" not in str(about).lower():
        raise BadInputError(f"{name} is a notebook in {one_line(str(about), 40)}, and not in Python.")
    return cells
