"""The coordinates in which a linear model is solved, and start values in them."""

from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.moments import measure, penalty_units
from ..data.rows import Block
from ..families import Family
from ..families.links import UNITLESS
from ..families.soft_bounds import SoftBound
from ..least_squares.bases import CONSTANT, Basis, standardised_basis, with_exchangeable_levels
from ..least_squares.row_space import row_space_basis
from ..least_squares.solve import choose_basis, least_squares
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal, consecutive
from ..linalg.design import WIDE
from ..terms.columns import Offset
from ..terms.predictor import LinearPredictor
from .likelihood import Likelihood, extent
from .limits import TOO_WIDE, check_size
from .method import Guard
from .policy import headroom, shape_bounds
from .problem import Group, Problem
from .ridges import Ridge
from .start import Scales
from .winsorising import long_tails, winsorising_limits, with_open_ends

#: A y whose mean is so many times its noise is shifted, or residuals would lose their digits.
_FAR_FROM_ZERO = 100
#: An automatic ridge starts by expecting slopes of about a third of their unit.
INITIAL_SMOOTHING = 10.0
#: No training row's noise is fitted far above this multiple of the range of y.
_NOISE_CEILING = 3.0
#: Where the mean grows with the noise, that is a share of the range of log y, or else this much.
_LOG_NOISE_SHARE, _LEAST_LOG_NOISE = 1 / 3, 2.5
#: An unpenalised group's columns share this smoothing parameter. It identifies terms that overlap.
NEGLIGIBLE_SMOOTHING = 1e-5
#: The unit of a slope on a column of zeros and ones: half its range.
INDICATOR_UNIT = 0.5
#: The smoothing parameter of a level's effect, per unit of alpha. A contrast is two such effects.
LEVEL_SMOOTHING = 2 * INDICATOR_UNIT**2
#: A direction is blamed on the columns that carry at least this share of its largest part.
_CULPABLE = 0.4
#: No column is blamed whose part is below this share of what the direction adds to every row.
_NEGLIGIBLE = 1e-3


def _initial(family: Family, typical: float, offsets: tuple[Offset, ...], block: Block) -> Block:
    eta = family.initial_eta(block.y, typical)
    for offset in offsets:
        eta = eta - offset.values(block.X)
    return Block(block.X, eta, block.weight)


def _shifted(family: Family, origin: float, block: Block) -> Block:
    return Block(block.X, family.shift(block.y, origin), block.weight)


def _is_free(group: Group) -> bool:
    return not group.smoothing and group.deviation is None


def _initial_smoothing(group: Group, unit: float) -> float:
    if group.deviation is not None:
        return (unit / group.deviation) ** 2
    if group.smoothing == "auto":
        return INITIAL_SMOOTHING
    return group.smoothing or NEGLIGIBLE_SMOOTHING / len(group.columns)


class Coordinates:
    """Each parameter's basis, and the likelihood in those, all from one least-squares pass."""

    def __init__(self, problem: Problem) -> None:
        data, self.problem = problem.data, problem
        rows, family = data.rows, data.response.recorded
        self.groups = problem.groups or [()] * len(problem.columns)
        #: The rows with only their plain columns, which come first.
        self.plain_rows = rows.leading(problem.n_plain)
        check_size(self.plain_rows, sum(map(len, problem.columns)))
        self.smoothings = [
            problem.method.smoothing(smoothing, index) if len(columns) else 0.0
            for index, (columns, smoothing) in enumerate(zip(problem.columns, problem.smoothings))
        ]
        initial = self.plain_rows.map(
            partial(_initial, family, data.training.typical, problem.offsets)
        )
        self.moments = measure(initial)
        columns = problem.columns[0][:0] if self.smoothings[0] else problem.columns[0]
        self.squares = least_squares(initial, self.moments, columns, problem.fit_intercept)
        noise = np.sqrt(self.squares.residual_squares / self.moments.total)
        scales = problem.scales or Scales.of(family, *self.moments.of_target(), noise)
        self.scales = scales.for_terms(problem.start is not None) if self.groups[0] else scales

        #: What has been taken from y, and must be given back to the intercept.
        self.origin = 0.0
        far = abs(scales.centre) > _FAR_FROM_ZERO * scales.noise
        if family.location and problem.fit_intercept and far:
            self.origin = scales.centre
            rows = rows.map(partial(_shifted, family, self.origin))
            family = family.shifted(self.origin)
        self.rows, self.family = rows, family
        #: Whether the long-tailed columns of penalised scale and shape parameters are winsorised.
        self.winsorises = (
            Guard.CLIPPING in problem.method.guards
            and problem.extrapolation_limit is not None
            and all(slope.survives_winsorising(problem.n_plain) for slope in problem.slopes)
        )
        self._arrange([self._basis(index) for index in range(len(problem.columns))])

    def _arrange(self, bases: list[Basis]) -> None:
        """Lay out the coefficients and the likelihood, given the bases of the plain columns."""
        #: Each parameter's basis for its plain columns, and that with its terms' columns after it.
        self.plain = bases
        self.bases = bases = [self._with_groups(*each) for each in enumerate(bases)]
        sizes = [basis.size for basis in bases]
        self.parts, self.owners = consecutive(sizes), np.repeat(np.arange(len(sizes)), sizes)
        #: The places of the intercepts of the scale and shape parameters.
        self.intercepts = [part.start for part in self.parts[1:]]
        self.predictor = self.predictor_of(bases)
        to_raw = Affine(block_diagonal([basis.to_term for basis in bases]))
        self.likelihood = Likelihood(self.family, self.predictor, self.rows, to_raw).prepared()

    def _with_groups(self, index: int, basis: Basis) -> Basis:
        if not self.groups[index]:
            return basis
        added = np.sort(np.concatenate([group.columns for group in self.groups[index]]))
        identity = (sparse.eye_array if self.rows.sparse else np.eye)(len(added))
        penalised = np.zeros(basis.size, bool) if basis.penalised is None else basis.penalised
        columns = np.append(basis.columns, added)
        limits = basis.winsor_limits
        return Basis(
            columns,
            block_diagonal([basis.transform, identity]),
            np.append(basis.aliased, np.zeros(len(added), bool)),
            np.append(penalised, np.ones(len(added), bool)),
            basis.by_block and not self.rows.sparse,
            None if limits is None else with_open_ends(limits, len(columns)),
            None if basis.unseen is None else np.pad(basis.unseen, ((0, len(added)), (0, 0))),
            basis.undetermined,
        )

    def predictor_of(self, bases: list[Basis], fitted: bool = False) -> LinearPredictor:
        """Return the predictor as the solver sees it, or as the fitted model keeps it."""
        origin = np.zeros(self.rows.n_columns)
        for basis in self.plain:
            origin[basis.columns] = self.moments.origin[basis.columns]
        terms = (basis.term(index, origin, fitted) for index, basis in enumerate(bases))
        wide = not all(isinstance(basis.transform, np.ndarray) for basis in self.plain)
        large = self.rows.sparse and any(self.groups)
        return LinearPredictor((*terms, *self.problem.offsets), wide, large)

    def with_constant_noise(self) -> Self:
        """Return the same model of the location, with a constant for each scale and shape."""
        other = copy(self)
        other.groups = [self.groups[0], *[()] * (len(self.bases) - 1)]
        other._arrange([self.plain[0], *[CONSTANT] * (len(self.bases) - 1)])
        return other

    def with_location_basis(self, basis: Basis) -> Self:
        """Return the same model, with another basis for the location's plain columns."""
        other = copy(self)
        other._arrange([basis, *self.plain[1:]])
        return other

    def without_winsorising(self) -> Self:
        """Return the same model, with no column winsorised."""
        other = copy(self)
        other.winsorises = False
        other._arrange([self.plain[0], *map(other._basis, range(1, len(self.bases)))])
        return other

    @cached_property
    def _long_tails(self) -> Array:
        return long_tails(self.plain_rows, self.moments, self.column_units)

    @cached_property
    def column_units(self) -> Array:
        """What a slope is multiplied by to free it of units."""
        return penalty_units(self.plain_rows, self.moments)

    def _basis(self, index: int) -> Basis:
        problem, rows, moments = self.problem, self.plain_rows, self.moments
        columns, known = problem.columns[index], self.squares.basis
        intercept = index > 0 or problem.fit_intercept
        if self.smoothings[index]:
            basis = standardised_basis(rows, moments, columns, self.column_units, intercept)
            if not isinstance(basis.transform, np.ndarray):
                return basis
            basis = with_exchangeable_levels(basis, problem.contrasts)
            if self.winsorises and index and len(columns) <= WIDE:
                basis = replace(
                    basis, winsor_limits=winsorising_limits(moments, self._long_tails, columns)
                )
            selects = problem.l1_ratio and not index  # a lasso does not treat all directions alike
            short = problem.data.training.n_rows < len(columns) and not selects
            return row_space_basis(rows, moments.origin, basis) if short else basis
        if index == 0:
            return known
        if not len(columns):
            return CONSTANT
        if problem.fit_intercept and np.array_equal(columns, known.columns):
            return known
        return choose_basis(rows, moments, columns, intercept)[0]

    def starts(self) -> list[Array]:
        """Propose the least-squares fit, and a constant in case that leaves the link's domain."""
        scales, basis = self.scales, self.plain[0]
        level = np.zeros(basis.size)
        if basis.penalised is not None:
            level[~basis.penalised] = scales.centre
        elif self.problem.fit_intercept:
            level[0] = scales.centre
        else:
            level = np.append(1, self.moments.mean[basis.columns]) @ basis.transform * scales.centre
        locations = [(level, scales.deviation)]
        if not self.smoothings[0]:
            fitted = self.squares.coefficients.copy()
            fitted[: int(self.problem.fit_intercept)] += self.family.bias(scales.noise)
            locations.insert(0, (fitted, scales.noise))
        starts = []
        for location, noise in locations:
            for others in self.family.starts(scales.centre, noise):
                start = np.zeros(len(self.owners))
                start[: basis.size], start[self.intercepts] = location, others
                start[:1] -= self.origin
                starts.append(start)
        return starts

    def ridges(self) -> list[Ridge]:
        """Return the prior of each penalised parameter, with any automatic one at its start."""
        ridges = []
        for index, (plain, part) in enumerate(zip(self.plain, self.parts)):
            unit = self.scales.deviation if index == 0 and self.family.location else 1.0
            if plain.penalised is not None and plain.penalised.any():
                automatic = self.smoothings[index] == "auto"
                if automatic and self.predictor.wide:
                    raise ValueError(
                        f"A penalty cannot be chosen automatically here. {TOO_WIDE} Give alpha and "
                        "scale_alpha as numbers. Under method='ml', scale_alpha may stay."
                    )
                smoothing = INITIAL_SMOOTHING if automatic else self.smoothings[index]
                ridges.append(
                    Ridge(part, np.flatnonzero(plain.penalised), unit, smoothing, automatic)
                )
            for group in self.groups[index]:
                places = self._places(index, group)
                smoothing, automatic = _initial_smoothing(group, unit), group.smoothing == "auto"
                ridges.append(
                    Ridge(part, places, unit, smoothing, automatic, group.uncertain, group.role)
                )
        return ridges

    def _places(self, index: int, group: Group) -> Array:
        """Return the places of a group's coefficients among those of its parameter."""
        plain, columns = self.plain[index], self.bases[index].columns
        return columns.searchsorted(group.columns) + plain.size - len(plain.columns)

    def free(self, precision: Array) -> Array:
        """Mark the coefficients with a flat prior, or a negligible ridge that stands for one."""
        free = precision == 0
        for index, (groups, part) in enumerate(zip(self.groups, self.parts)):
            for group in filter(_is_free, groups):
                free[part.start + self._places(index, group)] = True
        return free

    def flat_prior_constant(self) -> float:
        """Return the constant of integrating out the location's free coefficients.

        A restricted log-likelihood is this, plus the penalised one, less half the log determinant
        of the information in these coordinates. It has half of log 2 pi for each coefficient, and
        the log Jacobian that puts the flat prior on the user's coefficients, as R has it. Along
        dependent columns, that prior is on the slopes of least norm.
        """
        basis, intercept = self.plain[0], int(self.problem.fit_intercept)
        free = basis.transform if basis.penalised is None else basis.transform[:, ~basis.penalised]
        # The intercept's coordinate moves nothing else, and moving the origin changes no volume.
        slopes = free[1:, intercept:]
        slopes = slopes[slopes.any(axis=1)]
        square = slopes if len(slopes) == slopes.shape[1] else np.linalg.qr(slopes, mode="r")
        count = free.shape[1] + sum(len(g.columns) for g in self.groups[0] if _is_free(g))
        return float(np.linalg.slogdet(square)[1] + count * np.log(2 * np.pi) / 2)

    def ceilings(self) -> list[SoftBound]:
        """Return the default method's limits on the training rows' scale, noise and shape."""
        if Guard.CEILING not in self.problem.method.guards:
            return []
        family, soft_bounds = self.family, shape_bounds(self.family)
        modelled = family.has_noise and self.bases[family.noise].size > 1
        if not (self.problem.data.response.complete and (family.log_scale or modelled)):
            return soft_bounds
        minus_low, high = self.rows.without_X().sum(
            lambda block: extent(family.representative(block.y)), np.maximum
        )
        # An offset can put a row's scale far above every y, with no fault in the model.
        if family.log_scale and high > 0 and not self.problem.offsets:
            soft_bounds.append(SoftBound(0, 1, np.log(headroom(family) * high)))
        noise = 0.0
        if modelled and family.location:
            noise = _NOISE_CEILING * (high + minus_low)
        elif modelled and family.log_scale and not (family.mean_is_first or family.closed):
            noise = max(_LOG_NOISE_SHARE * np.log(-high / minus_low), _LEAST_LOG_NOISE)
        return soft_bounds + (self.scales.noise_bound(family, 1, noise) if noise > 0 else [])

    def units(self, coefficients: Array) -> Array:
        """Return a natural step for each parameter, on its link."""
        family, units = self.family, np.ones(len(self.parts))
        for index, (link, part) in enumerate(zip(family.links, self.parts)):
            if index == 0 and family.location:
                # With few events, the noise is far wider than what was recorded.
                noise = family.working([0.0, *coefficients[self.intercepts]])[1][family.noise]
                units[0] = max(self.scales.deviation, np.exp(noise) if family.censored else 0)
            elif link not in UNITLESS:
                has_units_of_y = index == 0 or (family.spread and index == family.noise)
                least = self.scales.deviation if has_units_of_y else 1
                units[index] = max(np.linalg.norm(coefficients[part]), least)
        return units

    def culprits(self, index: int, direction: Array) -> Array:
        """Return the places among a parameter's columns of those that carry a direction."""
        plain = self.plain[index].columns
        raw = self.bases[index].transform @ direction[self.parts[index]]
        units = np.append(self.column_units[plain], [INDICATOR_UNIT] * (len(raw) - len(plain) - 1))
        sizes = np.abs(raw[1:]) * units
        level = abs(raw[0] + self.moments.mean[plain] @ raw[1 : len(plain) + 1])
        large = sizes >= _CULPABLE * sizes.max(initial=0)
        return np.flatnonzero(large & (sizes > _NEGLIGIBLE * level))
