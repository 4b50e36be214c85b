"""Borrows `model`, `inputs()` and `other_inputs()` from a script, by running it with nothing captured."""

# This file runs in the model's folder, and a repro carries it, so it imports nothing of canitrace's.
# mypy: allow-untyped-defs, allow-untyped-calls
import contextlib
import copy
import functools
import importlib
import inspect
import re
import sys
import types
from pathlib import Path
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_flatten, tree_unflatten

SCRIPT = "script.py"
MOST_CALLS = 20

FOLDER = str(Path(__file__).resolve().parent)
CAPTURES = {
    "torch": ["compile"],
    "torch.jit": ["trace", "script"],
    "torch.fx": ["symbolic_trace"],
    "torch.export": ["export", "export_for_training"],
    "torch._export": ["capture_pre_autograd_graph", "aot_compile"],
    "torch.onnx": ["export", "dynamo_export"],
    "transformers.utils.fx": ["symbolic_trace"],
}
# Each is given a program or its file, and gives one that is as good.
STEPS = {
    "torch.jit": ["save", "load", "freeze", "optimize_for_inference"],
    "torch.export": ["save", "load", "unflatten"],
    "torch._export": ["aot_load"],
    "torch._inductor": ["aoti_compile_and_package", "aoti_load_package"],
}


class NothingToLendError(Exception):
    pass


class Enough(BaseException):
    pass


def copied(value):
    tensors = tree_flatten(value)[0]
    if isinstance(value, torch.nn.Module):
        tensors = [item for module in value.modules() for item in vars(module).values()]
    # `deepcopy` refuses a tensor that was computed from a parameter.
    memo = {id(item): item.detach().clone() for item in tensors if torch.is_tensor(item) and not item.is_leaf}
    with contextlib.suppress(Exception), torch.inference_mode(False):
        return copy.deepcopy(value, memo)
    return value


def script_line():
    frames = [it for it in inspect.stack(0) if it.filename.startswith(FOLDER) and it.filename != __file__]
    if not frames:
        return "a library's line"
    file = frames[0].filename.removeprefix(f"{FOLDER}/")
    return f"line {frames[0].lineno}" + f" of {file}" * (file != SCRIPT)


class Borrower:
    def __init__(self, source):
        self.is_running = True
        self.may_capture = bool(re.search(rb"compile|export|trace|jit|onnx|dynamo|autograd_graph", source))
        # By the id of what is called or captured.
        self.seen = {}
        self.captured, self.under_way, self.classes = [], [], []
        # The ids of functions that are steps of training, and so no model.
        self.training_steps = set()

    def entry(self, target):
        blank = types.SimpleNamespace(target=target, model=None, calls=[], earlier=[], how="", line="")
        return self.seen.setdefault(id(target), blank)

    def note(self, target, args, kwargs):
        entry = self.entry(target)
        if len(entry.calls) >= MOST_CALLS and (entry.how or not self.may_capture):
            raise Enough
        if not entry.calls:
            entry.model, entry.line = copied(target), script_line()
        if len(entry.calls) < MOST_CALLS:
            entry.calls.append(copied((tuple(args), kwargs)))

    def calling(self, function, target=None):
        """With no target, it is a method of the module that is to be noted."""

        @functools.wraps(function)
        def call(*args, **kwargs):
            if not self.is_running:
                return function(*args, **kwargs)
            thing, rest = (args[0], args[1:]) if target is None else (target, args)
            is_captured = id(thing) in self.seen and self.seen[id(thing)].how and not self.inside(thing)
            if is_captured or not any(isinstance(it, torch.nn.Module) for it in self.under_way):
                self.note(thing, rest, kwargs)
            self.under_way.append(thing)
            try:
                return function(*args, **kwargs)
            finally:
                self.under_way.pop()

        return call

    def training(self, backward):
        @functools.wraps(backward)
        def call(*args, **kwargs):
            self.note_training()
            return backward(*args, **kwargs)

        return call

    def note_training(self, *_):
        self.training_steps.update(id(it) for it in self.under_way if not isinstance(it, torch.nn.Module))

    def inside(self, thing):
        return any(thing is other for other in self.under_way)

    def take(self, name, target, example=None):
        entry = self.entry(target)
        if not entry.how:
            entry.earlier, entry.calls, entry.how = entry.calls, [], f"{name} at {script_line()}"
            self.captured.append(entry)
        if example:
            self.note(target, *example)

    def capturing(self, name, function):
        def capture(*args, **kwargs):
            importer = next(it for it in inspect.stack(0) if it.function == "<module>")
            if not self.is_running or not importer.filename.startswith(FOLDER):
                return function(*args, **kwargs)
            if not args and name == "torch.compile" and "model" not in kwargs:
                return capture
            (_, target), *rest = inspect.signature(function).bind(*args, **kwargs).arguments.items()
            if isinstance(target, (type, mock.Mock)):
                return target
            return self.stand_in(name, target, dict(rest))

        return capture

    def stand_in(self, name, target, options):
        is_forward = getattr(target, "__name__", "") in ("forward", "_call_impl", "__call__")
        owner = getattr(target, "__self__", None) if is_forward else None
        args = options.get("args", options.get("example_inputs", options.get("model_args")))
        args = () if args is None else args if isinstance(args, (tuple, list)) else (args,)
        kwargs = options.get("kwargs") or options.get("example_kwarg_inputs") or {}
        if name == "torch.onnx.export" and args and type(args[-1]) is dict and not options.get("dynamo"):
            args, kwargs = args[:-1], args[-1]
        if is_forward and owner is None:
            # A decorated method, whose module is yet to be made.
            how = f"{name} at {script_line()}"
            self.classes.append((target, how))
            return target
        model = target if owner is None else owner
        self.take(name, model, (args, kwargs) if args or kwargs else None)
        if owner is not None:
            program = types.MethodType(self.calling(target.__func__), owner)
        else:
            program = target if isinstance(target, torch.nn.Module) else self.calling(target, target)
        if name == "torch.compile" or (name == "torch.jit.script" and program is not target):
            return program
        # It bears whatever the script does to a program, and its calls go to the model.
        self.program = mock.MagicMock(side_effect=program, parameters=getattr(model, "parameters", list))
        self.program.forward, self.example = self.program, ((tuple(args), kwargs), options)
        for method in ("module", "run_decompositions", "eval", "train", "to", "cpu"):
            getattr(self.program, method).return_value = self.program
        return self.program

    def session(self, *_, **__):
        program, (example, options) = self.program, self.example
        leaves, shape = tree_flatten(example)
        places = [index for index, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        names = options.get("input_names") or [f"input{index}" for index in range(len(places))]

        def run(output_names, input_feed, *_, **__):
            fed = {at: torch.as_tensor(input_feed[name]) for at, name in zip(places, names) if name in input_feed}
            args, kwargs = tree_unflatten([fed.get(at, leaf) for at, leaf in enumerate(leaves)], shape)
            outputs = [item for item in tree_flatten(program(*args, **kwargs))[0] if item is not None]
            arrays = [torch.as_tensor(item).detach().numpy() for item in outputs]
            by_name = dict(zip(options.get("output_names") or (), arrays))
            return [by_name[name] for name in output_names] if output_names and by_name else arrays

        return mock.MagicMock(run=run, get_inputs=lambda: [types.SimpleNamespace(name=name) for name in names])

    def patches(self, source):
        yield torch.nn.Module, "__call__", self.calling(torch.nn.Module.__call__)
        yield torch.autograd, "backward", self.training(torch.autograd.backward)
        yield torch.nn.Module, "compile", lambda module, *_, **__: self.take("Module.compile", module)
        yield torch.fx.Tracer, "trace", lambda _, root, *__, **___: self.stand_in("Tracer.trace", root, {})
        for package, names in [*CAPTURES.items(), *STEPS.items(), ("onnxruntime", []), ("onnx", [])]:
            if package.startswith("torch") or package.encode() in source:
                try:
                    module = importlib.import_module(package)
                except ImportError:
                    continue
                yield from self.patches_of(package, module, names)

    def patches_of(self, package, module, names):
        for name in names:
            if name in STEPS.get(package, ()):
                real = getattr(module, name, None)
                yield (
                    module,
                    name,
                    lambda *args, real=real, **kwargs: vars(self).get("program") or real(*args, **kwargs),
                )
            else:
                # So that a model can be borrowed on a release that has lost the script's own function.
                lost = lambda model, args=None, kwargs=None, *_, **options: None  # noqa: E731
                yield module, name, self.capturing(f"{package}.{name}", getattr(module, name, lost))
        if package == "transformers.utils.fx":
            yield module.HFTracer, "trace", lambda _, root, *__, **kwargs: self.hf_trace(root, kwargs)
        elif package == "onnxruntime":
            yield module, "InferenceSession", self.session
        elif package == "onnx":
            yield from ((module, name, mock.MagicMock()) for name in ("load", "save", "checker"))

    def hf_trace(self, root, options):
        given = {**(options.get("concrete_args") or {}), **(options.get("dummy_inputs") or {})}
        return self.stand_in("HFTracer.trace", root, {"kwargs": {k: v for k, v in given.items() if v is not None}})

    def choice(self):
        for entry in list(self.seen.values()):
            for function, how in self.classes:
                if not entry.how and getattr(type(entry.target), "forward", None) is function:
                    entry.how = how
                    self.captured.append(entry)
        called = [it for it in self.captured if (it.calls or it.earlier) and id(it.target) not in self.training_steps]
        unlent.extend(entry.how for entry in called[1:])
        if called:
            entry = called[0]
            return entry.model, entry.calls or entry.earlier, f"the model of {entry.how}, with its call at {entry.line}"
        modules = [entry for entry in self.seen.values() if entry.calls and isinstance(entry.target, torch.nn.Module)]
        if not modules:
            raise NothingToLendError("the script calls no module and no captured function, so it has no model to check")
        entry = max(modules, key=lambda entry: sum(item.numel() for item in entry.target.parameters()))
        return entry.model, entry.calls, f"the {type(entry.target).__name__} that is called at {entry.line}"


def borrow():
    global error
    path = Path(FOLDER, SCRIPT)
    source = path.read_bytes()
    others = (file for file in Path(FOLDER).rglob("*.py") if file != Path(__file__) and not file.is_symlink())
    borrower = Borrower(b"".join(file.read_bytes() for file in others))
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, sys.argv = str(path), [str(path)]
    with contextlib.ExitStack() as stack:
        for owner, name, replacement in list(borrower.patches(source)):
            stack.enter_context(mock.patch.object(owner, name, replacement, create=True))
        stack.callback(register_optimizer_step_pre_hook(borrower.note_training).remove)
        try:
            exec(compile(source, str(path), "exec"), vars(main))
        except (Enough, SystemExit) as stop:
            if getattr(stop, "code", None) and not borrower.seen:
                error = stop
                raise
        except Exception as raised:
            # After a capture, the script may well want more of its program than we gave it.
            if not any(entry.calls or entry.earlier for entry in borrower.captured):
                error = raised
                raise
    borrower.is_running = False
    return borrower.choice()


def is_same(first, second):
    pairs = [tree_flatten(call) for call in (first, second)]
    return pairs[0][1] == pairs[1][1] and all(map(is_same_leaf, pairs[0][0], pairs[1][0]))


def is_same_leaf(first, second):
    if not torch.is_tensor(first) or not torch.is_tensor(second):
        return isinstance(first, (int, float, str, type(None))) and type(first) is type(second) and first == second
    is_plain = type(first) is type(second) is torch.Tensor and first.layout == second.layout == torch.strided
    is_plain = is_plain and not (first.is_nested or second.is_nested or vars(first) or vars(second))
    return is_plain and (first.dtype, first.stride()) == (second.dtype, second.stride()) and first.equal(second)


error: object = None
unlent: list[str] = []
# The first `__main__` must outlive its place in `sys.modules`.
first_main = sys.modules.get("__main__")
model, calls, taken = borrow()
calls = [call for index, call in enumerate(calls) if not any(is_same(call, other) for other in calls[:index])]
if isinstance(model, torch.nn.Module) and hasattr(vars(model).get("forward"), "__wrapped__"):
    del model.forward


def inputs():
    return copied(calls[0])


def other_inputs():
    return [copied(call) for call in calls[1:]]
