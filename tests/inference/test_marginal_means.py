"""Estimated marginal means, and the pairs of them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.stats.multitest import multipletests

from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle import GaussianMLERegressor
from sklearn_mle.inference import estimate, marginal_means
from sklearn_mle.inference.multiplicity import adjusted
from sklearn_mle.terms import Interaction, Random, Smooth

from ..reference import DATA, cases

NAMES = {"SE": "std_error", "lower.CL": "lower", "upper.CL": "upper", "emmean": "estimate"}
NAMES |= {"t.ratio": "statistic", "p.value": "p_value"}


def trial(rows=120):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "arm": generator.choice(list("abc"), rows, p=[0.5, 0.3, 0.2]),
            "site": generator.choice([10, 20, 50], rows, p=[0.6, 0.2, 0.2]),
            "male": generator.random(rows) < 0.3,
            "age": generator.uniform(20, 80, rows),
            "day": pd.Timestamp("2024") + pd.to_timedelta(generator.integers(0, 99, rows), "D"),
        }
    )
    mean = 1 + (X.arm == "b") * X.age / 80 + X.male / 2 + (X.site == 20)
    return X, generator.poisson(np.exp(mean))


@pytest.mark.parametrize("case", cases("models", lambda case: "emmeans" in case))
@pytest.mark.parametrize("method", ["marginal", "reml"])
def test_means_and_pairs_match_emmeans(case, method):
    X = pd.read_csv(
        DATA / "models" / f"{case['name']}.csv", dtype=dict.fromkeys(["age", "N"], "category")
    )
    if "Variety" in X:
        X["plot"], y, asked = X.Block + X.Variety, X.pop("yield"), ["Variety"]
        terms = ["Variety", "N", Interaction("Variety", "N"), Random("Block"), Random("plot")]
    else:
        y, asked = X.pop("gain"), ["group", "race"]
        pairs = ("age", "group"), ("age", "race"), ("group", "race")
        terms = [*X, *(Interaction(*pair) for pair in pairs)]
    model = Distributional(features={"loc": terms}, method=method).fit(X, y)
    means = marginal_means(model, X, *asked)
    for found, key in ((means, "emmeans"), (means.pairs(), "contrasts")):
        expected = pd.DataFrame(case[key]).rename(columns=NAMES)
        pd.testing.assert_frame_equal(
            found.to_frame()[list(expected)], expected, check_dtype=False, rtol=2e-4
        )
    assert ("cannot tell" in str(means)) == ("race" in X)


@pytest.mark.parametrize("count", [3, 8, 60])
@pytest.mark.parametrize("df", [1, 4.5, 200, np.inf])
def test_tukeys_tails_match_scipy(count, df):
    t = np.array([0.0, 1.5, 5.0])
    p_value, critical = adjusted("tukey", t, np.full(3, df), count, 0.9)
    expected = stats.studentized_range.sf(np.append(t, critical[0]) * np.sqrt(2), count, df)
    assert_allclose([*p_value, 0.1], expected, 1e-5)


def test_a_one_way_layout_has_the_pairs_of_tukeys_test():
    X, y = trial()
    means = marginal_means(GaussianMLERegressor().fit(X[["arm"]], y), X[["arm"]], "arm")
    peer, pairs = stats.tukey_hsd(*(y[X.arm == arm] for arm in "abc")), np.triu_indices(3, 1)
    found = means.pairs().to_frame()
    assert found.contrast.tolist() == ["a - b", "a - c", "b - c"]
    assert_allclose(found.estimate, peer.statistic[pairs])
    assert_allclose(found.p_value, peer.pvalue[pairs], 1e-5)
    alone = means.pairs("none").columns["p_value"]
    for method in ("holm", "bonferroni"):
        assert_allclose(
            means.pairs(method).columns["p_value"], multipletests(alone, 0.05, method)[1]
        )


def test_a_mean_is_the_average_over_the_whole_grid():
    X, y = trial()
    X["site"] = X.site.astype("category")
    terms = ["arm", "site", "male", "day", Interaction("arm", "male"), Smooth("age", by="arm")]
    model = Distributional("poisson", features={"loc": terms}, method="reml").fit(X, y)
    at = {"age": [30, 60], "day": "2024-02-01"}
    found = marginal_means(model, X, "arm", by="age", at=at).to_frame()
    assert list(zip(found.age, found.arm)) == list(product([30, 60], "abc"))
    grid = pd.DataFrame(
        product([30, 60], "abc", [10, 20, 50], [False, True]), columns=["age", *X.columns[:3]]
    ).assign(day=pd.Timestamp(at["day"]))[X.columns]
    expected = estimate(model, grid, lambda d: np.log(d.mean()).reshape(6, -1).mean(axis=1))
    for name in ("estimate", "std_error", "lower"):
        assert_allclose(found[name], expected.columns[name], 1e-4)


def test_the_response_scale_has_rates_and_their_ratios():
    X, y = trial()
    model = Distributional("poisson", exposure="age", method="ml").fit(X := X[["arm", "age"]], y)
    means = marginal_means(model, X, "arm", at={"age": 2}, scale="response")
    counts = pd.Series(y).groupby(X.arm).sum().to_numpy()
    rates = counts / X.age.groupby(X.arm).sum().to_numpy()
    assert_allclose(means.columns["estimate"], 2 * rates, 1e-6)
    assert_allclose(means.columns["std_error"], 2 * rates / np.sqrt(counts), 1e-5)
    pairs = means.pairs().to_frame()
    assert pairs.contrast[0] == "a / b"
    assert_allclose(pairs.estimate[0], rates[0] / rates[1], 1e-6)


def test_an_encoder_gives_the_means_of_the_raw_frame_and_numeric_labels_stay_levels():
    X, y = trial()
    encode = make_column_transformer((OneHotEncoder(), ["arm", "site"]), ("passthrough", ["age"]))
    found = marginal_means(make_pipeline(encode, GaussianMLERegressor()).fit(X, y), X, "arm")
    raw = X[["arm", "site", "age"]].astype({"site": "category"})
    expected = marginal_means(GaussianMLERegressor().fit(raw, y), raw, "arm")
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert f"age = {X.age.mean():.6g}" in str(found)


def test_twenty_factors_need_no_grid_of_them_all():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.choice(list("pqrs"), (300, 20))).add_prefix("f")
    model = GaussianMLERegressor().fit(X, generator.normal(size=300))
    first = model.intercept_ + model.coef_[3:].sum() / 4
    assert_allclose(
        marginal_means(model, X, "f0").columns["estimate"], first + np.append(0, model.coef_[:3])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": "age"}, "Choose some"),
        ({"features": "colour"}, "asks for the column 'colour'"),
        ({"features": "male"}, "does not depend on 'male'"),
        ({"features": []}, "needs a column"),
        ({"by": "arm"}, "only once"),
        ({"at": {"arm": ["a", "z"]}}, "the level 'z'"),
        ({"at": {"age": "old"}}, "values of its kind"),
        ({"at": {"day": 3}}, "values of its kind"),
        ({"at": ["age"]}, "must be a dict"),
        ({"scale": "log"}, "'link' or 'response'"),
        ({"X": trial()[0].iloc[:, ::-1]}, "columns of the fit"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    X, y = trial()
    model = Distributional(features={"loc": ["arm", "age", "day"]}).fit(X, y)
    with pytest.raises(ValueError, match=message):
        marginal_means(model, **{"X": X, "features": "arm"} | arguments)


def test_a_grouping_with_no_variance_leaves_the_errors_of_another():
    generator, rows = np.random.default_rng(0), np.arange(200)
    X = pd.DataFrame({"farm": rows % 20, "idle": generator.permutation(rows % 8)})
    y = generator.normal(generator.normal(size=20)[X.farm])
    y -= pd.Series(y).groupby(X.idle).transform("mean")
    errors = []
    for terms in ([Random("farm")], [Random("farm"), Random("idle")]):
        model = Distributional(features={"loc": terms}).fit(X, y)
        errors.append(marginal_means(model, X, "farm").columns["std_error"])
    assert_allclose(*errors, rtol=0.1)


def test_an_ordinal_model_refuses_the_response_scale_and_says_how_to_get_probabilities():
    X, y = trial()
    model = Distributional("ordinal").fit(X := X[["arm"]], np.digitize(y, [3, 6]))
    assert "latent score" in marginal_means(model, X, "arm").title
    with pytest.raises(ValueError, match=r"d\.pdf\(\[d\.levels\]\)"):
        marginal_means(model, X, "arm", scale="response")
    found = estimate(model, X[:2], lambda d: d.pdf([d.levels])).to_frame()
    assert_allclose(found.groupby("row").estimate.sum(), [1, 1])
    assert_allclose(estimate(model, X[:2]).columns["estimate"], model.predict(X[:2]))
