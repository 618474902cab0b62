"""Passes through the layers of one network, for all the members of an ensemble at once.

A layer is an array of shape (members, inputs + 1, outputs) whose last row is the bias. Training
keeps what its gradient needs. Prediction keeps nothing, and rounds every row alike.
"""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple, TypeAlias

import numpy as np

from .._typing import Array

#: Takes a gradient in a network's outputs back to a gradient in each of its layers.
Backward: TypeAlias = Callable[[Array], list[Array]]

#: BLAS adds up a product in an order that depends on its shape, and on the place within it. In
#: single precision, a row's prediction would then show which rows came with it. So rows are
#: predicted in tiles of this many, side by side as the lanes of one 512-bit vector.
_TILE = 16


def _activate(z: Array, slopes: list[Array] | None = None) -> None:
    """Overwrite z with z (1 + z / sqrt(1 + z²)), and append that function's slope to ``slopes``.

    It has the shape of SiLU, but a square root costs a fraction of an exponential.
    """
    square = z * z
    square += 1
    gate = np.sqrt(square, out=square if slopes is None else None)
    np.divide(z, gate, out=gate)
    if slopes is not None:
        slopes.append(np.divide(gate, square, out=square))
    gate += 1
    z *= gate
    if slopes is not None:
        slopes[-1] += gate


def _affine(values: Array, layer: Array) -> Array:
    result = values @ layer[:, :-1]
    result += layer[:, -1:]
    return result


def forward(layers: Sequence[Array], inputs: Array) -> tuple[Array, Backward]:
    """Map inputs of shape ([members,] rows, width) to outputs of shape (members, rows, outputs)."""
    activations, slopes = [inputs], list[Array]()
    for layer in layers[:-1]:
        activations.append(_affine(activations[-1], layer))
        _activate(activations[-1], slopes)

    def backward(gradient: Array) -> list[Array]:
        results = [np.empty_like(layer) for layer in layers]
        ones = np.ones(gradient.shape[1], gradient.dtype)
        for depth in reversed(range(len(layers))):
            np.matmul(activations[depth].mT, gradient, out=results[depth][:, :-1])
            results[depth][:, -1] = ones @ gradient
            if depth:
                gradient = gradient @ layers[depth][:, :-1].mT
                gradient *= slopes[depth - 1]
        return results

    return _affine(activations[-1], layers[-1]), backward


class TiledLayer(NamedTuple):
    """A trained layer, for values of shape (members, tiles, units, rows of a tile)."""

    weights: Array
    bias: Array

    @classmethod
    def of(cls, layer: Array) -> "TiledLayer":
        """Transpose a layer, and repeat its bias for each row, which NumPy adds faster."""
        transposed = layer.mT[:, None]
        return cls(transposed[..., :-1], transposed[..., -1:].repeat(_TILE, axis=-1))

    def __call__(self, tiles: Array) -> Array:
        result = self.weights @ tiles
        result += self.bias
        return result


def evaluate(layers: Sequence[TiledLayer], inputs: Array) -> Array:
    """Return the outputs of `forward`, each row's rounded as it would be alone."""
    *members, n_rows, width = inputs.shape
    n_tiles = ceil(n_rows / _TILE)
    if n_padded := n_tiles * _TILE - n_rows:
        padding = np.zeros((*members, n_padded, width), inputs.dtype)
        inputs = np.concatenate([inputs, padding], axis=-2)
    values = inputs.reshape(*members, n_tiles, _TILE, width).mT
    for layer in layers[:-1]:
        values = layer(values)
        _activate(values)
    outputs = layers[-1](values).mT
    return outputs.reshape(len(outputs), n_tiles * _TILE, -1)[:, :n_rows]
