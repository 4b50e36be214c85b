"""Puts a repro script together: pinned requirements, the model, and the check that its cell wrote."""

import json
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from canitrace.app.rules.diagnosis.embedding import LOADER, MAIN, Project, bytes_literal, embed
from canitrace.app.rules.labels import without_build
from canitrace.app.rules.requirements import PACKAGE_OF, requirement_name
from canitrace.app.rules.scripts import imports_in
from canitrace.app.rules.text import one_line
from canitrace.probe.contract import LENDER, ModelKind, ModelSource, Repro
from canitrace.probe.contract.backends import row_of

_PIN = re.compile(r"[\w.-]+==[\w.!+-]+")
_EAGER_ONLY = "def reproduce():\n    args, kwargs = inputs()\n    model(*args, **kwargs)"
_NEVER_LOADED = 'def reproduce():\n    raise SystemExit("The cell never came to load the file.")'
_AS_IT_IS = "def reproduce():\n    run_script()"
_NO_EXIT_WITH_0 = """\
import os

# To end this process early is the fault, so os._exit(0) gives 1. Its children may end as they like.
end, pid = os._exit, os.getpid()
os._exit = lambda status: end(status or int(os.getpid() == pid))"""


@dataclass(frozen=True)
class Subject:
    """A model, and the environment that it ran in."""

    source: ModelSource
    files: Mapping[str, bytes]
    python: str
    packages: Mapping[str, str]
    # What the model or its environment asked for by name.
    requirements: Sequence[str] = field(default_factory=list)
    # The model's files that are too large to embed, and so are not among `files`.
    unread: Sequence[str] = field(default_factory=list)
    # By repository, for code that a hub model's `auto_map` takes from one.
    code_commits: Mapping[str, str] = field(default_factory=dict)
    backend: str = ""
    project: Project | None = None


def assemble(subject: Subject, repro: Repro | None, about: Sequence[str], *, error_type: str = "") -> str:
    """`about` opens the file, as comments. `error_type` tells of a fault that is an exit, perhaps with 0."""
    notes = list(about)
    if repro is None and subject.source.saved:
        repro = Repro(_NEVER_LOADED)
    if repro is None:
        notes.append("The cell never began, so this only runs the model.")
    repro = repro or (Repro(_AS_IT_IS, module=MAIN) if subject.source.as_written else Repro(_EAGER_ONLY))
    entry = None if subject.source.saved else subject.source.entry
    code = [content for name, content in subject.files.items() if name.endswith(".py") or name == entry]
    imported = {name for content in code for name in imports_in(_text_of(content))}
    if subject.source.saved:
        blocks, steps = [repro.model], ["reproduce()"]
    elif subject.source.kind is ModelKind.SCRIPT:
        entry, steps = subject.source.entry or "", ["write_files()", f"{LOADER}()", "reproduce()"]
        files, likely = subject.files, _likely_module(entry, subject.packages)
        if repro.module == MAIN:
            steps.remove(f"{LOADER}()")
        elif repro.model:
            files, entry = {**files, LENDER: repro.model.encode()}, LENDER
        repro = replace(repro, module=repro.module or likely)
        blocks = [embed(files, subject.unread, entry, repro, imported, likely, subject.project)]
    else:
        blocks, steps = [(repro.model or _unshrunk(subject)).strip("\n"), repro.setup], ["reproduce()"]
        imported = imports_in(blocks[0])
    if error_type == "SystemExit":
        steps = _trying(
            steps, "except SystemExit as stop:", '    raise SystemExit(f"It called sys.exit({stop.code!r}).")'
        )
    elif error_type == "ProcessExited":
        steps = [*_NO_EXIT_WITH_0.splitlines(), *_trying(steps, "finally:", "    os._exit = end")]
    body = "\n\n\n".join(filter(None, [*blocks, repro.check, _main(repro, steps)]))
    pins = _pins(subject, imported | imports_in(repro.check), notes)
    python = re.match(r"\d+\.\d+", subject.python)
    header = [
        "/// script",
        *([f'requires-python = "=={python[0]}.*"'] if python else []),
        f"dependencies = {json.dumps(pins)}",
        "///",
    ]
    lines = [line for note in notes for line in textwrap.wrap(_comment(note), 110, subsequent_indent="  ")]
    return "".join(f"# {line}\n" for line in header) + "\n" + "".join(f"# {line}\n" for line in lines) + f"\n{body}\n"


def _comment(text: str) -> str:
    # Three slashes would open another block of metadata.
    return one_line(text).replace("///", "/ / /")


def _text_of(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def _likely_module(entry: str, packages: Mapping[str, str]) -> str:
    """Where no cell has said what it called the script. That must not hide another module."""
    name = re.sub(r"\W", "_", PurePosixPath(entry).stem)
    is_taken = name in sys.stdlib_module_names or name in PACKAGE_OF or name in ("functorch", "torchgen")
    is_taken |= canonicalize_name(name) in set(map(canonicalize_name, packages))
    return name if name.isidentifier() and not is_taken else f"script_{name}"


def _trying(steps: list[str], *handler: str) -> list[str]:
    return ["try:", *(f"    {line}" for line in steps), *handler]


def _main(repro: Repro, steps: list[str]) -> str:
    lines = [*steps, 'print("No fault.")']
    if repro.seconds:
        lines = ["import faulthandler", "", f"faulthandler.dump_traceback_later({repro.seconds:g}, exit=True)", *lines]
    if repro.memory_bytes:
        lines = [
            "import resource, signal, sys",
            "",
            "def watch_memory(*_):",
            '    unit = 1 if sys.platform == "darwin" else 1024',
            f"    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit > {repro.memory_bytes >> 20} * 2**20:",
            f'        sys.exit("It takes over {repro.memory_bytes >> 20:,} MB of memory.")',
            "",
            "signal.signal(signal.SIGALRM, watch_memory)",
            "signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)",
            # Left running, it would kill the interpreter as that shuts down.
            *_trying(steps, "finally:", "    signal.setitimer(signal.ITIMER_REAL, 0)"),
            "watch_memory()",
            lines[-1],
        ]
    return 'if __name__ == "__main__":\n' + textwrap.indent("\n".join(lines), "    ")


def _pins(subject: Subject, imported: set[str], notes: list[str]) -> list[str]:
    """Only what the script needs: uv then finds the rest as these ask for it."""
    installed = {str(canonicalize_name(name)): version for name, version in subject.packages.items()}
    wanted = ["torch", *sorted(PACKAGE_OF.get(name, name) for name in imported - sys.stdlib_module_names), "numpy"]
    if backend := row_of(subject.backend):
        wanted += backend.packages
    wheels = [text for text in subject.requirements if text.startswith("wheel:")]
    if wheels:
        notes.append(f"It also needs {', '.join(text.rpartition('/')[2] for text in wheels)}: give uv `--with FILE`.")
    wanted += [requirement_name(text) for text in subject.requirements if text not in wheels]
    names = dict.fromkeys(map(str, map(canonicalize_name, wanted)))
    own = {requirement_name(text) for text in wheels}
    # A build's own label, such as +cpu, is on no public index.
    pins = [f"{name}=={without_build(installed[name])}" for name in names if name in installed and name not in own]
    if re.search(r"dev|git|a0", installed.get("torch", "")):
        notes.append(f"torch {installed['torch']} is not a release: run this with the Python that has it, not with uv.")
    # Where the environment could not be built, nothing is known to pin.
    return [pin for pin in pins if _PIN.fullmatch(pin)] or ["torch", *({"transformers"} & imported)]


def _unshrunk(subject: Subject) -> str:
    """For a cell that never built its model. At full size, only the meta device has room for it."""
    source = subject.source
    trust = ", trust_remote_code=True" * source.remote_code
    repository = f"{source.hub_id!r}, revision={source.hub_commit!r}"
    pinning, config_pin, model_pin = [], "", ""
    if source.kind is ModelKind.HUB and subject.code_commits:
        pinning = [
            f"commits = {dict(subject.code_commits)!r}",
            f'auto_map = PretrainedConfig.get_config_dict({repository})[0].get("auto_map", {{}})',
            'pins = {auto: commits.get(str(code).partition("--")[0]) for auto, code in auto_map.items()}',
        ]
        config_pin, model_pin = (f', code_revision=pins.get("{auto}")' for auto in ("AutoConfig", "AutoModel"))
    if source.kind is ModelKind.HUB:
        config = f"AutoConfig.from_pretrained({repository}{trust}{config_pin})"
    elif source.kind is ModelKind.CONFIG:
        content = subject.files[source.entry or "config.json"]
        config = f"AutoConfig.for_model(**json.loads({bytes_literal('config.json', content)}))"
    else:
        config = f"AutoConfig.for_model({source.architecture!r})"
    lines = [
        *(["import base64, json", ""] if source.kind is ModelKind.CONFIG else []),
        "import torch",
        "from transformers import AutoConfig, AutoModel" + ", PretrainedConfig" * bool(pinning),
        "",
        *pinning,
        f"config = {config}",
        'with torch.device("meta"):',
        f"    model = AutoModel.from_config(config{trust}{model_pin}).eval()",
        "",
        "",
        "def inputs():",
        '    return (), {name: value.to("meta") for name, value in model.dummy_inputs.items()}',
    ]
    return "\n".join(lines)
