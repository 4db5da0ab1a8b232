"""Pictures, through a pretrained image encoder."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cfmatch.errors import InputError
from cfmatch.media.base import Mapper, Unusable, Vectors, holds_vectors, nothing
from cfmatch.media.exposure import Exposure, check_clipping, check_scale
from cfmatch.media.pictures import PixelRange, digest, picture, stored
from cfmatch.media.pretrained import FIRST_RECIPE, SAFELY, Pretrained

_SETTINGS = "preprocessor_config.json"
_SIDE = 224  # pixels, unless the model says otherwise
_SURVEYED = 200  # pictures; they come in the order of their hashes, so these are a fair sample


@dataclass(frozen=True)
class Image(Pretrained):
    """A column of paths, file contents, PIL images or arrays; or of ready-made vectors.

    `model` is a name on the Hugging Face hub or a folder. Each picture is resized whole, not
    cropped. `pixel_range` gives the values that are black and white in every picture, such as
    `(0, 4095)` for 12-bit scans; without it, the pixels' type does. `cache` is a folder to keep
    the vectors in.
    """

    model: str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
    batch_size: int = field(default=8, kw_only=True)
    pixel_range: PixelRange | None = field(default=None, kw_only=True)
    # The white of each type whose scale the fit has checked. A new picture may then be dark.
    surveyed: tuple[int, ...] = field(default=(), init=False, repr=False)

    extra: ClassVar[str] = "image"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pixel_range is not None:
            object.__setattr__(self, "pixel_range", _black_and_white(self.pixel_range))

    def embed(self, values: pd.Series, *, jobs: Mapper = map, progress: bool = False) -> Vectors:
        if holds_vectors(values):
            return self.as_given(values)
        digests, rows, codes = self.distinct(values, partial(digest, pixel_range=self.pixel_range))
        if not digests:
            return nothing(codes)
        surveyed, notes = self._survey(values, rows[:_SURVEYED], jobs)
        folder = self.folder()
        distinct = self.remembered(
            folder,
            digests,
            lambda new: self._encode(folder, values, [rows[i] for i in new], jobs, progress),
        )
        return Vectors(distinct, codes, notes, pinned=self.pinned_to(folder, surveyed=surveyed))

    def _by_row(self, values: pd.Series, read: Callable[[Any], Any]) -> Callable[[int], Any]:
        """Return a function that reads one row's cell, and names the row if it cannot."""
        cells = values.to_numpy()

        def read_row(row: int) -> Any:
            try:
                return read(cells[row])
            except Unusable as problem:
                raise self.refusal(values, row, problem) from problem.__cause__

        return read_row

    def _survey(
        self, values: pd.Series, rows: list[int], jobs: Mapper
    ) -> tuple[tuple[int, ...], tuple[str, ...]]:
        """Check the scale of each type of pixel that is new. Return those checked, and notes."""
        if self.recipe == FIRST_RECIPE:
            return (), ()
        measure = self._by_row(values, lambda cell: Exposure.of(stored(cell), self.pixel_range))
        new = [each for each in jobs(measure, rows) if each.white not in self.surveyed]
        whites, notes = sorted({each.white for each in new}), []
        if self.pixel_range is None:
            for white in whites:
                notes += check_scale(self.column, [each for each in new if each.white == white])
        elif new:
            notes += check_clipping(self.column, new)
        return (*self.surveyed, *whites), tuple(notes)

    def _encode(
        self, folder: Path, values: pd.Series, rows: list[int], jobs: Mapper, progress: bool
    ) -> np.ndarray:
        torch = self.library("torch")
        with self.confined():
            network = self.load(folder)
            with self.blaming_model():
                settings = json.loads((folder / _SETTINGS).read_bytes())
                size, prepare = _size(settings), self._colours(folder, settings)
            encoder = getattr(network, "vision_model", network)
            if network.config.model_type == "vit_mae" and self.recipe != FIRST_RECIPE:
                encoder = _unmasked(torch, network)
            read = self._by_row(values, lambda cell: picture(cell, self.pixel_range).resize(size))

            def forward(batch: list[int]) -> Any:
                pixels = torch.as_tensor(prepare([read(row) for row in batch]))
                states = encoder(pixel_values=pixels.contiguous().to(self.device)).last_hidden_state
                if states.ndim == 4:  # a convolutional network's map of features
                    return states.mean(dim=(2, 3))
                return torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1)

            batches = [rows[i : i + self.batch_size] for i in range(0, len(rows), self.batch_size)]
            return self.run(forward, batches, jobs, progress)

    def _colours(self, folder: Path, settings: dict[str, Any]) -> Callable[[list[Any]], Any]:
        """Return a function that scales and orders the pictures' channels as the model expects."""
        if self.recipe == FIRST_RECIPE:
            return partial(_standardized, settings)
        kind = self.library("transformers").AutoImageProcessor
        processor = kind.from_pretrained(folder, **SAFELY)
        whole = {"do_resize": False, "do_center_crop": False, "return_tensors": "pt"}
        return lambda pictures: processor(images=pictures, **whole)["pixel_values"]


def _black_and_white(given: Any) -> PixelRange:
    ends = list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series) else []
    numeric = all(isinstance(end, Real) and not isinstance(end, bool) for end in ends)
    if not (len(ends) == 2 and numeric and -np.inf < ends[0] < ends[1] < np.inf):
        raise InputError(
            f"pixel_range is {given!r:.60}. Use the value that is black and the larger one that "
            "is white, such as (0, 4095)."
        )
    return float(ends[0]), float(ends[1])


def _size(settings: dict[str, Any]) -> tuple[Any, Any]:
    """Return the width and height that the model reads."""
    size: Any = settings.get("crop_size" if settings.get("do_center_crop") else "size") or _SIDE
    if not isinstance(size, dict):
        return size, size
    side = size.get("shortest_edge", _SIDE)
    return size.get("width", side), size.get("height", side)


def _unmasked(torch: Any, network: Any) -> Callable[..., Any]:
    """Return a masked autoencoder that sees every patch. It sorts them by `noise`, even so."""
    network.config.mask_ratio = 0.0
    order = torch.arange(network.embeddings.patch_embeddings.num_patches, device=network.device)
    return lambda pixel_values: network(pixel_values, noise=order.expand(len(pixel_values), -1))


def _standardized(settings: dict[str, Any], pictures: list[Any]) -> np.ndarray:
    """Scale the colours as the first recipe did, for the fits that were saved under that one."""
    scaled = np.stack([np.asarray(each, np.float32) for each in pictures]) / 255
    if settings.get("do_normalize", True):
        mean, spread = (np.array(settings[key], np.float32) for key in ("image_mean", "image_std"))
        scaled = (scaled - mean) / spread
    return scaled.transpose(0, 3, 1, 2)
