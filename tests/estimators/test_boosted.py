"""Learners add what a readable model misses, and nothing where it misses nothing."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sklearn_mle import (
    BoostedMLERegressor,
    DataWarning,
    GaussianMLERegressor,
    compare_models,
    cross_val_predict_dist,
    predict_total,
    summary,
)
from sklearn_mle import DistributionalMLERegressor as Readable
from sklearn_mle.boosting.nodes import Nodes
from sklearn_mle.inference import anova, contributions, diagnostics, estimate
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.terms import Autoregressive

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_mle.MisfitWarning")


def table(n, seed):
    """Return X, and a signal that is a line plus a product of three columns."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 3))
    return X, X[:, 0] / 2 + 3 * X.prod(axis=1)


def noisy(n, seed):
    X, signal = table(n, seed)
    return X, signal + np.random.default_rng(seed + 100).normal(0, 0.2, n)


def cubic():
    return make_pipeline(PolynomialFeatures(3), LinearRegression())


X, y = noisy(500, 0)
NEW = noisy(1000, 1)


@pytest.fixture(scope="module")
def fitted():
    return BoostedMLERegressor(Readable(), cv=3).fit(X, y)


def test_trees_find_what_the_line_misses_and_intervals_hold(fitted):
    assert fitted.estimator_.score(*NEW) < 0.25 and fitted.score(*NEW) > 0.65
    distribution = fitted.predict_dist(NEW[0])
    assert 0.87 < distribution.covers(NEW[1]).mean() < 0.95
    assert_allclose(distribution[:9].mean(), fitted.predict(NEW[0][:9]), atol=1e-3)
    assert (
        log_likelihood_scorer(fitted, *NEW) > log_likelihood_scorer(fitted.estimator_, *NEW) + 0.3
    )
    assert abs(diagnostics(fitted, *NEW).columns["z_score"].std() - 1) < 0.15


def test_learners_that_add_nothing_are_dropped():
    def fit(seed):
        X = table(200, seed)[0]
        y = X[:, 0] + np.random.default_rng(seed + 50).normal(size=200)
        return BoostedMLERegressor(Readable(), cv=3).fit(X, y)

    alone = [model for model in map(fit, range(5)) if not any(model.weights_.values())]
    assert len(alone) >= 4 and "do not support" in str(alone[0].summary())
    assert_array_equal(alone[0].predict_interval(X), alone[0].estimator_.predict_interval(X))


#: A readable model's arguments, and a draw of y given the signal, a known column and a generator.
OUTCOMES = {
    "lognormal": ({"family": "lognormal"}, lambda s, k, r: r.lognormal(s, 0.3)),
    "relinked": (
        {"family": "gamma", "links": {"mean": "softplus"}},
        lambda s, k, r: r.gamma(9, np.exp(s)),
    ),
    "exposure": ({"family": "poisson", "exposure": 3}, lambda s, k, r: r.poisson(k * np.exp(s))),
    "trials": (
        {"family": "binomial", "trials": 3},
        lambda s, k, r: r.binomial(k, special.expit(s)),
    ),
    "binary": ({"family": "binomial"}, lambda s, k, r: r.binomial(1, special.expit(5 * s))),
    "precision": ({"precision": 3}, lambda s, k, r: r.normal(s, k**-0.5)),
    "censored": ({"censoring": (None, 0.3)}, lambda s, k, r: r.normal(s, 0.2).clip(max=0.3)),
    "ordinal": (
        {"family": "ordinal"},
        lambda s, k, r: np.digitize(r.normal(s, 0.2), [-0.4, 0, 0.4]),
    ),
    "tweedie": ({"family": "tweedie"}, lambda s, k, r: r.gamma(r.poisson(4 * np.exp(s)))),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_any_outcome_gains_from_a_learner(name):
    (options, draw), random = OUTCOMES[name], np.random.default_rng(0)
    X, signal = table(1200, 0)
    known = random.integers(5, 30, 1200)
    X, y = np.c_[X, known], draw(signal, known, random)
    model = BoostedMLERegressor(Readable(**options), cv=2).fit(X[:800], y[:800])
    ours, line = (log_likelihood_scorer(m, X[800:], y[800:]) for m in (model, model.estimator_))
    assert ours > line + 0.03
    means = model.predict(X[800:840])
    assert_allclose(
        predict_total(model, X[800:840], n_draws=200).mean(),
        means.sum(),
        atol=0.06 * abs(means).sum(),
    )
    if name == "exposure":
        assert_allclose(model.predict(X[800:840] * [1, 1, 1, 2]), 2 * means)


def test_a_users_learners_are_cross_fitted_and_weighed():
    model = BoostedMLERegressor(
        GaussianMLERegressor(), [cubic(), ("nearest", KNeighborsRegressor(1))]
    )
    model.fit(X, y)
    assert model.weights_["linearregression"] > 0.9 and model.weights_["nearest"] < 0.1
    assert np.diff(model.predict_interval(NEW[0])).mean() == pytest.approx(
        2 * 1.645 * 0.2, rel=0.12
    )


def test_a_frozen_model_is_not_fitted_again_and_gets_honest_intervals():
    trees = HistGradientBoostingRegressor(max_iter=60).fit(*noisy(1500, 2))
    before = trees.predict(NEW[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        model = BoostedMLERegressor(Readable(), [FrozenEstimator(trees)]).fit(X, y)
    assert_array_equal(trees.predict(NEW[0]), before)
    assert 0.87 < model.predict_dist(NEW[0]).covers(NEW[1]).mean() < 0.93
    assert model.score(*NEW) > trees.score(*NEW) - 0.01


@pytest.mark.parametrize("learner", [ExtraTreesRegressor(10), HistGradientBoostingRegressor()])
def test_a_frozen_model_that_has_seen_the_rows_is_named(learner):
    with pytest.warns(DataWarning, match="'seen' seems to have been fitted to these rows"):
        BoostedMLERegressor(Readable(), [("seen", FrozenEstimator(learner.fit(X, y)))]).fit(X, y)


def test_a_few_bad_misses_do_not_hide_that_a_frozen_model_has_seen_the_rows():
    class Remembering(DummyRegressor):
        def predict(self, X):
            return truth + 0.5 * (y - truth) + 8 * (np.arange(len(y)) < 5)

    random = np.random.default_rng(0)
    X = random.normal(size=(500, 1))
    y = random.normal(truth := X[:, 0])
    with pytest.warns(DataWarning, match="seems to have been fitted to these rows"):
        BoostedMLERegressor(Readable(), [FrozenEstimator(Remembering().fit(X, y))]).fit(X, y)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1] * 20, r"groups must have shape \(60,\)"),
        (["a", "b", None] * 20, "groups has missing"),
    ],
)
def test_bad_groups_are_named(groups, message):
    X = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(ValueError, match=message):
        BoostedMLERegressor(Readable()).fit(X[:, :1], X.sum(axis=1), groups=groups)


def test_a_learner_gets_numbers_from_dicts_and_is_named_if_it_cannot_predict():
    class Picky(DummyRegressor):
        def predict(self, X):
            if X.a.dtype != float or X.b.max() > 1:
                raise TypeError("not for me")
            return np.sin(20 * X.b)

    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(size=(300, 2)), columns=["a", "b"])
    X.loc[:9, "a"] = np.nan
    readable = Readable(terms="auto")
    y = np.sin(20 * X.b) + random.normal(0, 0.01, 300)
    model = BoostedMLERegressor(readable, [Picky()]).fit(X, y)
    row = pd.DataFrame({"a": [np.nan], "b": [0.3]})
    assert model.predict([{"a": None, "b": 0.3}]) == model.predict(row)
    with pytest.raises(ValueError, match="The learner 'picky' failed: not for me"):
        model.predict(row + 1)


def test_groups_do_not_leak():
    def draw(seed):
        random, groups = np.random.default_rng(seed), np.arange(600) // 6
        X = random.normal(size=(100, 3))[groups] + random.normal(0, 0.01, (600, 3))
        return X, random.normal(size=100)[groups] + random.normal(0, 0.1, 600), groups

    (X, y, groups), (new, later, _) = draw(0), draw(1)
    model = BoostedMLERegressor(Readable(), [KNeighborsRegressor(2)])
    assert model.fit(X, y).predict_dist(new).covers(later).mean() < 0.5
    assert model.fit(X, y, groups=groups).predict_dist(new).covers(later).mean() > 0.82


@pytest.mark.parametrize(("cv", "n_groups"), [(5, 100), (GroupKFold(2), 100), (5, 4)])
def test_cross_validation_passes_its_groups_on(cv, n_groups):
    random, groups = np.random.default_rng(0), np.arange(600) // 6
    X = random.normal(size=(100, 3))[groups] + random.normal(0, 0.01, (600, 3))
    y = random.normal(size=100)[groups] + random.normal(0, 0.1, 600)
    model = BoostedMLERegressor(Readable(), [KNeighborsRegressor(2)], cv=cv)
    held_out = cross_val_predict_dist(model, X, y, cv=2, groups=groups % n_groups)
    assert held_out.covers(y).mean() > 0.8


def test_a_learner_gets_categories_from_dicts():
    class ByCode(DummyRegressor):
        def predict(self, X):
            return np.sin(40 * X.b) * (X.a.cat.set_categories(["p", "q"]).cat.codes - 0.5)

    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": pd.Categorical(["p", "q"] * 100), "b": random.uniform(size=200)})
    y = ByCode().predict(X) + random.normal(0, 0.01, 200)
    model = BoostedMLERegressor(Readable(terms="auto"), [ByCode()]).fit(X, y)
    assert model.weights_["bycode"] > 0.9
    assert model.predict(X[1:2].to_dict("records")) == model.predict(X[1:2])


def test_far_rows_get_the_readable_models_wider_intervals(fitted):
    near, far = fitted.predict_interval([[0.5, 0.5, 0.5], [20, 0.5, 0.5]])
    assert_allclose(far, fitted.estimator_.predict_interval([[20, 0.5, 0.5]])[0])
    assert np.ptp(far) > np.ptp(near)


def test_later_dates_get_the_readable_forecast_unless_learners_were_judged_on_forecasts():
    frame = pd.DataFrame(X, columns=list("abc")).assign(day=pd.date_range("2020", periods=500))
    model = BoostedMLERegressor(cv=2).fit(frame[:400], y[:400])
    readable, both = model.estimator_, frame[380:420]
    assert any(model.weights_.values())
    assert_allclose(model.predict_interval(both)[20:], readable.predict_interval(both)[20:])
    assert_allclose(
        predict_total(model, frame[400:]).draws, predict_total(readable, frame[400:]).draws
    )
    bowl = y / 3 + 2 * X[:, 1] ** 2
    model.set_params(estimator=Readable(), cv=TimeSeriesSplit(2)).fit(frame[:400], bowl[:400])
    assert model.estimator_.score(frame[400:], bowl[400:]) < 0.2
    assert model.score(frame[400:], bowl[400:]) > 0.6


def test_intervals_between_the_training_dates_narrow_with_the_learners():
    random, (X, signal) = np.random.default_rng(0), table(900, 0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(day=pd.date_range("2020", periods=900))
    y = signal + lfilter([1], [1, -0.5], random.normal(0, 0.1, 900))
    features = {"loc": [*"abc", Autoregressive("day")]}
    learner = make_pipeline(make_column_transformer(("passthrough", [*"abc"])), cubic())
    model, new = (
        BoostedMLERegressor(Readable(features=features), [learner]),
        random.random(900) < 0.3,
    )
    model.fit(frame[~new], y[~new])
    assert 0.85 < model.predict_dist(frame[new]).covers(y[new]).mean() < 0.95


@pytest.mark.filterwarnings("ignore:.*far above any training y")
@pytest.mark.parametrize(("family", "seed"), [("normal", 0), ("lognormal", 1), ("poisson", 2)])
def test_predictions_are_monotone_in_every_row(family, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (400, 3))
    signal = np.sin(4 * X[:, 0]) / 2 + X[:, 0] + np.sign(X[:, 1] * X[:, 2])
    y = random.poisson(20 * np.exp(signal)) + 1
    model = BoostedMLERegressor(Readable(family), cv=2, monotonic_cst={0: 1}).fit(X, y)
    rows = random.uniform(-1.5, 1.5, (30, 3)).repeat(60, axis=0)
    rows[:, 0] = np.tile(np.linspace(-4, 4, 60), 30)
    assert any(model.weights_.values())
    assert np.diff(model.predict(rows).reshape(30, 60)).min() > -1e-9
    with pytest.raises(ValueError, match="'linearregression' cannot be kept monotone"):
        model.set_params(learners=[cubic()]).fit(X, y)


def test_raw_frames_keep_their_meaning():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": X[:, 0], "shop": random.choice(list("abcd"), 500)})
    target = np.where(frame.shop < "c", 1, -1) * np.sign(frame.x) + random.normal(0, 0.1, 500)
    model = BoostedMLERegressor(Readable(), cv=2).fit(frame, target)
    rows = [{"shop": "d", "x": 0.5}, {"shop": "a", "x": 0.5}]
    assert_allclose(model.predict(rows), [-1, 1], atol=0.2)
    with pytest.warns(DataWarning, match="not seen"):
        assert np.isfinite(model.predict_interval([{"x": 0.5, "shop": "new"}])).all()


def test_units_seeds_threads_and_pickles_change_nothing(fitted):
    expected = fitted.predict_interval(NEW[0])
    restored = pickle.loads(pickle.dumps(fitted)).predict_interval(NEW[0])
    assert_allclose(restored, expected, rtol=0, atol=1e-14)  # the last bit can vary between runs
    scaled = clone(fitted).set_params(n_jobs=2).fit(X * 2**20, y / 2**30)
    assert np.abs(scaled.predict_interval(NEW[0] * 2**20) * 2**30 - expected).mean() < 0.02


def test_rows_of_no_weight_are_ignored():
    model, weight = BoostedMLERegressor(Readable(), [cubic()]), np.arange(500) % 5 > 0
    weighted = clone(model).fit(X, np.where(weight, y, 1e6), 1.0 * weight)
    assert_allclose(
        weighted.predict_interval(X), model.fit(X[weight], y[weight]).predict_interval(X), atol=1e-6
    )


def test_a_network_may_be_the_readable_model():
    network = Readable(hidden_layer_sizes=(2,), n_networks=2, max_iter=60, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = BoostedMLERegressor(network, [cubic()], cv=2).fit(X, y)
    assert (
        model.score(*NEW) > 0.85 and 0.86 < model.predict_dist(NEW[0]).covers(NEW[1]).mean() < 0.95
    )


def test_questions_are_answered_or_sent_to_the_readable_model(fitted):
    assert_array_equal(
        summary(fitted).columns["estimate"], summary(fitted.estimator_).columns["estimate"]
    )
    assert f"forest {fitted.weights_['forest']:.2f}" in " ".join(fitted.summary().notes)
    parts = contributions(fitted, X[:9])
    assert parts.names[-1] == "learners"
    assert_allclose(parts.baseline + parts.values.sum(axis=1), fitted.predict(X[:9]), atol=1e-9)
    for question in (anova, lambda model: estimate(model, X[:1])):
        with pytest.raises(ValueError, match="estimator_"):
            question(fitted)


def test_it_works_inside_pipelines_and_comparisons():
    model = make_pipeline(StandardScaler(), BoostedMLERegressor(Readable(), [cubic()]))
    assert "linearregression" in " ".join(summary(model.fit(X, y)).notes)
    table = compare_models({"line": Readable(), "boosted": model}, X, y, cv=2).to_frame()
    assert table.rmse["boosted"] < table.rmse["line"] / 2


class Broken(LinearRegression):
    def fit(self, X, y):
        raise RuntimeError("out of order")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": [Broken()]}, "The learner 'broken' failed: out of order"),
        ({"learners": "trees"}, "learners must be 'auto', or a list"),
        ({"learners": cubic()}, "learners must be 'auto', or a list"),
        ({"cv": 1}, "'cv' parameter"),
        ({"cv": [(np.arange(500), np.arange(9))]}, "also trains on them"),
        ({"estimator": LinearRegression()}, "Pass any other model in learners"),
    ],
)
def test_a_failure_is_named_and_changes_nothing(fitted, options, message):
    model = pickle.loads(pickle.dumps(fitted)).set_params(**options)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, -y)
    assert_array_equal(model.predict(X), fitted.predict(X))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks_pass():
    results = check_estimator(BoostedMLERegressor(Readable(), cv=2), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_too_few_rows_for_a_frozen_model_are_reported():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(130, 2))
    y = generator.normal(X[:, 0])
    frozen = FrozenEstimator(LinearRegression().fit(X[:100], y[:100]))
    with pytest.warns(DataWarning, match="Under 40 distinct rows"):
        BoostedMLERegressor(learners=[frozen]).fit(X[100:], y[100:])


def test_a_forest_in_plain_arrays_predicts_as_scikit_learns_does():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(400, 3)).astype(np.float32)
    y = generator.normal(X[:, 0])
    X[generator.random(X.shape) < 0.1] = np.nan
    forest = ExtraTreesRegressor(5, min_samples_leaf=2, random_state=0).fit(X[:300], y[:300])
    assert_allclose(Nodes.of(forest).predict(X), forest.predict(X))
