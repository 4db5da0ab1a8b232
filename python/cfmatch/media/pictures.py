"""A cell of an image column, as an upright picture in 8-bit colour."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cfmatch.media.base import Unusable

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|data:", re.IGNORECASE)
DEEP_COLOUR = "A colour file of 16 bits is read at 8, so give such pictures as arrays."

PixelRange = tuple[float, float]  # the values that are black and white


class Stored(NamedTuple):
    """A picture's pixels, upright and at the depth that they were stored in."""

    pixels: np.ndarray
    inverted: bool = False  # zero is white

    @property
    def white(self) -> int:
        """The value that is white by the pixels' type."""
        if self.pixels.dtype.kind == "f":
            return 1
        return 65535 if (self.pixels.dtype.kind, self.pixels.dtype.itemsize) == ("u", 2) else 255

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2:] in ((2,), (4,))


@contextmanager
def _reading(value: Any) -> Iterator[None]:
    try:
        yield
    except (Unusable, MemoryError):
        raise
    except Exception as error:  # each format's reader raises types of its own
        what = repr(str(value))[:200] if isinstance(value, str | os.PathLike) else "the value"
        reason = "it is in no known format" if "cannot identify" in str(error) else error
        raise Unusable(
            f"{what} cannot be read as an image ({reason!s:.200}). Give a path, the bytes of a "
            f"file ({', '.join(_FORMATS[:6])}), a PIL image or an array; or make it missing."
        ) from error


def _file(value: Any) -> bytes | None:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str | os.PathLike):
        return None
    if isinstance(value, str) and _URL.match(value.strip()):
        raise Unusable(f"{value!r:.60} is a URL, and nothing is fetched. Give the file's path.")
    if not (path := Path(value).expanduser()).is_file():
        raise FileNotFoundError("there is no such file")
    return path.read_bytes()


def digest(value: Any, pixel_range: PixelRange | None = None) -> bytes | None:
    """Equal for equal content, wherever it is stored. None for an empty cell."""
    if isinstance(value, str | bytes | list) and not (
        value.strip() if isinstance(value, str) else value
    ):
        return None
    with _reading(value):
        if (data := _file(value)) is None:
            upright = picture(value, pixel_range)
            data = repr(upright.size).encode() + upright.tobytes()
        # The range is part of what a cache must tell apart.
        return hashlib.sha256(data + (repr(pixel_range).encode() if pixel_range else b"")).digest()


def picture(value: Any, pixel_range: PixelRange | None = None) -> Any:
    """Return the cell as the encoder sees it: a PIL image in 8-bit colour."""
    from PIL import Image

    with _reading(value):
        found = stored(value)
        levels = _by_type(found) if pixel_range is None else _by_range(found, *pixel_range)
        return _on_white(Image.fromarray(255 - levels if found.inverted else levels))


def stored(value: Any) -> Stored:
    """Return the cell's pixels before any scaling."""
    from PIL import Image, ImageOps

    with _reading(value):
        if (data := _file(value)) is not None:
            value = Image.open(io.BytesIO(data), formats=_FORMATS)
        if not isinstance(value, Image.Image):
            if (pixels := _array(value)).dtype not in (bool, np.uint8):
                return Stored(pixels)
            value = Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
        if (frames := getattr(value, "n_frames", 1)) > 1 and value.format != "MPO":
            raise Unusable(f"the image has {frames} frames. Give the one that is to be used.")
        upright = ImageOps.exif_transpose(value)
        if upright.mode[0] not in "IF":  # Pillow's own conversion would clip those at 255
            return Stored(np.asarray(_on_white(upright)))
        pixels = np.asarray(upright)
        if upright.mode == "I" and pixels.min() >= 0 and pixels.max() < 2**16:
            pixels = pixels.astype(np.uint16)
        # Pillow leaves a deep TIFF whose zero is white as it is.
        inverted = upright.mode.startswith("I;16") and getattr(value, "tag_v2", {}).get(262) == 0
        return Stored(pixels, inverted)


def _on_white(image: Any) -> Any:
    from PIL import Image

    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _array(value: Any) -> np.ndarray:
    if np.ma.is_masked(value):
        raise Unusable("some of its pixels are masked. Fill them, alike in every picture.")
    pixels = np.asarray(value)
    if pixels.dtype == object and pixels.ndim:  # Arrow's nested lists
        pixels = np.stack([np.stack(row) for row in pixels])
    if pixels.dtype.kind not in "biuf" or not pixels.ndim:
        raise TypeError(f"it is {value!r:.60}")
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise Unusable(
            f"an array of shape {pixels.shape} is not an image. Give height by width, or height "
            "by width by 1 to 4 channels."
        )
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _by_type(found: Stored) -> np.ndarray:
    """Scale to 8 bits by the pixels' type. Stretching each image would erase how bright it is."""
    pixels = found.pixels
    _require_finite(pixels)
    if pixels.min() < 0 or pixels.max() > found.white:
        raise Unusable(
            f"its {pixels.dtype} pixels run from {pixels.min():g} to {pixels.max():g}, outside 0 "
            f"to {found.white}. Say which values are black and white in every picture: "
            "pixel_range=(black, white)."
        )
    if pixels.dtype == np.uint8:
        return pixels
    return np.rint(pixels * (255 / found.white)).astype(np.uint8)


def _by_range(found: Stored, black: float, white: float) -> np.ndarray:
    """Scale to 8 bits between two values, and clip what lies beyond them."""
    pixels = found.pixels
    _require_finite(pixels)
    # Among raw scans, a picture that is already scaled would come out as one flat grey.
    if pixels.dtype == np.uint8:
        scaled = black < 0 or white > 255
    else:
        fractions = found.white == 1 and pixels.min() >= 0 and 0 < pixels.max() <= 1
        scaled = fractions and white - black > 16
    if scaled:
        raise Unusable(
            f"its pixels are on a scale of 0 to {found.white}, and pixel_range is ({black:g}, "
            f"{white:g}). Give every picture in the same units. {DEEP_COLOUR}"
        )
    if found.has_alpha and (black, white) != (0, found.white):
        raise Unusable("pixel_range does not tell the scale of its alpha channel. Leave that out.")
    shares = (pixels.astype(float) - black) / (white - black)
    return np.rint(255 * shares.clip(0, 1)).astype(np.uint8)


def _require_finite(pixels: np.ndarray) -> None:
    if not np.isfinite(pixels).all():
        raise Unusable("some of its pixels are NaN or infinite. Fill them, alike in every picture.")
