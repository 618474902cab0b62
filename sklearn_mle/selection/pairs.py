"""Screen pairs of columns, and factors of many levels, by their scores at a fit without them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..linalg.design import Design, squared
from ..terms.functions import Functions, assemble, width

#: A pair's normal statistic must pass this and the largest that chance would give, by a margin.
_LEAST_STATISTIC, _MARGIN = 2.0, 0.5
#: A factor's must pass this, which takes at least three pairs of rows with a level in common.
_LEAST_FOR_FACTOR = 1.5
#: A large factor must promise to explain this share of the noise's variance in new rows.
_LEAST_EXPLAINED = 0.02


class Scores(NamedTuple):
    """Some coded rows, with each one's weighted score for the location and its variance."""

    X: Array
    values: Array
    variances: Array


def has_effects(scores: Scores, levels: Functions, share: float) -> bool:
    """Return whether some levels would predict new rows better, given that share of all the rows.

    Rows of one level must have like scores, by a test of their variance (Lin, 1997).
    """
    level = levels.at(scores.X).level
    sums, variances, squares, counts = (
        np.bincount(level, values) for values in (*scores[1:], scores.values**4, None)
    )
    excess, pairs = float((sums**2 - variances).sum()), max(float(counts @ (counts - 1)), 1.0)
    if excess <= _LEAST_FOR_FACTOR * np.sqrt(2 * np.maximum(variances**2 - squares, 0).sum()):
        return False
    correlation = min(excess / pairs / float(scores.variances.mean()), 1.0)
    known = correlation * pairs / len(level) / share  # from a row's fellows in its level
    return bool(correlation * known / (known + 1 - correlation) > _LEAST_EXPLAINED)


def promising_pairs(
    scores: Scores, margins: dict[str, Functions]
) -> Iterator[tuple[str, str, float]]:
    """Yield the pairs of margins whose products the scores follow, the clearest first.

    With each comes the excess of its chi-squared over its degrees of freedom.
    """
    if len(margins) < 2:
        return
    squares, df = _score_statistics(scores, list(margins.values()))
    # The cube root makes a chi-squared nearly normal (Wilson and Hilferty, 1931).
    variance = 2 / (9 * df)
    z = np.nan_to_num((np.cbrt(squares / df) - 1 + variance) / np.sqrt(variance))
    names = list(margins)
    left, right = np.triu_indices(len(names), 1)
    least = max(np.sqrt(2 * np.log(len(left))), _LEAST_STATISTIC) + _MARGIN
    for place in np.argsort(-z[left, right], kind="stable"):
        if z[pair := (left[place], right[place])] > least:
            yield names[pair[0]], names[pair[1]], float(squares[pair] - df[pair])


def _score_statistics(scores: Scores, margins: list[Functions]) -> tuple[Array, Array]:
    """Return each pair's sum of squared standardised scores, and its degrees of freedom.

    One cross-product of all the margins, weighted by the rows' scores, holds every pair's scores.
    """
    columns = assemble(margins, scores.X)
    sums = Design(columns).gram(scores.values)[1:, 1:]
    variances = Design(squared(columns)).gram(scores.variances)[1:, 1:]
    informed = variances > np.finfo(float).eps * variances.max()
    starts = np.cumsum([0, *map(width, margins[:-1])])

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1)

    return by_pair(np.where(informed, sums**2 / variances, 0)), by_pair(informed * 1.0)
