"""How much of the surfaces' curvature is still in doubt, and along which columns."""

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.crossfit import CrossFit, importance_in
from cfmatch.learn.linear import with_constant

_PROBES = 400
_MOST_COLUMNS = 24
_USUAL_SHARE = 3 / 5  # of the rows, that a fit sees under five folds
_EVENNESS = 0.75  # a power below 1, since a column's importance is itself an estimate


def roughness(fit: CrossFit, x: Floats, noise: float, folds: int) -> Floats | None:
    """Return each column's part in the surfaces' doubtful curvature, in SDs of the noise.

    The squares add up to the variance among the fits or, if that is less, to the variance of the
    surfaces about a plane. A user's model gives None.
    """
    surfaces, probes = fit.final, x[:: len(x) // _PROBES + 1]
    sizes = np.mean([importance_in(each, probes) for each in surfaces.fits], axis=0) ** _EVENNESS
    count = min(_MOST_COLUMNS, len(probes) // 4)
    sizes[np.argsort(-sizes, kind="stable")[count:]] = 0
    if not (sizes.any() and noise > 0):
        return None
    mu = surfaces.predict(np.where(sizes > 0, probes, probes[0])).mean
    design = with_constant(probes[:, sizes > 0])
    bend = mu - design @ np.linalg.lstsq(design, mu, rcond=1e-9)[0]
    # Under fewer folds each fit sees fewer rows, and they disagree even about a smooth surface.
    share = min((folds - 2) / folds / _USUAL_SHARE, 1)
    doubt = min(np.mean(bend**2), share * np.mean(fit.out_of_fold.spread**2))
    return sizes / np.linalg.norm(sizes) * np.sqrt(doubt / noise)
