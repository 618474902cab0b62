"""Measure the networks, with one setting for all data.

    python benchmarks/networks.py accuracy [names]   held-out likelihood, RMSE and coverage
    python benchmarks/networks.py speed [names]      fit times beside NGBoost and MLPRegressor
    python benchmarks/networks.py predict            prediction times beside one MLPRegressor's
    python benchmarks/networks.py memory             peak memory up to a million rows

The names are UCI sets, read from ../shared/data/uci, or "simulated". By default all are run.
"""

import argparse
import contextlib
import io
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_mle import HeteroscedasticMLERegressor
from sklearn_mle.datasets import make_three_factors

UCI = Path(__file__).resolve().parents[2] / "shared" / "data" / "uci"
SETS = ["concrete", "energy", "kin8nm", "naval", "power", "protein", "wine-red", "yacht"]
#: NGBoost takes minutes on the larger sets, so it is cut off at this multiple of our time.
CUTOFF = 6

network = partial(HeteroscedasticMLERegressor, hidden_layer_sizes=(64, 64))


def splits(name):
    with np.load(UCI / f"{name}.npz") as data:
        X, y, test_indices = data["X"], data["y"], data["test_indices"]
    for test in test_indices:
        train = np.setdiff1d(np.arange(len(y)), test)
        yield X[train], y[train], X[test], y[test]


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def held_out(model, X, y):
    """Return the negative log-likelihood per row, and the coverage of 90% intervals."""
    distribution = model.predict_dist(X)
    low, high = distribution.interval(0.9).T
    return -distribution.logpdf(y).mean(), np.mean((low <= y) & (y <= high))


def mean_and_error(values, form=".3f"):
    return f"{np.mean(values):{form}} ± {stats.sem(values):{form.replace('3g', '2g')}}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def three_factors():
    header("Rows", "Seeds", "Excess NLL", "Linear model's", "Coverage", "Kept networks")
    for n_rows, n_seeds in [(100, 40), (1000, 20), (10_000, 10)]:
        results = []
        for seed in range(n_seeds):
            X, y = make_three_factors(n_rows, random_state=seed)
            *new, mean, std = make_three_factors(20_000, return_truth=True, random_state=seed + 500)
            truth = -stats.norm.logpdf(new[1], mean, std).mean()
            model = network(random_state=seed).fit(X, y)
            loss, coverage = held_out(model, *new)
            linear = held_out(HeteroscedasticMLERegressor().fit(X, y), *new)[0]
            results.append((loss - truth, linear - truth, coverage, model.n_networks_ > 0))
        excess, linear, coverage, kept = np.transpose(results)
        figures = mean_and_error(excess, ".4f"), mean_and_error(linear, ".4f")
        row(f"{n_rows:,}", n_seeds, *figures, f"{coverage.mean():.1%}", f"{kept.mean():.0%}")


def linear_truth():
    header("Linear truth", "NLL above linear model's", "Worst seed", "Coverage", "Kept networks")
    cases = [(40, 8, 0.5), (100, 3, 0.5), (200, 20, 0.1), (200, 5, 0.0), (1000, 10, 0.9)]
    for n_rows, n_columns, explained in cases:
        results = []
        for seed in range(20):
            rng = np.random.default_rng(seed + 500)
            X = rng.normal(size=(n_rows + 5000, n_columns))
            y = rng.normal(X.sum(axis=1) * np.sqrt(explained / n_columns), np.sqrt(1 - explained))
            old, new = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
            model = network(random_state=seed).fit(*old)
            loss, coverage = held_out(model, *new)
            linear = held_out(HeteroscedasticMLERegressor().fit(*old), *new)[0]
            results.append((loss - linear, coverage, model.n_networks_ > 0))
        excess, coverage, kept = np.transpose(results)
        name, worst = f"{n_rows:,} x {n_columns}, R² {explained}", f"{excess.max():.3f}"
        row(name, mean_and_error(excess), worst, f"{coverage.mean():.1%}", f"{kept.mean():.0%}")


def accuracy(names):
    if sets := [name for name in names if name in SETS]:
        header("Data", "Splits", "NLL", "RMSE", "Coverage (%)")
    for name in sets:
        results = []
        for seed, (X, y, *new) in enumerate(splits(name)):
            model = network(random_state=seed).fit(X, y)
            results.append((*held_out(model, *new), rmse(model, *new)))
        loss, coverage, error = np.transpose(results)
        figures = mean_and_error(loss), mean_and_error(error, ".3g")
        row(name, len(results), *figures, mean_and_error(100 * coverage, ".1f"))
    if "simulated" in names:
        three_factors()
        linear_truth()


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def fit_ngboost(X, y, limit):
    from ngboost import NGBRegressor

    deadline = time.perf_counter() + limit

    def training_loss(distribution, y, weight):  # NGBoost's own, and a look at the clock
        if time.perf_counter() > deadline:
            raise TimeoutError
        return distribution.total_score(y, sample_weight=weight)

    model = NGBRegressor(n_estimators=2000, early_stopping_rounds=50, verbose=False, random_state=0)
    with contextlib.suppress(TimeoutError), contextlib.redirect_stdout(io.StringIO()):
        model.fit(X, y, train_loss_monitor=training_loss)


def speed(names):
    import ngboost  # noqa: F401  (so that the import is not timed)

    warnings.simplefilter("ignore", ConvergenceWarning)
    header("Data", "Fit (s)", "NGBoost / ours", "MLPRegressor / ours", "RMSE", "MLPRegressor's")
    for name in (name for name in names if name in SETS):
        X, y, *new = next(splits(name))
        model = network(random_state=0)
        plain = MLPRegressor(hidden_layer_sizes=(64, 64), early_stopping=True, random_state=0)
        perceptron = TransformedTargetRegressor(
            make_pipeline(StandardScaler(), plain), transformer=StandardScaler()
        )
        ours = seconds(model.fit, X, y)
        boosted = seconds(fit_ngboost, X, y, CUTOFF * ours) / ours
        ratios = (
            f"over {CUTOFF}" if boosted >= CUTOFF else f"{boosted:.1f}",
            f"{seconds(perceptron.fit, X, y) / ours:.2f}",
        )
        row(name, f"{ours:.1f}", *ratios, *(f"{rmse(m, *new):.3g}" for m in (model, perceptron)))


def least_seconds(function, X):
    """Return the best time of as many calls as take half a second, and at least five."""
    times = []
    while sum(times) < 0.5 or len(times) < 5:
        times.append(seconds(function, X))
    return min(times)


def predict():
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 11))
    y = rng.normal(np.sin(2 * X[:, 0] + X[:, 1]), 0.3 * np.exp(0.3 * X[:, 2]))
    frame = pd.DataFrame(X[:, :9]).add_prefix("x")
    frame["level"] = rng.choice(list("abcdef"), len(y))
    frame["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, len(y)), "D")
    on_array, on_frame = (network(random_state=0).fit(rows[:3000], y[:3000]) for rows in (X, frame))
    peer = MLPRegressor(hidden_layer_sizes=(64, 64), max_iter=1).fit(X[:500], y[:500])
    calls = [(peer.predict, X), (on_array.predict, X), (on_array.predict_interval, X)]
    calls += [(on_frame.predict, frame), (on_frame.predict_interval, frame)]
    header(
        *("Rows", "MLPRegressor (ms)", "`predict` (ms)", "`predict_interval` (ms)"),
        *("Raw frame, `predict` (ms)", "Raw frame, `predict_interval` (ms)", "Ours / MLPRegressor"),
    )
    for n_rows in (1, 37, 333, 900, 5000, 20_000, 200_000):
        times = [1000 * least_seconds(call, rows[:n_rows]) for call, rows in calls]
        cells = (f"{each:,.{2 if each < 10 else 0}f}" for each in times)
        row(f"{n_rows:,}", *cells, f"{times[1] / times[0]:.1f}")


def memory():
    header("Rows", "Peak (MB)", "One hidden layer for all rows (MB)", "Excess NLL")
    *new, mean, std = make_three_factors(100_000, return_truth=True, random_state=1)
    truth = -stats.norm.logpdf(new[1], mean, std).mean()
    for n_rows in (300_000, 1_000_000):
        X, y = make_three_factors(n_rows, random_state=0)
        tracemalloc.start()
        model = network(random_state=0).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        layer = n_rows * model.n_networks * model.hidden_layer_sizes[0] * 4
        excess = held_out(model, *new)[0] - truth
        row(f"{n_rows:,}", f"{peak / 1e6:.0f}", f"{layer / 1e6:.0f}", f"{excess:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("command", choices=["accuracy", "speed", "predict", "memory"])
    parser.add_argument("names", nargs="*")
    arguments, known = parser.parse_args(), [*SETS, "simulated"]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown names {sorted(unknown)}; choose from {known}")
    if arguments.command == "memory":
        memory()
    elif arguments.command == "predict":
        predict()
    else:
        {"accuracy": accuracy, "speed": speed}[arguments.command](arguments.names or known)
