"""Quantiles and CRPS of mixtures, whether their members are alike or far apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.distributions import Distribution, Mixture, Recorded
from sklearn_mle.distributions.disagreement import disagreement
from sklearn_mle.families import FAMILIES, Poisson, ScipyFamily

from .zoo import ZOO, oracle, simulate

NOISY = [name for name, family in FAMILIES.items() if family.spread and name != "tweedie"]
CLOSED = [name for name in NOISY if name not in ("inverse_gaussian", "sinh_arcsinh", "box_cox_t")]
COUNTS = ["poisson", "negative_binomial", "zero_inflated_poisson"]


def member(name, *eta):
    return Mixture(FAMILIES[name](), np.array(eta, dtype=float)[:, None, None])


def mixture(name, rows, apart, quieter=0.0, level=0.0):
    """Five members near the family's typical parameters, with less noise if ``quieter``."""
    family, random = FAMILIES[name](), np.random.default_rng(0)
    eta = [value + apart * random.normal(size=(5, rows)) for value in ZOO[name].eta]
    eta[0] += level
    if quieter:
        eta[1] -= family.spread * quieter * random.random(rows)
    return Mixture(family, eta, np.array([0.2, 0.3, 0.1, 0.3, 0.1]))


def scipy_cdf(name, ours, y):
    with np.errstate(all="ignore"):
        return np.einsum("k,...kn->...n", ours.weights, oracle(name, ours.eta).cdf(y[..., None, :]))


def scipy_crps(name, ours, y):
    """Integrate the definition between many quantiles of every member, or over every count."""
    if ours.kind == "discrete":
        top = np.exp(ours.eta[0].max()) * 40 + 30
        left = np.arange(top)[:, None]
        eta = [np.exp(ours.eta[0]), *special.expit(ours.eta[1:])]
        if name == "zero_inflated_poisson":  # the oracle's own cdf is a slow loop
            cdf = ours.weights @ (eta[1] + (1 - eta[1]) * special.pdtr(left[..., None], eta[0]))
        else:
            cdf = scipy_cdf(name, ours, left)
        return np.square(cdf - (left >= y)).sum(axis=0)
    levels = special.ndtr(np.linspace(-6, 6, 25))[:, None, None]
    edges = np.sort([*oracle(name, ours.eta).ppf(levels).reshape(-1, len(y)), y], axis=0)
    nodes, weights = special.roots_sh_legendre(8)
    x = edges[:-1] + nodes[:, None, None] * (widths := np.diff(edges, axis=0))
    return np.einsum("i,ijn,jn->n", weights, np.square(scipy_cdf(name, ours, x) - (x > y)), widths)


@pytest.mark.parametrize("name", NOISY)
def test_quantiles_are_found_across_the_gaps_between_distant_members(name):
    ours = mixture(name, 150, 0.3, quieter=10)
    q = np.array([1e-6, 0.01, 0.05, 0.1, 0.2 + 1e-7, 0.3, 0.5, 0.9, 0.95, 0.99, 0.9999])
    y = ours.ppf(q)
    # SciPy's inverse Gaussian overflows here.
    shares = ours.cdf(y) if name == "inverse_gaussian" else scipy_cdf(name, ours, y.T).T
    assert np.abs((shares - q) / np.minimum(q, 1 - q)).max() < 1e-5


def test_a_custom_familys_intervals_hold_far_outside_the_data():
    X, y, _ = simulate("normal", 40)
    family = ScipyFamily(stats.norm, {"loc": "identity", "scale": "log"})
    ours = DistributionalMLERegressor(family).fit(X, y).predict_dist(1000 * X)
    assert_allclose(ours.cdf(ours.interval(0.99)), np.tile([0.005, 0.995], (40, 1)), 1e-6)


@pytest.mark.parametrize("name", CLOSED + COUNTS)
@pytest.mark.parametrize("apart", [0.01, 0.1, 0.4])
def test_crps_matches_its_definition(name, apart):
    ours = mixture(name, 12, apart)
    y = ours.rvs(random_state=0)
    assert_allclose(ours.crps(y), scipy_crps(name, ours, y), 2e-5)
    assert ours[:0].crps(0).shape == (0,)
    if apart == 0.01:
        assert (disagreement(ours) > 0).all()


@pytest.mark.parametrize("name", [*CLOSED, "sinh_arcsinh"])
def test_crps_holds_for_distant_members(name):
    ours = mixture(name, 30, 0.3, quieter=5)
    y = ours.rvs(random_state=0)
    assert_allclose(ours.crps(y), scipy_crps(name, ours, y), 1e-3)


@pytest.mark.parametrize("name", COUNTS)
def test_crps_holds_for_counts_in_the_hundreds(name):
    ours = mixture(name, 3, 0.05, level=4.5)
    y = ours.rvs(random_state=0)
    assert_allclose(ours.crps(y), scipy_crps(name, ours, y), 2e-5)


@pytest.mark.parametrize(
    ("name", "means", "seconds"),
    [
        ("gumbel", [0], [-3, 2]),
        ("lognormal", [-3, 5], [-8, -1, 0.3]),
        ("gamma", [-3, 9], [-20, -6, 0, 1]),
        ("weibull", [-3, 9], [-0.5, 0, 6]),
        ("beta", [-1, 0, 1], [1.5, 4, 15]),
        ("negative_binomial", [-5, 0, 3], [-60, -12, -3, 0, 2]),
        ("poisson", [-5, 0, 8], [None]),
        ("zero_inflated_poisson", [-3, 0, 5], [-9, 0, 3]),
        ("binomial", [-9, 0.4], [None]),
    ],
)
def test_closed_form_crps_matches_integration_across_parameters(name, means, seconds):
    for eta in [(first, second) for first in means for second in seconds]:
        eta = [np.full((1, 6), float(value)) for value in eta if value is not None]
        single = Mixture(FAMILIES[name](), eta)
        y = np.append(single[0].ppf([1e-4, 0.3, 0.8, 1 - 1e-4]), [0, -2])
        assert_allclose(single.crps(y), single._map(Distribution._crps, y), 1e-4)
        assert (single.crps(np.inf) == np.inf).all()


def test_the_crps_of_a_cauchy_is_finite():
    cauchy = member("student_t", 0, 0, 0)
    assert_allclose(cauchy.crps(0), np.log(4) / np.pi, 1e-6)


def test_overflow_on_the_way_does_not_reach_the_answer():
    wide = member("lognormal", 0, np.log(40))
    assert_allclose(np.log(wide.crps(0)), np.log(2) + 800 + special.log_ndtr(-40 / np.sqrt(2)))
    assert member("weibull", 0, -8).crps(1) == np.inf
    assert_allclose(mixture("beta", 5, 0.05, quieter=-4, level=-8).crps(1), 1, 1e-3)
    light = member("sinh_arcsinh", 0, 0, 0, 1.5)
    assert (light.logpdf([[-1e60, 1e150]]) == -np.inf).all()


@pytest.mark.parametrize(
    "ours",
    [member("lognormal", 0, np.log(5)), member("weibull", 0, -2.5), member("student_t", 0, 0, 0)],
)
def test_integration_holds_in_tails_that_span_decades(ours):
    assert_allclose(ours._map(Distribution._crps, np.ones(1)), ours.crps(1), 2e-5)


@pytest.mark.parametrize("name", NOISY)
def test_truncation_below_and_censoring_above_integrate_together(name):
    underlying = mixture(name, 1, 0.05)
    low, y, high = underlying.ppf([0.2, 0.4, 0.7])[0]
    ours = Recorded(underlying, (-np.inf, high), (low, np.inf))

    def cdf(x):
        return (scipy_cdf(name, underlying, np.array([x]))[0] - 0.2) / 0.8

    below = integrate.quad(lambda x: cdf(x) ** 2, low, y)[0]
    assert_allclose(
        ours.crps(y), below + integrate.quad(lambda x: (1 - cdf(x)) ** 2, y, high)[0], 1e-6
    )
    assert_allclose(ours.mean(), high - integrate.quad(cdf, low, high)[0], 1e-6)


def test_integrated_moments_are_infinite_where_there_are_none():
    def censored(*arguments):
        return Recorded(member(*arguments), (0, np.inf), (-np.inf, np.inf))

    cauchy, few, more = (censored("student_t", 0, 0, np.log(df)) for df in (1, 2, 5))
    assert cauchy.mean() == cauchy.var() == few.var() == np.inf
    assert_allclose(few.mean(), 1 / np.sqrt(2), 1e-5)
    assert_allclose(more.var() + more.mean() ** 2, 5 / 6, 1e-5)
    assert np.isfinite(censored("lognormal", 0, np.log(4)).var())
    assert_allclose(censored("normal", -6.5, 0).var(), 0, atol=1e-11)


def test_counts_that_start_at_one_take_the_quick_way():
    class Shifted(Poisson):
        support = (1.0, np.inf)

        def log_density(self, y, eta):
            return super().log_density(np.abs(y - 1), eta)

    ours = mixture("poisson", 4, 0.1)
    assert_allclose(disagreement(Mixture(Shifted(), ours.eta, ours.weights)), disagreement(ours))


@pytest.mark.parametrize("log_mean", [16, 30, 38])
def test_huge_counts_approach_their_continuous_limits(log_mean):
    mean, q = np.floor(np.exp(log_mean)), [0.05, 0.5, 0.95]
    ours, limit = (member(name, log_mean, -3) for name in ("negative_binomial", "gamma"))
    assert_allclose(ours.ppf(q), limit.ppf(q), 1e-5)
    assert_allclose(ours.logpdf(mean), limit.logpdf(mean), 1e-6)
    assert_allclose(ours.crps(mean), limit.crps(mean), 1e-5)


def test_a_narrow_beta_has_the_density_of_its_normal_limit():
    ours = member("beta", 0.4, 36)
    y = ours.mean() + 1.5 * ours.std()
    assert_allclose(ours.logpdf(y), stats.norm.logpdf(y, ours.mean(), ours.std()), 1e-7)


def test_a_narrow_weibull_has_the_variance_of_its_gumbel_limit():
    assert_allclose(member("weibull", 20, 20).var(), np.pi**2 / 6, 1e-7)
