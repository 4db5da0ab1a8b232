"""Single values of the user's table as a page shows them: numbers, notes, pictures and runs."""

from io import BytesIO
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cfmatch.cohort import Cohort
from cfmatch.media import Image, Media, Series, Text
from cfmatch.media.base import Unusable, is_missing, numbers
from cfmatch.media.pictures import picture
from cfmatch.report import html
from cfmatch.report.text import Block, Page, Passage, Table, Thumbnail, label

_LETTERS = 60
_NOTE_LETTERS = 400
_SIDE = 96  # pixels
_NEIGHBORS = 20  # in a notebook


def shown(value: Any, media: Media | None = None) -> str:
    if isinstance(value, bytes) and not isinstance(media, Image):
        value = value.decode(errors="backslashreplace")
    if is_missing(value) or (media and isinstance(value, str) and not value.strip()):
        return "missing"
    if isinstance(media, Text) and isinstance(value, str):
        rest = len(value) - _NOTE_LETTERS
        return Passage(value[:_NOTE_LETTERS] + f"… ({rest:,} more characters)" * (rest > 0))
    if isinstance(media, Series):
        return _trajectory(numbers(value, "a trajectory"))
    if media and isinstance(value, list | tuple | np.ndarray) and _is_flat(value):
        return f"{len(value):,} numbers" if len(value) else "missing"
    if isinstance(media, Image):
        return _thumbnail(value, media)
    if isinstance(value, Real) and not isinstance(value, int | np.integer):
        number = float(value)
        return f"{number:z,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:z.4g}"
    return str(value)[:_LETTERS]


def _is_flat(value: Any) -> bool:
    return not len(value) or pd.api.types.is_scalar(value[0])


def _trajectory(path: np.ndarray) -> str:
    if np.isnan(path).all():
        return "missing"
    seen = [each[~np.isnan(each)] for each in path.reshape(len(path), -1).T[:3]]
    ends = [f"{each[0]:z.3g} to {each[-1]:z.3g}" if len(each) else "missing" for each in seen]
    more = "; …" * (path.size > 3 * len(path))
    return f"{len(path):,} step{'s' * (len(path) > 1)}: {'; '.join(ends)}{more}"


def _thumbnail(value: Any, media: Image) -> str:
    try:
        whole = picture(value, media.pixel_range)
    except Unusable:  # a file may have moved since the fit
        return "cannot be read"
    size = [max(round(side * _SIDE / max(whole.size)), 1) for side in whole.size]
    small = whole.resize(size)
    small.info.clear()  # a file's metadata stays behind
    small.save(png := BytesIO(), "PNG")
    cell = Thumbnail(f"{whole.width} by {whole.height} pixels")
    cell.png = png.getvalue()
    return cell


class Explanation(pd.DataFrame):
    """A frame of the values themselves, whose notebook view shows notes and pictures."""

    _metadata: ClassVar[list[str]] = ["_media"]

    def _repr_html_(self) -> str:
        first = self.iloc[: _NEIGHBORS + 1]
        blocks: list[Block] = [f"The first {len(first)} of {len(self):,} rows."]
        blocks *= len(first) < len(self)
        embedded = first.columns.isin(list(self._media))
        # Two tables, so that the notes have the page's width.
        for part in (first.loc[:, embedded], first.loc[:, ~embedded]):
            columns = [self._cells(name, column) for name, column in part.items()]
            rows = list(zip(map(label, part.index), *columns, strict=True))
            blocks.append(Table(("id", *map(str, part.columns)), rows))
        return html.view(Page("A unit, in the first row, beside its neighbours", blocks, {}))

    def _cells(self, name: Any, column: pd.Series) -> list[str]:
        blank = name in ("weight", "distance")  # the unit itself has neither
        return ["" if blank and is_missing(v) else shown(v, self._media.get(name)) for v in column]


def with_media(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """The last columns of `table` are the cohort's covariates, under those or other headings."""
    if not cohort.roles.media:
        return table
    names = cohort.covariates.columns
    headings = dict(zip(names, table.columns[-len(names) :], strict=True))
    explanation = Explanation(table)
    explanation._media = {headings[each.column]: each for each in cohort.roles.media}
    return explanation
