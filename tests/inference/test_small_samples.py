"""Tests and profiles on few rows: t and F, and limits that are never reached."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning

from sklearn_mle import (
    CurveMLERegressor,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    plot,
)
from sklearn_mle.inference import likelihood_ratio_test, profile_interval, refits

GENERATOR = np.random.default_rng(0)
X, WEIGHT = GENERATOR.normal(size=(9, 3)), GENERATOR.uniform(0.5, 3, 9)
Y = GENERATOR.normal(X[:, 0])


def plane(X, intercept, *slopes):
    return intercept + X @ slopes


def curve(columns, **options):
    names = ["intercept", *(f"x{index}" for index in range(columns))]
    return CurveMLERegressor(plane, p0=dict.fromkeys(names, 0), **options)


LEAST_SQUARES = {
    "gaussian": lambda _: GaussianMLERegressor(),
    "heteroscedastic": lambda _: HeteroscedasticMLERegressor(scale_features=[], method="ml"),
    "normal": lambda _: DistributionalMLERegressor(method="ml"),
    "curve": curve,
    "lognormal": lambda _: DistributionalMLERegressor("lognormal", method="ml"),
    "lognormal curve": lambda columns: curve(columns, family="lognormal"),
}


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("name", LEAST_SQUARES)
def test_least_squares_gets_t_and_f_from_any_estimator(name, weight):
    y = np.exp(Y) if "lognormal" in name else Y
    small, large = (LEAST_SQUARES[name](k).fit(X[:, :k], y, weight) for k in (1, 3))
    weights = 1 if weight is None else weight
    fits = [sm.WLS(Y, sm.add_constant(X[:, :k]), weights).fit() for k in (1, 3)]
    p_value = fits[1].compare_f_test(fits[0])[1]
    assert_allclose(likelihood_ratio_test(small, large).p_value, p_value, 1e-6)
    interval = profile_interval(large, X, y, "x1", confidence=0.9, sample_weight=weight)
    assert_allclose(interval, fits[1].conf_int(0.1)[2], 1e-5)


def test_the_interval_of_a_constant_scale_is_exact():
    model = DistributionalMLERegressor(method="ml").fit(X, Y)
    ends = np.array(profile_interval(model, X, Y, "intercept", parameter="scale"))
    squares = np.sum((Y - model.predict(X)) ** 2)
    assert_allclose(-np.diff(stats.chi2.cdf(squares * np.exp(-2 * ends), 5)), 0.95, 1e-6)


@pytest.mark.parametrize(
    ("options", "f"),
    [
        ({"family": "gamma"}, True),
        ({"family": "weibull"}, True),
        ({"family": "logistic"}, True),
        ({"family": "gamma", "censoring": (None, 2)}, False),
        ({"features": {"scale": [0]}}, False),
    ],
)
def test_f_needs_one_constant_noise_and_no_censoring(options, f):
    X, y = np.split(np.random.default_rng(0).gamma(9, 0.2, (30, 3)), [2], axis=1)
    model = DistributionalMLERegressor(method="ml", **options)
    fits = [type(model)(**model.get_params()).fit(X[:, :k], y[:, 0]) for k in (1, 2)]
    statistic, _, p_value = likelihood_ratio_test(*fits)
    expected = (
        stats.f.sf(np.expm1(statistic / 30) * 27, 1, 27) if f else stats.chi2.sf(statistic, 1)
    )
    assert_allclose(p_value, expected)


def test_the_plot_draws_the_cutoff_of_its_interval():
    pytest.importorskip("matplotlib").use("Agg")
    display = plot.ProfileDisplay.from_estimator(GaussianMLERegressor().fit(X, Y), X, Y, "x0")
    cutoff = 9 * np.log1p(stats.t.ppf(0.975, 5) ** 2 / 5)
    assert_allclose(display.ax_.lines[0].get_ydata(), cutoff)
    assert_allclose(np.interp(display.interval, display.values, display.deviance), cutoff, 0.01)


def test_two_decays_have_open_sizes_and_can_change_places():
    def decays(X, a1, a2, t1, t2):
        return a1 * np.exp(-X[:, 0] / t1) + a2 * np.exp(-X[:, 0] / t2)

    X = np.linspace(0.3, 10, 90)[:, None]
    y = np.random.default_rng(3).normal(decays(X, 3, -5, 2, 10), 0.2)
    model = CurveMLERegressor(decays, p0=[4, -4, 2, 6]).fit(X, y)
    assert profile_interval(model, X, y, "a1")[1] == np.inf
    assert profile_interval(model, X, y, "a2")[0] == -np.inf
    assert_allclose(profile_interval(model, X, y, "t1"), profile_interval(model, X, y, "t2"), 1e-4)


def test_a_profile_does_not_step_over_a_pole():
    def saturation(X, top, half):
        return top * X[:, 0] / (half + X[:, 0])

    X = np.linspace(0.3, 10, 8)[:, None]
    y = np.random.default_rng(0).normal(saturation(X, 10, 30), 0.3)
    model = CurveMLERegressor(saturation).fit(X, y)
    allowed = np.sum((y - model.predict(X)) ** 2) * (1 + stats.f.ppf(0.95, 1, 6) / 6)
    lower = optimize.brentq(lambda k: np.linalg.lstsq(X / (k + X), y)[1][0] - allowed, 1, 100)
    assert_allclose(profile_interval(model, X, y, "half"), [lower, np.inf], 1e-6)


@pytest.mark.filterwarnings("ignore::sklearn_mle.exceptions.NoMaximumWarning")
def test_an_estimate_on_its_way_to_infinity_has_one_limit():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(20, 2))
    counts, noise = generator.binomial(8, 0.5, 20), generator.uniform(size=20)
    for family, y, parameter, term, side in [
        ("binomial", X[:, 0] > 0, None, "x0", 1),
        ("negative_binomial", counts, "dispersion", "intercept", -1),
        ("student_t", noise, "df", "intercept", 1),
    ]:
        model = DistributionalMLERegressor(family, method="ml").fit(X, y)
        closed, open_end = profile_interval(model, X, y, term, parameter=parameter)[::side]
        assert open_end == side * np.inf
        assert abs(closed) < 10


def test_a_stalled_refit_is_no_limit(monkeypatch):
    def stalled(self, start, bounds):
        return self.likelihood.evaluate(start, order=0).value, start, False

    model = GaussianMLERegressor().fit(X, Y)
    monkeypatch.setattr(refits.Refitter, "_minimise", stalled)
    with pytest.warns(ConvergenceWarning, match="could not be followed"):
        assert profile_interval(model, X, Y, "x0") == (-np.inf, np.inf)
