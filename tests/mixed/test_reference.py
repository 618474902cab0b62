"""Mixed models against lme4, and against integrals that are worked out here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.inference import variance_components
from sklearn_mle.terms import Random

from ..reference import DATA, cases


def named(name):
    return pytest.mark.parametrize("case", cases("models", lambda case: case["name"] == name))


def table_of(case):
    return pd.read_csv(DATA / "models" / f"{case['name']}.csv")


def assert_like_lme4(model, case, order, tolerance):
    table = model.summary().to_frame().query("parameter != 'scale'").set_index("term").loc[order]
    assert_allclose(table.estimate, [*case["coef"].values()], tolerance)
    assert_allclose(table.std_error, [*case["se"].values()], tolerance)
    expected = [each["sdcor"] for each in case["varcomp"] if each["grp"] != "Residual"]
    assert_allclose(variance_components(model).columns["estimate"], expected, tolerance)
    assert model.marginal_log_likelihood_ == pytest.approx(case["loglik"], abs=1e-3)


@named("slopes_sleepstudy")
@pytest.mark.parametrize("method", ["marginal", "reml"])
def test_correlated_slopes_match_lmer(case, method):
    X, terms = table_of(case), ["Days", Random("Subject"), Random("Subject", slope="Days")]
    model = DistributionalMLERegressor(features={"loc": terms}, method=method)
    assert_like_lme4(model.fit(X, X.Reaction), case, ["intercept", "Days"], 1e-3)
    model.set_params(method="ml").fit(X, X.Reaction)
    assert model.marginal_log_likelihood_ == pytest.approx(case["loglik_ML"], abs=1e-3)
    assert model.aic_ == pytest.approx(2 * case["df"] - 2 * case["loglik_ML"], abs=1e-2)


@named("glmm_bacteria_agq")
def test_binary_intercepts_match_glmer_with_25_nodes(case):
    X = table_of(case)
    X["trt"] = pd.Categorical(X.trt, ["placebo", "drug", "drug+"])
    features = {"mean": ["trt", "late", Random("ID")]}
    model = DistributionalMLERegressor("binomial", features=features, method="ml")
    order = ["intercept", "trt[drug]", "trt[drug+]", "late"]
    assert_like_lme4(model.fit(X, X.y == "y"), case, order, 2e-3)


def grouped(n_groups, size, std):
    generator, group = np.random.default_rng(0), np.arange(n_groups * size) // size
    X = pd.DataFrame({"x": generator.normal(size=len(group)), "g": group})
    return X, X.x.to_numpy() / 2 + generator.normal(0, std, n_groups)[group], generator


def by_brute_force(log_density, X, start):
    """Maximise a likelihood whose integrals are sums over a fine grid. Give the errors too."""
    grid = np.linspace(-6, 6, 121)

    def loss(values):
        intercept, slope, std, *rest = values
        rows = log_density(intercept + slope * X.x.to_numpy() + std * grid[:, None], *rest)
        groups = rows.reshape(len(grid), X.g.nunique(), -1).sum(axis=2)
        return -special.logsumexp(groups, 0, stats.norm.pdf(grid)[:, None] / 10).sum()

    best = optimize.minimize(loss, start, method="BFGS")
    curvature = optimize.approx_fprime(
        best.x, lambda v: optimize.approx_fprime(v, loss, 1e-4), 1e-4
    )
    return best.x, np.sqrt(np.diag(np.linalg.inv(curvature))), -best.fun


def assert_is_the_integral(model, X, log_density, start):
    values, errors, log_likelihood = by_brute_force(log_density, X, start)
    found = [model.intercept_, model.coef_[0], model.terms_[-1].std]
    assert_allclose(found / errors[:3], values[:3] / errors[:3], atol=0.03)
    assert_allclose(model.summary().columns["std_error"][:2], errors[:2], 0.02)
    assert model.marginal_log_likelihood_ == pytest.approx(log_likelihood, abs=0.03)


def test_pairs_of_yes_or_no_rows_under_a_large_deviation():
    X, eta, generator = grouped(200, 2, 3)
    y = generator.binomial(1, special.expit(eta - 1))
    model = DistributionalMLERegressor("binomial", features={"mean": ["x", Random("g")]})
    model.set_params(method="ml").fit(X, y)
    assert_is_the_integral(model, X, lambda eta: y * eta - np.logaddexp(0, eta), [-1, 0.5, 3])


def test_a_frailty_under_heavy_censoring():
    X, eta, generator = grouped(150, 3, 0.5)
    time = np.exp(eta) * generator.weibull(2, len(X))
    time, event = np.minimum(time, 0.55), time < 0.55

    def log_density(eta, log_shape):
        z = np.exp(log_shape) * (np.log(time) - eta)
        return event * (z + log_shape - np.log(time)) - np.exp(z)

    model = DistributionalMLERegressor(
        "weibull", features={"scale": ["x", Random("g")]}, censoring="right", method="ml"
    )
    assert_is_the_integral(model.fit(X, np.c_[time, event]), X, log_density, [0, 0.5, 0.5, 0.7])


def test_truncated_normal_rows():
    X, eta, generator = grouped(80, 4, 0.7)
    y = stats.truncnorm.rvs(-eta, np.inf, eta, random_state=generator)

    def log_density(eta, log_sigma):
        sigma = np.exp(log_sigma)
        return stats.norm.logpdf(y, eta, sigma) - special.log_ndtr(eta / sigma)

    model = DistributionalMLERegressor(
        features={"loc": ["x", Random("g")]}, truncation=(0, None), method="ml"
    )
    assert_is_the_integral(model.fit(X, y), X, log_density, [0, 0.5, 0.7, 0])


@pytest.mark.parametrize("second", ["crossed", "nested"])
def test_several_groupings_maximise_the_dense_normal_likelihood(second):
    X, eta, generator = grouped(330, 2, 1)
    X["h"] = generator.integers(160, size=len(X)) if second == "crossed" else X.g // 2
    u, v = generator.normal(size=(2, 165))[:, X.h]
    y = generator.normal(eta + u + (u + v) / 2 * X.x)
    terms = ["x", Random("g"), Random("h"), Random("h", slope="x")]
    model = DistributionalMLERegressor(features={"loc": terms}, method="ml").fit(X, y)
    found = variance_components(model).to_frame().set_index("term").estimate
    order = [term.label for term in model.terms_[1:]]
    x, same = X.x.to_numpy(), {name: np.equal.outer(*[X[name].to_numpy()] * 2) for name in "gh"}

    def log_likelihood(g, h, slope, correlation, sigma):
        shared = h**2 + slope**2 * np.outer(x, x) + correlation * h * slope * np.add.outer(x, x)
        covariance = g**2 * same["g"] + shared * same["h"] + sigma**2 * np.eye(len(x))
        root = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        return stats.multivariate_normal.logpdf(y, model.intercept_ + model.coef_[0] * x, root)

    correlation = found[found.index.str.contains(" with ")].item()
    best = np.array([*found[order], correlation, np.exp(model.intercepts_["scale"])])
    assert model.marginal_log_likelihood_ == pytest.approx(log_likelihood(*best), abs=1e-5)
    for step in np.r_[np.eye(5), -np.eye(5)] / 200:
        assert log_likelihood(*best + step) < model.marginal_log_likelihood_


def test_crossed_counts_maximise_laplaces_approximation():
    X, eta, generator = grouped(30, 4, 0.8)
    X["h"] = generator.integers(8, size=len(X))
    y = generator.poisson(np.exp(eta + generator.normal(0, 0.5, 8)[X.h]))
    features = {"mean": ["x", Random("g"), Random("h")]}
    model = DistributionalMLERegressor("poisson", features=features, method="ml").fit(X, y)

    def laplace(intercept, slope, g, h):
        Z, effects = np.c_[g * np.eye(30)[X.g], h * np.eye(8)[X.h]], np.zeros(38)
        for _ in range(30):
            mean = np.exp(intercept + slope * X.x.to_numpy() + Z @ effects)
            curvature = Z.T * mean @ Z + np.eye(38)
            effects += np.linalg.solve(curvature, Z.T @ (y - mean) - effects)
        penalty = effects @ effects + np.linalg.slogdet(curvature)[1]
        return stats.poisson.logpmf(y, mean).sum() - penalty / 2

    best = optimize.minimize(lambda values: -laplace(*values), [0, 0.5, 0.8, 0.5])
    found = [model.intercept_, model.coef_[0], *(term.std for term in model.terms_[1:])]
    assert_allclose(found, best.x, atol=1e-3)
    assert model.marginal_log_likelihood_ == pytest.approx(-best.fun, abs=1e-4)
