"""Counts that vary more than their family allows."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.inference import likelihood_ratio_test, profile_interval

LAWS = {
    "constant factor": lambda g, mean: g.poisson(g.gamma(mean / 5, 5)),
    "negative binomial": lambda g, mean: g.poisson(g.gamma(3, mean / 3)),
    "lognormal": lambda g, mean: g.poisson(mean * g.lognormal(-0.18, 0.6, len(mean))),
}


def counts(law, rows=4000, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, 2))
    return X, LAWS[law](generator, np.exp(4 + 0.6 * X[:, 0]))


def errors(model, *data, **options):
    return model.summary(*data, **options).columns["std_error"]


@pytest.mark.parametrize("law", LAWS)
def test_errors_and_intervals_widen_as_far_as_the_data_show(law):
    X, y = counts(law, 20_000)
    model = DistributionalMLERegressor("poisson").fit(X, y)
    robust = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(cov_type="HC0")
    assert_allclose(model.coef_, robust.params[1:], 1e-6)
    assert_allclose(errors(model), robust.bse, 0.15)
    assert_allclose(errors(model, X, y, covariance="HC0"), robust.bse, 1e-4)
    covered = model.predict_dist(X).covers(y)
    assert all(0.88 < covered[side].mean() < 0.94 for side in (X[:, 0] < -1, X[:, 0] > 1))
    assert "overdispersed" in repr(model.summary())


def test_the_textbook_method_and_true_poisson_counts_are_left_alone():
    X, y = counts("negative binomial")
    for method, target in (("ml", y), ("marginal", np.random.default_rng(0).poisson(3, len(y)))):
        expected = sm.GLM(target, sm.add_constant(X), sm.families.Poisson()).fit().bse
        model = DistributionalMLERegressor("poisson", method=method).fit(X, target)
        assert_allclose(errors(model), expected, 1e-4)


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_shares_of_trials_and_rates_get_the_errors_of_their_sampling(name):
    slopes, found = [], []
    for seed in range(300):
        generator = np.random.default_rng(seed)
        X, trials = generator.normal(size=(100, 1)), generator.integers(1, 200, 100)
        mean = special.expit(0.6 * X[:, 0] - 1) if name == "binomial" else np.exp(0.6 * X[:, 0] - 1)
        if name == "binomial":
            y = stats.betabinom(trials, 20 * mean, 20 * (1 - mean)).rvs(random_state=generator)
        else:
            y = generator.poisson(trials * mean * generator.gamma(10, 0.1, 100))
        model = DistributionalMLERegressor(name).fit(X, y / trials, trials)
        slopes.append(model.coef_[0]), found.append(errors(model)[1])
    assert_allclose(np.mean(found), np.std(slopes), 0.12)


def test_weights_that_count_rows_are_not_taken_for_overdispersion():
    X, weight = np.zeros((12, 1)), np.round(1000 * stats.poisson(3).pmf(np.arange(12)))
    model = DistributionalMLERegressor("poisson").fit(X, np.arange(12), weight)
    assert_allclose(errors(model)[0], 3000**-0.5, 0.01)


@pytest.mark.parametrize(
    ("name", "options"), [("zero_inflated_poisson", {}), ("poisson", {"truncation": (1, None)})]
)
def test_counts_with_extra_zeros_or_none_are_covered(name, options):
    X, y = counts("negative binomial")
    y = np.maximum(y, 1) if options else y * (np.arange(len(y)) % 4 > 0)
    model = DistributionalMLERegressor(name, **options).fit(X, y)
    distribution = model.predict_dist(X, observed=True)
    assert 0.88 < distribution.covers(y).mean() < 0.97
    assert_allclose(np.exp(distribution[0].logpdf(np.arange(5000)[None])).sum(), 1)


def test_one_wild_count_does_not_collapse_the_intervals():
    X, y = counts("negative binomial", 300)
    X[0], y[0] = 0, 1e5
    assert DistributionalMLERegressor("poisson").fit(X, y).predict_dist(X).covers(y).mean() > 0.85


def test_tests_and_profiles_allow_for_it():
    p_values = []
    for seed in range(200):
        X, y = counts("constant factor", 100, seed)
        fits = [DistributionalMLERegressor("poisson").fit(X[:, :k], y) for k in (1, 2)]
        p_values.append(likelihood_ratio_test(*fits).p_value)
    assert 0.02 <= np.mean(np.array(p_values) < 0.05) <= 0.09
    table = fits[1].summary().columns
    width = np.diff(profile_interval(fits[1], X, y, 0))
    assert_allclose(width, table["upper"][1] - table["lower"][1], 0.02)


def test_dask_gives_the_same_answer():
    X, y = counts("negative binomial")
    fits = [
        DistributionalMLERegressor("poisson").fit(rows, y) for rows in (X, da.from_array(X, 900))
    ]
    assert_allclose(*map(errors, fits), 1e-6)


@pytest.mark.parametrize("columns", [50, 120])
def test_slopes_that_are_shrunk_away_use_no_degrees_of_freedom(columns):
    generator = np.random.default_rng(0)
    X, model = (
        generator.normal(size=(2100, columns)),
        DistributionalMLERegressor("poisson", alpha=1e5),
    )
    for y in (generator.poisson(20, 2100), generator.poisson(generator.gamma(2, 10, 2100))):
        assert (
            0.85 < model.fit(X[:100], y[:100]).predict_dist(X[100:]).covers(y[100:]).mean() < 0.95
        )


def test_extra_zeros_are_not_taken_for_overdispersion():
    model, flagged = (
        DistributionalMLERegressor("zero_inflated_poisson", features={"zero_prob": "all"}),
        0,
    )
    for seed in range(60):
        generator = np.random.default_rng(seed)
        x = generator.normal(size=1000)
        y = generator.poisson(np.exp(1 + 0.8 * x)) * (generator.logistic(size=1000) > 2 * x)
        flagged += "overdispersed" in repr(model.fit(x[:, None], y).summary())
    assert flagged <= 5
