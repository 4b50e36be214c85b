"""Traces a small Qwen3 with a tracer object, and reads the graph."""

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
qwen = Qwen3Model(config).eval()
fixed = dict.fromkeys(["position_ids", "past_key_values", "inputs_embeds", "use_cache", "cache_position"])
fixed |= {"input_ids": torch.arange(64).reshape(1, 64), "attention_mask": torch.ones(1, 64, dtype=torch.long)}
graph = HFTracer().trace(qwen, concrete_args=fixed)
print(len(torch.fx.GraphModule(qwen, graph).graph.nodes))
