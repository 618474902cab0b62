"""Fit any family whose parameters are linear in X: search, check the model, keep a posterior."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import labels, listed
from ..fitting.cone import Cone
from ..fitting.coordinates import LEVEL_SMOOTHING, Coordinates
from ..fitting.laplace import log_integral
from ..fitting.likelihood import Likelihood
from ..fitting.limits import NO_RESIDUALS, TOO_FEW_ROWS, TOO_WIDE
from ..fitting.method import Guard, adjustments
from ..fitting.newton import Penalty, Solution
from ..fitting.outcome import (
    Diagnosis,
    Outcome,
    collapse_message,
    is_held_back,
    location_is_unbounded,
)
from ..fitting.problem import Fit, Group, Problem
from ..fitting.scoring import Scoring
from ..fitting.search import MAX_ITER, Found, Search
from ..guards.misfit import check_coverage
from ..guards.protected_mean import Blend, protect_mean
from ..guards.tempered_mean import can_temper, tempered_fit
from ..least_squares.bases import Basis
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal, consecutive
from ..linalg.curvature import Curvature, Inverse, plus_diagonal
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Covariance
from ..posterior.model import extrapolation_limits
from ..stopping import Stop
from .covariance import InvertedMaximum

#: With fewer residual degrees of freedom than this, a penalised mean passes through every row.
_LEAST_RESIDUAL_DF = 0.5


def counting(problem: Problem) -> tuple[Problem, Callable[[], int]]:
    """Return the same problem, and a function that says how many iterations it has taken."""
    iterations = count()

    def progress() -> bool:
        next(iterations)
        return problem.progress()

    most = problem.max_iter or MAX_ITER
    return replace(problem, progress=progress), lambda: min(max(next(iterations), 1), most)


def fit_linear(problem: Problem) -> Fit:
    """Return the fitted model, with ``alphas_`` as its attributes."""
    problem, n_iter = counting(problem)
    linear = LinearFit(Coordinates(problem))
    if linear.is_winsorised and linear.noise_follows_tails():
        linear = LinearFit(linear.coordinates.without_winsorising())
    return linear.result(n_iter())


class LinearFit:
    """The search for a maximum, the checks on it, and the posterior that follows."""

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.problem = coordinates, coordinates.problem
        self.training, self.family = self.problem.data.training, coordinates.family
        self.status = [
            _status(*each)
            for each in zip(coordinates.bases, coordinates.smoothings, coordinates.groups)
        ]
        self.blend: Blend | None = None
        #: The inverse information of a tempered fit, in which each parameter was fitted alone.
        self.inverse: Inverse | None = None
        self._search(Search(coordinates))

    def _search(self, search: Search) -> None:
        family, scales = self.family, self.coordinates.scales
        is_exact = family.spread and scales.noise == scales.floor and family.plain is family
        if is_exact and not self._breaks_slopes(self.coordinates.starts()[0]):
            self.found, self.diagnosis = self._noise_free(search)
            return
        self.found = search.run() if self.problem.start is None else self._from_guide(search)
        examination = search.examine(self.found)
        findings = examination.findings()
        protects = Guard.BLEND in self.problem.method.guards and self.blend is None
        if protects and not location_is_unbounded(findings):
            self.found, self.blend = protect_mean(search, self.found)
            if self.blend is not None:
                examination = search.examine(self.found)
                findings = examination.findings()
        self.diagnosis = examination.diagnose(findings, self._blame)
        is_crowded = search.size >= self.training.n_rows and self.problem.start is None
        if family.spread and is_crowded and self._interpolates():
            self.diagnosis = Diagnosis.failure(Outcome.COLLAPSE, TOO_FEW_ROWS)

    def _from_guide(self, search: Search) -> Found:
        """Finish a model of automatic terms by Fisher scoring, from the fit that chose them."""
        assert self.problem.start is not None
        start = self.problem.start(scoring := Scoring(search))
        if Guard.TEMPERING in self.problem.method.guards and can_temper(scoring):
            found, blend, inverse = tempered_fit(scoring, start)
            if not self._breaks_slopes(found.coefficients):
                self.blend, self.inverse = blend, inverse
                return found
        return search.within_cone(scoring.finished(start))

    def _breaks_slopes(self, coefficients: Array) -> bool:
        return bool(self.problem.slopes and len(Cone(self.coordinates).broken(coefficients)))

    def _noise_free(self, search: Search) -> tuple[Found, Diagnosis]:
        coordinates = self.coordinates
        point = coordinates.likelihood.evaluate(start := coordinates.starts()[0])
        solution, ridges = Solution.at(point, Stop.NO_PROGRESS), coordinates.ridges()
        found = Found(
            coordinates.likelihood, solution, ridges, Penalty(0 * start), search.integrable
        )
        noise = self.family.parameters[self.family.noise]
        message = collapse_message(noise, "that is every row: y has no noise")
        return found, Diagnosis.failure(Outcome.COLLAPSE, message)

    def _interpolates(self) -> bool:
        """Return whether the location passes through every row, or the fit has failed already."""
        if self.diagnosis.warning or self.coordinates.predictor.wide:
            return self.diagnosis.warning is not None
        location, found = self.coordinates.parts[0], self.found
        information = self.coordinates.likelihood.first_information(found.coefficients)
        precision = found.penalty.precision[location]
        inverse = Inverse.of(plus_diagonal(information[location, location], precision))
        return self.training.total - inverse.effective_df(precision).sum() < _LEAST_RESIDUAL_DF

    @property
    def is_winsorised(self) -> bool:
        return any(basis.winsor_limits is not None for basis in self.coordinates.bases)

    def noise_follows_tails(self) -> bool:
        """Return whether the rows beyond the winsorising limits are more likely unwinsorised."""
        coordinates, coefficients = self.coordinates, self.found.coefficients
        winsorised = coordinates.likelihood
        terms: Any = coordinates.predictor.terms
        opened = tuple(
            replace(term, winsor_limits=None) if term.parameter else term for term in terms
        )
        predictor = replace(coordinates.predictor, terms=opened)
        free = replace(winsorised, predictor=predictor, rows=coordinates.rows)
        return free.evaluate(coefficients, 0).value <= winsorised.evaluate(coefficients, 0).value

    def _blame(self, index: int, direction: Array) -> str:
        places = self.coordinates.culprits(index, direction)
        self.status[index][places + 1 if places.size else 0] = "unbounded"
        names = labels(self.problem.data.names, self.coordinates.bases[index].columns[places])
        return f"see the columns {listed(names)}" if names else "in every row"

    @property
    def _likelihood(self) -> Likelihood:
        """The likelihood in the coordinates of the fit, without any soft bounds."""
        return self.coordinates.likelihood

    def _misfit(self) -> Warning | None:
        family, problem = self.family, self.problem
        is_testable = family.kind == "continuous" and problem.data.response.complete
        if Guard.MISFIT not in problem.method.guards or family.follows_variance or not is_testable:
            return None
        return check_coverage(self._likelihood, self.found.coefficients)

    def log_likelihood(self) -> float:
        solution = self.found.solution
        value, adjustment = solution.point.value, solution.point.adjustment
        if self.diagnosis.outcome is not Outcome.MAXIMUM:
            # That value may include a soft bound's penalty.
            value = self.coordinates.likelihood.evaluate(self.found.coefficients, order=0).value
        elif adjustment is not None:
            step = solution.point.coefficients - solution.evaluated.coefficients
            value -= adjustment.value + step @ adjustment.gradient_after(step / 2)
        return self.training.constant - value

    def _marginal_log_likelihood(self, log_likelihood: float) -> float:
        """Return the log-likelihood with the penalised coefficients integrated out.

        A restricted method integrates out the location's free ones too, where it can.
        """
        coordinates, found = self.coordinates, self.found
        if self.inverse is not None:  # no one criterion was maximised
            return np.nan
        if self.blend is not None:  # a blended mean is not at the maximum
            found = self.blend.joint
            loss = coordinates.likelihood.evaluate(found.coefficients, order=0).value
            log_likelihood = self.training.constant - loss
        free = coordinates.free(found.penalty.precision)
        has_integral = found.restricted or len(coordinates.parts) == 1
        restricted = self.problem.method.restricted and has_integral and 0 not in self.family.pinned
        maximised = free & (coordinates.owners > 0) if restricted else free
        if maximised.all():
            return log_likelihood
        if coordinates.predictor.wide or self.diagnosis.warning or not found.is_maximum:
            return np.nan
        precision = np.where(free, 0.0, found.penalty.precision)
        integral = log_integral(found.coefficients, self._curvature(found), precision, maximised)
        return log_likelihood + integral + (coordinates.flat_prior_constant() if restricted else 0)

    def _curvature(self, found: Found) -> Curvature:
        """Return the penalised curvature."""
        likelihood = self.coordinates.likelihood
        if found.solution.converged and found.cone is None:
            curvature = likelihood.usable_curvature(found.solution.point)
        else:  # away from an interior maximum, the observed curvature may be indefinite
            curvature = likelihood.expected_curvature(found.coefficients)
        return plus_diagonal(curvature, found.penalty.precision)

    def _inverse(self) -> Inverse:
        return self.inverse or Inverse.of(self._curvature(self.found))

    def _method(self) -> str:
        """Return what the estimate is, as `Posterior.method` names it."""
        if self.found.restricted and self.problem.method.restricted:
            return self.problem.method.name
        penalised = any(self.coordinates.smoothings) or any(self.coordinates.groups)
        return "penalised" if penalised or self.diagnosis.outcome is Outcome.CEILING else "ml"

    def _withheld(self) -> str | None:
        """Return the reason for which there are no standard errors, if there is one."""
        coordinates = self.coordinates
        needs_residuals = self.family.spread and not coordinates.smoothings[0]
        return NO_RESIDUALS if needs_residuals and coordinates.squares.residual_df == 0 else None

    def _alphas(self) -> dict[str, float]:
        """Return the penalty (alpha) of the ridge on each parameter's plain columns."""
        coordinates, names = self.coordinates, self.family.parameters
        method, given = self.problem.method, self.problem.smoothings
        alphas = dict.fromkeys(names, 0.0)
        for ridge in reversed(self.found.ridges):  # so that the plain columns' ridge comes last
            if coordinates.smoothings[index := coordinates.owners[ridge.part.start]]:
                alphas[names[index]] = float(ridge.smoothing)
            elif ridge.role == "factors" and method.smoothing(given[index], index):
                alphas[names[index]] = float(ridge.smoothing / LEVEL_SMOOTHING)
        return alphas

    def _raw_coefficients(self, to_raw: Affine) -> tuple[Array, Array | None]:
        """Return the raw coefficients, at which any monotone slopes hold, and any bounds."""
        coefficients, bounds = self.found.coefficients, None
        if not self.problem.slopes:
            mode = to_raw(coefficients)
        else:
            cone = Cone(self.coordinates)
            bounds, is_bound = cone.coefficient_bounds(coefficients)
            mode = np.where(is_bound, 0.0, to_raw(cone.inside(coefficients)))
            for own, part in zip(self.status, consecutive(list(map(len, self.status)))):
                own[is_bound[part]] = "bound"
            if not self.problem.fit_intercept:
                bounds[:, 0] = 0
        mode[0] += self.coordinates.origin
        return mode, bounds

    def result(self, n_iter: int) -> Fit:
        """Return the posterior, with the notes and the warning that the checks have given."""
        coordinates, problem, found = self.coordinates, self.problem, self.found
        wide, converged = coordinates.predictor.wide, self.diagnosis.warning is None
        to_raw = Affine(block_diagonal([basis.transform for basis in coordinates.bases]))
        mode, bounds = self._raw_coefficients(to_raw)
        if wide:
            df = np.full(1, np.nan)
            fields = dict[str, Any](covariance=Covariance.unknown(len(mode), TOO_WIDE))
        else:
            inverse = self._inverse()
            df = inverse.effective_df(found.penalty.precision)
            if found.cone is not None and len(found.cone.binding):
                information = self._likelihood.expected_curvature(found.coefficients)
                df -= found.cone.lost_df(inverse, information)
            maximum = InvertedMaximum(coordinates, found, self.blend, inverse, to_raw)
            fields = maximum.fields(self.status, float(df.sum()), converged, self._withheld())
        if not problem.fit_intercept:
            self.status[0][0] = "absent"
        departures = self.blend, fields.get("overdispersion")
        notes = [*self.diagnosis.notes, *(each.note for each in departures if each)]
        if misfit := self._misfit() if converged else None:
            notes.append(str(misfit))
        acted = {
            Guard.CLIPPING: self.is_winsorised,
            Guard.CEILING: is_held_back(found.likelihood.family, found.solution.point),
            Guard.BLEND if self.inverse is None else Guard.TEMPERING: self.blend,
            Guard.OVERDISPERSION: fields.get("overdispersion"),
            Guard.MISFIT: misfit,
        }
        ranges, log_likelihood = found.solution.point.ranges[1:], self.log_likelihood()
        model = Posterior(
            response=problem.data.response,
            training=self.training,
            log_likelihood=log_likelihood,
            marginal_log_likelihood=self._marginal_log_likelihood(log_likelihood),
            converged=converged,
            outcome=self.diagnosis.outcome.value,
            n_iter=n_iter,
            notes=tuple(notes),
            adjustments=adjustments(acted),
            limits=extrapolation_limits(self.family, ranges, problem.extrapolation_limit),
            predictor=coordinates.predictor_of(coordinates.bases, fitted=True),
            mode=mode,
            bounds=bounds,
            effective_df=float(df.sum()),
            status=np.concatenate(self.status),
            method=self._method(),
            **fields,
        )
        described = self._describe_coefficients(df) if problem.groups and not wide else None
        attributes, warning = {"alphas_": self._alphas()}, self.diagnosis.warning or misfit
        return Fit(model, attributes, warning, described, moments=coordinates.moments)

    def _describe_coefficients(self, shares: Array) -> tuple[Array, Array]:
        """Return each raw coefficient's effective degrees of freedom and its prior deviation."""
        coordinates, df, deviations = self.coordinates, [], []
        for plain, part in zip(coordinates.plain, coordinates.parts):
            own, precision = shares[part], self.found.penalty.precision[part][plain.size :]
            varying = ~plain.aliased
            slopes = (own[: plain.size].sum() - varying[0]) / max(varying[1:].sum(), 1)
            df += [varying * min(slopes, 1), own[plain.size :]]
            deviations += [np.zeros(len(varying)), precision**-0.5]
        return np.concatenate(df), np.concatenate(deviations)


def _status(basis: Basis, smoothing: Any, groups: Sequence[Group]) -> Array:
    """Return what is known before the fit of each raw coefficient's `Posterior.status`."""
    status = np.where(basis.aliased, "aliased", "shrunk" if smoothing else "").astype("U9")
    if smoothing:
        status[0] = ""
    for group in groups:
        status[1 + basis.columns.searchsorted(group.columns)] = "shrunk" if group.smoothing else ""
    return status
