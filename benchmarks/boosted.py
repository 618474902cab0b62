"""The boosted estimator on the 16 raw tables, against CatBoost, LightGBM and MAPIE.

python benchmarks/boosted.py {tables,speed,large,frozen} [table ...]

"tables" takes about three minutes, "speed" five, "large" ten and "frozen" one. All but the first
need those packages. Times are of the processor, and every fit has one thread, because a second
one counts as busy while it waits.
"""

import pickle
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import heading, mixed_frame, row, seconds
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from sklearn_mle import BoostedMLERegressor

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared"))
import frames

#: A peer's most trees for the mean and for the size of its errors, and its patience.
MOST_TREES, PATIENCE, LEARNING_RATE = (1500, 500), 40, 0.08


def chosen():
    return (table for table in frames.tables() if table[0] in sys.argv[2:] or not sys.argv[2:])


def timed(call, *arguments):
    with threadpool_limits(1):
        start = time.process_time()
        return call(*arguments), time.process_time() - start


def for_peers(X):
    """Return numbers, categories without gaps, and calendar columns for dates."""
    columns = {}
    for place, (_, column) in enumerate(X.items()):
        if pd.api.types.is_datetime64_any_dtype(column):
            parts = "year", "month", "day", "dayofyear", "dayofweek", "hour"
            columns |= {f"x{place}_{part}": getattr(column.dt, part) for part in parts}
        elif pd.api.types.is_numeric_dtype(column):
            columns[f"x{place}"] = column.astype(float)
        else:
            columns[f"x{place}"] = column.astype(object).map(str).astype("category")
    return pd.DataFrame(columns)


def catboost(most, X, y, test):
    from catboost import CatBoostRegressor

    return CatBoostRegressor(
        iterations=most,
        learning_rate=LEARNING_RATE,
        one_hot_max_size=16,
        max_ctr_complexity=1,
        cat_features=list(X.select_dtypes("category")),
        thread_count=1,
        allow_writing_files=False,
        verbose=0,
    ).fit(X, y, eval_set=test, early_stopping_rounds=PATIENCE)


def lightgbm(most, X, y, test):
    from lightgbm import LGBMRegressor, early_stopping

    model = LGBMRegressor(n_estimators=most, learning_rate=LEARNING_RATE, n_jobs=1, verbose=-1)
    return model.fit(X, y, eval_set=[test], callbacks=[early_stopping(PATIENCE, verbose=False)])


def recipe(peer, X, y):
    """Return five early-stopped models of the mean, and five of the held-out residuals' size."""
    models = []
    for most in MOST_TREES:
        residuals = y.copy()
        for train, test in KFold(5).split(X):
            models.append(peer(most, X.iloc[train], y[train], (X.iloc[test], y[test])))
            residuals[test] -= models[-1].predict(X.iloc[test])
        y = np.abs(residuals)
    return models


def pinball(y, quantiles):
    errors = y[:, None] - quantiles
    return 2 * np.maximum(frames.LEVELS * errors, (frames.LEVELS - 1) * errors).mean()


def tables():
    heading("Table", "Boosted", "Covers", "Readable", "CatBoost", "Fits (s)", "Stored (MB)")
    results = []
    for name, X, y, peers in chosen():
        fits = []

        def fit(X, y, fits=fits):
            fits.append(timed(BoostedMLERegressor().fit, X, y))
            return fits[-1][0]

        score, readable = frames.score(fit, X, y, peers), (model.estimator_ for model, _ in fits)
        alone = frames.score(lambda X, y, readable=readable: next(readable), X, y, peers)
        peer = peers["catboost"]["pinball"] / peers["least_squares"]["pinball"]
        results.append([score["relative_loss"], score["coverage"], alone["relative_loss"], peer])
        size = max(len(pickle.dumps(model)) for model, _ in fits) / 1e6
        spent = sum(each for _, each in fits)
        row(name, *(f"{value:.3f}" for value in results[-1]), f"{spent:.1f}", f"{size:.1f}")
    row("Mean", *(f"{value:.3f}" for value in np.mean(results, axis=0)), "", "")


def speed():
    heading("Table", "Fit (s)", "CatBoost (s)", "One row (ms)", "Ten LightGBM models (ms)")
    totals = np.zeros(4)
    for name, X, y, _ in chosen():
        train, coded = frames.splits(len(y))[0][0], for_peers(X)
        model, ours = timed(BoostedMLERegressor().fit, X[train], y[train])
        theirs = timed(recipe, catboost, coded[train], y[train])[1]
        peers = recipe(lightgbm, coded[train], y[train])
        calls = (
            lambda model=model, X=X: model.predict_interval(X[:1]),
            lambda peers=peers, coded=coded: [peer.predict(coded[:1]) for peer in peers],
        )
        own = [ours, theirs, *(1e3 * seconds(call, 0.2, 0) for call in calls)]
        totals += own
        row(name, *(f"{value:.1f}" for value in own))
    row("Total", *(f"{value:.1f}" for value in totals))


def large():
    X, y = mixed_frame(200_000)
    ours = timed(BoostedMLERegressor().fit, X, y)[1]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    heading("Fit (s)", "Peak memory (GB)", "CatBoost (s)")
    row(f"{ours:.0f}", f"{memory:.1f}", f"{timed(recipe, catboost, X, y)[1]:.0f}")


def frozen():
    """LightGBM is fitted to half of the rows. A quarter calibrate it, and a quarter test it."""
    from mapie.regression import SplitConformalRegressor

    heading("Table", "Loss over MAPIE's", "Covers", "MAPIE covers")
    results = []
    for name, X, y, _ in (table for table in chosen() if len(table[2]) > 1000):
        X, part = for_peers(X), np.arange(len(y)) % 20
        stop, train, (held, test) = part == 0, (part > 0) & (part < 10), part // 5 == [[2], [3]]
        trees = lightgbm(MOST_TREES[0], X[train], y[train], (X[stop], y[stop]))
        ours = BoostedMLERegressor(learners=[FrozenEstimator(trees)]).fit(X[held], y[held])
        levels = (1 - 2 * frames.LEVELS[:9]).round(2).tolist()
        peer = SplitConformalRegressor(trees, levels).conformalize(X[held], y[held])
        centres, ends = peer.predict_interval(X[test])
        both = (
            ours.predict_quantile(X[test], frames.LEVELS),
            np.c_[ends[:, 0], centres, ends[:, 1, ::-1]],
        )
        covers = [np.mean((q[:, 0] <= y[test]) & (y[test] <= q[:, -1])) for q in both]
        results.append([pinball(y[test], both[0]) / pinball(y[test], both[1]), *covers])
        row(name, *(f"{value:.3f}" for value in results[-1]))
    row("Mean", *(f"{value:.3f}" for value in np.mean(results, axis=0)))


if __name__ == "__main__":
    {"tables": tables, "speed": speed, "large": large, "frozen": frozen}[sys.argv[1]]()
