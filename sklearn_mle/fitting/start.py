"""Start values for any family, from least squares on a rough transform of y."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..families import Family
from ..families.floored import Floored
from .likelihood import Likelihood


@dataclass(frozen=True)
class Scales:
    """The mean and spread of the rough first parameter, and what least squares leaves of it."""

    centre: float
    spread: float
    noise: float
    #: The least noise that a fit may reach: far below what is there, and above rounding.
    floor: float

    @classmethod
    def of(cls, family: Family, centre: float, spread: float, noise: float) -> "Scales":
        noise = noise if noise < np.inf else spread
        if family.location:
            floor = max(1e-7 * noise, 1e-12 * spread, 1e-16 * abs(centre)) or 1e-16
        else:  # these likelihoods run out of digits sooner
            floor = 1e-4 * max(noise, 1e-2 * (spread or 1))
        return cls(centre, max(spread, floor), max(noise, floor), floor)

    def floored(self, family: Family) -> Family:
        """Return the family, kept from collapsing if it could."""
        if not family.spread or family.links[1] not in ("log", "softplus"):
            return family
        return Floored(family, family.starts(self.centre, self.floor)[0][0])


def best_start(likelihood: Likelihood, candidates: list[Array]) -> Array:
    """Return the most likely of some coefficients."""
    values = [likelihood.evaluate(candidate, order=0).value for candidate in candidates]
    if min(values) == np.inf:
        raise ValueError(
            f"The log density of the {likelihood.family.name} family is NaN or infinite at the "
            "start values. Check that y is within its support and that the links keep its "
            "parameters valid, or give other start values."
        )
    return candidates[int(np.argmin(values))]
