"""Memory, width and threads."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.data import threads

from .zoo import simulate


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "model",
    [
        GaussianMLERegressor(n_jobs=2),
        HeteroscedasticMLERegressor(n_jobs=2),
        DistributionalMLERegressor("logistic", method="ml", n_jobs=2),
    ],
)
def test_a_memory_map_is_never_copied(model, tmp_path):
    X, y, _ = simulate("normal", 1_000_000, 20)
    np.save(tmp_path / "X.npy", X + 100)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: model.fit(mapped, y).predict(mapped)) < X.nbytes / 4
    assert_allclose(model.coef_[[0, -1]], [0.4, -0.2], atol=0.01)


def one_hot(rows, levels):
    generator = np.random.default_rng(0)
    codes = generator.integers(0, levels, (rows, 2)) + np.array([0, levels])
    X = sparse.csr_array((np.ones(2 * rows), codes.ravel(), np.arange(0, 2 * rows + 1, 2)))
    return X, generator.poisson(np.exp(1.5 + X @ generator.normal(0, 0.2, 2 * levels))).astype(
        float
    )


@pytest.mark.parametrize("model", [GaussianMLERegressor(), DistributionalMLERegressor("poisson")])
def test_wide_sparse_data_forms_no_square_matrix(model):
    X, y = one_hot(60_000, 3000)
    assert peak_bytes(lambda: model.fit(X, y)) < 8 * 6000**2 / 10
    # At either maximum, each category's fitted total is its observed one.
    assert_allclose(X.T @ model.predict(X), X.T @ y, 1e-8)
    assert "withheld" in repr(model.summary())
    with pytest.raises(ValueError, match="2,000 columns"):
        model.predict_interval(X)


def test_wide_data_can_have_a_modelled_scale_a_timestamp_and_a_narrow_selection():
    X, y = one_hot(60_000, 1100)
    x = np.random.default_rng(1).normal(size=len(y))
    X, y = sparse.hstack([X, 1.7e9 + 1e3 * x[:, None]]).tocsr(), np.log1p(y) + x
    wide = HeteroscedasticMLERegressor(scale_features=[-1], method="ml").fit(X, y)
    assert_allclose(wide.coef_[-1], 1e-3, 0.01)
    narrow = HeteroscedasticMLERegressor(loc_features=[0, -1], scale_features=[-1]).fit(X, y)
    expected = HeteroscedasticMLERegressor(scale_features=[-1]).fit(X[:, [0, -1]].toarray(), y)
    assert_allclose(
        narrow.predict_interval(X[:5]), expected.predict_interval(X[:5, [0, -1]].toarray()), 1e-6
    )
    with pytest.raises(ValueError, match="method='ml'"):
        HeteroscedasticMLERegressor().fit(X, y)


@pytest.mark.parametrize("model", [GaussianMLERegressor(), HeteroscedasticMLERegressor()])
def test_a_fit_too_large_for_memory_is_refused_at_once(model):
    X = np.broadcast_to(np.nan, (200_000, 100_000))
    with pytest.raises(ValueError, match=r"limit is 10,000.*sparse"):
        model.fit(X, np.zeros(len(X)))


def test_the_number_of_threads_changes_no_digit():
    X, y, _ = simulate("normal", 150_000, 4)
    one, three = (HeteroscedasticMLERegressor(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.scale_coef_, three.scale_coef_)


def test_concurrent_fits_share_the_threads_and_restore_the_limits():
    X, y, _ = simulate("normal", 100_000, 4)

    def share():
        with threads.single_threaded_blas() as count:
            return count

    with threadpool_limits(4, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        fits = list(pool.map(lambda _: HeteroscedasticMLERegressor().fit(X, y).coef_, range(6)))
        assert threadpool_info() == before
        with threads.single_threaded_blas() as alone:
            assert (alone, pool.submit(share).result()) == (4, 2)
    with threadpool_limits(1):
        assert share() == 1
    assert_array_equal(fits, [fits[0]] * 6)


OVERLAPPING_HOLDS = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import ThreadpoolController, threadpool_limits
from sklearn_mle.data.threads import single_threaded_blas

def limits():
    return {each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()}

def on(pool, function, *arguments):
    return pool.submit(function, *arguments).result()

with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
    before, holds = limits(), {first: single_threaded_blas(), second: single_threaded_blas()}
    for pool, hold in holds.items():
        on(pool, hold.__enter__)
    on(first, holds[first].__exit__, None, None, None)
    assert on(second, limits) == {1}
    on(second, holds[second].__exit__, None, None, None)
    assert limits() == on(first, limits) == on(second, limits) == before
    with threadpool_limits(3):
        assert limits() == {3}
"""


def test_the_limit_is_restored_when_the_first_holder_is_not_the_last():
    # In a new process, since threadpoolctl remembers which thread has set a limit.
    subprocess.run([sys.executable, "-c", OVERLAPPING_HOLDS], check=True)
