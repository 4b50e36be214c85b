import ast

import pytest

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.rules.scripts import (
    decode_script,
    imports_in,
    normalise_script,
    parse_script,
    read_header,
)

CLEAN = "model = 'café'\n\n\ndef inputs():\n    return (), {}\n"


def read(content):
    return normalise_script(decode_script(content, "m.py"))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_reads_the_same_however_it_was_saved(encoding, newline):
    assert read(CLEAN.replace("\n", newline).encode(encoding)) == CLEAN


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("before", ["", "#!/usr/bin/env python\n"])
def test_a_coding_line_is_honoured_and_then_says_utf_8(before, newline):
    saved = f"{before}# -*- coding: latin-1 -*-\n{CLEAN}".replace("\n", newline).encode("latin-1")
    assert read(saved) == f"{before}# -*- coding: utf-8 -*-\n{CLEAN}"


def test_bytes_that_are_not_utf_8_are_refused_with_their_line():
    with pytest.raises(BadInputError, match=r"line 3.*UTF-8"):
        read(b"import torch\n\nname = 'caf\xe9'\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import torch\n\ndef model(x:\n", r"m\.py, line 3: SyntaxError"),
        ("model = 1\n  inputs = 2\n", r"line 2: IndentationError"),
        ("model = inputs = 1\nreturn 2\n", r"line 2: SyntaxError: 'return' outside function"),
        ("model = inputs = 1\0", "null bytes"),
        ("model = inputs = '\ud800'", "not a Python script"),
        ("# Nothing.\n", "m.py has no code"),
        ("def inputs():\n    model = 1\n", r"does not define `model` \(a module or a function\) when it is imported"),
        ("def other_inputs(): ...", "does not define `model`.* or `inputs`"),
        ("def inputs(): ...\nif __name__ == '__main__':\n    model = 1", "does not define `model`"),
        ("import re\nmodel = re.compile('')\ndef input(): ...", "Is `input` meant to be `inputs`"),
    ],
)
def test_a_script_that_cannot_work_is_refused_with_the_cause(text, message):
    with pytest.raises(BadInputError, match=message):
        is_as_written(text, "m.py", {})


SIBLINGS = {
    "mine.py": CLEAN.encode(),
    "data.py": b"import torch\nmodel, inputs = Net(), torch.ones(3)",
    "layers.py": b"from layers import *\nclass Net: ...",
    "pack/__init__.py": b"from .inner import *",
    "pack/inner.py": CLEAN.encode(),
}


@pytest.mark.parametrize(
    "text",
    [
        "from mine import model, inputs",
        "from mine import *\nprint(model)",
        "from pack import *\nimport torch\nmodel = torch.compile(model)",
        "from installed import *",
        "from installed import model, make as inputs",
        "try:\n    model, inputs = 1, lambda: 2\nexcept ImportError:\n    inputs = None",
        "def make():\n    global model\n    model = 1\nmake()\ninputs = lambda: 0",
        "globals().update(model=1, inputs=2)",
        "import sys\nsetattr(sys.modules[__name__], 'model', 1)\ndef inputs(): ...",
        "from functools import partial\nmodel, inputs = 1, partial(make, 2)\nother_inputs = inputs",
        "def make(): ...\nmodel, inputs = 1, make",
        "model, inputs = build()\nother_inputs = inputs",
        "model = 1\ninputs = Data().sample",
        f"import torch\n{CLEAN}if __name__ == '__main__':\n    torch.compile(model)(*inputs()[0])",
    ],
)
def test_the_names_may_be_bound_in_any_way(text):
    assert not is_as_written(text, "m.py", SIBLINGS)


@pytest.mark.parametrize(
    "text",
    [
        "import torch\nmodel = Net()\ninputs = torch.randn(3).to('cpu')",
        "model = Net()\ninputs = [x]",
        "model = Net()\ninputs = tokenizer('a')\nmodel(**inputs)",
        "model = Net()\nfor inputs, labels in loader:\n    model(inputs)",
        "if '__main__' == __name__:\n    model = Net()\n    def inputs(): ...",
        "def main():\n    model = Net()\n    inputs = lambda: 0\nmain()",
        "from torch.nn import *\nLinear(2, 2)(x)",
        "from layers import *\nNet()(x)",
        "from installed import *\nprint(Net()(x))",
        "from data import *",
        "net = Net(**vars(args))\nsetattr(net, 'a', 1)",
        "from torch.jit import trace as t\nt(**globals())",
        "import torch\ndef inputs(): ...\nnet.compile()",
        "import torch\nmodel = Net()\ndef inputs(): return torch.ones(3)\ntorch.compile(model)(inputs())",
        "import torch\nmodel = Net()\ndef inputs(n): ...\n@torch.compile\ndef f(): ...",
        "model = Net()\ndef get_inputs(): ...\nmodel(*get_inputs())",
    ],
)
def test_any_other_script_is_run_as_it_is_written(text):
    assert is_as_written(text, "m.py", SIBLINGS)


def test_the_header_gives_requirements_and_repositories():
    text = '# /// script\n# dependencies = ["timm"]\n#\n# [tool.canitrace]\n# hub = ["org/name"]\n# ///\n'
    header = read_header(text + CLEAN, "m.py")
    assert (header.requirements, header.repositories) == (["timm"], ["org/name"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dependencies = [timm]", "not valid TOML.*line 3"),
        ('dependencies = "timm"', "list of strings"),
        ('tool.canitrace.hubs = ["a"]', "Did you mean 'hub'"),
    ],
)
def test_a_bad_header_is_refused(line, message):
    with pytest.raises(BadInputError, match=message):
        read_header(f'"""Doc."""\n# /// script\n# {line}\n# ///\n', "m.py")


NUMBERS = "1,\n" * 60_000


@pytest.mark.parametrize(
    "data", [f"[\n{NUMBERS}]", f"f({NUMBERS}  # )\n)[0]", f"{{')': ({NUMBERS})}}", f'b"""{NUMBERS}\\"""" b"]"']
)
def test_a_script_that_is_mostly_data_is_still_checked_and_keeps_its_lines(data):
    text = f"import json\nTABLE = {data}\nfrom numpy import (\n    zeros,\n)\n{CLEAN}"
    assert not is_as_written(text, "m.py", {})
    assert imports_in(text) == {"json", "numpy"}
    assert parse_script(text, "m.py").body[-1].end_lineno == text.count("\n")
    assert sum(1 for _ in ast.walk(parse_script(text, "m.py"))) < 100
    with pytest.raises(BadInputError, match="does not define `inputs`"):
        is_as_written(text.replace("def inputs", "def input"), "m.py", {})
    with pytest.raises(BadInputError, match=f"line {text.count(chr(10)) + 1}: SyntaxError"):
        is_as_written(f"{text}def (:\n", "m.py", {})


def test_a_script_with_too_much_code_to_parse_is_left_to_its_cell_and_still_tells_its_imports():
    text = "import timm.models\n" + "x = 1\n" * 30_000 + "if x:\n    from einops import rearrange\n"
    assert is_as_written(text, "m.py", {})
    assert imports_in(text) == {"timm", "einops"}
    with pytest.raises(TooLargeError):
        parse_script(text, "m.py")


def test_a_header_has_a_bound():
    with pytest.raises(TooLargeError, match="its header may have"):
        read_header(f"# /// script\n# a{'.a' * 2000} = 1\n# ///\n", "m.py")
