"""Whether a column's pictures fill the scale that they are read on.

No single picture can tell: a 12-bit scan in a 16-bit file looks like a dark 16-bit one.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from cfmatch.errors import InputError
from cfmatch.media.pictures import DEEP_COLOUR, PixelRange, Stored

_SIDE = 256  # about this many rows and columns of a picture are looked at
_NARROW = 1 / 4  # of the scale: all that 14 bits can fill of 16
_DARK = 1 / 16  # of the scale: all that 12 bits can fill of 16
_ALL_CLIPPED = 0.99


class Exposure(NamedTuple):
    """The values that one picture uses."""

    white: int  # by its type
    low: float
    high: float
    clipped: float  # the share of its pixels outside `pixel_range`

    @classmethod
    def of(cls, found: Stored, pixel_range: PixelRange | None) -> "Exposure":
        """Measure a picture. In a deep one, a few hot pixels or a burned-in label do not count."""
        rows, columns = (max(side // _SIDE, 1) for side in found.pixels.shape[:2])
        pixels = found.pixels[::rows, ::columns].astype(float)
        pixels = pixels[..., :-1] if found.has_alpha else pixels
        low, high = np.quantile(pixels, [0, 1] if found.white == 255 else [0.01, 0.99])
        black, white = pixel_range or (0, found.white)
        return cls(found.white, low, high, float(np.mean((pixels < black) | (pixels > white))))


def check_scale(column: Hashable, exposures: Sequence[Exposure]) -> list[str]:
    """Refuse pictures of one type that use little of its scale, and describe a dark minority."""
    white = exposures[0].white
    lows, highs = np.array([(each.low, each.high) for each in exposures]).T
    if white == 255:  # 8 bits lose nothing by being dim, unless they are the top of 16
        narrow = 0 < highs.max() <= _DARK * 256
    else:
        narrow = np.quantile(highs, 0.9) - np.quantile(lows, 0.1) <= _NARROW * white
    if narrow:
        raise InputError(
            f"The pictures in column {column!r} use only about {lows.min():g} to {highs.max():g} "
            f"of their type's 0 to {white}, so the encoder would see few grey levels. Say which "
            "values are black and white, such as pixel_range=(0, 4095) for 12-bit scans, or "
            f"pixel_range=(0, {white}) to keep them as they are. {DEEP_COLOUR}"
        )
    if white == 255 or not (dark := np.mean(highs <= _DARK * white)):
        return []
    return [
        f"In column {column!r}, about {dark:.1%} of the pictures on a scale of 0 to {white} use "
        "under a sixteenth of it, and are read as nearly black. If they have fewer bits than the "
        "others, bring all to one scale first."
    ]


def check_clipping(column: Hashable, exposures: Sequence[Exposure]) -> list[str]:
    """Refuse a `pixel_range` that misses the pictures, and say how much a narrow one clips."""
    clipped = np.mean([each.clipped for each in exposures])
    if clipped > _ALL_CLIPPED:
        low, high = min(each.low for each in exposures), max(each.high for each in exposures)
        raise InputError(
            f"Nearly every pixel in column {column!r} lies outside pixel_range, so the pictures "
            f"would be blank. Give a range in their own units: they use about {low:g} to {high:g}."
        )
    if not clipped:
        return []
    return [
        f"In column {column!r}, about {max(clipped, 0.001):.1%} of the pixels lie outside "
        "pixel_range. They are read as black or white, and what they show is not adjusted for."
    ]
