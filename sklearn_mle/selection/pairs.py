"""Screen every pair of columns for an interaction, by its score at an additive fit."""

from collections.abc import Iterator

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..linalg.design import dense
from ..posterior.coefficients import Posterior
from ..terms.functions import Functions, assemble, width

#: A pair's normal statistic must pass this, and the largest that chance would give.
_LEAST_STATISTIC = 2.0


def promising_pairs(
    rows: Rows, model: Posterior, margins: dict[str, Functions]
) -> Iterator[tuple[str, str]]:
    """Yield the pairs of margins whose products the residuals follow, the clearest first."""
    if len(margins) < 2:
        return
    squares, df = _score_statistics(rows, model, list(margins.values()))
    # The cube root makes a chi-squared nearly normal (Wilson and Hilferty, 1931).
    variance = 2 / (9 * df)
    z = np.nan_to_num((np.cbrt(squares / df) - 1 + variance) / np.sqrt(variance))
    names = list(margins)
    left, right = np.triu_indices(len(names), 1)
    largest_by_chance = np.sqrt(2 * np.log(len(left)))
    for place in np.argsort(-z[left, right], kind="stable"):
        if z[left[place], right[place]] > max(largest_by_chance, _LEAST_STATISTIC):
            yield names[left[place]], names[right[place]]


def _score_statistics(
    rows: Rows, model: Posterior, margins: list[Functions]
) -> tuple[Array, Array]:
    """Return each pair's sum of squared standardised scores, and its degrees of freedom.

    One cross-product of all the margins, weighted by the rows' scores, holds every pair's scores.
    """
    family = model.response.recorded
    relative = model.training.weighting == "relative"

    def sums(block: Block) -> tuple[Array, Array]:
        eta = model.eta(model.expander.expand(block.X))
        score = family.derivatives(block.y, eta, 1).score[0]
        weighted = block.weighted(score)
        variance = weighted * (weighted if relative else score)
        values = dense(assemble(margins, block.X.astype(float)))
        squares = values * values
        return (values.T * weighted) @ values, (squares.T * variance) @ squares

    scores, variances = rows.sum(sums)
    informed = variances > np.finfo(float).eps * variances.max()
    starts = np.cumsum([0, *map(width, margins[:-1])])

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1)

    return by_pair(np.where(informed, scores**2 / variances, 0)), by_pair(informed * 1.0)
