"""Checks of constructor arguments, made at ``fit``."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._typing import Limits
from ..families import FAMILIES, Family
from ..families.observed import OPEN
from ..families.relinked import Relinked
from ..posterior.model import Response


def _number(value: Any, least: float, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value < np.inf  # type: ignore[operator]


def _among(value: Any, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


_FLAG = "True or False", lambda v: isinstance(v, bool | np.bool_)
_STRENGTH = "'auto' or a number >= 0", lambda v: _among(v, "auto") or _number(v, 0)
_RULES = {
    "fit_intercept": _FLAG,
    "positive": _FLAG,
    "copy_X": _FLAG,
    "alpha": _STRENGTH,
    "scale_alpha": _STRENGTH,
    "method": ("'marginal' or 'ml'", lambda v: _among(v, "marginal", "ml")),
    "terms": ("'linear' or 'auto'", lambda v: _among(v, "linear", "auto")),
    "optimizer": ("'local' or 'global'", lambda v: _among(v, "local", "global")),
    "weighting": (
        "'auto', 'frequency' or 'relative'",
        lambda v: _among(v, "auto", "frequency", "relative"),
    ),
    "tol": ("None or a number >= 0", lambda v: v is None or _number(v, 0)),
    "max_iter": ("None or an integer >= 1", lambda v: v is None or _number(v, 1, Integral)),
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
    "model": ("a function of X and its parameters", callable),
}


def check_settings(estimator: Any) -> None:
    """Refuse any simple argument that has no meaning."""
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name][1](value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {_RULES[name][0]}. "
                f"Got {value!r} instead."
            )


def read_family(family: Any) -> Family:
    """Return the family that a name or an instance stands for."""
    if isinstance(family, Family):
        return family
    if not _among(family, *FAMILIES):
        raise ValueError(
            f"family must be a Family instance or one of {list(FAMILIES)}, got {family!r}."
        )
    return FAMILIES[family]()


def by_parameter(given: Any, family: Family, argument: str) -> Mapping[str, Any]:
    """Check a dict that is keyed by the family's parameters."""
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not set(given) <= set(family.parameters):
        raise ValueError(
            f"{argument} must be a dict keyed by the parameters of the {family.name} family, "
            f"{list(family.parameters)}. Got {given!r}."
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


def read_response(family: Any, links: Any, censoring: Any, truncation: Any) -> Response:
    """Combine the arguments that describe y."""
    family = read_family(family)
    links = by_parameter(links, family, "links")
    if any(links.get(name, own) != own for name, own in zip(family.parameters, family.links)):
        family = Relinked(family, dict(links))
    if not _among(censoring, "interval"):
        censoring = read_limits(censoring, "censoring, unless it is 'interval',")
    return Response(family, censoring, read_limits(truncation, "truncation"))
