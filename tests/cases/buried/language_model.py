"""A small decoder-only language model. A fault is buried at each marked line."""

import logging
import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

logger = logging.getLogger(__name__)


@dataclass
class Config:
    vocabulary: int = 96
    width: int = 32
    heads: int = 4
    layers: int = 2
    longest: int = 24
    dropout: float = 0.1
    eps: float = 1e-5
    tie_weights: bool = True


def sinusoids(length: int, width: int) -> torch.Tensor:
    """Fixed position vectors."""
    position = torch.arange(length).unsqueeze(1)
    rate = torch.exp(torch.arange(0, width, 2) * (-math.log(10000.0) / width))
    table = torch.zeros(length, width)
    table[:, 0::2] = torch.sin(position * rate)
    table[:, 1::2] = torch.cos(position * rate)
    return table


def count_parameters(module: nn.Module) -> int:
    return sum(each.numel() for each in module.parameters() if each.requires_grad)


class RMSNorm(nn.Module):
    def __init__(self, width: int, eps: float):
        super().__init__()
        self.eps = eps
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        power = x.pow(2).mean(-1, keepdim=True)
        return x * torch.rsqrt(power + self.eps) * self.gain


class Attention(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.heads = config.heads
        self.size = config.width // config.heads
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.key = nn.Linear(config.width, config.width, bias=False)
        self.value = nn.Linear(config.width, config.width, bias=False)
        self.out = nn.Linear(config.width, config.width)
        self.drop = nn.Dropout(config.dropout)

    def split(self, x: torch.Tensor) -> torch.Tensor:
        return x.view(x.size(0), x.size(1), self.heads, self.size).transpose(1, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q = self.split(self.query(x))
        k = self.split(self.key(x))
        v = self.split(self.value(x))
        scores = q @ k.transpose(-2, -1) / math.sqrt(self.size)
        future = torch.ones_like(scores).triu(1) > 0
        weights = self.drop(scores.masked_fill(future, -1e4).softmax(-1))
        h = (weights @ v).transpose(1, 2).flatten(2)
        # attention
        return self.out(h)


class FeedForward(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.gate = nn.Linear(config.width, 2 * config.width)
        self.up = nn.Linear(config.width, 2 * config.width)
        self.down = nn.Linear(2 * config.width, config.width)
        self.drop = nn.Dropout(config.dropout)
        # setup

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gate = F.silu(self.gate(x))
        h = gate * self.up(x)
        # feed-forward
        h = self.down(h)
        return self.drop(h)


class Block(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.first_norm = RMSNorm(config.width, config.eps)
        self.attention = Attention(config)
        self.second_norm = RMSNorm(config.width, config.eps)
        self.feed_forward = FeedForward(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attention(self.first_norm(x))
        return x + self.feed_forward(self.second_norm(x))


class LanguageModel(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.register_buffer("positions", sinusoids(config.longest, config.width))
        self.blocks = nn.ModuleList([Block(config) for _ in range(config.layers)])
        self.norm = RMSNorm(config.width, config.eps)
        self.head = nn.Linear(config.width, config.vocabulary, bias=False)
        if config.tie_weights:
            self.head.weight = self.embedding.weight
        logger.info("%d parameters", count_parameters(self))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        h = self.embedding(ids)
        h = h + self.positions[: ids.size(1)]
        for block in self.blocks:
            h = block(h)
        # top
        return self.head(self.norm(h))


torch.manual_seed(0)
config = Config(layers=2)
model = LanguageModel(config).eval()


def inputs():
    return (torch.randint(0, config.vocabulary, (2, 7)),), {}


def other_inputs():
    return (torch.randint(0, config.vocabulary, (3, 11)),), {}
