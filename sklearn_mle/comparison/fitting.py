"""Fit any regressor, and deliver weights and groups to the parts of it that take them."""

from inspect import Parameter, signature
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from ..compose import is_search
from ..data.sample import Sample


def _addresses(model: Any, prefix: str = "") -> dict[str, str]:
    """Return the keywords by which ``fit`` takes weights and groups when routing is off."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return _addresses(last, f"{prefix}{name}__")
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        return _addresses(model.regressor, prefix)
    if is_search(model):
        grouped = get_routing_for_object(model.cv).consumes("split", ["groups"])
        return _addresses(model.estimator, prefix) | {name: prefix + name for name in grouped}
    parameters = signature(model.fit).parameters
    is_open = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    weighted = is_open or "sample_weight" in parameters
    return {"sample_weight": f"{prefix}sample_weight"} if weighted else {}


def takes_weights(model: Any) -> bool:
    """Return whether the innermost regressor can be fitted with weights."""
    return "sample_weight" in _addresses(model)


def fit_copy(model: Any, sample: Sample) -> Any:
    """Return a fitted clone."""
    given = {"sample_weight": sample.weight, "groups": sample.groups}
    given = {name: values for name, values in given.items() if values is not None}
    addresses = _addresses(model) if given else {}
    if given and get_config()["enable_metadata_routing"]:
        names = [*addresses, *get_routing_for_object(model).consumes("fit", given)]
        addresses = {name: name for name in names}
    fitted = clone(model)
    fitted.fit(sample.X, sample.y, **{addresses[n]: given[n] for n in given if n in addresses})
    return fitted
