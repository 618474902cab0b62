"""Gather a model's coefficients into the terms that a user thinks of."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..compose import Unwrapped
from ..data.columns import labels
from ..posterior.coefficients import Posterior
from ..terms.expander import FittedTerm
from ..terms.functions import factors


class Term(NamedTuple):
    """The coefficients that one column, factor or written term has in one parameter."""

    parameter: str
    label: str
    #: Their places among the raw coefficients.
    places: Array
    #: The estimator's columns that they depend on.
    columns: tuple[int, ...]
    #: What the fit says of it, if it has a smoothing parameter of its own.
    penalised: FittedTerm | None
    #: The name of each coefficient's own ridge, or "" if it has none.
    ridges: Array


def user_names(inner: Unwrapped) -> list[str]:
    """Return the names of the columns that the user passes."""
    first = [*inner.steps, inner.estimator][0]
    count = getattr(first, "n_features_in_", 0)
    return labels(getattr(first, "feature_names_in_", None), range(count))


def _source(name: str, known: dict[str, int]) -> int | None:
    """Return the user's column that a transformer's was made from, as far as its name tells.

    scikit-learn names a level or a spline "column_...", after any "transformer__". It joins the
    factors of a product with spaces.
    """
    parts = name.split("__")
    for tail in ("__".join(parts[start:]) for start in range(len(parts))):
        for end in reversed([at for at, letter in enumerate(tail + "_") if letter == "_"]):
            if tail[:end] in known:
                factors = tail[end:].split(" ")[1:]
                is_product = any(_source(factor, known) is not None for factor in factors)
                return None if is_product else known[tail[:end]]
    return None


def sources(inner: Unwrapped) -> list[int | None]:
    """Return, for each of the estimator's columns, the user's column behind it if there is one."""
    count = inner.estimator.n_features_in_
    if not inner.steps:
        return list(range(count))
    names, known = inner.names(), {name: place for place, name in enumerate(user_names(inner))}
    return [None] * count if names is None else [_source(str(name), known) for name in names]


def _column_names(inner: Unwrapped) -> tuple[list[str], list[str]]:
    """Return the names of the estimator's columns: as the user knows them, and as its terms do.

    The terms know the names that reached the estimator, which are x0, x1, ... after an array.
    """
    own, given = labels(inner.names(), range(inner.estimator.n_features_in_)), user_names(inner)
    plain = [name if at is None else given[at] for name, at in zip(own, sources(inner))]
    return plain, labels(getattr(inner.estimator, "feature_names_in_", None), range(len(own)))


def _column_terms(inner: Unwrapped, model: Posterior) -> list[tuple[str, list[int], str]]:
    """Return the term's label, the estimator's columns and the ridge, for each of the design's."""
    plain, reached = _column_names(inner)
    if model.expander is None:
        return [(label, [column], "") for column, label in enumerate(plain)]
    found = []
    for piece in model.expander.pieces:
        columns = [factor.column for factor in factors(piece.functions)]
        label = plain[columns[0]] if piece.label == reached[columns[0]] else piece.label
        ridge = repr(piece.prior) if piece.prior.has_variance else ""
        found += [(label, columns, ridge)] * len(piece.names)
    return found


def group_terms(inner: Unwrapped, model: Posterior) -> list[Term]:
    """Return every term but the intercepts. Each of a curve's arguments is one."""
    of_columns = _column_terms(inner, model)
    members: dict[tuple[str, str], list[tuple[int, list[int], str]]] = {}
    owners = model.predictor.labels(model.response.family.parameters, range(len(of_columns)))
    for place, (parameter, column) in enumerate(owners):
        if column != "intercept":
            label, used, ridge = (column, [], "") if isinstance(column, str) else of_columns[column]
            members.setdefault((parameter, label), []).append((place, used, ridge))
    penalised = {}
    if (expander := model.expander) is not None:
        written = {piece.label for piece in expander.pieces if not piece.is_plain}
        penalised = {(t.parameter, t.label): t for t in expander.fitted_terms if t.label in written}
    terms = []
    for key, own in members.items():
        places, columns, ridges = zip(*own)
        distinct = tuple(dict.fromkeys(chain(*columns)))
        terms.append(Term(*key, np.array(places), distinct, penalised.get(key), np.array(ridges)))
    return terms


def is_automatic(inner: Unwrapped) -> bool:
    """Return whether the model chose its own terms, so that the user knows only its columns."""
    return getattr(inner.estimator, "terms", None) == "auto"


def plain_label(inner: Unwrapped, term: Term) -> str:
    """Return a term's label as the user wrote it, or for an automatic one, its columns' names."""
    kind, _, columns = term.label.removesuffix(")").partition("(")
    if not (is_automatic(inner) and term.penalised and kind in ("Smooth", "Random", "Pair")):
        return term.label
    plain, reached = _column_names(inner)
    if not hasattr(inner.estimator, "feature_names_in_"):  # a pipeline has dropped the names
        known = dict(zip(reached, plain))
        columns = ", ".join(known.get(name, name) for name in columns.split(", "))
    return f"{columns} together" if kind == "Pair" else columns
