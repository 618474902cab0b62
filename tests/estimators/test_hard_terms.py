"""Terms on columns that strain them, and the sizes past which they are refused."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import (
    DataWarning,
    DistributionalMLERegressor,
    HeteroscedasticMLERegressor,
    NoMaximumWarning,
    predict_total,
)
from sklearn_mle.families import Hurdle
from sklearn_mle.terms import Interaction, Smooth

pytestmark = pytest.mark.filterwarnings("error::sklearn_mle.DataWarning")


def of_terms(*terms):
    return DistributionalMLERegressor(features={"loc": list(terms)})


@pytest.mark.parametrize("far", [[50], [999], [1e8], [-9999] * 9, [-1e6, 1e5, 1e12]], ids=str)
def test_far_values_leave_the_rest_of_a_curve_alone(far):
    generator = np.random.default_rng(0)
    x = generator.uniform(0, 10, (400, 1))
    y = generator.normal(np.cos(x[:, 0]), 0.2)
    model = of_terms(Smooth(0)).fit(np.r_[np.c_[far], x[len(far) :]], y)
    assert np.std(model.predict(x) - np.cos(x[:, 0])) < 0.06  # 0.035 is expected with none


def test_a_line_stays_one_across_a_vast_gap():
    generator = np.random.default_rng(0)
    x = np.append(generator.uniform(0, 10, 200), 1e5)[:, None]
    model = of_terms(Smooth(0)).fit(x, generator.normal(2 * x[:, 0]))
    assert_allclose(model.predict([[5], [5e4]]), [10, 1e5], 0.02)


def test_curves_by_a_measurement_are_refused_or_queried():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"t": generator.random(400), "dose": generator.uniform(0, 12, 400)})
    model, y = of_terms(Smooth("t", by="dose", n_basis=3)), generator.normal(size=400)
    with pytest.raises(ValueError, match="'dose' its own curve"):
        model.fit(X, y)
    with pytest.warns(DataWarning, match="'dose' its own curve"):
        model.fit(X.round({"dose": 0}), y)


def test_an_exposure_that_is_named_for_the_zeros_is_used():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"years": generator.choice([0.1, 1.0], 4000)})
    y = generator.poisson(X.years)
    model = DistributionalMLERegressor(
        Hurdle("poisson"), exposure="years", features={"zero_prob": ["years"]}, method="ml"
    ).fit(X, y)
    zeros = model.predict_parameters(pd.DataFrame({"years": [0.1, 1.0]}))["zero_prob"]
    assert_allclose(zeros, pd.Series(y == 0).groupby(X.years).mean(), 1e-4)


@pytest.mark.parametrize("family", ["gamma", "lognormal", "poisson", Hurdle("gamma")])
def test_a_log_link_warns_far_above_every_y(family):
    generator = np.random.default_rng(0)
    x = generator.lognormal(0, 1, (300, 1))
    y = 1 + generator.poisson(5 * x[:, 0] ** 0.7)
    y[::3] *= isinstance(family, str)
    model = DistributionalMLERegressor(family).fit(x, y)
    model.predict(x)
    total = partial(predict_total, model)
    for call in (model.predict, model.predict_interval, model.predict_dist, total):
        with pytest.warns(DataWarning, match="1 of these predictions are far above"):
            call([[1], [8 * x.max()]])


def test_a_large_exposure_explains_a_large_prediction():
    generator = np.random.default_rng(0)
    X = generator.uniform(1, 2, (300, 2))
    y = generator.poisson(X[:, 1] * np.exp(X[:, 0]))
    model = DistributionalMLERegressor("poisson", exposure=1).fit(X, y)
    assert_allclose(model.predict([[1.5, 1e6]]), 1e6 * np.exp(1.5), 0.1)
    with pytest.warns(DataWarning, match="far above"):
        model.predict([[12, 1]])


@pytest.mark.parametrize(
    ("term", "cure"),
    [
        (Interaction("a", "b"), "put that in Random"),
        (Smooth("x", n_basis=10**6), "smaller n_basis"),
        (Smooth("x", period=1, n_basis=10**6), "smaller n_basis"),
        (Smooth("x", "z", n_basis=1000), "smaller n_basis"),
        (Smooth("x", by="a"), "merge the levels"),
    ],
    ids=str,
)
def test_a_huge_term_is_refused_with_a_way_out(term, cure):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(3000, size=(9000, 4)), columns=["a", "b", "x", "z"])
    with pytest.raises(ValueError, match=cure):
        of_terms(term).fit(X.astype({"a": "category", "b": "category"}), generator.random(9000))


@pytest.mark.parametrize("levels", [3, 120])
def test_a_wide_lasso_takes_a_category(levels):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(300, 2100))).add_prefix("x")
    X = X.assign(c=pd.Categorical(np.arange(300) % levels))
    model = HeteroscedasticMLERegressor(alpha="auto", l1_ratio=1, scale_features=[])
    model.fit(X, generator.normal(X.x7, 0.3))
    assert model.coef_[7] == pytest.approx(1, abs=0.15)


def test_an_exact_fit_of_automatic_terms_has_a_summary():
    X = np.random.default_rng(0).normal(size=(37, 6))
    with pytest.warns(NoMaximumWarning):
        model = HeteroscedasticMLERegressor(terms="auto").fit(X, X[:, 0] + X[:, 1])
    assert set(model.summary().by_column.columns["column"][:2]) == {"x0", "x1"}
