"""Weights that blend the members of a stack."""

import numpy as np

from cfmatch._types import Floats


def simplex_weights(errors: Floats, weights: Floats) -> Floats:
    """The non-negative weights, summing to one, whose blend of `errors` is smallest."""
    from scipy.optimize import nnls

    members = errors.shape[1]
    gram = (errors.T * weights) @ errors
    # The small ridge splits the weight evenly between members that agree.
    gram = gram / max(np.diag(gram).min(), 1e-10 * np.trace(gram), 1e-300) + 1e-6 * np.eye(members)
    # With a soft sum constraint the solution only shrinks, so rescaling makes it exact.
    system = np.vstack([np.linalg.cholesky(gram, upper=True), np.ones(members)])
    solution = nnls(system, np.r_[np.zeros(members), 1.0])[0]
    return solution / solution.sum()
