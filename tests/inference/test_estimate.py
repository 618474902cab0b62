"""Intervals of derived quantities."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.inference import covariance, estimate
from sklearn_mle.terms import Random, Smooth

from ..zoo import ZOO, estimator, simulate
from .tables import MODELS, pair, table


def values(*arguments, **options):
    return estimate(*arguments, **options).to_frame().drop(columns=["p_value", "df"]).to_numpy()


@pytest.mark.parametrize("name", MODELS)
def test_bands_of_the_mean_match_statsmodels(name):
    X, _, model, fit = pair(name)
    expected = fit().get_prediction(X).summary_frame(0.1).to_numpy()[:, :4]
    assert_allclose(values(model, X, confidence=0.9), expected, 1e-6)
    assert_allclose(values(model, X, lambda d: d.mean(), 0.9), expected, 1e-5)


def test_a_robust_band_matches_statsmodels():
    X, y, model, fit = pair("normal")
    expected = fit(cov_type="HC3", use_t=True).get_prediction(X[:9]).summary_frame().iloc[:, :4]
    assert_allclose(values(model, X[:9], covariance="HC3", training=(X, y)), expected, 1e-6)
    with pytest.raises(ValueError, match=r"training=\(X, y\)"):
        estimate(model, X, covariance="HC3")


def test_a_difference_and_a_ratio_are_the_contrasts_of_statsmodels():
    rows = pd.DataFrame({"kind": ["b", "c"], "age": 30, "dose": 1})
    _, _, model, fit = pair("normal")
    contrast = fit().t_test("kind[T.c] - kind[T.b]").summary_frame().to_numpy()[:, [0, 1, 4, 5]]
    assert_allclose(values(model, rows, lambda d: np.diff(d.mean())), contrast, 1e-6)
    assert_allclose(values(model, None, lambda c: c["kind[c]"] - c["kind[b]"]), contrast, 1e-6)
    _, _, model, fit = pair("poisson")
    ratio = values(model, rows, lambda d: d.mean()[1] / d.mean()[0])[:, 2:]
    assert_allclose(ratio, np.exp(fit().t_test("kind[T.c] - kind[T.b]").conf_int()), 1e-6)


def test_rows_that_depend_on_each_other_are_not_taken_singly():
    X, _, model, fit = pair("normal")
    design = fit().model.exog[:40]
    expected = fit().t_test(design[1:] - design[0]).sd
    found = values(model, X[:40], lambda d: d.mean() - d.mean()[0])
    assert_allclose(found[:, 1], np.append(0, expected), 1e-6)


@pytest.mark.parametrize("name", ZOO)
def test_every_family_has_the_delta_error_of_its_mean_and_centiles(name):
    X, y, _ = simulate(name, 300)
    model = estimator(name, method="ml").fit(X, y)
    mean = values(model, X[:3])
    assert_allclose(mean[:, 0], model.predict(X[:3]))
    jointly = values(model, X[:3], lambda d: d.mean()[::-1])[::-1]
    assert_allclose(jointly, values(model, X[:3], lambda d: d.mean()), 1e-4)
    centiles = estimate(model, X[:3], lambda d: d.ppf([0.5, 0.9])).to_frame()
    assert centiles[["row", "column"]].to_numpy().tolist()[:3] == [[0, 0], [0, 1], [1, 0]]
    assert ((centiles.lower <= centiles.estimate) & (centiles.estimate <= centiles.upper)).all()
    assert centiles.lower.min() >= model.model_.response.family.support[0]


def test_a_centile_has_nearly_its_exact_interval():
    y = np.random.default_rng(0).normal(size=200)
    model = GaussianMLERegressor().fit(np.zeros((200, 1)), y)
    shifts = stats.nct.ppf([0.025, 0.975], 199, stats.norm.ppf(0.97) * 200**0.5) / 200**0.5
    found = values(model, [[0]], lambda d: d.ppf(0.97))[0, 2:]
    assert_allclose(found, y.mean() + shifts * y.std(ddof=1), atol=0.015)


@pytest.mark.parametrize("slope", [0, 0.2])
def test_shrinking_the_slopes_of_sigma_does_not_shrink_its_interval(slope):
    X, y, _ = simulate("normal", 300, 4, second=slope)
    shrunk, free = (HeteroscedasticMLERegressor(scale_alpha=a).fit(X, y) for a in ("auto", 0))
    for quantity in ("scale", lambda d: d.std()):
        found, expected = (values(model, X[:5], quantity)[:, 2:] for model in (shrunk, free))
        assert (found[:, 0] < 1.01 * expected[:, 0]).all()
        assert (found[:, 1] > 0.99 * expected[:, 1]).all()
        assert (np.diff(found) < 2 * np.diff(expected)).all()


def test_a_ratio_is_fiellers_and_is_open_if_it_has_a_pole():
    _, _, model, fit = pair("normal")

    def excess(ratio):
        return fit().t_test([0, 0, 0, 0, 1, -ratio]).pvalue - 0.05

    centre, _, *ends = values(model, None, lambda c: c["age"] / c["dose"])[0]
    assert_allclose(ends, [optimize.brentq(excess, centre, far) for far in (-9, 9)], 1e-3)
    pole = estimate(model, None, lambda c: 1 / c["kind[d]"])
    assert pole.to_frame().iloc[0, 2:4].tolist() == [-np.inf, np.inf]
    assert "pole" in pole.notes[0]
    square = values(model, None, lambda c: c["kind[d]"] ** 2)[0]
    assert 0 <= square[2] < 1e-4 < square[3] < 1


@pytest.mark.parametrize("seed", range(4))
def test_tails_that_may_be_normal_do_not_blow_up_a_centile(seed):
    X, y, _ = simulate("normal", 500, seed=seed, second=0)
    heavy, plain = (DistributionalMLERegressor(f).fit(X, y) for f in ("student_t", "normal"))
    found, expected = (values(model, X[:1], lambda d: d.ppf(0.97))[0] for model in (heavy, plain))
    assert_allclose(found[2:], expected[2:], atol=1.5 * expected[1])


def test_a_dict_names_its_quantities():
    X, _, model, _ = pair("normal")
    found = estimate(model, X[:2], lambda d: {"mean": d.mean(), "sd": d.std()}).to_frame()
    assert found[["row", "quantity"]].to_numpy().tolist()[1:3] == [[0, "sd"], [1, "mean"]]
    assert_allclose(found.iloc[::2, 2:6], values(model, X[:2]), 1e-6)
    assert list(estimate(model, None, dict).columns["quantity"][-2:]) == ["age", "dose"]


def test_a_quantile_of_counts_moves_in_whole_steps():
    X, _, model, _ = pair("poisson")
    ends = stats.poisson.ppf(0.9, values(model, X)[:, 2:])
    assert_allclose(values(model, X, lambda d: d.ppf(0.9))[:, 2:], ends)


def test_an_identity_link_keeps_to_the_range():
    model = DistributionalMLERegressor("poisson", links={"mean": "identity"})
    assert values(model.fit([[0], [0], [1], [1]], [0, 1, 5, 7]), [[0]])[0, 2] == 0


def test_a_censored_median_has_its_wald_interval_on_the_log_scale():
    X, y, _ = simulate("weibull", 300)
    model = DistributionalMLERegressor("weibull", censoring=(None, 4), method="ml")
    b = model.fit(X, y.clip(0, 4)).summary().columns["estimate"]
    shift = np.log(np.log(2)) / np.exp(b[3])
    gradient = np.array([1, 0, 0, -shift])
    margin = 1.959964 * np.sqrt(gradient @ np.asarray(covariance(model)) @ gradient)
    found = values(model, [[0, 0]], lambda d: d.median())[0, 2:]
    assert_allclose(found, np.exp(b[0] + shift + np.array([-margin, margin])), 1e-3)
    assert values(model, [[3, 0]], observed=True)[0, 3] < 4 < values(model, [[3, 0]])[0, 2]


def test_a_curve_has_the_errors_of_scipy():
    def hill(x, top, ec50, slope):
        return top / (1 + (ec50 / x) ** slope)

    x = np.geomspace(0.1, 100, 40)
    y = np.random.default_rng(0).normal(hill(x, 10, 3, 1.2), 0.3)
    best, matrix = optimize.curve_fit(hill, x, y, [10, 3, 1], xtol=1e-14, ftol=1e-14)
    model = CurveMLERegressor(lambda X, top, ec50, slope: hill(X[:, 0], top, ec50, slope))
    model.fit(x[:, None], y)
    ec90 = values(model, None, lambda c: c["ec50"] * 9 ** (1 / c["slope"]))[0]
    gradient = ec90[0] * np.array([0, 1 / best[1], -np.log(9) / best[2] ** 2])
    assert_allclose(ec90[1], np.sqrt(gradient @ matrix @ gradient), 1e-4)
    band = values(model, x[:, None])[:, :2]
    assert_allclose(band, values(model, None, lambda c: hill(x, **c))[:, :2], 1e-4)


def test_wrappers_and_redundant_columns_change_nothing():
    X, y, bare, _ = pair("normal")
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    search = GridSearchCV(make_pipeline(encode, GaussianMLERegressor()), {}, cv=2)
    wrapped = TransformedTargetRegressor(search, transformer=StandardScaler()).fit(X, y)
    for quantity in ("mean", lambda d: d.ppf(0.9)):
        assert_allclose(values(wrapped, X[:5], quantity), values(bare, X[:5], quantity), 1e-6)
    aliased = estimate(wrapped, None, lambda c: [c["onehotencoder__kind_a"], c["remainder__age"]])
    assert np.isnan(aliased.columns["lower"]).tolist() == [True, False]
    assert "compare rows" in aliased.notes[0]


def test_a_band_of_terms_is_the_predictive_variance_less_the_noise():
    X, y = table()
    y, terms = y + 9 * (X.kind == "a"), [Smooth("age"), Random("kind")]  # a variance far from 0
    model = DistributionalMLERegressor(features={"loc": terms}).fit(X, y)
    squared_scale = np.exp(2 * model.predict_dist(X).eta[1][0])
    noise = model.predict_parameters(X)["scale"]
    assert_allclose(values(model, X)[:, 1] ** 2, squared_scale - noise**2, 1e-6)
    assert_allclose(values(model, X, "scale")[:, 0], noise)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("lags", [None, 0, 6])
def test_covariances_match_statsmodels(name, lags):
    X, y, model, fit = pair(name)
    if lags is None:
        ours, theirs = covariance(model), fit()
    else:
        ours = covariance(model, X, y, covariance="HAC", lags=lags)
        theirs = fit(cov_type="HAC", cov_kwds={"maxlags": lags})
        errors = model.summary(X, y, covariance="HAC", lags=lags).columns["std_error"]
        assert_allclose(errors, theirs.bse, 1e-6)
    assert_allclose(ours, theirs.cov_params(), 1e-6, 1e-10)
    assert list(ours.to_frame()) == list(model.summary().columns["term"])


def test_the_default_lags_grow_with_the_dependence():
    random, lags = np.random.default_rng(0), []
    for correlation in (0, 0.8):
        x, y = (
            sm.tsa.ArmaProcess([1, -correlation]).generate_sample(500, distrvs=random.normal)
            for _ in "xy"
        )
        header = (
            GaussianMLERegressor()
            .fit(x[:, None], y)
            .summary(x[:, None], y, covariance="HAC")
            .header
        )
        lags.append(int(" ".join(header).split("HAC with ")[1].split()[0]))
    assert lags[0] < 4 and 15 < lags[1] < 40


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("median",), {}, "quantity must be a function, or one of"),
        ((lambda d: None,), {}, "must return a number"),
        (("mean", 95), {}, "confidence must be"),
        ((), {"lags": 3}, "lags is used only"),
        ((), {"training": 3}, "must be the pair"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    X, _, model, _ = pair("normal")
    with pytest.raises((ValueError, TypeError), match=message):
        estimate(model, X, *arguments, **options)


def test_what_cannot_be_answered_says_why():
    X, y, model, _ = pair("normal")
    with pytest.raises(KeyError, match=r"no coefficient 'kind'.*kind\[b\]"):
        estimate(model, None, lambda c: c["kind"])
    with pytest.raises(ValueError, match="With X=None"):
        estimate(model, None)
    with pytest.raises(ValueError, match="weighting='frequency'"):
        estimate(GaussianMLERegressor().fit(X, y, 2 + np.arange(len(y))), X)
