"""The `generate` scenario."""

import pytest

from canitrace.probe.contract import Experiment, ModelKind, ModelSource, Scenario
from canitrace.workers.probing.batch import Variation
from tests.support.diagnoses import diagnosed
from tests.support.repros import assert_reproduces, disagreement, repro_of, run_repros, runner_on, subject_of

# A recurrent model whose `generate` passes a state object from call to call. The tests fill in one line of its step.
RECURRENT = """
    import torch

    class State:
        def __init__(self, rows):
            self.memory, self.steps, self.count = torch.zeros(rows, 8), torch.zeros((), dtype=torch.long), 0

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = torch.nn.Embedding(16, 8), torch.nn.Linear(8, 16)

        def forward(self, ids, state=None):
            state = state or State(ids.shape[0])
            memory = (state.memory + self.embed(ids).cumsum(1).mean(1)).tanh()
            logits, is_captured = self.head(memory), torch.compiler.is_compiling()
            {line}
            state.memory, state.steps = memory, state.steps + 1
            return logits, state

        def generate(self, ids, max_new_tokens):
            state = State(len(ids))
            for _ in range(max_new_tokens):
                logits, state = self(ids, state)
                ids = logits.argmax(-1, keepdim=True)

    model = Net().eval()

    def inputs():
        return (torch.tensor([[1, 5, 9], [2, 3, 7]]),), {{}}
"""
LATE = RECURRENT.format(line="logits = logits + is_captured * (state.steps >= 4)")
STALE = RECURRENT.format(line="memory = state.memory if is_captured and ids.shape[1] == 1 else memory")
# Eager takes the first of the tied tokens, and the program's own logits would take the last.
TIED = RECURRENT.format(line="logits = logits.mean(-1, keepdim=True) + 9 + is_captured * 1e-6 * torch.arange(16)")
LLAMA = """
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    class Net(LlamaForCausalLM):
        {body}

    sizes = dict(vocab_size=32, hidden_size=16, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
    model = Net(LlamaConfig(**sizes, initializer_range=0.5)).eval()
    {after}

    def inputs():
        return (torch.arange(3, 9)[None],), {{}}
"""


def llama(body="pass", after=""):
    return LLAMA.format(body=body, after=after)


def architecture(name, head=None):
    return ModelSource(ModelKind.ARCHITECTURE, architecture=name, head=head)


def checks_of(outcome):
    return {check.name: check for check in outcome.checks}


def assert_its_repro_shows(bench, model, outcome):
    (run,) = run_repros(bench, [repro_of(bench, model, outcome)])
    assert disagreement(outcome, run) is None


@pytest.mark.parametrize("backend", ["dynamo", "export"])
def test_a_program_that_goes_wrong_only_at_a_later_token_is_caught(bench, backend):
    assert bench.run(LATE, "dynamo").verdict == "pass"
    outcome = bench.run(LATE, backend, "generate")
    assert (outcome.verdict, outcome.symptom.mismatch.path) == ("wrong", "output.logits.token_5")
    assert_its_repro_shows(bench, LATE, outcome)


@pytest.mark.parametrize("backend", ["dynamo", "export"])
def test_a_program_that_does_not_write_its_cache_is_caught_at_the_next_token(bench, backend):
    outcome = bench.run(STALE, backend, "generate")
    assert (outcome.verdict, outcome.symptom.mismatch.path) == ("wrong", "output.logits.token_3")


def test_a_repro_shows_the_token_under_plain_python(bench, tmp_path):
    outcome = bench.run(STALE, "export", "generate")
    ran = assert_reproduces(bench, repro_of(bench, STALE, outcome), outcome, tmp_path)
    assert "['example']['token_3']" in ran.stderr


@pytest.mark.parametrize("backend", ["dynamo", "export"])
def test_a_tie_that_the_program_would_settle_otherwise_is_no_alarm(bench, backend):
    outcome = bench.run(TIED, backend, "generate")
    assert (outcome.verdict, outcome.caveats) == ("pass", [])


def test_an_error_names_its_token(bench):
    model = RECURRENT.format(line="ids.shape[1] == 1 and print()")
    outcome = bench.run(model, "dynamo", "generate")
    assert (outcome.verdict, outcome.summary[:11]) == ("fail", "at token 2:")
    assert "token" not in outcome.symptom.text
    assert_its_repro_shows(bench, model, outcome)


def test_compiling_for_each_token_fails(bench):
    model = RECURRENT.format(line="state.count = f'{state.count}+'; logits = logits * len(state.count)")
    outcome = bench.run(model, "dynamo", "generate")
    assert outcome.verdict == "fail"
    assert outcome.summary == "torch.compile compiles again for each new token: 1, 1, 1, 1, 1, 1"
    assert_its_repro_shows(bench, model, outcome)


def test_state_in_python_is_not_the_exporters_fault(bench):
    outcome = bench.run(RECURRENT.format(line="state.count += 1; logits = logits * state.count"), "export", "generate")
    assert (outcome.verdict, outcome.fault) == ("unavailable", "model")
    assert "keeps state from token to token" in outcome.summary


def test_a_token_that_ran_no_graph_is_not_a_pass(bench):
    model = RECURRENT.format(line="pass").replace(
        "    model = ",
        "    plain, uncompiled = Net.forward, torch.compiler.disable(Net.forward)\n"
        "    Net.forward = lambda self, ids, state: (plain if ids.shape[1] > 1 else uncompiled)(self, ids, state)\n"
        "    model = ",
    )
    outcome = bench.run(model, "dynamo_breaks", "generate")
    assert (outcome.verdict, outcome.summary) == ("unverified", "on the example, no captured code ran for token 2")


@pytest.mark.parametrize(
    ("old", "new", "verdict", "summary"),
    [
        ("def generate", "def sample", "unavailable", "Net cannot generate"),
        ("max_new_tokens", "count", "unavailable", "Net.generate takes no `max_new_tokens`"),
        ("range(max_new_tokens)", "range(2)", "unavailable", "Net does not call its forward once for each token"),
        ("State(len(ids))", "1 / 0", "broken", "eager cannot generate: ZeroDivisionError"),
    ],
)
def test_a_model_that_cannot_generate_says_so(bench, old, new, verdict, summary):
    model = RECURRENT.format(line="pass").replace(old, new)
    outcome = bench.run(model, "dynamo", "generate")
    assert (outcome.verdict, outcome.fault, outcome.summary[: len(summary)]) == (verdict, "model", summary)
    if verdict == "broken":
        assert_its_repro_shows(bench, model, outcome)


def test_an_architecture_without_a_head_is_told_to_name_one(bench):
    outcome = bench.run(architecture("bert"), "export", "generate")
    assert (outcome.verdict, outcome.fault) == ("unavailable", "model")
    assert outcome.summary == "BertModel cannot generate: name a head such as causal-lm"


def test_a_program_that_ignores_padding_is_caught_though_the_example_has_none(bench):
    forward = (
        "def forward(self, input_ids, attention_mask=None, **kwargs):\n"
        "            if torch.compiler.is_compiling():\n"
        "                attention_mask = attention_mask.clone()\n"
        "                attention_mask[..., 0] = True\n"
        "            return super().forward(input_ids, attention_mask, **kwargs)"
    )
    outcome = bench.run(model := llama(forward), "export", "generate")
    assert (outcome.verdict, outcome.symptom.check[:12]) == ("fragile", "padded batch")
    assert 'generate is given cache_implementation="static", which this backend needs' in outcome.adaptations
    assert_its_repro_shows(bench, model, outcome)


def test_compile_generates_with_both_caches_past_the_end_of_the_text(bench):
    forward = (
        "def forward(self, input_ids, attention_mask=None, **kwargs):\n"
        "            output = super().forward(input_ids, attention_mask, **kwargs)\n"
        "            if any(type(item).__name__ == 'StaticCache' for item in kwargs.values()):\n"
        "                output.logits.add_(torch.compiler.is_compiling())\n"
        "            return output"
    )
    # Every token but one ends the text.
    model = llama(forward, after="model.generation_config.eos_token_id = list(range(1, 32))")
    outcome = bench.run(model, "dynamo", "generate")
    compiles = checks_of(outcome)["compiles by token"].detail
    assert compiles.startswith("example: 1, 1, 1, 0, 0, 0; second call: 0, 0, 0, 0, 0, 0;")
    assert "the example with a static cache: 1, 1, 0, 0, 0, 0" in compiles
    assert (outcome.verdict, outcome.symptom.check) == ("fragile", "the example with a static cache")
    assert "second call" not in outcome.repro.check
    assert_its_repro_shows(bench, model, outcome)


def test_a_static_cache_is_a_workaround_for_a_fault_of_the_growing_one(bench):
    forward = (
        "def forward(self, input_ids, attention_mask=None, **kwargs):\n"
        "            if any(type(item).__name__ == 'DynamicCache' for item in kwargs.values()):\n"
        "                torch._dynamo.graph_break()\n"
        "            return super().forward(input_ids, attention_mask, **kwargs)"
    )
    model = llama(forward).replace("torch.arange(3, 9)", "torch.arange(3, 6)")
    assert bench.run(model, "dynamo", "generate").verdict == "fail"
    subject = subject_of(bench, model)
    with runner_on(bench, subject.source, subject.files) as runner:
        outcome = runner.vary("dynamo", Scenario.GENERATE, Variation(Experiment(workarounds=("static cache",)))).outcome
    assert outcome.verdict == "pass", outcome.summary
    assert "generations of 6 tokens; compiles by token: 1, 1, 0, 0, 0, 0" in outcome.summary


def test_an_encoder_decoder_is_exported_as_a_step_and_its_repro_agrees(bench):
    outcome = bench.run(model := architecture("t5", "seq2seq-lm"), "export", "generate")
    assert (outcome.verdict, checks_of(outcome)["saving and loading"].status) == ("pass", "passed")
    assert "the encoder runs eagerly, as generate calls it apart from forward" in outcome.adaptations
    assert_its_repro_shows(bench, model, outcome)


def test_a_diagnosis_finds_the_submodule_that_goes_wrong_while_generating(bench):
    model = RECURRENT.format(line="pass").replace("torch.nn.Linear(8, 16)", "Head(8, 16)")
    head = "    class Head(torch.nn.Linear):\n"
    head += "        def forward(self, x): return super().forward(x) + torch.compiler.is_compiling()\n"
    _, found = diagnosed(bench, model.replace("    class Net", f"{head}    class Net"), "dynamo", "generate")
    (fault,) = found.findings.faults
    assert (fault.path, fault.confirmation.same_cause, found.findings.confirmation.same_cause) == ("head", True, True)


def test_generating_gets_four_times_the_limit_and_is_still_known_by_the_jobs_own(bench):
    source = RECURRENT.format(line="is_captured and ids.shape[1] == 1 and __import__('time').sleep(600)")
    outcome = bench.run(source, "export", "generate", timeout=1.5, attempts=1)
    assert (outcome.time_limit, "limit of 6 s" in outcome.summary) == (1.5, True), outcome.summary


def test_a_model_in_eval_mode_is_not_said_to_have_been_training(bench):
    assert not [line for line in bench.run(llama(), "dynamo").adaptations if "training mode" in line]
