"""What a fit says of each term: how flexible it is, and how varied its effects are."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..families import LogNormal, Normal
from ..posterior.coefficients import Posterior
from ..terms.expander import EffectVariance, Expander, FittedTerm
from ..terms.functions import Levels
from ..terms.piece import Piece

_LIKE_NOISE = (
    "{} has one row in each group, so its variance cannot be told from the noise's. Only their sum "
    "means anything. Drop the term, or give each row's known precision."
)


class _Member(NamedTuple):
    """Some pieces, by their positions in the expander, as they enter one parameter."""

    parameter: int
    places: list[int]
    #: Their expanded columns, and the places of that parameter's raw slopes on those.
    columns: Array
    slopes: Array

    @classmethod
    def of(
        cls, model: Posterior, expander: Expander, parameter: int, places: list[int]
    ) -> "_Member":
        columns = np.concatenate([expander.parts[place] for place in places])
        first_slope = model.predictor.parts[parameter].start + 1
        slopes = first_slope + model.predictor.terms[parameter].columns.searchsorted(columns)
        return cls(parameter, places, columns, slopes)


def describe_terms(
    model: Posterior, expander: Expander, rows: Rows, df: Array, deviation: Array
) -> Posterior:
    """Return the model with its expander, given each raw coefficient's df and prior deviation."""
    status, notes = model.status.copy(), model.notes
    labelled: dict[tuple[int, str], list[int]] = {}
    for parameter, places in enumerate(expander.members):
        for place in places:
            piece = expander.pieces[place]
            member = _Member.of(model, expander, parameter, [place])
            labelled.setdefault((parameter, piece.label), []).append(place)
            if not piece.is_plain and piece.random_unit is None:
                status[member.slopes] = "basis"
    whole = [_Member.of(model, expander, index, places) for (index, _), places in labelled.items()]
    effects = [np.bincount(m.columns, model.mode[m.slopes], rows.n_columns) for m in whole]
    variances = _variances(rows, np.reshape(effects, (-1, rows.n_columns)).T).tolist()

    terms, novelty, integrated = [], [], dict[tuple[int, int], float]()
    for component in expander.components:
        to_user = expander.to_user_units(component)
        stds = np.sqrt((to_user @ component.covariance @ to_user.T).diagonal()).tolist()
        integrated |= {(component.parameter, p): std for p, std in zip(component.places, stds)}
    for term, variance in zip(whole, variances):
        first = expander.pieces[term.places[0]]
        prior_std = float(deviation[term.slopes[0]])
        std = None if first.random_unit is None else prior_std * first.random_unit
        std = integrated.get(key := (term.parameter, term.places[0]), std)
        name = model.response.family.parameters[term.parameter]
        if _is_like_noise(model, term.parameter, first):
            std, notes = np.nan, (*notes, _LIKE_NOISE.format(first.label))
        terms.append(FittedTerm(name, first.label, float(df[term.slopes].sum()), std))
        # A value that a term does not know is as uncertain as its effects are varied.
        if key not in integrated:
            novelty.append(EffectVariance(*key, prior_std**2 if std else variance))
    expander = replace(expander, novelty=_plain(novelty), terms=_plain(terms))
    return replace(model, expander=expander, status=status, notes=notes)


def _is_like_noise(model: Posterior, parameter: int, piece: Piece) -> bool:
    """Return whether a piece gives each row a normal effect of its own, beside a normal noise."""
    family, training = model.response.recorded, model.training
    is_free = isinstance(family.plain, Normal | LogNormal) and family.spread
    is_alone = isinstance(piece.functions, Levels) and len(piece.names) >= training.total
    has_precision = "precision" in model.response.columns
    return bool(piece.is_random and is_alone and is_free and not (parameter or has_precision))


def _plain(records: list[Any]) -> tuple[Any, ...]:
    """Return named tuples as the plain ones that an expander stores."""
    return tuple(map(tuple, records))


def _variances(rows: Rows, effects: Array) -> Array:
    """Return the variance over the rows of each column of ``X @ effects``."""

    def sums(block: Block) -> tuple[Any, ...]:
        values, weight = block.X @ effects - centre, block.weighted(1.0)
        return weight @ values, weight @ values**2, weight.sum()

    centre = rows.first(lambda block: (block.X @ effects).mean(axis=0))
    first, second, total = rows.sum(sums)
    return np.maximum(second / total - (first / total) ** 2, 0)
