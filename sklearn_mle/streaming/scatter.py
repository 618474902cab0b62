"""All that least squares needs of some rows: a centre and a root of the scatter of X and y."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..data.moments import Moments
from ..least_squares.solve import LeastSquares

#: Forgetting leaves each direction the information of so many rows.
_LEAST_ROWS = 0.1


def scatter(moments: Moments, solution: LeastSquares, intercept: bool) -> tuple[Array, Array]:
    """Return the centre, which is zero without an intercept, and a root of the mean products."""
    factor, count = solution.factor, len(moments.mean)
    assert factor is not None
    fitted = solution.coefficients.reshape(-1, np.size(solution.residual_squares))
    root = np.zeros((len(factor.root) + 1, count + fitted.shape[1]))
    root[:-1, factor.columns] = factor.root * factor.deviation
    root[:-1, count:] = fitted[intercept:]
    root[-1, count:] = np.sqrt(solution.residual_squares / moments.total)
    centre = np.append(moments.origin + moments.mean, fitted[0]) if intercept else 0 * root[0]
    return centre, root


def unforgotten(root: Array, widest: Array, total: float, decay: float) -> Array:
    """Enlarge the rows of a root that forgetting would leave with next to no information.

    That changes no coefficient. ``widest`` is the greatest deviation that each column has had.
    """
    rows = total * np.square(root[:-1, : len(widest)] / np.where(widest, widest, 1)).sum(axis=1)
    factors = np.clip(_LEAST_ROWS / (rows * decay), 1, 1 / decay)
    return root * np.sqrt(np.append(factors, 1))[:, None]


def pseudo_rows(scatters: Sequence[tuple[Array, Array]], totals: Array) -> tuple[Array, Array]:
    """Return a few weighted rows with those scatters and totals (Julier and Uhlmann, 1997)."""
    points = [centre + np.vstack([root, -root]) * np.sqrt(len(root)) for centre, root in scatters]
    counts = list(map(len, points))
    return np.vstack(points), np.repeat(totals / counts, counts)
