"""What the default method computes, and that its intervals cover."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.linear_model import Ridge

from sklearn_mle import GaussianMLERegressor, HeteroscedasticMLERegressor

from ..zoo import simulate


def test_unpenalised_fit_maximises_the_restricted_likelihood():
    X, y, _ = simulate("normal", 50, 3)
    Z = np.c_[np.ones(50), X]

    def loss(gamma):
        sigma = np.exp(Z @ gamma)
        scaled = Z / sigma[:, None]
        mean = Z @ np.linalg.lstsq(scaled, y / sigma)[0]
        return np.linalg.slogdet(scaled.T @ scaled)[1] / 2 - stats.norm.logpdf(y, mean, sigma).sum()

    model = HeteroscedasticMLERegressor(scale_alpha=0).fit(X, y)
    expected = optimize.minimize(loss, np.zeros(4), tol=1e-9).x
    assert_allclose([model.scale_intercept_, *model.scale_coef_], expected, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_constant_scale_gives_least_squares_intervals(weighted):
    X, y, _ = simulate("normal", 30, 4)
    weight = np.random.default_rng(0).uniform(0.1, 2, 30) if weighted else None
    ours = HeteroscedasticMLERegressor(scale_features=[]).fit(X, y, weight)
    exact = GaussianMLERegressor().fit(X, y, weight)
    assert_allclose(ours.predict_interval(X), exact.predict_interval(X), 1e-5)
    assert_allclose(ours.summary().columns["p_value"][:5], exact.summary().columns["p_value"], 1e-4)


def test_the_penalty_is_on_slopes_free_of_units():
    X, y, _ = simulate("normal", 80, 3)
    X[:, 2] = 10 * (X[:, 2] > 1)
    model = HeteroscedasticMLERegressor(scale_features=[], method="ml", alpha=30).fit(X, y)
    units = np.append(X[:, :2].std(axis=0), 5)
    ridge = Ridge(alpha=30 * np.exp(2 * model.scale_intercept_) / y.var()).fit(X / units, y)
    assert_allclose(model.coef_ * units, ridge.coef_, 1e-6)
    assert (model.alpha_, model.scale_alpha_) == (30, 0)


def test_the_automatic_penalty_maximises_the_evidence():
    X, y, _ = simulate("normal", 60, 12)
    model = HeteroscedasticMLERegressor(scale_features=[], alpha="auto").fit(X, y)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)

    def loss(logs):
        covariance = 1e6 + Z @ Z.T * y.var() / np.exp(logs[0]) + np.exp(2 * logs[1]) * np.eye(60)
        residual = y - y.mean()
        return np.linalg.slogdet(covariance)[1] + residual @ np.linalg.solve(covariance, residual)

    best = optimize.minimize(loss, [3, 0], method="Nelder-Mead", tol=1e-7).x
    assert_allclose([np.log(model.alpha_), model.scale_intercept_], best, atol=2e-3)


def test_a_constant_column_is_the_unpenalised_intercept():
    X, y, _ = simulate("normal", 80)
    X += 1000
    usual = HeteroscedasticMLERegressor(alpha=20).fit(X, y)
    padded = np.c_[X, np.full(80, 4.0)]
    model = HeteroscedasticMLERegressor(alpha=20, fit_intercept=False).fit(padded, y)
    assert_allclose(model.coef_, [*usual.coef_, usual.intercept_ / 4], 1e-5)
    assert_allclose(model.predict_interval(padded), usual.predict_interval(X), 1e-4, 1e-5)
    assert model.intercept_ == 0


@pytest.mark.parametrize(("rows", "columns", "seeds"), [(40, 8, 60), (300, 40, 8), (5000, 20, 2)])
@pytest.mark.parametrize("slope", [0, 0.5])
def test_intervals_cover_and_constant_noise_costs_little(rows, columns, seeds, slope):
    covered, losses = [], []
    for seed in range(seeds):
        X, y, _ = simulate("normal", rows + 2000, columns, seed, slope)
        model, plain = (
            kind().fit(X[:rows], y[:rows]).predict_dist(X[rows:])
            for kind in (HeteroscedasticMLERegressor, GaussianMLERegressor)
        )
        covered.append(np.mean(np.abs(model.cdf(y[rows:]) - 0.5) < 0.45))
        losses.append(np.mean(plain.logpdf(y[rows:]) - model.logpdf(y[rows:])))
    assert 0.87 <= np.mean(covered) <= 0.93
    assert np.mean(losses) <= (0 if slope else 0.03)


@pytest.mark.parametrize(("method", "tolerance"), [("ml", 1e-5), ("marginal", 0.02)])
def test_many_coefficients_reach_the_fit_of_plain_newton_steps(method, tolerance):
    X, y, _ = simulate("normal", 1500, 80)
    quick = HeteroscedasticMLERegressor(method=method).fit(X, y).summary().to_frame()
    plain = HeteroscedasticMLERegressor(method=method).fit(da.from_array(X), y).summary().to_frame()
    assert_allclose((quick.estimate - plain.estimate) / plain.std_error, 0, atol=tolerance)
    assert_allclose(quick.std_error, plain.std_error, tolerance)


def test_categories_of_two_rows_are_covered():
    covered = []
    for seed in range(30):
        generator = np.random.default_rng(seed)
        codes = np.r_[np.arange(10) // 2, generator.integers(5, 8, 590), np.arange(500) % 5]
        X = np.c_[generator.normal(size=1100), np.eye(8)[codes]]
        y = X @ generator.normal(size=9) + np.exp(0.5 * X[:, 0]) * generator.normal(size=1100)
        low, high = HeteroscedasticMLERegressor().fit(X[:600], y[:600]).predict_interval(X[600:]).T
        covered.append(np.mean((low <= y[600:]) & (y[600:] <= high)))
    assert np.mean(covered) >= 0.85
