"""Likelihoods stay accurate where probabilities underflow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import Family, Gamma, NegativeBinomial, Normal, Poisson, StudentT, Tweedie
from sklearn_mle.families.observed import OPEN, Observed

STANDARD = [np.float64(0), np.float64(0)]


def test_a_value_censored_40_sigma_out_keeps_its_probability_and_gradient():
    value, scores, _ = Observed(Normal(), (-np.inf, 40), OPEN).derivatives(
        np.array([41.0]), STANDARD
    )
    hazard = np.exp(stats.norm.logpdf(40) - stats.norm.logsf(40))
    assert_allclose(value, -804.608442, 1e-9)
    assert_allclose(scores, [[hazard], [40 * hazard]], 1e-6)


@pytest.mark.parametrize("bounds", [(30, 31), (-31, -30)])
def test_an_interval_from_30_to_31_sigma(bounds):
    value, scores, _ = Observed(Normal(), "interval", OPEN).derivatives(
        np.array([bounds], float), STANDARD
    )
    assert_allclose(value, stats.norm.logsf(30), 1e-12)
    assert_allclose(scores[0], np.sign(bounds[0]) * 30.03326, 1e-6)


def test_gamma_and_poisson_tails_past_underflow():
    # The gamma with shape 2 has the survival function (1 + x) exp(-x).
    eta = [np.log(2), -np.log(2)]
    assert_allclose(Gamma().tail(5000.0, eta, upper=True, log=True), np.log(5001) - 5000, 1e-12)
    assert_allclose(Gamma().tail(1e-200, eta, log=True), 2 * np.log(1e-200) - np.log(2), 1e-10)
    expected = special.logsumexp(stats.poisson.logpmf(np.arange(501, 900), 1))
    assert_allclose(Poisson().tail(500.0, [0.0], upper=True, log=True), expected, 1e-12)


def test_tweedie_is_finite_at_zero_and_a_million():
    y = np.array([0, 1e6])
    assert np.isfinite(Tweedie().log_density(y, STANDARD)).all()
    # At its mean, the saddlepoint density is exact to about one part in the expected count.
    saddlepoint = -0.5 * np.log(2 * np.pi * 1e6**1.5)
    assert_allclose(Tweedie().log_density(y[1:], [np.log(1e6), 0.0]), saddlepoint, atol=1e-3)


@pytest.mark.parametrize("power", [1.05, 1.3, 1.7, 1.95])
@pytest.mark.parametrize("log_dispersion", [-6.0, -2.0, 1.5])
def test_tweedie_matches_its_definition_for_any_power(power, log_dispersion):
    family, eta, dispersion = Tweedie(power), [0.0, log_dispersion], np.exp(log_dispersion)
    y, counts = (
        np.exp(np.array([-1.5, -0.2, 0.1, 1]) * dispersion**0.5),
        np.arange(1, 12_000)[:, None],
    )
    rate, shape = 1 / (dispersion * (2 - power)), (2 - power) / (power - 1)
    mass, total = (
        stats.poisson.pmf(counts, rate),
        stats.gamma(counts * shape, 0, 1 / (rate * shape)),
    )
    assert_allclose(family.log_density(y, eta), np.log((mass * total.pdf(y)).sum(0)), 1e-8, 1e-8)
    assert_allclose(family.tail(y, eta, upper=True), (mass * total.sf(y)).sum(0), 1e-8)


def test_families_reach_their_limits_without_cancellation():
    y = np.arange(20.0)
    assert_allclose(
        NegativeBinomial().log_density(y, [1.5, -30.0]), stats.poisson.logpmf(y, np.exp(1.5)), 1e-10
    )
    assert_allclose(StudentT().log_density(y, [0.0, 0.0, 35.0]), stats.norm.logpdf(y), 1e-10)


def test_student_quantiles_match_scipy_for_any_df():
    df, q = np.geomspace(1, 1e9, 300), np.array([[1e-9], [0.05], [0.6], [0.999]])
    ours, inverted = StudentT().quantile(q, [0.0, 0.0, np.log(df)]), stats.t.ppf(q, df)
    # SciPy 1.15 inverts to only 4e-11, so a Newton step on its cdf gives the exact value.
    exact = inverted - (stats.t.cdf(inverted, df) - q) / stats.t.pdf(inverted, df)
    assert np.minimum(abs(ours / inverted - 1), abs(ours / exact - 1)).max() < 1e-11


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
@pytest.mark.parametrize("dispersion", [1e-3, 1, 30])
def test_tweedie_gives_many_rows_the_same_density_as_few(power, dispersion):
    y, eta = np.append(0, np.geomspace(0.2, 5, 9999)), [np.float64(0), np.log(dispersion)]
    many, few = (Tweedie(power).derivatives(values, eta) for values in (y, y[::999]))
    assert_allclose(many.value[::999], few.value, 1e-10, 1e-10)
    assert_allclose(many.score[1][::999], few.score[1], 1e-8, 1e-7)
    assert_allclose(many.curvature[1, 1][::999], few.curvature[1, 1], 1e-6, 1e-4)


@pytest.mark.parametrize("dispersion", [0.01, 0.3, 50])
@pytest.mark.parametrize("upper", [False, True])
def test_tweedie_tails_agree_at_and_beside_the_default_power(dispersion, upper):
    y, eta = np.append(0, np.geomspace(1e-9, 4, 50)), [np.float64(0), np.log(dispersion)]
    at, beside = (Tweedie(power).tail(y, eta, upper) for power in (1.5, 1.5 + 1e-14))
    assert_allclose(at, beside, 1e-6)


def test_a_family_without_a_tail_says_what_to_write():
    class Bare(Family):
        pass

    with pytest.raises(NotImplementedError, match="_tail or _log_tail"):
        Bare().tail(0.0, STANDARD, log=True)


@pytest.mark.parametrize("seed", range(8))
def test_tweedie_near_power_one_finds_the_size_of_its_amounts(seed):
    generator, power = np.random.default_rng(seed), 1.01
    X = generator.normal(size=(3000, 2))
    mean = np.exp(0.3 * X[:, 0])
    counts = generator.poisson(mean ** (2 - power) / 50 / (2 - power))
    y = generator.gamma(counts * (2 - power) / (power - 1), 50 * (power - 1) * mean ** (power - 1))
    model = DistributionalMLERegressor(Tweedie(power)).fit(X, y)
    assert_allclose(np.exp(model.intercepts_["dispersion"]), 50, 0.05)
