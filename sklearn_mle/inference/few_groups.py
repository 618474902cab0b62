"""What the estimated variances of a few groups do to the errors.

A quantity that compares groups owes most of its error to their variance, which only the groups can
show. The variances' errors come from their expected information, as in Kenward and Roger (1997).
All that this needs is K, the share of the effects' prior covariance that the data explain, in units
where that prior is standard normal.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..compose import Unwrapped
from ..linalg.blocks import consecutive
from ..posterior.coefficients import Posterior
from ..posterior.covariance import unit_rows
from ..terms.expander import MOST_DENSE_LEVELS
from .grouping import group_terms

#: A smaller share of an effect's prior variance than this is rounding error.
_LEAST_EXPLAINED = 1e-9
#: A combination of variances with a smaller share of the information is one that nothing shows.
_UNINFORMED = 1e-8
#: The coefficients' errors stay as they are if their variance would grow by under this share.
_BALANCED = 1e-4
#: The effects' errors stay as they are if their variance would grow by a smaller share than this.
_NEGLIGIBLE = 0.01


class Effects(NamedTuple):
    """Some effects of one column of labels, with a covariance matrix of their own."""

    #: Their places among the raw coefficients, of shape (effects, levels).
    places: Array
    #: The inverse of a root of that matrix.
    whitening: Array
    #: The pairs of them whose variance or covariance was estimated.
    pairs: list[tuple[int, int]]


def small_groupings(inner: Unwrapped, model: Posterior) -> Iterator[Effects]:
    """Yield each grouping's effects, but not a large factor's, whose variance is all but known."""
    expander, names = model.expander, model.response.family.parameters
    if not (expander and any(piece.random_unit for piece in expander.pieces)):
        return
    terms = {(term.parameter, term.label): term for term in group_terms(inner, model)}
    for component in expander.components:
        labels = [expander.pieces[place].label for place in component.places]
        places = np.array([terms.pop((names[component.parameter], own)).places for own in labels])
        if places.shape[1] <= MOST_DENSE_LEVELS:
            free = component.correlated | np.eye(len(places), dtype=bool)
            whitening = np.linalg.inv(np.linalg.cholesky(component.covariance))
            yield Effects(places, whitening, list(zip(*np.nonzero(free))))
    for index, name in enumerate(names):
        for piece in expander.pieces_of(index):
            term = terms.get((name, piece.label))
            std = term and term.penalised and term.penalised.std
            is_small = len(piece.names) <= MOST_DENSE_LEVELS
            if term and std and std > 0 and is_small and piece.prior.role != "effects":
                prior_std = std / piece.random_unit
                if model.covariance.blend:
                    # A blend has the prior of its constant-noise fit, which `std` is not. The data
                    # say nothing of the levels' sum, so that keeps the prior's variance, which is
                    # the largest.
                    prior_std = float(np.linalg.norm(model.covariance.root[term.places], 2))
                yield Effects(term.places[None], np.array([[1 / prior_std]]), [(0, 0)])


class GroupVariances:
    """The groupings' variances and covariances, relative to the noise's if that has ``noise_df``.

    They are then followed by a factor that is common to every variance.
    """

    def __init__(self, model: Posterior, groupings: list[Effects], noise_df: float | None) -> None:
        self.noise_df, self._is_restricted = noise_df, model.method in ("marginal", "reml")
        self.places = np.concatenate([each.places.ravel() for each in groupings])
        covariance = model.covariance.uncorrected()
        root = np.hstack([covariance.root, covariance.reached_root(self.places.copy).toarray()])
        effects = np.vstack(
            [
                own
                for each in groupings
                for own in np.tensordot(each.whitening, root[each.places], 1)
            ]
        )
        #: As columns, the covariance of the raw coefficients with each whitened effect.
        self._covariances = root @ effects.T
        self._fixed = np.setdiff1d(np.flatnonzero(model.status == ""), self.places)
        self._sizes = unit_rows(root[self._fixed])[1]
        self.explained = np.eye(len(effects)) - effects @ effects.T
        parts = iter(consecutive([len(own) for each in groupings for own in each.places]))
        #: For each variance or covariance: where its two effects lie among the whitened ones.
        self.pairs: list[tuple[slice, slice]] = []
        for each in groupings:
            own = [next(parts) for _ in each.places]
            self.pairs += [(own[a], own[b]) for a, b in each.pairs]

    @cached_property
    def errors(self) -> Array:
        """A root of the covariance of the estimated variances."""
        K, count = self.explained, len(self.pairs)
        information = np.zeros((count + bool(self.noise_df),) * 2)
        for i, (a, b) in enumerate(self.pairs):
            for j, (c, d) in enumerate(self.pairs):
                information[i, j] = np.vdot(K[a, c], K[b, d]) + np.vdot(K[a, d], K[b, c])
            if self.noise_df:
                information[i, -1] = information[-1, i] = 2 * K[a, b].trace()
        if self.noise_df:
            information[-1, -1] = 2 * (self.noise_df + K.trace())
        scale = np.sqrt(np.maximum(information.diagonal(), _LEAST_EXPLAINED**2))
        values, axes = np.linalg.eigh(information / scale / scale[:, None])
        informed = values > _UNINFORMED
        return 2 * axes[:, informed] / np.sqrt(values[informed]) / scale[:, None]

    @cached_property
    def _of_coefficients(self) -> Array:
        """Further columns of the root, since unbalanced groups are weighted by the variances.

        This is Kenward and Roger's adjustment. The effects follow the other coefficients.
        """
        own = (self._covariances[self._fixed] / self._sizes[:, None]).T
        total = np.zeros_like(own)
        for errors in self.errors.T if self._is_restricted else ():
            total += 2 * self._changed(errors, self.explained @ self._changed(errors, own))
        growths, axes = np.linalg.eigh(own.T @ total)
        is_kept = growths > _BALANCED
        return self._covariances @ (total @ axes[:, is_kept] / np.sqrt(growths[is_kept]))

    def _changed(self, errors: Array, columns: Array) -> Array:
        """Multiply columns by the change that some errors make in the whitened prior covariance."""
        result = np.zeros_like(columns)
        for (a, b), error in zip(self.pairs, errors):
            result[a] += error / 2 * columns[b]
            result[b] += error / 2 * columns[a]
        return result

    @cached_property
    def _of_effects(self) -> Array:
        """Further columns of the root, for what the variances' errors do to the effects alone.

        A variance that is estimated as zero would leave each effect at zero, with no error. So it
        is raised to its mean, under a normal likelihood and a flat prior on the positive values.
        """
        K, of_effects = self.explained, self._covariances[self.places]
        moves = [of_effects[:, :0]]
        for (own, other), error in zip(self.pairs, np.linalg.norm(self.errors, axis=1)):
            if own == other and error and (explained := K[own, own].trace()) > 0:
                share = np.vdot(K[own, own], K[own, own]) / explained
                growth = error * np.sqrt(2 / np.pi) / special.erfcx(-1 / error / np.sqrt(2))
                if growth * (1 - share) > _NEGLIGIBLE:
                    # K leaves out what no row can tell from the other coefficients.
                    moves.append(of_effects[:, own] @ K[own, own] * (np.sqrt(growth) / share))
        columns = np.zeros((len(self._covariances), sum(each.shape[1] for each in moves)))
        columns[self.places] = np.hstack(moves)
        return columns

    @cached_property
    def widening(self) -> Array:
        """What the variances' errors add to the root of the covariance."""
        return np.hstack([self._of_coefficients, self._of_effects])

    @cached_property
    def root(self) -> Array:
        """See `VarianceErrors`."""
        return np.hstack([self._covariances, self.widening])

    def squared_errors(self, moves: Array) -> Array:
        """See `VarianceErrors`."""
        count, K = moves.shape[-2], self.explained
        ends = len(K), len(K) + self._of_coefficients.shape[1]
        adjusted, averaged = (
            np.square(part).sum(axis=(-2, -1)) / count
            for part in np.split(moves, ends, axis=-1)[1:]
        )
        # Kenward and Roger take the errors relative to the variance before their adjustment.
        changes = [moves[..., a] @ moves[..., b].mT for a, b in self.pairs]
        changes = [(own + own.mT) / (2 * (1 - adjusted))[..., None, None] for own in changes]
        if self.noise_df:
            changes.append(np.broadcast_to(np.eye(count), changes[0].shape))
        squares = np.square(np.tensordot(self.errors.T, changes, 1)).sum(axis=(0, -2, -1))
        if not self._of_effects.size:
            return squares
        # What already averages over a variance keeps the df of the contrasts between the groups.
        blocks = [K[a, b] for a, b in self.pairs if a == b]
        contrasts = min(own.trace() ** 2 / np.vdot(own, own) for own in blocks if own.any())
        return squares / np.maximum(1, squares * averaged * contrasts / (2 * count))
