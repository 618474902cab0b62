"""Marginal effects, and the diagnostics of each row."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
)

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor
from sklearn_mle.inference import diagnostics, estimate, marginal_effects
from sklearn_mle.terms import Random, Smooth

from ..zoo import estimator, simulate
from .tables import MODELS, PEERS, pair, table


def effects(*arguments, **options):
    return marginal_effects(*arguments, **options).to_frame().set_index("term")


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_average_slopes_and_a_flags_change_match_statsmodels(name, convert):
    X, y, _ = simulate(name, 300, 3)
    X[:, 1] = X[:, 1] > 0
    peer = sm.GLM(y, sm.add_constant(X), PEERS[name]).fit(method="newton", cov_type="HC0")
    model = DistributionalMLERegressor(name, method="ml").fit(convert(X), y)
    found = effects(model, convert(X), y, covariance="HC0")
    assert_allclose(
        found.iloc[:, :3], peer.get_margeff(dummy=True).summary_frame().iloc[:, :3], 1e-6
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_levels_are_compared_with_the_first_and_dates_are_per_day(convert):
    X, y, _, fit = pair("normal")
    start = pd.Timestamp("2020-01-01", tz="Europe/Paris")
    X = convert(X.assign(age=(start + pd.to_timedelta(X.age, "D")).dt.round("us")))
    found = effects(GaussianMLERegressor().fit(X, y), X)
    assert list(found.index) == ["kind[b]", "kind[c]", "kind[d]", "age", "dose"]
    assert_allclose(found, fit().t_test(np.eye(6)[1:]).summary_frame().assign(df=234), 1e-5)


def test_effects_pass_through_pipelines_and_know_numbers_that_are_labels():
    X, y = table("poisson")
    X = X.assign(kind=X.kind.map(ord), sick=X.dose > 0, rate=np.exp(4 * X.dose))
    encode = make_column_transformer(
        (OneHotEncoder(drop="first", handle_unknown="ignore"), ["kind"]),
        (KBinsDiscretizer(3, strategy="uniform", encode="ordinal"), ["age"]),
        (FunctionTransformer(np.log), ["rate"]),
        ("passthrough", ["sick"]),
    )
    model = make_pipeline(encode, DistributionalMLERegressor("poisson")).fit(X, y)
    found = effects(model, X).estimate
    assert list(found.index) == ["kind[98]", "kind[99]", "kind[100]", "dose", "sick[True]", "rate"]
    assert "in steps" in marginal_effects(model, X).notes[0]
    change = model.predict(X.assign(kind=99)) - model.predict(X.assign(kind=97))
    slope = model.predict(X) * model[-1].coef_[4] / X.rate
    assert_allclose(found[["kind[99]", "dose", "rate"]], [change.mean(), 0, slope.mean()], 1e-5)


@pytest.mark.parametrize("name", ["lognormal", "zero_inflated_poisson"])
def test_a_mean_of_several_parameters_has_the_error_of_a_difference(name):
    X, y, _ = simulate(name, 200)
    model, step = estimator(name, method="ml").fit(X, y), np.array([0, 1e-3])
    both = np.vstack([X - step, X + step])
    slope = estimate(model, both, lambda d: np.diff(d.mean().reshape(2, -1).mean(1)) / 2e-3)
    assert_allclose(effects(model, X, features=[1]).iloc[:, :2], slope.to_frame().iloc[:, :2], 1e-4)


def test_weights_count_rows_and_a_target_transform_is_undone_or_refused():
    X, y, model, _ = pair("poisson")
    weight = np.arange(len(y)) % 3
    repeated = X.iloc[np.arange(len(y)).repeat(weight)]
    assert_allclose(effects(model, X, sample_weight=weight), effects(model, repeated), 1e-5)
    scaled = TransformedTargetRegressor(GaussianMLERegressor(), transformer=StandardScaler())
    assert_allclose(
        effects(scaled.fit(X, y), X), effects(GaussianMLERegressor().fit(X, y), X), 1e-6
    )
    logged = TransformedTargetRegressor(
        GaussianMLERegressor(), func=np.log1p, inverse_func=np.expm1
    )
    with pytest.raises(ValueError, match="nonlinear target transform"):
        marginal_effects(logged.fit(X, y), X)


@pytest.mark.parametrize("name", [*MODELS, "gamma"])
def test_leverages_and_cooks_distances_match_statsmodels(name):
    X, y, model, fit = pair(name)
    peer = fit().get_influence(**{"observed": False} if name == "gamma" else {})
    found = diagnostics(model, X, y).columns
    assert_allclose(found["leverage"], peer.hat_matrix_diag, 1e-6)
    assert_allclose(found["cooks_distance"], peer.cooks_distance[0], 1e-6, 1e-10)


def test_weighted_rows_have_the_influence_of_scaled_ones():
    X, y, _ = simulate("normal", 60)
    weight = np.arange(60) % 5 / 3
    found = diagnostics(GaussianMLERegressor().fit(X, y, weight), X, y, sample_weight=weight)
    scaled = (np.c_[y, np.ones(60), X] * np.sqrt(weight)[:, None])[weight > 0]
    peer = sm.OLS(scaled[:, 0], scaled[:, 1:]).fit().get_influence()
    assert_allclose(
        found.to_frame().dropna().iloc[:, 1:].T, [peer.hat_matrix_diag, peer.cooks_distance[0]]
    )


def test_leverages_of_terms_add_up_to_their_degrees_of_freedom():
    X, y = table("poisson")
    model = DistributionalMLERegressor(
        "poisson", features={"mean": [Smooth("age"), Random("kind")]}
    )
    leverage = diagnostics(model.fit(X, y), X, y).columns["leverage"]
    assert_allclose(leverage.sum(), model.effective_df_, 1e-2)


def test_new_rows_have_z_scores_and_a_missing_y_has_nothing():
    X, y, model, _ = pair("normal")
    y = np.where(np.arange(len(y)) == 1, np.nan, y + 3)
    found = diagnostics(model, X, y)
    assert_allclose(found.columns["z_score"], special.ndtri(model.predict_dist(X).cdf(y)), 1e-6)
    assert np.isnan(found.columns["leverage"]).all() and "training rows" in found.notes[0]
    known = ~np.isnan(y)
    refitted = GaussianMLERegressor().fit(X[known], y[known])
    assert (np.isnan(diagnostics(refitted, X, y).columns["cooks_distance"]) == ~known).all()


def test_a_wild_x_has_its_cooks_distance_and_a_level_of_one_row_has_none():
    X, y, _ = simulate("normal", 60)
    X[0, 0] = 10_000
    X = np.c_[X, np.arange(60) == 1]
    found = diagnostics(GaussianMLERegressor().fit(X, y), X, y).columns["cooks_distance"]
    with np.errstate(all="ignore"):
        peer = sm.OLS(y, sm.add_constant(X)).fit().get_influence().cooks_distance[0]
    assert_allclose(found[0], peer[0], 1e-4)
    assert np.isnan(found[1])
