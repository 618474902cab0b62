"""What a fit says of each term: how flexible it is, and how varied its effects are."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..posterior.coefficients import Posterior
from ..terms.formula import FittedTerm, Formula


def describe_terms(
    model: Posterior, formula: Formula, rows: Rows, df: Array, deviation: Array
) -> Posterior:
    """Return the model with its formula, given each raw coefficient's df and prior deviation."""
    predictor, pieces, status = model.predictor, formula.pieces, model.status.copy()

    def raw(index: int, places: list[int]) -> tuple[Array, Array]:
        """Return some pieces' expanded columns, and the places of a parameter's slopes on them."""
        used = np.concatenate([formula.parts[place] for place in places])
        term: Any = predictor.terms[index]
        return used, predictor.parts[index].start + 1 + term.columns.searchsorted(used)

    def effect(index: int, places: list[int]) -> Array:
        used, slopes = raw(index, places)
        return np.bincount(used, model.mode[slopes], rows.n_columns)

    labelled: dict[tuple[int, str], list[int]] = {}
    trends = []
    for index, members in enumerate(formula.members):
        for place in members:
            labelled.setdefault((index, (piece := pieces[place]).label), []).append(place)
            trends += [(index, [place])] * (piece.span is not None)
            if piece.prior != "plain" and piece.random_unit is None:
                status[raw(index, [place])[1]] = "basis"
    whole = [(index, places) for (index, _), places in labelled.items()]
    effects = np.reshape([effect(*each) for each in whole + trends], (-1, rows.n_columns))
    variances = iter(_variances(rows, effects.T).tolist())

    terms, novelty = [], []
    for (index, places), variance in zip(whole, variances):
        slopes, first = raw(index, places)[1], pieces[places[0]]
        prior, name = float(deviation[slopes[0]]), model.response.family.parameters[index]
        std = first.random_unit and prior * first.random_unit
        terms.append(tuple(FittedTerm(name, first.label, float(df[slopes].sum()), std)))
        # A value that a term does not know is as uncertain as its effects are varied.
        novelty.append((index, places[0], prior**2 if std else variance))
    drifts = tuple(
        (index, place, variance) for (index, [place]), variance in zip(trends, variances)
    )
    formula = replace(formula, novelty=tuple(novelty), drifts=drifts, terms=tuple(terms))
    return replace(model, formula=formula, status=status)


def _variances(rows: Rows, effects: Array) -> Array:
    def sums(block: Block) -> tuple[Any, ...]:
        values, weight = block.X @ effects - centre, block.weighted(1.0)
        return weight @ values, weight @ values**2, weight.sum()

    centre = rows.first(lambda block: (block.X @ effects).mean(axis=0))
    first, second, total = rows.sum(sums)
    return np.maximum(second / total - (first / total) ** 2, 0)
