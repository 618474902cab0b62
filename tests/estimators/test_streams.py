"""``partial_fit``."""

import pickle
import pickletools
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
)
from sklearn_mle.families import FAMILIES
from sklearn_mle.terms import Interaction, Smooth

from ..zoo import estimator, simulate


def streamed(model, X, y, size, weight=None):
    model = clone(model)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], None if weight is None else weight[rows])
    return model


def gap_in_errors(model, batch):
    ours, theirs = (each.summary().columns for each in (model, batch))
    return np.nanmax(np.abs(ours["estimate"] - theirs["estimate"]) / theirs["std_error"])


def sensors(rows, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, 5))
    return X, generator.normal(X @ [1, -1, 0.5, 0, 2], np.exp(X[:, 0] / 2)), generator


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_is_the_batch_fit(size, options, weighted):
    X, y, generator = sensors(200)
    X = np.c_[X * [1, 1e6, 1e-4, 1, 1] + [0, 0, 0, 2000, 0], np.arange(200) > 150]
    weight = generator.uniform(0.2, 3, 200) if weighted else None
    batch = GaussianMLERegressor(**options).fit(X, y, weight)
    model = streamed(batch, X, y, size, weight)
    for name in ("coef_", "intercept_", "scale_", "log_likelihood_", "singular_"):
        assert_allclose(getattr(model, name), getattr(batch, name), 1e-8, err_msg=name)
    assert_allclose(model.predict_interval(X), batch.predict_interval(X), 1e-8)


def test_least_squares_goes_on_from_fit_with_several_targets_and_sparse_rows():
    X, y, _ = sensors(300)
    X, Y = X * (X > 0), np.c_[y, y**2]
    model = GaussianMLERegressor().fit(X[:100], Y[:100])
    model.partial_fit(sparse.csr_array(X[100:]), Y[100:])
    assert_allclose(model.coef_, LinearRegression().fit(X, Y).coef_, 1e-9)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_ends_near_the_batch_fit(name):
    X, y, _ = simulate(name, 20_000)
    batch = estimator(name).fit(X, y)
    assert gap_in_errors(streamed(batch, X, y, 500), batch) < 0.5


def test_intervals_cover_on_the_way_in_constant_memory_and_through_pickles():
    X, y, _ = sensors(20_000)
    model, covered, sizes = HeteroscedasticMLERegressor().partial_fit(X[:500], y[:500]), [], set()
    for start in range(500, len(y), 500):
        rows = slice(start, start + 500)
        covered.append(model.predict_dist(X[rows]).covers(y[rows]).mean())
        sizes.add(len(stored := pickle.dumps(model.partial_fit(X[rows], y[rows]))))
        model = pickle.loads(stored)
    assert 0.89 < np.mean(covered) < 0.91 and max(sizes) < min(sizes) + 100 < 12_000
    batch = HeteroscedasticMLERegressor().fit(X, y)
    assert gap_in_errors(model, batch) < 0.5
    assert_allclose(model.log_likelihood_, batch.log_likelihood_, atol=5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stream_of_single_rows():
    X, y, _ = sensors(500)
    batch = HeteroscedasticMLERegressor().fit(X, y)
    assert gap_in_errors(model := streamed(batch, X, y, 1), batch) < 1
    assert y[0].tobytes() not in pickle.dumps(model)


def test_a_wrong_line_stays_as_good_as_least_squares():
    X, _, generator = sensors(10_000)
    y = generator.normal(np.exp(X[:, 0]) + X[:, 1], np.exp(X[:, 0] / 2) / 3)
    model = streamed(HeteroscedasticMLERegressor(), X, y, 500)
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.002
    assert 0.86 < model.predict_dist(X).covers(y).mean() < 0.96


def test_overdispersion_is_followed():
    X, _, generator = sensors(10_000)
    y = generator.negative_binomial(3, 3 / (3 + 10 * np.exp(X[:, 0] / 3)))
    batch = DistributionalMLERegressor("poisson").fit(X, y)
    model = streamed(batch, X, y, 500)
    assert_allclose(*(m.summary().columns["std_error"] for m in (model, batch)), 0.1)
    assert 0.89 < model.predict_dist(X).covers(y).mean() < 0.95


def mean_width(model, X):
    return np.diff(model.predict_interval(X)).mean()


@pytest.mark.parametrize("place", [5, 250, 1000, 5900])
@pytest.mark.parametrize("wild", [100, 9999])
def test_a_wild_count_leaves_intervals_like_those_of_one_fit(place, wild):
    X, _, generator = sensors(6000)
    y = generator.poisson(np.exp(1 + X[:, 0] / 2))
    y[place] = wild
    batch = DistributionalMLERegressor("poisson").fit(X[:, :2], y)
    is_far = (wild, place) == (9999, 1000)  # for a time, the stream is over 2 errors from one fit
    with pytest.warns(ConvergenceWarning, match="wild") if is_far else nullcontext():
        model, X, y = streamed(batch, X[:, :2], y, 200), X[:1000, :2], y[:1000]
    assert model.predict_dist(X).covers(y).mean() > 0.9
    assert 0.5 < mean_width(model, X) / mean_width(batch, X) < 2


def test_a_wild_number_of_successes_leaves_intervals_like_those_of_one_fit():
    X, _, generator = sensors(4000)
    y = generator.binomial(10_000, expit(X[:, 0] / 2 - 7))
    X[:, 4], y[1000] = 10_000, 9999
    batch = DistributionalMLERegressor("binomial", trials=4).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="wild"):
        model, X, y = streamed(batch, X, y, 200), X[:300], y[:300]
    assert model.predict_dist(X).covers(y).mean() > 0.9
    assert 0.5 < mean_width(model, X) / mean_width(batch, X) < 2


@pytest.mark.parametrize("size", [20, 200])
@pytest.mark.parametrize("mixing", ["constant factor", "gamma", "lognormal"])
def test_overdispersed_intervals_are_those_of_one_fit(mixing, size):
    X, _, generator = sensors(4000)
    mean = np.exp(2 + X[:, 0] / 2)
    rate = {
        "constant factor": generator.gamma(mean / 3, 3),
        "gamma": generator.gamma(2, mean / 2),
        "lognormal": mean * generator.lognormal(0, 1.5, 4000),
    }[mixing]
    batch = DistributionalMLERegressor("poisson").fit(X, y := generator.poisson(rate))
    assert_allclose(mean_width(streamed(batch, X, y, size), X), mean_width(batch, X), 0.05)


def outcomes(family, rows=4000):
    X, y, generator = sensors(rows)
    mean = np.exp(X[:, 0] / 2)
    y = {
        "normal": y,
        "binomial": generator.binomial(1, expit(X[:, 0] - 1)),
        "poisson": generator.poisson(3 * mean),
        "gamma": generator.gamma(3, mean),
    }[family]
    features = {"scale": "all"} if family == "normal" else None
    return DistributionalMLERegressor(family, features=features), X, y


@pytest.mark.filterwarnings("ignore::sklearn_mle.exceptions.NoMaximumWarning")
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("family", ["normal", "binomial", "poisson", "gamma"])
def test_a_file_sorted_by_y_ends_near_one_fit(family, sign):
    model, X, y = outcomes(family)
    order = np.argsort(sign * y, kind="stable")
    stream = streamed(model, X[order], y[order], 200)
    assert stream.converged_ and gap_in_errors(stream, model.fit(X, y)) < 1


@pytest.mark.parametrize(("forgetting", "batches"), [(0, 2), (0.001, 1)])
@pytest.mark.parametrize("family", ["normal", "binomial", "poisson", "gamma"])
def test_shuffled_rows_are_soon_let_go(family, forgetting, batches):
    model, X, y = outcomes(family, 200 * batches)
    stored = pickle.dumps(streamed(model.set_params(forgetting=forgetting), X, y, 200))
    assert X[0, 0].tobytes() not in stored


def test_rows_are_let_go_without_an_intercept_too():
    X, y, _ = sensors(400)
    stream = streamed(DistributionalMLERegressor(fit_intercept=False), X := X + 2000, y, 200)
    assert X[0, 0].tobytes() not in pickle.dumps(stream)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("family", ["normal", "binomial", "gamma"])
def test_sorted_rows_that_were_not_kept_give_a_warning(family, sign):
    model, X, y = outcomes(family)
    order = np.argsort(sign * y, kind="stable")
    start = np.flatnonzero(y[order] != y[order[0]])[0] + 200
    model.fit(X[order[:start]], y[order[:start]])
    with pytest.warns(ConvergenceWarning, match="order of the rows.*Shuffle"):
        for rows in np.array_split(order[start:], 10):
            model.partial_fit(X[rows], y[rows])
    assert not model.converged_ and model.outcome_ == "stopped"
    assert model.set_params(forgetting=0.001).partial_fit(X, y).converged_


@pytest.mark.parametrize("family", ["normal", "binomial", "poisson", "gamma"])
def test_rows_may_be_sorted_by_a_feature(family):
    model, X, y = outcomes(family)
    order = np.argsort(X[:, 0])
    assert gap_in_errors(streamed(model, X[order], y[order], 400), model.fit(X, y)) < 1


@pytest.mark.parametrize("family", ["poisson", "normal"])
def test_a_wild_row_is_not_taken_for_sorted_rows(family):
    model, X, y = outcomes(family)
    y[999] = 9999
    with pytest.warns(ConvergenceWarning, match="wild rows have moved"):
        stream = streamed(model, X[:1000], y[:1000], 200)
    assert not stream.converged_ and gap_in_errors(stream, model.fit(X[:1000], y[:1000])) > 1


@pytest.mark.parametrize("family", ["poisson", "normal", "gamma"])
def test_first_rows_that_a_wild_one_rules_are_kept_and_refitted(family):
    model, X, y = outcomes(family)
    y[100] = 9999
    stream = streamed(model, X, y, 200)
    assert stream.converged_ and gap_in_errors(stream, model.fit(X, y)) < 1


def test_a_first_fit_whose_noise_a_wild_row_has_ruled_gives_a_warning():
    model, X, y = outcomes("normal")
    y[100] = 9999
    model.fit(X[:200], y[:200])
    with pytest.warns(ConvergenceWarning, match="a wild y came first"):
        for rows in np.arange(200, 4000).reshape(-1, 200):
            model.partial_fit(X[rows], y[rows])
    assert not model.converged_


def skewed(family, seed=2):
    """Return a model and 6,000 rows of counts or amounts."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(6000, 2))
    mean = np.exp(1 + X[:, 0] / 2)
    y = generator.negative_binomial(2, 2 / (2 + mean))
    if family in ("gamma", "lognormal", "normal"):
        y = generator.gamma(3, mean / 3)
    elif family.startswith("zero_inflated"):
        y = y * (generator.random(6000) > 0.3)
    features = {"scale": "all"} if family == "normal" else None
    return DistributionalMLERegressor(family, features=features), X, y


@pytest.mark.parametrize("place", [100, 3000, 5900])
@pytest.mark.parametrize("wild", [999_999, 10**8])
@pytest.mark.parametrize(
    "family",
    [
        "negative_binomial",
        "poisson",
        "zero_inflated_poisson",
        "zero_inflated_negative_binomial",
        "gamma",
        "lognormal",
        "normal",
    ],
)
def test_after_a_wild_y_a_stream_is_near_one_fit_or_warns(family, wild, place):
    model, X, y = skewed(family)
    y[place] = wild
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        stream = streamed(model, X, y, 400)
    messages = [str(each.message) for each in caught if each.category is ConvergenceWarning]
    if stream.converged_:
        assert gap_in_errors(stream, model.fit(X, y)) < 1
    else:
        assert "wild" in messages[-1] and stream.outcome_ == "stopped"


def test_under_forgetting_a_wild_count_gives_a_warning_until_it_has_faded():
    model, X, y = skewed("negative_binomial")
    clean = streamed(model.set_params(forgetting=0.002), X, y, 200)
    y[1000] = 10**8
    model = streamed(model, X[:1000], y[:1000], 200)
    for rows in np.arange(1000, 6000).reshape(-1, 200):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.partial_fit(X[rows], y[rows])
        assert bool(caught) != model.converged_
        assert not (model.converged_ and rows[0] < 2000)
    assert model.converged_ and gap_in_errors(model, clean) < 1


@pytest.mark.filterwarnings("ignore::sklearn_mle.exceptions.NoMaximumWarning")
@pytest.mark.parametrize("seed", range(4))
def test_sorted_rows_that_no_update_can_follow_are_refitted(seed):
    model, X, y = skewed("negative_binomial", seed)
    order = np.argsort(y, kind="stable")[:4000]
    stream = streamed(model, X[order], y[order], 200)
    assert stream.converged_ and gap_in_errors(stream, model.fit(X[order], y[order])) < 1


@pytest.mark.parametrize("kind", [GaussianMLERegressor, HeteroscedasticMLERegressor])
def test_forgetting_follows_a_change(kind):
    X, y, _ = sensors(8000)
    y[4000:] = 3 * y[4000:] + 5
    model = streamed(kind(forgetting=0.002), X, y, 100)
    assert_allclose([model.intercept_, *model.coef_], [5, 3, -3, 1.5, 0, 6], atol=0.5)
    assert 0.86 < model.predict_dist(X[4000:]).covers(y[4000:]).mean() < 0.94


def test_forgetting_is_a_weight_on_each_batch():
    X, y, _ = sensors(300)
    weight = 0.99 ** np.repeat([200, 100, 0], 100)
    model = streamed(GaussianMLERegressor(forgetting=0.01), X, y, 100)
    assert_allclose(model.coef_, LinearRegression().fit(X, y, weight).coef_, 1e-9)


@pytest.mark.parametrize("kind", [GaussianMLERegressor, HeteroscedasticMLERegressor])
def test_a_batch_that_fails_or_weighs_nothing_changes_nothing(kind):
    X, y, generator = sensors(1000)
    X = pd.DataFrame(X, columns=list("abcde")).assign(site=generator.choice(["n", "s"], 1000))
    model, batch = streamed(kind(), X, y, 250), kind().fit(X, y)
    assert gap_in_errors(model, batch) < 0.5
    before = pickle.dumps(model)
    model.partial_fit(X[:9], y[:9], np.zeros(9))
    for rows, targets, message in [
        (X[:9].assign(site="west"), y[:9], "'west'"),
        (X[:9].assign(b=np.nan), y[:9], "NaN.*'b'"),
        (X[:9], y[:9] * np.inf, "Input y"),
        (X[:9].drop(columns="a"), y[:9], "feature names"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, targets)
    assert pickle.dumps(model) == before


def test_a_column_that_begins_to_vary_is_named():
    X, y, _ = sensors(1000)
    X[:900, 3] = 2.0
    model = HeteroscedasticMLERegressor().fit(X[:500], y[:500]).partial_fit(X[500:900], y[500:900])
    with pytest.raises(ValueError, match="'x3' have been constant"):
        model.partial_fit(X[900:], y[900:])


def test_what_cannot_be_updated_says_so():
    assert not hasattr(HeteroscedasticMLERegressor(terms="auto"), "partial_fit")
    X, y, _ = sensors(300)
    with pytest.raises(ValueError, match="no Smooth or Random"):
        HeteroscedasticMLERegressor(loc_features=[Smooth(0)]).fit(X, y).partial_fit(X, y)


@pytest.mark.parametrize("kind", [GaussianMLERegressor, HeteroscedasticMLERegressor])
def test_a_level_that_stops_occurring_is_not_forgotten_altogether(kind):
    X, y, _ = sensors(20_000)
    X[:, 3] = (np.arange(len(y)) < 400) & (np.arange(len(y)) % 2 == 0)
    model = streamed(kind(forgetting=0.01), X, y + 2 * X[:, 3], 200)
    assert abs(model.coef_[3] - 2) < 0.7


@pytest.mark.parametrize(("shift", "factor"), [(50, 1), (0, 10)])
def test_a_sudden_change_ends_near_the_batch_fit(shift, factor):
    X, y, generator = sensors(3000)
    y = X[:, 0] + np.where(np.arange(3000) < 300, 1, factor) * generator.normal(size=3000)
    y[300:] += shift
    constant = DistributionalMLERegressor().fit(X, y)
    assert gap_in_errors(streamed(constant, X, y, 100), constant) < 0.05
    model = streamed(HeteroscedasticMLERegressor(), X, y, 100)
    assert abs(model.intercept_ - constant.intercept_) < 0.1 * y.std()
    assert 0.86 < model.predict_dist(X).covers(y).mean() < 0.94


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stream_waits_for_its_first_event():
    X, _, generator = sensors(4000)
    y = generator.poisson(0.5, 4000) * (np.arange(4000) > 1500)
    model = streamed(DistributionalMLERegressor("poisson"), X, y, 500)
    assert_allclose(model.predict(X).mean(), y.mean(), 0.15)


@pytest.mark.parametrize(
    "change", [{"family": "student_t"}, {"alpha": 5}, {"fit_intercept": False}]
)
def test_arguments_that_define_the_model_cannot_change_in_a_stream(change):
    X, y, _ = sensors(300)
    model = DistributionalMLERegressor().fit(X, y).set_params(forgetting=0.01).partial_fit(X, y)
    with pytest.raises(ValueError, match=f"other values of '{next(iter(change))}'"):
        model.set_params(**change).partial_fit(X, y)


@pytest.mark.parametrize("forgetting", [0.02, 0.1])
def test_a_short_memory_of_wandering_columns_refuses_no_batch(forgetting):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 3)).cumsum(axis=0)
    y = generator.normal(X[:, 0] + 0.02 * X[:, 1] * X[:, 2], 0.3)
    model = HeteroscedasticMLERegressor(forgetting=forgetting)
    for rows in np.arange(3000).reshape(-1, 60):
        model.partial_fit(X[rows], y[rows])
        assert 0.1 < np.median(model.predict_parameters(X[rows])["scale"]) < 10


@pytest.mark.parametrize("side", [-1, 1])
def test_a_row_with_a_wild_x_is_added(side):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(2000, 2))
    y = generator.normal(X[:, 0], np.exp(0.3 * X[:, 1]))
    X[1000, 1] = 300 * side
    model = HeteroscedasticMLERegressor(forgetting=0.01)
    for rows in np.arange(2000).reshape(-1, 50):
        model.partial_fit(X[rows], y[rows])
    assert model.predict_dist(X[-500:]).covers(y[-500:], 0.9).mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("make", [GaussianMLERegressor, HeteroscedasticMLERegressor])
def test_the_second_level_of_a_category_is_not_ignored(make):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.normal(size=400), "month": ["May"] * 200 + ["June"] * 200})
    y = generator.normal(X.x + 5 * (X.month == "June"))
    model = make().partial_fit(X[:200], y[:200])
    with pytest.raises(ValueError, match=r"'month'.*'June'"):
        model.partial_fit(X[200:], y[200:])
    unused = HeteroscedasticMLERegressor(loc_features=["x"], scale_features=[])
    assert streamed(unused, X, y, 200).model_.training.n_rows == 400


def test_a_weibull_stream_follows_a_sudden_rise_of_the_noise():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(2400, 2))
    noise = np.where(np.arange(2400) < 400, 0.01, 0.5) * np.exp(0.6 * X[:, 1])
    y = np.exp(0.3 * X[:, 0]) * generator.weibull(1 / noise)
    model = DistributionalMLERegressor("weibull", features={"shape": "all"}, forgetting=0.01)
    model = streamed(model, X, y, 100)
    assert model.predict_dist(X[-500:]).covers(y[-500:], 0.9).mean() == pytest.approx(0.9, abs=0.06)


def stores(labels=(1, 2, 3)):
    """Return rows whose first eight lack the first level, and whose second level stands out."""
    X, _, generator = sensors(300)
    codes = np.r_[[1, 2] * 4, generator.integers(0, 3, 292)]
    frame = pd.DataFrame({"x": X[:, 0], "store": np.array(labels)[codes]})
    return frame, generator.normal(frame.x + 5 * (codes == 1), 0.1)


def assert_same_fit(model, batch):
    assert list(model.coef_names_) == list(batch.coef_names_)
    assert_allclose(model.coef_, batch.coef_, 1e-6)


@pytest.mark.parametrize("labels", [(1, 2, 3), ("1", "2", "3"), ("a", "b", None)])
@pytest.mark.parametrize("kind", [GaussianMLERegressor, DistributionalMLERegressor])
def test_a_category_stays_one_when_an_early_batch_adds_a_level(kind, labels):
    (X, y), model, types = stores(labels), kind(), {"store": "category"}
    for rows in (slice(8), slice(8, None)):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows].astype(types), y[rows])))
    assert_same_fit(model, kind().fit(X.astype(types), y))


FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dicts": lambda columns: pl.DataFrame(columns).to_dicts(),
}


@pytest.mark.parametrize("later", FORMS)
@pytest.mark.parametrize("first", FORMS)
@pytest.mark.parametrize("labels", [(1, 2, 3), ("a", "b", "c")])
def test_early_batches_may_differ_in_library_and_in_numeric_type(labels, first, later):
    (X, y), model = stores(labels), DistributionalMLERegressor()
    X["visits"] = np.arange(300) % 5
    model.partial_fit(FORMS[first](X[:8].to_dict("list")), y[:8])
    model.partial_fit(FORMS[later](X[8:].astype({"visits": float}).to_dict("list")), y[8:])
    assert_same_fit(model, clone(model).fit(X, y))


@pytest.mark.parametrize("missing", [None, np.nan])
def test_an_unused_column_may_be_empty_at_first(missing):
    (X, y), model = stores(("a", "b", "c")), DistributionalMLERegressor(features={"loc": ["x"]})
    model.partial_fit(X[:8].assign(note=missing), y[:8])
    model.partial_fit(X[8:].assign(note="late"), y[8:])
    assert_same_fit(model, clone(model).fit(X.assign(note="late"), y))


@pytest.mark.parametrize("form", [sparse.csr_array, np.float32, lambda X: None])
def test_early_batches_may_be_sparse_or_single_or_have_no_columns(form):
    X, y, _ = sensors(20)
    model = DistributionalMLERegressor()
    for rows in (slice(10), slice(10, None)):
        model.partial_fit(form(X[rows]), y[rows])
    batch = clone(model).fit(form(X), y)
    assert_allclose(model.predict_interval(form(X)), batch.predict_interval(form(X)), 1e-6)


def test_the_first_rows_are_copied_and_a_refused_batch_is_not_among_them():
    X, y, _ = sensors(30)
    buffer = X[:15].copy()
    model = DistributionalMLERegressor().partial_fit(buffer, y[:15])
    buffer[:] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(buffer, y[15:])
    assert_same_fit(model.partial_fit(X[15:], y[15:]), clone(model).fit(X, y))


def test_a_young_stream_pickles_without_the_internals_of_any_frame():
    X, y = stores(("a", "b", "c"))
    X["day"] = pd.date_range("2020", periods=300, tz="Europe/Paris")
    stored = pickle.dumps(HeteroscedasticMLERegressor().partial_fit(X[:30], y[:30]))
    words = [word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)]
    assert not [
        word for word in words if word.startswith(("pandas", "pyarrow", "sklearn_mle.data"))
    ]


@pytest.mark.parametrize("size", [8, 300])
@pytest.mark.parametrize("emails", [False, True])
def test_a_young_stream_keeps_only_the_columns_that_are_selected(emails, size):
    X, y, _ = sensors(400)
    X = pd.DataFrame(X[:, :2], columns=["x", "salary"])
    if emails:
        X["email"] = [f"person{number}@example.org" for number in range(400)]
    model = HeteroscedasticMLERegressor(loc_features=["x"], scale_features=[])
    for rows in (slice(size), slice(size, size + 8)):
        stored = pickle.dumps(model.partial_fit(X[rows], y[rows]))
        assert X.x[rows.stop - 1].tobytes() in stored and b"example.org" not in stored
        assert not any(salary.tobytes() in stored for salary in X.salary.to_numpy())
    model = pickle.loads(stored).partial_fit(X[size + 8 :], y[size + 8 :])
    assert gap_in_errors(model, clone(model).fit(X, y)) < 0.1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("terms", [[0], [Interaction(0, 1)]])
def test_kept_rows_have_the_columns_of_terms_offsets_and_trials(terms, form):
    X, _, generator = sensors(60)
    X[:, 4] = generator.integers(5, 20, 60)
    y = generator.binomial(X[:, 4].astype(int), expit(X[:, 0] + X[:, 3]))
    model = DistributionalMLERegressor("binomial", features={"mean": terms}, offset=3, trials=4)
    rows = X if terms != [0] else form(X)
    stream = clone(model).partial_fit(rows[:10], y[:10])
    assert X[0, 2].tobytes() not in pickle.dumps(stream)
    assert_same_fit(stream.partial_fit(rows[10:], y[10:]), model.fit(rows, y))


def test_a_column_that_was_not_kept_cannot_be_selected_later():
    X, y = stores()
    floats = make_column_selector(dtype_include=float)
    model = HeteroscedasticMLERegressor(loc_features=floats, scale_features=[])
    model.partial_fit(X[:8], y[:8])
    with pytest.raises(ValueError, match="'store' are selected in this batch"):
        model.partial_fit(X[8:].astype(float), y[8:])
    with pytest.raises(ValueError, match="other values of 'loc_features'"):
        model.set_params(loc_features="all").partial_fit(X[8:], y[8:])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("missing", [None, np.nan])
@pytest.mark.parametrize("kind", [GaussianMLERegressor, DistributionalMLERegressor])
def test_a_text_column_may_be_missing_throughout_the_first_batches(kind, missing, form):
    (X, y), model = stores(("a", "b", "c")), kind()
    for rows in (slice(8), slice(8, 16)):
        model.partial_fit(FORMS[form]({"x": list(X.x[rows]), "store": [missing] * 8}), y[rows])
    model.partial_fit(FORMS[form](X[16:].to_dict("list")), y[16:])
    X.loc[:15, "store"] = None
    assert_same_fit(model, kind().fit(X, y))


@pytest.mark.parametrize("size", [8, 100])
@pytest.mark.parametrize("blank", [0, 1])
@pytest.mark.parametrize("missing", [None, np.nan, ""])
def test_unused_dates_may_be_missing_throughout_a_batch(missing, blank, size):
    (X, y), model = stores(), DistributionalMLERegressor(features={"loc": ["x"]})
    for index, rows in enumerate([slice(size), slice(size, size + 8), slice(size + 8, None)]):
        model.partial_fit(X[rows].assign(day=missing if index == blank else "2020-03-01"), y[rows])
    assert gap_in_errors(model, clone(model).fit(X.assign(day="2020-03-01"), y)) < 0.1


@pytest.mark.parametrize("missing", [None, np.nan, ""])
def test_missing_dates_in_a_used_column_are_refused_as_by_one_fit(missing):
    (X, y), model = stores(), DistributionalMLERegressor()
    model.partial_fit(X[:8].assign(day=missing), y[:8])
    with pytest.raises(ValueError, match=r"NaN.*'day'"):
        model.partial_fit(X[8:].assign(day="2020-03-01"), y[8:])


@pytest.mark.parametrize("alpha", [0, 1.0])
def test_a_fit_stores_one_matrix_and_can_still_be_updated(alpha):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(8000, 100))
    y = generator.gamma(2, np.exp(X[:, 0] / 2))
    model = DistributionalMLERegressor("gamma", alpha=alpha)
    stored = pickle.dumps(clone(model).fit(X[:6000], y[:6000]))
    assert len(stored) < 1.3 * 8 * X.shape[1] ** 2
    updated = pickle.loads(stored).partial_fit(X[6000:], y[6000:])
    assert gap_in_errors(updated, model.fit(X, y)) < 0.25
