"""Small data sets for examples."""

from .engel import load_engel
from .penguins import load_penguins
from .synthetic import make_three_factors

__all__ = ["load_engel", "load_penguins", "make_three_factors"]
