"""A fitted curve."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array, Matrix
from ..posterior.coefficients import Posterior
from ..posterior.model import Method
from .predictor import read_only


@dataclass(frozen=True, kw_only=True)
class CurvePosterior(Posterior):
    """Reports the function's own values, even where a link could not take them."""

    def map(
        self, method: Method, X: Matrix, n_jobs: int | None = None, rows: Array | None = None
    ) -> Array:
        # A user's function need be neither row by row nor safe on threads.
        return method(X) if rows is None else method(X)[..., rows]

    def parameters(self, X: Matrix) -> Array:
        values = super().parameters(X)
        outputs = self.predictor.outputs(read_only(X), self.mode)
        return np.array([outputs.get(*pair) for pair in zip(self.predictor.parameters, values)])

    def predict(self, X: Matrix) -> Array:
        if not self.response.family.mean_is_first:
            return super().predict(X)
        outputs = self.predictor.outputs(read_only(X), self.mode)
        return outputs[self.predictor.parameters[0]].copy()
