"""Arguments that hold another model's output, or a second stream of tokens."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

from .audio import samples
from .form import Form, Inputs, Layout
from .text import token_ids

_OBJECTS = 9


def feature_layouts(form: Form) -> list[Layout]:
    if form.takes("latents") or form.required == ["hidden_states"]:
        name = str(form.takes("latents", "hidden_states"))
        widths = dict.fromkeys([*form.entry_widths(), form.value("hidden_size")])
        return [
            partial(_frames, name=name, width=width, width_first=first) for width in widths for first in (True, False)
        ]
    makers = [maker for name, maker in _BY_ARGUMENT.items() if form.takes(name)]
    if maker := _UNDECLARED.get(form.parts[0].model_type):
        makers.append(maker)
    if form.required in (["inputs_embeds"], ["inputs"]):
        makers.append(partial(_frames, name=form.required[0], width=form.value("d_model", "hidden_size")))
    return [partial(_all_of, makers=makers)] if makers else []


def _all_of(form: Form, makers: list[Layout]) -> Inputs:
    return {name: value for maker in makers for name, value in maker(form).items()}


def _frames(form: Form, name: str, width: int, width_first: bool = False) -> Inputs:
    # A single channel is a waveform.
    length = samples(form) if width == 1 else form.length
    return {name: form.normal(form.batch, *((width, length) if width_first else (length, width)))}


def _queries(form: Form) -> Inputs:
    return {
        "query_embeds": form.normal(form.batch, _OBJECTS, form.value("hidden_size")),
        "encoder_hidden_states": form.normal(form.batch, form.length, form.value("encoder_hidden_size")),
        "encoder_attention_mask": form.mask(form.length),
    }


def _second_text(form: Form, prefix: str) -> Inputs:
    ids = form.integers(4, 24, form.batch, form.length - 2)
    return {f"{prefix}_input_ids": ids, f"{prefix}_attention_mask": form.mask(form.length - 2)}


def _trajectory(form: Form) -> Inputs:
    steps = (form.batch, form.length)
    return {
        "states": form.normal(*steps, form.value("state_dim")),
        "actions": form.normal(*steps, form.value("act_dim")),
        "returns_to_go": form.normal(*steps, 1),
        "timesteps": form.each_row(list(range(form.length))),
        "attention_mask": form.mask(form.length),
    }


def _regions(form: Form) -> Inputs:
    return {
        "visual_feats": form.normal(form.batch, _OBJECTS, form.value("visual_feat_dim")),
        "visual_pos": form.uniform(form.batch, _OBJECTS, form.value("visual_pos_dim")),
    }


def _entities(form: Form) -> Inputs:
    return {
        "entity_ids": form.integers(1, min(200, form.value("entity_vocab_size")), form.batch, 2),
        "entity_attention_mask": form.mask(2, 1),
        "entity_position_ids": form.each_row([[1, 2, -1], [5, 6, 7]]),
    }


def _draft(form: Form) -> Inputs:
    """A drafting head for speculative decoding reads several layers of the model that it serves."""
    width, layers = form.value("hidden_size"), len(form.value("target_layer_ids"))
    return {
        "noise_embeds": form.normal(form.batch, form.value("block_size"), width),
        "context_hidden_states": form.normal(form.batch, form.length, width * layers),
    }


def _actions(form: Form) -> Inputs:
    width = form.value("hidden_size", within=("dit",))
    return {"action_embeds": form.normal(form.batch, form.value("chunk_size") + 1, width)}


def _classes_and_task(form: Form) -> Inputs:
    """OmDet: three names of classes for each image, and a prompt."""
    names = form.integers(4, 24, 3 * form.batch, 5)
    return {
        "classes_input_ids": names,
        "classes_attention_mask": torch.ones_like(names),
        "classes_structure": form.each_row(3),
        **_second_text(form, "tasks"),
    }


def _bare_sequences(form: Form) -> Inputs:
    """SpeechT5 without its pre-nets."""
    width = form.value("hidden_size")
    return {
        **_frames(form, "input_values", width),
        "attention_mask": form.mask(form.length),
        "decoder_input_values": form.normal(form.batch, form.length - 3, width),
    }


def _visual_embeds(form: Form) -> Inputs:
    return {
        "visual_embeds": form.normal(form.batch, _OBJECTS, form.value("visual_embedding_dim")),
        "visual_attention_mask": form.mask(_OBJECTS),
        "visual_token_type_ids": torch.ones(form.batch, _OBJECTS, dtype=torch.long),
    }


# What a type's layers need, and its forward passes on to them without naming it.
_UNDECLARED: dict[str, Layout] = {
    "pi05": lambda form: {"timestep_embeds": form.normal(form.batch, form.value("hidden_size", within=("dit",)))},
    "voxtral_realtime_text": lambda form: {"t_cond": form.normal(form.batch, 1, form.value("hidden_size"))},
}
_BY_ARGUMENT: dict[str, Callable[[Form], Inputs]] = {
    "query_embeds": _queries,
    "qformer_input_ids": partial(_second_text, prefix="qformer"),
    "protein_input_ids": partial(_second_text, prefix="protein"),
    "classes_input_ids": _classes_and_task,
    "returns_to_go": _trajectory,
    "trajectories": lambda form: {"trajectories": token_ids(form, form.length)},
    "visual_feats": _regions,
    "visual_embeds": _visual_embeds,
    "entity_ids": _entities,
    "noise_embeds": _draft,
    "action_embeds": _actions,
    "decoder_input_values": _bare_sequences,
    "task_inputs": lambda form: {"task_inputs": form.integers(0, 9, form.batch, form.value("task_seq_len"))},
}
