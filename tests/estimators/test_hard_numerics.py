"""Ordinary data with awkward units, no maximum, or many."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import SplineTransformer

from sklearn_mle import (
    DistributionalMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    NoMaximumWarning,
)
from sklearn_mle.families import FAMILIES

from ..zoo import CONTINUOUS, estimator, simulate

MODELS = {
    "gaussian": ("normal", GaussianMLERegressor()),
    "ml": ("normal", HeteroscedasticMLERegressor(method="ml")),
    **{name: (name, estimator(name)) for name in FAMILIES},
}
every_model = pytest.mark.parametrize(("name", "model"), MODELS.values(), ids=MODELS)
LOCATION = {key: pair for key, pair in MODELS.items() if FAMILIES[pair[0]].location}


def errors(model):
    table = model.summary().to_frame()
    return table.std_error[table.term != "intercept"].to_numpy()


def named(X):
    return pd.DataFrame(X, columns=[*(f"c{index}" for index in range(X.shape[1] - 1)), "group"])


@pytest.mark.parametrize(("name", "model"), LOCATION.values(), ids=LOCATION)
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_of_y_change_nothing(name, model, factor, shift):
    X, y, _ = simulate(name, 300)
    plain, moved = clone(model).fit(X, y), clone(model).fit(X, y * factor + shift)
    assert_allclose(moved.coef_ / factor, plain.coef_, 1e-5)
    assert_allclose(
        (moved.predict_interval(X) - shift) / factor, plain.predict_interval(X), 0, 1e-4
    )
    assert_allclose(moved.log_likelihood_ + 300 * np.log(factor), plain.log_likelihood_, 1e-6)


@every_model
@pytest.mark.parametrize(("origin", "unit"), [(2000, 8), (1.7e9, 3e3), (1.7e18, 1e15), (0, 1e-12)])
def test_years_and_unix_times_change_nothing(name, model, origin, unit):
    X, y, _ = simulate(name, 300, 3)
    X[:, 1] = X[:, 1] > 0
    timed = X * [unit, 1, 1] + [origin, 0, 0]
    plain, moved = clone(model).fit(X, y), clone(model).fit(timed, y)
    assert_allclose(moved.predict(timed), plain.predict(X), 1e-6, 1e-6)
    assert_allclose(moved.predict_interval(timed), plain.predict_interval(X), 1e-6, 1e-6)
    assert_allclose(errors(moved)[:3] * [unit, 1, 1], errors(plain)[:3], 1e-5)


def test_a_duplicated_timestamp_does_not_disturb_one_hot_columns():
    X, y, _ = simulate("normal", 90)
    plain = np.c_[X[:, 0], np.eye(3)[np.arange(90) % 3]]
    timed = np.c_[1.7e18 + 1e15 * X[:, [0, 0]], plain[:, 1:]]
    expected, model = GaussianMLERegressor().fit(plain, y), GaussianMLERegressor().fit(timed, y)
    assert_allclose(model.coef_[2:], expected.coef_[1:], 1e-8)
    assert_allclose(model.coef_[:2] * 2e15, expected.coef_[0], 1e-8)


@pytest.mark.parametrize("link", ["log", "identity", "sqrt"])
def test_poisson_on_a_skewed_column_matches_its_standardised_fit(link):
    generator = np.random.default_rng(0)
    x = generator.lognormal(5, 1.3, (64, 1))
    y = generator.poisson(5 + 0.13 * x[:, 0])
    model = DistributionalMLERegressor("poisson", links={"mean": link})
    standard = (x - x.mean()) / x.std()
    assert_allclose(clone(model).fit(x, y).predict(x), model.fit(standard, y).predict(standard))
    assert link == "sqrt" or abs(model.predict(standard).sum() / y.sum() - 1) < 1e-8


@pytest.mark.parametrize("method", ["ml", "marginal"])
@pytest.mark.parametrize("groups", [False, True])
def test_sigma_over_six_orders_of_magnitude_is_recovered(method, groups):
    generator = np.random.default_rng(0)
    x = generator.uniform(size=(1000, 1)).round(0 if groups else 9)
    y = 1 + 2 * x[:, 0] + 10 ** (6 * x[:, 0] - 3) * generator.normal(size=1000)
    model = HeteroscedasticMLERegressor(method=method).fit(x, y)
    assert_allclose(model.predict_parameters([[0], [1]])["scale"], [1e-3, 1e3], 0.15)


@pytest.mark.parametrize("seed", range(5))
def test_gamma_with_the_inverse_link_keeps_its_means_positive(seed):
    generator = np.random.default_rng(seed)
    x = generator.uniform(size=(200, 1))
    y = generator.gamma(0.3, np.exp(6 * x[:, 0]) / 0.3)
    model = DistributionalMLERegressor("gamma", links={"mean": "inverse"}).fit(x, y)
    assert (model.predict(x) > 0).all()


@pytest.mark.parametrize("key", ["gaussian", "ml", "normal", "poisson"])
def test_sorted_rows_and_a_late_category_match_the_shuffled_fit(key):
    name, model = MODELS[key]
    X, y, _ = simulate(name, 200_000, 3)
    X[:, 1] = np.arange(len(y)) < 12
    order = np.lexsort((y, X[:, 1]))
    shuffled, ordered = clone(model).fit(X, y), clone(model).fit(X[order], y[order])
    assert_allclose(ordered.coef_, shuffled.coef_, 1e-5, 1e-6)
    assert_allclose(errors(ordered), errors(shuffled), 1e-3)


@every_model
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_columns_change_no_prediction_and_are_marked(name, model, dtype):
    X, y, _ = simulate(name, 400, 3)
    splines = SplineTransformer(n_knots=3, degree=2).fit_transform(np.tanh(X[:, :1]))
    hot = np.eye(3)[np.arange(400) % 3]
    lean = np.c_[X[:, 1:], splines[:, 1:], hot[:, 1:]]
    full = np.c_[X[:, 1:], X[:, 2], np.full(400, 0.1), np.zeros(400), splines, hot].astype(dtype)
    assert np.isfinite(clone(model).fit(full, y).predict_interval(full)).all()
    model = clone(model).set_params(
        **{key: 0 for key in model.get_params() if key == "scale_alpha"}
    )
    expected = clone(model).fit(lean, y).predict(lean)
    assert_allclose(model.fit(full, y).predict(full), expected, 1e-4, 1e-4)
    assert np.isfinite(errors(model)[:12]).tolist() == [True] + [False] * 11
    assert "Aliased" in repr(model.summary())


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("weight", [None, 2.5])
def test_a_category_of_one_row_has_a_sensible_spread_by_default(name, weight):
    X, y, _ = simulate(name, 200, 3)
    X = named(np.c_[X, np.arange(200) == 7])
    model = estimator(name).fit(X, y, weight and np.where(X.group, weight, 1.0))
    spread = list(model.predict_parameters(X).values())[1]
    assert 0.25 < spread[7] / np.median(spread) < 4


@pytest.mark.parametrize("name", ["normal", "logistic", "gamma", "weibull", "lognormal", "beta"])
@pytest.mark.parametrize(("method", "size"), [("ml", 1), ("ml", 20), ("marginal", 20)])
def test_a_group_fitted_exactly_is_named_and_held_at_a_floor(name, method, size):
    X, y, _ = simulate(name, 200, 2)
    X = named(np.c_[X * (np.arange(200) >= size)[:, None], np.arange(200) < size])
    y[:size] = y[0]
    with pytest.warns(NoMaximumWarning, match="columns 'group'\\)"):
        model = estimator(name, method=method).fit(X, y)
    low, high = model.predict_interval(X).T
    assert not model.converged_
    assert 1e-9 < (high - low)[0] / y.std() < 1e-2
    assert 0.5 < np.median(high - low) / y.std() < 5


@pytest.mark.parametrize("seed", range(30))
def test_rounding_at_a_huge_precision_is_not_taken_for_a_maximum(seed):
    X, y, _ = simulate("beta", 200, 2, seed)
    X[0] = 0
    with pytest.warns(NoMaximumWarning):
        estimator("beta", method="ml").fit(np.c_[X, np.arange(200) == 0], y)


@pytest.mark.parametrize("key", ["gaussian", "ml", "normal", "student_t", "gamma"])
@pytest.mark.parametrize("case", ["noise-free", "constant", "wide"])
def test_exact_fits_have_the_right_mean_and_no_nan(key, case):
    X = np.random.default_rng(0).normal(size=(20, 30 if case == "wide" else 3))
    y = {
        "noise-free": X @ np.ones(X.shape[1]),
        "constant": np.full(20, 0.3),
        "wide": np.sin(X[:, 0]),
    }[case]
    y = np.exp(y) if key == "gamma" else y
    with warnings.catch_warnings(action="ignore", category=NoMaximumWarning):
        model = clone(MODELS[key][1]).fit(X, y)
    assert_allclose(model.predict(X), y, 1e-9, 1e-9)
    assert np.isfinite([model.log_likelihood_, model.aic_]).all()
    if case == "wide":
        with pytest.raises(ValueError, match="no residual degrees of freedom"):
            model.predict_interval(X)
        assert "no residual degrees of freedom" in repr(model.summary())
    else:
        assert_allclose(model.predict_interval(X), np.c_[y, y], 1e-4, 1e-9)


@pytest.mark.parametrize("rows", [100, 100_000])
@pytest.mark.parametrize(
    "name", ["poisson", "negative_binomial", "tweedie", "zero_inflated_poisson"]
)
def test_a_group_of_zeros_is_named(name, rows):
    X, y, _ = simulate(name, rows if name != "tweedie" else rows // 10 + 90)
    X = named(np.c_[X, np.arange(len(y)) % 50 == 0])
    with pytest.warns(NoMaximumWarning, match="columns 'group'\\)"):
        model = DistributionalMLERegressor(name).fit(X, y * (1 - X.group))
    assert (model.predict(X)[X.group == 1] < 1e-4).all()
    assert np.isfinite(errors(model)).tolist() == [True, True, False]
    assert np.isfinite(model.predict_interval(X[:60])).all()


@pytest.mark.parametrize("name", ["tweedie", "negative_binomial", "zero_inflated_poisson"])
@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize("seed", range(3))
def test_a_group_of_zeros_is_named_where_the_noise_follows_it_too(name, size, seed):
    X, y, _ = simulate(name, 200, 2, seed)
    X[:size] = y[:size] = 0
    X = named(np.c_[X, np.arange(200) < size])
    with pytest.warns(NoMaximumWarning, match="columns 'group'\\)"):
        model = estimator(name).fit(X, y)
    assert (model.predict(X)[:size] < 1e-4).all()


@pytest.mark.parametrize("name", ["inverse_gaussian", "zero_inflated_poisson"])
@pytest.mark.parametrize("seed", range(5))
def test_a_censored_group_is_named_though_it_is_never_certain_to_be_censored(name, seed):
    X, y, _ = simulate(name, 200, 2, seed)
    X[:20], y[:20] = 0, (top := float(np.sort(y)[179]))
    with pytest.warns(NoMaximumWarning, match="columns 'group'\\)"):
        model = estimator(name, censoring=(None, top))
        model.fit(named(np.c_[X, np.arange(200) < 20]), np.minimum(y, top))


@pytest.mark.parametrize("alpha", [0, 1e-7])
@pytest.mark.parametrize("gap", [0, 1e-7])
def test_redundant_columns_are_not_taken_for_a_group_of_zeros(alpha, gap):
    X, y, _ = simulate("negative_binomial", 200, 3)
    X[:, 2] = X[:, 0] + gap * X[:, 2]
    assert DistributionalMLERegressor("negative_binomial", alpha=alpha).fit(X, y).converged_


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_named(link):
    X = named(np.random.default_rng(0).normal(size=(200, 2)))
    with pytest.warns(NoMaximumWarning, match="columns 'group'\\)"):
        model = DistributionalMLERegressor("binomial", links={"mean": link}).fit(X, X.group > 0)
    assert_allclose(model.predict(X), X.group > 0, atol=1e-4)
    assert DistributionalMLERegressor("binomial", alpha=1).fit(X, X.group > 0).converged_


@pytest.mark.parametrize("name", ["normal", "laplace", "logistic", "student_t", "weibull", "gamma"])
def test_a_wholly_censored_group_is_named(name):
    X, y, _ = simulate(name, 200)
    X, model = (
        named(np.c_[X, np.arange(200) < 10]),
        DistributionalMLERegressor(name, censoring=(None, 4)),
    )
    with pytest.warns(NoMaximumWarning, match="columns 'group'\\)"):
        model.fit(X, np.where(X.group, 4, y))
    assert np.isfinite(errors(model)).tolist() == [True, True, False]
    with pytest.warns(NoMaximumWarning):
        model.fit(X, np.full(200, 4))


@pytest.mark.parametrize("name", ["normal", "laplace", "logistic", "sinh_arcsinh", "weibull"])
@pytest.mark.parametrize("seed", range(3))
def test_truncated_fits_reach_the_maximum_near_the_truth(name, seed):
    X, y, eta = simulate(name, 1500, seed=seed, second=0)
    limits = {"truncation": (np.quantile(y, 0.2), None), "censoring": (None, np.quantile(y, 0.9))}
    kept = y >= limits["truncation"][0]
    model = DistributionalMLERegressor(name, **limits).fit(X[kept], y[kept])
    truth = model.model_.response.recorded.log_density(y[kept], [values[kept] for values in eta])
    assert 0 < model.log_likelihood_ - truth.sum() < 10
    assert (np.abs(model.coef_ - [0.4, -0.2]) < 3.5 * errors(model)).all()


@pytest.mark.parametrize("seed", range(12))
def test_laplace_converges_where_its_maximum_is_not_unique(seed):
    X, y, _ = simulate("laplace", 120, seed=seed)
    X = np.eye(4)[np.arange(120) % 4]
    fitted = estimator("laplace").fit(X, y).predict(X)
    assert_allclose([np.mean(y[k::4] < fitted[k]) for k in range(4)], 0.5, atol=0.034)


@pytest.mark.parametrize("seed", range(5))
def test_counts_in_the_millions_reach_the_poisson_boundary_without_a_warning(seed):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.random.default_rng(seed + 5).poisson(1e6 * np.exp(0.1 * X[:, 0]))
    assert_allclose(
        DistributionalMLERegressor("negative_binomial").fit(X, y).coef_, [0.1, 0], atol=1e-3
    )


def test_more_penalised_columns_than_rows_name_the_cause():
    X, y, _ = simulate("normal", 30, 60)
    with pytest.warns(NoMaximumWarning, match="cannot tell noise from signal"):
        HeteroscedasticMLERegressor(alpha=1).fit(X, y)


def test_saturated_poisson_fits_are_valid():
    assert_allclose(
        DistributionalMLERegressor("poisson").fit(np.eye(4), [3, 1, 4, 9]).predict(np.eye(4)),
        [3, 1, 4, 9],
    )
    one = DistributionalMLERegressor("poisson", links={"mean": "identity"}).fit([[0]], [1000])
    assert_allclose(one.summary().columns["std_error"][0], 1000**0.5, 1e-5)


@pytest.mark.parametrize("method", ["ml", "marginal"])
@pytest.mark.parametrize("features", [[], "all"])
def test_under_dispersed_counts_give_the_poisson_fit(method, features):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 2))
    y = generator.binomial(10, 1 / (1 + np.exp(-0.3 * X[:, 0])))
    poisson = DistributionalMLERegressor("poisson").fit(X, y)
    model = DistributionalMLERegressor(
        "negative_binomial", features={"dispersion": features}, method=method
    ).fit(X, y)
    assert_allclose(model.coef_, poisson.coef_, 1e-6)
    assert_allclose(model.log_likelihood_, poisson.log_likelihood_)
    assert_allclose(errors(model)[:2], errors(poisson), 1e-4)
    assert_allclose(model.predict_interval(X), poisson.predict_interval(X))
    assert "boundary" in repr(model.summary())


@every_model
@pytest.mark.parametrize("outlier", ["x", "y"])
def test_one_wild_value_still_converges(name, model, outlier):
    X, y, _ = simulate(name, 300)
    if outlier == "x":
        X[5, 0] = 1000
    else:
        y[5] = {"binomial": 1, "beta": 1e-6, "beta_binomial": 20}.get(name, 1e6)
    model = clone(model).fit(X, y)
    assert model.converged_
    assert np.isfinite(model.log_likelihood_)
    if (name, outlier) == ("student_t", "y"):
        assert_allclose(model.coef_, [0.4, -0.2], atol=0.15)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_intervals_far_outside_the_data_neither_collapse_nor_explode(name):
    X, y, _ = simulate(name, 300)
    model, far = estimator(name).fit(X, y), np.array([[30, 60], [-30, -60]])
    width = np.diff(model.predict_interval(far))[:, 0]
    usual = np.median(np.diff(model.predict_interval(X)))
    assert np.isfinite(width).all()
    assert (width > 0).all()
    if FAMILIES[name].location:
        assert (width / usual > 0.1).all() and (width / usual < 50).all()


def test_the_extrapolation_limit_can_be_lifted():
    X, y, _ = simulate("normal", 300)
    held, free = (HeteroscedasticMLERegressor(extrapolation_limit=k).fit(X, y) for k in (4, None))
    assert free.predict_dist([[0, 60]]).std() > 1000 * held.predict_dist([[0, 60]]).std()
    assert (
        held.predict_parameters([[0, 60]])["scale"] == free.predict_parameters([[0, 60]])["scale"]
    )


def test_laplace_reaches_its_kink_on_many_rows():
    X, y, _ = simulate("laplace", 100_000, 7)
    loc, scale = estimator("laplace", method="ml").fit(X, y).predict_parameters(X).values()
    # At the optimum the pulls of the rows balance, but for the eight that it passes through.
    pulls = X * (np.sign(y - loc) / scale)[:, None]
    passed = np.argsort(np.abs(y - loc) / scale)[:8]
    assert (np.abs(pulls.sum(axis=0)) <= 2 * np.abs(X / scale[:, None])[passed].sum(axis=0)).all()


@pytest.mark.parametrize("wild", [1e5, 1e7])
def test_a_wild_x_is_not_mistaken_for_separation(wild):
    X, y, _ = simulate("binomial", 50_000)
    X[5, 0], y[5] = wild, 1
    model = DistributionalMLERegressor("binomial").fit(X, y)
    assert_allclose(
        model.coef_, DistributionalMLERegressor("binomial").fit(X[6:], y[6:]).coef_, atol=1e-3
    )


def test_stopping_early_is_reported():
    with pytest.warns(ConvergenceWarning, match="not reached a maximum"):
        model = HeteroscedasticMLERegressor(max_iter=1).fit(*simulate("normal", 300)[:2])
    assert not model.converged_
    assert np.isnan(errors(model)).all()
