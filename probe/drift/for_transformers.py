"""What a transformers checkpoint takes to another release: its config, and weights that are converted on loading."""

from __future__ import annotations

import copy
import sys
from typing import Any

from ..contract import ModelKind, ModelSource, Recipe
from ..models.hf.config_parts import parts_of
from ..shortages import raise_if_shortage


def our_settings(model: Any, source: ModelSource, recipe: Recipe | None) -> dict[str, Any]:
    """The numbers in its config that are not the user's: all of an architecture's, and else those that we changed."""
    changed = {step.partition(": ")[0] for step in recipe.steps} if recipe else set()
    is_ours = source.kind is ModelKind.ARCHITECTURE
    return {name: value for name, value in _numbers(model).items() if is_ours or name in changed} if recipe else {}


def _numbers(model: Any) -> dict[str, Any]:
    fields = {part.path + key: value for part in parts_of(model.config) for key, value in part.fields.items()}
    return {
        name: value
        for name, value in fields.items()
        if all(type(item) in (int, float) for item in (value if type(value) in (list, tuple) else [value]))
    }


def other_settings(model: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Shrinking may end elsewhere in another release, as where it moves other special tokens."""
    own = _numbers(model)
    return {name: value for name, value in settings.items() if _listed(own.get(name, value)) != _listed(value)}


def _listed(value: Any) -> Any:
    return list(value) if type(value) is tuple else value


def rebuilt(model: Any, settings: dict[str, Any]) -> Any:
    config = copy.deepcopy(model.config)
    for part in parts_of(config):
        for key in (key for key in part.fields if part.path + key in settings):
            part.set(key, settings[part.path + key])
    return type(model)._from_config(config).float().eval()


def converted(module: Any, state: dict[str, Any], spare: set[str]) -> dict[str, Any] | None:
    """`from_pretrained` renames and joins the weights of an older checkpoint. The `spare` ones may be left over."""
    base = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    done: list[str] = []
    new = dict(state)
    for path, part in module.named_modules():
        prefix = path and f"{path}."
        if not isinstance(part, base) or prefix.startswith(tuple(done)):
            continue
        done.append(prefix)
        theirs = {name[len(prefix) :]: new.pop(name) for name in state if name.startswith(prefix)}
        dtype = {"dtype" if hasattr(part.config, "dtype") else "torch_dtype": part.dtype}
        try:
            loaded, found = type(part).from_pretrained(
                None, config=copy.deepcopy(part.config), state_dict=theirs, output_loading_info=True, **dtype
            )
        except Exception as error:
            raise_if_shortage(error)
            return None
        if (
            found["missing_keys"]
            or found["mismatched_keys"]
            or {prefix + it for it in found["unexpected_keys"]} - spare
        ):
            return None
        new.update({prefix + name: item for name, item in loaded.state_dict().items()})
    return new if done else None
