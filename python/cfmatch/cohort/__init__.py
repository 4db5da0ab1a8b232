"""Tables in, checked arrays out; folds."""

from cfmatch.cohort.cohort import Cohort
from cfmatch.cohort.encoder import Encoder
from cfmatch.cohort.folds import deal_folds
from cfmatch.cohort.roles import Roles

__all__ = ["Cohort", "Encoder", "Roles", "deal_folds"]
