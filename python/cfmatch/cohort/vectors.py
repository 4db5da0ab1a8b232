"""How a note, an image or a trajectory becomes a block of columns."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.errors import InputError
from cfmatch.media import Media


@dataclass(frozen=True, eq=False)
class VectorCoding:
    """The embedding, then an indicator if it is ever missing. Its raw form is rows x dimensions."""

    media: Media
    center: Floats
    span: float  # one for the whole block, so that its shape is kept; 0 when it does not vary
    has_missing: bool
    scales: Floats | float = 1.0  # brings dimensions in different units to one

    @classmethod
    def learn(
        cls, media: Media, column: pd.Series, threads: int | None, progress: bool
    ) -> tuple["VectorCoding", np.ndarray, Ints, tuple[str, ...]]:
        """The coding, the raw form, each row's rank by its vector (-1 if missing), and notes."""
        found = media.embed(column, threads=threads, progress=progress)
        if (found.codes < 0).all():
            raise InputError(f"Column {media.column!r} is missing in every row. Leave it out.")
        distinct, ranks = np.unique(found.distinct, axis=0, return_inverse=True)
        ranks = np.r_[ranks.ravel(), -1][found.codes]
        counts = np.bincount(ranks[ranks >= 0], minlength=len(distinct))
        center = np.einsum("i,ij->j", counts / counts.sum(), distinct)
        span = 2 * float(np.abs((distinct - center) / found.scales).max()) * (len(distinct) > 1)
        coding = cls(found.pinned or media, center, span, bool((ranks < 0).any()), found.scales)
        return coding, _rows(distinct, ranks), ranks, tuple(found.notes)

    @property
    def name(self) -> Hashable:
        return self.media.column

    @property
    def width(self) -> int:
        return len(self.center) * (self.span > 0)

    @property
    def names(self) -> list[str]:
        names = [f"{self.name}[{j}]" for j in range(self.width)]
        return names + [f"{self.name} (missing)"] * self.has_missing

    @property
    def units(self) -> list[tuple[float, float]]:
        spans = self.span * self.scales * np.ones(len(self.center))
        own = list(zip(self.center - spans / 2, spans, strict=True))[: self.width]
        return own + [(0.0, 1.0)] * self.has_missing

    def read(self, column: pd.Series) -> tuple[np.ndarray, Bools]:
        found = self.media.embed(column)
        missing = found.codes < 0
        distinct = np.empty((0, len(self.center))) if missing.all() else found.distinct
        if distinct.shape[1] != len(self.center):
            raise InputError(
                f"Column {self.name!r} embeds to {distinct.shape[1]} numbers a row, and to "
                f"{len(self.center)} in the fit. Give it in the same form as then."
            )
        return _rows(distinct, found.codes), missing & (not self.has_missing)

    def write(self, vectors: np.ndarray, out: Floats) -> None:
        if self.has_missing:
            out[-1] = np.isnan(vectors[:, 0])
        if self.span:
            spans = self.span * self.scales
            out[: self.width] = np.nan_to_num((vectors - self.center) / spans).T + 0.5

    def features(self, column: pd.Series) -> Iterator[tuple[str, Floats]]:
        """None: the values were embedded once, and `Cohort.embedded` holds the result."""
        return iter(())


def _rows(distinct: np.ndarray, codes: Ints) -> np.ndarray:
    return np.vstack([distinct, np.full(distinct.shape[1], np.nan, distinct.dtype)])[codes]
