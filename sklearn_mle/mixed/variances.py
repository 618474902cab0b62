"""How the solver treats the arguments that are logs: those of processes, and of their noise.

Processes share out a series' variance, so the likelihood has valleys that are straight in the
variances and curved in their logs. A step is therefore taken in the variances, as in the average
information algorithm of Gilmour et al. (1995).
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Values

#: Under default priors, each log has this deviation about its first guess.
_PRIOR_STD = 2.0
#: The curvature in a log that no longer matters, which stops it from running on.
_LEAST_CURVATURE = 1e-3
#: No step leaves less than this share of a variance.
_LEAST_SHARE = 0.1


class Logs(NamedTuple):
    """Each field has an entry for each of the solver's arguments. By default none is a log."""

    is_log: Values = False
    #: The power of its exponential that is a variance, or 0 if none is.
    powers: Values = 0.0
    #: The mean and the precision of its normal prior.
    centre: Values = 0.0
    precision: Values = 0.0

    @classmethod
    def about(cls, centre: Array, is_log: Array, powers: Array, has_priors: bool) -> "Logs":
        return cls(is_log, powers, centre, has_priors * is_log / _PRIOR_STD**2)

    @property
    def are_any(self) -> bool:
        return bool(np.any(self.is_log))

    def cost(self, arguments: Array) -> float:
        return float(self.gradient(arguments) @ (arguments - self.centre)) / 2

    def gradient(self, arguments: Array) -> Array:
        return self.precision * (arguments - self.centre)

    def curvature(self, arguments: Array, gradient: Array) -> Array:
        """Return what the average information lacks, given the whole gradient.

        A prior on a log is far stiffer in a small variance, where it resists the likelihood. The
        gradient is added so that no step by itself takes a variance below zero.
        """
        forces = np.array([-self.gradient(arguments), gradient])
        added = np.where(self.powers, np.maximum(forces * self.powers, 0), np.abs(forces) / 2).sum(
            axis=0
        )
        return self.is_log * (np.maximum(self.precision, _LEAST_CURVATURE) + added)

    def bent(self, step: Array) -> Array:
        """Return the change in the arguments, for a step that is straight in the variances."""
        powers = np.where(self.powers, self.powers, 1)
        of_variances = np.log(np.maximum(1 + powers * step, _LEAST_SHARE)) / powers
        return np.where(self.powers, of_variances, step)
