"""Options, the runtime's defaults and workarounds' known harms, on the releases where they differ."""

import pytest

from tests.support.diagnoses import with_workarounds
from tests.support.scripts import assert_verdict, script

NET = script("model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))", "torch.randn(2, 4)")
# With the releases that lack it.
OPTIONS = {
    "compile[backend=aot_eager,dynamic=True]": (),
    "compile[backend=eager,recompile_limit=4]": ("2.1.2", "2.2.2", "2.3.1", "2.7.1", "2.8.0"),
    "export_strict[decompose=True]": ("2.1.2",),
    "jit_trace[freeze=True]": ("2.16.0",),
    "onnx_legacy[opset_version=13,optimization_level=basic]": (),
}
PACKED = """
    import torch
    from transformers import GPT2Config, GPT2Model
    config = GPT2Config(50, 16, 8, n_layer=1, n_head=2, use_cache=False, initializer_range=0.5)
    model = GPT2Model(config).eval()
    def inputs():
        return (torch.arange(3, 9)[None],), {"position_ids": torch.arange(6)[None]}
    def other_inputs():
        return (torch.arange(3, 9)[None],), {"position_ids": torch.arange(6)[None] % RESTART}
"""


def test_an_option_works_or_is_unavailable_where_the_release_lacks_it(release, release_bench):
    for backend, lacking in OPTIONS.items():
        outcome = release_bench.run(NET, backend)
        assert_verdict(outcome, *(("unavailable", "has no") if release in lacking else ("pass",)))
    assert_verdict(release_bench.run(NET, "onnx_legacy[opset_version=99]"), "unavailable", "does not take the options")


def test_only_the_mask_workaround_that_is_right_for_packed_sequences_passes(release, release_bench):
    if release not in ("2.7.1", "2.8.0"):
        pytest.skip("its transformers makes masks without vmap")
    never_packed, packed = PACKED.replace("RESTART", "6"), PACKED.replace("RESTART", "3")
    harmful = with_workarounds(release_bench, never_packed, "export", "mask without vmap")
    assert_verdict(harmful, "fragile", "on packed sequences")
    assert_verdict(with_workarounds(release_bench, packed, "export", "mask by broadcasting"), "pass")
