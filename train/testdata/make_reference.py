"""Write small models, their data and PyTorch's losses into this folder.

Needs torch and safetensors. The models are those of bench/peers/torch_peer.py, narrowed.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

HERE = Path(__file__).parent
ROWS, BATCH, EPOCHS = 15, 7, 3  # so that an epoch ends with a batch of one row
TOKENS, WIDTH, HEADS, CONTEXT = 11, 12, 3, 6


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        d = WIDTH
        self.norm1, self.qkv, self.proj = nn.LayerNorm(d), nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.norm2, self.up, self.down = nn.LayerNorm(d), nn.Linear(d, 4 * d), nn.Linear(4 * d, d)

    def forward(self, x: Tensor) -> Tensor:
        n, t, d = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(n, t, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(heads.transpose(1, 2).reshape(n, t, d))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(TOKENS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, TOKENS)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.token(x) + self.position.weight))).flatten(0, 1)


class FlattenChannelsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def build(kind: str) -> tuple[nn.Module, Tensor, Tensor]:
    """A model with its inputs and labels, the same on every call."""
    torch.manual_seed(1)
    if kind == "gpt":
        tokens = torch.randint(TOKENS, (ROWS, CONTEXT + 1))
        return GPT(), tokens[:, :-1], tokens[:, 1:]
    labels = torch.randint(4, (ROWS,))
    if kind == "mlp":
        mlp = nn.Sequential(nn.Linear(9, 17), nn.ReLU(), nn.Linear(17, 8), nn.ReLU(), nn.Linear(8, 4))
        return mlp, torch.randn(ROWS, 9), labels
    cnn = nn.Sequential(
        nn.Conv2d(2, 5, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(5, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        FlattenChannelsLast(), nn.Linear(2 * 2 * 6, 10), nn.ReLU(), nn.Linear(10, 4),
    )  # fmt: skip
    return cnn, torch.randn(ROWS, 9, 8, 2), labels


OPTIMIZERS: dict[str, Callable[[Iterable[Tensor]], torch.optim.Optimizer]] = {
    "sgd": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9),
    "adam": lambda p: torch.optim.Adam(p, 0.01, weight_decay=0.05),
    "adamw": lambda p: torch.optim.AdamW(p, 0.01, weight_decay=0.5),
    "nesterov-clip-cosine": lambda p: torch.optim.SGD(p, 0.3, momentum=0.8, nesterov=True, weight_decay=0.01),
}


def losses(kind: str, name: str) -> list[float]:
    model, x, y = build(kind)
    if kind == "cnn":
        x = x.permute(0, 3, 1, 2)
    optimizer = OPTIMIZERS[name](model.parameters())
    batches = list(zip(x.split(BATCH), y.split(BATCH), strict=True)) * EPOCHS
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    found = []
    for inputs, labels in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels.flatten())
        loss.backward()
        if "clip" in name:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        if "cosine" in name:
            schedule.step()
        found.append(round(loss.item(), 7))
    return found


def main() -> None:
    for kind in ("mlp", "cnn", "gpt"):
        model, x, y = build(kind)
        save_file(model.state_dict(), HERE / f"{kind}.safetensors")
        expected = {name: json.dumps(losses(kind, name)) for name in OPTIMIZERS}
        save_file({"x": x.contiguous(), "y": y.contiguous()}, HERE / f"{kind}-run.safetensors", expected)


if __name__ == "__main__":
    main()
