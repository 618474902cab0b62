"""`Trend` and `Autoregressive`, against statsmodels' Kalman filter and dense Gaussian processes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal

from sklearn_mle import DistributionalMLERegressor, predict_total, summary
from sklearn_mle.exceptions import NoMaximumWarning
from sklearn_mle.inference import anova, estimate, variance_components
from sklearn_mle.linalg import banded
from sklearn_mle.terms import Autoregressive, Random, Trend

# statsmodels uses a call that NumPy has deprecated.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:Passing several requirements:DeprecationWarning"
)


def autoregression(generator, size, correlation):
    """Return a stationary series of unit variance."""
    shocks = generator.normal(size=size)
    shocks[..., 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], shocks)


def fit(terms, X, y, family="normal", parameter="loc", **options):
    return DistributionalMLERegressor(family, features={parameter: terms}, **options).fit(X, y)


def scales(model, X):
    """Return the scale of each row's Student's t, which is its deviation at known variances."""
    return np.exp(model.predict_dist(X).eta[1][0])


def estimates(model):
    table = variance_components(model).columns
    return dict(zip(zip(table["term"], table["kind"]), table["estimate"]))


@pytest.mark.parametrize("size, width", [(5, 1), (70, 3), (100, 40)])
def test_the_band_of_an_inverse_is_that_of_the_dense_one(size, width):
    root = np.triu(np.tril(np.random.default_rng(0).normal(size=(size, size))), -width)
    matrix = root @ root.T + np.eye(size)

    def band(whole):
        return np.column_stack([np.pad(whole.diagonal(k), (0, k)) for k in range(width + 1)])

    factor, inverse = banded.Cholesky.of(band(matrix)), np.linalg.inv(matrix)
    assert_allclose(factor.inverse(), band(inverse), atol=1e-12)
    assert_allclose(factor.solve(np.eye(size)), inverse, atol=1e-12)


def test_a_level_an_autoregression_and_noise_match_the_kalman_filter():
    structural = pytest.importorskip("statsmodels.tsa.statespace.structural")
    generator, time = np.random.default_rng(0), np.arange(412.0)[:, None]
    y = generator.normal(generator.normal(0, 0.3, 400).cumsum())
    y += 2 * autoregression(generator, 400, 0.7)
    model = fit([Trend(0, order=1), Autoregressive(0)], time[:400], y, method="reml")
    level, std, length = estimates(model).values()
    noise, correlation = model.predict_parameters(time[:1])["scale"][0], np.exp(-1 / length)
    ours = [noise**2, level**2, std**2 * (1 - correlation**2), correlation]

    peer = structural.UnobservedComponents(y, "llevel", autoregressive=1, use_exact_diffuse=True)
    # The diffuse likelihood keeps the normal constant of the row that the level takes.
    value = model.marginal_log_likelihood_ - np.log(2 * np.pi) / 2
    assert value == pytest.approx(peer.loglike(ours), abs=1e-5)
    assert value > peer.fit(disp=False).llf - 1e-3
    forecast = peer.filter(ours).get_forecast(12)
    assert_allclose(model.predict(time[400:]), forecast.predicted_mean, 1e-6)
    assert_allclose(scales(model, time[400:]), forecast.se_mean, 1e-6)


def dense_covariance(model, X, origin):
    """Return the covariance of the processes in `test_a_panel...`, from their kernels."""
    found, time = estimates(model), X.time.to_numpy() - origin
    gaps, same = np.abs(time[:, None] - time), np.equal.outer(*[X.shop.to_numpy()] * 2)

    def trend(label):
        std, length = found[label, "slope std"], found[label, "slope range"]

        def variogram(gap):
            of_slope = 2 * (std * length) ** 2 * (gap / length + np.expm1(-gap / length))
            return found[label, "level std"] ** 2 * gap + of_slope

        walk = (variogram(time)[:, None] + variogram(time) - variogram(gaps)) / 2
        return walk + found.get((label, "start std"), 0) ** 2

    label = "Autoregressive(time, by=shop)"
    own = found[label, "std"] ** 2 * np.exp(-gaps / found[label, "range"])
    shared = trend("Trend(time)") if ("Trend(time)", "level std") in found else 0
    return same * (own + trend("Trend(time, by=shop)")) + shared


@pytest.mark.parametrize("shared", [[], [Trend("time")]])
def test_a_panel_at_uneven_times_is_the_dense_gaussian_process(shared):
    generator = np.random.default_rng(1)
    time, shop = generator.uniform(0, 60, 240).round(), generator.integers(4, size=240)
    X = pd.DataFrame({"time": time, "shop": shop, "x": generator.normal(size=240)})
    y = generator.normal(X.x + 3 * np.sin(time / 7 + shop) + np.cos(time * shop) + shop, 0.5)
    terms = ["x", *shared, Trend("time", by="shop"), Autoregressive("time", by="shop")]
    model = fit(terms, X, y, method="reml")
    # At a knot, between knots, past the last one, and in a new series.
    new = pd.DataFrame({"time": [time[0], 20.5, 62, 65, 70, 70, 30, 66], "x": 1.0})
    new = new.assign(shop=[shop[0], 1, 2, 2, 2, 3, 9, 9])[X.columns]

    both, noise = pd.concat([X, new]), model.predict_parameters(new)["scale"][0]
    origin = time.min() - np.diff(np.unique(time)).mean()
    covariance = dense_covariance(model, both, origin) + noise**2 * np.eye(248)
    design, precision = np.c_[np.ones(248), both.x], np.linalg.inv(covariance[:240, :240])
    errors = np.linalg.inv(design[:240].T @ precision @ design[:240])
    slopes = errors @ design[:240].T @ precision @ y
    gain = covariance[240:, :240] @ precision
    moves = design[240:] - gain @ design[:240]
    left = covariance[240:, 240:] - gain @ covariance[:240, 240:] + moves @ errors @ moves.T

    assert_allclose(model.predict(new), moves @ slopes + gain @ y, 1e-5)
    assert_allclose(scales(model, new), np.sqrt(left.diagonal()), 1e-5)
    assert summary(model).columns["std_error"][1] == pytest.approx(errors[1, 1] ** 0.5, 1e-4)
    assert predict_total(model, new).std()[0] == pytest.approx(np.sqrt(left.sum()), 0.04)
    stored = pickle.loads(pickle.dumps(model))
    assert_allclose(stored.predict_interval(new), model.predict_interval(new))


def test_counts_maximise_the_dense_laplace_approximation():
    generator, time = np.random.default_rng(0), np.arange(80.0)
    y = generator.poisson(np.exp(1.5 + 0.7 * autoregression(generator, 80, 0.8)))
    model = fit([Autoregressive(0)], time[:, None], y, "poisson", "mean", method="ml")

    def loss(arguments):
        centre, (std, length) = arguments[0], np.exp(arguments[1:])
        covariance = std**2 * np.exp(-np.abs(time[:, None] - time) / length)
        precision, states = np.linalg.inv(covariance), np.log(y + 0.5) - centre
        for _ in range(8):
            curvature = precision + np.diag(mean := np.exp(centre + states))
            states += np.linalg.solve(curvature, y - mean - precision @ states)
        volume = np.linalg.slogdet(covariance @ curvature)[1]
        return (states @ precision @ states + volume) / 2 + mean.sum() - y @ (centre + states)

    best = optimize.minimize(loss, [1.5, 0, 1]).x
    assert_allclose([model.intercept_, *np.log([*estimates(model).values()])], best, atol=0.01)


def test_a_process_in_the_noise_follows_its_size():
    generator, time = np.random.default_rng(0), np.arange(600.0)[:, None]
    log_scale = 0.6 * autoregression(generator, 600, 0.97)
    y = generator.normal(np.sin(time[:, 0] / 30), np.exp(log_scale))
    features = {"loc": [Trend(0)], "scale": [Autoregressive(0)]}
    model = DistributionalMLERegressor(features=features).fit(time, y)
    assert np.corrcoef(np.log(model.predict_parameters(time)["scale"]), log_scale)[0, 1] > 0.8


@pytest.mark.parametrize("family", ["gamma", "lognormal", "student_t", "negative_binomial"])
def test_forecasts_carry_the_last_level_forward_and_widen(family):
    generator, time = np.random.default_rng(0), np.arange(200.0)[:, None]
    level = 100 * np.exp(generator.normal(0, 0.04, 200).cumsum())
    y = generator.negative_binomial(200, 200 / (200 + level))
    parameter = "mean" if family in ("gamma", "negative_binomial") else "loc"
    model = fit([Trend(0)], time, y, family, parameter)
    assert model.predict([[200]])[0] == pytest.approx(level[-1], 0.15)
    widths = np.diff(model.predict_interval([[100], [200], [220], [300]]))[:, 0]
    assert (np.diff(widths[1:]) > 0).all() and widths[3] > 2 * widths[1]


def test_units_and_the_order_of_rows_change_nothing():
    generator = np.random.default_rng(0)
    days, y = np.arange(150), generator.normal(generator.normal(size=150).cumsum())
    order, terms = generator.permutation(140), [Trend("t"), Autoregressive("t")]
    dates = pd.DataFrame({"t": pd.to_datetime(days, unit="D")})
    seconds = pd.DataFrame({"t": 1.7e9 + 86400.0 * days})
    expected = fit(terms, dates[:140], y[:140]).predict_interval(dates[140:])
    model = fit(terms, seconds.iloc[order], 1e6 * y[order] + 1e9)
    assert_allclose((model.predict_interval(seconds[140:]) - 1e9) / 1e6, expected, atol=0.01)


@pytest.mark.parametrize("method", ["marginal", "reml", "ml"])
def test_a_walk_with_no_noise_is_forecast_from_its_last_value(method):
    y = np.random.default_rng(2).normal(size=300).cumsum()
    model = fit([Trend(0, order=1)], np.arange(300.0)[:, None], y, method=method)
    assert model.predict([[324]])[0] == pytest.approx(y[-1], abs=0.2)
    assert np.diff(model.predict_interval([[324]]))[0, 0] == pytest.approx(2 * 1.645 * 5, 0.12)


@pytest.mark.parametrize("missing_at_fit", [0, 30])
def test_a_missing_time_gets_the_average_of_the_path_and_its_spread(missing_at_fit):
    generator, time = np.random.default_rng(0), np.arange(200.0)
    y = generator.normal(time / 10 + 3 * np.sin(time / 15))
    time[generator.permutation(200)[:missing_at_fit]] = np.nan
    predicted = fit([Trend(0)], time[:, None], y).predict_dist([[np.nan], [100]])
    assert predicted.mean()[0] == pytest.approx(y.mean(), abs=2)
    assert predicted.std()[0] == pytest.approx(y.std(), 0.3)
    assert predicted.std()[1] < 1.5


def test_random_intercepts_stand_beside_an_autoregression():
    generator = np.random.default_rng(0)
    y = 3 * generator.normal(size=(40, 1)) + autoregression(generator, (40, 20), 0.6)
    X = pd.DataFrame(np.argwhere(y), columns=["patient", "visit"])
    found = estimates(fit([Random("patient"), Autoregressive("visit", by="patient")], X, y.ravel()))
    assert found["Random(patient)", "std"] == pytest.approx(3, 0.25)
    assert found["Autoregressive(visit, by=patient)", "range"] == pytest.approx(2, 0.4)


@pytest.mark.parametrize(
    "terms, options, message",
    [
        ([Trend("shop")], {}, "holds levels"),
        ([Trend("same")], {}, "two different times"),
        ([Trend("t"), Trend("t", order=1)], {}, "twice"),
        ([Trend("t")], {"family": "laplace"}, "smooth log density"),
        ([Trend("t")], {"alpha": 1.0, "l1_ratio": 1.0}, "lasso or a network"),
    ],
)
def test_what_cannot_be_honoured_is_refused(terms, options, message):
    X = pd.DataFrame({"t": np.arange(20), "same": 1, "shop": list("ab") * 10})
    with pytest.raises(ValueError, match=message):
        fit(terms, X, np.sin(np.arange(20)), **options)


def test_the_error_of_a_level_includes_that_of_its_states():
    generator, time = np.random.default_rng(0), np.arange(200.0)[:, None]
    model = fit([Trend(0)], time, generator.normal(generator.normal(0, 0.4, 200).cumsum()))
    noise = model.predict_parameters(time[:1])["scale"]
    expected = np.sqrt(scales(model, time[::40]) ** 2 - noise**2)
    assert_allclose(estimate(model, time[::40]).columns["std_error"], expected, 0.12)
    assert np.isnan(anova(model).columns["p_value"]).all()


def test_a_group_of_zeros_beside_a_trend_is_warned_of():
    X = pd.DataFrame({"t": np.arange(90) // 3, "shop": list("abc") * 30})
    y = np.random.default_rng(0).poisson(4, 90) * (X.shop != "b")
    with pytest.warns(NoMaximumWarning, match=r"shop\[b\]"):
        fit(["shop", Trend("t")], X, y, "poisson", "mean")


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_a_total_over_a_panel_allows_for_series_that_move_together(correlation):
    generator, n_series, horizon = np.random.default_rng(0), 20, 5
    shared, own = generator.normal(size=(400, 1)), generator.normal(size=(400, n_series))
    levels = (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own).cumsum(axis=0)
    X = pd.DataFrame(np.ndindex(levels.shape), columns=["time", "shop"])
    model = fit([Trend("time", by="shop", order=1)], X, generator.normal(levels.ravel(), 0.1))
    total = predict_total(model, X[-n_series:].assign(time=399 + horizon))
    variance = horizon * n_series * (1 + (n_series - 1) * correlation)
    assert total.std() == pytest.approx(np.sqrt(variance), rel=0.25)
