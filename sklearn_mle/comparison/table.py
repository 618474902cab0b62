"""Turn the scores of each fold into a row for each model."""

from typing import Any

import numpy as np

from .._typing import Array
from .differences import Pooling
from .scores import FoldScores

#: The scores that have a difference, the best judge first; and whether more (1) or less is better.
DIRECTIONS = {"log_likelihood": 1, "crps": -1, "rmse": -1, "r2": 1}


def _by_score(folds: list[FoldScores]) -> dict[str, Array]:
    return {name: np.array([fold.means[name] for fold in folds]) for name in folds[0].means}


def _rows(folds: list[FoldScores], name: str) -> Array:
    """Return one score of every held-out row, or a NaN for a fold that lacks it."""
    return np.concatenate([fold.rows.get(name, [np.nan]) for fold in folds])


def _means(folds: list[FoldScores], pooling: Pooling, variance: float) -> dict[str, Any]:
    means = {name: pooling.mean(values) for name, values in _by_score(folds).items()}
    error = means.pop("squared_error")
    return {"r2": 1 - error / variance, "rmse": np.sqrt(error)} | means


def _verdict(differences: dict[str, Array]) -> dict[str, str]:
    """Judge by one score, since a choice among several would find too many differences."""
    for score, direction in DIRECTIONS.items():
        ends = direction * differences[score][1:]
        if np.isnan(ends).any():
            continue
        if ends.min() <= 0 <= ends.max():
            return {"judged_by": score, "verdict": "unclear"}
        return {"judged_by": score, "verdict": "better" if ends.min() > 0 else "worse"}
    return {"judged_by": "", "verdict": "not comparable"}


def tabulate(
    folds: list[FoldScores],
    baseline: list[FoldScores],
    pooling: Pooling,
    variance: float,
    confidence: float,
) -> tuple[dict[str, Any], list[str]]:
    """Return one model's row and notes. ``variance`` is that of the held-out y."""
    row, notes = _means(folds, pooling, variance), [note for fold in folds for note in fold.notes]
    differences = {
        name: pooling.difference(_rows(folds, name), _rows(baseline, name), confidence)
        for name in ("log_likelihood", "crps", "squared_error")
    }
    # a - b = (a² - b²) / (a + b), so RMSE and R² share the interval of the squared error.
    error = differences.pop("squared_error")
    differences["rmse"] = error / (row["rmse"] + _means(baseline, pooling, variance)["rmse"] or 1.0)
    differences["r2"] = 0 - error[[0, 2, 1]] / variance

    if row["log_likelihood"] == -np.inf:
        notes.append("Calls some held-out rows impossible, so has no log-likelihood difference.")
    measures = [(one.measure, other.measure) for one, other in zip(folds, baseline)]
    if any(one and other and one != other for one, other in measures):
        differences["log_likelihood"] = np.full(3, np.nan)
        notes.append(
            "The log-likelihood difference is withheld: this model and the baseline do not give "
            "probability masses to the same values, and a mass does not compare with a density."
        )
    for name, values in differences.items():
        row |= {f"{name}_{end}": v for end, v in zip(("difference", "lower", "upper"), values)}
    row |= _verdict(differences)
    if folds is baseline:
        row["verdict"] = "baseline"
    return row, list(dict.fromkeys(notes))
