"""Short scripts for tests, without their imports, and ways to read what came of them."""

import textwrap

_IMPORTS = "import torch; from torch import nn\n"


def script(body, args="torch.arange(1.0, 5.0)", *others):
    """`args` and `others` are the positional arguments of each call, as source. The body starts on line 2."""
    text = _IMPORTS + textwrap.dedent(body).lstrip("\n") + f"\ndef inputs():\n    return ({args},), {{}}\n"
    if others:
        text += f"def other_inputs():\n    return [{', '.join(f'(({other},), {{}})' for other in others)}]\n"
    return text


def check(outcome, name):
    """The first check whose name starts so."""
    found = [item for item in outcome.checks if item.name.startswith(name)]
    assert found, f"no check called {name}: {outcome.verdict}, {outcome.summary}"
    return found[0]


def assert_verdict(outcome, verdict, words=""):
    assert (outcome.verdict, words in outcome.summary) == (verdict, True), f"{outcome.verdict}: {outcome.summary}"
