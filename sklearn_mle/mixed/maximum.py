"""Maximise a mixed model's marginal likelihood, and choose any other smoothing parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..fitting.marginal import Expansion, choose_ridges
from ..fitting.ridges import Ridge, precision
from ..fitting.search import Search
from ..linalg.curvature import Inverse
from ..stopping import Stop, Stopping
from .chains import Chain
from .marginal import Evaluation, MarginalLikelihood
from .quadrature import NODES
from .records import Records
from .search import first_guess, guess_processes, minimise, under_priors, with_enough_nodes
from .states import States
from .variances import Logs

#: By default the search stops within this squared distance of the maximum, in standard errors.
_TOLERANCE = 1e-7
#: That for processes, whose variances reach a boundary only in the limit of their logs.
_TOLERANCE_IN_TIME = 1e-4


class Maximum(NamedTuple):
    """Where the search ended under some ridges, and the step that would have come next."""

    point: Evaluation
    step: Array
    stop: Stop
    ridges: Sequence[Ridge]
    #: Marks the coefficients that have no prior, or only a negligible one.
    free: Array

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    @property
    def expansion(self) -> Expansion:
        """The normal posterior of each parameter's coefficients, whatever the effects."""
        point, (first, *later) = self.point, self.point.records.parts
        curvatures = [point.system.complement, *(point.curvature[part, part] for part in later)]
        held = self.free & (not point.objective.integrated.all())
        parts = [first, *later]
        inverses = [Inverse.given(each, held[part]) for each, part in zip(curvatures, parts)]
        means = [point.arguments[p] - each @ point.gradient[p] for p, each in zip(parts, inverses)]
        return Expansion(means, inverses)

    @property
    def criterion(self) -> float:
        """Minus the log marginal likelihood, less the constants of y and of any flat priors."""
        point, own = self.point, self.point.objective.precision
        later = np.flatnonzero(~self.free)
        later = later[later >= point.records.parts[0].stop]
        volume = Inverse.of(point.curvature[later][:, later]).half_log_determinant
        volume += 0 if point.objective.joint else point.log_volume
        return float(point.value + volume - np.log(own[~self.free]).sum() / 2)


def _node_counts(objective: MarginalLikelihood) -> Sequence[int]:
    """Return the rules to try. Quadrature needs one grouping, and a normal model needs none."""
    first, *others = objective.records.effects.groupings
    if others or objective.joint or objective.records.is_normal or isinstance(first, Chain):
        return [1]
    return NODES.get(len(first.values), [1])


def _start(
    search: Search, records: Records, priors: Array, free: Array, stopping: Stopping
) -> Evaluation:
    """Evaluate the marginal likelihood at a rough fit without the effects."""
    coordinates, method, coefficients = search.coordinates, search.method, search.rough()
    has_integral = (search.integrable or len(records.parts) == 1) and 0 not in records.family.pinned
    restricted = method.restricted and has_integral
    # R's restricted likelihoods take the joint mode, which in a normal model is the marginal one.
    joint = restricted and (records.is_normal or not method.default_priors)
    units, logs = coordinates.units(coefficients), Logs()
    resolutions: Sequence[Any]
    if isinstance(records.effects, States):
        resolutions, logs = guess_processes(records, coefficients, units, method.default_priors)
        arguments = np.array(logs.centre)
    else:
        resolutions, arguments = first_guess(records, coefficients, units)
    integrated = (~free | restricted)[records.parts[0]]
    objective = MarginalLikelihood(records, resolutions, priors, integrated, joint, logs=logs)
    objective = replace(objective, nodes=_node_counts(objective)[0])
    if (point := objective.evaluate(arguments, np.zeros(records.effects.size))) is None:
        raise ValueError(
            f"The {records.family.name} family's likelihood is not finite near the fit without "
            "Random or time terms. Use links that keep its parameters valid, or fewer columns."
        )
    return with_enough_nodes(point, _node_counts(objective)[1:], stopping)


def maximise(search: Search, records: Records) -> Maximum:
    """Return the maximum. ``search`` is that of the model without its `Random` terms."""
    records = replace(records, family=search.soft_bounded(records.family))
    ridges, stopping = search.coordinates.ridges(), search.stopping
    priors = precision(ridges, len(search.coordinates.owners)) + search.shape_precision()
    free = search.coordinates.free(priors)
    if search.coordinates.problem.tol is None:
        least = _TOLERANCE_IN_TIME if isinstance(records.effects, States) else _TOLERANCE
        stopping = replace(stopping, tol=max(stopping.tol, least))
    # An evaluation can be large, so the first is not kept while the search goes on.
    start = partial(_start, search, records, priors, free, stopping)

    def solve(ridges: Sequence[Ridge], last: Maximum, tol: float) -> Maximum:
        priors = precision(ridges, len(free)) + search.shape_precision()
        if (point := under_priors(last.point, last.step, priors)) is None:
            return last._replace(stop=Stop.NOT_FINITE)
        return Maximum(*minimise(point, replace(stopping, tol=tol)), ridges, free)

    if not any(ridge.automatic for ridge in ridges):
        return Maximum(*minimise(start(), stopping), ridges, free)
    rough = Maximum(*minimise(start(), replace(stopping, tol=1.0)), ridges, free)
    if not rough.converged:
        return rough
    last, has_settled = choose_ridges(
        rough, rough.expansion, solve, lambda m: (m.expansion, m.criterion), records.parts, stopping
    )
    return last if has_settled else last._replace(stop=Stop.ITERATIONS)
