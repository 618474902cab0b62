"""The terms of a linear predictor. They see X, and never y."""

from .specifications import Fixed, Interaction, Random, Smooth

__all__ = ["Fixed", "Interaction", "Random", "Smooth"]
