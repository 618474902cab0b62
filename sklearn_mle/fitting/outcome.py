"""The one place that decides what the end of a search means: a maximum, a boundary or a failure."""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array, Matrix, Values
from ..exceptions import NoMaximumWarning
from ..families import Family
from ..families.links import LINKS
from ..linalg.curvature import plus_diagonal, solve
from ..stopping import Stop
from .likelihood import Likelihood, Point
from .newton import Penalty, Solution
from .policy import regular_ranges

#: A parameter that a last step moves by less than this share of its unit has settled.
_STILL = 0.02
#: Steps towards a maximum shrink far faster than this, and steps towards infinity do not.
_CONTRACTION = 0.1
#: A direction may be a plateau if a typical row has less information on it, per unit squared.
_FAINT = 1e-6
#: The test moves a typical row by so many units, and only tries the flattest few directions.
_PUSH, _MOST_PUSHES = 10.0, 6
#: On a plateau, the push loses no more than this for each row, besides rounding.
_LEVEL, _ROUNDING = 1e-10, 1e-12
#: A parameter is at its boundary if going there would lose no more than this.
_INDISTINGUISHABLE = 1e-4
#: A parameter this far along its link is at its boundary, where a step's direction is rounding.
_FAR = 10.0
#: A row whose parameter is this far along the family's own link is at the edge of its range.
_EDGE = 12.0


class Outcome(Enum):
    """What a fit found. The values are what ``outcome_`` reports."""

    MAXIMUM = "maximum"
    #: A valid maximum, where the family becomes a simpler one.
    BOUNDARY = "boundary"
    #: A valid maximum, where a link takes some row to the end of a parameter's range.
    EDGE = "edge"
    #: A maximum under a ceiling, without which some rows would be given absurd predictions.
    CEILING = "ceiling"
    #: The noise shrinks to nothing.
    COLLAPSE = "collapse"
    #: Some coefficients run to infinity.
    UNBOUNDED = "unbounded"
    #: The solver stopped short.
    STOPPED = "stopped"


_VALID = (Outcome.BOUNDARY, Outcome.EDGE, Outcome.CEILING)


class Finding(NamedTuple):
    """Something other than a plain maximum, with the parameter and the coefficients behind it."""

    outcome: Outcome
    parameter: int
    direction: Array


#: Takes a parameter's index and a direction in the coefficients, and names the terms behind it.
Blame = Callable[[int, Array], str]


class Diagnosis(NamedTuple):
    """The outcome, a warning if it is not a maximum, and notes for the summary."""

    outcome: Outcome = Outcome.MAXIMUM
    warning: Warning | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def failure(cls, outcome: Outcome, message: str, *notes: str) -> "Diagnosis":
        """Warn, and repeat the warning among the notes."""
        category = ConvergenceWarning if outcome is Outcome.STOPPED else NoMaximumWarning
        return cls(outcome, category(message), (*notes, message))


def _breaches(family: Family, point: Point, floors: bool) -> dict[int, float]:
    """Return how far any row is past the noise's floor, or else past each parameter's ceilings."""
    breaches: dict[int, float] = {}
    for soft_bound in family.soft_bounds:
        index = soft_bound.parameter
        is_floor = index == family.noise and soft_bound.side == -family.spread
        if is_floor == floors:
            breach = soft_bound.breach(point.ranges[index]).max()
            breaches[index] = max(breach, breaches.get(index, -np.inf))
    return breaches


def collapsed(family: Family, point: Point) -> bool:
    """Return whether the noise of any row has come within a factor of e of its floor."""
    return _breaches(family, point, floors=True).get(family.noise, -np.inf) > -1


def is_held_back(family: Family, point: Point) -> bool:
    """Return whether any row is past a ceiling."""
    return any(breach > 0 for breach in _breaches(family, point, floors=False).values())


def location_is_unbounded(findings: list[Finding]) -> bool:
    """Return whether the location parameter runs to its limit."""
    return any(found.outcome is Outcome.UNBOUNDED and not found.parameter for found in findings)


def collapse_message(parameter: str, culprits: str) -> str:
    """Explain noise that has shrunk to its floor."""
    return (
        f"The likelihood has no maximum: some rows are fitted exactly, so their noise collapses "
        f"({culprits}). {parameter!r} is held at a limit set by the spread of y. Drop such columns "
        f"from the features of {parameter!r}, or merge rare categories. If many rows share one "
        "value of y, such as zero, use a family that allows for that. Under method='ml' or 'reml', "
        "try the default method too."
    )


def stopped_message(stop: Stop, parameter: str) -> str:
    """Explain a fit that stopped short."""
    advice = (
        " There may be no finite maximum, so try a simpler family, fewer features, the default "
        "links or a penalty; or for a curve, bounds, another p0 or a smoother function."
    )
    return (
        f"The fit has not reached a maximum, and {parameter!r} has not settled: {stop.value}."
        + ("" if stop is Stop.CALLBACK else advice)
    )


def _unbounded_message(parameter: str, culprits: str) -> str:
    return (
        f"The likelihood has no finite maximum: {parameter!r} runs to its limit for some rows "
        f"({culprits}), as with perfect separation, or a group that is all zeros or all censored. "
        "Drop or merge those columns, set a penalty (alpha=1), or give a curve bounds that keep it "
        "inside the family's range."
    )


def _note(family: Family, finding: Finding, blame: Blame) -> str:
    """Explain a valid maximum that is not a plain one."""
    outcome, index, direction = finding
    name, link = family.parameters[index], family.links[index]
    if outcome is Outcome.BOUNDARY:
        culprits, simpler = blame(index, direction), family.boundaries[name][1]
        return f"{name!r} is at its boundary ({culprits}): the fit there is {simpler}."
    if outcome is Outcome.EDGE:
        return (
            f"The {link} link takes {name!r} to the edge of its range for some rows. Standard "
            "errors take that edge as known, so they may be too small."
        )
    if limits := regular_ranges(family).get(name):
        low, high = LINKS[link].invert(np.array(limits))
        return (
            f"{name!r} has been held between about {low:g} and {high:g}, outside which this "
            "family's likelihood is irregular. Another may suit the data better."
        )
    return (
        f"The likelihood alone would take {name!r} far beyond anything in y for some rows, so it "
        "has been held back. Take the log of any long-tailed column, or try another family."
    )


class Examination(NamedTuple):
    """A solution, with what is needed to judge it."""

    likelihood: Likelihood
    penalty: Penalty
    solution: Solution
    #: A natural step for each parameter, on its link.
    units: Array
    #: Each coefficient's parameter, if they are in coordinates where a typical row moves by one.
    owners: Array | None = None

    def findings(self) -> list[Finding]:
        """Return whatever makes this other than a plain maximum, the gravest first."""
        family, solution = self.likelihood.family, self.solution
        if collapsed(family, solution.point):
            return [Finding(Outcome.COLLAPSE, family.noise, solution.point.coefficients)]
        found = self._plateaus()
        for index, breach in _breaches(family, solution.point, floors=False).items():
            if breach > 0:
                found.append(Finding(Outcome.CEILING, index, solution.point.coefficients))
        if solution.converged:
            found = self._lasting_moves() + found + self._edges()
        elif not (
            self._rests_at_boundary(found) or any(f.outcome is Outcome.UNBOUNDED for f in found)
        ):
            moving = int(np.argmax(self._movement(solution.step).max(axis=1)))
            found.insert(0, Finding(Outcome.STOPPED, moving, solution.step))
        return sorted(found, key=lambda finding: finding.outcome in _VALID)

    def _rests_at_boundary(self, found: list[Finding]) -> bool:
        """Return whether steps fail only in the rounding along the way to a simpler family."""
        solution = self.solution
        at_boundary = any(finding.outcome is Outcome.BOUNDARY for finding in found)
        if not (at_boundary and solution.stop is Stop.NO_PROGRESS):
            return False
        gradient, own = self.penalty.gradient(solution.point), solution.point.curvature.diagonal()
        return bool((gradient**2 / np.maximum(own, 1)).sum() < _INDISTINGUISHABLE)

    def diagnose(self, found: list[Finding], blame: Blame) -> Diagnosis:
        """Put the findings into words."""
        family, solution = self.likelihood.family, self.solution
        if not found:
            return Diagnosis()
        notes = {}
        for finding in found:
            name = family.parameters[finding.parameter]
            repeated = finding.outcome is Outcome.BOUNDARY and name in notes
            if finding.outcome in _VALID and not repeated:
                notes[name] = _note(family, finding, blame)
        outcome, index, direction = found[0]
        name = family.parameters[index]
        if outcome in _VALID:
            return Diagnosis(outcome, None, tuple(notes.values()))
        if outcome is Outcome.STOPPED:
            message = stopped_message(solution.stop, name)
        else:
            explain = collapse_message if outcome is Outcome.COLLAPSE else _unbounded_message
            message = explain(name, blame(index, direction))
        return Diagnosis.failure(outcome, message, *notes.values())

    def _runaway(self, index: int, direction: Array, down: float, up: float) -> Finding:
        """Tell a parameter on its way to a simpler family from one on its way to nothing."""
        family = self.likelihood.family
        side = family.boundaries.get(family.parameters[index], (0, ""))[0]
        simpler = side and (
            side == np.sign(up - down) or (side * self.solution.point.ranges[index]).min() > _FAR
        )
        return Finding(Outcome.BOUNDARY if simpler else Outcome.UNBOUNDED, index, direction)

    def _movement(self, step: Array) -> Array:
        """Return how far a step moves any row down and up, in each parameter's units."""
        likelihood, coefficients = self.likelihood, self.solution.point.coefficients
        predictor = likelihood.predictor
        now, before = likelihood.to_raw(coefficients), likelihood.to_raw(coefficients - step)

        def moves(X: Matrix) -> Iterable[Values]:
            return map(np.subtract, predictor.at(X, now).eta, predictor.at(X, before).eta)

        return likelihood.extents(moves) / self.units[:, None]

    def _lasting_moves(self) -> list[Finding]:
        """Find parameters that the last step still moved, and that the next would move as far.

        A step towards a maximum can be long for a row with a wild x, but the next is far shorter.
        """
        solution, step = self.solution, self.solution.step
        # No row of an orthonormal design is longer than the square root of the row count.
        if self.owners is not None:
            scaled = step / self.units[self.owners]
            if scaled @ scaled * self.likelihood.rows.n_rows < _STILL**2:
                return []
        if (movement := self._movement(step)).max() < _STILL:
            return []
        if (point := self.likelihood.evaluate(solution.point.coefficients)).value < np.inf:
            adjustment, penalty = solution.point.adjustment, self.penalty
            if adjustment is not None:
                slope = adjustment.gradient_after(step)
                point = point._replace(curvature=point.curvature + adjustment.curvature)
                penalty = penalty._replace(linear=penalty.linear + slope)
            if (following := solve(penalty.curvature(point), -penalty.gradient(point))) is not None:
                again = self._movement(following)
                movement = np.where(again > _CONTRACTION * movement, np.minimum(movement, again), 0)
        return [
            self._runaway(index, step, *moves)
            for index, moves in enumerate(movement)
            if moves.max() >= _STILL
        ]

    def _plateaus(self) -> list[Finding]:
        """Find directions in which the likelihood never falls.

        Coefficients can run so far out that their steps are rounding error, or are not taken at
        all. So each direction with almost no curvature is followed, to see whether it goes down.
        """
        likelihood, point = self.likelihood, self.solution.point
        if self.owners is None or not isinstance(point.curvature, np.ndarray):
            return self._flat_levels() if sparse.issparse(point.curvature) else []
        units, faint = self.units[self.owners], _FAINT * likelihood.rows.n_rows
        curvature = plus_diagonal(likelihood.usable_curvature(point), self.penalty.precision)
        curvature = curvature * units * units[:, None]
        if solve(curvature - faint * np.eye(len(units)), units) is not None:
            return []
        values, vectors = np.linalg.eigh(np.nan_to_num(curvature))
        flattest = np.argsort(np.abs(values))[:_MOST_PUSHES]
        ridge, found = Penalty(self.penalty.precision), []
        level = ridge.value(likelihood.evaluate(point.coefficients, order=0))
        allowed = _LEVEL * likelihood.rows.n_rows + _ROUNDING * abs(level)
        for place in flattest[np.abs(values[flattest]) < faint]:
            steps = np.outer([_PUSH, -_PUSH], vectors[:, place] * units)
            ends = [
                ridge.value(likelihood.evaluate(point.coefficients + s, order=0)) for s in steps
            ]
            step, loss = steps[np.argmin(ends)], min(ends) - level
            if loss <= max(allowed, _INDISTINGUISHABLE):
                index = int(self.owners[np.argmax(np.abs(vectors[:, place]))])
                moves = self._movement(step)[index]
                finding = self._runaway(index, step, *moves)
                # Terms that repeat each other have flat directions, which move no row.
                unbounded = loss <= allowed and moves.max() >= _STILL
                if unbounded or finding.outcome is Outcome.BOUNDARY:
                    found.append(finding)
        return found

    def _flat_levels(self) -> list[Finding]:
        """Find the levels of a large factor that have gone so far that no row restrains them."""
        assert self.owners is not None
        point, units = self.solution.point, self.units[self.owners]
        faint = self.penalty.curvature(point).diagonal() * units**2 < _INDISTINGUISHABLE
        family = self.likelihood.family
        direction = -np.sign(point.gradient) * faint * (family.closed or family.censored)
        found = []
        for index in np.unique(self.owners[direction != 0]).tolist():
            own = direction * (self.owners == index)
            found.append(self._runaway(index, own, -own.min(), own.max()))
        return found

    def _edges(self) -> list[Finding]:
        """Find the parameters that a link takes to the edge of their range, in some row."""
        likelihood, coefficients = self.likelihood, self.solution.point.coefficients
        family, predictor = likelihood.family, likelihood.predictor
        if not family.edged:
            return []
        raw = likelihood.to_raw(coefficients)

        def on_own_links(X: Matrix) -> list[Values]:
            eta = family.working(predictor.at(X, raw).eta)[1]
            return [eta[index] for index in family.edged]

        return [
            Finding(Outcome.EDGE, index, coefficients)
            for index, (down, up) in zip(family.edged, likelihood.extents(on_own_links))
            if max(down, up if family.plain.links[index] == "logit" else 0) > _EDGE
        ]
