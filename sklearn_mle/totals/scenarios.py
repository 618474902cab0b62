"""Draws of what new rows share: the coefficients, and the effects of new levels and new times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from .._typing import Array, Eta, Matrix
from ..families import Family
from ..families.links import convert
from ..features import read_feature
from ..inference.fitted import blocks, linearised, reached_root
from ..inference.uncertainty import model_df
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..posterior.predictive import most_variance
from ..terms.base import after_steps
from ..terms.functions import Levels

#: Rows are taken this many at a time, so that their values under all the draws stay in cache.
_ROWS = 500


def stratified(random: np.random.Generator, *shape: int) -> Array:
    """Return uniform draws, one in each equal part along the last axis (McKay et al., 1979)."""
    strata = random.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
    return (strata + random.random(shape)) / shape[-1]


def _normals(random: np.random.Generator, *shape: int) -> Array:
    return special.ndtri(stratified(random, *shape))


class Unseen(NamedTuple):
    """An effect on one parameter that no training row has shown."""

    parameter: int
    #: Rows with the same code share a standard normal value, which each multiplies by its factor.
    codes: Array
    factors: Array
    #: For a random walk: the variance of the step from each code's instant to the next.
    increments: Array | None = None

    def draw(self, random: np.random.Generator, count: int) -> Array:
        values = _normals(random, self.codes.max() + 1, count)
        if self.increments is None:
            return values
        return np.cumsum(np.sqrt(self.increments)[:, None] * values, axis=0)


def unseen_effects(model: Model, X: Any, coded: Matrix) -> Iterator[Unseen]:
    """Yield the effects of new levels, gaps and times. X has the levels that the codes lack."""
    if not isinstance(model, Posterior) or (formula := model.formula) is None:
        return
    count = len(model.response.family.parameters)
    bare = replace(formula, novelty=(), drifts=())  # to which one effect at a time is added
    for entry in formula.novelty:
        parameter, place, _ = entry
        variances = replace(bare, novelty=(entry,)).novel_variances(coded, count)[parameter]
        if np.any(variances):
            piece: Any = formula.pieces[place]
            factors, codes = np.sqrt(variances), np.arange(len(variances))
            if isinstance(levels := getattr(piece.functions, "left", piece.functions), Levels):
                codes = read_feature(X, levels.column).values
            if piece.random_unit and levels is not piece.functions:  # a random slope
                factors *= np.sign(piece.functions.right.at(coded).values[:, 0])
            codes = np.unique(np.where(factors != 0, codes, -1), return_inverse=True)[1]
            yield Unseen(parameter, codes, factors)
    for entry in formula.drifts:
        parameter = entry[0]
        variances = replace(bare, drifts=(entry,)).novel_variances(coded, count)[parameter]
        if np.any(variances):
            reached, codes = np.unique(variances, return_inverse=True)
            yield Unseen(parameter, codes, np.ones(len(codes)), np.diff(reached, prepend=0))


@dataclass(frozen=True)
class Scenarios:
    """Gives the distribution of some coded rows under draws of all that they share."""

    model: Model
    X: Matrix
    unseen: list[Unseen]
    random: np.random.Generator

    def draw(self, count: int) -> Iterator[tuple[slice, Family, Eta]]:
        """Yield runs of rows with a plain family, and its parameters in shape (draws, rows)."""
        if isinstance(self.model, Posterior):
            return self._of_posterior(self.model, count)
        return self._of_ensemble(count)

    def _of_ensemble(self, count: int) -> Iterator[tuple[slice, Family, Eta]]:
        """Take one of an ensemble's members for each draw."""
        levels = stratified(self.random, count)
        for rows, X in blocks(self.model, self.X, _ROWS):
            mixture: Any = self.model.distribution(X)
            chosen = mixture.weights.cumsum()[:-1].searchsorted(levels)
            # Known values, such as trials, are the same for all the members.
            yield rows, mixture.family, [v.take(chosen, axis=0, mode="clip") for v in mixture.eta]

    def _steps(self, model: Posterior, count: int) -> Array:
        """Return deviations of the raw coefficients from their mode, as columns."""
        if model.draws is not None:
            chosen = stratified(self.random, count) * model.draws.shape[1]
            return model.draws[:, chosen.astype(int)]
        root, family = model.root, model.response.family
        if family.plain.plugged_in:  # as in each row's own prediction, those are taken as known
            names = [family.parameters[index] for index in family.plain.plugged_in]
            known = np.isin(model.owners(), names)
            root = root @ linalg.null_space(root[known]) if known.any() else root
        steps = root @ _normals(self.random, root.shape[1], count)
        if model.sparse_root is not None:
            reached = reached_root(model, self.X)
            steps += reached @ _normals(self.random, reached.shape[1], count)
        return steps

    def _of_posterior(self, model: Posterior, count: int) -> Iterator[tuple[slice, Family, Eta]]:
        family, steps = model.response.family, self._steps(model, count)
        effects = [effect.draw(self.random, count) for effect in self.unseen]
        # Where the noise was estimated, the first parameter's uncertainty is Student's t.
        ratio = np.full((count, 1), model.inflation)
        if df := model_df(model):
            ratio *= np.sqrt(df / special.chdtri(df, stratified(self.random, count)))[:, None]
        for rows, X in blocks(model, self.X, _ROWS):
            block = linearised(model, X)
            block.eta = model.limited(block.eta)
            moves = [moved - eta for moved, eta in zip(after_steps(block, steps), block.eta)]
            moves[0] = moves[0] * ratio
            if model.residual_df:  # in least squares the noise shares that factor exactly
                moves[1] = np.log(ratio)
            given = model.response.given(block.eta, X)
            eta, slopes, _ = zip(*map(convert, given, family.links, family.plain.links))
            model.check_valid(eta)
            moves = [move * slope for move, slope in zip(moves, slopes)]
            if model.draws is None and not model.residual_df:
                moves = [_capped(m, most_variance(family.plain, i)) for i, m in enumerate(moves)]
            for (index, codes, factors, _), values in zip(self.unseen, effects):
                moves[index] = moves[index] + values[codes[rows]].T * factors[rows] * slopes[index]
            moved = [*map(np.add, eta, moves), *map(np.atleast_2d, given[len(eta) :])]
            moved[0] = np.broadcast_to(moved[0], (count, X.shape[0]))
            yield rows, *model.with_departures(family.plain, moved)


def _capped(moves: Array, most: float) -> Array:
    """Shrink each row's moves, of shape (draws, rows), to at most this variance."""
    variance = np.einsum("ij,ij->j", moves, moves) / len(moves)
    return moves * np.sqrt(most / np.maximum(variance, most)) if variance.max() > most else moves
