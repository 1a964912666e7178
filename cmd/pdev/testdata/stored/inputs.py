"""Writes the invented inputs of make.sh, and first weights that make a cnn and a gpt small.

It needs NumPy and Pillow.
"""

import json
import struct
from pathlib import Path

import numpy as np
from PIL import Image

random = np.random.default_rng(0)


def write_model(name: str, description: dict[str, object], shapes: dict[str, tuple[int, ...]]) -> None:
    header: dict[str, object] = {
        "__metadata__": {"pdev.version": "1", "pdev.kind": "model", "pdev.model": json.dumps(description)}
    }
    body = b""
    for tensor, shape in shapes.items():
        values = random.normal(0, 0.4, shape).astype("<f4").tobytes()
        header[tensor] = {"dtype": "F32", "shape": shape, "data_offsets": [len(body), len(body) + len(values)]}
        body += values
    text = json.dumps(header).encode()
    Path(name).write_bytes(struct.pack("<Q", len(text)) + text + body)


def layers(weights: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    return {f"{n}.weight": s for n, s in weights.items()} | {f"{n}.bias": s[:1] for n, s in weights.items()}


write_model(
    "first-cnn",
    {"kind": "cnn", "input": [8, 8], "outputs": 10, "hidden": [5], "channels": [2, 3]},
    layers({"0": (2, 1, 3, 3), "3": (3, 2, 3, 3), "7": (5, 12), "9": (10, 5)}),
)
block = {"norm1": (4,), "qkv": (12, 4), "proj": (4, 4), "norm2": (4,), "up": (16, 4), "down": (4, 16)}
write_model(
    "first-gpt",
    {"kind": "gpt", "input": [128], "outputs": 256, "hidden": None, "width": 4, "heads": 1, "blocks": 1},
    {"token.weight": (256, 4), "position.weight": (128, 4)}
    | layers({f"blocks.0.{n}": s for n, s in block.items()} | {"norm": (4,), "head": (256, 4)}),
)
Path("text.txt").write_text("".join(f"{a} and {b} make {a + b}.\n" for a in range(10) for b in range(10)))

# Images that are not square, and of the kinds that a later release decodes in another way.
for kind in ("deep", "clear"):
    Path("odd", kind).mkdir(parents=True, exist_ok=True)
for i in range(4):
    Image.fromarray(random.integers(0, 4096, (8, 12), np.uint16)).save(f"odd/deep/{i}.png")
    clear = np.full((8, 12, 4), 255, np.uint8)
    clear[..., 3] = 255 * random.integers(0, 2, (8, 12))
    Image.fromarray(clear).save(f"odd/clear/{i}.png")
