"""Fit any regressor, and deliver weights and groups to the parts of it that take them."""

from inspect import Parameter, signature
from numbers import Integral
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, RFECV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from ..compose import is_search
from ..data.sample import Sample


def _splits_by_group(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _addresses(model: Any, prefix: str = "") -> dict[str, str]:
    """Return the keywords by which ``fit`` takes weights and groups when routing is off."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return _addresses(last, f"{prefix}{name}__")
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        return _addresses(model.regressor, prefix)
    if is_search(model) or isinstance(model, RFECV):
        inner = _addresses(model.estimator, prefix) if is_search(model) else {}
        return inner | ({"groups": f"{prefix}groups"} if _splits_by_group(model.cv) else {})
    if isinstance(model, RFE):
        return _addresses(model.estimator, prefix)
    if isinstance(model, StackingRegressor | VotingRegressor):
        # They hand the keyword sample_weight to every member, or to none.
        members = [*dict(model.estimators).values(), getattr(model, "final_estimator", None)]
        keywords = {_addresses(m).get("sample_weight") for m in members if m not in (None, "drop")}
        if keywords != {"sample_weight"}:
            return {}
    parameters = signature(model.fit).parameters
    is_open = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    cv = getattr(model, "cv", None)
    takes = {
        "sample_weight": is_open or "sample_weight" in parameters,
        "groups": "groups" in parameters and (isinstance(cv, Integral) or _splits_by_group(cv)),
    }
    return {name: prefix + name for name, is_taken in takes.items() if is_taken}


def _requested(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return what ``fit`` gets when routing is on: all that it takes and has not declined."""
    wanted = {*_addresses(model), *get_routing_for_object(model).consumes("fit", given)}
    router = MetadataRouter(owner="compare_models")
    router.add(model=model, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    try:
        offered = {name: values for name, values in given.items() if name in wanted}
        return router.route_params(caller="fit", params=offered)["model"]["fit"]
    except UnsetMetadataPassedError as error:  # a bare estimator need not ask
        return {**error.routed_params, **error.unrequested_params}


def _arguments(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of ``fit`` that deliver some metadata."""
    if get_config()["enable_metadata_routing"]:
        return _requested(model, given)
    return {address: given[name] for name, address in _addresses(model).items() if name in given}


def takes_weights(model: Any) -> bool:
    """Return whether the model is fitted with weights, as opposed to only tuned with them."""
    if is_search(model):
        return takes_weights(model.estimator)
    return bool(_arguments(model, {"sample_weight": 1.0}))


def fit_copy(model: Any, sample: Sample) -> Any:
    """Return a fitted clone."""
    given = {"sample_weight": sample.weight, "groups": sample.groups}
    given = {name: values for name, values in given.items() if values is not None}
    fitted = clone(model)
    fitted.fit(sample.X, sample.y, **(_arguments(model, given) if given else {}))
    return fitted
