"""Reads a page of the manual as a session at a terminal, and types it in.

A block with `title="PATH"` is a file to save. In a `console` block, a line that starts with `$ ` is a command, and
those below it are lines of its output, in order. `...` stands for lines that are left out, or for a part of one.
"""

import re
import shlex
import subprocess
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from tests.support.processes import ROOT

GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
_END = "<the command has ended>"
# These depend on the processor or the release: a float's last digits, and a file's size.
_VARYING = r"(?<=\d\.\d{3})\d+|[\d.]+(?= kB)"


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)


def blocks_of(text):
    return [token for token in MarkdownIt().parse(text) if token.type == "fence"]


def steps_of(text):
    steps = []
    for block in blocks_of(text):
        if title := re.search(r'title="([^"]+)"', block.info):
            path, content = shlex.quote(title[1]), shlex.quote(block.content)
            steps.append(Step(f"mkdir -p $(dirname {path}) && printf %s {content} > {path}"))
        elif block.info == "console":
            for line in block.content.splitlines():
                if line.startswith("$ "):
                    steps.append(Step(line[2:]))
                elif line.strip() not in ("", "..."):
                    steps[-1].shown.append(line)
    return steps


def follow(steps, folder, variables):
    """Types them into one shell. A command that is shown with no output must succeed."""
    script = "".join(f'{step.command}\nstatus=$?; echo "{_END}$status"; (exit $status)\n' for step in steps)
    finished = subprocess.run(
        ["bash", "-c", f"exec 2>&1\n{script}"], cwd=folder, env=variables, capture_output=True, text=True, timeout=1800
    )
    parts = re.split(rf"{_END}(\d+)\n", finished.stdout)
    for step, output, status in zip(steps, parts[:-1:2], parts[1::2], strict=True):
        assert step.shown or status == "0", f"$ {step.command}\n{output}"
        missing = first_missing(step.shown, output)
        assert missing is None, f"$ {step.command}\n{output}\nThe manual also shows:\n{missing}"


def first_missing(shown, output):
    lines = (" ".join(line.split()) for line in output.splitlines())
    return next((line for line in shown if not any(map(_pattern(line).fullmatch, lines))), None)


def _pattern(line):
    pieces = (map(re.escape, re.split(_VARYING, piece)) for piece in " ".join(line.split()).split("..."))
    return re.compile(".*".join(r"[\d.]*".join(each) for each in pieces))
