"""Fit an automatic model to hundreds of raw tables, and name those on which it fails.

python benchmarks/raw_tables.py [--estimator automatic] [--tables 0:300] [--only NAME ...] [--each]

The last third of each shuffled table is held out. The peer is a cross-validated ridge on dummies.
"""

import argparse
import time
import warnings
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import heading, row
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.parallel import Parallel, delayed
from tables import problems, raw_problem

import sklearn_mle

ESTIMATORS = {
    "automatic": lambda: sklearn_mle.DistributionalMLERegressor("auto", terms="auto"),
    "normal": lambda: sklearn_mle.HeteroscedasticMLERegressor(terms="auto"),
    "boosted": lambda: sklearn_mle.BoostedMLERegressor(),
}
R2_MARGIN = 0.2
SMALL_TABLE = 120  # rows
# An absurd mean, or end of a 90% interval, is this many of y's ranges outside that range.
ABSURD_MEAN, ABSURD_END = 2, 10


class Result(NamedTuple):
    table: str
    rows: int
    faults: list[str]
    family: str = ""
    r2: float = np.nan
    ridge_r2: float = np.nan
    coverage: float = np.nan
    seconds: float = np.nan
    warned: str = ""


def ridge_r2(X, y, kept):
    numbers = list(X.select_dtypes(["number", "bool"]))
    text = [name for name in X if name not in numbers]
    X = pd.concat([X[numbers].astype(float), X[text].map(str)], axis=1)
    filled = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encoder = make_column_transformer(
        (make_pipeline(filled, StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
    )
    ridge = make_pipeline(encoder, RidgeCV(np.logspace(-3, 4, 15)))
    return ridge.fit(X[kept], y[kept]).score(X[~kept], y[~kept])


def ranges_outside(values, y):
    return max(values.max() - y.max(), y.min() - values.min()) / np.ptp(y)


def judge(estimator, table, X, y):
    """Fit one table, and return its scores and its faults on the held-out rows."""
    kept = np.arange(len(y)) < len(y) - len(y) // 3
    held = y[~kept]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            start = time.process_time()
            model = ESTIMATORS[estimator]().fit(X[kept], y[kept])
            seconds = time.process_time() - start
            predicted, distribution = model.predict(X[~kept]), model.predict_dist(X[~kept])
            means, ends = np.c_[predicted, distribution.mean()], distribution.interval(0.9)
            impossible = np.sum(~np.isfinite(distribution.logpdf(held)))
        except Exception as error:
            return Result(table, len(y), [f"{type(error).__name__}: {str(error)[:150]}"])
    r2 = r2_score(held, predicted) if np.isfinite(predicted).all() else -np.inf
    peer = ridge_r2(X, y, kept)
    far_mean, far_end = ranges_outside(predicted, y), ranges_outside(ends, y)
    checks = {
        f"R² is {peer - r2:.2f} below the ridge's": r2 < peer - R2_MARGIN,
        "a mean is not finite": not np.isfinite(means).all(),
        f"{impossible} log-likelihoods are not finite": impossible,
        f"a mean is {far_mean:.3g} ranges outside y": far_mean > ABSURD_MEAN,
        f"an interval ends {far_end:.3g} ranges outside y": not far_end <= ABSURD_END,
    }
    return Result(
        table,
        len(y),
        [fault for fault, failed in checks.items() if failed],
        getattr(getattr(model, "estimator_", model), "family_", "normal"),
        r2,
        peer,
        np.mean((ends[:, 0] <= held) & (held <= ends[:, 1])),
        seconds,
        ", ".join(sorted({warning.category.__name__ for warning in caught})),
    )


def summarise(results):
    fitted = [result for result in results if not np.isnan(result.seconds)]
    small = [result.coverage for result in fitted if result.rows <= SMALL_TABLE]
    larger = [result.coverage for result in fitted if result.rows > SMALL_TABLE]
    heading(
        *("Tables", "Raise an error", "Fail otherwise", "Median R² over the ridge's"),
        *(f"Coverage, to {SMALL_TABLE} rows", "Coverage, larger", "CPU time of the fits"),
    )
    row(
        len(results),
        len(results) - len(fitted),
        sum(bool(result.faults) for result in fitted),
        f"{np.median([result.r2 - result.ridge_r2 for result in fitted]):+.3f}",
        *(f"{np.mean(part):.1%} ({len(part)} tables)" for part in (small, larger)),
        f"{sum(result.seconds for result in fitted):.0f} s",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", choices=ESTIMATORS, default="automatic")
    parser.add_argument("--tables", default="0:300", help="start:stop, or start:stop:step")
    parser.add_argument("--only", nargs="+", help="names within that slice, such as MASS/Boston")
    parser.add_argument("--each", action="store_true", help="also list the tables that pass")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    start, stop, *step = map(int, options.tables.split(":"))
    tables = islice(problems(stop, options.seed, raw_problem), start, stop, *step)
    if options.only:
        tables = islice((t for t in tables if t[0] in options.only), len(options.only))
    jobs = (delayed(judge)(options.estimator, *table) for table in tables)
    heading("Table", "Rows", "Family", "R²", "Ridge", "Covers", "Seconds", "Warnings", "Faults")
    results = []
    for result in Parallel(options.jobs, return_as="generator")(jobs):
        results.append(result)
        if result.faults or options.each:
            figures = (result.r2, result.ridge_r2, result.coverage, result.seconds)
            row(
                *(result.table, result.rows, result.family),
                *(f"{figure:.2f}" for figure in figures),
                *(result.warned, "; ".join(result.faults)),
            )
    summarise(results)


if __name__ == "__main__":
    main()
