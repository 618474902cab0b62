"""Fit any family whose parameters are linear in X: choose coordinates, start, solve and report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._typing import Array
from ..families import Family
from ..families.wrapper import Wrapper
from ..models.base import extrapolation_limits
from ..models.coefficients import CoefficientModel
from ..objective.likelihood import Likelihood
from ..objective.moments import measure, penalty_units
from ..objective.rows import Block
from ..predictors.linear import Basis, LinearPredictor, Offset, block_diagonal, consecutive
from ..solvers.bases import CONSTANT, standardised_basis
from ..solvers.least_squares import choose_basis, least_squares
from ..solvers.linear_algebra import inverse_root
from ..solvers.marginal import Marginal, Ridge
from ..solvers.newton import Prior, Result, Stopping, minimise
from ..solvers.warm_start import subsample, warm_start
from .base import Data, Fit
from .diagnosis import Diagnosis, collapse, collapsed, diagnose
from .inputs import labels, listed
from .limits import NO_RESIDUALS, TOO_WIDE, check_size
from .start import Scales, best_start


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


def _rough_block(
    family: Family, typical: float, offsets: tuple[Offset, ...], block: Block
) -> Block:
    rough = family.rough(block.y, typical)
    for offset in offsets:
        rough = rough - offset.values(block.X)
    return Block(block.X, rough, block.weight)


def _shifted_block(origin: float, block: Block) -> Block:
    return Block(block.X, block.y - origin, block.weight)


def fit_linear(problem: Problem) -> Fit:
    """Return the fitted model, with ``alphas_`` as its attributes."""
    return _LinearFit(problem).run()


class _LinearFit:
    def __init__(self, problem: Problem) -> None:
        data, self.problem = problem.data, problem
        self.rows, self.family, self.survey = data.rows, data.response.recorded, data.survey
        check_size(self.rows, sum(map(len, problem.columns)))
        self.strengths = [
            0.0 if not len(columns) or (strength == "auto" and problem.method == "ml") else strength
            for columns, strength in zip(problem.columns, problem.strengths)
        ]
        rough = self.rows.map(
            partial(_rough_block, self.family, self.survey.typical, problem.offsets)
        )
        self.moments = measure(rough)
        columns = problem.columns[0][: 0 if self.strengths[0] else None]
        self.squares = least_squares(rough, self.moments, columns, problem.fit_intercept)
        noise = np.sqrt(self.squares.residual_squares / self.moments.total)
        self.scales = Scales.of(self.family, *self.moments.of_target(), noise)
        self.bases = [self._basis(index) for index in range(len(problem.columns))]
        self.parts = consecutive([basis.transform.shape[1] for basis in self.bases])
        self.predictor = LinearPredictor.of(self.moments.origin, self.bases, problem.offsets)
        self.status = [np.where(basis.aliased, "aliased", "").astype("U9") for basis in self.bases]

    @cached_property
    def column_units(self) -> Array:
        return penalty_units(self.rows, self.moments)

    def _basis(self, index: int) -> Basis:
        problem = self.problem
        columns, intercept = problem.columns[index], index > 0 or problem.fit_intercept
        if self.strengths[index]:
            return standardised_basis(
                self.rows, self.moments, columns, self.column_units, intercept
            )
        if index and not len(columns):
            return CONSTANT
        if intercept == problem.fit_intercept and np.array_equal(
            columns, self.squares.basis.columns
        ):
            return self.squares.basis
        return choose_basis(self.rows, self.moments, columns, intercept)[0]

    def _starts(self) -> list[Array]:
        """Propose the least-squares fit, and a constant in case that leaves the link's domain."""
        scales, basis = self.scales, self.bases[0]
        level = np.zeros(basis.transform.shape[1])
        if self.problem.fit_intercept or (
            basis.penalised is not None and not basis.penalised.all()
        ):
            level[0] = scales.centre
        elif basis.penalised is None:
            level = (
                scales.centre * basis.transform.T @ np.append(1, self.moments.mean[basis.columns])
            )
        firsts = [(level, scales.spread)]
        if not self.strengths[0]:
            firsts.insert(0, (self.squares.coefficients, scales.noise))
        starts = []
        for first, noise in firsts:
            for others in self.family.starts(scales.centre, noise):
                start = np.zeros(self.parts[-1].stop)
                start[self.parts[0]], start[[part.start for part in self.parts[1:]]] = first, others
                starts.append(start)
        return starts

    def _marginal(self, likelihood: Likelihood) -> Marginal:
        ridges = []
        for index, (basis, strength) in enumerate(zip(self.bases, self.strengths)):
            if strength and basis.penalised is not None and basis.penalised.any():
                unit = self.scales.spread if index == 0 and self.family.location else 1.0
                automatic = strength == "auto"
                first = 1.0 if automatic else strength
                ridges.append(Ridge(self.parts[index], basis.penalised, unit, first, automatic))
        if self.predictor.wide and any(ridge.automatic for ridge in ridges):
            raise ValueError(
                f"A penalty cannot be chosen automatically here. {TOO_WIDE} Give alpha and "
                "scale_alpha as numbers, or use method='ml'."
            )
        return Marginal(likelihood, self.parts, ridges, self.survey.weighting != "relative")

    def run(self) -> Fit:
        problem, scales, starts = self.problem, self.scales, self._starts()
        rows, family = self.rows, self.family
        # Far from zero, the residuals would lose their digits in each pass.
        far = family.location and problem.fit_intercept and abs(scales.centre) > 100 * scales.noise
        origin = scales.centre if far else 0.0
        if far:
            rows, family = rows.map(partial(_shifted_block, origin)), family.shifted(origin)
            for start in starts:
                start[0] -= origin
        likelihood = Likelihood(scales.floored(family), self.predictor, rows)
        marginal = self._marginal(likelihood)

        if family.spread and scales.noise == scales.floor and not isinstance(family, Wrapper):
            point = likelihood.evaluate(starts[0])
            result = Result(point, marginal.fixed(), 0 * starts[0], False, 1)
            warning = collapse(family.parameters[1], "that is every row: y has no noise")
            diagnosis = Diagnosis(warning, (str(warning),))
        else:
            result = self._solve(likelihood, marginal, starts)
            if collapsed(likelihood.family, result.point):
                likelihood, result = self._escape(likelihood, family, marginal, result, starts[0])
            diagnosis = self._diagnose(likelihood, result)

        coefficients, value = result.point.coefficients.copy(), result.point.value
        if family.smoothed() or diagnosis.warning:
            value = replace(likelihood, family=family).evaluate(coefficients, order=0).value
        root, effective_df = self._uncertainty(likelihood, result)
        coefficients[:1] += origin
        model = self._model(coefficients, root, result, diagnosis)
        model = replace(
            model, log_likelihood=likelihood.constant() - value, effective_df=effective_df
        )
        chosen = {ridge.part.start: float(ridge.strength) for ridge in marginal.ridges}
        alphas = {n: chosen.get(p.start, 0.0) for n, p in zip(family.parameters, self.parts)}
        return Fit(model, {"alphas_": alphas}, diagnosis.warning)

    def _solve(self, likelihood: Likelihood, marginal: Marginal, starts: list[Array]) -> Result:
        problem, total, wide = self.problem, self.survey.total, self.predictor.wide
        stopping = Stopping.of(total, problem.tol, problem.max_iter or 200, problem.progress)
        smooth = not wide and not likelihood.family.smoothed()
        sample = subsample(likelihood, len(starts[0])) if smooth else likelihood
        start, passes = best_start(sample, starts), 0
        prior = marginal.fixed() if problem.method == "ml" or wide else marginal.uniform(start)
        if sample is not likelihood:
            start, passes = warm_start(
                likelihood, sample, start, prior or marginal.fixed(), stopping
            )
        result = minimise(likelihood, start, prior or marginal, stopping)
        if result.point.value == np.inf and sample is not likelihood:  # on rows outside the sample
            result = minimise(
                likelihood, best_start(likelihood, starts), prior or marginal, stopping
            )
        return result._replace(n_iter=min(result.n_iter + passes, stopping.max_iter))

    def _escape(
        self,
        likelihood: Likelihood,
        family: Family,
        marginal: Marginal,
        stuck: Result,
        start: Array,
    ) -> tuple[Likelihood, Result]:
        """Look for a true maximum where one wild value has driven the noise to its floor.

        A wild y raises the floor, so go on below it. A wild x can be either fitted exactly or
        written off as noisy, so start again with the noise's slopes reversed.
        """
        lower = replace(
            self.scales, floor=max(1e-4 * self.scales.floor, 1e-12 * self.scales.spread)
        )
        deeper, mirrored = replace(likelihood, family=lower.floored(family)), start.copy()
        slopes = slice(self.parts[1].start + 1, self.parts[1].stop)
        mirrored[slopes] = -0.5 * stuck.point.coefficients[slopes]
        for again in [stuck.point.coefficients, mirrored][not family.location :]:
            attempt = self._marginal(deeper)
            result = self._solve(deeper, attempt, [again])
            if result.converged and not collapsed(deeper.family, result.point):
                marginal.ridges = attempt.ridges
                return deeper, result._replace(n_iter=stuck.n_iter + result.n_iter)
        return likelihood, stuck

    def _diagnose(self, likelihood: Likelihood, result: Result) -> Diagnosis:
        family, scales = self.family, self.scales
        units = np.ones(len(self.parts))
        for index, link in enumerate(family.links):
            if link in ("identity", "inverse", "sqrt", "softplus"):
                level = np.abs(result.point.coefficients[self.parts[index]][:1]).sum()
                level *= index > 0 or not family.location
                units[index] = max(level, scales.spread if index == 0 or family.spread else 1)
        # No row of an orthonormal design is longer than the square root of the row count.
        reach = np.linalg.norm(
            result.step / np.repeat(units, [p.stop - p.start for p in self.parts])
        )
        return diagnose(
            likelihood, result, units, reach * self.survey.n_rows**0.5 > 0.02, self._blame
        )

    def _blame(self, index: int, direction: Array) -> str:
        basis = self.bases[index]
        raw = basis.transform @ direction[self.parts[index]]
        sizes = np.abs(raw[1:]) * self.column_units[basis.columns]
        largest = sizes.max(initial=0)
        if largest < 1e-3 * abs(raw[0] + self.moments.mean[basis.columns] @ raw[1:]) or not largest:
            self.status[index][0] = "unbounded"
            return "in every row"
        guilty = np.flatnonzero(sizes >= 0.4 * largest)
        self.status[index][guilty + 1] = "unbounded"
        return f"see the columns {listed(labels(self.problem.data.names, basis.columns[guilty]))}"

    def _uncertainty(self, likelihood: Likelihood, result: Result) -> tuple[Any, float]:
        """Return a root of the covariance, and the effective number of coefficients."""
        if self.predictor.wide:
            return None, np.nan
        prior, curvature = result.prior, result.point.curvature
        if self.family.smoothed() or not result.converged:  # the observed curvature says nothing
            prior, curvature = (
                Prior(prior.precision),
                likelihood.information(result.point.coefficients),
            )
        root = inverse_root(prior.curvature(curvature))
        return root, float(len(root) - prior.precision @ np.einsum("ij,ij->i", root, root))

    def _model(
        self, coefficients: Array, root: Any, result: Result, diagnosis: Diagnosis
    ) -> CoefficientModel:
        problem, transform = self.problem, block_diagonal([basis.transform for basis in self.bases])
        predictor = replace(
            self.predictor,
            transform=transform if root is None else transform @ root,
            base=transform @ coefficients,
            rotations=(),
        )
        for status, strength in zip(self.status, self.strengths):
            status[1:][(status[1:] == "") & bool(strength)] = "shrunk"
        if not problem.fit_intercept:
            self.status[0][0] = "absent"
        integrated = problem.method == "marginal" and len(self.parts) > 1 and root is not None
        saturated = (
            self.family.spread and not self.strengths[0] and self.survey.total <= self.parts[0].stop
        )
        return CoefficientModel(
            response=problem.data.response,
            survey=self.survey,
            log_likelihood=np.nan,
            converged=diagnosis.warning is None,
            n_iter=result.n_iter,
            notes=diagnosis.notes,
            limits=extrapolation_limits(
                self.family, result.point.ranges, problem.extrapolation_limit
            ),
            predictor=predictor,
            status=np.concatenate(self.status),
            effective_df=np.nan,
            method="marginal" if integrated else "penalised" if any(self.strengths) else "ml",
            withheld=TOO_WIDE if root is None else NO_RESIDUALS if saturated else None,
        )
