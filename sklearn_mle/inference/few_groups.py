"""The degrees of freedom that few groups leave an error (Satterthwaite, 1946).

A quantity that compares groups owes most of its error to their variance, which only the groups can
show. If its own variance grows by the share s for a unit of that log variance, whose estimate has
the variance 2 / d, then it is about a scaled chi-squared on d / s^2 degrees of freedom.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import Array, Values
from ..compose import Unwrapped
from ..posterior.coefficients import Posterior
from ..terms.formula import MOST_DENSE_LEVELS
from .grouping import group_terms


class GroupVariance(NamedTuple):
    """What the estimated variance of one `Random` term does to the errors."""

    #: A root of the derivative of the raw coefficients' covariance, in the log of that variance.
    root: Array
    #: The d of the module's docstring.
    information: float
    #: The number of contrasts between the groups that show their variance. In a balanced design it
    #: is the residual degrees of freedom of a regression on the groups' means.
    contrasts: float

    def inverse_df(self, share: Values) -> Values:
        """Return what it adds to the reciprocal of the df, of a quantity with this share s.

        As the groups' variance nears zero, so does d. But a variance that is estimated from so many
        contrasts has no fewer degrees of freedom than that.
        """
        return np.minimum(share**2 / self.information, 1 / self.contrasts)


def _whitened_effects(inner: Unwrapped, model: Posterior) -> Iterator[tuple[Array, Array]]:
    """Yield a root of the covariance, and its rows for one grouping's effects over their prior's.

    Those are of shape (effects, levels, columns), and are independent under the prior.
    """
    formula, names = model.formula, model.response.family.parameters
    root = model.covariance.uncorrected().root
    terms = {(term.parameter, term.label): term for term in group_terms(inner, model)}
    for component in formula.components:
        own = [
            terms.pop((names[component.parameter], formula.pieces[p].label))
            for p in component.places
        ]
        if model.covariance.level_root(own[0].places).nnz:
            continue
        variances, axes = np.linalg.eigh(component.covariance)
        if not component.correlated.any():
            variances, axes = component.covariance.diagonal(), np.eye(len(own))
        levels = np.tensordot((axes / np.sqrt(variances)).T, [root[t.places] for t in own], 1)
        for together in [levels] if component.correlated.any() else levels[:, None]:
            yield root, together
    for index, name in enumerate(names):
        for piece in formula.pieces_of(index):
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
    has_random = model.formula and any(piece.random_unit for piece in model.formula.pieces)
    if not has_random or model.covariance.curvature_root is None:
        return
    for root, levels in _whitened_effects(inner, model):
        # The share of the levels' prior covariance that the data have taken away.
        explained = max(np.eye(levels.shape[1]) - levels @ levels.mT, key=np.trace)
        if information := np.vdot(explained, explained):
            contrasts = max(np.trace(explained) ** 2 / information, 1)
            yield GroupVariance(root @ np.concatenate(levels).T, information, contrasts)
