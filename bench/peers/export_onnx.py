"""Exports models of field_peer.py with both of PyTorch's exporters, for BenchmarkONNX.

Usage: export_onnx.py FOLDER
"""

import sys
from pathlib import Path

import torch
from field_peer import MODELS


def export(name: str, folder: Path) -> None:
    build, _, _, rows = MODELS[name]
    model, example = build().eval(), tuple(rows(2)[:-1])
    with torch.no_grad():
        for weight in model.parameters():  # the exporters merge tensors that are equal
            weight += 0.01 * torch.randn_like(weight)
    torch.onnx.export(model, example, folder / f"{name}-dynamo.onnx", dynamic_shapes=[{0: "batch"}], verbose=False,
                      optimize=False)  # the optimizer can give two convolutions one folded bias
    torch.onnx.export(model, example, folder / f"{name}-script.onnx", input_names=["x"], dynamic_axes={"x": {0: "batch"}},
                      dynamo=False, do_constant_folding=False)


if __name__ == "__main__":
    for name in "resnet18", "mobilenet", "bert":
        export(name, Path(sys.argv[1]))
