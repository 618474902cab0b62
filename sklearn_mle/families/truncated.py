"""The distribution of those of a family's values that fall within limits."""

import numpy as np

from .._typing import Array, Eta, Limits, Values
from .base import Family
from .tails import just_below, log_between
from .wrapper import Wrapper


class Truncated(Wrapper):
    """For a predictive mixture of several members, whose quantiles are searched for.

    `Observed` has the likelihood that is fitted, and `Recorded` truncates a single distribution.
    """

    def __init__(self, family: Family, limits: Limits) -> None:
        super().__init__(family)
        self.low, self.high = just_below(limits[0], family.kind), limits[1]

    def _log_share(self, low: Values, high: Values, eta: Eta) -> Values:
        return log_between(lambda y, upper: self.family.tail(y, eta, upper, log=True), low, high)

    def log_density(self, y: Array, eta: Eta) -> Values:
        density = self.family.log_density(y, eta) - self._log_share(self.low, self.high, eta)
        return np.where((self.low < y) & (y <= self.high), density, -np.inf)

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        y = np.clip(y, self.low, self.high)
        share = self._log_share(y, self.high, eta) if upper else self._log_share(self.low, y, eta)
        return share - self._log_share(self.low, self.high, eta)

    def quantile(self, q: Values, eta: Eta) -> Values:
        """Return a first guess, which may be no better than a limit."""
        below, within = (self.family.tail(end, eta) for end in (self.low, self.high))
        guess = self.family.quantile(below + q * (within - below), eta)
        guess = self.family.prediction(eta) + 0 * q if guess is None else guess
        nearest = self.low if self.low > -np.inf else self.high
        return np.clip(np.where(np.isfinite(guess), guess, nearest), self.low, self.high)
