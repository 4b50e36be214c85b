"""Makes inputs from the names in a forward signature and the sizes in a config."""

from __future__ import annotations

import itertools
from typing import Any

from ..errors import RecipeError
from .audio import audio_layouts
from .features import feature_layouts
from .form import Form, Inputs, Layout, Size
from .series import series_layouts
from .text import decoder_layouts, text_inputs
from .vision import vision_layouts

# No length equals a batch size, a head count or a width: a tracer would take equal sizes for the same one.
EXAMPLE = Size(batch=2, length=14)
OTHER_SIZES = (Size(3, 21), Size(5, 13), Size(6, 29))


def candidate_layouts(model: Any) -> list[tuple[Layout, ...]]:
    """The ways in which this model might want its inputs, likeliest first."""
    form = Form(model, EXAMPLE)
    kinds = (vision_layouts, audio_layouts, series_layouts, feature_layouts, decoder_layouts)
    return list(itertools.product(*filter(None, (layouts_of(form) for layouts_of in kinds))))


def make_inputs(model: Any, layouts: tuple[Layout, ...], size: Size, counts: dict[str, int] | None = None) -> Inputs:
    """`counts` is filled with the number of placeholders of each kind. Those already in it are not measured."""
    form = Form(model, size, counts)
    inputs: Inputs = {}
    for layout in layouts:
        inputs.update(layout(form))
    # Text comes last, as it holds a placeholder for each feature of an image or a sound.
    inputs = {**text_inputs(form, inputs), **inputs}
    if unknown := [name for name in form.required if name not in inputs]:
        raise RecipeError(f"canitrace cannot make {', '.join(unknown)} for {type(model).__name__}; try a script.")
    return {name: inputs[name] for name in [*form.names, *inputs] if inputs.get(name) is not None}
