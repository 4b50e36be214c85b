"""Trains a small regressor, and then serves it. A fault is buried at each marked line."""

import argparse
import time
from collections import defaultdict

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def parse_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rate", type=float, default=0.01)
    return parser.parse_args([])


class Meter:
    def __init__(self):
        self.values = defaultdict(list)

    def add(self, name, value):
        self.values[name].append(float(value))

    def mean(self, name):
        return sum(self.values[name]) / max(len(self.values[name]), 1)


def make_data(rows, features):
    x = torch.randn(rows, features)
    truth = torch.linspace(-1, 1, features)
    y = (x @ truth).unsqueeze(1) + 0.05 * torch.randn(rows, 1)
    return TensorDataset(x, y)


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.value = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)

    def forward(self, x):
        h = self.value(x) * self.gate(x).sigmoid()
        # gate
        return x + h


class Regressor(nn.Module):
    def __init__(self, features, width=24, drop_rate=0.2):
        super().__init__()
        self.entry = nn.Linear(features, width)
        self.gates = nn.Sequential(Gate(width), nn.LayerNorm(width), Gate(width))
        self.drop_rate = drop_rate
        self.head = nn.Linear(width, 1)

    def forward(self, x):
        h = torch.relu(self.entry(x))
        h = self.gates(h)
        h = nn.functional.dropout(h, self.drop_rate, self.training)
        return self.head(h)


def train_one_epoch(network, loader, optimiser, meter):
    network.train()
    for x, y in loader:
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(network(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        meter.add("loss", loss.detach())


def evaluate(network, data):
    x, y = data.tensors
    with torch.no_grad():
        error = network(x) - y
    return error.abs().mean().item()


def report(title, rows):
    print(title)
    print("-" * len(title))
    for name, value in rows.items():
        print(f"{name:>12}: {value:.4f}")


def main():
    options = parse_arguments()
    torch.manual_seed(7)
    features = 12
    training, held_out = make_data(64, features), make_data(16, features)
    loader = DataLoader(training, batch_size=options.batch, shuffle=True)
    network = Regressor(features)
    optimiser = torch.optim.AdamW(network.parameters(), lr=options.rate, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, step_size=1, gamma=0.5)
    meter = Meter()

    started = time.perf_counter()
    for epoch in range(options.epochs):
        train_one_epoch(network, loader, optimiser, meter)
        schedule.step()
        print(f"epoch {epoch}: {meter.mean('loss'):.3f}")
    seconds = time.perf_counter() - started

    network.eval()
    report("After training", {"error": evaluate(network, held_out), "seconds": seconds})

    sample = torch.randn(4, features)
    served = network
    # capture
    with torch.no_grad():
        first = served(sample)
        print(first.flatten().tolist())
        # between
        second = served(sample * 2)
        print(second.flatten().tolist())
    report("Serving", {"first": first.mean().item(), "second": second.mean().item()})


if __name__ == "__main__":
    main()
