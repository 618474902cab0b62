"""What the likelihood asks of a predictor."""

from typing import Any, Protocol

from .._typing import Array, Matrix, Values


class Linearised(Protocol):
    """A predictor at given coefficients, on one block of rows."""

    #: Each parameter's values on the link scale.
    eta: list[Values]

    def gradient(self, scores: list[Array]) -> Array:
        """Carry per-row first derivatives back to a sum for `Predictor.gradient`."""

    def curvature(self, weights: dict[tuple[int, int], Array], scores: list[Array] | None) -> Any:
        """Carry per-row second derivatives back to a sum for `Predictor.curvature`."""

    def jacobian_times(self, index: int, directions: Array) -> Array:
        """Return how each row's parameter ``index`` changes along each column of ``directions``."""

    def variance(self, index: int, root: Array) -> Values:
        """Return each row's variance of that parameter, given a root of the raw covariance."""


class Predictor(Protocol):
    """Maps coefficients to link-scale values.

    Blocks work in the predictor's raw coordinates. The solver's may differ by a linear map, which
    is applied once per pass and not once per block.
    """

    def raw(self, coefficients: Array) -> Array:
        """Return the raw coefficients for the solver's."""

    def prepare(self, X: Matrix) -> Any:
        """Return a form of a block that `at` evaluates faster, time after time."""

    def at(self, X: Matrix, raw: Array) -> Linearised:
        """Evaluate one block."""

    def gradient(self, total: Array) -> Array:
        """Express a raw gradient in the solver's coordinates."""

    def curvature(self, total: Any) -> Any:
        """Express a raw curvature in the solver's coordinates."""
