"""What a fitted mixed model says of groups, totals and its variances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor, predict_total
from sklearn_mle.inference import likelihood_ratio_test, variance_components
from sklearn_mle.terms import Random, Smooth

INTERCEPTS = ["x", Random("g")]
SLOPES = [*INTERCEPTS, Random("g", slope="x")]


def panel(n_groups, size, seed=0):
    generator, group = np.random.default_rng(seed), np.arange(n_groups * size) // size
    X = pd.DataFrame({"x": generator.uniform(0, 2, len(group)), "g": group})
    return X, generator.normal(size=(2, n_groups))[:, group], generator


def normal(terms, **arguments):
    return DistributionalMLERegressor(features={"loc": terms}, **arguments)


@pytest.mark.parametrize("n_groups", [300, 900])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_predictions_and_totals_of_known_groups_add_up(family, n_groups):
    X, (u, _), generator = panel(n_groups, 3)
    eta = -2 + X.x / 2 + 1.2 * u
    is_count = family == "poisson"
    y = generator.poisson(np.exp(eta)) if is_count else generator.binomial(1, special.expit(eta))
    model = DistributionalMLERegressor(family, features={"mean": INTERCEPTS}).fit(X, y)
    sums = (
        model.predict(X).sum(),
        model.predict_dist(X).mean().sum(),
        *predict_total(model, X).mean(),
    )
    assert_allclose(sums, y.sum(), 0.04)


def test_a_new_group_varies_as_correlated_effects_do():
    X, (u, v), generator = panel(400, 8)
    y = generator.normal(2 * u * (1 - X.x) + v * X.x / 4, 0.5)  # the groups cross at x = 1
    new = pd.DataFrame({"x": [0.0, 1.0, 2.0], "g": -1})
    model = normal(SLOPES).fit(X, y)
    assert_allclose(model.predict_dist(new).std(), np.sqrt([4.25, 0.3125, 4.5]), 0.1)
    assert_allclose(predict_total(model, new.iloc[[0, 2]]).std(), np.sqrt(0.75), 0.1)


def test_the_units_and_origin_of_a_correlated_slope_change_nothing():
    X, (u, v), generator = panel(40, 6)
    y, moved = generator.normal(u + v * X.x), X.assign(x=2000 + 365 * X.x)
    model, other = (normal(SLOPES).fit(rows, y) for rows in (X, moved))
    assert_allclose(other.predict_interval(moved), model.predict_interval(X), atol=1e-3)
    assert other.terms_[-1].std * 365 == pytest.approx(model.terms_[-1].std, 1e-3)


def test_a_balanced_deviation_has_about_its_exact_interval():
    X, (u, _), generator = panel(6, 200)
    y = generator.normal(u)
    table = variance_components(normal([Random("g")]).fit(X, y)).to_frame()
    squares = 5 * pd.Series(y).groupby(X.g).mean().var()
    expected = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 5) - 1 / 200)
    assert_allclose(table[["lower", "upper"]].iloc[0], expected, 0.01)


def test_a_model_without_random_terms_has_no_components():
    X, (u, _), _ = panel(6, 5)
    with pytest.raises(ValueError, match="no Random term"):
        variance_components(normal(["x"]).fit(X, u))


def test_aic_sees_an_effect_between_groups():
    X, (u, _), generator = panel(30, 10)
    X["treated"] = X.g % 2
    y = generator.normal(u + 2 * X.treated)
    small, large = (
        normal([*more, *INTERCEPTS], method="ml").fit(X, y) for more in ([], ["treated"])
    )
    test = likelihood_ratio_test(small, large)
    assert small.aic_ - large.aic_ == pytest.approx(test.statistic - 2)
    assert test.df == 1 and test.p_value < 1e-3


def test_a_test_of_a_variance_allows_for_its_boundary():
    tests = []
    for seed in range(40):
        X, _, generator = panel(15, 4, seed)
        y = generator.normal(X.x)
        fits = (normal(terms, method="ml").fit(X, y) for terms in (["x"], INTERCEPTS))
        tests.append(likelihood_ratio_test(*fits))
    statistic, df, p_value = np.transpose(tests)
    inside = statistic > 1e-3
    assert (df == 1).all() and 0.2 < inside.mean() < 0.6
    assert_allclose(p_value[inside], stats.chi2.sf(statistic[inside], 1) / 2)
    assert (p_value[~inside] > 0.48).all()


def test_a_smooth_of_yes_or_no_rows_is_not_flattened_by_their_groups():
    X, (u, _), generator = panel(1500, 3)
    y = generator.binomial(1, special.expit(1.5 * np.sin(3 * X.x) + 2 * u))
    model = DistributionalMLERegressor("binomial", features={"mean": [Smooth("x"), Random("g")]})
    new = pd.DataFrame({"x": np.linspace(0.1, 1.9, 20), "g": -1})
    curve = special.logit(model.fit(X, y).predict(new))
    assert np.sqrt(np.mean((curve - 1.5 * np.sin(3 * new.x)) ** 2)) < 0.15
    assert model.terms_[-1].std == pytest.approx(2, 0.1)


def test_groups_may_differ_in_their_noise_too():
    X, (u, v), generator = panel(300, 8)
    model = HeteroscedasticMLERegressor(loc_features=INTERCEPTS, scale_features=[Random("g")])
    table = variance_components(model.fit(X, generator.normal(u, np.exp(v / 2)))).to_frame()
    assert list(table.parameter) == ["loc", "scale"]
    assert_allclose(table.estimate, [u.std(), v.std() / 2], 0.1)


def test_weights_that_count_rows_are_those_rows():
    X, (u, _), generator = panel(40, 4)
    y, counts = generator.poisson(np.exp(u)), generator.integers(3, size=len(X))
    model = DistributionalMLERegressor("negative_binomial", features={"mean": INTERCEPTS})
    rows = np.arange(len(X)).repeat(counts)
    expected = model.set_params(weighting="frequency").fit(X.iloc[rows], y[rows]).coef_
    assert_allclose(model.fit(X, y, counts).coef_, expected, atol=1e-3)


@pytest.mark.parametrize("groups", [np.arange(120), np.zeros(120)], ids=["one row each", "one"])
def test_a_variance_that_the_data_cannot_show_leaves_least_squares(groups):
    X, _, generator = panel(120, 1)
    y = generator.normal(X.x)
    model = normal(INTERCEPTS).fit(X.assign(g=groups), y)
    assert model.converged_
    assert model.coef_[0] == pytest.approx(np.polyfit(X.x, y, 1)[0], 1e-6)


def test_slopes_of_a_few_yes_or_no_rows_converge_quickly():
    for seed in range(15):
        X, (u, v), generator = panel(40, 3, seed)
        y = generator.binomial(1, special.expit(2 * u + v * X.x))
        model = DistributionalMLERegressor("binomial", features={"mean": SLOPES}, method="ml")
        assert model.fit(X, y).converged_ and model.n_iter_ < 60


def test_errors_hold_when_each_group_is_known_far_better_than_the_groups_mean():
    X, (u, v), generator = panel(30, 8)
    y = generator.logistic(20 * u + 3 * v * X.x, 0.4)
    model = DistributionalMLERegressor("logistic", features={"loc": SLOPES}).fit(X, y)
    lines = np.array([np.polyfit(X.x[X.g == g], y[X.g == g], 1) for g in range(30)])
    assert_allclose(model.summary().columns["std_error"][:2], stats.sem(lines)[::-1], 0.03)


def test_a_doubtful_mean_keeps_its_correlation():
    X, (u, _), generator = panel(40, 10)
    y = generator.normal(np.exp(2 * X.x) + 3 * u * X.x, np.exp(2 * X.x) / 10)
    model = HeteroscedasticMLERegressor(loc_features=SLOPES, scale_features=["x"]).fit(X, y)
    assert "correlation" in variance_components(model).columns["kind"]
    assert "follows the quiet rows" in " ".join(model.summary().notes)


def critical_values(model):
    table = model.summary().columns
    return (table["upper"] - table["estimate"]) / table["std_error"]


def test_balanced_slopes_get_the_t_of_the_groups_own_lines():
    X, (u, v), generator = panel(6, 10)
    X["x"] = np.tile(np.arange(10) / 5, 6)
    model = normal(SLOPES).fit(X, generator.normal(2 * u + v * X.x))
    assert_allclose(critical_values(model)[:2], stats.t.ppf(0.975, 5), 0.01)


def test_few_outer_groups_count_however_many_are_nested_in_them():
    X, (u, _), generator = panel(4200, 2)
    X = X.assign(middle=X.g // 6, outer=X.g // 700, treated=X.g // 700 % 2)
    effects = u + generator.normal(size=700)[X.middle] + generator.normal(size=6)[X.outer]
    model = normal(["treated", *map(Random, ["g", "middle", "outer"])])
    model.fit(X, generator.normal(effects))
    assert critical_values(model)[1] == pytest.approx(stats.t.ppf(0.975, 4), 0.01)
