"""Tests of whole terms, and the summary of a large model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    summary,
)
from sklearn_mle.inference import anova
from sklearn_mle.terms import Interaction, Random, Smooth

from .tables import MODELS, pair, table


def rows(*arguments, **options):
    return anova(*arguments, **options).to_frame().set_index("term")


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["model", "HC0"])
def test_wald_tests_match_statsmodels(name, kind):
    X, y, model, fit = pair(name)
    peer = fit() if kind == "model" else fit(cov_type=kind, use_t=name == "normal")
    expected = peer.wald_test_terms(scalar=True).table.iloc[1:]
    found = rows(model, X, y, covariance=kind)
    assert list(found.index) == list(expected.index)
    assert_allclose(
        found.iloc[:, 1:4], expected[["df_constraint", "statistic", "pvalue"]], 1e-6, 1e-7
    )


def test_the_columns_of_an_encoder_are_one_term_even_if_they_are_redundant():
    X, y = table()
    steps = (OneHotEncoder(), ["kind"]), (SplineTransformer(n_knots=2), ["age"])
    encode = make_column_transformer(*steps, remainder="passthrough")
    model = make_pipeline(encode, GaussianMLERegressor()).fit(X, y)
    peer = smf.ols("y ~ kind + bs(age, df=3) + dose", X.assign(y=y)).fit()
    expected = sm.stats.anova_lm(peer, typ=2).iloc[:-1, 1:]
    assert list(rows(model).index) == ["kind", "age", "dose"]
    assert_allclose(rows(model).iloc[:, 1:4], expected, 1e-6)
    assert "drop='first'" in summary(model).notes[-1]
    products = make_pipeline(PolynomialFeatures(include_bias=False), GaussianMLERegressor())
    assert len(rows(products.fit(X[["age", "dose"]], y))) == 5


def test_a_term_is_tested_only_for_what_it_adds():
    X, y = table()
    X = X.assign(half=X.kind.isin(["a", "b"]) * 1e-6, constant=1.0)
    found = anova(GaussianMLERegressor().fit(X, y))
    fits = (smf.ols(f"y ~ age + dose + {t}", X.assign(y=y)).fit() for t in ("half", "kind"))
    assert_allclose(found.columns["statistic"][0], sm.stats.anova_lm(*fits).F[1], 1e-6)
    assert found.columns["df"].tolist() == [2, 1, 1, 0, 0]
    assert "'half', 'constant'" in found.notes[0]


@pytest.mark.parametrize("spread", [0, 1])
def test_a_random_effect_has_the_f_test_of_its_groups_however_it_is_shrunk(spread):
    random, group = np.random.default_rng(3), np.arange(400) % 20
    y = spread * random.normal(size=20)[group] + random.normal(size=400)
    model = DistributionalMLERegressor(features={"loc": [Random(0)]}).fit(group[:, None], y)
    noise = np.exp(model.intercepts_["scale"])
    between = 20 * y.reshape(20, 20).mean(axis=0).var(ddof=1)
    assert_allclose(rows(model).iloc[0, 1:3].tolist(), [19, between / noise**2], 1e-3)


def test_smooths_of_no_effect_have_uniform_p_values_and_a_wiggle_is_found():
    random = np.random.default_rng(0)
    X = random.uniform(size=(200, 21))
    y = 0.7 * np.sin(20 * X[:, 0]) + random.normal(size=200)
    p_values = []
    for null in range(1, 21):
        features = {"loc": [Smooth(0), Smooth(null)]}
        found = anova(DistributionalMLERegressor(features=features).fit(X, y))
        assert found.columns["p_value"][0] < 1e-3 and not found.notes
        p_values.append(found.columns["p_value"][1])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_withheld_tests_say_why():
    X, y = table()
    shrunk = anova(HeteroscedasticMLERegressor().fit(X, y))
    assert np.isnan(shrunk.columns["p_value"]).tolist() == [False] * 3 + [True] * 3
    assert "method='ml'" in shrunk.notes[0]
    few = anova(pair("normal")[2], X, y, covariance="cluster", groups=np.arange(len(y)) % 3)
    assert np.isnan(few.columns["p_value"]).tolist() == [True, False, False]
    assert "clusters" in few.notes[0]


def test_a_long_summary_prints_its_terms_first_and_folds_their_levels():
    X, y = table(rows=600)
    X = X.assign(shop=pd.Categorical(np.arange(600) % 60), town=np.arange(600) // 15)
    features = {"loc": ["kind", "shop", Smooth("age"), Random("town")]}
    found = DistributionalMLERegressor(features=features).fit(X, y).summary()
    text = repr(found)
    assert len(text.splitlines()) < 30 and len(found.to_frame()) == 104
    assert text.index("shop") < text.index("Smooth(age)") < text.index("kind[b]")
    assert "shop[" not in text + found._repr_html_()


def test_an_exponentiated_table_has_ratios_and_the_same_tests():
    _, _, model, fit = pair("binomial")
    found, peer = model.summary(exponentiate=True).to_frame(), fit()
    assert_allclose(
        found[["estimate", "lower", "upper"]], np.exp(np.c_[peer.params, peer.conf_int()]), 1e-6
    )
    assert_allclose(found.p_value, peer.pvalues, 1e-5)


def test_the_test_of_curves_by_level_does_not_depend_on_what_the_levels_are_called():
    random = np.random.default_rng(0)
    x, codes = random.normal(size=400), random.integers(8, size=400).astype(str)
    y = np.sin(2 * x) + random.normal(size=400)
    model = DistributionalMLERegressor(features={"loc": [Smooth("x", by="group")]})
    frames = [pd.DataFrame({"x": x, "group": np.char.add(prefix, codes)}) for prefix in "abcd"]
    first, *others = (anova(model.fit(X, y)).columns["statistic"][0] for X in frames)
    assert_allclose(others, first, 1e-10)


@pytest.mark.parametrize(("name", "statistic"), [("normal", "F"), ("poisson", "chi-squared")])
def test_the_header_names_the_statistic_that_the_table_holds(name, statistic):
    found = anova(pair(name)[2])
    df, values, residual_df = (found.columns[key] for key in ("df", "statistic", "residual_df"))
    law = stats.f(df, residual_df) if statistic == "F" else stats.chi2(df)
    assert f"statistic: {statistic}" in found.header[0]
    assert_allclose(found.columns["p_value"], law.sf(values))


def test_type_3_says_which_terms_it_tests_where_a_number_is_zero():
    X, y = table()
    X = X.assign(old=X.age > 35)
    terms = ["kind", "dose", "old", Interaction("kind", "dose"), Interaction("kind", "old")]
    model = DistributionalMLERegressor(features={"loc": terms}).fit(X, y)
    (note,) = anova(model, type=3).notes
    assert note.startswith("Tested at dose = 0") and "loc 'kind'." in note
    assert not anova(model, type=2).notes
