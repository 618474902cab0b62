"""Intervals and tests where the terms' strengths came from the data."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_mle import DistributionalMLERegressor, compare_models, cross_val_predict_dist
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
