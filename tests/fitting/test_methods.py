"""Each method's estimates and criterion, against R and against integrals in closed form."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.base import clone

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.posterior.covariance import LargeFactor
from sklearn_mle.terms import Smooth

from ..zoo import simulate

# In R: i <- 1:60; d <- data.frame(x = i / 6, z = cos(2.3 * i), e = sin(i^2), g = factor(i %% 3))
i = np.arange(1, 61)
x, z, e = i / 6, np.cos(2.3 * i), np.sin(i**2)
X = pd.DataFrame({"x": x, "z": z})
y, wave = 1 + 2 * x - z + np.exp(0.2 * x) * e, np.sin(x) + z + 0.5 * e
SHOWN = [0, 14, 29, 44, 59]


def test_reml_is_gls_with_an_exponential_variance():
    # gls(y ~ x + z, d, weights = varExp(form = ~x), method = "REML")
    model = HeteroscedasticMLERegressor(scale_features=["x"], method="reml").fit(X, y)
    table = model.summary().to_frame()
    assert_allclose(table.estimate, [0.7727539, 2.0355355, -0.3235047, -0.3222534, 0.1835059], 1e-4)
    assert_allclose(model.marginal_log_likelihood_, -123.0007061, atol=1e-5)
    assert model.scale_alpha_ == 0 and "method: reml" in str(model.summary())


@pytest.mark.parametrize("method", ["reml", "marginal"])
@pytest.mark.parametrize(
    ("columns", "options", "weight", "expected"),
    [  # logLik(lm(..., d), REML = TRUE)
        (X, {}, None, -135.0674749),  # y ~ x + z
        (X.assign(one=1.0), {}, None, -135.0674749),
        (X.assign(one=1.0), {"fit_intercept": False}, None, -135.0674749),
        (X, {"fit_intercept": False}, None, -135.5887526),  # y ~ 0 + x + z
        (X.assign(x=1000 * x + 1e6), {}, None, -141.9752302),  # y ~ I(1000 * x + 1e6) + z
        (X.assign(z=pd.Categorical(i % 3)), {}, None, -134.1294529),  # y ~ x + g
        (X, {}, 1.5 + z, -138.2454799),  # y ~ x + z, weights = 1.5 + z
    ],
)
def test_the_restricted_likelihood_is_that_of_lm(method, columns, options, weight, expected):
    model = HeteroscedasticMLERegressor(scale_features=[], method=method, **options)
    assert_allclose(model.fit(columns, y, weight).marginal_log_likelihood_, expected, atol=1e-4)


def test_the_restricted_likelihood_of_counts_is_that_of_gam():
    # -gam(floor(exp(1 + 0.1 * x + e)) ~ x + z, poisson, d, method = "REML")$gcv.ubre
    model = DistributionalMLERegressor("poisson", method="reml")
    model.fit(X, np.floor(np.exp(1 + 0.1 * x + e)))
    assert_allclose(model.marginal_log_likelihood_, -173.0324803, atol=1e-4)


@pytest.mark.parametrize("family", ["normal", "gamma", "laplace", "poisson"])
def test_with_no_penalty_ml_integrates_nothing(family):
    model = DistributionalMLERegressor(family, method="ml").fit(X, np.ceil(np.abs(y)))
    assert model.marginal_log_likelihood_ == model.log_likelihood_


def smooth(family, method, target):
    first = "loc" if family == "normal" else "mean"
    features = {first: ["z", Smooth("x")]}
    return DistributionalMLERegressor(family, features=features, method=method).fit(X, target)


# gam(target ~ z + s(x, bs = "cr", k = 16), family, d, method = method,
#     knots = list(x = seq(min(d$x), max(d$x), length = 16)))
# Our splines are tabulated, to about 0.1%.
@pytest.mark.parametrize(
    ("method", "fitted", "sigma"),
    [  # fitted()[c(1, 15, 30, 45, 60)], and sqrt(reml.scale)
        ("reml", [-0.398475, -0.693858, 0.179277, -0.251039, 0.621055], 0.329297),
        ("ml", [-0.398544, -0.694173, 0.176889, -0.247648, 0.614475], 0.319398),
    ],
)
def test_a_smooth_is_that_of_gam(method, fitted, sigma):
    model = smooth("normal", method, wave)
    assert_allclose(model.predict(X)[SHOWN], fitted, atol=2e-3)
    assert_allclose(np.exp(model.intercepts_["scale"]), sigma, 2e-3)


def ml_by_brute_force(free, penalised, target):
    """Maximise a normal likelihood whose covariance has the penalised columns in it."""

    def loss(logs):
        covariance = np.exp(logs[0]) * np.eye(len(target)) + np.exp(logs[1]) * gram
        scaled = np.linalg.solve(covariance, free)
        mean = free @ np.linalg.solve(scaled.T @ free, scaled.T @ target)
        return -stats.multivariate_normal.logpdf(target, mean, covariance)

    gram = penalised @ penalised.T
    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-6})
    return -best.fun, np.exp(best.x[0] / 2)


def expanded(model, frame):
    """Return a model's free columns, and the penalised ones of its smooth."""
    formula = model.model_.expander
    design = formula.expand(formula.read(frame).values) @ np.eye(len(formula.names))
    bends = np.array([n.startswith("Smooth") and "line" not in n for n in formula.names])
    return np.c_[np.ones(len(frame)), design[:, ~bends]], design[:, bends]


def test_ml_integrates_out_a_smooth_and_maximises_the_rest():
    model = smooth("normal", "ml", wave)
    value, sigma = ml_by_brute_force(*expanded(model, X), wave)
    assert_allclose(model.marginal_log_likelihood_, value, atol=1e-4)
    assert_allclose(np.exp(model.intercepts_["scale"]), sigma, 1e-3)


def test_ml_chooses_a_ridge_by_the_same_criterion():
    columns = np.random.default_rng(0).normal(size=(60, 10))
    target = 0.4 * columns.sum(axis=1) + e
    model = HeteroscedasticMLERegressor(scale_features=[], alpha="auto", method="ml")
    model.fit(columns, target)
    value, sigma = ml_by_brute_force(np.ones((60, 1)), stats.zscore(columns), target)
    assert_allclose(model.marginal_log_likelihood_, value, atol=1e-4)
    assert_allclose(np.exp(model.scale_intercept_), sigma, 1e-3)


def test_the_default_criterion_integrates_out_the_slopes_of_sigma_too():
    model = HeteroscedasticMLERegressor(scale_features=["x"]).fit(X, y)
    design, slopes = np.c_[np.ones(60), X], np.linspace(-0.2, 1.2, 281)
    level = model.scale_intercept_ + model.scale_coef_[0] * x.mean()

    def restricted(slope):
        sigma = np.exp(level + slope * stats.zscore(x))
        scaled = design / sigma[:, None]
        squares = np.linalg.lstsq(scaled, y / sigma)[1][0]
        determinant = np.linalg.slogdet(scaled.T @ scaled)[1]
        return -np.log(sigma).sum() - (squares + determinant + 57 * np.log(2 * np.pi)) / 2

    prior = stats.norm.logpdf(slopes, 0, model.scale_alpha_**-0.5)
    expected = special.logsumexp(np.vectorize(restricted)(slopes) + prior, b=slopes[1] - slopes[0])
    assert_allclose(model.marginal_log_likelihood_, expected, atol=0.02)  # Laplace's error


def test_no_criterion_is_given_where_none_was_maximised():
    lasso = HeteroscedasticMLERegressor(alpha=1, l1_ratio=1).fit(X, y)
    stream = HeteroscedasticMLERegressor().fit(X, y).partial_fit(X, y)
    assert np.isnan([lasso.marginal_log_likelihood_, stream.marginal_log_likelihood_]).all()


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_a_large_factor_is_as_free_as_a_small_one(method, monkeypatch):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": generator.uniform(0, 6, 600), "z": pd.Categorical(np.arange(600) % 150)}
    )
    target = np.sin(frame.x) + generator.normal(size=600)
    model = HeteroscedasticMLERegressor(
        loc_features=["z", Smooth("x")], scale_features=[], method=method
    )
    dense = clone(model).fit(frame, target)
    monkeypatch.setattr("sklearn_mle.terms.expander.WIDE", 100)
    assert isinstance(model.fit(frame, target).model_.covariance, LargeFactor)
    assert_allclose(model.marginal_log_likelihood_, dense.marginal_log_likelihood_, atol=1e-3)
    assert_allclose(model.predict(frame), dense.predict(frame), atol=1e-3)


def test_reml_puts_no_prior_on_a_shape():
    columns, target, _ = simulate("sinh_arcsinh", 300, 2, 0, 0)
    model = DistributionalMLERegressor("sinh_arcsinh", method="reml").fit(columns, target)
    assert_allclose(model.effective_df_, 6)
    assert model.set_params(method="marginal").fit(columns, target).effective_df_ < 6
