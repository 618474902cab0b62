"""The migration from format 2.

Its schemas listed their levels and knew no time zones, and its posteriors held the fields of their
covariance themselves.
"""

from typing import Any

import numpy as np

from .._typing import Array
from ..data.frames import as_label
from ..data.inputs import Table, read_X
from ..data.schema import Schema

#: The fields and kinds that format 3 names otherwise.
_RENAMED = {
    "dormant": "unidentified",
    "fences": "winsor_limits",
    "formula": "expander",
    "gap": "missing",
    "gaps": "may_be_missing",
    "has_gaps": "has_missing",
    "strength": "multiplier",
}
#: After one more span of time, a curve had wandered by this multiple of its variance.
_DRIFT = 6.0


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a fitted estimator of format 2 in format 3."""
    count = state["n_features_in_"]
    rows = {"_rows_": _coded_rows(state["_rows_"], count)} if "_rows_" in state else {}
    return state | rows | {"model_": _migrated(state["model_"], count)}


def _coded_rows(rows: tuple[Any, Array, Array], n_columns: int) -> tuple[Any, ...]:
    """Code the first rows of a stream, which were kept as the user gave them."""
    X, y, weight = rows
    schema, coded = Schema.read(X)
    table = read_X(coded) if n_columns else Table(np.zeros((len(y), 0)))
    batches = ((table.values, y, weight),)
    return schema or Schema.of_numbers(n_columns), batches, table.epsilon, len(y)


def _migrated(value: Any, n_columns: int) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_migrated(part, n_columns) for part in value)
    if not (isinstance(value, dict) and isinstance(value.get("kind"), str)):
        return value
    parts = {
        str(_RENAMED.get(name, name)): _migrated(part, n_columns) for name, part in value.items()
    }
    parts["kind"] = _RENAMED.get(parts["kind"], parts["kind"])
    if parts["kind"] == "expander":
        parts["schema"] = _schema(parts["schema"], n_columns)
        pieces = parts["pieces"]
        parts["processes"] = tuple(_drift(pieces, *each) for each in parts.pop("drifts", ()))
        for piece in pieces:
            piece.pop("span", None)
            piece.pop("time_column", None)
        parts["priors"] = tuple(
            tuple(_prior(name, pieces[place]) for name, place in zip(names, places))
            for names, places in zip(parts["priors"], parts["members"])
        )
    if parts["kind"] == "piece":
        parts["prior"] = _prior(parts["prior"], parts)
    if parts["kind"] in ("posterior", "curve_posterior"):
        parts["covariance"] = _covariance(parts)
    return parts


def _drift(pieces: Any, parameter: int, place: int, variance: float) -> dict[str, Any]:
    """Return the walk of a curve in time, or of a pair with one, given the curve's variance."""
    piece = pieces[place]
    functions, span = piece["functions"], piece["span"]
    sides = [functions[side] for side in ("left", "right") if side in functions]
    return {
        "kind": "drift",
        "parameters": (parameter,),
        "column": functions.get("column", piece.get("time_column")),
        "span": span,
        "rate": _DRIFT * variance / (span[1] - span[0]),
        "by": next((side["column"] for side in sides if side["kind"] == "levels"), None),
    }


def _covariance(posterior: dict[str, Any]) -> dict[str, Any]:
    """Take the fields of the covariance out of a posterior."""
    names = "root", "sparse_root", "undetermined", "draws", "unshrinking", "withheld"
    parts = {name: part for name in names if (part := posterior.pop(name, None)) is not None}
    parts.setdefault("root", np.empty((len(posterior["mode"]), 0)))  # wide data had none
    if equations := posterior.pop("equations", None):
        parts["blend"], parts["curvature_root"] = tuple(equations[:-1]), equations[-1][1]
    kind = "large_factor" if "sparse_root" in parts else "draws" if "draws" in parts else None
    return {"kind": kind or "covariance", **parts}


def _prior(name: str, piece: dict[str, Any]) -> dict[str, Any]:
    """Decode a prior, which was a role or the name of a ridge."""
    if name in ("plain", "input", "identity", "free", "effects"):
        return {"kind": "prior", "role": name}
    if name.startswith("effects of "):
        role = "effects"
    else:
        role = "levels" if piece["random_unit"] else "smooth"
    return {"kind": "prior", "role": role, "name": name}


def _schema(schema: dict[str, Any] | None, n_columns: int) -> dict[str, Any]:
    """Give each level its code. A frame of numbers had no schema."""
    schema = schema or {"kinds": ("number",) * n_columns, "levels": ((),) * n_columns}
    codes = tuple(
        {as_label(level): code for code, level in enumerate(own)} for own in schema["levels"]
    )
    return {"kind": "schema", "kinds": schema["kinds"], "levels": codes, "zones": ("",) * n_columns}
