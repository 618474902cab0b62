"""The lasso and elastic-net penalty, and Newton's step under it (Lee, Sun and Saunders, 2014).

A factor's coefficients are one block, penalised by their length (Yuan and Lin, 2006).
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from .._typing import Array
from ..linalg.blocks import as_slice
from ..linalg.curvature import inverse_root, plus_diagonal, solve

#: Coordinate descent need only find the signs, after which the slopes are solved for.
_SIGN_TOLERANCE, _MOST_SWEEPS = 1e-7, 3000
#: With blocks, the descent ends when a step is below this share of the slopes.
_BLOCK_TOLERANCE, _MOST_STEPS = 1e-9, 20_000


@dataclass(frozen=True)
class Lasso:
    """``l1 * sum(sqrt(size) * length) + l2 * sum(length**2) / 2``, over blocks of coefficients."""

    #: The places of the penalised coefficients, and the block of each.
    places: Array
    blocks: Array
    l1: float
    l2: float

    def __mul__(self, factor: float) -> "Lasso":
        return replace(self, l1=self.l1 * factor, l2=self.l2 * factor)

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.blocks)

    @property
    def has_blocks(self) -> bool:
        return len(self._sizes) < len(self.blocks)

    def _lengths(self, slopes: Array) -> Array:
        return np.sqrt(np.bincount(self.blocks, slopes * slopes))

    def value(self, coefficients: Array) -> float:
        """Return the penalty."""
        lengths = self._lengths(coefficients[self.places])
        return float(lengths @ (self.l1 * np.sqrt(self._sizes) + self.l2 * lengths / 2))

    def strongest(self, gradient: Array) -> float:
        """Return the least multiple of this penalty that keeps every slope at zero."""
        scores = self._lengths(gradient[self.places]) / np.sqrt(self._sizes)
        return float(scores.max(initial=0)) / self.l1

    def selected(self, coefficients: Array) -> Array:
        """Mark the coefficients that are free, or in a block that is not zero."""
        kept = np.ones(len(coefficients), bool)
        kept[self.places] = self._lengths(coefficients[self.places])[self.blocks] > 0
        return kept

    def precision(self, coefficients: Array) -> Array:
        """Return the penalty's curvature in each coefficient, averaged over its block."""
        lengths, result = self._lengths(coefficients[self.places]), np.zeros(len(coefficients))
        # A length has no curvature along its block's coefficients, and 1 / length across them.
        across = self.l1 * (self._sizes - 1) / np.sqrt(self._sizes) / np.where(lengths, lengths, 1)
        result[self.places] = self.l2 + across[self.blocks]
        return result


class LassoModel:
    """A convex quadratic about some coefficients, with the unpenalised (free) ones solved for."""

    def __init__(self, lasso: Lasso, curvature: Array, gradient: Array, at: Array) -> None:
        self.lasso, self.at, places = lasso, at, lasso.places
        self.free = np.delete(np.arange(len(at)), places)
        rows = curvature[self.free]
        root = inverse_root(rows[:, self.free])
        border, free_gradient = root.T @ rows[:, places], gradient[self.free] @ root
        #: The free coefficients' step if the slopes stay, and its derivative in the slopes.
        self.free_step, self.free_slopes = -root @ free_gradient, -root @ border
        #: The slopes minimise ``b @ gram @ b / 2 - target @ b``, and the penalty.
        run = as_slice(places)
        self.gram = curvature[run][:, run] - border.T.dot(border)
        self.target = self.gram @ at[places] - gradient[places] + free_gradient @ border

    def path(self, factors: Array, start: Array | None = None) -> Iterator[Array]:
        """Yield the coefficients of least value, under falling multiples of the penalty."""
        at, places = self.at, self.lasso.places
        descend = self._by_blocks if self.lasso.has_blocks else self._by_coordinates
        for slopes in descend(factors, (at if start is None else start)[places]):
            result = at.copy()
            result[self.free] += self.free_step + self.free_slopes @ (slopes - at[places])
            result[places] = slopes
            yield result

    @cached_property
    def _least_squares(self) -> tuple[Array, Array]:
        """An X and a y that have the quadratic's Gram matrix and target."""
        factor, pivots, rank, _ = lapack.dpstrf(self.gram)
        root, order = np.triu(factor[:rank]), pivots - 1  # LAPACK counts from 1
        X = np.zeros((max(rank, 1), len(order)), order="F")
        y = np.zeros(len(X))
        X[:rank, order] = root
        y[:rank] = linalg.solve_triangular(root[:, :rank], self.target[order[:rank]], trans="T")
        return X, y

    def _by_coordinates(self, factors: Array, slopes: Array) -> Iterator[Array]:
        """Find the signs by coordinate descent, and then solve for the slopes that have one."""
        if len(factors) == 1 and (exact := self._with_signs_of(slopes, factors[0])) is not None:
            scores = np.abs(self.target - self.gram @ exact)[slopes == 0]
            if (scores <= factors[0] * self.lasso.l1).all():  # as in most of Newton's later steps
                yield exact
                return
        (X, y), lasso = self._least_squares, self.lasso
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solutions = enet_path(
                X,
                y,
                l1_ratio=lasso.l1 / (lasso.l1 + lasso.l2),
                alphas=factors * (lasso.l1 + lasso.l2) / len(y),
                precompute=np.ascontiguousarray(self.gram),
                Xy=self.target,
                coef_init=slopes,
                check_input=False,
                tol=_SIGN_TOLERANCE,
                max_iter=_MOST_SWEEPS,
            )[1]
        for factor, slopes in zip(factors, solutions.T):
            exact = self._with_signs_of(slopes, factor)
            yield slopes if exact is None else exact

    def _with_signs_of(self, slopes: Array, factor: float) -> Array | None:
        """Return the best slopes with the same zeros and signs, unless one of those would flip."""
        lasso, active = self.lasso, np.flatnonzero(slopes)
        gram = plus_diagonal(self.gram[active][:, active], np.full(len(active), factor * lasso.l2))
        signs, result = np.sign(slopes[active]), np.zeros(len(slopes))
        exact = solve(gram, self.target[active] - factor * lasso.l1 * signs)
        if exact is None or (np.sign(exact) != signs).any():
            return None
        result[active] = exact
        return result

    def _by_blocks(self, factors: Array, slopes: Array) -> Iterator[Array]:
        """Take accelerated proximal steps, with restarts (O'Donoghue and Candès, 2015)."""
        lasso, size = self.lasso, len(slopes)
        rate = 1 / linalg.eigvalsh(self.gram, subset_by_index=[size - 1] * 2)[0]
        for factor in factors:
            thresholds = rate * factor * lasso.l1 * np.sqrt(lasso._sizes)
            extrapolated, since_restart = slopes, 0
            for _ in range(_MOST_STEPS):
                moved = extrapolated + rate * (self.target - self.gram @ extrapolated)
                shares = 1 - thresholds / np.maximum(lasso._lengths(moved), thresholds)
                moved *= shares[lasso.blocks] / (1 + rate * factor * lasso.l2)
                step, proximal_step = moved - slopes, moved - extrapolated
                slopes = moved
                if proximal_step @ proximal_step <= _BLOCK_TOLERANCE**2 * (slopes @ slopes):
                    break
                # Nesterov's momentum builds up until it runs against the proximal step.
                since_restart = since_restart + 1 if proximal_step @ step > 0 else 0
                extrapolated = slopes + since_restart / (since_restart + 3) * step
            yield slopes
