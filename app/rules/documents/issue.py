"""The Python of a Markdown file, such as an issue: its code among its logs, tracebacks and commands."""

import ast
import builtins
import html
import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import scripts
from canitrace.app.rules.documents.cells import STAND_INS, Reader

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock

_MOST_LINES = 100_000
_PYTHON_LABEL = re.compile(r"\W*(i?py(thon)?\d*|pycon|(py)?torch|code-cell)\b", re.IGNORECASE)
_PROMPT = re.compile(r"(?:>>>|In \[\d*\]:)(?: |$)")
_GOES_ON = re.compile(r" *\.\.\.:?(?: |$)")
_TRACEBACK = re.compile(r"^[^\w\n]*+Traceback \(most recent call last\)|^\w+ +Traceback \(|^-{30,}$", re.MULTILINE)
_LOG = re.compile(
    r'Traceback|File "|\w(?:Error|Exception|Warning)\b|Py[Tt]orch version|\d\d:\d\d:\d\d'
    r"|^graph\(|%\w+ :|(?<![\w.])(?:tensor|array)\("
)
# What only prints as a call.
_PRINTED = r"(?:tensor|array|torch\.Size|np\.\w+\d|device|Parameter|graph|OrderedDict)\("
_CODE_LINE = re.compile(
    rf"^(?:import \w|from [\w.]+ import |@\w+\.|class (?!GraphModule|<)\w+[(:]|def (?!forward\b)\w+\("
    rf"|(?:[\w.]++(?:, \w++)*+ = )?(?!{_PRINTED})[a-z_][\w.]*+\(.*[(),][ \t]*$|\w++ = [A-Z]\w*+\()",
    re.MULTILINE,
)


class _Block(NamedTuple):
    first_line: int
    text: str
    # None for text that is in no block.
    label: str | None


def python_of(text: str, name: str, reader: Reader) -> str:
    """Each line of code keeps its number, and the rest are blank."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > _MOST_LINES:
        raise TooLargeError(f"{name} has more than {_MOST_LINES:,} lines.")
    lines, known = [""], {*dir(builtins), *STAND_INS, "__file__"}
    for block in _blocks(text):
        code = _code_in(block, name, reader, known, is_first=len(lines) == 1)
        if code.strip():
            lines += [""] * (block.first_line - 1 - len(lines)) + code.split("\n")
            known.update(re.findall(r"import \*|(?<![.\w])(?!import \*)\w+", code))
    return "\n".join(lines).rstrip() + "\n"


def _blocks(text: str) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    # Without indented code and most of HTML, a fence is found at any depth, and right after a <summary>.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["code", "inline", "lheading"])
    parser.block.ruler.at("html_block", _html, {"alt": ["paragraph", "reference", "blockquote"]})
    lines = text.split("\n")
    for token in parser.parse(text):
        start, end = token.map or (0, 0)
        if token.type == "fence":
            yield _Block(start + 2, token.content.removesuffix("\n"), token.info.strip())
        elif token.type == "html_block" and token.content.lstrip().lower().startswith("<pre"):
            inner = html.unescape(re.sub(r"</?(?:pre|code)\b[^<>\n]*>", "", token.content))
            yield _Block(start + 1, inner.rstrip(), "")
        elif token.type == "paragraph_open":
            yield _Block(start + 1, "\n".join(lines[start:end]), None)


def _html(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    from markdown_it.rules_block import html_block

    first = state.bMarks[start] + state.tShift[start]
    if state.src.startswith(("<!--", "<pre"), first):
        return html_block(state, start, end, silent)
    # A paragraph would go on through an indented fence, so the line before one is passed over.
    following = state.bMarks[start + 1] + state.tShift[start + 1]
    if not (state.src.startswith(("```", "~~~"), following) and state.sCount[start + 1] - state.blkIndent > 3):
        return False
    state.line = state.line if silent else start + 1
    return True


def _code_in(block: _Block, name: str, reader: Reader, known: set[str], is_first: bool) -> str:
    """Whatever else it holds goes on the reader's list."""
    text = textwrap.dedent(block.text)
    if block.label is None:
        bare = re.sub(r"(?m)^[ \t>]+", "", text)
        if _CODE_LINE.search(bare) and not _TRACEBACK.search(bare) and not re.search(r"(?m)^File ", bare):
            reader.skip(_lines(block.first_line, text), text, "(it is in no fence)", may_be_code=True)
        return ""
    says_python = bool(_PYTHON_LABEL.match(block.label))
    typed, error = _typed_in(text), None
    # Its output often follows a script in the same block.
    cut = found.start() if (found := _TRACEBACK.search(text)) else 0
    tries = [(typed, "")] if typed is not None else [(text, ""), *[(text[: cut - 1], text[cut:])] * bool(cut)]
    for candidate, rest in tries:
        trial = Reader()
        code = trial.python_of(candidate, "line ", block.first_line)
        try:
            tree = scripts.parse_script(code, name)
            is_code = _is_code(tree, block.label, known)
            # Such as a quotation from a library. Run, it would break the script, and hide what that shows.
            if is_code and (lacked := _undefined_in(tree, known)) and not (is_first and scripts.imported_names(tree)):
                note = f"(it uses `{min(lacked)}`, which nothing before it defines)"
                reader.skip(_lines(block.first_line, text), text.strip().partition("\n")[0], note, may_be_code=True)
                return ""
        except TooLargeError:
            is_code = says_python
        except BadInputError:
            error = error or code
            continue
        # Nothing but `!pip install`, a header or `%run` is still to be read as a cell.
        is_cell = not rest and (says_python or not block.label) and not re.search(r"^(?!pass\b)[^\s#]", code, re.M)
        if (is_code or is_cell) and block.first_line > 1:
            reader.take_over(trial)
            _leave_out(reader, block.first_line + candidate.count("\n") + 1, rest, says_python=False)
            return code
    if error and says_python and is_first and re.search(r"^(?:import|from) ", error, re.MULTILINE):
        # This is the script itself, so the fault in it is the answer.
        scripts.parse_script("\n" * (block.first_line - 1) + error, name)
    _leave_out(reader, block.first_line, text if typed is None else typed, says_python and error is not None)
    return ""


def _leave_out(reader: Reader, first_line: int, text: str, says_python: bool) -> None:
    if not text.strip():
        return
    is_log = bool(_LOG.search(text))
    has_script = re.search(r"python[\d.]* +-(?:c .*(?:compile|export|trace|jit)| *<<)", text)
    may_be_code = bool(
        _CODE_LINE.search(text) or has_script or (says_python and not is_log and re.search("[(=]", text))
    )
    note = "(it may be Python, and cannot be run as it stands)" if may_be_code else "(not Python code)"
    first = next(line for line in text.split("\n") if line.strip())
    reader.skip(_lines(first_line, text), first, reader.read_shell(text) or note, may_be_code)


def _lines(first: int, text: str) -> str:
    more = text.rstrip().count("\n")
    return f"lines {first} to {first + more}" if more else f"line {first}"


def _typed_in(text: str) -> str | None:
    """Of an interactive session, what was typed. None for any other text."""
    lines = text.split("\n")
    first = next((index for index, line in enumerate(lines) if _PROMPT.match(line)), None)
    # A script may show a session in a docstring, or end with one as its output.
    if first is None or _CODE_LINE.search("\n".join(lines[:first])):
        return None
    typed, is_typing = [], False
    for line in lines:
        prompt = _PROMPT.match(line) or (_GOES_ON.match(line) if is_typing else None)
        typed.append(line[prompt.end() :] if prompt else "")
        is_typing = prompt is not None
    return "\n".join(typed)


def _is_code(tree: ast.Module, label: str, known: set[str]) -> bool:
    """Much that is not code parses too: `RuntimeError: boom`, `tensor([1.])`, `ls -l`, JSON."""
    if label and not _PYTHON_LABEL.match(label):
        return "torch" in scripts.imported_names(tree)
    return any(_does_something(each, known, bool(label)) for each in tree.body)


def _undefined_in(tree: ast.Module, known: set[str]) -> set[str]:
    """The names that its own statements read, outside any function, and that nothing binds."""
    bound = set(known)
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            bound.add("import *" if node.name == "*" else node.asname or node.name.partition(".")[0])
        elif not (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)):
            bound.update(getattr(node, field, None) or "" for field in ("id", "name", "arg", "rest"))
    run = (each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef))
    reads = {node.id for each in run for node in ast.walk(each) if isinstance(node, ast.Name)}
    return set() if "import *" in bound else reads - bound


def _only_prints(called: ast.expr) -> bool:
    is_short = isinstance(called.value if isinstance(called, ast.Attribute) else called, ast.Name)
    return is_short and re.match(_PRINTED, f"{ast.unparse(called)}(") is not None


def _does_something(statement: ast.stmt, known: set[str], says_python: bool) -> bool:
    if isinstance(statement, ast.Pass) or (isinstance(statement, ast.AnnAssign) and statement.value is None):
        return False
    if not isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign):
        return True
    nodes = list(ast.walk(statement))
    calls = [node.func for node in nodes if isinstance(node, ast.Call)]
    if not all(map(_only_prints, calls)):
        return True
    reads = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    return not isinstance(statement, ast.Expr) and (reads <= known or (says_python and not calls))
