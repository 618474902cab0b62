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
    """Yield the pairs of margins whose products the residuals follow, the clearest first.

    One cross-product of all the margins, weighted by the rows' scores, holds every pair's scores.
    """
    if len(margins) < 2:
        return
    family, names, functions = model.response.recorded, list(margins), list(margins.values())
    relative, formula = model.training.weighting == "relative", model.formula

    def sums(block: Block) -> tuple[Array, Array]:
        score = family.derivatives(block.y, model.eta(formula.expand(block.X)), 1).score[0]
        values, weighted = dense(assemble(functions, block.X.astype(float))), block.weighted(score)
        squares, variance = values * values, weighted * (weighted if relative else score)
        return (values.T * weighted) @ values, (squares.T * variance) @ squares

    scores, variances = rows.sum(sums)
    informed = variances > np.finfo(float).eps * variances.max()
    starts = np.cumsum([0, *map(width, functions[:-1])])

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1)

    squares, df = by_pair(np.where(informed, scores**2 / variances, 0)), by_pair(informed * 1.0)
    # The cube root makes a chi-squared nearly normal (Wilson and Hilferty, 1931).
    z = np.nan_to_num((np.cbrt(squares / df) - 1 + 2 / (9 * df)) / np.sqrt(2 / (9 * df)))
    left, right = np.triu_indices(len(names), 1)
    chance = np.sqrt(2 * np.log(len(left)))
    for place in np.argsort(-z[left, right], kind="stable"):
        if z[left[place], right[place]] > max(chance, _LEAST_STATISTIC):
            yield names[left[place]], names[right[place]]
