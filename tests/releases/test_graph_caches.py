"""torch's graph caches are empty as a cell starts, and stay on. Turning them off would make these verdicts false."""

from tests.support.processes import canitrace, results_of
from tests.support.releases import ENVIRONMENTS, needs, spec_for

# On 2.8.0 the key leaves out autocast's dtype, so the second product gets the first one's program.
STALE_KEY = """
import torch

def product(x):
    torch._dynamo.graph_break()
    return x @ x

def under(dtype, x):
    with torch.autocast("cpu", dtype=dtype):
        return product(x)

def model(x):
    return under(torch.bfloat16, x), under(torch.float16, x)

def inputs():
    return (torch.arange(16.0).view(4, 4) / 7,), {}
"""
STALE_KEY_AS_WRITTEN = """
import torch

product, x = torch.compile(lambda x: x @ x), torch.arange(16.0).view(4, 4) / 7
for dtype in (torch.bfloat16, torch.float16):
    with torch.autocast("cpu", dtype=dtype):
        product(x)
"""
SAVES_ITS_CACHES = """
import torch

torch.compile(lambda x: x @ x)(torch.eye(3))
saved, about = torch.compiler.save_cache_artifacts()
"""


def checked(folder, text, *options):
    (folder / "script.py").write_text(text)
    arguments = "check", "script.py", "--env", spec_for("2.8.0"), "--json", *options
    (result,) = results_of(canitrace(*arguments, home=folder / "home", cwd=folder, environments_dir=ENVIRONMENTS))
    return result


@needs("2.8.0")
def test_a_stale_key_within_one_run_is_found_and_the_cache_is_named(tmp_path):
    result = checked(tmp_path, STALE_KEY, "--backend", "compile", "--diagnose")
    assert (result["verdict"], result["summary"]) == ("wrong", "output[1] has dtype bfloat16, where eager has float16")
    assert result["diagnosis"]["layer"]["off"] == ["settings:inductor.fx_graph_cache=False"]
    assert [(each["name"], each["verdict"]) for each in result["workarounds"]] == [("guilty pass off", "partial")]


@needs("2.8.0")
def test_a_script_as_written_has_the_caches_that_it_has_by_hand(tmp_path):
    result = checked(tmp_path, STALE_KEY_AS_WRITTEN)
    assert result["verdict"] == "fragile" and "dtype bfloat16, where eager has float16" in result["summary"]
    assert checked(tmp_path, SAVES_ITS_CACHES)["verdict"] == "pass"
