"""GaussianMLERegressor against LinearRegression and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression

from sklearn_mle import GaussianMLERegressor
from sklearn_mle.data.rows import Rows
from sklearn_mle.families import Normal
from sklearn_mle.fitting.likelihood import Likelihood
from sklearn_mle.fitting.newton import Penalty, minimise
from sklearn_mle.linalg.affine import Affine
from sklearn_mle.stopping import Stopping
from sklearn_mle.terms.columns import Columns
from sklearn_mle.terms.predictor import LinearPredictor


def data(rows=60, columns=4, targets=()):
    generator = np.random.default_rng(0)
    X = generator.normal(2, 1, (rows, columns)) * generator.uniform(0.5, 3, columns)
    y = X @ generator.normal(size=(columns, *targets)) + generator.normal(3, 1, (rows, *targets))
    return X, y, generator.uniform(0.2, 2, rows)


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("positive", [False, True])
def test_attributes_and_shapes_are_linear_regressions(targets, weighted, intercept, positive):
    X, y, weight = data(targets=targets)
    weight = weight if weighted else None
    ours, theirs = (
        kind(fit_intercept=intercept, positive=positive).fit(X, y, weight)
        for kind in (GaussianMLERegressor, LinearRegression)
    )
    for name in ["coef_", "intercept_", *["rank_", "singular_"] * (not positive)]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9, 1e-11, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), 1e-9, 1e-11, strict=True)
    assert_allclose(ours.scale_**2, np.average((y - ours.predict(X)) ** 2, 0, weight))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", ["dependent", "wide", "very wide"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_undetermined_coefficients_have_least_norm_in_the_users_units(intercept, shape, container):
    X, y, _ = data(30, {"dependent": 4, "wide": 70, "very wide": 2500}[shape])
    X = np.c_[X, 10 * X[:, 0] - X[:, 1], np.full(30, 2.0), np.eye(3)[np.arange(30) % 3]]
    ours = GaussianMLERegressor(fit_intercept=intercept).fit(container(X), y)
    theirs = LinearRegression(fit_intercept=intercept).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, 1e-8, 1e-10)
    assert ours.rank_ == theirs.rank_


@pytest.mark.parametrize("weight", [np.arange(6), np.arange(6) * 1e3, np.arange(6) / 7])
def test_singular_values_are_those_of_the_weights_as_given(weight):
    X, y, _ = data(6, 9)
    ours, theirs = (kind().fit(X, y, weight) for kind in (GaussianMLERegressor, LinearRegression))
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-10, strict=True)


def test_float32_stays_float32():
    X, y, _ = data()
    model = GaussianMLERegressor().fit(X.astype(np.float32), y.astype(np.float32))
    assert model.coef_.dtype == model.predict(X.astype(np.float32)).dtype == np.float32
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, 1e-5)


@pytest.mark.parametrize("rows", [12, 70_000])
@pytest.mark.parametrize("scale", [None, 1e-3, 1e4])
def test_errors_and_intervals_match_statsmodels(rows, scale):
    X, y, weight = data(rows)
    weight = np.ones(rows) if scale is None else weight * (np.arange(rows) % 6 > 0)
    model = GaussianMLERegressor().fit(X, y, scale and weight * scale)
    kept = weight > 0
    fit = sm.WLS(y[kept], sm.add_constant(X[kept]), weight[kept] / weight[kept].mean()).fit()
    table = model.summary().to_frame()
    assert_allclose(table.std_error, fit.bse, 1e-8)
    assert_allclose(table.p_value, fit.pvalues, 1e-7, 1e-200)
    assert_allclose(table[["lower", "upper"]], fit.conf_int(), 1e-8)
    expected = fit.get_prediction(sm.add_constant(X[:9]), weights=1).conf_int(obs=True, alpha=0.1)
    assert_allclose(model.predict_interval(X[:9]), expected, 1e-8)
    fit = sm.WLS(y[kept], sm.add_constant(X[kept]), weight[kept]).fit()
    expected = [fit.llf, fit.aic + 2, fit.bic + np.log(kept.sum())]
    assert_allclose([model.log_likelihood_, model.aic_, model.bic_], expected)


def test_newton_from_zeros_reaches_the_same_fit():
    X, y, _ = data()
    predictor = LinearPredictor(
        (Columns(0, np.arange(4), np.zeros(4)), Columns(1, np.arange(0), np.zeros(0)))
    )
    likelihood = Likelihood(Normal(), predictor, Rows(X, y, None, 0.0), Affine(np.eye(6)))
    result = minimise(likelihood, Penalty(np.zeros(6)), np.zeros(6), Stopping(1e-10, 100))
    model = GaussianMLERegressor().fit(X, y)
    expected = [model.intercept_, *model.coef_, np.log(model.scale_)]
    assert_allclose(result.point.coefficients, expected, 1e-8)


def test_several_targets_are_refused_where_one_is_needed():
    X, y, _ = data(targets=(2,))
    model = GaussianMLERegressor().fit(X, y)
    assert model.log_likelihood_.shape == model.aic_.shape == (2,)
    for call in (model.summary, lambda: model.predict_interval(X)):
        with pytest.raises(ValueError, match="single target"):
            call()


def test_tol_is_a_cutoff_on_standardised_columns():
    X, y, _ = data()
    X[:, 3] = 1e6 * (X[:, 0] + 1e-5 * X[:, 3])
    assert [GaussianMLERegressor(tol=tol).fit(X, y).rank_ for tol in (None, 1e-3)] == [4, 3]
