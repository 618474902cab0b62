"""The effects of missing numbers and dates.

A smooth is centred over its column's known values, and is zero where the column is missing. So the
coefficient of its missing-value indicator compares those rows with the average known value. The
column that multiplies a varying slope is not centred, so there the comparison is with a value of 0.
"""

import numpy as np

from ..additive.shapley import importances
from ..compose import Unwrapped
from ..data.columns import labels
from ..posterior.coefficients import Posterior
from ..report import Report
from ..terms.functions import Missing
from .uncertainty import Uncertainty

_NOTE = "A [missing] row is what a missing value adds, compared with the average known value."
_OF_SLOPE = "For the slope= column of a Smooth, it is compared with a value of 0 instead."


def missing_indicators(model: Posterior) -> dict[int, int]:
    """Map the place of each missing-value indicator among the raw coefficients to its column."""
    if (expander := model.expander) is None:
        return {}
    columns = {
        int(part[0]): piece.functions.column
        for piece, part in zip(expander.pieces, expander.parts)
        if isinstance(piece.functions, Missing)
    }
    owners = model.predictor.labels(model.response.family.parameters, range(len(expander.names)))
    return {place: columns[own] for place, (_, own) in enumerate(owners) if own in columns}


def missing_effects(
    inner: Unwrapped,
    model: Posterior,
    uncertainty: Uncertainty | None,
    confidence: float,
    exponentiate: bool,
) -> Report | None:
    """Return a row for each parameter and column that has one, the most important column first."""
    if not (indicators := missing_indicators(model)):
        return None
    parameters, owners = model.response.family.parameters, model.owners()
    names = labels(inner.names(), range(inner.estimator.n_features_in_))
    shares = importances(model)
    # A column that is in several smooths has an indicator in each, and their effects add up.
    keys = {place: (parameters.index(owners[place]), own) for place, own in indicators.items()}
    rows = sorted({*keys.values()}, key=lambda k: (k[0], 0 if shares is None else -shares[k[1]], k))
    gradients = np.zeros((len(model.mode), len(rows)))
    gradients[list(keys), list(map(rows.index, keys.values()))] = 1
    estimate = model.mode @ gradients
    lower, upper = np.full((2, len(rows)), np.nan)
    if uncertainty is not None:
        lower, upper = uncertainty.interval(gradients, estimate, confidence)
    figures = {"estimate": estimate, "lower": lower, "upper": upper}
    table = {
        "parameter": np.array([parameters[index] for index, _ in rows], object),
        "term": np.array([f"{names[column]}[missing]" for _, column in rows], object),
    }
    table |= {name: np.exp(values) if exponentiate else values for name, values in figures.items()}
    indicated = (p.label for p in model.expander.pieces if isinstance(p.functions, Missing))
    notes = [_NOTE] + [_OF_SLOPE] * any(", slope=" in label for label in indicated)
    return Report("Effects of missing values", [], table, notes)
