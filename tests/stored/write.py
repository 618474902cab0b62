"""Store a small model of each kind with its answers: python -m tests.stored.write

Run it once for each format, on the lowest declared versions of the libraries. Existing files are
never rewritten.
"""

import pickle
import warnings
from copy import deepcopy
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from sklearn_mle import (
    BoostedMLERegressor,
    CurveMLERegressor,
    GaussianMLERegressor,
    HeteroscedasticMLERegressor,
    MLEClassifier,
    cross_val_predict_dist,
    predict_dist,
    summary,
)
from sklearn_mle import DistributionalMLERegressor as Distributional
from sklearn_mle.datasets import make_three_factors
from sklearn_mle.distributions import Distribution
from sklearn_mle.families import CustomFamily, ScipyFamily
from sklearn_mle.metrics import log_likelihood_scorer
from sklearn_mle.persistence.state import FORMAT
from sklearn_mle.terms import Autoregressive, Fixed, Interaction, Random, Smooth, Trend

from ..zoo import ZOO, estimator, line, normal_cdf, normal_logpdf, simulate


def as_given(model, X):
    """Return stored rows, which are an array or a dict of arrays, as the model takes them."""
    if not hasattr(model, "feature_names_in_"):
        return X
    return pd.DataFrame(X, columns=model.feature_names_in_)


def answers(model, X):
    """Return what must not change between releases."""
    if isinstance(model, Distribution):
        return [model.interval(), model.mean(), model.logpdf(1.0)]
    X = as_given(model, X)
    if isinstance(model, MLEClassifier):
        return [model.predict_proba(X), summary(model).columns["std_error"]]
    if np.ndim(getattr(model, "coef_", 0)) == 2:
        return [model.predict(X), model.scale_, model.singular_, model.aic_]
    if X.shape[1] > 2000:
        return [model.predict(X), np.array(list(model.predict_parameters(X).values()))]
    parameters = getattr(model, "predict_parameters", lambda X: {})(X)
    intervals = [predict_dist(model, X, observed).interval() for observed in (False, True)]
    errors = summary(model).columns["std_error"]
    return [model.predict(X), np.array(list(parameters.values())), *intervals, errors]


def descriptions(model):
    """Return the public attributes that are numbers, and what the fit says of its terms."""
    names = "coef_ intercept_ scale_coef_ alpha_ scale_alpha_ log_likelihood_ aic_ effective_df_"
    found = {name: getattr(model, name) for name in names.split() if hasattr(model, name)}
    for term in getattr(model, "terms_", ()):
        found[f"{term.parameter} {term.label}"] = [term.effective_df, term.std or 0]
    return found


def updated(model, X):
    """Return a stream's intervals after one more batch."""
    X = as_given(model, X)
    return deepcopy(model).partial_fit(X, np.arange(len(X)) + 1.0).predict_interval(X)


def shop(n_rows):
    """Return a raw table with curves, cycles, a pair and heavy tails."""
    generator = np.random.default_rng(0)
    days, size = generator.uniform(0, 800, n_rows), generator.lognormal(size=n_rows)
    city, store = generator.integers(3, size=n_rows), generator.integers(15, size=n_rows)
    X = pd.DataFrame(
        {
            "size": size,
            "age": generator.uniform(0, 9, n_rows),
            "city": np.array(["Oslo", "Paris", "Rome"])[city],
            "store": [f"store {number}" for number in store],
            "day": pd.Timestamp("2020") + pd.to_timedelta(days.round(), "D"),
        }
    )
    y = 20 + np.log(size) * city + np.sin(X.age) + np.cos(store) + np.sin(days / 58) * (1 + city)
    return X, y.to_numpy() + city * days / 200 + generator.standard_t(4, n_rows) / 2


def unfamiliar(X):
    """Return a few rows, of which one has a later date, one a new level, and one a gap."""
    X = X[:5].copy()
    X.loc[1, "day"], X.loc[2, "store"], X.loc[3, "age"] = pd.Timestamp("2023"), "new", np.nan
    return X


def of_frames():
    X, y = shop(500)
    stores = ["city", Random("store")]
    network = {"hidden_layer_sizes": (8,), "n_networks": 2, "random_state": 0}
    rising = {"monotonic_cst": {"size": 1, "age": 1}}
    formulas = {
        "slopes": ["size", Random("store"), Random("store", slope="size")],
        "interaction": ["size", "city", Interaction("size", "city")],
        "curves_by": [Smooth("age", by="city", n_basis=6), Smooth("day", period=365.25)],
        "surface": [Smooth("age", "size", n_basis=4), Smooth("day")],
        "in_time": ["size", Trend("day"), Autoregressive("day", by="city")],
    }
    for name, terms in formulas.items():
        yield name, Distributional(features={"loc": terms}).fit(X, y), unfamiliar(X)
    for name, model, target in [
        ("automatic", HeteroscedasticMLERegressor(terms="auto"), y),
        ("recalibrated", HeteroscedasticMLERegressor(terms="auto"), np.exp(y / 3)),
        ("automatic_family", Distributional("auto", terms="auto"), np.exp(y / 5)),
        ("automatic_zeros", Distributional("auto", terms="auto"), np.maximum(y - 21, 0).round()),
        ("monotone", Distributional(features={"loc": ["size", Smooth("age")]}, **rising), y),
        ("frame_network", HeteroscedasticMLERegressor(**network), y),
        ("mixed_ml", Distributional(features={"loc": stores}, method="ml"), y),
        ("mixed_noise", Distributional(features={"loc": stores, "scale": stores}), y),
        ("mixed_binary", Distributional("binomial", features={"mean": stores}), 1 * (y > 21)),
        ("ordinal", Distributional("ordinal", features={"loc": stores, "scale": [0]}), y // 2 / 4),
        ("classifier", MLEClassifier(stores), np.where(y > 21, "dear", "cheap")),
        ("mixed_counts", Distributional("poisson", features={"mean": stores}), (y**2).round()),
        (
            "frailty",
            Distributional("weibull", censoring=(None, 19), features={"scale": stores}),
            y.clip(max=19),
        ),
    ]:
        yield name, model.fit(X, target), unfamiliar(X)
    yield "dates", GaussianMLERegressor().fit(X, y), X[:5]
    yield "frame_lasso", HeteroscedasticMLERegressor(alpha="auto", l1_ratio=1).fit(X, y), X[:5]
    yield "frame_ridge", HeteroscedasticMLERegressor(alpha="auto").fit(X, y), X[:5]
    X, y = shop(4400)
    X = X[["size"]].assign(person=pd.Categorical([f"p{row // 2}" for row in X.index]))
    yield "large_category", GaussianMLERegressor().fit(X, y), X[:5]


def of_streams():
    X, y = shop(400)
    X, numbers = X[["age", "city"]], X[["size", "age"]].to_numpy()
    for name, model, rows, target, stop in [
        ("young_frame", HeteroscedasticMLERegressor(), X, y, 30),
        ("young_array", HeteroscedasticMLERegressor(), numbers, y, 20),
        ("young_squares", GaussianMLERegressor(), X, y, 20),
        ("frame", HeteroscedasticMLERegressor(forgetting=0.001), X, y, 400),
        ("squares", GaussianMLERegressor(forgetting=0.001), numbers, y, 400),
        ("counts", Distributional("poisson"), numbers, (y**2).round(), 400),
        ("gamma", Distributional("gamma", features={"dispersion": "all"}), numbers, y, 400),
    ]:
        for batch in (slice(stop // 2), slice(stop // 2, stop)):
            model.partial_fit(rows[batch], target[batch])
        yield f"stream_{name}", model, rows[:5]


def of_distributions():
    X, y, _ = simulate("logistic", 6000)
    model = Distributional("logistic", censoring=(None, 4)).fit(X, y)
    yield "distribution", model.predict_dist([[0, 0], [9, 9]], observed=True), None
    X, y, _ = simulate("gamma", 30)
    model = TransformedTargetRegressor(GaussianMLERegressor(), transformer=StandardScaler())
    yield "transformed", predict_dist(model.fit(X, y), X[:2]), None
    yield "held_out", cross_val_predict_dist(GaussianMLERegressor(), X, y), None
    model = Distributional("gamma", censoring="right").fit(X, np.c_[y, X[:, 1] < 1])
    yield "followed_distribution", model.predict_dist(X[:2], observed=True), None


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
    yield (
        "row_space",
        HeteroscedasticMLERegressor(alpha=1.0),
        np.sin(np.outer(y, range(15)))[:9],
        y[:9],
    )
    jumps = 9.0 ** (X[:, 0] * X[:, 1] > 0)
    yield "boosted", BoostedMLERegressor(Distributional("gamma"), cv=2), X[:90], (y * jumps)[:90]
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
    slopes = {"mean": [0, Random(1), Random(1, slope=0)]}
    X = np.c_[X[:, 0], np.arange(1500) % 30]
    yield "correlated", Distributional("poisson", features=slopes), X, X[:, 1] % 4 + (y > 0)
    known = {"loc": [Smooth(0, slope=1)], "scale": Fixed(2)}
    yield "known_scale", Distributional(features=known, method="reml"), X, y
    product = {"loc": [0, 1, Interaction(0, 1)]}
    yield "background", Distributional(features=product), X, y
    for name in ZOO:
        yield name, estimator(name), *simulate(name, 200)[:2]


def stored():
    for name, model, X, y in models():
        rows = X[:1] if name == "wide" else X[:5]
        yield name, model.fit(X, y), rows.toarray() if sparse.issparse(X) else rows
    yield from chain(of_frames(), of_streams(), of_distributions())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(__file__).parent / f"format{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, model, X in stored():
        if isinstance(X, pd.DataFrame):
            X = {label: np.array(column) for label, column in X.items()}
        elif X is not None:
            X = np.array(X)
        further = descriptions(model)
        if name.startswith("stream"):
            further["updated"] = updated(model, X)
        if not (path := folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps((model, X, answers(model, X), further)))
