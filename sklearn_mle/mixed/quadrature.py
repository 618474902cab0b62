"""Adaptive Gauss-Hermite quadrature, for the effects of one grouping (Liu and Pierce, 1994).

The integral is then a product over the levels. Each level's nodes are centred on its mode and
scaled by its curvature, so one node is Laplace's method, which is poor for small groups of counts
or of yes-or-no rows.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array, Values
from .curvature import Weights
from .groupings import Prior
from .modes import Modes
from .records import Expansion, Records

#: By the number of effects: the nodes for each, in ever finer rules. More would cost too much.
NODES = {1: (5, 11, 25), 2: (3, 5, 9), 3: (3, 5)}


@cache
def _rule(count: int, dimensions: int) -> tuple[Array, Array]:
    """Return the nodes, and their log weights over a standard normal's relative density."""
    points, weights = special.roots_hermitenorm(count)
    grid = np.array(list(product(range(count), repeat=dimensions)))
    return points[grid], (np.log(weights / weights.sum()) + points**2 / 2)[grid].sum(axis=1)


def _finite(values: Array) -> Array:
    """Return zeros where a node, which then has no mass, is outside the family's range."""
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)


class Expectations(NamedTuple):
    """What the gradient needs of a rule whose nodes are placed by the modes and the curvature."""

    #: The mean of each row's scores, and for each grouping the sum of its effects' products.
    scores: list[Array]
    moments: list[Array]
    #: Minus twice the derivative of the log integral in each row's weights.
    covariances: Weights
    #: Its derivative in the nodes' centres.
    force: Values = 0.0


class Quadrature:
    """Each level's posterior, as masses on its nodes."""

    def __init__(
        self, records: Records, prior: Prior, modes: Modes, roots: Array, count: int
    ) -> None:
        self.records, self.prior, self.modes, self.roots = records, prior, modes, roots
        self.grouping = grouping = records.effects.groupings[0]
        self.nodes, log_weights = _rule(count, len(roots))
        self.centres = records.effects.split(modes.effects)[0]
        peak = self._log_densities(self.centres, modes.rows)
        masses, forces, scores = [], [], [0.0] * len(modes.eta)
        for (effects, rows), log_weight in zip(self._at_nodes(), log_weights):
            masses.append(_finite(np.exp(self._log_densities(effects, rows) - peak + log_weight)))
            of_rows, own = masses[-1][grouping.codes], list(map(_finite, rows.scores))
            scores = [total + of_rows * score for total, score in zip(scores, own)]
            of_effects = records.effects.gather(own).reshape(effects.shape)
            forces.append(of_effects - prior.precision @ effects)
        totals = np.sum(masses, axis=0)
        #: What the log-likelihood gains over Laplace's.
        self.gain = float(np.log(totals).sum())
        self.masses = masses / totals
        self._scores = [score / totals[grouping.codes] for score in scores]
        self._forces = self.masses[:, None] * forces
        mean = self.nodes.T @ self.masses
        squares = np.einsum("qa,qb->abq", self.nodes, self.nodes) @ self.masses
        #: The posterior mean of each level's effects, and their covariance.
        self.means = self.centres + np.einsum("abg,bg->ag", roots, mean)
        self.covariances = self._unscaled(squares - mean * mean[:, None])

    def _unscaled(self, matrices: Array) -> Array:
        """Take each level's matrix from the units of the nodes to those of the effects."""
        return np.einsum("acg,cdg,bdg->abg", self.roots, matrices, self.roots)

    def expectations(self) -> Expectations:
        """Return the rule's, with what it gains as its nodes move. An exact one gains nothing."""
        size = len(self.roots)
        stretch = np.einsum(
            "cag,cbg->abg", self.roots, np.einsum("qb,qcg->cbg", self.nodes, self._forces)
        )
        lower = np.tri(size, k=-1, dtype=bool)[:, :, None]  # the roots have no entries there
        stretch = np.where(lower, stretch.transpose(1, 0, 2), stretch) + np.eye(size)[:, :, None]
        leverage = self._unscaled(stretch)
        moments = (self.covariances + leverage).sum(axis=2) + self.means @ self.means.T
        force = self._forces.sum(axis=0).ravel()
        return Expectations(self._scores, [moments], self.grouping.by_row(leverage), force)

    def _log_densities(self, effects: Array, rows: Expansion) -> Array:
        squares = np.square(self.prior.whitening @ effects).sum(axis=0)
        return self.grouping.totals(rows.values) - squares / 2

    def _at_nodes(self) -> Iterator[tuple[Array, Expansion]]:
        for node in self.nodes:
            step = node @ self.roots
            eta = self.records.moved(self.modes.eta, step.ravel())
            yield self.centres + step, self.records.expand(eta, order=1)
