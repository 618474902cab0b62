"""Add a batch of rows to a fitted linear model, in constant memory.

The earlier rows' likelihood is the quadratic that they left. The batch's is added, and the sum
is maximised and kept as the next quadratic (Luo and Song, 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..data.columns import labels, listed
from ..data.rows import Block
from ..families import Family
from ..families.walled import Wall, Walled
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal, consecutive
from ..linalg.curvature import Inverse, plus_diagonal
from ..posterior.coefficients import Posterior
from ..posterior.memory import Memory, Quadratic
from ..posterior.model import extrapolation_limits
from ..posterior.overdispersion import Overdispersion
from ..posterior.training import Training, rescaled
from .likelihood import Likelihood, Point
from .marginal import maximise_marginal
from .newton import Penalty
from .outcome import Outcome, collapsed, stopped_message
from .overdispersion import Earlier, counts_of, moment_estimate, renew, score_sums
from .problem import Data, Fit
from .protected_mean import IMMATERIAL, blend_note
from .remembering import noise_of, ridges_of, stored_ridges
from .ridges import precision
from .stopping import Stopping

#: A combination of columns has varied if it is this share of the size of its terms.
_VARIED = 1e-5
#: The two means' squared gap, in standard errors, is chance up to this much for each coefficient.
_CHANCE_GAP = 8.0
#: A kink is rounded as by the last of so many of the family's stand-ins.
_STAND_INS = 3
#: A new row's noise is held above this share of the least that any earlier row has had.
_QUIETEST = 1e-3
#: Newton's method comes down an exponential by a factor of e a step, so a start with a greater loss
#: is passed over. These moves of an intercept are tried instead.
_HOPELESS = 1e20
_MOVES = (0.1, -0.1, 0.5, -0.5, 2.0, -2.0, 5.0, -5.0, 10.0, -10.0)
#: A drift is suspect, which only costs a refit, or beyond doubt, at so many times that by chance.
_SUSPECT_DRIFT, _CERTAIN_DRIFT = 3.0, 10.0

_DRIFTED = (
    "The estimates have moved too far for this stream's summary of its earlier rows, so they may "
    "be far from one fit of all the rows. The usual cause is the order of the rows: they are "
    "sorted, the data have changed, or a wild y came first. Shuffle them or call fit, or set "
    "forgetting to follow a change."
)


class _Exponential(NamedTuple):
    """A loss that is a line plus an exponential, as of a dispersion or a Poisson mean, to order 2.

    The first parameter's curvature is a factor of the exponential. So when a sudden change makes
    the noise grow, the earlier rows' hold on the mean weakens as it should.
    """

    #: The exponential's value, and the gradient of its exponent, averaged over the rows.
    level: float
    mean: Array
    #: The rest of the curvature: the part that it multiplies, and that of the noise's own slopes.
    #: If those could fade too, nothing would stop them from running away.
    scaled: Array
    fixed: Array

    @classmethod
    def of(cls, curvature: Array, place: int, slope: float, size: int) -> "_Exponential":
        """Divide a curvature whose exponent is ``slope`` times the intercept at ``place``."""
        own = curvature[place, place]
        level, mean = own / slope**2, slope * curvature[place] / own
        rest, fixed = curvature - level * np.outer(mean, mean), np.zeros_like(curvature)
        if len(curvature) > size + 1:  # the noise has slopes
            explained = np.linalg.lstsq(rest[:size, :size], rest[:size, size:])[0]
            fixed[size:, size:] = rest[size:, size:] - rest[size:, :size] @ explained
        return cls(level, mean, rest - fixed, fixed)

    def after(self, step: Array) -> tuple[float, Array, Array]:
        """Return the loss less its tangent, and two derivatives."""
        level, mean, scaled, fixed = self
        move, gradient = mean @ step, scaled @ step
        growth, quadratic, mixed = np.exp(move), step @ gradient / 2, np.outer(mean, gradient)
        factor = level + quadratic
        return (
            level * (np.expm1(move) - move) + growth * quadratic + step @ fixed @ step / 2,
            growth * (factor * mean + gradient) - level * mean + fixed @ step,
            growth * (factor * np.outer(mean, mean) + mixed + mixed.T + scaled) + fixed,
        )


@dataclass(frozen=True)
class _Sum:
    """A batch's likelihood, and the quadratic of the earlier rows."""

    batch: Likelihood
    centre: Array
    gradient: Array
    curvature: Array
    exponential: _Exponential | None

    def earlier(self, step: Array) -> tuple[float, Array, Array]:
        """Return the earlier rows' loss less its tangent, and two derivatives."""
        if self.exponential is not None:
            return self.exponential.after(step)
        gradient = self.curvature @ step
        return step @ gradient / 2, gradient, self.curvature

    def evaluate(self, coefficients: Array) -> Point:
        if (point := self.batch.evaluate(coefficients)).value == np.inf:
            return point
        step = coefficients - self.centre
        value, gradient, curvature = self.earlier(step)
        return point._replace(
            value=point.value + step @ self.gradient + value,
            gradient=point.gradient + self.gradient + gradient,
            curvature=point.curvature + curvature,
        )

    def information(self, coefficients: Array) -> Array:
        return self.batch.information(coefficients) + self.curvature

    def information_at(self, point: Point) -> Array:
        return self.information(point.coefficients)


class _Updated(NamedTuple):
    quadratic: Quadratic
    #: Its value is what the batch has added to minus the log-likelihood.
    point: Point
    total: _Sum

    @property
    def step(self) -> Array:
        return self.point.coefficients - self.total.centre

    @property
    def prior(self) -> Array:
        own = self.quadratic
        return precision(ridges_of(own), len(own.places)) + own.precision

    @property
    def inverse(self) -> Inverse:
        return Inverse.of(plus_diagonal(self.quadratic.curvature, self.prior))


@dataclass(frozen=True)
class _Batch:
    likelihood: Likelihood
    memory: Memory
    #: What the earlier rows' weights are multiplied by.
    decay: float
    #: The share of their weight that they forget, over their number.
    renewal: float
    stopping: Stopping

    def _exponential(self, curvature: Array, owners: Array) -> _Exponential | None:
        """Return the earlier rows' loss, if it is exponential in a dispersion or a Poisson mean."""
        family, size = self.likelihood.family, int(np.sum(owners == 0))
        if family.plain.follows_variance and family.sensitivity:
            intercept = int(owners.searchsorted(family.noise))
            return _Exponential.of(curvature, intercept, family.sensitivity, size)
        has_intercept = not self.memory.transform[1:, :1].any()
        if family.quadratic and family.links == ("log",) and has_intercept:
            return _Exponential.of(curvature, 0, 1.0, size)
        return None

    def _faded(self, old: Quadratic, parts: list[slice]) -> tuple[Array, Array]:
        """Return the earlier rows' gradient and curvature, after forgetting.

        Each direction is left about a row's information, even if no row renews it. That holds a
        free coefficient where it is, and lets a penalised one return to zero.
        """
        own, prior = old.curvature.diagonal(), precision(ridges_of(old), len(old.places))
        largest = np.concatenate([np.full(len(own[p]), own[p].max(initial=0)) for p in parts])
        scale = np.outer(*[np.sqrt(np.maximum(largest, np.finfo(float).tiny))] * 2)
        values, vectors = np.linalg.eigh(self.decay * old.curvature / scale)
        values = np.maximum(values, 0) + self.renewal  # a few rows may have been concave
        gradient = -(prior + old.precision) * old.coefficients - old.linear
        returning = self.renewal * largest * (prior > 0) * old.coefficients
        return self.decay * gradient + returning, vectors * values @ vectors.T * scale

    @staticmethod
    def _start(total: _Sum, parts: list[slice], owners: Array) -> Point:
        """Begin at the last mode, unless a new row is all but impossible there, or noiseless."""
        centre, identity = total.centre, np.eye(len(total.centre))
        intercepts = identity[[part.start for part in reversed(parts)]]
        without_slopes = centre * ((owners == 0) | intercepts.any(axis=0))
        moved = (centre + size * direction for size in _MOVES for direction in intercepts)
        for point in map(total.evaluate, chain([centre, without_slopes], moved)):
            if point.value < _HOPELESS and not collapsed(total.batch.family, point):
                return point
        return total.evaluate(centre)

    def add_to(self, old: Quadratic, held: Array) -> _Updated:
        """Return a quadratic with this batch in it, with any other coefficients as in ``held``."""
        to_raw, others = self.likelihood.to_raw, held.copy()
        others[old.places] = 0
        own = Affine(to_raw.matrix[:, old.places], to_raw(others))
        batch = replace(self.likelihood, to_raw=own)
        owners = np.repeat(np.arange(len(self.memory.sizes)), self.memory.sizes)[old.places]
        parts = consecutive(np.unique(owners, return_counts=True)[1].tolist())
        gradient, faded = self._faded(old, parts)
        total = _Sum(batch, old.coefficients, gradient, faded, self._exponential(faded, owners))
        solution, chosen, _ = maximise_marginal(
            lambda _: total,
            ridges_of(old),
            Penalty(old.precision, old.linear),
            self._start(total, parts, owners),
            parts,
            self.stopping,
        )
        if not solution.converged:
            message = stopped_message(solution.stop, batch.family.parameters[0])
            raise ValueError(f"This batch was not added. {message}")
        point = solution.point
        curvature = point.curvature
        if batch.family.kinked:
            curvature = batch.expected_curvature(point.coefficients) + total.curvature
        new = replace(
            old, coefficients=point.coefficients, curvature=curvature, ridges=stored_ridges(chosen)
        )
        return _Updated(new, point, total)


def _has_varied(term: Any, direction: Array, block: Block) -> bool:
    design = term.design(block.X)
    size = np.sqrt(design.gram_diagonal(np.ones(len(block.y)))) @ np.abs(direction)
    return bool(np.linalg.norm(design.times(direction)) > _VARIED * size)


def _refuse_new_variation(model: Posterior, data: Data) -> None:
    """Refuse a batch in which columns part that have moved together, or not at all."""
    for index, direction in model.memory.dormant:
        term = model.predictor.terms[index]
        if data.rows.sum(partial(_has_varied, term, direction)):
            slopes = np.abs(direction[1:])
            names = labels(
                model.formula.names if model.formula else data.names,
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


def _protected(batch: _Batch, joint: _Served, total: float) -> _Served:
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
    return Walled(family, [Wall(family.noise, -family.spread, floor)])


def _score_moments(likelihood: Likelihood, coefficients: Array) -> tuple[Array, Array]:
    """Return the sum of the rows' scores, and that of their outer products."""
    to_raw = likelihood.to_raw

    def of_block(block: Block) -> tuple[Array, Array]:
        linearised = likelihood.predictor.at(block.X, to_raw(coefficients))
        own = likelihood.family.derivatives(block.y, linearised.eta, 1).score
        scores = [block.weighted(score) for score in own]
        pairs = combinations_with_replacement(range(len(scores)), 2)
        products = {(i, j): scores[i] * scores[j] for i, j in pairs}
        return linearised.gradient(scores), linearised.curvature(products, None)

    score, variance = likelihood.rows.sum(of_block)
    return to_raw.gradient(score), to_raw.curvature(variance)


def _with_drift(memory: Memory, joint: _Updated, root: Array) -> Memory:
    """Add a batch's step to the drift. ``root`` is that of the inverse curvature.

    If the rows are in a random order, their scores add up as a random walk does. That sets the
    drift by chance, whether or not the family is right and whether or not a row is wild.
    """
    total, step = joint.total, joint.step
    inexact = total.curvature
    if (exponential := total.exponential) is not None:  # it follows any move of its intercept
        inexact = exponential.scaled + exponential.fixed
    slopes = np.array([total.curvature @ step, inexact @ step])
    score, variance = _score_moments(total.batch, joint.point.coefficients)
    expected, found = np.sum(root * (variance @ root)), np.sum((score @ root) ** 2)
    # A wild row's step is too long for the curvature at its end to measure. So a step is chance
    # in the proportion that the squares of the scores have in the square of their sum.
    chance = np.maximum(expected, slopes @ step * (expected / found if found > expected else 1))
    return replace(
        memory,
        drift=memory.drift + (2 * memory.drift_slope + slopes) @ step,
        drift_slope=memory.drift_slope + slopes,
        chance_drift=memory.chance_drift + chance,
    )


def is_ordered(memory: Memory) -> bool:
    """Return whether the rows since the last fit have moved it by more than chance would."""
    return bool(np.any(memory.drift > _SUSPECT_DRIFT * memory.chance_drift))


def _has_drifted(memory: Memory, total: float, design_effect: float) -> bool:
    """Return whether the drift is more than chance, and large enough to matter.

    The quadratics' gradient is out by about half the drift, and its standard error is the root of
    the number of rows.
    """
    drift, chance = (np.ravel(pair)[-1] for pair in (memory.drift, memory.chance_drift))
    chance = max(chance, design_effect * sum(memory.sizes))  # the first fit has an error too
    return bool(drift > max(_CERTAIN_DRIFT * chance, 2 * np.sqrt(design_effect * total)))


def _overdispersion(
    model: Posterior, data: Data, training: Training, joint: _Updated, decay: float, df: float
) -> tuple[Array, Overdispersion | None]:
    """Return the sums behind the test for overdispersion, and its estimate if it is significant."""
    before = decay * model.memory.dispersion
    counts = counts_of(joint.total.batch, data.response, training, joint.point.coefficients)
    sums = before + (score_sums(counts, training) if counts else 0)
    moments, last = moment_estimate(sums, df), model.overdispersion
    has_likelihood = last is None or last.information is not None
    if not (moments and counts and counts.have_wider_family and has_likelihood):
        return sums, moments
    estimate = last or moment_estimate(before, df, critical=0)
    earlier = Earlier(estimate, before[0, 0], 2 * joint.total.earlier(joint.step)[0])
    return sums, renew(counts, data.response, moments, sums, earlier)


def _strengths(memory: Memory, parameters: Sequence[str]) -> dict[str, float]:
    by_start = {ridge.part.start: float(ridge.strength) for ridge in ridges_of(memory.joint)}
    parts = consecutive(list(memory.sizes))
    return {name: by_start.get(part.start, 0.0) for name, part in zip(parameters, parts)}


def update(
    model: Posterior, data: Data, forgetting: float, limit: float | None, stopping: Stopping
) -> Fit:
    """Return a model with the expanded rows of ``data`` added, and with ``alphas_``."""
    _refuse_new_variation(model, data)
    memory, family = model.memory, data.response.recorded
    training, decay, factor = model.training.merged(data.training, forgetting)
    rows = data.rows if factor == 1 else data.rows.map(partial(rescaled, factor))
    to_raw = Affine(memory.transform, np.eye(1, len(memory.transform))[0] * memory.origin)
    smooth = _floored(family.stand_in(_STAND_INS), memory)
    likelihood = Likelihood(smooth, model.predictor, rows, to_raw).prepared()

    forgotten = 1 - (1 - forgetting) ** data.training.n_rows
    batch = _Batch(likelihood, memory, decay, forgotten / training.total, stopping)
    joint = batch.add_to(memory.joint, memory.joint.coefficients)
    inverse, memory = joint.inverse, replace(memory, joint=joint.quadratic, noise=None)
    is_exact = family.gaussian and memory.sizes[1] == 1  # a normal with a constant noise
    if forgetting or is_exact:  # then the estimates are free to move
        memory = replace(memory, drift=0.0, drift_slope=0.0, chance_drift=0.0)
    else:
        memory = _with_drift(memory, joint, inverse.root)
    served = _Served(joint.quadratic.coefficients, inverse.root, joint.point, memory)
    coefficients, root, point, memory, notes = _protected(batch, served, training.total)

    df, overdispersion = float(inverse.effective_df(joint.prior).sum()), None
    if memory.dispersion is not None:
        sums, overdispersion = _overdispersion(model, data, training, joint, decay, df)
        memory = replace(memory, dispersion=sums)
    design_effect = 1.0
    if overdispersion is not None:
        design_effect, notes = overdispersion.design_effect, (*notes, overdispersion.note)
    outcome = model.outcome if model.converged else Outcome.MAXIMUM.value
    # Later rows do not mend the quadratics, unless those are forgotten.
    had_drifted = not (model.converged or forgetting)
    if drifted := had_drifted or _has_drifted(memory, training.total, design_effect):
        outcome, notes = Outcome.STOPPED.value, (*notes, _DRIFTED)
    ranges = np.sort(np.hstack([memory.ranges, point.ranges]))[:, [0, -1]]
    earlier = decay * (model.log_likelihood - model.training.constant)
    model = replace(
        model,
        training=training,
        log_likelihood=training.constant + earlier - point.value,
        converged=not drifted,
        outcome=outcome,
        notes=notes,
        limits=extrapolation_limits(family, ranges[1:], limit),
        mode=to_raw(coefficients),
        root=memory.transform @ root * design_effect**0.5,
        effective_df=df,
        overdispersion=overdispersion,
        draws=None,
        equations=None,
        memory=replace(memory, ranges=ranges),
    )
    warning = ConvergenceWarning(_DRIFTED) if drifted else None
    return Fit(model, {"alphas_": _strengths(memory, family.parameters)}, warning)
