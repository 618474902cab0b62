"""Between y and the location's own link, on which all the learners are added up."""

import numpy as np

from .._typing import Array, Eta, Matrix
from ..data.response import Response
from ..families import Family
from ..families.differences import moved
from ..families.links import LINKS
from ..posterior.model import Model

#: A prediction goes no closer to an end of the support than this share of the readable model's.
_NEAREST = 0.02
#: The difference step, as a share of the location's natural unit.
_STEP = 1e-4


def plain_eta(model: Model, eta: Eta, n_rows: int) -> list[Array]:
    """Return a model's parameters on its family's own links, on which any move is valid."""
    return [values + np.zeros(n_rows) for values in model.response.family.working(eta)[1]]


def linked_eta(model: Model, X: Matrix, n_jobs: int | None = None) -> Array:
    """Return a model's parameters for any number of coded rows, on the links that it was given."""
    return model.map(
        lambda rows: np.array([v + np.zeros(rows.shape[0]) for v in model.eta(rows)]), X, n_jobs
    )


def fitted_eta(model: Model, X: Matrix, n_jobs: int | None = None) -> list[Array]:
    """Return `plain_eta` of some coded rows, at their precisions and followed by their trials."""
    eta = plain_eta(model, list(linked_eta(model, X, n_jobs)), X.shape[0])
    return list(model.response.given(eta, X))


def deviation(family: Family, eta: Eta) -> Array:
    """Return about how far the noise scatters y, on the location's link."""
    return family.typical_information(eta) ** -0.5 + np.zeros(len(eta[0]))


def slope(family: Family, eta: Eta, link: str = "identity") -> Array:
    """Return how a link of the prediction changes with the location."""
    step = _STEP * (deviation(family, eta) if family.location else 1.0)
    low, high = (LINKS[link].apply(family.prediction(moved(eta, {0: s}))) for s in (-step, step))
    return (high - low) / (2 * step)


def move_to(predictions: Array, family: Family, eta: Eta) -> Array:
    """Return the move of the location that would give other predictions of y."""
    own, (low, high) = family.prediction(eta), family.support
    link = {(0.0, np.inf): "log", (0.0, 1.0): "logit"}.get((low, high), "identity")
    if link != "identity":
        predictions = predictions.clip(
            _NEAREST * own, 1 - _NEAREST * (1 - own) if high == 1 else None
        )
    moves = (LINKS[link].apply(predictions) - LINKS[link].apply(own)) / slope(family, eta, link)
    return np.where(np.isfinite(moves), moves, 0)


def is_measured(response: Response) -> bool:
    """Return whether each y is a plain measurement, whose own link is then a working response."""
    return response.family.kind == "continuous" and response.complete


def is_ratio(response: Response) -> bool:
    """Return whether a working residual is y over its mean, less one, as it is for counts."""
    return (
        response.family.plain.links[0] == "log" and response.complete and not is_measured(response)
    )


def on_link(response: Response, step: Array) -> Array:
    """Return the move of the location that takes up a working residual of this size."""
    return np.log1p(step.clip(_NEAREST - 1)) if is_ratio(response) else step
