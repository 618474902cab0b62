"""Time models of a raw table through frames, pipelines and searches. Name models to run only those.

Each peer is what a scikit-learn user would write for the same mean, with its encoders. A ratio
above 1 is a win. The peers have no intervals or likelihood, so those cells are our times.
"""

import sys

import numpy as np
import pandas as pd
import polars as pl
from common import duration, heading, ratio, row, seconds
from scipy import special
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer

from sklearn_mle import DistributionalMLERegressor, GaussianMLERegressor
from sklearn_mle.families import Hurdle
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.terms import Random, Smooth

SIZES = (400, 6000, 90_000)
NUMBERS, LEVELS = ["age", "income", "tenure", "score"], {"plan": 3, "region": 9, "agent": 30}
BUDGET = 0.15


def table(rows):
    """Return skewed numbers and uneven categories, a signal that is not linear, and a generator."""
    generator = np.random.default_rng(rows)
    numbers = (
        generator.uniform(18, 80, rows).round(),
        generator.lognormal(10, 0.6, rows),
        generator.exponential(4, rows),
        generator.normal(600, 80, rows),
    )
    X = pd.DataFrame(dict(zip(NUMBERS, numbers)))
    signal = 0.4 * np.sin(X["age"] / 12) + 0.3 * np.log(X["income"] / 2e4) - 0.03 * X["tenure"]
    for name, count in LEVELS.items():
        codes = generator.choice(count, rows, p=generator.dirichlet(np.full(count, 20)))
        X[name] = [f"{name} {code}" for code in codes]
        signal += generator.normal(0, 0.2, count)[codes]
    return X, signal.to_numpy(), generator


def encoded(model, smooth=()):
    columns = make_column_transformer(
        (OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False), list(LEVELS)),
        (SplineTransformer(n_knots=14), list(smooth)),
        remainder="passthrough",
    )
    return make_pipeline(columns, model)


def amounts(generator, signal):
    return generator.gamma(3, np.exp(signal) / 3)


def claims(generator, signal):
    return amounts(generator, signal) * (generator.random(len(signal)) < special.expit(signal))


def lifetimes(generator, signal):
    life, end = np.exp(signal) * generator.weibull(1.5, len(signal)), generator.exponential(3)
    return np.column_stack([np.minimum(life, end), life < end])


NEWTON = {"alpha": 0, "solver": "newton-cholesky"}
TREES = HistGradientBoostingRegressor(categorical_features=list(LEVELS), early_stopping=True)
TERMS = [*map(Smooth, NUMBERS[:2]), *NUMBERS[2:], "plan", "region", Random("agent")]
#: Name -> our model, its peer, and how y is drawn.
MODELS = {
    "least squares": (
        GaussianMLERegressor(),
        encoded(linear_model.LinearRegression()),
        np.random.Generator.normal,
    ),
    "poisson": (
        DistributionalMLERegressor("poisson"),
        encoded(linear_model.PoissonRegressor(**NEWTON)),
        lambda generator, signal: generator.poisson(2 * amounts(generator, signal)),
    ),
    "gamma": (
        DistributionalMLERegressor("gamma"),
        encoded(linear_model.GammaRegressor(**NEWTON)),
        amounts,
    ),
    "tweedie": (
        DistributionalMLERegressor("tweedie"),
        encoded(linear_model.TweedieRegressor(power=1.5, **NEWTON)),
        claims,
    ),
    "lasso": (
        DistributionalMLERegressor(alpha="auto", l1_ratio=1),
        encoded(linear_model.LassoCV()),
        np.random.Generator.normal,
    ),
    "smooths": (
        DistributionalMLERegressor(features={"loc": TERMS}),
        encoded(linear_model.RidgeCV(), NUMBERS[:2]),
        np.random.Generator.normal,
    ),
    "auto terms": (DistributionalMLERegressor(terms="auto"), TREES, np.random.Generator.normal),
    "auto family": (DistributionalMLERegressor("auto", terms="auto"), TREES, amounts),
    "hurdle": (DistributionalMLERegressor(Hurdle("gamma")), None, claims),
    "survival": (DistributionalMLERegressor("weibull", censoring="right"), None, lifetimes),
}


def in_pipeline(model):
    return Pipeline([("nothing", FunctionTransformer()), ("model", model)])


def in_search(model):
    """Three folds of two equal candidates and a refit, scored by R² or else by the likelihood."""
    scoring = log_likelihood_scorer if getattr(model, "censoring", None) else None
    return GridSearchCV(
        in_pipeline(model), {"nothing__validate": [False] * 2}, scoring=scoring, cv=3
    )


def time_model(name, rows):
    *models, draw = MODELS[name]
    X, signal, generator = table(rows)
    y, ours = draw(generator, signal), models[0]
    frame = pl.DataFrame(X.to_dict("list"))

    def timed(call):
        return seconds(call, BUDGET, 0.12 * (rows > 2000))

    def versus(call):
        time, *peer = (timed(lambda: call(model)) for model in models if model is not None)
        return ratio(*peer, time) if peer else duration(time)

    row(
        name,
        f"{rows:,}",
        duration(timed(lambda: ours.fit(X, y))),
        versus(lambda model: model.fit(X, y)),
        versus(lambda model: model.fit(frame, y)),
        versus(lambda model: in_pipeline(model).fit(X, y)),
        versus(lambda model: in_search(model).fit(X, y)),
        versus(lambda model: model.predict(X)),
        versus(lambda model: model.predict(X[:1])),
        duration(timed(lambda: ours.predict_interval(X))),
        duration(timed(lambda: log_likelihood_scorer(ours, X, y))),
    )


if __name__ == "__main__":
    calls = "pandas", "polars", "pipeline", "search", "predict", "one row", "interval", "scorer"
    heading("Model", "Rows", "Fit", *calls)
    for name in sys.argv[1:] or MODELS:
        for rows in SIZES:
            time_model(name, rows)
