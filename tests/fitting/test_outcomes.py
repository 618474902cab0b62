"""What a fit says it found, and its predictions where the posterior is far from normal."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor, NoMaximumWarning
from sklearn_mle.families import FAMILIES

from ..zoo import ZOO, oracle, simulate


def quietly(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def test_each_failure_has_its_own_name():
    X, y, _ = simulate("normal", 200)
    group = np.c_[np.arange(200) < 20]
    assert HeteroscedasticMLERegressor().fit(X, y).outcome_ == "maximum"
    assert quietly(HeteroscedasticMLERegressor(max_iter=1), X, y).outcome_ == "stopped"
    assert quietly(HeteroscedasticMLERegressor(), group, y * ~group[:, 0]).outcome_ == "collapse"
    assert quietly(DistributionalMLERegressor("binomial"), X, X[:, 0] > 0).outcome_ == "unbounded"


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("negative_binomial", "poisson"),
        ("zero_inflated_poisson", "poisson"),
        ("student_t", "normal"),
    ],
)
@pytest.mark.parametrize("columns", [[], "all"])
def test_a_boundary_is_noted_exactly_when_it_is_reached(name, truth, columns):
    parameter, outcomes = FAMILIES[name].parameters[-1], set()
    for seed in range(12):
        X, y, _ = simulate(truth, 200, 2, seed, 0)
        model = DistributionalMLERegressor(name, features={parameter: columns}).fit(X, y)
        far = abs(np.log(np.median(model.predict_parameters(X)[parameter]))) > 10
        assert (model.outcome_ == "boundary") == ("boundary" in repr(model.summary())) >= far
        if model.outcome_ == "boundary" and not columns:
            simpler = DistributionalMLERegressor(truth).fit(X, y)
            assert_allclose(model.log_likelihood_, simpler.log_likelihood_, 0, 1e-3)
        outcomes.add(model.outcome_)
    assert outcomes == {"boundary", "maximum"}


@pytest.mark.parametrize(
    ("name", "link"), [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity")]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_maximum_on_a_links_edge_is_the_constrained_one(name, link, seed):
    generator = np.random.default_rng(seed)
    X = np.c_[np.ones(150), generator.uniform(size=(150, 2))]
    chance = special.expit(8 * X[:, 1] - 4)
    y = generator.binomial(1, chance) if name == "binomial" else generator.poisson(9 * chance**2)
    model = DistributionalMLERegressor(name, links={"mean": link}).fit(X[:, 1:], y)

    def loss(b):
        mean = np.clip(np.exp(X @ b) if link == "log" else X @ b, 1e-300, None)
        rest = special.xlogy(1 - y, np.maximum(1 - mean, 1e-300)) if name == "binomial" else -mean
        return -np.sum(special.xlogy(y, mean) + rest)

    limits = {"log": (-np.inf, 0), "identity": (0, 1 if name == "binomial" else np.inf)}[link]
    start = [-0.5 if link == "log" else 0.5, 0, 0]
    best = optimize.minimize(
        loss, start, constraints=optimize.LinearConstraint(X, *limits), tol=1e-12
    )
    assert model.outcome_ == "edge"
    assert loss(np.append(model.intercept_, model.coef_)) < best.fun + 1e-5
    assert np.isfinite(model.predict_interval(X[:, 1:])).all()


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_truncated_counts_with_a_group_of_ones_have_no_maximum(name):
    with pytest.warns(NoMaximumWarning, match="x0"):
        model = DistributionalMLERegressor(name, truncation=(1, None))
        model.fit([[0]] * 6 + [[1]] * 4, [1, 2, 3, 4, 9, 6, 1, 1, 1, 1])


def test_a_rare_event_among_many_rows_is_not_a_plateau():
    X, y = np.c_[np.arange(400_000) < 1000], np.zeros(400_000)
    y[[0, -1]] = 1
    assert DistributionalMLERegressor("poisson").fit(X, y / 100).outcome_ == "maximum"


@pytest.mark.parametrize("name", ["weibull", "lognormal", "gamma", "normal"])
@pytest.mark.parametrize("events", [10, 50])
def test_few_events_predict_their_own_rate(name, events):
    y = oracle(name, ZOO[name].eta).ppf((np.arange(2000) + 0.5) / 2000)
    limit = y[events - 1 : events + 1].mean()
    model = DistributionalMLERegressor(name, censoring=(None, limit))
    distribution = model.fit(np.ones((2000, 1)), np.minimum(y, limit)).predict_dist([[1]])
    assert_allclose(distribution.cdf(limit), events / 2000, 0.1)


def test_few_events_extrapolate_as_the_exact_posterior_does():
    times = 100 * np.sqrt(np.log1p(-(np.arange(10) + 0.5) / 2000) / np.log1p(-10 / 2000))
    model = DistributionalMLERegressor("weibull", censoring=(None, 100))
    model.fit(np.ones((2000, 1)), np.append(times, np.full(1990, 100)))
    # Given the shape, the rate's posterior is a gamma distribution.
    shape = np.geomspace(0.2, 10, 500)
    exposure = 1990 + ((times[:, None] / 100) ** shape).sum(axis=0)
    weight = special.softmax(
        9 * np.log(shape) + shape * np.log(times / 100).sum() - 10 * np.log(exposure)
    )
    for time in (50, 300, 1000):
        exact = weight @ (1 - (1 + (time / 100) ** shape / exposure) ** -10)
        assert_allclose(model.predict_dist([[1]]).cdf(time), exact, 0.15)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("name", ["normal", "logistic"])
def test_a_wholly_censored_group_is_predicted_censored(name, side):
    group = np.repeat([0.0, 1.0], 12)
    y = side * np.where(group, 0, np.random.default_rng(0).normal(3, 1, 24))
    with pytest.warns(NoMaximumWarning):
        model = DistributionalMLERegressor(name, censoring=(0, None)[::side]).fit(group[:, None], y)
    assert np.exp(model.predict_dist([[1.0]], observed=True).logpdf(0.0)) > 0.85


@pytest.mark.parametrize("name", ["normal", "laplace", "logistic", "weibull"])
def test_the_records_of_a_truncated_tail_are_covered(name):
    covered = []
    for seed in range(4):
        X, y, _ = simulate(name, 5000, 3, seed, 0)
        limit = np.quantile(y, 0.9)
        X, y = X[y > limit], y[y > limit]
        model = quietly(
            DistributionalMLERegressor(name, truncation=(limit, None)), X[:200], y[:200]
        )
        covered.append(model.predict_dist(X[200:], observed=True).covers(y[200:]).mean())
    assert min(covered) > 0.82
    assert np.mean(covered) < 0.94


@pytest.mark.parametrize("limits", [{"truncation": (0, None)}, {"censoring": (None, 0.1)}])
def test_hc3_errors_of_incomplete_records_are_close_to_hc0s(limits):
    generator = np.random.default_rng(1)
    X = generator.normal(size=(300, 2))
    y = generator.gamma(1.3, np.exp(0.1 * X[:, 0]))
    model = DistributionalMLERegressor(**limits).fit(X, y)
    hc0, hc3 = (model.summary(X, y, covariance=c).columns["std_error"] for c in ("HC0", "HC3"))
    assert (hc0 <= hc3).all() and (hc3 < 2.5 * hc0).all()


def test_a_pilot_does_not_leap_along_degrees_of_freedom_that_hardly_matter():
    generator = np.random.default_rng(7)
    X = generator.normal(size=(400, 2))
    y = X @ [1, 1] + 0.3 * np.exp(0.6 * X[:, 1]) * generator.normal(size=400)
    t, normal = (
        DistributionalMLERegressor(name, features={"scale": "all"}).fit(X, y)
        for name in ("student_t", "normal")
    )
    assert t.converged_
    assert t.log_likelihood_ == pytest.approx(normal.log_likelihood_, abs=0.5)
