"""Parameters that `Fixed` holds: read them before a fit, and mark them as known after it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.response import Response
from ..families import Family
from ..families.links import LINKS
from ..networks.model import LinearFallback
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..terms.specifications import Fixed


def fixed_value(selection: Any) -> float | None:
    """Return the value at which one parameter's features hold it, if they do."""
    items = selection if isinstance(selection, list | tuple) else [selection]
    if not any(isinstance(item, Fixed) for item in items):
        return None
    if len(items) > 1:
        raise ValueError(
            f"Fixed holds a whole parameter, so it takes no other columns or terms. Got "
            f"{selection!r}. To hold one column's slope, multiply the column by it and use offset."
        )
    return float(items[0].value)


def _on_link(family: Family, index: int, value: float) -> float:
    """Return a value on its parameter's link, if the family's own link allows it too."""
    links = LINKS[family.links[index]], LINKS[family.plain.links[index]]
    with np.errstate(all="ignore"):
        eta = [link.apply(np.float64(value)) for link in links]
    if not np.isfinite(eta).all():
        low, high = max(link.domain[0] for link in links), min(link.domain[1] for link in links)
        raise ValueError(
            f"Fixed({value:g}) is not a valid {family.parameters[index]!r} of the {family.name} "
            f"family. Give it in its own units, strictly between {low:g} and {high:g}, and not on "
            f"its {family.links[index]} link."
        )
    return float(eta[0])


def with_fixed(response: Response, features: Mapping[str, Any], has_intercept: bool) -> Response:
    """Return the response with those parameters held whose features are `Fixed`."""
    family = response.family
    fixed = {
        index: _on_link(family, index, value)
        for index, name in enumerate(family.parameters)
        if (value := fixed_value(features.get(name))) is not None
    }
    if 0 in fixed and not has_intercept:
        raise ValueError(
            f"Fixed gives {family.parameters[0]!r} its value as an intercept, so it needs "
            "fit_intercept=True."
        )
    return replace(response, fixed=tuple(fixed.items()))


def as_known(model: Model) -> Model:
    """Return a fitted model whose held parameters have no uncertainty, and count in no df."""
    fixed, family = dict(model.response.fixed), model.response.family
    if not fixed:
        return model
    notes = [
        f"{family.parameters[i]} is fixed at {LINKS[family.links[i]].invert(eta):.6g}."
        for i, eta in fixed.items()
    ]
    model = replace(model, notes=(*notes, *model.notes))
    if isinstance(model, LinearFallback):
        return replace(model, linear=as_known(model.linear))
    if not isinstance(model, Posterior):
        return model
    places = [model.predictor.parts[index].start for index in fixed]
    mode, status = model.mode.copy(), model.status.copy()
    mode[places], status[places] = list(fixed.values()), "absent"
    return replace(
        model,
        mode=mode,
        status=status,
        effective_df=max(model.effective_df - len(places), 0),
        covariance=model.covariance.given(places),
    )
