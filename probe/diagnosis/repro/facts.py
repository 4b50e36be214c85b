"""The lines of a repro for a fault that is not in a call's values: a side effect, shared memory, a lost gradient."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ...contract import Mismatch
from ...judge.effects import ROOTS
from ...judge.memory import EARLIER
from ...source.literals import quoted
from ...source.places import is_name

_STEP = re.compile(
    r"\.<(?P<cell>\w+)>|\.(?P<name>[\w-]+)|\[#(?P<place>\d+)\]"
    r"|\[(?:'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"|[\w-]+)\]"
)
_IN_WORDS = """\
if isinstance(item, (set, frozenset)):
    item = len(item), sorted(repr(part) for part in item if isinstance(part, (int, float, str, bytes)))
elif torch.is_tensor(item) or type(item).__name__ == "ndarray":
    item = item.dtype, item.shape
elif hasattr(item, "__len__") and not isinstance(item, (str, bytes, torch.Size)):
    item = f"{len(item)} items"
results[name] = {re.sub(r"<.* at 0x.*>", "an object", repr(item))}"""
_SHARING = """\
where = lambda items: [item.untyped_storage().data_ptr() for item in items if torch.is_tensor(item) and item.numel()]
ours, theirs = where(values_in(output)), where(values_in({others}))
results[name] = {{(i, j) for i, one in enumerate(ours) for j, other in enumerate(theirs) if one == other}}"""


@dataclass
class Facts:
    # They follow each call, and set `results[name]`.
    lines: list[str]
    # With one, that is a set, and the fault is a member that eager's lacks. Without, it is a list of numbers.
    complaint: str = ""
    at_first: list[str] = field(default_factory=list)
    after_backward: bool = False


def behind(mismatch: Mismatch, state: list[str]) -> Facts | None:
    """`state` has the expressions for the buffer or parameter that the mismatch names, if it does."""
    if mismatch.kind == "memory":
        return _sharing(mismatch.captured, state)
    if mismatch.kind == "requires_grad":
        found = 'i for i, item in enumerate(values_in(output)) if not getattr(item, "requires_grad", False)'
        return Facts([f"results[name] = {{{found}}}"], "outputs {actual[name] - eager[name]} lose requires_grad")
    if mismatch.path.startswith("grad ") and (mismatch.eager, mismatch.captured) == ("None", "zeros"):
        lines = ["results[name] = {i for i, item in enumerate(gradients) if item is not None}"]
        return Facts(lines, "gradients {actual[name] - eager[name]} are None in eager", after_backward=True)
    if not mismatch.path.startswith(ROOTS):
        return None
    lines = _reading(mismatch.path)
    if mismatch.kind == "values" and not mismatch.eager.startswith(("str ", "bytes ", "int ", "bool ")):
        numbers = "results[name] = [] if item is None else [torch.as_tensor(item).clone()]"
        return Facts([*lines, numbers], after_backward=True)
    complaint = "the side effect leaves {actual[name]}, where eager leaves {eager[name]}"
    return Facts(["import re", *lines, *_IN_WORDS.splitlines()], complaint, after_backward=True)


def _sharing(other: str, state: list[str]) -> Facts:
    complaint = "these pairs of an output and another tensor share memory: {actual[name] - eager[name]}"
    if other == EARLIER:
        return Facts([*_SHARING.format(others="earlier").splitlines(), "earlier = output"], complaint, ["earlier = []"])
    if other.startswith(ROOTS):
        return Facts([*_reading(other), *_SHARING.format(others="item").splitlines()], complaint)
    others = f"[{', '.join(state)}]" if state else "output" if other.startswith("output") else "(args, kwargs)"
    return Facts(_SHARING.format(others=others).splitlines(), complaint)


def _reading(path: str) -> list[str]:
    """Sets `item` to what a path of `python_state` names."""
    root, _, rest = path.partition(" ")
    if root == "global":
        module, _, rest = rest.partition(":")
        expression, rest = f"sys.modules[{quoted(module)}]", f".{rest}"
    else:
        start = re.split(r"\W", rest)[0]
        expression, rest = "owner" if start == "model" else start, rest.removeprefix(start)
    for step in _STEP.finditer(rest):
        if step["cell"]:
            expression = f"inspect.getclosurevars(inspect.unwrap({expression})).nonlocals[{quoted(step['cell'])}]"
        elif step["place"]:
            expression = f"list({expression}.values())[{step['place']}]"
        elif step["name"] and not is_name(step["name"]):
            expression = f"getattr({expression}, {quoted(step['name'])})"
        else:
            expression += step[0]
    imports = [f"import {name}" for name in ("inspect", "sys") if re.search(rf"\b{name}\.", expression)]
    return [*imports, "try:", f"    item = {expression}", "except (AttributeError, LookupError):", "    item = None"]
