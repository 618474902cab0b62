"""Store a small model of each kind with its answers: python -m tests.stored.write

Run it once for a release. Existing files are never rewritten.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import sklearn_mle
from sklearn_mle import (
    CurveMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    predict_dist,
    summary,
)
from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle.datasets import make_three_factors
from sklearn_mle.distributions import Distribution
from sklearn_mle.families import CustomFamily, ScipyFamily
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.terms import Random, Smooth

from ..zoo import ZOO, estimator, line, normal_cdf, normal_logpdf, simulate


def answers(model, X):
    """Return what must not change between releases. X is stored as an array."""
    if isinstance(model, Distribution):
        return [model.interval(), model.mean(), model.logpdf(1.0)]
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    if np.ndim(getattr(model, "coef_", 0)) == 2:
        return [model.predict(X), model.scale_, model.singular_, model.aic_]
    if X.shape[1] > 2000:
        return [model.predict(X), np.array(list(model.predict_parameters(X).values()))]
    parameters = getattr(model, "predict_parameters", lambda X: {})(X)
    intervals = [predict_dist(model, X, observed).interval() for observed in (False, True)]
    errors = summary(model).columns["std_error"]
    return [model.predict(X), np.array(list(parameters.values())), *intervals, errors]


def models():
    X, y, _ = simulate("gamma", 200)
    custom = CustomFamily(normal_logpdf, {"mean": "identity", "sigma": "log"}, cdf=normal_cdf)
    limited = {"censoring": (None, 5), "truncation": (0.01, None), "offset": 1}
    network = {"hidden_layer_sizes": (8,), "n_networks": 2, "random_state": 0}
    grid = {"scale_features": ["all", []]}
    for name, model in {
        "gaussian": GaussianMLERegressor(),
        "positive": GaussianMLERegressor(positive=True),
        "heteroscedastic": HeteroscedasticMLERegressor(),
        "lasso": HeteroscedasticMLERegressor(alpha="auto", l1_ratio=1.0),
        "censored": Distributional("gamma", links={"dispersion": "softplus"}, **limited),
        "custom": Distributional(custom),
        "scipy": Distributional(ScipyFamily(stats.gamma, {"scale": "log", "a": "log"})),
        "curve": CurveMLERegressor(line, bounds={"b": (0, None)}),
        "pipeline": make_pipeline(PolynomialFeatures(), HeteroscedasticMLERegressor()),
        "search": GridSearchCV(HeteroscedasticMLERegressor(), grid, scoring=log_likelihood_scorer),
    }.items():
        yield name, model, X, y
    yield "fallback", HeteroscedasticMLERegressor(**network), X[:30], y[:30]
    yield "targets", GaussianMLERegressor(), X, np.c_[y, y**2]
    yield "sparse", HeteroscedasticMLERegressor(), sparse.csr_array(X * (X > 0)), y
    frame = pd.DataFrame({"year": 2000 + X[:, 0], "time": np.exp(X[:, 1])})
    yield "frame", Distributional("poisson", exposure="time"), frame, y.round()
    yield "skewed", HeteroscedasticMLERegressor(), np.exp(2 * X), y
    yield "few_events", Distributional("weibull", censoring=(None, 0.6)), X, y.clip(max=0.6)
    yield "overdispersed", Distributional("poisson"), X, (10 * y).round()
    yield "chosen", Distributional("auto"), X, y
    yield "fixed", CurveMLERegressor(line, fixed={"a": 3.0}), frame, y
    counts = np.c_[X[:, 0], np.ceil(y) + np.arange(200) % 5]
    yield "trials", Distributional("binomial", trials=1), counts, y.round()
    followed = Distributional("gamma", censoring="right", entry=1, precision=2)
    yield "followed", followed, np.c_[X[:, 0], y / 9, np.exp(X[:, 1])], np.c_[y, X[:, 1] < 1]
    yield "blended", HeteroscedasticMLERegressor(), X, np.exp(X[:, 0]) * (5 + y)
    table = pd.DataFrame({"x": X[:, 0], "gappy": np.where(X[:, 1] > 1, np.nan, X[:, 1])})
    table["group"], table["side"] = np.arange(200) % 7, np.where(X[:, 1] > 0, "up", "down")
    terms = ["x", "side", Smooth("gappy"), Random("group", slope="x")]
    yield (
        "terms",
        HeteroscedasticMLERegressor(loc_features=terms, scale_features=["side"]),
        table,
        y,
    )
    wide = sparse.csr_array(np.eye(2001, dtype=np.int8)[np.arange(4002) % 2001])
    yield "wide", GaussianMLERegressor(), wide, np.sin(np.arange(4002))
    yield (
        "network",
        HeteroscedasticMLERegressor(**network),
        *make_three_factors(3000, random_state=0),
    )
    X, y = make_three_factors(1500, random_state=0)
    yield "additive_network", HeteroscedasticMLERegressor(terms="auto", **network), X, y * X[:, 1]
    X = np.c_[X[:, 0], np.arange(1500) % 650]
    yield "large_factor", Distributional(features={"loc": [0, Random(1)]}), X, y + np.sin(X[:, 1])
    for name in ZOO:
        yield name, estimator(name), *simulate(name, 200)[:2]


def stored():
    for name, model, X, y in models():
        rows = X[:1] if name == "wide" else X[:5]
        yield name, model.fit(X, y), rows.toarray() if sparse.issparse(X) else np.array(rows)
    X, y, _ = simulate("logistic", 6000)
    model = Distributional("logistic", censoring=(None, 4)).fit(X, y)
    yield "distribution", model.predict_dist([[0, 0], [9, 9]], observed=True), None


if __name__ == "__main__":
    folder = Path(__file__).parent / sklearn_mle.__version__
    folder.mkdir(exist_ok=True)
    for name, model, X in stored():
        if not (path := folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps((model, X, answers(model, X))))
