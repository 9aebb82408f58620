"""From one image file to pixels. Exported models carry this code, to decode as training did."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from rung_trainables.data.levels import Levels, to_bytes
from rung_trainables.errors import InputError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # height, width

IMAGE_ENDINGS = (
    ".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png",
    ".pnm", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
MAX_PIXELS = 50_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "ICO", "PSD")
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


class Encoded(NamedTuple):
    """An image file, and what to call it in an error."""

    name: str
    content: Path | bytes


def read_pixels(encoded: Encoded, size: Size, levels: Levels) -> Pixels:
    """[H, W, 3] bytes."""
    return to_rgb(read_image(encoded, size), size, levels)


def read_image(
    encoded: Encoded, size: Size, most_pixels: int = MAX_PIXELS
) -> Image.Image | NDArray[Any]:
    """The upright image, to be scaled to `size`. If it has over 8 bits, its values."""
    with _opened(encoded, size, most_pixels) as image:
        has_low_bytes = image.mode in ("RGB", "RGBA") and ";16" in _raw_mode(image)
        if image.format == "TIFF" and _is_stack(image):
            raise ValueError("it is a stack of pages; save each as a file")
        if not has_low_bytes:
            return upright(image)
        ImageOps.exif_transpose(image, in_place=True)
        values = np.asarray(image).astype(np.uint16)
    del image
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
    with _opened(encoded, size, most_pixels) as image:
        raw = _raw_mode(image)
        other = raw[:-1] + _OTHER_BYTE[raw[-1]]
        image.tile = [
            tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
            for tile in image.tile
        ]
        ImageOps.exif_transpose(image, in_place=True)
        values[..., :3] <<= 8
        values[..., :3] |= np.asarray(image)[..., :3]
    return values


def upright(image: Image.Image) -> Image.Image | NDArray[Any]:
    """Turns it in place by its EXIF tag. Gives it in grey or RGB or, if it is deep, its values."""
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image) if image.mode[0] in "IF" else _on_white(image)


def to_rgb(image: Image.Image | NDArray[Any], size: Size, levels: Levels) -> Pixels:
    """What `read_image` gave, stretched to `size`. A fourth channel is 8 bits of opacity."""
    if isinstance(image, np.ndarray):
        pixels = to_bytes(image, levels)
        if pixels.shape[2:] == (4,):
            pixels[..., 3] = image[..., 3]
        image = _on_white(Image.fromarray(pixels))
    return np.asarray(resize(image, size).convert("RGB"))


def resize(image: Image.Image, size: Size) -> Image.Image:
    """Stretches the whole image to `size`."""
    return image.resize(size[::-1], Image.Resampling.BILINEAR)


def upright_size(encoded: Encoded) -> Size:
    """Without decoding the pixels, where the format allows."""
    with _opened(encoded, None, MAX_PIXELS) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        is_sideways = orientation in _SIDEWAYS and image.format != "TIFF"  # Pillow turns those
        return image.size if is_sideways else (image.height, image.width)


@contextmanager
def _opened(encoded: Encoded, size: Size | None, most_pixels: int) -> Iterator[Any]:
    """A JPEG is decoded at down to an eighth of its sides, where that leaves twice `size`."""
    name, content = encoded
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file,
        ):
            Image.init()
            image = Image.open(file, formats=[kind for kind in _FORMATS if kind in Image.OPEN])
            is_jpeg = image.format in ("JPEG", "MPO")
            if size:
                image.draft(None, (2 * max(size),) * 2)
            if image.width * image.height > most_pixels and (size or not is_jpeg):
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(
            f"data: {name} is over the limit of {MAX_PIXELS:,} pixels. Scale it down, or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
        is_unknown = isinstance(error, UnidentifiedImageError)
        cause = "unknown format; JPEG and PNG work" if is_unknown else error
        raise InputError(
            f"data: {name} is not a readable image ({cause}). Repair or remove it."
        ) from None


def _raw_mode(image: Any) -> str:
    """How a PNG or TIFF stores its pixels, such as `RGB;16B`."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments).replace("LA;16", "LA")


def _is_stack(image: Any) -> bool:
    """Later pages of another size are previews."""
    if not image.is_animated:
        return False
    first = image.size
    image.seek(1)
    second = image.size
    image.seek(0)
    return bool(first == second)


def _on_white(image: Image.Image) -> Image.Image:
    """In grey or RGB, with white behind whatever is transparent."""
    if image.has_transparency_data:
        front = image if image.mode == "RGBA" else image.convert("RGBA")
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), front).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
