"""Fit a model with `Random` terms: start from the fit without them, and integrate them out."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.rows import Rows
from ..fitting.coordinates import Coordinates
from ..fitting.likelihood import Likelihood, Point
from ..fitting.method import Guard, adjustments
from ..fitting.newton import Penalty, Solution
from ..fitting.outcome import Finding, is_held_back
from ..fitting.problem import Fit
from ..fitting.search import Found, Search
from ..fitting.unshrinking import followed, is_orthogonal, unshrinking, weak_precision
from ..guards.overdispersion import Counts, counts_of, moment_estimate, score_sums, widen
from ..guards.protected_mean import doubt
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal
from ..linalg.design import dense
from ..linear.covariance import undetermined
from ..linear.fit import LinearFit
from ..linear.modelled_noise import allow_for_noise, matters
from ..posterior.coefficients import Posterior
from ..posterior.covariance import covariance_of
from ..posterior.model import extrapolation_limits
from .layout import Layout
from .marginal import Evaluation
from .maximum import maximise
from .posterior import JointPosterior


def can_integrate(coordinates: Coordinates) -> bool:
    """Return whether the other columns fit in a dense design, and the log density is smooth."""
    predictor, scales = coordinates.predictor, coordinates.scales
    is_noise_free = coordinates.family.spread and scales.noise == scales.floor
    return not (predictor.wide or predictor.sparse or coordinates.family.kinked or is_noise_free)


class MixedFit(LinearFit):
    """``coordinates`` are those of the model without its `Random` terms."""

    def __init__(self, coordinates: Coordinates, layout: Layout, coded: Rows) -> None:
        self.layout, self.coded = layout, coded
        super().__init__(coordinates)

    def _search(self, search: Search) -> None:
        coordinates = self.coordinates
        records = self.layout.records(coordinates, self.coded)
        self.maximum = maximum = maximise(search, records)
        self.joint = self._posterior(point := maximum.point)
        #: The training rows, in the fitted model's columns.
        self.rows = self.layout.expander.expanded(self.coded)
        self.predictor, self.places = self.layout.predictor(coordinates, self.rows.sparse)
        # The usual examination looks at the coefficients, with the effects held.
        coefficients, precision = point.modes.coefficients, point.objective.precision
        size, family = len(precision), search.soft_bounded(self.problem.data.response.recorded)
        directions = self._to_raw(np.eye(len(self.joint.mean), size))
        to_raw = Affine(directions, self._mode - directions @ coefficients)
        ranges = np.array([[np.min(eta), np.max(eta)] for eta in point.modes.eta])
        gradient = point.gradient[:size] - precision * coefficients
        curvature = self.joint.curvature[:size, :size] - np.diag(precision)
        at = Point(coefficients, point.value, gradient, curvature, ranges)
        self.found = Found(
            Likelihood(family, self.predictor, self.rows, to_raw),
            Solution(at, at, self._next_step[:size], maximum.stop, 1),
            maximum.ridges,
            Penalty(precision),
            restricted=bool(point.objective.integrated.any()),
        )
        examination = search.examine(self.found)
        findings = list(filter(self._counts_against, examination.findings()))
        self.diagnosis = examination.diagnose(findings, self._blame)

    @property
    def _next_step(self) -> Array:
        return self.maximum.step

    def _posterior(self, point: Evaluation) -> JointPosterior:
        return JointPosterior(point)

    def _counts_against(self, finding: Finding) -> bool:
        """Return whether a finding means what it would without the effects."""
        return True

    @property
    def doubts_mean(self) -> bool:
        """Whether the guard against a wrong mean would act, if the effects were known."""
        if Guard.BLEND not in self._guards or len(self.coordinates.parts) == 1:
            return False
        given = copy(self.coordinates)
        given.likelihood = self._likelihood
        return doubt(Search(given), self.found) > 0

    @cached_property
    def _transform(self) -> Array:
        return block_diagonal([basis.transform for basis in self.coordinates.bases])

    def _placed(self, values: Array) -> Array:
        """Move the other raw coefficients, and then the effects, to their places."""
        result = np.empty_like(values)
        result[self.places] = values
        return result

    def _to_raw(self, values: Array) -> Array:
        """Convert a vector, or columns, of the solver's coefficients and then the effects."""
        size = self.joint.size
        return self._placed(np.concatenate([self._transform @ values[:size], values[size:]]))

    @cached_property
    def _mode(self) -> Array:
        mode = self._to_raw(self.joint.mean)
        mode[0] += self.coordinates.origin
        return mode

    @property
    def _likelihood(self) -> Likelihood:
        return replace(self.found.likelihood, family=self.problem.data.response.recorded)

    def _covariance(self, df: float) -> dict[str, Any]:
        """Return the posterior's fields that describe its covariance."""
        joint, data, point = self.joint, self.problem.data, self.maximum.point
        own, shared = sparse.coo_array(joint.roots[0]), joint.roots[1]
        rows = self.places[own.row + len(self.places) - len(joint.mean)]
        own = sparse.csr_array((own.data, (rows, own.col)), (len(self.places), own.shape[1]))
        given, following = self._to_raw(shared), self._to_raw(joint.following)
        if not self.predictor.sparse:
            given, own = np.hstack([dense(own), given]), None
        root = curvature_root = np.hstack([given, following[:, : joint.size]])
        # Joint modes add up to y as they are. Conditional means do so once they are averaged over.
        n_conditional = None if point.objective.joint else given.shape[1]
        fields: dict[str, Any] = {}
        if (counts := self._counts(len(root))) is not None:
            sums = score_sums(counts, data.training)
            if (found := moment_estimate(sums, df)) is not None:
                found, root, own = widen(counts, data.response, found, sums, root, own)
                fields["overdispersion"] = found
        errors = self._to_raw(joint.smoothing_errors(self.found.ridges))
        root = np.hstack([root, following[:, joint.size :], errors])
        if (moves := undetermined(self.coordinates, joint.following)) is not None:
            moves.resize(len(root), moves.shape[1])
            moves = moves[np.argsort(self.places)]
        covariance = covariance_of(
            root,
            sparse_root=own,
            curvature_root=curvature_root,
            n_conditional=n_conditional,
            undetermined=moves,
            **self._for_tests(),
        )
        return fields | {"covariance": covariance}

    def _for_tests(self) -> dict[str, Any]:
        """Return the fields of the covariance that only inference reads."""
        joint, found, coordinates = self.joint, self.found, self.coordinates
        fitted, size = found.penalty.precision, len(joint.mean)
        moves = unshrinking(
            joint.mean, joint.following, fitted, weak_precision(found.ridges, fitted)
        )
        is_plain = list(joint.effects.designs) == [0] and not self.layout.expander.processes
        is_regular = is_plain and self.diagnosis.warning is None and not self.predictor.sparse
        if moves is not None and is_regular and is_orthogonal(self.family):
            first = coordinates.parts[0].stop
            moves = followed(found, joint.following, moves, first, first)
        parts = {"unshrinking": None if moves is None else self._to_raw(moves)}
        if is_regular and matters(coordinates, joint.following, moves):
            own, shared = joint.roots
            root = np.hstack([dense(own), shared, joint.following[:, : joint.size]])
            to_raw = Affine(self._to_raw(np.eye(size)), found.likelihood.to_raw.origin)
            likelihood = replace(self._likelihood, to_raw=to_raw)
            parts |= allow_for_noise(coordinates, likelihood, found, root, self._to_raw)
        return parts

    def _counts(self, size: int) -> Counts | None:
        """Return the fitted counts in the raw coefficients, if their dispersion is to be tested."""
        if not (self.family.plain.fixed_dispersion and Guard.OVERDISPERSION in self._guards):
            return None
        raw = replace(self._likelihood, to_raw=Affine(sparse.eye_array(size, format="csr")))
        return counts_of(raw, self.problem.data.response, self.training, self._mode)

    @property
    def _guards(self) -> frozenset[Guard]:
        return self.problem.method.guards

    def log_likelihood(self) -> float:
        records = replace(self.maximum.point.records, family=self.family)
        eta = records.eta(self.maximum.point.modes.coefficients, self.maximum.point.means)
        return self.training.constant + float(records.expand(eta, 0).values.sum())

    def _criterion(self) -> float:
        """Return the value that was maximised, with its constants."""
        is_restricted = self.maximum.point.objective.integrated.all()
        restricted = is_restricted and self.problem.method.restricted
        constant = self.coordinates.flat_prior_constant() if restricted else 0.0
        return self.training.constant + constant - self.maximum.criterion

    def result(self, n_iter: int) -> Fit:
        """Return the posterior, with the notes and the warning that the checks have given."""
        problem, joint, warning = self.problem, self.joint, self.diagnosis.warning
        fields = self._covariance(df := joint.effective_df)
        misfit = None if warning else self._misfit()
        overdispersion, point = fields.get("overdispersion"), self.found.solution.point
        notes = [*self.diagnosis.notes, *([overdispersion.note] if overdispersion else ())]
        acted = {
            Guard.CLIPPING: self.is_winsorised,
            Guard.CEILING: is_held_back(self.found.likelihood.family, point),
            Guard.OVERDISPERSION: overdispersion,
            Guard.MISFIT: misfit,
        }
        if not problem.fit_intercept:
            self.status[0][0] = "absent"
        shrunk = np.full(len(joint.mean) - joint.size, "shrunk")
        model = Posterior(
            response=problem.data.response,
            training=self.training,
            log_likelihood=self.log_likelihood(),
            marginal_log_likelihood=self._criterion(),
            converged=warning is None,
            outcome=self.diagnosis.outcome.value,
            n_iter=n_iter,
            notes=tuple(notes + [str(misfit)] * bool(misfit)),
            adjustments=adjustments(acted),
            limits=extrapolation_limits(self.family, point.ranges[1:], problem.extrapolation_limit),
            expander=replace(self.layout.expander, components=tuple(joint.components(self.layout))),
            predictor=self.predictor,
            mode=self._mode,
            effective_df=df,
            n_parameters=joint.n_parameters,
            status=self._placed(np.concatenate([*self.status, shrunk])),
            method=problem.method.name if problem.method.restricted else self._method(),
            **fields,
        )
        shares, deviations = joint.described
        of_effects = shares[joint.size :], deviations
        described = map(np.append, self._describe_coefficients(shares), of_effects)
        df_each, deviations = map(self._placed, described)
        return Fit(model, {"alphas_": self._alphas()}, warning or misfit, (df_each, deviations))
