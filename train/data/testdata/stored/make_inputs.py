"""Writes inputs.zip, the invented data that earlier releases made the encodings beside it from.

Run it in this folder, with pandas, pyarrow and Pillow.
"""

import io
import zipfile

import numpy as np
import pandas as pd
from PIL import Image

ROWS = 40
draw = np.random.default_rng(1)


def add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def saved(pixels: np.ndarray, kind: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


table = pd.DataFrame({
    "day": pd.date_range("2024-01-01", periods=ROWS, freq="3D"),
    "size": np.where(draw.random(ROWS) < 0.1, np.nan, draw.lognormal(0, 2, ROWS).round(2)),
    "region": draw.choice(["EU", "NA", "SA", ""], ROWS),
    "colour": draw.choice(["red", "Red", "green", "blue", ""], ROWS),
    "sold": draw.choice(["no", "yes"], ROWS),
})
typed = pd.DataFrame({
    "at": pd.to_datetime(draw.integers(1.6e9, 1.7e9, ROWS), unit="s", utc=True).tz_convert("Asia/Tokyo"),
    "wait": pd.to_timedelta(draw.integers(0, 9999, ROWS), unit="s").as_unit("ms"),
    "grade": draw.choice(["007", "7", "1.10", "NA"], ROWS),
    "answer": draw.choice(["maybe", "never", "NA"], ROWS),
    "price": draw.normal(9, 2, ROWS).round(2),
})
with zipfile.ZipFile("inputs.zip", "w") as z:
    add(z, "table.csv", table.to_csv(index=False).encode())
    add(z, "typed.parquet", typed.to_parquet(index=False))
    for i in range(2):
        colour = draw.integers(0, 256, (7, 9 + i, 3), np.uint8)
        shape = np.dstack([np.full_like(colour, 255), 255 * (colour[..., 0] > 99).astype(np.uint8)])
        for kind in "png", "jpeg", "bmp", "gif", "webp":
            add(z, f"images/{i}/colour.{kind}", saved(colour, kind))
        add(z, f"images/{i}/grey.bmp", saved(colour[..., 0], "bmp"))
        add(z, f"images/{i}/deep.png", saved(draw.integers(0, 4096, (6, 6), np.uint16), "png"))
        add(z, f"images/{i}/white.png", saved(shape, "png"))
