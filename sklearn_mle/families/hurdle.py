"""Two-part models: whether y is zero, and its size if it is not (Cragg, 1971; Mullahy, 1986)."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .names import read_family
from .observed import OPEN
from .special import softplus
from .tails import log1mexp

#: What a hurdle takes over from the family of its positive part.
_TRAITS = (
    *("log_scale", "spread", "noise", "sensitivity", "widens", "inefficiency"),
    *("fixed_dispersion", "unconstrained", "shape_priors", "trimmed", "stabilised"),
)
_ZERO = np.zeros(())
#: Truncation is taken to leave at least this share of an information that is only approximate.
_LEAST_KEPT = 1e-3
#: A zero says nothing of the positive part, but its information is divided by, so is not 0.
_NEXT_TO_NONE = 1e-12


class Hurdle(Family):
    """Zero with probability ``zero_prob``, and otherwise a value of another family.

    Parameters
    ----------
    family : str or Family
        A family of counts, which is truncated at zero, or one of positive values, or one of the
        whole line. Its parameters come first, and describe it before any truncation.

    Examples
    --------
    >>> Hurdle("gamma").parameters
    ('mean', 'dispersion', 'zero_prob')
    >>> float(Hurdle("gamma").mean([0.0, 0.0, 0.0]))
    0.5
    """

    support = (0.0, np.inf)
    closed = True
    #: Where the mass is, while a fit measures y from another origin.
    _zero = 0.0

    def __init__(self, family: str | Family) -> None:
        self.family = base = read_family(family)
        if base.location and base.support == OPEN:
            self.support, self.location = OPEN, True
        if base.support != self.support or base.kind == "mixed" or base.has_trials:
            raise ValueError(
                "A hurdle needs a family of counts with no upper limit, or one of positive values, "
                "or one of the whole line, such as 'negative_binomial', 'gamma' or 'normal'. Got "
                f"{family!r}."
            )
        if "zero_prob" in base.parameters:
            raise ValueError(f"The {base.name} family has its own zeros, so it takes no hurdle.")
        vars(self).update({trait: getattr(base, trait) for trait in _TRAITS})
        self.name = f"hurdle_{base.name}"
        self.parameters, self.links = (*base.parameters, "zero_prob"), (*base.links, "logit")
        self.kind = "discrete" if base.kind == "discrete" else "mixed"
        self.boundaries = {
            name: (side, f"hurdle_{simpler}") for name, (side, simpler) in base.boundaries.items()
        } | {"zero_prob": (-1, f"{base.name}, with no zeros")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Hurdles of format 2 had two more traits, with which they would not equal a new one.
        vars(self).update({key: state[key] for key in state if key not in ("headroom", "held")})

    @property
    def masses(self) -> tuple[float, ...]:
        return (self._zero,)

    def shifted(self, origin: float) -> "Hurdle":
        family = copy(self)
        family._zero = self._zero - origin
        return family

    def _positive(self, y: Array, filler: Values = 1.0) -> Array:
        """Return y with its zeros replaced by a value that the other part can take."""
        return y if self.location else np.where(y > 0, y, filler)

    def _log_kept(self, eta: Eta) -> Values:
        """Return the log of the base's probability of a positive value."""
        if self.kind != "discrete":
            return 0.0
        return log1mexp(self.family.log_density(_ZERO, eta[:-1]))

    def _expand_positive(self, y: Array, eta: Eta) -> Iterator[Any]:
        terms = self.family._expand(y, eta)
        if self.kind != "discrete":
            yield from terms
            return
        at_zero = self.family._expand(_ZERO, eta)
        log_zero = next(at_zero) + self.family.constant(_ZERO)
        yield next(terms) - log1mexp(log_zero)
        odds, slopes = 1 / np.expm1(-log_zero), next(at_zero)
        yield [score + odds * slope for score, slope in zip(next(terms), slopes)]
        curvature = next(at_zero)
        yield {
            (i, j): value + odds * (curvature[i, j] - (1 + odds) * slopes[i] * slopes[j])
            for (i, j), value in next(terms).items()
        }

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        *own, log_odds = eta
        zero, last = y == self._zero, len(own)
        terms = self._expand_positive(self._positive(y), own)
        yield np.where(zero, log_odds, next(terms)) - softplus(log_odds)
        share = special.expit(log_odds)
        yield [*(np.where(zero, 0, score) for score in next(terms)), zero - share]
        curvature = {key: np.where(zero, 0, value) for key, value in next(terms).items()}
        apart = dict.fromkeys(((i, last) for i in range(last)), 0.0)
        yield curvature | apart | {(last, last): share * special.expit(-log_odds)}

    def outside(self, y: Array) -> Array:
        # A truncated count has no likelihood between 0 and 1.
        return (y < self.support[0]) | ((y > 0) & (y < 1) & (self.kind == "discrete"))

    def constant(self, y: Array) -> Values:
        return np.where(y != self._zero, self.family.constant(self._positive(y)), 0)

    def _positive_information(self, y: Array, eta: Eta) -> list[Values]:
        values = self.family.information(y, eta)
        if self.kind != "discrete":
            return values
        log_zero, slopes, _ = self.family.derivatives(_ZERO, eta, 1)
        odds = 1 / np.expm1(-log_zero - self.family.constant(_ZERO))
        return [
            np.maximum((1 + odds) * (value - odds * slope**2), _LEAST_KEPT * value)
            for value, slope in zip(values, slopes)
        ]

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # Given which rows are zero, so that neither part's fit depends on the other's.
        share = np.where(y != self._zero, 1.0, _NEXT_TO_NONE)
        values = self._positive_information(self._positive(y), eta[:-1])
        return [*(share * v for v in values), special.expit(eta[-1]) * special.expit(-eta[-1])]

    def typical_information(self, eta: Eta) -> Values:
        return self.family.typical_information(eta[:-1])

    def initial_eta(self, y: Array, typical: float) -> Array:
        return self.family.initial_eta(self._positive(y, typical), typical)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[*start, 0.0] for start in self.family.starts(centre, noise)]

    def _around(self, eta: Eta, family: Family, own: Eta) -> tuple[Family, Eta]:
        return self if family is self.family else Hurdle(family), [*own, eta[-1]]

    def noisier(self, eta: Eta, growth: Values) -> Eta:
        return [*self.family.noisier(eta[:-1], growth), eta[-1]]

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        return self._around(eta, *self.family.widened(eta[:-1], variance))

    def count_size(self, eta: Eta, trials: Values) -> Values:
        return self.family.count_size(eta[:-1], trials)

    def counted_share(self, eta: Eta) -> Values:
        return special.expit(-eta[-1])

    def overdispersed(self, eta: Eta, dispersion: Values) -> tuple[Family, Eta]:
        return self._around(eta, *self.family.overdispersed(eta[:-1], dispersion))

    def _log_factor(self, eta: Eta) -> Values:
        """Return the log of what multiplies the base's density at a positive value."""
        return -softplus(eta[-1]) - self._log_kept(eta)

    def mean(self, eta: Eta) -> Values:
        return np.exp(self._log_factor(eta)) * self.family.mean(eta[:-1])

    def prediction(self, eta: Eta) -> Values:
        return np.exp(self._log_factor(eta)) * self.family.prediction(eta[:-1])

    def variance(self, eta: Eta) -> Values | None:
        if (within := self.family.variance(eta[:-1])) is None:
            return None
        factor = np.exp(self._log_factor(eta))
        return factor * (within + (1 - factor) * self.family.mean(eta[:-1]) ** 2)

    def quantile(self, q: Values, eta: Eta) -> Values | None:
        if self.kind == "discrete":
            return None
        kept = special.expit(-eta[-1])
        level = 1 - (1 - q) / kept
        if (values := self.family.quantile(np.clip(level, 0, 1), eta[:-1])) is None:
            return None
        values = np.where(level > 0, np.maximum(values, 0), 0.0)
        if self.location:
            lower: Any = self.family.quantile(np.minimum(q / kept, 1), eta[:-1])
            values = values + np.minimum(lower, 0)
        return values

    def crps(self, y: Array, eta: Eta) -> Values | None:
        at_y, at_zero = (self.family.crps(values, eta[:-1]) for values in (y, 0 * y))
        if at_y is None:
            return None
        factor = np.exp(self._log_factor(eta))
        return (1 - factor) * np.abs(y) + factor * (at_y - (1 - factor) * at_zero)

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        if self.location:
            part = self.family.tail(y, eta[:-1], upper, log=True) + self._log_factor(eta)
            mass = np.where((y < self._zero) == upper, -softplus(-eta[-1]), -np.inf)
            return np.minimum(np.logaddexp(part, mass), 0)
        above = self.family.tail(y, eta[:-1], upper=True, log=True) + self._log_factor(eta)
        above = np.where(y == 0, -softplus(eta[-1]), np.minimum(above, 0))
        return above if upper else log1mexp(above)
