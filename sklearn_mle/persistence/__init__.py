"""What a pickled estimator holds: plain, versioned data, so that the code behind it can move."""

from .state import restore, store

__all__ = ["restore", "store"]
