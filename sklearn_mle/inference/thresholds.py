"""An ordinal model's thresholds, as R's ``clm`` reports them: with no intercept beside them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..families import Ordinal
from ..posterior.coefficients import Posterior


class Thresholds(NamedTuple):
    """The thresholds where every column is zero."""

    names: list[str]
    values: Array
    #: The places of the raw coefficients that they stand for: the intercepts of loc and the widths.
    places: list[int]
    #: Their derivatives in those, in the user's units.
    jacobian: Array

    @classmethod
    def of(cls, model: Posterior) -> "Thresholds | None":
        """Return those of a model, if its family is the ordinal."""
        if not isinstance(family := model.response.family, Ordinal):
            return None
        places = [part.start for part in model.predictor.parts[: len(family.parameters)]]
        eta = model.predictor.in_user_units(model.mode)[places]
        values = np.array(family.thresholds(list(eta))) - eta[0]
        del places[1 : 1 + family.has_scale]
        # A threshold moves with each width between it and the origin.
        is_past = np.tri(len(values), len(values) - 1, -1)
        by_widths = (is_past - is_past[family.origin]) * np.diff(values)
        names = ["|".join(map(family.label, pair)) for pair in pairwise(family.levels)]
        return cls(names, values, places, np.column_stack([-np.ones(len(values)), by_widths]))

    def restated(self, changes: Array) -> Array:
        """Restate changes in the user's units, so that `places` hold those of the thresholds."""
        changes = changes.copy()
        changes[self.places] = self.jacobian @ changes[self.places]
        return changes
