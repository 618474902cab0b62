"""A column is read rightly, or a message names it and the cause."""

import pickle
import warnings
from datetime import timedelta
from decimal import Decimal

import dask.dataframe as dd
import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import DataWarning, GaussianMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.inference import marginal_effects
from sklearn_mle.terms import Random

pytestmark = pytest.mark.filterwarnings("error::sklearn_mle.DataWarning")

DAYS = pd.Series(pd.date_range("2021-01-01", periods=200))
GROWTH = 0.5 * np.arange(200) + np.random.default_rng(0).normal(size=200)


def additive(**arguments):
    return HeteroscedasticMLERegressor(terms="auto", scale_features=[], **arguments)


@pytest.fixture
def shop():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.uniform(0, 10, 300).round(2)})
    X["city"] = generator.choice(["Paris", "Rome", "Oslo"], 300)
    return X, generator.normal(X.x + X.city.map({"Paris": 0, "Rome": 3, "Oslo": -3}))


def zoned(zone, unit):
    return DAYS.dt.tz_localize("UTC").dt.tz_convert(zone).dt.as_unit(unit).to_frame("t")


FORMS_OF_DAYS = {
    "dateutil": zoned(dateutil.tz.tzutc(), "ns"),
    "offset": zoned(dateutil.tz.tzoffset(None, 3600), "s"),
    "named zone": zoned("America/New_York", "ms"),
    "date64": pa.table({"t": pa.array(DAYS.dt.date, pa.date64())}),
    "batch": pa.record_batch({"t": pa.array(DAYS)}),
    "periods": DAYS.dt.to_period("D").to_frame("t"),
    "objects": DAYS.dt.date.to_frame("t"),
    "text": DAYS.dt.strftime("%Y-%m-%d").to_frame("t"),
    "text with a zone": pl.DataFrame({"t": DAYS.dt.strftime("%Y-%m-%dT02:00+02:00").tolist()}),
    "durations": pd.DataFrame({"t": pd.Series([timedelta(k) for k in range(200)], dtype=object)}),
    "decimals": pd.DataFrame({"t": list(map(Decimal, range(200)))}),
    "nullable": pd.DataFrame({"t": pd.array(range(200), "Int64")}),
    "int128": pl.DataFrame({"t": pl.Series(range(200)).cast(pl.Int128)}),
}


@pytest.mark.parametrize("X", FORMS_OF_DAYS.values(), ids=FORMS_OF_DAYS)
def test_every_form_of_days_gives_the_slope_of_a_day(X):
    slope, intercept = np.polyfit(np.arange(200), GROWTH, 1)
    model = GaussianMLERegressor().fit(X, GROWTH)
    assert_allclose(model.coef_, slope)
    assert_allclose(model.predict(X), intercept + slope * np.arange(200), atol=1e-6)


@pytest.mark.parametrize("name", ["text", "periods", "offset"])
def test_a_date_in_any_form_has_a_marginal_effect(name):
    X = FORMS_OF_DAYS[name]
    model = GaussianMLERegressor().fit(X, GROWTH)
    assert_allclose(marginal_effects(model, X).to_frame()["estimate"], model.coef_, 1e-4)


def test_dates_are_matched_by_their_instant_and_a_lost_zone_is_reported():
    model = GaussianMLERegressor().fit(X := FORMS_OF_DAYS["named zone"], GROWTH)
    assert_allclose(model.predict(FORMS_OF_DAYS["offset"]), model.predict(X))
    with pytest.warns(DataWarning, match="'t' had the time zone America/New_York"):
        model.predict(X.assign(t=X.t.dt.tz_localize(None)))


@pytest.mark.parametrize("gap", [None, pd.NA, np.nan])
def test_an_object_column_is_typed_by_all_its_values(gap, shop):
    X, y = shop
    late = pd.Series([gap] * 150 + X.x[150:].tolist(), dtype=object)
    model = additive().fit(X.assign(x=late), y)
    plain = additive().fit(X.assign(x=X.x.where(X.index >= 150)), y)
    assert_allclose(model.predict(X), plain.predict(X))
    rows = [[{"x": x, "city": "Rome"}] for x in (gap, np.nan)]
    assert_allclose(*map(model.predict, rows))


@pytest.mark.parametrize("empty", [np.nan, None, pd.NaT])
@pytest.mark.parametrize("later", ["late", 3.0, pd.Timestamp("2020")])
def test_a_column_that_was_all_missing_is_ignored(empty, later, shop):
    X, y = shop
    model = additive().fit(X.assign(notes=empty), y)
    assert_allclose(model.predict(X.assign(notes=later)), additive().fit(X, y).predict(X))
    assert "Left out, since no value differs: 'notes'." in str(model.summary())


def test_a_type_that_is_not_understood_is_refused_only_where_it_is_used(shop):
    X, y = shop
    X["tags"] = [[row] for row in X.index]
    with pytest.raises(ValueError, match="'tags' has a type that cannot be read"):
        additive().fit(X, y)
    assert additive(loc_features=["x", "city"]).fit(X, y).score(X, y) > 0.9


def test_the_first_level_depends_on_no_order_of_arrival():
    labels = ["c"] * 100 + ["b", "a"] * 50
    lazy = dd.from_pandas(pd.DataFrame({"g": labels}), 2).astype({"g": "category"})
    for X in (lazy, pa.table({"g": pa.array(labels).dictionary_encode()})):
        assert list(GaussianMLERegressor().fit(X, GROWTH).coef_names_) == ["g[b]", "g[c]"]


@pytest.mark.parametrize("form", ["%b %Y", "%d %b %Y", "%b %d, %Y", "%d-%b-%y", "%m/%d/%Y"])
def test_dates_in_other_spellings_are_refused(form):
    with pytest.raises(ValueError, match=r"'t' holds dates as text.*to_datetime"):
        additive().fit(DAYS.dt.strftime(form).to_frame("t"), GROWTH)


@pytest.mark.parametrize("form", ["{} kg", "{}°C", "\u2212{}", "{}%", "EUR {:.2f}", " {:,.1f} "])
def test_numbers_as_text_are_refused(form, shop):
    X, y = shop
    with pytest.raises(ValueError, match=r"'x' holds \w+ as text.*to_numeric"):
        additive().fit(X.assign(x=X.x.map(form.format)), y)


def test_a_few_doses_serve_as_levels_with_a_warning(shop):
    X, y = shop
    X["city"] = X.city.map({"Oslo": "5 mg", "Paris": "10 mg", "Rome": "20 mg"})
    with pytest.warns(DataWarning, match="'city' holds measures as text"):
        assert GaussianMLERegressor().fit(X, y).score(X, y) > 0.9


def test_levels_that_differ_in_case_or_spaces_are_reported(shop):
    X, y = shop
    with pytest.warns(DataWarning, match="'city'.*'Rome', 'rome '"):
        additive().fit(X.assign(city=X.city.mask(X.index == 0, "rome ")), y)


def test_new_levels_are_reported_if_misspelt_or_most(shop):
    X, y = shop
    model = additive(loc_features=["x", Random("city")]).fit(X, y)
    model.predict(X.replace("Rome", "Bern"))
    with pytest.warns(DataWarning, match="'ROME'. The fit had 'Rome'"):
        model.predict(X.replace("Rome", "ROME"))
    with pytest.warns(DataWarning, match="'city' has levels that were not seen"):
        model.predict(X.assign(city=X.city.str[:2]))


@pytest.mark.parametrize("hidden", [(), (4,)])
def test_a_stored_model_has_no_label_that_it_does_not_use(hidden, shop):
    X, y = shop
    X["email"] = [f"person{row}@mail.test" for row in X.index]
    X.loc[:1, "email"] = "twice@mail.test"
    for features in ("all", ["x", "city"]):
        model = additive(loc_features=features, hidden_layer_sizes=hidden, n_networks=1)
        assert b"person" not in pickle.dumps(model.fit(X, y))
    model = additive().fit(X[2:], y[2:])
    assert "Left out, since no label repeats: 'email'." in str(model.summary())


@pytest.mark.parametrize("share", [1.0, 0.5])
def test_rows_that_a_join_doubled_are_reported(share, shop):
    X, y = shop
    rows = np.r_[:300, : int(300 * share)]
    with pytest.warns(DataWarning, match="duplicates"):
        additive().fit(X.iloc[rows], y[rows])


def test_discrete_rows_that_repeat_by_chance_are_not_copies():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(4, size=(3000, 3)), columns=["a", "b", "c"])
    for y in (generator.poisson(1 + X.a), generator.random(3000) < 0.02):
        with warnings.catch_warnings(record=True) as caught:
            GaussianMLERegressor().fit(X, y)
        assert not caught
