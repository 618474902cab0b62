"""With monotonic_cst, predictions go one way in every row, and the fit is the best that does."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle import HeteroscedasticMLERegressor as Heteroscedastic
from sklearn_mle.inference import marginal_effects, profile_interval
from sklearn_mle.terms import Fixed, Interaction, Random, Smooth

from ..reference import DATA, cases
from ..zoo import ZOO, family_of, oracle


def table(n_rows=300, seed=0):
    """Return rows and a signal that rises and falls in x, differently for each z and group."""
    generator = np.random.default_rng(seed)
    x, z, w = generator.uniform(-2, 2, (3, n_rows))
    group = generator.integers(3, size=n_rows)
    X = pd.DataFrame({"x": x, "z": z, "w": w, "group": np.array(list("abc"))[group]})
    return X, np.sin(2 * x) + x * (z + group - 0.7) / 2 + np.cos(w), generator


def worst_step(model, X, column="x", sign=1):
    """Return the least change in any row's prediction, along a column and far beyond its range."""
    generator = np.random.default_rng(1)
    rows = X.sample(40, replace=True, random_state=0).reset_index(drop=True)
    for name in rows.select_dtypes(float):
        rows[name] *= generator.choice([1, 1, -1, 4, -10], len(rows))
    values = np.sort(np.r_[-30, -8, 8, 30, generator.uniform(-3, 3, 100)])
    grid = rows.loc[rows.index.repeat(len(values))].assign(**{column: np.tile(values, len(rows))})
    means = model.predict(grid).reshape(len(rows), -1)
    return (sign * np.diff(means) / (1 + np.abs(means[:, 1:]))).min()


ROUNDING = -1e-13
far_rows = pytest.mark.filterwarnings("ignore:.*far above any training y")


@far_rows
@pytest.mark.parametrize("name", ZOO)
def test_no_family_goes_the_wrong_way_whatever_its_spread_does(name):
    X, signal, generator = table(seed=len(name))
    eta = [value + 0 * signal for value in ZOO[name].eta]
    eta[0] = eta[0] + 0.3 * signal
    if len(eta) > 1 and family_of(name).links[1] != "identity":
        eta[1] = eta[1] - 0.25 * X.x.to_numpy()
    y = oracle(name, eta).rvs(size=len(X), random_state=generator).astype(float)
    first, *later = family_of(name).parameters
    features = {first: [Smooth("x", n_basis=8), "z"]} | dict.fromkeys(later[:2], ("x",))
    for sign in (1, -1):
        model = Distributional(family_of(name), features=features, monotonic_cst={"x": sign})
        assert worst_step(model.fit(X, y), X, sign=sign) >= ROUNDING
        assert model.converged_


TERMS = {
    "slopes": ["x", "z", "group"],
    "slope by level": ["x", "group", Interaction("x", "group")],
    "curve": [Smooth("x"), "z"],
    "curve beside its slope": ["x", Smooth("x")],
    "curve by level": [Smooth("x", by="group", n_basis=8)],
    "surface": [Smooth("x", "z")],
    "varying slope": [Smooth("z", slope="x"), Smooth("w", slope="x")],
    "random intercepts": [Smooth("x"), Random("group")],
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("terms", TERMS.values(), ids=TERMS)
def test_no_term_goes_the_wrong_way(terms, sign):
    X, signal, generator = table()
    y = signal + generator.normal(0, 0.3 * np.exp(X.x / 3))
    model = Heteroscedastic(loc_features=terms, scale_features=["x"], monotonic_cst={"x": sign})
    assert worst_step(model.fit(X, y), X, sign=sign) >= ROUNDING
    assert model.converged_


@far_rows
@pytest.mark.filterwarnings("ignore:.*not seen at fit")
@pytest.mark.parametrize("family", ["normal", "gamma", "ordinal", "auto"])
def test_automatic_pairs_go_one_way_in_both_columns_with_new_and_missing_values(family):
    X, signal, generator = table(400)
    y = np.exp((signal + X.x - X.z + generator.normal(0, 0.3, len(X))) / 4)
    y = np.digitize(y, np.quantile(y, [0.2, 0.5, 0.8])) if family == "ordinal" else y
    X.loc[:20, "z"] = np.nan
    model = Distributional(family, terms="auto", monotonic_cst={"x": 1, "z": -1}).fit(X, y)
    assert any(term.label.startswith("Pair(x") for term in model.terms_)
    X.loc[::3, "group"] = "new"
    assert worst_step(model, X) >= ROUNDING
    assert worst_step(model, X, "z", -1) >= ROUNDING


def test_a_date_loses_its_cycles_and_keeps_its_trend():
    days = np.arange(400)
    X = pd.DataFrame({"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D")})
    y = days / 40 + (days % 7 == 0) + np.random.default_rng(0).normal(0, 0.3, 400)
    model = Distributional(terms="auto", monotonic_cst={"day": 1}).fit(X, y)
    assert np.diff(model.predict(X)).min() >= 0
    assert model.score(X, y) > 0.95


def test_a_trend_in_time_leaves_the_constraint_in_place():
    X, _, generator = table(800)
    hours = np.arange(800)
    X["hour"] = pd.Timestamp("2021-03-10", tz="Europe/Oslo") + pd.to_timedelta(hours, "h")
    slope = np.sin(2 * np.pi * hours / 24) + np.sin(hours / 150)
    y = X.x * (0.5 + slope) + generator.normal(0, 0.2, 800).cumsum() + generator.normal(0, 0.3, 800)
    model = Distributional(terms="auto", monotonic_cst={"x": 1}).fit(X, y)
    labels = " ".join(term.label for term in model.terms_)
    assert "Pair(x, hour" in labels
    assert "Trend" in labels
    assert worst_step(model, X) >= ROUNDING
    assert "never fall with 'x'" in str(model.summary())


def test_a_large_factor_is_eliminated_under_the_constraint():
    X, signal, generator = table(2100)
    X["store"] = pd.Categorical(np.arange(2100) % 700)
    y = signal + generator.normal(size=700)[X.store] + generator.normal(size=2100)
    terms = [Smooth("x"), Random("store")]
    model = Distributional(features={"loc": terms}, monotonic_cst={"x": 1}).fit(X, y)
    assert model.converged_
    assert worst_step(model, X) >= ROUNDING


@pytest.mark.parametrize("seed", range(5))
def test_signed_slopes_are_bounded_least_squares(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(60, 5)) @ generator.normal(size=(5, 5)) * [1, 1e4, 1e-4, 1, 1]
    y = X / X.std(axis=0) @ generator.normal(size=5) + generator.normal(size=60)
    signs = np.array([1, -1, 1, -1, 0])
    model = Heteroscedastic(scale_features=[], method="ml", monotonic_cst=signs).fit(X, y)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    right = optimize.lsq_linear(scaled, y - y.mean(), bounds, "bvls").x
    assert_allclose(model.coef_ * X.std(axis=0), right, atol=1e-5)
    assert_array_equal(model.coef_ == 0, right == 0)
    assert model.effective_df_ == pytest.approx(2 + np.count_nonzero(right))
    assert np.exp(model.scale_intercept_) == pytest.approx(np.std(y - scaled @ right), 1e-5)


def test_a_slope_at_its_bound_gives_the_glm_without_that_column():
    X, _, generator = table()
    X, y = X[["x", "z"]], generator.poisson(np.exp(1 - 0.5 * X.x + 0.3 * X.z))
    model = Distributional("poisson", method="ml", monotonic_cst={"x": 1, "z": 1}).fit(X, y)
    right = sm.GLM(y, sm.add_constant(X.z), sm.families.Poisson()).fit()
    assert_allclose([model.intercept_, *model.coef_], np.insert(right.params, 1, 0), 1e-6)
    assert model.aic_ == pytest.approx(right.aic)
    assert "At a bound" in str(model.summary())
    lower, upper = profile_interval(model, X, y, "x")
    assert lower == 0 < upper < 0.01


def test_a_curve_is_the_penalised_maximum_among_increasing_ones():
    X, _, generator = table(100)
    X, y = X[["x"]].sort_values("x"), np.sin(2 * np.sort(X.x)) + generator.normal(0, 0.3, 100)
    features = {"loc": [Smooth("x", n_basis=6)], "scale": Fixed(0.3)}
    free = Distributional(features=features, method="reml").fit(X, y)
    model = Distributional(features=features, method="reml", monotonic_cst=[1]).fit(X, y)
    # The objective is quadratic, with the unconstrained fit's mode and inverse covariance.
    grid = free.model_.expander.pieces[-1].functions.grid
    design = np.c_[np.ones(len(grid)), free.model_.expander.expand(grid[:, None])]
    moves = design @ free.model_.covariance.uncorrected().root[:6]
    curve = free.predict(pd.DataFrame({"x": grid}))
    rises = optimize.LinearConstraint(np.diff(moves, axis=0), -np.diff(curve))
    start = np.zeros(moves.shape[1])
    best = optimize.minimize(lambda u: u @ u, start, jac=lambda u: 2 * u, constraints=rises).x
    assert_allclose(model.predict(pd.DataFrame({"x": grid})), curve + moves @ best, atol=1e-4)


@pytest.mark.parametrize("case", cases("models", lambda case: "monotone" in case["name"]))
def test_a_curve_is_within_half_a_standard_error_of_scam(case):
    cars = pd.read_csv(DATA / "models" / f"{case['name']}.csv")
    model = Distributional(features={"loc": [Smooth("speed")]}, monotonic_cst={"speed": 1})
    fitted = model.fit(cars[["speed"]], cars.dist).predict(cars[["speed"]])
    assert np.abs((fitted - case["fitted_link"]) / case["se_link"]).max() < 0.5


def test_a_constraint_that_the_fit_obeys_changes_nothing():
    X, _, generator = table()
    y = 3 * X.x + np.sin(X.x) + generator.normal(size=len(X))
    free = Heteroscedastic(loc_features=[Smooth("x")]).fit(X, y)
    model = Heteroscedastic(loc_features=[Smooth("x")], monotonic_cst={"x": 1}).fit(X, y)
    assert_array_equal(model.predict_interval(X), free.predict_interval(X))


def test_a_true_constraint_brings_a_curve_closer_to_the_truth():
    errors = np.zeros(2)
    for seed in range(8):
        X, _, generator = table(150, seed)
        y = np.tanh(4 * X.x) + generator.normal(0, 0.5, len(X))
        for place, signs in enumerate([None, {"x": 1}]):
            model = Distributional(features={"loc": [Smooth("x")]}, monotonic_cst=signs).fit(X, y)
            errors[place] += np.mean((model.predict(X) - np.tanh(4 * X.x)) ** 2)
    assert errors[1] < errors[0]


@pytest.mark.parametrize("family", ["normal", "lognormal", "gamma"])
@pytest.mark.parametrize("tail", [0.5, 1, 2, 3])
def test_a_constrained_long_tailed_column_fits_no_worse_than_none(family, tail):
    generator = np.random.default_rng(0)
    normal, z, noise = generator.normal(size=(3, 3000))
    X = pd.DataFrame({"x": np.exp(tail * normal), "z": z})
    y = np.exp(0.2 * np.exp(-((normal - 1) ** 2)) + 0.2 * z + 0.3 * np.exp(z / 4) * noise)
    held = Distributional(family, terms="auto", monotonic_cst={"x": 1}).fit(X, y)
    without = Distributional(family, terms="auto").fit(X[["z"]], y)
    assert held.log_likelihood_ > without.log_likelihood_


def test_a_false_constraint_widens_the_intervals_until_they_cover():
    X, _, generator = table(1000)
    y = -3 * X.x + generator.normal(0, 0.1, len(X))
    model = Heteroscedastic(loc_features=[Smooth("x")], monotonic_cst={"x": 1}).fit(X, y)
    low, high = model.predict_interval(X).T
    assert model.converged_
    assert np.mean((low < y) & (y < high)) > 0.88
    assert_allclose(model.predict(X), y.mean(), atol=0.3)


def test_a_y_without_noise_obeys_the_constraint():
    x = np.arange(20.0)[:, None]
    model = Distributional(monotonic_cst=[1]).fit(x, -x[:, 0])
    assert_allclose(model.predict(x), -9.5)


def test_units_and_storage_change_nothing():
    X, signal, generator = table()
    y = signal + generator.normal(0, 0.3, len(X))
    model = Distributional(features={"loc": [Smooth("x", "z")]}, monotonic_cst={"x": 1})
    expected = pickle.loads(pickle.dumps(model.fit(X, y))).predict(X)
    for unit in (1e-9, 1e9):
        scaled = X.assign(x=X.x * unit, z=X.z / unit)
        assert_allclose(model.fit(scaled, y * unit).predict(scaled) / unit, expected, atol=1e-3)


def test_confidence_intervals_have_the_constraints_sign():
    X, _, generator = table()
    X, noise = X[["x", "z"]], generator.normal(size=len(X))
    y = sm.OLS(noise, sm.add_constant(X)).fit().resid + 0.02 * (X.x - X.z)
    model = Distributional(monotonic_cst={"x": 1, "z": -1}).fit(X, y)
    free = Distributional().fit(X, y).summary().to_frame()[1:3]
    for found in (model.summary().to_frame()[1:3], marginal_effects(model, X).to_frame()):
        assert_allclose(found.lower, [0, free.lower.iloc[1]])
        assert_allclose(found.upper, [free.upper.iloc[0], 0])


def test_a_spread_follows_the_column_only_if_that_cannot_turn_the_mean():
    X, _, generator = table()
    X, y = X[["x", "z"]], np.exp(generator.normal(X.x, np.exp(-X.x / 2) / 3))
    options = {"monotonic_cst": {"x": 1}}
    model = Distributional("gamma", features={"dispersion": "all"}, **options).fit(X, y)
    assert model.coefs_["dispersion"][0] < -0.5
    model = Distributional("lognormal", features={"scale": "all"}, **options).fit(X, y)
    assert model.coefs_["scale"][0] == 0
    assert "'scale' can move predictions either way" in str(model.summary())


REFUSED = {
    "'group' is a category": {"monotonic_cst": {"group": 1}},
    "asks for the column 'debt'": {"monotonic_cst": {"debt": 1}},
    "1, -1 or 0 for 'x'": {"monotonic_cst": {"x": "up"}},
    "each of the 4 columns": {"monotonic_cst": [1, 0]},
    "'x' has a known effect": {"offset": "x"},
    "networks cannot": {"hidden_layer_sizes": (4,)},
    "lasso cannot": {"alpha": 1.0, "l1_ratio": 1.0},
    "inverse link": {"family": "gamma", "links": {"mean": "inverse"}},
    r"'Smooth\(x\)' is a cycle": {"features": {"loc": [Smooth("x", period=2)]}},
    "'x:z' multiplies it": {"features": {"loc": [Interaction("x", "z")]}},
    "differ at random": {"features": {"loc": ["x", Random("group", slope="x")]}, "terms": "auto"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_constrained_is_refused_by_name(message):
    X, signal, _ = table(50)
    model = Distributional(**{"monotonic_cst": {"x": 1}} | REFUSED[message])
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.exp(signal))


def test_sparse_columns_are_constrained_and_streams_are_not():
    X = sparse.random(400, 30, 0.1, "csr", random_state=0)
    y = X @ np.resize([1.0, -1.0], 30) + np.random.default_rng(0).normal(0, 0.1, 400)
    model = Distributional(monotonic_cst=np.ones(30)).fit(X, y)
    centred = X.toarray() - X.toarray().mean(axis=0)
    assert_allclose(model.coef_, optimize.nnls(centred, y - y.mean())[0], atol=1e-5)
    assert not hasattr(model, "partial_fit")
