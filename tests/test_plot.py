import runpy
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    MLEClassifier,
    plot,
    summary,
)
from sklearn_mle.families import FAMILIES, Binomial
from sklearn_mle.inference import estimate, profile_interval
from sklearn_mle.plot.data import short
from sklearn_mle.terms import Smooth

from .zoo import family_of

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def axes():
    """Axes to draw over, for tests of the numbers: making them is most of a plot's cost."""
    return plt.Figure().subplots(1, 4)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def data(random):
    X = random.uniform(-1, 1, size=(600, 1))
    return X, 2 * X[:, 0] + np.exp(X[:, 0]) * random.normal(size=600)


def assert_calibrated(axes, model, X, y, **options):
    calibration = plot.CalibrationDisplay.from_estimator(model, X, y, ax=axes, **options)
    assert_allclose(calibration.observed, calibration.levels, atol=0.06)
    assert_allclose(calibration.density, 1, atol=0.4)
    assert_allclose(calibration.by_spread.coverage, 0.9, atol=0.09)
    residuals = plot.ResidualDisplay.from_estimator(model, X, y, ax=axes[:2], **options).residuals
    assert stats.kstest(residuals, "norm").pvalue > 0.01


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_looks_right_on_its_own_draws(name, data, random, axes):
    X, family = data[0], family_of(name)
    rough = special.expit(data[1] / 2)
    if family.kind != "continuous":
        rough = random.binomial(1 if name == "binomial" else 4, rough)
    y = DistributionalMLERegressor(family).fit(X, rough).predict_dist(X).rvs(random_state=random)
    model = DistributionalMLERegressor(family).fit(X, y)
    assert_calibrated(axes, model, X, y)
    bands = plot.PredictionBandDisplay.from_estimator(model, X, y, coverage=0.9, ax=axes[0])
    assert_allclose(bands.intervals[0.9][::30], model.predict_interval(bands.x[::30, None]))


@pytest.mark.parametrize("case", ["censored", "past the limits", "truncated", "intervals"])
def test_incomplete_records_look_right(case, data, axes):
    X, y = data
    options = {"censoring": (-1, 2)}
    if case == "censored":
        y = np.clip(y, -1, 2)
    elif case == "truncated":
        X, y, options = X[y > -1.5], y[y > -1.5], {"truncation": (-1.5, None)}
    elif case == "intervals":
        y, options = np.floor(y)[:, None] + np.array([0, 1]), {"censoring": "interval"}
        y[y[:, 0] >= 3] = 3, np.inf
    model = DistributionalMLERegressor(features={"scale": "all"}, **options).fit(X, y)
    assert_calibrated(axes, model, X, y)
    bands = plot.PredictionBandDisplay.from_estimator(model, X, y, ax=axes[0])
    assert (bands.intervals[0.9].max() == 2) == (options.get("censoring") == (-1, 2))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_weights_are_trials_or_exposures(family, data, random, axes):
    X, size = data[0], random.integers(1, 30, 600)
    mean = special.expit(X[:, 0])
    y = (
        random.binomial(size, mean) if family == "binomial" else random.poisson(size * mean)
    ) / size
    model = DistributionalMLERegressor(family).fit(X, y, size)
    assert_calibrated(axes, model, X, y, sample_weight=size)
    with pytest.raises(ValueError, match="trials or exposures"):
        plot.ResidualDisplay.from_estimator(model, X, y)


@pytest.mark.parametrize("sign", [1, -1])
def test_residuals_see_through_pipelines_and_target_transforms(sign, data, axes):
    X, y = data
    model = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), GaussianMLERegressor()),
        func=lambda y: sign * np.log(y),
        inverse_func=lambda values: np.exp(sign * values),
    ).fit(X, np.exp(y))
    display = plot.ResidualDisplay.from_estimator(model, X, np.exp(y), ax=axes[:2])
    expected = special.ndtri(GaussianMLERegressor().fit(X, y).predict_dist(X).cdf(y))
    assert_allclose(display.residuals, expected, atol=1e-6)
    assert plot.CalibrationDisplay.from_estimator(model, X, np.exp(y), ax=axes).size == 600


def test_far_residuals_keep_their_size_on_both_sides(data, axes):
    model = GaussianMLERegressor().fit(*data)
    y = model.intercept_ + np.array([-20, 20]) * model.scale_
    low, high = plot.ResidualDisplay.from_estimator(model, [[0], [0]], y, ax=axes[:2]).residuals
    assert high == pytest.approx(-low)
    assert 15 < high < 20


def test_a_wrong_sigma_shows_in_groups_though_overall_coverage_is_right(data, axes):
    display = plot.CalibrationDisplay.from_estimator(
        GaussianMLERegressor().fit(*data), *data, ax=axes
    )
    coverage = display.by_prediction.coverage
    assert coverage.mean() == pytest.approx(0.9, abs=0.02)
    assert coverage[0] > 0.98 > 0.75 > coverage[-1]


def test_weights_count_rows_in_calibration(data, random, axes):
    (X, y), weight = data, random.integers(0, 3, 600)
    model, rows = GaussianMLERegressor().fit(X, y), np.repeat(np.arange(600), weight)
    weighted = plot.CalibrationDisplay.from_estimator(model, X, y, sample_weight=weight, ax=axes)
    repeated = plot.CalibrationDisplay.from_estimator(model, X[rows], y[rows], ax=axes)
    assert_allclose(weighted.density, repeated.density)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, sparse.coo_array, np.ndarray.tolist]
)
def test_bands_take_any_container(convert, width, data, axes):
    X, y = np.hstack([data[0] ** 2, data[0]])[:, -width:], data[1]
    plain, given = (
        plot.PredictionBandDisplay.from_estimator(
            GaussianMLERegressor().fit(each, y), each, y, feature=-1, subsample=50, ax=axes[0]
        )
        for each in (X, convert(X))
    )
    assert given.joined == (width == 1)
    assert len(given.data[0]) == 50
    assert_allclose(given.x, plain.x)
    assert_allclose(given.intervals[0.5], plain.intervals[0.5])


@pytest.mark.parametrize("codes", ["abc", [1, 2, 5]])
def test_bands_ask_only_for_categories_that_exist(codes, data):
    X = pd.DataFrame({"kind": list(codes) * 200})
    model = make_pipeline(OneHotEncoder(), GaussianMLERegressor()).fit(X, data[1])
    display = plot.PredictionBandDisplay.from_estimator(model, X)
    assert (len(np.unique(display.x)), display.ax_.get_xlabel()) == (3, "kind")


def test_coefficients_are_those_of_the_summary(data):
    model = HeteroscedasticMLERegressor(method="ml").fit(*data)
    options = {"covariance": "HC1", "confidence": 0.8}
    display = plot.CoefficientDisplay.from_estimator(model, *data, parameter="scale", **options)
    row = summary(model, *data, **options).to_frame().iloc[-1]
    (segment,) = display.ax_.collections[0].get_segments()
    assert_allclose(segment[:, 0], [row.lower, row.upper])
    assert len(plot.CoefficientDisplay.from_estimator(model, intercept=True).columns["term"]) == 4


def test_profile_crosses_its_threshold_at_the_interval(data):
    model = HeteroscedasticMLERegressor(method="ml").fit(*data)
    display = plot.ProfileDisplay.from_estimator(model, *data, "x0", parameter="scale")
    assert_allclose(display.interval, profile_interval(model, *data, "x0", parameter="scale"))
    heights = np.interp(display.interval, display.values, display.deviance)
    assert_allclose(heights, stats.chi2.ppf(0.95, 1), rtol=0.01)


def test_comparison_marks_what_is_withheld(data, random):
    X, y = data[0], random.poisson(np.exp(data[0][:, 0]))
    models = {"linear": LinearRegression(), "poisson": DistributionalMLERegressor("poisson")}
    display = plot.ComparisonDisplay.from_estimator(models, X, y, cv=3)
    assert [[text.get_text() for text in ax.texts] for ax in display.ax_] == [
        ["not comparable"],
        [],
        [],
    ]


def test_names_are_drawn_as_typed(data):
    name = r"$\nonsense$ <b>x</b>"  # which fails to draw if it is read as mathematics
    X, y = pd.DataFrame({name: data[0][:, 0]}), pd.Series(data[1], name=name)
    model, (figure, ax) = GaussianMLERegressor().fit(X, y), plt.subplots(5)
    plot.PredictionBandDisplay.from_estimator(model, X, y, ax=ax[0])
    plot.ResidualDisplay.from_estimator(model, X, y, kind="scatter", feature=name, ax=ax[1])
    plot.ProfileDisplay.from_estimator(model, X, y, name, ax=ax[2])
    plot.CoefficientDisplay.from_estimator(model, ax=ax[3])
    plot.ComparisonDisplay.from_estimator({name: model}, X, y, kind="r2", ax=ax[4])
    figure.canvas.draw()
    assert [each.get_xlabel() for each in ax[:3]] == [name] * 3
    assert [each.get_yticklabels()[0].get_text() for each in ax[3:]] == [name] * 2


def test_one_axes_is_divided_among_the_panels(data):
    figure, ax = plt.subplots()
    display = plot.ResidualDisplay.from_estimator(GaussianMLERegressor().fit(*data), *data, ax=ax)
    assert (display.figure_, len(display.ax_), plt.get_fignums()) == (figure, 2, [figure.number])
    with pytest.raises(ValueError, match="2 panels"):
        display.plot([ax] * 3)


@pytest.mark.parametrize(
    ("display", "options", "message"),
    [
        (plot.PredictionBandDisplay, {"coverage": 90}, "coverage must be"),
        (plot.PredictionBandDisplay, {"feature": 3}, "feature asks"),
        (plot.CalibrationDisplay, {"kind": "qq"}, "kind must be"),
        (plot.CalibrationDisplay, {"n_bins": 0}, "n_bins"),
        (plot.ResidualDisplay, {"subsample": 0}, "subsample"),
        (plot.CoefficientDisplay, {"parameter": "mean"}, "parameter must be"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(display, options, message, data):
    with pytest.raises(ValueError, match=message):
        display.from_estimator(GaussianMLERegressor().fit(*data), *data, **options)
    assert not plt.get_fignums()


def test_missing_matplotlib_gets_the_install_command(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"pip install 'sklearn-mle\[plot\]'"):
        plot.CoefficientDisplay.from_estimator(GaussianMLERegressor().fit(*data))


def test_import_loads_no_optional_package():
    # scikit-learn may itself load pandas, so only what is added after it counts.
    code = (
        "import sys, sklearn.compose; before = set(sys.modules); import sklearn_mle; "
        "sklearn_mle.plot.ProfileDisplay; "
        "print({'matplotlib', 'dask', 'pandas'} & (set(sys.modules) - before))"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root).strip() == b"set()"


def test_the_price_example_beats_its_baseline_and_saves_its_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["price_model.py", str(tmp_path)])
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "price_model.py"))
    assert list(names["comparison"].columns["verdict"]) == ["baseline", "better"]
    assert len(list(tmp_path.glob("*.png"))) == 5


@pytest.mark.parametrize("links", [None, {"mean": "probit"}])
def test_a_subclass_of_binomial_has_trials(links):
    class Renamed(Binomial):
        name = "renamed"

    random = np.random.default_rng(0)
    X, trials = random.normal(size=(200, 1)), random.integers(5, 30, 200)
    y = random.binomial(trials, 0.8) / trials
    models = (
        DistributionalMLERegressor(f, links=links).fit(X, y, trials)
        for f in (Renamed(), Binomial())
    )
    displays = (plot.ResidualDisplay.from_estimator(m, X, y, sample_weight=trials) for m in models)
    assert_allclose(*(display.residuals for display in displays))


@pytest.fixture(scope="module")
def shops():
    """A raw table at the scale of house prices, with a fit of each kind of term."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 3, (600, 3)), columns=["a", "b", "c"])
    X["$town$"] = [f"$\\town{code}$" for code in random.integers(0, 40, 600)]
    X["kind"], X["day"] = random.choice(["p", "q"], 600), pd.date_range("2020-01-01", periods=600)
    weekend = X.day.dt.dayofweek > 4
    y = 1e5 * random.normal(
        9 + 3 * np.sin(2 * X.a) * (X.kind == "p") + X.b * X.c / 3 + weekend, 0.3
    )
    terms = ["$town$", Smooth("a", by="kind"), Smooth("b", "c"), Smooth("day", period=7)]
    return X, y, HeteroscedasticMLERegressor(loc_features=terms, scale_features=["a"]).fit(X, y)


def overlaps(ax):
    ax.figure.canvas.draw()
    low, high = sorted(ax.get_xlim())
    shown = [t for t in ax.get_xticklabels() if low <= t.get_position()[0] <= high]
    boxes = [text.get_window_extent() for text in shown if not 0 < text.get_rotation() < 90]
    return any(left.overlaps(right) for left, right in pairwise(boxes))


def test_effects_are_the_terms_own_and_the_strongest_come_first(shops):
    X, _, model = shops
    display = plot.EffectDisplay.from_estimator(model, X)
    labels = [effect.label for effect in display.effects]
    assert labels == ["Smooth(a, by=kind)", "Smooth(b, c)", "Smooth(day)", "$town$"]
    curves, surface, cycle, _ = display.effects
    rows = X.iloc[[0] * len(curves.grids[0])].assign(a=curves.grids[0], kind="q")
    assert_allclose(np.diff(curves.values[:, 1]), np.diff(model.predict(rows)), atol=1e-4)
    assert (surface.values.shape, len(cycle.values)) == ((30, 30), 8)
    assert not any(map(overlaps, display.ax_))
    assert len(plot.EffectDisplay.from_estimator(model, X, terms="kind").effects) == 1


def test_a_line_has_the_band_of_its_slope_in_the_users_units(data):
    X = pd.DataFrame({"size": 50 + 10 * data[0][:, 0], "kind": list("abc") * 200})
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    model = make_pipeline(encode, GaussianMLERegressor()).fit(X, data[1])
    line, levels = plot.EffectDisplay.from_estimator(model, X).effects
    slope = GaussianMLERegressor().fit(X, data[1]).summary().to_frame().iloc[1]
    distance = line.grids[0][-1] - X["size"].mean()
    assert_allclose(
        [line.lower[-1], line.upper[-1]], [slope.lower * distance, slope.upper * distance]
    )
    assert levels.features[0].levels == ("a", "b", "c")
    with pytest.raises(ValueError, match="no terms"):
        plot.EffectDisplay.from_estimator(model, X, parameter="scale")
    with pytest.raises(ValueError, match="terms must be among 'kind', 'size'"):
        plot.EffectDisplay.from_estimator(model, X, terms=["colour"])


def test_plots_by_a_category_name_its_levels_without_collisions(shops):
    X, y, model = shops
    for display in (plot.PredictionBandDisplay, plot.ResidualDisplay, plot.CalibrationDisplay):
        axes = np.ravel(display.from_estimator(model, X, y, feature="$town$").ax_)
        assert {text.get_text() for text in axes[-1].get_xticklabels()} < set(X["$town$"])
        assert not any(map(overlaps, axes))


def test_calibration_and_worms_take_each_level_by_itself(shops, axes):
    X, y, model = shops
    found = plot.CalibrationDisplay.from_estimator(model, X, y, feature="kind", ax=axes).by_feature
    covered = pd.Series(model.predict_dist(X).covers(y)).groupby(X.kind).mean()
    assert_allclose(found.coverage, covered[found.value])
    worms = plot.WormDisplay.from_estimator(model, X, y, feature="kind", ax=axes[:2]).residuals
    expected = special.ndtri(model.predict_dist(X).cdf(y))[X.kind == "q"]
    assert_allclose(worms["kind: q"], expected, atol=1e-9)


def test_centiles_are_the_quantiles_of_the_reference_row(shops, axes):
    X, y, model = shops
    options = {"feature": "a", "by": "kind", "q": [0.1, 0.9], "reference": X[5:6], "ax": axes[:2]}
    x, found = plot.CentileDisplay.from_estimator(model, X, y, **options).curves["kind: q"]
    rows = X.iloc[[5] * len(x)].assign(a=x, kind="q")
    assert_allclose(found, model.predict_quantile(rows, [0.1, 0.9]))


def test_survival_curves_are_the_familys_within_their_bands(data, random, axes):
    X, times = data[0], np.exp(data[0][:, 0]) * random.weibull(2, 600)
    model = DistributionalMLERegressor("weibull", censoring=(None, 2)).fit(X, times.clip(0, 2))
    found = plot.SurvivalDisplay.from_estimator(model, [[0], [1]], times=[0.5, 1, 3], ax=axes[0])
    scale, shape = (values[:, None] for values in model.predict_parameters([[0], [1]]).values())
    assert_allclose(found.curves, stats.weibull_min.sf(found.times, shape, 0, scale))
    assert (np.diff([found.bands[0], found.curves, found.bands[1]], axis=0) > 0).all()
    assert found.bands.min() >= 0 and found.bands.max() <= 1


def test_many_coefficients_are_cut_to_the_clearest_and_sorted(random):
    X = random.normal(size=(1000, 300))
    model = GaussianMLERegressor().fit(X, X[:, 200] - X[:, 100] + random.normal(size=1000))
    display = plot.CoefficientDisplay.from_estimator(model)
    assert display.columns["term"][[0, -1]].tolist() == ["x200", "x100"]
    assert display.figure_.get_figheight() < 7


def test_a_band_may_show_the_uncertainty_of_its_centre_on_a_log_axis(data):
    X, y = np.exp(3 * data[0]), data[1]
    model = GaussianMLERegressor().fit(X, y)
    display = plot.PredictionBandDisplay.from_estimator(model, X, confidence=0.8, log_x=True)
    expected = estimate(model, display.x[:, None], confidence=0.8).to_frame()[["lower", "upper"]]
    assert_allclose(display.uncertainty[0.8], expected, 1e-6)
    assert np.ptp(np.diff(np.log(display.x))) < 1e-9
    with pytest.raises(ValueError, match="all positive"):
        plot.PredictionBandDisplay.from_estimator(model, -X, log_x=True)


def test_one_wide_interval_does_not_flatten_the_bands(data):
    X, y = np.hstack([data[0], data[0] ** 2]), data[1]
    model = GaussianMLERegressor().fit(X, y)
    X[0, 1] = 1e4
    display = plot.PredictionBandDisplay.from_estimator(model, X, y, feature=0)
    assert np.ptp(display.intervals[0.9]) > 100 * np.ptp(y) > 50 * np.ptp(display.ax_.get_ylim())


def test_a_label_that_rounds_up_takes_the_next_unit():
    labels = [short(value) for value in (999_400, 999_800, -999.7e6, 9999.7, 2024, 0.01234)]
    assert labels == ["999k", "1M", "-1B", "10k", "2024", "0.0123"]


def drawn_effect(x):
    X, generator = pd.DataFrame({"x": x}), np.random.default_rng(0)
    model = HeteroscedasticMLERegressor(terms="auto", scale_features=[])
    model.fit(X, generator.normal(X.x.rank() / len(X), 0.1))
    return plot.EffectDisplay.from_estimator(model, X).ax_


@pytest.mark.parametrize(
    ("change", "axis"),
    [
        (lambda z: z, "x"),
        (lambda z: np.exp(2 * z), "x (log axis)"),
        (lambda z: np.floor(np.exp(2 * z)), "x (compressed axis)"),
        (lambda z: 100 - np.exp(2 * z), "x (compressed axis)"),
    ],
)
def test_a_skewed_column_is_spread_along_its_axis(change, axis):
    ax = drawn_effect(x := change(np.random.default_rng(0).normal(size=400)))
    assert (ax.get_title(), ax.get_xlabel()) == ("x", axis)
    ends = np.c_[np.quantile(x, [0.1, 0.9]), [0, 0]]
    assert np.ptp((ax.transData - ax.transAxes).transform(ends)[:, 0]) > 0.25
    assert not overlaps(ax)


def test_effects_are_blank_where_there_are_no_rows():
    generator = np.random.default_rng(0)
    ax = drawn_effect(x := generator.integers(0, 20, 300) + 80 * (np.arange(300) % 2))
    spans = [line.get_xdata() for line in ax.lines if line.get_linewidth() == 2]
    assert [(own[0], own[-1]) for own in spans if len(own)] == [(0, 19), (80, 99)]

    X = np.c_[x := generator.random(300), x + generator.random(300) / 5]
    model = HeteroscedasticMLERegressor(loc_features=[Smooth(0, 1, n_basis=4)], scale_features=[])
    model.fit(X, generator.normal(x))
    blank = plot.EffectDisplay.from_estimator(model, X).ax_.collections[0].get_array().mask
    assert blank[0, -1] and blank[-1, 0] and not blank.diagonal().any()


def test_one_rows_steps_lead_to_its_prediction(shops):
    X, _, model = shops
    display = plot.ContributionDisplay.from_estimator(model, X[:1], max_columns=2)
    assert display.names[-1] == f"{X.shape[1] - 2} more" and " = " in display.names[0]
    last = display.ax_.patches[-1]
    assert_allclose(last.get_x() + last.get_width(), model.predict(X[:1])[0])
    with pytest.raises(ValueError, match="one row"):
        plot.ContributionDisplay.from_estimator(model, X)


def test_the_whole_models_columns_come_in_order_of_importance(shops):
    X, _, model = shops
    display = plot.ImportanceDisplay.from_estimator(model, X, subsample=50)
    order = np.argsort(-model.feature_importances_)
    assert display.names == list(X.columns[order]) and display.values.shape == (50, X.shape[1])
    assert_allclose(display.importances, model.feature_importances_[order])
    assert np.isnan(display.ranks[:, display.names.index("kind")]).all()
    assert not overlaps(display.ax_)


def test_an_automatic_week_is_drawn_once():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=140)})
    y = np.random.default_rng(0).normal(3 * (X["day"].dt.day_of_week > 4))
    model = HeteroscedasticMLERegressor(terms="auto", scale_features=[]).fit(X, y)
    week = plot.EffectDisplay.from_estimator(model, X, max_terms=1).effects[0]
    assert week.title == "day, weekly" and np.ptp(week.grids[0]) == 7
    assert list(week.values > 1) == [False] * 5 + [True, True, False]
    assert "weekly" in model.summary().by_column.columns["effect"][0]


@pytest.mark.parametrize(
    "options", [{"terms": "auto"}, {"features": {"loc": [Smooth("x", by="kind")]}}]
)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_the_effect_of_a_missing_number_is_drawn_beside_its_curve(options, convert, random):
    x = np.where(random.random(400) < 0.2, np.nan, random.random(400))
    X = convert({"x": x, "kind": ["p", "q"] * 200})
    model = DistributionalMLERegressor(**options).fit(X, random.normal(np.nan_to_num(x, nan=9)))
    display = plot.EffectDisplay.from_estimator(model, X, max_terms=1)
    (effect,), (strip,) = display.effects, display.ax_.child_axes
    least, missing = model.predict(convert({"x": [np.nanmin(x), np.nan], "kind": ["p", "p"]}))
    value, lower, upper = effect.missing[:, 0]
    assert_allclose(value - effect.values.flat[0], missing - least)
    assert lower < value < upper < display.ax_.get_ylim()[1]
    assert strip.get_xticklabels()[0].get_text() == "missing"
    assert_allclose(strip.collections[1].get_offsets()[:, 1], effect.missing[0])


@pytest.mark.parametrize(
    ("classes", "options", "scale"),
    [
        (["repaid", "default"], {}, "log odds of 'repaid'"),
        ([1, 2], {"link": "probit"}, "probit probability of 2"),
        ([0, 1], {}, "log odds of y = 1"),
        (["poor", "ok", "good"], {"ordered": ["poor", "ok", "good"]}, "score towards 'good'"),
    ],
)
def test_a_classifiers_plots_name_the_class_that_they_favour(classes, options, scale, data):
    X, y = data[0], np.take(classes, np.digitize(data[1], [0, 1][: len(classes) - 1]))
    model = MLEClassifier(**options).fit(X, y)
    assert plot.EffectDisplay.from_estimator(model, X).ax_.get_ylabel().endswith(scale)
    assert plot.ImportanceDisplay.from_estimator(model, X).ax_.get_xlabel().endswith(scale)
    one_row = plot.ContributionDisplay.from_estimator(model, X[:1])
    assert one_row.ax_.get_xlabel().lower().endswith(scale)


def test_an_automatic_term_behind_a_pipeline_is_titled_by_the_users_column(data):
    X = pd.DataFrame({"size": data[0][:, 0]})
    model = make_pipeline(StandardScaler(), DistributionalMLERegressor(terms="auto"))
    assert plot.EffectDisplay.from_estimator(model.fit(X, data[1]), X).ax_.get_title() == "size"
