"""Dask input gives the in-memory answer, on any scheduler."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray
from dask.callbacks import Callback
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

CLUSTER = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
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
    with LocalCluster(**CLUSTER) as cluster, Client(cluster) as client:
        X, y = dask.persist(X, y)
        assert_same_fit(HeteroscedasticMLERegressor().fit(X, y), expected)
        victims = list(client.run(os.getpid).values())[:1]

        def kill_a_worker():
            if victims:
                os.kill(victims.pop(), 9)

        model = HeteroscedasticMLERegressor().set_callbacks(Watcher(kill_a_worker)).fit(X, y)
    assert not victims
    assert_same_fit(model, expected)


COLUMNS = ["a", "b"]
REORDERINGS = {
    "merge": lambda lazy, y: lazy.drop(columns="y").merge(y, on="key"),
    "sort": lambda lazy, y: lazy.sort_values("tie"),
    "shuffle": lambda lazy, y: lazy.shuffle("tie"),
    "set_index": lambda lazy, y: lazy.set_index("tie"),
    "merge and sort": lambda lazy, y: lazy.drop(columns="y").merge(y, on="key").sort_values("tie"),
    "merge and set_index": lambda lazy, y: (
        lazy.drop(columns="y").merge(y, on="key").set_index("tie")
    ),
}
HOLDERS = {
    "frames": lambda table: (table[COLUMNS], table.y, table.weight),
    "arrays": lambda table: (table[COLUMNS].values, table.y.values, table.weight.values),
    "both": lambda table: (table[COLUMNS], table.y.to_dask_array(lengths=True), table.weight),
}


def reordered(step):
    """Return a frame in memory, and a Dask frame of the same rows in another order."""
    X, y, _ = simulate("normal", 4000)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(X, columns=COLUMNS).assign(
        y=y, weight=np.exp(y / 3), key=np.arange(len(y)), tie=random.integers(0, 50, len(y))
    )
    targets = frame[["key", "y"]].sample(frac=1, ignore_index=True, random_state=0)
    return frame, REORDERINGS[step](dd.from_pandas(frame, 4), dd.from_pandas(targets, 4))


def assert_rows_stay_paired(step, holder):
    frame, table = reordered(step)
    given, lazy = HOLDERS[holder](table), GaussianMLERegressor()
    rows = frame[COLUMNS].to_numpy(), frame.y, frame.weight
    expected = GaussianMLERegressor().fit(*rows)
    try:
        lazy.fit(*given)
    except ValueError as error:  # Dask may have cut each array's sort at other places
        assert "persist()" in str(error) and holder != "frames" and step not in ("merge", "shuffle")
        lazy.fit(*(given := HOLDERS[holder](table.persist())))
    assert_same_fit(lazy, expected)
    assert_allclose(lazy.score(*given), expected.score(*rows))


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("step", REORDERINGS)
def test_rows_stay_paired_after_a_shuffle(step, holder):
    assert_rows_stay_paired(step, holder)


@pytest.mark.parametrize("step", ["merge", "sort"])
def test_rows_stay_paired_after_a_shuffle_in_memory(step):
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        assert_rows_stay_paired(step, "frames")
        assert_predictions_follow_their_rows(step)


def test_rows_stay_paired_when_a_step_orders_them_at_random():
    frame, _ = reordered("sort")
    table = dd.from_pandas(frame, 4).map_partitions(lambda part: part.sample(frac=1), meta=frame)
    expected = HeteroscedasticMLERegressor().fit(frame[COLUMNS], frame.y)
    assert_same_fit(HeteroscedasticMLERegressor().fit(table[COLUMNS], table.y), expected)


def assert_predictions_follow_their_rows(step):
    frame, table = reordered(step)
    model, X = HeteroscedasticMLERegressor().fit(frame[COLUMNS], frame.y), table[COLUMNS]
    result = table.assign(
        centre=model.predict(X),
        upper=model.predict_interval(X)[1],
        scale=model.predict_parameters(X)["scale"],
    ).compute()
    assert_allclose(result.centre, model.predict(result[COLUMNS]))
    assert_allclose(result.upper, model.predict_interval(result[COLUMNS])[:, 1])
    assert_allclose(result.scale, model.predict_parameters(result[COLUMNS])["scale"])
    predicted, rows = dask.compute(model.predict(X), X)
    assert_allclose(predicted, model.predict(rows))


@pytest.mark.parametrize("step", REORDERINGS)
def test_predictions_follow_their_rows_through_a_shuffle(step):
    assert_predictions_follow_their_rows(step)


def test_a_cluster_keeps_shuffled_rows_together():
    with LocalCluster(**CLUSTER) as cluster, Client(cluster):
        for step, holder in [("merge", "frames"), ("sort", "arrays"), ("set_index", "both")]:
            assert_rows_stay_paired(step, holder)
        assert_predictions_follow_their_rows("merge")


def test_only_the_columns_in_use_are_read(tmp_path):
    frame, _ = reordered("sort")
    frame.to_parquet(tmp_path / "rows.parquet")
    table, seen = dd.read_parquet(tmp_path / "rows.parquet"), set()

    def note(key, result, *state):
        seen.update(getattr(result, "columns", []))

    with Callback(posttask=note):
        GaussianMLERegressor().fit(table[COLUMNS], table.y)
    assert set(COLUMNS) <= seen <= {*COLUMNS, "y"}


@pytest.mark.parametrize("model", [GaussianMLERegressor(), HeteroscedasticMLERegressor()])
def test_lazy_predictions_outlive_a_refit(model):
    X, y, _ = simulate("normal", 200)

    def predictions(X):
        scale = model.predict_parameters(X)["scale"]
        return *model.predict(X, return_std=True), model.predict_quantile(X, 0.2), scale

    model = clone(model).fit(X, y)
    expected, lazy = predictions(X), predictions(da.from_array(X, 50))
    model.fit(X, -3 * y)
    assert_allclose(dask.compute(*lazy), expected)


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("target", ["one", "two", "far", "constant"])
def test_score_is_that_in_memory(target, weight):
    X, y, _ = simulate("normal", 600)
    y = {"one": y, "two": np.c_[y, y**2], "far": y + 1e8, "constant": 0 * y + 0.5}[target]
    model = GaussianMLERegressor().fit(X, (y.T + X[:, 0]).T)
    lazy = da.from_array(X, (100, 2)), da.from_array(y, 170)
    assert_allclose(model.score(*lazy, weight), model.score(X, y, weight), 1e-6)


def test_float32_chunks_are_censored_at_their_limit():
    X, y, _ = simulate("normal", 600)
    y, model = y.clip(0.1), DistributionalMLERegressor(censoring=(0.1, None))
    lazy = clone(model).fit(da.from_array(X, 200), da.from_array(y.astype("f4"), 170))
    assert_allclose(lazy.log_likelihood_, model.fit(X, y).log_likelihood_, 1e-6)


def test_an_xarray_is_lazy_only_if_it_wraps_dask():
    X, y, _ = simulate("normal", 600)
    expected, held = HeteroscedasticMLERegressor().fit(X, y), xarray.DataArray(X)
    model = HeteroscedasticMLERegressor().fit(held, xarray.DataArray(y))
    assert_allclose(model.predict_dist(held).std(), expected.predict_dist(X).std())
    assert_same_fit(model.fit(held.chunk(200), xarray.DataArray(y).chunk(170)), expected)
    assert_allclose(model.predict(held.chunk(200)).compute(), expected.predict(X), 1e-6)
