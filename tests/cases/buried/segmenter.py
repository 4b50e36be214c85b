"""A small U-shaped network for masks. A fault is buried at each marked line."""

import torch
from torch import nn
from torch.nn import functional

CHANNELS = (8, 16)
CLASSES = 5
MEAN, STD = 0.45, 0.22
ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU}


def convolution(before, after, stride=1, activation="relu"):
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride=stride, padding=1, bias=False),
        nn.BatchNorm2d(after),
        ACTIVATIONS[activation](),
    )


def initialise(module):
    if isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight, mode="fan_out")
    elif isinstance(module, nn.BatchNorm2d):
        nn.init.ones_(module.weight)
        nn.init.zeros_(module.bias)


def normalise(images):
    return (images - MEAN) / STD


def dice(logits, target, smoothing=1.0):
    chances = logits.softmax(1)
    wanted = functional.one_hot(target, CLASSES).permute(0, 3, 1, 2)
    overlap = (chances * wanted).sum((2, 3))
    return 1 - ((2 * overlap + smoothing) / ((chances + wanted).sum((2, 3)) + smoothing)).mean()


class Excite(nn.Module):
    def __init__(self, channels, reduction=4):
        super().__init__()
        self.squeeze = nn.Conv2d(channels, channels // reduction, 1)
        self.expand = nn.Conv2d(channels // reduction, channels, 1)

    def forward(self, x):
        pooled = x.mean((2, 3), keepdim=True)
        h = self.expand(functional.relu(self.squeeze(pooled)))
        # excite
        return x * h.sigmoid()


class Residual(nn.Module):
    def __init__(self, channels, drop_rate=0.1):
        super().__init__()
        self.first = convolution(channels, channels)
        self.second = convolution(channels, channels, activation="silu")
        self.excite = Excite(channels)
        self.drop = nn.Dropout(drop_rate)
        # setup

    def forward(self, x):
        h = self.first(x)
        h = self.second(h)
        # residual
        h = self.excite(h)
        return x + self.drop(h)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = convolution(3, CHANNELS[0])
        self.shallow = Residual(CHANNELS[0])
        self.reduce = convolution(CHANNELS[0], CHANNELS[1], stride=2)
        self.deep = Residual(CHANNELS[1])

    def forward(self, images):
        fine = self.shallow(self.stem(images))
        coarse = self.deep(self.reduce(fine))
        return fine, coarse


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.lateral = nn.Conv2d(CHANNELS[1], CHANNELS[0], 1)
        self.fuse = convolution(2 * CHANNELS[0], CHANNELS[0], activation="gelu")

    def forward(self, fine, coarse):
        h = functional.interpolate(self.lateral(coarse), scale_factor=2.0, mode="nearest")
        h = torch.cat([fine, h], dim=1)
        # decoder
        return self.fuse(h)


class Segmenter(nn.Module):
    def __init__(self, classes=CLASSES, temperature=1.5):
        super().__init__()
        self.temperature = temperature
        self.encoder = Encoder()
        self.decoder = Decoder()
        self.classify = nn.Conv2d(CHANNELS[0], classes, 1)
        self.apply(initialise)

    def forward(self, images):
        fine, coarse = self.encoder(normalise(images))
        features = self.decoder(fine, coarse)
        return self.classify(features) / self.temperature

    def predict(self, images):
        with torch.no_grad():
            return self(images).argmax(1)


def build():
    torch.manual_seed(3)
    network = Segmenter()
    network.eval()
    return network


model = build()


def inputs():
    return (torch.rand(2, 3, 8, 8),), {}


def other_inputs():
    return (torch.rand(3, 3, 12, 12),), {}
