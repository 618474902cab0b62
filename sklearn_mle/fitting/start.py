"""Start values for any family, from least squares on each row's guess at its parameter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..families import Family
from ..families.soft_bounds import SoftBound, SoftBounded
from .likelihood import Likelihood

#: The floor under a location family's noise, as shares of it, of y's deviation and of y's size.
_OF_NOISE, _OF_DEVIATION, _OF_SIZE = 1e-7, 1e-12, 1e-16
#: Other likelihoods run out of digits sooner. Theirs is a share of the noise or of the deviation.
_OTHERS_OF_NOISE, _OTHERS_OF_DEVIATION = 1e-4, 1e-6
#: So do the terms' smoothing parameters. With terms, the floor is at least this share of the noise,
#: or the second share under Fisher scoring, which needs no derivative of the marginal likelihood.
_TERMS_OF_NOISE, _SCORED_OF_NOISE = 1e-3, 1e-4
#: A floor that a wild y has raised is lowered by this factor.
_LOWERING = 1e-4


@dataclass(frozen=True)
class Scales:
    """The mean and deviation of the initial location values, and their least-squares noise."""

    centre: float
    deviation: float
    noise: float
    #: The least noise that a fit may reach: far below what is there, and above rounding.
    floor: float

    @classmethod
    def of(cls, family: Family, centre: float, deviation: float, noise: float) -> "Scales":
        noise = noise if noise < np.inf else deviation
        if family.location:
            floors = _OF_NOISE * noise, _OF_DEVIATION * deviation, _OF_SIZE * abs(centre)
            floor = max(floors) or _OF_SIZE
        else:
            floor = max(_OTHERS_OF_NOISE * noise, _OTHERS_OF_DEVIATION * (deviation or 1))
        return cls(centre, max(deviation, floor), max(noise, floor), floor)

    def for_terms(self, is_scored: bool) -> "Scales":
        """Return the scales with a floor that keeps the terms' priors clear of rounding."""
        share = _SCORED_OF_NOISE if is_scored else _TERMS_OF_NOISE
        return replace(self, floor=max(self.floor, share * self.noise))

    def lowered(self) -> "Scales":
        """Return the scales with a far lower floor, as far as rounding allows."""
        rounding = max(_OF_DEVIATION * self.deviation, _OF_SIZE * abs(self.centre))
        return replace(self, floor=min(max(_LOWERING * self.floor, rounding), self.floor))

    def soft_bounded(self, family: Family, ceilings: Sequence[SoftBound] = ()) -> Family:
        """Return the family with a floor under its noise, if that could collapse, and ceilings."""
        every = [*self.noise_bound(family, -1, self.floor), *ceilings]
        soft_bounds = [each for each in every if each.parameter not in family.pinned]
        return SoftBounded(family, soft_bounds) if soft_bounds else family

    def noise_bound(self, family: Family, side: int, noise: float) -> list[SoftBound]:
        """Return a floor or a ceiling at that noise, if the family's link allows one."""
        if not family.spread or family.links[family.noise] not in ("log", "softplus"):
            return []
        limit = family.starts(self.centre, noise)[0][family.noise - 1]
        return [SoftBound(family.noise, side * family.spread, limit)]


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
