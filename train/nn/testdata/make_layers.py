"""Write layers.safetensors: PyTorch's results and gradients for layers and losses, in float64.

Needs torch and safetensors. A case NAME has NAME/x, NAME/y (the output), NAME/state/* (before),
NAME/after/* (buffers after a pass in training mode) and NAME/grad/* (of the sum of sin(y)).
"""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

tensors: dict[str, Tensor] = {}


def keep(prefix: str, values: dict[str, Tensor]) -> None:
    tensors.update({prefix + name: value.detach().clone().contiguous() for name, value in values.items()})


def case(name: str, layer: nn.Module, x: Tensor, run: Callable[..., Tensor] = lambda layer, x: layer(x)) -> None:
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    keep(f"{name}/state/", layer.state_dict())
    x.requires_grad_(x.is_floating_point())
    y = run(layer, x)
    y.sin().sum().backward()
    keep(f"{name}/", {"x": x, "y": y})
    keep(f"{name}/after/", dict(layer.named_buffers()))
    keep(f"{name}/grad/", {key: t.grad for key, t in [("x", x), *layer.named_parameters()] if t.grad is not None})


def channels_last(layer: nn.Module, x: Tensor) -> Tensor:
    return layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def layers() -> None:
    case("linear", nn.Linear(4, 3), torch.randn(5, 2, 4))
    case("embedding", nn.Embedding(6, 3), torch.randint(6, (5, 4)))
    case("conv", nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2), torch.randn(5, 6, 5, 4), channels_last)
    case("pools", nn.Sequential(nn.AvgPool2d(2, 1), nn.MaxPool2d(2)), torch.randn(5, 5, 5, 2), channels_last)
    case("batchnorm", nn.BatchNorm2d(3), 2 + torch.randn(5, 2, 3, 3), channels_last)
    case("layernorm", nn.LayerNorm(6), torch.randn(5, 6))
    case("rmsnorm", nn.RMSNorm(6), torch.randn(5, 6))
    activations = nn.Sequential(nn.GELU(), nn.SiLU(), nn.Tanh(), nn.GELU("tanh"), nn.Sigmoid(), nn.Softplus())
    case("activations", activations, 2 * torch.randn(5, 6))

    later = torch.ones(4, 4, dtype=torch.bool).triu(1)
    attention = nn.MultiheadAttention(6, 2, batch_first=True)
    case("causal", attention, torch.randn(5, 4, 6), lambda layer, x: layer(x, x, x, attn_mask=later)[0])
    memory, present = torch.randn(5, 3, 6), torch.arange(3) < torch.tensor([3, 1, 2, 3, 2])[:, None]
    keep("", {"memory": memory, "present": present[:, None, None]})
    attention = nn.MultiheadAttention(6, 2, batch_first=True)
    case("cross", attention, torch.randn(5, 4, 6), lambda layer, x: layer(x, memory, memory, ~present)[0])


def losses() -> None:
    labels, padded, targets = torch.tensor([2, 0, 1, 2, 2]), torch.tensor([2, -100, 1, 0, -100]), torch.rand(5, 3)
    keep("", {"labels": labels, "padded": padded, "targets": targets})
    weights = torch.tensor([0.5, 2.0, 1.25])
    cases: dict[str, Callable[..., Tensor]] = {
        "cross-entropy": lambda _, x: F.cross_entropy(x, labels),
        "ignored": lambda _, x: F.cross_entropy(x, padded),
        "weighted": lambda _, x: F.cross_entropy(x, padded, weights),
        "smoothed": lambda _, x: F.cross_entropy(x, padded, weights, label_smoothing=0.2),
        "binary": lambda _, x: F.binary_cross_entropy_with_logits(x, targets),
        "squared": lambda _, x: F.mse_loss(x, targets),
        "absolute": lambda _, x: F.l1_loss(x, targets),
        "huber": lambda _, x: F.huber_loss(x, targets, delta=0.7),
    }
    for name, loss in cases.items():
        case(name, nn.Identity(), torch.randn(5, 3), loss)


def spatial() -> None:
    layers = {
        "transposed": nn.ConvTranspose2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 1), 2, dilation=(1, 2)),
        "groupnorm": nn.GroupNorm(2, 4),
        "nearest": nn.Upsample(scale_factor=2),
        "nearest-to-size": nn.Upsample((7, 3)),
        "bilinear": nn.Upsample((7, 3), mode="bilinear"),
        "aligned": nn.Upsample((1, 7), mode="bilinear", align_corners=True),
        "adaptive-mean": nn.AdaptiveAvgPool2d((3, 2)),
        "adaptive-mean-up": nn.AdaptiveAvgPool2d((2, 6)),
        "global-mean": nn.AdaptiveAvgPool2d(1),
        "adaptive-max": nn.AdaptiveMaxPool2d((3, 3)),
    }
    for name, layer in layers.items():
        case(name, layer, torch.randn(3, 5, 4, 4), channels_last)
    case("groupnorm-rows", nn.GroupNorm(2, 6), torch.randn(5, 6))
    case("batchnorm-rows", nn.BatchNorm1d(3), torch.randn(5, 3))
    case("conv1d", nn.Conv1d(4, 6, 3, 2, 1, 2, 2), torch.randn(5, 7, 4), lambda layer, x: layer(x.mT).mT)


def recurrent() -> None:
    lengths = torch.tensor([4, 1, 3, 4, 2])
    keep("", {"lengths": lengths})

    def with_state(layer: nn.RNNBase, x: Tensor) -> Tensor:
        """Starts from a state that is made of x, and puts the last state beside the outputs."""
        h = torch.stack([x[:, 0] * scale for scale in (1, -1, 0.5, 2)])
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        outputs, last = layer(packed, (h, h.cos()) if isinstance(layer, nn.LSTM) else h)
        outputs, _ = nn.utils.rnn.pad_packed_sequence(outputs, batch_first=True)
        states = last if isinstance(last, tuple) else (last,)
        return torch.cat([outputs.flatten(1), *(s.transpose(0, 1).flatten(1) for s in states)], 1)

    for name, kind in {"lstm": nn.LSTM, "gru": nn.GRU}.items():
        plain = kind(2, 3, bias=False, batch_first=True, bidirectional=True)
        case(name, plain, torch.randn(5, 4, 2), lambda layer, x: layer(x)[0])
        case(f"{name}-stacked", kind(2, 2, 2, batch_first=True, bidirectional=True), torch.randn(5, 4, 2), with_state)
    with torch.random.fork_rng():
        case("rnn-stacked", nn.RNN(2, 2, 2, batch_first=True, bidirectional=True), torch.randn(5, 4, 2), with_state)
        case("rnn-relu", nn.RNN(2, 3, 1, "relu", batch_first=True), torch.randn(5, 4, 2), lambda layer, x: layer(x)[0])


def turn(x: Tensor, interleaved: bool, base: float) -> Tensor:
    """Rotary positions, as products of complex numbers."""
    time, depth = x.shape[-2:]
    angles = torch.outer(torch.arange(float(time)), base ** (-torch.arange(0, depth, 2) / depth))
    pairs = torch.complex(x[..., 0::2], x[..., 1::2]) if interleaved else torch.complex(*x.chunk(2, -1))
    turned = pairs * torch.exp(1j * angles)
    return torch.view_as_real(turned).flatten(-2) if interleaved else torch.cat((turned.real, turned.imag), -1)


def grouped_queries(layer: nn.ModuleDict, x: Tensor) -> Tensor:
    q, k, v = (layer[f"{name}_proj"](x).unflatten(2, (-1, 2)).transpose(1, 2) for name in "qkv")
    heads = F.scaled_dot_product_attention(turn(q, False, 1e4), turn(k, False, 1e4), v, is_causal=True, enable_gqa=True)
    return layer["o_proj"](heads.transpose(1, 2).flatten(2))


def tokens() -> None:
    case("rotary", nn.Identity(), torch.randn(3, 2, 4, 6), lambda _, x: turn(x, False, 1e4))
    case("interleaved", nn.Identity(), torch.randn(3, 4, 6), lambda _, x: turn(x, True, 50))
    projections = {f"{name}_proj": nn.Linear(8, 4 if name in "kv" else 8, bias=False) for name in "qkvo"}
    case("grouped-queries", nn.ModuleDict(projections), torch.randn(5, 3, 8), grouped_queries)
    bags, weights = torch.tensor([[1, 4, 0], [0, 0, 0], [2, 2, 5], [0, 3, 0], [5, 1, 4]]), torch.randn(5, 3)
    keep("", {"bag-weights": weights})
    for mode in ("sum", "mean", "max"):
        case(f"bag-{mode}", nn.EmbeddingBag(6, 3, mode=mode), bags)
        case(f"padded-bag-{mode}", nn.EmbeddingBag(6, 3, mode=mode, padding_idx=0), bags)
    case("weighted-bag", nn.EmbeddingBag(6, 3, mode="sum"), bags, lambda layer, x: layer(x, None, weights))


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    layers()
    losses()
    spatial()
    recurrent()
    tokens()
    save_file(tensors, Path(__file__).parent / "layers.safetensors")
