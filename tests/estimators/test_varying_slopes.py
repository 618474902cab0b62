"""A slope that is a curve in another column."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.inference import anova, estimate, marginal_effects
from sklearn_mle.plot import EffectDisplay
from sklearn_mle.terms import Smooth

from ..reference import DATA, cases

VARYING, GRID = Smooth("x", slope="z"), np.linspace(0.1, 0.9, 9)


def fit(terms, X, y):
    return DistributionalMLERegressor(features={"loc": terms}).fit(X, y)


def slopes(model, **columns):
    frame = pd.DataFrame(columns | {"z": 0.0})[model.feature_names_in_]
    low, high = model.predict(frame), model.predict(frame.assign(z=1.0))
    return high - low


def truth(x):
    return 2 + np.sin(6 * x)


@pytest.fixture
def rows():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.uniform(size=600), "z": generator.normal(1, 1, 600)})
    return X, 1 + X.z * truth(X.x) + generator.normal(0, 0.2, 600)


@pytest.mark.parametrize("case", cases("models", lambda c: c["name"] == "varying_coef_gamsim3"))
def test_the_curve_is_mgcvs(case):
    table = pd.read_csv(DATA / "models" / f"{case['name']}.csv")
    model = fit([VARYING], pd.DataFrame({"x": table.x2, "z": table.x1}), table.y)
    distances = (slopes(model, x=case["x2"]) - case["slope"]) / case["slope_se"]
    assert np.abs(distances).max() < 0.5


@pytest.mark.parametrize("unit", [1e-9, -3.0, 1e9])
def test_the_units_of_the_multiplier_change_nothing(rows, unit):
    X, y = rows
    other = X.assign(z=X.z * unit)
    expected = fit([VARYING], X, y).predict_interval(X)
    assert_allclose(fit([VARYING], other, y).predict_interval(other), expected, atol=1e-6)


@pytest.mark.parametrize("beside", ["z", "x", Smooth("z"), Smooth("x")])
def test_other_terms_leave_one_constant_slope(rows, beside):
    model = fit([beside, VARYING], *rows)
    assert_allclose(slopes(model, x=GRID), truth(GRID), atol=0.1)
    has_constant = any("constant" in name for name in model.coef_names_)
    assert has_constant == (beside not in ("z", Smooth("z")))


def test_each_level_has_its_own_slope_curve(rows):
    X, y = rows
    X = X.assign(g=np.tile(["a", "b"], 300))
    model = fit([Smooth("x", by="g", slope="z")], X, y + (X.g == "b") * X.z * (1 + X.x))
    assert_allclose(slopes(model, x=GRID, g="a"), truth(GRID), atol=0.15)
    assert_allclose(slopes(model, x=GRID, g="b"), truth(GRID) + 1 + GRID, atol=0.15)


def test_a_missing_x_has_a_slope_of_its_own(rows):
    X, y = rows
    gap = X.index < 100
    model = fit([VARYING], X.assign(x=X.x.mask(gap)), y.mask(gap, 1 + 5 * X.z))
    assert_allclose(slopes(model, x=[np.nan, 0.5]), [5, truth(0.5)], atol=0.1)


def test_inference_sees_the_term(rows):
    X, y = rows
    model = fit([VARYING], X, y)
    assert "Smooth(x, slope=z)" in str(model.summary())
    assert anova(model).to_frame().p_value.item() < 1e-10
    effects = marginal_effects(model, X).to_frame().set_index("term")
    assert effects.estimate["z"] == pytest.approx(truth(X.x).mean(), abs=0.03)
    assert_allclose(estimate(model, X[:3]).to_frame().estimate, model.predict(X[:3]))


def test_the_effect_is_drawn_over_both_columns(rows):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    (effect,) = EffectDisplay.from_estimator(fit([VARYING], *rows), rows[0]).effects
    pyplot.close("all")
    (x, z), values = effect.grids, effect.values
    assert_allclose((values[:, -1] - values[:, 0]) / np.ptp(z), truth(x), atol=0.15)


def test_labels_and_measurements_are_sent_to_the_right_argument(rows):
    X, y = rows
    with pytest.raises(ValueError, match=r"Smooth\(x, slope=z\)"):
        fit([Smooth("x", by="z")], X, y)
    with pytest.raises(ValueError, match="Smooth's by"):
        fit([VARYING], X.assign(z=np.tile(["a", "b"], 300)), y)


def test_a_smooth_stored_without_a_slope_is_the_same_term(rows):
    old = Smooth("x")
    del old.slope
    old = pickle.loads(pickle.dumps(old))
    assert old == Smooth("x")
    assert fit([old], *rows).terms_[0].label == "Smooth(x)"
