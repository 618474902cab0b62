"""Reach a model's coefficients through its wrappers, and meet its training data again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Matrix
from ..boosting.model import Boosted
from ..compose import Unwrapped, unwrap
from ..curves.posterior import CurvePosterior
from ..data.columns import labels
from ..data.rows import block_length, block_slices, take_rows
from ..data.training import AMBIGUOUS_WEIGHTS
from ..families import Binomial, Family, Ordinal
from ..families.names import LOCATION
from ..fitting.likelihood import Likelihood
from ..fitting.problem import Data
from ..linalg.affine import Affine
from ..networks.model import LinearFallback
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..terms.base import Linearised

#: The training rows must give the stored log-likelihood to this much per row, plus the rounding
#: error of y as a share of the noise.
_SLACK, _ROUNDING = 1e-7, 1e-14
#: A normal row's log-likelihood is about minus the log of its noise, less this.
_NORMAL_ENTROPY = 1.5
TRANSFORMED_TARGET = "These figures describe the transformed target."
BOOSTED = (
    "Learners have no terms or coefficients, so a boosted model cannot answer this. Ask it of the "
    "readable model, which is estimator_, or compare the two by compare_models."
)
_SELECTED = (
    "A lasso selected these slopes and dropped {:,}. Errors and tests that ignored that choice "
    "would be far too bold, so there are none. For those, refit its columns on new rows."
)


def find_model(
    estimator: Any, networks: bool = False, dense: bool = True
) -> tuple[Unwrapped, Model]:
    """Return the estimator inside its wrappers, and its model.

    Where networks gave way to a linear model, that one is returned, unless ``networks`` is set.
    A ``dense`` covariance lets every level of an eliminated factor have every test.
    """
    inner = unwrap(estimator)
    if not hasattr(inner.estimator, "_single_model"):
        raise TypeError(f"{type(inner.estimator).__name__} is not an estimator from sklearn_mle.")
    model = inner.estimator._single_model()
    if isinstance(model, LinearFallback) and not networks:
        model = model.alone()
    return inner, model.dense() if dense and isinstance(model, Posterior) else model


class Scale(NamedTuple):
    """What a linear predictor stands for. It prints as, for example, "log mean"."""

    name: str
    link: str
    #: If it is a probability: the class that it is the probability of.
    event: str = ""

    def __str__(self) -> str:
        if self.link == "logit" and self.event:
            return f"log odds of {self.event}"
        if self.link == "logit" and self.name == "mean":
            return "log odds"
        return self.name if self.link == "identity" else f"{self.link} {self.name}"


def predictor_scale(family: Family, index: int) -> Scale:
    """Return the scale of one parameter's linear predictor."""
    name, link = family.parameters[index], family.links[index]
    if isinstance(family, Ordinal) and index == 0:
        towards = f" towards {family.label(family.levels[-1])!r}" if family.labels else ""
        return Scale(f"latent score{towards}", "identity")
    if isinstance(family.plain, Binomial) and index == 0:
        event = repr(family.plain.labels[1]) if family.plain.labels else "y = 1"
        return Scale(f"probability of {event}", link, event)
    if name != LOCATION:
        return Scale(name, link)
    if family.log_scale and link == "identity":  # the location is that of log y
        return Scale("median", "log")
    return Scale("mean" if family.mean_is_first else "location", link)


def readable_part(inner: Unwrapped) -> Unwrapped:
    """Return a boosted estimator's readable model, inside the same wrappers."""
    return inner._replace(estimator=inner.estimator.estimator_)


def why_no_errors(model: Posterior) -> str | None:
    """Return the reason for which a model has no standard errors, if there is one."""
    if "selected" in model.status:
        return _SELECTED.format(np.sum(model.status == "dropped"))
    return model.covariance.withheld or (AMBIGUOUS_WEIGHTS if model.training.ambiguous else None)


def find_testable(estimator: Any) -> tuple[Unwrapped, Posterior]:
    """`find_model`, for inference that rests on the likelihood's maximum."""
    inner, model = find_model(estimator)
    if isinstance(model, Boosted):
        raise ValueError(BOOSTED)
    if not isinstance(model, Posterior):
        raise ValueError(
            "A network has no coefficients whose uncertainty is known. Fit terms='auto' without "
            "hidden layers for intervals and tests, or use compare_models."
        )
    if reason := why_no_errors(model):
        raise ValueError(reason)
    return inner, model


def coded_rows(inner: Unwrapped, features: Any) -> Matrix:
    """Return the estimator's own X as its model reads it, once it has passed the usual checks."""
    return inner.estimator._checked(features)


def terms(inner: Unwrapped, model: Posterior) -> list[tuple[str, str]]:
    """Return the parameter and the name of each raw coefficient."""
    names = labels(inner.names(), range(inner.estimator.n_features_in_))
    names = names if model.expander is None else list(model.expander.names)
    return model.predictor.labels(model.response.family.parameters, names)


def coefficient_names(inner: Unwrapped, model: Posterior) -> list[str]:
    """Return each raw coefficient's name, led by its parameter unless that is the location."""
    pairs = terms(inner, model)
    return [name if owner == pairs[0][0] else f"{owner}: {name}" for owner, name in pairs]


def linearised(model: Posterior, X: Matrix) -> Linearised:
    """Return the predictor at its mode, on some coded rows."""
    return model.predictor.at(X if model.expander is None else model.expander.expand(X), model.mode)


def blocks(model: Model, X: Matrix, length: int | None = None) -> Iterator[tuple[slice, Matrix]]:
    """Yield runs of coded rows, with their places. A user's curve sees all its rows at once."""
    length = length or block_length(len(model.mode) if isinstance(model, Posterior) else 1)
    for rows in block_slices(X, X.shape[0] if isinstance(model, CurvePosterior) else length):
        yield rows, take_rows(X, rows)


def reached_coefficients(model: Posterior, X: Matrix) -> Array:
    """Return the places of the coefficients that some coded rows depend on."""
    random = np.random.default_rng(0)
    count = len(model.response.family.parameters)
    # Random scores cannot cancel, so this is nonzero in every coefficient that a row depends on.
    gradient = sum(
        linearised(model, part).gradient(list(random.uniform(1, 2, (count, part.shape[0]))))
        for _, part in blocks(model, X)
    )
    return np.flatnonzero(gradient)


def training_data(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Data:
    """Return some rows coded and weighted, as a fitted estimator's training rows were."""
    model = estimator._single_model()
    weighting = "frequency" if model.training.weighting == "given" else model.training.weighting
    schema = model.expander and model.expander.schema
    data = estimator._read(X, y, sample_weight, model.response, weighting, schema)
    estimator._check_columns(X, data.names, data.n_features)
    rows = data.rows.map(lambda b: b._replace(y=b.y[:, 0]) if b.y.shape[1:] == (1,) else b)
    return replace(data, rows=rows)


def training_likelihood(inner: Unwrapped, X: Any, y: Any, sample_weight: Any) -> Likelihood:
    """Return the likelihood of the fitted model, after checking that this is its training data.

    Its coefficients are zero at the fit, and their covariance is the identity.
    """
    if y is None or (X is None and inner.estimator.n_features_in_):
        raise ValueError("A fitted model keeps no rows, so this needs the training X and y again.")
    estimator = inner.estimator
    X = inner.features(X) if estimator.n_features_in_ else None
    model: Any = find_model(estimator)[1]
    data, expander = training_data(estimator, X, inner.targets(y), sample_weight), model.expander
    rows = data.rows if expander is None else expander.expanded(data.rows)
    to_raw = Affine(model.covariance.root, model.mode)
    likelihood = Likelihood(model.response.recorded, model.predictor, rows, to_raw)
    origin = np.zeros(model.covariance.root.shape[1])
    value = model.training.constant - likelihood.evaluate(origin, order=0).value
    noise = np.exp(min(-value, -model.log_likelihood) / model.training.total - _NORMAL_ENTROPY)
    slack = _SLACK + _ROUNDING * model.training.typical / noise * model.response.family.location
    if not (
        data.training.matches(model.training)
        and abs(value - model.log_likelihood) <= slack * model.training.total
    ):
        raise ValueError(
            "This is not the data that the model was fitted to. Pass the training X and y, and the "
            "same sample_weight if there was one. If you did, a pipeline step such as "
            "TargetEncoder gave fit other values than it gives now: fit the last step by itself."
        )
    return likelihood
