"""Predictive distributions, one per row."""

from .base import Distribution
from .mixture import Mixture
from .recorded import Recorded
from .sampled import Sampled
from .transformed import Transformed

__all__ = ["Distribution", "Mixture", "Recorded", "Sampled", "Transformed"]
