"""Turns what IPython would run into Python, line for line, and notes what it leaves out."""

import ast
import re
import shlex
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from canitrace.app.errors import BadInputError
from canitrace.app.rules.requirements import FOLLOW_TORCH, parse_requirement
from canitrace.app.rules.scripts import COMMENT_STRING_OR_BRACKET
from canitrace.app.rules.text import one_line

_LINE_PARTS = re.compile(rf"{COMMENT_STRING_OR_BRACKET.pattern}|\\\n|\n", re.DOTALL)
_CONTINUED_LINE = re.compile(r"(?:[^\\\n]++|\\\n?)*+")
_TARGET = r"(?:(?P<target>[\w.]++(?:[ \t]*+,[ \t]*+[\w.]++)*+)[ \t]*+=[ \t]*+)?"
_ESCAPE = re.compile(
    rf"[ \t]*+(?:{_TARGET}(?P<command>[%!]|(?=pip3? +(?:(?:un)?install|list|show|freeze)\b))|\?|[\w.*]++\?\??[ \t]*$)",
    re.MULTILINE,
)
_THROUGH_IPYTHON = re.compile(rf"{_TARGET}(get_ipython\(\)\.(?:system|getoutput|magic|run_line_magic)\(.*)", re.DOTALL)
_SHELL = {"sh", "bash", "sx", "system", "script", "!"}
# They run the Python that they are given, after their own options.
_WRAPPERS = {"time", "timeit", "prun", "lprun", "mprun", "memit", "capture"}
_OPTIONS = re.compile(r"(?:(?:-[nrplsTDf][ \t]*[\w.]+|-[a-z]+|--[a-z-]+)(?:[ \t]+|$))*")
_NO_CODE = re.compile(
    r"matplotlib|(re|un)?load_ext|autoreload|aimport|config|colors|precision|xmode|pdb|autosave|autotime|watermark"
    r"|tensorboard|tensorflow_version|lsmagic|who(s|_ls)?|hist(ory)?|pinfo2?|psource|pdoc|pycat|reset|env|set_env"
    r"|pip|uv|conda|mamba|micromamba|cd|pwd|ls|ll|cat|mkdir|rmdir|cp|mv|rm|clear|pushd|popd"
    r"|html|HTML|markdown|latex|javascript|js|svg"
)
_RUNS_PYTHON = re.compile(
    r"(?:^|[\s/;&|({])(?:i?python[\d.]*|sys\.executable\})\s++"
    r"(?!-V|--version|-m\s*(?:pip|uv|torch\.utils\.collect_env)\b|-c\s(?!.*(?:compile|export|trace|script|jit)))"
    r"|(?:^|[;&|]\s*+)(?:torchrun|pytest|accelerate launch|deepspeed|uv run|(?:ba)?sh\s+\S+\.sh|\./)"
)
_INSTALL = re.compile(r"(?:^|[\s/;&|(])pip[\d.]*+\s++(?:-\S++\s++)*+install\s")
_TAKES_A_VALUE = re.compile(
    r"-[rceiftC]|--(requirement|constraint|editable|(extra-)?index(-url)?|default-index|find-links|target|prefix|root"
    r"|src|proxy|trusted-host|(no|only)-binary|progress-bar|upgrade-strategy|root-user-action|platform|timeout|retries"
    r"|python(-version)?|cache-dir|log|cert|config-settings|(global|install)-option|use-\w+|torch-backend)"
)
_TOOLS = ("pip", "uv", "wheel")
_SECRETS = re.compile(r"(?<=://)[^/\s@]++@|(?<=[?&]token=)[^\s&]+|\bhf_\w{20,}")
_FUTURE = re.compile(r"from\s+__future__\s+import\s[\s(]*([\w\s,]+)")
_FROM_IPYTHON = re.compile(r"from IPython(?:\.core)?(?:\.display)? import ([\w, ]+?)\s*(?:#.*)?")
# What a notebook can call without the packages of its kernel.
STAND_INS = {
    "display": "lambda *objects, **options: print(*objects)",
    "clear_output": "lambda wait=False: None",
    "get_ipython": "lambda: None",
}
_LONGEST_COMMAND = 5_000


@dataclass(frozen=True)
class Skipped:
    where: str
    what: str
    may_be_code: bool = False
    # The name that was to hold a command's output.
    target: str = ""


class Reader:
    """Reads the cells of one document."""

    def __init__(self) -> None:
        self.skipped: list[Skipped] = []
        # By name, as a later `pip install` replaces an earlier one.
        self.requirements: dict[str, str] = {}
        self._features: set[str] = set()

    def take_over(self, other: "Reader") -> None:
        self.skipped += other.skipped
        self.requirements |= other.requirements
        self._features |= other._features

    def opening(self, body: str) -> str:
        """One line, with what a script must have first and what IPython would have defined."""
        future = [f"from __future__ import {', '.join(sorted(self._features))}"] if self._features else []
        used = (name for name in STAND_INS if re.search(rf"(?<![\w.]){name}\(", body))
        return "; ".join([*future, *(f"{name} = {STAND_INS[name]}" for name in used)])

    def doubt_loops(self, code: str) -> None:
        """A loop over the output of a command that was skipped runs nothing."""
        looped = {
            name for line in re.findall(r"^[ \t]*for .*", code, re.MULTILINE) for name in re.findall(r"\w+", line)
        }
        self.skipped = [replace(each, may_be_code=True) if each.target in looped else each for each in self.skipped]

    def python_of(self, text: str, label: str, first_line: int = 1) -> str:
        """With as many lines as it had. `label` goes before the number of one that is skipped."""
        text = textwrap.dedent(text)
        parts, start, number, has_begun = [], 0, first_line, False
        while start <= len(text):
            end = _end_of_line(text, start)
            line, where = text[start:end], f"{label}{number}"
            if line.startswith("%%") and not has_begun:
                code, has_python = self._cell_magic(line[2:], text[end + 1 :], where)
                end = end if has_python else len(text)
            else:
                code = self._statement(line, where)
                has_begun |= bool(line.strip()) and not line.lstrip().startswith("#")
            breaks = text.count("\n", start, end)
            parts.append(code + "\n" * (breaks - code.count("\n")))
            start, number = end + 1, number + breaks + 1
        return "\n".join(parts)

    def read_shell(self, text: str) -> str:
        """Takes the packages that it installs, and says what became of them."""
        taken, passed_over = [], []
        for word in (word for line in text.replace("\\\n", " ").split("\n") for word in _installed_by(line)):
            try:
                requirement = parse_requirement(word)
            except BadInputError:
                passed_over.append(word)
                continue
            if requirement.name not in _TOOLS:
                follows = requirement.name in FOLLOW_TORCH
                self.requirements[requirement.name] = requirement.name if follows else str(requirement)
                taken.append(requirement.name)
        columns = [name for name in taken if name in ("torch", "transformers")]
        notes = {
            "read as requirements": [name for name in taken if name not in columns],
            "left to the environment": columns,
            "not used": passed_over,
        }
        said = "; ".join(f"{words}: {', '.join(dict.fromkeys(names))}" for words, names in notes.items() if names)
        return f" ({said})" if said else ""

    def skip(self, where: str, text: str, note: str = "", may_be_code: bool = False, target: str = "") -> str:
        """Gives a comment to stand in its place."""
        shown, note = (one_line(_SECRETS.sub("***", each[:_LONGEST_COMMAND]), 160) for each in (text, note))
        self.skipped.append(Skipped(where, f"{shown} {note}".strip(), may_be_code, target))
        return f"# skipped: {shown}"

    def _statement(self, line: str, where: str) -> str:
        text = line.lstrip()
        indent = line[: len(line) - len(text)]
        if future := _FUTURE.match(text):
            self._features.update(future[1].replace(",", " ").split())
            return f"{indent}pass  # on the first line: {one_line(future[0].replace('(', ''))}"
        if (taken := _FROM_IPYTHON.fullmatch(text)) and set(taken[1].replace(",", " ").split()) <= STAND_INS.keys():
            return f"{indent}pass  # on the first line: {taken[1]}"
        text = _as_typed(text)
        if escape := _ESCAPE.match(text):
            return indent + self._escaped(text.replace("\\\n", " ").strip(), escape, where)
        return line

    def _escaped(self, text: str, escape: re.Match[str], where: str) -> str:
        target = escape["target"] or ""
        if escape["command"] is None:
            return f"pass  {self.skip(where, text)}"
        command, assigned = text[escape.start("command") :], f"{target} = " if target else ""
        name, rest = _name_and_rest(command[1:]) if command.startswith("%") else ("!", command.lstrip("!"))
        if name in _WRAPPERS and (statement := _OPTIONS.sub("", rest, count=1)):
            self.skip(where, f"%{name}", "(its statement is run once)")
            # One that is timed twice over is left to the parser to refuse.
            is_nested = re.search(r"%(?:time|\w?prun|memit|capture)", statement)
            return assigned + (statement if is_nested else self._statement(statement, where))
        if name in ("env", "set_env") and (pair := re.fullmatch(r"(\w+)(?:\s*+=\s*+|\s++)([^{$]*)", rest)):
            return f"__import__('os').environ[{pair[1]!r}] = {pair[2]!r}"
        is_shell = name in _SHELL or name in ("pip", "uv")
        shell = (rest if name in _SHELL else f"{name} {rest}") if is_shell else ""
        may_be_code = _runs_python(shell) if is_shell else not (_NO_CODE.fullmatch(name) or name in _WRAPPERS)
        comment = self.skip(where, text, self.read_shell(shell), may_be_code, target)
        return f"{assigned}[]  {comment}" if target else f"pass  {comment}"

    def _cell_magic(self, line: str, body: str, where: str) -> tuple[str, bool]:
        """What stands for its first line, and whether the rest is Python."""
        name, rest = _name_and_rest(line)
        if name in _WRAPPERS:
            comment = self.skip(where, f"%%{name}", "(its cell is run once)")
            setup = "" if name == "capture" else _OPTIONS.sub("", rest, count=1)
            return setup or comment, True
        if name in ("writefile", "file") and (found := re.fullmatch(r"(-a\s+|--append\s+)?['\"]?(.+?)['\"]?", rest)):
            mode, content = "a" if found[1] else "w", f"{body}\n"
            return f"with open({found[2]!r}, {mode!r}, encoding='utf-8') as _: _.write({content!r})", False
        is_shell = name in _SHELL and "python" not in rest
        may_be_code = _runs_python(body) if is_shell else not _NO_CODE.fullmatch(name)
        return self.skip(where, f"%%{line} {body}", self.read_shell(body) if is_shell else "", may_be_code), False


def _end_of_line(text: str, start: int) -> int:
    """Of a logical line. Only one that starts so is a magic: a `%` or `!` in brackets or in a string is Python's."""
    if _ESCAPE.match(text, start) and (whole := _CONTINUED_LINE.match(text, start)):
        name = _name_and_rest(whole[0].partition("%")[2])[0]
        # Its statement may have brackets that go on over more lines.
        if name not in _WRAPPERS:
            return whole.end()
    depth = 0
    for found in _LINE_PARTS.finditer(text, start):
        mark = text[found.start()]
        if mark == "\n" and depth <= 0:
            return found.start()
        depth += (mark in "([{") - (mark in ")]}")
    return len(text)


def _name_and_rest(command: str) -> tuple[str, str]:
    name, *rest = command.split(maxsplit=1) or [""]
    return name, "".join(rest).strip()


def _as_typed(text: str) -> str:
    """`!ls` for `get_ipython().system('ls')`, which is how a notebook is exported. Any other text stays as it is."""
    if len(text) < _LONGEST_COMMAND and (found := _THROUGH_IPYTHON.fullmatch(text)):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            call = ast.parse(found[2], mode="eval").body
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                words = " ".join(ast.literal_eval(each) for each in call.args).lstrip("%")
                sign = "%" if "magic" in call.func.attr else "!"
                return text if "\n" in words else text[: found.start(2)] + sign + words
    return text


def _runs_python(shell: str) -> bool:
    return any(_RUNS_PYTHON.search(line[:_LONGEST_COMMAND].strip()) for line in shell.split("\n"))


def _installed_by(line: str) -> Iterator[str]:
    """Each package that `pip install` is given, and each option that names a place to look."""
    line = re.sub(r"(?:^|\s)#.*", "", line[:_LONGEST_COMMAND])
    for found in _INSTALL.finditer(line):
        try:
            words = iter(shlex.split(line[found.end() :]))
        except ValueError:
            words = iter(line[found.end() :].split())
        for word in words:
            if re.match(r"[&|;)]|\d?[<>]", word):
                break
            if _TAKES_A_VALUE.fullmatch(option := word.partition("=")[0]):
                value = word.partition("=")[2] or next(words, "")
                yield from [f"{option} {value}"] if re.search(r"^-[rcef]$|^-i$|index|req|edit|links", option) else []
            elif re.fullmatch(r"-[a-zA-Z]+[rei]", word):
                yield f"{word} {next(words, '')}"
            elif not word.startswith("-"):
                yield word.removesuffix(";")
            if word.endswith(";"):
                break
