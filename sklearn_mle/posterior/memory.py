"""What a linear model keeps of its rows, so that more can be added to them."""

from dataclasses import dataclass
from typing import Any

from .._typing import Array, Values


@dataclass(frozen=True)
class Quadratic:
    """The quadratic expansion of minus a log-likelihood, around its penalised mode.

    It needs no gradient, since at that mode the gradient is minus the penalty's.
    """

    #: The places of its coefficients among the model's.
    places: Array
    coefficients: Array
    curvature: Array
    #: The fields of each ridge, with its part as a start and a stop.
    ridges: tuple[tuple[Any, ...], ...]
    #: The rest of the penalty, which no forgetting weakens.
    precision: Array
    linear: Array


@dataclass(frozen=True)
class Memory:
    """The likelihood of the rows so far, in the coordinates that it was first solved in."""

    #: This maps those to raw coefficients, and then the location's intercept gains ``origin``.
    transform: Array
    origin: float
    #: The number of each parameter's coordinates.
    sizes: tuple[int, ...]
    joint: Quadratic
    #: The least and the greatest value of each parameter, on its link.
    ranges: Array
    #: Pairs of a parameter and a raw direction, which no row has varied along.
    unidentified: tuple[tuple[int, Array], ...] = ()
    #: With a modelled noise: the fit with a constant one, and the noise around a blend of the two.
    constant: Quadratic | None = None
    noise: Quadratic | None = None
    #: The sums behind the test for overdispersion.
    dispersion: Values = None
    #: The squared distance from the mode to where each batch was expanded, summed over the batches,
    #: each under its own curvature; half of its gradient; and what chance alone would make it.
    #: Each is a pair: in all directions, and in those in which the expansion is not exact.
    drift: Values = 0.0
    drift_slope: Values = 0.0
    chance_drift: Values = 0.0


@dataclass(frozen=True)
class Outline:
    """The few numbers that make a `Memory` of a posterior's mode and root, if one is needed."""

    #: The transform's flat places and values, for intercepts and penalised slopes.
    entries: tuple[Array, Array]
    #: Its other columns are those of the root, within their own parameter, times these.
    scales: Array
    origin: float
    sizes: tuple[int, ...]
    #: The ridges and the precision of a `Quadratic`, and its linear part along the root's columns.
    prior: tuple[tuple[tuple[Any, ...], ...], Array, Array]
    ranges: Array
    unidentified: tuple[tuple[int, Array], ...]
    #: Whether the mean is to be checked against that of a constant noise.
    protected: bool
    dispersion: Values
