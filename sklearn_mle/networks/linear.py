"""The linear fits that networks start from, are judged against, and give way to."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..additive.fit import prior_deviations
from ..data.rows import Block, Rows
from ..data.training import Training, describe
from ..fitting.method import MARGINAL
from ..fitting.outcome import Outcome
from ..fitting.problem import Fit, Problem
from ..linalg.coded import Coded
from ..linalg.design import WIDE
from ..linear.fit import fit_linear
from ..posterior.coefficients import Posterior
from ..stopping import never_stop
from .architecture import Skip
from .batches import Batches, Split
from .distinct import DistinctRows
from .model import LinearFallback
from .rare import RareColumns


def linear_part(problem: Problem) -> Problem:
    """Return the linear model that the networks start from and must improve on."""
    # A ridge keeps the start sound where there are many columns, or the classes are separated.
    smoothings = [problem.smoothings[0] or "auto", *problem.smoothings[1:]]
    too_wide = problem.n_plain > WIDE
    columns = [used[:0] if too_wide else used for used in problem.columns]
    return replace(
        problem,
        columns=columns,
        smoothings=smoothings,
        method=MARGINAL,
        max_iter=None,
        progress=never_stop,
    )


def _fit_sample(linear: Problem, block: Block) -> Fit:
    data = linear.data
    rows = Rows(block.X, block.y, block.weight, data.rows.epsilon, data.rows.n_jobs)
    if isinstance(block.X, Coded):
        rows = rows.with_columns(lambda same: same, rows.epsilon, block.X.stored, data.rows.sparse)
    # The weights have been rescaled already, if they were to be.
    rows, described = describe(rows, data.response.recorded, "frequency")
    described = replace(described, weighting=data.training.weighting)
    return fit_linear(replace(linear, data=replace(data, rows=rows, training=described)))


def _with_mean_of(source: Fit, fit: Fit) -> Fit:
    """Return a fit with the location's coefficients of another, on the same columns."""
    assert isinstance(source.model, Posterior) and isinstance(fit.model, Posterior)
    size = fit.model.predictor.parts[0].stop
    mode = np.append(source.model.mode[:size], fit.model.mode[size:])
    return replace(fit, model=replace(fit.model, mode=mode))


def member_fits(
    linear: Problem, rows: DistinctRows, split: Split, additive: Fit | None
) -> tuple[list[Fit], list[Fit]]:
    """Return each member's start and its rival, both fitted without the rows that it holds out.

    A rival is the linear model that the member must beat. With an ``additive`` fit, terms keep its
    smoothing parameters and the rivals keep its spread. Half of the starts have that spread too.
    The others have a constant one, since the networks may explain what the additive fit took for
    noise.
    """

    def fit_each(problem: Problem) -> list[Fit]:
        most_rows = None if additive else rows.sample_size
        chosen = (split.training(member)[:most_rows] for member in range(len(split.held_out)))
        return [_fit_sample(problem, rows.whole(own)) for own in chosen]

    # Starts have a constant spread: slopes would mostly describe where the linear mean is wrong.
    location, *others = linear.columns
    constant = replace(linear, columns=[location, *(used[:0] for used in others)])
    if additive is not None:
        deviations = prior_deviations(additive)
        held = [
            group._replace(smoothing=0.0, deviation=deviations[group.columns[0]])
            for group in linear.groups[0]
        ]
        means = fit_each(replace(constant, groups=[held, *([] for _ in others)]))
        rivals = [_with_mean_of(mean, additive) for mean in means]
        starts = [(means if member % 2 else rivals)[member] for member in range(len(means))]
        return starts, rivals
    rivals = fit_each(linear)
    starts = fit_each(constant) if any(map(len, others)) else rivals
    return starts, rivals


def skip_paths(starts: list[Fit], rare: RareColumns, rng: np.random.Generator) -> list[Skip]:
    """Return the linear fits, less the covariances that a network has no use for."""
    models = [start.model for start in starts if isinstance(start.model, Posterior)]
    return [Skip(model.predictor, mode) for model, mode in zip(models, rare.dispersed(models, rng))]


def rival_losses(rivals: list[Fit], batches: Batches) -> Array:
    """Judge each member's linear fit as its network was judged."""
    eta = []
    for rival, held_out in zip(rivals, batches.held_out):
        values = rival.model.limited(rival.model.eta(batches.rows.whole(held_out).X))
        eta.append([np.broadcast_to(each, held_out.shape) for each in values])
    return batches.judge(np.stack(eta, axis=1))[1]


def fit_whole(linear: Problem, rows: DistinctRows) -> Fit:
    """Return the linear fit of all the rows."""
    # Where a copy is cheap, fit the merged rows: then weights equal repeats to the last digit.
    small = len(rows) <= rows.sample_size
    return _fit_sample(linear, rows.whole(np.arange(len(rows)))) if small else fit_linear(linear)


def fall_back(
    fit: Fit, training: Training, curve: Array, n_steps: int = 1, warning: Warning | None = None
) -> Fit:
    """Return the linear fit of all the rows, in the place of the networks."""
    converged = fit.model.converged and warning is None
    stopped = warning is not None and fit.model.converged
    note = "The data do not support more than a linear model, so that model is used."
    model = LinearFallback(
        response=fit.model.response,
        training=training,
        log_likelihood=fit.model.log_likelihood - fit.model.training.constant + training.constant,
        converged=converged,
        outcome=Outcome.STOPPED.value if stopped else fit.model.outcome,
        n_iter=n_steps,
        notes=(note, *fit.model.notes),
        adjustments=fit.model.adjustments,
        linear=fit.model,
    )
    attributes = {"loss_curve_": curve, "n_networks_": 0}
    return Fit(model, attributes, warning if stopped else fit.warning, start=fit)
