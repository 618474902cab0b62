"""A plain category is the same model whether or not its levels are eliminated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.inference import anova, likelihood_ratio_test, profile_interval
from sklearn_mle.linear import factors
from sklearn_mle.posterior.covariance import LargeFactor
from sklearn_mle.terms import Fixed


def table(levels, each=8):
    generator, codes = np.random.default_rng(0), np.arange(levels * each) % levels
    X = pd.DataFrame({"a": pd.Categorical(codes), "x": generator.normal(size=len(codes))})
    eta, sigma = generator.normal(0, 0.5, (2, levels))[:, codes]
    eta = eta + 0.3 * X.x.to_numpy()
    return X, {
        "normal": generator.normal(eta, np.exp(sigma)),
        "poisson": generator.poisson(5 * np.exp(eta)),
        "overdispersed": generator.poisson(generator.gamma(3, 3 * np.exp(eta))),
        "gamma": generator.gamma(3, np.exp(eta)),
    }


@pytest.fixture
def both_ways(monkeypatch):
    def fit(estimator, X, y):
        dense = clone(estimator).fit(X, y)
        monkeypatch.setattr(factors, "MOST_REMEMBERED", 0)
        eliminated = clone(estimator).fit(X, y)
        assert not isinstance(dense.model_.covariance, LargeFactor)
        assert isinstance(eliminated.model_.covariance, LargeFactor)
        return dense, eliminated

    return fit


def by_term(report):
    return report.to_frame().set_index(["parameter", "term"]).sort_index()


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (HeteroscedasticMLERegressor(scale_features=["a"]), "normal"),
        (HeteroscedasticMLERegressor(method="ml"), "normal"),
        (HeteroscedasticMLERegressor(alpha=3.0, scale_alpha=2.0, method="ml"), "normal"),
        (HeteroscedasticMLERegressor(scale_features=Fixed(1)), "normal"),
        (DistributionalMLERegressor("poisson"), "poisson"),
        (DistributionalMLERegressor("gamma"), "gamma"),
    ],
)
def test_elimination_changes_no_answer(both_ways, estimator, target):
    X, targets = table(120)
    y = targets[target]
    dense, eliminated = both_ways(estimator, X, y)
    assert_allclose(eliminated.predict_interval(X), dense.predict_interval(X), atol=0.01)
    assert eliminated.scale_alpha_ == pytest.approx(dense.scale_alpha_, 0.01)
    assert eliminated.aic_ == pytest.approx(dense.aic_, abs=0.1)
    for covariance in ("model", "HC1"):
        errors = (by_term(m.summary(X, y, covariance=covariance)) for m in (dense, eliminated))
        assert_allclose(*(each.std_error for each in errors), 0.01)


def test_each_level_of_overdispersed_counts_is_widened_by_its_own_size(both_ways):
    X, targets = table(120)
    models = both_ways(DistributionalMLERegressor("poisson"), X, targets["overdispersed"])
    assert_allclose(*(by_term(model.summary()).std_error for model in models), 0.02)


def test_a_column_that_the_levels_repeat_has_no_test(both_ways):
    X, targets = table(120)
    X["of_level"] = np.sin(X.a.cat.codes.astype(float))
    models = both_ways(HeteroscedasticMLERegressor(scale_features=[]), X, targets["normal"])
    assert_allclose(*(by_term(anova(model))[["df", "statistic"]] for model in models), 1e-3)


def test_a_profile_of_one_level_is_unchanged(both_ways):
    X, targets = table(120)
    models = both_ways(DistributionalMLERegressor("poisson"), X, y := targets["poisson"])
    assert_allclose(*(tuple(profile_interval(m, X, y, "a[7]"))[:2] for m in models), 1e-5)


@pytest.mark.parametrize("levels", [600, 1900])
def test_levels_in_two_parameters_form_no_square_matrix(levels):
    X, targets = table(levels, 5)
    model = HeteroscedasticMLERegressor().fit(X, targets["normal"])
    assert model.converged_
    assert model.model_.covariance.root.shape[1] < 10


def test_a_likelihood_ratio_of_many_levels_is_the_g_test():
    X, targets = table(1200, 5)
    y = targets["poisson"] + 1
    model = DistributionalMLERegressor("poisson", method="ml")
    test = likelihood_ratio_test(clone(model).fit(None, y), model.fit(X[["a"]], y))
    assert test.df == 1199
    expected = stats.power_divergence(np.bincount(X.a.cat.codes, y), lambda_=0).statistic
    assert test.statistic == pytest.approx(expected)


def test_what_needs_a_dense_fit_keeps_it():
    X, targets = table(1050, 3)
    y = targets["normal"]
    both = GaussianMLERegressor().fit(X, np.column_stack([y, -y]))
    assert_allclose(*(both.coef_ * [[1], [-1]]))
    lasso = HeteroscedasticMLERegressor(scale_features=[], alpha=1e4, l1_ratio=1.0).fit(X, y)
    assert not lasso.coef_.any()
    X, targets = table(300)
    model = DistributionalMLERegressor("gamma").fit(X, targets["gamma"])
    assert model.partial_fit(X, targets["gamma"]).model_.training.n_rows == 2 * len(X)
