"""Eager against eager. tests/releases has the same between real releases."""

import textwrap

import pytest

from tests.support.drift import drift_of

INPUTS = """
    def inputs():
        return (torch.randn(3, 4),), {}
"""
# Everything that it holds or is given is other on the second side, and none of it is drift.
CARRIED = """
    import types
    own = torch.Generator().manual_seed(int(NEW))
    OFFSET = torch.randn(4)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.tied, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4)
            self.tied.weight = self.first.weight
            self.norm.running_mean.fill_(NEW)
            self.register_buffer("unsaved", torch.randn(4, generator=own), persistent=False)
            self.plain = [torch.tensor(numpy.random.default_rng(int(NEW)).random(4)).float()]
            self.unseeded = torch.tensor(numpy.random.default_rng().random(4)).float()
            self.lazy, self.late = nn.LazyLinear(4), None

        def forward(self, x, extra):
            torch.rand([])
            if self.late is None:
                self.late = nn.Parameter(torch.randn(4))
            x = self.norm(self.tied(self.first(x))) + self.unsaved + self.plain[0] + self.unseeded + OFFSET
            return self.lazy(x) * self.late + extra.shift

    model = Net()

    def inputs():
        torch.manual_seed(NEW)
        return (torch.randn(3, 4), types.SimpleNamespace(shift=torch.randn(4))), {}
"""
CLOSURE = """
    def make():
        weight, layer = torch.randn(4, 4), nn.Linear(4, 4)
        return lambda x: layer(x @ weight)

    model = make()

    def inputs():
        return (torch.randn(3 + NEW, 4),), {}
"""
BLOCKS = """
    class Squash(nn.Module):
        def forward(self, x):
            return SQUASH

    class Block(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.layer, self.inner = nn.Linear(4, 4), inner
            self.register_buffer("scale", torch.full([4], SCALE), persistent=False)

        def forward(self, x):
            return self.inner(self.layer(x) * self.scale)

    model = nn.Sequential(Block(nn.Tanh()), Block(Squash()), Block(Squash()))
"""


def blocks(squash="x.tanh()", scale="1.0"):
    return BLOCKS.replace("SQUASH", squash).replace("SCALE", scale) + INPUTS


def returning(expression, start=""):
    return f"\n    {start}\n    def model(x):\n        return {expression}\n{INPUTS}"


@pytest.mark.parametrize("script", [CARRIED, CLOSURE], ids=["a module", "a function"])
def test_weights_buffers_and_inputs_are_carried_wherever_they_are_kept(bench, script):
    found = drift_of(bench, script)
    assert (found.state, found.summary) == ("same", "Eager gives the same numbers on 4 calls.")


def test_the_first_submodule_that_differs_is_named(bench):
    found = drift_of(bench, blocks("(x * (1.01 if NEW else 1)).tanh()"))
    assert (found.state, found.drift.call, found.drift.submodule) == ("drifted", "example", "1.inner")
    assert found.origin.startswith("Given equal inputs, it first differs in 1.inner (Squash): output is ")


def test_a_step_that_has_only_moved_between_two_parts_is_not_blamed(bench):
    script = """
        class Times(nn.Module):
            def __init__(self, factor):
                super().__init__()
                self.factor = factor

            def forward(self, x):
                return x * self.factor

        model = nn.Sequential(nn.Sequential(Times(1 + NEW), Times(2 - NEW)), Times(1 + NEW / 100))
    """
    assert drift_of(bench, textwrap.dedent(script) + textwrap.dedent(INPUTS)).drift.submodule == "1"


def test_a_computed_tensor_that_no_checkpoint_holds_is_not_carried_and_so_hides_no_drift(bench):
    found = drift_of(bench, blocks(scale="1.0 + NEW"))
    assert (found.state, found.drift.submodule, found.drift.feeds) == ("drifted", "0", "0.inner")
    assert "0.scale, 1.scale, 2.scale" in found.drift.notes[-1]


def test_a_drift_of_the_backward_pass_alone_shows_under_train(bench):
    found = drift_of(bench, blocks("x.detach() + (x - x.detach()) * (1 + NEW)"), "train")
    assert (found.state, found.drift.mismatch.path[:5], found.drift.submodule) == ("drifted", "grad ", None)


@pytest.mark.parametrize(
    ("expression", "state"),
    [
        # Each loses three digits, and in another way.
        ("(x * 3 + 1e3 - 1e3) / 3 if NEW else (x * 7 + 2e3 - 2e3) / 7", "same"),
        # Its fp64 is right, so by its own error it would excuse itself.
        ("x.sin().to(torch.bfloat16 if NEW and x.dtype == torch.float32 else x.dtype).to(x.dtype)", "drifted"),
        ("x.double() if NEW else x", "drifted"),
        ("(x + torch.rand_like(x), x * (1 + NEW))", "drifted"),
    ],
    ids=["rounding", "a kernel that lost digits", "dtype", "beside a random output"],
)
def test_only_what_is_beyond_rounding_is_drift(bench, expression, state):
    assert drift_of(bench, returning(expression)).state == state


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("    model = nn.Sequential(*[nn.Identity()] * NEW, nn.Linear(4, 4))" + INPUTS, "0.weight, 0.bias are gone"),
        ("    model = nn.Linear(4, 4 + NEW)" + INPUTS, "weight has the shape [5, 4], and had [4, 4]"),
        (
            "    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))\n"
            "    model[1].weight = model[1 - NEW].weight" + INPUTS,
            "1.weight is now tied to 0.weight",
        ),
        (returning("x + torch.rand_like(x)"), "output depends on random numbers"),
        (returning("x * random.choice([1, 2])"), "output depends on random numbers"),
        (returning("x * SCALE", "SCALE = torch.rand(()).item()"), "something random that cannot be carried over"),
        (returning("{'new' if NEW else 'old': x}"), "output.old has no counterpart"),
        (returning("x * torch.nan"), "all NaN"),
        (returning("x[NEW * 9]"), "Eager raises on the first side's example: IndexError"),
    ],
    ids=["renamed", "shape", "tied", "draws", "a coin", "a drawn number", "another output", "NaN", "raises"],
)
def test_what_cannot_be_compared_is_not_known_and_never_drift(bench, script, why):
    found = drift_of(bench, script)
    assert (found.state, why in found.summary) == ("not_known", True), found.summary


def test_a_script_as_written_lends_its_first_model_and_says_so_of_the_others(bench):
    script = """
        first, second = nn.Linear(4, 4), nn.Linear(4, 4)
        torch.compile(first)(torch.randn(3, 4))
        torch.compile(second)(torch.randn(3, 4))
    """
    found = drift_of(bench, script, as_written=True)
    assert (found.state, found.drift.calls, found.drift.mismatch) == ("not_known", 4, None)
    assert found.summary == "Only a script's first model is compared, not that of torch.compile at line 10."
