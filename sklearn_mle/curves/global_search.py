"""Differential evolution inside bounds, from a population that local searches have seeded.

The method is that of Storn and Price (1997), as SciPy implements it.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, stats

from .._typing import Array
from .least_squares import Residuals, levenberg_marquardt

#: The local searches for each argument, and the iterations of each search and of the evolution.
_SEARCHES, _ITERATIONS = 10, 60
#: The orders of magnitude by which points are drawn towards zero.
_DECADES = 2
#: The relative deviation of the population's losses at which it has converged.
_TOLERANCE = 1e-6
#: Stands for a loss that is not finite, and can still be squared.
_WORST_LOSS = 1e150


def global_search(
    loss: Callable[[Array], float],
    residuals: Residuals,
    bounds: Array,
    start: Array,
    generator: np.random.Generator,
    progress: Callable[[], bool],
) -> Array:
    """Return the best point found. ``residuals`` need only lead towards a low ``loss``."""
    low, high = bounds
    size = _SEARCHES * (len(low) + 1)
    shares = stats.qmc.LatinHypercube(len(low), rng=generator).random(2 * size)
    # Bounds are often loose by orders of magnitude, so half the points crowd towards zero.
    nearest = np.clip(0, low, high)
    points = low + shares * (high - low)
    shrinkage = 10 ** -generator.uniform(0, _DECADES, (size, len(low)))
    points[::2] = nearest + (points[::2] - nearest) * shrinkage
    points[0] = start

    def place(angles: Array) -> Array:
        """Map any values into the bounds, which Levenberg-Marquardt knows nothing of."""
        return low + (high - low) * np.sin(angles) ** 2

    def finite_loss(point: Array) -> float:
        return value if (value := loss(point)) < _WORST_LOSS else _WORST_LOSS

    if len(residuals(start)) >= len(low):
        for point in points[:size]:
            angles = np.arcsin(np.sqrt(np.clip((point - low) / (high - low), 0, 1)))
            budget = _ITERATIONS * len(low)
            point[:] = place(levenberg_marquardt(lambda a: residuals(place(a)), angles, budget))
    return optimize.differential_evolution(
        finite_loss,
        bounds.T,
        init=points,
        maxiter=_ITERATIONS,
        tol=_TOLERANCE,
        polish=False,
        rng=generator,
        callback=lambda intermediate_result: progress(),
    ).x
