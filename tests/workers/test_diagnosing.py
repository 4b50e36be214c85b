"""Whole diagnoses, on real torch."""

import textwrap

from canitrace.probe.contract import Outcome, Verdict
from tests.support.diagnoses import LLAMA, diagnosed, with_workarounds
from tests.support.processes import canitrace

BLOCKS = """
    import torch
    from torch import nn

    class Branches(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    class Loops(nn.Module):
        def forward(self, x):
            return torch.stack([row * 2 for row in x])

    class Accumulates(nn.Module):
        def forward(self, x):
            total = x * 1
            alias = total
            alias += 1
            return total

    class Block(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.layer, self.inner = nn.Linear(3, 3), inner
        def forward(self, x):
            return self.inner(self.layer(x))

    def inputs():
        return (torch.randn(2, 3),), {}
"""
ENCODER = """
    import torch
    layer = torch.nn.TransformerEncoderLayer(8, 2, dim_feedforward=8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, num_layers=1).eval()
    def inputs():
        return (torch.randn(2, 5, 8),), {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[5], [3]])}
"""


def blocks(*inners):
    return f"{textwrap.dedent(BLOCKS)}\nmodel = nn.Sequential({', '.join(f'Block({inner}())' for inner in inners)})\n"


def test_the_culprit_and_the_fault_behind_it_are_named_and_each_repro_is_confirmed(bench):
    _, found = diagnosed(bench, blocks("nn.ReLU", "Branches", "Loops"), "fx")
    faults = [
        (f.path, f.class_name, f.original, f.location.source, f.confirmation.same_cause) for f in found.findings.faults
    ]
    assert faults == [
        ("1.inner", "Branches", True, "return x if x.sum() > 0 else -x", True),
        ("2.inner", "Loops", False, "return torch.stack([row * 2 for row in x])", True),
    ]
    assert found.findings.confirmation.same_cause
    assert (found.findings.finished, found.findings.workarounds) == (True, [])


def test_for_a_wrong_result_the_first_submodule_that_diverges_is_named(bench):
    outcome, found = diagnosed(bench, blocks("nn.Tanh", "Accumulates", "Accumulates"), "fx")
    assert outcome.verdict == "wrong"
    assert [(fault.path, fault.confirmation.same_cause) for fault in found.findings.faults] == [("1.inner", True)]


def test_a_workaround_is_found_run_and_given_with_its_lines(bench):
    model = """
        import torch
        class Result:
            def __init__(self, low, high):
                self.low, self.high = low, high
        class Model(torch.nn.Module):
            def forward(self, x):
                return Result(x - 1, x + 1)
        model = Model().eval()
        def inputs():
            return (torch.ones(2),), {}
    """
    outcome, found = diagnosed(bench, model, "export")
    [workaround] = found.findings.workarounds
    assert (outcome.verdict, workaround.name, workaround.verdict) == ("fail", "output fields as a tuple", "pass")
    assert "register_forward_hook" in workaround.steps[0].lines
    assert found.graphs


def test_two_workarounds_stack_where_one_fault_hides_another(bench):
    model = """
        import logging, threading, torch
        log, lock, table = logging.getLogger("model"), threading.Lock(), []
        def model(x):
            log.warning("called")
            if not table:
                with lock:
                    table.append(torch.arange(2))
            return x + table[0]
        def inputs():
            return (torch.ones(2),), {}
    """
    _, found = diagnosed(bench, model, "dynamo")
    assert [each.name for each in found.findings.workarounds] == ["no logging + one eager call first"], found.findings


def test_dropping_the_cache_leaves_all_the_rest_to_be_compared(bench):
    assert with_workarounds(bench, LLAMA, "export", "no cache").verdict == "pass"
    depends_on_it = "model.norm.register_forward_hook(lambda _, args, out: out + model.config.use_cache)\n"
    outcome = with_workarounds(bench, textwrap.dedent(LLAMA) + depends_on_it, "export", "no cache")
    assert (outcome.verdict, outcome.summary.split()[0]) == ("wrong", "output.last_hidden_state")


def test_a_workaround_that_changes_torch_itself_is_judged_against_eager_without_it(bench):
    hidden = "encoder = model\ndef model(x, **given): return encoder(x, **given)\n"
    outcome = with_workarounds(bench, textwrap.dedent(ENCODER) + hidden, "export", "no attention fast path")
    assert outcome.verdict == "wrong", outcome.summary


def test_a_workaround_is_checked_on_the_inputs_that_it_harms_even_if_no_call_has_them(bench):
    unpadded = textwrap.dedent(ENCODER) + "def inputs(): return (torch.randn(2, 5, 8),), {}\n"
    outcome = with_workarounds(bench, unpadded, "export", "no attention fast path")
    assert (outcome.verdict, "on a padded batch" in outcome.summary) == ("fragile", True), outcome.summary


def test_nothing_is_claimed_for_a_fault_that_does_not_happen_again(bench):
    _, found = diagnosed(bench, blocks("nn.ReLU"), "fx", outcome=Outcome(Verdict.FAIL, "RuntimeError: last week"))
    assert (found.findings.attempts, found.findings.faults) == ([], [])
    assert "did not happen again" in found.findings.notes[0]


def test_the_budget_stops_a_step_that_is_under_way_and_says_so(bench):
    model = blocks("Branches")
    outcome = bench.run(model, "fx")
    _, found = diagnosed(
        bench, f"import time\ntime.sleep(3600)\n{model}", "fx", outcome=outcome, budget=1, timeout=7200
    )
    assert not found.findings.finished
    assert "time budget of 1 s ran out" in found.findings.notes[0]


def test_the_command_line_diagnoses_and_prints_the_scripts(tmp_path, bench):
    (tmp_path / "net.py").write_text(blocks("Branches", "Loops"))
    arguments = [tmp_path / "net.py", "--env", bench.python, "--backend", "fx", "--diagnose"]
    finished = canitrace("check", *arguments, home=tmp_path, diagnosis_seconds=800)
    assert finished.returncode == 1, finished.stderr
    assert "culprit: 0.inner (Branches)" in finished.stdout
    assert "another fault: 1.inner (Loops)" in finished.stdout
    assert "submodule = model[0].inner" in canitrace("repro", 1, "--culprit", "0.inner", home=tmp_path).stdout
