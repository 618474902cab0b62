"""The migration from format 1, in which sklearn_mle 0.1.0 pickled its own classes.

Pickle imports those classes before any ``__setstate__`` runs. So this module answers for their
import paths with inert records, which hold the old fields until `migrate` reads them.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from ..distributions.piecewise import Piecewise
from ..families.relinked import Relinked


class _Record:
    """The fields of an object of format 1."""

    #: Its kind in format 2.
    kind: str


def _record(kind: str) -> type:
    return type(kind, (_Record,), {"kind": kind})


_MODULES: dict[str, dict[str, type]] = {
    "distributions.patched": {"Patched": Piecewise},
    "models.base": {"Response": _record("response")},
    "models.coefficients": {"CoefficientModel": _record("posterior")},
    "models.curve": {"CurveModel": _record("curve_posterior")},
    "models.network": {
        "NetworkModel": _record("network"),
        "LinearFallback": _record("linear_fallback"),
    },
    "objective.survey": {"Survey": _record("training")},
    "predictors.curve": {"CurvePredictor": _record("curve_predictor")},
    "predictors.linear": {
        "LinearPredictor": _record("linear_predictor"),
        "Offset": _record("offset"),
    },
    "predictors.network": {
        "Architecture": _record("architecture"),
        "Encoding": _record("encoding"),
    },
}
for _path, _classes in _MODULES.items():
    _module = ModuleType(f"sklearn_mle.{_path}")
    vars(_module).update(_classes)
    sys.modules[_module.__name__] = _module


def migrate(value: Any) -> Any:
    """Return a model of format 1, or any part of one, in format 2."""
    if type(value) in (list, tuple):
        return type(value)(map(migrate, value))
    if isinstance(value, Relinked):
        links = dict(zip(value.parameters, value.links))
        return {"kind": "relinked", "family": value.family, "links": links}
    if not isinstance(value, _Record):
        return value
    parts = {name: migrate(part) for name, part in vars(value).items()}
    if "survey" in parts:  # any kind of model
        parts["training"], parts["outcome"] = parts.pop("survey"), _outcome(parts)
    if "predictor" in parts:  # it held the posterior's mode and root
        predictor = parts["predictor"]
        parts["mode"], root = predictor.pop("base"), predictor.pop("transform")
        parts["root"] = root if isinstance(root, np.ndarray) else None
    if value.kind == "architecture":
        parts["skips"] = list(map(_skip, parts["skips"]))
    if value.kind == "linear_predictor":
        terms = (
            {"kind": "columns", "parameter": i, "columns": used, "origin": parts["origin"][used]}
            for i, used in enumerate(parts["columns"])
        )
        posterior = {"base": parts["base"], "transform": parts["transform"]}
        parts = {"terms": (*terms, *parts["offsets"]), **posterior}
    return {"kind": value.kind, **parts}


def _skip(predictor: dict[str, Any]) -> dict[str, Any]:
    del predictor["transform"]
    return {"kind": "skip", "coefficients": predictor.pop("base"), "predictor": predictor}


def _outcome(model: dict[str, Any]) -> str:
    """Recover what the fit found from the notes, which were its only record."""
    notes = " ".join(model["notes"])
    if model["converged"]:
        return "boundary" if "at its boundary" in notes else "maximum"
    if "has no finite maximum" in notes:
        return "unbounded"
    return "collapse" if "has no maximum" in notes else "stopped"
