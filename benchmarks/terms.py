"""Automatic terms on raw tables, and smooths where the truth is known.

The timings need Rscript on the path, with mgcv.
"""

import contextlib
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import duration, heading, peak_bytes, ratio, row, run, seconds, shape
from mgcv_rust import Gam
from ngboost import NGBRegressor
from r import in_r
from scipy import stats

from sklearn_mle import DistributionalMLERegressor, HeteroscedasticMLERegressor
from sklearn_mle.terms import Smooth

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared"))
import frames

NETWORK = {"hidden_layer_sizes": (64, 64), "random_state": 0}


def automatic(X, y, **options):
    return HeteroscedasticMLERegressor(terms="auto", **options).fit(X, y)


def tables():
    heading(
        "Table", "Shape", "Loss", "Coverage", "With networks", "Coverage", "NGBoost", "LightGBM"
    )
    losses = []
    for name, X, y, peers in frames.tables():
        scores = [frames.score(partial(automatic, **more), X, y, peers) for more in ({}, NETWORK)]
        baseline = peers["least_squares"]["pinball"]
        trees = [peers[peer]["pinball"] / baseline for peer in ("ngboost", "lightgbm")]
        losses.append([*(score["relative_loss"] for score in scores), *trees])
        ours = (f"{score['relative_loss']:.3f} | {score['coverage']:.1%}" for score in scores)
        row(name, shape(*X.shape), *ours, *(f"{loss:.3f}" for loss in trees))
    additive, networks, *trees = (f"{loss:.3f}" for loss in np.mean(losses, axis=0))
    row("Mean", "", additive, "", networks, "", *trees)


def bands():
    heading("Rows", "The 95% band covers the curve")
    for rows in (50, 200, 2000):
        covered = []
        for seed in range(200):
            generator = np.random.default_rng(seed)
            X = generator.uniform(0, 8, (rows, 1))
            model = DistributionalMLERegressor(features={"loc": [Smooth(0)]})
            posterior = model.fit(X, generator.normal(np.sin(X[:, 0]), 0.5)).model_
            block = posterior.predictor.at(posterior.expander.expand(X), posterior.mode)
            variances = posterior.covariance.variance(block, 0)
            errors = (block.eta[0] - np.sin(X[:, 0])) / np.sqrt(variances)
            covered.append(np.mean(np.abs(errors) < stats.norm.ppf(0.975)))
        row(f"{rows:,}", f"{np.mean(covered):.1%}")


def waves(rows):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.uniform(size=(rows, 5)), columns=list("abcde"))
    return X, np.sin(X.to_numpy() * [2, 4, 6, 8, 10]).sum(axis=1) / 3, generator


def r_smooths(columns):
    return " + ".join(f"s({column}, bs = 'cr', k = 16)" for column in columns)


def error(fitted, truth):
    return np.sqrt(np.mean((fitted - truth) ** 2))


def smooths():
    heading("Five smooths", "Rows", "Fit", "Memory", "bam", "mgcv-rust", "Error over bam's")
    for family, first, name in (("normal", "loc", "gaussian"), ("poisson", "mean", "poisson")):
        for rows in (1000, 20_000, 200_000, 1_000_000):
            X, eta, generator = waves(rows)
            mean = eta if family == "normal" else np.exp(eta)
            y = generator.normal(mean) if family == "normal" else 1.0 * generator.poisson(mean)
            model = DistributionalMLERegressor(family, features={first: [*map(Smooth, X)]})
            spent, peak = (measure(lambda: model.fit(X, y)) for measure in (seconds, peak_bytes))
            bam, its_error = min(
                in_r(
                    X.assign(y=y, truth=mean),
                    f"bam(y ~ {r_smooths(X)}, {name}, d, discrete = TRUE, nthreads = {threads})",
                    "sqrt(mean((fitted(m) - d$truth)^2))",
                    "mgcv",
                )
                for threads in (1, 2)
            )
            rust = seconds(lambda: Gam(family=name, k_default=16).fit(X.to_numpy(), y))
            ratios = (ratio(peer, spent) for peer in (bam, rust))
            accuracy = f"{error(model.predict(X), mean) / its_error:.2f}"
            row(family, f"{rows:,}", duration(spent), f"{peak / 1e6:.0f} MB", *ratios, accuracy)


def sigma():
    heading("Rows", "Fit", "gaulss", "Error of the mean over gaulss's", "Of log sigma")
    for rows in (1000, 20_000, 200_000):
        X, eta, generator = waves(rows)
        log_sigma = np.sin(4 * X["a"].to_numpy()) / 2
        y = generator.normal(eta, np.exp(log_sigma))
        model = HeteroscedasticMLERegressor(
            loc_features=[*map(Smooth, X)], scale_features=[*map(Smooth, "ab")]
        )
        spent = seconds(lambda: model.fit(X, y))
        peer, *errors = in_r(
            X.assign(y=y, eta=eta, log_sigma=log_sigma),
            f"gam(list(y ~ {r_smooths(X)}, ~ {r_smooths('ab')}), gaulss(), d, optimizer = 'efs')",
            "sqrt(colMeans((cbind(fitted(m)[, 1], -log(fitted(m)[, 2])) - d[7:8])^2))",
            "mgcv",
        )
        loc, scale = model.predict_parameters(X).values()
        ours = error(loc, eta), error(np.log(scale), log_sigma)
        row(f"{rows:,}", duration(spent), ratio(peer, spent), *np.divide(ours, errors).round(2))


def boosted(X, y):
    trees = NGBRegressor(n_estimators=2000, early_stopping_rounds=50, verbose=False, random_state=0)
    with contextlib.redirect_stdout(None):
        return trees.fit(frames.encoder().fit_transform(X), y)


def boosting():
    heading("Table", "Fit", "NGBoost")
    times = []
    for name, X, y, _ in frames.tables():
        train = frames.splits(len(y))[0][0]
        times.append(
            [seconds(lambda: fit(X[train], y[train]), 0.5) for fit in (automatic, boosted)]
        )
        row(name, duration(times[-1][0]), ratio(*times[-1][::-1]))
    ours, peer = np.sum(times, axis=0)
    row("Total", duration(ours), ratio(peer, ours))


run(tables, bands, smooths, sigma, boosting)
