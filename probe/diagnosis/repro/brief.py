"""The shortest lines that show a fault, for the end of a shrunk script. Whoever takes them runs them first."""

from __future__ import annotations

import re

from ...judge.verdict import Evidence
from .check_plans import Depth
from .checks import CheckWriter

_PLAIN_PATH = re.compile(r"(output|args)(\[\d+\])*")
_CALL = "(*args, **kwargs)"
_ONE_OUTPUT_OF_A_SESSION = """\
def program(*args):
    feed = {item.name: arg.numpy() for item, arg in zip(session.get_inputs(), args, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])"""


def lines(writer: CheckWriter, evidence: Evidence | None) -> str:
    """Empty where it takes the whole repro, as for a gradient."""
    code, plan = writer.code, writer.plan
    if writer.train or code.generates or code.conversion or plan.depth not in (Depth.CAPTURE, Depth.RUN, Depth.COMPARE):
        return ""
    compares = plan.depth is Depth.COMPARE
    eager = "eager" if evidence and evidence.reference.has_state and compares else "model"
    capture = [*code.capture.lines, *(code.capture.to_reload if plan.reloads else ())]
    is_plain = plan.mismatch and plan.mismatch.path == "output" and not plan.leaf_types
    is_positional = "kwargs[" not in "".join(code.capture.to_run)
    is_session = is_positional and any(line.startswith("session = ") for line in capture)
    is_flat = writer.traits.flat_outputs and not (is_plain and is_session)
    capture += [_ONE_OUTPUT_OF_A_SESSION] if is_plain and is_session else code.capture.to_run
    found = [*code.setup, "import copy", "torch.set_grad_enabled(False)"]
    found += ["eager = copy.deepcopy(model)"] * (eager != "model")
    calls = [code.calls.trials[trial.seed] for trial in plan.trials or () if trial.seed in code.calls.trials]
    if not calls and (plan.depth is not Depth.CAPTURE or writer.traits.just_in_time):
        calls = [code.calls.example]
    for index, call in enumerate([code.calls.example, *calls]):
        found += [*call.statements("torch.manual_seed"), f"args, kwargs = {call.expression}"]
        found += capture if not index else _comparison(writer, eager, is_flat) if compares else [f"program{_CALL}"]
    return "\n".join(line for line in found if line != "args, kwargs = (args, kwargs)")


def _comparison(writer: CheckWriter, eager: str, is_flat: bool) -> list[str]:
    plan = writer.plan
    path, other = (plan.mismatch.path, plan.mismatch.captured) if plan.mismatch else ("", "")
    tolerance = f", rtol={plan.rtol:g}, atol={plan.atol:g}"
    tolerance += ", equal_nan=True" * bool(plan.mismatch and "nan" in plan.mismatch.eager)
    actual, expected, before = f"program{_CALL}", f"{eager}{_CALL}", []
    if plan.mismatch and plan.mismatch.kind == "memory" and all(map(_PLAIN_PATH.fullmatch, (path, other))):
        first, second = (f"{each}.untyped_storage().data_ptr()" for each in (path, other))
        return [f"output = {actual}", f'assert {first} != {second}, "they share memory"']
    if path.startswith(("args", "kwargs")):
        before = ["copies = copy.deepcopy((args, kwargs))", actual, f"{eager}(*copies[0], **copies[1])"]
        actual, expected = "(args, kwargs)", "copies"
    elif path.startswith(("buffer ", "parameter ")):
        before = [actual, expected]
        actual, expected = (
            f"{'model' if writer.traits.just_in_time else 'program'}.state_dict()",
            f"{eager}.state_dict()",
        )
    elif is_flat:
        leaves = "torch.utils._pytree.tree_leaves"
        before = [f"outputs = [torch.as_tensor(item) for item in {leaves}({actual})]"]
        actual, expected = "outputs", f"{leaves}({expected})"
    return [*before, f"torch.testing.assert_close({actual}, {expected}{tolerance})"]
