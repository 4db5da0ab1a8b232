"""A kernel's arguments, checked and in the form that Rust takes."""

import sys
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cfmatch._types import Bools, Floats
from cfmatch.errors import InputError
from cfmatch.kernels.eligibility import Eligibility


def read_rules(queries: ArrayLike, donors: ArrayLike, eligible: Eligibility | None) -> tuple:
    """Each side's coordinates, strata and caliper values, then the widths."""
    q, d = read_floats("queries", queries, ndim=2), read_floats("donors", donors, ndim=2)
    if eligible is None:
        return *((z, np.zeros(len(z), np.int64), np.empty((len(z), 0))) for z in (q, d)), []
    return (
        (
            q,
            _strata(eligible.query_strata),
            read_floats("query_values", eligible.query_values, ndim=2),
        ),
        (
            d,
            _strata(eligible.donor_strata),
            read_floats("donor_values", eligible.donor_values, ndim=2),
        ),
        read_floats("widths", eligible.widths, ndim=1).tolist(),
    )


def _strata(values: ArrayLike) -> NDArray[np.int64]:
    strata = _numbers("strata", values, ndim=1)
    if strata.dtype.kind == "f":
        raise InputError(f"`strata` holds {strata.dtype} values. Give whole numbers.")
    return np.require(strata, np.int64, ["C_CONTIGUOUS", "ALIGNED"])


def _numbers(name: str, values: ArrayLike, ndim: int) -> np.ndarray:
    if np.ma.is_masked(values):
        raise InputError(f"`{name}` has masked values. Drop or fill them.")
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"`{name}` holds {array.dtype} values. Give real numbers.")
    if array.ndim != ndim:
        wanted = "rows × columns" if ndim == 2 else "one-dimensional"
        raise InputError(f"`{name}` has the shape {array.shape}. It must be {wanted}.")
    return array


def read_floats(name: str, values: ArrayLike, ndim: int) -> Floats:
    return np.require(_numbers(name, values, ndim), np.float64, ["C_CONTIGUOUS", "ALIGNED"])


def read_arm(values: ArrayLike) -> Bools:
    arm = _numbers("arm", values, ndim=1)
    treated = arm != 0
    stray = treated & (arm != 1)
    if stray.any():
        raise InputError(f"`arm` holds {arm[stray][0]}. Use only 0 and 1, or booleans.")
    return treated


def read_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"`{name}` is {value!r}. Use a whole number, 1 or more.")
    return min(int(value), sys.maxsize)


def read_margin(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"`{name}` is {value!r}. Use a finite number, 0 or more.")
    return float(value)


def read_threads(threads: object) -> int | None:
    return None if threads is None else read_count("threads", threads)
