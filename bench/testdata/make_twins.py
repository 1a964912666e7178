"""Write twins.json: the losses of the peers' models, from weights and rows that a formula gives.

Needs torch. Each model takes two steps on one batch of two rows, with no dropout, and is then
evaluated on it. twins_test.go has the same formula.
"""

import json
import math
import sys
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

sys.path.insert(0, str(Path(__file__).parent.parent / "peers"))
from field_peer import MODELS

ROWS = 2
# In float32 this model's second loss differs by 0.002 even between PyTorch's own kernels.
IN_FLOAT64 = {"mobilenet"}


def fractions(name: str, shape: torch.Size) -> Tensor:
    """Numbers in [0, 1) that look random."""
    x = (np.arange(shape.numel(), dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))) * np.uint32(2654435761)
    x = (x ^ x >> 15) * np.uint32(2246822519)
    return torch.from_numpy(((x ^ x >> 13) >> 8).astype(np.float32) / 2**24).reshape(shape)


def weight(name: str, shape: torch.Size) -> Tensor:
    x = 2 * fractions(name, shape) - 1
    if len(shape) > 1:
        return x / math.sqrt(shape[1:].numel())
    return x / 8 + float(name.endswith("weight"))


def field(index: int, like: Tensor) -> Tensor:
    """A class is 0 or 1, and an id is below 4096 and often 0. Images are drawn as NHWC."""
    if like.dim() == 4:
        return field(index, like.permute(0, 2, 3, 1).flatten(1)).reshape(like.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
    x = fractions(f"field {index}", like.shape)
    if like.is_floating_point():
        return x
    return (x * (2 if like.dim() == 1 else 4096)).long() * (x > 0.1)


def twin(name: str) -> dict[str, object]:
    build, optimize, batch, rows = MODELS[name]
    model, fields = build(), [field(i, like) for i, like in enumerate(rows(ROWS))]
    if name == "bert":  # whose rows have no padding
        fields[0] += 1
    if name in IN_FLOAT64:
        model, fields[0] = model.double(), fields[0].double()
    for key, parameter in model.named_parameters():
        parameter.detach().copy_(weight(key, parameter.shape))
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0

    def loss() -> Tensor:
        return F.cross_entropy(model(*fields[:-1]), fields[-1].flatten())

    optimizer, losses = optimize(model.parameters()), []
    for _ in range(2):
        optimizer.zero_grad()
        losses.append(loss())
        losses[-1].backward()
        optimizer.step()
    model.eval()
    with FlopCounterMode(display=False) as counter:  # it leaves out attention and LSTMs
        losses.append(loss())
    return {
        "batch": batch,
        "float64": name in IN_FLOAT64,
        "names": zlib.crc32(" ".join(sorted(model.state_dict())).encode()),
        "flops": counter.get_total_flops() // ROWS,
        "losses": [value.item() for value in losses],
    }


if __name__ == "__main__":
    lines = ",\n".join(f'  "{name}": {json.dumps(twin(name))}' for name in MODELS)
    Path(__file__).with_name("twins.json").write_text(f"{{\n{lines}\n}}\n")
