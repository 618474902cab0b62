"""Parameters that are held at known values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.base import clone

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.families import FAMILIES
from sklearn_mle.inference import anova, likelihood_ratio_test, profile_interval
from sklearn_mle.terms import Fixed, Random, Smooth

from ..reference import DATA, cases

METHODS = pytest.mark.parametrize("method", ["marginal", "reml", "ml"])


@pytest.fixture
def rows():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(200, 2))
    return X, 1 + X @ [1, -0.5] + generator.normal(0, 2, 200)


def design(X):
    return np.column_stack([np.ones(len(X)), X])


def maximum(log_density, count):
    found = optimize.minimize(lambda b: -log_density(b).sum(), np.zeros(count), tol=1e-9)
    return found.x, -found.fun


@pytest.mark.parametrize("case", cases("models", lambda c: c["name"] == "meta_bcg"))
def test_a_meta_analysis_is_that_of_r(case):
    table = pd.read_csv(DATA / "models" / f"{case['name']}.csv")
    model = DistributionalMLERegressor(
        features={"loc": [Random("Study")], "scale": Fixed(1)}, precision="precision"
    ).fit(table[["Study"]].assign(precision=1 / table.vi), table.yi)
    pooled = model.summary().to_frame().iloc[0]
    expected = case["coef"]["(Intercept)"], case["se"]["(Intercept)"], case["tau2"] ** 0.5
    assert_allclose([pooled.estimate, pooled.std_error, model.terms_[0].std], expected, 0.005)


@METHODS
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_known_sigma_gives_z_inference(rows, method, unit):
    X, y, sigma = rows[0][:12], rows[1][:12] * unit, 3 * unit
    model = HeteroscedasticMLERegressor(scale_features=Fixed(sigma), method=method).fit(X, y)
    A = design(X)
    coefficients, covariance = np.linalg.lstsq(A, y)[0], sigma**2 * np.linalg.inv(A.T @ A)
    table, errors = model.summary().to_frame(), np.sqrt(covariance.diagonal())
    assert_allclose(table.estimate, coefficients)
    assert_allclose(table.std_error, errors)
    assert_allclose(table.p_value, 2 * stats.norm.sf(np.abs(coefficients / errors)))
    assert_allclose(anova(model).to_frame().p_value, table.p_value[1:])
    assert model.aic_ == pytest.approx(6 - 2 * stats.norm.logpdf(y, A @ coefficients, sigma).sum())
    spread = np.sqrt(sigma**2 + np.vecdot(A @ covariance, A))
    assert_allclose(model.predict_interval(X).T, stats.norm.interval(0.9, A @ coefficients, spread))
    assert "scale is fixed at" in str(model.summary())


@METHODS
@pytest.mark.parametrize("links", [None, {"scale": "identity"}])
@pytest.mark.parametrize(("centre", "unit"), [(0, 1e-9), (0, 1), (0, 1e9), (1e6, 1)])
def test_a_known_mean_costs_the_scale_no_df(rows, method, links, centre, unit):
    y = centre + unit * rows[1]
    model = DistributionalMLERegressor(features={"loc": Fixed(centre)}, method=method, links=links)
    parameters = model.fit(None, y).predict_parameters(None)
    assert parameters["loc"] == centre
    assert_allclose(parameters["scale"], np.sqrt(np.mean((y - centre) ** 2)), 1e-5)
    assert model.effective_df_ == pytest.approx(1)
    assert model.marginal_log_likelihood_ == pytest.approx(model.log_likelihood_)


def test_with_everything_known_the_distribution_is_the_given_one(rows):
    X, y = rows
    model = HeteroscedasticMLERegressor(loc_features=Fixed(1), scale_features=[Fixed(2)]).fit(X, y)
    assert model.aic_ == pytest.approx(-2 * stats.norm.logpdf(y, 1, 2).sum())
    assert_allclose(model.predict_interval(X[:1])[0], stats.norm.interval(0.9, 1, 2))
    assert model.summary().to_frame().empty


@METHODS
def test_a_t_with_one_df_is_the_cauchy(rows, method):
    y = stats.cauchy.rvs(1, 2, 200, random_state=0)
    features = {"scale": Fixed(2), "df": Fixed(1)}
    model = DistributionalMLERegressor("student_t", features=features, method=method)
    best, value = maximum(lambda b: stats.cauchy.logpdf(y, design(rows[0]) @ b, 2), 3)
    assert_allclose(model.fit(rows[0], y).coef_, best[1:], atol=1e-4)
    assert model.log_likelihood_ == pytest.approx(value)


@METHODS
@pytest.mark.parametrize("family", ["normal", "laplace"])
def test_censoring_keeps_the_scale(rows, method, family):
    X, y = rows[0], np.maximum(rows[1], 0)
    known = {"normal": stats.norm, "laplace": stats.laplace}[family]
    model = DistributionalMLERegressor(
        family, features={"scale": Fixed(2)}, censoring=(0, None), method=method
    ).fit(X, y)
    at_fit = known(model.predict(X), 2)
    value = np.where(y > 0, at_fit.logpdf(y), at_fit.logcdf(0)).sum()

    def log_density(b):
        return np.where(y > 0, known.logpdf(y, design(X) @ b, 2), known.logcdf(0, design(X) @ b, 2))

    assert model.log_likelihood_ == pytest.approx(value)
    assert value > maximum(log_density, 3)[1] - 1e-3
    assert model.effective_df_ == pytest.approx(3)
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize(
    "family", ["gamma", "weibull", "lognormal", "negative_binomial", "student_t", "laplace"]
)
def test_holding_any_parameter_at_its_estimate_moves_no_other(family):
    y = 1 + np.random.default_rng(0).negative_binomial(2, 0.2, 300)
    free = DistributionalMLERegressor(family, method="ml").fit(None, y)
    estimates = free.predict_parameters(None)
    for name in FAMILIES[family].parameters:
        held = clone(free).set_params(features={name: Fixed(estimates[name][0])}).fit(None, y)
        assert held.log_likelihood_ == pytest.approx(free.log_likelihood_, abs=1e-3)
        assert held.effective_df_ == pytest.approx(free.effective_df_ - 1)
        assert np.isfinite(held.predict_interval(None)).all()


def test_ratios_profiles_and_sandwiches_take_sigma_as_known(rows):
    X, y = rows
    full = HeteroscedasticMLERegressor(scale_features=Fixed(2), method="ml").fit(X, y)
    small = clone(full).set_params(loc_features=[0]).fit(X, y)
    wald = full.summary().to_frame().iloc[2]
    assert likelihood_ratio_test(small, full).p_value == pytest.approx(wald.p_value)
    assert_allclose(tuple(profile_interval(full, X, y, "x1"))[:2], [wald.lower, wald.upper], 1e-3)
    influences = np.linalg.pinv(design(X)) * (y - full.predict(X))
    robust = full.summary(X, y, covariance="HC1").to_frame().std_error
    assert_allclose(robust, np.linalg.norm(influences, axis=1) * np.sqrt(200 / 197))


@METHODS
def test_a_stream_ends_at_the_fit_to_all_rows(rows, method):
    X, y = rows
    whole = HeteroscedasticMLERegressor(scale_features=Fixed(2), method=method).fit(X, y)
    stream = clone(whole)
    for batch in np.split(np.arange(200), 10):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(X[batch], y[batch])))
    assert_allclose(stream.predict_interval(X), whole.predict_interval(X))
    assert stream.aic_ == pytest.approx(whole.aic_)
    assert stream.model_.notes == whole.model_.notes


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": (16,), "n_networks": 2, "random_state": 0},
        {"terms": "auto"},
        {"loc_features": [Smooth(0), 1]},
    ],
)
def test_flexible_means_keep_the_scale(rows, options):
    X = rows[0]
    y = 2 * np.abs(X[:, 0]) + np.random.default_rng(1).normal(0, 0.3, 200)
    model = HeteroscedasticMLERegressor(scale_features=Fixed(0.5), **options).fit(X, y)
    assert model.score(X, y) > 0.85
    assert_allclose(model.predict_parameters(X)["scale"], 0.5)


@pytest.mark.parametrize(
    "options",
    [{"hidden_layer_sizes": (8,), "random_state": 0}, {"terms": "auto"}, {"l1_ratio": 1.0}, {}],
)
def test_flexible_scales_keep_the_mean(rows, options):
    X = rows[0]
    y = np.random.default_rng(1).normal(3, np.exp(X[:, 0]))
    model = HeteroscedasticMLERegressor(loc_features=Fixed(3), **options).fit(X, y)
    assert_allclose(model.predict(X), 3)
    assert np.corrcoef(np.log(model.predict_dist(X).std()), X[:, 0])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": {"scale": Fixed(0)}}, "not a valid 'scale'"),
        ({"features": {"scale": Fixed(-1)}, "links": {"scale": "identity"}}, "not a valid"),
        ({"features": {"scale": [Fixed(1), 0]}}, "no other columns"),
        ({"features": {"sigma": Fixed(1)}}, "keyed by the parameters"),
        ({"features": {"scale": Fixed(1)}, "family": "auto"}, "takes no Fixed"),
        ({"features": {"loc": Fixed(1)}, "offset": 0}, "no offset"),
        ({"features": {"loc": Fixed(1)}, "fit_intercept": False}, "fit_intercept=True"),
    ],
)
def test_what_cannot_be_honoured_is_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        DistributionalMLERegressor(**options).fit(*rows)


@pytest.mark.parametrize("value", [np.nan, np.inf, "1", None, [1, 2], True])
def test_the_value_is_one_finite_number(value):
    with pytest.raises(ValueError, match="one finite number"):
        Fixed(value)
