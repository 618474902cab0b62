"""Totals of new rows, held-out distributions, and the functions of a distribution."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    cross_val_predict_dist,
    predict_dist,
    predict_interval,
    predict_quantile,
    predict_total,
)
from sklearn_mle.distributions import Mixture, Sampled
from sklearn_mle.families import FAMILIES
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.terms import Random

from .inference.tables import pair
from .zoo import ZOO, estimator, oracle, simulate

LEVELS = np.array([0.05, 0.5, 0.95])


@pytest.mark.parametrize(("rows", "new"), [(7, 3), (50, 2000)])
def test_a_least_squares_total_is_students_t(rows, new):
    X, y, _ = simulate("normal", rows)
    later, design = simulate("normal", new, seed=1)[0] + 1, np.c_[np.ones(rows), X]
    b, (squares,), *_ = np.linalg.lstsq(design, y)
    sums = np.append(new, later.sum(axis=0))
    variance = squares / (rows - 3) * (new + sums @ np.linalg.solve(design.T @ design, sums))
    found = predict_total(GaussianMLERegressor().fit(X, y), later).ppf(LEVELS)[0]
    assert_allclose(stats.t.cdf(found, rows - 3, sums @ b, variance**0.5), LEVELS, atol=0.012)


@pytest.mark.parametrize("name", ZOO)
def test_a_total_of_any_family_is_that_of_its_rows_once_the_fit_is_sure(name):
    X, y, _ = simulate(name, 400)
    model = estimator(name, weighting="frequency").fit(X, y, np.full(400, 1e3))
    groups = np.minimum(np.arange(301), 1)  # one row alone, and then many
    total, rows = predict_total(model, X[:301], groups, n_draws=500), model.predict_dist(X[:301])
    deviation = np.sqrt(np.bincount(groups, rows.var()))
    assert_allclose((total.mean() - np.bincount(groups, rows.mean())) / deviation, 0, atol=0.15)
    assert np.isinf(deviation[1]) or total.std()[1] == pytest.approx(deviation[1], 0.12)
    assert_allclose(total[0].cdf(rows[0].ppf(LEVELS)), rows[0].cdf(rows[0].ppf(LEVELS)), atol=0.02)
    assert total.kind != "discrete" or not (total.draws % 1).any()


def test_counts_share_the_uncertainty_of_their_coefficients():
    X, _, model, fit = pair("poisson")
    mean, design = fit().fittedvalues.to_numpy(), fit().model.exog
    variance = mean.sum() + mean @ design @ fit().cov_params().to_numpy() @ design.T @ mean
    total = predict_total(model, X, "kind")
    assert list(total.groups) == list("abcd")
    assert_allclose(total.draws.sum(axis=0).std(), variance**0.5, 0.04)


def test_rows_of_one_new_level_share_its_effect():
    random, group = np.random.default_rng(0), np.arange(1000) % 100
    y = 3 * random.normal(size=100)[group] + random.normal(size=1000)
    X = pd.DataFrame({"shop": [f"s{each}" for each in group]})
    model = DistributionalMLERegressor(features={"loc": [Random("shop")]}).fit(X, y)
    spread, new = model.terms_[0].std, pd.DataFrame({"shop": ["x"] * 20 + list("abcd") * 5})
    variances = spread**2 * (np.array([400, 4 * 25]) + 400 / 100) + 20
    assert_allclose(predict_total(model, new, np.arange(40) // 20).var(), variances, 0.08)


def test_totals_are_in_the_users_units_and_may_be_of_what_is_recorded():
    X, y, _ = simulate("lognormal", 300)
    logged = TransformedTargetRegressor(GaussianMLERegressor(), func=np.log, inverse_func=np.exp)
    family = DistributionalMLERegressor("lognormal").fit(X, y)
    found, expected = (predict_total(m, X[:30]).ppf(LEVELS) for m in (logged.fit(X, y), family))
    assert_allclose(found, expected, 0.01)
    capped = DistributionalMLERegressor("lognormal", censoring=(None, 3)).fit(X, y.clip(0, 3))
    total = predict_total(capped, X[:30], observed=True)
    assert_allclose(total.mean(), capped.predict_dist(X[:30], observed=True).mean().sum(), 0.01)


def test_a_level_without_events_does_not_make_a_total_absurd():
    X, y = np.repeat([[0.0], [1.0]], 50, axis=0), np.repeat([2.0, 0.0], 50)
    with pytest.warns(Warning):
        model = DistributionalMLERegressor("poisson").fit(X, y)
    assert_allclose(predict_total(model, X).interval(0.9), [[78, 125]], 0.05)


def test_draws_make_a_distribution():
    draws = np.random.default_rng(0).normal(size=(2, 50))
    found, y = Sampled(draws), np.array([0.3, -1])
    gaps = np.abs(draws[:, :, None] - draws[:, None]).mean(axis=(1, 2))
    assert_allclose(found.crps(y), np.abs(draws - y[:, None]).mean(axis=1) - gaps / 2)
    assert_allclose(found.ppf(LEVELS), np.quantile(draws, LEVELS, 1, method="inverted_cdf").T)
    assert_allclose(found.sf([y]), (draws[:, :, None] > y).mean(axis=1))
    with pytest.raises(ValueError, match="no density"):
        found.pdf(y)


@pytest.mark.parametrize("name", ["normal", "negative_binomial"])
def test_held_out_rows_come_back_in_order(name):
    X, y, _ = simulate(name, 90)
    model, cv = (
        make_pipeline(StandardScaler(), estimator(name)),
        KFold(3, shuffle=True, random_state=0),
    )
    found = pickle.loads(pickle.dumps(cross_val_predict_dist(model, X, y, cv=cv)))

    def figures(distribution, y):
        scores = [getattr(distribution, m)(y) for m in ("logpdf", "crps", "covers", "hazard")]
        return np.column_stack([*scores, distribution.std(), distribution.ppf(LEVELS)])

    for train, test in cv.split(X):
        expected = figures(predict_dist(model.fit(X[train], y[train]), X[test]), y[test])
        assert_allclose(figures(found, y)[test], expected)
        assert_allclose(figures(found[test[::-1]], y[test[::-1]]), expected[::-1])
    assert_allclose(predict_interval(model, X, 0.9), predict_quantile(model, X, LEVELS)[:, ::2])
    with pytest.raises(ValueError, match="each row exactly once"):
        cross_val_predict_dist(model, X, y, cv=ShuffleSplit())


@pytest.mark.parametrize("name", ["weibull", "poisson"])
def test_densities_and_hazards_on_a_grid_match_scipy(name):
    eta = [np.array([[0.2, 0.6, 1.0]]) + value for value in ZOO[name].eta]
    found, law = Mixture(FAMILIES[name](), eta), oracle(name, [values.T for values in eta])
    grid, discrete = np.array([1.0, 2, 9]), name == "poisson"
    density = (law.pmf if discrete else law.pdf)(grid)
    assert_allclose(found.pdf([grid]), density)
    assert_allclose(found.hazard([grid]), density / law.sf(grid - discrete))
    assert_allclose(found.cumulative_hazard([grid]), -law.logsf(grid))


@pytest.mark.parametrize("name", ["normal", "tweedie", "poisson"])
@pytest.mark.parametrize("censoring", [None, (None, 5)])
def test_a_missing_y_gives_nan_for_its_row_but_is_not_scored(name, censoring):
    X, y, _ = simulate(name, 60)
    model = DistributionalMLERegressor(name, censoring=censoring).fit(X, y)
    found, gaps = model.predict_dist(X[:3], observed=True), [y[0], None, y[2]]
    for method in ("pdf", "logpdf", "cdf", "sf", "hazard", "cumulative_hazard", "crps", "covers"):
        expected = getattr(found, method)(y[:3]) * np.array([1, np.nan, 1])
        assert_allclose(getattr(found, method)(gaps), expected)
    assert np.isnan(found.cdf([[1, np.nan]])).tolist() == [[False, True]] * 3
    with pytest.raises(ValueError, match="NaN"):
        log_likelihood_scorer(model, X[:3], gaps)
