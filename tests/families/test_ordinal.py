"""The ordinal family, against its definition, R's ordinal package and simulated truth."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from sklearn_mle import DistributionalMLERegressor as Model
from sklearn_mle import NoMaximumWarning, compare_models, cross_val_predict_dist, predict_total
from sklearn_mle.distributions import Mixture
from sklearn_mle.families import Ordinal
from sklearn_mle.inference import diagnostics
from sklearn_mle.metrics import log_likelihood_scorer, neg_crps_scorer
from sklearn_mle.terms import Fixed, Random, Smooth

from ..reference import DATA, cases
from .test_battery import assert_derivatives_match_differences

LAWS = {"logit": stats.logistic, "probit": stats.norm}
LEVELS = np.array([-1.5, 0, 0.25, 2, 3, 10])
both_links = pytest.mark.parametrize("link", LAWS)


def family_on_levels(link, origin=2, scaled=True):
    counts = 1 + 20 * np.isin(np.arange(6), (origin, origin + 1))
    family = Ordinal(link).with_scale() if scaled else Ordinal(link)
    return family.with_levels(LEVELS, counts)


def masses(link, thresholds, loc, scale=1.0):
    """Return each level's probability by the definition, with the levels last."""
    cuts = (np.r_[-np.inf, thresholds, np.inf] - np.c_[loc]) / np.c_[scale]
    return np.diff(LAWS[link].cdf(cuts))


def ratings(rows=600, seed=0, spread=0.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    latent = X @ [1, -0.5] + np.exp(spread * X[:, 1]) * random.logistic(size=rows)
    return X, 1.0 + np.digitize(latent, [-2, -0.5, 0.5, 2.5])


@both_links
@pytest.mark.parametrize("origin", [0, 2, 4])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("shape", [(), (6,)], ids=["shared", "by row"])
def test_derivatives_match_differences(link, origin, scaled, shape):
    family, random = family_on_levels(link, origin, scaled), np.random.default_rng(0)
    assert family.origin == origin
    eta = [random.normal(size=6), *random.normal(0, 0.4, (4 + scaled, *shape))]
    assert_derivatives_match_differences(family, LEVELS, eta)


@both_links
def test_a_mixture_has_the_probabilities_moments_and_scores_of_its_definition(link):
    widths, locs, scale = np.array([0.5, 1, 2, 0.3]), np.array([-1.0, 0.7]), 1.3
    shared = (np.full((2, 1), np.log(value)) for value in (scale, *widths))
    ours = Mixture(family_on_levels(link), [locs[:, None], *shared])
    truth = masses(link, np.r_[0, widths.cumsum()] - 1.5, locs, scale).mean(axis=0)
    assert_allclose(ours.pdf([ours.levels])[0], truth)
    assert_array_equal(ours.pdf([[-2, 0.1, 1, 11]]), 0)
    grid = np.array([-2, -1.5, 0.1, 0.25, 9, 10, 11])
    assert_allclose(ours.cdf([grid])[0], (grid[:, None] >= LEVELS) @ truth)
    assert_allclose(ours.sf([grid])[0], (grid[:, None] < LEVELS) @ truth)
    assert_allclose(ours.mean(), truth @ LEVELS)
    assert_allclose(ours.var(), truth @ LEVELS**2 - (truth @ LEVELS) ** 2)
    assert_array_equal(ours.ppf(np.r_[0, truth.cumsum() - 1e-9, 1])[0], np.r_[-1.5, LEVELS, 10])
    half_gap = truth @ np.abs(LEVELS - LEVELS[:, None]) @ truth / 2
    for y in grid:
        assert_allclose(ours.crps(y), truth @ np.abs(LEVELS - y) - half_gap)


@both_links
def test_a_row_far_from_its_level_keeps_a_finite_likelihood(link):
    family, loc = family_on_levels(link, scaled=False), np.array([900.0, -900.0])
    value, scores, curvature = family.derivatives(LEVELS[[0, -1]], [loc, *np.zeros(4)])
    assert_allclose(value, LAWS[link].logcdf(-902))
    assert np.isfinite([*scores, *curvature.values()]).all()


@both_links
def test_information_is_the_expected_curvature(link):
    family, eta = family_on_levels(link), list(np.linspace(-0.5, 0.5, 6))
    value, _, curvature = family.derivatives(LEVELS, eta)
    expected = [np.exp(value) @ curvature[i, i] for i in range(6)]
    assert_allclose(family.information(LEVELS, eta), expected)
    assert_allclose(family.first_information(LEVELS, eta), expected[0])


@both_links
def test_an_uncertain_location_is_averaged_over(link):
    family, eta = family_on_levels(link), list(np.linspace(-0.5, 0.5, 6))
    nodes, weights = special.roots_hermitenorm(40)
    each = np.exp(family.log_density(LEVELS[:, None], [eta[0] + 0.6 * nodes, *eta[1:]]))
    wider = np.exp(family.log_density(LEVELS, family.widened(eta, 0.36)[1]))
    assert_allclose(wider, each @ weights / weights.sum(), atol=1e-4)


@pytest.mark.parametrize("case", cases("models", lambda case: case["name"].startswith("ordinal")))
@pytest.mark.parametrize("method", ["ml", "marginal"])
def test_fits_match_clm_and_clmm(case, method):
    wine, is_mixed = pd.read_csv(DATA / "models" / f"{case['name']}.csv"), "sd_judge" in case
    terms = ["temp", "contact", *[Random("judge")] * is_mixed]
    model = Model("ordinal", features={"loc": terms}, method=method).fit(wine, wine.rating)
    table, tolerance = model.summary().to_frame(), 5e-3 if is_mixed else 1e-6
    table = table.set_index(table.term.str.replace(r"[\[\]]", "", regex=True)).loc[[*case["coef"]]]
    assert_allclose(table.estimate, [*case["coef"].values()], tolerance)
    assert_allclose(table.std_error, [case["se"][name] for name in case["coef"]], 10 * tolerance)
    assert_allclose(model.thresholds_, table.estimate[:4])
    assert_allclose(model.marginal_log_likelihood_, case["loglik"], tolerance)
    if is_mixed:
        assert_allclose(model.terms_[-1].std, case["sd_judge"], tolerance)


@both_links
def test_a_modelled_scale_reaches_the_maximum_of_the_definition(link):
    X, y = ratings(300, spread=0.5)
    X += [3, 2]
    model = Model("ordinal", features={"scale": [1]}, links={"loc": link}, method="ml").fit(X, y)

    def loss(values):
        each = masses(link, np.sort(values[:4]), X @ values[4:6], np.exp(values[6] * X[:, 1]))
        return -np.log(each[np.arange(len(y)), y.astype(int) - 1]).sum()

    unit = np.exp(model.intercepts_["scale"])
    ours = np.r_[model.thresholds_ / unit, model.coef_ / unit, model.coefs_["scale"][1]]
    assert_allclose(-loss(ours), model.log_likelihood_)
    assert_allclose(optimize.approx_fprime(ours, loss), 0, atol=1e-3)
    assert_allclose(np.log(model.predict_parameters(X)["scale"]).mean(), 0, atol=1e-7)
    assert_allclose(model.effective_df_, 7)


def test_two_levels_are_a_logistic_regression():
    X, y = ratings()
    ordinal, binomial = Model("ordinal").fit(X, 1 + (y > 3)), Model("binomial").fit(X, y > 3)
    assert_allclose(ordinal.predict(X), 1 + binomial.predict(X), 1e-6)
    assert_allclose(ordinal.predict_dist(X).pdf(2), binomial.predict_dist(X).pdf(1), 1e-5)


def test_only_the_order_of_the_levels_matters():
    X, y = ratings()
    expected = Model("ordinal").fit(X, y).predict_dist(X).pdf(y)
    for coded in (y / 2, np.exp(y) - 20, -y):
        assert_allclose(Model("ordinal").fit(X, coded).predict_dist(X).pdf(coded), expected, 1e-5)


def test_weights_equal_repeated_rows_and_a_weightless_level_is_left_out():
    X, y = ratings()
    counts = np.random.default_rng(1).integers(0, 4, len(y)) * (y != 2)
    weighted = Model("ordinal", weighting="frequency").fit(X, y, counts)
    repeated = Model("ordinal").fit(X.repeat(counts, 0), y.repeat(counts))
    assert weighted.family_.levels == (1, 3, 4, 5)
    assert_allclose(weighted.predict_dist(X).pdf(y), repeated.predict_dist(X).pdf(y), 1e-6)


WORDS = ["poor", "fair", "unused", "good", "fine", "best"]


@pytest.mark.parametrize(
    "category",
    [
        lambda text: pd.Series(text, dtype=pd.CategoricalDtype(WORDS, ordered=True)),
        lambda text: pd.Categorical(text, WORDS, ordered=True),
        lambda text: pl.Series(text, dtype=pl.Enum(WORDS)),
    ],
)
def test_an_ordered_category_stands_for_its_positions(category):
    X, y = ratings()
    places = np.take([0, 1, 3, 4, 5], y.astype(int) - 1)
    text = np.take(WORDS, places).tolist()
    model, plain = Model("ordinal").fit(X, category(text)), Model("ordinal").fit(X, places)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict(X), plain.predict(X))
    assert model.score(X, text) == plain.score(X, places)
    assert neg_crps_scorer(model, X, text) == neg_crps_scorer(plain, X, places)
    assert "fair|good" in model.summary(X, text, covariance="HC0").columns["term"]
    with pytest.raises(ValueError, match="'awful', which is not among its levels"):
        log_likelihood_scorer(model, X[:1], ["awful"])


def test_smooths_groups_and_a_scale_come_close_to_the_truth():
    random, rows = np.random.default_rng(0), 3000
    X = pd.DataFrame({"x": random.uniform(-2, 2, rows), "z": random.normal(size=rows)})
    X["judge"] = random.integers(0, 40, rows)
    loc, scale = 2 * np.sin(2 * X.x) + random.normal(size=40)[X.judge], np.exp(0.4 * X.z)
    y = np.digitize(loc + scale * random.logistic(size=rows), [-1.5, 0, 2])
    features = {"loc": [Smooth("x"), Random("judge")], "scale": ["z"]}
    fitted = Model("ordinal", features=features).fit(X, y).predict_dist(X).pdf([range(4)])
    assert np.abs(fitted - masses("logit", [-1.5, 0, 2], loc, scale)).mean() < 0.03


@pytest.mark.parametrize(
    "options",
    [{"terms": "auto"}, {"alpha": "auto", "l1_ratio": 1}, {"hidden_layer_sizes": (4,)}],
    ids=str,
)
def test_other_predictors_are_as_good_on_a_linear_truth(options):
    (X, y), new = ratings(), ratings(2000, seed=1)
    model = Model("ordinal", n_networks=2, random_state=0, **options).fit(X, y)
    best = log_likelihood_scorer(Model("ordinal").fit(X, y), *new)
    assert log_likelihood_scorer(model, *new) > best - 0.02


@pytest.mark.parametrize("unit", [1, 0.01])
def test_totals_residuals_and_comparisons_work_on_any_levels(unit):
    X, y = ratings()
    model = Model("ordinal").fit(X, y := y * unit)
    total, noise = predict_total(model, X, n_draws=1000), model.predict_dist(X).var().sum()
    assert_allclose(total.mean(), y.sum(), 5e-3)
    assert_allclose(total.var(), 2 * noise, 0.2)  # the fit's error is as large as the new rows'
    assert stats.kstest(diagnostics(model, X, y).columns["z_score"], "norm").pvalue > 0.01
    table = compare_models({"ordinal": model, "normal": Model()}, X, y).to_frame()
    assert table.crps.iloc[0] < table.crps.iloc[1]


@pytest.mark.parametrize("terms", ["linear", "auto"])
@pytest.mark.parametrize(
    "coding", [[1, 1, 1, 2, 2], [-1, -1, -1, -1, 1], [1, 2, 3, 4, 5], [0.5, 1, 1.5, 4, 9]], ids=str
)
def test_the_automatic_family_keeps_a_few_values_on_their_scale(coding, terms):
    X, y = ratings()
    y = np.take(coding, y.astype(int) - 1)
    model = Model("auto", terms=terms).fit(X, y)
    each = model.predict_dist(X).pdf([levels := np.unique(y)])
    assert model.family_.name == "ordinal"
    assert_allclose(each.sum(axis=1), 1)
    assert_allclose(each.mean(axis=0), (y[:, None] == levels).mean(axis=0), atol=0.01)


def test_the_automatic_family_reads_an_ordered_category():
    X, y = ratings()
    y = pd.Categorical.from_codes(y.astype(int) - 1, WORDS, ordered=True)
    assert_allclose(Model("auto").fit(X, y).predict(X), Model("ordinal").fit(X, y).predict(X), 1e-4)


def test_the_automatic_family_leaves_small_counts_their_tail_and_exact_fits_exact():
    X, random = ratings()[0], np.random.default_rng(1)
    for mean in (0.1, 0.5, 2):
        model = Model("auto").fit(X, y := random.poisson(mean * np.exp(0.3 * X[:, 0])))
        assert model.predict_dist(X).sf(y.max()).min() > 0
    X = np.arange(40.0)[:, None] % 4
    with pytest.warns(NoMaximumWarning):
        assert_allclose(Model("auto").fit(X, 1.5 * X[:, 0] + 1).predict([[9]]), 14.5)


def test_separated_levels_are_reported():
    with pytest.warns(NoMaximumWarning, match="x0"):
        Model("ordinal").fit(np.arange(30.0)[:, None], np.arange(30) // 10)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [2] * 40, "y is always 2"),
        ({}, np.arange(40), "at most 30 levels"),
        ({}, [1, 2, 3, np.nan] * 10, "NaN"),
        ({}, pd.Categorical(["a", "b"] * 20), "ordered category"),
        ({}, pd.Categorical(["a", "b", None, "b"] * 10, ordered=True), "missing"),
        ({"censoring": (None, 2)}, [1, 2] * 20, "no censoring"),
        ({"fit_intercept": False}, [1, 2] * 20, "thresholds are intercepts"),
        ({"links": {"loc": "log"}}, [1, 2] * 20, "'logit' or 'probit'"),
        ({"features": {"scale": Fixed(2)}}, [1, 2] * 20, "no Fixed"),
    ],
)
def test_what_the_family_cannot_honour_is_refused(options, y, message):
    with pytest.raises(ValueError, match=message):
        Model("ordinal", **options).fit(np.arange(40.0)[:, None], y)


def test_held_out_distributions_have_the_levels_of_every_fold():
    X, y = ratings()
    y[0] = 7  # which the first fold is fitted without
    held_out = cross_val_predict_dist(Model("ordinal"), X, y)
    assert held_out.levels == (1, 2, 3, 4, 5, 7)
    assert_allclose(held_out.pdf([held_out.levels]).sum(axis=1), 1)
