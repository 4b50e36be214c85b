"""The passes, with plain Python as the judge of whether a script still does what it must."""

import ast
import contextlib
import random
from pathlib import Path

import pytest

from canitrace.app.rules.shrinking import merging, reduction, safety, trees, writing
from canitrace.app.rules.shrinking.findings import same_finding
from canitrace.probe.contract import Mismatch, Outcome, ScriptCapture, Symptom, SymptomKind, Verdict

PASSES = reduction.passes({}, may_be_a_function=True)
BURIED = """
import json
import math
from dataclasses import dataclass


@dataclass
class Config:
    width: int = 64
    offset: int = 64


def unused(text: str) -> str:
    return json.dumps(text)


def scaled(x, by=3, verbose=False):
    if verbose:
        print(x)
    return x * by


class Inner:
    def __init__(self, config):
        self.offset = config.offset
        self.name = "inner"

    def apply(self, x):
        y = math.floor(x) + 1
        return y // (x - self.offset)


def main():
    config = Config()
    inner = Inner(config)
    total = 0
    for step in range(3):
        total += scaled(step)
        with open(__file__) as file:
            total += inner.apply(config.width)
    print(total)


main()
"""


def divides_by_zero(text, _doing=""):
    try:
        exec(text, {"__name__": __name__, "__file__": __file__, "print": lambda *_: None})
    except ZeroDivisionError:
        return True
    except Exception:
        return False
    return False


def test_a_fault_comes_out_of_its_classes_loops_and_settings():
    tried = []
    search = reduction.Reduction(BURIED, frozenset(), lambda text, _: tried.append(text) or divides_by_zero(text))
    search.run(PASSES)
    assert divides_by_zero(search.best)
    assert search.best.count("\n") <= 2, search.best
    assert len(tried) == len(set(tried)) < 80
    assert not any(trees.undefined_in(ast.parse(text)) for text in tried)


def test_a_compiler_that_the_script_names_is_not_dropped_for_inductor():
    script = "import torch\ntorch.compile(abs, backend='eager', dynamic=False)\n"
    search = reduction.Reduction(script, frozenset(), lambda text, _: "torch.compile(abs" in text)
    search.run(PASSES)
    assert search.best == "import torch\ntorch.compile(abs, backend='eager')\n"


def test_what_was_found_stands_when_the_search_is_stopped():
    held = []

    def holds(text, _):
        if len(held) == 2:
            raise TimeoutError
        held.extend([text] * divides_by_zero(text))
        return text in held

    search = reduction.Reduction(BURIED, frozenset(), holds)
    with contextlib.suppress(TimeoutError):
        search.run(PASSES)
    assert search.best == held[-1]


@pytest.mark.parametrize("seed", range(3))
def test_any_answers_lead_to_an_end_through_valid_and_ever_smaller_scripts(seed):
    chance = random.Random(seed)
    text = chance.choice(sorted((Path(__file__).parents[3] / "cases" / "as_written").glob("*.py"))).read_text()
    sizes = [trees.size_of(ast.parse(text))]

    def holds(candidate, _):
        compile(candidate, "shrunk.py", "exec")
        assert trees.size_of(ast.parse(candidate)) < sizes[-1]
        sizes.extend([trees.size_of(ast.parse(candidate))] * (taken := chance.random() < 0.2 or len(sizes) == 1))
        return taken

    reduction.Reduction(text, frozenset(), holds).run(PASSES, again=False)
    assert len(sizes) > 1


def test_a_projects_modules_become_one_script():
    files = {
        "src/net/__init__.py": b"from .layers import double as twice\n",
        "src/net/layers.py": b"import math\nfrom . import sizes\ndouble = lambda x: math.floor(x * sizes.TWO)\n",
        "src/net/sizes.py": b"TWO = 2\nif __name__ == '__main__':\n    TWO = 3\n",
    }
    modules = merging.modules_of(files, "tools/check.py", ["src"])
    text = merging.merged("import net.sizes\nfrom net import twice\nanswer = twice(net.sizes.TWO)\n", modules)
    names = {"__name__": "__main__"}
    exec(text, names)
    assert names["answer"] == 4
    assert "net" not in text


def test_without_a_sandbox_nothing_that_changes_files_is_left_to_edit():
    text = (
        "import os, shutil, torch\nnet = torch.nn.ReLU().eval()\nshutil.rmtree(os.path.join(home, 'tmp'))\n"
        "with open(path + '.log', 'w') as file:\n    pass\n"
        "torch.save(net, path + '.bak')\ntorch.export.export(net, ())\n"
    )
    kept = "import os, shutil, torch\nnet = torch.nn.ReLU().eval()\ntorch.export.export(net, ())\n"
    assert safety.without_changes_to_files(text) == kept
    inside = "import torch\ntorch.onnx.export(net, (), 'net.onnx')\n"
    assert safety.without_changes_to_files(inside) == inside
    assert "export" not in safety.without_changes_to_files(inside.replace("net.onnx", "/models/net.onnx"))


def test_the_heading_names_only_what_check_would_lack_and_stays_a_comment():
    packages = {"torch": "2.8.0+cpu", "einops": "0.8.1", "timm": "1.0"}
    text = writing.with_heading("import einops, torch\n", "one\nimport os", packages, ["org/name@abc"])
    assert text == '# /// script\n# dependencies = ["einops==0.8.1"]\n# ///\n# one import os\nimport einops, torch\n'


def differing(eager, captured, path="output", on_example=False):
    symptom = Symptom(SymptomKind.DIFFERS, mismatch=Mismatch(path, "values", eager, captured))
    capture = ScriptCapture("torch.compile", None, "", Verdict.WRONG, "", on_example=on_example)
    return Outcome(Verdict.WRONG, "", symptom=symptom, captures=[capture])


def test_a_wrong_number_may_become_another_but_no_other_kind_of_fault():
    original = differing("2", "3 at [0]")
    assert same_finding(original, differing("0.5", "-7 at [1]", "output[1]"), "as_written")
    others = [differing("2", "nan at [0]"), differing("2", "3", "args[0]"), differing("2", "3", on_example=True)]
    assert not any(same_finding(original, other, "as_written") for other in [*others, Outcome(Verdict.FAIL, "no")])
    assert not same_finding(Outcome(Verdict.FAIL, "KeyError: x"), Outcome(Verdict.FAIL, "TypeError: not so"), "fx")
