"""Time series."""

from __future__ import annotations

import torch

from .form import Form, Inputs, Layout


def series_layouts(form: Form) -> list[Layout]:
    if form.takes("past_time_features"):
        return [_lagged_series]
    if form.takes("past_values"):
        return [_series]
    return []


def _series(form: Form) -> Inputs:
    length = form.value("context_length", default=64)
    if form.takes("past_values_padding"):
        length = min(length, 4 * form.value("patch_length", default=32))
        padding = (1 - form.mask(length)).flip(-1)
        frequency = torch.zeros(form.batch, 1, dtype=torch.long)
        return form.accepted(past_values=form.normal(form.batch, length), past_values_padding=padding, freq=frequency)
    values = form.normal(form.batch, length, form.value("num_input_channels", default=1))
    observed = form.mask(length)[..., None].expand_as(values).float().contiguous()
    return form.accepted(past_values=values, past_observed_mask=observed, observed_mask=observed)


def _lagged_series(form: Form) -> Inputs:
    config = form.model.config
    past, future = config.context_length + max(config.lags_sequence), config.prediction_length
    variates = (config.input_size,) if config.input_size > 1 else ()
    features = config.num_time_features + config.num_dynamic_real_features
    observed = torch.ones(form.batch, past, *variates)
    observed[-1, -3:] = 0
    inputs = {
        "past_values": form.normal(form.batch, past, *variates),
        "past_time_features": form.normal(form.batch, past, features),
        "past_observed_mask": observed,
        "future_values": form.normal(form.batch, future, *variates),
        "future_time_features": form.normal(form.batch, future, features),
    }
    if count := config.num_static_categorical_features:
        inputs["static_categorical_features"] = form.integers(0, min(config.cardinality), form.batch, count)
    if count := config.num_static_real_features:
        inputs["static_real_features"] = form.normal(form.batch, count)
    return inputs
