"""What ``terms="auto"`` makes of a date: its clock, its cycles, its special days and its trend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sklearn_mle import DistributionalMLERegressor, predict_total
from sklearn_mle.additive import in_time
from sklearn_mle.data.clocks import UNITS, Reading
from sklearn_mle.exceptions import DataWarning
from sklearn_mle.inference import marginal_effects

# SciPy uses a call that NumPy has deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore:numpy.isfortran:DeprecationWarning")


def fit(X, y, family="normal", **options):
    return DistributionalMLERegressor(family, terms="auto", **options).fit(X, y)


def labels(model):
    return {term.label for term in model.terms_}


def days(count, start="2020-01-01", **options):
    return pd.DataFrame({"day": pd.date_range(start, periods=count, **options)})


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Australia/Lord_Howe", "-03:30"])
def test_a_clock_reads_as_pandas_does(zone):
    instants = pd.date_range("1968-12-01", "2024-01-01", freq="37h30min", tz="UTC")
    instants = instants.append(pd.date_range("2023-03-25", periods=999, freq="15min", tz="UTC"))
    elapsed = (instants - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    reading, local = Reading(elapsed.to_numpy(), zone), instants.tz_convert(zone or "UTC")
    expected = {
        "hour": local.hour,
        "weekday": local.day_of_week,
        "date": 31 * (local.month - 1) + local.day - 1,
        "days to month's end": local.days_in_month - local.day,
    }
    for unit, values in expected.items():
        assert (UNITS[unit](reading) == values).all()


def test_a_daily_cycle_stays_on_the_clock_when_that_changes():
    X = days(480, "2023-03-10", freq="h", tz="Europe/Berlin")
    truth = 8.0 * (X.day.dt.hour == 8).to_numpy()
    model = fit(X[:360], np.random.default_rng(0).normal(truth, 0.5)[:360])
    assert_allclose(model.predict(X[400:]), truth[400:], atol=1)
    in_utc = X[400:].assign(day=X.day.dt.tz_convert("UTC"))
    assert_allclose(model.predict(in_utc), model.predict(X[400:]))


def test_an_hour_that_was_never_open_is_uncertain_but_not_absurd():
    X = days(720, freq="h")
    hour = X.day.dt.hour.to_numpy()
    is_open, y = (hour >= 9) & (hour < 18), 45 + 20 * np.cos((hour - 13) / 1.5)
    model = fit(X[is_open], np.random.default_rng(0).normal(y, 2)[is_open])
    low, high = model.predict_interval(X[hour == 3][-1:])[0]
    assert -100 < low < 30 and 50 < high < 200


def test_two_years_of_months_show_a_sharp_season():
    X, season = days(36, freq="MS"), np.tile([-8, -10, 0, 2, 3, 0, -4, -12, 4, 3, 8, 30], 3)
    truth = 100 + np.arange(36) / 2 + season
    model = fit(X[:24], np.random.default_rng(1).normal(truth, 2)[:24])
    assert np.sqrt(np.mean((model.predict(X[24:]) - truth[24:]) ** 2)) < 4


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_days_that_stand_out_get_effects_and_one_wild_day_gets_none(family):
    X = days(1827)
    at = X.day.dt
    is_fourth_thursday = (at.day_of_week == 3) & at.day.between(22, 28)
    effects = 20 * (at.day == 1) - 30 * ((at.month == 12) & (at.day == 25))
    truth = (100 + effects - 30 * ((at.month == 11) & is_fourth_thursday)).to_numpy()
    y = np.random.default_rng(0).normal(truth, 2)
    y[200] += 30
    assert_allclose(fit(X[:1461], y[:1461], family).predict(X[1461:]), truth[1461:], atol=5)


def test_a_trend_that_has_turned_is_followed():
    X, time = days(390), np.arange(390)
    truth = 100 + 0.2 * np.minimum(time, 200) - 0.1 * np.maximum(time - 200, 0)
    model = fit(X[:330], np.random.default_rng(0).normal(truth, 1)[:330])
    with pytest.warns(DataWarning, match="less than a year"):
        now, later = model.predict(X.iloc[[329, 389]])
    assert now == pytest.approx(truth[329], abs=1.5) and later < now


def test_the_effect_of_a_date_is_that_of_its_trend():
    X = days(400, freq="B")
    y = 0.01 * (X.day - X.day[0]).dt.days + np.array([4, 0, 0, 1, 8])[X.day.dt.day_of_week]
    model = fit(X, np.random.default_rng(0).normal(y))
    assert marginal_effects(model, X).columns["estimate"][0] == pytest.approx(0.01, abs=0.002)
    low, high = model.predict_interval(days(1, "2020-06-06"))[0]  # a Saturday
    assert high - low > 8


def test_a_total_allows_for_errors_that_persist():
    X, shocks = days(430), np.random.default_rng(0).normal(size=400)
    model = fit(X[:400], signal.lfilter([1], [1, -0.8], shocks))
    # Each later shock adds to all the days that follow it.
    exact = np.linalg.norm(np.cumsum(0.8 ** np.arange(30)))
    assert predict_total(model, X[400:]).std()[0] == pytest.approx(exact, 0.25)


def test_a_date_that_says_nothing_gets_no_process():
    generator = np.random.default_rng(0)
    X = days(400).assign(x=generator.normal(size=400))
    assert not any("Trend" in label for label in labels(fit(X, generator.normal(X.x))))


@pytest.mark.parametrize("power, family", [(0, "normal"), (1, "lognormal")])
def test_a_series_is_modelled_on_the_scale_of_its_errors(power, family):
    X, level = days(120, freq="MS"), np.geomspace(20, 400, 120)
    y = level + np.random.default_rng(0).normal(size=120) * (level / 20) ** power
    assert fit(X, y, "auto").family_.name == family


@pytest.mark.parametrize("latest", [1, 4])
def test_forecasts_take_the_size_of_the_latest_errors(latest):
    X, sizes = days(410), np.where(np.arange(400) < 280, 2, latest)
    model = fit(X[:400], np.random.default_rng(0).normal(0, sizes).cumsum())
    assert model.predict_dist(X[-1:]).std()[0] == pytest.approx(latest * 10**0.5, 0.3)
    assert predict_total(model, X[-1:]).std()[0] == pytest.approx(latest * 10**0.5, 0.3)


def wandering_shops():
    generator, X = np.random.default_rng(0), days(100).loc[np.arange(300) // 3]
    X = X.assign(shop=list("abc") * 100, price=generator.normal(size=300))
    return X, generator.normal(generator.normal(0, 0.5, (100, 3)).cumsum(0).ravel() - X.price)


def test_a_model_too_large_to_refit_gets_nearly_the_same_forecasts(monkeypatch):
    X, y = wandering_shops()
    later, whole = X[-3:].assign(day=pd.Timestamp("2020-04-20")), fit(X, y)
    monkeypatch.setattr(in_time, "_MOST_WORK", 0)
    model = fit(X, y)
    assert "Trend(day, by=shop)" in labels(model) & labels(whole)
    assert_allclose(model.predict_interval(later), whole.predict_interval(later), atol=1)


def test_a_network_widens_by_the_walk_that_its_residuals_show():
    X, y = wandering_shops()
    model = fit(X, y, hidden_layer_sizes=(8,), n_networks=2, random_state=0)
    with pytest.warns(DataWarning, match="saw less than a year"):
        later = model.predict_dist(X[-1:].assign(day=X.day.max() + pd.Timedelta(days=100)))
    assert later.std()[0] == pytest.approx(0.5 * 100**0.5, 0.3)
