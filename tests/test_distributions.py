"""Predictive distributions, as they come out of models and wrappers."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor, predict_dist
from sklearn_mle.distributions import Mixture, Recorded
from sklearn_mle.families import FAMILIES, Normal, Poisson
from sklearn_mle.metrics import log_likelihood_scorer, make_coverage_scorer, neg_crps_scorer

from .zoo import estimator, family_of, simulate

STANDARD = Mixture(Normal(), np.zeros((2, 1, 1)))
OPEN = (-np.inf, np.inf)


@pytest.mark.parametrize("name", ["normal", "gamma", "poisson", "student_t"])
def test_slices_shapes_and_draws(name):
    X, y, _ = simulate(name, 200)
    whole = estimator(name).fit(X, y).predict_dist(X)
    for rows in (slice(3, 9), [4, 2], y > 2, -1):
        assert_allclose(whole[rows].cdf(y[rows]), np.atleast_1d(whole.cdf(y)[rows]))
    assert (len(whole[5:5]), whole.rvs().shape, whole.cdf(1).shape) == (0, (200,), (200,))
    draws = whole[:2].rvs(20_000, random_state=0)
    assert_allclose(draws.mean(axis=1), whole[:2].mean(), atol=0.06)
    assert_allclose(draws.std(axis=1), whole[:2].std(), 0.05)
    assert_array_equal(draws, whole[:2].rvs(20_000, random_state=0))


def test_many_rows_match_few():
    X, y, _ = simulate("gamma", 70_000)
    model = estimator("gamma").fit(X[:100], y[:100])
    assert_allclose(model.predict_interval(X)[-5:], model.predict_interval(X[-5:]))


@pytest.mark.parametrize("name", ["logistic", "sinh_arcsinh"])
def test_a_mixture_has_the_variance_of_the_coefficients(name):
    X, y, _ = simulate(name, 300)
    model = estimator(name, method="ml").fit(X, y)
    distribution, errors = (
        model.predict_dist([[0, 0]]),
        model.summary().to_frame().query("term == 'intercept'"),
    )
    spreads = [
        np.sqrt(np.cov(eta[:, 0], aweights=distribution.weights, ddof=0))
        for eta in distribution.eta
    ]
    assert_allclose(spreads, errors.std_error)


def test_the_crps_of_a_normal_mixture_matches_integration():
    mixture = Mixture(Normal(), [np.array([[-1.0], [0.5], [3]]), np.array([[0.0], [-1], [0.4]])])
    below = integrate.quad(lambda x: mixture.cdf(x)[0] ** 2, -20, 0.7)[0]
    above = integrate.quad(lambda x: mixture.sf(x)[0] ** 2, 0.7, 20)[0]
    assert_allclose(mixture.crps(0.7), below + above)


def test_the_crps_of_large_counts_approaches_the_normals():
    counts = Mixture(Poisson(), [np.full((1, 1), np.log(1e8))])
    assert_allclose(counts.crps(1e8 + 5e3), 1e4 * STANDARD.crps(0.5), 1e-3)


def test_truncation_matches_scipy():
    ours, truth = Recorded(STANDARD, OPEN, (-0.5, 2.0)), stats.truncnorm(-0.5, 2)
    y = np.array([[-1, 0.3, 1.9, 3]])
    assert_allclose(ours.logpdf(y), truth.logpdf(y))
    assert_allclose(ours.cdf(y), truth.cdf(y))
    assert_allclose(ours.ppf([0, 0.3, 1])[0], truth.ppf([0, 0.3, 1]))
    assert_allclose([ours.mean()[0], ours.var()[0]], truth.stats(), 1e-6)


def test_censoring_puts_masses_at_the_limits():
    ours = Recorded(STANDARD, (0.0, np.inf), OPEN)
    assert_allclose(ours.logpdf([[-3, 0, 1]])[0], [np.log(0.5), np.log(0.5), stats.norm.logpdf(1)])
    assert_allclose(ours.interval(0.9)[0], [0, stats.norm.ppf(0.95)])
    assert_allclose(ours.mean(), stats.norm.pdf(0), 1e-6)
    assert_allclose(ours.crps(-2), integrate.quad(lambda x: stats.norm.sf(x) ** 2, 0, 9)[0], 1e-6)


def test_censored_and_truncated_fits_recover_the_underlying_value():
    X, y, _ = simulate("normal", 6000, second=0)
    kept, bounds = y > 0.8, np.c_[np.floor(y), np.where(y > 2, np.inf, np.ceil(y))]
    for options, features, target in [
        ({"censoring": (0.5, 1.5)}, X, np.clip(y, 0.5, 1.5)),
        ({"truncation": (0.8, None)}, X[kept], y[kept]),
        ({"censoring": "interval"}, X, np.minimum(bounds, [2, np.inf])),
    ]:
        model = DistributionalMLERegressor(**options).fit(features, target)
        assert_allclose([model.intercept_, *model.coef_], [1, 0.4, -0.2], atol=0.07)
        assert_allclose(np.mean(np.abs(model.predict_dist(X).cdf(y) - 0.5) < 0.45), 0.9, atol=0.02)
        score = log_likelihood_scorer(model, features, target)
        assert_allclose(score, model.log_likelihood_ / len(target), 2e-3)


def test_a_log_target_comes_back_in_the_users_units_through_any_nesting():
    X, y, _ = simulate("lognormal", 80)
    logged = TransformedTargetRegressor(GaussianMLERegressor(), func=np.log, inverse_func=np.exp)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), "passthrough", logged), {}, scoring=log_likelihood_scorer
    )
    ours = predict_dist(FrozenEstimator(search.fit(X, y)), X)
    inner = GaussianMLERegressor().fit(X, np.log(y)).predict_dist(X)
    assert_allclose(ours.interval(), np.exp(inner.interval()))
    assert_allclose(ours.cdf(y), inner.cdf(np.log(y)))
    assert_allclose(ours.logpdf(y), inner.logpdf(np.log(y)) - np.log(y), 1e-8)
    assert (ours.cdf(-1) == 0).all() and (ours.logpdf(0) == -np.inf).all()
    for call in (ours.mean, ours.std, lambda: neg_crps_scorer(search, X, y)):
        with pytest.raises(ValueError, match="nonlinear target transform"):
            call()


@pytest.mark.parametrize(
    "options",
    [{"transformer": StandardScaler()}, {"func": np.negative, "inverse_func": np.negative}],
)
def test_a_linear_transform_changes_nothing(options):
    X, y, _ = simulate("normal", 50)
    ours = predict_dist(TransformedTargetRegressor(GaussianMLERegressor(), **options).fit(X, y), X)
    expected = GaussianMLERegressor().fit(X, y).predict_dist(X)
    for method in ("mean", "std", "interval"):
        assert_allclose(getattr(ours, method)(), getattr(expected, method)())
    for method in ("logpdf", "cdf", "crps"):
        assert_allclose(getattr(ours, method)(y), getattr(expected, method)(y))


@pytest.mark.parametrize(
    "options",
    [{"func": np.sqrt, "inverse_func": np.square}, {"transformer": PowerTransformer("box-cox")}],
)
def test_quantiles_stop_at_the_edge_of_a_transforms_range(options):
    X, _, _ = simulate("normal", 50)
    y = np.random.default_rng(0).gamma(0.4, size=50)
    model = TransformedTargetRegressor(GaussianMLERegressor(), **options).fit(X, y)
    quantiles = predict_dist(model, X).ppf([1e-9, 1e-6, 0.5, 0.9])
    assert (np.diff(quantiles) >= -1e-9).all()
    assert_allclose(quantiles[:, 0], 0, atol=1e-9)


def test_scorers_censor_y_through_a_target_transform():
    X, y, _ = simulate("normal", 300)
    model = DistributionalMLERegressor(censoring=(1, None))
    doubled = TransformedTargetRegressor(model, func=lambda y: 2 * y, inverse_func=lambda y: y / 2)
    plain = DistributionalMLERegressor(censoring=(0.5, None)).fit(X, y)
    for scorer in (make_coverage_scorer(), neg_crps_scorer, log_likelihood_scorer):
        assert_allclose(scorer(doubled.fit(X, y), X, y), scorer(plain, X, y), 1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_extreme_quantiles_are_the_ends_of_the_support(name):
    X, y, _ = simulate(name, 100)
    assert (
        tuple(estimator(name).fit(X, y).predict_quantile(X, [0, 1])[0]) == family_of(name).support
    )


def test_a_transform_with_jumps_has_no_density():
    X, y, _ = simulate("poisson", 100)
    model = TransformedTargetRegressor(
        GaussianMLERegressor(), transformer=QuantileTransformer(n_quantiles=50)
    )
    with pytest.raises(ValueError, match="no density"):
        log_likelihood_scorer(model.fit(X, y), X, y)


@pytest.mark.parametrize("name", ["logistic", "gamma", "weibull", "poisson", "negative_binomial"])
def test_an_uncertain_mean_gives_one_hump_and_not_a_row_of_spikes(name):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(30, 1))
    model = DistributionalMLERegressor(name).fit(X, generator.normal(1e4, 150, 30).round())
    far = model.predict_dist([[40]])
    density = far.logpdf(np.linspace(*far.interval(0.99)[0], 200).round()[None])[0]
    assert np.count_nonzero(np.diff(np.sign(np.diff(density)))) == 1
    spread = (
        40 * model.summary().columns["std_error"][1] * (1 if name == "logistic" else far.mean())
    )
    assert_allclose(far.std(), spread, 0.1)


def test_other_estimators_are_named():
    X, y, _ = simulate("normal", 20)
    with pytest.raises(TypeError, match="LinearRegression has no predictive distribution"):
        predict_dist(LinearRegression().fit(X, y), X)


@pytest.mark.parametrize("limits", [(9, np.inf), (40, 41), (-np.inf, -45), (5, 6)])
def test_quantiles_of_a_far_truncated_tail(limits):
    q, rows = [0, 0.05, 0.5, 0.9999, 1], Mixture(Normal(), [np.array([[0.0, 4]]), np.zeros((1, 1))])
    expected = [stats.truncnorm(*np.subtract(limits, loc), loc).ppf(q) for loc in (0, 4)]
    assert_allclose(Recorded(rows, OPEN, limits).ppf(q), expected, 1e-8)


def test_quantiles_of_far_truncated_counts():
    ours = Recorded(Mixture(Poisson(), [np.full((1, 1), np.log(50))]), OPEN, (129.5, np.inf))
    mass, q = stats.poisson.pmf(np.arange(130, 200), 50), [0.1, 0.7, 0.99]
    assert_array_equal(ours.ppf(q)[0], 130 + np.searchsorted(mass.cumsum() / mass.sum(), q))


def test_a_decreasing_transform_keeps_a_mass_in_the_cdf():
    X, y, _ = simulate("poisson", 100)
    options = {"func": np.negative, "inverse_func": np.negative}
    ours = predict_dist(TransformedTargetRegressor(estimator("poisson"), **options).fit(X, -y), X)
    assert_allclose(ours.cdf(-y), estimator("poisson").fit(X, y).predict_dist(X).sf(y - 1))


def test_transformed_bounds_are_refused_by_name():
    X, y, _ = simulate("gamma", 100)
    model = DistributionalMLERegressor(censoring="interval")
    logged = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    with pytest.raises(ValueError, match="transform the bounds yourself"):
        predict_dist(logged.fit(X, np.c_[y, y + 1]), X)


def test_one_job_starts_no_threads(monkeypatch):
    X, y, _ = simulate("gamma", 70_000)
    model = estimator("gamma", n_jobs=1).fit(X[:5000], y[:5000])
    monkeypatch.setattr(threading.Thread, "start", lambda self: pytest.fail("started a thread"))
    assert np.isfinite(model.predict_interval(X)).all()
    assert np.isfinite(model.predict_dist(X)[1:].cdf(1)).all()


@pytest.mark.parametrize(("name", "eta"), [("student_t", [0, 0, 1.4]), ("beta", [0.5, 2.1])])
def test_quantiles_that_scipy_cannot_invert_are_searched(name, eta):
    ours = Mixture(FAMILIES[name](), np.array(eta, float)[:, None, None])
    assert_allclose(ours.cdf(ours.ppf(1e-280)), 1e-280, 1e-6)


def test_truncated_quantiles_keep_their_digits_at_both_ends():
    ours = Recorded(STANDARD, OPEN, (3.0, np.inf))
    assert_allclose(ours.sf(ours.ppf(1 - 2.0**-45)), 2.0**-45, 1e-6)
    counts = Recorded(Mixture(Poisson(), np.zeros((1, 1, 1))), OPEN, (30.5, np.inf))
    assert (ours.ppf(0), counts.ppf(0)) == (3, 31)


@pytest.mark.parametrize("name", FAMILIES)
def test_far_out_the_tails_are_zero_and_one(name):
    X, y, _ = simulate(name, 100)
    ours, far = estimator(name).fit(X, y).predict_dist(X[:1]), [[1e9, 1e12, 1e30]]
    assert_allclose([ours.sf(far), 1 - ours.cdf(far)], 0, atol=1e-14)


def test_extended_precision_columns_are_read_as_float64():
    X, y, _ = simulate("binomial", 100)
    model = estimator("binomial", links={"mean": "probit"}).fit(X, y)
    assert_allclose(model.predict(X.astype(np.longdouble)), model.predict(X), strict=True)


@pytest.mark.parametrize("method", ["logpdf", "cdf", "sf", "crps", "covers", "ppf"])
def test_masked_values_are_refused(method):
    X, y, _ = simulate("normal", 50)
    call = getattr(estimator("normal").fit(X, y).predict_dist(X[:3]), method)
    values = [0.2, 0.5, 0.7]
    assert_allclose(call(np.ma.array(values, mask=False)), call(values))
    with pytest.raises(ValueError, match="masked"):
        call(np.ma.array(values, mask=[False, True, False]))
