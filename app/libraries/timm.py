"""timm's models, by name or from the hub, at full size."""

import importlib
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.libraries.base import Facts, Repository
from canitrace.app.libraries.scripts import ENLIVEN, IMAGES, TWIN, fetching, literal, require_safetensors, written

_IMPORTS = "import copy\n\nimport timm\nimport torch"
_SIZES = """\
channels, height, width = model.pretrained_cfg["input_size"]
is_fixed = model.pretrained_cfg.get("fixed_input_size", False)"""
_ENLIVENING = "enliven(torch.randn(2, channels, height, width))"
_SMALL_ENOUGH = 30_000_000


def script(name: str, _: Facts) -> str:
    building = f"""\
NAME = {literal(name)}
if NAME not in timm.list_models() + timm.list_models(include_tags=True):
    raise ImportError(f"timm {{timm.__version__}} has no model {{NAME}}")
model = timm.create_model(NAME).eval()
{_SIZES}"""
    about = f"timm's {name}, at full size, with random weights."
    return written(about, ["timm"], _IMPORTS, building, TWIN, IMAGES, ENLIVEN, _ENLIVENING)


def hub_script(repository: Repository) -> str | None:
    config, real = repository.settings("config.json"), repository.real_weights
    if "model_type" in config or not isinstance(config.get("architecture"), str):
        return None
    if not config.keys() & {"pretrained_cfg", "input_size"}:
        return None
    if repository.head:
        raise BadInputError(f"{repository.id} is a timm model, which has no other head.")
    if real:
        require_safetensors(repository, "model")
    source = literal(f"hf-hub:{repository.id}@{repository.commit}")
    building = f"SOURCE = {source}\nmodel = timm.create_model(SOURCE, pretrained={real}).eval()\n{_SIZES}"
    about = f"The timm model {repository.id}, at full size, with {'its real' if real else 'random'} weights."
    blocks = [building, TWIN, IMAGES, *([] if real else [ENLIVEN, _ENLIVENING])]
    return written(about, ["timm"], _IMPORTS, *blocks, hub=[fetching(repository, real and "model.safetensors")])


def list_models() -> dict[str, Facts]:
    """A family is one of timm's modules."""
    timm = importlib.import_module("timm")
    found: dict[str, Facts] = {name: {} for name in timm.list_models()}
    for tagged in timm.list_models(include_tags=True):
        name, _, tag = tagged.partition(".")
        if tag:
            found[name].setdefault("tags", []).append(tag)
    for family in timm.list_modules():
        found[_typical(timm, family)]["suite"] = True
    return found


def _typical(timm: Any, family: str) -> str:
    """The first small one in its file, of those that have been trained and bear its name, if any do."""
    torch = importlib.import_module("torch")
    trained = {name.partition(".")[0] for name in timm.list_pretrained()}
    names = [name for name in timm.list_models(module=family) if not name.startswith("test_")]
    names = [name for name in names if name in trained] or names
    names = [name for name in names if name.startswith(family)] or names
    sizes = {}
    for name in sorted(names, key=lambda name: timm.model_entrypoint(name).__code__.co_firstlineno):
        with torch.device("meta"):
            sizes[name] = sum(weight.numel() for weight in timm.create_model(name).parameters())
        if sizes[name] < _SMALL_ENOUGH:
            break
    return str(min(sizes, key=sizes.__getitem__))
