"""The strengths that the outer loop chooses, against integrals done by brute force."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import BayesianRidge

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.fitting.likelihood import Point
from sklearn_mle.fitting.marginal import maximise_marginal
from sklearn_mle.fitting.newton import Penalty
from sklearn_mle.fitting.ridges import Ridge
from sklearn_mle.stopping import Stop, Stopping

from ..zoo import simulate


def best_strength(log_likelihood, slopes):
    """Maximise the sum over a grid of (intercept, slope), under a normal prior on the slope."""
    profile = special.logsumexp(log_likelihood, axis=0)

    def loss(log):
        return -special.logsumexp(profile + stats.norm.logpdf(slopes, 0, np.exp(-log / 2)))

    return np.exp(optimize.minimize_scalar(loss, bounds=(-5, 8)).x)


def standardised(name, seed, second):
    X, y, _ = simulate(name, 150, 1, seed, second)
    return (X - X.mean()) / X.std(), y


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_the_strength_on_sigma_maximises_the_whole_integral(seed):
    X, y = standardised("normal", seed, 0.5)
    Z, levels, slopes = np.c_[np.ones(150), X], np.linspace(-1, 0.5, 61), np.linspace(-0.2, 1.2, 71)

    def integrated(level, slope):  # the mean's coefficients integrate out exactly
        sigma = np.exp(level + slope * X[:, 0])
        scaled = Z / sigma[:, None]
        squares = np.linalg.lstsq(scaled, y / sigma)[1][0]
        return -np.log(sigma).sum() - (squares + np.linalg.slogdet(scaled.T @ scaled)[1]) / 2

    expected = best_strength(np.vectorize(integrated)(levels[:, None], slopes), slopes)
    model = HeteroscedasticMLERegressor().fit(X, y)
    assert not model.model_.notes  # a mean that has been moved is not at this integral's mode
    assert_allclose(model.scale_alpha_, expected, 0.02)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_the_strength_on_a_glm_maximises_the_whole_integral(name):
    X, _ = standardised(name, 0, 0)
    law = {
        "poisson": lambda e: stats.poisson(np.exp(e)),
        "binomial": lambda e: stats.bernoulli(special.expit(e)),
    }[name]
    y, grid = law(0.5 + X[:, 0]).rvs(random_state=0), np.linspace(-0.5, 2.5, 121)
    eta = grid[:, None, None] + grid[:, None] * X[:, 0]
    expected = best_strength(law(eta).logpmf(y).sum(axis=-1), grid)
    assert_allclose(DistributionalMLERegressor(name, alpha="auto").fit(X, y).alpha_, expected, 0.07)


def many_columns(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(1060, 8)) @ generator.normal(size=(8, 150))
    X += generator.normal(size=X.shape)
    return X, X @ generator.normal(0, 0.1, 150) + generator.normal(size=1060)


@pytest.mark.parametrize("seed", range(3))
def test_more_columns_than_rows_match_the_gaussian_process(seed):
    X, y = many_columns(seed)
    Z, (X, new), y = (X - X[:60].mean(axis=0)) / X[:60].std(axis=0), np.split(X, [60]), y[:60]
    model = HeteroscedasticMLERegressor(alpha="auto", scale_features=[]).fit(X, y)

    def kernel(log_alpha):
        return 1e6 + Z @ Z.T * y.var() / np.exp(log_alpha)

    def loss(logs):  # with a flat prior on sigma
        covariance = kernel(logs[0])[:60, :60] + np.exp(2 * logs[1]) * np.eye(60)
        return np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y) - 2 * logs[1]

    ours = np.log(model.alpha_), model.scale_intercept_
    assert loss(ours) < optimize.minimize(loss, [5, 0], method="Nelder-Mead").fun + 1e-3
    K, noise = kernel(ours[0]), np.exp(2 * ours[1])
    weights = np.linalg.solve(K[:60, :60] + noise * np.eye(60), K[:60, 60:])
    distribution = model.predict_dist(new)
    assert_allclose(distribution.mean(), y @ weights, atol=1e-3)
    variance = noise + K.diagonal()[60:] - np.vecdot(weights.T, K[60:, :60])
    # Ours also has the part of the mean's uncertainty that comes from sigma's.
    ratio = np.exp(2 * distribution.eta[1][0]) / variance
    assert ratio.min() > 0.999 and np.median(ratio) < 1.03


def test_more_columns_than_rows_are_covered_and_predicted_as_by_bayesian_ridge():
    results = []
    for seed in range(8):
        X, y = many_columns(seed)
        ours, peer = (
            m.fit(X[:60], y[:60])
            for m in (HeteroscedasticMLERegressor(alpha="auto"), BayesianRidge())
        )
        gain = ours.score(X[60:], y[60:]) - peer.score(X[60:], y[60:])
        results.append((gain, ours.predict_dist(X[60:]).covers(y[60:]).mean()))
    gain, coverage = np.mean(results, axis=0)
    assert gain > -0.02
    assert 0.87 < coverage < 0.96


def test_information_that_is_not_finite_stops_the_search():
    objective = SimpleNamespace(information_at=lambda point: np.full((3, 3), np.nan))
    point, part = Point(np.zeros(3), 1.0, np.ones(3), np.eye(3)), slice(0, 3)
    ridges, fixed = [Ridge(part, np.arange(3), 1.0, 1.0, True)], Penalty(np.zeros(3))
    with np.errstate(all="ignore"):
        found = maximise_marginal(lambda _: objective, ridges, fixed, point, [part], Stopping(1, 9))
    assert found.solution.stop is Stop.NOT_FINITE
