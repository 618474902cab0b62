"""Smooths, random effects and automatic terms, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.families import FAMILIES
from sklearn_mle.fitting.likelihood import Likelihood
from sklearn_mle.terms import Random, Smooth


def additive(*terms, family="normal", **options):
    first = "loc" if family == "normal" else "mean"
    return DistributionalMLERegressor(family, features={first: list(terms)}, **options)


def wave(seed, rows=300):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame({"x": generator.uniform(0, 6, rows), "g": generator.choice(["a", "b"], rows)})
    return X, generator.normal(np.sin(X.x), 0.3)


def width(model, X):
    return np.diff(model.predict_interval(X))[:, 0]


def test_a_smooth_goes_on_straight_with_wider_intervals():
    model = additive(Smooth("x")).fit(*wave(0))
    beyond = pd.DataFrame({"x": [6.0, 7, 8, 9], "g": "a"})
    assert_allclose(np.diff(model.predict(beyond), 2), 0, atol=1e-9)
    assert (np.diff(width(model, beyond)) > 0).all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_smooth_of_few_values_fits_their_means(count):
    x = np.arange(600) % count
    y = np.random.default_rng(0).normal(x**2, 0.1)
    model = additive(Smooth(0)).fit(x[:, None], y)
    assert_allclose(model.predict(x[:count, None]), x[:count] ** 2, atol=0.03)


def test_a_cycle_has_its_stated_period():
    X, y = wave(0)
    model = additive(Smooth("x", period=2 * np.pi)).fit(X, y)
    assert_allclose(model.predict(X.assign(x=X.x + 10 * np.pi)), model.predict(X), atol=1e-9)
    assert model.score(X, np.sin(X.x)) > 0.99


def test_curves_by_group_include_their_levels():
    X, y = wave(0, 1000)
    model = additive(Smooth("x", by="g")).fit(X, y + 5 * (X.g == "b"))
    assert_allclose(model.predict(X.assign(g="b")) - model.predict(X.assign(g="a")), 5, atol=0.25)


def test_a_surface_finds_what_two_curves_cannot():
    generator = np.random.default_rng(0)
    X = generator.uniform(-2, 2, (1000, 2))
    truth = np.sin(X[:, 0] * X[:, 1])
    model = additive(Smooth(0, 1)).fit(X, generator.normal(truth, 0.2))
    assert model.score(X, truth) > 0.98


def test_a_smooth_of_noise_costs_little():
    losses = []
    for seed in range(20):
        generator = np.random.default_rng(seed)
        X, y = generator.normal(size=(2200, 1)), generator.normal(size=2200)
        fits = (model.fit(X[:200], y[:200]) for model in (additive(), additive(Smooth(0))))
        losses.append(np.subtract(*(f.predict_dist(X[200:]).logpdf(y[200:]).mean() for f in fits)))
    assert np.mean(losses) < 0.01


def test_groups_with_no_variance_leave_least_squares():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.tile(np.arange(5.0), 20), "group": np.arange(100) // 5})
    noise = generator.normal(size=(20, 5))
    y = X.x + (noise - noise.mean(axis=1, keepdims=True)).ravel()
    model = additive("x", Random("group")).fit(X, y)
    assert_allclose(model.predict(X), GaussianMLERegressor().fit(X[["x"]], y).predict(X[["x"]]))
    assert "boundary" in str(model.summary())


def test_a_new_group_gets_the_population_mean_and_variance():
    generator = np.random.default_rng(0)
    group = np.arange(2000) // 10
    y = generator.normal(generator.normal(3, 2, 200)[group], 1)
    model = additive(Random(0)).fit(group[:, None], y)
    new = model.predict_dist([[999]])
    assert_allclose([new.mean()[0], new.std()[0]], [y.mean(), y.std()], 0.02)


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_counted_rows_are_repeated_rows(family):
    X, y = wave(0)
    y, counts = np.round(np.exp(y)), np.arange(len(X)) % 3
    model = additive(Smooth("x"), Random("g"), family=family, weighting="frequency")
    repeated = clone(model).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert_allclose(model.fit(X, y, counts).predict(X), repeated.predict(X), 1e-3)


def test_a_smooth_sees_through_censoring():
    X, y = wave(0, 2000)
    model = additive(Smooth("x"), censoring=(-0.8, None)).fit(X, np.maximum(y, -0.8))
    assert np.sqrt(np.mean((model.predict_parameters(X)["loc"] - np.sin(X.x)) ** 2)) < 0.04


def test_terms_go_in_a_search():
    grid = {"loc_features": [["x"], [Smooth("x")]]}
    search = GridSearchCV(HeteroscedasticMLERegressor(), grid, cv=2).fit(*wave(0))
    assert search.best_params_ == {"loc_features": [Smooth("x")]}


def test_auto_finds_the_curve_and_the_pair_and_drops_the_rest():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.uniform(-2, 2, (1500, 5)), columns=list("abcde"))
    truth = np.sin(2 * X.a) + X.b * X.c
    model = HeteroscedasticMLERegressor(terms="auto").fit(X, generator.normal(truth, 0.3))
    found = {term.label for term in model.terms_ if term.effective_df > 4}
    assert found == {"Smooth(a)", "Pair(b, c)"}
    assert model.score(X, truth) > 0.995
    assert "Pair(b, c)" in str(model.summary())


def test_copies_of_a_column_do_not_spend_the_pairs_on_one_interaction():
    generator = np.random.default_rng(0)
    a, b, c, d = generator.uniform(-2, 2, (4, 3000))
    copies = {f"a{k}": generator.normal(a, 0.01) for k in range(4)}
    copies |= {f"b{k}": generator.normal(b, 0.01) for k in range(4)}
    X = pd.DataFrame({**copies, "c": c, "d": d})
    y = generator.normal(a * b + 0.4 * c * d, 0.3)
    model = HeteroscedasticMLERegressor(terms="auto").fit(X, y)
    assert "Pair(c, d)" in {term.label for term in model.terms_}


@pytest.mark.filterwarnings("ignore")
def test_auto_passes_scikit_learns_checks():
    results = check_estimator(HeteroscedasticMLERegressor(terms="auto"), on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_what_terms_cannot_take_is_refused():
    x = np.arange(6000.0)[:, None] // 2
    with pytest.raises(ValueError, match="2,005 coefficients, and the limit is 2,000"):
        additive(Smooth(0, by=1, n_basis=402)).fit(np.c_[x, x % 5], x[:, 0])
    with pytest.raises(TypeError, match="sparse"):
        additive(Smooth(0)).fit(sparse.csr_array(x), x[:, 0])
    with pytest.raises(ValueError, match="'g' holds levels"):
        additive(Smooth("g")).fit(*wave(0))


def grouped(seed=0, groups=100):
    generator = np.random.default_rng(seed)
    group = np.arange(10 * groups) // 10
    return (
        pd.DataFrame({"t": group % 2, "g": group}),
        stats.norm.ppf((group + 0.5) / groups),
        generator,
    )


@pytest.mark.parametrize("covariance", ["HC3", "cluster"])
def test_robust_errors_keep_the_groups_variance(covariance):
    X, effect, generator = grouped()
    y, groups = generator.normal(effect, 0.3), X.g if covariance == "cluster" else None
    model = additive("t", Random("g")).fit(X, y)
    robust = model.summary(X, y, covariance=covariance, groups=groups).columns["std_error"][1]
    assert robust == pytest.approx(model.summary().columns["std_error"][1], rel=0.05)


@pytest.mark.parametrize("family", ["gamma", "weibull", "negative_binomial", "lognormal"])
def test_a_new_group_is_covered_on_a_log_link(family):
    X, effect, generator = grouped()
    y = np.ceil(50 * np.exp(effect) * generator.gamma(20, 1 / 20, len(X)))
    features = {FAMILIES[family].parameters[0]: [Random("g")]}
    model = DistributionalMLERegressor(family, features=features).fit(X, y)
    both = model.predict_interval([{"g": -1, "t": 0}, {"g": 3, "t": 1}])
    assert_allclose([np.mean(y < both[0, 0]), np.mean(y > both[0, 1])], 0.05, atol=0.025)
    assert_allclose(both[1:], model.predict_interval([{"g": 3, "t": 1}]), 1e-5)


def test_group_labels_are_only_labels():
    X, effect, generator = grouped()
    y = generator.normal(effect, np.exp(X.g / 50))
    model = HeteroscedasticMLERegressor(loc_features=["t", Random("g")]).fit(X, y)
    assert_allclose(*model.predict_interval([{"t": 0, "g": -1}, {"t": 0, "g": 1000}]))
    with pytest.raises(ValueError, match=r"'g'.*category"):
        model.fit(X.assign(g=X.g + 2**60), y)


def test_normal_smooths_take_few_passes_over_many_rows(monkeypatch):
    generator = np.random.default_rng(0)
    X = generator.uniform(size=(20_000, 6))
    y = generator.normal(np.sin(6 * X).sum(axis=1))
    passes, evaluate = [], Likelihood.evaluate
    monkeypatch.setattr(
        Likelihood, "evaluate", lambda *given, **more: passes.append(1) or evaluate(*given, **more)
    )
    DistributionalMLERegressor(features={"loc": [*map(Smooth, range(6))]}).fit(X, y)
    assert len(passes) <= 6
