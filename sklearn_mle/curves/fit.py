"""Fit a curve: by least squares first, and then by the family's likelihood if that differs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..data.columns import listed
from ..data.rows import Block
from ..families import Normal
from ..families.links import LINKS
from ..families.observed import Observed
from ..fitting.diagnosis import Diagnosis, diagnose, unconverged
from ..fitting.least_squares import normal_maximum
from ..fitting.likelihood import Likelihood
from ..fitting.limits import NO_RESIDUALS
from ..fitting.newton import Prior, minimise
from ..fitting.problem import Data, Fit
from ..fitting.start import Scales, best_start
from ..fitting.stopping import Stopping
from ..linalg.curvature import inverse_root
from ..terms.predictor import block_diagonal
from .global_search import global_search
from .least_squares import (
    Squares,
    determined_root,
    fit_squares,
    undetermined,
)
from .posterior import CurvePosterior
from .predictor import CurvePredictor, read_only

#: The rows on which the way to the optimum is found, before all of them are used.
_SCOUT_ROWS = 4000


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
        self.likelihood = Likelihood(self.family, curve, data.rows)
        self.unbounded: list[int] = []
        self.plain = type(self.family) is Normal and curve.returned == ("loc",)
        self.link = LINKS[self.family.links[0]]
        self.rough = self.family.initial_eta(block.y, data.training.typical)
        target = self.link.invert(self.rough)
        if self.family.mean_is_first:
            target = (
                self.family.representative(block.y)
                if isinstance(self.family, Observed)
                else block.y
            )
        weight = block.weight
        if self.family.location and "scale" in curve.returned:
            scale = curve.outputs(read_only(block.X), start)["scale"]
            weight = block.weighted(scale**-2) if (scale > 0).all() else weight
        self.squares = Block(
            read_only(block.X), target, weight if weight is None else np.sqrt(weight)
        )

    def _weighted(self, rows: Block, values: Array) -> Array:
        return rows.weighted(self.curve.outputs(rows.X, values)[self.family.parameters[0]])

    def _works_alone(self, chosen: Array) -> bool:
        """Return whether the function gives some rows the same values without the others."""
        # A start of zero could hide a term, so this looks a little way towards the middle.
        start, (low, high) = self.start, self.curve.bounds
        step = np.minimum(0.01 * (np.abs(start) + (start == 0)), (high - low) / 2)
        probe = start + np.where(high - start >= start - low, step, -step)
        with suppress(Exception):  # such as a mismatch with an array of the function's own
            alone = self._weighted(self.squares.take(chosen), probe)
            return np.allclose(alone, self._weighted(self.squares, probe)[chosen], 1e-9, 0)
        return False

    @cached_property
    def _scout(self) -> Callable[[Array], Array]:
        """The residuals of enough rows to find the way: all, unless the function is row by row."""
        rows, length = self.squares, len(self.squares.y)
        if length > 2 * _SCOUT_ROWS:
            chosen = np.sort(np.random.default_rng(0).choice(length, _SCOUT_ROWS, False))
            rows = rows.take(chosen) if self._works_alone(chosen) else rows
        target = rows.weighted(rows.y)
        return lambda values: self._weighted(rows, values) - target

    def _with_constants(self, values: Array) -> tuple[list[Array], Scales]:
        """Return the arguments followed by each proposal for the constant parameters."""
        first = self.link.apply(
            self.curve.outputs(self.squares.X, values)[self.family.parameters[0]]
        )
        average = partial(np.average, weights=self.block.weight)
        centre = average(self.rough)
        spread = np.sqrt(average((self.rough - centre) ** 2))
        noise = np.sqrt(average((self.rough - first) ** 2))
        scales = Scales.of(
            self.family, centre, spread, min(noise, np.inf if self.family.location else spread)
        )
        omitted = [name not in self.curve.returned for name in self.family.parameters[1:]]
        proposals = self.family.starts(scales.centre, scales.noise)
        return [np.append(values, np.compress(omitted, others)) for others in proposals], scales

    def search_globally(self, generator: np.random.Generator) -> None:
        """Replace the start by the best point inside the bounds."""
        residuals = self._scout

        def loss(values: Array) -> float:
            if self.plain:
                return float(np.sum(residuals(values) ** 2))
            return min(
                self.likelihood.evaluate(c, order=0).value for c in self._with_constants(values)[0]
            )

        bounds, progress = self.curve.bounds, self.stopping.progress
        self.start = global_search(loss, residuals, bounds, self.start, generator, progress)

    def _least_squares(self) -> Squares:
        bounds, start = self.curve.bounds, self.start
        function, target = (
            partial(self._weighted, self.squares),
            self.squares.weighted(self.squares.y),
        )
        if not np.isfinite(function(start)).all():
            raise ValueError(
                "The model returns NaN or infinity at the start values "
                f"{dict(zip(self.curve.arguments, start.tolist()))}. Give a p0 where it is finite."
            )
        return fit_squares(function, target, self._scout, start, bounds, self.stopping)

    def run(self) -> Fit:
        """Return the fitted model."""
        bounds = np.full((2, len(self.curve.transform)), np.inf) * [[-1], [1]]
        bounds[:, : self.count] = self.curve.bounds
        squares = self._least_squares()
        optimum = self._normal(squares) if self.plain else self._general(squares, bounds)
        raw, (warning, notes) = optimum.raw, optimum.diagnosis

        status = np.where((raw <= bounds[0]) | (raw >= bounds[1]), "bound", "").astype("U9")
        free = np.flatnonzero(status == "")
        status[free[undetermined(optimum.factor[:, free])]] = "aliased"
        status[self.unbounded] = "unbounded"
        loose = [name for name, code in zip(self.curve.arguments, status) if code == "aliased"]
        if loose and not warning:
            warning = ConvergenceWarning(
                f"The fit has not reached a unique maximum: {listed(loose)} have no effect of "
                "their own here. Give a better p0, use optimizer='global', or remove a redundant "
                "parameter."
            )
            notes = (*notes, str(warning))
        root = np.eye(len(raw))[:, free] @ determined_root(optimum.factor[:, free])
        if optimum.curvature is not None:
            root = root @ inverse_root(root.T @ optimum.curvature @ root)
        residual_df = self.data.training.total - root.shape[1] + 1
        if self.plain:
            status[-1] = "absent"
        model = CurvePosterior(
            response=self.data.response,
            training=self.data.training,
            log_likelihood=optimum.log_likelihood,
            converged=warning is None,
            n_iter=optimum.n_iter,
            notes=notes,
            predictor=replace(self.curve, base=raw, transform=root),
            status=status,
            bounds=bounds,
            effective_df=float(root.shape[1]),
            residual_df=residual_df if self.plain and residual_df > 0 else None,
            withheld=NO_RESIDUALS if self.plain and residual_df <= 0 else None,
        )
        return Fit(model, {}, warning)

    def _normal(self, squares: Squares) -> _Optimum:
        total = self.data.training.total
        scale, log_likelihood = normal_maximum(squares.total, self.data.training)
        factor = block_diagonal([squares.factor / scale, np.sqrt([[2 * total]])])
        diagnosis = Diagnosis.of(None if squares.converged else unconverged(squares.n_iter, "loc"))
        raw = np.append(squares.values, np.log(scale))
        return _Optimum(raw, float(log_likelihood), squares.n_iter, diagnosis, factor)

    def _general(self, squares: Squares, bounds: Array) -> _Optimum:
        family, curve = self.family, self.curve
        starts, scales = self._with_constants(squares.values)
        start = best_start(self.likelihood, starts + self._with_constants(self.start)[0])
        constant_spread = family.spread and family.parameters[1] not in curve.returned
        likelihood = replace(
            self.likelihood, family=scales.floored(family) if constant_spread else family
        )
        result = minimise(
            likelihood, start, Prior(0 * start), self.stopping, (bounds[0], bounds[1])
        )
        raw = np.clip(result.point.coefficients, *bounds)

        def blame(index: int, direction: Array) -> str:
            if (name := family.parameters[index]) not in curve.returned:
                self.unbounded.append(curve.terms(family.parameters, []).index((name, "intercept")))
                return "in every row"
            moves = np.abs(direction) / np.maximum(np.abs(raw), 1e-300)
            return f"see {curve.arguments[np.argmax(moves[: self.count])]!r}"

        units = np.ones(len(family.links))
        units[0] = scales.spread if family.links[0] == "identity" else 1.0
        linearised = curve.at(self.block.X, raw)
        weights = map(self.block.weighted, family.information(self.block.y, linearised.eta))
        stacked = np.hstack([m * np.sqrt(w) for m, w in zip(linearised.jacobians, weights)])
        kinked = family.smoothed() or not result.converged
        return _Optimum(
            raw,
            self.data.training.constant - self.likelihood.evaluate(raw, order=0).value,
            result.n_iter,
            diagnose(likelihood, result, units, True, blame),
            np.asarray(np.linalg.qr(np.nan_to_num(stacked.T), mode="r")),
            likelihood.expected_curvature(raw) if kinked else result.point.curvature,
        )
