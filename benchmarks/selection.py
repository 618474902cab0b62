"""The lasso beside scikit-learn and glum, and streams beside ondil."""

import time

import glum
import numpy as np
import pandas as pd
from common import design, duration, heading, ratio, row, run, shape, timed_fit
from ondil import distributions
from ondil.estimators import OnlineDistributionalRegression
from scipy import sparse, special
from sklearn.base import clone
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor

LASSO = {"alpha": "auto", "l1_ratio": 1}


def few_of_many(rows, columns, active, shared=0.0, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns)) + shared * generator.normal(size=(rows, 1))
    signal = X[:, :active] @ (
        generator.choice([-1, 1], active) * generator.uniform(0.5, 1.5, active)
    )
    return X, signal / signal.std(), generator


def accuracy():
    heading("True slopes", "Correlation", "True R²", "R²", "LassoCV", "Coverage")
    for active, shared, r2 in ((5, 0, 0.5), (10, 0, 0.9), (10, 1, 0.75), (30, 0.5, 0.9)):
        scores = []
        for seed in range(1000, 1030):
            X, signal, generator = few_of_many(2150, 600, active, shared, seed)
            y = generator.normal(signal, np.sqrt(1 / r2 - 1))
            models = HeteroscedasticMLERegressor(**LASSO), LassoCV()
            fits = [model.fit(X[:150], y[:150]).score(X[150:], y[150:]) for model in models]
            scores.append([*fits, models[0].predict_dist(X[150:]).covers(y[150:]).mean()])
        ours, peer, covered = np.mean(scores, axis=0)
        correlation = f"{shared**2 / (1 + shared**2):.1f}"
        row(active, correlation, r2, f"{ours:.3f}", f"{peer:.3f}", f"{covered:.1%}")


def speed():
    heading("Family", "Shape", "Fit", "LassoCV", "glum", "With a modelled noise, LassoCV")
    for family in ("normal", "poisson", "binomial"):
        for size in ((300, 10), (150, 600), (5000, 50), (50_000, 100)):
            X, signal, generator = few_of_many(*size, 8, 0.5)
            y = {
                "normal": generator.normal(signal),
                "poisson": generator.poisson(np.exp(signal / 2)),
                "binomial": generator.binomial(1, special.expit(2 * signal)),
            }[family]
            ours = timed_fit(DistributionalMLERegressor(family, **LASSO), X, y)
            peer = timed_fit(glum.GeneralizedLinearRegressorCV(family=family, l1_ratio=1), X, y)
            cells = ["-", ratio(peer, ours), "-"]
            if family == "normal":
                plain = timed_fit(LassoCV(), X, y)
                modelled = timed_fit(HeteroscedasticMLERegressor(**LASSO), X, y)
                cells[::2] = ratio(plain, ours), ratio(plain, modelled)
            row(family, shape(*size), duration(ours), *cells)


def interfaces():
    heading("Through", "400 x 30", "20,000 x 80")
    cells = {}
    for size in ((400, 30), (20_000, 80)):
        X, signal, generator = few_of_many(*size, 8)
        y, frame = generator.normal(signal), pd.DataFrame(X).add_prefix("x")
        for name, wrap, rows in (
            ("a frame", clone, frame),
            ("a sparse matrix", clone, sparse.csr_array(X * (X > 1.3))),
            ("a pipeline", lambda model: make_pipeline(StandardScaler(), model), frame),
            (
                "a search",
                lambda model: GridSearchCV(model, {"fit_intercept": [True, False]}),
                frame,
            ),
        ):
            models = LassoCV(), DistributionalMLERegressor(**LASSO)
            cells.setdefault(name, []).append(ratio(*(timed_fit(wrap(m), rows, y) for m in models)))
    for name, ratios in cells.items():
        row(name, *ratios)


def streams():
    heading("Family", "Columns", "Update", "ondil", "Largest gap, in errors", "Coverage on the way")
    for family, second, distribution in (
        ("normal", "scale", distributions.Normal()),
        ("gamma", "dispersion", distributions.Gamma()),
    ):
        for columns in (5, 30):
            X, first, spread, generator = design(20_000, columns)
            noise = np.exp(0.4 * spread)
            y = generator.gamma(3 / noise, np.exp(first / 2) * noise / 3)
            y = y if family == "gamma" else generator.normal(first, noise)
            model = DistributionalMLERegressor(family, features={second: "all"})
            whole = clone(model).fit(X, y).summary().columns
            peer = OnlineDistributionalRegression(distribution, {0: "all", 1: "all"})
            start, *batches = zip(np.split(X, 40), np.split(y, 40))
            model.fit(*start), peer.fit(*start)
            times, covered = [], []
            for rows, values in batches:
                covered.append(model.predict_dist(rows).covers(values).mean())
                for update in (model.partial_fit, peer.update):
                    began = time.perf_counter()
                    update(rows, values)
                    times.append(time.perf_counter() - began)
            ours, theirs = np.median(np.reshape(times, (-1, 2)), axis=0)
            gaps = (model.summary().columns["estimate"] - whole["estimate"]) / whole["std_error"]
            figures = f"{np.abs(gaps).max():.2f}", f"{np.mean(covered):.1%}"
            row(family, columns, duration(ours), ratio(theirs, ours), *figures)


run(accuracy, speed, interfaces, streams)
