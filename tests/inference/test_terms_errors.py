"""Intervals and tests where the terms' strengths came from the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.api import OLS

from sklearn_mle import (
    DistributionalMLERegressor,
    HeteroscedasticMLERegressor,
    compare_models,
    cross_val_predict_dist,
)
from sklearn_mle.inference import anova, estimate, marginal_effects
from sklearn_mle.terms import Random


def test_a_treatment_of_whole_groups_gets_the_t_test_of_their_means():
    generator = np.random.default_rng(0)
    group = np.repeat(np.arange(6), 20)
    X = pd.DataFrame({"treated": group % 2, "group": group})
    y = generator.normal(generator.normal(size=6)[group])
    model = DistributionalMLERegressor(features={"loc": ["treated", Random("group")]}).fit(X, y)
    means = y.reshape(6, 20).mean(axis=1)
    exact = stats.ttest_ind(means[1::2], means[::2])
    row = model.summary().to_frame().set_index("term").loc["treated"]
    assert_allclose([row.p_value, anova(model).columns["p_value"][0]], exact.pvalue, 0.01)
    assert_allclose([row.lower, row.upper], exact.confidence_interval(), 0.01)


def balanced_trial(n_groups, std=1.0, seed=0):
    """Return a fit to groups of which every other one is treated, its X, and the groups' means."""
    generator = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), 20)
    within = np.tile(np.linspace(-1, 1, 20), n_groups)
    X = pd.DataFrame({"treated": group % 2, "within": within, "group": group})
    y = generator.normal(generator.normal(0, std, n_groups)[group] + within)
    model = DistributionalMLERegressor(features={"loc": ["treated", "within", Random("group")]})
    return model.fit(X, y), X, y.reshape(n_groups, 20).mean(axis=1)


NEW_GROUP = pd.DataFrame({"treated": [0, 1], "within": 0.0, "group": -1})


def ends(table):
    return np.array([table.columns["lower"], table.columns["upper"]]).T


@pytest.mark.parametrize("n_groups", [5, 12])
def test_every_question_gets_the_interval_of_a_regression_on_the_groups_means(n_groups):
    model, X, means = balanced_trial(n_groups)
    exact = OLS(means, np.c_[np.ones(n_groups), np.arange(n_groups) % 2]).fit()
    effects = [
        estimate(model, None, lambda c: c["treated"]),
        estimate(model, NEW_GROUP, lambda d: np.diff(d.mean())[0]),
        marginal_effects(model, X, features=["treated"]),
    ]
    for table in effects:
        assert_allclose(ends(table), exact.conf_int()[1:], atol=0.005)
        assert_allclose(table.columns["df"], n_groups - 2, 1e-4)
    assert_allclose(effects[-1].columns["p_value"], exact.pvalues[1], 0.01)
    for quantity in ("mean", lambda d: d.median()):
        band = exact.get_prediction([[1, 0], [1, 1]]).conf_int()
        assert_allclose(ends(estimate(model, NEW_GROUP, quantity)), band, atol=0.005)


def test_a_comparison_within_groups_keeps_the_degrees_of_freedom_of_the_rows():
    model, X, _ = balanced_trial(5)
    expected = ends(model.summary())[1:3]
    assert_allclose(ends(marginal_effects(model, X, features=["treated", "within"])), expected)
    assert_allclose(ends(estimate(model, None, lambda c: [c["treated"], c["within"]])), expected)
    within = marginal_effects(model, X, features=["within"])
    assert np.ptp(ends(within)) < 2 * 2.0 * within.columns["std_error"][0]
    assert not within.notes


def test_groups_without_variance_leave_a_mean_the_degrees_of_freedom_of_their_contrasts():
    model = balanced_trial(8, std=0.0, seed=1)[0]
    assert model.terms_[-1].std < 0.01
    table = estimate(model, NEW_GROUP[:1])
    critical = np.ptp(ends(table)) / 2 / table.columns["std_error"]
    assert_allclose(critical, stats.t.ppf(0.975, 6), 0.001)


def test_a_blended_mean_allows_for_few_groups():
    generator = np.random.default_rng(0)
    group, x = np.arange(1200) % 6, generator.normal(size=1200)
    X = pd.DataFrame({"treated": group % 2, "within": x, "group": group})
    y = generator.normal(generator.normal(size=6)[group] + x**2, np.exp(x))
    features = {"loc": ["treated", "within", Random("group")], "scale": ["within"]}
    model = DistributionalMLERegressor(features=features).fit(X, y)
    assert "has been moved" in " ".join(model.summary().notes)
    table = marginal_effects(model, X, features=["treated"])
    critical = np.ptp(ends(table)) / 2 / table.columns["std_error"]
    assert_allclose(critical, stats.t.ppf(0.975, 4), 0.05)


def test_the_noise_takes_no_degrees_of_freedom_from_levels_that_share_a_ridge():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.normal(size=600), "g": pd.Categorical(np.arange(600) % 12)})
    y = generator.normal(generator.normal(size=12)[X["g"].cat.codes])
    model = HeteroscedasticMLERegressor(terms="auto").fit(X, y)
    table = model.summary().to_frame().query("term == 'intercept'")
    loc, scale = table["df"]
    assert_allclose([loc, scale], [11, 588], 0.02)


def test_a_small_effect_among_idle_columns_keeps_its_interval():
    covered = []
    for seed in range(30):
        generator = np.random.default_rng(seed)
        X = np.c_[generator.integers(0, 2, 200), generator.normal(size=(200, 6))]
        model = DistributionalMLERegressor(terms="auto")
        model.fit(X, generator.normal(0.2 * X[:, 0] + X[:, 1]))
        gap = estimate(model, np.eye(7)[[0, 0]] * [[0], [1]], lambda d: np.diff(d.mean())[0])
        tables = gap.columns, marginal_effects(model, X, features=[0]).columns
        covered += [table["lower"][0] < 0.2 < table["upper"][0] for table in tables]
        assert all(table["upper"][0] - table["lower"][0] > 0.4 for table in tables)
    assert np.mean(covered) > 0.86


def test_models_without_features_are_cross_validated():
    y = np.random.default_rng(0).gamma(2, size=300)
    models = {name: DistributionalMLERegressor(name) for name in ("normal", "gamma")}
    assert 0.86 < cross_val_predict_dist(models["gamma"], None, y).covers(y).mean() < 0.94
    assert "gamma is better" in repr(compare_models(models, None, y))
