"""The parts that the libraries' scripts have in common. They run on Python 3.9 and torch 2.1."""

import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.libraries.base import Repository

_WIDTH = 120
_DEEPEST = 20

TWIN = '''\
def twin():
    """Shares the model's weights. Trial runs are made on it, so that the model's own first call is still to come."""
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})'''

ENLIVEN = '''\
@torch.no_grad()
def enliven(*args, **kwargs):
    """Under fresh weights, whole branches are zero and the output hardly follows the input, so a fault could hide."""
    for name, values in [*model.named_parameters(), *model.named_buffers()]:
        is_weight = isinstance(values, torch.nn.Parameter) or name.endswith(("running_mean", "running_var"))
        if is_weight and values.is_floating_point() and values.numel() and values.min() == values.max():
            is_gate = values.squeeze().dim() < 2 and values.abs().max() < 0.2 and not name.endswith(("bias", "mean"))
            values += 0.1 * torch.randn_like(values) + 0.5 * is_gate

    def scale_output_to_one(layer, args, kwargs, output):
        hooks.pop(layer).remove()
        factor = 2 ** -output.std().log2().round()
        if factor.isfinite() and factor != 1:
            for name, weight in layer.named_parameters():
                weight *= 1 if "bias" in name else factor
            return layer(*args, **kwargs)

    trial, kinds = twin(), (torch.nn.Linear, torch.nn.modules.conv._ConvNd)
    layers = [layer for layer in trial.modules() if isinstance(layer, kinds)]
    hooks = {layer: layer.register_forward_hook(scale_output_to_one, with_kwargs=True) for layer in layers}
    trial(*args, **kwargs)'''

# For a model of images with `channels`, `height`, `width` and `is_fixed`.
IMAGES = """\
def takes(height, width):
    try:
        with torch.no_grad():
            twin()(torch.randn(1, channels, height, width))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


if height > 400:  # So large an image would only take longer.
    height, width = next(((side, side) for side in (256, 288, 252) if takes(side, side)), (height, width))


def inputs():
    return (torch.randn(2, channels, height, width),), {}


def other_inputs():
    less = 0 if is_fixed else next((less for less in (32, 48, 64) if takes(height - less, width - less)), 0)
    return (torch.randn(3, channels, height - less, width - less),), {}"""


def written(about: str, packages: Sequence[str], imports: str, *blocks: str, hub: Sequence[str] = ()) -> str:
    """`about` holds only our words, and names that were checked. The entries of `hub` come from `fetching`."""
    header = ["/// script", f"dependencies = {json.dumps(list(packages))}"]
    header += ["", "[tool.canitrace]", "hub = [", *(f"  {entry}," for entry in hub), "]"] if hub else []
    comment = "".join(f"# {line}".rstrip() + "\n" for line in [*header, "///"])
    docstring = textwrap.fill(f'"""{about}"""', _WIDTH, break_long_words=False, break_on_hyphens=False)
    return f"{comment}{docstring}\n\n{imports}\n\n" + "\n\n\n".join(filter(None, blocks)) + "\n"


def fetching(repository: Repository, weights: bool | str) -> str:
    """`weights` is whether to fetch them, or a pattern for those to fetch."""
    pinned = json.dumps(f"{repository.id}@{repository.commit}")
    return pinned if weights is True else f"{{ id = {pinned}, weights = {json.dumps(weights)} }}"


def require_safetensors(repository: Repository, prefix: str) -> None:
    if not any(name.startswith(prefix) and name.endswith(".safetensors") for name in repository.files):
        lacked = f"{prefix or 'model'}.safetensors"
        raise BadInputError(f"{repository.id} has no {lacked}, and pickles are never read. Leave out the real weights.")


def literal(value: Any, depth: int = 0) -> str:
    """Python for what JSON can hold, on one line and in ASCII."""
    if depth > _DEEPEST:
        raise BadInputError("The model's config is nested too deeply.")
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item, depth + 1)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(literal(item, depth + 1) for item in value) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    is_plain = isinstance(value, str) and '"' not in value and "'" not in value
    return f'"{ascii(value)[1:-1]}"' if is_plain else ascii(value)
