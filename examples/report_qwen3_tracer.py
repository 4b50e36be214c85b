"""transformers' tracer on a small Qwen3, with every optional argument spelled out as None: fails on torch 2.8."""

import torch
from transformers import Qwen3Config, Qwen3Model
from transformers.utils.fx import HFTracer

config = Qwen3Config(
    vocab_size=1000,
    hidden_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    head_dim=16,
    intermediate_size=128,
)
model = Qwen3Model(config).eval()
inputs = {
    "input_ids": torch.arange(64).reshape(1, 64),
    "attention_mask": torch.ones(1, 64, dtype=torch.long),
    "position_ids": None,
    "past_key_values": None,
    "inputs_embeds": None,
    "use_cache": None,
    "cache_position": None,
}

graph = HFTracer().trace(model, concrete_args=inputs)
print(torch.fx.GraphModule(model, graph).code)
