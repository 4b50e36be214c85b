"""Diagnoses a cell through the real probe with no database, and stores made-up diagnoses with no probe."""

from functools import partial

from canitrace.app.rules.diagnosis.findings import Findings, Step, Workaround
from canitrace.app.services import diagnoses, queue
from canitrace.app.services.diagnoses import repros
from canitrace.app.services.results import reruns
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store import graphs
from canitrace.probe.contract import Experiment, Scenario, Verdict
from canitrace.workers.diagnosing import Patient, diagnose
from canitrace.workers.probing.batch import Variation
from canitrace.workers.probing.limits import Limits
from tests.support.repros import runner_on, subject_of
from tests.support.store import claim_next

LLAMA = """
    import torch
    from transformers import LlamaConfig, LlamaModel
    sizes = dict(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
    model = LlamaModel(LlamaConfig(**sizes)).eval()
    def inputs():
        return (torch.arange(6).reshape(2, 3),), {"use_cache": True}
"""


def diagnosed(bench, model, backend, scenario="default", *, files=None, budget=1800, timeout=600, outcome=None):
    """Gives the cell's outcome, and what its diagnosis found."""
    outcome = outcome or bench.run(model, backend, scenario, files=files, timeout=timeout)
    subject = subject_of(bench, model, files)
    write_repro = partial(repros.write, subject, "a test")
    patient = Patient(backend, Scenario(scenario), outcome, Limits(timeout, 6000 << 20), write_repro, outcome.graphs)
    with runner_on(bench, subject.source, subject.files, [backend]) as runner:
        return outcome, diagnose(runner, patient, budget)


def passing_with(name, lines="model.config.use_cache = False", **fields):
    step = Step(name=name, lines=lines, caveat="It has a cost.")
    workaround = Workaround(name=name, verdict=Verdict.PASS, summary="agrees with eager on 4 calls", steps=[step])
    return Findings(workarounds=[workaround], **fields)


def store_diagnosis(database, result_id, findings, captured=()):
    """`findings` may be just the name of a workaround that passes. No other batch may be queued."""
    findings = passing_with(findings) if isinstance(findings, str) else findings
    with database.write() as session:
        reruns.diagnose(session, Settings(), LOCAL_ADMIN, result_id)
    claim = claim_next(database)
    with database.write() as session:
        diagnoses.record(session, claim, result_id, findings, [graphs.pack(graph) for graph in captured])
        queue.finish(session, claim)


def with_workarounds(bench, model, backend, *names):
    subject = subject_of(bench, model)
    with runner_on(bench, subject.source, subject.files) as runner:
        return runner.vary(backend, Scenario.DEFAULT, Variation(Experiment(workarounds=names))).outcome
