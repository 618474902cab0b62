"""The terms of a linear predictor. They see X, and never y."""

from .interaction import Interaction
from .random import Random
from .smooth import Smooth
from .specifications import Fixed
from .time import Autoregressive, Trend

__all__ = ["Autoregressive", "Fixed", "Interaction", "Random", "Smooth", "Trend"]
