"""The normal posterior of a mixed model's coefficients and effects, at a maximum."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..fitting.ridges import Ridge, smoothing_errors
from ..linalg.curvature import inverse_root
from ..terms.components import Component
from .layout import Layout
from .marginal import Evaluation
from .search import observed_curvature

#: The least share of a level's prior variance that its rows are taken to explain.
_LEAST_EXPLAINED = 1e-12


class JointPosterior:
    """Its rows are the solver's coefficients, and then the effects.

    The columns of its root come in three sets. The first move the effects alone. In the second the
    coefficients move and the effects follow them. In the third the variances move too.
    """

    def __init__(self, point: Evaluation) -> None:
        self.point, self.effects = point, point.records.effects
        self.size = len(point.objective.precision)
        self.mean = np.append(point.modes.coefficients, point.means)
        self.curvature = observed_curvature(point)

    @cached_property
    def roots(self) -> tuple[Any, Array]:
        """The first set of columns: the sparse ones, and the dense ones."""
        point = self.point
        roots = point.system.effects.roots
        if point.quadrature is not None:
            variances, axes = np.linalg.eigh(point.quadrature.covariances.T)
            roots = (axes * np.sqrt(np.abs(variances))[:, None]).transpose(1, 2, 0)
        own, shared = point.system.effects.root(roots)
        own = sparse.vstack([sparse.csr_array((self.size, own.shape[1])), own], "csr")
        return own, np.pad(shared, ((self.size, 0), (0, 0)))

    @cached_property
    def _outer_root(self) -> Array:
        """An upper triangular root of the covariance of the coefficients and the variances."""
        return inverse_root(self.curvature[::-1, ::-1])[::-1, ::-1]

    @cached_property
    def _root(self) -> Array:
        root, first = self._outer_root.copy(), self.point.records.parts[0]
        if self.point.records.is_normal:
            # A normal mean's estimate is independent of the variances', as lme4 takes it to be.
            root[first, first.stop :] = 0
        return root

    def _carried(self, root: Array) -> Array:
        """Return how the effects follow some moves of the arguments."""
        followed = self.point.records.parts[0] if self.point.records.is_normal else slice(None)
        return -self.point.regression[:, followed] @ root[followed]

    @cached_property
    def following(self) -> Array:
        """The second and the third set of columns."""
        return np.vstack([self._root[: self.size], self._carried(self._root)])

    @cached_property
    def variances(self) -> Array:
        """Those of the coefficients and the effects, if the priors' variances were known."""
        own, shared = self.roots
        dense = np.hstack([shared, self.following[:, : self.size]])
        return np.vecdot(dense, dense) + (own**2).sum(axis=1)

    @cached_property
    def _shares(self) -> list[tuple[Array, Array]]:
        """Each grouping's mean posterior covariance, given the coefficients and not given."""
        moves, shares = self.effects.split(self.following[self.size :, : self.size]), []
        sums = self.point.system.effects.level_sums()
        for grouping, given, own in zip(self.effects.groupings, sums, moves):
            total = given + np.einsum("agj,bgj->ab", own, own)
            shares.append((given / grouping.n_levels, total / grouping.n_levels))
        return shares

    @cached_property
    def prior_variances(self) -> Array:
        """That of each coefficient and effect, alone."""
        each = zip(self.effects.groupings, self.point.priors)
        of_effects = (prior.covariance.diagonal().repeat(g.n_levels) for g, prior in each)
        return np.concatenate([1 / self.point.objective.precision, *of_effects])

    @cached_property
    def described(self) -> tuple[Array, Array]:
        """The effective df of each coefficient and effect, and the effects' prior deviations."""
        return 1 - self.variances / self.prior_variances, np.sqrt(self.prior_variances[self.size :])

    @property
    def effective_df(self) -> float:
        """The trace of the hat matrix."""
        df = self.size - self.point.objective.precision @ self.variances[: self.size]
        for grouping, prior, (_, total) in zip(
            self.effects.groupings, self.point.priors, self._shares
        ):
            df += grouping.size - grouping.n_levels * prior.squares(total)
        return float(df)

    @property
    def n_parameters(self) -> float:
        """The effective number of those that the marginal likelihood has: all but the effects."""
        return float(
            len(self.curvature)
            - len(self.point.records.family.pinned)
            - self.point.objective.precision @ self.variances[: self.size]
        )

    def smoothing_errors(self, ridges: Sequence[Ridge]) -> Array:
        """Return further columns of the root, for the errors in the other smoothing parameters."""
        return smoothing_errors(ridges, self.mean, self.following[:, : self.size])

    def components(self, layout: Layout) -> Iterator[Component]:
        """Yield what the fitted model keeps of each grouping's prior, in each parameter."""
        each = self.effects.groupings, self.point.priors, self.point.objective.parts[1:]
        for grouping, prior, part, members, shares in zip(*each, layout.members, self._shares):
            factor, identity = np.linalg.inv(prior.whitening), np.eye(len(members))
            given, total = (identity - prior.whitened(share) for share in shares)
            explained, axes = np.linalg.eigh(given)
            explained, axes = explained.clip(_LEAST_EXPLAINED, 1), factor @ axes
            sampling = axes * (1 / explained - 1) @ axes.T
            moves = self._outer_root[part, self.size :]
            errors = np.einsum("aij,am->ijm", factor @ prior.slopes @ factor.T, moves)
            for parameter in sorted(set(grouping.parameters)):
                own = np.flatnonzero(np.equal(grouping.parameters, parameter))
                left = np.nan_to_num(total.diagonal()[own].sum() / given.diagonal()[own].sum())
                block = np.ix_(own, own)
                yield Component(
                    parameter,
                    tuple(layout.expander.place(members[effect].piece) for effect in own),
                    prior.covariance[block],
                    np.tril(grouping.free[block], -1),
                    sampling[block],
                    float(np.clip(left * grouping.n_levels, 1, grouping.n_levels)),
                    errors[block],
                )
