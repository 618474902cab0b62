"""A readable model, and the fitted learners that move its location and its noise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array, Eta, Matrix, Values
from ..data.response import Response
from ..distributions import Distribution, Mixture
from ..distributions.gathered import Gathered
from ..distributions.piecewise import Piecewise
from ..distributions.recalibrated import IDENTITY, Recalibrated
from ..families import Family
from ..families.differences import moved
from ..families.links import convert
from ..posterior.model import Model
from .inputs import TreeInputs
from .link import deviation, fitted_eta, is_ratio, move_to, on_link
from .trees import Trees

#: The learners' disagreement counts from this share of the noise's variance.
_LEAST_DISAGREEMENT = 0.1


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Name a user's learner in any error that it raises."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"The learner {name!r} failed: {error}") from error


def predictions_of(name: str, regressor: Any, X: Any, n_rows: int) -> Array:
    """Return a user's regressor's predictions, once they are known to be a number for each row."""
    with blaming(name):
        values = np.asarray(regressor.predict(X), float)
    if values.size != n_rows or not np.isfinite(values).all():
        raise ValueError(f"The learner {name!r} must predict one finite number for each row.")
    return values.ravel()


@dataclass(frozen=True)
class Learner:
    """The fits of one learner, one for each fold. They are averaged."""

    name: str
    #: What they predict: "y" itself, the "location", or the working "residual".
    target: str
    fits: list[Any]
    weight: float = 0.0

    def predict(self, inputs: TreeInputs, given: Any, X: Array, location: Array) -> Array:
        """Return the target of some rows: ``given`` as the user has them, and X coded."""
        if self.target == "y":
            return np.mean([predictions_of(self.name, f, given, len(X)) for f in self.fits], axis=0)
        return np.mean([fit.predict(inputs, X, location) for fit in self.fits], axis=0)

    def as_step(self, predictions: Array, response: Response, eta: Eta) -> Array:
        """Return the working residuals that some predictions expect of the readable model."""
        if self.target != "y":
            return predictions - eta[0] if self.target == "location" else predictions
        move = move_to(predictions, response.family.plain, eta)
        return np.expm1(move) if is_ratio(response) else move


def noise_signs(
    family: Family, eta: Eta, moves: Array, move: Array, location: Array, sizes: Array | None
) -> Array:
    """Return the columns that may foretell a row's noise.

    They are the moved location, the readable model's noise, how far the learners' ``moves`` lie
    from their weighted sum, and what a forest expects of the residual's size.
    """
    disagreement = np.mean(np.square([0 * move, *moves] - move), axis=0)
    least = _LEAST_DISAGREEMENT * deviation(family, eta) ** 2
    columns = [location + move, eta[family.noise], np.log(disagreement + least)]
    return np.column_stack(columns if sizes is None else [*columns, np.log(sizes)])


@dataclass(frozen=True)
class Noise:
    """What is added to the log of the noise's variance: a line in the `noise_signs`."""

    intercept: float = 0.0
    slopes: Array | None = None
    #: The range of each sign, beyond which it counts no further.
    limits: Array | None = None
    forest: Sequence[Trees] = ()

    def growth(self, signs: Array) -> Array:
        """Return it for rows with these signs."""
        assert self.slopes is not None and self.limits is not None
        return self.intercept + np.nan_to_num(signs).clip(*self.limits) @ self.slopes


def with_moves(family: Family, eta: Eta, move: Values, growth: Values) -> list[Array]:
    """Return parameters with their location moved, and the log of their noise's variance."""
    eta = moved(eta, {0: move})
    return list(family.noisier(eta, growth) if family.has_noise and np.any(growth) else eta)


def moved_distribution(distribution: Any, move: Array, growth: Array) -> Distribution:
    """Return a predictive distribution `with_moves`. Its members draw in as its noise does."""
    if isinstance(distribution, Piecewise):
        rows = distribution.rows
        base = moved_distribution(distribution.base, move, growth)
        patch = moved_distribution(distribution.patch, move[rows], growth[rows])
        return Piecewise(base, patch, np.isin(np.arange(len(move)), rows))
    family, eta, weights = distribution.family, distribution.eta, distribution.weights
    inwards = (eta[0] - weights @ eta[0]) * np.expm1(np.minimum(growth, 0) / 2)
    return Mixture(family, with_moves(family, eta, move + inwards, growth), weights)


@dataclass(frozen=True, kw_only=True)
class Boosted(Model):
    """Its rows are the readable model's coded ones, followed by the three columns of `moves`."""

    readable: Model
    inputs: TreeInputs
    #: Those that have any weight.
    learners: list[Learner]
    #: What the location gains besides.
    intercept: float = 0.0
    #: None if the held-out rows showed no gain, so that the readable model stands as it is.
    noise: Noise | None = None
    #: Whether the learners were judged on later rows than they had seen.
    forecasts: bool = False
    #: Whether the readable model was judged on each row left out alone, and not by refits.
    interpolates: bool = True
    #: The columns that the learners saw as pandas categories, a type that dicts of values lack.
    categoricals: tuple[Any, ...] = ()

    def moves(self, given: Any, X: Array, n_jobs: int | None = None) -> Array:
        """Return each row's move of the location, growth of the noise, and trust in both."""
        if self.noise is None:
            return np.zeros((len(X), 3))
        family, eta = self.response.family.plain, fitted_eta(self.readable, X, n_jobs)
        each = np.zeros((len(self.learners), len(X)))
        for own, learner in zip(each, self.learners):
            own[:] = learner.as_step(
                learner.predict(self.inputs, given, X, eta[0]), self.response, eta
            )
        move = np.array([learner.weight for learner in self.learners]) @ each
        growth = np.full(len(X), self.noise.intercept)
        if self.noise.slopes is not None:
            sizes = [trees.predict(self.inputs, X, eta[0]) for trees in self.noise.forest]
            size = np.mean(sizes, axis=0) if sizes else None
            location = self.inputs.less_offsets(X, eta[0])
            growth = self.noise.growth(noise_signs(family, eta, each, move, location, size))
        trust = self.inputs.trust(X, self.forecasts)
        return np.column_stack(
            [trust * (on_link(self.response, move) + self.intercept), trust * growth, trust]
        )

    @staticmethod
    def split(X: Matrix) -> tuple[Matrix, Array, Array, Array]:
        """Return the readable model's rows, and each column of `moves`."""
        return X[:, :-3], *X[:, -3:].T

    def _moved(self, X: Matrix) -> list[Array]:
        """Return the parameters on their plain links, at the rows' precisions and trials."""
        coded, move, growth, _ = self.split(X)
        return with_moves(
            self.response.family.plain, fitted_eta(self.readable, coded), move, growth
        )

    def _linked(self, eta: Eta) -> list[Values]:
        family = self.response.family
        return [own[0] for own in map(convert, eta, family.plain.links, family.links)]

    def added(self, X: Matrix, index: int) -> Values:
        """Return what the learners add to a parameter's linear predictor."""
        before = self._linked(fitted_eta(self.readable, self.split(X)[0]))
        return self.eta(X)[index] - before[index]

    def eta(self, X: Matrix) -> list[Values]:
        return self._linked(self._moved(X))

    def given(self, X: Matrix, n_jobs: int | None = None) -> Eta:
        eta = self._linked(own := self._moved(X))
        return list(map(np.atleast_2d, [*eta, *own[len(eta) :]]))

    def predict(self, X: Matrix) -> Array:
        coded, *_, trust = self.split(X)
        if not trust.any():
            return self.readable.mean_given(coded)
        means = self.response.family.plain.prediction(self._moved(X))
        return means if trust.all() else np.where(trust, means, self.readable.mean_given(coded))

    def mean_given(self, X: Matrix, n_jobs: int | None = None) -> Array:
        return self.map(self.predict, X, n_jobs)

    def check_predictive(self) -> None:
        self.readable.check_predictive()

    def _recalibrated(self, X: Matrix, n_jobs: int | None) -> Distribution:
        coded, move, growth, _ = self.split(X)
        # No learner can explain what a new level or a later date adds.
        familiar = self.readable.familiar_share(coded, n_jobs, self.interpolates)
        growth = np.log1p(familiar * np.expm1(growth))
        own = replace(self.readable, calibration=IDENTITY).distribution(coded, n_jobs)
        result = moved_distribution(own, move, growth)
        return (
            result if self.calibration is None else Recalibrated(result, self.calibration, familiar)
        )

    @np.errstate(all="ignore")
    def predictive(self, X: Matrix, n_jobs: int | None = None) -> Distribution:
        coded, *_, trust = self.split(X)
        if trust.all():
            return self._recalibrated(X, n_jobs)
        alone = self.readable.predictive(coded[trust == 0], n_jobs)
        if not trust.any():
            return alone
        return Gathered([alone, self._recalibrated(X[trust > 0], n_jobs)], (trust > 0).astype(int))
