"""Fit any family whose parameters are the outputs of neural networks.

Each member holds out some rows, starts from a linear fit of the others, and learns what that fit
misses. If the held-out rows show no real gain, the linear model is the answer: it knows the
uncertainty of its coefficients, which on small data is worth more than flexibility.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._typing import Array
from ..data.rows import Block
from ..distributions import Mixture
from ..distributions.recalibrated import Calibration
from ..exceptions import NoMaximumWarning
from ..families import Family
from ..families.links import UNITLESS
from ..fitting.method import LASTING, adjustments
from ..fitting.outcome import Outcome
from ..fitting.problem import Fit, Problem
from ..guards.recalibration import RankCounts, can_recalibrate, fit_calibration, with_calibration
from ..posterior.model import extrapolation_limits
from .architecture import Architecture, Encoding, location_offset
from .batches import Batches, Split
from .descent import Descent, descend
from .distinct import DistinctRows, distinct_rows
from .linear import (
    fall_back,
    fit_whole,
    linear_part,
    member_fits,
    rival_losses,
    skip_paths,
)
from .model import NetworkModel
from .rare import RareColumns

#: With fewer distinct rows, too few could be held out to judge a network or a learner by.
FEWEST_ROWS = 40
#: The scale and shape parameters move more slowly than the location, or the spread would collapse
#: around a few rows.
_SCALE_SHAPE_PACE = 0.4
#: A row with less than this share of the mean information says nothing of a parameter.
_UNINFORMED = 1e-9
#: Training takes `_LEAST_STEPS` + rows / `_ROWS_PER_STEP` steps, up to `_MOST_STEPS`.
_LEAST_STEPS, _ROWS_PER_STEP, _MOST_STEPS = 700, 14, 10_000
#: A batch's size is the square root of the number of rows, within this range. Few rows are still
#: cut into so many batches.
_BATCH_SIZES, _LEAST_BATCHES = (128, 256), 4
#: The weight decay at a reference number of rows, and the power by which it falls with more.
_DECAY, _DECAY_ROWS, _DECAY_POWER = 0.15, 1000, 0.75
#: The gain in held-out log-likelihood that chance allows, and its correction for few rows.
_CHANCE_GAIN, _FEW_ROWS_GAIN = 1.5, 15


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
    rows, linear = distinct_rows(problem.data.rows, problem.n_plain), linear_part(problem)
    whole = cache(partial(fit_whole, linear, rows))  # the linear fit of all the rows, if needed
    n_rows, training = rows.n_originals, problem.data.training
    if n_rows < FEWEST_ROWS:
        return fall_back(whole(), training, np.empty(0))

    family, split = problem.data.response.recorded, Split.draw(rows.original, n_networks, rng)
    additive = whole() if any(problem.groups) else None
    starts, rivals = member_fits(linear, rows, split, additive)
    architecture = _architecture(problem, linear, rows, split, starts, hidden, rng)

    n_steps, batch_size, decay = _schedule(n_rows)
    batches = Batches(family, architecture, rows, split, batch_size, rng)
    layers = architecture.initial_layers(rng)
    descent = descend(batches, layers, problem.max_iter or n_steps, decay, problem.progress)

    curve, warning = descent.losses.mean(axis=1), _warning(rivals, descent, n_steps)
    gain = np.mean(rival_losses(rivals, batches) - descent.losses.min(axis=0))
    if not gain > _chance_gain(split.held_out.shape[1]):
        return fall_back(whole(), training, curve, descent.n_steps, warning)
    model = _model(problem, batches, descent, starts, additive)
    if not np.isfinite(model.log_likelihood):
        if isinstance(warning, NoMaximumWarning):  # there is no noise to learn
            return fall_back(whole(), training, curve, descent.n_steps, warning)
        warning = ConvergenceWarning(
            f"For some training rows the networks leave the range that the {family.name} family "
            f"allows, under the links {family.links}. The family's default links cannot."
        )
    if warning:
        outcome = rivals[0].model.outcome if warning is rivals[0].warning else Outcome.STOPPED.value
        model = replace(model, converged=False, outcome=outcome, notes=(str(warning),))
    return Fit(model, {"loss_curve_": curve, "n_networks_": n_networks}, warning, start=additive)


def _inherited(starts: list[Fit]) -> tuple[str, ...]:
    """Return the guards that shaped the linear fits that the networks go on from."""
    names = {name for start in starts for name in start.model.adjustments}
    return adjustments({guard: guard.value in names for guard in LASTING})


def _architecture(
    problem: Problem,
    linear: Problem,
    rows: DistinctRows,
    split: Split,
    starts: list[Fit],
    hidden: tuple[int, ...],
    rng: np.random.Generator,
) -> Architecture:
    """Lay out the networks, with their inputs and outputs scaled to suit a sample of the rows."""
    sample = rows.sample(split.order)
    rare = RareColumns.find(rows, sample, linear.columns[0])
    encodings, outputs = _networks(problem, rows, sample, rare)
    skips = skip_paths(starts, rare, rng)
    X = rows.whole(split.order[: len(sample.y)]).X
    eta = starts[0].model.eta(X)
    units = _units(problem.data.response.recorded, sample.y, eta)
    start_scale = None
    if any(problem.groups):  # then the additive start is an input too
        fitted = eta[0] - location_offset(skips[0].predictor, X)
        start_scale = fitted.mean(), fitted.std() or 1.0
    return Architecture(skips, encodings, outputs, hidden, units, start_scale)


def _schedule(n_rows: int) -> tuple[int, int, float]:
    """Return the steps, the batch size and the weight decay. More rows support more detail."""
    return (
        min(_LEAST_STEPS + n_rows // _ROWS_PER_STEP, _MOST_STEPS),
        min(int(np.clip(n_rows**0.5, *_BATCH_SIZES)), n_rows // _LEAST_BATCHES),
        _DECAY * (_DECAY_ROWS / n_rows) ** _DECAY_POWER,
    )


def _model(
    problem: Problem, batches: Batches, descent: Descent, starts: list[Fit], additive: Fit | None
) -> NetworkModel:
    """Calibrate the trained networks, and measure them on all the rows."""
    family, architecture = batches.family, batches.architecture
    shifts, left_out = batches.left_out(descent.layers)
    if family.spread:
        architecture = architecture.shifted(family.noise, shifts)
    model = NetworkModel(
        response=problem.data.response,
        training=problem.data.training,
        log_likelihood=np.nan,
        n_iter=descent.n_steps,
        architecture=architecture,
        layers=descent.layers,
        adjustments=_inherited(starts),
    )
    log_likelihood, extremes = problem.data.rows.sum(partial(_measure, model), _combine)
    limits = extrapolation_limits(family, extremes[1:] * (-1, 1), problem.extrapolation_limit)
    if additive is not None:
        # The networks exaggerate the additive start's largest spreads, so its upper limits stand.
        limits = [
            (low, min(high, own[1])) for (low, high), own in zip(limits, additive.model.limits)
        ]
    log_likelihood += model.training.constant
    model = replace(model, log_likelihood=float(log_likelihood), limits=limits)
    return with_calibration(model, _calibration(model, batches, left_out))


def _calibration(model: NetworkModel, batches: Batches, left_out: Array) -> Calibration | None:
    """Return the map that the held-out rows call for, given their mixtures' parameters."""
    if not can_recalibrate(model.response, model.training):
        return None
    # Of few rows, several members hold out the same ones. Each counts once.
    rows, first = np.unique(batches.held_out, return_index=True)
    y, recorded = batches.rows.y[rows], batches.family
    family, eta = recorded.underlying(y, model.limited(list(left_out[..., first])))
    mixture = Mixture(family, list(map(np.atleast_2d, eta)))
    ranks = RankCounts.of(mixture, recorded.bounds(y), batches.weight.ravel()[first])
    return fit_calibration(ranks, family, model.training.weighting, flexible=family.gaussian)


def _chance_gain(n_held_out: int) -> float:
    """Return the held-out gain per row that early stopping seldom reaches on linear data."""
    return (_CHANCE_GAIN + _FEW_ROWS_GAIN / n_held_out) / n_held_out


def _networks(
    problem: Problem, rows: DistinctRows, sample: Block, rare: RareColumns
) -> tuple[list[Encoding], list[list[int]]]:
    """Return each network's inputs, and the parameters that it gives."""
    outputs: dict[tuple[int, ...], list[int]] = {}
    for parameter, columns in enumerate(problem.inputs or problem.columns):
        outputs.setdefault(tuple(np.setdiff1d(columns, rare.columns)), []).append(parameter)
    encodings = [Encoding.fit(sample.X, np.array(c, int), rows.low, rows.high) for c in outputs]
    return encodings, list(outputs.values())


def _typical(information: Any) -> float:
    """Return the median information of the rows that have some, which a hurdle's zeros do not."""
    information = np.atleast_1d(information)
    return np.nanmedian(information[information > _UNINFORMED * np.nanmean(information)])


def _units(family: Family, y: Array, eta: list[Any]) -> Array:
    """Return a natural step for each parameter: where it has units, the noise of a typical row."""
    location, *others = (
        1.0 if link in UNITLESS else _typical(weight) ** -0.5
        for link, weight in zip(family.links, family.information(y, eta))
    )
    units = np.append(location, np.multiply(_SCALE_SHAPE_PACE, others))
    units[list(family.pinned)] = 0
    return units


def _warning(rivals: list[Fit], descent: Descent, usual_steps: int) -> Warning | None:
    """Return what the user should be told about the end of training, if anything."""
    # Where the linear model has no maximum, a network that contains it has none either.
    if all(isinstance(rival.warning, NoMaximumWarning) for rival in rivals):
        return rivals[0].warning
    if descent.n_steps < usual_steps and descent.improving:
        return ConvergenceWarning(
            f"The networks were still improving when they were stopped after {descent.n_steps} "
            f"steps. With max_iter=None they take up to {usual_steps} on this data."
        )
    return None


def _measure(model: NetworkModel, block: Block) -> tuple[float, Array]:
    """Return a block's log-likelihood less its constant, and each parameter's extremes.

    The least value is negated, so that blocks combine by their maximum.
    """
    members, family = model.members(block.X), model.response.recorded
    eta, weights = model.components(members)
    density = np.logaddexp.reduce(family.log_density(block.y, eta) + np.log(weights)[:, None])
    extremes = np.column_stack([-members.min(axis=(1, 2)), members.max(axis=(1, 2))])
    return block.weighted(density - family.constant(block.y)).sum(), extremes


def _combine(left: tuple[float, Array], right: tuple[float, Array]) -> tuple[float, Array]:
    return left[0] + right[0], np.maximum(left[1], right[1])
