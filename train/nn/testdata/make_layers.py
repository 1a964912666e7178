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


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    layers()
    losses()
    save_file(tensors, Path(__file__).parent / "layers.safetensors")
