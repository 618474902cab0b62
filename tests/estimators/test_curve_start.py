"""A curve needs no start values, and says why it stopped."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from sklearn_mle import CurveMLERegressor
from sklearn_mle.curves.least_squares import fit_squares
from sklearn_mle.stopping import Stop, Stopping

from ..reference import cases

X = np.linspace(0.1, 10, 100)[:, None]


def logistic(X, top, rate, middle):
    return top / (1 + np.exp(-rate * (X[:, 0] - middle)))


def hill(X, bottom, top, half, power):
    return bottom + (top - bottom) / (1 + (half / X[:, 0]) ** power)


def michaelis_menten(X, top, half):
    return top * X[:, 0] / (half + X[:, 0])


def gompertz(X, top, delay, rate):
    return top * np.exp(-delay * np.exp(-rate * X[:, 0]))


def peak(X, height, centre, width, floor):
    return floor + height * np.exp(-(((X[:, 0] - centre) / width) ** 2))


def damped_sine(X, size, rate, frequency, phase):
    return size * np.exp(-rate * X[:, 0]) * np.sin(frequency * X[:, 0] + phase)


def rise(X, top, gap, rate):
    return top - gap * np.exp(-rate * X[:, 0])


TRUTH = {
    logistic: [5, 1.5, 6],
    hill: [1, 6, 3, 2.5],
    michaelis_menten: [5, 2],
    gompertz: [5, 8, 0.6],
    peak: [4, 7, 0.4, 1],
    damped_sine: [4, 0.3, 5, 1],
    rise: [790, 6, 3],
}


def noisy(function, X=X):
    return np.random.default_rng(0).normal(function(X, *TRUTH[function]), 0.1)


def values(model):
    return list(model.params_.values())


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e3, 1e-3), (1e-9, 1e9), (1e6, 1e6)])
@pytest.mark.parametrize("function", TRUTH)
def test_textbook_curves_are_found_in_any_units(function, x_unit, y_unit):
    y, between = noisy(function), X[1:] - 0.037  # where an alias of a wave would differ
    right = CurveMLERegressor(function, p0=TRUTH[function]).fit(X, y)
    found = CurveMLERegressor(function).fit(X * x_unit, y * y_unit)
    assert_allclose(found.predict(between * x_unit) / y_unit, right.predict(between), atol=1e-5)


@pytest.mark.parametrize("function", [logistic, peak])
def test_a_position_is_found_among_time_stamps(function):
    y, stamps = noisy(function), 1.7e9 + 100 * X
    right = CurveMLERegressor(function, p0=TRUTH[function]).fit(X, y).predict(X)
    assert_allclose(CurveMLERegressor(function).fit(stamps, y).predict(stamps), right, atol=1e-5)


def test_the_search_repeats_itself_and_prefers_a_positive_width():
    first, second = (values(CurveMLERegressor(peak).fit(X, noisy(peak))) for _ in range(2))
    assert first == second
    assert_allclose(first, TRUTH[peak], 0.05)


@pytest.mark.parametrize(
    "family", ["poisson", "negative_binomial", "gamma", "student_t", "laplace"]
)
def test_every_family_gets_a_start(family):
    truth = [400, 7000, 400, 30]
    y = np.random.default_rng(0).negative_binomial(50, 50 / (50 + peak(1000 * X, *truth)))
    right = CurveMLERegressor(peak, p0=truth, family=family).fit(1000 * X, y)
    found = CurveMLERegressor(peak, family=family).fit(1000 * X, y)
    assert_allclose(values(found), values(right), 1e-3)


@pytest.mark.parametrize("function", [hill, peak])
def test_outliers_do_not_mislead_the_start_of_a_robust_family(function):
    y = noisy(function)
    y[[10, 50]] += [30, -20]
    found = CurveMLERegressor(function, family="student_t").fit(X, y)
    assert_allclose(found.predict(X), function(X, *TRUTH[function]), atol=0.15)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_arguments_of_the_noise_get_a_start(unit):
    def model(X, top, half, least, growth):
        return {"loc": michaelis_menten(X, top, half), "scale": least * np.exp(growth * X[:, 0])}

    y = np.random.default_rng(0).normal(**model(X, 5, 2, 0.05, 0.2))
    right = CurveMLERegressor(model, p0=[5, 2, 0.05, 0.2]).fit(X, y)
    found = CurveMLERegressor(model).fit(1000 * X, unit * y)
    assert_allclose(np.divide(values(found), [unit, 1000, unit, 0.001]), values(right), 1e-4)


@pytest.mark.parametrize("options", [{"p0": {"centre": 2}}, {"bounds": {"centre": (None, 4)}}])
def test_a_partial_start_or_a_bound_chooses_among_peaks(options):
    y = noisy(peak) + peak(X, 3, 2, 0.4, 0)
    assert_allclose(CurveMLERegressor(peak, **options).fit(X, y).params_["centre"], 2, 0.02)


def test_a_function_may_refuse_a_guess():
    def model(X, size, life):
        return size * np.exp(-X[:, 0] / math.sqrt(life))

    assert_allclose(values(CurveMLERegressor(model).fit(X, model(X, 3, 4))), [3, 4])


def test_the_search_reads_a_sample_and_a_full_start_needs_none():
    many, lengths = np.linspace(0.1, 10, 50_000)[:, None], []

    def counted(X, height, centre, width, floor):
        lengths.append(len(X))
        return peak(X, height, centre, width, floor)

    y = noisy(peak, many)
    assert_allclose(values(CurveMLERegressor(counted).fit(many, y)), TRUTH[peak], 0.01)
    assert lengths.count(len(many)) < 60
    lengths.clear()
    CurveMLERegressor(counted, p0=TRUTH[peak]).fit(many, y)
    assert len(lengths) < 80


@pytest.mark.parametrize("case", cases("nist", lambda case: case["kind"] == "nonlinear"))
def test_nist_problems_from_the_function_alone(case):
    code = compile(case["model"], case["name"], "eval")
    names = dict.fromkeys(map(str, range(len(case["start1"]))), (None, None))
    model = CurveMLERegressor(lambda x, *b: eval(code, {"np": np, "x": x, "b": b}), bounds=names)
    squares = np.sum((model.fit(case["x"], case["y"]).predict(case["x"]) - case["y"]) ** 2)
    assert_allclose(squares, case["residual_sum_of_squares"], 1e-6, 1e-20)


def test_only_a_lack_of_iterations_advises_more():
    with pytest.warns(ConvergenceWarning, match="ran out of iterations. Raise max_iter"):
        CurveMLERegressor(rise, p0=[1, 50, -1], max_iter=1).fit(X, noisy(rise))

    def cliff(X, slope):
        return X[:, 0] * (slope if slope < 1 else -slope)

    with pytest.warns(ConvergenceWarning, match="no step from there") as caught:
        CurveMLERegressor(cliff, p0=[0.5]).fit(X, 2 * X[:, 0])
    assert "max_iter" not in str(caught[0].message)


def test_least_squares_stops_when_a_callback_asks():
    def function(point):
        return rise(X, *point)

    y, bounds = noisy(rise), np.array([[-np.inf] * 3, [np.inf] * 3])
    start, stopping = np.array([700.0, 50, 0.5]), Stopping(1e-9, 1, lambda: True)
    squares = fit_squares(function, y, lambda point: function(point) - y, start, bounds, stopping)
    assert squares.stop is Stop.CALLBACK
