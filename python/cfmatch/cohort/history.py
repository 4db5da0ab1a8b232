"""An untreated history, as checked arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import units
from cfmatch.cohort.codes import refuse_codes
from cfmatch.cohort.coding import Covariate
from cfmatch.cohort.encoder import Encoder
from cfmatch.cohort.matrix import build_matrix
from cfmatch.cohort.numbers import read_numbers
from cfmatch.cohort.order import canonical_order
from cfmatch.cohort.redundancy import refuse_wild_values
from cfmatch.cohort.roles import Roles, as_names, split_media
from cfmatch.cohort.table import Columns, Table
from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError

_FEWEST_ROWS = 50
_FEWEST_OBSERVED = 20


@dataclass(frozen=True)
class Schema:
    """How a table becomes covariates and responses: the surrogates, then the outcome."""

    encoder: Encoder
    surrogates: tuple[Hashable, ...]
    outcome: Hashable
    binary: Bools
    center: Floats  # a 0/1 response is left as it is
    scale: Floats

    @property
    def covariates(self) -> list[Hashable]:
        return [coding.name for coding in self.encoder.codings]

    def read_surrogates(self, columns: Columns) -> Floats:
        """Standardised as in the history; NaN where missing."""
        values = np.column_stack(
            [read_numbers(columns[n]).in_user_units() for n in self.surrogates]
        )
        for name, column, binary in zip(self.surrogates, values.T, self.binary, strict=False):
            if binary and not _is_binary(column):
                raise InputError(f"The surrogate {name!r} was 0/1 in the history. Code it so here.")
        return (values - self.center[:-1]) / self.scale[:-1]


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Rows in canonical order, which is as good as random."""

    x: Floats
    s: Floats
    y: Floats
    schema: Schema
    notes: tuple[str, ...]

    @classmethod
    def from_table(
        cls,
        data: Any,
        covariates: Sequence[Hashable],
        surrogates: Sequence[Hashable],
        outcome: Hashable,
        categorical: Sequence[Hashable],
        missing: str,
        as_is: Sequence[Hashable],
        threads: int | None = None,
        progress: bool = False,
    ) -> "History":
        names, covariates = as_names("surrogates", surrogates), as_names("covariates", covariates)
        _refuse_clashes(split_media(covariates)[0], names, outcome)
        # The outcome decides which rows count, as a treatment does elsewhere.
        roles = Roles(outcome, None, covariates, categorical=categorical, missing=missing)
        table = Table.read(data, [*roles.used, *names])
        columns, left_out = units.select_units(table.columns, roles)
        y, notes = units.read_outcome(columns[outcome]), units.noted(left_out)
        refuse_codes(columns, [outcome, *names, *roles.measured], as_is, outcome)
        if len(y) < _FEWEST_ROWS:
            raise InputError(f"The history has {len(y)} rows. It needs at least {_FEWEST_ROWS}.")
        responses = np.column_stack([*(_read_surrogate(columns, name) for name in names), y])
        media = {each.column: each for each in roles.media}
        read = [
            Covariate.embed(media[n], columns[n], threads, progress)
            if n in media
            else Covariate.read(n, columns[n], n in roles.categorical)
            for n in roles.covariates
        ]
        matrix = build_matrix(
            read, None, lambda hashes: canonical_order(hashes, [*responses.T], None)
        )
        responses = responses[matrix.order]
        refuse_wild_values(responses, [str(name) for name in (*names, outcome)])
        binary = np.array([_is_binary(column) for column in responses.T])
        center = np.where(binary, 0, np.nanmean(responses, axis=0))
        scale = np.where(binary, 1, np.nanstd(responses, axis=0))
        responses = (responses - center) / scale
        schema = Schema(matrix.encoder, names, outcome, binary, center, scale)
        return cls(matrix.x, responses[:, :-1], responses[:, -1], schema, (*notes, *matrix.notes))


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _read_surrogate(columns: Columns, name: Hashable) -> Floats:
    values = read_numbers(columns[name]).in_user_units()
    observed = values[~np.isnan(values)]
    if len(observed) < _FEWEST_OBSERVED or np.ptp(observed) == 0:
        raise InputError(
            f"The surrogate {name!r} is constant, or observed in under {_FEWEST_OBSERVED} rows, "
            "so nothing can be learned from it. Take it out of surrogates=."
        )
    return values


def _refuse_clashes(
    covariates: Sequence[Hashable], surrogates: Sequence[Hashable], outcome: Hashable
) -> None:
    if outcome is None or not surrogates:
        raise InputError("Name the outcome, and at least one surrogate: an earlier outcome.")
    if both := [name for name in surrogates if name in covariates]:
        raise InputError(
            f"{listed(both)} is in both surrogates= and covariates=. A covariate is measured "
            "before the treatment and a surrogate after it: list each column once."
        )
    if outcome in (*covariates, *surrogates):
        raise InputError(f"The outcome {outcome!r} cannot also be a covariate or a surrogate.")
