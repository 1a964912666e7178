"""Writes the files of this folder: small models as PyTorch's two exporters write them.

NAME-new.onnx and NAME-old.onnx have each exporter's defaults, and NAME-plain.onnx has optimize=False.
NAME.npz has an input x and its output y, the state_dict under "before.", and under "after." the
state_dict after one step of SGD, at a rate of 0.1, on the sum of sin(y).

Usage: python export.py, in this folder, with PyTorch 2.10
"""

import copy

import numpy as np
import onnx
import torch
from torch import Tensor, nn


class Language(nn.Module):
    """Has a tied head, and many tensors that are equal."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.ModuleDict({"embedding": nn.Embedding(11, 4), "norm": nn.LayerNorm(4)})
        self.start, self.end = nn.Parameter(torch.zeros(1, 1, 4)), nn.Parameter(torch.zeros(1, 1, 4))
        self.scale = nn.Parameter(torch.tensor(2.0))
        block = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 4, bias=False))
        self.body["blocks"] = nn.ModuleList([block, copy.deepcopy(block)])
        self.head = nn.Linear(4, 11, bias=False)
        self.head.weight = self.body["embedding"].weight

    def forward(self, ids: Tensor) -> Tensor:
        x = self.body["embedding"](ids) + self.start
        for block in self.body["blocks"]:
            x = x + block(x)
        return self.head(self.body["norm"](x) * self.scale + 2 + self.end)


class Layers(nn.Module):
    """Has layers whose weights the exporters rearrange, and one that is called twice."""

    def __init__(self) -> None:
        super().__init__()
        self.twice = nn.Linear(4, 4)
        self.norms = nn.Sequential(nn.GroupNorm(3, 3), nn.PReLU(3), nn.GroupNorm(1, 3))
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.cross = nn.ModuleList(nn.MultiheadAttention(4, 2, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        y = self.norms(self.twice(self.twice(x)))
        y = self.attention(y, y, y)[0] + y
        for layer in self.cross:
            y = layer(y, x, x)[0] + y
        return self.twice(y[:, -1])


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, 2, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(4, 3, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(self.lstm(x)[0])[0]


def normed(inputs: int, outputs: int, size: int) -> nn.Sequential:
    norm = nn.BatchNorm2d(outputs)
    for t in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        t.data.uniform_(0.5, 1.5)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False), norm)


class Residual(nn.Module):
    """With a shortcut, two convolutions share an input."""

    def __init__(self, shortcut: bool) -> None:
        super().__init__()
        self.stem, self.layer1 = normed(3, 4, 1), normed(4, 4, 3)
        self.shortcut = normed(4, 4, 1) if shortcut else nn.Identity()
        self.fc = nn.Linear(4, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x).relu()
        return self.fc((self.layer1(x) + self.shortcut(x)).mean((2, 3))).softmax(1)


class Buffers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.centers = nn.Parameter(torch.rand(4))
        self.register_buffer("inv_std", torch.rand(4))
        self.register_buffer("adjacency", torch.rand(4, 4))
        self.fc = nn.Linear(4, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc((x - self.centers) * self.inv_std @ self.adjacency).sigmoid().squeeze(1)


def write(name: str, model: nn.Module, x: Tensor, forms: str) -> None:
    model.eval()
    for form in forms.split():
        file = f"{name}-{form}.onnx"
        options = {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}}
        if form != "old":
            options = {"dynamic_shapes": [{0: "batch"}], "optimize": form == "new", "external_data": False}
        torch.onnx.export(model, (x,), file, input_names=["x"], output_names=["y"], verbose=False, **options)
        graph = onnx.load(file)
        for node in graph.graph.node:  # the other notes are long, and have paths
            kept = [note for note in node.metadata_props if note.key.endswith(("fx_node", "name_scopes"))]
            node.ClearField("metadata_props")
            node.metadata_props.extend(kept)
        onnx.save(graph, file)
    arrays = {f"before.{key}": t.clone() for key, t in model.state_dict().items()}
    y = model(x)
    y.sin().sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    arrays |= {f"after.{key}": t for key, t in model.state_dict().items()} | {"x": x, "y": y.detach()}
    np.savez_compressed(name, **{key: t.numpy() for key, t in arrays.items() if "num_batches" not in key})


if __name__ == "__main__":
    torch.manual_seed(0)
    write("language", Language(), torch.randint(11, (2, 3)), "new old")
    write("layers", Layers(), torch.rand(2, 3, 4), "new old")
    write("recurrent", Recurrent(), torch.rand(2, 3, 4), "old")
    write("residual", Residual(shortcut=False), torch.rand(2, 3, 4, 4), "new old")
    write("shortcut", Residual(shortcut=True), torch.rand(2, 3, 4, 4), "new plain")
    write("buffers", Buffers(), torch.rand(2, 4), "new old")
