"""The automatic line on the 16 raw tables, forward in time, and on large frames.

python benchmarks/automatic.py [tables] [forward] [large] [million] [on_dask]

Run each of the last three by itself, since the peak memory is the whole process's. "large" needs
LightGBM. Times are of the process's CPU.
"""

import pickle
import resource
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from common import heading, mixed_frame, row, run, seconds, shape

from sklearn_mle import DistributionalMLERegressor

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared"))
import frames


def automatic(X, y):
    return DistributionalMLERegressor("auto", terms="auto").fit(X, y)


def tables():
    heading(
        *("Table", "Shape", "Family", "Loss", "Covers", "R² gain"),
        *("Fits (s)", "Stored (MB)", "Intervals over `predict`"),
    )
    losses, spent = [], Counter()
    for name, X, y, peers in frames.tables():
        models = []

        def fit(X, y, name=name, models=models):
            start = time.process_time()
            models.append(automatic(X, y))
            spent[name] += time.process_time() - start
            return models[-1]

        score, model = frames.score(fit, X, y, peers), models[0]
        losses.append(score["relative_loss"])
        held = X[frames.splits(len(y))[0][1]]
        slow, quick = (
            seconds(partial(call, held), 0.1, 0) for call in (model.predict_interval, model.predict)
        )
        row(
            *(name, shape(*X.shape), model.family_.name, f"{losses[-1]:.3f}"),
            *(f"{score['coverage']:.1%}", f"{score['r2_gain']:+.3f}", f"{spent[name]:.1f}"),
            *(f"{len(pickle.dumps(model)) / 1e6:.1f}", f"{slow / quick:.1f}"),
        )
    row("All", "", "", f"{np.mean(losses):.3f}", "", "", f"{spent.total():.1f}", "", "")


def forward():
    heading("Table", "Coverage of the latest quarter of the rows")
    for name, X, y, _ in frames.tables():
        if (dates := X.select_dtypes(["datetime", "datetimetz"])).shape[1]:
            past = (dates.iloc[:, 0] <= dates.iloc[:, 0].quantile(0.75)).to_numpy()
            low, high = automatic(X[past], y[past]).predict_interval(X[~past]).T
            row(name, f"{np.mean((low <= y[~past]) & (y[~past] <= high)):.1%}")


def time_and_memory(X, y):
    start = time.process_time()
    automatic(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{time.process_time() - start:.1f} s", f"{peak:.1f} GB"


def large():
    from lightgbm import LGBMRegressor

    X, y = mixed_frame(200_000)
    ours, start = time_and_memory(X, y), time.process_time()
    for level in (0.05, 0.25, 0.5, 0.75, 0.95):
        LGBMRegressor(objective="quantile", alpha=level, verbose=-1).fit(X, y)
    heading("Shape", "Fit", "Peak memory", "Five LightGBM quantile models")
    row(shape(*X.shape), *ours, f"{time.process_time() - start:.1f} s")


def million():
    X, y = mixed_frame(1_000_000)
    heading("Shape", "Fit", "Peak memory")
    row(shape(*X.shape), *time_and_memory(X, y))


def on_dask():
    import dask.dataframe as dd

    X, y = mixed_frame(1_000_000)
    table = dd.from_pandas(X.assign(y=y), npartitions=20)
    heading("Shape", "Fit", "Peak memory")
    row(shape(*X.shape), *time_and_memory(table[list(X)], table["y"]))


if __name__ == "__main__":
    run(tables, forward, large, million, on_dask)
