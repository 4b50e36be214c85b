"""Sound, as a waveform or as frames of features."""

from __future__ import annotations

import math
from functools import partial

from .form import Form, Inputs, Layout

_AUDIO = ("audio", "speech", "encoder", "semantic")
_FEATURES = ("input_features", "audio_input_features", "audio_mel")
_FEATURE_MASKS = ("input_features_mask", "feature_attention_mask", "audio_mel_mask", "audio_attention_mask")
_BINS = (
    *("num_mel_bins", "feature_projection_input_dim", "input_feat_size", "input_feat_per_channel", "input_dim"),
    *("n_mels", "n_mel_bins", "feature_size", "input_size"),
)
_FRAMES_A_TOKEN = 8
_SAMPLES_A_TOKEN = 320


def audio_layouts(form: Form) -> list[Layout]:
    # MusicGen takes a sound only as a prompt to go on from, in place of the decoder's tokens.
    if form.lacks("audio_config") or form.value("audio_encoder"):
        return []
    if form.takes("input_values") and form.value("max_length") and form.value("frequency_stride"):
        return [_fixed_spectrogram]
    if form.takes("is_longer"):
        return [_spectrogram_image]
    if form.takes("input_values") and form.takes("input_features"):
        return [_waveform_with_features]
    if form.takes(*_FEATURES):
        stated = form.value(*_BINS, within=_AUDIO, default=80) * form.value("num_stacked_frames", default=1)
        is_whisper_like = bool(form.value("max_source_positions", "downsample_hidden_size", within=_AUDIO))
        layouts = [
            partial(_features, bins=bins, bins_first=first, masked=masked)
            for masked in (True, False)
            for bins in dict.fromkeys([stated, *([] if form.takes("input_ids") else form.entry_widths()), 128])
            for first in (is_whisper_like, not is_whisper_like)
        ]
        # SeamlessM4T takes text or speech, and reads its one mask as that of the speech.
        return [_features_for_text] if form.value("speech_encoder_layers") else list(layouts)
    if form.takes("input_values") and not form.takes("decoder_input_values"):
        return [partial(_waveform, channel_axis=axis) for axis in (False, True)]
    return []


def _mask_name(form: Form, *names: str) -> str | None:
    """Beside text, `attention_mask` belongs to the text."""
    return form.takes(*names) or (None if form.takes("input_ids") else form.takes("attention_mask"))


def _features(form: Form, bins: int, bins_first: bool, masked: bool) -> Inputs:
    frames = form.length * _FRAMES_A_TOKEN
    if window := form.value("n_window", within=_AUDIO):
        frames = 2 * window * math.ceil(frames / (2 * window))
    elif bins_first and (positions := form.value("max_source_positions", within=_AUDIO)):
        # Whisper's encoder takes exactly two frames for each position.
        frames = 2 * positions
    shape = (bins, frames) if bins_first else (frames, bins)
    inputs = {str(form.takes(*_FEATURES)): form.normal(form.batch, *shape)}
    if masked and (name := _mask_name(form, *_FEATURE_MASKS)):
        # Beside text, each row needs the same number of placeholders.
        mask = form.mask(frames, 0 if form.takes("input_ids") else frames // 4)
        inputs[name] = mask.bool() if name in ("input_features_mask", "audio_mel_mask") else mask
    if form.takes("audio_embed_sizes"):
        form.counts["audio"] = frames // form.value("time_reduction")
        inputs["audio_embed_sizes"] = form.each_row(form.counts["audio"])
    if form.takes("chunk_sample_lengths"):
        inputs["chunk_sample_lengths"] = form.each_row(frames * form.value("hop_length"))
    return inputs


def _features_for_text(form: Form) -> Inputs:
    frames = form.length * _FRAMES_A_TOKEN
    features = form.normal(form.batch, frames, form.value(*_BINS))
    return {"input_ids": None, "input_features": features, "attention_mask": form.mask(frames, frames // 4)}


def samples(form: Form) -> int:
    keys = ("upsampling_ratios", "downsampling_ratios", "conv_stride", "patch_sizes")
    strides = form.value(*keys, within=_AUDIO)
    return int(form.length * (math.prod(strides) if strides else _SAMPLES_A_TOKEN))


def _waveform(form: Form, channel_axis: bool) -> Inputs:
    count = samples(form)
    channels = (form.value("audio_channels", default=1),) if channel_axis else ()
    inputs = {"input_values": form.normal(form.batch, *channels, count) / 2}
    if name := _mask_name(form, "padding_mask", "input_values_mask"):
        inputs[name] = form.mask(count, 0 if form.takes("input_ids") else count // 4)
    if form.takes("input_values_cutoffs"):
        inputs["input_values_cutoffs"] = form.each_row([count])
        # CSM's codec halves the frame rate once more.
        form.counts["audio"] = math.ceil(form.length / 2)
    return inputs


def _waveform_with_features(form: Form) -> Inputs:
    """A codec with a second, semantic encoder, which has a frame for each of the first one's."""
    features = form.normal(form.batch, form.length, form.value(*_BINS, within=_AUDIO))
    return {**_waveform(form, channel_axis=True), "input_features": features}


def _fixed_spectrogram(form: Form) -> Inputs:
    return {"input_values": form.normal(form.batch, form.value("max_length"), form.value("num_mel_bins"))}


def _spectrogram_image(form: Form) -> Inputs:
    """CLAP, whose fusion takes four views of a long sound."""
    views = 4 if form.value("enable_fusion") else 1
    features = form.normal(form.batch, views, form.length * _FRAMES_A_TOKEN, form.value("num_mel_bins"))
    return {"input_features": features, "is_longer": form.each_row([views > 1])}
