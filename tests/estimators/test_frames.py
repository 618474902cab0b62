"""Text, categories, dates and gaps give what their encoded columns would."""

import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    plot,
)
from sklearn_mle.inference import marginal_effects
from sklearn_mle.terms import Interaction

REGIONS = ["East", "North", "West"]
ARROW_LEVELS = pa.dictionary(pa.int32(), pa.string())
MODELS = {
    "gaussian": GaussianMLERegressor,
    "linear": HeteroscedasticMLERegressor,
    "auto": lambda: HeteroscedasticMLERegressor(terms="auto"),
    "network": lambda: HeteroscedasticMLERegressor(
        hidden_layer_sizes=(4,), n_networks=1, random_state=0
    ),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@pytest.fixture
def sales():
    generator = np.random.default_rng(0)
    codes, days = generator.integers(3, size=300), generator.uniform(0, 300, 300).round()
    X = pd.DataFrame(
        {
            "size": generator.normal(size=300),
            "region": np.array(REGIONS)[codes],
            "sold": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(days, "D"),
        }
    )
    return X, generator.normal(X["size"] + 2.0 * codes + days / 100, 0.5)


def width(model, X):
    return np.diff(model.predict_interval(X))[:, 0]


def test_levels_and_dates_match_statsmodels(sales):
    X, y = sales
    model = GaussianMLERegressor().fit(X, y)
    days = (X.sold - X.sold.min()).dt.days
    peer = smf.ols("y ~ size + region + days", X.assign(y=y, days=days)).fit()
    order = ["size", "region[T.North]", "region[T.West]", "days"]
    assert list(model.coef_names_) == ["size", "region[North]", "region[West]", "sold"]
    assert_allclose(model.coef_, peer.params[order])
    assert_allclose(model.summary().to_frame().std_error[1:5], peer.bse[order])


def test_an_interaction_matches_statsmodels(sales):
    X, y = sales
    features = {"loc": ["size", "region", Interaction("size", "region")]}
    model = DistributionalMLERegressor(features=features).fit(X, y)
    assert_allclose(model.predict(X), smf.ols("y ~ size * region", X.assign(y=y)).fit().predict())
    assert model.coef_names_[-1] == "size:region[West]"


def forms(X):
    yield X.astype({"region": pd.CategoricalDtype(["West", "South", "North", "East"])})
    yield X.astype({"region": object, "size": object})
    yield X.assign(sold=X.sold.dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))
    yield pl.from_pandas(X).cast({"region": pl.Enum(REGIONS[::-1])})
    yield pl.from_pandas(X).cast({"region": pl.Categorical})
    yield pa.Table.from_pandas(X.astype({"region": "category"}), preserve_index=False)
    yield X.to_dict("records")
    yield X.assign(sold=X.sold.dt.date)


@each_model
def test_every_form_of_a_frame_predicts_alike(make, sales):
    X, y = sales
    model = make().fit(X, y)
    expected = model.predict_interval(X)
    for form in forms(X):
        assert_allclose(model.predict_interval(form), expected)
    assert_allclose(model.predict_interval(X[7:8]), expected[7:8], 1e-5)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_interval(X), expected)


@pytest.mark.parametrize("name", ["gaussian", "auto"])
def test_every_form_of_a_frame_fits_alike(name, sales):
    X, y = sales
    expected = MODELS[name]().fit(X, y).predict(X)
    for form in forms(X):
        assert_allclose(MODELS[name]().fit(form, y).predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "linear", "auto"])
def test_a_dask_frame_fits_and_predicts_alike(name, sales):
    X, y = sales
    lazy, expected = dd.from_pandas(X.assign(y=y), 3), MODELS[name]().fit(X, y).predict(X)
    model = MODELS[name]().fit(lazy[list(X)], lazy.y)
    assert_allclose(model.predict(lazy[list(X)]).compute(), expected, atol=1e-2)


@each_model
@pytest.mark.parametrize(
    ("pattern", "cure"),
    [("{},5", "to_numeric"), ("${},200", "to_numeric"), ("0{}/03/2024", "to_datetime")],
)
def test_numbers_and_dates_as_text_are_refused(make, pattern, cure, sales):
    X, y = sales
    X["text"] = [pattern.format(1 + row % 5) for row in range(len(X))]
    with pytest.raises(ValueError, match=f"'text'.*{cure}"):
        make().fit(X, y)
    assert make().fit(X.astype({"text": "category"}), y).score(X, y) > 0.8


def test_names_are_refused_as_a_plain_column(sales):
    X, y = sales
    with pytest.raises(ValueError, match="'buyer' has 300 levels"):
        GaussianMLERegressor().fit(X.assign(buyer=[f"buyer {row}" for row in X.index]), y)


@pytest.mark.parametrize("name", ["gaussian", "linear"])
def test_a_new_level_is_the_average_one_with_a_wider_interval(name, sales):
    X, y = sales
    model, new = MODELS[name]().fit(X, y), X.assign(region="north ")
    with pytest.warns(UserWarning, match="'north '"):
        assert_allclose(model.predict(new).mean(), model.predict(X).mean())
    with pytest.warns(UserWarning, match="'north '"):
        assert (width(model, new) > 2 * width(model, X)).all()


def test_a_missing_level_is_a_level_but_a_missing_number_is_refused(sales):
    X, y = sales
    X["region"] = X.region.mask(X.region == "West")
    model = GaussianMLERegressor().fit(X, y)
    assert dict(zip(model.coef_names_, model.coef_))["region[missing]"] == pytest.approx(4, abs=0.2)
    with pytest.raises(ValueError, match=r"'size'.*terms='auto'"):
        model.predict(X.assign(size=np.nan))


def test_new_gaps_get_the_average_effect_and_a_wider_interval(sales):
    X, y = sales
    model, new = MODELS["auto"]().fit(X, y), X.assign(size=np.nan)
    assert_allclose(model.predict(new).mean(), model.predict(X).mean(), atol=0.01)
    assert (width(model, new) > 1.5 * width(model, X)).all()


def test_a_trend_goes_on_with_wider_intervals(sales):
    X, y = sales
    model, later = MODELS["auto"]().fit(X, y), X.assign(sold=X.sold + pd.Timedelta(days=3000))
    assert np.mean(model.predict(later) - model.predict(X)) == pytest.approx(30, rel=0.25)
    assert width(model, later).mean() > 1.1 * width(model, X).mean()


@pytest.mark.parametrize("name", ["gaussian", "linear"])
def test_without_an_intercept_a_category_keeps_every_level(name, sales):
    X, y = sales[0][["size", "region"]], sales[1]
    model = MODELS[name]().set_params(fit_intercept=False).fit(X, y)
    assert list(model.coef_names_[1:]) == [f"region[{region}]" for region in REGIONS]
    assert_allclose(model.predict(X), MODELS[name]().fit(X, y).predict(X), atol=0.05)


def test_levels_are_no_offset(sales):
    with pytest.raises(ValueError, match="'region' holds levels"):
        DistributionalMLERegressor(offset="region").fit(*sales)


def test_plots_have_an_axis_of_dates(sales):
    model = GaussianMLERegressor().fit(*sales)
    for kind in (plot.PredictionBandDisplay, plot.ResidualDisplay):
        display = kind.from_estimator(model, *sales, feature="sold")
        assert display.x.dtype.kind == "M"
        plt.close(display.figure_)


@pytest.mark.parametrize("layout", ["sparse", "runs", "string views"])
def test_a_column_in_any_layout_has_its_effects_and_plots(layout):
    generator = np.random.default_rng(0)
    x, v = generator.normal(size=90), np.arange(90) // 30
    plain = v.astype(float) if layout != "string views" else np.array(["a", "b", "c"])[v].tolist()
    if layout == "sparse":
        X = pd.DataFrame({"x": x, "v": pd.arrays.SparseArray(plain)})
    elif layout == "runs":
        X = pa.table({"x": x, "v": pc.run_end_encode(pa.array(plain))})
    else:
        X = pa.table({"x": x, "v": pa.array(plain, pa.string_view())})
    model = GaussianMLERegressor().fit(X, y := generator.normal(x + v))
    found = []
    for each in (X, pd.DataFrame({"x": x, "v": plain})):
        effects = plot.EffectDisplay.from_estimator(model, each, terms="v")
        bands = plot.PredictionBandDisplay.from_estimator(model, each, y, feature="v")
        margins = marginal_effects(model, each).to_frame()["estimate"]
        found.append(np.hstack([effects.effects[0].values, bands.centre, margins]))
        plt.close("all")
    assert_allclose(*found)


def test_a_wandering_trend_is_covered_forward_in_time():
    X, covered = pd.DataFrame({"day": pd.date_range("2020", periods=300)}), []
    for seed in range(20):
        generator = np.random.default_rng(seed)
        y = generator.normal(generator.normal(size=300).cumsum())
        low, high = MODELS["auto"]().fit(X[:200], y[:200]).predict_interval(X[200:]).T
        covered.append((low <= y[200:]) & (y[200:] <= high))
    assert 0.75 < np.mean(covered) < 0.97


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame,
        lambda X: pl.DataFrame(X).cast({"region": pl.Categorical}),
        lambda X: pl.DataFrame(X).cast({"region": pl.Enum(REGIONS)}),
        lambda X: pl.DataFrame(X).cast({"rooms": pl.Decimal(9, 2)}),
        pa.table,
        lambda X: pa.table(X | {"region": pa.array(X["region"]).dictionary_encode()}),
        lambda X: pa.table(pl.DataFrame(X)),
        lambda X: pa.table(pl.DataFrame(X).cast({"region": pl.Categorical})),
        lambda X: pd.DataFrame(X).astype({"region": pd.ArrowDtype(ARROW_LEVELS)}),
        lambda X: pd.DataFrame(X).assign(
            region=pd.arrays.ArrowExtensionArray(pa.array(X["region"]).dictionary_encode("encode"))
        ),
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_long_frames_with_gaps_are_read_alike(convert):
    generator = np.random.default_rng(0)
    codes, rooms = generator.integers(4, size=(2, 2500))
    X = {
        "region": [[*REGIONS, None][code] for code in codes],
        "rooms": [int(count) or None for count in rooms],
    }
    y, model = generator.normal(codes + rooms), HeteroscedasticMLERegressor(terms="auto")
    expected = model.fit(pd.DataFrame(X), y).predict(pd.DataFrame(X))
    assert_allclose(expected, codes + rooms, atol=0.3)
    assert_allclose(model.predict(convert(X)), expected)
    assert_allclose(model.fit(convert(X), y).predict(pd.DataFrame(X)), expected, atol=1e-6)
    unknown = X | {"region": [None] * len(y)}
    assert_allclose(model.predict(pl.DataFrame(unknown))[codes == 3], expected[codes == 3], 1e-6)


@pytest.mark.parametrize("alpha", [0.0, 30.0, "auto"])
def test_the_order_of_the_levels_changes_no_prediction(sales, alpha):
    X, y = sales
    y = y + (X.region == "West") * np.random.default_rng(1).normal(0, 0.5, len(y))
    frames = [X.assign(region=pd.Categorical(X.region, o)) for o in (REGIONS, REGIONS[::-1])]
    models = [HeteroscedasticMLERegressor(alpha=alpha).fit(frame, y) for frame in frames]
    assert_allclose(*(model.predict_interval(X) for model in models), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[:0], "no rows"),
        (lambda X: X.iloc[0], "not a Series"),
        (lambda X: X.iloc[0].to_dict(), "list of dicts"),
        (lambda X: pl.from_pandas(X).lazy(), "collect"),
    ],
)
def test_what_is_not_a_frame_of_rows_is_named(sales, change, message):
    model = GaussianMLERegressor().fit(*sales)
    for method in (model.predict, model.predict_interval):
        with pytest.raises((TypeError, ValueError), match=message):
            method(change(sales[0]))


def test_a_stray_value_and_a_column_of_another_type_are_named(sales):
    X, y = sales
    with pytest.raises(ValueError, match=r"beside '\?'"):
        GaussianMLERegressor().fit(X.assign(size=["?", *range(len(y) - 1)]), y)
    with pytest.raises(ValueError, match="'sold' has a type that cannot be read"):
        GaussianMLERegressor().fit(X.assign(sold=pd.interval_range(0, len(y))), y)
