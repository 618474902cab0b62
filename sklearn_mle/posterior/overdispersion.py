"""How much more counts vary than their family allows."""

from dataclasses import dataclass, field

import numpy as np

from .._typing import Array, Values


@dataclass(frozen=True)
class Overdispersion:
    """A row's variance is the family's, times ``inflation * (1 + multiplier * size**power)``.

    Its size is a Poisson's mean, or a binomial's trials less one. A power of 0 is the constant
    factor of quasi-likelihood, and a power of 1 is the negative binomial or the beta-binomial.
    """

    multiplier: float
    power: float
    #: What makes up for the degrees of freedom that the mean has used.
    inflation: float = 1.0
    #: The mean factor by which the coefficients' variances grow (Rao and Scott, 1981).
    design_effect: float = 1.0
    #: The degrees of freedom from which all this was estimated.
    df: float = np.inf
    #: An average row's information on the log of the variance, if a likelihood has measured that.
    information: float | None = None
    #: With a large factor: the design effect along each column of the sparse root.
    level_effects: Array | None = field(default=None, compare=False, repr=False)

    @property
    def note(self) -> str:
        """What a reader of the summary should know."""
        return (
            "The counts are overdispersed: they vary more than this family allows. Standard errors "
            f"have been widened about {self.design_effect**0.5:.3g} times, and predictions of a "
            "count to match. method='ml' gives the textbook ones."
        )

    def factor(self, size: Values) -> Values:
        """Return the variance of rows of these sizes, over the family's."""
        return self.inflation * (1 + np.where(size > 0, self.multiplier * size**self.power, 0))

    def dispersion(self, size: Values) -> Values:
        """Return the squared coefficient of variation of a mean that would give that variance."""
        size = np.maximum(size, np.finfo(float).eps)
        return (self.factor(size) - 1) / size
