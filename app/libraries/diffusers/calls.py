"""Writes a diffusers model's inputs, by the names of its forward's arguments and the fields of its config."""

import re
from typing import Any

from canitrace.app.errors import BadInputError
from canitrace.app.libraries.base import Facts
from canitrace.app.libraries.diffusers.special_cases import FRACTION, PADDED, STEPS, special_case

# `{}` is the number of channels. Then the height and width of the example, and of the second call.
_LAYOUTS = {
    "image": ("batch, {}, height, width", (16, 24, 24, 8)),
    "video": ("batch, {}, {frames}, height, width", (8, 16, 16, 24)),
    "frames": ("batch, {frames}, {}, height, width", (8, 16, 16, 24)),
    "tokens": ("batch, height * width, {}", (4, 6, 8, 5)),
    "series": ("batch, {}, height * width", (4, 8, 8, 6)),
}
# An autoencoder halves its input many times.
_PIXELS = {"image": (32, 64, 64, 96), "video": (32, 48, 48, 32), "series": (64, 128, 128, 128)}
_CHANNELS = (
    "in_channels",
    "in_visual_dim",
    "io_channels",
    "input_channels",
    "audio_channels",
    "num_channels",
    "latent_dim",
)
_TEXT_WIDTHS = (
    *("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim", "cap_feat_dim"),
    *("context_in_dim", "in_text_dim", "text_in_dim", "dit_text_dim", "cond_token_dim", "cross_attention_input_dim"),
    *("encoder_hidden_size", "cross_attention_dim", "condition_dim"),
)
_POOLED_WIDTHS = ("in_text_dim2", "pooled_projection_dim")
# These are left out unless forward must have them.
_ON_DEMAND = {
    **dict.fromkeys(("timestep_r", "r_timestep"), STEPS),
    **dict.fromkeys(("original_size", "target_size", "crop_coords"), "torch.randint(1, 1000, (batch, 2)).float()"),
    "fps": "torch.randint(8, 30, (batch,))",
    "added_time_ids": "torch.rand(batch, 3)",
}
_MASKS = ("encoder_attention_mask", "encoder_hidden_states_mask", "encoder_mask")


def calls(name: str, facts: Facts, config: dict[str, Any]) -> str:
    case = special_case(name)
    layout = case.layout or _layout(name, facts["takes"])
    found = _by_name(name, layout, facts["takes"], config) | _switched_on(config)
    found |= {key: _ON_DEMAND[key] for key in facts["needs"] if key in _ON_DEMAND}
    found |= case.inputs
    arguments = {key: found[key] for key in facts["takes"] if found.get(key)}
    if missing := [key for key in facts["needs"] if key not in arguments]:
        raise BadInputError(f"canitrace cannot make {', '.join(missing)} for this {name}. Write a script for it.")
    sizes = case.sizes or (_PIXELS[layout] if _is_autoencoder(name) else _halvable(_LAYOUTS[layout][1], config))
    lines = "".join(f'        "{key}": {value},\n' for key, value in arguments.items())
    example, other = case.batches
    return f"""\
def call(batch, height, width, tokens):
    return (), {{
{lines}    }}


def inputs():
    return call({example}, {sizes[0]}, {sizes[1]}, 7)


def other_inputs():
    return call({other}, {sizes[2]}, {sizes[3]}, 10)"""


def _halvable(sizes: tuple[int, ...], config: dict[str, Any]) -> tuple[int, ...]:
    """The usual sizes suit a UNet of four stages."""
    stages = config.get("block_out_channels")
    more = min(max(len(stages) - 4, 0), 4) if isinstance(stages, list) else 0
    return tuple(size << more for size in sizes)


def _is_autoencoder(name: str) -> bool:
    return re.search("Autoencoder|VAE|Vae|VQ", name) is not None


def _layout(name: str, takes: list[str]) -> str:
    if "img_ids" in takes or "img_shapes" in takes:
        return "tokens"
    if re.search("1D|Audio|Oobleck|Vocoder", name):
        return "series"
    return "video" if re.search("3D|Video|Motion|Upsampler", name) else "image"


def _field(config: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((f"config.{key}" for key in keys if config.get(key)), None)


def _by_name(name: str, layout: str, takes: list[str], config: dict[str, Any]) -> dict[str, str | None]:
    text, pooled = _field(config, _TEXT_WIDTHS), _field(config, _POOLED_WIDTHS)
    case = special_case(name)
    channels = case.channels or _field(config, _CHANNELS)
    main = channels and f"torch.randn({_LAYOUTS[layout][0].format(channels, frames=case.frames)})"
    axes = f"len({_field(config, ('axes_dims_rope',)) or 'range(3)'})"
    # A ControlNet that has an encoder of its own takes pixels, and any other takes latents.
    scale = "2 ** (len(config.conditioning_embedding_out_channels) - 1)"
    pixels = f"torch.rand(batch, config.conditioning_channels, *[side * {scale} for side in (height, width)])"
    control = pixels if config.get("conditioning_embedding_out_channels") else main
    many = case.wraps is not None
    return {
        **dict.fromkeys(takes[:1], main),
        **dict.fromkeys(_MASKS, text and PADDED),
        # A model of packed tokens multiplies it by 1,000 itself.
        "timestep": FRACTION if layout == "tokens" else STEPS,
        "encoder_hidden_states": text and f"torch.randn(batch, tokens, {text})",
        "pooled_projections": pooled and f"torch.randn(batch, {pooled})",
        "img_ids": f"torch.randint(16, (height * width, {axes})).float()",
        "txt_ids": f"torch.zeros(tokens, {axes})",
        "img_shapes": "[[(1, height, width)]] * batch",
        "controlnet_cond": f"[{control} for _ in range(2)]" if many else control,
        "conditioning_scale": "[1.0, 0.5]" if many else None,
        "return_dict": "False" if many else None,
    }


def _switched_on(config: dict[str, Any]) -> dict[str, str | None]:
    """What only some configs of a class ask for."""
    found: dict[str, str | None] = {}
    if config.get("guidance_embeds"):
        found["guidance"] = FRACTION
    if classes := _field(config, ("num_class_embeds",)):
        found["class_labels"] = f"torch.randint({classes}, (batch,))"
    if config.get("time_cond_proj_dim"):
        found["timestep_cond"] = "torch.randn(batch, config.time_cond_proj_dim)"
    if config.get("image_dim"):
        found["encoder_hidden_states_image"] = "torch.randn(batch, 9, config.image_dim)"
    if config.get("addition_embed_type") == "text_time":
        pooled = "config.projection_class_embeddings_input_dim - 6 * config.addition_time_embed_dim"
        found["added_cond_kwargs"] = (
            f'{{\n            "text_embeds": torch.randn(batch, {pooled}),\n'
            '            "time_ids": torch.randint(1, 1000, (batch, 6)).float(),\n        }'
        )
    return found
