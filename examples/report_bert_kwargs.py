"""BERT, captured with a tokenizer's output as its only arguments: right on torch 2.1, fails on 2.2."""

import torch
from torch._export import capture_pre_autograd_graph
from transformers import BatchEncoding, BertConfig, BertModel

config = BertConfig(
    vocab_size=128,
    hidden_size=32,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=64,
    return_dict=False,
)
model = BertModel(config).eval()
ids = torch.arange(12).reshape(1, 12)
inputs = BatchEncoding(
    {"input_ids": ids, "token_type_ids": torch.zeros_like(ids), "attention_mask": torch.ones_like(ids)}
)

with torch.no_grad():
    captured = capture_pre_autograd_graph(model, (), kwargs=inputs)
print(len(captured.graph.nodes), "nodes")
