"""The arguments of a model of ordered levels."""

from collections.abc import Mapping
from typing import Any

from ..data.response import KNOWN, Response
from ..families import Ordinal
from .fixed import fixed_value


def is_ordinal(family: Any) -> bool:
    """Return whether a ``family`` argument asks for the ordinal family."""
    return isinstance(family, Ordinal) or (isinstance(family, str) and family == Ordinal.name)


def ordinal_response(arguments: Mapping[str, Any], features: Mapping[str, Any]) -> Response:
    """Return the response that an estimator's arguments describe. It has no levels as yet."""
    for name in ("censoring", "truncation", "exposure", *KNOWN):
        if arguments[name] is not None:
            raise ValueError(f"The ordinal family takes no {name}. Leave it at None.")
    if not arguments["fit_intercept"]:
        raise ValueError("The ordinal family's thresholds are intercepts. Use fit_intercept=True.")
    if any(fixed_value(given) is not None for given in features.values()):
        raise ValueError("The ordinal family takes no Fixed. Without features, its scale is 1.")
    links = {} if arguments["links"] is None else arguments["links"]
    if not (isinstance(links, Mapping) and set(links) <= {"loc"}):
        raise ValueError(f"The ordinal family's links may only be given for 'loc', got {links!r}.")
    given = Ordinal() if isinstance(arguments["family"], str) else arguments["family"]
    # The family of an earlier fit gives only its link, since this y may have other levels.
    family = Ordinal(links.get("loc", given.link)).with_labels(() if given.levels else given.labels)
    scale = features.get("scale", [])
    has_scale = not (isinstance(scale, list | tuple) and not scale)
    return Response(family.with_scale() if has_scale else family)
