"""Say why a fit has no maximum, or has not reached it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..data.rows import Block
from ..exceptions import NoMaximumWarning
from ..families import Family
from ..families.floored import Floored
from ..families.links import UNITLESS
from ..linalg.curvature import inverse_root, plus_diagonal, solve
from .likelihood import Likelihood, Point, extent
from .newton import Result

#: A parameter that a last step moves by less than this share of its unit has settled.
STILL = 0.02

#: Takes a parameter's index and a direction in the coefficients, and marks the terms behind it.
Blame = Callable[[int, Array], str]


class Diagnosis(NamedTuple):
    """A warning if the fit is not a maximum, and notes for the summary."""

    warning: Warning | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, warning: Warning | None, *notes: str) -> "Diagnosis":
        """Repeat the warning among the notes."""
        return cls(warning, (*notes, str(warning)) if warning else notes)


def collapsed(family: Family, point: Point) -> bool:
    """Return whether the noise of any row has reached its floor."""
    return isinstance(family, Floored) and family.breach(point.ranges[0]).max() > -1


def collapse(parameter: str, culprits: str) -> NoMaximumWarning:
    """Return the warning for noise that has shrunk to its floor."""
    return NoMaximumWarning(
        f"The likelihood has no maximum: some rows are fitted exactly, so their noise collapses "
        f"({culprits}). {parameter!r} is held at a limit set by the spread of y. Drop such columns "
        f"from the features of {parameter!r}, or merge rare categories. It is common under "
        "method='ml', and rare under method='marginal'."
    )


def unconverged(n_iter: int, parameter: str) -> ConvergenceWarning:
    """Return the warning for a fit that stopped short."""
    return ConvergenceWarning(
        f"The fit has not reached a maximum after {n_iter} iterations: {parameter!r} is still "
        "moving. Raise max_iter if you lowered it. Otherwise there may be no finite maximum, so "
        "try a simpler family, fewer features, the default links, a penalty, or for a curve, "
        "bounds or other start values."
    )


def _runaway(parameter: str, culprits: str) -> NoMaximumWarning:
    return NoMaximumWarning(
        f"The likelihood has no finite maximum: {parameter!r} runs to its limit for some rows "
        f"({culprits}), as with perfect separation, or a group that is all zeros or all censored. "
        "Drop or merge those columns, set a penalty (alpha=1), or give a curve bounds that keep it "
        "inside the family's range."
    )


def _uninformed(likelihood: Likelihood, result: Result) -> Array | None:
    """Return a direction in which only rows that are certain to be censored move, if any."""
    if not isinstance(result.point.curvature, np.ndarray):
        return None
    whole, left = (
        plus_diagonal(
            likelihood.information(result.point.coefficients, retained=r), result.prior.precision
        )
        for r in (False, True)
    )
    root = inverse_root(whole)
    # Where the values have run so far that even this is lost, the fit's own direction will do.
    if not whole.diagonal()[0] > 1e-250:
        return result.point.coefficients
    if not np.isfinite(root).all():
        return None
    shares, directions = np.linalg.eigh(root.T @ (whole - left) @ root)
    return root @ directions[:, -1] if shares[-1] > 1 - 1e-9 else None


def flat_direction(family: Family, result: Result, size: int, share: float) -> Array | None:
    """Return a direction of the first ``size`` coefficients with under ``share`` of the curvature.

    A group of zeros or of censored values can run so far that its steps are rounding error.
    """
    curvature, penalised = result.point.curvature, result.prior.precision[:size].any()
    possible = (family.closed or family.censored) and family.links[0] in UNITLESS and not penalised
    if not (possible and isinstance(curvature, np.ndarray) and 0 < size < len(curvature)):
        return None
    block = curvature[:size, :size]
    # A group that is merely dwarfed by the others still has a standard error far below 100.
    least = min(share * block.trace(), 1e-4)
    if solve(block - least * np.eye(size), block[0]) is not None or not np.isfinite(block).all():
        return None
    return np.pad(np.linalg.eigh(block)[1][:, 0], (0, len(curvature) - size))


def _movement(likelihood: Likelihood, coefficients: Array, step: Array) -> Array:
    """Return how far a step moves any row down and up, for each parameter."""
    predictor = likelihood.predictor
    now, before = predictor.raw(coefficients), predictor.raw(coefficients - step)

    def extremes(block: Block) -> Array:
        moves = map(np.subtract, predictor.at(block.X, now).eta, predictor.at(block.X, before).eta)
        return np.array([extent(move) for move in moves])

    return likelihood.rows.sum(extremes, np.maximum)


def _lasting_movement(likelihood: Likelihood, result: Result, units: Array) -> Array:
    """Return the last step's movement, or the next step's if that is less.

    A step towards a maximum can be long for a row with a wild x, but the next is far shorter.
    """
    coefficients, prior = result.point.coefficients, result.prior
    movement = _movement(likelihood, coefficients, result.step) / units[:, None]
    if movement.max() < STILL or (point := likelihood.evaluate(coefficients)).value == np.inf:
        return movement
    gradient = prior.gradient(point) + (0 if prior.bend is None else prior.bend @ result.step)
    if (step := solve(prior.curvature(point.curvature), -gradient)) is None:
        return movement
    again = _movement(likelihood, coefficients, step) / units[:, None]
    return np.where(again > 0.1 * movement, np.minimum(movement, again), 0)


def diagnose(
    likelihood: Likelihood,
    result: Result,
    units: Array,
    suspect: bool,
    blame: Blame,
    size: int = 0,
) -> Diagnosis:
    """Look for collapse and for parameters on their way to infinity.

    At a true maximum the last step moves no row by more than a tiny share of its parameter's unit.
    ``suspect`` is False if the step's length alone already shows that. ``size`` is the number of
    linear coefficients of the first parameter, which a curve does not have.
    """
    family, notes = likelihood.family, []
    warning: Warning | None = None
    if collapsed(family, result.point):
        warning = collapse(family.parameters[1], blame(1, result.point.coefficients))
    elif family.censored and (direction := _uninformed(likelihood, result)) is not None:
        warning = _runaway(family.parameters[0], blame(0, direction))
    elif not result.converged:
        movement = _movement(likelihood, result.point.coefficients, result.step) / units[:, None]
        warning = unconverged(result.n_iter, family.parameters[np.argmax(movement.max(axis=1))])
    elif suspect:
        for index, (down, up) in enumerate(_lasting_movement(likelihood, result, units)):
            name = family.parameters[index]
            if max(down, up) < STILL:
                continue
            culprits = blame(index, result.step)
            side, simpler = family.boundaries.get(name, (0, ""))
            # At the boundary itself, the direction of a step is rounding error.
            if not side or (
                side != np.sign(up - down) and (side * result.point.ranges[index - 1]).min() < 10
            ):
                warning = _runaway(name, culprits)
                break
            notes.append(f"{name!r} is at its boundary ({culprits}): the fit there is {simpler}.")
    if warning is None and (flat := flat_direction(family, result, size, 1e-7)) is not None:
        warning = _runaway(family.parameters[0], blame(0, flat))
    return Diagnosis.of(warning, *notes)
