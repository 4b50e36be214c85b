"""Finds small modules in other people's libraries, for `false_alarms`, which runs this in the environment to measure.

Classes are taken in a fixed, shuffled order. One is built with small numbers for what its constructor requires, and
called with the first usual tensors that it accepts. Those of transformers are recorded, with their real inputs, inside
shrunk architectures. No two that are kept use the same set of operators, or in transformers the same sequence.
"""

import contextlib
import copy
import importlib
import inspect
import io
import itertools
import pkgutil
import re
import signal
import sys
import warnings
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.architecture_results import append, popular, shuffled, source_of
from canitrace.probe.contract import CellRequest, Device, Scenario
from canitrace.probe.models import hf

WANTED = {"torchvision": 65, "timm": 90, "diffusers": 92, "transformers": 70}
PACKAGES = {
    "torchvision": ["torchvision.ops", "torchvision.transforms.v2", "torchvision.models"],
    "timm": ["timm.layers", "timm.loss", "timm.models"],
    "diffusers": ["diffusers.models"],
}
UNUSUAL_ARCHITECTURES = ["reformer", "jetmoe", "yolos", "fnet", "sew-d", "roformer", "xlnet", "mobilevit"]
MOST_OPERATORS, MOST_BYTES, MOST_GUESSES, MOST_FROM_ONE_ARCHITECTURE = 60, 400_000, 150, 8
WIDTH = 32
# By a pattern for the name of a required argument. Any other gets WIDTH.
NUMBERS = {
    r"head_?dim|dim_head": 16,
    r"heads?$|groups|layers|depth|stride|factor|patch|bits": 2,
    r"kernel|output_size|window|degrees": 3,
    r"(^|_)(size|resolution)$(?<!hidden_size)": 4,
    r"dropout|prob|eps|scale|threshold": 0.5,
    r"^(mean|std)$": [0.4, 0.5, 0.6],
    r"ratio|padding|dilation|idx|index": 1,
}
SHAPES = [(2, WIDTH, 6, 6), (2, 6, WIDTH), (2, WIDTH), (2, WIDTH, 6), (2, 4, 4, WIDTH), (2, WIDTH, 3, 4, 4), (2,)]


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.append(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))


@contextlib.contextmanager
def attempt(seconds):
    """Most guesses are wrong, and some would take long."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    with contextlib.suppress(Exception):
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def name_of(item):
    item = type(item) if isinstance(item, torch.nn.Module) else item
    return f"{item.__module__}.{item.__qualname__}"


def offered_by(package):
    """Its module classes, and for torchvision's operators the public functions too."""
    root = importlib.import_module(package)
    found = [item for item in vars(root).values() if inspect.isfunction(item) and package == "torchvision.ops"]
    for module in pkgutil.walk_packages(root.__path__, f"{package}."):
        with attempt(20):
            members = vars(importlib.import_module(module.name)).values()
            found += [item for item in members if inspect.isclass(item) and issubclass(item, torch.nn.Module)]
    return {name_of(item): item for item in found if item.__module__.startswith(package)}


def required(function):
    parameters = inspect.signature(function).parameters.values()
    named = [item for item in parameters if item.kind is item.POSITIONAL_OR_KEYWORD]
    return [item.name for item in named if item.default is item.empty]


def number_for(name):
    return next((value for pattern, value in NUMBERS.items() if re.search(pattern, name)), WIDTH)


def values_for(name, library):
    if re.search("box|rois", name):
        corners = torch.rand(5, 2) * 3
        boxes = torch.cat([corners, corners + 0.5 + torch.rand(5, 2) * 2], 1)
        return [boxes, torch.cat([torch.arange(5.0)[:, None] % 2, boxes], 1)]
    if re.search("scores|idxs", name):
        return [torch.rand(5) if name == "scores" else torch.arange(5) % 2]
    if re.search("size|threshold", name):
        return [number_for(name), (4, 4)]
    images = [torch.rand(2, 3, 16, 16)]
    floats = [torch.randn(shape) for shape in SHAPES]
    if re.search("target|label|ids", name):
        return [torch.tensor([1, 3]), *(item.sigmoid() for item in floats)]
    return images + floats if library == "torchvision" else floats + images


def guessed(library):
    offered = {name: item for package in PACKAGES[library] for name, item in offered_by(package).items()}
    # The general layers first, as the models' own blocks are far more, and more alike.
    for name in sorted(shuffled(offered), key=lambda name: name.split(".")[1] == "models"):
        found = None
        with attempt(1):
            torch.manual_seed(0)
            found = first_call(offered[name], library)
        if found:
            yield found


def first_call(model, library):
    if inspect.isclass(model):
        if "pretrained" in inspect.signature(model).parameters or hasattr(model, "forward_features"):
            return None
        arguments = {name: number_for(name) for name in required(model)}
        with torch.device("meta"):
            if sum(item.nbytes for item in model(**arguments).parameters()) > MOST_BYTES:
                return None
        model = model(**arguments).eval()
    choices = [values_for(name, library) for name in required(getattr(model, "forward", model)) or ["x"]]
    for args in itertools.islice(itertools.product(*choices), MOST_GUESSES):
        with contextlib.suppress(RuntimeError, ValueError, TypeError, IndexError, AssertionError, AttributeError):
            copy.deepcopy(model)(*copy.deepcopy(args))
            return model, args, {}
    return None


def recorded(architecture):
    """The first call of each class inside it."""
    calls = {}

    def note(module, args, kwargs):
        is_plain = all(
            isinstance(item, torch.Tensor | int | float | str | None) for item in tree_leaves((args, kwargs))
        )
        if is_plain and name_of(module).startswith("transformers.") and name_of(module) not in calls:
            calls[name_of(module)] = module, *copy.deepcopy((args, kwargs))

    hf.preload(source_of(architecture), "")
    with attempt(4):
        subject = hf.build(CellRequest(source_of(architecture), "", "export", Scenario.DEFAULT, Device.CPU, 2 << 30))
        call = subject.inputs()
        hooks = [item.register_forward_pre_hook(note, with_kwargs=True) for item in subject.model.modules()]
        subject.model(*call.args, **call.kwargs)
        for hook in hooks:
            hook.remove()
    return [calls[name] for name in shuffled(calls)]


class Corpus:
    def __init__(self, folder):
        self.folder, self.names, self.kinds = folder, set(), set()

    def keep(self, model, args, kwargs):
        name, file = name_of(model), io.BytesIO()
        with attempt(1):
            torch.save((model, args, kwargs), file)
            if name in self.names or file.tell() > MOST_BYTES:
                return False
            model, args, kwargs = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
            with Operators() as operators:
                model(*args, **kwargs)
            kind = (tuple if name.startswith("transformers.") else frozenset)(operators.names)
            if kind in self.kinds or not 0 < len(operators.names) <= MOST_OPERATORS:
                return False
            self.names.add(name)
            self.kinds.add(kind)
            (self.folder / f"{name}.pt").write_bytes(file.getvalue())
            append(self.folder / "found.jsonl", {"name": name, "operators": len(operators.names)})
            return True
        return False

    def kept_from(self, library):
        if library in PACKAGES:
            yield from (found for found in guessed(library) if self.keep(*found))
            return
        for architecture in [*shuffled(popular()), *UNUSUAL_ARCHITECTURES]:
            kept = (found for found in recorded(architecture) if self.keep(*found))
            yield from itertools.islice(kept, MOST_FROM_ONE_ARCHITECTURE)


def main(folder):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    folder.mkdir(parents=True)
    corpus = Corpus(folder)
    for library, wanted in WANTED.items():
        print(f"{library}: {sum(1 for _ in itertools.islice(corpus.kept_from(library), wanted))} modules", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
