import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    compare_models,
)
from sklearn_mle.datasets import load_engel
from sklearn_mle.families import CustomFamily
from sklearn_mle.metrics import log_likelihood_scorer, make_coverage_scorer, neg_crps_scorer

SCORES = ["r2", "rmse", "log_likelihood", "crps", "coverage", "width"]
PAIR = {"linear": LinearRegression(), "gaussian": GaussianMLERegressor()}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def data(random):
    X = random.normal(size=(300, 2))
    return X, X @ [2, 1] + np.exp(0.8 * X[:, 0]) * random.normal(size=300)


def scores(*arguments, **options):
    return compare_models(*arguments, **options).to_frame()[SCORES]


def test_scores_are_those_of_scikit_learn_on_the_same_folds(data):
    model, cv = HeteroscedasticMLERegressor(), KFold(3)
    row = scores({"only": model}, *data, cv=cv, coverage=0.8).loc["only"]
    predicted = cross_val_predict(model, *data, cv=cv)
    scorers = log_likelihood_scorer, neg_crps_scorer, make_coverage_scorer(0.8)
    means = [cross_val_score(model, *data, cv=cv, scoring=each).mean() for each in scorers]
    assert_allclose([row.log_likelihood, -row.crps, row.coverage], means)
    assert_allclose(row.r2, r2_score(data[1], predicted))
    assert_allclose(row.rmse, root_mean_squared_error(data[1], predicted))
    assert not hasattr(model, "coef_")


def test_interval_is_the_corrected_resampled_t(random):
    X = random.choice([-1.0, 1], size=(300, 2))
    data = X, X @ [2, 1] + np.exp(0.8 * X[:, 0]) * random.uniform(-1, 1, 300)  # no extreme row
    models, cv = {"a": GaussianMLERegressor(), "b": HeteroscedasticMLERegressor()}, KFold(5)
    a, b = (
        cross_val_score(m, *data, cv=cv, scoring=log_likelihood_scorer) for m in models.values()
    )
    error = np.sqrt((1 / 5 + 1 / 4) * np.var(b - a, ddof=1))
    frame = compare_models(models, *data, cv=cv, confidence=0.9).to_frame()
    row = frame.loc["b"]
    expected = stats.t.interval(0.9, 4, np.mean(b - a), error)
    assert_allclose([row.log_likelihood_lower, row.log_likelihood_upper], expected)
    assert list(frame.verdict) == ["baseline", "better"]
    for score in SCORES[:4]:
        assert_allclose(row[f"{score}_difference"], row[score] - frame.loc["a", score])
        assert row[f"{score}_lower"] < row[f"{score}_difference"] < row[f"{score}_upper"]
    reverse = compare_models(models, *data, cv=cv, baseline="b")
    assert list(reverse.columns["verdict"]) == ["worse", "baseline"]


@pytest.mark.parametrize("cv", [5, 10])
def test_one_extreme_row_does_not_hide_a_difference(cv):
    models = {"linear": LinearRegression(), "varying": HeteroscedasticMLERegressor()}
    for baseline, verdicts in (
        ("linear", ["baseline", "better"]),
        ("varying", ["worse", "baseline"]),
    ):
        found = compare_models(models, *load_engel(return_X_y=True), cv=cv, baseline=baseline)
        assert list(found.columns["verdict"]) == verdicts


def test_repeating_the_same_folds_does_not_shrink_the_error(data):
    splits = list(KFold(30).split(data[0]))
    models = {"a": GaussianMLERegressor(), "b": GaussianMLERegressor(fit_intercept=False)}
    once, twice = (compare_models(models, *data, cv=splits * n).to_frame().loc["b"] for n in (1, 2))
    assert twice.crps_upper - twice.crps_lower > 0.95 * (once.crps_upper - once.crps_lower)


def test_one_fit_reached_two_ways_has_no_difference(data):
    models = {"a": GaussianMLERegressor(), "b": make_pipeline(StandardScaler(), PAIR["gaussian"])}
    row = compare_models(models, *data).to_frame().loc["b"]
    assert (row.verdict, row.log_likelihood_lower, row.rmse_upper) == ("unclear", 0, 0)


def test_a_model_that_memorises_still_gets_honest_intervals(random):
    X = random.normal(size=(1000, 2))
    y = X[:, 0] + random.normal(size=1000)
    frame = scores(PAIR | {"tree": DecisionTreeRegressor(random_state=0)}, X, y)
    assert_allclose(frame.coverage, 0.9, atol=0.025)
    assert_allclose(frame.loc["linear"], frame.loc["gaussian"], rtol=0.01)


def test_groups_stay_whole_in_the_folds_and_in_the_residuals(random):
    groups = np.repeat(np.arange(100), 4)
    X, y = random.normal(size=(100, 2))[groups], random.normal(size=100)[groups]
    row = scores({"near": KNeighborsRegressor(1)}, X, y, groups=groups.astype(str)).loc["near"]
    assert row.r2 < 0
    assert row.coverage > 0.8


def test_residuals_of_a_time_series_look_forward(random):
    X, y = np.arange(600.0)[:, None], random.normal(size=600).cumsum()
    row = scores({"near": KNeighborsRegressor(1)}, X, y, cv=TimeSeriesSplit(10, test_size=20))
    assert row.coverage.item() > 0.8  # shuffled residuals would be one step wide


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_the_inside_of_any_wrapper(data, random, routing):
    options = {
        "sample_weight": random.exponential(size=300),
        "groups": np.arange(300) // 5,
        "cv": 2,
    }
    expected = scores(PAIR, *data, **options)
    with config_context(enable_metadata_routing=routing):
        gaussian, linear = GaussianMLERegressor(), LinearRegression()
        if routing:
            gaussian.set_fit_request(sample_weight=True)
            linear.set_fit_request(sample_weight=True)
        piped = make_pipeline(FunctionTransformer(), gaussian)
        search = GridSearchCV(gaussian, {}, scoring=log_likelihood_scorer, cv=GroupKFold(2))
        models = {
            "linear": make_pipeline(FunctionTransformer(), linear),
            "bare": GaussianMLERegressor(),
            "target": TransformedTargetRegressor(piped, func=np.negative, inverse_func=np.negative),
            "search": make_pipeline(FunctionTransformer(), search),
        }
        frame = scores(models, *data, **options)
    assert_allclose(frame, expected.iloc[[0, 1, 1, 1]], rtol=1e-6)
    assert (
        abs(expected.r2 - scores(PAIR, *data, **options | {"sample_weight": None}).r2).min() > 1e-3
    )


def test_whole_weights_are_repeated_rows_and_zero_deletes(data, random):
    (X, y), weight, fold = data, random.integers(0, 3, 300), np.arange(300) % 3
    y, rows = np.where(weight == 0, 1e200, y), np.repeat(np.arange(300), weight)
    models = {k: GaussianMLERegressor(fit_intercept=k == "a", weighting="frequency") for k in "ab"}
    frames = [
        compare_models(models, X[r], y[r], cv=cv, sample_weight=w).to_frame()
        for r, w in ((slice(None), weight), (rows, None))
        for cv in [[(fold[r] != k, fold[r] == k) for k in range(3)]]
    ]
    assert_allclose(*(frame[[*SCORES, "crps_lower"]] for frame in frames))


def test_a_model_that_takes_no_weights_is_noted(data, random):
    weight = random.exponential(size=300)
    result = compare_models({"near": KNeighborsRegressor()}, *data, sample_weight=weight, cv=2)
    assert "near: Takes no weights" in str(result)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
        lambda X: pl.DataFrame(X, schema=["a", "b"]),
        sparse.coo_matrix,
        np.ndarray.tolist,
    ],
)
def test_containers_change_nothing(data, convert):
    X, y = data
    assert_allclose(scores(PAIR, convert(X), y[:, None], cv=2), scores(PAIR, X, y, cv=2), rtol=1e-6)


def test_jobs_change_nothing(data):
    with parallel_config("threading"):
        assert_allclose(scores(PAIR, *data, n_jobs=2), scores(PAIR, *data))


def test_single_rows_can_be_held_out(data):
    X, y = data[0][:12], data[1][:12]
    assert np.isfinite(scores(PAIR, X, y, cv=LeaveOneOut())).all(axis=None)


def test_masses_are_not_compared_with_densities(data, random):
    X = data[0][:45]
    models = {
        "poisson": DistributionalMLERegressor("poisson"),
        "dispersed": DistributionalMLERegressor("negative_binomial"),
        "tweedie": DistributionalMLERegressor("tweedie"),
        "linear": LinearRegression(),
    }
    result = compare_models(models, X, random.poisson(np.exp(X[:, 0])), cv=3)
    frame = result.to_frame()
    assert list(frame.judged_by) == ["log_likelihood", "log_likelihood", "crps", "crps"]
    assert list(frame.log_likelihood_difference.isna()) == [False, False, True, True]
    assert np.isfinite(frame[SCORES]).all(axis=None)
    assert "tweedie, linear: The log-likelihood difference is withheld" in str(result)


def test_censored_models_are_scored_on_what_is_recorded(data, random):
    X = data[0]
    y = np.maximum(2 * X[:, 0] + random.normal(size=300), 0)
    models = {
        "tobit": DistributionalMLERegressor(censoring=(0, None)),
        "logistic": DistributionalMLERegressor("logistic", censoring=(0, None)),
        "other limit": DistributionalMLERegressor(censoring=(0.5, None)),
        "linear": LinearRegression(),
    }
    frame = compare_models(models, X, y, cv=3).to_frame()
    assert list(frame.judged_by) == ["log_likelihood", "log_likelihood", "crps", "crps"]
    assert frame.r2["tobit"] > frame.r2["linear"]
    assert frame.crps["tobit"] < frame.crps["other limit"]


def test_interval_targets_have_a_log_likelihood_alone(data):
    X, y = data[0], np.floor(data[1])[:, None] + np.array([0, 1])
    models = {
        f: DistributionalMLERegressor(f, censoring="interval") for f in ("normal", "logistic")
    }
    frame = compare_models(models, X, y, cv=2).to_frame()
    assert list(frame[SCORES].columns[frame[SCORES].notna().all()]) == ["log_likelihood"]
    assert frame.log_likelihood_difference["logistic"] > 0
    with pytest.raises(ValueError, match="censoring='interval'"):
        compare_models(PAIR, X, y)


def test_shares_of_trials_are_judged_by_their_means(data, random):
    X, trials = data[0], random.integers(5, 20, 300)
    y = random.binomial(trials, stats.logistic.cdf(3 * X[:, 0])) / trials
    models = {"linear": LinearRegression(), "binomial": DistributionalMLERegressor("binomial")}
    row = compare_models(models, X, y, sample_weight=trials).to_frame().loc["binomial"]
    assert (row.judged_by, row.verdict) == ("rmse", "better")
    assert np.isnan(row.crps)


def test_a_nonlinear_target_transform_has_a_likelihood_but_no_crps(data, random):
    X = data[0]
    y = np.exp(X[:, 0] + 0.5 * random.normal(size=300))
    logged = TransformedTargetRegressor(GaussianMLERegressor(), func=np.log, inverse_func=np.exp)
    models = {"family": DistributionalMLERegressor("lognormal"), "logged": logged}
    result = compare_models(models, X, y)
    row = result.to_frame().loc["logged"]
    assert abs(row.log_likelihood_difference) < 0.01
    assert np.isnan(row.crps)
    assert row.coverage == pytest.approx(0.9, abs=0.04)
    assert "logged: The CRPS may not exist" in str(result)


def test_a_family_without_a_distribution_function_keeps_its_likelihood(data):
    family = CustomFamily(lambda y, m, s: stats.norm.logpdf(y, m, s), {"m": "identity", "s": "log"})
    result = compare_models({"own": DistributionalMLERegressor(family)}, *data, cv=2)
    assert np.isfinite(result.columns["log_likelihood"]).all()
    assert "pass cdf=" in " ".join(result.notes)


def test_a_model_without_a_predictive_distribution_keeps_its_means(random):
    X, y = random.normal(size=(20, 30)), random.normal(size=20)
    result = compare_models({"ridge": Ridge(), "exact": GaussianMLERegressor()}, X, y)
    assert result.columns["judged_by"][1] == "rmse"
    assert "exact: There is no predictive distribution" in str(result)


def test_constant_y_has_no_r2_and_no_warning(data):
    frame = scores(PAIR, data[0], np.ones(300))
    assert frame.r2.isna().all()
    assert_allclose(frame.rmse, 0, atol=1e-12)


def test_names_are_shown_as_typed(data):
    result = compare_models({"<b>x</b>": PAIR["linear"], 2: PAIR["gaussian"]}, *data, cv=2)
    assert list(result.to_frame().index) == ["<b>x</b>", 2]
    assert "<b>x</b>" in str(pickle.loads(pickle.dumps(result)))
    assert "&lt;b&gt;x&lt;/b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": [LinearRegression()]}, "dict of name"),
        ({"models": {"a": StandardScaler()}}, "must be a regressor"),
        ({"models": {"mine": DistributionalMLERegressor("gamma")}}, "by the model 'mine'"),
        ({"baseline": "other"}, "baseline must be"),
        ({"coverage": 90}, "coverage must be"),
        ({"confidence": 95}, "confidence must be"),
        ({"cv": [(np.arange(9), np.arange(9, 20))]}, "at least 2 splits"),
        ({"sample_weight": -np.ones(300)}, "not negative"),
        ({"groups": np.arange(5)}, "groups must have shape"),
        ({"y": np.full(300, np.nan)}, "NaN"),
        ({"y": np.ones((300, 3))}, "single target"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare_models(**{"models": PAIR, "X": data[0], "y": data[1]} | options)
