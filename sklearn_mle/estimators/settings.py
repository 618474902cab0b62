"""Checks of constructor arguments, made at ``fit``."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._typing import Limits
from ..data.response import KNOWN, Response
from ..families import Family
from ..families.names import read_family, with_own_names
from ..families.observed import OPEN
from ..families.relinked import Relinked
from ..fitting.method import METHODS


def _number(value: Any, least: float, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value < np.inf  # type: ignore[operator]


def _among(value: Any, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


_FLAG = "True or False", lambda v: isinstance(v, bool | np.bool_)
_SMOOTHING = "'auto' or a number >= 0", lambda v: _among(v, "auto") or _number(v, 0)
_COLUMN = (
    "None, or the name or position of one column of X",
    lambda v: v is None or isinstance(v, str) or _number(v, -np.inf, Integral),
)
_RULES = {
    "fit_intercept": _FLAG,
    "positive": _FLAG,
    "copy_X": _FLAG,
    "alpha": _SMOOTHING,
    "forgetting": ("a number from 0 to below 1", lambda v: _number(v, 0) and v < 1),
    "l1_ratio": ("a number from 0 to 1", lambda v: _number(v, 0) and v <= 1),
    "scale_alpha": _SMOOTHING,
    "method": ("'marginal', 'reml' or 'ml'", lambda v: _among(v, *METHODS)),
    "terms": ("'linear' or 'auto'", lambda v: _among(v, "linear", "auto")),
    "ordered": (
        "'auto', True, False, or a list of distinct classes from the lowest",
        lambda v: (
            _among(v, "auto") or _FLAG[1](v) or (np.ndim(v) == 1 and len(set(v)) == len(v) > 1)
        ),
    ),
    "link": ("'logit', 'probit' or 'cloglog'", lambda v: _among(v, "logit", "probit", "cloglog")),
    "optimizer": ("'local' or 'global'", lambda v: _among(v, "local", "global")),
    "weighting": (
        "'auto', 'frequency' or 'relative'",
        lambda v: _among(v, "auto", "frequency", "relative"),
    ),
    "tol": ("None or a number >= 0", lambda v: v is None or _number(v, 0)),
    "max_iter": ("None or an integer >= 1", lambda v: v is None or _number(v, 1, Integral)),
    "cv": (
        "an integer >= 2, a splitter or a list of splits",
        lambda v: (
            _number(v, 2, Integral)
            or hasattr(v, "get_n_splits")
            or (np.iterable(v) and not isinstance(v, str))
        ),
    ),
    "n_networks": ("an integer >= 1", lambda v: _number(v, 1, Integral)),
    "n_jobs": (
        "None or a non-zero integer",
        lambda v: v is None or (isinstance(v, Integral) and v),
    ),
    "extrapolation_limit": ("None or a number >= 1", lambda v: v is None or _number(v, 1)),
    "hidden_layer_sizes": (
        "a tuple of positive integers, such as (64, 64)",
        lambda v: all(_number(size, 1, Integral) for size in (v if np.iterable(v) else [v])),
    ),
    **dict.fromkeys(("offset", "exposure", *KNOWN), _COLUMN),
    "model": ("a function of X and its parameters", callable),
}


def _unhonoured(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Yield each argument that this kind of model has no use for, its default, and the reason."""
    if np.size(settings.get("hidden_layer_sizes", ())):
        yield "method", "marginal", "networks are judged on held-out rows, and not by a method"
        yield "l1_ratio", 0, "networks have no lasso"
        yield "monotonic_cst", None, "networks cannot be kept monotone"
        yield "forgetting", 0, "networks have no partial_fit"
    if settings.get("terms") == "auto":
        # scikit-learn's estimator checks set any regressor's alpha, so that is let through.
        yield "l1_ratio", 0, "terms='auto' chooses each term's penalty, and has no lasso"
        yield "scale_alpha", "auto", "terms='auto' chooses each term's penalty"
        yield "forgetting", 0, "terms='auto' has no partial_fit"
    if settings.get("l1_ratio"):
        yield "forgetting", 0, "the lasso has no partial_fit"
        yield "monotonic_cst", None, "the lasso cannot be kept monotone"
    if settings.get("monotonic_cst") is not None:
        yield "forgetting", 0, "a model with monotonic_cst has no partial_fit"
    if _among(settings.get("family"), "auto"):
        yield "forgetting", 0, "family='auto' has no partial_fit"


def check_settings(estimator: Any) -> None:
    """Refuse any simple argument that has no meaning, or that the model would ignore."""
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name][1](value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {_RULES[name][0]}. "
                f"Got {value!r} instead."
            )
    for name, default, reason in _unhonoured(vars(estimator)):
        value = getattr(estimator, name, default)
        if value is not default and (default is None or value != default):
            raise ValueError(
                f"{name}={value!r} would have no effect, since {reason}. Leave it at {default!r}."
            )


def by_parameter(given: Any, family: Family, argument: str, name: str = "") -> Mapping[str, Any]:
    """Check a dict that is keyed by the family's parameters."""
    given = {} if given is None else with_own_names(given, family)
    if not isinstance(given, Mapping) or not set(given) <= set(family.parameters):
        raise ValueError(
            f"{argument} must be a dict keyed by the parameters of the {name or family.name} "
            f"family, {list(family.parameters)}. Got {given!r}."
        )
    return given


def read_limits(limits: Any, argument: str) -> Limits:
    """Return ``(low, high)``, infinite where the user gave None."""
    if limits is None:
        return OPEN
    if not isinstance(limits, str) and np.shape(limits) == (2,):
        low, high = (end if given is None else given for given, end in zip(limits, OPEN))
        if isinstance(low, Real) and isinstance(high, Real) and low < high:
            return float(low), float(high)
    raise ValueError(
        f"{argument} must be (low, high), with low below high and None for an open side. "
        f"Got {limits!r}."
    )


def read_response(
    family: Any, links: Any, censoring: Any, truncation: Any, **known: Any
) -> Response:
    """Combine the arguments that describe y. Its known columns are still as the user named them."""
    family = read_family(family)
    if known.get("trials") is not None:
        family = family.out_of_trials()
    elif family.has_trials and family.support[1] == np.inf:
        raise ValueError(
            f"The {family.name} family needs each row's number of trials. Name their column with "
            "trials=, or if all rows have the same, pass a family such as BetaBinomial(trials=10)."
        )
    links = by_parameter(links, family, "links")
    own = dict(zip(family.parameters, family.links))
    if changed := {name: link for name, link in links.items() if link != own[name]}:
        family = Relinked(family, changed)
    if not _among(censoring, "interval", "right"):
        censoring = read_limits(censoring, "censoring, unless it is 'interval' or 'right',")
    response = Response(family, censoring, read_limits(truncation, "truncation"), **known)
    if response.precision is not None and not response.takes_precision:
        raise ValueError(
            f"precision divides a dispersion or a variance on its own link, and this {family.name} "
            "family has none. Counts take exposure or trials instead."
        )
    return response
