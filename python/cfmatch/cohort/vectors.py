"""How a note, an image or a trajectory becomes a block of columns."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.threads import in_threads
from cfmatch.errors import CfmatchWarning, InputError
from cfmatch.media import Media, Vectors


@dataclass(frozen=True, eq=False)
class VectorCoding:
    """The embedding, then an indicator if it is ever missing. Its raw form is rows x dimensions."""

    media: Media
    center: Floats
    span: float  # one for the whole block, so that its shape is kept; 0 when it does not vary
    has_missing: bool
    scales: Floats | float = 1.0  # brings dimensions in different units to one
    threads: int | None = None  # the fit's, which new rows are held to as well
    ready_made: bool | None = None  # whether the fit was given vectors; older files do not say

    @classmethod
    def learn(
        cls, media: Media, column: pd.Series, threads: int | None, progress: bool
    ) -> tuple["VectorCoding", np.ndarray, Ints, tuple[str, ...]]:
        """The coding, the raw form, each row's rank by its vector (-1 if missing), and notes."""
        found = media.embed(column, jobs=partial(in_threads, threads=threads), progress=progress)
        if (found.codes < 0).all():
            raise InputError(f"Column {media.column!r} is missing in every row. Leave it out.")
        distinct, ranks = np.unique(found.distinct, axis=0, return_inverse=True)
        ranks = np.r_[ranks.ravel(), -1][found.codes]
        counts = np.bincount(ranks[ranks >= 0], minlength=len(distinct))
        center = np.einsum("i,ij->j", counts / counts.sum(), distinct)
        span = 2 * float(np.abs((distinct - center) / found.scales).max()) * (len(distinct) > 1)
        media, has_missing = found.pinned or media, bool((ranks < 0).any())
        coding = cls(media, center, span, has_missing, found.scales, threads, found.ready_made)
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
        """Return the rows' vectors, and mark those with an unread note or an unforeseen gap."""
        found = self.media.embed(column, jobs=partial(in_threads, threads=self.threads))
        missing = found.codes < 0
        if self.ready_made not in (None, found.ready_made) and not missing.all():
            forms = {True: "ready-made vectors", False: "values to embed"}
            now, then = forms[found.ready_made], forms[not found.ready_made]
            raise InputError(
                f"Column {self.name!r} holds {now}, and held {then} in the fit, so they may not "
                "come from one encoder. Give it in the same form as then."
            )
        distinct = np.empty((0, len(self.center))) if missing.all() else found.distinct
        if distinct.shape[1] != len(self.center):
            raise InputError(
                f"Column {self.name!r} embeds to {distinct.shape[1]} numbers a row, and to "
                f"{len(self.center)} in the fit. Give it in the same form as then."
            )
        return _rows(distinct, found.codes), (missing & (not self.has_missing)) | self._unread(
            found
        )

    def _unread(self, found: Vectors) -> Bools:
        if found.unread is None or not found.unread.any():
            return np.zeros(len(found.codes), bool)
        warnings.warn(" ".join(found.notes), CfmatchWarning, stacklevel=2)
        return np.r_[found.unread, False][found.codes]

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
