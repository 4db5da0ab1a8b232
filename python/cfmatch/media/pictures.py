"""A cell of an image column, as an upright picture in 8-bit colour."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cfmatch.media.base import Unusable

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|data:", re.IGNORECASE)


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


def digest(value: Any) -> bytes | None:
    """Equal for equal content, wherever it is stored. None for an empty cell."""
    if isinstance(value, str | bytes | list) and not (
        value.strip() if isinstance(value, str) else value
    ):
        return None
    with _reading(value):
        if (data := _file(value)) is None:
            upright = picture(value)
            data = repr(upright.size).encode() + upright.tobytes()
        return hashlib.sha256(data).digest()


def picture(value: Any) -> Any:
    from PIL import Image, ImageOps

    with _reading(value):
        if (data := _file(value)) is not None:
            value = Image.open(io.BytesIO(data), formats=_FORMATS)
        if not isinstance(value, Image.Image):
            value = Image.fromarray(_levels(_array(value)))
        if (frames := getattr(value, "n_frames", 1)) > 1 and value.format != "MPO":
            raise Unusable(f"the image has {frames} frames. Give the one that is to be used.")
        upright = ImageOps.exif_transpose(value)
        if upright.mode[0] in "IF":  # Pillow's own conversion would clip these at 255
            pixels = np.asarray(upright)
            if upright.mode.startswith("I;16") and getattr(value, "tag_v2", {}).get(262) == 0:
                pixels = 65535 - pixels  # a TIFF whose zero is white, which Pillow leaves so
            deep = upright.mode == "I" and pixels.min() >= 0 and pixels.max() < 2**16
            upright = Image.fromarray(_levels(pixels.astype(np.uint16) if deep else pixels))
        if upright.has_transparency_data:
            white = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(white, upright.convert("RGBA"))
        return upright.convert("RGB")


def _array(value: Any) -> np.ndarray:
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


def _levels(pixels: np.ndarray) -> np.ndarray:
    """The type sets the scale. Stretching each image would erase how bright it is."""
    if pixels.dtype.kind in "bf":
        top = 1
    else:
        top = 65535 if (pixels.dtype.kind, pixels.dtype.itemsize) == ("u", 2) else 255
    if not (pixels.min() >= 0 and pixels.max() <= top):
        raise Unusable(
            f"its {pixels.dtype} pixels run from {pixels.min():g} to {pixels.max():g}. Scale all "
            "the images alike: decimals from 0 to 1, whole numbers from 0 to 255, or uint16."
        )
    return pixels if pixels.dtype == np.uint8 else np.rint(pixels * (255 / top)).astype(np.uint8)
