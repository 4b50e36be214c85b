"""Reads a script without running it: its encoding, its syntax, its imports and its PEP 723 header."""

import ast
import codecs
import io
import re
import tokenize
import warnings
from dataclasses import dataclass, field
from itertools import islice

from canitrace.app.errors import BadInputError, TooLargeError, unknown
from canitrace.app.rules.saved_text import parse_toml

_CODING_LINE = re.compile(r"\A((?:[ \t\f]*(?:#[^\n]*)?\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*)[-\w.]+")
HEADER = re.compile(r"^# /// script[ \t]*\n((?:(?!# ///[ \t]*$)#(?: .*)?\n)*+)# ///[ \t]*$", re.MULTILINE)
# A dotted key takes tomllib memory as the square of its length.
_LONGEST_HEADER = 16_000
_LONGEST_HEADER_LINE = 2000
# Python's parser takes up to 2 KB for each token.
_MOST_TOKENS = 50_000
_TOKEN = re.compile(r"\w+|\S")
_LONGEST_LITERAL_KEPT = 2000
COMMENT_STRING_OR_BRACKET = re.compile(
    r"#[^\n]*"
    r'|"""(?:[^"\\]++|\\.|"(?!""))*+(?:""")?'
    r"|'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'(?:[^'\\\n]++|\\.)*+'?"
    r"|[(\[{}\])]",
    re.DOTALL,
)
_PATTERN = re.compile(r"[\w./*?-]{1,200}", re.ASCII)
_IMPORT_LINE = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Header:
    requirements: list[str]
    repositories: list[str]
    # Of each: whether its weights are wanted, or a pattern for those that are.
    weights: dict[str, bool | str] = field(default_factory=dict)


def decode_script(content: bytes, name: str) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:
        try:
            encoding, _ = tokenize.detect_encoding(iter(_first_lines(content)).__next__)
        except SyntaxError as error:
            raise BadInputError(f"{name} cannot be read: {error}. Save it as UTF-8.") from error
    try:
        return content.decode(encoding)
    except (UnicodeError, LookupError) as error:
        line = content[: getattr(error, "start", 0)].count(b"\n") + 1
        raise BadInputError(f"{name}, line {line}: this is not {encoding} text. Save it as UTF-8.") from error


def _first_lines(content: bytes) -> list[bytes]:
    return [line[0] for line in islice(re.finditer(rb"[^\r\n]*(?:\r\n|\r|\n|$)", content), 2)]


def normalise_script(text: str) -> str:
    """The same text however it was saved, so that it is the same revision. It is stored as UTF-8, and says so."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _CODING_LINE.sub(r"\g<1>utf-8", text)


def parse_script(text: str, name: str) -> ast.Module:
    """Of a long script, without its data. Each statement is still there, on its own lines."""
    text = _parsable(text, name)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, name)
            # Finds what parsing alone does not, such as `return` outside a function. Nothing is run.
            compile(tree, name, "exec", dont_inherit=True)
    except SyntaxError as error:
        place = f"{name}, line {error.lineno}" if error.lineno else name
        shown = f": {error.text.strip()[:200]}" if error.text else ""
        raise BadInputError(f"{place}: {type(error).__name__}: {error.msg}{shown}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadInputError(f"{name} is not a Python script: {error}") from error
    return tree


def read_header(text: str, name: str) -> Header:
    match = HEADER.search(text)
    if match is None:
        return Header([], [])
    if len(match[1]) > _LONGEST_HEADER or max(map(len, match[1].split("\n"))) > _LONGEST_HEADER_LINE:
        raise TooLargeError(
            f"{name}: its header may have {_LONGEST_HEADER:,} characters, and {_LONGEST_HEADER_LINE:,} on a line."
        )
    # Padded, so that an error gives the line in the script.
    padding = "\n" * text.count("\n", 0, match.start(1))
    table = parse_toml(
        padding + "\n".join(line[2:] for line in match[1].splitlines()), f"{name}: its `# /// script` header"
    )
    tools = table.get("tool", {})
    ours = tools.get("canitrace", {}) if isinstance(tools, dict) else None
    if not isinstance(ours, dict):
        raise BadInputError(f"{name}: `tool.canitrace` in its header must be a table.")
    for key in ours.keys() - {"hub"}:
        raise unknown(f"[tool.canitrace] key in {name}:", key, ["hub"])
    entries = ours.get("hub", [])
    if not isinstance(entries, list):
        raise BadInputError(f"{name}: `hub` in its header must be a list of strings.")
    weights = dict(_repository(entry, name) for entry in entries)
    return Header(_strings(table, "dependencies", name), list(weights), weights)


def _repository(entry: object, name: str) -> tuple[str, bool | str]:
    match entry:
        case str():
            return entry, True
        case {"id": str(repository), "weights": bool(weights) | str(weights), **rest} if not rest:
            if isinstance(weights, bool) or _PATTERN.fullmatch(weights):
                return repository, weights
    raise BadInputError(
        f"{name}: `hub` in its header must be a list of strings, or of tables such as "
        '{ id = "org/name", weights = false } and { id = "org/name", weights = "unet/*" }.'
    )


def imports_in(text: str) -> set[str]:
    """The top-level packages that a module imports. Nothing if it does not parse, as it then fails when it is run."""
    try:
        return imported_names(parse_script(text, "module.py"))
    except TooLargeError:
        return {found[1] for found in islice(_IMPORT_LINE.finditer(text), _MOST_TOKENS)}
    except BadInputError:
        return set()


def imported_names(tree: ast.Module) -> set[str]:
    """The top-level packages that it imports anywhere."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def _parsable(text: str, name: str) -> str:
    if _is_too_long(text) and _is_too_long(text := _without_data(text)):
        raise TooLargeError(f"{name} is too long to parse.")
    return text


def _is_too_long(text: str) -> bool:
    return next(islice(_TOKEN.finditer(text), _MOST_TOKENS, None), None) is not None


def _without_data(text: str) -> str:
    """Empties comments, long strings and long brackets but for their line breaks."""
    kept, copied, depth, opened = io.StringIO(), 0, 0, 0
    for found in COMMENT_STRING_OR_BRACKET.finditer(text):
        start, end = found.span()
        mark = text[start]
        if mark in "([{":
            opened, depth = opened if depth else end, depth + 1
            continue
        if mark in ")]}":
            if not depth:
                # The parser will name it.
                break
            start, end, depth = opened, start, depth - 1
        if depth or (end - start <= _LONGEST_LITERAL_KEPT and mark != "#"):
            continue
        breaks = "\n" * text.count("\n", start, end)
        # A name may stand alone in every kind of bracket.
        kept.write(text[copied:start] + ("" if mark == "#" else f"_{breaks}" if mark in ")]}" else f'"""{breaks}"""'))
        copied = end
    return kept.getvalue() + text[copied:]


def _strings(table: dict[str, object], key: str, name: str) -> list[str]:
    values = table.get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise BadInputError(f"{name}: `{key}` in its header must be a list of strings.")
    return values
