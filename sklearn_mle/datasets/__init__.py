"""Small data sets for examples."""

from .engel import load_engel

__all__ = ["load_engel"]
