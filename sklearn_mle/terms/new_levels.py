"""Notice levels that a fit did not see, where they have no effect or look like errors.

Random effects expect new levels, but not as misspelt old ones, nor as much of what is given.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import labels, listed
from ..data.inputs import Table
from ..data.schema import Schema
from ..data.text import folded, is_placeholder
from .functions import Levels

#: New levels are too many if they have this share of the rows, and at least so many rows.
_MOST_NEW, _FEWEST_ROWS = 0.4, 5
#: Up to so many levels are more likely all that there are than a sample of groups.
_FEW_LEVELS = 10


def _are_too_many(new: list[Any], novel: Array, values: Array, known: Mapping[Any, int]) -> bool:
    """Return whether some new levels, in the ``novel`` rows, are more than new groups explain."""
    fill_rows = novel.sum() >= max(_MOST_NEW * len(novel), _FEWEST_ROWS)
    if fill_rows and all(map(is_placeholder, new)):
        return True
    if known and len(known) <= max(known.values()):  # rare labels were left out, and are not new
        return False
    if novel.all() and len(new) == 1:  # a forecast for one new group, unless these are not groups
        return fill_rows and 0 < len(known) <= _FEW_LEVELS
    return fill_rows or len(new) > max(len(np.unique(values[~novel])), 1)


def new_level_messages(
    columns: Iterable[tuple[Levels, bool]], schema: Schema, X: Any, table: Table
) -> Iterator[str]:
    """Yield a message for each column at fault, given its levels and whether it is plain."""
    for levels, is_plain in columns:
        if not (novel := levels.novel(table.values) > 0).any():
            continue
        column = levels.column
        values, known = table.values[:, column], schema.levels[column]
        if known:
            new, spellings = schema.levels_in(X, column, novel), schema.spellings[column]
        else:  # numbers, of which only fractions differ between types
            new, fractions = np.unique(values[novel]).tolist(), levels.values[levels.values % 1 > 0]
            spellings = {folded(level): level for level in fractions.tolist()}
        meant = [spellings[name] for name in map(folded, new) if name in spellings]
        # A third value of a yes-or-no column is more likely a new spelling than a new group.
        is_flag = len(levels.values) == 2 and any(level is not None for level in new)
        if is_plain or is_flag or meant or _are_too_many(new, novel, values, known):
            hint = f" The fit had {listed(meant)}." * bool(meant)
            yield (
                f"The column {labels(table.names, [column])[0]!r} has levels that were not "
                f"seen at fit: {listed(new)}.{hint}"
            )
