"""A model to be fitted, and the coordinates in which a linear one is solved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import select_columns
from ..data.moments import measure, penalty_units
from ..data.rows import Block, Rows
from ..families import Family
from ..posterior.model import Model, Response
from ..posterior.training import Training
from ..terms.predictor import Basis, LinearPredictor, Offset, consecutive
from .bases import CONSTANT, standardised_basis
from .least_squares import choose_basis, least_squares
from .limits import TOO_WIDE, check_size
from .marginal import Ridge
from .start import Scales


@dataclass(frozen=True)
class Data:
    """The validated arguments of one ``fit``."""

    rows: Rows
    training: Training
    response: Response
    names: Array | None
    #: X as the user passed it, for column selectors.
    given: Any
    #: Whether both X and y were float32.
    single: bool

    def columns(self, selection: Any, argument: str) -> Array:
        """Return the positions of the columns that an argument selects."""
        return select_columns(selection, self.given, self.names, self.rows.n_columns, argument)


@dataclass(frozen=True)
class Fit:
    """What a subclass found: its model, the attributes particular to it, and any warning."""

    model: Model
    attributes: dict[str, Any]
    warning: Warning | None = None


@dataclass(frozen=True)
class Problem:
    """A model to be fitted, with its columns resolved to positions."""

    data: Data
    #: For each of the family's parameters.
    columns: list[Array]
    offsets: tuple[Offset, ...]
    fit_intercept: bool
    #: "marginal" or "ml".
    method: str
    #: For each parameter, the strength of its ridge: a number or "auto".
    strengths: list[Any]
    extrapolation_limit: float | None
    max_iter: int | None
    tol: float | None
    progress: Callable[[], bool]


def _rough(family: Family, typical: float, offsets: tuple[Offset, ...], block: Block) -> Block:
    rough = family.initial_eta(block.y, typical)
    for offset in offsets:
        rough = rough - offset.values(block.X)
    return Block(block.X, rough, block.weight)


class Coordinates:
    """Each parameter's basis, and start values in them, all from one least-squares pass."""

    def __init__(self, problem: Problem) -> None:
        data, self.problem = problem.data, problem
        self.rows, self.family = data.rows, data.response.recorded
        check_size(self.rows, sum(map(len, problem.columns)))
        self.strengths = [
            strength if len(columns) and (strength, problem.method) != ("auto", "ml") else 0.0
            for columns, strength in zip(problem.columns, problem.strengths)
        ]
        rough = self.rows.map(partial(_rough, self.family, data.training.typical, problem.offsets))
        self.moments = measure(rough)
        columns = problem.columns[0][:0] if self.strengths[0] else problem.columns[0]
        self.squares = least_squares(rough, self.moments, columns, problem.fit_intercept)
        noise = np.sqrt(self.squares.residual_squares / self.moments.total)
        self.scales = Scales.of(self.family, *self.moments.of_target(), noise)
        self.bases = [self._basis(index) for index in range(len(problem.columns))]
        self.parts = consecutive([basis.transform.shape[1] for basis in self.bases])
        self.predictor = LinearPredictor.of(self.moments.origin, self.bases, problem.offsets)

    @cached_property
    def column_units(self) -> Array:
        """What a slope is multiplied by to free it of units."""
        return penalty_units(self.rows, self.moments)

    def _basis(self, index: int) -> Basis:
        rows, moments, columns = self.rows, self.moments, self.problem.columns[index]
        intercept, known = index > 0 or self.problem.fit_intercept, self.squares.basis
        if self.strengths[index]:
            return standardised_basis(rows, moments, columns, self.column_units, intercept)
        if index == 0:
            return known
        if not len(columns):
            return CONSTANT
        if self.problem.fit_intercept and np.array_equal(columns, known.columns):
            return known
        return choose_basis(rows, moments, columns, intercept)[0]

    def starts(self) -> list[Array]:
        """Propose the least-squares fit, and a constant in case that leaves the link's domain."""
        scales, basis = self.scales, self.bases[0]
        level = np.zeros(basis.transform.shape[1])
        if basis.penalised is not None:
            level[~basis.penalised] = scales.centre
        elif self.problem.fit_intercept:
            level[0] = scales.centre
        else:
            level = np.append(1, self.moments.mean[basis.columns]) @ basis.transform * scales.centre
        firsts = [(level, scales.spread)]
        if not self.strengths[0]:
            fitted = self.squares.coefficients.copy()
            fitted[: int(self.problem.fit_intercept)] += self.family.bias(scales.noise)
            firsts.insert(0, (fitted, scales.noise))
        starts, intercepts = [], [part.start for part in self.parts[1:]]
        for first, noise in firsts:
            for others in self.family.starts(scales.centre, noise):
                starts.append(np.zeros(self.parts[-1].stop))
                starts[-1][self.parts[0]], starts[-1][intercepts] = first, others
        return starts

    def ridges(self) -> list[Ridge]:
        """Return a fresh prior for each penalised parameter."""
        ridges = []
        for index, (basis, strength) in enumerate(zip(self.bases, self.strengths)):
            if strength and basis.penalised is not None and basis.penalised.any():
                unit = self.scales.spread if index == 0 and self.family.location else 1.0
                automatic = strength == "auto"
                if automatic and self.predictor.wide:
                    raise ValueError(
                        f"A penalty cannot be chosen automatically here. {TOO_WIDE} Give alpha and "
                        "scale_alpha as numbers, or use method='ml'."
                    )
                first = 1.0 if automatic else strength
                ridges.append(Ridge(self.parts[index], basis.penalised, unit, first, automatic))
        return ridges

    def culprits(self, index: int, direction: Array) -> Array:
        """Return the places among a parameter's columns of those that carry a direction."""
        basis = self.bases[index]
        raw = basis.transform @ direction[self.parts[index]]
        sizes = np.abs(raw[1:]) * self.column_units[basis.columns]
        level = abs(raw[0] + self.moments.mean[basis.columns] @ raw[1:])
        return np.flatnonzero((sizes >= 0.4 * sizes.max(initial=0)) & (sizes > 1e-3 * level))
