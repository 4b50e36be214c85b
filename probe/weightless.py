"""Captures a model whose tensors are on the meta device."""

from __future__ import annotations

import torch

from .backends.base import Strategy, Task


def capture_without_weights(strategy: Strategy, task: Task) -> None:
    with torch.no_grad():
        program = strategy.capture(task)
        if strategy.traits.just_in_time:
            program.run(*task.example.args, **task.example.kwargs)
