"""Timing, tables and simulated data for the benchmarks."""

import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd

warnings.simplefilter("ignore")


def seconds(call, budget=1.5, pause=0.12):
    """Return the best time of the runs that fit in the budget, and of three if they are quick."""
    time.sleep(pause)  # lets the previous call's BLAS threads stop spinning
    times = []
    while (sum(times) < budget and len(times) < 200) or (len(times) < 3 and sum(times) < 0.3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def timed_fit(model, *data, budget=1.5):
    """Return the best time of ``model.fit``, leaving the model fitted."""
    return seconds(lambda: model.fit(*data), budget)


def peak_bytes(call):
    """Return the most memory that Python and NumPy held at once during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def heading(*names):
    """Start a Markdown table."""
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(value):
    return f"{value:.3g} s" if value >= 1 else f"{1e3 * value:.3g} ms"


def ratio(peer, ours):
    digits = 2 if peer < ours else 1 if peer < 10 * ours else 0
    return f"{peer / ours:.{digits}f}x"


def shape(rows, columns):
    return f"{rows:,} x {columns}"


def design(rows, columns, seed=0):
    """Return correlated columns in mixed units, two unit-variance signals, and a generator."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    X += 0.5 * generator.normal(size=(rows, 1))
    signals = X @ generator.normal(size=(columns, 2))
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    X *= generator.uniform(0.5, 2, columns)
    X += generator.normal(size=columns)
    return X, *signals.T, generator


def mixed_frame(rows):
    """Return 40 numbers and 12 categories, and a y with curves, a product and uneven noise."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, 40))).add_prefix("x")
    for place in range(12):
        X[f"c{place}"] = pd.Categorical(random.integers(0, 5 * place + 3, rows).astype(str))
    y = (np.sin(2 * X.x0) + X.x1 * X.x2 * (X.x3 > 0) + X.c3.cat.codes / 9).to_numpy()
    return X, y + random.normal(0, np.exp(X.x4 / 3))


def run(*sections):
    """Run the sections named on the command line, or all of them."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
