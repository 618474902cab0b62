"""Fit a linear model in which a lasso selects the location's slopes.

The scale and shape parameters are then fitted around the selected slopes, which are held.
"""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from .._typing import Array
from ..fitting.coordinates import Coordinates
from ..fitting.lasso import Lasso
from ..fitting.method import Guard
from ..fitting.problem import Fit, Problem
from ..fitting.ridges import Ridge
from ..fitting.search import Search
from ..least_squares.bases import Basis
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import Inverse, plus_diagonal
from ..linalg.design import WIDE
from ..linear.fit import LinearFit, counting, fit_linear
from .alternation import Alternation, Step, with_soft_bounds
from .path import Path

#: An eigenvalue of a factor's covariance below this share of the largest is rounding error.
_ROUNDING = 1e-12
#: Wide data is first solved on so many columns.
_WORKING_COLUMNS = 1000
#: So many join them for each one outside whose score exceeds the penalty, within these limits.
_JOINING_EACH, _JOINING_RANGE = 2, (50, 250)


def _in_blocks(coordinates: Coordinates) -> tuple[Basis, Array]:
    """Return a basis in which each factor's columns are orthonormal, and each coordinate's block.

    A block's length is then the deviation of its effect, whichever level was left out (Simon and
    Tibshirani, 2012).
    """
    basis, moments = coordinates.plain[0], coordinates.moments
    transform, blocks = basis.transform.copy(), np.arange(basis.size)
    if factors := coordinates.problem.factors:
        term = basis.term(0, moments.origin)
        gram = coordinates.plain_rows.sum(lambda block: term.design(block.X).gram(block.weight))
    for factor in factors:
        own = np.flatnonzero(transform[1:][np.isin(basis.columns, factor)].any(axis=0))
        own = own[basis.penalised[own]]  # type: ignore[index]
        factor_gram = transform[:, own].T @ gram @ transform[:, own] / moments.total
        values, vectors = np.linalg.eigh(factor_gram)
        values = np.maximum(values, _ROUNDING * values.max(initial=0))
        transform[:, own] @= vectors / np.sqrt(values)
        blocks[own] = own[:1]
    return replace(basis, transform=transform), blocks


def _solver(coordinates: Coordinates, blocks: Array) -> tuple[Alternation, list[Ridge]]:
    """Return the solver, and the ridges of the location's terms, which it holds fixed."""
    problem, search = coordinates.problem, Search(coordinates)
    (own, *ridges), start = coordinates.ridges(), coordinates.starts()[0]
    if coordinates.groups[0]:  # smoothing parameters are chosen with a ridge in the lasso's place
        pilot = copy(coordinates)
        pilot.smoothings = ["auto", *coordinates.smoothings[1:]]
        found = Search(pilot).run()
        ridges = [ridge._replace(automatic=False) for ridge in found.ridges[1:]]
        start = found.coefficients
    _, numbered = np.unique(blocks[own.penalised], return_inverse=True)
    l1, l2 = problem.l1_ratio / own.unit, (1 - problem.l1_ratio) / own.unit**2
    solver = Alternation(search, Lasso(own.penalised, numbered, l1, l2), ridges, start)
    return solver, [ridge for ridge in ridges if not ridge.part.start]


class _Solved(NamedTuple):
    """A lasso on some of the columns."""

    coordinates: Coordinates
    solver: Alternation
    #: Of the location's terms.
    ridges: list[Ridge]
    step: Step
    #: Empty unless alpha was chosen.
    steps: list[Step]


def _solve(coordinates: Coordinates, alpha: Any) -> _Solved:
    if coordinates.predictor.sparse:
        raise ValueError("A lasso takes no large factor. Merge its rare levels, or use l1_ratio=0.")
    if coordinates.predictor.wide:
        raise ValueError(
            f"A lasso weighs at most {WIDE:,} columns at once, and so do the other parameters. "
            "Give those fewer, as by scale_features=[], or raise alpha."
        )
    basis, blocks = _in_blocks(coordinates)
    whole = coordinates.with_location_basis(basis) if coordinates.problem.factors else coordinates
    # By default the slopes are selected under a constant noise, which no quiet rows can mislead.
    constant_already = len(whole.owners) < basis.size + len(whole.parts)
    joint = Guard.BLEND not in whole.problem.method.guards or constant_already
    solver, ridges = _solver(whole if joint else whole.with_constant_noise(), blocks)
    if alpha != "auto":
        return _Solved(whole, solver, ridges, solver.solve(alpha, solver.start), [])
    steps, best = Path(solver).follow()
    return _Solved(whole, solver, ridges, solver.solve(best.alpha, best.coefficients), steps)


def _working_set(problem: Problem) -> Array:
    """Return the columns to begin with: of very many, those that follow y most closely."""
    columns, *others = problem.columns
    if len(columns) <= _WORKING_COLUMNS:
        return columns
    null = Coordinates(replace(problem, columns=[used[:0] for used in (columns, *others)]))
    of_intercept, *of_columns = null.moments.cross
    covariances = of_columns - of_intercept * null.moments.mean
    scores = np.nan_to_num(np.abs(covariances) / null.column_units, posinf=0)
    # A factor's columns are only judged together, so they are never outside.
    return np.unique(
        np.concatenate([_largest(columns, scores[columns], _WORKING_COLUMNS), *problem.factors])
    )


def _largest(columns: Array, scores: Array, count: int) -> Array:
    return columns[np.argsort(-scores, kind="stable")[:count]]


def fit_lasso(problem: Problem) -> Fit:
    """Return the fitted model, with ``path_`` among its attributes if it chose alpha.

    Columns outside the working set join it when their scores exceed the penalty, against the
    Karush-Kuhn-Tucker conditions (Tibshirani et al., 2012).
    """
    (alpha, *smoothings), (columns, *others) = problem.smoothings, problem.columns
    counted, n_iter = counting(replace(problem, smoothings=[1.0, *smoothings]))
    working = _working_set(counted)
    while True:
        coordinates = Coordinates(replace(counted, columns=[working, *others]))
        penalised, scales = coordinates.plain[0].penalised, coordinates.scales
        can_select = alpha and np.any(penalised) and scales.deviation > scales.floor
        if not can_select:
            return fit_linear(replace(problem, l1_ratio=0.0))
        solved = _solve(coordinates, alpha)
        outside = np.setdiff1d(columns, working)
        ratios = solved.solver.score_ratios(solved.step)[outside] if outside.size else outside
        if not (n_violations := np.count_nonzero(ratios > 1)):
            break
        n_joining = int(np.clip(_JOINING_EACH * n_violations, *_JOINING_RANGE))
        working = np.union1d(working, _largest(outside, ratios, n_joining))
    fit = _HeldFit(solved).result(n_iter())
    own_alpha = {coordinates.family.parameters[0]: float(solved.step.alpha)}
    attributes = {"alphas_": fit.attributes["alphas_"] | own_alpha}
    if solved.steps:
        attributes["path_"] = _described(solved.coordinates, solved.steps)
    return replace(fit, attributes=attributes)


def _described(coordinates: Coordinates, steps: list[Step]) -> Bunch:
    """Return the path in the user's units."""
    basis, term = coordinates.bases[0], coordinates.predictor_of(coordinates.bases, True).terms[0]
    alphas, coefficients, df, losses, _ = map(np.array, zip(*steps))
    raw = term.in_user_units(basis.transform @ coefficients[:, : basis.size].T)
    training = coordinates.problem.data.training
    slopes = np.zeros((len(steps), coordinates.rows.n_columns))
    slopes[:, basis.columns] = raw[1:].T
    return Bunch(
        alphas=alphas,
        coefs=slopes,
        intercepts=(raw[0] + coordinates.origin) * coordinates.problem.fit_intercept,
        effective_df=df,
        scores=(training.constant - losses) / training.total,
    )


class _HeldFit(LinearFit):
    """A fit whose location has only the selected coordinates, held at the lasso's values."""

    def __init__(self, solved: _Solved) -> None:
        whole, solver, ridges, step, _ = solved
        location, others = np.split(step.coefficients, [solver.search.size])
        lasso, plain = solver.lasso(step.alpha, step.coefficients), whole.plain[0]
        kept = lasso.selected(location)
        own = kept[: plain.size]
        basis = replace(plain, transform=plain.transform[:, own], penalised=None, by_block=True)
        self.step, self.held_values, self.others = step, location[kept], others
        part, places = slice(0, len(self.held_values)), np.cumsum(kept) - 1
        self.ridges = [r._replace(part=part, penalised=places[r.penalised]) for r in ridges]
        # On the selected coordinates, the penalty's curvature acts as a ridge.
        prior = lasso.precision(location)[kept]
        self.ridges += [
            Ridge(part, np.flatnonzero(prior == value), 1.0, value, False)
            for value in np.unique(prior[prior > 0])
        ]
        super().__init__(whole.with_location_basis(basis))
        status = self.status[0][: len(plain.aliased)]
        status[:] = np.where(basis.transform.any(axis=1), "selected", "dropped")
        for status in self.status:  # whose tests would ignore the selection too
            status[status == ""] = "selected"

    def _search(self, search: Search) -> None:
        coordinates, size = self.coordinates, search.size
        start = np.zeros(len(coordinates.owners))
        start[:size] = self.held_values
        # If the slopes were selected under a constant noise, the scale and shape parameters have
        # start values only for their intercepts.
        modelled = len(start) > size + len(self.others)
        start[coordinates.intercepts if modelled else slice(size, None)] = self.others
        family = with_soft_bounds(search)
        ridges = [*self.ridges, *(ridge for ridge in coordinates.ridges() if ridge.part.start)]
        # Equal bounds hold the location's coefficients.
        bounds = np.where(coordinates.owners == 0, start, [[-np.inf], [np.inf]])
        likelihood = replace(coordinates.likelihood, family=family)
        found = search.refine(likelihood, ridges, start, search.integrable, bounds)
        if found.solution.converged:
            found = found._replace(solution=found.solution._replace(stop=self.step.stop))
        self.found, examination = found, search.examine(found)
        self.diagnosis = examination.diagnose(examination.findings(), self._blame)

    def _marginal_log_likelihood(self, log_likelihood: float) -> float:
        """A lasso maximises no marginal likelihood."""
        return np.nan

    def _inverse(self) -> Inverse:
        """The slopes are not at the likelihood's maximum, so only their information is used."""
        found, size = self.found, len(self.held_values)
        information = self.coordinates.likelihood.expected_curvature(found.coefficients)
        observed = self.coordinates.likelihood.usable_curvature(found.solution.point)
        curvature = block_diagonal([information[:size, :size], observed[size:, size:]])
        return Inverse.of(plus_diagonal(curvature, found.penalty.precision))
