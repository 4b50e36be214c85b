"""Notebooks and Markdown, as the scripts that they become."""

import json
from dataclasses import replace

import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.rules.documents import Format, as_script, as_told_of, format_of
from canitrace.probe.contract import Failure, Location, Outcome, Stage, Verdict
from tests.support.store import notebook


def run(script):
    names = {}
    exec(script.text, names)
    return names


@pytest.mark.parametrize(
    ("cell", "x", "skipped"),
    [
        ("%matplotlib inline\n!ls \\\n  -l (\nx = 1", 1, 2),
        ("files = !ls\nx = list(files)", [], 1),
        ("%time x = 2", 2, 1),
        ("x = %time max(1,\n  3)", 3, 1),
        ("x = []\n%timeit -n 5 -r2 -q x.append(1)", [1], 1),
        ("%%time\nx = 4", 4, 1),
        ("# timed\n%%timeit -n 3 y = 2\nx = y + 3", 5, 1),
        ("%%capture out\n!pip list\nx = 6", 6, 2),
        ("if True:\n    !echo it's\nfor x in [7]:\n    %cd ..", 7, 2),
        ("x = 8\nx?\n??x\nx.real??", 8, 3),
        ("x = (19\n% 10\n!= 0) * 9", 9, 0),
        ("x = 21 \\\n% 11  # why?", 10, 0),
        ("x = '''\n!ls\n%%bash\n'''", "\n!ls\n%%bash\n", 0),
        ("x = '%d' %12", "12", 0),
        ("  x = 13\n  display(x)", 13, 0),
        ("from IPython.display import display\nx = display(get_ipython())", None, 0),
        ("get_ipython().run_line_magic('time', 'x = 14')\nget_ipython().system('ls')", 14, 2),
        ("from __future__ import annotations\nx: Unknown = 15", 15, 0),
    ],
)
def test_a_cells_python_runs_and_the_rest_is_listed(cell, x, skipped):
    script = as_script(notebook("import os", cell, "last = 1"), "n")
    assert (run(script)["x"], len(script.source.skipped), script.source.unread) == (x, skipped, ())
    start, number = script.source.cells[-1]
    assert (script.text.split("\n")[start], number) == ("last = 1", 3)
    assert start - script.source.cells[1][0] == cell.count("\n") + 3


def test_a_cell_that_writes_a_file_or_sets_a_variable_still_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOME_FLAG", "")
    cells = "%%writefile a.txt\n!it's", "%%writefile -a a.txt\nmore", "%env SOME_FLAG=a b\nimport os"
    assert run(as_script(notebook(*cells), "n"))["os"].environ["SOME_FLAG"] == "a b"
    assert (tmp_path / "a.txt").read_text() == "!it's\nmore\n"


@pytest.mark.parametrize(
    ("cell", "requirements"),
    [
        ("!pip install -qU --pre Timm>=1.0 'einops[x]==0.8' # and more", ["timm>=1.0", "einops[x]==0.8"]),
        ("%pip install a==1 \\\n  b > /dev/null 2>&1\n!pip -q install a==2 && echo done", ["a==2", "b"]),
        ("!{sys.executable} -m pip install -U pip a; ls b", ["a"]),
        ("pip install torchvision==0.16 --index-url https://me:secret@example.test/cpu", ["torchvision"]),
        ("!uv pip install -qr needs.txt -e . git+https://example.test/a {name} --extra-index-url=x b", ["b"]),
        ("%%bash\n# pip install no\npip3 install a\npip uninstall -y b", ["a"]),
    ],
)
def test_pip_lines_are_requirements_and_name_no_index(cell, requirements):
    script = as_script(notebook(cell, "x = 1"), "n")
    assert (list(script.requirements), script.source.unread) == (requirements, ())
    assert "secret" not in repr(script)


@pytest.mark.parametrize(
    "cell",
    [
        "%run other.py",
        "!cd a && python train.py",
        "%%bash\npython3 -u a.py",
        "%%cython\nx = 1",
        "%mine 1",
        "names = !ls\nfor name in names:\n    print(name)",
    ],
)
def test_what_may_have_been_code_leaves_no_pass(cell):
    source = as_script(notebook("x = 1", cell), "n").source
    told = as_told_of(source, Outcome(Verdict.PASS, "agrees"))
    assert told.verdict is Verdict.UNVERIFIED and "cell 2, line 1" in told.summary
    assert as_told_of(source, Outcome(Verdict.WRONG, "differs")).verdict is Verdict.WRONG


def test_a_line_is_told_by_its_cell():
    script = as_script(notebook("a = 1", None, "b = 2\nc = 3"), "n")
    line = script.text.split("\n").index("c = 3") + 1
    error = Failure(Stage.RUN, "E", "m", Location("n.py", line), traceback=f'File "/x/n.py", line {line}, in f')
    told = as_told_of(replace(script.source, entry="n.py"), Outcome(Verdict.FAIL, f"n.py:{line}, nn.py:3", error))
    assert told.error.location.place == "n.ipynb, cell 3, line 2"
    assert told.summary == "n.ipynb, cell 3, line 2, nn.py:3"
    assert told.error.traceback.endswith("(cell 3, line 2), in f")


def test_outputs_metadata_and_the_formats_version_change_nothing():
    plain = notebook("a = ['\"outputs\": [', 1]\nb = 2")
    rich = json.loads(plain) | {"metadata": {"kernelspec": {"language": "python"}}, "nbformat_minor": 5}
    rich["cells"][0] |= {"execution_count": 7, "outputs": [{"output_type": "stream", "text": ["]}\n"] * 150_000}]}
    cell = {"cell_type": "code", "input": rich["cells"][0]["source"], "language": "python", "outputs": []}
    old = [{"metadata": {"name": ""}, "nbformat": version, "worksheets": [{"cells": [cell]}]} for version in (2, 3)]
    old[0]["worksheets"] = [{"cells": [cell | {"input": "".join(cell["input"])}]}]
    for other in (rich, *old):
        assert as_script("\ufeff" + json.dumps(other, indent=1).replace("\n", "\r\n"), "n") == as_script(plain, "n")


ISSUE = """### 🐛 Describe the bug
<!--
```python
template = 1
```
-->
1. Install it:
   ```bash
   $ pip install einops
   $ TORCH_LOGS=dynamo python repro.py
   ```
2. Run:
   ```Python title="a"
   import math
   seen = [1]
   ```

```
seen.append(2)
Traceback (most recent call last):
  File "a.py", line 1, in <module>
    seen.append(2)
RuntimeError: it is (wrong
```

<details><summary>More</summary>
    ~~~pycon
    >>> for each in (3, 4):
    ...     seen.append(each)
    ...
    >>> seen
    [1, 2,
     ...]
    ~~~
</details>

```python
RuntimeError: boom
```
```python
tensor([1., 2.], grad_fn=<AddBackward0>)
```
```
tensor([1., 2.])
torch.Size([2])
```
> ```
> seen += [5]
> ```
```
TORCH_LOGS=dynamo
```
```
PyTorch version: 2.8.0
[pip3] numpy==2.0
```
```yaml
seen: 1
```
"""


@pytest.mark.parametrize("saved", [ISSUE, "\ufeff" + ISSUE.replace("\n", "\r\n"), ISSUE.replace("\n", "\r")])
def test_an_issues_code_keeps_its_lines_and_the_rest_is_listed(saved):
    script = as_script(saved, "bug")
    names = run(script)
    assert names["seen"] == [1, 2, 3, 4, 5] and "template" not in names
    for written, line in zip(ISSUE.split("\n"), script.text.split("\n"), strict=False):
        assert written.endswith(line.strip())
    assert [each.partition(":")[0] for each in script.source.skipped] == [
        *("lines 9 to 10", "lines 20 to 23", "line 38", "line 41", "lines 44 to 45", "line 51", "lines 54 to 55"),
        "line 58",
    ]
    assert (script.requirements, script.source.unread) == (("einops",), ())


@pytest.mark.parametrize(
    "rest",
    [
        "```python\nout = compiled(x, ...\n```",
        "```python\nout = self.quoted(x)\n```",
        "```\nimport torch\nthen call it\n```",
        "```bash\npython - <<END\nimport torch\nEND\n```",
        "\n    fast = torch.compile(net)\n",
        "```text\nfast = torch.compile(net)\n```",
    ],
)
def test_markdown_that_may_be_code_is_marked_so(rest):
    assert len(as_script(f"```py\nx = 1\n```\n{rest}", "bug").source.unread) == 1


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("Only words.", Format.MARKDOWN, r"m\.md holds no Python in a fenced block"),
        ("```\nTraceback (most recent call last):\n```", None, "holds no Python.*Left out: line 2"),
        ("```\ntorch.compile(f)\n```", None, "Left out: line 2: .* uses `f`, which nothing before it defines"),
        ("Hi\n```python\nimport torch\ndef f(:\n```", None, r"m\.md, line 4: SyntaxError"),
        (notebook("!ls", None), None, r"m\.ipynb holds no Python"),
        (notebook(None, "x = 1\ndef f(:"), None, r"m\.ipynb, cell 2, line 2: SyntaxError"),
        (notebook("x = 1")[:-5], None, "not valid JSON"),
        ("[]", Format.NOTEBOOK, "not a notebook"),
        (notebook("x = 1", "y = 2").replace('"code"', '"Code"', 1), None, "cell 1: its `cell_type`"),
        ('{"cells": [3]}', None, "not a notebook that can be read"),
        ('{"cells": [], "nbformat": 9}', None, "not a notebook that can be read"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', None, "in R, and not in Python"),
    ],
)
def test_one_that_cannot_be_run_is_refused_with_the_cause(text, kind, message):
    with pytest.raises(BadInputError, match=message):
        as_script(text, "m", kind)


def test_a_fence_in_a_docstring_does_not_make_a_script_markdown():
    assert format_of('"""Use:\n```python\nf()\n```\n"""\ndef f(:') is Format.PYTHON
