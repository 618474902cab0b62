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
from ..terms.automatic import EFFECTS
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


def group_variances(inner: Unwrapped, model: Posterior) -> Iterator[GroupVariance]:
    """Yield one for each `Random` term that has its own variance, unless it is a large factor."""
    if model.formula is None or not model.equations:
        return
    units = {
        (parameter, piece.label): piece.random_unit
        for index, parameter in enumerate(model.response.family.parameters)
        for piece in model.formula.pieces_of(index)
        if piece.random_unit and not piece.prior.startswith(EFFECTS)
    }
    for term in group_terms(inner, model) if units else ():
        unit = units.get((term.parameter, term.label))
        std = term.penalised and term.penalised.std
        if not (unit and std) or len(term.places) > MOST_DENSE_LEVELS:
            continue
        if len(model.equations) == 1:
            root, prior_std = model.equations[0][1], std / unit
        else:
            # A blend has the prior of its constant-noise fit, which `std` is not. The data say
            # nothing of the levels' sum, so that keeps the prior's variance, which is the largest.
            root = model.root
            prior_std = np.linalg.norm(root[term.places], 2)
        levels = root[term.places] / prior_std
        # The share of the levels' prior covariance that the data have taken away.
        explained = np.eye(len(levels)) - levels @ levels.T
        if information := np.vdot(explained, explained):
            contrasts = max(np.trace(explained) ** 2 / information, 1)
            yield GroupVariance(root @ levels.T, information, contrasts)
