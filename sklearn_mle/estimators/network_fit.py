"""Fit any family whose parameters are the outputs of neural networks."""

from typing import Any

from .base import Fit
from .linear_fit import Problem


def fit_network(problem: Problem, hidden: tuple[int, ...], n_networks: int, random_state: Any) -> Fit:
    """Return the fitted ensemble."""
    raise NotImplementedError("hidden_layer_sizes is not available yet.")
