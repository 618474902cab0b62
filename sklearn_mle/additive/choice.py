"""Decide each parameter's pieces: as they were written, or automatically with a guide's help."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Rows
from ..families import LogNormal, Normal, candidates
from ..fitting.method import MARGINAL
from ..fitting.problem import Fit, Problem
from ..meter import stage
from ..selection.guide import Guide
from ..selection.pairs import choose_pairs, has_effects
from ..selection.sample import for_family, sampled, work_shares
from ..terms.automatic import Automatic, trimmed
from ..terms.builder import Builder
from ..terms.piece import Piece
from ..terms.random import Random
from .fit import carried_pieces, expanded, fit_pieces, with_note

#: A guide's share of the work that is left, since about two more may follow.
_GUIDE_SHARE = 0.4

Terms = Sequence[Sequence[Any]]


class Guided(NamedTuple):
    """A guide, with what it learnt of the columns."""

    guide: Guide
    builder: Builder | None = None
    #: Each additive column's effective df, and the large factors and pairs that were then added.
    dfs: Mapping[str, float] = {}
    added: Sequence[Piece] = ()


def fit_terms(
    problem: Problem,
    terms: Terms,
    automatic: bool,
    fit: Callable[[Problem], Fit],
    networks: bool = False,
    guided: Guided | None = None,
) -> Fit:
    """Fit with ``fit``, once each parameter's plain columns and its terms have been expanded."""
    data = problem.data
    if not (automatic or any(terms) or data.schema or (networks and _has_missing(data.rows))):
        return fit(problem)
    if automatic and guided is None:
        with stage(work_shares(data.rows)[0]):
            guided = guide_terms(*_as_least_squares(problem, terms), automatic)
    builder = _builder(problem, terms, guided)
    if not (automatic or networks):
        return fit_pieces(problem, builder, _written(problem, builder, terms), fit)
    maker = _maker(problem, builder)
    chosen, starts = _with_automatic(problem, maker, terms, guided), {}
    if automatic and guided is not None:
        if guided.guide.is_exact:  # no noise is left to model
            chosen[1:] = [[] for _ in chosen[1:]]
        known = guided.guide.deviations()
        shrunk = (p for p in chosen[0] if p.prior.has_variance and p.names[0] in known)
        starts = {piece.prior: known[piece.names[0]] for piece in shrunk}
        if not problem.l1_ratio and not any(piece.is_random for piece in chain(*chosen)):
            start, scales = partial(guided.guide.lend, whole=True), guided.guide.scales
            problem = replace(problem, start=start, scales=scales)
    inputs = list(map(maker.inputs, problem.columns, terms)) if networks else []
    result = fit_pieces(problem, builder, chosen, fit, starts, inputs)
    return with_note(result, *maker.left_out(problem.columns[0], chosen[0]))


def guide_terms(
    problem: Problem, terms: Terms, automatic: bool, earlier: Guided | None = None
) -> Guided:
    """Fit a guide. The first under automatic terms also chooses them, for those that follow."""
    whole, problem = problem, replace(problem, data=sampled(problem.data), method=MARGINAL)
    if not (automatic or any(terms) or problem.data.schema or _has_missing(problem.data.rows)):
        return Guided(Guide.of(problem, earlier and earlier.guide))
    builder = _builder(whole, terms, earlier)

    def fit(chosen: list[list[Piece]], start: Guide | None) -> Guide:
        chosen = [[piece for piece in own if not piece.is_process] for own in chosen]
        chosen = problem.monotone.admitted(chosen, builder)
        expander = builder.expander(chosen, carried_pieces(problem, builder))
        with stage(_GUIDE_SHARE):
            return Guide.of(expanded(problem, builder, expander, chosen, {}), start)

    if not automatic:
        return Guided(fit(_written(problem, builder, terms), earlier and earlier.guide), builder)
    maker = _maker(problem, builder)

    def again(guided: Guided) -> Guided:
        return guided._replace(
            guide=fit(_with_automatic(problem, maker, terms, guided), guided.guide)
        )

    if earlier is not None:
        return again(earlier)
    guide = fit(_with_automatic(problem, maker, terms), None)
    if guide.is_exact:
        return Guided(guide, builder)
    guided, columns = Guided(guide, builder, guide.effective_dfs()), problem.columns[0]
    scores, share = (
        guide.scores(problem.data.rows),
        problem.data.rows.n_rows / whole.data.rows.n_rows,
    )
    factors = [
        p for p in maker.doubtful_factors(columns) if has_effects(scores, p.functions, share)
    ]
    if factors:
        guided = again(guided._replace(added=factors))
        scores = guided.guide.scores(problem.data.rows)
    margins = maker.margins(columns)
    pairs = choose_pairs(scores, margins, partial(maker.pair, margins))
    return again(guided._replace(added=factors + pairs)) if pairs else guided


def _as_least_squares(problem: Problem, terms: Terms) -> tuple[Problem, Terms]:
    """Return the normal model of y or its log in place of a like one, as the steadier guide."""
    response = problem.data.response
    family, like = response.family, (*candidates.REAL, *candidates.POSITIVE)
    if family not in like or not family.spread or response.fixed:
        return problem, terms
    data = for_family(problem.data, Normal() if family.location else LogNormal())
    first = slice(2)
    columns, smoothings = problem.columns[first], problem.smoothings[first]
    return replace(problem, data=data, columns=columns, smoothings=smoothings), terms[first]


def _builder(problem: Problem, terms: Terms, guided: Guided | None) -> Builder:
    """Return the guide's builder, or else a new one whose columns have been vetted."""
    if guided is not None and guided.builder is not None:
        return guided.builder
    data = problem.data
    builder = Builder(data.rows, data.names, data.schema, data.response.columns.values())
    _vet(problem, builder, list(chain(*terms)))
    return builder


def _vet(problem: Problem, builder: Builder, terms: Sequence[Any]) -> None:
    """Refuse the columns that a model would misread."""
    features = [offset.column for offset in problem.offsets]
    for column in filter(builder.has_levels, features):
        name = builder.names[column]
        raise ValueError(f"An offset or an exposure must be numbers, but {name!r} holds levels.")
    features += np.concatenate(problem.columns).tolist()
    groups: list[int] = []
    for term in terms:
        options = getattr(term, "slope", None), getattr(term, "by", None)
        (groups if isinstance(term, Random) else features).extend(term.columns)
        groups += [column for column in options if column is not None]
    builder.vet(features, groups)


def _has_missing(rows: Rows) -> bool:
    return not rows.sparse and bool(rows.sum(lambda block: np.isnan(block.X).sum()))


def _written(problem: Problem, builder: Builder, terms: Terms) -> list[list[Piece]]:
    """Return each parameter's pieces, if its plain columns stay plain."""
    if not problem.fit_intercept:
        builder.replace_intercept(problem.columns[0])
    problem.monotone.vet(chosen := list(map(builder.pieces, problem.columns, terms)), builder)
    return chosen


def _maker(problem: Problem, builder: Builder) -> Automatic:
    family, used = problem.data.response.family, np.unique(np.concatenate(problem.columns))
    return Automatic(builder, used, family.log_scale or family.links[0] == "log")


def _with_automatic(
    problem: Problem, maker: Automatic, terms: Terms, guided: Guided | None = None
) -> list[list[Piece]]:
    """Return each parameter's pieces, with its plain columns made into terms."""
    written = [maker.builder.pieces(np.empty(0, int), own) for own in terms]
    problem.monotone.vet(written, maker.builder)
    made = [maker.pieces(columns, is_location=not k) for k, columns in enumerate(problem.columns)]
    if guided is not None:
        made[0] = [*trimmed(made[0], guided.dfs), *guided.added]
    return [own + more for own, more in zip(written, made)]
