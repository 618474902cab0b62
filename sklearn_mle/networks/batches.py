"""The negative log-likelihood of an ensemble of networks, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..families import Family
from ..families.differences import moved
from ..guards.recalibration import OUTLIER_SPREAD
from .architecture import Architecture, Inputs
from .distinct import DistinctRows

#: Each member holds out this share of the rows, up to so many.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 2000
#: Inputs are encoded once if they come to no more values than this, and otherwise batch by batch.
_MOST_CACHED = 8_000_000
#: Scores are rounded to this share of their typical size. Training amplifies any difference, and
#: this keeps out the rounding errors that come with a change of units.
_SCORE_GRID = 2.0**-10
#: Keeps a divisor above zero.
_TINY = 1e-300
#: The halving steps of the search for a shift of the spread, in that parameter's units.
_SHIFT_STEPS = 2.0 ** np.arange(1, -6, -1)


class Split(NamedTuple):
    """The rows that each member trains on and holds out. They take turns along one shuffle."""

    order: Array
    #: Of shape (members, rows).
    held_out: Array
    #: For each row, the first of its near copies. It stands for them all when it is held out.
    original: Array

    @classmethod
    def draw(cls, original: Array, n_members: int, rng: np.random.Generator) -> "Split":
        """Shuffle the rows, and give each member the next run of them to hold out."""
        order = rng.permutation(len(original))
        candidates = order[original[order] == order]
        size = min(int(_HELD_OUT_SHARE * len(candidates)), _MOST_HELD_OUT)
        return cls(order, np.resize(candidates, (n_members, size)), original)

    def training(self, member: int) -> Array:
        """Return a member's training rows, in random order."""
        order = np.roll(self.order, -member * self.held_out.shape[1])
        return order[~np.isin(self.original[order], self.held_out[member])]


def _draw_batches(
    rows: Array, weight: Array, size: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield batches for ever, by systematic sampling of the rows in proportion to weight."""
    count = len(rows) // size * size
    while True:
        edges = np.cumsum(weight[rows])
        points = (np.arange(count) + rng.random()) * (edges[-1] / count)
        batches = rng.permutation(rows[np.searchsorted(edges[:-1], points)]).reshape(-1, size)
        del edges, points  # a paused generator would keep them for the whole pass
        yield from batches


class Batches:
    """What the minibatch solver minimises.

    A network is surer of itself on its training rows than it should be on new ones. So it is always
    judged after its spread, if the family has one, is shifted to suit its held-out rows.
    """

    def __init__(
        self,
        family: Family,
        architecture: Architecture,
        rows: DistinctRows,
        split: Split,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.family, self.architecture, self.rows = family, architecture, rows
        self.held_out = split.held_out
        self.members = np.arange(len(split.held_out))
        self.size = batch_size
        self.streams = [
            _draw_batches(split.training(member), rows.weight, self.size, rng)
            for member in range(len(self.members))
        ]
        #: Each held-out row's weight, and its share of its member's loss.
        self.weight = np.bincount(rows.original, rows.weight)[self.held_out]
        self.shares = self.weight / self.weight.sum(axis=1, keepdims=True)
        small = len(rows) * architecture.width <= _MOST_CACHED
        self.cached = self._encode(np.arange(len(rows))) if small else None

    def _encode(self, rows: Array) -> Inputs:
        return self.architecture.encode(self.rows.whole(rows).X)

    def _inputs(self, rows: Array) -> Inputs:
        """Return the inputs for rows of shape (members, batch)."""
        if self.cached is not None:
            return self.cached.deal(rows)
        return self._encode(rows.ravel()).deal(np.arange(rows.size).reshape(rows.shape))

    def gradient(self, layers: Sequence[Array]) -> list[Array]:
        """Return the gradient on each member's next batch, at a standard length."""
        rows = np.array([next(stream) for stream in self.streams])
        eta, backward = self.architecture.run(layers, self._inputs(rows))
        value, scores, _ = self.family.derivatives(self.rows.y[rows], eta, order=1)
        scaled = np.empty(eta.shape)
        for result, score, unit in zip(scaled, scores, self.architecture.units):
            result[:] = score * unit
        # A row that a link has taken out of the family's range gives no direction.
        scaled[~(np.isfinite(value) & np.isfinite(scaled))] = 0
        # At a standard length, a batch with an outlier counts for no more than any other.
        typical = np.sqrt(np.square(scaled).mean(axis=(0, 2), keepdims=True)) + _TINY
        rounded = np.rint(scaled / (typical * _SCORE_GRID))
        return backward((rounded * (-_SCORE_GRID / self.size**0.5)).astype(np.float32))

    def _eta(self, layers: Sequence[Array], rows: Array) -> Array:
        batches = np.array_split(rows, ceil(rows.shape[1] / self.size), axis=1)
        return np.concatenate(
            [self.architecture.run(layers, self._inputs(batch))[0] for batch in batches], axis=-1
        )

    def _best_shift(self, loss: Callable[[Array], Array], eta: Array) -> tuple[Array, Array]:
        """Search for the shifts of the spread that minimise each of some losses."""
        least = np.nan_to_num(loss(eta), nan=np.inf, posinf=np.inf)
        shifts, trial = np.zeros(least.shape), eta.copy()
        if not self.family.spread:
            return shifts, least
        noise = self.family.noise
        for move in _SHIFT_STEPS * self.architecture.units[noise]:
            for candidate in (shifts - move, shifts + move):
                trial[noise] = eta[noise] + candidate[:, None]
                losses = loss(trial)
                shifts = np.where(losses < least, candidate, shifts)
                least = np.fmin(losses, least)
        return shifts, least

    def _log_density(self, y: Array, eta: Array) -> Array:
        """Return the log density of held-out rows, any of which may be the one outlier.

        Otherwise that row would decide when training stops.
        """
        family, plain = self.family, self.family.log_density(y, eta)
        if not (family.spread and family.mean_is_first and family.links[family.noise] == "log"):
            return plain
        wider = moved(eta, {family.noise: family.spread * np.log(OUTLIER_SPREAD)})
        share = 1 / min(self.held_out.size, self.rows.n_originals)
        return np.logaddexp(plain + np.log1p(-share), family.log_density(y, wider) + np.log(share))

    def judge(self, eta: Array) -> tuple[Array, Array]:
        """Return the members' best shifts and mean losses, from ``eta`` on their held-out rows."""
        y = self.rows.y[self.held_out]

        def loss(eta: Array) -> Array:
            return -(self.shares * self._log_density(y, eta)).sum(axis=1)

        return self._best_shift(loss, eta)

    def held_out_loss(self, layers: Sequence[Array]) -> Array:
        """Return each member's mean loss on its held-out rows."""
        return self.judge(self._eta(layers, self.held_out))[1]

    def left_out(self, layers: Sequence[Array]) -> tuple[Array, Array]:
        """Return the shift of each member's spread, and the mixture for the held-out rows.

        A member's own shift already covers its disagreement with the others, which the mixture
        would count again. No row is new to all the members, so the mixture is judged as it would
        be if it were centred on the member that had not seen the row. Its parameters have the shape
        (parameters, members, held-out rows).
        """
        members, noise = self.members, self.family.noise
        # Of shape (parameters, held out by, evaluated by, rows).
        eta = np.stack(
            [self._eta(layers, np.tile(rows, (len(members), 1))) for rows in self.held_out], axis=1
        )
        own = self.judge(eta[:, members, members])[0]
        if self.family.spread:
            eta[noise] += own[:, None]
        eta += (eta[:, members, members] - eta.mean(axis=2))[:, :, None]
        y = self.rows.y[self.held_out][:, None]

        def loss(eta: Array) -> Array:
            mixed = np.logaddexp.reduce(self._log_density(y, eta), axis=1)
            return -np.array([(self.shares * mixed).sum()])

        shared = self._best_shift(loss, eta)[0]
        if self.family.spread:
            eta[noise] += shared
        return own + shared, eta.swapaxes(1, 2).reshape(len(eta), len(members), -1)
