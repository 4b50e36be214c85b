"""Small general changes that may turn a finding into a pass. The lines that are shown are the lines that are run."""

from __future__ import annotations

import torch

from .. import outputs
from . import for_silent_faults, for_torch, for_transformers, harms, tracing_first
from .base import Workaround
from .for_transformers import dense_experts

_VMAP = ("vmap", "masking_utils.py", "Current active mode", "unordered_map::at")
_DATA = ("data-dependent", "data dependent", "Data-dependent", "Tensor.item", "capture_scalar_outputs", "tolist")
_SHAPES = ("dynamic shape", "Dynamic shape", "capture_dynamic_output_shape_ops", "nonzero")
_OUTPUTS = ("in output", "tracer output", "output of traced", "can be output", "supported as JIT inputs/outputs")

# Among equals, the earlier one is tried first.
WORKAROUNDS = (
    Workaround(
        "plain dict", for_torch.plain_dict, "It costs nothing: the keywords only change their container.", blind=True
    ),
    Workaround(
        "no cache",
        for_transformers.no_cache,
        "The model returns no key/value cache, so generation has to run the whole sequence at each step.",
        ("Cache", "cache_utils.py", "past_key_value"),
        blind=True,
        group="cache",
        drops="the key/value cache",
        view=outputs.without_cache,
        harms=harms.own_call_packed,
    ),
    Workaround(
        "static cache",
        for_transformers.static_cache,
        "The cache takes the memory of the longest text from the start, and a longer one compiles again.",
        ("Cache", "cache_utils.py", "each new token"),
        blind=True,
        group="cache",
    ),
    Workaround(
        "mask by broadcasting",
        for_transformers.mask_by_broadcasting,
        "It replaces a private function of transformers, for every model in the process.",
        _VMAP,
        group="mask",
        restoring=for_transformers.keeping_masks,
        harms=harms.packed_sequences,
    ),
    Workaround(
        "mask without vmap",
        for_transformers.mask_without_vmap,
        "It makes plain causal masks for every model in the process, which changes others on packed sequences.",
        _VMAP,
        group="mask",
        restoring=for_transformers.keeping_masks,
        harms=harms.packed_sequences,
    ),
    Workaround(
        "cache as a pytree",
        for_transformers.registered_cache,
        "Whoever loads the exported program must run these lines too.",
        ("Cache",),
        group="cache",
    ),
    Workaround(
        "tuple outputs",
        for_transformers.tuple_outputs,
        "The outputs lose their names, and those that are None are left out.",
        (*_OUTPUTS, "ModelOutput", "Dictionary"),
        view=outputs.as_tuples,
    ),
    Workaround(
        "output fields as a tuple",
        for_torch.fields_as_tuple,
        "The model returns the fields of its output, in order and without their names.",
        _OUTPUTS,
        view=outputs.fields_of,
    ),
    Workaround(
        "batched experts",
        for_transformers.implementation("experts", "batched_mm"),
        "It gathers an expert's weights for each token, which takes much memory for long inputs.",
        ("grouped_mm", "moe.py", "expert"),
        blind=True,
    ),
    Workaround(
        "dense experts",
        dense_experts,
        "Every expert runs on every token, so the cost grows with the number of experts, not of those chosen.",
        (*_DATA, *_SHAPES),
    ),
    Workaround(
        "no count of image tokens",
        for_transformers.no_placeholder_count,
        "It needs `input_ids`, and a prompt with the wrong number of image tokens is no longer refused.",
        (*_DATA, *_SHAPES),
    ),
    Workaround(
        "capture scalar outputs",
        for_torch.dynamo_flag("capture_scalar_outputs"),
        "Numbers read from tensors become symbols, so Python code cannot branch on them.",
        _DATA,
    ),
    Workaround(
        "capture dynamic shapes",
        for_torch.dynamo_flag("capture_dynamic_output_shape_ops"),
        "Sizes that depend on data become symbols, so Python code cannot branch on them.",
        _SHAPES,
    ),
    Workaround(
        "allow RNNs",
        for_torch.dynamo_flag("allow_rnn", torch.nn.RNNBase),
        "The recurrence may be unrolled, and compiled again for each length.",
        ("RNN", "LSTM", "GRU"),
    ),
    Workaround("no logging", for_torch.no_logging, "Compiled code logs nothing.", ("Logger", "logger")),
    Workaround(
        "one eager call first",
        for_torch.eager_call_first,
        "Whatever the model sets up on its first call is set up for the example.",
        ("`lock`", "Lock", "import", "lru_cache", "setattr"),
    ),
    Workaround(
        "no attention fast path",
        for_torch.no_fast_path,
        "It is slower, and holds for every model in the process: one with a padding mask gives other values there.",
        blind=True,
        restoring=for_torch.keeping_fast_path,
        harms=harms.padded_batches,
    ),
    Workaround(
        "eager attention",
        for_transformers.implementation("attn", "eager"),
        "It is slower, and its memory grows with the square of the length.",
        ("scaled_dot_product", "sdpa", "is_causal"),
        blind=True,
        group="attention",
    ),
    Workaround(
        "sdpa attention",
        for_transformers.implementation("attn", "sdpa"),
        "The model cannot return its attention weights.",
        blind=True,
        group="attention",
    ),
    Workaround(
        "keep precision casts", for_torch.keep_casts, "Fused kernels round as eager does, and are slower.", blind=True
    ),
    Workaround(
        "no runtime rewrites",
        for_torch.no_rewrites,
        "The session is slower, and whoever opens the file must set this too.",
        ("ONNXRuntimeError",),
        blind=True,
    ),
    Workaround(
        "other strictness",
        for_torch.other_strictness,
        "Strict export reads Python's bytecode and non-strict export runs it, so each misses other side effects.",
        blind=True,
    ),
    *for_silent_faults.WORKAROUNDS,
    Workaround(
        "trace first",
        tracing_first.trace_first,
        "The model is run once for each shape, and what its Python then read from tensors is fixed: the program "
        "raises on a call that would read anything else. Python's own state, such as a flag, stays as it was.",
        (*_DATA, *_SHAPES),
        blind=True,
    ),
)
