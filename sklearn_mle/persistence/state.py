"""An estimator's attributes as stored: its model becomes nested dicts, each tagged with its kind.

Families and users' functions are public objects, and are pickled as they are. A change to the
fields of any kind needs a default for each new field, or a new format with its migration.
"""

from dataclasses import fields
from typing import Any

from ..boosting.inputs import TreeInputs
from ..boosting.model import Boosted, Learner, Noise
from ..boosting.nodes import Nodes
from ..boosting.trees import Trees
from ..curves.posterior import CurvePosterior
from ..curves.predictor import CurvePredictor
from ..data.response import Response
from ..data.schema import Schema
from ..data.training import Training
from ..distributions.recalibrated import Calibration
from ..families.relinked import Relinked
from ..networks.architecture import Architecture, Encoding, Skip
from ..networks.model import LinearFallback, NetworkModel
from ..posterior.background import Background
from ..posterior.ceiling import Ceiling
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Covariance, Draws, LargeFactor
from ..posterior.memory import Memory, Outline, Quadratic
from ..posterior.overdispersion import Overdispersion
from ..terms.calendar import Calendar
from ..terms.columns import Columns, Offset
from ..terms.components import Component
from ..terms.drift import Drift
from ..terms.dynamics import Dynamics
from ..terms.expander import Expander
from ..terms.functions import Curves, Levels, Missing, Number, Product
from ..terms.knots import Knots
from ..terms.paths import Path, Wander
from ..terms.piece import Piece
from ..terms.predictor import LinearPredictor
from ..terms.priors import Prior
from . import format1, format2
from .matrices import is_large_matrix, pack, unpack

FORMAT = 3

KINDS: dict[str, Any] = {
    "architecture": Architecture,
    "background": Background,
    "boosted": Boosted,
    "boosted_inputs": TreeInputs,
    "boosted_learner": Learner,
    "boosted_noise": Noise,
    "boosted_trees": Trees,
    "forest": Nodes,
    "calibration": Calibration,
    "calendar": Calendar,
    "ceiling": Ceiling,
    "columns": Columns,
    "component": Component,
    "covariance": Covariance,
    "curves": Curves,
    "draws": Draws,
    "drift": Drift,
    "dynamics": Dynamics,
    "expander": Expander,
    "missing": Missing,
    "large_factor": LargeFactor,
    "knots": Knots,
    "levels": Levels,
    "matrix": unpack,
    "memory": Memory,
    "number": Number,
    "quadratic": Quadratic,
    "path": Path,
    "piece": Piece,
    "prior": Prior,
    "product": Product,
    "schema": Schema,
    "curve_posterior": CurvePosterior,
    "curve_predictor": CurvePredictor,
    "encoding": Encoding,
    "linear_fallback": LinearFallback,
    "linear_predictor": LinearPredictor,
    "network": NetworkModel,
    "offset": Offset,
    "outline": Outline,
    "overdispersion": Overdispersion,
    "posterior": Posterior,
    "relinked": Relinked,
    "response": Response,
    "skip": Skip,
    "training": Training,
    "wander": Wander,
}
_NAMES = {kind: name for name, kind in KINDS.items()}
#: The attributes that hold those kinds: the model, and a stream's first rows.
_ENCODED = ("model_", "_rows_")


def _encode(value: Any, seen: dict[bytes, bytes]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_encode(each, seen) for each in value)
    if is_large_matrix(value):
        return {"kind": "matrix", **pack(value, seen)}
    if isinstance(value, Relinked):
        links = dict(zip(value.parameters, value.links))
        return {"kind": "relinked", "family": value.family, "links": links}
    if type(value) in _NAMES:
        parts = {f.name: _encode(getattr(value, f.name), seen) for f in fields(value)}
        return {"kind": _NAMES[type(value)], **parts}
    return value


def _decode(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_decode, value))
    if isinstance(value, dict) and value.get("kind") in KINDS:
        parts = {name: _decode(part) for name, part in value.items() if name != "kind"}
        return KINDS[value["kind"]](**parts)
    return value


def store(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the state to be pickled."""
    encoded = {name: _encode(attributes[name], {}) for name in _ENCODED if name in attributes}
    return attributes | encoded | {"_format": FORMAT}


def restore(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes for a state of this format or an earlier one."""
    state = dict(state)
    version = state.pop("_format", 1)
    if version > FORMAT:
        raise ValueError(
            f"This estimator was stored in format {version} by a later sklearn_mle, and this one "
            f"reads up to format {FORMAT}. Upgrade sklearn_mle."
        )
    if "model_" in state:
        if version < 2:
            state["model_"] = format1.migrate(state["model_"])
        if version < 3:
            state = format2.migrate(state)
        state |= {name: _decode(state[name]) for name in _ENCODED if name in state}
        if (root := state.pop("_root", None)) is not None:  # format 1's had no centre, and no y
            training, state["_n_rows_"] = state["model_"].training, len(root)
            state["_scatter_"] = None, root / (training.total * training.weight_unit) ** 0.5
        state.setdefault("outcome_", state["model_"].outcome)
    return state
