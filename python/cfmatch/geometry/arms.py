"""The default geometry for several arms."""

from collections.abc import Sequence

import numpy as np

from cfmatch._types import Floats

# Two arms' logits mirror each other, so at half weight they are the default's one coordinate.
_WEIGHTS = np.array([1.0, 0.5])


def join_arms(points: Sequence[Floats]) -> Floats:
    """Eq. 19: from each arm's points under `Auto`, that arm's surface and its scaled logit."""
    return np.hstack([z[:, 1:] * _WEIGHTS for z in points])
