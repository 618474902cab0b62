"""Where a mixed model's coefficients and effects lie, in the solver and in the fitted model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..fitting.coordinates import Coordinates
from ..fitting.winsorising import with_open_ends
from ..terms.columns import Columns
from ..terms.expander import Expander
from ..terms.functions import factors
from ..terms.piece import Piece
from ..terms.predictor import LinearPredictor
from .groupings import Effects, Grouping
from .records import Records


class Member(NamedTuple):
    """One `Random` term."""

    parameter: int
    piece: Piece


def _joined(blocks: Sequence[Any]) -> Any:
    return blocks[0] if len(blocks) == 1 or blocks[0] is None else np.concatenate(blocks)


class Layout:
    """An expander's `Random` terms by their column of labels, the largest grouping first."""

    def __init__(
        self, expander: Expander, fixed: Expander, chosen: Sequence[Sequence[Piece]]
    ) -> None:
        self.expander, self._fixed = expander, fixed
        self.members = self._members(chosen)

    @property
    def columns(self) -> Array:
        """The place among the expander's columns of each of those that are not integrated out."""
        pieces = self._fixed.pieces
        return np.concatenate([self.expander.columns([p]) if p.label else [0] for p in pieces])

    def _members(self, chosen: Sequence[Sequence[Piece]]) -> list[list[Member]]:
        expander = self.expander
        groups: dict[int, dict[Any, Member]] = {}
        for parameter, pieces in enumerate(chosen):
            for piece in sorted(filter(lambda piece: piece.is_random, pieces), key=expander.place):
                shared = expander.pieces[expander.place(piece)]
                member = Member(parameter, replace(shared, prior=piece.prior))
                own = groups.setdefault(factors(piece.functions)[0].column, {})
                own[parameter, piece.key] = member
        return sorted(
            (list(own.values()) for own in groups.values()),
            key=lambda own: -len(own) * len(own[0].piece.names),
        )

    def _grouping(self, members: list[Member], rows: Rows) -> Grouping:
        def entries(block: Block) -> list[Any]:
            X = block.X.astype(np.float64, copy=False)
            found = [piece.functions.at(X) for _, piece in members]
            return [(found[0].level, np.hstack([each.values for each in found]))]

        codes, values = map(_joined, zip(*rows.sum(entries)))
        parameters = tuple(member.parameter for member in members)
        linked = np.array([member.piece.prior.correlated for member in members])
        free = np.equal.outer(parameters, parameters) & linked & linked[:, None]
        free = np.tril(free) | np.eye(len(members), dtype=bool)
        return Grouping(codes, len(members[0].piece.names), values.T.copy(), parameters, free)

    def _effects(self, coded: Rows) -> Effects:
        return Effects([self._grouping(members, coded) for members in self.members])

    def records(self, coordinates: Coordinates, coded: Rows) -> Records:
        """Gather the rows, with a column for each of the solver's coordinates."""
        likelihood, origin = coordinates.likelihood, np.zeros(len(coordinates.owners))
        directions = likelihood.to_raw.directions(np.eye(len(origin)))

        def gather(block: Block) -> list[Any]:
            rows, count = likelihood.predictor.at(block.X, likelihood.to_raw(origin)), len(block.y)
            designs = [
                rows.jacobian_times(index, directions[:, part]) + np.zeros((count, 1))
                for index, part in enumerate(coordinates.parts)
            ]
            return [(block.y, block.weight, rows.eta[0] + np.zeros(count), *designs)]

        y, weight, offset, *designs = map(_joined, zip(*likelihood.rows.sum(gather)))
        effects = self._effects(coded)
        designs = list(map(np.asfortranarray, designs))
        return Records(coordinates.family, y, weight, offset, designs, effects)

    def predictor(self, coordinates: Coordinates, large: bool) -> tuple[LinearPredictor, Array]:
        """Return the fitted predictor, and the raw places of the coefficients and effects."""
        fixed: Any = coordinates.predictor_of(coordinates.bases, fitted=True).terms
        count, members = len(coordinates.parts), [m for own in self.members for m in own]
        terms = [self._term(term, members) for term in fixed[:count]]
        offsets = [replace(o, column=int(self.columns[o.column])) for o in fixed[count:]]
        predictor = LinearPredictor((*terms, *offsets), sparse=large)

        def raw(parameter: int, columns: Array) -> Array:
            start = predictor.parts[parameter].start + 1
            return start + terms[parameter].columns.searchsorted(columns)

        places = [
            np.append(part.start, raw(term.parameter, self.columns[term.columns]))
            for term, part in zip(fixed[:count], predictor.parts)
        ]
        places += [raw(parameter, self.expander.columns([piece])) for parameter, piece in members]
        return predictor, np.concatenate(places)

    def _term(self, term: Columns, members: list[Member]) -> Columns:
        """Return one parameter's columns, with its levels among them."""
        levels = self.expander.columns([m.piece for m in members if m.parameter == term.parameter])
        order = np.argsort(columns := np.append(self.columns[term.columns], levels))
        origin, winsor_limits = np.append(term.origin, np.zeros(len(levels))), term.winsor_limits
        if winsor_limits is not None:
            winsor_limits = with_open_ends(winsor_limits, len(columns))[:, order]
        return Columns(term.parameter, columns[order], origin[order], winsor_limits)
