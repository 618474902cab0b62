"""A fitted ensemble of networks, whose predictive distribution is the mixture of its members'."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._typing import Array, Matrix, Values
from ..data.rows import map_rows
from ..distributions import Distribution, Mixture
from ..families.links import LINKS
from ..posterior.model import Method, Model
from ..posterior.novelty import dispersed
from .architecture import Architecture
from .layers import TiledLayer

#: Rows pass through the networks this many at a time, so that the hidden units stay in cache.
_ROWS = 256
#: Encoding takes many small steps, so it takes more rows at a time.
_ENCODED_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class NetworkModel(Model):
    """Its parameters and its mean are the averages of its members'."""

    architecture: Architecture
    layers: list[Array]
    #: In formats 1 and 2, a copy of each member stood in for a `calibration`: what it adds to the
    #: noise's parameter, and the total weight of the copies.
    widening: float = 0.0
    wide_share: float = 0.0

    @cached_property
    def _tiled(self) -> list[TiledLayer]:
        return [TiledLayer.of(layer) for layer in self.layers]

    def members(self, X: Matrix) -> Array:
        """Return link-scale values of shape (parameters, members, rows)."""
        architecture, results = self.architecture, []
        for start in range(0, X.shape[0], _ENCODED_ROWS):
            inputs = architecture.encode(X[start : start + _ENCODED_ROWS])
            results += [architecture.predict(self._tiled, part) for part in inputs.split(_ROWS)]
        return np.concatenate(results, axis=-1)

    def map(
        self, method: Method, X: Matrix, n_jobs: int | None = None, rows: Array | None = None
    ) -> Array:
        # A row is so much work that far fewer are worth a thread.
        return map_rows(
            self.expanding(method), X if rows is None else X[rows], n_jobs, _ENCODED_ROWS
        )

    def eta(self, X: Matrix) -> list[Values]:
        links = self.response.family.links
        return [LINKS[link].apply(values) for link, values in zip(links, self.parameters(X))]

    def predict(self, X: Matrix) -> Array:
        return self.response.family.prediction(self.members(X)).mean(axis=0)

    def parameters(self, X: Matrix) -> Array:
        pairs = zip(self.response.family.links, self.members(X))
        return np.array([LINKS[link].invert(eta).mean(axis=0) for link, eta in pairs])

    def components(self, members: Array) -> tuple[list[Array], Array]:
        """Return the mixture's link-scale values and weights, given the result of `members`."""
        eta, count = self.limited(list(members)), members.shape[1]
        if not self.wide_share:
            return eta, np.full(count, 1 / count)
        eta = [np.vstack([values, values]) for values in eta]
        eta[self.response.family.noise][count:] += self.widening
        return eta, np.repeat([1 - self.wide_share, self.wide_share], count) / count

    def distribution(self, X: Matrix, n_jobs: int | None = None) -> Distribution:
        with np.errstate(all="ignore"):
            linked, weights = self.components(
                dispersed(self.map(self.members, X, n_jobs), self.expander, X)
            )
            family, eta = self.response.family.working(self.response.given(linked, X))
        self.check_valid([values.sum(axis=0) for values in eta])
        return Mixture(family, eta, weights)


@dataclass(frozen=True, kw_only=True)
class LinearFallback(Model):
    """The linear model, kept because the networks added nothing to it."""

    linear: Model

    def eta(self, X: Matrix) -> list[Values]:
        return self.linear.eta(X)

    def distribution(self, X: Matrix, n_jobs: int | None = None) -> Distribution:
        return self.alone().distribution(X, n_jobs)

    def alone(self) -> Model:
        """Return the linear model, with all that was added to this one after its fit."""
        names = "expander", "notes", "ceiling", "calibration"
        return replace(self.linear, **{name: getattr(self, name) for name in names})
