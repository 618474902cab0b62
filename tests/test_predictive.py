"""How the uncertainty of the coefficients enters each row's distribution."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from sklearn_mle import CurveMLERegressor, DistributionalMLERegressor
from sklearn_mle.distributions import Mixture
from sklearn_mle.distributions.piecewise import Piecewise
from sklearn_mle.families import FAMILIES
from sklearn_mle.families.links import LINKS

from .zoo import estimator, oracle, simulate

WIDENING = [name for name, family in FAMILIES.items() if family.spread or family.widens]
#: From the middle of the data to well outside it.
RAY = np.linspace(0, 8, 400)[:, None] * [0.8, 0.3]


def fitted(name, **options):
    X, y, _ = simulate(name, 12_000)
    return estimator(name, **options).fit(X, y)


@pytest.mark.parametrize("name", WIDENING)
def test_probabilities_match_an_average_over_draws_of_the_coefficients(name):
    model, X = fitted(name), RAY[::40]
    ours, fit = model.predict_dist(X), model.model_
    assert isinstance(ours, Mixture if name in ("normal", "box_cox_t") else Piecewise)
    draws = stats.qmc.MultivariateNormalQMC(np.zeros(len(fit.mode)), rng=0).random(64)
    draws = np.vstack([draws, -draws]) @ np.linalg.inv(np.linalg.cholesky(draws.T @ draws / 64)).T
    y = ours.ppf([0.01, 0.05, 0.3, 0.5, 0.7, 0.95, 0.99])
    root = fit.covariance.root
    shares = [
        oracle(name, fit.predictor.at(X, fit.mode + root @ draw).eta).cdf(y.T) for draw in draws
    ]
    assert_allclose(ours.cdf(y), np.mean(shares, axis=0).T, 0, 1e-3)


@pytest.mark.parametrize("name", ["logistic", "gumbel", "weibull", "gamma"])
def test_quantiles_do_not_jump_where_the_mixture_takes_over(name):
    model = fitted(name)
    eta = map(
        lambda link, values: LINKS[link].apply(values),
        FAMILIES[name].links,
        model.predict_parameters(RAY).values(),
    )
    levels = oracle(name, list(eta)).cdf(model.predict_quantile(RAY, [0.05, 0.5, 0.95]).T)
    assert (levels[0] < 0.05).all() and (levels[2] > 0.95).all()
    assert np.abs(np.diff(levels, 2)).max() < 1e-5


@pytest.mark.parametrize("name", ["logistic", "tweedie", "negative_binomial"])
@pytest.mark.parametrize("observed", [False, True])
def test_a_row_does_not_depend_on_its_company(name, observed):
    model, X = fitted(name, censoring=(None, 9)), np.tile(RAY[::-10], (60, 1))
    whole, rows = pickle.loads(pickle.dumps(model.predict_dist(X, observed))), [2399, 0, 41, 78, 0]
    y = np.arange(len(X)) % 4.0

    def answers(distribution, y):
        at_y = [getattr(distribution, method)(y) for method in ("logpdf", "cdf", "sf")]
        return np.column_stack([*at_y, distribution.interval()])

    def integrals(distribution, y):
        return np.column_stack([distribution.crps(y), distribution.mean(), distribution.std()])

    alone = [(model.predict_dist(X[[row]], observed), y[[row]]) for row in rows]
    expected = np.vstack([answers(*pair) for pair in alone])
    assert_allclose(answers(whole, y)[rows], expected, 1e-9)
    assert_allclose(answers(whole[rows], y[rows]), expected, 1e-9)
    assert_allclose(answers(whole[::-1], y[::-1])[::-1], answers(whole, y), 1e-9)
    expected = np.vstack([integrals(*pair) for pair in alone])
    assert_allclose(integrals(whole[rows], y[rows]), expected, 1e-7)


def test_equal_rows_that_are_partly_mixed_get_equal_answers():
    X, y, _ = simulate("logistic", 1200)
    intervals = DistributionalMLERegressor("logistic").fit(X, y).predict_interval(np.zeros((3, 2)))
    assert_array_equal(intervals[1:], intervals[:-1])


def test_a_curve_sees_all_the_rows_even_if_few_are_uncertain():
    X, y, _ = simulate("logistic", 6000)
    sizes = []

    def line(X, a, b):
        sizes.append(len(X))
        return a + b * X[:, 0]

    model = CurveMLERegressor(line, family="logistic").fit(X, y)
    sizes.clear()
    assert isinstance(model.predict_dist(RAY), Piecewise)
    assert set(sizes) == {len(RAY)}


def test_an_uncertain_probability_is_averaged():
    X, y, _ = simulate("binomial", 60)
    model = estimator("binomial").fit(X, y)
    centre, error = model.intercept_, model.summary().columns["std_error"][0]
    expected = stats.norm(centre, error).expect(special.expit)
    assert_allclose(model.predict_dist([[0, 0]]).mean(), expected, 1e-6)
    assert_array_equal(model.predict_dist([[1e4, 0], [-1e4, 0]]).mean().round(12), [1, 0])


def test_students_t_keeps_its_digits_at_any_degrees_of_freedom():
    df, z = np.geomspace(0.6, 1e12, 60), np.r_[-np.geomspace(1e-3, 35, 30), 0, 2]
    ours = Mixture(FAMILIES["student_t"](), [0 * df[None], 0 * df[None], np.log(df)[None]])
    y = np.tile(z, (len(df), 1))
    assert_allclose(ours.cdf(y), special.stdtr(df[:, None], y), 1e-11)
    q = np.array([1e-9, 1e-3, 0.05, 0.3, 0.49, 0.8, 0.999])
    assert_allclose(special.stdtr(df[:, None], ours.ppf(q)) / q, 1, 1e-9)
    assert (ours.ppf([0, 1]) == [-np.inf, np.inf]).all()
    assert_allclose(ours[15:25].logpdf(y[15:25]), stats.t.logpdf(z, df[15:25, None]), 1e-10)
