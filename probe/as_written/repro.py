"""Writes what a repro puts around the script: as little as it takes to show the outcome under plain Python."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Sequence

from ..contract import CellRequest, Mismatch, Repro, SymptomKind, Verdict
from ..diagnosis.repro import harmless
from ..diagnosis.repro.checks import COMPARER
from ..judge.memory import EARLIER
from .events import Capture, Event, Kind
from .report import Report
from .rulings import LEFT, Ruling
from .variables import KEYS

_PLAIN = "def reproduce():\n    run_script()"
_ON_THE_EXAMPLE = """\
def reproduce():
    import {0}

    def call_instead(model, args=(), *_, kwargs=None, example_inputs=(), **options):
        args = args if len(args) else example_inputs
        model(*(args if isinstance(args, (tuple, list)) else [args]), **kwargs or {{}})
        return capture(model, args, *_, **options, **({{"kwargs": kwargs}} if kwargs else {{}}))

    capture, {0}.{1} = {0}.{1}, call_instead
    run_script()"""
_STEP = re.compile(r"\.?([^.\[\]]+)|\[(.+?)\](?=[.\[]|$)")
_OBSERVE = '''\
class Enough(BaseException):
    pass


def observe(eager):
    """Runs the script. With `eager`, each call of a captured program goes to what it was made from."""
    import copy, functools, importlib, inspect

    import torch
    from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

    seen, names, busy, errors, originals, programs = [], {{}}, [], [], {{}}, {{}}

    def patch(path, make):
        module, _, rest = path.partition(":")
        *owners, name = rest.split(".")
        owner = functools.reduce(getattr, owners, importlib.import_module(module))
        setattr(owner, name, functools.wraps(getattr(owner, name))(make(getattr(owner, name))))

    def frames():
        return [item.frame for item in inspect.stack(0) if item.filename.startswith(str(folder))]

    def guarded(function, *args, **kwargs):
        busy.append(True)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            errors.append(error)  # The script may catch it.
            raise
        finally:
            busy.pop()

    def at(root, *keys):
        scopes = [names, *(frame.f_locals for frame in names.get("frames", ())), vars(sys.modules["__main__"])]
        if inspect.isfunction(model := names.get("model")):
            scopes += inspect.getclosurevars(model)[:2]
        item = next((scope[root] for scope in scopes if root in scope), None)
        for key in keys:
            item = item.state_dict() if isinstance(item, torch.optim.Optimizer) and key == "state" else item
            is_indexed = hasattr(item, "keys") and key in item.keys() or isinstance(item, (tuple, list))
            item = item[key] if is_indexed else getattr(item, str(key), None)
        return item

    def kept(value):
        return tree_map(lambda it: torch.as_tensor(it).detach().clone() if hasattr(it, "dtype") else it, value)

    def use(program, original, model, args, kwargs):
        if busy:
            return (original if eager else program)(*args, **kwargs)
        if len(seen) == {last}:
            raise Enough
        output = guarded(original if eager else program, *args, **kwargs)
        names.update(earlier=names.get("output"), output=output, args=args, kwargs=kwargs, model=model, frames=frames())
        seen.append({watched})
        return output

{families}
    try:
        run_script()
    except (Enough, SystemExit):
        pass
    except Exception:
        if len(seen) < {last}:
            raise
{examples}{ending}'''
_COMPILE = """\
def compiling(compile):
    def call(model=None, **options):
        if model is None:
            return functools.partial(call, **options)
        program = compile(model, **options)
        is_module = isinstance(model, torch.nn.Module)
        run, owner = program.forward if is_module else program, getattr(model, "__self__", model)
        watched = functools.wraps(run)(lambda *args, **kwargs: use(run, model, owner, args, kwargs))
        torch._dynamo.eval_frame.skip_code(watched.__code__)
        vars(program).update(forward=watched)
        return program if is_module else watched

    return call

patch("torch:compile", compiling)
"""
_TRACERS = """\
def capturing(capture):
    def call(*args, **kwargs):
        if busy or not frames():
            return capture(*args, **kwargs)
        model, *rest = [item for item in (*args, *kwargs.values()) if not isinstance(item, torch.fx.Tracer)]
        originals[frames()[0].f_lineno] = model, {copy}, rest[:1], kwargs.get("kwargs") or {{}}
        program = programs[frames()[0].f_lineno] = guarded(capture, *args, **kwargs)
{keeping}        return program

    return call

def calling(run):
    def call(program, *args, **kwargs):
        if busy:
            return run(program, *args, **kwargs)
        line, as_it_was, training, part, inputs = CALLS[min(len(seen), len(CALLS) - 1)]
        model, saved, example, keywords = originals[line]
        model = saved if as_it_was else model

        def original(*args, **kwargs):
            if getattr(model, "training", training) != training:
                model.train(training)
            function = functools.reduce(getattr, part, model)
{body}

        return use(functools.partial(run, program), original, model, args, kwargs)

    return call
"""
_KEEPING_THE_FILE = """\
if capture.__module__.startswith("torch.onnx"):
    file = kwargs.get("f") or (args[2] if len(args) > 2 else None)
    written = program.model_proto.SerializeToString() if program else getattr(file, "getvalue", None)
    programs[frames()[0].f_lineno] = written if program else written() if written else pathlib.Path(file).read_bytes()
"""
_SETTING = """\
inf, nan = float("inf"), float("nan")
for path, value in {!r}.get(len(seen), {{}}).items():  # As the script sets on the program.
    setattr(model.get_submodule(path.rpartition(".")[0]), path.rpartition(".")[2], value)
"""
_BY_POSITION = "return function(*args, **kwargs)"
_BY_NAME = "return function(**dict(zip(inputs, args)), **kwargs) if inputs else function(*args, **kwargs)"
_FROM_A_FEED = """\
if not isinstance(inputs, dict):
    return function(*args, **kwargs) if inputs is None else tuple(tree_flatten(function(*args, **kwargs))[0])
wanted, feed = [*args, *kwargs.values()][:2]
leaves, shape = tree_flatten((example[0] if isinstance(example[0], tuple) else (example[0],), keywords))
places = [index for index, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
for name, position in inputs.items():
    leaves[places[position]] = torch.tensor(getattr(feed[name], "numpy", lambda: feed[name])())
args, kwargs = tree_unflatten(leaves, shape)
outputs = tree_flatten(function(*args, **kwargs))[0]
arrays = [torch.as_tensor(item).detach().numpy() for item in outputs if isinstance(item, (torch.Tensor, int, float))]
known = [item.name for item in program.get_outputs()]
return [arrays[known.index(name)] for name in wanted] if wanted else arrays"""
_LOADING = """\
def loading(load):
    def call(*args, **kwargs):
        loaded = load(*args, **kwargs)
        return functools.partial(calling(lambda _, *args, **kwargs: loaded(*args, **kwargs)), None)

    return call
"""
_BACKWARD = """\
def after_backward(backward):
    def call(*args, **kwargs):
        output = backward(*args, **kwargs)
        if not busy and len(seen) == {last}:
            names.update(output=output, frames=frames(), passes=names.get("passes", 0) + 1)
            if names["passes"] == {passes}:
                seen.append({watched})
                raise Enough
        return output

    return call

patch("torch.autograd:{function}", after_backward)
"""
_TWICE = f"""\
def {COMPARER}(actual, eager):
    import torch

    torch.testing.assert_close(actual, eager, {{tolerance}}equal_nan=True, check_stride=False)


def reproduce():
    import subprocess

    import torch

    if file := os.environ.get("EAGER_RESULTS"):
        torch.save(observe(eager=True), file)
        sys.exit()
    file = str(folder / "eager.pt")
    subprocess.run([sys.executable, __file__], env={{{{**os.environ, "EAGER_RESULTS": file}}}}, check=True)
    {COMPARER}(observe(eager=False), torch.load(file))"""
_CONSTANT = f"""\
def {COMPARER}(first, *later):
    assert not all(first.equal(other) for other in later), "every call gave one result"


def reproduce():
    {COMPARER}(*observe(eager=False))"""
_ONCE = "def reproduce():\n    observe(eager=False)"
_GRAPH_MODULES = (
    "torch.fx.graph_module:_WrappedCall.__call__",
    "lambda run: lambda self, *args, **kwargs: calling(functools.partial(run, self))(*args, **kwargs)",
)
_GUARDING = "lambda run: lambda *args, **kwargs: guarded(run, *args, **kwargs)"
_STEPS = {
    **{name: f"torch.export:ExportedProgram.{name}" for name in ("module", "run_decompositions", "to_core_aten")},
    **{name: f"torch.onnx:ONNXProgram.{name}" for name in ("optimize", "save")},
    "onnxruntime.InferenceSession": "onnxruntime:InferenceSession.__init__",
}
_CALLED_AT = {
    "torch.jit": ("torch._C:ScriptMethod.__call__", "torch._C:ScriptFunction.__call__"),
    "torch.onnx": ("onnxruntime:InferenceSession.run",),
}


def for_a_death(request: CellRequest) -> Repro:
    return Repro(_PLAIN, module="__main__")


def write(request: CellRequest, report: Report) -> Repro:
    with harmless():
        variables = report.evidence.real.ending.variables
        return Repro(_check(request, report), module="__main__", setup=_setting(variables))
    return for_a_death(request)


def _setting(variables: dict[str, str]) -> str:
    return f"os.environ.update({variables!r})  # As the script does, before torch reads them." * bool(variables)


def _check(request: CellRequest, report: Report) -> str:
    evidence, ruling = report.evidence, report.deciding
    events = [each.event for index, each in evidence.rulings.items() if index != LEFT]
    is_silent = ruling is not None and ruling.verdict in (Verdict.WRONG, Verdict.FRAGILE)
    ends_with_it = ruling is not None and ruling.index in (LEFT, evidence.real.ending.raised_by)
    if ruling and ruling.event.kind is Kind.CAPTURE and ruling.verdict is Verdict.BROKEN:
        return _ON_THE_EXAMPLE.format(*ruling.event.name.rsplit(".", 1))
    if ruling and not is_silent and (ruling.verdict is not Verdict.FAIL or ends_with_it):
        return _PLAIN
    upto = events[: ruling.index + 1] if ruling and ruling.index != LEFT else events
    uses = [event for event in upto if event.kind is Kind.USE]
    captures = [capture for capture in evidence.captures if capture.uses or capture.passed_on or not capture.incidental]
    families = _families(captures, uses, upto)
    last, watched, closing = len(uses), "kept(tree_flatten(output)[0])", "return seen"
    if ruling and ruling.symptom and ruling.symptom.kind is SymptomKind.CONSTANT:
        watched, check = f"kept({_expression(ruling.symptom.text)})", _CONSTANT
        numbers = [number for number, use in enumerate(uses) if use.capture == ruling.event.capture]
        closing = f"return [seen[number] for number in {numbers}]"
    elif ruling and ruling.mismatch:
        check = _TWICE.format(tolerance=_tolerance(ruling.mismatch))
        watched, closing = _watching(ruling, upto, last, families)
    elif ruling:
        check, closing = _ONCE, "if errors:\n    raise errors[-1]"
        last += ruling.event.kind is not Kind.USE
        families += [f'patch("{place}", {_GUARDING})\n' for place in _where_it_raises(ruling.event)]
    else:
        check = _TWICE.format(tolerance="rtol=1e-2, atol=1e-2, ")
    calls = [_how_to_call(event, evidence.captures) for event in uses]
    table = "# For each call: the line of its capture, whether that took a copy, the mode, the part, and the inputs.\n"
    table += "CALLS = [\n" + "".join(f"    {call!r},\n" for call in calls) + "]\n\n\n"
    examples = [_on_the_example(event, evidence.captures) for event in uses if event.on_example]
    parts = {"families": "\n".join(families), "examples": "".join(examples), "ending": closing}
    text = _OBSERVE.format(last=last, watched=watched, **{name: _indented(part) for name, part in parts.items()})
    return f"{table * ('CALLS[' in text)}{text}\n\n\n{check}"


def _where_it_raises(event: Event) -> list[str]:
    """The script may catch the error. Those of captures and of calls are noted anyway."""
    if event.kind is Kind.BACKWARD:
        return ["torch.autograd:backward", "torch.autograd:grad"]
    place = _STEPS.get(event.name, ":".join(event.name.rsplit(".", 1)))
    return [place] * (event.kind is Kind.STEP and ":" in place)


def _on_the_example(event: Event, captures: Sequence[Capture]) -> str:
    """For a program that the script never calls."""
    capture = captures[event.capture or 0]
    line, source = (it and it.line for it in (capture.location, captures[event.recipe["capture"]].location))
    lines = [
        f"# The script never calls what line {line} captures.",
        f"program, (_, _, example, keywords) = programs[{line}], originals[{source}]",
        "args = example[0] if isinstance(example[0], tuple) else (example[0],)",
    ]
    if "positions" in event.recipe:
        lines += [
            "import onnxruntime",
            "tensors = [item.detach().numpy() for item in tree_flatten((args, keywords))[0] if torch.is_tensor(item)]",
            f"feed = {{name: tensors[position] for name, position in {event.recipe['positions']!r}.items()}}",
            "onnxruntime.InferenceSession(program).run(None, feed)",
        ]
    else:
        lines += ["program = torch._inductor.aoti_load_package(program)"] * ("aoti" in capture.function)
        lines += ['(program.module() if hasattr(program, "graph_signature") else program)(*args, **keywords)']
    return "\n".join(lines) + "\n"


def _indented(text: str, depth: int = 1) -> str:
    return textwrap.indent(text, "    " * depth)


def _watching(ruling: Ruling, events: Sequence[Event], last: int, families: list[str]) -> tuple[str, str]:
    """What each use notes, and what is then compared."""
    assert ruling.mismatch is not None
    mismatch = ruling.mismatch
    value = _expression(mismatch.path)
    if mismatch.kind == "memory":
        other = 'at("earlier")' if mismatch.captured.startswith(EARLIER) else _expression(mismatch.captured)
        start = "{}.untyped_storage().data_ptr()".format
        value = f"any({start('it')} == {start(value)} for it in tree_flatten({other})[0] if torch.is_tensor(it))"
    elif mismatch.kind == "requires_grad":
        value += ".requires_grad"
    elif mismatch.kind in ("type", "structure"):
        value = f"[list(type(it).__name__.encode()) for it in tree_flatten({value})[0]]"
    elif mismatch.eager.startswith("str "):
        value = f"list({value}.encode())"
    if ruling.event.kind is Kind.END:
        return "None", f"return kept({value})"
    if ruling.event.kind is Kind.USE:
        return f"kept({value}) if len(seen) == {last - 1} else None", "return seen[-1]"
    passes = next(count for count, event in enumerate(reversed(events)) if event.kind is Kind.USE)
    function = "grad" if mismatch.path.startswith("output") else "backward"
    families.append(_BACKWARD.format(last=last, passes=passes, watched=f"kept({value})", function=function))
    return "None", "return seen[-1]"


def _expression(path: str) -> str:
    if path.startswith("len("):
        return f"len({_expression(path[4:-1])})"
    if path.startswith(KEYS):
        function, _, rest = path.partition("(")
        return f"str({function}(map(repr, {_expression(rest[:-1])})))"
    keys = [name or ast.literal_eval(index) for name, index in _STEP.findall(re.sub(r"\.(row|column)_sums$", "", path))]
    return f"at({', '.join(map(repr, keys))})"


def _tolerance(mismatch: Mismatch) -> str:
    if mismatch.kind != "values" or mismatch.error is None or not mismatch.allowed:
        return ""
    return f"rtol=0, atol={max(mismatch.allowed, mismatch.error / 4):.2g}, "


def _how_to_call(event: Event, captures: Sequence[Capture]) -> tuple[object, ...]:
    recipe = event.recipe
    location = captures[recipe.get("capture", event.capture or 0)].location
    part = [name for name in recipe.get("part", "").split(".") if name]
    inputs = recipe.get("positions", recipe.get("names", () if "legacy" in recipe else None))
    return location and location.line, bool(recipe.get("as_it_was")), recipe.get("training"), part, inputs


def _families(captures: Sequence[Capture], uses: Sequence[Event], events: Sequence[Event]) -> list[str]:
    blocks = [_COMPILE] * any(capture.just_in_time for capture in captures)
    names = list(dict.fromkeys(capture.function for capture in captures if not capture.just_in_time))
    if not names:
        return blocks
    body = _BY_NAME if any("names" in event.recipe for event in uses) else _BY_POSITION
    body = _FROM_A_FEED if any("legacy" in event.recipe for event in uses) else body
    if settings := {number: event.recipe["set"] for number, event in enumerate(uses) if "set" in event.recipe}:
        body = _SETTING.format(settings) + body
    copy = "copy.deepcopy(model)" if any(event.recipe.get("as_it_was") for event in uses) else "None"
    patches = [(re.sub(r"\.(\w*Tracer\.)?(\w+)$", r":\1\2", name), "capturing") for name in names]
    for event in uses:
        name = event.name
        if "aot" in name or name not in names:
            continue
        family = next((places for prefix, places in _CALLED_AT.items() if name.startswith(prefix)), None)
        if "legacy" in event.recipe and "positions" not in event.recipe:
            family = ("torch.onnx:ONNXProgram.__call__",)
        patches += [(place, "calling") for place in family] if family else [_GRAPH_MODULES]
    loaders = {"aoti_load_package": "torch._inductor", "aot_load": "torch._export"}
    patches += [(f"{loaders[event.name]}:{event.name}", "loading") for event in events if event.name in loaders]
    lines = [f'patch("{place}", {make})' for place, make in dict.fromkeys(patches)]
    text = "\n".join(lines)
    keeping = _KEEPING_THE_FILE * any(event.on_example and "positions" in event.recipe for event in uses)
    tracers = _TRACERS.format(copy=copy, keeping=_indented(keeping, 2), body=_indented(body, 3))
    return [*blocks, tracers, *[_LOADING] * ("loading" in text), text + "\n"]
