"""The coefficient table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    datasets,
    summary,
)
from sklearn_mle.terms import Random, Smooth

from ..zoo import simulate


@pytest.mark.parametrize(
    ("name", "link", "family"),
    [
        ("poisson", "log", sm.families.Poisson()),
        ("binomial", "logit", sm.families.Binomial()),
        ("binomial", "probit", sm.families.Binomial(sm.families.links.Probit())),
        ("gamma", "log", sm.families.Gamma(sm.families.links.Log())),
    ],
)
@pytest.mark.parametrize("covariance", ["HC0", "cluster"])
@pytest.mark.parametrize("rows", [300, 70_000])
def test_robust_errors_match_statsmodels_glm(name, link, family, covariance, rows):
    X, y, _ = simulate(name, rows)
    options = {"groups": np.arange(rows) % 23} if covariance == "cluster" else {}
    fit = sm.GLM(y, sm.add_constant(X), family).fit(
        method="newton", tol=1e-12, cov_type=covariance, cov_kwds=options or None
    )
    model = DistributionalMLERegressor(name, links={"mean": link}).fit(X, y)
    table = model.summary(X, y, covariance=covariance, **options).columns
    assert_allclose(table["std_error"][:3], fit.bse, 1e-6)


def test_binomial_trials_match_statsmodels():
    generator = np.random.default_rng(0)
    X, trials = generator.normal(size=(50, 2)), generator.integers(1, 30, 50)
    successes = generator.binomial(trials, 0.4)
    glm = sm.GLM(np.c_[successes, trials - successes], sm.add_constant(X), sm.families.Binomial())
    model = DistributionalMLERegressor("binomial").fit(X, successes / trials, trials)
    assert_allclose(model.summary().columns["std_error"], glm.fit().bse, 1e-6)
    assert_allclose(model.log_likelihood_, glm.fit().llf)
    robust = model.summary(X, successes / trials, sample_weight=trials, covariance="HC0")
    assert_allclose(robust.columns["std_error"], glm.fit(cov_type="HC0").bse, 1e-6)


@pytest.mark.parametrize("covariance", ["model", "HC0", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize(
    "model", [GaussianMLERegressor(), HeteroscedasticMLERegressor(method="ml")]
)
def test_counted_rows_have_the_errors_of_repeated_rows(covariance, model):
    X, y, _ = simulate("normal", 100)
    counts, groups = np.arange(100) % 4, np.arange(100) // 7 if covariance == "cluster" else None
    model.set_params(weighting="frequency").fit(X, y, counts)
    ours = model.summary(X, y, sample_weight=counts, covariance=covariance, groups=groups)
    X, y, groups = (v if v is None else v.repeat(counts, 0) for v in (X, y, groups))
    expected = model.fit(X, y).summary(X, y, covariance=covariance, groups=groups)
    assert_allclose(ours.columns["std_error"], expected.columns["std_error"], 1e-7)


@pytest.mark.parametrize("kind", [GaussianMLERegressor, HeteroscedasticMLERegressor])
def test_whole_weights_ask_which_weighting_is_meant(kind):
    X, y, _ = simulate("normal", 100)
    weight = np.random.default_rng(0).integers(1000, 5000, 100)
    table = kind().fit(X, y, weight).summary()
    assert "weighting='frequency'" in table.notes[0] and "weighting='relative'" in table.notes[0]
    assert table.to_frame()[["std_error", "p_value", "lower"]].isna().all(axis=None)
    expected = kind(weighting="relative").fit(X, y, weight).summary().columns["estimate"]
    assert_allclose(table.columns["estimate"], expected)


def test_shrunk_and_bounded_terms_have_no_test():
    X, y, _ = simulate("normal", 200)
    table = HeteroscedasticMLERegressor().fit(X, y).summary().to_frame()
    assert table.p_value.isna().tolist() == [False] * 4 + [True] * 2
    assert table.lower.notna().all()
    positive = GaussianMLERegressor(positive=True).fit(X, y).summary()
    assert positive.to_frame().std_error.isna().tolist() == [False, False, True]
    assert "At a bound" in repr(positive)


def test_terms_are_named_through_a_search_and_a_pipeline():
    X, y, _ = simulate("normal", 90)
    frame = pd.DataFrame({"size": X[:, 0], "kind": list("abc") * 30})
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["kind"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    search = GridSearchCV(make_pipeline(encode, GaussianMLERegressor()), {}).fit(frame, y)
    table = summary(search, frame, y, covariance="HC1").to_frame()
    assert table.term.tolist() == ["intercept", "kind_b", "kind_c", "size"]
    assert " ".join(table) == "parameter term estimate std_error statistic p_value lower upper df"


def test_names_are_shown_as_typed():
    X, y, _ = simulate("normal", 50)
    table = (
        HeteroscedasticMLERegressor().fit(pd.DataFrame(X, columns=["<b>x</b>", "$x$"]), y).summary()
    )
    assert "<b>" not in table._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in table._repr_html_()
    assert "<b>x</b>" in repr(table)


@pytest.mark.parametrize("change", ["X", "y", "order", "rows", "weights", "none"])
def test_other_data_is_refused(change):
    X, y, _ = simulate("normal", 100)
    model = GaussianMLERegressor().fit(X, y)
    arguments = {
        "X": {"X": X * 1.1, "y": y},
        "y": {"X": X, "y": y + 1e-6},
        "order": {"X": X, "y": y[::-1]},
        "rows": {"X": X[1:], "y": y[1:]},
        "weights": {"X": X, "y": y, "sample_weight": 1 + np.arange(100) % 2},
        "none": {},
    }[change]
    with pytest.raises(ValueError, match="training X and y"):
        model.summary(covariance="HC0", **arguments)
    assert model.summary(X[::-1], y[::-1], covariance="HC0").columns["std_error"].all()


def test_a_step_that_cannot_name_its_columns_leaves_default_names():
    X, y, _ = simulate("normal", 50)
    steps = make_column_transformer((FunctionTransformer(np.exp), [0]), ("passthrough", [1]))
    table = summary(make_pipeline(steps, GaussianMLERegressor()).fit(X, y)).to_frame()
    assert table.term.tolist() == ["intercept", "x0", "x1"]


def loans(rows=500):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.uniform(-2, 2, (rows, 15))).add_prefix("x")
    X["secured"] = np.where(generator.random(rows) < 0.3, "yes", "no")
    X["repeat"] = generator.integers(1, 3, rows)
    X["grade"] = generator.choice(list("abcd"), rows, p=[0.7, 0.1, 0.1, 0.1])
    mean = X.x0**2 - X.x1 + X.repeat + (X.secured == "yes") * (10 + 2 * (X.grade == "a"))
    return X, generator.normal(mean, 0.5)


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_an_automatic_model_is_printed_as_its_columns_with_a_contrast_for_each_flag(family):
    X, y = loans()
    link = np.log if family == "gamma" else np.asarray
    model = DistributionalMLERegressor(family, terms="auto")
    model.fit(X, np.exp(y / 4) if family == "gamma" else y)
    text, table = str(found := model.summary()), found.by_column.to_frame().set_index("column")
    assert len(text.splitlines()) <= 40 and "Smooth(" not in text and "Random(" not in text
    assert table.index[0] == "secured" and table.importance.is_monotonic_decreasing
    assert_allclose(table.importance[X.columns], model.feature_importances_)
    effects = ["yes - no", "falls, then rises", "falls", "2 - 1", "4 levels"]
    assert table.effect[["secured", "x0", "x1", "repeat", "grade"]].tolist() == effects
    for name, values in {"secured": ("no", "yes"), "repeat": (1, 2)}.items():
        low, high = (link(model.predict(X.assign(**{name: value}))).mean() for value in values)
        assert_allclose(table.estimate[name], high - low, 0.01)
        assert 0 < table.lower[name] < high - low < table.upper[name]
        assert table.p_value[name] < 1e-10


def test_written_terms_come_in_order_of_importance_and_not_of_wiggliness():
    X, y = loans()
    terms = [Smooth("x0"), Smooth("x2"), Random("secured")]
    found = DistributionalMLERegressor(features={"loc": terms}).fit(X, y).summary()
    assert list(found.terms["term"][:2]) == ["Random(secured)", "Smooth(x0)"]


def test_a_reason_is_given_once_for_all_the_parameters():
    X, y, _ = simulate("normal", 100)
    model = HeteroscedasticMLERegressor(method="ml").fit(np.c_[X, X[:, 0]], y)
    (note,) = [note for note in model.summary().notes if note.startswith("Aliased")]
    assert note.endswith("loc 'x0', 'x2'; scale 'x0', 'x2'.")


def test_a_constant_mean_beside_an_automatic_noise_has_a_summary():
    X, y = datasets.load_penguins(return_X_y=True)
    model = HeteroscedasticMLERegressor(loc_features=[], terms="auto").fit(X, y)
    assert np.ptp(model.predict(X)) == 0 and model.summary().by_column is None


def test_a_few_missing_values_leave_a_flag_its_contrast():
    X, y = datasets.load_penguins(return_X_y=True)
    model = DistributionalMLERegressor(terms="auto").fit(X[["species", "sex"]], y)
    assert model.summary().by_column.columns["effect"].tolist() == ["3 levels", "male - female"]


def applicants(rows=600):
    """Return a table in which a missing income adds 3, and age matters only by being missing."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.uniform(0, 4, (rows, 2)), columns=["income", "age"])
    is_missing = generator.random(X.shape) < 0.2
    mean = np.where(is_missing[:, 0], 3, X.income - 2) - 2 * is_missing[:, 1]
    return X.mask(is_missing), generator.normal(mean)


@pytest.mark.parametrize(
    "options", [{"terms": "auto"}, {"features": {"loc": [Smooth("income"), Smooth("age")]}}]
)
def test_the_effect_of_a_missing_number_is_printed_with_its_interval(options):
    X, y = applicants()
    model = DistributionalMLERegressor(**options).fit(X, y)
    table = (
        (found := model.summary()).missing.to_frame().query("parameter == 'loc'").set_index("term")
    )
    for name, truth in {"income": 3, "age": -2}.items():
        known, row = X.dropna(subset=name), table.loc[f"{name}[missing]"]
        change = model.predict(known.assign(**{name: np.nan})) - model.predict(known)
        assert_allclose(row.estimate, change.mean(), 1e-6)
        assert truth - 0.5 < row.lower < truth < row.upper < truth + 0.5
        assert f"{name}[missing]" in str(found)
    ratios = model.summary(exponentiate=True).missing
    assert_allclose(np.log(ratios.columns["upper"]), found.missing.columns["upper"])
    assert model.fit(X.fillna(0), y).summary().missing is None


def test_a_clear_effect_of_being_missing_lends_no_shape_to_a_flat_curve():
    found = DistributionalMLERegressor(terms="auto").fit(*applicants()).summary().by_column
    assert found.columns["effect"].tolist() == ["rises", "missing or not"]
