"""Add a batch of rows to a fitted linear model, in constant memory.

`renewal` moves the coefficients, and `drift` says whether they can be trusted. The guards of a
whole fit, against a wrong mean and overdispersion, are carried on here.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..data.columns import labels, listed
from ..data.rows import Block
from ..data.training import Training, rescaled
from ..families import Family
from ..families.soft_bounds import SoftBound, SoftBounded
from ..fitting.likelihood import Likelihood, Point
from ..fitting.newton import COARSE, approximations
from ..fitting.outcome import Outcome
from ..fitting.problem import Data, Fit
from ..fitting.unshrinking import is_orthogonal, unshrinking, weak_precision
from ..guards.overdispersion import Earlier, counts_of, moment_estimate, renew, score_sums
from ..guards.protected_mean import IMMATERIAL, blend_note
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal, consecutive
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Covariance
from ..posterior.memory import Memory, Quadratic
from ..posterior.model import extrapolation_limits
from ..posterior.overdispersion import Overdispersion
from ..stopping import Stopping
from .drift import drift_warning, forgotten, with_drift
from .remembering import noise_of, recall, ridges_of
from .renewal import Batch, Updated

#: A combination of columns has varied if it is this share of the size of its terms.
_VARIED = 1e-5
#: The two means' squared gap, in standard errors, is chance up to this much for each coefficient.
_CHANCE_GAP = 8.0
#: A new row's noise is held above this share of the least that any earlier row has had.
_QUIETEST = 1e-3


def _has_varied(term: Any, direction: Array, block: Block) -> bool:
    design = term.design(block.X)
    size = np.sqrt(design.gram_diagonal(np.ones(len(block.y)))) @ np.abs(direction)
    return bool(np.linalg.norm(design.times(direction)) > _VARIED * size)


def _refuse_new_variation(model: Posterior, data: Data) -> None:
    """Refuse a batch that varies columns which have so far been constant or dependent."""
    for index, direction in model.memory.unidentified:
        term = model.predictor.terms[index]
        if data.rows.sum(partial(_has_varied, term, direction)):
            slopes = np.abs(direction[1:])
            names = labels(
                model.expander.names if model.expander else data.names,
                term.columns[slopes > _VARIED * slopes.max()],
            )
            raise ValueError(
                f"This batch was not added. Until now the columns {listed(names)} have been "
                "constant or dependent, so they have no slopes. Begin with rows in which they vary."
            )


def _constant_share(joint: Quadratic, constant: Quadratic, size: int, total: float) -> float:
    """Return how far the mean should move towards the constant-noise fit; see `protected_mean`."""
    gap = constant.coefficients[:size] - joint.coefficients[:size]
    squared = gap @ constant.curvature[:size, :size] @ gap
    return 1 - size / squared if squared > max(_CHANCE_GAP * size, IMMATERIAL * total) else 0.0


class _Served(NamedTuple):
    """The coefficients that predictions use, which need not be the joint fit's."""

    coefficients: Array
    root: Array
    point: Point
    memory: Memory
    notes: tuple[str, ...] = ()


def _protected(batch: Batch, joint: _Served, total: float) -> _Served:
    """Follow the constant-noise fit too, and move a mean that is wrong towards it."""
    before, memory, size = batch.memory, joint.memory, joint.memory.sizes[0]
    if before.constant is None:
        return joint
    constant = batch.add_to(before.constant, 0 * joint.coefficients)
    memory = replace(memory, constant=constant.quadratic)
    if not (share := _constant_share(memory.joint, constant.quadratic, size, total)):
        return joint._replace(memory=memory)
    coefficients = joint.coefficients.copy()
    coefficients[:size] += share * (constant.quadratic.coefficients[:size] - coefficients[:size])
    noise = batch.add_to(before.noise or noise_of(before.joint, size), coefficients)
    coefficients[size:] = noise.quadratic.coefficients
    root = block_diagonal([constant.inverse.root[:size, :size], noise.inverse.root])
    note = blend_note(batch.likelihood.family.parameters[0], share)
    return _Served(coefficients, root, noise.point, replace(memory, noise=noise.quadratic), (note,))


def _floored(family: Family, memory: Memory) -> Family:
    """Put a floor under the noise, or a row with a wild x could be fitted exactly and have none."""
    if not family.spread or family.links[family.noise] != "log":
        return family
    quietest = (family.spread * memory.ranges[family.noise]).min()
    floor = family.spread * (quietest + np.log(_QUIETEST))
    return SoftBounded(family, [SoftBound(family.noise, -family.spread, floor)])


def _overdispersion(
    model: Posterior, data: Data, training: Training, joint: Updated, decay: float, df: float
) -> tuple[Array, Overdispersion | None]:
    """Return the sums behind the test for overdispersion, and its estimate if it is significant."""
    before = decay * model.memory.dispersion
    counts = counts_of(joint.total.batch, data.response, training, joint.point.coefficients)
    sums = before + (score_sums(counts, training) if counts else 0)
    moments, last = moment_estimate(sums, df), model.overdispersion
    if not (moments and counts and counts.have_wider_family):
        return sums, moments
    estimate = last or moment_estimate(before, df, critical=0)
    earlier = Earlier(estimate, before[0, 0], 2 * joint.total.earlier(joint.step)[0])
    return sums, renew(counts, data.response, moments, sums, earlier)


def _smoothings(memory: Memory, parameters: Sequence[str]) -> dict[str, float]:
    by_start = {ridge.part.start: float(ridge.smoothing) for ridge in ridges_of(memory.joint)}
    parts = consecutive(list(memory.sizes))
    return {name: by_start.get(part.start, 0.0) for name, part in zip(parameters, parts)}


def update(
    model: Posterior, data: Data, forgetting: float, limit: float | None, stopping: Stopping
) -> Fit:
    """Return a model with the expanded rows of ``data`` added, and with ``alphas_``."""
    model = replace(model, memory=recall(model))
    _refuse_new_variation(model, data)
    memory, family = model.memory, data.response.recorded
    training, decay, factor = model.training.merged(data.training, forgetting)
    rows = data.rows if factor == 1 else data.rows.map(partial(rescaled, factor))
    to_raw = Affine(memory.transform, np.eye(1, len(memory.transform))[0] * memory.origin)
    smooth = _floored(approximations(family, COARSE)[-1], memory)
    likelihood = Likelihood(smooth, model.predictor, rows, to_raw).prepared()

    lost = 1 - (1 - forgetting) ** data.training.n_rows
    batch = Batch(likelihood, memory, decay, lost / training.total, stopping)
    joint = batch.add_to(memory.joint, memory.joint.coefficients)
    inverse, memory = joint.inverse, replace(memory, joint=joint.quadratic, noise=None)
    is_exact = family.gaussian and memory.sizes[1] == 1  # a normal with a constant noise
    if not is_exact:
        memory = with_drift(forgotten(memory, decay) if forgetting else memory, joint, inverse.root)
    served = _Served(joint.quadratic.coefficients, inverse.root, joint.point, memory)
    coefficients, root, point, memory, notes = _protected(batch, served, training.total)

    df, overdispersion = float(inverse.effective_df(joint.prior).sum()), None
    if memory.dispersion is not None:
        sums, overdispersion = _overdispersion(model, data, training, joint, decay, df)
        memory = replace(memory, dispersion=sums)
    design_effect = 1.0
    if overdispersion is not None:
        design_effect, notes = overdispersion.design_effect, (*notes, overdispersion.note)
    ranges = np.sort(np.hstack([memory.ranges, point.ranges]))[:, [0, -1]]
    earlier = decay * (model.log_likelihood - model.training.constant)
    weak = weak_precision(ridges_of(memory.joint), joint.prior)
    apart = memory.sizes[0] * is_orthogonal(family)
    moves = unshrinking(joint.point.coefficients, inverse.root, joint.prior, weak, apart)
    raw_root = memory.transform @ root * design_effect**0.5
    updated = replace(
        model,
        training=training,
        log_likelihood=training.constant + earlier - point.value,
        converged=True,
        outcome=model.outcome if model.converged else Outcome.MAXIMUM.value,
        notes=notes,
        limits=extrapolation_limits(family, ranges[1:], limit),
        mode=to_raw(coefficients),
        covariance=Covariance(
            root=raw_root,
            undetermined=model.covariance.undetermined,
            unshrinking=None if moves is None else memory.transform @ moves,
            withheld=model.covariance.withheld,
        ),
        effective_df=df,
        overdispersion=overdispersion,
        memory=replace(memory, ranges=ranges),
    )
    attributes = {"alphas_": _smoothings(memory, family.parameters)}
    if (message := drift_warning(model, updated, forgetting)) is None:
        return Fit(updated, attributes)
    stopped = replace(
        updated, converged=False, outcome=Outcome.STOPPED.value, notes=(*notes, message)
    )
    return Fit(stopped, attributes, ConvergenceWarning(message))
