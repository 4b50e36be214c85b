"""Writes the part of a repro that follows the model: only as much as it takes to show the outcome."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field

from ...contract import Scenario
from ...contract.backends import Traits
from ...judge.true_eager import without_compiling
from ...models.script import ScriptError
from ...source.literals import bracketed, quoted
from . import facts
from .calls import Written
from .check_plans import CheckPlan, Depth
from .model_code import ModelCode

COMPARER = "assert_same"
_WHAT_A_SCRIPT_OFFERS = """\
is_call = lambda pair: len(pair) == 2 and isinstance(pair[0], (tuple, list)) and hasattr(pair[1], "keys")
assert not isinstance(model, type), "the model must be an instance"
assert is_call(inputs()) and (is_call(others) or all(map(is_call, others))), "a call is (args, kwargs)\""""
_ITS_DYNAMIC_SHAPES = """\
if hasattr(script, "dynamic_shapes"):
    torch.export.export(model, *inputs(), dynamic_shapes=script.dynamic_shapes)"""
_COUNTING_COMPILES = """\
from torch._dynamo.utils import counters
for name, (args, kwargs) in calls_to_check():
    counters.clear()
    tokens = len(program(*args, **kwargs)["logits"])
graphs = counters["stats"]["unique_graphs"]
assert graphs < tokens - 1, f"{graphs} graphs were compiled for {tokens} tokens\""""
SEEDER = "seed_everything"
_IMPORT = re.compile(r"import \w+$|from [\w.]+ import ")


def _uses_example(lines: list[str]) -> bool:
    return any(re.search(r"\b(kw)?args\b", line) for line in lines)


@dataclass
class CheckWriter:
    code: ModelCode
    plan: CheckPlan
    traits: Traits
    scenario: Scenario
    input_gradients: bool = False
    # The tensors that `forward` changes in place.
    written: list[str] = field(default_factory=list)
    # Whether a model without weights was captured with fake tensors, and on which device.
    fake_device: str | None = None

    @property
    def train(self) -> bool:
        return self.scenario is Scenario.TRAIN

    def text(self) -> str:
        code, compares = self.code, self.plan.depth in (Depth.COMPARE, Depth.VARY)
        blocks = [self._reproduce()]
        if compares:
            blocks = [self._comparer(), *blocks]
        if "results_of" in blocks[-1]:
            blocks = [self._results_of(), *blocks]
        if "calls_to_check" in "".join(blocks):
            blocks = [self._calls_to_check(), *blocks]
        blocks = [*code.definitions, *blocks]
        if self._prepares:
            blocks = [self._prepared(), *blocks]
        if "values_in(" in "".join(blocks):
            blocks = [values_in(self.plan.leaf_types, code.generators, self.traits.flat_outputs), *blocks]
        if f"{SEEDER}(" in "".join(blocks):
            blocks = [seed_everything(code.generators), *blocks]
        return "\n\n\n".join(blocks)

    @property
    def _seeder(self) -> str:
        return SEEDER if self.code.generators else "torch.manual_seed"

    @property
    def _prepares(self) -> bool:
        return bool(self.code.conversion or self.input_gradients)

    @property
    def _facts(self) -> facts.Facts | None:
        return facts.behind(self.plan.mismatch, self._tensors_of_state()) if self.plan.mismatch else None

    @property
    def _state(self) -> str | None:
        """The buffer or parameter that differs, or that an output shares its memory with."""
        mismatch = self.plan.mismatch
        subject = mismatch and (mismatch.captured if mismatch.kind == "memory" else mismatch.path)
        found = subject and re.fullmatch(r"(?:buffer|parameter) (\S+)", subject)
        return re.sub(r"#\d+", "", found[1]) if found else None

    @property
    def _needs_owner(self) -> bool:
        reads_it = self._facts is not None and "owner" in "".join(self._facts.lines)
        return reads_it or (self.code.roots is None and (self.train or self._state is not None))

    def _tensors_of_state(self) -> list[str]:
        if self._state and self.code.roots is None:
            return [f"state[{quoted(self._state)}]"]
        roots = self.code.roots if self._state else None
        return [f"[*{root}.buffers(), *{root}.parameters()]" for root in roots or ()]

    def _call(self, written: Written) -> Written:
        return written.through("prepared") if self._prepares else written

    def _prepared(self) -> str:
        changes = [f"tensor.data = tensor.data{self.code.conversion}"] * bool(self.code.conversion)
        changes += ["tensor.requires_grad_(tensor.is_floating_point())"] * self.input_gradients
        loop = ["for tensor in filter(torch.is_tensor, values_in(call)):", *(f"    {line}" for line in changes)]
        return function("prepared(call)", [*loop, "return call"])

    def _calls_to_check(self) -> str:
        known, lines = self.code.calls.trials, []
        named = [(trial.name, known[trial.seed]) for trial in self.plan.trials or () if trial.seed in known]
        for name, written in named or [("example", self.code.calls.example)]:
            call = self._call(written)
            lines += [*call.statements(self._seeder), f"yield {quoted(name)}, {call.expression}"]
        if self.plan.trials and (last := self.plan.trials[-1]).seed not in known:
            lines.append(f"# The call {quoted(last.name)} could not be written, so a fault on it will not show.")
        return function("calls_to_check()", lines)

    def _results_of(self) -> str:
        path = self.plan.mismatch.path if self.plan.mismatch else ""
        body, kept = ["output = function(*args, **kwargs)"], ["output"]
        kept += ["args", "kwargs"] * path.startswith(("args", "kwargs"))
        if self._state and self.code.roots is None:
            body.append('holder = function if hasattr(function, "state_dict") else owner')
            body.append("state = {**dict(owner.named_buffers()), **owner.state_dict(), **holder.state_dict()}")
        kept += self._tensors_of_state()
        shown = self._facts
        if self.train and (shown is None or shown.after_backward):
            body += self._gradients(as_zeros=shown is None)
            kept.append("gradients")
        if shown:
            body += shown.lines
        elif (
            self.plan.mismatch
            and re.fullmatch(r"-?\d{8,}", self.plan.mismatch.eager)
            and not self.plan.mismatch.allowed
        ):
            # assert_close would compare integers as float32.
            wide = 'torch.as_tensor(item).to("cpu", torch.float64, copy=True)'
            body.append(f"results[name] = [{wide} for item in values_in([{', '.join(kept)}])]")
        elif kept == ["output"] and self.plan.depth is Depth.COMPARE and self.code.generates:
            body.append('results[name] = output["logits"]')
        elif kept == ["output"] and self.plan.depth is Depth.COMPARE and not self.plan.leaf_types and not self._flat:
            body.append("results[name] = output.clone()")
        else:
            copied = (
                "torch.as_tensor(item).cpu().clone()"
                if self._flat
                else "item.clone() if torch.is_tensor(item) else item"
            )
            found = f"values_in({kept[0]})" if len(kept) == 1 else f"values_in([{', '.join(kept)}])"
            body += [f"values = {found}", f"results[name] = [{copied} for item in values]"]
        loop = ["for seed, (name, (args, kwargs)) in enumerate(calls):", f"    {self._seeder}(seed)"]
        imports = [line for line in body if _IMPORT.match(line)]
        loop = [*imports, *loop]
        body = [line for line in body if line not in imports]
        signature = "results_of(function, calls, owner)" if self._needs_owner else "results_of(function, calls)"
        return function(
            signature,
            [
                "results = {}",
                *(shown.at_first if shown else ()),
                *loop,
                *(f"    {line}" for line in body),
                "return results",
            ],
        )

    @property
    def _flat(self) -> bool:
        return self.traits.flat_outputs

    def _gradients(self, *, as_zeros: bool) -> list[str]:
        sources = ["*owner.parameters()"] * (self.code.roots is None)
        zeros = "torch.zeros_like(item) if item.grad is None else " * as_zeros
        loose, place, alone = self.code.loose_weights, self.plan.loss, []
        if place is not None and self.plan.trials:
            alone = [f"outputs = [outputs[{place}]] if name == {quoted(self.plan.trials[-1].name)} else outputs"]
        if self.code.roots is None:
            loose = [re.sub(r"(?<![\w.])model\b", "owner", name, count=1) for name in loose]
        sources = [*sources, *loose, *["*values_in((args, kwargs))"] * self.input_gradients]
        return [
            f'sources = [item for item in [{", ".join(sources)}] if getattr(item, "requires_grad", False)]',
            'outputs = [item.flatten() for item in values_in(output) if getattr(item, "requires_grad", False)]',
            *alone,
            "loss = sum((item * torch.arange(len(item), device=item.device).cos()).sum() for item in outputs)",
            "for item in sources:",
            "    item.grad = None",
            "loss.backward()",
            f"gradients = [{zeros}item.grad for item in sources]",
        ]

    def _comparer(self) -> str:
        if self.plan.depth is Depth.VARY:
            test = "any(not torch.equal(*pair) for pair in zip(first, second) if torch.is_tensor(pair[0]))"
            return function(f"{COMPARER}(first, second)", [f'assert {test}, "two seeds gave one result"'])
        if (shown := self._facts) and shown.complaint:
            test = f"assert actual[name] <= eager[name], f{quoted(f'{{name}}: {shown.complaint}')}"
            return function(f"{COMPARER}(actual, eager)", ["for name in eager:", f"    {test}"])
        options = f"rtol={self.plan.rtol:g}, atol={self.plan.atol:g}, equal_nan=True"
        options += ", check_dtype=False" * bool(self._flat and self.plan.leaf_types & {"int", "float"})
        compared = "actual, eager"
        if self.plan.trials and (last := self.plan.trials[-1]).edge:
            # The tolerance is for this call's sizes.
            compared = f"actual[{quoted(last.name)}], eager[{quoted(last.name)}]"
        return function(f"{COMPARER}(actual, eager)", [f"torch.testing.assert_close({compared}, {options})"])

    def _reproduce(self) -> str:
        code, plan, target = self.code, self.plan, self.code.target
        example = self._call(code.calls.example)
        opening = [*example.statements(self._seeder), f"args, kwargs = {example.expression}"]
        opening = [line for line in opening if line != "args, kwargs = (args, kwargs)"]
        mode = [] if self.train else ["torch.set_grad_enabled(False)"]
        if plan.depth is Depth.EAGER and self.train and not plan.loading:
            calling = f"results_of({target}, calls_to_check(){f', {target}' * self._needs_owner})"
            return function("reproduce()", [calling])
        if plan.depth is Depth.EAGER:
            return function(
                "reproduce()", [*self._loading(), *opening, *mode, f"{code.eagerly(target)}(*args, **kwargs)"]
            )
        capture = [*code.capture.lines, *(code.capture.to_reload if plan.reloads else ())]
        if plan.depth is Depth.CAPTURE:
            capture += [*code.capture.to_run, "program(*args, **kwargs)"] * self.traits.just_in_time
            if plan.uncaptured:
                counting = ["from torch._dynamo.utils import counters", "counters.clear()"]
                capture = [*counting, *capture, 'assert counters["stats"]["unique_graphs"], "nothing was captured"']
            opening = opening if _uses_example(capture) else []
            return function("reproduce()", [*opening, *mode, *self._with_fake_tensors(capture)])
        if self.written and not self.traits.just_in_time:
            saving = f"saved = [(tensor, tensor.clone()) for tensor in [{', '.join(self.written)}]]"
            restoring = ["for tensor, values in saved:", "    tensor.data.copy_(values)"]
            capture = ["# Capturing runs the model, so what that writes to is put back.", saving, *capture, *restoring]
        if not self._single and not _uses_example(capture):
            opening = []
        elif plan.depth is Depth.COMPARE and target != "model" and code.calls.example in code.calls.trials.values():
            # Recording a submodule's inputs once more would run it once more than eager's.
            opening = ["import copy", "args, kwargs = copy.deepcopy(calls[0][1])"]
        body = [*self._eager(), *opening, *mode, *capture, *code.capture.to_run, *self._running()]
        return function("reproduce()", body)

    @property
    def _single(self) -> bool:
        return self.plan.depth is Depth.RUN and not self.plan.trials and not self.train

    def _loading(self) -> list[str]:
        """What a cell asks of a script before it calls the model."""
        if self.plan.loading is None:
            return []
        lines = ['others = getattr(script, "other_inputs", None)', "others = list((others and others()) or ())"]
        if self.plan.loading == ScriptError.__name__:
            lines += _WHAT_A_SCRIPT_OFFERS.splitlines()
            lines += _ITS_DYNAMIC_SHAPES.splitlines() * (self.scenario is Scenario.DYNAMIC)
        return lines

    def _with_fake_tensors(self, capture: list[str]) -> list[str]:
        if self.fake_device is None:
            return capture
        return [
            "from torch._subclasses.fake_tensor import FakeTensorMode",
            "with FakeTensorMode(allow_non_fake_inputs=True):",
            f'    model.to_empty(device="{self.fake_device}")',
            "    for name, value in kwargs.items():",
            "        if torch.is_tensor(value):",
            f'            kwargs[name] = torch.empty(value.shape, dtype=value.dtype, device="{self.fake_device}")',
            textwrap.indent("\n".join(capture), "    "),
        ]

    def _eager(self) -> list[str]:
        if self.plan.depth is not Depth.COMPARE:
            return []
        target, settings = self.code.target, ["torch.no_grad()"] * (not self.train)
        eagerly = self.code.eagerly
        *imports, uncompiled = without_compiling() if self.plan.is_compiled else [""]
        settings += [uncompiled] * bool(uncompiled)
        mode = [f"with {', '.join(settings)}:"] * bool(settings)
        # Every input is made first, as a cell makes them, so that no call can change a later one's.
        calls = "calls = list(calls_to_check())"
        if self.code.runs_again:
            before, after = [calls], ["load_script()  # The capture gets a model that eager has not touched.", calls]
            running = f"expected = results_of({eagerly(target)}, calls{f', {target}' * self._needs_owner})"
        else:
            before, after = ["import copy", calls, f"eager = copy.deepcopy({target})"], []
            running = f"expected = results_of({eagerly('eager')}, copy.deepcopy(calls){', eager' * self._needs_owner})"
            if variables := self.code.variables:
                setting = "for place, value in zip(variables, {}):\n    setattr(*place, value)"
                before[2:] = [
                    bracketed("variables = [", (f"({holder}, {quoted(name)})" for holder, name in variables), "]"),
                    "originals = [getattr(*place) for place in variables]",
                    f"eager, copies = copy.deepcopy(({target}, originals))",
                    setting.format("copies"),
                ]
                after = [setting.format("originals")]
        return [*imports, *before, *mode, "    " * len(mode) + running, *after]

    def _running(self) -> list[str]:
        plan = self.plan
        calls = "calls" if plan.depth is Depth.COMPARE else "calls_to_check()"
        results = f"results_of(program, {calls}{f', {self.code.target}' * self._needs_owner})"
        if plan.depth is Depth.COMPARE:
            return [f"{COMPARER}({results}, expected)"]
        if plan.depth is Depth.VARY:
            return [f"{COMPARER}(*{results}.values())"]
        if plan.compiles_each_token:
            return _COUNTING_COMPILES.splitlines()
        if self._single:
            return ["program(*args, **kwargs)"]
        if self.train and not plan.recompiles:
            return [results]
        loop = ["for name, (args, kwargs) in calls_to_check():", "    print(name, flush=True)"]
        if plan.depth is Depth.SURVIVE:
            trying = ["    try:", "        program(*args, **kwargs)"]
            return [*loop, *trying, "    except Exception as error:", '        print("  raises", repr(error))']
        if plan.recompiles and plan.trials:
            loop.append(f"    torch._dynamo.config.error_on_recompile = name == {quoted(plan.trials[-1].name)}")
        return [*loop, "    program(*args, **kwargs)"]


def function(signature: str, lines: list[str]) -> str:
    """Imports go to the top of the body."""
    imports = sorted({line for line in lines if _IMPORT.match(line)}, key=lambda line: (line.startswith("from"), line))
    body = [line for line in lines if line not in imports]
    text = "\n".join([*imports, *[""] * bool(imports), *body])
    return f"def {signature}:\n" + textwrap.indent(re.sub(r"\n\s*\n", "\n\n", text).strip(), "    ")


def seed_everything(generators: Collection[str]) -> str:
    seeding = {"random": "random.seed(seed)", "numpy": "numpy.random.seed(seed)"}
    lines = [*(f"import {name}" for name in generators), *(seeding[name] for name in generators)]
    return function(f"{SEEDER}(seed)", [*lines, "torch.manual_seed(seed)"])


def values_in(leaf_types: Collection[str], packages: Collection[str], in_order: bool) -> str:
    lines = []
    if "nested tensor" in leaf_types:
        lines += ["if torch.is_tensor(item) and item.is_nested:", "    return list(item.unbind())"]
    if "str" in leaf_types and not in_order:
        lines += ["if isinstance(item, str):", "    return list(item.encode())"]
    if "numpy" in packages:
        lines += ['if type(item).__module__ == "numpy":', "    return [torch.tensor(item)]"]
    keys = "item" if in_order else "sorted(item, key=str)"
    lines += [
        "if isinstance(item, (torch.Tensor, int, float)):",
        "    return [item]",
        "if isinstance(item, (tuple, list)):",
        "    return [value for part in item for value in values_in(part)]",
        "if isinstance(item, Mapping):",
        f"    return values_in([item[key] for key in {keys}])",
        'attributes = {} if callable(item) else getattr(item, "__dict__", {})',
        "return [value for value in values_in(attributes) if torch.is_tensor(value)]",
    ]
    return function("values_in(item)", ["from collections.abc import Mapping", *lines])
