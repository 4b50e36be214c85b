"""Faults of different kinds, each buried in an ordinary program of 120 lines or more."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from canitrace.app.rules.script_forms import is_as_written
from canitrace.probe.contract import ModelKind, ModelSource, Scenario
from canitrace.workers.shrinking import Finding, shrink
from tests.support.repros import runner_on, subject_of

HOSTS = Path(__file__).parents[1] / "cases" / "buried"


@dataclass(frozen=True)
class Buried:
    host: str
    backend: str
    verdict: str
    # By the mark that they go in the place of.
    lines: dict

    @property
    def text(self):
        text = (HOSTS / f"{self.host}.py").read_text()
        for mark, lines in self.lines.items():
            (indent,) = re.findall(rf"^( *)# {mark}$", text, re.MULTILINE)
            text = text.replace(f"{indent}# {mark}\n", textwrap.indent(lines, indent) + "\n")
        return text


# With these verdicts on torch 2.7.1.
FAULTS = {
    "a branch on a value": Buried(
        "language_model", "export", "fail", {"attention": "if h.abs().max() > 50:\n    h = h / h.abs().max()"}
    ),
    "a length that a trace fixes": Buried(
        "language_model", "jit_trace", "fragile", {"feed-forward": "h = h / math.sqrt(int(h.shape[1]))"}
    ),
    "hasattr on a tensor": Buried(
        "language_model", "dynamo", "wrong", {"top": 'h = h + 1 if hasattr(h, "size") else h - 1'}
    ),
    "a generator over a growing list": Buried(
        "language_model",
        "jit_script",
        "wrong",
        {"feed-forward": "steps = [h]\nsteps.extend(steps[-1].tanh() for _ in range(3))\nh = steps[-1]"},
    ),
    "noise of a symbolic size": Buried(
        "segmenter", "dynamo", "fragile", {"decoder": "h = h + 0.01 * torch.randn(h.shape, generator=None)"}
    ),
    "a size that += changes": Buried(
        "segmenter",
        "jit_trace",
        "wrong",
        {"residual": "side = h.shape[2]\npadded = side\npadded += 3\nh = h * side / padded"},
    ),
    "a buffer that += changes": Buried(
        "segmenter",
        "export_strict",
        "fail",
        {"setup": 'self.register_buffer("seen", torch.zeros(()))', "residual": "self.seen += h.mean()"},
    ),
    "a tensor as a list": Buried(
        "segmenter", "fx", "fail", {"excite": "h = torch.stack([each - each.mean() for each in h])"}
    ),
    "an old opset": Buried(
        "segmenter",
        "onnx_legacy[opset_version=13]",
        "wrong",
        {"excite": "h = torch.zeros_like(h).scatter_add(1, (h > 0).long(), h)"},
    ),
    "a hook after the first call": Buried(
        "training",
        "as_written",
        "fragile",
        {
            "capture": 'served = torch.compile(network, backend="eager")',
            "between": "network.entry.register_forward_hook(lambda module, args, output: output.clamp(max=0.1))",
        },
    ),
    "a trace in training mode": Buried(
        "training",
        "as_written",
        "wrong",
        {"capture": "network.train()\nserved = torch.fx.symbolic_trace(network)\nserved.eval()"},
    ),
    "a set that dynamo cannot read": Buried(
        "training",
        "as_written",
        "fail",
        {
            "capture": 'served = torch.compile(network, backend="eager", fullgraph=True)',
            "gate": "if not self.training:\n    h = h * len(set(h.argmax(1).tolist()))",
        },
    ),
}


def shrunk(bench, model, backend, *, seconds=600, files=None, report=lambda state: False, scenario="default"):
    """Gives the cell's outcome, and what shrinking made of it. `model` is a script's text, or a ModelSource."""
    subject = subject_of(bench, model, files)
    source = subject.source
    if source.kind is ModelKind.SCRIPT:
        as_written = is_as_written(subject.files[source.entry].decode(), source.entry, subject.files)
        source = ModelSource(ModelKind.SCRIPT, source.entry, as_written=as_written)
    with runner_on(bench, source, subject.files, [backend]) as runner:
        outcome = runner.run(backend, Scenario(scenario)).outcome
        return outcome, shrink(runner, Finding(backend, Scenario(scenario), outcome, subject.packages), seconds, report)
