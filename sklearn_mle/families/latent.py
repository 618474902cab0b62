"""The standard distributions of an unseen variable, of which only an interval is recorded."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Values
from .proportions import Binomial
from .special import HALF_LOG_2PI, softplus
from .tails import log1mexp

#: Past this distance, a logistic tail is its exponential to the last digit.
_FAR = 700.0


class Latent(NamedTuple):
    """A distribution that is symmetric about zero."""

    cdf: Callable[[Values], Values]
    log_cdf: Callable[[Values], Values]
    quantile: Callable[[Values], Values]
    #: Given finite ends, yields the log probability between them, its slopes in the lower and the
    #: upper end, and minus its second derivatives: in the lower, in both, and in the upper.
    between: Callable[[Values, Values], Iterator[Any]]
    #: Given a point and a variance, returns the point with the same probability below it as the
    #: first has once a normal error of that variance is added.
    blurred: Callable[[Values, Values], Values]


def _logistic_between(low: Values, high: Values) -> Iterator[Any]:
    # F(high) - F(low) = F(high) F(-low) (1 - exp(low - high)), in which nothing cancels.
    near_low, near_high = np.minimum(low, _FAR), np.maximum(high, -_FAR)
    odds_below, odds_above = (
        np.exp(np.maximum(near_low, -_FAR)),
        np.exp(-np.minimum(near_high, _FAR)),
    )
    not_below, not_above = 1 / (1 + odds_below), 1 / (1 + odds_above)
    narrowness = -np.expm1(low - high)
    yield np.log(not_below * not_above * narrowness) + (near_low - low) + (high - near_high)
    below, above, pull = odds_below * not_below, odds_above * not_above, 1 / narrowness - 1
    yield -below - pull, above + pull
    shared = pull / narrowness
    yield below * not_below + shared, -shared, above * not_above + shared


def _normal_between(low: Values, high: Values) -> Iterator[Any]:
    # The interval is reflected into the lower tail, where probabilities keep their digits.
    far, near = special.log_ndtr([np.minimum(low, -high), np.minimum(high, -low)])
    yield (log_mass := near + log1mexp(far - near))
    at_low, at_high = (np.exp(-0.5 * end * end - HALF_LOG_2PI - log_mass) for end in (low, high))
    yield -at_low, at_high
    yield at_low * (at_low - low), -at_low * at_high, at_high * (at_high + high)


LATENTS = {
    "logit": Latent(
        special.expit,
        lambda x: -softplus(-x),
        special.logit,
        _logistic_between,
        lambda x, variance: Binomial().widened([x], variance)[1][0],
    ),
    "probit": Latent(
        special.ndtr,
        special.log_ndtr,
        special.ndtri,
        _normal_between,
        lambda x, variance: x / np.sqrt(1 + variance),
    ),
}
