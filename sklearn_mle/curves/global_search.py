"""Differential evolution inside bounds, from a population that local searches have seeded."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, stats

from .._typing import Array
from .least_squares import Residuals, levenberg_marquardt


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
    size = 10 * len(low) + 10
    shares = stats.qmc.LatinHypercube(len(low), rng=generator).random(2 * size)
    # Bounds are often loose by orders of magnitude, so half the points crowd towards zero.
    nearest = np.clip(0, low, high)
    points = low + shares * (high - low)
    points[::2] = nearest + (points[::2] - nearest) * 10 ** -generator.uniform(
        0, 2, (size, len(low))
    )
    points[0] = start

    def place(angles: Array) -> Array:
        return low + (high - low) * np.sin(angles) ** 2

    def finite_loss(point: Array) -> float:
        return value if (value := loss(point)) < 1e150 else 1e150

    if len(residuals(start)) >= len(low):
        for point in points[:size]:
            angles = np.arcsin(np.sqrt(np.clip((point - low) / (high - low), 0, 1)))
            point[:] = place(
                levenberg_marquardt(lambda a: residuals(place(a)), angles, 60 * len(low))
            )
    return optimize.differential_evolution(
        finite_loss,
        bounds.T,
        init=points,
        maxiter=60,
        tol=1e-6,
        polish=False,
        rng=generator,
        callback=lambda intermediate_result: progress(),
    ).x
