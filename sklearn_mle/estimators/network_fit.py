"""Fit any family whose parameters are the outputs of neural networks.

Each member holds out some rows, starts from a linear fit of the others, and learns what that fit
misses. If the held-out rows show no real gain, the linear model is the answer: it knows the
uncertainty of its coefficients, which on small data is worth more than flexibility.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._typing import Array
from ..exceptions import NoMaximumWarning
from ..families import Family
from ..models.base import extrapolation_limits
from ..models.coefficients import CoefficientModel
from ..models.network import LinearFallback, NetworkModel
from ..objective.batches import Batches, Split
from ..objective.distinct import DistinctRows, distinct_rows
from ..objective.rows import Block, Rows
from ..objective.survey import survey
from ..predictors.design import WIDE, dense
from ..predictors.linear import LinearPredictor
from ..predictors.network import Architecture, Encoding
from ..solvers.minibatch import Descent, descend
from .base import Fit
from .linear_fit import fit_linear
from .problem import Problem

#: With fewer distinct rows, too few could be held out to judge a network by.
_FEWEST_ROWS = 40
#: The linear starts and the scales of the inputs come from at most this many rows and values.
_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 4_000_000
#: Later parameters move more slowly than the first, or the spread would collapse around a few rows.
_LATER_PACE = 0.4


def fit_network(
    problem: Problem, hidden: tuple[int, ...], n_networks: int, random_state: Any
) -> Fit:
    """Return the fitted ensemble, with ``loss_curve_`` and ``n_networks_`` as its attributes."""
    if not problem.data.rows.local:
        raise TypeError(
            "Networks draw rows at random, so they are not fitted on Dask input. Pass X.compute(), "
            "or a memory map."
        )
    if not problem.fit_intercept:
        raise ValueError("A network always has biases, so it needs fit_intercept=True.")
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
    rows, linear = distinct_rows(problem.data.rows), _linear_part(problem)
    if len(rows) < _FEWEST_ROWS:
        return _fall_back(linear, rows, np.empty(0))

    family, split = problem.data.response.recorded, Split.draw(len(rows), n_networks, rng)
    size = _sample_size(rows)
    samples = [split.training(member)[:size].copy() for member in range(n_networks)]
    rivals = starts = [_fit_sample(linear, _sample(rows, sample)) for sample in samples]
    if any(len(used) for used in linear.columns[1:]):
        # A spread with slopes would mostly describe where the linear mean is wrong.
        plain = replace(linear, columns=[linear.columns[0], *(u[:0] for u in linear.columns[1:])])
        starts = [_fit_sample(plain, _sample(rows, sample)) for sample in samples]
    architecture = _architecture(problem, hidden, starts, rows, _sample(rows, split.order[:size]))

    # More rows support more detail: longer training, larger batches and less weight decay.
    n_steps = min(700 + len(rows) // 14, 10_000)
    batch_size = min(int(np.clip(len(rows) ** 0.5, 128, 256)), len(rows) // 4)
    decay = 0.15 * (1000 / len(rows)) ** 0.75
    batches = Batches(family, architecture, rows, split, batch_size, rng)
    layers = architecture.initial_layers(rng)
    descent = descend(batches, layers, problem.max_iter or n_steps, decay, problem.progress)

    curve, warning = descent.losses.mean(axis=1), _warning(rivals, descent, n_steps)
    gain = np.mean(_rival_losses(rivals, batches) - descent.losses.min(axis=0))
    if not gain > _chance_gain(split.held_out.shape[1]):
        return _fall_back(linear, rows, curve, descent.n_steps, warning)
    wide_share = 0.0
    if family.spread:
        shifts, wide_share = batches.calibration(descent.layers)
        architecture = architecture.shifted(1, shifts)
    model = NetworkModel(
        response=problem.data.response,
        survey=problem.data.survey,
        log_likelihood=np.nan,
        converged=warning is None,
        n_iter=descent.n_steps,
        notes=(str(warning),) if warning else (),
        architecture=architecture,
        layers=descent.layers,
        widening=batches.widening,
        wide_share=wide_share,
    )
    log_likelihood, extremes = problem.data.rows.sum(partial(_measure, model), _combine)
    limits = extrapolation_limits(family, extremes[1:] * (-1, 1), problem.extrapolation_limit)
    model = replace(model, log_likelihood=float(log_likelihood), limits=limits)
    return Fit(model, {"loss_curve_": curve, "n_networks_": n_networks}, warning)


def _rival_losses(rivals: list[Fit], batches: Batches) -> Array:
    """Judge each member's linear fit as its network was judged."""
    eta = []
    for rival, held_out in zip(rivals, batches.held_out):
        values = rival.model.limited(rival.model.eta(_sample(batches.rows, held_out).X))
        eta.append(np.broadcast_arrays(*values, held_out)[:-1])
    return batches.judge(np.stack(eta, axis=1))[1]


def _chance_gain(n_held_out: int) -> float:
    """Return the gain per row that picking the best check seldom reaches on linear data."""
    return (1.5 + 15 / n_held_out) / n_held_out


def _linear_part(problem: Problem) -> Problem:
    """Return the linear model that the networks start from and must improve on."""
    # A ridge keeps the start sound where there are many columns, or the classes are separated.
    strengths = [problem.strengths[0] or "auto", *problem.strengths[1:]]
    too_wide = problem.data.rows.n_columns > WIDE
    columns = [used[:0] if too_wide else used for used in problem.columns]
    return replace(
        problem,
        columns=columns,
        strengths=strengths,
        method="marginal",
        max_iter=None,
        progress=bool,
    )


def _sample_size(rows: DistinctRows) -> int:
    return min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(rows.low), _FEWEST_ROWS))


def _sample(rows: DistinctRows, chosen: Array) -> Block:
    """Return rows in one layout, so that their sums do not depend on how X was stored."""
    block = rows.take(chosen)
    return block._replace(X=np.ascontiguousarray(dense(block.X), np.float64))


def _fit_sample(linear: Problem, block: Block) -> Fit:
    data = linear.data
    rows = Rows(block.X, block.y, block.weight, data.rows.epsilon, data.rows.n_jobs)
    # The weights have been rescaled already, if they were to be.
    rows, described = survey(rows, data.response.recorded, "frequency")
    described = replace(described, weighting=data.survey.weighting)
    return fit_linear(replace(linear, data=replace(data, rows=rows, survey=described)))


def _skip(start: Fit) -> LinearPredictor:
    """Return a linear fit's predictor, less the covariance that a network has no use for."""
    assert isinstance(start.model, CoefficientModel)
    return replace(start.model.predictor, transform=np.empty((0, 0)))


def _fall_back(
    linear: Problem,
    rows: DistinctRows,
    curve: Array,
    n_steps: int = 1,
    warning: Warning | None = None,
) -> Fit:
    # Where a copy is cheap, fit the merged rows: then weights equal repeats to the last digit.
    small = len(rows) <= _sample_size(rows)
    fit = _fit_sample(linear, _sample(rows, np.arange(len(rows)))) if small else fit_linear(linear)
    warning = fit.warning or warning
    note = "The data do not support more than a linear model, so that model is used."
    model = LinearFallback(
        response=fit.model.response,
        survey=linear.data.survey,
        log_likelihood=fit.model.log_likelihood,
        converged=warning is None,
        n_iter=n_steps,
        notes=(note, *fit.model.notes),
        linear=fit.model,
    )
    return Fit(model, {"loss_curve_": curve, "n_networks_": 0}, warning)


def _architecture(
    problem: Problem, hidden: tuple[int, ...], starts: list[Fit], rows: DistinctRows, sample: Block
) -> Architecture:
    outputs: dict[tuple[int, ...], list[int]] = {}
    for parameter, columns in enumerate(problem.columns):
        outputs.setdefault(tuple(columns), []).append(parameter)
    return Architecture(
        skips=[_skip(start) for start in starts],
        encodings=[
            Encoding.fit(sample.X, np.array(used, int), rows.low, rows.high) for used in outputs
        ],
        outputs=list(outputs.values()),
        hidden_sizes=hidden,
        units=_units(problem.data.response.recorded, sample.y, starts[0].model.eta(sample.X)),
    )


def _units(family: Family, y: Array, eta: list[Any]) -> Array:
    """Return a natural step for each parameter: where it has units, the noise of a typical row."""
    first, *later = (
        1.0 if link in ("log", "logit", "probit", "cloglog") else np.nanmedian(weight) ** -0.5
        for link, weight in zip(family.links, family.information(y, eta))
    )
    return np.append(first, np.multiply(_LATER_PACE, later))


def _warning(starts: list[Fit], descent: Descent, usual_steps: int) -> Warning | None:
    if all(isinstance(start.warning, NoMaximumWarning) for start in starts):
        return starts[0].warning
    if descent.n_steps < usual_steps and descent.improving:
        return ConvergenceWarning(
            f"The networks were still improving when they were stopped after {descent.n_steps} "
            f"steps. With max_iter=None they take up to {usual_steps} on this data."
        )
    return None


def _measure(model: NetworkModel, block: Block) -> tuple[float, Array]:
    """Return a block's log-likelihood, and how far each parameter goes down and up."""
    members, family = model.members(block.X), model.response.recorded
    eta, weights = model.components(members)
    density = np.logaddexp.reduce(family.log_density(block.y, eta) + np.log(weights)[:, None])
    extremes = np.column_stack([-members.min(axis=(1, 2)), members.max(axis=(1, 2))])
    return block.weighted(density).sum(), extremes


def _combine(left: tuple[float, Array], right: tuple[float, Array]) -> tuple[float, Array]:
    return left[0] + right[0], np.maximum(left[1], right[1])
