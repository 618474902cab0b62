"""The outer solver: a quasi-Newton method that starts each step from the average information."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Array
from ..linalg.curvature import inverse_root
from ..stopping import Stop, Stopping
from ..terms.dynamics import Dynamics
from .marginal import Evaluation
from .records import Records
from .variances import Logs

#: So many of the latest steps correct the curvature, if they gained less than this.
_REMEMBERED, _LOCAL_GAIN = 4, 10.0
#: No step moves a scale or shape parameter further than this on its link, or a deviation by more
#: than this multiple of itself and its resolution.
_LONGEST_STEP = 1.0
_MOST_HALVINGS = 20
#: A value may rise by this much for each effect, through the error in their modes, if the gradients
#: speak for the step.
_NOISE = 1e-6
#: Where no past step corrects the curvature, a step must gain this share of what the gradient
#: promises (Armijo, 1966). Otherwise steps of twice the right length could swing to and fro.
_SUFFICIENT = 0.15
#: The difference step for a curvature, in standard errors, and the most directions that get one.
_STEP, _MOST_DIRECTIONS = 0.003, 30
#: A coarse rule is followed to within this squared distance, in standard errors, or for so long.
_NEAR, _FEW_STEPS = 0.1, 20
#: A finer rule is needless if it moves nothing by `_NEAR` errors, or the deviations by this share.
_NEGLIGIBLE = 0.01
#: A first guess at a variance is at least this share of a level's sampling variance.
_LEAST_START = 0.25


def _corrected(curvature: Array, pairs: Iterable[tuple[Array, Array]]) -> Array:
    """Apply the BFGS update for each step and its change in the gradient."""
    for step, change in pairs:
        image = curvature @ step
        if step @ change > 0 and step @ image > 0:
            curvature = curvature + np.outer(change, change / (step @ change))
            curvature -= np.outer(image, image / (step @ image))
    return curvature


def _after(point: Evaluation, step: Array, **changes: Any) -> Evaluation | None:
    """Evaluate a step, from where it should take the effects' modes or else from where they are."""
    step, objective = point.objective.logs.bent(step), replace(point.objective, **changes)
    arguments, effects = point.arguments + step, point.modes.effects
    predicted = objective.evaluate(arguments, point.modes_after(step))
    return predicted or objective.evaluate(arguments, effects)


def _shortened(point: Evaluation, step: Array) -> Array:
    later = step[point.records.parts[0].stop : point.records.parts[-1].stop]
    shares = (
        np.linalg.norm(step[part]) / (1 + np.linalg.norm(point.arguments[part]))
        for part in point.objective.parts[1:]
    )
    return step / max(_LONGEST_STEP, *np.abs(later), *shares) * _LONGEST_STEP


def under_priors(point: Evaluation, step: Array, precision: Array) -> Evaluation | None:
    """Change the coefficients' priors. That costs an evaluation, so take the next step with it."""
    return _after(point, _shortened(point, step), precision=precision)


def _is_better(trial: Evaluation, point: Evaluation) -> bool:
    step = trial.arguments - point.arguments
    rise = trial.value - point.value + step @ (point.adjustment + trial.adjustment) / 2
    slack = _NOISE * len(point.means) * (step @ (point.gradient + trial.gradient) < 0)
    if point.objective.logs.are_any:
        slack += _SUFFICIENT * min(step @ point.gradient, 0)
    return bool(rise < slack)


def minimise(point: Evaluation, stopping: Stopping) -> tuple[Evaluation, Array, Stop]:
    """Return the minimum, the step that would come next, and why the search stopped."""
    # A bent step says little of the curvature at its end.
    pairs = deque[tuple[Array, Array]](maxlen=0 if point.objective.logs.are_any else _REMEMBERED)
    for _ in range(stopping.max_iter):
        root = inverse_root(_corrected(point.curvature, pairs))
        step = -root @ (point.gradient @ root)
        if stopping.progress():
            return point, step, Stop.CALLBACK
        if (decrement := -step @ point.gradient) < stopping.tol:
            return point, step, Stop.CONVERGED
        step = _shortened(point, step)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            if (trial := _after(point, length * step)) and _is_better(trial, point):
                break
        else:
            return point, step, Stop.NO_PROGRESS
        if decrement < 2 * _LOCAL_GAIN:
            pairs.append((trial.arguments - point.arguments, trial.gradient - point.gradient))
        point = trial
    return point, step, Stop.ITERATIONS


def with_enough_nodes(point: Evaluation, counts: Sequence[int], stopping: Stopping) -> Evaluation:
    """Climb under ever finer rules of quadrature, until the next would hardly move the minimum."""
    for count in counts:
        point = minimise(point, replace(stopping, tol=_NEAR, max_iter=_FEW_STEPS))[0]
        objective, before = replace(point.objective, nodes=count), point.gradient
        point = objective.evaluate(point.arguments, point.modes.effects) or point
        root, entries = inverse_root(point.curvature), slice(objective.parts[0].stop, None)
        move = (point.gradient - before) @ root
        change, size = (np.linalg.norm(each[entries]) for each in (root @ move, point.arguments))
        if move @ move < _NEAR**2 or change < _NEGLIGIBLE * size:
            break
    return point


def observed_curvature(point: Evaluation) -> Array:
    """Return the curvature at a minimum, as exactly as standard errors need it.

    Differences of the gradient correct the average information along the variances, and along as
    many coefficients as can be afforded (Schnabel's block update, 1983).
    """
    curvature, first = point.curvature, point.records.parts[0].stop
    if point.records.is_normal:
        return curvature
    # In these directions, the arguments that come earlier follow to their own best values.
    directions = inverse_root(curvature[::-1, ::-1])[::-1, ::-1].T
    n_coefficients = 0 if point.objective.joint or point.objective.logs.are_any else first
    chosen = [*directions[first:][::-1], *directions[:n_coefficients]]
    steps = [_shortened(point, _STEP * direction) for direction in chosen[:_MOST_DIRECTIONS]]
    trials = [trial for step in steps if (trial := _after(point, step))]
    moves = np.reshape([t.arguments - point.arguments for t in trials], (-1, len(curvature))).T
    changes = np.reshape([t.gradient - point.gradient for t in trials], (-1, len(curvature))).T
    old, new = (
        images @ inverse_root((moves.T @ images + images.T @ moves) / 2)
        for images in (curvature @ moves, changes)
    )
    return curvature - old @ old.T + new @ new.T


def first_guess(records: Records, coefficients: Array, largest: Array) -> tuple[list[Array], Array]:
    """Return each grouping's resolution, and arguments with moment estimates of the variances.

    ``largest`` bounds the initial deviation of each parameter's effects.
    """
    eta = records.eta(coefficients, np.zeros(records.effects.size))
    weights, scores = records.information(eta), records.expand(eta, 1).scores
    resolutions, arguments = [], [coefficients]
    for grouping, totals in zip(
        records.effects.groupings, records.effects.split(records.effects.gather(scores))
    ):
        information = grouping.blocks(weights).diagonal().T
        resolutions.append(information.mean(axis=1) ** -0.5)
        ratios = np.nanmean(totals**2 / information, axis=1) - 1
        most = largest[list(grouping.parameters)] / resolutions[-1]
        deviations = np.minimum(np.sqrt(np.maximum(ratios, _LEAST_START)), most)
        arguments.append(np.diag(deviations)[grouping.free])
    return resolutions, np.concatenate(arguments)


def guess_processes(
    records: Records, coefficients: Array, largest: Array, has_priors: bool
) -> tuple[list[Dynamics], Logs]:
    """Return a `first_guess` for processes, and a noise that leaves them what neighbours share."""
    eta, family = records.eta(coefficients, np.zeros(records.effects.size)), records.family
    weights, scores = records.information(eta), records.expand(eta, 1).scores
    guesses, share = [], 1.0
    for chain in records.effects.groupings:
        (index,), order = chain.parameters, np.argsort(chain.codes, kind="stable")
        weight = np.maximum(weights[index, index], np.finfo(float).tiny)
        residuals = (scores[index] / np.sqrt(weight))[order]
        whole, own = np.mean(residuals**2), np.mean(np.diff(residuals) ** 2) / 2
        stds = np.minimum(np.sqrt(np.array([whole, own]) / weight.mean()), largest[index])
        guesses.append(chain.guess(*stds))
        share = share if index else min(share, own / whole)
    is_range = np.concatenate([chain.is_range for chain in records.effects.groupings])
    centre = np.append(coefficients, np.zeros(len(is_range)))
    powers = np.append(np.zeros(len(coefficients)), 2.0 * ~is_range)
    if family.sensitivity:
        powers[noise := records.parts[family.noise].start] = -family.sensitivity
        centre[noise] += np.log(share / 2) / powers[noise]
    is_log = (powers != 0) | (np.arange(len(centre)) >= len(coefficients))
    return guesses, Logs.about(centre, is_log, powers, has_priors)
