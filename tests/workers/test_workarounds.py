"""Each workaround's lines run on a model that it applies to, and the program agrees with the unchanged eager model."""

import pytest

from canitrace.probe.contract import FINDINGS, Experiment, Scenario, Verdict
from canitrace.workers.probing.batch import Variation
from tests.support.cases import CASES
from tests.support.diagnoses import LLAMA, with_workarounds
from tests.support.repros import runner_on, subject_of

PLAIN_LLAMA = LLAMA.replace('"use_cache": True', '"use_cache": False')
EAGER_LLAMA = PLAIN_LLAMA.replace("(**sizes)", '(**sizes, attn_implementation="eager")')
MIXTRAL = PLAIN_LLAMA.replace("Llama", "Mixtral").replace("(**sizes)", "(**sizes, num_key_value_heads=2)")


def script(model):
    return f"import torch\nmodel = {model}\ndef inputs():\n    return (torch.randn(2, 3),), {{}}\n"


@pytest.mark.parametrize(
    ("name", "model", "backend"),
    [
        ("tuple outputs", PLAIN_LLAMA, "export"),
        ("eager attention", PLAIN_LLAMA, "export"),
        ("sdpa attention", EAGER_LLAMA, "export"),
        ("batched experts", MIXTRAL, "export"),
        ("capture scalar outputs", script("lambda x: x + x.argmax().item()"), "dynamo"),
        ("capture dynamic shapes", script("lambda x: x.nonzero()"), "dynamo"),
        ("allow RNNs", script("torch.nn.GRU(3, 2).eval()"), "dynamo"),
        ("other strictness", script("lambda x: torch.from_numpy(x.numpy() + 1)"), "export"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_model_passes_with_the_workaround(bench, name, model, backend):
    subject = subject_of(bench, model)
    with runner_on(bench, subject.source, subject.files) as runner:
        survey = runner.vary(backend, Scenario.DEFAULT, Variation(Experiment(survey=True))).survey
    assert name in [change.name for change in survey.changes]
    outcome = with_workarounds(bench, model, backend, name)
    assert outcome.verdict is Verdict.PASS, outcome.summary


ENCODER_LAYER = """
    import torch
    model = torch.nn.Sequential(torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)).eval()
    def inputs():
        return (torch.randn(2, 3, 4),), {}
"""
GRID = """
    import torch
    class Patches(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = torch.nn.Linear(2, 2)
        def forward(self, x):
            rows, columns = GRID
            return self.mix(x.view(rows, columns, 2)).sum(0)
    model = Patches()
    def inputs():
        return (torch.randn(6, 2),), {}
"""
COUNTS = "(x.abs().sum() * 0 + torch.tensor([2, 3])).long()"


@pytest.mark.parametrize(
    ("name", "model", "backend"),
    [
        ("cache as a pytree", LLAMA, "export"),
        ("no attention fast path", ENCODER_LAYER, "onnx_legacy"),
        ("keep precision casts", CASES / "bfloat16_round_trip.py", "inductor"),
        ("trace first", GRID.replace("GRID", f"map(int, {COUNTS}.tolist())"), "export"),
        ("trace first", GRID.replace("GRID", f"[len(range(each)) for each in {COUNTS}]"), "dynamo"),
    ],
    ids=lambda value: "" if "\n" in str(value) or "/" in str(value) else value,
)
def test_a_workaround_turns_a_finding_into_a_pass(bench, name, model, backend):
    before, after = bench.run(model, backend), with_workarounds(bench, model, backend, name)
    assert (before.verdict in FINDINGS, after.verdict) == (True, "pass"), (before.summary, after.summary)


@pytest.mark.parametrize(
    "reading",
    [
        "x.sum().item()",
        "x.tolist()[0][0]",
        "x.detach().numpy()[0, 0].item()",
        "torch.tensor([x[0, 0], x[1, 1]]).sum()",
        "len(x[x > 0])",
        "x.flatten().tensor_split((x > 0).sum()[None])[0].numel()",
    ],
)
def test_a_program_that_was_traced_first_raises_where_python_would_read_other_values(bench, reading):
    model = GRID.replace("rows, columns = GRID", f"return x * {reading}")
    model += "    def other_inputs():\n        return (torch.rand(6, 2),), {}\n"
    outcome = with_workarounds(bench, model, "export", "trace first")
    assert (outcome.verdict, outcome.symptom.kind) == ("fragile", "raises"), outcome.summary
