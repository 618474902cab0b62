"""Draws of what new rows share: the coefficients, and the effects of new levels and new times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array, Eta, Matrix
from ..boosting.model import Boosted, with_moves
from ..data.schema import UNSEEN
from ..families import Family
from ..families.links import convert
from ..features import read_feature
from ..inference.fitted import blocks, linearised, reached_coefficients
from ..inference.uncertainty import model_df
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Draws
from ..posterior.model import Model
from ..posterior.novelty import has_normal_errors
from ..posterior.predictive import most_variance
from ..terms.base import after_steps
from ..terms.expander import NovelEffect
from ..terms.functions import Levels, factors

#: Rows are taken this many at a time, so that their values under all the draws stay in cache.
_ROWS = 500


def stratified(random: np.random.Generator, *shape: int) -> Array:
    """Return uniform draws, one in each equal part along the last axis (McKay et al., 1979)."""
    strata = random.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
    return (strata + random.random(shape)) / shape[-1]


class Unseen(NamedTuple):
    """An effect on one parameter that no training row has shown."""

    parameter: int
    #: Rows with the same code share a standard normal value, which each multiplies by its factor.
    codes: Array
    factors: Array

    def draw(self, random: np.random.Generator, count: int) -> Array:
        """Return so many draws of each code's value."""
        return special.ndtri(stratified(random, self.codes.max() + 1, count))


class Wandering:
    """What paths through time add to one parameter. It answers as an `Unseen` does."""

    def __init__(self, process: Any, parameter: int, X: Array) -> None:
        self.process, self.parameter, self.factors = process, parameter, np.ones(len(X))
        _, distinct, codes = np.unique(X[:, process.columns], True, True, axis=0)
        self.X, self.codes = X[distinct], codes.ravel()

    def draw(self, random: np.random.Generator, count: int) -> Array:
        return self.process.draw(self.X, self.parameter, random, count)


def _of_new_values(effect: NovelEffect, X: Any) -> Unseen:
    """Return an effect that a new level's rows share. Each missing value has one of its own."""
    deviations = np.sqrt(effect.variances) * effect.signs
    first = factors(effect.piece.functions)[0]
    if isinstance(first, Levels):
        labels = read_feature(X, first.column).values
    else:
        labels = np.arange(len(deviations))
    codes = np.unique(np.where(deviations != 0, labels, -1), return_inverse=True)[1]
    return Unseen(effect.parameter, codes, deviations)


def _with_labels(model: Model, X: Any, coded: Matrix) -> Array:
    """Return coded rows in which new levels, which share a code, have negative ones instead."""
    coded = np.array(coded, float)
    for column in np.flatnonzero(list(map(bool, model.expander.schema.levels))):
        if (is_new := coded[:, column] == UNSEEN).any():
            coded[is_new, column] -= read_feature(X, int(column)).values[is_new]
    return coded


def unseen_effects(model: Model, X: Any, coded: Matrix) -> Iterator[Any]:
    """Yield the effects of new levels, new times and missing values. X has the new labels."""
    if not isinstance(model, Posterior) or model.expander is None:
        return
    for effect in model.expander.novel_effects(coded):
        if np.any(effect.variances):
            yield _of_new_values(effect, X)
    for process in model.expander.processes:
        for parameter in sorted(set(process.parameters)):
            yield Wandering(process, parameter, _with_labels(model, X, coded))


@dataclass(frozen=True)
class Scenarios:
    """Gives the distribution of some coded rows under draws of all that they share."""

    model: Model
    X: Matrix
    unseen: list[Any]
    random: np.random.Generator
    #: What any learners add to each row's location, and to the log of its noise's variance.
    moves: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, model: Model, X: Any, coded: Matrix, random: np.random.Generator) -> "Scenarios":
        """Return the scenarios of some coded rows. X holds the same rows as the user gave them."""
        moves = None
        if isinstance(model, Boosted):
            coded, move, growth, trust = model.split(coded)
            calibration = (model if trust.any() else model.readable).calibration
            model, moves = replace(model.readable, calibration=calibration), (move, growth)
        return cls(model, coded, list(unseen_effects(model, X, coded)), random, moves)

    def draw(self, count: int) -> Iterator[tuple[slice, Family, Eta]]:
        """Yield runs of rows with a plain family, and its parameters in shape (draws, rows)."""
        model = self.model
        runs = (
            self._of_posterior(model, count)
            if isinstance(model, Posterior)
            else self._of_ensemble(count)
        )
        for rows, family, eta in runs:
            if self.moves is not None:
                eta = with_moves(family, eta, *(values[rows] for values in self.moves))
            yield rows, family, eta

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
        family = model.response.family
        # As in each row's own prediction, these are taken as known.
        names = [family.parameters[index] for index in family.plain.plugged_in]
        known = np.isin(model.owners(), names) if names else np.zeros(len(model.mode), bool)
        reach = partial(reached_coefficients, model, self.X)
        return model.covariance.draw(partial(stratified, self.random), count, known, reach)

    def _of_posterior(self, model: Posterior, count: int) -> Iterator[tuple[slice, Family, Eta]]:
        family, steps = model.response.family, self._steps(model, count)
        effects = [effect.draw(self.random, count) for effect in self.unseen]
        # Where the noise was estimated, the location's uncertainty is Student's t.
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
            if not (isinstance(model.covariance, Draws) or model.residual_df):
                moves = [_capped(m, most_variance(family.plain, i)) for i, m in enumerate(moves)]
            for effect, values in zip(self.unseen, effects):
                index, own = effect.parameter, values[effect.codes[rows]].T
                moves[index] = moves[index] + own * effect.factors[rows] * slopes[index]
            if model.has_paths and has_normal_errors(family.plain):
                widening = model.expander.processes[0].widening(X)
                moves = [moves[0] * widening, moves[1] + np.log(widening)]
            moved = [*map(np.add, eta, moves), *map(np.atleast_2d, given[len(eta) :])]
            moved[0] = np.broadcast_to(moved[0], (count, X.shape[0]))
            yield rows, *model.with_departures(family.plain, moved)


def _capped(moves: Array, most: float) -> Array:
    """Shrink each row's moves, of shape (draws, rows), to at most this variance."""
    variance = np.einsum("ij,ij->j", moves, moves) / len(moves)
    return moves * np.sqrt(most / np.maximum(variance, most)) if variance.max() > most else moves
