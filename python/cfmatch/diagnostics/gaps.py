"""The covariates on which two weightings of a cohort differ."""

from collections.abc import Hashable

import numpy as np

from cfmatch._types import Floats, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.coding import CodeCoding, LevelCoding

_NAMED = 5
_USUAL = 0.8  # the mean size of a standard normal


def gaps(cohort: Cohort, weights: Floats, target: Floats, luck: bool) -> dict[Hashable, float]:
    """Return how far each covariate under `weights` lies from the target, largest first.

    For a number that is the difference of means in SDs. For a category it is the share of the
    target that would have to change level. `luck` takes off what chance alone would give.
    """
    x, encoder, shares = cohort.x, cohort.encoder, target / target.sum()
    apart = weights / weights.sum() - shares
    means, chance = np.abs(apart @ x), luck * np.linalg.norm(apart)
    coded = {factor.start: factor for factor in cohort.factors}
    found = {}
    for coding, at in encoder.spans():
        if isinstance(coding, CodeCoding):
            codes = coded[at.start].codes(x)
            moved = np.abs(totals(codes, apart)) - luck * _USUAL * np.sqrt(totals(codes, apart**2))
            found[coding.name] = float(moved.sum() / 2)
        elif isinstance(coding, LevelCoding) and at.stop - at.start > 1:
            found[coding.name] = float(encoder.sd[at] @ (means[at] - _USUAL * chance) / 2)
        else:
            widest = at.start + int(means[at].argmax())
            size = means[widest]
            if size > 0.1:  # a flag that is rare in the cohort may be less so in the target
                size /= np.sqrt(max(float(np.cov(x[:, widest], aweights=shares, ddof=0)), 1.0))
            found[coding.name] = float(size - np.sqrt(2 * np.log(2 * x.shape[1])) * chance)
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def telling_apart(cohort: Cohort, first: Floats, second: Floats) -> list[Hashable]:
    """Return the few covariates that most distinguish two weightings."""
    sizes = gaps(cohort, first, second, luck=True)
    least = min(0.25, max(sizes.values()) / 2)
    return [name for name, size in sizes.items() if size >= least][:_NAMED] or [*sizes][:1]
