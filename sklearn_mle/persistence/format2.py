"""The migration from format 2, whose schemas listed their levels and knew no time zones."""

from typing import Any

from ..data.frames import as_label


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a fitted estimator of format 2 in format 3."""
    return state | {"model_": _migrated(state["model_"], state["n_features_in_"])}


def _migrated(value: Any, n_columns: int) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_migrated(part, n_columns) for part in value)
    if not (isinstance(value, dict) and isinstance(value.get("kind"), str)):
        return value
    parts = {name: _migrated(part, n_columns) for name, part in value.items()}
    if parts["kind"] == "formula":
        parts["schema"] = _schema(parts["schema"], n_columns)
    return parts


def _schema(schema: dict[str, Any] | None, n_columns: int) -> dict[str, Any]:
    """Give each level its code. A frame of numbers had no schema."""
    schema = schema or {"kinds": ("number",) * n_columns, "levels": ((),) * n_columns}
    codes = tuple(
        {as_label(level): code for code, level in enumerate(own)} for own in schema["levels"]
    )
    return {"kind": "schema", "kinds": schema["kinds"], "levels": codes, "zones": ("",) * n_columns}
