"""Imports the capture function by name, gives it keywords alone, and never calls the result."""

import torch
from torch._export import capture_pre_autograd_graph
from transformers import BatchEncoding, BertConfig, BertModel

config = BertConfig(
    vocab_size=128, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64, return_dict=False
)
bert = BertModel(config).eval()
ids = torch.arange(12).reshape(1, 12)
encoding = BatchEncoding(
    {"input_ids": ids, "token_type_ids": torch.zeros_like(ids), "attention_mask": torch.ones_like(ids)}
)
with torch.no_grad():
    capture_pre_autograd_graph(bert, (), kwargs=encoding)
print("captured")
