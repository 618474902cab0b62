"""Fit any family whose parameters are linear in X: search, check the model, keep a posterior."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import labels, listed
from ..families.wrapper import Wrapper
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import inverse_root, plus_diagonal
from ..posterior.coefficients import Posterior
from ..posterior.model import extrapolation_limits
from ..terms.predictor import LinearPredictor
from .calibration import check_coverage
from .coordinates import Coordinates
from .draws import draw_coefficients
from .fences import DISTANCES, with_open_ends
from .limits import NO_RESIDUALS, TOO_FEW_ROWS, TOO_WIDE
from .newton import Penalty, Solution
from .outcome import Diagnosis, Outcome, collapse_message, first_is_unbounded
from .overdispersion import widen
from .problem import Fit, Problem
from .protected_mean import Blend, protect_mean
from .ridges import strength_errors
from .search import MAX_ITER, Found, Search
from .stopping import Stop

#: The log-likelihood that a fence's position must earn, as if it were two more coefficients.
_WORTH_A_FENCE = 2.0
#: With fewer residual degrees of freedom than this, a penalised mean passes through every row.
_LEAST_RESIDUAL_DF = 0.5


def fit_linear(problem: Problem) -> Fit:
    """Return the fitted model, with ``alphas_`` as its attributes."""
    iterations = count()

    def progress() -> bool:
        next(iterations)
        return problem.progress()

    fit = _fit_tails(Coordinates(replace(problem, progress=progress)))
    return fit.result(min(max(next(iterations), 1), problem.max_iter or MAX_ITER))


def _fit_tails(coordinates: Coordinates) -> "_LinearFit":
    """Keep the noise's fences, unless the rows beyond them show that no fence would do better."""
    fit = fenced = _LinearFit(coordinates)
    if fit.blend is not None and fit.blend.share > 0.5:
        return fit  # far out, the residuals of a wrong mean would pass for noise
    while (distance := fit.best_fence_distance()) > fit.coordinates.fence_distance:
        fit = _LinearFit(coordinates.with_fences_at(distance))
    if fit is fenced or not fit.is_fenced:
        return fit
    free = _LinearFit(coordinates.with_fences_at(np.inf))
    return free if free.log_likelihood() > fit.log_likelihood() - _WORTH_A_FENCE else fenced


class _LinearFit:
    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.problem = coordinates, coordinates.problem
        self.training, self.family = self.problem.data.training, coordinates.family
        self.status = [
            np.append(
                np.where(plain.aliased, "aliased", "shrunk" if strength else ""),
                ["shrunk"] * (len(basis.columns) - len(plain.columns)),
            ).astype("U9")
            for plain, basis, strength in zip(
                coordinates.plain, coordinates.bases, coordinates.strengths
            )
        ]
        for status, strength in zip(self.status, coordinates.strengths):
            status[0] = "" if strength else status[0]
        self.blend: Blend | None = None
        search, family, scales = Search(coordinates), self.family, coordinates.scales
        if family.spread and scales.noise == scales.floor and not isinstance(family, Wrapper):
            self.found, self.diagnosis = self._noise_free(search)
            return
        self.found = search.run()
        findings = (examination := search.examine(self.found)).findings()
        if self.problem.method == "marginal" and not first_is_unbounded(findings):
            self.found, self.blend = protect_mean(search, self.found)
        if self.blend is not None:
            findings = (examination := search.examine(self.found)).findings()
        self.diagnosis = examination.diagnose(findings, self._blame)
        if family.spread and search.size >= self.training.n_rows and self._interpolates():
            self.diagnosis = Diagnosis.failure(Outcome.COLLAPSE, TOO_FEW_ROWS)

    def _noise_free(self, search: Search) -> tuple[Found, Diagnosis]:
        coordinates = self.coordinates
        point = coordinates.likelihood.evaluate(start := coordinates.starts()[0])
        solution, ridges = Solution.at(point, Stop.NO_PROGRESS), coordinates.ridges()
        found = Found(
            coordinates.likelihood, solution, ridges, Penalty(0 * start), search.integrable
        )
        message = collapse_message(self.family.parameters[1], "that is every row: y has no noise")
        return found, Diagnosis.failure(Outcome.COLLAPSE, message)

    def _interpolates(self) -> bool:
        if self.diagnosis.warning or self.coordinates.predictor.wide:
            return self.diagnosis.warning is not None
        first, found = self.coordinates.parts[0], self.found
        information = self.coordinates.likelihood.first_information(found.coefficients)
        precision = found.penalty.precision[first]
        root = inverse_root(plus_diagonal(information[first, first], precision))
        return self.training.total - _effective_df(root, precision) < _LEAST_RESIDUAL_DF

    @property
    def is_fenced(self) -> bool:
        return any(basis.fences is not None for basis in self.coordinates.bases)

    def best_fence_distance(self) -> float:
        """Return the distance at which the rows in the long tails are most likely."""
        coordinates, losses = self.coordinates, {}
        if not self.is_fenced:
            return coordinates.fence_distance
        for distance in reversed(DISTANCES[DISTANCES.index(coordinates.fence_distance) :]):
            fences = {
                index: with_open_ends(limits, len(coordinates.bases[index].columns))
                for index, limits in coordinates.fences_at(distance).items()
            }
            terms: Any = coordinates.predictor.terms
            moved = [
                replace(t, fences=fences.get(t.parameter)) if t.parameter else t for t in terms
            ]
            predictor = LinearPredictor(tuple(moved), coordinates.predictor.wide)
            likelihood = replace(coordinates.likelihood, predictor=predictor, rows=coordinates.rows)
            cost = _WORTH_A_FENCE if fences and distance > coordinates.fence_distance else 0.0
            losses[distance] = likelihood.evaluate(self.found.coefficients, order=0).value + cost
        return min(losses, key=losses.__getitem__)

    def _blame(self, index: int, direction: Array) -> str:
        places = self.coordinates.culprits(index, direction)
        self.status[index][places + 1 if places.size else 0] = "unbounded"
        names = labels(self.problem.data.names, self.problem.columns[index][places])
        return f"see the columns {listed(names)}" if names else "in every row"

    def _misfit(self) -> Warning | None:
        family, problem = self.family, self.problem
        exempt = family.follows_variance or family.kind != "continuous" or problem.method == "ml"
        if exempt or not problem.data.response.complete:
            return None
        return check_coverage(self.coordinates.likelihood, self.found.coefficients)

    def log_likelihood(self) -> float:
        solution = self.found.solution
        value, cost = solution.point.value, solution.point.adjustment
        if self.family.smoothed() or self.diagnosis.outcome is not Outcome.MAXIMUM:
            # That value may be a stand-in's, or include a wall's charge.
            value = self.coordinates.likelihood.evaluate(self.found.coefficients, order=0).value
        elif cost is not None:
            step = solution.point.coefficients - solution.evaluated.coefficients
            value -= cost.value + step @ (cost.gradient + np.dot(cost.curvature, step) / 2)
        return self.training.constant - value

    def _uncertainty(self, transform: Array) -> tuple[Array, dict[str, Any]]:
        """Return a root of the raw covariance, and the posterior's other fields that go with it."""
        coordinates, found, family = self.coordinates, self.found, self.family
        curvature, mode = found.solution.point.curvature, transform @ found.coefficients
        if family.kinked or not found.solution.converged:  # the observed curvature says nothing
            curvature = coordinates.likelihood.expected_curvature(found.coefficients)
        root = inverse_root(plus_diagonal(curvature, found.penalty.precision))
        fields: dict[str, Any] = {"effective_df": _effective_df(root, found.penalty.precision)}
        self.df = 1 - found.penalty.precision * np.vecdot(root, root)
        equations, errors = [(mode, transform @ root)], None
        if any(coordinates.groups):
            errors = strength_errors(found.ridges, found.coefficients, root)
            fields["equations"] = equations
            shares = root @ (root.T * np.sqrt(found.penalty.precision))
            fields["prior_errors"] = self._errors(transform @ shares)
        if self.blend is not None:
            size = len(self.blend.root)
            equations = fields["equations"] = [
                *self.blend.equations,
                (mode, transform @ root[:, size:]),
            ]
            root = block_diagonal([self.blend.root, root[size:, size:]])
        elif family.censored or family.truncated:
            draws = draw_coefficients(coordinates, found, root)
            fields["draws"] = None if draws is None else transform @ draws
        if family.plain.fixed_dispersion and self.problem.method == "marginal":
            response = self.problem.data.response
            if wider := widen(
                coordinates.likelihood,
                response,
                self.training,
                found.coefficients,
                root,
                fields["effective_df"],
            ):
                (fields["overdispersion"], root), fields["equations"] = wider, equations
        root = transform @ (root if errors is None else np.hstack([root, errors]))
        if any(basis.unseen is not None for basis in coordinates.bases):
            root = np.hstack([root, self._unseen_root()])
        return root, fields

    def _errors(self, root: Array) -> Array:
        """Return the standard errors that go with a root of a raw covariance."""
        predictor = self.coordinates.predictor_of(self.coordinates.bases, fitted=True)
        return np.linalg.norm(predictor.in_user_units(root), axis=1)

    def _unseen_root(self) -> Array:
        """Return a root of the prior covariance, along directions that no training row involves."""
        coordinates = self.coordinates
        roots = [basis.transform[:, :0] for basis in coordinates.bases]
        for ridge in reversed(self.found.ridges):  # the plain columns' is a parameter's first
            index = coordinates.owners[ridge.part.start]
            if (unseen := coordinates.bases[index].unseen) is not None:
                roots[index] = unseen * (ridge.unit / np.sqrt(ridge.strength))
        return block_diagonal(roots)

    def result(self, n_iter: int) -> Fit:
        coordinates, problem, found = self.coordinates, self.problem, self.found
        family, strengths, wide = self.family, coordinates.strengths, coordinates.predictor.wide
        transform = block_diagonal([basis.transform for basis in coordinates.bases])
        root, fields = None, dict[str, Any](effective_df=np.nan)
        if not wide:
            root, fields = self._uncertainty(transform)
        mode = transform @ found.coefficients
        mode[0] += coordinates.origin
        for raw, _ in fields.get("equations", ()):
            raw[0] += coordinates.origin
        if not problem.fit_intercept:
            self.status[0][0] = "absent"
        saturated = family.spread and not strengths[0] and coordinates.squares.residual_df == 0
        ranges = found.solution.point.ranges[1:]
        departures = self.blend, fields.get("overdispersion")
        notes = [*self.diagnosis.notes, *(each.note for each in departures if each)]
        if (warning := self.diagnosis.warning) is None and (warning := self._misfit()):
            notes.append(str(warning))
        model = Posterior(
            response=problem.data.response,
            training=self.training,
            log_likelihood=self.log_likelihood(),
            converged=self.diagnosis.warning is None,
            outcome=self.diagnosis.outcome.value,
            n_iter=n_iter,
            notes=tuple(notes),
            limits=extrapolation_limits(family, ranges, problem.extrapolation_limit),
            predictor=coordinates.predictor_of(coordinates.bases, fitted=True),
            mode=mode,
            root=root,
            status=np.concatenate(self.status),
            method="marginal"
            if found.restricted
            else "penalised"
            if any(strengths)
            or any(coordinates.groups)
            or self.diagnosis.outcome is Outcome.CEILING
            else "ml",
            withheld=TOO_WIDE if wide else NO_RESIDUALS if saturated else None,
            **fields,
        )
        alphas = dict.fromkeys(family.parameters, 0.0)
        for ridge in reversed(found.ridges):  # the plain columns' is a parameter's first
            if strengths[index := coordinates.owners[ridge.part.start]]:
                alphas[family.parameters[index]] = float(ridge.strength)
        described = self._describe_coefficients() if problem.groups and not wide else None
        return Fit(model, {"alphas_": alphas}, warning, described)

    def _describe_coefficients(self) -> tuple[Array, Array]:
        """Return each raw coefficient's effective degrees of freedom and its prior deviation."""
        coordinates, df, deviations = self.coordinates, [], []
        for plain, part in zip(coordinates.plain, coordinates.parts):
            own, precision = self.df[part], self.found.penalty.precision[part][plain.size :]
            varying = ~plain.aliased
            slopes = (own[: plain.size].sum() - varying[0]) / max(varying[1:].sum(), 1)
            df += [varying * min(slopes, 1), own[plain.size :]]
            deviations += [np.zeros(len(varying)), precision**-0.5]
        return np.concatenate(df), np.concatenate(deviations)


def _effective_df(root: Array, precision: Array) -> float:
    """Return the trace of the hat matrix, from a root of the posterior covariance."""
    return float(len(root) - precision @ np.vecdot(root, root))
