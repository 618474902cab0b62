"""Fit every suitable family to hundreds of real tables, and count unwarned absurd answers.

python benchmarks/absurd.py [number of tables] [seed]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from common import heading, row
from sklearn.utils.parallel import Parallel, delayed
from tables import problems

from sklearn_mle import DistributionalMLERegressor
from sklearn_mle.families import FAMILIES

FAULTS = ("not finite", "zero width", "over 1,000 times y", "coverage under 75%")
FOLDS = 4


def suitable(y):
    """Yield each family that can produce y, with its second parameter constant and modelled."""
    for name, kind in FAMILIES.items():
        family = kind()
        if family.outside(y).any() or (family.kind == "discrete" and (y % 1).any()):
            continue
        if family.has_trials and family.support[1] == np.inf:  # the tables give no trials
            continue
        yield name, {}
        if len(family.parameters) > 1:
            yield name, {family.parameters[1]: "all"}


def faults(name, features, X, y):
    """Return whether any fit warned, and the faults of the fits that did not.

    One fit is judged on its own rows. Each fold's is judged on the held-out rows that are like its
    own: within their range in every column, and with no more leverage.
    """
    fold, found, covered, warned = np.arange(len(y)) % FOLDS, set(), [], False
    for k in range(-1, FOLDS):
        train = fold != k
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = DistributionalMLERegressor(name, features=features).fit(X[train], y[train])
        if caught:
            warned = True
            continue
        rows = train if k < 0 else ~train & alike(X, train)
        if not rows.any():
            continue
        distribution = model.predict_dist(X[rows])
        low, high = distribution.interval(0.9).T
        answers, inside = (
            np.abs([model.predict(X[rows]), low, high]),
            (low <= y[rows]) & (y[rows] <= high),
        )
        checks = (
            not np.isfinite(answers).all(),
            distribution.kind == "continuous" and (high <= low).any(),
            answers.max() > 1000 * np.abs(y).max(),
            k < 0 and inside.mean() < 0.75,
        )
        found |= {fault for fault, failed in zip(FAULTS, checks) if failed}
        covered += list(inside) * (k >= 0)
    if not warned and np.mean(covered) < 0.75:
        found.add(FAULTS[-1])
    return warned, found


def alike(X, train):
    inside = (X[train].min(axis=0) <= X).all(axis=1) & (X[train].max(axis=0) >= X).all(axis=1)
    Z = (X - X[train].mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    leverage = np.square(Z @ np.linalg.pinv(Z[train])).sum(axis=1)
    return inside & (leverage <= leverage[train].max())


def of_table(table, X, y):
    return [
        (table, name, bool(features), *faults(name, features, X, y))
        for name, features in suitable(y)
    ]


if __name__ == "__main__":
    count, seed = (int(value) for value in [*sys.argv[1:], *(300, 0)[len(sys.argv) - 1 :]])
    tables = Parallel(-1)(delayed(of_table)(*problem) for problem in problems(count, seed))
    results = [result for table in tables for result in table]
    heading("Tables", "Models", "With a warning in any fit", *FAULTS)
    counts = Counter(fault for *_, found in results for fault in found)
    row(
        len(tables),
        len(results),
        sum(result[3] for result in results),
        *(counts[f] for f in FAULTS),
    )
    for table, name, modelled, _, found in results:
        if found:
            print(table, name, "modelled" * modelled, sorted(found))
