"""family="auto" finds the family behind y, whatever else the model has."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.exceptions import NoMaximumWarning
from sklearn_mle.terms import Random

from ..zoo import ZOO, estimator, family_of, oracle, simulate


def auto(**options):
    return DistributionalMLERegressor("auto", **options)


@pytest.mark.parametrize("name", [name for name in ZOO if not family_of(name).has_trials])
def test_new_rows_are_about_as_likely_as_under_the_true_family(name):
    X, y, _ = simulate(name, 3000, 3)
    models = [model.fit(X[:1000], y[:1000]) for model in (estimator(name), auto())]
    true, chosen = (model.predict_dist(X[1000:]).logpdf(y[1000:]).mean() for model in models)
    assert chosen > true - 0.02
    assert models[1].family_.kind == family_of(name).kind


@pytest.mark.parametrize("method", ["marginal", "ml"])
@pytest.mark.parametrize("slope", [0.0, 0.4])
def test_the_spread_is_modelled_only_if_it_varies(method, slope):
    X, y, _ = simulate("gamma", 3000, 3, second=slope)
    model = pickle.loads(pickle.dumps(auto(method=method).fit(X, y)))
    assert model.family_.name == next(iter(model.family_ranking_)) == "gamma"
    expected = estimator("gamma", method=method).fit(X, y).coefs_["dispersion"] * bool(slope)
    assert_allclose(model.coefs_["dispersion"], expected, 0, 0.02)
    assert "ranking begins: gamma, " in " ".join(str(model.summary()).split())
    if method == "ml":
        assert model.coefs_["dispersion"].any() == bool(slope)
        assert model.model_.method == "ml"


def test_whole_numbers_are_counts_unless_they_are_clearly_rounded_measurements():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 1))
    for y, kind in (
        (rng.poisson(60 * np.exp(X[:, 0] / 4)), "discrete"),
        (rng.negative_binomial(8, 0.2, 800), "discrete"),
        (rng.normal(170 + 5 * X[:, 0], 6).round(), "continuous"),
        (rng.lognormal(8 + X[:, 0], 0.3).round(), "continuous"),
    ):
        assert auto().fit(X, y).family_.kind == kind


def test_ratings_get_a_family_that_stops_at_their_top():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1))
    model = auto().fit(X, rng.binomial(10, 1 / (1 + np.exp(-X[:, 0]))))
    assert model.family_.name == "binomial" and model.predict_quantile([[9]], 0.999) == 10


def test_a_y_with_no_noise_is_fitted_exactly():
    X = simulate("normal", 100)[0]
    for y in (9 + X[:, 0], np.exp(X[:, 0])):
        with pytest.warns(NoMaximumWarning):
            assert_allclose(auto().fit(X, y).predict(X), y, 1e-6)


def test_separated_classes_get_a_penalty_and_a_note():
    X = simulate("normal", 100)[0]
    model = auto().fit(X, X[:, 0] > 0)
    assert model.converged_ and model.alpha_ > 0 and "alpha='auto'" in str(model.summary())


def test_no_chosen_family_rules_out_a_new_record():
    y = np.random.default_rng(0).triangular(0, 0, 5, 2000)
    assert np.isfinite(auto().fit(None, y).predict_dist(None).logpdf(6))


@pytest.mark.parametrize("terms", ["linear", "auto"])
def test_on_a_few_dozen_skewed_rows_the_mean_stays_near_the_data(terms):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(30, 5))
        y = rng.lognormal(0.6 * X[:, 0])
        model = auto(terms=terms).fit(X, y)
        assert model.predict_dist(X).mean().max() < 2 * y.max()


def test_many_rows_can_show_that_a_tail_has_no_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    assert auto().fit(X, X[:, 0] + rng.standard_t(0.8, 1000)).family_.name == "student_t"


def test_the_other_arguments_reach_every_candidate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "size": rng.uniform(1, 50, 1500)})
    X["group"], effect = np.arange(1500) % 30, rng.normal(0, 0.3, 30)
    counts = oracle("negative_binomial", [X.x / 2 + effect[X.group] + np.log(X["size"]), -1])
    features = {"loc": ["x", Random("group")], "scale": []}
    model = auto(exposure="size", features=features).fit(X, counts.rvs(random_state=0))
    assert model.family_.name == "negative_binomial"
    assert_allclose(model.terms_[-1].std, 0.3, 0.3)

    X, y, _ = simulate("weibull", 3000)
    days = np.c_[(100 * y).clip(max=400).round() + 1, y < 4]
    assert auto(censoring="right").fit(X, days).family_.name == "weibull"
    X, y, _ = simulate("normal", 1000)
    assert auto(censoring=(0, None)).fit(X, y.clip(0)).family_.name == "normal"
    X, y, _ = simulate("tweedie", 500)
    assert list(auto().fit(X, y, rng.uniform(0.5, 2, 500)).family_ranking_) == ["tweedie"]


def test_sparse_lazy_and_repeated_rows_give_the_same_choice():
    X, y, _ = simulate("gumbel", 400)
    counts = np.random.default_rng(0).integers(0, 3, 400)
    rows = X.repeat(counts, 0), y.repeat(counts)
    expected = auto().fit(*rows).predict_interval(X)
    for data in ((sparse.csr_array(X), y, counts), (da.from_array(rows[0], 300), rows[1])):
        with dask.config.set(scheduler="sync"):
            assert_allclose(auto().fit(*data).predict_interval(X), expected, 1e-4, 1e-4)


@pytest.mark.parametrize("options", [{}, {"hidden_layer_sizes": (8,), "n_networks": 2}])
def test_a_raw_frame_with_a_curve_and_a_pair(options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, 2500), "kind": rng.choice(list("abc"), 2500)})
    truth = oracle("gamma", [np.sin(2 * X.x) + X.x * (X.kind == "a") / 2, -0.7])
    y = truth.rvs(random_state=0)
    model = auto(terms="auto", random_state=0, **options).fit(X[:1500], y[:1500])
    assert model.family_.name == "gamma"
    assert model.predict_dist(X).logpdf(y)[1500:].mean() > truth.logpdf(y)[1500:].mean() - 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": {"loc": "log"}}, "takes neither"),
        ({"offset": 0}, "takes neither"),
        ({"features": {"df": "all"}}, "'loc', 'scale'"),
        ({"exposure": 0}, "No family suits"),
    ],
)
def test_arguments_that_depend_on_the_family_are_refused(options, message):
    X, y, _ = simulate("normal", 50)
    with pytest.raises(ValueError, match=message):
        auto(**options).fit(np.abs(X), y)


def test_a_rounded_measurement_of_one_does_not_make_counts():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(500, 1))
    y = generator.normal(5 + 0.7 * X[:, 0], 0.5).round()
    y[X.argmin()] = 1
    assert np.ptp(DistributionalMLERegressor("auto").fit(X, y).predict_interval([[0]])) < 2.5


def test_predictions_add_up_though_a_long_lower_tail_suggests_a_long_upper_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    y = np.exp(0.5 * X[:, 0] + 1.2 * np.minimum(rng.standard_t(4, 5000), 3.5))
    assert DistributionalMLERegressor("box_cox_t").fit(X, y).predict(X).mean() > 1.5 * y.mean()
    assert auto().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.parametrize("terms", ["linear", "auto"])
@pytest.mark.parametrize("centre", [0, 10])
@pytest.mark.parametrize("wild", [1e4, 1e6])
def test_one_wild_y_leaves_the_predictions_as_they_were(wild, centre, terms):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 3))
    truth = centre + X[:, 0] - X[:, 1] / 2
    model = auto(terms=terms).fit(X, np.append(wild, rng.normal(truth, 0.5)[1:]))
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.15
    assert 1.5 < np.median(np.diff(model.predict_interval(X))) < 2.1


def test_an_exact_line_among_other_columns_is_found():
    X = np.random.default_rng(0).normal(size=(200, 5))
    X[:, 1] += 30 * X[:, 0]
    with pytest.warns(NoMaximumWarning, match="fitted exactly"):
        model = auto(terms="auto").fit(X[:100], X[:100, 1] - 30 * X[:100, 0])
    assert model.score(X[100:], X[100:, 1] - 30 * X[100:, 0]) > 0.9999


@pytest.mark.parametrize("seed", range(5))
def test_automatic_terms_do_not_pass_through_a_few_rows_of_many_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 19))
    model = auto(terms="auto").fit(X, rng.normal(X[:, :3].sum(axis=1), 0.5))
    assert model.converged_ and model.effective_df_ < 19


@pytest.mark.parametrize("terms", ["linear", "auto"])
def test_shares_that_reach_both_ends_are_predicted_between_them(terms):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = rng.beta(np.exp(X[:, 0] / 2), 3)
    y[np.argsort(y)[[0, 1, 2, 3, -2, -1]]] = [0, 0, 0, 0, 1, 1]
    quantiles = auto(terms=terms).fit(X, y).predict_quantile(3 * X, [0.001, 0.999])
    assert quantiles.min() == 0 and quantiles.max() == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_series_whose_season_grows_with_it_is_forecast_on_the_log_scale(seed):
    rng, month = np.random.default_rng(seed), np.arange(144)
    X = pd.DataFrame({"month": pd.date_range("2001-01-01", periods=144, freq="MS")})
    level = 5 + month / 100 + rng.normal(0, 0.015, 144).cumsum()
    y = np.exp(level + 0.2 * np.sin(np.pi * month / 6) + rng.normal(0, 0.02, 144))
    assert auto(terms="auto").fit(X[:120], y[:120]).family_.name == "lognormal"


@pytest.mark.parametrize("seed", range(3))
def test_a_large_effect_of_groups_of_two_rows_is_kept(seed):
    rng, group = np.random.default_rng(seed), np.arange(50) // 2
    X, truth = pd.DataFrame({"group": pd.Categorical(group)}), rng.normal(0, 3, 25)[group]
    assert auto(terms="auto").fit(X, rng.normal(truth)).score(X, truth) > 0.85
