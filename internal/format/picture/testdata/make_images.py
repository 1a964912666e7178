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


def write(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def saved(name: str, image: Image.Image, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, Image.registered_extensions()[name[name.index(".") :]], **options)
    return file.getvalue()


def add(archive: zipfile.ZipFile, name: str, image: Image.Image, **options: Any) -> None:
    content = saved(name, image, **options)
    write(archive, name, content)
    write(archive, name + ".rgb", expected(content))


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
        add(z, f"turned-{value}.webp", colour, exif=exif, lossless=True)
        add(z, f"turned-{value}.tif", colour, exif=exif, compression="tiff_lzw")

    # The orientation follows 200 kB of other segments, or of other chunks and the pixels.
    content = saved("a.jpg", colour, exif=exif, subsampling=0)
    late = content[:2] + (b"\xff\xe2" + (50_002).to_bytes(2, "big") + bytes(50_000)) * 4 + content[2:]
    write(z, "turned-late.jpg", late)
    write(z, "turned-late.jpg.rgb", expected(late))
    add(z, "turned-late.webp", colour, exif=exif, lossless=True, icc_profile=bytes(200_000))

    for compression in "raw", "packbits", "tiff_adobe_deflate":
        add(z, f"colour-{compression}.tif", colour, compression=compression)
    add(z, "grey-fax.tif", grey.convert("1"), compression="group4")
    add(z, "grey-fax-white-is-zero.tif", grey.convert("1"), compression="group4", tiffinfo={262: 0})
    add(z, "grey-16-bits.tif", Image.fromarray(np.asarray(grey).astype(np.uint16) * 256 + 77))
    add(z, "grey.bmp", grey)
    add(z, "grey-1-bit.bmp", grey.convert("1"))
    add(z, "animated.webp", colour, save_all=True, append_images=[grey.convert("RGB")], lossless=True)
    add(z, "lossy-animated.webp", Image.merge("RGBA", [*colour.split(), alpha]), save_all=True,
        append_images=[grey.convert("RGBA")], quality=100)
    write(z, "refused/jpeg.tif", saved("a.tif", colour, compression="jpeg"))
    write(z, "refused/big.tif", saved("a.tif", colour, big_tiff=True))

    # What torchvision's Resize(16) and CenterCrop(12) give: 26x16, and then the part from (7, 2).
    write(z, "cropped.rgb", colour.resize((26, 16), Image.BILINEAR).crop((7, 2, 19, 14)).tobytes())
