"""The degrees of freedom that few groups leave an error (Satterthwaite, 1946).

A quantity that compares groups owes most of its error to how much their own estimates vary, which
only the groups can show. If that is the share s of its variance, and is seen in d contrasts between
the groups, then the variance is about a scaled chi-squared on d / s^2 degrees of freedom.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import Array, Values
from ..compose import Unwrapped
from ..posterior.coefficients import Posterior
from ..terms.expander import MOST_DENSE_LEVELS
from .grouping import group_terms

#: A smaller share of an effect's prior variance than this is rounding error.
_LEAST_EXPLAINED = 1e-9


class GroupVariance(NamedTuple):
    """What the estimated variance of one `Random` term does to the errors."""

    #: A root of the part of the raw coefficients' covariance that the groups' spread accounts for.
    root: Array
    #: The number of contrasts between the groups that show their variance. In a balanced design it
    #: is the residual degrees of freedom of a regression on the groups' means.
    contrasts: float

    def inverse_df(self, share: Values) -> Values:
        """Return what it adds to the reciprocal of the df, of a quantity with this share s."""
        return np.minimum(share, 1) ** 2 / self.contrasts


def _whitened_effects(inner: Unwrapped, model: Posterior) -> Iterator[tuple[Array, Array]]:
    """Yield a root of the covariance, and its rows for one grouping's effects over their prior's.

    Those are of shape (effects, levels, columns), and are independent under the prior.
    """
    expander, names = model.expander, model.response.family.parameters
    root = model.covariance.uncorrected().root
    terms = {(term.parameter, term.label): term for term in group_terms(inner, model)}
    for component in expander.components:
        own = [
            terms.pop((names[component.parameter], expander.pieces[p].label))
            for p in component.places
        ]
        if len(own[0].places) > MOST_DENSE_LEVELS:
            continue
        places = np.concatenate([term.places for term in own])
        whole = np.hstack([root, model.covariance.reached_root(places.copy).toarray()])
        whitening = np.linalg.inv(np.linalg.cholesky(component.covariance))
        levels = np.tensordot(whitening, [whole[term.places] for term in own], 1)
        for together in [levels] if component.correlated.any() else levels[:, None]:
            yield whole, together
    for index, name in enumerate(names):
        for piece in expander.pieces_of(index):
            term = terms.get((name, piece.label))
            std = term and term.penalised and term.penalised.std
            is_small = len(piece.names) <= MOST_DENSE_LEVELS
            if term and std and is_small and piece.prior.role != "effects":
                prior_std = std / piece.random_unit
                if model.covariance.blend:
                    # A blend has the prior of its constant-noise fit, which `std` is not. The data
                    # say nothing of the levels' sum, so that keeps the prior's variance, which is
                    # the largest.
                    prior_std = float(np.linalg.norm(root[term.places], 2))
                yield root, root[None, term.places] / prior_std


def group_variances(inner: Unwrapped, model: Posterior) -> Iterator[GroupVariance]:
    """Yield one for each grouping that has its own variance, unless it is a large factor.

    Correlated effects count as one, since any variance in a Wishart matrix has the same df.
    """
    if not (model.expander and any(piece.random_unit for piece in model.expander.pieces)):
        return
    for root, levels in _whitened_effects(inner, model):
        # In these combinations of the effects, the data explain separate shares of the prior.
        axes = np.linalg.eigh(np.einsum("agj,bgj->ab", levels, levels))[1]
        levels = np.tensordot(axes.T, levels, 1)
        explained = np.eye(levels.shape[1]) - levels @ levels.mT
        squares, traces = np.square(explained).sum(axis=(1, 2)), explained.trace(0, 1, 2)
        if traces[0] > 0:
            shares = np.fmax(squares / traces, _LEAST_EXPLAINED)
            moves = root @ np.concatenate(levels / np.sqrt(shares)[:, None, None]).T
            yield GroupVariance(moves, max(traces[0] ** 2 / squares[0], 1))
