"""Distributions, summaries and comparisons see through scikit-learn's wrappers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from sklearn_mle import GaussianMLERegressor, compare_models, predict_dist, summary
from sklearn_mle.metrics import log_likelihood_scorer

from .zoo import simulate

X, Y, _ = simulate("normal", 200, 4)
FRAME = pd.DataFrame(X, columns=list("abcd"))
WEIGHT = np.exp(Y / 2)
STACK = StackingRegressor(
    [("near", KNeighborsRegressor())], GaussianMLERegressor(), passthrough=True
)


@pytest.mark.parametrize(
    "model",
    [
        RFE(GaussianMLERegressor()),
        RFECV(GaussianMLERegressor(), scoring=log_likelihood_scorer),
        make_pipeline(StandardScaler(), RFE(GaussianMLERegressor())),
        STACK,
        TransformedTargetRegressor(STACK, transformer=StandardScaler()),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_distribution_is_centred_on_the_wrappers_prediction(model):
    model = clone(model).fit(FRAME, Y)
    assert_allclose(predict_dist(model, FRAME).mean(), model.predict(FRAME))


def test_a_summary_names_the_selected_and_the_stacked_columns():
    selected, stacked = RFE(GaussianMLERegressor()).fit(FRAME, Y), clone(STACK).fit(FRAME, Y)
    assert list(summary(selected).columns["term"]) == ["intercept", "a", "d"]
    assert list(summary(stacked).columns["term"])[1:] == ["stackingregressor_near", *"abcd"]


def test_a_sampler_is_skipped():
    class Sampler(BaseEstimator):
        """What imbalanced-learn's pipeline calls during fit, and passes over in predict."""

        def fit_resample(self, X, y):
            return X[::2], y[::2]

    model = GaussianMLERegressor().fit(X[::2], Y[::2])
    pipeline = Pipeline([("sampler", Sampler()), ("model", model)])
    assert_allclose(predict_dist(pipeline, X).interval(), model.predict_interval(X))


def test_a_summary_survives_repeated_column_names():
    steps = (StandardScaler(), ["a", "b"]), (PowerTransformer(), ["a"])
    columns = make_column_transformer(*steps, verbose_feature_names_out=False)
    pipeline = make_pipeline(columns, GaussianMLERegressor()).fit(FRAME, Y)
    assert_allclose(summary(pipeline).columns["estimate"][1:], pipeline[-1].coef_)


@pytest.mark.parametrize(
    "transformer",
    [
        FunctionTransformer(np.log, np.exp, check_inverse=False),
        StandardScaler(),
        PowerTransformer(),
    ],
)
def test_robust_errors_behind_a_float32_target_transform(transformer):
    model = TransformedTargetRegressor(
        GaussianMLERegressor(), transformer=transformer, check_inverse=False
    )
    single, double = (
        summary(clone(model).fit(X, y), X, y, covariance="HC3").columns["std_error"]
        for y in (np.exp(Y).astype("f4"), np.exp(Y))
    )
    assert_allclose(single, double, 1e-3)


def assert_compared(model, expected, weighted):
    """Check that a comparison fits ``model`` as ``expected`` is fitted, with weights or without."""
    result = compare_models({"model": model}, X, Y, sample_weight=WEIGHT, cv=KFold(2))
    with config_context(enable_metadata_routing=False):
        errors = Y.copy()
        for train, test in KFold(2).split(X):
            params = {"sample_weight": WEIGHT[train]} if weighted else {}
            errors[test] -= clone(expected).fit(X[train], Y[train], **params).predict(X[test])
    assert_allclose(result.columns["rmse"] ** 2, np.average(errors**2, weights=WEIGHT))
    assert ("Takes no weights" in str(result)) != weighted


@pytest.mark.parametrize(
    ("model", "weighted"),
    [
        (StackingRegressor([("ridge", Ridge())]), True),
        (StackingRegressor([("ridge", Ridge())], KNeighborsRegressor()), False),
        (STACK, False),
        (VotingRegressor([("ridge", Ridge()), ("near", "drop")]), True),
        (VotingRegressor([("ridge", Ridge()), ("near", KNeighborsRegressor())]), False),
        (VotingRegressor([("piped", make_pipeline(StandardScaler(), Ridge()))]), False),
        (RFE(GaussianMLERegressor()), True),
        (RFECV(GaussianMLERegressor()), False),
    ],
)
def test_an_ensemble_gets_weights_if_all_its_members_take_them(model, weighted):
    assert_compared(model, model, weighted)


@pytest.mark.parametrize("kind", [GaussianMLERegressor, LinearRegression])
@pytest.mark.parametrize("asked", [True, False, "other_weight"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(FunctionTransformer(), model),
        lambda model: VotingRegressor([("model", model)]),
        lambda model: GridSearchCV(model.set_score_request(sample_weight=True), {}, cv=2),
    ],
    ids=["bare", "pipeline", "voting", "search"],
)
def test_a_comparison_respects_a_fit_request(wrap, asked, kind):
    with config_context(enable_metadata_routing=True):
        assert_compared(wrap(kind().set_fit_request(sample_weight=asked)), kind(), asked is True)
