"""What the data cannot tell gets no answer, and what they can tell gets the usual one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor
from sklearn_mle.inference import anova, estimate, marginal_effects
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


def test_every_question_withholds_what_needs_the_empty_cell():
    X, y = without_cell(0)
    features = {"mean": ["a", "b", "x", Interaction("a", "b")]}
    model = DistributionalMLERegressor("poisson", features=features).fit(X, y)
    for quantity in ("mean", lambda d: d.ppf(0.9)):
        table = estimate(model, CELLS, quantity)
        assert_array_equal(np.isnan(table.to_frame()).all(axis=1), CELLS.index == 0)
        assert "cannot tell" in table.notes[0]
    differences = estimate(model, CELLS, lambda d: np.diff(d.mean())).columns["lower"]
    assert_array_equal(np.isnan(differences), np.arange(5) == 0)
    within = estimate(
        model, CELLS.iloc[[0, 0]].assign(x=[0, 1]), lambda d: np.diff(np.log(d.mean()))
    )
    assert_allclose(
        within.columns["estimate"], model.summary().to_frame().set_index("term").estimate["x"]
    )
    effects = marginal_effects(model, X, features=["b", "x"]).columns["estimate"]
    assert_array_equal(np.isnan(effects), [True, False])
    assert anova(model, type=2).to_frame().set_index("term").df[["a", "b", "a:b"]].tolist() == [
        2,
        1,
        1,
    ]
    assert anova(model, type=3).to_frame().set_index("term").df[["a", "b", "a:b"]].tolist() == [
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("n_sites", [6, 1200])
def test_a_treatment_that_is_confounded_with_the_sites_has_no_effect_of_its_own(n_sites):
    site = np.arange(3 * n_sites) % n_sites
    X = pd.DataFrame({"treated": site % 2, "site": pd.Categorical(site)})
    model = DistributionalMLERegressor().fit(X, np.random.default_rng(0).normal(site % 2))
    assert np.isnan(marginal_effects(model, X, features=["treated"]).columns["lower"]).all()
    assert_allclose(estimate(model, X[:4]).columns["std_error"], 3**-0.5, 0.3)
