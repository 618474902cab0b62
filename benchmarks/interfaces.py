"""Time models of a raw table through frames, pipelines and searches.

Names of models run only those; a whole run also writes docs/benchmarks/interfaces.csv.
The peers are what a user of scikit-learn or glum would write for the mean, with the encoding that
they need. A ratio is to the fastest, and above 1 is a win. Cells without a peer are our times.
"""

import csv
import sys

import glum
import narwhals as nw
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


def as_categories(X):
    return nw.from_native(X).with_columns(nw.col(*LEVELS).cast(nw.Categorical)).to_native()


def glms(kind, family, **options):
    theirs = glum.GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True)
    return [
        encoded(kind(alpha=0, solver="newton-cholesky", **options)),
        make_pipeline(FunctionTransformer(as_categories), theirs),
    ]


TREES = HistGradientBoostingRegressor(categorical_features=list(LEVELS), early_stopping=True)
TERMS = [*map(Smooth, NUMBERS[:2]), *NUMBERS[2:], "plan", "region", Random("agent")]
#: Name -> our model, its peers, and how y is drawn.
MODELS = {
    "least squares": (
        GaussianMLERegressor(),
        [encoded(linear_model.LinearRegression())],
        np.random.Generator.normal,
    ),
    "poisson": (
        DistributionalMLERegressor("poisson"),
        glms(linear_model.PoissonRegressor, "poisson"),
        lambda generator, signal: generator.poisson(2 * amounts(generator, signal)),
    ),
    "gamma": (
        DistributionalMLERegressor("gamma"),
        glms(linear_model.GammaRegressor, "gamma"),
        amounts,
    ),
    "tweedie": (
        DistributionalMLERegressor("tweedie"),
        glms(linear_model.TweedieRegressor, "tweedie (1.5)", power=1.5),
        claims,
    ),
    "lasso": (
        DistributionalMLERegressor(alpha="auto", l1_ratio=1),
        [encoded(linear_model.LassoCV())],
        np.random.Generator.normal,
    ),
    "smooths": (
        DistributionalMLERegressor(features={"loc": TERMS}),
        [encoded(linear_model.RidgeCV(), NUMBERS[:2])],
        np.random.Generator.normal,
    ),
    "auto terms": (DistributionalMLERegressor(terms="auto"), [TREES], np.random.Generator.normal),
    "auto family": (DistributionalMLERegressor("auto", terms="auto"), [TREES], amounts),
    "hurdle": (DistributionalMLERegressor(Hurdle("gamma")), [], claims),
    "survival": (DistributionalMLERegressor("weibull", censoring="right"), [], lifetimes),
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
    ours, peers, draw = MODELS[name]
    X, signal, generator = table(rows)
    y, frame = draw(generator, signal), pl.DataFrame(X.to_dict("list"))

    def timed(call):
        return seconds(call, BUDGET, 0.12 * (rows > 2000))

    def versus(call):
        time, *others = (timed(lambda: call(model)) for model in (ours, *peers))
        return ratio(min(others), time) if peers else duration(time)

    return (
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
    heading(*(names := ("Model", "Rows", "Fit", *calls)))
    table_rows = []
    for name in sys.argv[1:] or MODELS:
        for rows in SIZES:
            table_rows.append(time_model(name, rows))
            row(*table_rows[-1])
    if len(sys.argv) == 1:
        with open("docs/benchmarks/interfaces.csv", "w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([names, *table_rows])
