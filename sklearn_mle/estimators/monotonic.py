"""Read ``monotonic_cst``, and record in a fitted model what it has held."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..data.columns import labels, listed
from ..data.frames import LEVELLED
from ..fitting.problem import Data
from ..posterior.model import Model
from ..terms.monotone import Monotone


def read_signs(given: Any, data: Data) -> dict[int, int]:
    """Return 1 or -1 for the position of each column in which predictions are to be monotone."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if np.ndim(given) != 1 or len(given) != data.n_features:
            raise ValueError(
                "monotonic_cst must be a dict of columns, or have a value for each of the "
                f"{data.n_features} columns of X. Got {given!r}."
            )
        given = dict(enumerate(given))
    signs = {}
    for key, sign in given.items():
        if len(columns := data.columns([key], "monotonic_cst").tolist()) != 1:
            raise ValueError(f"A key of monotonic_cst must be one column of X. Got {key!r}.")
        name = labels(data.names, columns)[0]
        if isinstance(sign, bool) or not (isinstance(sign, Real) and sign in (-1, 0, 1)):
            raise ValueError(f"monotonic_cst must be 1, -1 or 0 for {name!r}. Got {sign!r}.")
        if not sign:
            continue
        if data.schema is not None and data.schema.kinds[columns[0]] in (*LEVELLED, "other"):
            raise ValueError(
                f"monotonic_cst needs numbers or dates, but {name!r} is a category. If its levels "
                "are ordered, replace them with numbers."
            )
        signs[columns[0]] = 1 if sign == 1 else -1
    return signs


def constraint(given: Any, data: Data, offsets: list[int]) -> Monotone:
    """Return what ``monotonic_cst`` asks of the data's family."""
    signs = read_signs(given, data)
    if known := sorted(set(signs) & {*offsets, *data.response.columns.values()}):
        raise ValueError(
            f"monotonic_cst is for features, but {listed(labels(data.names, known))} has a known "
            "effect, as an offset, exposure, trials, precision or entry."
        )
    return Monotone.of(signs, data.response, data.rows.n_columns)


def as_monotone(model: Model, monotone: Monotone, data: Data, modelled: list[int]) -> Model:
    """Return a fitted model that knows its signs. The ``modelled`` parameters were to follow X."""
    if not monotone.signs:
        return model
    notes = [
        f"Predictions never {verb} with {listed(labels(data.names, columns))}."
        for sign, verb in ((1, "fall"), (-1, "rise"))
        if (columns := [column for column, own in monotone.signs.items() if own == sign])
    ]
    notes += [
        f"{data.response.family.parameters[index]!r} can move predictions either way, so it does "
        f"not follow {listed(labels(data.names, barred))}."
        for index in modelled
        if (barred := monotone.barred(index))
    ]
    return replace(model, notes=(*model.notes, *notes), monotone=tuple(monotone.signs.items()))
