"""The linear fits that networks start from, are judged against, and give way to."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..fitting.linear import fit_linear
from ..fitting.outcome import Outcome
from ..fitting.problem import Fit, Problem
from ..fitting.stopping import never_stop
from ..linalg.design import WIDE
from ..posterior.coefficients import Posterior
from ..posterior.training import describe
from .architecture import Skip
from .batches import Batches, Split
from .distinct import DistinctRows
from .model import LinearFallback
from .rare import RareColumns


def linear_part(problem: Problem) -> Problem:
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
        progress=never_stop,
    )


def _fit_sample(linear: Problem, block: Block) -> Fit:
    data = linear.data
    rows = Rows(block.X, block.y, block.weight, data.rows.epsilon, data.rows.n_jobs)
    # The weights have been rescaled already, if they were to be.
    rows, described = describe(rows, data.response.recorded, "frequency")
    described = replace(described, weighting=data.training.weighting)
    return fit_linear(replace(linear, data=replace(data, rows=rows, training=described)))


def member_fits(linear: Problem, rows: DistinctRows, split: Split) -> tuple[list[Fit], list[Fit]]:
    """Return each member's start and its rival, both fitted without the rows that it holds out."""

    def fit_each(problem: Problem) -> list[Fit]:
        members = range(len(split.held_out))
        return [_fit_sample(problem, rows.sample(split.training(member))) for member in members]

    first, *later = linear.columns
    rivals = fit_each(linear)
    if not any(map(len, later)):
        return rivals, rivals
    # Starts have a constant spread: slopes would mostly describe where the linear mean is wrong.
    return fit_each(replace(linear, columns=[first, *(used[:0] for used in later)])), rivals


def skip_paths(starts: list[Fit], rare: RareColumns, rng: np.random.Generator) -> list[Skip]:
    """Return the linear fits, less the covariances that a network has no use for."""
    models = [start.model for start in starts if isinstance(start.model, Posterior)]
    return [Skip(model.predictor, mode) for model, mode in zip(models, rare.dispersed(models, rng))]


def rival_losses(rivals: list[Fit], batches: Batches) -> Array:
    """Judge each member's linear fit as its network was judged."""
    eta = []
    for rival, held_out in zip(rivals, batches.held_out):
        values = rival.model.limited(rival.model.eta(batches.rows.dense(held_out).X))
        eta.append(np.broadcast_arrays(*values, held_out)[:-1])
    return batches.judge(np.stack(eta, axis=1))[1]


def fall_back(
    linear: Problem,
    rows: DistinctRows,
    curve: Array,
    n_steps: int = 1,
    warning: Warning | None = None,
) -> Fit:
    """Return the linear model of all the rows, in the place of the networks."""
    # Where a copy is cheap, fit the merged rows: then weights equal repeats to the last digit.
    small = len(rows) <= rows.sample_size
    fit = _fit_sample(linear, rows.dense(np.arange(len(rows)))) if small else fit_linear(linear)
    training, converged = linear.data.training, fit.model.converged and warning is None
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
        linear=fit.model,
    )
    return Fit(model, {"loss_curve_": curve, "n_networks_": 0}, warning if stopped else fit.warning)
