"""The rows on which choices are made: not too many, and none whose y is wild.

One placeholder such as 999999 would take all of a least-squares guide's attention.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._typing import Limits
from ..data.rows import Block, Rows
from ..families import Family
from ..families.observed import OPEN
from ..fitting.problem import Data

#: Data with twice as many rows as this is guided by a sample of so many.
_SAMPLE_ROWS = 20_000
#: A wild y is beyond the outer deciles of the distinct values, by this multiple of their distance.
_WILD = 20.0
#: Those deciles need so many values.
_FEWEST_VALUES = 15


def for_family(data: Data, family: Family) -> Data:
    """Return the same records and weights, as those of another family."""
    response, before = replace(data.response, family=family), data.training
    rows, training, response = response.weigh(data.rows, before.weighting)
    training = replace(training, ambiguous=before.ambiguous, weight_unit=before.weight_unit)
    return replace(data, rows=rows, training=training, response=response)


def some(rows: Rows) -> Rows:
    """Return all the rows, unless a sample would do as well."""
    return rows if rows.n_rows < 2 * _SAMPLE_ROWS else rows.sample(_SAMPLE_ROWS)


def work_shares(rows: Rows) -> tuple[float, float]:
    """Return about the share of a fit's time that its guides take, and the solver's of the rest."""
    multiple = max(rows.n_rows / _SAMPLE_ROWS, 1)
    return 5 / (9 + multiple), (1 + multiple) / (3 + multiple)


def usual_range(data: Data) -> Limits:
    """Return the range outside which y is wild. If y is never negative, its log is judged."""
    if not data.response.complete:
        return OPEN
    family, rows = data.response.recorded, some(data.rows).without_X()
    y = np.unique(np.concatenate(rows.sum(lambda block: [family.representative(block.y)])))
    values = np.log(y[y > 0]) if (is_logged := y[0] >= 0) else y
    if len(values) < _FEWEST_VALUES:
        return OPEN
    deciles = values[[len(values) // 10, -1 - len(values) // 10]]
    low, high = deciles + _WILD * np.ptp(deciles) * np.array([-1, 1])
    return (np.exp(low) * (y[0] > 0), np.exp(high)) if is_logged else (low, high)


def _within(family: Family, limits: Limits, block: Block) -> Block:
    y = family.representative(block.y)
    is_usual = (limits[0] <= y) & (y <= limits[1])
    return block if is_usual.all() or not is_usual.any() else block.take(is_usual)


def sampled(data: Data) -> Data:
    """Return the data on which choices are made."""
    rows = some(data.rows).map(partial(_within, data.response.recorded, usual_range(data)))
    return for_family(replace(data, rows=rows), data.response.family)
