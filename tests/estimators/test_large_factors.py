"""Factors with too many levels for a dense curvature."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    NoMaximumWarning,
)
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.posterior.covariance import LargeFactor
from sklearn_mle.terms import Random, Smooth, expander


def panel(rows, levels, seed=0):
    generator = np.random.default_rng(seed)
    codes = generator.permutation(np.arange(rows) % levels)
    X = pd.DataFrame({"x": generator.normal(size=rows), "g": pd.Categorical(codes)})
    X["h"], X["outer"] = generator.integers(0, 30, rows), codes // 2
    eta = X["x"].to_numpy() / 2 + generator.normal(0, 0.5, levels)[codes]
    return X, eta + generator.normal(0, 0.3, levels)[X["outer"]], generator


CASES = {
    "crossed": ("normal", {"loc": ["x", Random("g"), Random("h")]}),
    "nested": ("normal", {"loc": [Smooth("x"), Random("g"), Random("outer")]}),
    "slopes": ("normal", {"loc": ["x", Random("g"), Random("g", slope="x")]}),
    "spread": ("normal", {"loc": ["x", Random("g")], "scale": ["x", Random("g")]}),
    "counts": ("poisson", {"mean": ["x", Random("g")]}),
}


@pytest.mark.parametrize("case", CASES)
def test_elimination_gives_the_dense_fit(case, monkeypatch):
    X, eta, generator = panel(2400, 220)
    slopes, spreads = generator.normal(0, 0.3, (2, 220))[:, X["g"].cat.codes]
    y = generator.normal(eta + slopes * X["x"], np.exp(spreads))
    y = generator.poisson(np.exp(eta)) if case == "counts" else y
    model = DistributionalMLERegressor(CASES[case][0], features=CASES[case][1], method="ml")
    weight, new = generator.uniform(0.5, 2, len(y)), X[:50].assign(h=99)
    weight = None if case == "counts" else weight
    dense = pickle.loads(pickle.dumps(model.fit(X, y, weight)))
    monkeypatch.setattr(expander, "MOST_DENSE_LEVELS", 200)
    sparse = pickle.loads(pickle.dumps(model.fit(X, y, weight)))
    assert not isinstance(dense.model_.covariance, LargeFactor)
    assert isinstance(sparse.model_.covariance, LargeFactor)
    assert_allclose(sparse.effective_df_, dense.effective_df_, 5e-3)
    assert_allclose(sparse.predict(new), dense.predict(new), atol=5e-3)
    assert_allclose(sparse.predict_dist(new).std(), dense.predict_dist(new).std(), 5e-3)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_plain_factor_gives_the_within_estimator(ordered):
    X, eta, generator = panel(9000, 3000)
    X = X[["g", "x"]].sort_values("g") if ordered else X[["g", "x"]]
    y = pd.Series(generator.normal(eta[X.index]), X.index)
    model = GaussianMLERegressor().fit(X, y)
    x, z = (v - v.groupby(X["g"], observed=True).transform("mean") for v in (X["x"], y))
    within = sm.OLS(z, x).fit()
    scale = np.sqrt(within.ssr / (9000 - 3001))
    table = model.summary().to_frame().set_index("term")
    assert_allclose(model.coef_[list(model.coef_names_).index("x")], within.params["x"], 1e-6)
    assert_allclose(table.loc["x", "std_error"], scale / np.linalg.norm(x), 1e-6)
    assert_allclose(y - model.predict(X), within.resid, atol=1e-4)
    deviation = scale * np.sqrt(1 + 1 / 3 + x**2 / (x @ x))
    assert_allclose(np.ptp(model.predict_interval(X), axis=1), 2 * 1.64511 * deviation, 1e-4)
    assert model.rank_ == 3000
    with pytest.warns(UserWarning, match="not seen at fit"):
        mean, std = model.predict(pd.DataFrame({"g": [-5], "x": [X["x"].mean()]}), True)
    assert_allclose(mean, y.mean(), atol=1e-4)
    assert_allclose(
        std, np.hypot(scale, np.std(y - within.resid - within.params["x"] * X["x"])), 0.01
    )


def test_intervals_cover_in_memory_that_ignores_the_levels():
    X, eta, generator = panel(60_000, 20_000)
    y, new = generator.normal(eta, np.exp(X["x"] / 4), (2, len(eta)))
    model = HeteroscedasticMLERegressor(loc_features=["x", Random("g")], scale_features=["x"])
    tracemalloc.start()
    covered = model.fit(X, y).predict_dist(X).covers(new).mean()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.89 < covered < 0.91 and peak < 150e6  # dummies would take 10 GB
    assert_allclose(model.terms_[1].std, np.hypot(0.5, 0.3), 0.03)
    assert -1.7 < log_likelihood_scorer(model, X, new) < -1.4


def test_a_wrong_mean_is_protected_beside_a_large_factor():
    X, eta, generator = panel(8000, 800)
    y = generator.normal(eta + np.exp(X["x"]), np.exp(X["x"] / 2))
    loc = ["x", Random("g")]
    model, constant = (
        HeteroscedasticMLERegressor(loc_features=loc, scale_features=scale).fit(X, y)
        for scale in (["x"], [])
    )
    assert model.score(X, y) > constant.score(X, y) - 0.01


def test_a_level_of_zeros_is_named():
    X, eta, generator = panel(6300, 2100)
    y = (1 + generator.poisson(np.exp(eta))) * (X["g"] != 7)
    with pytest.warns(NoMaximumWarning, match=r"'g\[7\]'"):
        DistributionalMLERegressor("poisson").fit(X[["x", "g"]], y)


def test_two_large_crossed_factors_are_refused():
    X, eta, generator = panel(40_000, 8000)
    X["h"] = generator.integers(0, 7000, len(X))
    with pytest.raises(ValueError, match="Beside its largest factor"):
        DistributionalMLERegressor(features={"loc": [Random("g"), Random("h")]}).fit(X, eta)


def test_many_levels_of_zeros_leave_no_maximum():
    X, eta, generator = panel(10_000, 2500)
    with pytest.warns(NoMaximumWarning, match=r"'g\["):
        model = DistributionalMLERegressor("poisson").fit(
            X[["x", "g"]], generator.poisson(np.exp(eta - 0.4))
        )
    assert model.outcome_ == "unbounded"


def test_a_column_that_is_constant_within_levels_is_aliased():
    X, eta, generator = panel(10_000, 2500)
    X = X[["x", "g"]].assign(size=generator.normal(size=2500)[X["g"].cat.codes])
    model = GaussianMLERegressor().fit(X, generator.normal(eta))
    errors = model.summary().to_frame().set_index("term")["std_error"]
    assert np.isnan(errors["size"]) and errors["x"] < 0.02
    with pytest.warns(UserWarning, match="not seen at fit"):
        assert np.ptp(model.predict_interval(pd.DataFrame({"x": [0], "g": [-1], "size": [2]}))) < 5
