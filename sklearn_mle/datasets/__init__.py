"""Small data sets for examples."""

from .engel import load_engel
from .synthetic import make_three_factors

__all__ = ["load_engel", "make_three_factors"]
