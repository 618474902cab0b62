"""One battery over every family."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate

from sklearn_mle.distributions import Mixture
from sklearn_mle.families import FAMILIES
from sklearn_mle.families.links import CHOICES, LINKS
from sklearn_mle.families.observed import OPEN, Observed
from sklearn_mle.families.relinked import Relinked

from ..zoo import CONTINUOUS, ZOO, estimator, family_of, oracle, simulate

every_family = pytest.mark.parametrize("name", ZOO)


def typical(name, rows=40):
    eta = [np.float64(value) for value in ZOO[name].eta]
    truth = oracle(name, eta)
    y = truth.rvs(size=rows, random_state=np.random.default_rng(0)).astype(float)
    ours = Mixture(family_of(name), [np.full((1, rows), value) for value in eta])
    return ours, truth, y, eta


def assert_derivatives_match_differences(family, y, eta, tolerance=1e-6):
    _, scores, curvature = family.derivatives(y, eta)
    for j in range(len(eta)):
        up, down = (
            family.derivatives(y, [value + step * (k == j) for k, value in enumerate(eta)])
            for step in (1e-5, -1e-5)
        )
        assert_allclose(scores[j], (up.value - down.value) / 2e-5, tolerance, tolerance)
        for i in range(j + 1):
            slope = (down.score[i] - up.score[i]) / 2e-5
            assert_allclose(curvature[i, j] + 0 * slope, slope, 10 * tolerance, 10 * tolerance)


def test_every_named_family_is_in_the_battery():
    assert set(FAMILIES) <= set(ZOO)


@every_family
def test_density_and_distribution_function_match_scipy(name):
    ours, truth, y, _ = typical(name)
    logpdf = truth.logpmf if ours.kind == "discrete" else truth.logpdf
    assert_allclose(ours.logpdf(y), logpdf(y), 1e-10, 1e-12)
    assert_allclose(ours.cdf(y), truth.cdf(y), 1e-10)
    assert_allclose(ours.sf(y), 1 - truth.cdf(y), 1e-9, 1e-14)
    assert_allclose(ours.mean(), truth.mean(), 1e-7)
    assert_allclose(ours.var(), truth.var(), 1e-6)
    assert_array_equal(ours[:1].cdf([[-np.inf, np.inf]]), [[0, 1]])


@every_family
@pytest.mark.parametrize("components", [1, 3])
def test_quantiles_invert_the_distribution_function(name, components):
    centres = np.add.outer(ZOO[name].eta, np.linspace(0, 0.5, components))
    ours = Mixture(family_of(name), centres[:, :, None])
    q = np.array([1e-6, 0.01, 0.2, 0.5, 0.77, 0.99, 1 - 1e-6])
    y = ours.ppf(q)[0]

    def cdf(values):
        return np.mean([oracle(name, eta).cdf(values) for eta in centres.T], axis=0)

    assert (cdf(y) >= q * (1 - 1e-8)).all()
    assert (cdf(y - (1 if ours.kind == "discrete" else 1e-9)) <= q * (1 + 1e-8)).all()


@every_family
def test_derivatives_match_differences(name):
    _, _, y, eta = typical(name)
    assert_derivatives_match_differences(family_of(name), y, eta)


@pytest.mark.parametrize("link", CHOICES)
@pytest.mark.parametrize("name", ["gamma", "beta", "normal"])
def test_derivatives_under_any_link_match_differences(name, link):
    family, y = family_of(name), typical(name)[2]
    relinked = Relinked(family, dict.fromkeys(family.parameters, link))
    eta = [LINKS[link].apply(np.float64(value)) for value in (0.4, 0.7)]
    assert_derivatives_match_differences(relinked, y, eta)
    assert_allclose(relinked.prediction(eta), 0.4)


@pytest.mark.parametrize("name", [name for name in ZOO if name != "binomial"])
def test_censored_and_truncated_likelihood_matches_scipy(name):
    ours, truth, y, eta = typical(name, 200)
    low, cut, high = ours[0].ppf([0.05, 0.45, 0.8])[0] + 0.01 * (name == "laplace")
    y = y[y >= low]
    family = Observed(family_of(name), (cut, high), (low, np.inf))
    gap = 1 if ours.kind == "discrete" else 1e-13
    middle = truth.logpmf(y) if ours.kind == "discrete" else truth.logpdf(y)
    expected = np.where(y <= cut, np.log(truth.cdf(cut) - truth.cdf(low - gap)), middle)
    expected = np.where(y >= high, np.log(1 - truth.cdf(high - gap)), expected)
    assert_allclose(family.log_density(y, eta), expected - np.log(1 - truth.cdf(low - gap)), 1e-8)
    assert_derivatives_match_differences(family, y, eta, 1e-5)


@pytest.mark.parametrize("name", ZOO)
def test_information_is_the_variance_of_the_score(name):
    _, _, y, eta = typical(name, 100_000)
    family = family_of(name)
    # Of the others, some have no closed form, and need only be of the right size.
    rough = any(part in name for part in ("_binomial", "tweedie", "box_cox"))
    observed = [np.mean(score**2) for score in family.derivatives(y, eta, 1).score]
    ratios = np.divide(list(map(np.mean, family.information(y, eta))), observed)
    assert_allclose(ratios[: 1 if rough else None], 1, 0.08 if name == "box_cox_t" else 0.06)
    assert (np.abs(np.log(ratios)) < np.log(3)).all()


@every_family
def test_crps_matches_integration(name):
    ours, truth, y, _ = typical(name, 3)
    y[0] += 0.3 * (name != "beta")

    def integral(point):
        if ours.kind == "discrete":
            edges = np.unique(np.append(np.arange(150.0), point))
            return np.diff(edges) @ (truth.cdf(edges[:-1]) - (edges[:-1] >= point)) ** 2
        edges = np.unique([-400, -10, 0, 1, point, 10, 400])
        return sum(
            integrate.quad(lambda x: (truth.cdf(x) - (x >= point)) ** 2, *ends)[0]
            for ends in pairwise(edges)
        )

    with np.errstate(over="ignore"):
        assert_allclose(ours.crps(y), [integral(point) for point in y], 2e-5)


@every_family
@pytest.mark.parametrize("method", ["ml", "marginal"])
def test_simulated_truth_is_recovered(name, method):
    X, y, eta = simulate(name, 4000)
    model = estimator(name, method=method).fit(X, y)
    table = model.summary().to_frame()
    truth = [np.linalg.lstsq(np.c_[np.ones(len(X)), X], values)[0] for values in eta]
    truth = np.concatenate([values[: 3 if i < 2 else 1] for i, values in enumerate(truth)])
    assert model.converged_
    assert (np.abs(table.estimate - truth) < 4 * table.std_error).all()
    fitted = [
        LINKS[k].apply(v)
        for k, v in zip(family_of(name).links, model.predict_parameters(X).values())
    ]
    assert_allclose(model.log_likelihood_, family_of(name).log_density(y, fitted).sum(), 1e-10)


@every_family
@pytest.mark.parametrize("method", ["ml", "marginal"])
def test_weights_equal_repeated_rows(name, method):
    X, y, _ = simulate(name, 300)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    weighted = estimator(name, method=method, weighting="frequency").fit(X, y, counts)
    repeated = estimator(name, method=method).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), 1e-6, 1e-7)
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), 1e-5, 1e-6)
    assert_allclose(weighted.log_likelihood_, repeated.log_likelihood_)


@every_family
@pytest.mark.parametrize("censored", [False, True])
def test_pickles_predict_the_same(name, censored):
    X, y, _ = simulate(name, 300)
    censoring = (None, np.quantile(y, 0.9)) if censored else None
    model = estimator(name, censoring=censoring).fit(X, y)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    distribution = pickle.loads(pickle.dumps(loaded.predict_dist(X, observed=True)))
    assert_array_equal(distribution.interval(), model.predict_dist(X, observed=True).interval())
    assert np.isfinite(distribution.logpdf(y)).all()


@pytest.mark.parametrize("name", CONTINUOUS)
def test_default_intervals_cover_on_80_rows(name):
    covered = []
    for seed in range(12):
        X, y, _ = simulate(name, 580, 5, seed)
        share = estimator(name).fit(X[:80], y[:80]).predict_dist(X[80:]).cdf(y[80:])
        covered.append(np.mean(np.abs(share - 0.5) < 0.45))
    assert 0.87 <= np.mean(covered) <= 0.93


@pytest.mark.parametrize(
    "name", [name for name in ZOO if name not in ("binomial", "beta_binomial")]
)
def test_far_tails_are_finite_and_continuous(name):
    family, eta = family_of(name), [np.float64(value) for value in ZOO[name].eta]
    y = (
        1 - np.geomspace(1e-2, 1e-15, 50)
        if name == "beta"
        else np.geomspace(20, 20_000, 400).round()
    )
    tail = family.tail(y, eta, upper=True, log=True)
    assert np.isfinite(tail).all()
    assert (np.diff(tail) <= 0).all()
    with np.errstate(all="ignore"):
        assert (np.abs(tail - family.log_density(y, eta)) < 40).all()
    assert Observed(family, OPEN, OPEN).outside(np.array([-1.0]))[0] == (family.support[0] == 0)
