"""Writes images.zip: an image in each mode, and as NAME.rgb what Pillow makes of it at 12x8.

Run it in this folder, with Pillow and NumPy.
"""

import io
import zipfile
from typing import Any

import numpy as np
from PIL import Image, ImageOps

SIZE = (12, 8)
y, x = np.mgrid[0:24, 0:40]
colour = Image.fromarray(np.dstack([x * 6, y * 10, 200 - x * y // 5]).astype(np.uint8))
grey = colour.convert("L")
alpha = Image.fromarray((255 - y * 11).astype(np.uint8))


def expected(content: bytes) -> bytes:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB").resize(SIZE, Image.BILINEAR).tobytes()


def add(archive: zipfile.ZipFile, name: str, image: Image.Image, **options: Any) -> None:
    file = io.BytesIO()
    image.save(file, Image.registered_extensions()[name[name.index(".") :]], **options)
    for member, content in (name, file.getvalue()), (name + ".rgb", expected(file.getvalue())):
        archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)


with zipfile.ZipFile("images.zip", "w") as z:
    for kind in "png", "jpg", "bmp", "gif":
        add(z, f"colour.{kind}", colour)
    add(z, "colour.webp", colour, lossless=True)
    add(z, "lossy.webp", colour, quality=100)
    add(z, "lossy-alpha.webp", Image.merge("RGBA", [*colour.split(), alpha]), quality=100)
    add(z, "progressive.jpg", colour, progressive=True, subsampling=0)
    add(z, "cmyk.jpg", colour.convert("CMYK"), quality=95)
    add(z, "profile.jpg", colour, icc_profile=bytes(200_000))
    add(z, "palette.png", colour.quantize(64))
    add(z, "palette-alpha.png", colour.quantize(8), transparency=0)
    add(z, "alpha.png", Image.merge("RGBA", [*colour.split(), alpha]))
    add(z, "grey.jpg", grey)
    add(z, "grey.png", grey)
    add(z, "grey-palette.png", grey.quantize(16))
    add(z, "grey-alpha.png", Image.merge("LA", [grey, alpha]))
    add(z, "grey-1-bit.png", grey.convert("1"))
    add(z, "grey-16-bits.png", Image.fromarray(np.asarray(grey).astype(np.uint16) * 256 + 77))
    for value in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[value % 2]
        exif[0x010F], exif[0x0112] = "a maker", value
        add(z, f"turned-{value}.jpg", colour, exif=exif, subsampling=0)
        add(z, f"turned-{value}.png", colour, exif=exif)
