"""Draws of the coefficients, where censoring or truncation makes their posterior far from normal.

With few events the posterior is a curved ridge, since a wider noise needs a more distant location.
Under truncation, or for a group that is wholly censored, it is a plateau beside a cliff. So draws
follow the profile of the noise's intercept (Rue, Martino and Chopin, 2009), and any draw that is
much less likely than a normal posterior would make it is pulled in (Chorin and Tu, 2009).
"""

from typing import Any

import numpy as np
from scipy import stats

from .._typing import Array
from ..data.rows import Block
from ..fitting.coordinates import Coordinates
from ..fitting.newton import ROUGH, Penalty, minimise
from ..fitting.search import Found
from ..linalg.curvature import inverse_root, plus_diagonal
from ..stopping import Stopping
from ..terms.base import after_steps

#: The draws come in so many antithetic pairs.
_PAIRS = 64
#: So many standard errors out, the likelihood may fall this many times as far as its quadratic.
_REACH, _TOLERATED = 2.5, 1.5
#: A parameter that is known to within this share of its unit is not examined.
_WELL_KNOWN = 0.05
#: The profile's points, in standard errors, and a cap on the error of a scale or shape coefficient.
_PROFILE, _WIDEST = 0.75 * np.array([0, 1, 2, 3, 4, -1, -2, -3, -4]), 1.0
_PROFILE_STOPPING = Stopping(tol=0.01, max_iter=20)
#: No direction's standard error is taken to be over so many units.
_FARTHEST = 20.0
#: A draw is pulled in at most so many times, and each time by at most half.
_MOST_PULLS = 20
#: So many values are computed at once.
_BATCH = 100_000


def draw_coefficients(coordinates: Coordinates, found: Found, root: Array) -> Array | None:
    """Return equally likely deviations from the mode, as columns, unless a normal would do."""
    posterior = _Posterior(coordinates, found)
    lopsided = np.isfinite(root).all() and posterior.is_lopsided(root)
    return posterior.draws(root) if lopsided else None


class _Posterior:
    """The exact log posterior around a mode."""

    def __init__(self, coordinates: Coordinates, found: Found) -> None:
        self.likelihood, self.mode = found.likelihood, found.coefficients
        self.parts = coordinates.parts
        self.penalty, cox_reid = found.penalty, found.solution.point.adjustment
        if cox_reid is not None:
            self.penalty = Penalty(self.penalty.precision, self.penalty.linear + cox_reid.gradient)
        self.is_scale_shape = coordinates.owners > 0
        #: The noise's coefficients, or with no noise those of any shape.
        self.noise = self.parts[coordinates.family.noise :][:1]
        self.units = coordinates.units(self.mode)[coordinates.owners]

    def losses(self, steps: Array) -> Array:
        """Return minus the log posterior after each column of steps from the mode."""
        family, predictor = self.likelihood.family, self.likelihood.predictor
        raw, raw_steps = self.likelihood.to_raw(self.mode), self.likelihood.to_raw.matrix @ steps

        def sums(block: Block) -> Array:
            rows, weight, results = predictor.at(block.X, raw), block.weighted(1.0), []
            length = _BATCH // len(weight) + 1
            for start in range(0, steps.shape[1], length):
                eta = after_steps(rows, raw_steps[:, start : start + length])
                results.append(family.derivatives(block.y, eta, 0).value @ weight)
            return np.concatenate(results)

        changes = [self.penalty.change(self.mode, step) for step in steps.T]
        return np.nan_to_num(changes - self.likelihood.rows.sum(sums), nan=np.inf, posinf=np.inf)

    def is_lopsided(self, root: Array) -> bool:
        """Follow the least certain direction of the location, and then of the noise."""
        steps = []
        for part in (self.parts[0], *self.noise):
            if root[part].size:
                _, errors, directions = np.linalg.svd(root[part], full_matrices=False)
                if errors[0] > _WELL_KNOWN * self.units[part][0]:
                    steps += [side * _REACH * root @ directions[0] for side in (-1, 1)]
        if not steps:
            return False
        level, *losses = self.losses(np.column_stack([0 * self.mode, *steps]))
        return bool((np.array(losses) - level).max() > _TOLERATED * _REACH**2 / 2)

    def draws(self, root: Array) -> Array | None:
        if not (profile := self._profile(root)):
            return None
        centres, roots = zip(*profile)
        levels = self.losses(np.column_stack(centres))
        shares = np.cumsum(np.exp(levels.min() - levels))
        chosen = shares.searchsorted((np.arange(_PAIRS) + 0.5) / _PAIRS * shares[-1])
        normals = _normal_points(roots[0].shape[1])
        for index in np.unique(chosen):
            self._shorten_axes(centres[index], roots[index], levels[index])
        steps = np.column_stack([roots[index] @ point for index, point in zip(chosen, normals)])
        centres_of, steps = np.tile(np.array(centres)[chosen].T, 2), np.hstack([steps, -steps])
        nominal = np.tile(np.vecdot(normals, normals) / 2, 2)
        reach = self._reach(centres_of, steps, np.tile(levels[chosen], 2), nominal)
        return centres_of + steps * reach

    def _profile(self, root: Array) -> list[tuple[Array, Array]]:
        """Return the steps to the profile's points, and a root of the covariance at each."""
        if len(self.parts) == 1:
            return [(0 * self.mode, root.copy())]
        held = np.arange(len(self.mode)) == self.noise[0].start
        error, points = np.linalg.norm(root[held]), []
        best = {0.0: self.mode}
        # A plateau can go on for ever, so the profile stays within a box.
        reach = np.where(self.is_scale_shape, _PROFILE.max() * _WIDEST, _FARTHEST) * self.units
        box = self.mode + np.outer([-1, 1], reach)
        for position in _PROFILE:
            start = best[min(best, key=lambda known: abs(known - position))].copy()
            start[held] = self.mode[held] + position * min(error, _WIDEST)
            bounds = np.where(held, start, box)
            point: Any = minimise(
                self.likelihood, self.penalty, start, _PROFILE_STOPPING, bounds, ROUGH
            ).point
            if point.value < np.inf and np.isfinite(point.curvature).all():
                point = point._replace(curvature=self.likelihood.usable_curvature(point))
                least_precision = self.is_scale_shape / _WIDEST**2
                curvature = plus_diagonal(self.penalty.curvature(point), least_precision)
                conditional = inverse_root(curvature[~held][:, ~held])
                best[position] = point.coefficients
                points.append(
                    (point.coefficients - self.mode, np.eye(len(held))[:, ~held] @ conditional)
                )
        return points

    def _shorten_axes(self, centre: Array, root: Array, level: Any) -> None:
        """Turn a root onto its principal axes, and keep the long ones two errors from any cliff."""
        axes, errors, _ = np.linalg.svd(root / self.units[:, None], full_matrices=False)
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(errors))])
        root[:] = axes * np.minimum(errors, _FARTHEST) * self.units[:, None]
        if (long := errors > 1).any():
            steps = 2 * np.hstack([root[:, long], -root[:, long]])
            reach = self._reach(centre[:, None] + 0 * steps, steps, level, 2.0)
            root[:, long] *= reach.reshape(2, -1).min(axis=0)

    def _reach(self, centres: Array, steps: Array, levels: Any, nominal: Any) -> Array:
        """Return the share of each step whose loss is near ``nominal``, a normal posterior's."""
        reach, left = np.ones(steps.shape[1]), np.arange(steps.shape[1])
        levels, nominal = levels + 0 * reach, nominal + 0 * reach
        for _ in range(_MOST_PULLS):
            lost = self.losses(centres[:, left] + reach[left] * steps[:, left]) - levels[left]
            far = lost > _TOLERATED * nominal[left]
            if not (left := left[far]).size:
                break
            reach[left] *= np.maximum(np.sqrt(nominal[left] / lost[far]), 0.5)
        return reach


def _normal_points(dimensions: int) -> Array:
    """Return evenly spread standard normal points, the same for every fit."""
    if not dimensions:
        return np.zeros((_PAIRS, 0))
    points = stats.qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=0).random(_PAIRS)
    return points / np.sqrt(np.mean(points**2, axis=0))
