"""Columns that have their usual value in all but a few rows, such as a category of one row.

A network would memorise those rows, and too few are held out to show it. So it does not see such a
column. The linear start gives the column's effect, and the members differ on that effect by its
standard error, so that their mixture is as unsure of it as the linear model is.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..posterior.coefficients import Posterior
from ..posterior.novelty import normal_scores
from .copies import row_parts
from .distinct import DistinctRows

#: A column is rare if fewer rows than this differ from its usual value.
_FEWEST_ROWS = 20
#: Rare columns touch at most this share of the rows. Any more, and enough of them are held out.
_MOST_SHARE = 0.1


class RareColumns(NamedTuple):
    """The positions of the rare columns, and the value that each usually has."""

    columns: Array
    usual: Array

    @classmethod
    def find(cls, rows: DistinctRows, sample: Block, columns: Array) -> "RareColumns":
        """Choose among some columns, the rarest first."""
        usual = np.median(sample.X[:, columns], axis=0)
        counts = np.zeros(len(columns), int)
        for part in row_parts(np.unique(rows.original), len(rows.low)):
            counts += (rows.dense(part).X[:, columns] != usual).sum(axis=0)
        # Entry k is the number of rows that the columns with at most k unusual rows could touch.
        touched = np.cumsum(np.bincount(counts, counts, _FEWEST_ROWS)[:_FEWEST_ROWS])
        least_common = np.sum(touched <= _MOST_SHARE * rows.n_originals)
        rare = (counts > 0) & (counts < least_common)
        return cls(columns[rare], usual[rare])

    def dispersed(self, starts: list[Posterior], rng: np.random.Generator) -> list[Array]:
        """Return the members' coefficients, with these slopes a standard error apart."""
        modes = [start.mode.copy() for start in starts]
        if len(starts) == 1 or not len(self.columns):
            return modes
        places = starts[0].predictor.terms[0].columns.searchsorted(self.columns)
        roots = [start.covariance.root[places + 1] for start in starts]
        # A member that has seen none of a column's rows has no slope for it, and so no error.
        errors = np.max([np.linalg.norm(root, axis=1) for root in roots], axis=0)
        moves = rng.permuted(np.outer(normal_scores(len(starts)), errors), axis=0)
        for start, mode, move in zip(starts, modes, moves):
            mode[places + 1] += move
            mode[0] -= move @ (self.usual - start.predictor.terms[0].origin[places])
        return modes
