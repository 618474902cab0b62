"""Networks on raw frames, and from an additive start."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.terms import Random

NETWORK = {"hidden_layer_sizes": (64, 64), "n_networks": 3, "random_state": 0}


def table(seed, rows=1500, product=1.0):
    generator = np.random.default_rng(seed)
    a, b, c = generator.normal(size=(3, rows))
    shop, effects = generator.integers(0, 80, rows), np.random.default_rng(0).normal(size=80)
    y = generator.normal(np.sin(2 * a) + effects[shop] + product * a * b * c, 0.3)
    X = pd.DataFrame({"a": a, "b": b, "c": c, "shop": [f"s{code}" for code in shop]})
    X["noise"] = np.where(generator.uniform(size=rows) < 0.1, np.nan, generator.normal(size=rows))
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 99, rows), "D")
    return X, y


@pytest.mark.parametrize("terms", ["linear", "auto"])
def test_networks_find_what_no_pair_of_columns_shows(terms):
    model = HeteroscedasticMLERegressor(terms=terms, **NETWORK).fit(*table(1))
    model, (X, y) = pickle.loads(pickle.dumps(model)), table(2)
    assert model.n_networks_ == 3 and model.score(X, y) > 0.75  # pairs can reach 0.58
    assert 0.86 < model.predict_dist(X).covers(y).mean() < 0.95
    known, new = (model.predict_dist(rows).std() for rows in (X, X.assign(shop="new")))
    assert np.median(new**2 - known**2) > 0.5  # the shops' variance is 1


def test_networks_fall_back_to_the_additive_model():
    X, y = table(1, 600, product=0)
    model = HeteroscedasticMLERegressor(terms="auto", **NETWORK).fit(X, y)
    additive = HeteroscedasticMLERegressor(terms="auto").fit(X, y)
    assert model.n_networks_ == 0
    assert_allclose(model.predict_interval(X), additive.predict_interval(X), atol=0.01)
    assert [term.label for term in model.terms_] == [term.label for term in additive.terms_]


def test_networks_take_written_terms_and_an_exposure():
    X, y = table(1)
    X["years"] = np.random.default_rng(0).uniform(5, 20, len(y))
    counts = np.random.default_rng(0).poisson(X["years"] * np.exp(np.tanh(y)))
    features = {"mean": ["a", "b", "c", Random("shop")]}
    model = DistributionalMLERegressor("poisson", features=features, exposure="years", **NETWORK)
    predicted = model.fit(X, counts).predict(X)
    assert_allclose(predicted.sum(), counts.sum(), 0.03)
    assert_allclose(model.predict(X.assign(years=2 * X["years"])), 2 * predicted)


def test_a_new_gap_in_a_curved_column_widens_the_interval():
    X, y = table(1, product=0)
    model = HeteroscedasticMLERegressor(**NETWORK).fit(X, y)
    assert model.predict_dist(X.assign(a=np.nan)).covers(y).mean() > 0.85
