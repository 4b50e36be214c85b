"""diffusers' model classes, by name or from the hub: a small copy of a config, and a call that follows from it."""

import importlib
import inspect
import re
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.libraries import catalogue
from canitrace.app.libraries.base import Facts, Repository
from canitrace.app.libraries.diffusers.calls import calls
from canitrace.app.libraries.diffusers.shrinking import shrunk
from canitrace.app.libraries.diffusers.special_cases import NO_CALL, special_case
from canitrace.app.libraries.scripts import ENLIVEN, TWIN, fetching, literal, require_safetensors, written

_WEIGHTS = "diffusion_pytorch_model"
# The part of a pipeline that runs at every step.
_DENOISERS = ("transformer", "unet", "prior", "decoder")
# What diffusers loads in place of a Transformer2DModel that was saved before these had classes of their own.
_SPLIT_OFF = {"ada_norm_zero": "DiTTransformer2DModel", "ada_norm_single": "PixArtTransformer2DModel"}
_FOLDER = re.compile(r"\w{1,100}", re.ASCII)
_LONGEST_DEFAULT = 8
_MOST_CHARACTERS = 20_000


def script(name: str, _: Facts) -> str:
    inner = special_case(name).wraps or name
    defaults = _facts(inner)["config"] | special_case(inner).defaults
    given = special_case(inner).defaults | shrunk(inner, defaults)
    return _with_random_weights(f"diffusers' {name}, made small, with random weights.", name, given)


def hub_script(repository: Repository) -> str | None:
    folder = _part(repository) if "model_index.json" in repository.files else ""
    config = repository.settings(f"{folder}config.json")
    name = config.get("_class_name")
    if ("model_type" in config and "_diffusers_version" not in config) or not isinstance(name, str):
        if folder:
            raise BadInputError(f"The {folder}config.json of {repository.id} names no class of diffusers.")
        return None
    if repository.head and not folder:
        raise BadInputError(f"{repository.id} is a single diffusers model, which has no other part or head.")
    if name == "Transformer2DModel":
        name = _SPLIT_OFF.get(str(config.get("norm_type")), name)
    given = {key: value for key, value in config.items() if not key.startswith("_")}
    if special_case(name).wraps:
        raise BadInputError(f"A {name} is made of other models, and has no config of its own.")
    whole, about = _facts(name)["config"] | given, f"The {name} of {repository.id}"
    if not repository.real_weights:
        if len(literal(given)) > _MOST_CHARACTERS:
            raise BadInputError(f"The {folder}config.json of {repository.id} is over {_MOST_CHARACTERS:,} characters.")
        about += f" at commit {repository.commit}, made small, with random weights."
        return _with_random_weights(about, name, given | shrunk(name, whole))
    require_safetensors(repository, folder + _WEIGHTS)
    # Not the variants beside them, such as .fp16.safetensors.
    is_whole = f"{folder}{_WEIGHTS}.safetensors" in repository.files
    weights = f"{folder}{_WEIGHTS}{'' if is_whole else '-?????-of-?????'}.safetensors"
    building = f"""\
folder = snapshot_download({literal(repository.id)}, revision={literal(repository.commit)}, allow_patterns=[
    {literal(f"{folder}*.json")}, {literal(weights)}
])
model = {name}.from_pretrained(folder, subfolder={literal(folder[:-1] or None)}, use_safetensors=True).float().eval()
config = model.config{special_case(name).setup}"""
    imports = f"import torch\nfrom diffusers import {name}\nfrom huggingface_hub import snapshot_download"
    blocks = [building, calls(name, _facts(name), whole)]
    about += ", at full size, with its real weights."
    return written(about, ["diffusers"], imports, *blocks, hub=[fetching(repository, weights)])


def _part(repository: Repository) -> str:
    """The folder, with its slash, of the pipeline's model that is asked for."""
    index = repository.settings("model_index.json")
    parts = [
        name
        for name, entry in index.items()
        if isinstance(entry, list) and entry[:1] not in ([None], ["transformers"]) and _FOLDER.fullmatch(name)
        if f"{name}/config.json" in repository.files
    ]
    chosen = repository.head or next((name for name in _DENOISERS if name in parts), None)
    if chosen not in parts:
        listing = f"Choose one as the head: {', '.join(parts[:20])}." if parts else "It has no diffusers model at all."
        raise BadInputError(f"The pipeline {repository.id} has no model {chosen or 'unet'!r}. {listing}")
    return f"{chosen}/"


def _facts(name: str) -> Facts:
    """Only a class that canitrace ships gets this far, so its name is safe to write as code."""
    facts = catalogue.models("diffusers").get(name)
    if facts is None:
        raise BadInputError(f"diffusers {catalogue.version('diffusers')} has no model class {name[:100]!r}.")
    if name in NO_CALL:
        raise BadInputError(f"canitrace has no call for {name}: {NO_CALL[name]}. Write a script for it.")
    return facts


def _with_random_weights(about: str, name: str, given: dict[str, Any]) -> str:
    case = special_case(name)
    inner = case.wraps or name
    fields = "".join(f"    {literal(key)}: {literal(value)},\n" for key, value in given.items())
    making = (
        f"{name}([{inner}.from_config(CONFIG) for _ in range({case.copies})])"
        if case.wraps
        else f"{name}.from_config(CONFIG)"
    )
    building = f"""\
CONFIG = {{{fields and chr(10)}{fields}}}
with torch.no_grad():
    model = {making}.eval()
config = {"next(model.children())[0]" if case.wraps else "model"}.config{case.setup}"""
    imports = f"import copy\n\nimport torch\nfrom diffusers import {', '.join(sorted({name, inner}))}"
    call = calls(name, _facts(name), _facts(inner)["config"] | given)
    return written(about, ["diffusers"], imports, building, call, TWIN, ENLIVEN, "enliven(**inputs()[1])")


def list_models() -> dict[str, Facts]:
    """Each class with its default config, the arguments of its forward, and which of those it must have."""
    diffusers = importlib.import_module("diffusers")
    found = {}
    for name in set(dir(diffusers.models)) & set(dir(diffusers)) - {"ModelMixin"}:
        kind = getattr(diffusers, name)
        if diffusers.ModelMixin in getattr(kind, "__mro__", ()):
            fields, arguments = (
                list(inspect.signature(each).parameters.values())[1:] for each in (kind.__init__, kind.forward)
            )
            found[name] = {
                "config": {field.name: field.default for field in fields if _may_matter(field.default)},
                "takes": [argument.name for argument in arguments],
                "needs": [argument.name for argument in arguments if argument.default is argument.empty],
                "suite": name not in NO_CALL,
            }
    return found


def _may_matter(default: object) -> bool:
    """Sizes and switches do."""
    if isinstance(default, list | tuple):
        return len(default) <= _LONGEST_DEFAULT and all(isinstance(each, int) for each in default)
    return isinstance(default, int)
