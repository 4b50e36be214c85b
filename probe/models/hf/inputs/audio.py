"""Sound, as a waveform or as frames of features."""

from __future__ import annotations

import math
from functools import partial

from .form import Form, Inputs, Layout

_AUDIO = ("audio", "speech", "encoder")
_FEATURES = ("input_features", "audio_input_features", "audio_mel")
_FEATURE_MASKS = ("input_features_mask", "feature_attention_mask", "audio_mel_mask", "audio_attention_mask")
_BINS = (
    *("num_mel_bins", "feature_projection_input_dim", "input_feat_size", "input_feat_per_channel", "input_dim"),
    *("n_mels", "n_mel_bins", "feature_size", "input_size"),
)
_FRAMES_A_TOKEN = 8
_SAMPLES_A_TOKEN = 320


def audio_layouts(form: Form) -> list[Layout]:
    if form.takes("input_values") and form.value("max_length") and form.value("frequency_stride"):
        return [_fixed_spectrogram]
    if form.takes(*_FEATURES):
        return [partial(_features, bins_first=first) for first in (False, True)]
    if form.takes("input_values"):
        return [partial(_waveform, channel_axis=axis) for axis in (False, True)]
    return []


def _mask_name(form: Form, *names: str) -> str | None:
    """Beside text, `attention_mask` belongs to the text."""
    return form.takes(*names) or (None if form.takes("input_ids") else form.takes("attention_mask"))


def _features(form: Form, bins_first: bool) -> Inputs:
    bins = form.value(*_BINS, within=_AUDIO, default=80)
    positions = form.value("max_source_positions", within=_AUDIO)
    # Whisper's encoder takes exactly two frames for each position.
    frames = 2 * positions if bins_first and positions else form.length * _FRAMES_A_TOKEN
    shape = (bins, frames) if bins_first else (frames, bins)
    inputs = {str(form.takes(*_FEATURES)): form.normal(form.batch, *shape)}
    if name := _mask_name(form, *_FEATURE_MASKS):
        # Beside text, each row needs the same number of placeholders.
        mask = form.mask(frames, 0 if form.takes("input_ids") else frames // 4)
        inputs[name] = mask.bool() if name in ("input_features_mask", "audio_mel_mask") else mask
    return inputs


def _waveform(form: Form, channel_axis: bool) -> Inputs:
    strides = form.value("upsampling_ratios", "downsampling_ratios", "conv_stride", within=_AUDIO)
    samples = form.length * (math.prod(strides) if strides else _SAMPLES_A_TOKEN)
    channels = (form.value("audio_channels", default=1),) if channel_axis else ()
    inputs = {"input_values": form.normal(form.batch, *channels, samples) / 2}
    if name := _mask_name(form, "padding_mask", "input_values_mask"):
        inputs[name] = form.mask(samples, 0 if form.takes("input_ids") else samples // 4)
    return inputs


def _fixed_spectrogram(form: Form) -> Inputs:
    return {"input_values": form.normal(form.batch, form.value("max_length"), form.value("num_mel_bins"))}
