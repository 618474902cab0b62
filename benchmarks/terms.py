"""Automatic terms on raw tables, and smooths where the truth is known."""

import sys
import time
from pathlib import Path

import numpy as np
from common import duration, heading, peak_bytes, row, run, seconds, shape
from scipy import stats

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.terms import Smooth

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared"))
import frames


def automatic(X, y):
    return HeteroscedasticMLERegressor(terms="auto").fit(X, y)


def tables():
    heading("Table", "Shape", "Loss", "NGBoost", "LightGBM", "Coverage", "Time")
    losses = []
    for name, X, y, peers in frames.tables():
        start, score = time.perf_counter(), frames.score(automatic, X, y, peers)
        spent, baseline = time.perf_counter() - start, peers["least_squares"]["pinball"]
        trees = [peers[peer]["pinball"] / baseline for peer in ("ngboost", "lightgbm")]
        losses.append([score["relative_loss"], *trees])
        figures = (f"{loss:.3f}" for loss in losses[-1])
        row(name, shape(*X.shape), *figures, f"{score['coverage']:.1%}", f"{spent:.1f} s")
    row("Mean", "", *(f"{loss:.3f}" for loss in np.mean(losses, axis=0)), "", "")


def forward():
    heading("Table", "Coverage of the latest quarter of the rows")
    for name, X, y, _ in frames.tables():
        if (dates := X.select_dtypes(["datetime", "datetimetz"])).shape[1]:
            past = (dates.iloc[:, 0] <= dates.iloc[:, 0].quantile(0.75)).to_numpy()
            low, high = automatic(X[past], y[past]).predict_interval(X[~past]).T
            row(name, f"{np.mean((low <= y[~past]) & (y[~past] <= high)):.1%}")


def bands():
    heading("Rows", "The 95% band covers the curve")
    for rows in (50, 200, 2000):
        covered = []
        for seed in range(200):
            generator = np.random.default_rng(seed)
            X = generator.uniform(0, 8, (rows, 1))
            model = DistributionalMLERegressor(features={"loc": [Smooth(0)]})
            posterior = model.fit(X, generator.normal(np.sin(X[:, 0]), 0.5)).model_
            block = posterior.predictor.at(posterior.formula.expand(X), posterior.mode)
            errors = (block.eta[0] - np.sin(X[:, 0])) / np.sqrt(block.variance(0, posterior.root))
            covered.append(np.mean(np.abs(errors) < stats.norm.ppf(0.975)))
        row(f"{rows:,}", f"{np.mean(covered):.1%}")


def growth():
    heading("Five smooths", "Rows", "Fit", "Peak memory")
    for family, first in (("normal", "loc"), ("poisson", "mean")):
        for rows in (1000, 20_000, 200_000, 1_000_000):
            generator = np.random.default_rng(0)
            X = generator.uniform(size=(rows, 5))
            eta = np.sin(X * [2, 4, 6, 8, 10]).sum(axis=1) / 3
            y = generator.normal(eta) if family == "normal" else generator.poisson(np.exp(eta))
            model = DistributionalMLERegressor(family, features={first: [*map(Smooth, range(5))]})
            spent, peak = (measure(lambda: model.fit(X, y)) for measure in (seconds, peak_bytes))
            row(family, f"{rows:,}", duration(spent), f"{peak / 1e6:.0f} MB")


run(tables, forward, bands, growth)
