"""Scripts that make their own captures, through the real supervisor and probe."""

import pytest

from canitrace.probe.contract import Fault, Verdict
from tests.support.repros import assert_reproduces, disagreement, repro_of, run_repros
from tests.support.written_scripts import FAULTY, FINDINGS, FIRST_LINE, SCRIPTS, run_written, surprise, written


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gets_its_verdict(bench, name):
    outcome = run_written(bench, SCRIPTS[name].body)
    assert not surprise(SCRIPTS[name], outcome), bench.last_log
    if name in FINDINGS and FINDINGS[name].verdict in ("fail", "broken"):
        source, files = written(SCRIPTS[name].body)
        (run,) = run_repros(bench, [repro_of(bench, source, outcome, files)])
        assert not disagreement(outcome, run)


@pytest.mark.parametrize(
    "name",
    [
        "a gradient that only an optimiser holds",
        "a branch in ONNX",
        "a setting that a trace baked in, set on the traced module",
    ],
)
def test_the_repro_of_a_silent_fault_fails_under_plain_python(bench, name, tmp_path):
    source, files = written(SCRIPTS[name].body)
    outcome = run_written(bench, SCRIPTS[name].body)
    repro = repro_of(bench, source, outcome, files)
    assert SCRIPTS[name].body.strip().splitlines()[-1].strip() in repro
    assert_reproduces(bench, repro, outcome, tmp_path)


def test_each_capture_has_its_own_line_options_graphs_and_verdict(bench):
    body = """
        good = fast(net, dynamic=True)
        bad = torch.fx.symbolic_trace(lambda x: x + len(os.listdir(".")))
        good(x), bad(x)
        open("another", "w").close()
        bad(x)
    """
    outcome = run_written(bench, body)
    good, bad = outcome.captures
    assert (outcome.verdict, good.verdict, bad.verdict) == (Verdict.FRAGILE, Verdict.PASS, Verdict.FRAGILE)
    assert (good.function, good.options, good.uses) == ("torch.compile", "backend='eager', dynamic=True", 1)
    assert (bad.location.line, bad.differs_at.line, good.differs_at) == (FIRST_LINE + 1, FIRST_LINE + 4, None)
    assert (good.graphs, bad.graphs, len(outcome.graphs)) == ([0], [1], 2)


def test_an_endless_script_is_ended_after_its_calls_and_says_so(bench):
    body = "run = fast(net)\nwhile True:\n    try:\n        run(x)\n    except BaseException:\n        pass"
    outcome = run_written(bench, body, max_calls=3)
    assert (outcome.verdict, outcome.captures[0].uses) == (Verdict.PASS, 3)
    assert "ended after 3 calls" in outcome.summary
    assert [caveat.kind for caveat in outcome.caveats] == ["cut_short"]


def test_a_program_that_the_limit_keeps_from_being_called_is_not_passed(bench):
    outcome = run_written(bench, "one, two = fast(net), fast(torch.sin)\none(x), one(x), two(x)", max_calls=2)
    assert (outcome.verdict, "--max-calls" in outcome.summary) == (Verdict.UNVERIFIED, True)


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (FAULTY + "torch.compile(net, backend=changing(lambda *_: os.abort()))(x)", Verdict.CRASH),
        ("fast(lambda x: os.abort())(x)", Verdict.BROKEN),
    ],
)
def test_a_death_is_blamed_on_whoever_was_at_work(bench, body, verdict):
    source, files = written(body)
    outcome = bench.run(source, "as_written", files=files, attempts=1)
    assert (outcome.verdict, outcome.error.type) == (verdict, "SIGABRT")


def test_no_other_scenario_applies(bench):
    outcome = run_written(bench, "fast(net)(x)", scenario="train")
    assert (outcome.verdict, outcome.fault) == (Verdict.UNAVAILABLE, Fault.MODEL)
