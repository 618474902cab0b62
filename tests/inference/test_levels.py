"""The default may shrink to predict, but each test has its own df and holds its level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.oneway import anova_oneway

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    summary,
)
from sklearn_mle.inference import anova, estimate, variance_components
from sklearn_mle.terms import Interaction, Random

from .tables import pair


def rows(table):
    frame = table.to_frame()
    return frame.set_index([name for name in ("parameter", "term") if name in frame])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method, tolerance", [("reml", 1e-3), ("marginal", 0.08)])
def test_two_groups_get_welchs_test_however_far_their_noise_is_shrunk(seed, method, tolerance):
    small = np.arange(60) < 10
    y = np.random.default_rng(seed).normal(0, 1 + small * (seed % 2))
    model = HeteroscedasticMLERegressor(method=method).fit(small[:, None] * 1.0, y)
    welch = stats.ttest_ind(y[small], y[~small], equal_var=False)
    found = rows(summary(model)).loc["loc", "x0"]
    assert_allclose([found.statistic, found.df], [welch.statistic, welch.df], tolerance)
    difference = estimate(model, [[0], [1]], lambda d: np.diff(d.mean())).to_frame().iloc[0]
    assert_allclose([difference.p_value, difference.df], [found.p_value, found.df], 1e-3)
    for quantity in ("mean", lambda d: d.median()):
        assert_allclose(estimate(model, [[1], [0]], quantity).columns["df"], [9, 49], 0.1)


def test_a_factor_of_unequal_noise_gets_about_welchs_anova_whichever_level_is_first():
    level = np.repeat(np.arange(3), [8, 15, 30])
    y = np.random.default_rng(0).normal(0.6 * level, 3 - level)
    found = []
    for names in ("abc", "cab"):
        X = pd.DataFrame({"level": np.array(list(names))[level]})
        found.append(rows(anova(HeteroscedasticMLERegressor(method="reml").fit(X, y))).iloc[0])
    assert_allclose(*found, 1e-5)
    assert_allclose(found[0].p_value, anova_oneway(y, level).pvalue, atol=0.005)


def test_shrinking_the_zeros_leaves_the_tests_of_the_counts_as_they_are_without_it():
    generator = np.random.default_rng(0)
    X = np.c_[np.arange(300) % 2, generator.normal(size=(300, 5))]
    y = generator.poisson(1.5, 300) * (generator.random(300) > special.expit(1.2 * X[:, 0] - 1))
    model = DistributionalMLERegressor("zero_inflated_poisson", features={"zero_prob": "all"})
    shrunk = rows(summary(model.fit(X, y)))
    free = rows(summary(model.set_params(method="reml").fit(X, y)))
    assert (
        abs(shrunk.estimate - free.estimate)["zero_prob", "x0"] > free.std_error["zero_prob", "x0"]
    )
    for end in ("lower", "upper"):
        assert (abs(shrunk[end] - free[end]) < 0.5 * free.std_error)["mean"].all()


def test_the_prior_on_a_shape_moves_the_estimate_of_a_flood_but_not_its_interval():
    y = stats.genextreme(-0.6, 100, 36).rvs(35, random_state=0)
    models = (
        DistributionalMLERegressor("generalized_extreme_value", method=m)
        for m in ("marginal", "reml")
    )
    shrunk, free = (estimate(m.fit(None, y), None, lambda d: d.ppf(0.99)).columns for m in models)
    assert shrunk["estimate"] < 0.8 * free["estimate"]
    assert_allclose([shrunk["lower"], shrunk["upper"]], [free["lower"], free["upper"]], 0.1)


def test_a_stream_undoes_the_shrinkage_of_its_noise():
    X, y = np.split(np.random.default_rng(0).normal(size=(600, 4)), [3], axis=1)
    stream = HeteroscedasticMLERegressor().fit(X[:500], y[:500, 0]).partial_fit(X[500:], y[500:, 0])
    free = HeteroscedasticMLERegressor(method="reml").fit(X, y[:, 0])
    ends = (rows(summary(m)).loc["scale", ["lower", "upper"]] for m in (stream, free))
    assert_allclose(*ends, atol=0.01)


def unbalanced():
    """Return a table that R can make too."""
    row = np.arange(60)
    X = pd.DataFrame(
        {"g": np.sqrt(row).astype(int), "h": row * 7 % 11 % 5, "x": row * 13 % 17 / 10}
    )
    y = (X.g * 5 % 7 + X.h * 3 % 4 + X.x * (X.g * 2 % 5)) + row**2 * 3 % 23 / 10
    return X.assign(t=X.g % 2), y


#: R's pbkrtest, by ``summary(lmer(y ~ t + x + ...), ddf = "Kenward-Roger")``: the standard errors
#: of t and x, and their degrees of freedom.
KENWARD_ROGER = [
    ([Random("g")], [1.92157, 0.414893, 5.96011, 51.9554]),
    ([Random("g"), Random("h")], [1.83336, 0.287971, 5.99088, 47.5334]),
    ([Random("g"), Random("g", slope="x")], [1.92449, 0.92738, 5.82787, 6.18811]),
]


@pytest.mark.parametrize("terms, expected", KENWARD_ROGER)
def test_unbalanced_groups_get_the_errors_and_df_of_kenward_and_roger(terms, expected):
    model = DistributionalMLERegressor(features={"loc": ["t", "x", *terms]}).fit(*unbalanced())
    found = estimate(model, None, lambda c: [c["t"], c["x"]]).columns
    assert_allclose([*found["std_error"], *found["df"]], expected, 1e-3)
    assert_allclose(rows(anova(model)).loc["loc"].p_value[["t", "x"]], found["p_value"], 1e-3)


def test_one_groups_interval_covers_although_the_variance_is_often_estimated_as_zero():
    generator, group, covered, at_zero = np.random.default_rng(0), np.arange(60) % 6, [], 0
    model = DistributionalMLERegressor(features={"loc": [Random(0)]})
    for effects in generator.normal(0, 0.25, (40, 6)):
        table = model.fit(group[:, None], generator.normal(effects[group])).summary().columns
        covered += list((table["lower"][1:7] < effects) & (effects < table["upper"][1:7]))
        at_zero += model.terms_[0].std < 0.01
    assert at_zero > 5
    assert np.mean(covered) > 0.92


def test_pairs_of_yes_or_no_rows_that_do_not_differ_are_seldom_said_to():
    generator, X = np.random.default_rng(0), np.arange(200)[:, None] // 2
    model = DistributionalMLERegressor("binomial", features={"mean": [Random(0)]})
    p_values = [
        anova(model.fit(X, generator.integers(2, size=200))).columns["p_value"] for _ in range(120)
    ]
    assert np.mean(np.less(p_values, 0.05)) < 0.1
    alike = generator.binomial(1, special.expit(3 * generator.normal(size=100))[X[:, 0]])
    assert anova(model.fit(X, alike)).columns["p_value"] < 0.01


def test_one_row_in_each_group_has_no_deviation_and_no_test_beside_a_normal_noise():
    X, y = pair("normal")[:2]
    X = X.assign(row=range(len(X)))
    model = DistributionalMLERegressor(features={"loc": ["dose", Random("row")]}).fit(X, y)
    assert np.isnan(model.terms_[-1].std)
    assert np.isnan(variance_components(model).columns["estimate"]).all()
    plain = anova(GaussianMLERegressor().fit(X[["dose"]], y)).columns["p_value"]
    assert_allclose(anova(model).columns["p_value"], [*plain, np.nan], 1e-3)
    assert "cannot be told from the noise" in " ".join(model.summary().notes)
    counts = DistributionalMLERegressor("poisson", features={"mean": [Random("row")]})
    assert counts.fit(X, np.round(np.exp(y))).terms_[-1].std > 0.5


@pytest.mark.parametrize("kind", ["HC0", "cluster"])
@pytest.mark.parametrize("noise", [stats.norm, stats.uniform(-1, 2), stats.t(3)])
def test_the_sandwich_of_a_median_regression_follows_the_density_at_the_median(noise, kind):
    X = np.random.default_rng(0).normal(size=(3000, 1))
    y = 1e3 * (X[:, 0] + noise.rvs(size=3000, random_state=1))
    options = {"groups": np.arange(3000) // 3} if kind == "cluster" else {}
    table = summary(
        DistributionalMLERegressor("laplace").fit(X, y), X, y, covariance=kind, **options
    )
    assert_allclose(table.columns["std_error"][:2], 1e3 / (2 * noise.pdf(0) * 3000**0.5), 0.15)


@pytest.mark.parametrize("kind", [2, 3])
def test_anova_of_types_2_and_3_is_statsmodels_whichever_level_is_first(kind):
    X, y = pair("normal")[:2]
    X = X.assign(old=X.age > 35)
    pairs = [Interaction("old", "kind"), Interaction("kind", "dose"), Interaction("dose", "old")]
    terms = ["kind", "old", "dose", *pairs, Interaction("kind", "dose", "old")]
    peer = smf.ols("y ~ C(kind, Sum) * C(old, Sum) * dose", X.assign(y=y)).fit()
    expected = anova_lm(peer, typ=kind).drop(["Intercept", "Residual"], errors="ignore")
    for table in (X, X.replace({"kind": {"a": "z"}}).assign(old=~X.old)):
        found = rows(
            anova(DistributionalMLERegressor(features={"loc": terms}).fit(table, y), type=kind)
        )
        assert_allclose(sorted(found.p_value), sorted(expected["PR(>F)"]), 1e-4)
    with pytest.raises(ValueError, match="type must be"):
        anova(pair("normal")[2], type=1)


@pytest.mark.parametrize("name", ["normal", "poisson"])
def test_the_p_value_of_an_estimate_is_that_of_its_contrast(name):
    X, _, model, fit = pair(name)
    two = X[:1].iloc[[0, 0]].assign(kind=["a", "c"])
    expected = fit().pvalues["kind[T.c]"]
    assert_allclose(
        estimate(model, None, lambda c: c["kind[c]"]).columns["p_value"], expected, 1e-4
    )
    ratio = estimate(model, two, lambda d: d.mean()[1] / d.mean()[0], null=1)
    assert_allclose(ratio.columns["p_value"], expected, 1e-3)
    for quantity in ("mean", lambda d: d.std(), lambda d: d.mean()[1] / d.mean()[0]):
        end = estimate(model, two, quantity, 0.9).columns["upper"][0]
        assert_allclose(estimate(model, two, quantity, null=end).columns["p_value"][0], 0.1, 0.01)
    with pytest.raises(ValueError, match="null must be finite"):
        estimate(model, two, null=np.nan)


def test_overdispersion_is_not_taken_for_a_variance_between_groups():
    lower_limits = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        groups, y = np.arange(300)[:, None] // 10, random.negative_binomial(2, 2 / 12, 300)
        model = DistributionalMLERegressor("poisson", features={"mean": [Random(0)]}).fit(groups, y)
        lower_limits.append(variance_components(model).columns["lower"][0])
    assert np.mean(np.array(lower_limits) > 0) < 0.2
