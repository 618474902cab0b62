"""Keep a finished fit's likelihood as a quadratic, from which a stream can go on."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from .._typing import Array
from ..fitting.coordinates import Coordinates
from ..fitting.method import Guard
from ..fitting.ridges import Ridge, precision
from ..fitting.search import Found
from ..guards.protected_mean import Blend
from ..linalg.blocks import block_diagonal
from ..posterior.memory import Memory, Quadratic

#: A larger model is not remembered, since that would triple its size.
MOST_REMEMBERED = 1000
#: A combination of standardised columns with less variance than this is constant.
_CONSTANT = 1e-11


def stored_ridges(ridges: Sequence[Ridge]) -> tuple[tuple[object, ...], ...]:
    """Return ridges as plain data."""
    return tuple(((r.part.start, r.part.stop), *r[1:]) for r in ridges)


def ridges_of(quadratic: Quadratic) -> list[Ridge]:
    """Undo `stored_ridges`."""
    return [Ridge(slice(*ends), *rest) for ends, *rest in quadratic.ridges]


def _quadratic(found: Found, places: Array) -> Quadratic:
    point, penalty = found.solution.point, found.penalty
    curvature, linear = point.curvature, penalty.linear + np.zeros(len(places))
    if found.likelihood.family.kinked:
        curvature = found.likelihood.expected_curvature(point.coefficients)
    if point.adjustment is not None:  # that cost does not grow with the rows
        linear = linear + point.adjustment.gradient
    rest = penalty.precision - precision(found.ridges, len(places))
    return Quadratic(
        places, point.coefficients, curvature, stored_ridges(found.ridges), rest, linear
    )


def part_of(quadratic: Quadratic, places: Array, ridges: Sequence[Ridge]) -> Quadratic:
    """Return the quadratic in some of the coefficients, with the others held."""
    return Quadratic(
        places,
        quadratic.coefficients[places],
        quadratic.curvature[places][:, places],
        stored_ridges(ridges),
        quadratic.precision[places],
        quadratic.linear[places],
    )


def noise_of(quadratic: Quadratic, size: int) -> Quadratic:
    """Return the quadratic in the coefficients after the first parameter's ``size``."""
    ridges = [
        ridge._replace(part=slice(ridge.part.start - size, ridge.part.stop - size))
        for ridge in ridges_of(quadratic)
        if ridge.part.start
    ]
    return part_of(quadratic, np.arange(size, len(quadratic.places)), ridges)


def _dormant(coordinates: Coordinates) -> tuple[tuple[int, Array], ...]:
    """Return the combinations of each parameter's columns that have been constant."""
    moments, found = coordinates.moments, []
    for index, basis in enumerate(coordinates.bases):
        if not (places := np.flatnonzero(basis.aliased[1:])).size:
            continue
        columns = basis.columns[places]
        mean, units = moments.mean[columns], np.sqrt(moments.variance[columns])
        covariance = moments.gram[1:, 1:][columns][:, columns] / moments.total - np.outer(
            mean, mean
        )
        units = np.where(units > 0, units, 1)
        values, vectors = linalg.eigh(covariance / units / units[:, None])
        for slopes in (vectors[:, values < _CONSTANT] / units[:, None]).T:
            direction = np.zeros(len(basis.aliased))
            direction[0], direction[1 + places] = -mean @ slopes, slopes
            found.append((index, direction))
    return tuple(found)


def remember(
    coordinates: Coordinates, found: Found, blend: Blend | None, dispersion: Array | None
) -> Memory | None:
    """Return what a stream needs of a fit to plain columns, unless it is too large."""
    bases, size = coordinates.bases, coordinates.parts[0].stop
    too_wide = sum(len(basis.aliased) for basis in bases) > MOST_REMEMBERED
    if too_wide or any(coordinates.groups) or any(basis.unseen is not None for basis in bases):
        return None
    transform = block_diagonal([basis.transform for basis in bases])
    everything, constant, noise = np.arange(transform.shape[1]), None, None
    joint = _quadratic(found, everything)
    places = np.append(everything[:size], coordinates.intercepts).astype(int)
    # In other families, a constant noise would move the location even if its formula were right.
    protected = (
        Guard.BLEND in coordinates.problem.method.guards and coordinates.family.follows_variance
    )
    if blend is not None:
        if protected or blend.share > 0.5:
            noise, constant = noise_of(joint, size), _quadratic(blend.constant, places)
        joint = _quadratic(blend.joint, everything)
    elif protected and len(places) < len(everything):
        constant = part_of(joint, places, [r for r in found.ridges if not r.part.start])
    sizes, ranges = tuple(basis.size for basis in bases), found.solution.point.ranges
    return Memory(
        transform,
        coordinates.origin,
        sizes,
        joint,
        ranges,
        _dormant(coordinates),
        constant,
        noise,
        dispersion,
    )
