"""Dask input gives the in-memory answer, on any scheduler."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_selector

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.families import FAMILIES

from .estimators.test_scikit_learn import Watcher
from .zoo import estimator, simulate

WEIGHT = np.r_[np.zeros(100), np.random.default_rng(0).uniform(0.5, 2, 500)]


def assert_same_fit(ours, expected, tolerance=1e-6):
    assert_allclose(ours.log_likelihood_, expected.log_likelihood_, 1e-9)
    for column in ("estimate", "std_error"):
        assert_allclose(
            ours.summary().columns[column], expected.summary().columns[column], tolerance, 1e-8
        )


@pytest.mark.parametrize("name", ["gaussian", *FAMILIES])
def test_empty_and_mismatched_chunks_with_weights(name):
    X, y, _ = simulate(name.replace("gaussian", "normal", name == "gaussian"), 600, 3)
    X[:, 1] = X[:, 1] > 0
    model = GaussianMLERegressor() if name == "gaussian" else estimator(name)
    lazy = (
        da.from_array(X, ((0, 100, 250, 0, 250), 2)),
        da.from_array(y, 170),
        da.from_array(WEIGHT),
    )
    with dask.config.set(scheduler="sync"):
        assert_same_fit(clone(model).fit(*lazy), model.fit(X, y, WEIGHT))


def test_unknown_chunk_sizes_dependent_columns_and_several_targets():
    X, y, _ = simulate("normal", 600)
    X, y = np.c_[X, X[:, 0], X[:, 1] + 1e-9 * X[:, 0] ** 2], np.c_[y, y**2]
    kept = X[:, 0] > -0.5
    lazy = da.from_array(X, 200)[da.from_array(kept, 200)]
    model, expected = (
        GaussianMLERegressor().fit(lazy, y[kept]),
        GaussianMLERegressor().fit(X[kept], y[kept]),
    )
    assert model.rank_ == expected.rank_ == 3
    assert_allclose(model.predict(lazy).compute(), expected.predict(X[kept]), atol=1e-5)


def test_frames_keep_their_names_and_predictions_are_lazy():
    X, y, _ = simulate("poisson", 600)
    frame = pd.DataFrame({"a": X[:, 0], "b": pd.array(X[:, 1] > 0, "Int64"), "time": 2.0, "y": y})
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[lazy.a > -0.5], frame[frame.a > -0.5]
    model, names = DistributionalMLERegressor("poisson", exposure="time"), ["a", "b", "time"]
    expected = clone(model).fit(frame[names], frame.y)
    assert_same_fit(model.fit(lazy[names], lazy.y), expected)
    with dask.config.set(scheduler=pytest.fail):
        mean, deviation = model.predict(lazy[names], return_std=True)
        interval, parameters = (
            model.predict_interval(lazy[names]),
            model.predict_parameters(lazy[names]),
        )
    assert_allclose(dask.compute(mean, deviation), expected.predict(frame[names], return_std=True))
    assert_allclose(interval.compute(), expected.predict_interval(frame[names]))
    assert_allclose(parameters["mean"].compute(), mean.compute())
    robust = [
        m.summary(d[names], d.y, covariance="HC3") for m, d in ((model, lazy), (expected, frame))
    ]
    assert_allclose(*(table.columns["std_error"] for table in robust))
    chosen = HeteroscedasticMLERegressor(scale_features=make_column_selector("a"))
    assert (chosen.fit(lazy[names], lazy.y).scale_coef_ != 0).tolist() == [True, False, False]
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[names[::-1]])
    with pytest.raises(TypeError, match="predict_interval"):
        model.predict_dist(lazy[names])


@pytest.mark.parametrize("name", ["normal", "poisson", "binomial"])
def test_many_chunks_sorted_by_y_give_the_same_fit(name):
    X, y, _ = simulate(name, 60_000, 3)
    X, y = X[np.argsort(y)], np.sort(y)
    lazy = da.from_array(X, (5000, 3)), da.from_array(y, 5000)
    assert_same_fit(
        estimator(name, method="ml").fit(*lazy), estimator(name, method="ml").fit(X, y), 1e-5
    )


def test_bad_chunks_are_named():
    X, y, _ = simulate("normal", 600)
    with pytest.raises(ValueError, match="600 rows, but y has 599"):
        GaussianMLERegressor().fit(da.from_array(X, 200), da.from_array(y[1:]))
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*'x1'"):
        GaussianMLERegressor().fit(da.from_array(X, 200), y)


def test_a_cluster_gives_the_same_fit_even_if_a_worker_dies():
    generator = da.random.default_rng(0)
    X = generator.normal(size=(8000, 3), chunks=(1000, 3))
    y = X[:, 0] + da.exp(0.3 * X[:, 1]) * generator.normal(size=8000, chunks=1000)
    expected = HeteroscedasticMLERegressor().fit(*dask.compute(X, y))
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        X, y = dask.persist(X, y)
        assert_same_fit(HeteroscedasticMLERegressor().fit(X, y), expected)
        victims = list(client.run(os.getpid).values())[:1]

        def kill_a_worker():
            if victims:
                os.kill(victims.pop(), 9)

        model = HeteroscedasticMLERegressor().set_callbacks(Watcher(kill_a_worker)).fit(X, y)
    assert not victims
    assert_same_fit(model, expected)
