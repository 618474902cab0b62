"""Average marginal effects, with errors by the delta method."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array, Eta, Matrix, Values
from ..data.columns import listed, select_columns
from ..data.inputs import describe_columns
from ..distributions.base import check_level
from ..families import Family
from ..families.differences import moved
from ..families.links import LINKS
from ..features import Feature, read_feature, read_rows
from ..report import Report
from .cycles import with_cycles_held
from .fitted import blocks, coded_rows, linearised
from .grouping import group_terms, sources, user_names
from .uncertainty import NOT_ESTIMABLE, Options, Uncertainty, within_signs
from .wander import with_state_errors

#: The difference step in a column, as a share of its standard deviation. Near zero, a positive
#: column's is that share of its value, down to `_NEAREST_ZERO` deviations.
_STEP, _NEAREST_ZERO = 1e-4, 1e-9
#: The step in a parameter, on its link scale.
_LINK_STEP = 1e-3
#: A column holds labels if the mean's second difference in it is so many times its first.
_JUMP = 10.0
#: A smaller relative change in the mean is rounding error.
_ROUNDING = 1e-12
#: A column with more levels than this is left out, unless it is asked for.
_MOST_LEVELS = 100
_UNSHRUNK = "The default's shrinkage is undone here, so predictions move a little differently."
_UNDERLYING = "These are effects on the underlying value, before any censoring or truncation."
_REASONS = {
    "many": f"Left out for having over {_MOST_LEVELS} levels, unless features= names them",
    "constant": "Left out for having one value in these rows",
    "steps": "Left out because the mean follows them in steps, which have no slope",
}


def _mean_slopes(family: Family, eta: Eta, mean: Values) -> Iterator[Values]:
    """Yield the derivative of the mean in each parameter."""
    if family.mean_is_first:
        yield LINKS[family.links[0]].slopes(eta[0], mean)[0]
        yield from [0.0] * (len(family.parameters) - 1)
        return
    for index in range(len(family.parameters)):  # by the five-point rule
        far_down, down, up, far_up = (
            family.prediction(moved(eta, {index: step * _LINK_STEP})) for step in (-2, -1, 1, 2)
        )
        yield (8 * (up - down) - (far_up - far_down)) / (12 * _LINK_STEP)


class Sum(NamedTuple):
    """Each row's mean, and the raw gradient of a weighted sum of them."""

    means: Array
    gradient: Array


class _Margins:
    """The effects of columns on the mean of some rows."""

    def __init__(self, uncertainty: Uncertainty, X: Any, weight: Array) -> None:
        self.inner, self.model = uncertainty.inner, uncertainty.model
        self.X, self.weight = X, weight
        self.coded = self._coded(X)
        self.base = self._sum(self.coded, weight).means
        self.left_out: dict[str, list[str]] = {}

    def _coded(self, X: Any) -> Matrix:
        return coded_rows(self.inner, self.inner.features(X))

    def sum(self, feature: Feature, values: Array, weight: Array) -> Sum:
        """Return the means with these values in one column."""
        if self.inner.steps or not isinstance(self.coded, np.ndarray):
            return self._sum(self._coded(feature.written(self.X, values)), weight)
        # With no pipeline, the frame need not be read again.
        column = replace(feature, original=self.coded[:, feature.position])
        return self._sum(column.written(self.coded, values), weight)

    def _sum(self, coded: Matrix, weight: Array) -> Sum:
        family, means = self.model.response.family, np.empty(len(weight))
        gradient = np.zeros(len(self.model.mode))
        model, coded = with_cycles_held(self.model, coded, self.coded)
        for rows, part in blocks(model, coded):
            block = linearised(model, part)
            eta = self.model.response.given(block.eta, part)
            means[rows] = mean = family.prediction(eta)
            slopes = _mean_slopes(family, eta, mean)
            scores = [weight[rows] * slope for slope in slopes]
            gradient = gradient + block.gradient(scores)
        return Sum(means, gradient)

    @cached_property
    def _linear_slopes(self) -> dict[int, Array]:
        """Each column's average slope and its gradient, where the mean is a link of a line in X."""
        model, family = self.model, self.model.response.family
        if self.inner.steps or model.expander is not None or not family.mean_is_first:
            return {}
        link, share = LINKS[family.links[0]], self.weight / self.weight.sum()
        sums = np.zeros(1 + len(model.mode))
        for rows, part in blocks(model, self.coded):
            block = linearised(model, part)
            first, second = link.slopes(block.eta[0], self.base[rows])
            scores = [share[rows] * second, *[0 * share[rows]] * (len(family.parameters) - 1)]
            sums = sums + np.append(np.sum(share[rows] * first), block.gradient(scores))
        # The effect is the coefficient times the inverse link's mean slope: use the product rule.
        slopes = {}
        for term in group_terms(self.inner, model):
            if term.parameter == family.parameters[0] and term.columns:
                slopes[term.columns[0]] = found = model.mode[term.places] * sums
                found[1 + term.places] += sums[0]
        return slopes

    def _slope(self, feature: Feature, low: Array, high: Array) -> Array | None:
        """Return the average slope and then its gradient, or None if the column holds labels."""
        known = high > low
        weight = np.where(known, self.weight / (high - low), 0) / (self.weight @ known)
        down, up = (self.sum(feature, values, weight) for values in (low, high))
        rise = up.means - down.means
        jump = np.abs(up.means + down.means - 2 * self.base).sum()
        if jump > _JUMP * np.abs(rise).sum() + _ROUNDING * np.abs(self.base).sum():
            return None
        return np.append(weight @ rise, up.gradient - down.gradient)

    def slope(self, feature: Feature) -> Array | None:
        """Take central differences, or else ones within the column's range."""
        if feature.position in self._linear_slopes:
            return self._linear_slopes[feature.position]
        x = feature.values
        unit = np.nanstd(x) or np.nanmax(np.abs(x)) or 1
        step = _STEP * (x.clip(_NEAREST_ZERO * unit, unit) if np.nanmin(x) > 0 else unit)
        for limits in ((-np.inf, np.inf), (np.nanmin(x), np.nanmax(x))):
            # An encoder refuses or warns of the values between its labels.
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                found = self._slope(feature, (x - step).clip(*limits), (x + step).clip(*limits))
                if found is None or np.isfinite(found).all():
                    return found
        return None

    def change(self, feature: Feature) -> Array | None:
        """Return the mean's rise from 0 to 1 and its gradient, if the column is such a flag."""
        x, is_linear = feature.values, self.model.response.family.links[0] == "identity"
        if feature.kind != "number" or (is_linear and feature.position in self._linear_slopes):
            return None
        low, known = np.nanmin(x), ~np.isnan(x)
        if np.nanmax(x) != low + 1 or not np.isin(x[known], (low, low + 1)).all():
            return None
        share = self.weight * known / (self.weight @ known)
        down, up = (self.sum(feature, np.where(known, low + step, x), share) for step in (0, 1))
        return np.append(share @ (up.means - down.means), up.gradient - down.gradient)

    def _has_steps(self, feature: Feature) -> bool:
        """Return whether a column with no slope moves the mean all the same."""
        shuffled = np.random.default_rng(0).permutation(feature.values)
        means = self.sum(feature, shuffled, self.weight).means
        return not np.allclose(means, self.base, rtol=_ROUNDING, atol=0)

    def effects(self, feature: Feature, asked: bool) -> Iterator[tuple[str, Array]]:
        """Yield the name of each of a column's effects, with its value and then its gradient."""
        if (change := self.change(feature)) is not None:
            yield feature.name, change
            return
        if feature.kind != "levels" and (slope := self.slope(feature)) is not None:
            if slope.any() or not self._has_steps(feature):
                yield feature.name, slope
            else:
                self.left_out.setdefault("steps", []).append(feature.name)
            return
        feature, share = feature.as_levels(), self.weight / self.weight.sum()
        if (count := len(feature.levels)) < 2 or (count > _MOST_LEVELS and not asked):
            self.left_out.setdefault("constant" if count < 2 else "many", []).append(feature.name)
            return
        sums = (self.sum(feature, np.full(len(share), code), share) for code in range(count))
        first, *others = (np.append(share @ means, gradient) for means, gradient in sums)
        for level, other in zip(feature.levels[1:], others):
            yield f"{feature.name}[{level}]", other - first


def _target_slope(uncertainty: Uncertainty, X: Any) -> float:
    """Return the change in the user's y for a unit of the estimator's, which must be constant."""
    inner = uncertainty.inner
    if not inner.target_steps:
        return 1.0
    rows: Any = inner.in_user_units(inner.estimator.predict_dist(inner.features(X)))
    slope = 1.0
    for _ in inner.target_steps:
        if not rows.linear:
            raise ValueError(
                "Marginal effects are on the mean, which may not exist past a nonlinear target "
                "transform. Fit y itself, with a family such as 'lognormal'."
            )
        slope, rows = slope * rows.slope, rows.underlying
    return slope


def _chosen_columns(uncertainty: Uncertainty, X: Any, features: Any) -> list[int]:
    """Return the user's columns that were asked for: by default, all but the response's."""
    asked = "all" if features is None else features
    chosen = select_columns(asked, X, *describe_columns(X), "features").tolist()
    if features is not None:
        return chosen
    behind = sources(uncertainty.inner)
    known = {behind[column] for column in uncertainty.model.response.columns.values()}
    return [position for position in chosen if position not in known]


def marginal_effects(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    features: Any = None,
    confidence: float = 0.95,
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> Report:
    """Return each column's average effect on the mean, in the units of y.

    A number's effect is the mean's slope in it, averaged over the rows; a date's is its trend's,
    per day. Each level of a category, bool or label is compared with the first, as if every row had
    it. So are the two values of a column of 0 and 1, or of 1 and 2. Effects pass through every term
    and pipeline step that the column feeds.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `summary` takes, other than a network.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
        The rows to average over. With any ``covariance`` but "model", the training rows.
    y : array-like of shape (n_samples,), optional
        Only for such a covariance.
    features : columns, optional
        As ``ColumnTransformer`` takes them. By default, all but any trials, entry and precision.
    confidence : float, default=0.95
    sample_weight : array-like of shape (n_samples,), optional
        Weights the average.
    **options
        ``covariance``, ``groups`` and ``lags``, as for `summary`.

    Returns
    -------
    Report
        With the columns term, estimate, std_error, statistic, p_value, lower and upper.

    Examples
    --------
    >>> from sklearn_mle import DistributionalMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = DistributionalMLERegressor("gamma").fit(X, y)
    >>> marginal_effects(model, X).to_frame()[["term", "estimate"]].round(2)
         term  estimate
    0  income      0.47
    """
    check_level(confidence, "confidence")
    uncertainty = with_state_errors(
        Uncertainty.of(estimator, Options(X, y, sample_weight=sample_weight, **options))
    )
    sample = read_rows(X, None, sample_weight, names=user_names(uncertainty.inner))
    X = sample.X
    unit, chosen = _target_slope(uncertainty, X), _chosen_columns(uncertainty, X, features)
    with np.errstate(all="ignore"):
        margins = _Margins(uncertainty, X, sample.weights)
        found: list[tuple[str, Array]] = []
        signs: list[int] = []
        monotone = {} if uncertainty.inner.steps else dict(margins.model.monotone)
        with warnings.catch_warnings(action="ignore"):  # those of X itself have just been given
            for position in chosen:
                found += margins.effects(read_feature(X, position), asked=features is not None)
                signs += [monotone.get(position, 0)] * (len(found) - len(signs))
        values = unit * np.reshape([each for _, each in found], (-1, len(margins.model.mode) + 1))
        effects = uncertainty.combinations(values[:, 1:].T, values[:, 0])
        columns = uncertainty.columns(effects.estimate, effects.std_error, confidence, effects.df)
    columns = within_signs(columns, unit * np.array(signs))
    notes = [f"{_REASONS[code]}: {listed(names)}." for code, names in margins.left_out.items()]
    if not effects.estimable.all():
        notes.append(NOT_ESTIMABLE)
    if not np.allclose(effects.estimate[effects.estimable], values[effects.estimable, 0], atol=0):
        notes.append(_UNSHRUNK)
    if not uncertainty.model.response.complete:
        notes.append(_UNDERLYING)
    columns = {"term": np.array([name for name, _ in found], object)} | columns
    header = [uncertainty.describe(confidence)]
    return Report("Average marginal effects on the mean", header, columns, notes)
