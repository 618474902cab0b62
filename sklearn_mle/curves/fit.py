"""Fit a curve: by least squares first, and then by the family's likelihood if that differs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.columns import listed
from ..data.rows import Block
from ..families.links import LINKS
from ..fitting.likelihood import Likelihood
from ..fitting.limits import NO_RESIDUALS
from ..fitting.newton import Penalty, minimise
from ..fitting.outcome import Diagnosis, Examination, Outcome, stopped_message
from ..fitting.problem import Data, Fit
from ..fitting.start import Scales, best_start
from ..least_squares.solve import normal_maximum
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import inverse_root
from ..posterior.covariance import Covariance
from ..stopping import Stopping
from .global_search import global_search
from .least_squares import Squares, determined_root, fit_squares, undetermined
from .posterior import CurvePosterior
from .predictor import CurvePredictor, read_only
from .start import NORMAL_MAD, Proposals, find_starts, without_outliers

#: Of many rows, so many are used to get close to the optimum.
_SAMPLE_ROWS = 4000
#: A start is sought on so many rows, and the family's likelihood chooses among so many starts.
_SEARCH_ROWS, _MOST_STARTS = 500, 10
#: How far a probe lies from the start, and how closely two calls must agree, in relative terms.
_PROBE_STEP, _AGREEMENT = 0.01, 1e-9


class _Optimum(NamedTuple):
    raw: Array
    log_likelihood: float
    n_iter: int
    diagnosis: Diagnosis
    #: A triangular factor of the expected information, and the observed one where that is used.
    factor: Array
    curvature: Array | None = None


class CurveFit:
    """One fit of a curve to rows in memory."""

    def __init__(self, data: Data, curve: CurvePredictor, start: Array, stopping: Stopping) -> None:
        self.data, self.curve, self.start, self.stopping = data, curve, start, stopping
        self.family, self.count = data.response.recorded, len(start)
        self.block = block = data.rows.sum(lambda block: block)  # they are undivided
        self.likelihood = Likelihood(self.family, curve, data.rows, Affine(np.eye(curve.size)))
        #: The constants that turn out to have no finite estimate.
        self.unbounded: list[int] = []
        #: Starts for the family's likelihood, constants included, in case least squares misleads.
        self.alternatives: list[Array] = []
        #: Whether least squares is the whole fit.
        self.plain = self.family.gaussian and len(curve.returned) == 1
        self.link = LINKS[self.family.links[0]]
        self.initial_eta = self.family.initial_eta(block.y, data.training.typical)
        self.target = self.link.invert(self.initial_eta)
        if self.family.mean_is_first:
            self.target = self.family.representative(block.y)
        self.squares = self._squares(self._scale(start))

    def _scale(self, values: Array) -> Array | None:
        """Return the noise of each row, if the function gives one that can serve as a weight."""
        if not (self.family.location and "scale" in self.curve.returned):
            return None
        scale = self.curve.outputs(read_only(self.block.X), values)["scale"]
        return scale if (scale > 0).all() else None

    def _squares(self, scale: Array | None) -> Block:
        """Return the rows for least squares, whose weights multiply the residuals."""
        weight = self.block.weight if scale is None else self.block.weighted(scale**-2)
        root = weight if weight is None else np.sqrt(weight)
        return Block(read_only(self.block.X), self.target, root)

    def _weighted(self, rows: Block, values: Array) -> Array:
        return rows.weighted(self.curve.outputs(rows.X, values)[self.family.parameters[0]])

    def _probe(self) -> Array:
        """Return a point a little way from the start, where a value of zero could hide a term."""
        start, (low, high) = self.start, self.curve.bounds
        step = np.minimum(_PROBE_STEP * (np.abs(start) + (start == 0)), (high - low) / 2)
        return start + np.where(high - start >= start - low, step, -step)

    def _sample(self, size: int) -> Array | None:
        """Choose that many of many rows, if the function works row by row."""
        if (length := len(self.target)) <= 2 * size:
            return None
        chosen, probe = np.sort(np.random.default_rng(0).choice(length, size, False)), self._probe()
        with suppress(Exception):  # such as a mismatch with an array of the function's own
            alone = self._weighted(self.squares.take(chosen), probe)
            together = self._weighted(self.squares, probe)[chosen]
            if np.allclose(alone, together, _AGREEMENT, 0, equal_nan=True):
                return chosen
        return None

    @cached_property
    def _sampled_residuals(self) -> Callable[[Array], Array]:
        """The residuals of a sample of the rows, or of all if they cannot be sampled."""
        chosen = self._sample(_SAMPLE_ROWS)
        rows = self.squares if chosen is None else self.squares.take(chosen)
        target = rows.weighted(rows.y)
        return lambda values: self._weighted(rows, values) - target

    def _with_constants(self, values: Array, robust: bool = False) -> tuple[list[Array], Scales]:
        """Return the arguments followed by each proposal for the constant parameters."""
        outputs = self.curve.outputs(self.squares.X, values)
        residuals = self.initial_eta - self.link.apply(outputs[self.family.parameters[0]])
        average = partial(np.average, weights=self.block.weight)
        centre = average(self.initial_eta)
        deviation = np.sqrt(average((self.initial_eta - centre) ** 2))
        if robust:
            noise = np.median(np.abs(residuals)) / NORMAL_MAD
        else:
            noise = np.sqrt(average(residuals**2))
        if not self.family.location:
            noise = min(noise, deviation)
        scales = Scales.of(self.family, centre, deviation, noise)
        omitted = [name not in self.curve.returned for name in self.family.parameters[1:]]
        proposals = self.family.starts(scales.centre, scales.noise)
        return [np.append(values, np.compress(omitted, others)) for others in proposals], scales

    def _loss(self, values: Array) -> float:
        """Return the negative log-likelihood of the arguments, with the best of the constants."""
        with suppress(ArithmeticError, ValueError):  # the function may refuse a guess
            return min(
                self.likelihood.evaluate(start, order=0).value
                for robust in (False, True)
                for start in self._with_constants(values, robust)[0]
            )
        return np.inf

    def search_start(self, unknown: Array) -> None:
        """Replace the start's ``unknown`` values by the best that a search finds."""
        sample = self
        if (chosen := self._sample(_SEARCH_ROWS)) is not None:
            data = replace(self.data, rows=self.data.rows.map(lambda block: block.take(chosen)))
            sample = CurveFit(data, self.curve, self.start, self.stopping)
        scale, other = sample._scale(self.start), sample._scale(self._probe())
        known = scale is not None and other is not None and np.array_equal(scale, other)
        rows = sample._squares(scale if known else None)
        proposals = Proposals(rows, self.curve.bounds)
        search = partial(
            find_starts,
            lambda X, values: self._weighted(rows._replace(X=X), values),
            proposals=proposals,
            start=self.start,
            unknown=unknown,
        )
        starts, idle = search(rows)
        if not self.plain:
            starts = [*starts[:_MOST_STARTS], self.start]
            if (cleaned := without_outliers(rows)) is not rows:  # the family may discount them
                starts.append(search(cleaned)[0][0])
            if len(idle):  # these set the other parameters, so only the likelihood can tell
                starts.insert(0, proposals.improve(sample._loss, starts[0], idle))
            starts = [min(starts, key=sample._loss)]
            self.alternatives = sample._with_constants(starts[0], robust=True)[0]
        self.start, self.squares = starts[0], self._squares(self._scale(starts[0]))

    def search_globally(self, generator: np.random.Generator) -> None:
        """Replace the start by the best point inside the bounds."""
        residuals = self._sampled_residuals

        def loss(values: Array) -> float:
            return float(np.sum(residuals(values) ** 2)) if self.plain else self._loss(values)

        bounds, progress = self.curve.bounds, self.stopping.progress
        self.start = global_search(loss, residuals, bounds, self.start, generator, progress)

    def _least_squares(self) -> Squares:
        bounds, start = self.curve.bounds, self.start
        function = partial(self._weighted, self.squares)
        target = self.squares.weighted(self.squares.y)
        if not np.isfinite(function(start)).all():
            raise ValueError(
                "The model returns NaN or infinity at the start values "
                f"{dict(zip(self.curve.arguments, start.tolist()))}. Give a p0 where it is finite."
            )
        return fit_squares(function, target, self._sampled_residuals, start, bounds, self.stopping)

    def run(self) -> Fit:
        """Return the fitted model."""
        bounds = np.full((2, self.curve.size), np.inf) * [[-1], [1]]
        bounds[:, : self.count] = self.curve.bounds
        squares = self._least_squares()
        optimum = self._normal(squares) if self.plain else self._general(squares, bounds)
        raw = optimum.raw
        free = np.flatnonzero(~((raw <= bounds[0]) | (raw >= bounds[1])))
        status = self._status(optimum, free)
        diagnosis = self._with_aliases(optimum.diagnosis, status)
        root = np.eye(len(raw))[:, free] @ determined_root(optimum.factor[:, free])
        if optimum.curvature is not None:
            root = root @ inverse_root(root.T @ optimum.curvature @ root)
        residual_df = self.data.training.total - root.shape[1] + 1
        withheld = NO_RESIDUALS if self.plain and residual_df <= 0 else None
        model = CurvePosterior(
            response=self.data.response,
            training=self.data.training,
            log_likelihood=optimum.log_likelihood,
            converged=diagnosis.warning is None,
            outcome=diagnosis.outcome.value,
            n_iter=optimum.n_iter,
            notes=diagnosis.notes,
            predictor=self.curve,
            mode=raw,
            covariance=Covariance(root=root, withheld=withheld),
            status=status,
            bounds=bounds,
            effective_df=float(root.shape[1]),
            residual_df=residual_df if self.plain and residual_df > 0 else None,
        )
        return Fit(model, {}, diagnosis.warning)

    def _status(self, optimum: _Optimum, free: Array) -> Array:
        """Return `Posterior.status`: why any coefficient has no standard error."""
        status = np.full(len(optimum.raw), "bound", "U9")
        status[free] = np.where(undetermined(optimum.factor[:, free]), "aliased", "")
        status[self.unbounded] = "unbounded"
        if self.plain:
            status[-1] = "absent"
        return status

    def _with_aliases(self, diagnosis: Diagnosis, status: Array) -> Diagnosis:
        """Make a failure of a fit that looked sound, if any argument is undetermined."""
        aliased = [name for name, code in zip(self.curve.arguments, status) if code == "aliased"]
        if not aliased or diagnosis.warning:
            return diagnosis
        message = (
            f"The fit has not reached a unique maximum: {listed(aliased)} have no effect of their "
            "own here. Give a better p0, use optimizer='global', or remove a redundant parameter."
        )
        return Diagnosis.failure(Outcome.STOPPED, message, *diagnosis.notes)

    def _normal(self, squares: Squares) -> _Optimum:
        """Return the normal family's maximum, which least squares has found."""
        total = self.data.training.total
        scale, log_likelihood = normal_maximum(squares.total, self.data.training)
        factor = block_diagonal([squares.factor / scale, np.sqrt([[2 * total]])])
        diagnosis = Diagnosis()
        if not squares.converged:
            diagnosis = Diagnosis.failure(Outcome.STOPPED, stopped_message(squares.stop, "loc"))
        raw = np.append(squares.values, np.log(scale))
        return _Optimum(raw, float(log_likelihood), squares.n_iter, diagnosis, factor)

    def _general(self, squares: Squares, bounds: Array) -> _Optimum:
        """Return any other likelihood's maximum, by Newton's method from the best start."""
        family, curve = self.family, self.curve
        starts, scales = self._with_constants(squares.values)
        starts += self._with_constants(self.start)[0] + self.alternatives
        start = best_start(self.likelihood, starts)
        constant_noise = family.spread and family.parameters[family.noise] not in curve.returned
        soft_bounded = scales.soft_bounded(family) if constant_noise else family
        likelihood, penalty = replace(self.likelihood, family=soft_bounded), Penalty(0 * start)
        result = minimise(likelihood, penalty, start, self.stopping, bounds)
        raw = np.clip(result.point.coefficients, *bounds)

        def blame(index: int, direction: Array) -> str:
            if (name := family.parameters[index]) not in curve.returned:
                labels = curve.labels(family.parameters, [])
                self.unbounded.append(labels.index((name, "intercept")))
                return "in every row"
            moves = np.abs(direction) / np.maximum(np.abs(raw), np.finfo(float).tiny)
            return f"see {curve.arguments[np.argmax(moves[: self.count])]!r}"

        units = np.ones(len(family.links))
        units[0] = scales.deviation if family.links[0] == "identity" else 1.0
        linearised = curve.at(self.block.X, raw)
        weights = map(self.block.weighted, family.information(self.block.y, linearised.eta))
        stacked = np.hstack([m * np.sqrt(w) for m, w in zip(linearised.jacobians, weights)])
        examination = Examination(likelihood, penalty, result, units)
        if result.converged:
            curvature = likelihood.usable_curvature(result.point)
        else:  # where the observed curvature misleads
            curvature = likelihood.expected_curvature(raw)
        return _Optimum(
            raw,
            self.data.training.constant - self.likelihood.evaluate(raw, order=0).value,
            result.n_iter,
            examination.diagnose(examination.findings(), blame),
            np.asarray(np.linalg.qr(np.nan_to_num(stacked.T), mode="r")),
            curvature,
        )


def restart(data: Data, curve: CurvePredictor, raw: Array, held: int) -> list[Array]:
    """Propose better coefficients than ``raw``, with one held, by variable projection.

    That passes through points that stop other methods, such as where two decays change places.
    """
    count = len(curve.arguments)
    values = raw[:count].clip(*curve.bounds)
    bounds = np.where(np.arange(count) == held, values, curve.bounds)
    curve = replace(curve, bounds=bounds)
    fitter = CurveFit(data, curve, values, Stopping(tol=0, max_iter=0))
    fitter.search_start(unknown=np.zeros(count, bool))
    return fitter._with_constants(fitter.start)[0]
