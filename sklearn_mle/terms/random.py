"""Random intercepts and slopes. `mixed` integrates them out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import splines
from .builder import Builder
from .functions import Product
from .piece import Piece
from .priors import Prior
from .specifications import Specification


class Random(Specification):
    """Normal intercepts or slopes for a group's levels, with their variance estimated.

    Parameters
    ----------
    group : str or int
        A column of labels, which may be numbers.
    slope : str or int, optional
        Gives each level a slope on this column, in place of an intercept.
    correlated : bool, default=True
        A group's intercept and slopes in one parameter share a full covariance matrix. False makes
        this term independent of the others, as lme4's ``||`` does.

    Examples
    --------
    >>> [Random("subject"), Random("subject", slope="days")]
    [Random('subject'), Random('subject', slope='days')]
    """

    correlated = True

    def __init__(self, group: Any, slope: Any = None, correlated: bool = True) -> None:
        self.columns, self.slope = (group,), slope
        if not correlated:  # the default is not printed
            self.correlated = False

    @property
    def group(self) -> Any:
        """The column of labels."""
        return self.columns[0]

    def pieces(self, builder: Builder, plain: set[int], terms: Sequence[Any]) -> Iterator[Piece]:
        piece = builder.intercepts(self.group)
        if self.slope is None:
            yield replace(piece, prior=Prior("random", piece.label, self.correlated))
        elif len(builder.values(self.slope)) > 1:
            # Beside an intercept that it may correlate with, centring leaves the model the same.
            if self.correlated and Random(self.group) in terms:
                line = builder.centred(builder.curves(splines.line, self.slope))
            else:
                line = builder.curves(splines.multiplier, self.slope)
            group, slope = builder.names[self.group], builder.names[self.slope]
            label = f"Random({group}, slope={slope})"
            yield Piece(
                label,
                Product(piece.functions, line),
                tuple(f"{name}:{slope}" for name in piece.names),
                Prior("random", label, self.correlated),
                random_unit=float(np.ptp(line.table) / np.ptp(line.grid)),
            )
