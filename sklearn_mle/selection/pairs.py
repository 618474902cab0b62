"""Screen pairs of columns, and factors of many levels, by their scores at a fit without them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..linalg.design import Design, squared
from ..terms.functions import Functions, Product, assemble, width
from ..terms.piece import Piece

#: There are at most so many pairs, with at most so many coefficients between them.
_MOST_PAIRS, _BUDGET = 12, 700
#: A step in a pair's coefficients has this share of their mean information as its ridge.
_STEP_RIDGE = 0.01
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


def choose_pairs(
    scores: Scores, margins: dict[str, Functions], make: Callable[[str, str, float], Piece | None]
) -> list[Piece]:
    """Return terms for the pairs of margins whose products the scores follow, within a budget.

    ``make`` is given two names, and the excess of their chi-squared over its degrees of freedom.
    Each next pair is the one that adds most to those before, as in matching pursuit (Mallat and
    Zhang, 1993). So columns that are nearly the same do not spend the budget on one interaction.
    """
    if len(margins) < 2:
        return []
    names, functions = list(margins), list(margins.values())
    tests = _PairTests(scores, functions)
    squares = tests.squares(scores.values)
    z, pairs = tests.normal(squares), np.transpose(np.triu_indices(len(names), 1))
    least = max(np.sqrt(2 * np.log(len(pairs))), _LEAST_STATISTIC) + _MARGIN
    waiting = [(left, right) for left, right in pairs if z[left, right] > least]
    chosen, budget = list[Piece](), _BUDGET
    while waiting and len(chosen) < _MOST_PAIRS:
        waiting.remove(best := max(waiting, key=z.__getitem__))
        piece = make(names[best[0]], names[best[1]], float(squares[best] - tests.df[best]))
        if piece is None or width(piece.functions) > budget:
            continue
        chosen.append(piece)
        budget -= width(piece.functions)
        if len(waiting) > 1:
            scores = _beyond(scores, Product(functions[best[0]], functions[best[1]]))
            z = tests.normal(tests.squares(scores.values))
    return chosen


def _beyond(scores: Scores, functions: Functions) -> Scores:
    """Return the scores that a scoring step in some more functions would leave."""
    design = Design(assemble([functions], scores.X))
    information = design.gram(scores.variances)
    ridge = _STEP_RIDGE * np.diag(information)[1:].mean() * np.eye(len(information))
    step = np.linalg.solve(information + ridge, design.transposed_times(scores.values))
    return scores._replace(values=scores.values - scores.variances * design.times(step))


class _PairTests:
    """Score tests of the products of every two margins.

    One cross-product of all the margins, weighted by the rows' scores, holds every pair's scores.
    """

    def __init__(self, scores: Scores, margins: list[Functions]) -> None:
        columns = assemble(margins, scores.X)
        self.design = Design(columns)
        self.starts = np.cumsum([0, *map(width, margins[:-1])])
        self.variances = Design(squared(columns)).gram(scores.variances)[1:, 1:]
        self.informed = self.variances > np.finfo(float).eps * self.variances.max()
        self.df = self._by_pair(self.informed * 1.0)

    def _by_pair(self, values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, self.starts, axis=0), self.starts, axis=1)

    def squares(self, values: Array) -> Array:
        """Return each pair's sum of squared standardised scores, given the rows' scores."""
        sums = self.design.gram(values)[1:, 1:]
        return self._by_pair(np.where(self.informed, sums**2 / self.variances, 0))

    def normal(self, squares: Array) -> Array:
        """Return those sums as normal statistics, by cube roots (Wilson and Hilferty, 1931)."""
        variance = 2 / (9 * self.df)
        return np.nan_to_num((np.cbrt(squares / self.df) - 1 + variance) / np.sqrt(variance))
