"""The terms of a linear predictor. They see X, and never y."""

from .specifications import Interaction, Random, Smooth

__all__ = ["Interaction", "Random", "Smooth"]
