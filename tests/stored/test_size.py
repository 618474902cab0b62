"""Large models are stored small, and come back exactly."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_mle import HeteroscedasticMLERegressor
from sklearn_mle.persistence.matrices import pack, unpack
from sklearn_mle.posterior import rounding


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_is_packed_without_loss(order, dtype):
    matrix = np.tril(np.random.default_rng(0).normal(size=(9, 12)).astype(dtype))
    matrix[6:, 1], matrix[4, 2], matrix[8, 3] = 0, 0, np.inf
    matrix = np.array(matrix, np.float64, order=order)
    unpacked = unpack(**pack(matrix, {}))
    assert_array_equal(unpacked, matrix, strict=True)
    assert unpacked.strides == matrix.strides


@pytest.mark.parametrize("unit", [1.0, 1e-60])
def test_an_automatic_model_stores_one_triangle_and_loses_nothing_that_shows(unit, monkeypatch):
    generator = np.random.default_rng(0)
    codes = generator.integers(80, size=(1500, 5))
    X = pd.DataFrame(codes).add_prefix("factor ").astype("category")
    y = unit * (np.sin(codes).sum(axis=1) + generator.normal(size=1500))
    model = HeteroscedasticMLERegressor(terms="auto", scale_features=[]).fit(X, y)
    stored, intervals = pickle.dumps(model), model.predict_interval(X)
    assert_array_equal(pickle.loads(stored).predict_interval(X), intervals)
    triangle = len(model.model_.mode) ** 2 / 2 * (4 if unit == 1 else 8)
    assert len(stored) < 1.3 * triangle
    monkeypatch.setattr(rounding, "_FEWEST_VALUES", np.inf)
    assert_allclose(model.fit(X, y).predict_interval(X), intervals, atol=1e-6 * unit)
