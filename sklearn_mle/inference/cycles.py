"""Move a date's trend while its cycles stay, since a cycle's slope at the rows says nothing."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Matrix
from ..posterior.coefficients import Posterior
from ..terms.functions import Product
from ..terms.paths import Path
from ..terms.seasons import is_cyclic


def with_cycles_held(model: Posterior, moved: Matrix, given: Matrix) -> tuple[Posterior, Matrix]:
    """Return coded rows beside those from which they were moved, and a model that reads both.

    Its cycles and autoregressions in a date read the rows as they were given.
    """
    if model.expander is None or "date" not in (kinds := model.expander.schema.kinds):
        return model, moved

    def held(functions: Any) -> Any:
        if isinstance(functions, Product):
            return Product(held(functions.left), held(functions.right))
        is_stationary = isinstance(functions, Path) and functions.process == "autoregression"
        if (is_stationary or is_cyclic(functions)) and kinds[functions.column] == "date":
            functions = replace(functions, column=functions.column + len(kinds))
            return replace(functions, by=held(functions.by)) if is_stationary else functions
        return functions

    pieces = tuple(replace(p, functions=held(p.functions)) for p in model.expander.pieces)
    model = replace(model, expander=replace(model.expander, pieces=pieces))
    return model, np.hstack([moved, given])
