"""Fit a model with processes in time, whose states are integrated out as random effects are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Rows
from ..families import Family
from ..fitting.coordinates import Coordinates
from ..fitting.outcome import Finding, Outcome
from ..linalg.design import dense
from ..posterior.rounding import to_half, to_single
from ..terms.components import Component
from ..terms.expander import MOST_DENSE_LEVELS
from ..terms.functions import Missing, factors
from ..terms.paths import Path, Wander
from ..terms.piece import Piece
from .chains import Chain
from .fit import MixedFit, can_integrate
from .groupings import Effects
from .layout import Layout, Member
from .marginal import Evaluation
from .posterior import JointPosterior
from .states import States


def check_integrable(coordinates: Coordinates) -> None:
    """Refuse a model beside which no process can be integrated out."""
    if can_integrate(coordinates):
        return
    if coordinates.family.kinked:
        reason = f"a smooth log density, which the {coordinates.family.name} family lacks"
    elif coordinates.predictor.wide or coordinates.predictor.sparse:
        reason = (
            f"the other terms to have at most {MOST_DENSE_LEVELS} levels each. Trend with by gives "
            "each series a level of its own, so it needs no Random term for that"
        )
    else:
        reason = "some noise, but the other columns fit y exactly"
    raise ValueError(f"Trend and Autoregressive need {reason}.")


def with_own_paths(chosen: Sequence[Sequence[Piece]], family: Family) -> list[list[Piece]]:
    """Name each parameter's processes apart, since they do not share their columns.

    A row with no time lacks the location's paths, so it gets a noise of its own.
    """
    result = [
        [replace(p, names=(f"{p.label}.{index}",)) if p.is_process else p for p in pieces]
        for index, pieces in enumerate(chosen)
    ]
    if family.has_noise and family.noise not in family.pinned:
        times = {factors(piece.functions)[0].column for piece in chosen[0] if piece.is_process}
        gaps = [Missing(column) for column in times]
        result[family.noise] += [piece for piece in chosen[0] if piece.functions in gaps]
    return result


class TimeLayout(Layout):
    """An expander's processes, each by itself. Any `Random` terms are ridges among the rest."""

    def _members(self, chosen: Sequence[Sequence[Piece]]) -> list[list[Member]]:
        pieces = (Member(index, piece) for index, own in enumerate(chosen) for piece in own)
        return [[member] for member in pieces if member.piece.is_process]

    def _effects(self, coded: Rows) -> Effects:
        X = np.vstack(coded.sum(lambda block: [dense(block.X).astype(np.float64, copy=False)]))
        timelines: Any = [(piece.functions, index) for ((index, piece),) in self.members]
        return States([Chain(timeline, index, X) for timeline, index in timelines])


class PathPosterior(JointPosterior):
    """Its rows are the solver's coefficients, and then those of each `Path`'s columns."""

    def __init__(self, point: Evaluation) -> None:
        super().__init__(point)
        #: The number of arguments that the states follow. See `JointPosterior.following`.
        self._followed = point.records.parts[0].stop
        if not point.records.is_normal:
            self._followed = len(point.arguments)
        own = np.eye(1 + self._followed)[0]
        self.mean = np.append(point.modes.coefficients, np.tile(own, len(point.priors)))

    @cached_property
    def roots(self) -> tuple[Any, Array]:
        return np.empty((len(self.mean), 0)), np.empty((len(self.mean), 0))

    def _carried(self, root: Array) -> Array:
        return np.tile(
            np.pad(root[: self._followed], ((1, 0), (0, 0))), (len(self.point.priors), 1)
        )

    @cached_property
    def _path_df(self) -> list[float]:
        """Each process's part of the trace of the hat matrix."""
        root = self._root[: self._followed, : self.size]
        moves = self.effects.split(self.point.regression[:, : self._followed] @ root)
        each = zip(self.point.priors, self.point.system.effects.level_sums(), moves)
        return [p.chain.size - p.squares(given + p.moments(own, own)) for p, given, own in each]

    @property
    def effective_df(self) -> float:
        return float(self.described[0].sum())

    @cached_property
    def described(self) -> tuple[Array, Array]:
        shares = 1 - self.point.objective.precision * self.variances[: self.size]
        of_paths = np.outer(self._path_df, np.eye(1 + self._followed)[0]).ravel()
        return np.append(shares, of_paths), np.zeros(len(of_paths))

    def components(self, layout: Layout) -> Iterator[Component]:
        return iter(())

    def paths(self) -> Iterator[Path]:
        """Yield each fitted process."""
        point = self.point
        for prior, rows, part in zip(point.priors, self.effects.parts, point.objective.parts[1:]):
            moves = to_half(-point.regression[rows, : self._followed])  # which only widths read
            yield Path(
                **vars(prior.chain.timeline),
                dynamics=prior.dynamics,
                errors=np.linalg.norm(prior.chain.to_logs @ self._outer_root[part], axis=1),
                knots=replace(prior.chain.knots),
                table=np.column_stack([point.means[rows], moves]),
            )


class TimeFit(MixedFit):
    """``coordinates`` are those of the model without its processes."""

    def _posterior(self, point: Evaluation) -> JointPosterior:
        """Return the posterior, and put the fitted paths in the place of their timelines."""
        joint, layout, states = PathPosterior(point), self.layout, point.records.effects
        paths, pieces = tuple(joint.paths()), list(layout.expander.pieces)
        assert isinstance(states, States)
        for members, path in zip(layout.members, paths):
            ((index, piece),) = members
            fitted = Piece.numbered(piece.label, path, piece.prior, f".{index}" * bool(index))
            pieces[layout.expander.place(piece)], members[0] = fitted, Member(index, fitted)
        wander = Wander(
            paths,
            tuple(index for ((index, _),) in layout.members),
            tuple(states.places[part] for part in states.parts),
            to_single(point.system.effects.factor.band),
        )
        layout.expander = replace(layout.expander, pieces=tuple(pieces), processes=(wander,))
        return joint

    @property
    def _next_step(self) -> Array:
        """A search that was told to stop early leaves a step that is no sign of a runaway."""
        is_early = self.problem.tol is not None and self.maximum.converged
        return self.maximum.step * (not is_early)

    def _counts_against(self, finding: Finding) -> bool:
        """A process may explain all the noise, and the likelihood then has a finite limit."""
        is_noise = self.family.spread and finding.parameter == self.family.noise
        return not is_noise or finding.outcome is Outcome.STOPPED

    def _misfit(self) -> None:
        """The paths follow the training rows, so those say nothing of the intervals."""
