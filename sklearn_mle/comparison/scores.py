"""Fit one model on one fold, and score its held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._typing import Array
from ..compose import predict_dist, unwrap
from ..data.inputs import at_limits
from ..data.sample import Sample, effective_size
from ..distributions import Distribution, Recorded, Transformed
from ..distributions.mixture import one_member
from ..families import StudentT
from .fitting import fit_copy, takes_weights
from .folds import Split, inner_splits

SCORES = ("squared_error", "log_likelihood", "crps", "coverage", "width")
#: Student's t is given at least these degrees of freedom, so that it has a variance.
_LEAST_DF = 2.5
#: The rounding of y, as a share of its size.
_LEAST_SCALE = 1e-16


@dataclass(frozen=True)
class FoldScores:
    """One model's results on one fold."""

    #: The weighted mean of each of `SCORES`, NaN where there is none, and the fit time.
    means: dict[str, float]
    #: The kind of distribution and the rows that it gives a probability, not a density.
    measure: tuple[str, bytes] | None
    notes: list[str]
    #: Each held-out row's value of the scores that exist.
    rows: dict[str, Array] = field(default_factory=dict)


def _predict(fitted: Any, X: Any) -> Array:
    if _has_distribution(fitted) and is_classifier(fitted):  # whose predict gives no mean
        return predict_dist(fitted, X).mean()
    return np.asarray(fitted.predict(X), dtype=float).ravel()


def _constant_width(model: Any, train: Sample, prediction: Array, forward: bool) -> Distribution:
    """Surround a mean with the spread of its out-of-fold residuals in the training part."""
    residuals, weights = [], []
    for fitted_rows, held_rows in inner_splits(train, forward):
        held = train.take(held_rows)
        residuals.append(held.y - _predict(fit_copy(model, train.take(fitted_rows)), held.X))
        weights.append(held.weights)
    residual, weight = np.concatenate(residuals), np.concatenate(weights)
    # Data that is fitted exactly still has its rounding, so the likelihood stays finite.
    rounding = _LEAST_SCALE * (np.abs(train.y).mean(dtype=float) or 1.0)
    scale = max(np.sqrt(np.average(residual**2, weights=weight)), rounding)
    # The spread is itself an estimate, which Student's t allows for.
    df = max(effective_size(weight), _LEAST_DF)
    return one_member(StudentT(), [prediction, np.log(scale), np.log(df)])


def _is_recorded(distribution: Distribution) -> bool:
    if isinstance(distribution, Transformed):
        return bool(distribution.linear) and _is_recorded(distribution.underlying)
    return isinstance(distribution, Recorded)


def _score_rows(
    distribution: Distribution, prediction: Array, y: Array, coverage: float
) -> tuple[dict[str, Array], list[str]]:
    """Return the scores that exist for each row, and the reasons why others do not."""
    if y.ndim == 2:
        note = "y is intervals, or times and events, which only the log-likelihood can score."
        return {"log_likelihood": distribution.logpdf(y)}, [note]
    scores: dict[str, Array] = {}
    notes = []

    def attempt(score: Callable[[], Array], *names: str) -> None:
        try:
            scores.update(zip(names, np.atleast_2d(score())))
        except ValueError as error:
            notes.append(str(error))

    def intervals() -> Array:
        lower, upper = distribution.interval(coverage).T
        return np.array([(lower <= y) & (y <= upper), upper - lower])

    attempt(lambda: distribution.logpdf(y), "log_likelihood")
    # A censored or truncated model predicts the underlying value, but y is the recorded one.
    mean = distribution.mean() if _is_recorded(distribution) else prediction
    scores["squared_error"] = (y - mean) ** 2
    if distribution.kind == "discrete" and not distribution.levels and (y % 1).any():
        return scores, ["y is not whole, so a distribution of counts has no CRPS or interval."]
    # Whatever their censoring limits, all models must answer for the same y.
    attempt(lambda: distribution.crps(y, censor=False), "crps")
    attempt(intervals, "coverage", "width")
    return scores, notes


def _averages(scores: dict[str, Array], test: Sample) -> dict[str, float]:
    return {name: float(np.average(rows, weights=test.weight)) for name, rows in scores.items()}


def score_fold(
    model: Any, sample: Sample, split: Split, coverage: float, forward: bool
) -> FoldScores:
    """Fit a clone of the model on the training rows, and score the test rows."""
    train, test = map(sample.take, split)
    start = perf_counter()
    fitted = fit_copy(model, train)
    means = dict.fromkeys(SCORES, np.nan) | {"fit_time": perf_counter() - start}
    test = test._replace(y=unwrap(fitted).numbers(test.y))
    prediction, notes = _predict(fitted, test.X), []
    if len(prediction) != len(test.y) or (test.y.ndim == 2 and not _has_distribution(fitted)):
        raise ValueError(
            "y must be a single target, unless every model has censoring='interval' or 'right'."
        )
    if sample.weight is not None and not takes_weights(model):
        notes.append("Takes no weights, so it is fitted without them and scored with them.")

    if _has_distribution(fitted):
        try:
            distribution = predict_dist(fitted, test.X, observed=True)
        except ValueError as error:
            scores = {"squared_error": (test.y - prediction) ** 2} if test.y.ndim == 1 else {}
            return FoldScores(means | _averages(scores, test), None, [*notes, str(error)], scores)
    else:
        distribution = _constant_width(model, train, prediction, forward)
        notes.append("Predicts only a mean, so has one width, from its out-of-fold residuals.")
    y = at_limits(test.y, distribution._limits())
    scores, reasons = _score_rows(distribution, prediction, y, coverage)
    means |= _averages(scores, test)
    with np.errstate(all="ignore"):
        masses = np.broadcast_to(distribution._has_mass(y.T), len(y))
    return FoldScores(means, (distribution.kind, masses.tobytes()), notes + reasons, scores)


def _has_distribution(fitted: Any) -> bool:
    return hasattr(unwrap(fitted).estimator, "predict_dist")
