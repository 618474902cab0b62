"""Read what a plot needs from the user's rows, before any pipeline has changed them."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, check_scalar

from .._typing import Array
from ..compose import predict_dist, unwrap
from ..distributions import Distribution, Recorded, Transformed
from ..families.observed import as_intervals
from ..features import Feature

#: The points on a curve.
POINTS = 200
#: Dates that span more days than this are named without their time of day.
_MANY_DAYS = 20


def check_count(count: int, name: str) -> None:
    """Refuse a count that is not a whole number above zero."""
    check_scalar(count, name, (int, np.integer), min_val=1)


def grid(
    feature: Feature, count: int = POINTS, rows: Any = slice(None), spaced: Any = np.linspace
) -> Array:
    """Return values that span a column, in some of its rows.

    Whole numbers may be codes, between which a pipeline is not defined, so they keep their own.
    """
    values = feature.values[rows]
    known = np.unique(values[~np.isnan(values)])
    if not len(known):
        raise ValueError(f"The column {feature.name!r} has no values in these rows.")
    even = spaced(known[0], known[-1], count)
    return even if (known % 1).any() else np.unique(known[known[:-1].searchsorted(even)])


def commonest(feature: Feature, most: int) -> Array:
    """Return the codes of at most so many levels, in their own order."""
    counts = np.bincount(feature.values)
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def split(values: Array, count: int) -> list[Array]:
    """Return the rows of groups of equal size, in the order of their values."""
    # Ties are broken at random, since the rows may be sorted by y.
    order = np.lexsort([np.random.default_rng(0).random(len(values)), values])
    return np.array_split(order, min(count, len(order)))


def groups_of(feature: Feature, count: int, most_levels: int) -> dict[str, Array]:
    """Return the name and the rows of each level, or of each of ``count`` ranges of values."""
    if feature.kind == "levels" or len(np.unique(feature.values)) <= count:
        feature = feature.as_levels()
        codes = commonest(feature, most_levels)
        return {feature.levels[code]: np.flatnonzero(feature.values == code) for code in codes}
    values, missing = feature.values, np.isnan(feature.values)
    edges = np.unique(np.nanquantile(values, np.arange(1, count) / count, method="lower"))
    codes, found = np.where(missing, -1, edges.searchsorted(values)), {}
    for code in np.unique(codes[~missing]):
        rows = np.flatnonzero(codes == code)
        ends = values[rows].min(), values[rows].max()
        found[" to ".join(dict.fromkeys(value_names(feature, np.array(ends))))] = rows
    return found | ({"missing": np.flatnonzero(missing)} if missing.any() else {})


def short(value: float, digits: int = 3, least: float = 1e4) -> str:
    """Return a number in a few characters, such as 125k. Those under ``least`` may be years."""
    if least <= abs(value) + 0.5 and abs(value) < 1e12:
        rounded = float(f"{value:.{max(digits, 3)}g}")  # first, since it may reach the next unit
        for suffix, unit in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
            if abs(rounded) >= unit:
                return f"{rounded / unit:.15g}{suffix}"
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e4 else f"{value:.{digits}g}"


def value_names(feature: Feature, values: Array) -> list[str]:
    """Return some of a column's values as text, with digits enough to tell its values apart."""
    if feature.kind == "levels":
        return [feature.levels[code] for code in values]
    spread = np.nanmax(feature.values) - np.nanmin(feature.values)
    if feature.kind == "date":
        unit: Any = "D" if spread > _MANY_DAYS else "m"
        return np.datetime_as_string(feature.shown(values), unit).tolist()
    digits = 3 + int(np.log10(max(np.nanmax(np.abs(feature.values)) / (spread or np.inf), 1)))
    return [short(value, digits) for value in values]


def bounds_of(estimator: Any, y: Array) -> Array:
    """Return y, with any times and events as the bounds that they put on the times."""
    response = unwrap(estimator).estimator.model_.response
    is_timed = response.censoring == "right" and y.ndim == 2
    return as_intervals(y, response.family.kind) if is_timed else y


def target_name(y: Any) -> str:
    """Return the name of a series, or "y"."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def centre(estimator: Any, X: Any, distribution: Distribution | None = None) -> tuple[Array, str]:
    """Return the middle of each row's prediction, and its name."""
    distribution = predict_dist(estimator, X) if distribution is None else distribution
    # The median always exists, but that of small counts hardly moves.
    if distribution.kind == "continuous" or isinstance(distribution, Recorded | Transformed):
        return distribution.median(), "median"
    if is_classifier(estimator):  # whose predict gives labels
        return distribution.mean(), "mean"
    return np.ravel(estimator.predict(X)), "mean"


def some_rows(count: int, subsample: int | None, random_state: Any) -> Array:
    """Return the positions of at most ``subsample`` rows."""
    if subsample is not None:
        check_count(subsample, "subsample")
    if subsample is None or count <= subsample:
        return np.arange(count)
    return np.sort(check_random_state(random_state).choice(count, subsample, replace=False))
