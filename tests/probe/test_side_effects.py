"""What a call does to Python's objects, and which memory its outputs share."""

import collections
import pickle
import sys
import textwrap
import types

import pytest
import torch

from canitrace.probe.judge.effects import Effects, changed, lost_or_doubled, python_state
from canitrace.probe.judge.memory import lie_alike, sharing
from tests.support.scripts import assert_verdict, script

PLACES = """
    import collections, types, numpy, torch
    total, tally, array = 0, collections.Counter(), numpy.zeros(5000)
    def counter():
        count = 0
        def bump():
            nonlocal count
            count += 1
        return bump
    bump = counter()
    class Net(torch.nn.Module):
        history = []
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2))
            self.notes, self.seen, self.scale = types.SimpleNamespace(last=None), set(), torch.ones(2)
    model = Net()
"""


def loaded(source):
    module = types.ModuleType("net")
    exec(textwrap.dedent(source), vars(module))
    return module


def effects_of(statement):
    module = loaded(PLACES)
    before = python_state(module.model, [module])
    exec(statement, vars(module))
    return Effects(before, python_state(module.model, [module]))


@pytest.mark.parametrize(
    ("statement", "path"),
    [
        ("total += 1", "global net:total"),
        ("tally['a'] += 1", "global net:tally"),
        ("array += 1", "global net:array"),
        ("bump()", "global net:bump.<count>"),
        ("Net.history.append(torch.ones(2))", "global net:Net.history"),
        ("model.layers[0].calls = 1", "attribute model.layers.0.calls"),
        ("model.notes.last = 'a'", "attribute model.notes.last"),
        ("model.seen.add(3)", "attribute model.seen"),
        ("model.scale.mul_(2)", "attribute model.scale"),
        ("del model.scale", "attribute model.scale"),
    ],
)
def test_a_lost_effect_is_found_wherever_it_is_kept(statement, path):
    eager = pickle.loads(pickle.dumps(effects_of(statement)))
    assert next(lost_or_doubled(eager, effects_of("pass"))).path == path
    assert not list(lost_or_doubled(eager, effects_of(statement)))


def test_an_effect_that_only_the_program_has_counts_on_what_was_there_before():
    assert next(lost_or_doubled(effects_of("pass"), effects_of("total += 1"))).path == "global net:total"
    marks = "model.marked = True; model = torch.compile(model, backend='eager'); __compiled_fn_1 = []"
    assert not list(lost_or_doubled(effects_of("pass"), effects_of(marks)))


def test_what_two_eager_runs_do_not_repeat_can_be_told():
    statement = "import time; total = time.perf_counter(); tally['a'] += 1"
    assert changed(effects_of(statement).after, effects_of(statement).after) == {"global net:total"}


def test_the_state_is_bounded_and_runs_none_of_the_users_code():
    class Loud(dict):
        items = __iter__ = __len__ = __getitem__ = sys.exit

    module = loaded("last = 1")
    nested = [[list(range(300))[:] for _ in range(300)] for _ in range(3)]
    vars(module).update(big=torch.zeros(2000, 2000), nested=nested, loud=Loud(a=1), after=collections.deque([7]))
    state = python_state(None, [module])
    assert len(pickle.dumps(state)) < 200_000
    assert (state["global net:loud['a']"], state["global net:after[0]"]) == (1, 7)


def test_only_elements_in_common_are_shared_memory():
    x = torch.zeros(4, 4)
    outputs = x[:, 0], x[:, 1], x[1], x.clone(), x[:0]
    assert sharing(outputs, {"first": x[0, :1]}) == {
        "output[0]": ("first", "output[2]"),
        "output[1]": ("output[2]",),
        "output[2]": ("output[0]", "output[1]"),
    }


@pytest.mark.parametrize(
    ("shape", "eager", "captured", "alike"),
    [
        ((1, 3), (3, 1), (1, 1), True),
        ((2, 3), (24, 1), (3, 1), True),
        ((2, 3), (0, 1), (3, 1), True),
        ((2, 3), (1, 2), (3, 1), False),
        ((2, 3), (3, 1), (8, 1), False),
        ((2, 3), (3, 1), (0, 1), False),
    ],
)
def test_strides_differ_only_where_a_caller_could_tell(shape, eager, captured, alike):
    assert lie_alike(shape, eager, captured) is alike


# dynamo runs the first function only as it compiles, and ignores the second's cache.
LOST = """
    seen = []
    @torch.compiler.assume_constant_result
    def note():
        seen.append("call")
        return 2
    def model(x): return x * note()
"""
DOUBLED = """
    import functools
    class Net(nn.Module):
        misses = 0
        def forward(self, x): return x * scale(2)
    @functools.lru_cache
    def scale(n):
        model.misses += 1
        return n
    model = Net()
"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (LOST, "global script:seen is a sequence of 1, where eager has a sequence of 2"),
        (DOUBLED, "model.misses is int 2"),
    ],
)
def test_torch_compile_is_held_to_side_effects(bench, body, words):
    assert_verdict(bench.run(script(body), "dynamo"), "fragile", words)


def test_caches_clocks_and_flags_are_no_finding_and_no_caveat(bench):
    body = """
        import time, warnings
        from time import perf_counter
        class Net(nn.Module):
            warned, table = False, None
            def forward(self, x):
                began = perf_counter()
                if not Net.warned:
                    Net.warned = True
                    warnings.warn("once")
                if self.table is None and not torch.compiler.is_compiling():
                    self.table = torch.arange(4)
                y = x.sin()
                torch._dynamo.graph_break()
                self.seconds, self.at, self.last_id = int(perf_counter() - began > 0.01), time.time(), id(y)
                return y
        model = Net()
    """
    outcome = bench.run(script(body), "dynamo_breaks")
    assert_verdict(outcome, "partial")
    assert outcome.caveats == []


def test_an_effect_that_the_model_itself_skips_when_compiled_is_a_caveat(bench):
    body = """
        from torch.compiler import is_compiling
        log = []
        def model(x):
            if not is_compiling():
                log.append(x.sum())
            return x * 2
    """
    outcome = bench.run(script(body), "dynamo")
    assert_verdict(outcome, "pass")
    assert [caveat.kind for caveat in outcome.caveats] == ["side_effects"]


TRACED = "isinstance(x, torch.fx.Proxy)"
SHARING = {
    "args[0]": f"def model(x): return x.view(-1) if {TRACED} else x.clone()",
    "output[1]": f"def model(x): return (y := x * 2), y if {TRACED} else y.clone()",
    "an output of the call before": "def model(x): return x * 2, torch.zeros(3)",
    "parameter weight": f"""
        class Net(nn.LayerNorm):
            def forward(self, x): return x * 2, self.weight if {TRACED} else self.weight.clone()
        model = Net(4)
    """,
}


@pytest.mark.parametrize("other", SHARING)
def test_an_output_that_shares_memory_where_eagers_does_not_is_fragile(bench, other):
    assert_verdict(bench.run(script(SHARING[other]), "fx"), "fragile", f"shares memory with {other}, where eager's")


@pytest.mark.parametrize("backend", ["aot_eager", "export", "jit_trace"])
def test_memory_that_eager_shares_too_is_no_finding(bench, backend):
    body = """
        class Net(nn.Linear):
            def forward(self, x):
                y = super().forward(x)
                same = x.contiguous(), x.to(torch.float32), nn.functional.dropout(x, training=False), x.view(2, 2)
                return y, y, *y.chunk(2), self.weight.t(), *same
        model = Net(4, 4)
    """
    outcome = bench.run(script(body), backend)
    assert_verdict(outcome, "pass")
    assert [caveat.kind for caveat in outcome.caveats] == ["constant_output"]
