"""Neural networks as predictors: weights to link-scale values, and gradients back to weights.

The members of an ensemble are stacked on the first axis, so one matrix product serves them all.
The networks work in single precision, and the linear fits that they add to in double.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from .._typing import Array, Matrix
from ..linalg.coded import Coded
from ..linalg.design import dense
from ..terms.predictor import LinearPredictor
from .layers import Backward, TiledLayer, evaluate, forward

_AnyLayer = TypeVar("_AnyLayer", Array, TiledLayer)

#: The most waves that one column gets, and that all the columns get between them.
_WAVES_PER_COLUMN, _WAVES = 8, 128
#: The amplitude of a column's first wave. That of its k-th is k times smaller.
_WAVE_HEIGHT = 0.2
#: Inputs stop changing this share of their range beyond the training data.
_MARGIN = 0.5
#: The standard deviation of a hidden unit's first weighted sum, and of its bias.
_INITIAL_DEVIATION = 0.7
#: As an input, the linear fit stops so many deviations from its mean.
_FARTHEST_START = 6.0
#: The last layer's share of the step size.
_OUTPUT_SPEED = 0.3


class Layer(NamedTuple):
    """A layer's first weights, and how they should be trained."""

    weights: Array
    #: A multiple of the solver's step size.
    speed: float = 1.0
    #: The inputs that should be left unused unless they keep proving useful.
    optional: slice | None = None


@dataclass(frozen=True)
class Encoding:
    """Turns columns in any units into a network's inputs.

    Each column is standardised. One with more than two values also gives a few low cosine waves of
    its rank. They let a small network follow steps and fine detail along a column, as trees do, and
    cost a smooth function little, since their weights start at zero.
    """

    columns: Array
    #: What is taken from each column, and what it is then divided by.
    centre: Array
    spread: Array
    #: Inputs stop at these values, so that far from the data the network's output levels off.
    low: Array
    high: Array
    #: Position in ``columns`` -> standardised quantiles, and their ranks as angles from 0 to pi.
    knots: dict[int, tuple[Array, Array]]

    @classmethod
    def fit(cls, sample: Array, columns: Array, low: Array, high: Array) -> "Encoding":
        """Learn the scales from a sample of rows and the range of every column of X."""
        columns = columns[high[columns] > low[columns]]
        sample, low, high = sample[:, columns], low[columns], high[columns]
        centre, width = sample.mean(axis=0), high - low
        # Scaled by its standard deviation, a rare category would be the largest input. So a column
        # with no values between its ends is scaled by half its range.
        graded = ((sample > low) & (sample < high)).any(axis=0) & (np.ptp(sample, axis=0) > 0)
        spread = width * np.where(graded, ((sample - centre) / width).std(axis=0), 0.5)
        angles, knots = np.linspace(0, np.pi, _WAVES_PER_COLUMN + 1), {}
        with_waves = np.flatnonzero(graded) if graded.sum() <= _WAVES else ()
        for position in with_waves:
            values = (sample[:, position] - centre[position]) / spread[position]
            quantiles = np.quantile(values, angles / np.pi, method="nearest")
            # Quantiles that are equal share their mean angle.
            distinct, tie = np.unique(quantiles, return_inverse=True)
            knots[int(position)] = distinct, np.bincount(tie, angles) / np.bincount(tie)
        margin = _MARGIN * width
        return cls(columns, centre, spread, low - margin, high + margin, knots)

    @property
    def n_waves(self) -> int:
        """The number of waves for each column that has them."""
        return min(_WAVES_PER_COLUMN, _WAVES // max(len(self.knots), 1))

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.columns) + self.n_waves * len(self.knots)

    def __call__(self, block: Matrix) -> Array:
        """Encode rows of X."""
        clipped = np.clip(dense(block[:, self.columns]), self.low, self.high)
        values = (clipped - self.centre) / self.spread
        angles = np.empty((len(values), len(self.knots)), np.float32)
        for index, (position, knots) in enumerate(self.knots.items()):
            angles[:, index] = np.interp(values[:, position], *knots)
        waves = [_WAVE_HEIGHT / k * np.cos(k * angles) for k in range(1, self.n_waves + 1)]
        return np.concatenate([values, *waves], axis=1, dtype=np.float32)


class Inputs(NamedTuple):
    """Some rows, ready for the networks."""

    #: For each network, of shape (rows, width), or (members, rows, width) once dealt.
    encoded: list[Array]
    #: The linear part of the result, of shape (parameters, members, rows).
    linear: Array
    #: What offsets add to the location, of shape (rows,), or (members, rows) once dealt.
    offset: Array

    def split(self, length: int) -> list["Inputs"]:
        """Cut the rows into runs of that length."""
        encoded, linear, offset = self
        runs = (slice(start, start + length) for start in range(0, len(offset), length))
        return [Inputs([v[run] for v in encoded], linear[..., run], offset[run]) for run in runs]

    def deal(self, rows: Array) -> "Inputs":
        """Give each member its own rows, from positions of shape (members, batch)."""
        n_parameters, n_members, n_rows = self.linear.shape
        places = rows + n_rows * np.arange(n_members)[:, None]
        linear = self.linear.reshape(n_parameters, -1).take(places, axis=1)
        return Inputs(
            [values.take(rows, axis=0) for values in self.encoded], linear, self.offset[rows]
        )


def location_offset(predictor: LinearPredictor, X: Matrix) -> Array:
    """Return what the location is when all the coefficients are zero."""
    offsets = (term for term in predictor.terms if not (term.size or term.parameter))
    return sum((term.design(X).times(np.empty(0)) for term in offsets), np.zeros(X.shape[0]))


@dataclass(frozen=True)
class Skip:
    """The linear fit that a member's network adds to."""

    predictor: LinearPredictor
    coefficients: Array


@dataclass(frozen=True)
class Architecture:
    """A fixed linear predictor per member, plus one network for each distinct choice of columns.

    Parameters on the same columns share hidden units, and none sees another's columns.
    """

    skips: list[Skip]
    encodings: list[Encoding]
    #: The parameters that each network gives.
    outputs: list[list[int]]
    hidden_sizes: tuple[int, ...]
    #: What an output of one means for each parameter, on its link scale.
    units: Array
    #: The mean and deviation of the linear fit's location less its offsets, if that is an input.
    #: It brings in all the levels' effects, and lets the networks transform it, as a link would.
    start_scale: tuple[float, float] | None = None

    @property
    def width(self) -> int:
        """The number of values in one row's `Inputs`."""
        n_linear = len(self.skips) * len(self.units)
        return sum(encoding.width for encoding in self.encodings) + n_linear

    def shifted(self, parameter: int, shifts: Array) -> "Architecture":
        """Add a constant to one parameter of each member."""
        skips = [replace(skip, coefficients=skip.coefficients.copy()) for skip in self.skips]
        for skip, shift in zip(skips, shifts):
            skip.coefficients[skip.predictor.parts[parameter].start] += shift
        return replace(self, skips=skips)

    def _hidden_sizes(self, encoding: Encoding) -> tuple[int, ...]:
        # With no inputs, a network is only its last bias.
        return self.hidden_sizes if encoding.width else ()

    def initial_layers(self, rng: np.random.Generator) -> list[Layer]:
        """Draw the layers of every network in turn. They all begin by giving zero."""
        layers, n_members = [], len(self.skips)
        for encoding, outputs in zip(self.encodings, self.outputs):
            n_starts = int(self.start_scale is not None and 0 in outputs)
            sizes = [encoding.width + n_starts, *self._hidden_sizes(encoding)]
            for depth, (n_inputs, n_units) in enumerate(pairwise(sizes)):
                weights = rng.normal(0, _INITIAL_DEVIATION, (n_members, n_inputs + 1, n_units))
                # The first layer's last inputs are the waves, whose weights start at zero.
                n_plain = n_inputs if depth else len(encoding.columns) + n_starts
                waves = slice(n_plain, n_inputs) if n_plain < n_inputs else None
                weights[:, :n_plain] /= np.sqrt(n_plain)
                weights[:, n_plain:n_inputs] = 0
                layers.append(Layer(weights.astype(np.float32), optional=waves))
            last = np.zeros((n_members, sizes[-1] + 1, len(outputs)), np.float32)
            layers.append(Layer(last, _OUTPUT_SPEED))
        return layers

    def encode(self, X: Matrix) -> Inputs:
        """Prepare some rows of X."""
        X = X if isinstance(X, Coded) else np.ascontiguousarray(dense(X), np.float64)
        linear = np.empty((len(self.units), len(self.skips), X.shape[0]))
        for member, skip in enumerate(self.skips):
            for parameter, values in enumerate(skip.predictor.at(X, skip.coefficients).eta):
                linear[parameter, member] = values
        encoded = [encoding(X) for encoding in self.encodings]
        return Inputs(encoded, linear, location_offset(self.skips[0].predictor, X))

    def _networks(
        self, layers: Sequence[_AnyLayer], inputs: Inputs
    ) -> Iterator[tuple[list[_AnyLayer], Array]]:
        """Yield each network's own layers and inputs."""
        remaining = iter(layers)
        for encoding, outputs, encoded in zip(self.encodings, self.outputs, inputs.encoded):
            own_layers = list(islice(remaining, len(self._hidden_sizes(encoding)) + 1))
            yield own_layers, self._with_start(encoded, inputs) if 0 in outputs else encoded

    def _with_start(self, encoded: Array, inputs: Inputs) -> Array:
        """Put each member's linear fit of the location first, if that is an input."""
        if self.start_scale is None:
            return encoded
        centre, deviation = self.start_scale
        start = (inputs.linear[0] - inputs.offset - centre)[..., None] / deviation
        start = start.clip(-_FARTHEST_START, _FARTHEST_START)
        shared = np.broadcast_to(encoded, (*start.shape[:2], encoded.shape[-1]))
        return np.concatenate([start, shared], axis=2, dtype=shared.dtype)

    def _eta(self, results: Sequence[Array], inputs: Inputs) -> Array:
        """Add each network's result, of shape (members, rows, outputs), to the linear part."""
        values = np.empty(inputs.linear.shape)
        for outputs, result in zip(self.outputs, results):
            values[outputs] = result.transpose(2, 0, 1)
        return inputs.linear + values * self.units[:, None, None]

    def predict(self, layers: Sequence[TiledLayer], inputs: Inputs) -> Array:
        """Return link-scale values of shape (parameters, members, rows)."""
        return self._eta([evaluate(*own) for own in self._networks(layers, inputs)], inputs)

    def run(self, layers: Sequence[Array], inputs: Inputs) -> tuple[Array, Backward]:
        """Return what `predict` does, and the function that back-propagates from it.

        That takes a gradient of the same shape, in multiples of ``units``.
        """
        results, backwards = zip(*(forward(*own) for own in self._networks(layers, inputs)))

        def backward_all(gradient: Array) -> list[Array]:
            return [
                result
                for backward, outputs in zip(backwards, self.outputs)
                for result in backward(np.ascontiguousarray(gradient[outputs].transpose(1, 2, 0)))
            ]

        return self._eta(results, inputs), backward_all
