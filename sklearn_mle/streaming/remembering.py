"""Recover a finished fit's likelihood as a quadratic, from which a stream can go on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from .._typing import Array
from ..fitting.coordinates import Coordinates
from ..fitting.method import Guard
from ..fitting.ridges import Ridge, precision
from ..fitting.search import Found
from ..guards.protected_mean import Blend
from ..linalg.blocks import block_diagonal, consecutive
from ..posterior.coefficients import Posterior
from ..posterior.memory import Memory, Outline, Quadratic

#: A larger model is not remembered: its stream would hold and factorise several dense matrices.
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
    curvature = found.likelihood.usable_curvature(point)
    linear = penalty.linear + np.zeros(len(places))
    if point.adjustment is not None:  # the Cox-Reid adjustment does not grow with the rows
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
    """Return the quadratic in the scale and shape. The location has ``size`` coefficients."""
    ridges = [
        ridge._replace(part=slice(ridge.part.start - size, ridge.part.stop - size))
        for ridge in ridges_of(quadratic)
        if ridge.part.start
    ]
    return part_of(quadratic, np.arange(size, len(quadratic.places)), ridges)


def _unidentified(coordinates: Coordinates) -> tuple[tuple[int, Array], ...]:
    """Return the combinations of each parameter's columns that have been constant."""
    moments, found = coordinates.moments, []
    for index, basis in enumerate(coordinates.bases):
        if not (places := np.flatnonzero(basis.aliased[1:])).size:
            continue
        columns = basis.columns[places]
        mean, units = moments.mean[columns], np.sqrt(moments.variance[columns])
        products = moments.gram[1:, 1:][columns][:, columns] / moments.total
        covariance = products - np.outer(mean, mean)
        units = np.where(units > 0, units, 1)
        values, vectors = linalg.eigh(covariance / units / units[:, None])
        for slopes in (vectors[:, values < _CONSTANT] / units[:, None]).T:
            direction = np.zeros(len(basis.aliased))
            direction[0], direction[1 + places] = -mean @ slopes, slopes
            found.append((index, direction))
    return tuple(found)


def _is_protected(coordinates: Coordinates) -> bool:
    # In other families, a constant noise would move the location even if its terms were right.
    return Guard.BLEND in coordinates.problem.method.guards and coordinates.family.follows_variance


def _with_constant_noise(sizes: tuple[int, ...]) -> Array:
    """Return the places of the location's coefficients, and of the others' intercepts."""
    return np.append(np.arange(sizes[0]), np.cumsum(sizes)[:-1])


def _constant_of(joint: Quadratic, sizes: tuple[int, ...]) -> Quadratic | None:
    """Return the quadratic of a constant noise, unless that is the joint one."""
    if len(places := _with_constant_noise(sizes)) == len(joint.places):
        return None
    return part_of(joint, places, [ridge for ridge in ridges_of(joint) if not ridge.part.start])


def remember(
    coordinates: Coordinates,
    found: Found,
    blend: Blend | None,
    dispersion: Array | None,
    root: Array,
) -> Memory | Outline | None:
    """Return what a stream needs of a fit to plain columns, beyond what its posterior holds.

    ``root`` is the lower triangular root of the inverse curvature.
    """
    bases, protected = coordinates.bases, _is_protected(coordinates)
    too_wide = sum(len(basis.aliased) for basis in bases) > MOST_REMEMBERED
    if too_wide or any(coordinates.groups) or any(basis.unseen is not None for basis in bases):
        return None
    sizes, everything = tuple(basis.size for basis in bases), np.arange(len(root))
    transform = block_diagonal([basis.transform for basis in bases])
    joint, constant, noise = _quadratic(found, everything), None, None
    origin, ranges = coordinates.origin, found.solution.point.ranges
    unidentified = _unidentified(coordinates)
    if blend is None and not coordinates.problem.data.response.fixed:
        # Unpenalised slopes may have any coordinates, so they can take the root's.
        is_free = np.array([basis.penalised is None for basis in bases])[coordinates.owners]
        is_free[coordinates.intercepts] = False
        is_free[: int(coordinates.problem.fit_intercept)] = False
        places = np.flatnonzero(transform * ~is_free)
        scales = np.sqrt(np.abs(joint.curvature.diagonal())) * is_free
        prior = joint.ridges, joint.precision, joint.linear @ root
        entries = places, transform.take(places)
        return Outline(
            entries, scales, origin, sizes, prior, ranges, unidentified, protected, dispersion
        )
    # The posterior of a blend, or with a fixed parameter, does not hold the joint curvature.
    if blend is None:
        constant = _constant_of(joint, sizes) if protected else None
    else:
        if protected or blend.share > 0.5:
            noise = noise_of(joint, sizes[0])
            constant = _quadratic(blend.constant, _with_constant_noise(sizes))
        joint = _quadratic(blend.joint, everything)
    return Memory(
        transform, origin, sizes, joint, ranges, unidentified, constant, noise, dispersion
    )


def recall(model: Posterior) -> Memory:
    """Return a model's memory, which the first update derives from its mode and its root."""
    if isinstance(outline := model.memory, Memory):
        return outline
    raw_root = model.covariance.uncorrected().root  # before any widening
    transform = np.zeros(raw_root.shape)
    for rows, columns in zip(model.predictor.parts, consecutive(list(outline.sizes))):
        transform[rows, columns] = raw_root[rows, columns] * outline.scales[columns]
    transform.put(*outline.entries)

    mode = model.mode - np.eye(1, len(transform))[0] * outline.origin
    solved = _in_coordinates(transform, np.column_stack([mode, raw_root]))
    coefficients, inverse = solved[:, 0], np.linalg.inv(solved[:, 1:])
    (ridges, rest, linear), places = outline.prior, np.arange(len(coefficients))
    joint = Quadratic(places, coefficients, inverse.T @ inverse, ridges, rest, linear @ inverse)
    prior = precision(ridges_of(joint), len(places)) + rest
    joint = replace(joint, curvature=joint.curvature - np.diag(prior))
    return Memory(
        transform,
        outline.origin,
        outline.sizes,
        joint,
        outline.ranges,
        outline.unidentified,
        _constant_of(joint, outline.sizes) if outline.protected else None,
        dispersion=outline.dispersion,
    )


def _in_coordinates(transform: Array, raw: Array) -> Array:
    """Solve ``transform @ result = raw``, whose rows may be in very different units."""
    units = np.linalg.norm(transform, axis=1, keepdims=True)
    units[units == 0] = 1
    orthogonal, triangle = np.linalg.qr(transform / units)
    return linalg.solve_triangular(triangle, orthogonal.T @ (raw / units))
