"""Simulate totals: first what the rows share, and then their own noise."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state, check_scalar

from .._typing import Array
from ..compose import Unwrapped
from ..data.frames import as_frame
from ..data.sample import group_codes
from ..distributions import Sampled
from ..distributions.mixture import one_member
from ..distributions.recalibrated import Recalibrated
from ..features import read_feature
from ..inference.fitted import coded_rows, find_model
from .noise import are_slight, describe_noise, matched_draws
from .scenarios import Scenarios, stratified

#: Draws are made this many at a time.
_BATCH = 500


def _read_groups(groups: Any, X: Any, n_rows: int) -> tuple[Array | None, Array]:
    if groups is None:
        return None, np.zeros(n_rows, int)
    if isinstance(groups, str):
        column = read_feature(as_frame(X), groups, "groups").original
        groups = column.to_numpy() if hasattr(column, "to_numpy") else column
    return group_codes(groups, n_rows)


class _Pooling(NamedTuple):
    """Which rows need no draws of their own, and what a calibration does to their moments."""

    slight: Array
    moves: Array
    factors: Array


def _pooling(scenarios: Scenarios, codes: Array) -> _Pooling:
    """Judge the rows under one scenario."""
    parts = [
        describe_noise(family, [values[0] for values in eta], scenarios.model.calibration)
        for _, family, eta in scenarios.draw(1)
    ]
    variances, reaches, moves, factors = np.hstack(parts)
    return _Pooling(are_slight(variances, reaches, codes), moves, factors)


def _draw_totals(
    inner: Unwrapped,
    scenarios: Scenarios,
    codes: Array,
    pooling: _Pooling,
    observed: bool,
    count: int,
) -> tuple[Array, str]:
    """Return some draws of each group's total, and their kind."""
    totals, means, variances = np.zeros((3, codes.max() + 1, count))
    membership = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    (slight, moves, factors), calibration = pooling, scenarios.model.calibration
    for rows, family, eta in scenarios.draw(count):
        members, kind = membership[:, rows], family.kind
        pooled = np.broadcast_to(slight[rows], eta[0].shape)
        if slight[rows].any():
            variance: Any = family.variance(eta)
            pooled = pooled & np.isfinite(variance)
            mean = family.mean(eta) + moves[rows] * np.sqrt(variance)
            means += members @ np.where(pooled, mean, 0).T
            variances += members @ np.where(pooled, variance * factors[rows], 0).T
        if (single := np.flatnonzero(~pooled.all(axis=0))).size:
            own = [np.broadcast_to(values, pooled.shape)[:, single].T.ravel() for values in eta]
            cells: Any = one_member(family, own)
            cells = cells if calibration is None else Recalibrated(cells, calibration)
            if observed:
                has_entry = scenarios.model.response.entry is not None
                X = scenarios.X[single.repeat(count) + (rows.start or 0)] if has_entry else None
                cells = scenarios.model.recorded(cells, X)
            cells = inner.in_user_units(cells)
            levels = stratified(scenarios.random, len(single), count)
            draws, kind = cells.ppf(levels.reshape(-1, 1)).reshape(levels.shape), cells.kind
            totals += members[:, single] @ np.where(pooled[:, single].T, 0, draws)
    return totals + matched_draws(family, means, variances, scenarios.random), kind


def predict_total(
    estimator: Any,
    X: Any,
    groups: ArrayLike | str | None = None,
    *,
    observed: bool = False,
    n_draws: int = 4000,
    random_state: Any = 0,
) -> Sampled:
    """Return the predictive distribution of the sum of y over some new rows.

    The rows share the uncertainty of the coefficients, and the effect of any level or date that
    was not seen at fit. So a total varies more than the sum of independent predictions does.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `sklearn_mle.predict_dist` takes.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    groups : array-like of shape (n_samples,), or a column's name, optional
        Give a total for each label, in sorted order.
    observed : bool, default=False
        Add up what would be recorded, after censoring and truncation.
    n_draws : int, default=4000
        The size of the simulation. At the default, a tail's probability is good to about 0.003.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    sklearn_mle.distributions.Sampled
        With one row for each total. Its ``groups`` are their labels, and its ``draws`` are joint.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> model = GaussianMLERegressor().fit(*datasets.load_engel(return_X_y=True))
    >>> total = predict_total(model, [[1000]] * 500)
    >>> total.mean().round(-3), total.std().round(-3)
    (array([316000.]), array([5000.]))
    """
    check_scalar(n_draws, "n_draws", (int, np.integer), min_val=2)
    random = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    inner, model = find_model(estimator)
    model.check_predictive()
    features = as_frame(inner.features(X), getattr(inner.estimator, "feature_names_in_", ()))
    coded = coded_rows(inner, features)
    model.check_ceiling(lambda: coded)
    names, codes = _read_groups(groups, X, coded.shape[0])
    scenarios = Scenarios.of(model, features, coded, random)
    observed = observed and not model.response.complete
    with np.errstate(all="ignore"):
        has_moments = not (observed or inner.target_steps)
        pooling = (
            _pooling(scenarios, codes)
            if has_moments
            else _Pooling(*np.zeros((3, len(codes)), bool))
        )
        batches = np.array_split(np.arange(n_draws), math.ceil(n_draws / _BATCH))
        found = [_draw_totals(inner, scenarios, codes, pooling, observed, len(b)) for b in batches]
    draws, kinds = zip(*found)
    return Sampled(np.hstack(draws), kinds[0], names)
