"""Networks: what they learn, when they stop, and the ordinary inputs that must not upset them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor, NoMaximumWarning
from sklearn_mle.data.rows import Rows
from sklearn_mle.datasets import make_three_factors
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.networks import batches
from sklearn_mle.networks.architecture import Inputs
from sklearn_mle.networks.descent import _RotatedAdam
from sklearn_mle.networks.distinct import distinct_rows

SMALL = {"hidden_layer_sizes": (12,), "n_networks": 2, "random_state": 0}


def network(**settings):
    return HeteroscedasticMLERegressor(**SMALL | settings)


def distributional(family, **settings):
    return DistributionalMLERegressor(family, **SMALL | settings)


def wave(n_rows, seed=0):
    """Return X and a signal that no line can follow."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 3))
    return X, np.cos(3 * X[:, 0]) + 0.3 * X[:, 1]


def noisy_wave(n_rows, seed=0):
    X, signal = wave(n_rows, seed)
    return X, np.random.default_rng(seed + 100).normal(signal, 0.15 * np.exp(0.7 * X[:, 2]))


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


X, y = noisy_wave(200)
X_new, y_new = noisy_wave(2000, seed=1)


@pytest.fixture(scope="module")
def fitted():
    model = network().fit(X, y)
    assert model.n_networks_ == 2
    return model


# What is learnt


def test_three_factors_are_recovered():
    model = HeteroscedasticMLERegressor(hidden_layer_sizes=(64, 64), random_state=0)
    model.fit(*make_three_factors(3000, random_state=0))
    X, y, mean, std = make_three_factors(10_000, return_truth=True, random_state=1)
    assert stats.norm.logpdf(y, mean, std).mean() - log_likelihood_scorer(model, X, y) < 0.02
    assert 0.88 < coverage(model, X, y) < 0.92
    parameters = model.predict_parameters(X)
    assert np.abs(parameters["loc"] - mean).mean() < 0.03
    assert np.abs(parameters["scale"] - std).mean() < 0.03


@pytest.mark.parametrize(("n_rows", "n_columns"), [(40, 8), (200, 10), (45, 50)])
def test_a_wide_network_on_noisy_linear_data_is_the_linear_model(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 2000, n_columns))
    y = rng.normal(0.5 * X[:, 0])
    old, new = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    model = network(hidden_layer_sizes=(128,), n_networks=5).fit(*old)
    linear = HeteroscedasticMLERegressor(alpha="auto").fit(*old)
    assert model.n_networks_ == 0 and not hasattr(model, "coef_")
    assert_allclose(model.predict_interval(new[0]), linear.predict_interval(new[0]))
    assert 0.8 < coverage(model, *new) < 0.96
    assert "linear model" in str(model.summary())


def test_back_propagation_matches_differences():
    model = network(hidden_layer_sizes=(4, 3), scale_features=[2]).fit(X, y).model_
    rng, architecture = np.random.default_rng(0), model.architecture
    layers = [rng.normal(size=layer.shape) for layer in model.layers]
    encoded, linear, offset = architecture.encode(X[:7])
    inputs, gradient = Inputs(encoded, 0 * linear, offset), rng.normal(size=linear.shape)
    for index, result in enumerate(architecture.run(layers, inputs)[1](gradient)):
        step = 1e-6 * rng.normal(size=result.shape)
        up, down = (
            architecture.run([*layers[:index], moved, *layers[index + 1 :]], inputs)[0]
            for moved in (layers[index] + step, layers[index] - step)
        )
        change = (gradient * (up - down) / architecture.units[:, None, None]).sum() / 2
        assert change == pytest.approx((result * step).sum(), rel=1e-5)


def test_the_distribution_recalibrates_the_mixture_of_the_members(fitted):
    loc, log_scale = fitted.model_.members(X[:3])
    members, distribution = stats.norm(loc, np.exp(log_scale)), fitted.predict_dist(X[:3])
    assert fitted.adjustments_ == ("recalibrated",)
    assert_allclose(distribution.underlying.pdf(y[:3]), members.pdf(y[:3]).mean(axis=0))
    assert_allclose(distribution.cdf(distribution.ppf(0.05)), 0.05)
    assert_allclose(
        distribution.mean(), fitted.predict(X[:3]), atol=0.01 * distribution.std().min()
    )
    grid = np.linspace(-5, 5, 40_001)
    gaps = distribution.cdf([grid]) - (grid >= y[:3, None])
    assert_allclose(distribution.crps(y[:3]), integrate.trapezoid(gaps**2, grid), atol=3e-4)
    assert fitted.predict_quantile(X[:2], [0.1, 0.9]).shape == (2, 2)


def test_a_first_outlier_costs_far_less_than_under_a_normal_tail():
    X, y = noisy_wave(600)
    model = network().fit(X, y)
    assert model.n_networks_ > 0
    rows = model.predict_dist(X[:20])
    centre, unit = rows.mean(), np.diff(rows.interval(0.68)).ravel() / 2
    for side in (-1, 1):
        cost = rows.logpdf(centre) - rows.logpdf(centre + side * 25 * unit)
        assert np.all(cost < 25**2 / 2 / 4)


def test_heavy_tails_in_the_held_out_rows_reach_the_predictions():
    X, signal = wave(600)
    rng = np.random.default_rng(1)
    light, heavy = (
        np.diff(network().fit(X, signal + 0.1 * noise).predict_quantile(X, [0.5, 0.75, 0.99]))
        for noise in (rng.normal(size=600), rng.standard_t(2, 600))
    )
    # These ratios are 2.4 for a normal, and 7.5 for that t.
    assert np.median(light[:, 1] / light[:, 0]) < 3.5 < 5 < np.median(heavy[:, 1] / heavy[:, 0])


def test_attributes_describe_the_training(fitted):
    assert fitted.log_likelihood_ == pytest.approx(
        fitted.predict_dist(X).underlying.logpdf(y).sum()
    )
    assert fitted.loss_curve_[-1] < fitted.loss_curve_[0] - 0.5
    assert fitted.converged_ and fitted.n_iter_ > 100
    assert not any(hasattr(fitted, name) for name in ("coef_", "scale_coef_", "aic_", "bic_"))


def test_stopping_too_soon_warns():
    with pytest.warns(ConvergenceWarning, match="still improving"):
        model = network(max_iter=30).fit(X, y)
    assert model.n_iter_ == 30 and not model.converged_


def test_a_parameter_sees_only_its_own_columns():
    model = network(loc_features=[0, 1], scale_features=[2]).fit(X, y)
    assert model.n_networks_ == 2
    before = model.predict_parameters(X)
    for changed, moved, unmoved in [([2], "scale", "loc"), ([0, 1], "loc", "scale")]:
        other = X.copy()
        other[:, changed] *= -1
        after = model.predict_parameters(other)
        assert_array_equal(after[unmoved], before[unmoved])
        assert np.abs(after[moved] - before[moved]).max() > 0.05
    assert np.ptp(network(scale_features=[]).fit(X, y).predict_parameters(X)["scale"]) == 0


# Other families

DRAWS = {
    "poisson": lambda rng, signal: rng.poisson(np.exp(1 + signal)),
    "negative_binomial": lambda rng, signal: rng.poisson(rng.gamma(5, np.exp(1 + signal) / 5)),
    "binomial": lambda rng, signal: rng.binomial(1, special.expit(3 * signal)),
    "gamma": lambda rng, signal: rng.gamma(8, np.exp(signal) / 8),
    "weibull": lambda rng, signal: np.exp(signal) * rng.weibull(3, len(signal)),
    "beta": lambda rng, signal: rng.beta(5 * np.exp(signal), 5),
    "laplace": lambda rng, signal: rng.laplace(signal, 0.2),
    "student_t": lambda rng, signal: signal + 0.2 * rng.standard_t(3, len(signal)),
}


@pytest.mark.parametrize("family", DRAWS)
def test_every_kind_of_family_gains_on_its_linear_model(family):
    X, signal = wave(2400)
    y = DRAWS[family](np.random.default_rng(1), signal)
    network_score, linear_score = (
        log_likelihood_scorer(model.fit(X[:400], y[:400]), X[400:], y[400:])
        for model in (distributional(family), DistributionalMLERegressor(family))
    )
    assert network_score > linear_score + 0.2


@pytest.mark.parametrize("censoring", [(0, None), "interval"])
def test_censored_records_give_the_underlying_mean(censoring):
    whole = np.floor(2 * y) / 2
    records = np.column_stack([whole, whole + 0.5]) if censoring == "interval" else y.clip(0)
    model = distributional("normal", censoring=censoring).fit(X, records)
    X_new, signal = wave(500, seed=1)
    assert np.abs(model.predict(X_new) - signal)[signal > -0.2].mean() < 0.1
    assert model.predict(X_new)[signal < -0.5].mean() < -0.2


def test_exposure_scales_the_mean_exactly():
    rng = np.random.default_rng(0)
    X, signal = wave(300)
    X[:, 2] = rng.uniform(1, 100, len(X))
    counts = rng.poisson(X[:, 2] * np.exp(signal - 2))
    model = distributional("poisson", exposure=2).fit(X, counts)
    assert model.n_networks_ == 2
    assert_allclose(model.predict(X * [1, 1, 3]), 3 * model.predict(X))
    assert model.predict(X).sum() == pytest.approx(counts.sum(), rel=0.03)


def test_a_link_that_leaves_the_range_is_reported():
    X, signal = wave(400)
    counts = np.random.default_rng(0).poisson(5 * signal.clip(0))
    with pytest.warns(ConvergenceWarning, match="leave the range"):
        assert not distributional("poisson", links={"mean": "identity"}).fit(X, counts).converged_


def test_an_interaction_is_learnt_from_a_table_of_counts():
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    model = distributional("binomial", weighting="frequency").fit(
        np.tile(cells, (2, 1)), np.repeat([0, 1], 4), [90, 10, 10, 90, 10, 90, 90, 10]
    )
    assert_allclose(model.predict(cells), [0.1, 0.9, 0.9, 0.1], atol=0.06)


# The same data gives the same model


def test_the_seed_decides_the_model(fitted):
    assert_array_equal(clone(fitted).fit(X, y).predict(X_new), fitted.predict(X_new))
    assert not np.allclose(network(random_state=1).fit(X, y).predict(X), fitted.predict(X))


def test_weights_equal_repeats_in_any_order():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, len(y))
    repeated = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted, plain = network().fit(X, y, counts), network().fit(X[repeated], y[repeated])
    assert weighted.n_networks_ == 2
    assert_allclose(weighted.predict_interval(X_new), plain.predict_interval(X_new), atol=1e-9)
    assert weighted.log_likelihood_ == pytest.approx(plain.log_likelihood_)


def test_heavier_rows_count_for_more_whatever_the_total():
    both, targets = np.vstack([X, X + 1e-3]), np.append(y, y + 1)
    weight = np.repeat([0.9, 0.1], len(y))
    model = network().fit(both, targets, weight)
    assert (model.predict(X) - y).mean() == pytest.approx(0.1, abs=0.07)
    assert_allclose(network().fit(both, targets, weight / 200).predict(X), model.predict(X))


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_change_nothing(fitted, factor):
    def convert(X):
        return X * [1e17, 1e-9, 30] + [1.7e18, 0, 2000]

    model = network().fit(convert(X), y * factor)
    assert_allclose(
        model.predict_interval(convert(X_new)) / factor, fitted.predict_interval(X_new), atol=1e-6
    )


@pytest.mark.parametrize(("dtype", "shift"), [(np.float32, 0), (np.float64, 1e9)])
def test_data_that_has_lost_digits_is_fitted_as_well(fitted, dtype, shift):
    model = network().fit(X.astype(dtype), y + shift)
    assert log_likelihood_scorer(model, X_new, y_new + shift) == pytest.approx(
        log_likelihood_scorer(fitted, X_new, y_new), abs=0.05
    )


@pytest.mark.parametrize("store", [sparse.csc_array, np.asfortranarray, pd.DataFrame])
def test_storage_changes_nothing(fitted, store):
    stored = store(X.copy())
    model = network().fit(stored, y.tolist())
    assert_allclose(model.predict_interval(stored), fitted.predict_interval(X), atol=1e-9)
    assert_array_equal(stored.toarray() if sparse.issparse(stored) else stored, X)


@pytest.mark.parametrize("terms", ["linear", "auto"])
@pytest.mark.parametrize("hidden", [(64, 64), (7, 13)])
def test_a_prediction_does_not_depend_on_the_other_rows(hidden, terms):
    X, y = make_three_factors(1100, random_state=0)
    y = y + X[:, 0] * X[:, 1] * X[:, 2]  # which no additive start can follow
    model = network(hidden_layer_sizes=hidden, terms=terms).fit(X, y)
    assert model.n_networks_ == 2
    together, order = model.predict_parameters(X), np.random.default_rng(0).permutation(len(y))
    for rows in (order, order[:300], order[:17], order[:2], *order[:20, None]):
        for name, values in model.predict_parameters(X[rows]).items():
            assert_allclose(values, together[name][rows], rtol=1e-9)


def test_prediction_gives_the_values_that_training_saw(fitted):
    architecture, layers = fitted.model_.architecture, fitted.model_.layers
    trained, _ = architecture.run(layers, architecture.encode(X_new))
    assert_allclose(fitted.model_.members(X_new), trained, atol=1e-5)


def test_encoding_each_batch_gives_the_model_that_caching_does(fitted, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_CACHED", 0)
    assert_allclose(network().fit(X, y).predict(X), fitted.predict(X), atol=1e-9)


def test_a_pickle_predicts_the_same_and_holds_no_rows(fitted):
    copy = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(copy.predict_interval(X), fitted.predict_interval(X))
    assert len(pickle.dumps(network().fit(X_new, y_new))) < len(pickle.dumps(fitted)) + 500


def test_a_linear_refit_leaves_nothing_of_the_network(fitted):
    model = pickle.loads(pickle.dumps(fitted)).set_params(hidden_layer_sizes=()).fit(X, y)
    assert hasattr(model, "coef_") and not hasattr(model, "loss_curve_")


# Hard inputs


def test_redundant_and_rare_columns_do_no_harm(fitted):
    def widen(X):
        positive = X[:, 1] > 0
        single = np.arange(len(X)) == 0
        return np.column_stack(
            [X, X[:, 0], 0 * X[:, 0], 0 * X[:, 0] + 7, positive, ~positive, single]
        )

    model = network().fit(widen(X), y)
    score = log_likelihood_scorer(model, widen(X_new), y_new)
    assert score > log_likelihood_scorer(fitted, X_new, y_new) - 0.1
    assert 0.05 < model.predict_parameters(widen(X))["scale"][0] < 1


@pytest.mark.parametrize(("usual", "other"), [(0, 1), (2000, 1999)])
def test_categories_of_a_few_rows_get_honest_intervals(usual, other):
    (X, y), (X_new, y_new) = noisy_wave(3000), noisy_wave(1200, seed=1)
    codes = np.repeat(np.arange(13), [1, 2, 5] * 4 + [2968])
    old, new = (np.where(np.eye(13, 12)[c], other, usual) for c in (codes, np.arange(1200) % 12))
    model = network(hidden_layer_sizes=(64, 64), n_networks=5).fit(np.c_[X, old], y)
    widths = np.diff(model.predict_interval(np.c_[X_new, new]))
    assert model.n_networks_ == 5 and widths.min() > 0.2 and widths.max() < 1.5 * np.ptp(y)
    assert coverage(model, np.c_[X_new, new], y_new) > 0.85
    assert 0.87 < coverage(model, np.c_[X_new, np.full(new.shape, usual)], y_new) < 0.93


def test_a_gradient_that_is_seldom_set_gives_no_huge_step():
    rng, moments = np.random.default_rng(0), _RotatedAdam(np.zeros((1, 6, 4), np.float32))
    for step in range(1, 2000):
        gradient = rng.normal(size=(1, 6, 4)).astype(np.float32)
        gradient[:, 3:] *= rng.random((3, 1)) < 0.003
        assert np.abs(moments.direction(gradient, step)).max() < 3


@pytest.mark.parametrize(("jitter", "y_jitter"), [(1e-6, 0), (1e-2, 1e-2)])
def test_nearly_repeated_rows_do_not_leak_into_the_hold_out(jitter, y_jitter):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 100, 500)
    copies = rng.normal(X[rows], jitter), rng.normal(y[rows], y_jitter)
    model = network(hidden_layer_sizes=(64, 64), n_networks=5).fit(*copies)
    assert coverage(model, X_new, y_new) > 0.8


def n_originals(X, y):
    return distinct_rows(Rows(X, y, None, 0.0), X.shape[1]).n_originals


@pytest.mark.parametrize("n_columns", [1, 2, 4, 30])
@pytest.mark.parametrize("copies", [2, 50])
@pytest.mark.parametrize("jitter", [(1e-15, 1e-15), (1e-9, 0), (0, 1e-4), (1e-3, 1e-3)])
def test_near_copies_count_once(n_columns, copies, jitter):
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=shape).repeat(copies, 0) for shape in [(200, n_columns), 200])
    assert 150 < n_originals(rng.normal(X, jitter[0]), rng.normal(y, jitter[1])) <= 205


@pytest.mark.parametrize("n_columns", [1, 2])
def test_dense_rows_and_replicates_are_not_taken_for_copies(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, n_columns))
    assert n_originals(X, rng.normal(np.sin(2 * X[:, 0]), 0.05)) == 20_000
    levels = rng.integers(0, 6, (600, n_columns))
    assert n_originals(levels, rng.normal(levels.prod(axis=1), 0.2)) == 600


def test_sigma_is_recovered_across_six_orders_of_magnitude():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 1))
    sigma = 10 ** (3 * X[:, 0])
    scale = network().fit(X, rng.normal(0, sigma)).predict_parameters(X)["scale"]
    assert np.abs(np.log(scale / sigma)).max() < 0.4


@pytest.mark.filterwarnings("ignore::sklearn_mle.NoMaximumWarning")
@pytest.mark.parametrize("target", [0 * y + 3, X @ [1, 2, 3], wave(200)[1]])
def test_data_without_noise_is_fitted(target):
    model = network().fit(X, target)
    assert np.abs(model.predict(X) - target).mean() < 0.02
    assert np.isfinite(model.predict_interval(X)).all()


def test_a_group_of_equal_values_is_named():
    frame = pd.DataFrame({"x": X[:, 0], "flat": X[:, 1] > 0.5})
    with pytest.warns(NoMaximumWarning, match="flat"):
        model = network(loc_features=["flat"]).fit(frame, np.where(frame["flat"], 2.0, y))
    assert not model.converged_ and np.isfinite(model.predict_interval(frame)).all()


def test_one_wild_value_is_survived():
    wild_X, wild_y = X.copy(), y.copy()
    wild_X[0, 0], wild_y[0] = 1000, 1e6
    assert network().fit(wild_X, y).score(X_new, y_new) > 0.8
    assert np.isfinite(network().fit(X, wild_y).predict_interval(X_new)).all()
    assert distributional("student_t").fit(X, wild_y).score(X_new, y_new) > 0.8


def test_far_from_the_data_intervals_neither_collapse_nor_explode(fitted):
    near, far = (np.diff(fitted.predict_interval(rows)) for rows in (X, 20 * X))
    assert near.min() / 5 < far.min() and far.max() < 10 * near.max()


def test_thousands_of_sparse_columns_are_accepted():
    wide = sparse.hstack([X, sparse.eye_array(len(X), 2100, k=1950)], format="csr")
    model = network().fit(wide[:150], y[:150])
    assert np.isfinite(model.predict_interval(wide[150:])).all()
    assert model.score(wide[150:], y[150:]) > 0.5


def test_bad_input_is_refused_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match=r"infinity.*'b'"):
        network().fit(frame.assign(b=frame["b"].mask(frame.index == 150, np.inf)), y)
    with pytest.raises(ValueError, match="fit_intercept"):
        network(fit_intercept=False).fit(X, y)
    dask_array = pytest.importorskip("dask.array")
    with pytest.raises(TypeError, match="Dask"):
        network().fit(dask_array.from_array(X), dask_array.from_array(y))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_memory_does_not_grow_with_rows_times_units(monkeypatch):
    monkeypatch.setattr(batches, "_MOST_CACHED", 0)
    X, y = noisy_wave(100_000)
    tracemalloc.start()
    model = network(hidden_layer_sizes=(256,), max_iter=40).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    one_hidden_layer = len(X) * 2 * 256 * 4
    assert model.n_networks_ == 2 and peak < one_hidden_layer / 8


# scikit-learn


def test_it_can_be_scored_by_cross_validation():
    assert cross_val_score(network(), X, y, cv=2, scoring=log_likelihood_scorer).min() > -0.4


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", [network(), distributional("poisson")], ids=["normal", "poisson"])
def test_scikit_learn_checks_pass(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert "check_sample_weight_equivalence_on_sparse_data" in passed
