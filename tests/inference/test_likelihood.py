"""Likelihood-ratio tests and profile intervals."""

import numpy as np
import pytest
import statsmodels.api as sm
from iminuit import Minuit
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.inference import likelihood_ratio_test, profile_interval, profile_likelihood

from ..zoo import line, simulate


def minos(loss, start, index, limits=None):
    minuit = Minuit(loss, start)
    minuit.errordef, minuit.tol, minuit.strategy = 0.5, 1e-6, 2
    if limits:
        minuit.limits = limits
    error = minuit.migrad().minos(f"x{index}", cl=0.95).merrors[f"x{index}"]
    return minuit.values[index] + np.array([error.lower, error.upper])


def test_the_ratio_matches_statsmodels():
    X, y, _ = simulate("normal", 60, 3)
    small, large = (GaussianMLERegressor().fit(X[:, :k], y) for k in (1, 3))
    fits = [sm.OLS(y, sm.add_constant(X[:, :k])).fit() for k in (1, 3)]
    statistic, _, df = fits[1].compare_lr_test(fits[0])
    p_value = fits[1].compare_f_test(fits[0])[1]
    assert_allclose(likelihood_ratio_test(small, large), [statistic, df, p_value])
    assert likelihood_ratio_test(large, small) == likelihood_ratio_test(small, large)


def test_a_boundary_halves_the_p_value():
    X, y, _ = simulate("negative_binomial", 30)
    fits = [
        DistributionalMLERegressor(n, method="ml").fit(X, y)
        for n in ("poisson", "negative_binomial")
    ]
    test = likelihood_ratio_test(*fits)
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, 1) / 2)


def test_fits_that_cannot_be_compared_are_refused():
    X, y, _ = simulate("poisson", 100)
    plain = GaussianMLERegressor().fit(X, y)
    for other, message in [
        (HeteroscedasticMLERegressor().fit(X, y), "marginal.*method='ml'"),
        (HeteroscedasticMLERegressor(method="ml", alpha=1).fit(X, y), "penalised.*alpha=0"),
        (HeteroscedasticMLERegressor(method="ml").fit(X[1:], y[1:]), "different data"),
        (DistributionalMLERegressor("poisson").fit(X, y), "both discrete"),
        (GaussianMLERegressor().fit(X**2, y), "special case"),
        (GaussianMLERegressor().fit(X, y, y), "weighting='frequency'"),
    ]:
        with pytest.raises(ValueError, match=message):
            likelihood_ratio_test(plain, other)


@pytest.mark.parametrize(
    ("parameter", "term", "index"), [(None, "intercept", 0), (None, "x0", 1), ("scale", "x0", 3)]
)
def test_coefficient_profiles_match_iminuit(parameter, term, index):
    X, y, _ = simulate("normal", 25, 1)
    X += 3

    def loss(b):
        return -stats.norm.logpdf(y, line(X, *b[:2]), np.exp(line(X, *b[2:]))).sum()

    model = HeteroscedasticMLERegressor(method="ml").fit(X, y)
    ours = profile_interval(model, X, y, term, parameter=parameter)
    expected = minos(loss, model.summary().columns["estimate"], index)
    assert_allclose(ours, expected, 0, 1e-3 * np.ptp(expected))
    assert_allclose(
        profile_likelihood(model, X, y, term, parameter=parameter, values=ours)[1], 3.841459, 1e-5
    )


def test_curve_profiles_match_iminuit():
    def decay(X, size, life):
        return size * np.exp(-X[:, 0] / life)

    X = np.linspace(0, 3, 12)[:, None]
    y = np.random.default_rng(0).poisson(decay(X, 8, 2))
    upper = profile_interval(CurveMLERegressor(decay, family="poisson").fit(X, y), X, y, "life")[1]
    # So few counts leave the profile too flat for iminuit, but the best size has a closed form.
    shapes = [decay(X, 1, life) for life in (upper, 3.120616)]
    held, best = (stats.poisson.logpmf(y, s * y.sum() / s.sum()).sum() for s in shapes)
    assert_allclose(2 * (best - held), 3.841459, 1e-6)

    y = np.random.default_rng(0).poisson(decay(X, 30, 2))
    model = CurveMLERegressor(decay, family="poisson").fit(X, y)
    expected = minos(lambda b: -stats.poisson.logpmf(y, decay(X, *b)).sum(), [30, 2], 1)
    assert_allclose(profile_interval(model, X, y, "life"), expected, 1e-3)


@pytest.mark.parametrize(
    ("model", "term"),
    [
        (CurveMLERegressor(line, bounds={"b": (0, 10)}), "b"),
        (GaussianMLERegressor(positive=True), "x0"),
    ],
)
def test_a_profile_starts_at_the_bound_that_the_estimate_is_on(model, term):
    X, y, _ = simulate("normal", 40, 1)
    y -= 0.7 * X[:, 0]
    lower, upper = profile_interval(model.fit(X, y), X, y, term)
    assert lower == 0
    f = 38 * (np.var(y - upper * X[:, 0]) / np.var(y) - 1)
    assert_allclose(f, stats.f.ppf(0.95, 1, 38), 1e-5)
    assert profile_likelihood(model, X, y, term)[1][0] < 1e-6


def test_a_penalised_fit_or_an_unknown_term_has_no_profile():
    X, y, _ = simulate("normal", 60)
    with pytest.raises(ValueError, match="method='ml'"):
        profile_interval(HeteroscedasticMLERegressor().fit(X, y), X, y, "x0")
    with pytest.raises(ValueError, match="no term 'z'"):
        profile_interval(GaussianMLERegressor().fit(X, y), X, y, "z")
