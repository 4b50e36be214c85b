"""Token ids, their mask, and the arguments that have an entry for each token."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ..config_parts import is_size
from ..shrinking.sizes import special_tokens
from .form import PADDING, Form, Inputs, Layout
from .placeholders import media_token, placeholders

_TEXT = ("text", "language", "llm")


def text_inputs(form: Form, media: Inputs) -> Inputs:
    if not form.takes("input_ids") or "input_ids" in media:
        return {}
    if form.value("codebook_vocab_size") and not form.takes("input_values"):
        # A text token, then one from each audio codebook, at each step.
        return {"input_ids": _streams(form, form.length, 1 + form.value("num_codebooks"))}
    marks = placeholders(form, media)
    queries = form.value("latent_query_num", default=0) if form.takes("image_embeds_position_mask") else 0
    length = form.length + len(marks) + queries
    ids = token_ids(form, length)
    ids[:, 1 : 1 + len(marks)] = torch.tensor(marks, dtype=torch.long)
    mask = form.mask(length)
    _end_and_pad(form, ids, mask)
    inputs = {"input_ids": ids, **form.accepted(attention_mask=mask), **_per_token(form, ids)}
    if type(form.model).__name__.endswith("ForMultipleChoice"):
        # Two choices for each question.
        return {name: torch.stack([rows, rows.roll(1, 0)], dim=1) for name, rows in inputs.items()}
    return {**inputs, **_to_images(form, length)}


def _streams(form: Form, length: int, count: int) -> Any:
    return token_ids(form, length * count).view(form.batch, length, count)


def token_ids(form: Form, length: int, *keys: str) -> Any:
    """Ordinary tokens: a stray end token or image token would change what the model does."""
    vocabulary = vocabulary_size(form, *keys)
    special = special_tokens(form.parts)
    ordinary = [token for token in range(min(vocabulary, 200)) if token not in special] or [0]
    return torch.tensor(ordinary)[form.integers(0, len(ordinary), form.batch, length)]


def vocabulary_size(form: Form, *keys: str) -> int:
    size = form.value(*keys, "vocab_size", "src_vocab_size", "text_vocab_size", within=_TEXT)
    return int(size) if is_size(size) else 200


def decoder_layouts(form: Form) -> list[Layout]:
    if not form.takes("decoder_input_ids"):
        return []
    # BLIP-2 and its like have this argument whichever kind of language model they hold.
    if form.value("use_decoder_only_language_model"):
        return []
    if form.value("delay_pattern", "audio_encoder"):
        return [partial(_decoder_tokens, streams=form.value("num_codebooks", "num_channels", within=("decoder",)))]
    return [_decoder_tokens]


def _decoder_tokens(form: Form, streams: int | None = None) -> Inputs:
    length = form.length - 3
    ids = token_ids(form, length, "tgt_vocab_size")
    if streams:
        codes = _streams(form, length, streams)
        # MusicGen takes a row for each codebook of each example.
        return {"decoder_input_ids": codes.transpose(1, 2).flatten(0, 1) if form.value("audio_encoder") else codes}
    return form.accepted(decoder_input_ids=ids, decoder_attention_mask=form.mask(length))


def _end_and_pad(form: Form, ids: Any, mask: Any) -> None:
    """As a tokenizer would. CLIP and the classifiers pool at these tokens."""
    vocabulary = vocabulary_size(form)
    end, pad = (form.value(key, within=_TEXT) for key in ("eos_token_id", "pad_token_id"))
    end = end[0] if isinstance(end, (list, tuple)) and end else end
    has_pad = type(pad) is int and 0 <= pad < vocabulary and pad != media_token(form, "audio")
    if type(end) is int and 0 <= end < vocabulary and not (has_pad and end == pad):
        ids[:-1, -1] = end
        ids[-1, -1 - PADDING] = end
    if has_pad:
        ids[mask == 0] = pad


def _per_token(form: Form, ids: Any) -> Inputs:
    batch, length = ids.shape
    inputs = {}
    image_token = media_token(form, "image")
    is_image = ids == (-1 if image_token is None else image_token)
    if form.takes("token_type_ids") and form.value("type_vocab_size", default=0) in range(2, 100):
        inputs["token_type_ids"] = (torch.arange(length) >= length // 2).long().repeat(batch, 1)
    elif form.takes("token_type_ids") and is_image.any():
        inputs["token_type_ids"] = is_image.long()
    if is_image.any():
        inputs.update(form.accepted(mm_token_type_ids=is_image.long(), moe_mm_token_type_ids=is_image.long()))
    if form.takes("bbox"):
        corner = form.integers(0, 400, batch, length, 2)
        boxes = torch.cat([corner, corner + form.integers(1, 400, batch, length, 2)], dim=-1)
        inputs["bbox"] = boxes / 1000 if form.model.config.model_type in ("bros", "udop") else boxes
    if form.takes("lang_ids") and form.value("languages"):
        inputs["lang_ids"] = torch.zeros(batch, dtype=torch.long)
    return inputs


def _to_images(form: Form, length: int) -> Inputs:
    """Which tokens hold the image, or may attend to it, in models that have no placeholder for it."""
    sees = torch.ones(form.batch, length, 1, dtype=torch.long)
    if form.takes("image_embeds_position_mask"):
        holds = torch.zeros(form.batch, length, dtype=torch.long)
        holds[:, 1 : 1 + form.value("latent_query_num")] = 1
        return {"image_embeds_position_mask": holds}
    if form.takes("aspect_ratio_ids"):
        return {"cross_attention_mask": sees[..., None].repeat(1, 1, 1, form.value("max_num_tiles"))}
    return {"image_attention_mask": sees} if form.takes("perceiver_embeddings") else {}
