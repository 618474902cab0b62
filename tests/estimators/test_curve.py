"""Curves against SciPy and against linear models."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning

from sklearn_mle import CurveMLERegressor, DistributionalMLERegressor, GaussianMLERegressor
from sklearn_mle.families.links import LINKS

from ..zoo import ZOO, family_of, line, simulate

TIME = np.linspace(0, 5, 60)[:, None]


def decay(X, size, rate):
    return size * np.exp(-rate * X[:, 0])


def noisy(values, scale=0.1):
    return values + scale * np.random.default_rng(0).normal(size=len(values))


def errors(model):
    return model.summary().columns["std_error"]


@pytest.mark.parametrize("rows", [60, 50_000])
def test_estimates_and_errors_are_curve_fits(rows):
    X = np.linspace(0, 5, rows)[:, None]
    y = noisy(decay(X, 3, 0.7))
    model = CurveMLERegressor(decay).fit(X, y)
    values, covariance = optimize.curve_fit(decay, X, y, xtol=1e-14, ftol=1e-14)
    assert_allclose([model.params_["size"], model.params_["rate"]], values, 1e-7)
    assert_allclose(errors(model), np.sqrt(covariance.diagonal()), 1e-5)


@pytest.mark.parametrize("covariance", ["model", "HC3"])
def test_a_line_is_linear_regression(covariance):
    y, weight = noisy(line(TIME, 1, 2)), np.linspace(0, 2, 60)
    curve = CurveMLERegressor(lambda X, a, b: a + b * X).fit(TIME, y, weight)
    plain = GaussianMLERegressor().fit(TIME, y, weight)
    ours, expected = (
        model.summary(TIME, y, sample_weight=weight, covariance=covariance).to_frame().iloc[:, 2:]
        for model in (curve, plain)
    )
    assert_allclose(ours, expected, 1e-6)
    assert_allclose(curve.predict_interval(TIME), plain.predict_interval(TIME), 1e-8)
    assert_allclose(curve.aic_, plain.aic_)


@pytest.mark.parametrize("name", ZOO)
@pytest.mark.parametrize("censored", [False, True])
def test_every_family_matches_its_linear_fit(name, censored):
    X, y, _ = simulate(name, 400, 1)
    options = {
        "family": family_of(name),
        "censoring": (None, np.quantile(y, 0.85)) if censored else None,
    }
    invert = LINKS[family_of(name).links[0]].invert
    curve = CurveMLERegressor(lambda X, a, b: invert(line(X, a, b)), **options).fit(X, y)
    plain = DistributionalMLERegressor(method="ml", **options).fit(X, y)
    assert_allclose(curve.log_likelihood_, plain.log_likelihood_, 1e-9)
    assert_allclose(curve.predict(X), plain.predict(X), 1e-4)
    if (name, censored) != ("normal", False):  # least squares divides by n - p
        assert_allclose(errors(curve), errors(plain), 1e-3)
        assert_allclose(curve.predict_interval(X[:5]), plain.predict_interval(X[:5]), 1e-3, 1e-4)


def test_known_errors_come_from_a_column():
    sigma = np.linspace(0.05, 0.5, 60)
    X, y = np.c_[TIME, sigma], noisy(line(TIME, 1, 2), sigma)
    model = CurveMLERegressor(lambda X, a, b: {"loc": line(X, a, b), "scale": X[:, 1]}).fit(X, y)
    values, covariance = optimize.curve_fit(line, X, y, sigma=sigma, absolute_sigma=True)
    assert_allclose(list(model.params_.values()), values, 1e-6)
    assert_allclose(errors(model), np.sqrt(covariance.diagonal()), 1e-5)
    assert_allclose(model.log_likelihood_, stats.norm.logpdf(y, line(X, *values), sigma).sum())


def test_the_function_may_model_the_noise_too():
    def model(X, a, b, share):
        return {"loc": line(X, a, b), "scale": share * line(X, a, b)}

    y = noisy(line(TIME, 1, 2), 0.1 * line(TIME, 1, 2))

    def loss(values):
        return -stats.norm.logpdf(y, **model(TIME, *values)).sum()

    expected = optimize.minimize(loss, [1, 2, 0.1], method="Nelder-Mead", tol=1e-10).x
    assert_allclose(list(CurveMLERegressor(model).fit(TIME, y).params_.values()), expected, 1e-6)


def test_a_poisson_mean_of_exactly_zero_is_valid():
    y = np.random.default_rng(0).poisson(4 * TIME[:, 0])
    model = CurveMLERegressor(lambda X, rate: rate * X[:, 0], family="poisson").fit(TIME, y)
    assert_allclose(model.params_["rate"], y.sum() / TIME.sum())
    assert model.predict_interval([[0]]).tolist() == [[0, 0]]


@pytest.mark.parametrize("family", ["normal", "logistic"])
def test_a_bound_is_reported_and_can_be_left(family):
    options = {"bounds": {"b": (0, 10)}, "family": family}
    pressed = CurveMLERegressor(line, **options).fit(TIME, noisy(line(TIME, 1, -0.5)))
    assert pressed.params_["b"] == 0
    assert np.isfinite(errors(pressed)[:2]).tolist() == [True, False]
    assert "At a bound" in repr(pressed.summary())
    freed = CurveMLERegressor(line, p0={"b": 0}, **options).fit(TIME, noisy(line(TIME, 1, 2)))
    assert_allclose(freed.params_["b"], 2, 0.02)


def test_an_estimate_of_zero_has_its_analytic_error():
    x = np.linspace(-1, 1, 21)[:, None]
    y = 2 + 0.02 * x[:, 0] ** 3
    model = CurveMLERegressor(lambda X, a, b: a + b * X[:, 0] ** 2).fit(x, y)
    assert_allclose(errors(model), errors(GaussianMLERegressor().fit(x**2, y)), 1e-6)


@pytest.mark.parametrize(("origin", "factor"), [(1.7e9, 1), (0, 1e-9), (0, 1e9)])
def test_units_change_nothing(origin, factor):
    def peak(X, height, centre, width):
        return height * np.exp(-(((X[:, 0] - centre) / width) ** 2))

    y = noisy(peak(TIME, 3, 2, 0.5))
    plain = CurveMLERegressor(peak, p0=[2, 2.2, 0.7]).fit(TIME, y)
    moved = CurveMLERegressor(peak, p0=[2 * factor, origin + 2.2, 0.7]).fit(
        TIME + origin, y * factor
    )
    assert_allclose(moved.predict(TIME + origin) / factor, plain.predict(TIME), 0, 1e-5)
    assert_allclose(errors(moved) / [factor, 1, 1], errors(plain), 1e-4)


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_the_global_optimizer_finds_a_frequency_that_the_local_one_misses(family):
    def wave(X, level, frequency):
        return level * (1.5 + np.sin(frequency * X[:, 0]))

    y = np.random.default_rng(0).poisson(wave(TIME, 30, 7))
    model = CurveMLERegressor(wave, bounds={"level": (1, 100), "frequency": (0, 10)}, family=family)
    assert abs(model.set_params(p0=[1, 1]).fit(TIME, y).params_["frequency"] - 7) > 1
    model.set_params(p0=None, optimizer="global", random_state=0)
    assert_allclose(model.fit(TIME, y).params_["frequency"], 7, 0.01)


def test_a_fit_that_is_no_unique_maximum_says_so():
    y = noisy(decay(TIME, 3, 0.7))
    with pytest.warns(ConvergenceWarning, match="'a', 'b' have no effect of their own"):
        assert not CurveMLERegressor(lambda X, a, b: a * b * X[:, 0]).fit(TIME, y).converged_
    with pytest.warns(ConvergenceWarning, match="not reached"):
        assert not CurveMLERegressor(decay, p0=[50, -1], max_iter=1).fit(TIME, y).converged_


def test_a_constant_at_its_boundary_has_no_error():
    y = line(TIME, 1, 2) + np.random.default_rng(0).uniform(-1, 1, 60)
    model = CurveMLERegressor(line, family="student_t").fit(TIME, y)
    assert np.isfinite(errors(model)).tolist() == [True, True, True, False]


def test_the_function_sees_all_rows_at_once():
    X = np.linspace(0, 5, 100_000)[:, None]
    model = CurveMLERegressor(lambda X, b: b * (X[:, 0] - X[:, 0].mean())).fit(X, X[:, 0] - 2.5)
    assert_allclose(model.predict(X), X[:, 0] - 2.5, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1), (0, 1)]}, "sequence is refused"),
        ({"bounds": {"c": (0, 1)}}, "names among"),
        ({"bounds": {"a": (2, 1)}}, "low below high"),
        ({"bounds": {"a": (0, 1)}, "p0": {"a": 5}}, "outside its bounds"),
        ({"p0": [1]}, "p0 must give"),
        ({"optimizer": "global"}, "finite bounds"),
        ({"model": lambda X, a: a * X + X[:, 0]}, r"X\[:, 0\]"),
        ({"model": lambda X, a: np.log(-a) * X, "p0": [1]}, "NaN or infinity at the start"),
        ({"model": lambda X, a: np.log(-(a**2)) * X}, "NaN or infinity at the start"),
        ({"model": lambda X, a: {"mean": a * X}}, "must return 'loc'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CurveMLERegressor(**{"model": line} | options).fit(TIME, TIME[:, 0])


def test_dask_input_is_refused_and_not_loaded():
    with pytest.raises(TypeError, match="no Dask input"):
        CurveMLERegressor(line).fit(
            da.from_array(TIME).map_blocks(pytest.fail, meta=TIME), TIME[:, 0]
        )


@pytest.mark.parametrize("kind", ["own data", "running sum"])
def test_a_large_curve_need_not_work_row_by_row(kind):
    X, z = np.split(np.random.default_rng(0).normal(size=(9000, 2)), 2, axis=1)

    def model(X, a, b):
        return a * X[:, 0] + b * (z[:, 0] if kind == "own data" else X[:, 0].cumsum())

    y = model(X, 2, -0.5) + np.random.default_rng(1).normal(size=len(X))
    expected = np.linalg.lstsq(np.c_[model(X, 1, 0), model(X, 0, 1)], y)[0]
    assert_allclose(list(CurveMLERegressor(model).fit(X, y).params_.values()), expected)


def test_a_start_of_zero_does_not_hide_a_term_that_needs_all_the_rows():
    def season(X, a, size, rate):
        return a * X[:, 0] + size * np.sin(rate * np.arange(len(X)))

    X, noise = np.split(np.random.default_rng(0).normal(size=(9000, 2)), 2, axis=1)
    bounds = {"a": (0, 10), "size": (0, 5), "rate": (0, 0.004)}
    model = CurveMLERegressor(
        season, p0={"size": 0}, bounds=bounds, optimizer="global", random_state=0
    )
    model.fit(X, season(X, 5, 2, 0.002) + 0.3 * noise[:, 0])
    assert_allclose(list(model.params_.values()), [5, 2, 0.002], 0.01)


def saturation(X, top, half, floor, *, power=1.0):
    return floor + top * X["dose"] ** power / (half + X["dose"] ** power)


@pytest.mark.parametrize("p0", [None, [4, 1], [4, 1, 9], {"top": 4, "floor": 9}])
def test_fixed_arguments_are_not_fitted_and_columns_are_read_by_name(p0):
    X = pd.DataFrame({"other": 1.0, "dose": np.linspace(0.1, 9, 60)})
    y = noisy(saturation(X, 5, 2, 1, power=2).to_numpy(), 0.1)
    model = CurveMLERegressor(saturation, p0=p0, fixed={"floor": 1, "power": 2}).fit(X, y)
    values, covariance = optimize.curve_fit(
        lambda _, top, half: saturation(X, top, half, 1, power=2), None, y
    )
    assert model.params_ == pytest.approx(
        {"top": values[0], "half": values[1], "floor": 1, "power": 2}, 1e-6
    )
    assert_allclose(errors(model), np.sqrt(covariance.diagonal()), 1e-4)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), saturation(X, **model.params_))
    assert model.effective_df_ == 3 and "'floor': 1" in str(model.summary())
    with pytest.raises(KeyError, match="'dose', but X has only 'other', 'x'"):
        model.fit(X.rename(columns={"dose": "x"}), y)


def test_a_familys_parameter_can_be_fixed():
    X, y, _ = simulate("normal", 60, 1)
    model = CurveMLERegressor(line, fixed={"scale": 0.5}).fit(pd.DataFrame(X, columns=["x"]), y)
    covariance = optimize.curve_fit(line, X, y, sigma=np.full(60, 0.5), absolute_sigma=True)[1]
    assert_allclose(errors(model), np.sqrt(covariance.diagonal()), 1e-4)


@pytest.mark.parametrize("fixed", [{"c": 1}, {"a": np.nan}, {"a": "1"}, [1], {"a": 1, "b": 2}])
def test_bad_fixed_values_are_refused(fixed):
    with pytest.raises(ValueError, match="fixed must"):
        CurveMLERegressor(line, fixed=fixed).fit(*simulate("normal", 20)[:2])
