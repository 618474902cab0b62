"""A column is read rightly, or a message names it and the cause."""

import pickle
import warnings
from datetime import date, timedelta
from decimal import Decimal

import dask.dataframe as dd
import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import (
    DataWarning,
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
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
    "pandas date32": DAYS.dt.date.astype(pd.ArrowDtype(pa.date32())).to_frame("t"),
    "pandas date64": DAYS.dt.date.astype(pd.ArrowDtype(pa.date64())).to_frame("t"),
    "early periods": pd.DataFrame({"t": pd.period_range("1500-01-01", periods=200, freq="D")}),
    "week dates": DAYS.dt.strftime("%G-W%V-%u").to_frame("t"),
    "basic text": DAYS.dt.strftime("%Y%m%dT%H%M%S").to_frame("t"),
    "numpy durations": pd.Series(list(np.arange(200).astype("m8[D]")), dtype=object).to_frame("t"),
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


@pytest.mark.parametrize("name", ["text", "periods", "offset", "pandas date32"])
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


@pytest.mark.parametrize(
    "form",
    [
        *("%b %Y", "%d %b %Y", "%b %d, %Y", "%d-%b-%y", "%m/%d/%Y", "%d. Okt %Y"),
        *("%d/%b/%Y:%H:%M:%S +0000", "%Y-%m-%d/%Y-%m-%d", "%a %b %d %H:%M:%S %Y"),
    ],
)
def test_dates_in_other_spellings_are_refused(form):
    with pytest.raises(ValueError, match=r"'t' holds dates as text.*to_datetime"):
        weeks = pd.date_range("2021-01-01", periods=200, freq="W")
        additive().fit(pd.DataFrame({"t": weeks.strftime(form)}), GROWTH)


def test_a_few_months_serve_as_levels_with_a_warning():
    with pytest.warns(DataWarning, match=r"'t' holds dates as text.*to_datetime"):
        additive().fit(DAYS.dt.strftime("%b %Y").to_frame("t"), GROWTH)


@pytest.mark.parametrize(
    "form",
    [
        *("{} kg", "{}°C", "\u2212{}", "{}%", "EUR {:.2f}", " {:,.1f} ", "{} m2", "{} sq ft"),
        *("{:.0f} ₽", "₩{:.0f}", "{:.0f} years old", "{} millimetres", "≥{}", "{} km/h", "R$ {}"),
    ],
)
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


def of_levels(levels):
    """Return 600 rows of some levels, and a y that only the levels explain."""
    generator = np.random.default_rng(0)
    codes = np.arange(600) % len(levels)
    y = generator.normal(generator.permutation(len(levels))[codes], 0.01)
    return pd.DataFrame({"v": pd.Series(levels).iloc[codes].array}), y


@pytest.mark.parametrize("form", ["PT{}M", "02:07:{:02}", "{} days 04:48:00"])
def test_durations_as_text_are_refused(form):
    with pytest.raises(ValueError, match=r"'v' holds durations as text.*to_timedelta"):
        additive().fit(*of_levels([form.format(k) for k in range(30)]))


@pytest.mark.parametrize("form", ["USD {}", "Rs. {}", "{}K", "about {}.5", "{}/100", "9:{}"])
def test_what_may_be_quantities_or_labels_is_queried(form):
    X, y = of_levels([form.format(k) for k in range(10, 40)])
    with pytest.warns(DataWarning, match="'v' holds what may be quantities"):
        assert GaussianMLERegressor().fit(X, y).score(X, y) > 0.99


LABELS = {
    "two numbers": ["1", "2"],
    "classes": [f"{year}{stream}" for year in range(1, 7) for stream in "AB"],
    "diagnoses": [f"E{k}.{k % 10}" for k in range(10, 40)],
    "numbered answers": ["1. Never Married", "2. Married", "3. Widowed", "4. Divorced"],
    "bounds": ["<38", "38", "39", ">39"],
    "open end": ["6", "7", "8", "9", "10+"],
    "grades": ["9", "10", "11", "12", "other"],
    "lines": ["1", "2", "3", "3bis", "4"],
    "stores": [f"store {k}" for k in range(30)],
    "serials": [f"S{k:04}" for k in range(30)],
    "ordinals": [f"{k}th grade" for k in range(4, 20)],
    "ranges": [f"{k} to {k + 4} years" for k in range(0, 80, 5)],
    "terms": [f"{year} {term}" for year in range(2010, 2020) for term in ("Spring", "Fall")],
    "seasons": [f"{year}-{year - 1999:02}" for year in range(2001, 2012)],
    "accounts": ["1000-01", "1000-02", "2000-01", "3000-05"],
}


@pytest.mark.parametrize("levels", LABELS.values(), ids=LABELS)
def test_labels_with_digits_are_levels(levels):
    X, y = of_levels(levels)
    assert GaussianMLERegressor().fit(X, y).score(X, y) > 0.99


def test_a_few_whole_numbers_are_queried_and_with_a_stray_value_refused():
    with pytest.warns(DataWarning, match="'v' holds numbers as text"):
        GaussianMLERegressor().fit(*of_levels(["1", "2", "3"]))
    with pytest.raises(ValueError, match=r"'v' holds numbers as text.*beside '\?'"):
        GaussianMLERegressor().fit(*of_levels(["1", "2", "3", "?"]))


def test_a_month_that_looks_like_a_season_is_a_date_among_months():
    X = pd.DataFrame({"t": np.repeat(["2011-12", *(f"2012-{k:02}" for k in range(1, 10))], 20)})
    expected = GaussianMLERegressor().fit(X.assign(t=pd.to_datetime(X.t)), GROWTH)
    stream = GaussianMLERegressor().partial_fit(X[:3], GROWTH[:3]).partial_fit(X[3:], GROWTH[3:])
    for model in (GaussianMLERegressor().fit(dd.from_pandas(X, 10), GROWTH), stream):
        assert_allclose(model.predict(X[:1]), expected.predict(X[:1]))


def test_partitions_of_text_are_read_as_the_whole_column_is():
    X = pd.DataFrame({"v": ["2020-01"] * 100 + ["none yet", "soon"] * 50})
    whole, lazy = (GaussianMLERegressor().fit(each, GROWTH) for each in (X, dd.from_pandas(X, 2)))
    assert list(lazy.coef_names_) == list(whole.coef_names_) == ["v[none yet]", "v[soon]"]


def test_a_blank_among_dates_is_missing():
    X = FORMS_OF_DAYS["text"]
    blank, gap = (X.assign(t=X.t.mask(X.index == 5, value)) for value in (" ", None))
    assert_allclose(*(additive().fit(each, GROWTH).predict(each) for each in (blank, gap)))


@pytest.mark.parametrize(
    ("form", "stray", "cure"), [("text", "2020-02-30", "datetime"), ("nullable", "n/a", "numeric")]
)
def test_a_stray_value_at_predict_is_the_one_quoted(form, stray, cure):
    model = GaussianMLERegressor().fit(X := FORMS_OF_DAYS[form], GROWTH)
    with pytest.raises(ValueError, match=f"'t'.*'{stray}'.*to_{cure}") as caught:
        model.predict(X.assign(t=X.t.astype(object).mask(X.index == 150, stray)))
    assert "curve" not in str(caught.value)


def test_a_column_of_mixed_types_has_levels():
    X, y = of_levels(["n/a", 1, date(2020, 1, 1)])
    assert list(GaussianMLERegressor().fit(X, y).coef_names_) == ["v[2020-01-01]", "v[n/a]"]


def test_mixed_time_zones_are_refused_only_where_they_are_used(shop):
    X, y = shop
    X["t"] = DAYS.dt.strftime("%Y-%m-%d").repeat(2)[:300].to_numpy()
    mixed = X.assign(t=X.t.mask(X.index == 0, "2020-01-01T00:00Z"))
    assert additive(loc_features=["x", "city"]).fit(mixed, y).score(mixed, y) > 0.9
    for call in (additive().fit, GaussianMLERegressor().fit(X, y).score):
        with pytest.raises(ValueError, match="'t' has dates both with and without a time zone"):
            call(mixed, y)


SAME_LEVELS = {
    "date": (DAYS[:4], [{"v": date(2021, 1, 4)}]),
    "ISO text": (DAYS[:4], [{"v": "2021-01-04"}]),
    "UTC": (DAYS[:4], [{"v": DAYS[3].tz_localize("UTC")}]),
    "duration": (pd.to_timedelta([1, 2, 3, -4.5], "D"), pl.DataFrame({"v": [timedelta(-4.5)]})),
    "float32": (np.float32([0.1, 0.2, 0.3, 0.7]), [{"v": 0.7}]),
    "decomposed": (["Bern", "Oslo", "Rome", "Zürich"], [{"v": "Zu\u0308rich"}]),
}


@pytest.mark.parametrize(("levels", "last"), SAME_LEVELS.values(), ids=SAME_LEVELS)
def test_a_level_is_matched_in_another_type(levels, last):
    X, y = of_levels(levels)
    model = additive().fit(X := X.astype("category"), y)
    assert_allclose(model.predict(last), model.predict(X[3:4]))


def test_a_stream_keeps_one_level_for_each_duration():
    X, y = of_levels(pd.to_timedelta([1, 2, 3], "D"))
    model = GaussianMLERegressor().partial_fit(X[:4].astype("category"), y[:4])
    assert len(model.partial_fit(pl.from_pandas(X[4:]), y[4:]).coef_) == 2


@pytest.mark.parametrize(
    ("levels", "given"), [(["00001", "00002", "00004"], 4), (np.float32([0.1, 0.2, 0.7]), 0.7)]
)
def test_a_group_in_another_form_is_reported(levels, given):
    model = additive(loc_features=[Random("v")]).fit(*of_levels(levels))
    with pytest.warns(DataWarning, match="'v' has levels that were not seen.*The fit had"):
        model.predict([{"v": given}])


@pytest.mark.parametrize("count", [3, 30])
def test_new_levels_are_counted_by_their_rows(count):
    X, y = of_levels([f"store {k}" for k in range(count)])
    model = additive().fit(X, y)
    model.predict([{"v": "depot"}])
    for lost in ("?", None, X.v.mask(X.index % 2 == 0, "Y")):
        with pytest.warns(DataWarning, match="'v' has levels that were not seen"):
            model.predict(X.assign(v=lost))


def test_one_new_group_among_many_may_have_any_number_of_rows():
    X, y = of_levels(LABELS["stores"])
    additive().fit(X, y).predict(X.assign(v="store 99"))


def test_a_column_that_the_model_leaves_out_does_not_hide_copies(shop):
    X, y = (pd.concat([pd.DataFrame(part)] * 2) for part in shop)
    y = y[0].to_numpy()
    with pytest.warns(DataWarning, match="duplicates"):
        additive().fit(X.assign(id=[f"k{row}" for row in range(600)]), y)
    with pytest.warns(DataWarning, match="duplicates"):
        model = HeteroscedasticMLERegressor(loc_features=["x"], scale_features=[])
        model.fit(X[["x"]].assign(id=range(600)), y)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_uneven_copies_of_a_discrete_y_are_reported(family):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(150, 2)), columns=["a", "b"])
    y = np.minimum(generator.poisson(np.exp(X.a / 2)), 1 if family == "binomial" else np.inf)
    rows = np.arange(150).repeat(generator.integers(1, 5, 150))
    with pytest.warns(DataWarning, match="duplicates"):
        DistributionalMLERegressor(family).fit(X.iloc[rows], y[rows])


@pytest.mark.parametrize("noise", [0, 0.1, 1])
@pytest.mark.parametrize("sizes", [(300,), (200, 2), (2,) * 9])
def test_rounded_rows_whose_X_settles_y_are_not_copies(sizes, noise):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(sizes, size=(600, len(sizes))) / sizes)
    signal = X.sum(axis=1)
    GaussianMLERegressor().fit(X, generator.normal(signal, noise) > signal.median())


@pytest.mark.parametrize("value", ["Y", "", True])
def test_a_third_value_of_a_yes_or_no_column_is_reported(value):
    X = pd.DataFrame({"v": ["no", "yes"] * 100})
    model = additive().fit(X, np.random.default_rng(0).normal(X.v == "yes"))
    with pytest.warns(DataWarning, match="'v' has levels that were not seen"):
        model.predict([{"v": value}])
