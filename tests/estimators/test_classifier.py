"""The classifier, alone, inside scikit-learn's tools and under this package's inference."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from statsmodels.miscmodels.ordinal_model import OrderedModel

from sklearn_mle import (
    DistributionalMLERegressor,
    MLEClassifier,
    compare_models,
    inference,
    plot,
    predict_total,
    summary,
)
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.terms import Random

plt.switch_backend("Agg")
GRADES = ["poor", "fair", "good"]


def graded(rows=400):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 2))
    return X, np.digitize(random.logistic(X @ [1.5, -0.5]), [-1, 1])


def unpenalised():
    return LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)


@pytest.mark.filterwarnings("ignore")  # the checks fit data that has no maximum
@pytest.mark.parametrize("options", [{}, {"ordered": True}, {"terms": "auto"}], ids=str)
def test_check_estimator(options):
    results = estimator_checks.check_estimator(model := MLEClassifier(**options), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    estimator_checks.check_dataframe_column_names_consistency("MLEClassifier", model)


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (1, 2), (1, -1), ("yes", "no")], ids=str)
def test_two_classes_match_logistic_regression(labels):
    X, grade = graded()
    y = np.take(labels, grade // 2)
    ours, peer = pickle.loads(pickle.dumps(MLEClassifier().fit(X, y))), unpenalised().fit(X, y)
    assert_array_equal(ours.classes_, peer.classes_)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert_allclose(np.c_[ours.coef_, ours.intercept_], np.c_[peer.coef_, peer.intercept_], 1e-5)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), 1e-5)
    assert_allclose(ours.decision_function(1e3 * X), peer.decision_function(1e3 * X), 1e-4)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordered_classes_match_statsmodels_in_sorted_columns(link):
    X, grade = graded()
    peer = OrderedModel(grade, X, distr=link).fit(method="newton", disp=0)
    text = np.take(GRADES, grade)
    for ordered, y in [("auto", pd.Categorical(text, GRADES, ordered=True)), (GRADES, text)]:
        ours = MLEClassifier(ordered=ordered, link=link).fit(X, y)
        assert ours.classes_.tolist() == ["fair", "good", "poor"]
        assert_allclose(ours.predict_proba(X), peer.predict(X)[:, [1, 2, 0]], atol=1e-5)
        assert_allclose(-get_scorer("neg_log_loss")(ours, X, y), -peer.llf / len(X))
    assert_allclose(MLEClassifier(ordered=True, link=link).fit(X, grade).log_likelihood_, peer.llf)


def test_scikit_learn_scores_tunes_calibrates_and_extends_it():
    X, grade = graded()
    y = np.where(grade > 1, "yes", "no")
    ours, peer = (
        cross_val_score(model, X, y, scoring="roc_auc")
        for model in (MLEClassifier(), unpenalised())
    )
    assert_allclose(ours, peer)
    search = GridSearchCV(MLEClassifier(), {"features": [[1], "all"]}, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"features": "all"}
    curve = CalibrationDisplay.from_estimator(search, X, y, n_bins=3, strategy="quantile")
    plt.close("all")
    assert_allclose(curve.prob_true, curve.prob_pred, atol=0.05)
    calibrated = CalibratedClassifierCV(MLEClassifier()).fit(X, y)
    assert_allclose(calibrated.predict_proba(X), search.predict_proba(X), atol=0.06)
    ours, peer = (OneVsRestClassifier(m).fit(X, grade) for m in (MLEClassifier(), unpenalised()))
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), 1e-4)


@pytest.mark.parametrize("labels", [("no", "yes"), (1, 2)], ids=str)
def test_inference_sees_through_it_and_takes_its_labels(labels):
    X, grade = graded()
    y, ones = np.take(labels, grade // 2), grade // 2
    model = make_pipeline(StandardScaler(with_mean=False, with_std=False), MLEClassifier()).fit(
        X, y
    )
    peer = sm.Logit(ones, sm.add_constant(X)).fit(disp=0, cov_type="HC0")
    assert_allclose(summary(model, X, y, covariance="HC0").columns["std_error"], peer.bse, 1e-4)
    effects = inference.marginal_effects(model, X).columns["estimate"]
    assert_allclose(effects, peer.get_margeff().margeff, 1e-4)
    parts = inference.contributions(model, X).to_frame()
    assert_allclose(parts.sum(axis=1), model.decision_function(X))
    assert model[-1].feature_importances_.argmax() == 0
    assert_allclose(inference.diagnostics(model, X, y).columns["leverage"].sum(), 3, 1e-4)
    assert_allclose(predict_total(model, X, n_draws=500).mean(), ones.sum(), 0.01)
    assert_allclose(log_likelihood_scorer(model, X, y), peer.llf / len(y), 1e-3)
    assert_allclose(plot.CalibrationDisplay.from_estimator(model, X, y).density, 1, atol=0.15)
    plt.close("all")


def test_a_comparison_scores_its_probabilities():
    X, grade = graded()
    models = {"classifier": MLEClassifier(), "regressor": DistributionalMLERegressor("binomial")}
    table = compare_models(models, X, grade // 2).to_frame()
    assert_allclose(*table[["rmse", "log_likelihood", "crps"]].to_numpy(), 2e-3)


@pytest.mark.parametrize("cuts", [[3], [0, 3]], ids=["two", "three"])
def test_a_new_group_gets_the_rate_of_the_population(cuts):
    random, group = np.random.default_rng(0), np.arange(3000) // 10
    y = np.digitize(random.logistic(random.normal(0, 3, 300)[group]), cuts)
    model = MLEClassifier([Random(0)], ordered=True).fit(group[:, None], y)
    shares = np.bincount(y) / len(y)
    assert special.expit(-3) < shares[-1] / 3  # the typical group's is far lower
    assert_allclose(model.predict_proba([[-1]])[0], shares, atol=0.015)
    assert_allclose(model.predict_dist([[-1]]).pdf([model.classes_])[0], shares, atol=0.015)
    # A known group's effect is taken as normal, though it is skewed where all its rows agree.
    assert_allclose(model.predict_proba(group[:, None]).mean(axis=0), shares, atol=0.01)


@pytest.mark.parametrize(
    ("cuts", "options"),
    [([0], {}), ([-1, 1], {}), ([-1, 1], {"scale_features": "all"})],
    ids=["two", "three", "scaled"],
)
def test_a_monotone_column_moves_every_row_one_way(cuts, options):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 2))
    y = np.digitize(random.logistic(X[:, 0] + 2 * np.sin(3 * X[:, 0]) + X.prod(axis=1)), cuts)
    grid = np.stack(np.meshgrid(np.linspace(-6, 6, 60), [-3, 0, 3]), axis=-1).reshape(-1, 2)

    def steps(signs):
        model = MLEClassifier(terms="auto", ordered=True, monotonic_cst=signs, **options).fit(X, y)
        above = 1 - model.predict_proba(grid).cumsum(axis=1)[:, :-1]
        return np.diff(above.reshape(3, 60, -1), axis=1)

    assert steps(None).min() < -0.02
    held = steps({0: 1})
    assert held.min() > -1e-12
    assert held.max() > 0.02


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [0, 1, 2] * 4, "OneVsRestClassifier"),
        ({"ordered": False}, pd.Categorical([0, 1, 2] * 4, ordered=True), "OneVsRestClassifier"),
        ({"ordered": ["a", "b"]}, list("abc") * 4, "'c', which is not among"),
        ({"ordered": "yes"}, [0, 1] * 6, "'ordered' parameter of MLEClassifier"),
        ({"scale_features": [0]}, [0, 1] * 6, "three or more"),
        ({}, ["a"] * 12, "only one class"),
        ({}, ["a", "b", None] * 4, "missing"),
        ({}, pd.Series(["a", "b", None] * 4, dtype="category"), "missing"),
        ({}, [0, 1, np.nan] * 4, "NaN"),
        ({}, [0.1, 0.7] * 6, "continuous"),
    ],
)
def test_bad_classes_are_refused_and_change_nothing(options, y, message):
    X = np.arange(12.0)[:, None]
    model = MLEClassifier().fit(X, ["u", "v"] * 6)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict(X), before)
