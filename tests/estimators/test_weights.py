"""What weights are taken to mean, the likelihoods that follow, and what a model keeps."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)

from ..zoo import simulate

NETWORK = HeteroscedasticMLERegressor(hidden_layer_sizes=(12,), n_networks=2, random_state=0)


@pytest.mark.parametrize(
    ("values", "meaning", "withheld"),
    [
        ([1], "frequency", False),
        ([0, 1], "frequency", False),
        ([0, 1, 3], "frequency", True),
        ([1, 2, 3], "relative", True),
        ([0, 500, 900], "relative", True),
        ([0, 1, 2.5], "relative", False),
    ],
)
def test_whole_weights_are_repeats_only_if_they_look_like_a_resample(values, meaning, withheld):
    X, y, _ = simulate("normal", 60)
    weight = np.resize(values, 60)
    auto, chosen = (GaussianMLERegressor(weighting=w).fit(X, y, weight) for w in ("auto", meaning))
    assert_allclose(auto.predict_interval(X), chosen.predict_interval(X))
    assert np.isnan(auto.summary().columns["std_error"]).all() == withheld


def test_whole_survey_weights_do_not_narrow_intervals():
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1060, 8))
        y = rng.normal(X[:, 0])
        model = HeteroscedasticMLERegressor().fit(X[:60], y[:60], rng.integers(500, 3000, 60))
        covered.append(model.predict_dist(X[60:]).covers(y[60:]).mean())
    assert np.mean(covered) > 0.86


@pytest.mark.parametrize(
    "model",
    [
        GaussianMLERegressor(),
        HeteroscedasticMLERegressor(scale_features=[], method="ml"),
        DistributionalMLERegressor(censoring=(-100, None), method="ml"),
        CurveMLERegressor(lambda X, a, b, c: a + X @ [b, c]),
    ],
)
def test_every_normal_fit_has_the_likelihood_of_weighted_least_squares(model):
    X, y, _ = simulate("normal", 80)
    weight = np.random.default_rng(0).lognormal(3, 1, 80)
    fit, model = sm.WLS(y, sm.add_constant(X), weight).fit(), clone(model).fit(X, y, weight)
    assert_allclose([model.log_likelihood_, model.aic_], [fit.llf, fit.aic + 2])


@pytest.mark.parametrize("bend", [0, 3])
def test_networks_count_relative_weights_as_linear_models_do(bend):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, 1)), rng.lognormal(0, 0.5, 300)
    y = rng.normal(bend * np.cos(2 * X[:, 0]))
    model, weight = clone(NETWORK).fit(X, y, weight), weight / weight.mean()
    assert bool(model.n_networks_) == bool(bend)
    model.model_ = replace(model.model_, calibration=None)  # which the likelihood leaves out
    fitted = model.predict_dist(X) if bend else stats.norm(*model.predict_parameters(X).values())
    assert_allclose(model.log_likelihood_, weight @ fitted.logpdf(y) + np.log(weight).sum() / 2)


def assert_criteria(model, log_likelihood, n_rows):
    expected = [log_likelihood, 6 - 2 * log_likelihood, 3 * np.log(n_rows) - 2 * log_likelihood]
    assert_allclose([model.log_likelihood_, model.aic_, model.bic_], expected)


@pytest.mark.parametrize("exposure", [np.linspace(5, 500, 64), np.arange(1, 65), [0.5, 0.25] * 32])
def test_rates_have_the_likelihood_of_their_counts(exposure):
    X = simulate("normal", 64)[0]
    counts = np.random.default_rng(0).poisson(3 * np.exp(0.3 * X[:, 0]) * exposure)
    model = DistributionalMLERegressor("poisson").fit(X, counts / exposure, exposure)
    assert_criteria(model, stats.poisson.logpmf(counts, model.predict(X) * exposure).sum(), 64)


@pytest.mark.parametrize("weight", [np.arange(1, 65), np.linspace(0.3, 2, 64)])
def test_weighted_counts_are_not_taken_for_rates(weight):
    X, y, _ = simulate("poisson", 64)
    model = DistributionalMLERegressor("poisson").fit(X, y, weight)
    assert_criteria(model, weight @ stats.poisson.logpmf(y, model.predict(X)), 64)


def test_shares_have_the_likelihood_of_their_counts():
    X, trials = simulate("normal", 64)[0], np.arange(64) * 50
    counts = np.random.default_rng(0).binomial(trials, special.expit(X[:, 0]))
    shares = counts / np.maximum(trials, 1)
    model = DistributionalMLERegressor("binomial").fit(X, shares, trials)
    assert_criteria(model, stats.binom.logpmf(counts, trials, model.predict(X)).sum(), 63)
    assert_allclose(clone(model).fit(X, shares.round(6), trials).aic_, model.aic_, 1e-4)


@pytest.mark.parametrize("model", [GaussianMLERegressor(), HeteroscedasticMLERegressor(), NETWORK])
@pytest.mark.parametrize("copies", [1, 40])
def test_a_model_keeps_no_value_of_a_training_row(model, copies):
    rng = np.random.default_rng(0)
    X = rng.normal([170, 52, 1.7e9], [10, 0.1, 1e3], (200, 3))
    y = rng.normal(1000 + np.cos(X[:, 0] / 5), 0.1)
    rows = np.append(np.zeros(copies, int), np.arange(1, 200))
    stored = pickle.dumps(clone(model).fit(X[rows], y[rows]))
    assert not any(value.tobytes() in stored for value in np.append(X, y))
