"""Ordinary models, with the shapes of their inputs. No backend has a reason to get one wrong."""

import torch
from torch import nn
from torch.nn import functional


class Layers(nn.Module):
    """A forward function with the layers that it uses."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def residual(x, *layers):
    for layer in layers:
        x = x + torch.tanh(layer(x))
    return x


def attention(x, project):
    query, key, value = project(x).chunk(3, -1)
    future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    return (query @ key.transpose(1, 2) / 4).masked_fill(future, torch.finfo(x.dtype).min).softmax(-1) @ value


def fused_attention(x, project):
    query, key, value = project(x).unflatten(-1, (6, 8)).transpose(1, 2).chunk(3, 1)
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def gated(x, gate, up):
    x = x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6).to(x.dtype)
    return functional.silu(gate(x)) * up(x)


def experts(x, router, experts):
    weights, chosen = router(x).softmax(-1).topk(2)
    answers = experts(x).unflatten(-1, (8, 4)).gather(1, chosen[..., None].expand(-1, -1, 4))
    return (answers * weights[..., None]).sum(1)


def recurrent_cell(x, cell):
    state = None
    for step in x.unbind(1):
        state = cell(step, state)
    return state


def batch_norm():
    norm = nn.BatchNorm2d(4)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    return norm


IMAGE, TOKENS, ROWS = (2, 3, 8, 8), (2, 6, 16), (32, 16)
MODELS = {
    "mlp": lambda: (nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 4)), ROWS),
    "deep_residual": lambda: (Layers(residual, *(nn.Linear(16, 16) for _ in range(12))), ROWS),
    "gated_mlp": lambda: (Layers(gated, nn.Linear(16, 32), nn.Linear(16, 32)), TOKENS),
    "cnn": lambda: (
        nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 5)),
        IMAGE,
    ),
    "upsampling": lambda: (
        nn.Sequential(nn.ConvTranspose2d(3, 2, 3), nn.Upsample(scale_factor=2, mode="bilinear")),
        IMAGE,
    ),
    "causal_conv": lambda: (
        nn.Sequential(nn.ConstantPad1d((2, 0), 0.0), nn.Conv1d(6, 6, 3, groups=6), nn.SiLU()),
        TOKENS,
    ),
    "lstm_cell": lambda: (Layers(recurrent_cell, nn.LSTMCell(16, 8)), (2, 3, 16)),
    "gru_cell": lambda: (Layers(recurrent_cell, nn.GRUCell(16, 8)), (2, 3, 16)),
    "rnn_cell": lambda: (Layers(recurrent_cell, nn.RNNCell(16, 8)), (2, 3, 16)),
    "masked_attention": lambda: (Layers(attention, nn.Linear(16, 48)), TOKENS),
    "fused_attention": lambda: (Layers(fused_attention, nn.Linear(16, 48)), TOKENS),
    "encoder_layer": lambda: (nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), TOKENS),
    "batch_norm": lambda: (nn.Sequential(nn.Conv2d(3, 4, 3), batch_norm(), nn.Hardswish()), IMAGE),
    "group_norm": lambda: (nn.Sequential(nn.GroupNorm(3, 3), nn.Mish(), nn.AdaptiveAvgPool2d(1)), IMAGE),
    "layer_norm_far_from_zero": lambda: (Layers(lambda x, norm: norm(x + 30), nn.LayerNorm(16)), TOKENS),
    "mean_that_cancels": lambda: (Layers(lambda x, norm: norm(x).mean(-1), nn.LayerNorm(16)), TOKENS),
    "dropout_left_on": lambda: (nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.5), nn.Sigmoid()), ROWS),
    "top_k": lambda: (Layers(lambda x, head: tuple(head(x).softmax(-1).topk(5)), nn.Linear(16, 200)), ROWS),
    "top_k_of_ties": lambda: (Layers(lambda x: tuple((x - 1).relu().topk(5))), ROWS),
    "arg_max": lambda: (Layers(lambda x, head: head(x).sigmoid().argmax(-1), nn.Linear(16, 200)), ROWS),
    "mixture_of_experts": lambda: (Layers(experts, nn.Linear(16, 8), nn.Linear(16, 32)), ROWS),
    "long_sum": lambda: (Layers(lambda x: ((x * 3).sum(), x.exp().mean(), (x * 2).logsumexp(0))), (50_000,)),
    "cosine_similarity": lambda: (Layers(lambda x: functional.cosine_similarity(x[:, None], x[None], dim=-1)), ROWS),
}


class SideBySide(nn.ModuleDict):
    def forward(self, inputs):
        return {name: model(inputs[index]) for index, (name, model) in enumerate(self.items())}


def build(names):
    made = {name: MODELS[name]() for name in names}
    model = SideBySide({name: model for name, (model, _) in made.items()})
    return model, lambda: (([torch.randn(shape) for _, shape in made.values()],), {})
