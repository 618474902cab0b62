"""Link functions: a parameter is ``link.invert(eta)``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Limits, Values
from .special import HALF_LOG_2PI, softplus
from .tails import log1mexp

#: A function's value with its first and second derivatives.
Expansion = tuple[Values, Values, Values]
#: Below the first, a hazard equals its probability. Above the second, its square nears overflow.
_LEAST_LOG_HAZARD, _MOST_LOG_HAZARD = -40, 300


class Link(NamedTuple):
    """A link, its inverse, and that inverse's two derivatives, given ``eta`` and the parameter."""

    apply: Callable[[Values], Values]
    invert: Callable[[Values], Values]
    slopes: Callable[[Values, Values], tuple[Values, Values]]
    domain: Limits = (-np.inf, np.inf)
    #: The log odds and two derivatives, for links that would lose them by way of the probability.
    log_odds: Callable[[Values], Expansion] | None = None


def _probit_log_odds(eta: Values) -> Expansion:
    log_density = -0.5 * eta * eta - HALF_LOG_2PI
    log_yes, log_no = special.log_ndtr(eta), special.log_ndtr(-eta)
    yes, no = np.exp(log_density - log_yes), np.exp(log_density - log_no)
    return log_yes - log_no, yes + no, no * (no - eta) - yes * (yes + eta)


def _cloglog_log_odds(eta: Values) -> Expansion:
    hazard = np.exp(np.minimum(eta, _MOST_LOG_HAZARD))
    slope = 1 / special.exprel(-hazard)
    log_yes = np.where(eta < _LEAST_LOG_HAZARD, eta, log1mexp(-hazard))
    return log_yes + hazard, slope, slope * (1 - slope * np.exp(-hazard))


def _scaled(slope: Values, ratio: Values) -> tuple[Values, Values]:
    return slope, slope * ratio


_POSITIVE, _UNIT = (0.0, np.inf), (0.0, 1.0)
LINKS = {
    "identity": Link(lambda x: x, lambda eta: eta, lambda eta, x: (1.0, 0.0)),
    "log": Link(np.log, np.exp, lambda eta, x: (x, x), _POSITIVE),
    "softplus": Link(
        lambda x: x + log1mexp(-x),
        softplus,
        lambda eta, x: _scaled(special.expit(eta), special.expit(-eta)),
        _POSITIVE,
    ),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta, x: _scaled(-x * x, -2 * x)),
    "sqrt": Link(np.sqrt, np.square, lambda eta, x: (2 * eta, 2.0), _POSITIVE),
    "logit": Link(
        special.logit, special.expit, lambda eta, x: _scaled(x * (1 - x), 1 - 2 * x), _UNIT
    ),
    "probit": Link(
        special.ndtri,
        special.ndtr,
        lambda eta, x: _scaled(np.exp(-0.5 * eta * eta - HALF_LOG_2PI), -eta),
        _UNIT,
        _probit_log_odds,
    ),
    "cloglog": Link(
        lambda x: np.log(-np.log1p(-x)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta, x: _scaled(np.exp(eta - np.exp(eta)), -np.expm1(eta)),
        _UNIT,
        _cloglog_log_odds,
    ),
}
#: The links that users may choose.
CHOICES = tuple(LINKS)
#: A fitted Tweedie power stays between these, short of where its series fails.
_LEAST_POWER, _POWER_SPAN = 1.01, 0.98
LINKS["power_logit"] = Link(
    lambda x: special.logit((x - _LEAST_POWER) / _POWER_SPAN),
    lambda eta: _LEAST_POWER + _POWER_SPAN * special.expit(eta),
    lambda eta, x: _scaled(
        _POWER_SPAN * special.expit(eta) * special.expit(-eta), np.tanh(-eta / 2)
    ),
    (_LEAST_POWER, _LEAST_POWER + _POWER_SPAN),
)
#: The ordinal family's location is that of an unseen variable, so it is its own link.
_CUMULATIVE = ("cumulative_logit", "cumulative_probit")
LINKS |= dict.fromkeys(_CUMULATIVE, LINKS["identity"])
#: The links on whose scale a step of one means the same whatever the units of y.
UNITLESS = ("log", "logit", "probit", "cloglog", "power_logit", *_CUMULATIVE)


def check_link(name: object, parameter: str) -> None:
    """Refuse a link that does not exist."""
    if not isinstance(name, str) or name not in CHOICES:
        raise ValueError(f"Unknown link {name!r} for {parameter!r}. Choose from {list(CHOICES)}.")


def convert(eta: Values, source: str, target: str) -> Expansion:
    """Move a parameter from one link's scale to another's, with two derivatives."""
    if source == target:
        return eta, 1.0, 0.0
    old, new = LINKS[source], LINKS[target]
    if target == "logit" and old.log_odds:
        return old.log_odds(eta)
    value = old.invert(eta)
    moved = new.apply(value)
    old_slope, old_second = old.slopes(eta, value)
    new_slope, new_second = new.slopes(moved, value)
    slope = old_slope / new_slope
    return moved, slope, (old_second - new_second * slope * slope) / new_slope


def guess_on_link(value: Values, name: str, typical: float) -> Values:
    """Apply a link to noisy values, first drawing them well inside its domain."""
    link = LINKS[name]
    if link.domain == _UNIT:
        value = (np.clip(value, 0, 1) + 0.5) / 2
    elif name != "identity":
        value = (np.maximum(value, 0) + typical) / 2
    return link.apply(value)


def from_link(guess: Values, source: str, target: str, typical: float) -> Values:
    """Move noisy values from one link's scale to another's."""
    if source == target:
        return guess
    return guess_on_link(LINKS[source].invert(guess), target, typical)
