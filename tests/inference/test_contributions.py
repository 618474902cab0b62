"""What each column adds to a prediction, and what other tools read of that."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_mle import BoostedMLERegressor, GaussianMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle.families.links import LINKS
from sklearn_mle.inference import contributions, estimate
from sklearn_mle.terms import Interaction, Random, Smooth


def shop(rows=150, seed=0):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": generator.lognormal(0, 0.7, rows),
            "year": generator.uniform(2000, 2010, rows),
            "city": generator.choice(["Oslo", "Paris", "Rome"], rows, p=[0.5, 0.3, 0.2]),
            "store": generator.choice(list("abcdef"), rows),
        }
    )
    X["year"] += X["size"]
    eta = np.log(X["size"]) * (X.city == "Oslo") + np.sin(X.year / 2) * np.log(X["size"]) / 2
    eta += (X.store < "c") * (1 + X["size"] / 4) / 2
    return X, np.exp(generator.normal(eta, 0.1))


def predictor(model, X, index=0):
    family = model.model_.response.family
    return LINKS[family.links[index]].apply(model.predict_parameters(X)[family.parameters[index]])


def shapley_values(function, row, background):
    """Average each column's gain over every order of the columns, as the definition has it."""
    values, orders, means = dict.fromkeys(row.index, 0.0), list(permutations(row.index)), {}

    def mean(known):
        if (key := frozenset(known)) not in means:
            means[key] = function(background.assign(**row[list(known)])).mean()
        return means[key]

    for order in orders:
        for place, name in enumerate(order):
            values[name] += (mean(order[: place + 1]) - mean(order[:place])) / len(orders)
    return mean(()), list(values.values())


TERMS = {
    "plain": ["size", "year", "city"],
    "interaction": ["size", "year", "city", Interaction("size", "year", "city")],
    "cells": ["city", "store", Interaction("city", "store")],
    "smooths": [Smooth("size", by="city", n_basis=5), Smooth("year", slope="size", n_basis=5)],
    "surface": [Smooth("size", "year", n_basis=4)],
    "random": ["size", Random("store"), Random("store", slope="size")],
    "automatic": "all",
}


@pytest.mark.parametrize("name", TERMS)
def test_contributions_are_shapley_values_over_the_training_rows(name):
    X, y = shop()
    terms = "auto" if name == "automatic" else "linear"
    model = Distributional("gamma", features={"loc": TERMS[name]}, terms=terms).fit(X, y)
    row = shop(seed=1)[0][:1]
    baseline, expected = shapley_values(lambda rows: predictor(model, rows), row.iloc[0], X)
    found = contributions(pickle.loads(pickle.dumps(model)), row).to_frame()
    assert list(found) == ["baseline", *X]
    assert_allclose(found.iloc[0], [baseline, *expected], atol=1e-8)
    deviations = contributions(model, X).values.std(axis=0)
    assert_allclose(model.feature_importances_, deviations / deviations.sum(), atol=1e-8)


@pytest.mark.parametrize("rows", [50, 12_000])
@pytest.mark.parametrize("index", [0, 1])
def test_contributions_add_up_for_new_levels_gaps_and_far_values(rows, index):
    X, y = shop()
    model = HeteroscedasticMLERegressor(terms="auto").fit(X, y)
    new = shop(rows, seed=1)[0]
    new.loc[0, "store"], new.loc[1, "size"], new.loc[2, "year"] = "new", np.nan, 2100
    found = contributions(model, new, ["loc", "scale"][index]).to_frame()
    assert_allclose(found.sum(axis=1), predictor(model, new, index), atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("model", [GaussianMLERegressor(), HeteroscedasticMLERegressor()])
def test_a_plain_column_adds_its_slope_times_its_distance_from_the_mean(model, container):
    X, y = shop()
    X, weight = np.float64(np.float32(X[["size", "year"]])), 0.5 + np.arange(150) % 3
    model.fit(container(X), y, weight)
    expected = (X - np.average(X, 0, weight)) * model.coef_
    found = contributions(model, container(X))
    assert_allclose(found.values, expected, atol=1e-8)
    assert_allclose(found.baseline, np.average(model.predict(X), weights=weight), 1e-9)
    deviations = np.sqrt(np.average(expected**2, 0, weight))
    assert_allclose(model.feature_importances_, deviations / deviations.sum(), 1e-7)


@pytest.mark.parametrize("columns", [["size", "year"], ["city", "size", "year"]])
def test_an_exposure_adds_its_log(columns):
    X, y = shop()
    model = Distributional("poisson", exposure="size").fit(X := X[columns], y.round())
    found = contributions(model, X).to_frame()
    assert_allclose(found["size"], np.log(X["size"]))
    assert_allclose(found.sum(axis=1), np.log(model.predict(X)), atol=1e-9)


def test_a_pipelines_columns_are_summed_as_far_as_their_names_lead_back():
    X, y = shop()
    encode = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["size"]))
    found = contributions(make_pipeline(encode, GaussianMLERegressor()).fit(X, y), X).to_frame()
    raw = GaussianMLERegressor().fit(own := X[["size", "city"]], y)
    assert_allclose(found[["baseline", *own]], contributions(raw, own).to_frame(), atol=1e-9)
    assert not found[["year", "store"]].any(axis=None)
    mixed = make_pipeline(PCA(1), GaussianMLERegressor()).fit(own := X[["size", "year"]], y)
    assert contributions(mixed, own).names == ["pca0"]


def test_other_rows_can_be_the_background_and_a_stream_of_categories_needs_them():
    X, y = shop(900)
    model = HeteroscedasticMLERegressor(forgetting=1e-4).partial_fit(X[:600], y[:600])
    model.partial_fit(X[600:], y[600:])
    with pytest.raises(ValueError, match="background="):
        contributions(model, X)
    assert not hasattr(model, "feature_importances_")
    found = contributions(model, X, background=X[:1])
    assert_allclose(found.baseline, model.predict(X[:1])[0])
    assert_allclose(found.values.sum(axis=1), model.predict(X) - found.baseline, atol=1e-9)


def test_least_squares_keeps_the_background_of_a_stream():
    X, y = shop(900)
    stream, whole = GaussianMLERegressor(), GaussianMLERegressor().fit(X, y)
    for start in range(0, 900, 300):
        stream.partial_fit(X[start : start + 300], y[start : start + 300])
    expected = contributions(whole, X, background=X).values
    assert_allclose(contributions(stream, X).values, expected, atol=1e-9)
    assert_allclose(stream.feature_importances_, expected.std(axis=0) / expected.std(axis=0).sum())


def test_a_boosted_models_learners_are_one_more_column():
    X, y = shop()
    model = BoostedMLERegressor(GaussianMLERegressor(), cv=2).fit(X, y)
    found = contributions(model, X).to_frame()
    assert list(found) == ["baseline", *X, "learners"] and found["learners"].any()
    assert_allclose(found.sum(axis=1), model(X), atol=1e-9)
    deviations = found[X.columns].std()
    assert_allclose(model.feature_importances_, deviations / deviations.sum())


def test_one_row_prints_its_largest_contribution_first():
    X = pd.DataFrame({"small": [0, 1, 0, 1], "baseline": [0, 0, 1, 1]})
    found = contributions(GaussianMLERegressor().fit(X, [0, 2.2, 10.2, 12.4]), X[3:])
    assert list(found.to_frame()) == ["baseline", "small", "baseline (column)"]
    assert " ".join(str(found).split()).endswith("baseline 6.2 baseline 5.1 small 1.1 total 12.4")


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
def test_selectors_keep_the_columns_that_matter_in_an_automatic_model(selector):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 4)) * [1, 1000, 1, 0.001]
    y = generator.normal(np.cos(2 * X[:, 1] / 1000) + np.sin(2000 * X[:, 3]), 0.3)
    chosen = selector(Distributional(terms="auto")).fit(X, y)
    assert chosen.get_support().tolist() == [False, True, False, True]
    with pytest.raises(AttributeError, match="feature_importances_"):
        _ = chosen.estimator_.coef_


def test_shap_agrees_on_an_automatic_model():
    shap = pytest.importorskip("shap")
    X, y = shop(100)
    X = X[["size", "year"]].assign(oslo=1.0 * (X.city == "Oslo"))
    model = Distributional(terms="auto").fit(X, np.log(y))
    theirs = shap.Explainer(model, X)(X[:5])
    assert_allclose(contributions(model, X[:5]).values, theirs.values, atol=1e-8)


@pytest.mark.parametrize("family", ["normal", "gamma", "weibull"])
def test_loc_names_the_first_parameter_of_every_family(family):
    X, y = shop()
    model = Distributional(family, features={"loc": ["size"]}).fit(X := X[["size", "year"]], y)
    assert model.feature_importances_.tolist() == [1, 0]
    parameters = model.predict_parameters(X)
    assert list(parameters) == list(model.family_.parameters)
    assert_allclose(parameters["loc"], parameters[model.family_.parameters[0]])
    assert_allclose(contributions(model, X, "loc").values, contributions(model, X).values)
    assert_allclose(estimate(model, X, "loc").columns["estimate"], parameters["loc"])
    assert_allclose(model(X), model.predict(X))
    with pytest.raises(ValueError, match="parameter must be one of"):
        contributions(model, X, "spread")
