"""Pictures, through a pretrained image encoder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cfmatch.media.base import Unusable, Vectors, holds_vectors, nothing
from cfmatch.media.pictures import digest, picture
from cfmatch.media.pretrained import Pretrained

_SETTINGS = "preprocessor_config.json"
_SIDE = 224  # pixels, unless the model says otherwise


@dataclass(frozen=True)
class Image(Pretrained):
    """A column of paths, file contents, PIL images or arrays; or of ready-made vectors.

    `model` is a name on the Hugging Face hub or a folder. Each picture is resized whole, not
    cropped. `cache` is a folder to keep the vectors in.
    """

    model: str = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
    batch_size: int = field(default=8, kw_only=True)

    extra: ClassVar[str] = "image"

    def embed(
        self, values: pd.Series, *, threads: int | None = None, progress: bool = False
    ) -> Vectors:
        if holds_vectors(values):
            return self.as_given(values)
        digests, rows, codes = self.distinct(values, digest)
        if not digests:
            return nothing(codes)
        folder = self.folder()
        distinct = self.remembered(
            folder,
            digests,
            lambda new: self._encode(folder, values, [rows[i] for i in new], threads, progress),
        )
        return Vectors(distinct, codes, pinned=self.pinned_to(folder))

    def _encode(
        self, folder: Path, values: pd.Series, rows: list[int], threads: int | None, progress: bool
    ) -> np.ndarray:
        torch, cells = self.library("torch"), values.to_numpy()
        network = self.load(folder)
        with self._loading():
            size, mean, spread = _input(json.loads((folder / _SETTINGS).read_bytes()))
        encoder = getattr(network, "vision_model", network)

        def pixels(row: int) -> np.ndarray:
            try:
                return np.asarray(picture(cells[row]).resize(size), np.float32)
            except Unusable as problem:
                raise self.refusal(values, row, problem) from problem.__cause__

        def forward(batch: list[int]) -> Any:
            scaled = (np.stack([pixels(row) for row in batch]) / 255 - mean) / spread
            given = torch.from_numpy(scaled).permute(0, 3, 1, 2).contiguous().to(self.device)
            states = encoder(pixel_values=given).last_hidden_state
            if states.ndim == 4:  # a convolutional network's map of features
                return states.mean(dim=(2, 3))
            return torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1)

        batches = [rows[i : i + self.batch_size] for i in range(0, len(rows), self.batch_size)]
        return self.run(forward, batches, threads, progress)


def _input(settings: dict[str, Any]) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    """The width and height that the model reads, and the mean and spread of its colours."""
    size: Any = settings.get("crop_size" if settings.get("do_center_crop") else "size") or _SIDE
    if isinstance(size, dict):
        side = size.get("shortest_edge", _SIDE)
        size = size.get("width", side), size.get("height", side)
    else:
        size = size, size
    if not settings.get("do_normalize", True):
        return size, np.zeros(3, np.float32), np.ones(3, np.float32)
    mean, spread = (np.array(settings[name], np.float32) for name in ("image_mean", "image_std"))
    return size, mean, spread
