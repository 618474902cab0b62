"""Read a list that mixes columns with terms."""

from collections.abc import Sequence
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from .._typing import Array
from ..fitting.problem import Data
from ..terms.random import Random
from ..terms.specifications import Specification
from .fixed import fixed_value

#: The positions of the plain columns, and the terms with positions in place of names.
Selection: TypeAlias = tuple[Array, list[Specification]]
#: The options of a term that name a column of X.
COLUMN_OPTIONS = "by", "slope"


def select(data: Data, arguments: dict[str, Any], known: Sequence[int] = ()) -> list[Selection]:
    """Return what each argument selects. "all" leaves out the labels of any `Random` term.

    A ``known`` column, such as an exposure, is never a feature of the location. It is one of a
    scale or shape parameter that names it.
    """
    selections = [_select(data, given, argument) for argument, given in arguments.items()]
    groups = [term.group for _, terms in selections for term in terms if isinstance(term, Random)]
    kept = []
    for index, ((columns, terms), given) in enumerate(zip(selections, arguments.values())):
        is_named = index and not (_is_all(given) or isinstance(given, slice) or callable(given))
        dropped = [*(groups if _is_all(given) else ()), *(() if is_named else known)]
        kept.append((np.setdiff1d(columns, dropped) if dropped else columns, terms))
    return kept


def _is_all(selection: Any) -> bool:
    return isinstance(selection, str) and selection == "all"


def _select(data: Data, selection: Any, argument: str) -> Selection:
    """Return what an argument such as ``loc_features`` selects."""
    if fixed_value(selection) is not None:  # `with_fixed` has put it in the response
        return np.empty(0, int), []
    items = [selection] if isinstance(selection, Specification) else selection
    if not (isinstance(items, list | tuple) and any(isinstance(i, Specification) for i in items)):
        return data.columns(selection, argument), []

    def position(column: Any) -> int:
        return int(data.columns([column], argument)[0])

    terms = [copy(item) for item in items if isinstance(item, Specification)]
    for term in terms:
        term.columns = tuple(map(position, term.columns))
        for option in COLUMN_OPTIONS:
            if (column := getattr(term, option, None)) is not None:
                setattr(term, option, position(column))
    return data.columns([i for i in items if not isinstance(i, Specification)], argument), terms
