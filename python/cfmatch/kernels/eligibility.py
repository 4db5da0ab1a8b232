"""Which donors a query may have, and the pairs that an assignment makes."""

from dataclasses import dataclass
from typing import NamedTuple

from cfmatch._types import Floats, Ints


@dataclass(frozen=True)
class Eligibility:
    """A pair shares a stratum, and in each caliper column `abs(query - donor) <= width`."""

    query_strata: Ints  # 0 or more
    donor_strata: Ints
    query_values: Floats  # rows x calipers; there may be no column
    donor_values: Floats
    widths: Floats


class Pairs(NamedTuple):
    """Positions among the queries and the donors, by query and then nearest first."""

    query: Ints
    donor: Ints
    distance: Floats
