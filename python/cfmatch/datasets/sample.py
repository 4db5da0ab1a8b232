"""A sample whose potential outcomes are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfmatch._types import Floats


@dataclass(frozen=True)
class Sample:
    """One sample: what an analyst sees (x, arm, y) and the truth behind it."""

    x: Floats
    arm: NDArray[np.int64]
    y: Floats
    mu0: Floats
    mu1: Floats
    propensity: Floats
    y0: Floats
    y1: Floats

    @property
    def covariates(self) -> list[str]:
        """The names that `table` gives the columns of `x`."""
        return [f"x{column}" for column in range(self.x.shape[1])]

    def table(self) -> pd.DataFrame:
        """The covariates, `treated` and `outcome`: a new table, which never holds the truth."""
        covariates = pd.DataFrame(self.x, columns=self.covariates, copy=True)
        return covariates.assign(treated=self.arm, outcome=self.y)


def observe(
    rng: np.random.Generator,
    x: Floats,
    mu0: Floats,
    tau: Floats,
    logit: Floats,
    noise: Floats | float,
) -> Sample:
    """Assign arms and add independent Gaussian noise to each potential outcome."""
    propensity = 1.0 / (1.0 + np.exp(-logit))
    arm = (rng.random(len(x)) < propensity).astype(np.int64)
    mu1 = mu0 + tau
    y0, y1 = np.stack([mu0, mu1]) + noise * rng.standard_normal((2, len(x)))
    return Sample(x, arm, np.where(arm == 1, y1, y0), mu0, mu1, propensity, y0, y1)
