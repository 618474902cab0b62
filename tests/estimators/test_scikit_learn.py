"""The estimators behave as scikit-learn's do, alone and inside its tools."""

import pickle
import subprocess
import sys
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    metrics,
)
from sklearn_mle.families import FAMILIES, BetaBinomial, Hurdle, Tweedie
from sklearn_mle.metrics import log_likelihood_scorer, make_coverage_scorer, neg_crps_scorer

from ..zoo import line, simulate

ESTIMATORS = [
    GaussianMLERegressor(),
    HeteroscedasticMLERegressor(),
    DistributionalMLERegressor("logistic"),
    CurveMLERegressor(line),
]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


class OnUnitInterval(DistributionalMLERegressor):
    """No tag describes y in (0, 1), so the checks' targets are mapped into it."""

    def _rows(self, X, y, weight, columns):
        rows, names = super()._rows(X, y, weight, columns)
        return rows.map(lambda b: b._replace(y=special.expit(b.y / 100) + 0 * b.y)), names

    def predict(self, X):
        return 100 * special.logit(super().predict(X))


@pytest.mark.filterwarnings("ignore")  # the checks fit data that has no maximum
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMLERegressor(),
        GaussianMLERegressor(positive=True, fit_intercept=False),
        HeteroscedasticMLERegressor(),
        HeteroscedasticMLERegressor(method="ml"),
        CurveMLERegressor(line),
        *(
            (OnUnitInterval if family.support == (0, 1) else DistributionalMLERegressor)(name)
            for name, family in FAMILIES.items()
            if not family.has_trials
        ),
        *map(DistributionalMLERegressor, [Hurdle("gamma"), Tweedie("auto"), "auto"]),
        DistributionalMLERegressor(BetaBinomial(trials=1000)),
    ],
    ids=lambda estimator: repr(estimator).split(" at ")[0],
)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("several", [False, True])
def test_searches_pass_weights_to_the_fit_and_the_scorers(routing, several):
    X, y, _ = simulate("normal", 200)
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y))
    scorers = {"ll": log_likelihood_scorer, "crps": neg_crps_scorer, "in": make_coverage_scorer()}
    with sklearn.config_context(enable_metadata_routing=routing):
        model = HeteroscedasticMLERegressor()
        search = GridSearchCV(
            model.set_fit_request(sample_weight=True) if routing else model,
            {"scale_features": ["all", []]},
            scoring=scorers if several else log_likelihood_scorer,
            refit="ll" if several else True,
            cv=2,
        ).fit(X, y, sample_weight=weight)
    expected = [
        np.average(
            clone(model).fit(X[a], y[a], weight[a]).predict_dist(X[b]).logpdf(y[b]),
            weights=weight[b],
        )
        for a, b in KFold(2).split(X)
    ]
    assert search.best_params_ == {"scale_features": "all"}
    assert_allclose(search.best_score_, np.mean(expected))


@every_estimator
def test_cross_validation_in_two_processes_matches_one(estimator):
    X, y, _ = simulate("normal", 150)
    pipeline = make_pipeline(StandardScaler(), estimator)
    one, two = (
        cross_validate(pipeline, X, y, scoring=log_likelihood_scorer, n_jobs=n_jobs)["test_score"]
        for n_jobs in (1, 2)
    )
    assert np.isfinite(one).all()
    assert_allclose(one, two)


@every_estimator
@pytest.mark.parametrize("routing", [False, True])
def test_return_std_passes_through_a_pipeline(estimator, routing):
    X, y, _ = simulate("normal", 100)
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(X, y)
        _, deviation = pipeline.predict(X, return_std=True)
    assert_allclose(deviation, pipeline[-1].predict_dist(pipeline[0].transform(X)).std())


def test_exposure_reaches_every_fold():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"age": generator.normal(size=600), "years": generator.uniform(1, 100, 600)})
    y = generator.poisson(X.years * np.exp(0.3 * X.age - 2))
    model = DistributionalMLERegressor("poisson", exposure="years")
    assert_allclose(cross_val_predict(model, X, y).sum(), y.sum(), 0.01)
    assert_allclose(model.fit(X, y).coef_, [0.3, 0], atol=0.05)


@every_estimator
def test_a_failed_fit_changes_nothing_and_a_refit_leaves_nothing(estimator):
    X, y, _ = simulate("normal", 100)
    frame, model = pd.DataFrame(X, columns=["a", "b"]), clone(estimator)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(frame.assign(b=np.nan), y)
    with pytest.raises(NotFittedError):
        model.predict(frame)
    before = pickle.dumps(model.fit(frame, y))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :1] * np.nan, y)
    assert pickle.dumps(model) == before
    assert not hasattr(model.fit(X, y), "feature_names_in_")


class Watcher(FitCallback):
    def __init__(self, action=bool):
        self.tasks, self.action = [], action

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        self.tasks.append(context.task_name)
        return self.action()


def test_callbacks_see_each_iteration(capsys):
    X, y, _ = simulate("normal", 100)
    watcher = Watcher()
    model = HeteroscedasticMLERegressor().set_callbacks(watcher, ProgressBar()).fit(X, y)
    assert watcher.tasks == ["iteration"] * model.n_iter_ + ["fit"]
    assert "HeteroscedasticMLERegressor" in capsys.readouterr().out


def monitored(model, scoring, *data, **metadata):
    """Return the last scores of a monitor, whose names differ in scikit-learn 1.9 and 1.10."""
    renamed = "scoring_train" in signature(ScoringMonitor).parameters
    monitor = ScoringMonitor(**{"scoring_train" if renamed else "scoring": scoring})
    model.set_callbacks(monitor).fit(*data, **metadata)
    return getattr(monitor.get_logs(), "train_scores" if renamed else "data")[-1]


def test_a_scoring_monitor_gets_the_finished_model():
    X, y, _ = simulate("normal", 100)
    model = HeteroscedasticMLERegressor()
    assert monitored(model, "r2", X, y)["r2"] == model.score(X, y)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("weight", [None, np.linspace(0.5, 2, 100)])
@pytest.mark.parametrize("scoring", [neg_crps_scorer, {"score": neg_crps_scorer}])
def test_a_scoring_monitor_takes_the_scorers(scoring, weight, routing):
    X, y, _ = simulate("normal", 100)
    model = HeteroscedasticMLERegressor()
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = monitored(model, scoring, X, y, sample_weight=weight)
    assert scores["score"] == neg_crps_scorer(model, X, y, weight)


@every_estimator
@pytest.mark.parametrize("routing", [False, True])
def test_a_callback_need_not_take_weights(estimator, routing):
    X, y, _ = simulate("normal", 100)
    watcher, weight = Watcher(), np.linspace(0.5, 2, 100)
    with sklearn.config_context(enable_metadata_routing=routing):
        model = clone(estimator).set_callbacks(watcher).fit(X, y, weight)
    assert watcher.tasks[-1] == "fit"
    assert model.log_likelihood_ == clone(estimator).fit(X, y, weight).log_likelihood_


@every_estimator
@pytest.mark.parametrize("method", ["fit", "score"])
def test_weights_are_requested_by_default_if_linear_regression_requests_them(estimator, method):
    ours, theirs = map(get_routing_for_object, (estimator, LinearRegression()))
    assert ours.consumes(method, ["sample_weight"]) == theirs.consumes(method, ["sample_weight"])


def test_a_score_request_changes_that_scorer_and_no_other():
    scorer = metrics.log_likelihood_scorer
    with sklearn.config_context(enable_metadata_routing=True):
        assert scorer.set_score_request(sample_weight="test_weight") is scorer
        with pytest.raises(ValueError, match="alias"):
            scorer.set_score_request(sample_weight="not a name")
    for each in (scorer, pickle.loads(pickle.dumps(scorer))):
        assert each.get_metadata_routing().score.requests == {"sample_weight": "test_weight"}
    for other in (log_likelihood_scorer, metrics.log_likelihood_scorer):
        assert other.get_metadata_routing().score.requests == {"sample_weight": True}


def test_an_interrupted_fit_leaves_no_model():
    def interrupt():
        raise KeyboardInterrupt

    X, y, _ = simulate("normal", 100)
    model = HeteroscedasticMLERegressor().set_callbacks(Watcher(interrupt))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@every_estimator
def test_a_model_holds_no_training_rows(estimator):
    assert len(pickle.dumps(clone(estimator).fit(*simulate("normal", 20_000)[:2]))) < 5000


def test_importing_loads_no_optional_package():
    code = "import sys, sklearn_mle; print({'matplotlib', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
