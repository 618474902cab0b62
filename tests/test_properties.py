"""Changes to the data that must not change the fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from sklearn_mle import CurveMLERegressor, GaussianMLERegressor, HeteroscedasticMLERegressor

from .zoo import estimator, line, simulate

MODELS = {
    "gaussian": ("normal", GaussianMLERegressor()),
    "heteroscedastic": ("normal", HeteroscedasticMLERegressor()),
    "penalised": ("normal", HeteroscedasticMLERegressor(alpha="auto")),
    "gamma": ("gamma", estimator("gamma")),
    "logistic": ("logistic", estimator("logistic", method="ml")),
    "curve": ("normal", CurveMLERegressor(line)),
}
every_model = pytest.mark.parametrize(("name", "model"), MODELS.values(), ids=MODELS)
quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
seeds, shapes = st.integers(0, 2**30), st.tuples(st.integers(60, 300), st.integers(1, 5))


def intervals(model, X, y, weight=None, at=None):
    return clone(model).fit(X, y, weight).predict_interval(X if at is None else at)


@every_model
@quick
@given(seeds, shapes, st.integers(-9, 9), st.integers(-9, 9), st.floats(-1e4, 1e4))
def test_units(name, model, seed, shape, x_power, y_power, shift):
    X, y, _ = simulate(name, *shape, seed)
    moved = intervals(model, (X + shift) * 10.0**x_power, y * 10.0**y_power) / 10.0**y_power
    assert_allclose(moved, intervals(model, X, y), 1e-5, 1e-5)


@every_model
@quick
@given(seeds, shapes)
def test_row_order(name, model, seed, shape):
    X, y, _ = simulate(name, *shape, seed)
    order = np.random.default_rng(seed).permutation(len(y))
    assert_allclose(intervals(model, X[order], y[order], at=X), intervals(model, X, y), 1e-7, 1e-7)


@every_model
@quick
@given(seeds, shapes)
def test_weights_against_repeats(name, model, seed, shape):
    X, y, _ = simulate(name, *shape, seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    repeated = intervals(model, X.repeat(counts, 0), y.repeat(counts), at=X)
    assert_allclose(intervals(model, X, y, counts), repeated, 1e-6, 1e-6)


@pytest.mark.parametrize(("name", "model"), list(MODELS.values())[:-1], ids=list(MODELS)[:-1])
@quick
@given(seeds, st.integers(1, 5), st.floats(0.05, 1))
def test_dense_against_sparse(name, model, seed, columns, density):
    X, y, _ = simulate(name, 600, columns, seed)
    X *= np.random.default_rng(seed).random(X.shape) < density
    assert_allclose(intervals(model, sparse.csr_array(X), y), intervals(model, X, y), 1e-7, 1e-7)
