"""What the data cannot tell gets no answer, and what they can tell gets the usual one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor
from sklearn_mle.inference.fitted import coded_rows, linearised
from sklearn_mle.inference.uncertainty import Options, Uncertainty
from sklearn_mle.terms import Interaction, Random, Smooth

CELLS = pd.DataFrame({"a": list("ppqqrr"), "b": list("uvuvuv"), "x": 0.5, "g": 0})


def without_cell(place):
    generator = np.random.default_rng(place)
    X = CELLS.drop(place).sample(150, replace=True, random_state=0)
    X = X.assign(x=generator.normal(size=150), g=generator.integers(0, 8, 150))
    return X, generator.poisson(3 + X["g"] % 3 + 2 * (X["a"] == "q"))


def of_rows(model, X):
    found = Uncertainty.of(model, Options())
    rows = linearised(found.model, coded_rows(found.inner, X))
    return found.combinations(rows.jacobian_times(0, np.eye(len(found.model.mode))).T)


@pytest.mark.parametrize("place", [0, 1, 5])
@pytest.mark.parametrize(
    "family, extra", [("normal", "x"), ("poisson", Smooth("x")), ("normal", Random("g"))]
)
def test_only_the_empty_cell_is_not_estimable(place, family, extra):
    first = "loc" if family == "normal" else "mean"
    features = {first: ["a", "b", Interaction("a", "b"), extra]}
    model = DistributionalMLERegressor(family, features=features).fit(*without_cell(place))
    found = of_rows(model, CELLS)
    assert_array_equal(found.estimable, CELLS.index != place)
    assert_array_equal(np.isnan(found.std_error), CELLS.index == place)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("unit, dtype", [(1e-9, float), (1, np.float32), (1e9, float)])
def test_redundant_columns_leave_the_training_rows_estimable(intercept, unit, dtype):
    generator = np.random.default_rng(0)
    x, z, y = generator.normal(size=(3, 40))
    X = np.c_[x, z + 100, unit * (x + 3 * z + 300), np.full(40, 0.1), np.zeros(40)].astype(dtype)
    model = GaussianMLERegressor(fit_intercept=intercept).fit(X, unit * y)
    plain = GaussianMLERegressor().fit(X[:, :2], unit * y)
    assert_allclose(of_rows(model, X)[:3], of_rows(plain, X[:, :2])[:3], 1e-3, 1e-4 * unit)
    assert not of_rows(model, X[0] + np.diag([1, 1, unit, 0, 1])[[0, 1, 2, 4]]).estimable.any()
