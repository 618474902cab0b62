"""Fit any family whose parameters are linear in X: solve, diagnose and build the model."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.columns import labels, listed
from ..data.rows import Block
from ..exceptions import NoMaximumWarning
from ..families import FAMILIES, Family
from ..families.links import UNITLESS
from ..families.wrapper import Wrapper
from ..linalg.curvature import inverse_root
from ..posterior.coefficients import Posterior
from ..posterior.model import extrapolation_limits
from ..terms.predictor import block_diagonal
from .diagnosis import STILL, Diagnosis, collapse, collapsed, diagnose, flat_direction
from .likelihood import Likelihood
from .limits import NO_RESIDUALS, TOO_FEW_ROWS, TOO_WIDE
from .marginal import Marginal, Ridge
from .newton import Prior, Result, minimise
from .problem import Coordinates, Fit, Problem
from .start import best_start
from .stopping import Stopping
from .warm_start import start_with_many_coefficients, subsample, warm_start


def fit_linear(problem: Problem) -> Fit:
    """Return the fitted model, with ``alphas_`` as its attributes."""
    return _LinearFit(problem).run()


def _shifted(origin: float, block: Block) -> Block:
    return Block(block.X, block.y - origin, block.weight)


class _Attempt(NamedTuple):
    """The family with its floor, the ridges that were chosen, and where the solver stopped."""

    family: Family
    ridges: list[Ridge]
    result: Result


class _LinearFit:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.training = problem, problem.data.training
        self.coordinates = coordinates = Coordinates(problem)
        self.scales, self.parts = coordinates.scales, coordinates.parts
        self.starts, self.origin = coordinates.starts(), 0.0
        rows, family, scales = coordinates.rows, coordinates.family, coordinates.scales
        # Far from zero, the residuals would lose their digits in each pass.
        if family.location and problem.fit_intercept and abs(scales.centre) > 100 * scales.noise:
            self.origin = scales.centre
            rows, family = rows.map(partial(_shifted, self.origin)), family.shifted(self.origin)
            for start in self.starts:
                start[0] -= self.origin
        self.family = family
        # Far outside a truncation limit the likelihood is flat, so it cannot be integrated.
        self.integrates = (
            problem.method == "marginal" and len(self.parts) > 1 and not family.truncated
        )
        self.likelihood = Likelihood(family, coordinates.predictor, rows).prepared()
        self.status = [
            np.where(basis.aliased, "aliased", "shrunk" if strength else "").astype("U9")
            for basis, strength in zip(coordinates.bases, coordinates.strengths)
        ]
        for status, strength in zip(self.status, coordinates.strengths):
            status[0] = "" if strength else status[0]

    def run(self) -> Fit:
        family, scales = self.family, self.scales
        if family.spread and scales.noise == scales.floor and not isinstance(family, Wrapper):
            start, ridges = self.starts[0], self.coordinates.ridges()
            result = Result(self.likelihood.evaluate(start), Prior(0 * start), 0 * start, False, 1)
            warning = collapse(family.parameters[1], "that is every row: y has no noise")
            diagnosis = Diagnosis.of(warning)
        else:
            floored, ridges, result = self._maximise()
            diagnosis = self._diagnose(floored, result)
        chosen = {ridge.part.start: float(ridge.strength) for ridge in ridges}
        alphas = {n: chosen.get(part.start, 0.0) for n, part in zip(family.parameters, self.parts)}
        return Fit(self._model(result, diagnosis), {"alphas_": alphas}, diagnosis.warning)

    def _maximise(self) -> _Attempt:
        """Solve, and try again where the failure or the maximum may be the solver's own."""
        floored = self.scales.floored(self.family)
        attempt = self._solve(floored, self.starts)
        # Heavy censoring or a group of zeros makes the integral infinite too, as the attempt shows.
        failed = floored.censored and not attempt.result.converged
        if self.integrates and (
            failed or flat_direction(floored, attempt.result, self.parts[0].stop, 1e-14) is not None
        ):
            self.integrates = False
            attempt = self._solve(floored, self.starts)
        if collapsed(floored, attempt.result.point):
            return self._escape(attempt.result) or attempt
        return self._best_echo(attempt)

    def _best_echo(self, attempt: _Attempt) -> _Attempt:
        """Move on to a higher maximum, while the family knows where to look for one."""
        mode_offsets = self.family.plain.mode_offsets if self.family.links[1:2] == ("log",) else ()
        for _ in mode_offsets:
            point = attempt.result.point
            intercept = np.arange(len(point.coefficients)) == self.parts[1].start
            starts = [point.coefficients + shift * intercept for shift in (0, *mode_offsets)]
            if (start := best_start(self.likelihood, starts)) is starts[0]:
                break
            attempt = self._solve(attempt.family, [start])
        return attempt

    def _solve(self, floored: Family, starts: list[Array]) -> _Attempt:
        problem, wide = self.problem, self.coordinates.predictor.wide
        ridges = self.coordinates.ridges()
        likelihood = replace(self.likelihood, family=floored)
        marginal = Marginal(likelihood, self.parts, ridges, self.training, self.integrates)
        fixed = marginal.fixed() if problem.method == "ml" or wide else marginal.without_leverages()
        limit = problem.max_iter or 200
        stopping = Stopping.of(self.training.total, problem.tol, limit, problem.progress)

        quick = not wide and not self.family.smoothed()
        sample = subsample(likelihood, len(starts[0])) if quick else likelihood
        # On a family's own links, least squares is the better start unless it overflows.
        trusted = type(self.family) is FAMILIES.get(self.family.name)
        start, passes = starts[0] if trusted else best_start(sample, starts), 0
        prior: Prior | Marginal = fixed or marginal
        if sample is not likelihood:
            bases = zip(self.coordinates.bases, self.parts)
            orthonormal = [part if basis.penalised is None else None for basis, part in bases]
            start, passes = warm_start(
                likelihood, sample, start, fixed or marginal.fixed(), stopping, orthonormal
            )
        elif quick and likelihood.rows.local and 150 <= len(start) < self.training.n_rows / 5:
            start, prior, passes = start_with_many_coefficients(likelihood, start, prior, stopping)
        result = minimise(likelihood, start, prior, stopping)
        if result.point.value == np.inf:
            result = minimise(
                likelihood, best_start(likelihood, starts + self.starts), prior, stopping
            )
        return _Attempt(floored, ridges, result._replace(n_iter=min(result.n_iter + passes, limit)))

    def _escape(self, stuck: Result) -> _Attempt | None:
        """Look for a true maximum where one wild value has driven the noise to its floor.

        A wild y raises the floor, so go on below it. A wild x can be either fitted exactly or
        written off as noisy, so start again with the noise's slopes reversed.
        """
        floor = max(1e-4 * self.scales.floor, 1e-12 * self.scales.spread)
        floored, mirrored = (
            replace(self.scales, floor=floor).floored(self.family),
            self.starts[0].copy(),
        )
        slopes = slice(self.parts[1].start + 1, self.parts[1].stop)
        mirrored[slopes] = -0.5 * stuck.point.coefficients[slopes]
        for start in [stuck.point.coefficients, mirrored] if self.family.location else [mirrored]:
            _, ridges, result = self._solve(floored, [start])
            if result.converged and not collapsed(floored, result.point):
                return _Attempt(
                    floored, ridges, result._replace(n_iter=stuck.n_iter + result.n_iter)
                )
        return None

    def _diagnose(self, family: Family, result: Result) -> Diagnosis:
        scales, units, reach = self.scales, np.ones(len(self.parts)), 0.0
        for index, (link, part) in enumerate(zip(family.links, self.parts)):
            if index == 0 and family.location:
                units[0] = scales.spread
            elif link not in UNITLESS:
                level = np.linalg.norm(result.point.coefficients[part])
                units[index] = max(level, scales.spread if index == 0 or family.spread else 1)
            reach += result.step[part] @ result.step[part] / units[index] ** 2
        # No row of an orthonormal design is longer than the square root of the row count.
        suspect = np.sqrt(reach * self.training.n_rows) > STILL
        likelihood = replace(self.likelihood, family=family)
        diagnosis = diagnose(likelihood, result, units, suspect, self._blame, self.parts[0].stop)
        if diagnosis.warning and family.spread and self.parts[0].stop >= self.training.n_rows:
            return Diagnosis.of(NoMaximumWarning(TOO_FEW_ROWS))
        return diagnosis

    def _blame(self, index: int, direction: Array) -> str:
        places = self.coordinates.culprits(index, direction)
        self.status[index][places + 1 if places.size else 0] = "unbounded"
        names = labels(self.problem.data.names, self.problem.columns[index][places])
        return f"see the columns {listed(names)}" if names else "in every row"

    def _uncertainty(self, result: Result) -> tuple[Any, float]:
        """Return a root of the covariance, and the effective number of coefficients."""
        if self.coordinates.predictor.wide:
            return None, np.nan
        prior, curvature = result.prior, result.point.curvature
        if self.family.smoothed() or not result.converged:  # the observed curvature says nothing
            prior = Prior(prior.precision)
            curvature = self.likelihood.expected_curvature(result.point.coefficients)
        root = inverse_root(prior.curvature(curvature))
        return root, float(len(root) - prior.precision @ np.einsum("ij,ij->i", root, root))

    def _model(self, result: Result, diagnosis: Diagnosis) -> Posterior:
        problem, family, strengths = self.problem, self.family, self.coordinates.strengths
        coefficients, value = result.point.coefficients.copy(), result.point.value
        if family.smoothed() or diagnosis.warning:  # the solver's value was that of a stand-in
            value = self.likelihood.evaluate(coefficients, order=0).value
        coefficients[:1] += self.origin
        root, effective_df = self._uncertainty(result)
        transform = block_diagonal([basis.transform for basis in self.coordinates.bases])
        predictor = replace(
            self.coordinates.predictor,
            transform=transform if root is None else transform @ root,
            base=transform @ coefficients,
            rotations=(),
        )
        if not problem.fit_intercept:
            self.status[0][0] = "absent"
        integrated = self.integrates and root is not None
        saturated = family.spread and not strengths[0] and self.training.total <= self.parts[0].stop
        return Posterior(
            response=problem.data.response,
            training=self.training,
            log_likelihood=self.training.constant - value,
            converged=diagnosis.warning is None,
            n_iter=result.n_iter,
            notes=diagnosis.notes,
            limits=extrapolation_limits(family, result.point.ranges, problem.extrapolation_limit),
            predictor=predictor,
            status=np.concatenate(self.status),
            effective_df=effective_df,
            method="marginal" if integrated else "penalised" if any(strengths) else "ml",
            withheld=TOO_WIDE if root is None else NO_RESIDUALS if saturated else None,
        )
