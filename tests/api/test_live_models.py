"""`canitrace.check` on live objects, here those of this very file."""

import dataclasses
import functools
import inspect
import os
import random
import subprocess
import sys
import threading
import typing

import pytest
import torch
from torch import nn

import canitrace
from canitrace.client.warm import shared_pool

pytestmark = pytest.mark.usefixtures("home")

PASSWORD = "not for any server"
GAIN = 2.0
x = torch.linspace(-1, 2, 12).reshape(3, 4)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)

    def forward(self, x):
        return self.norm(self.linear(x)).relu()


class Fold(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x + 1
        return x - 1


def scaled(x, *, shift):
    return torch.nn.functional.gelu(x) * GAIN + shift


def verdicts(report):
    return {result.backend: result.verdict for result in report.results}


def test_a_module_is_checked_with_its_source_and_the_caller_is_left_alone():
    model = Net().train()
    before = {name: item.clone() for name, item in model.state_dict().items()}
    seeds = torch.get_rng_state(), random.getstate()
    report = canitrace.check(model, (x,), backends=["export", "dynamo", "jit_script", "fx"])
    assert verdicts(report) == dict.fromkeys(["fx", "jit_script", "dynamo", "export"], "pass"), report
    assert (report.ok, bool(report), report.answer, report.results[0].model) == (True, True, "yes", "Net")
    assert model.training and all(item.equal(before[name]) for name, item in model.state_dict().items())
    assert seeds[0].equal(torch.get_rng_state()) and seeds[1] == random.getstate()


def test_later_calls_share_the_warm_probe_and_reuse_an_equal_model():
    canitrace.assert_captures(Fold(), (x,), backends="jit_script")
    (probe,) = shared_pool()._idle
    canitrace.check(nn.Linear(400, 1000), (torch.ones(1, 400),), backends="fx")
    assert list(shared_pool()._idle) == [probe]
    assert canitrace.check(Fold(), (x,), backends="jit_script").results[0].reused


def test_a_function_takes_its_globals_as_they_are_now(monkeypatch):
    def insisting(x):
        assert GAIN == 5
        return scaled(x, shift=1)

    monkeypatch.setattr(sys.modules[__name__], "GAIN", 5)
    assert verdicts(canitrace.check(insisting, x, backends="dynamo,export")) == {"dynamo": "pass", "export": "pass"}
    assert canitrace.check(scaled, (x,), {"shift": x}, backends="dynamo").ok


def test_a_silent_fault_is_found_with_other_inputs_and_its_repro_runs_alone(tmp_path):
    report = canitrace.check(Fold(), (x,), other_inputs=[(-x,)], backends="jit_trace")
    assert (report.ok, report.answer, verdicts(report)) == (False, "no", {"jit_trace": "fragile"})
    ran = subprocess.run([sys.executable, report.write_repro(tmp_path)], capture_output=True, text=True)
    assert (ran.returncode, "in assert_same" in ran.stderr) == (1, True), ran.stderr
    assert PASSWORD not in "".join(path.read_text("latin-1") for path in tmp_path.rglob("*.p[yt]"))
    with pytest.raises(canitrace.CanitraceError, match="is there already"):
        report.write_repro(tmp_path)


def test_the_assertion_gives_the_summary_and_the_callers_own_line():
    with pytest.raises(AssertionError) as raised:
        canitrace.assert_captures(Fold(), (x,), backends=["export"])
    line = inspect.getsourcelines(Fold.forward)[1] + 1
    assert str(raised.value).startswith("1 finding in 1 cell.")
    assert f"test_live_models.py:{line}  if x.sum() > 0:" in str(raised.value)


def test_the_assertion_fails_when_nothing_was_compared():
    with pytest.raises(AssertionError, match="Not known for 1 of 1 cell"):
        canitrace.assert_captures(lambda x: x * torch.nan, (x,), backends=["fx"])


def test_a_report_is_text_and_html_in_which_a_name_stays_text():
    report = canitrace.check(Fold(), (x,), backends="fx", name="<b>[red]fold")
    assert "<b>[red]fold  fx       fail" in str(report)
    assert "&lt;b&gt;[red]fold" in report._repr_html_() and "<b>" not in report._repr_html_()


def test_a_lost_side_effect_on_the_callers_globals_is_seen():
    seen = []

    class Noting(nn.Module):
        def forward(self, x):
            seen.append(1)
            return x * len(seen)

    assert verdicts(canitrace.check(Noting(), (x,), backends="dynamo,fx")) == {"dynamo": "pass", "fx": "fragile"}
    assert not seen


@dataclasses.dataclass
class Pair:
    first: torch.Tensor
    second: torch.Tensor


torch.export.register_dataclass(Pair, serialized_type_name="tests.Pair")
torch.fx.wrap("doubled_if_positive")


def doubled_if_positive(x):
    return x * 2 if x.sum() > 0 else x


def test_what_the_caller_told_torch_goes_with_the_model():
    assert canitrace.check(lambda pair: Pair(pair.second, pair.first + 1), (Pair(x, -x),), backends="export").ok
    assert canitrace.check(lambda x: doubled_if_positive(x) + 1, (x,), backends="fx").ok
    with torch._dynamo.config.patch(force_parameter_static_shapes=False):
        report = canitrace.check(Fold(), (x,), backends="fx")
    assert "torch._dynamo.config.force_parameter_static_shapes = False" in report.repro()


def test_decorators_parametrizations_operators_and_aliased_inputs_travel():
    aten = torch.ops.aten

    class Wrapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.utils.parametrizations.weight_norm(nn.Linear(4, 2))

        @torch.no_grad()
        def forward(self, whole, row):
            row.add_(1)
            if whole[0, 0] != row[0]:
                raise ValueError("The view has lost its base.")
            return aten.relu.default(self.linear(whole))

    whole = x.clone()
    report = canitrace.check(Wrapped(), (whole, whole[0]), backends="compile[backend=eager]")
    assert report.results[0].verdict == "partial", report


class Annotated(nn.Module):
    scale: typing.Final[float]

    def __init__(self):
        super().__init__()
        self.scale = 2.0

    def forward(self, x: torch.Tensor, mask: typing.Optional[torch.Tensor] = None):  # noqa: UP045
        return x * self.scale if mask is None else x * mask


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1


def test_names_in_annotations_and_cached_functions_travel():
    canitrace.assert_captures(Annotated(), (x,), backends="jit_script")
    canitrace.assert_captures(lambda x: x * factorial(3), (x,), backends="fx")


def test_a_function_that_is_compiled_already_is_held_to_true_eager():
    compiled = torch.compile(lambda x: x * (2 + torch.compiler.is_compiling()), backend="eager")
    assert verdicts(canitrace.check(compiled, (x,), backends="dynamo")) == {"dynamo": "wrong"}


def test_a_variable_that_the_caller_has_set_is_not_taken_for_unset(monkeypatch):
    def switched(x):
        return x * 2 if os.environ.get("USE_FAST_PATH") else x

    assert canitrace.check(switched, (x,), backends="fx").ok
    monkeypatch.setenv("USE_FAST_PATH", "secret")
    report = canitrace.check(switched, (x,), backends="fx")
    assert (report.answer, "reads the variable USE_FAST_PATH" in str(report)) == ("not_known", True)


def test_an_operator_that_only_this_process_has_is_no_fault_of_the_model():
    library = torch.library.Library("only_here", "DEF")
    library.define("same(Tensor x) -> Tensor")
    library.impl("same", torch.clone, "CPU")
    report = canitrace.check(lambda x: torch.ops.only_here.same(x), (x,))
    assert (report.answer, set(verdicts(report).values())) == ("not_known", {"unavailable"})
    assert "cannot travel" in str(report) and "Write a script" in str(report)


def locked():
    model = nn.Sequential(Net())
    model[0].lock = threading.Lock()
    return model


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: canitrace.check(locked(), (x,)), r"The lock in model\.0\.lock cannot be sent.*Write a script"),
        (lambda: canitrace.check(Net, (x,)), "Give an instance"),
        (lambda: canitrace.check(Net()), "needs its inputs"),
        (lambda: canitrace.check(Net(), {"x": x}), "Keywords go in `kwargs`"),
        (lambda: canitrace.check(Net(), (x,), other_inputs=(x,)), "a list of calls"),
        (lambda: canitrace.check(Net(), (x,), backend="fx"), "Did you mean 'backends'"),
        (lambda: canitrace.check(Net(), (x,), backends="exprot"), "Did you mean 'export'"),
        (lambda: canitrace.check(Net(), (x,), envs=[2.10]), "takes text"),
        (lambda: canitrace.check("arch:bert", (x,)), "only with a live"),
        (lambda: canitrace.check(x, backends="fx"), "a module, a function or"),
    ],
)
def test_a_bad_call_names_its_cause(call, words):
    with pytest.raises(canitrace.CanitraceError, match=words):
        call()
