"""A smooth gets the knots that the data ask for, or says that it lacks them."""

import numpy as np
import pandas as pd
import pytest

from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle.terms import Smooth


def rows(n_rows=1500, seed=0):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.uniform(size=(n_rows, 2)), columns=["x", "z"])
    return X.assign(group=generator.choice(["a", "b"], n_rows)), generator


def fitted(X, y, *terms, weight=None):
    return Distributional(features={"loc": list(terms)}).fit(X, y, weight)


def complains(model):
    return "misses detail" in str(model.summary())


SHARP = {
    "12 waves": (Smooth("x"), lambda X: np.sin(75 * X.x)),
    "30 waves": (Smooth("x"), lambda X: np.sin(190 * X.x)),
    "a spike": (Smooth("x"), lambda X: 4 * np.exp(-(((X.x - 0.3) / 0.015) ** 2))),
    "a cycle": (Smooth("x", period=0.5), lambda X: np.sin(48 * np.pi * X.x)),
    "opposite levels": (
        Smooth("x", by="group"),
        lambda X: np.sin(60 * X.x) * ((X.group == "a") - 0.5) * 2,
    ),
    "a varying slope": (Smooth("x", slope="z"), lambda X: 2 * X.z * np.sin(60 * X.x)),
    "a surface": (Smooth("x", "z"), lambda X: np.sin(18 * X.x) * np.sin(18 * X.z)),
}


@pytest.mark.parametrize(("term", "truth"), SHARP.values(), ids=SHARP)
def test_a_basis_grows_until_it_follows_the_truth(term, truth):
    X, generator = rows()
    model = fitted(X, truth(X) + generator.normal(0, 0.3, len(X)), term)
    assert np.std(model.predict(X) - truth(X)) < 0.15
    assert not complains(model)
    assert term.n_basis is None


def test_a_spread_and_counts_grow_too():
    X, generator = rows(3000)
    eta = np.sin(75 * X.x)
    counts = Distributional("poisson", features={"mean": [Smooth("x")]})
    counts.fit(X, generator.poisson(np.exp(1 + eta)))
    assert np.std(np.log(counts.predict(X)) - eta) < 0.15
    spread = Distributional(features={"loc": [], "scale": [Smooth("x")]})
    spread.fit(X, generator.normal(0, np.exp(eta)))
    assert np.std(np.log(spread.predict_parameters(X)["scale"]) - eta) < 0.15


def test_a_given_basis_and_a_trend_in_dates_stay_and_say_so():
    X, generator = rows()
    y = np.sin(75 * X.x) + generator.normal(0, 0.3, len(X))
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(1000 * X.x, "D")
    for term in (Smooth("x", n_basis=16), Smooth("day")):
        model = fitted(X, y, term)
        assert len(model.coef_) == 15
        assert complains(model)


@pytest.mark.parametrize("seed", range(5))
def test_wrong_noise_rare_events_and_weights_are_not_taken_for_detail(seed):
    X, generator = rows(seed=seed)
    y = np.sin(6 * X.x) + generator.standard_t(2.5, len(X)) * np.exp(2 * X.x)
    rare = Distributional("binomial", features={"mean": [Smooth("x")]})
    for model in (
        fitted(X, y, Smooth("x")),
        fitted(X, y, Smooth("x"), weight=generator.lognormal(size=len(X))),
        rare.fit(X, generator.binomial(1, 0.01 + 0.02 * X.x)),
    ):
        assert len(model.coef_) == 15
        assert not complains(model)
