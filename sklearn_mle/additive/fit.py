"""Fit a model from its pieces: expand the rows, choose the solver, and describe the terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from .._typing import Array
from ..data.rows import Rows
from ..data.threads import quiet_blas
from ..fitting.coordinates import LEVEL_SMOOTHING, Coordinates
from ..fitting.method import Guard
from ..fitting.problem import Fit, Group, Problem
from ..linear.factors import (
    as_unpenalised,
    is_contrast,
    is_large_category,
    is_plain_factor,
    repays_elimination,
    shared_part,
    with_shared_added,
)
from ..linear.fit import counting, fit_linear
from ..mixed.fit import MixedFit, can_integrate
from ..mixed.in_time import TimeFit, TimeLayout, check_integrable, with_own_paths
from ..mixed.layout import Layout
from ..posterior.coefficients import Posterior
from ..selection.sample import some
from ..terms.builder import Builder
from ..terms.expander import Expander, is_large
from ..terms.piece import Piece
from ..terms.priors import FACTORS, FREE, INPUT, PLAIN, Prior
from ..terms.slopes import Slope
from .effects import describe_terms

_NOT_INTEGRATED = (
    "In this model the Random terms are independent ridges, fitted at the joint mode. With few "
    "rows in each group, their deviations are too small unless y is continuous and uncensored."
)
_NOT_MONOTONE = (
    "monotonic_cst cannot be imposed beside Trend or Autoregressive, and the fit without it is not "
    "monotone. Drop the constraint, or use terms='auto'."
)
_NOT_BLENDED = (
    "The fit follows the quiet rows, and misses the others by more than is likely if the "
    "location's terms are right. Add a Smooth, or compare it with a constant noise."
)


def carried_pieces(problem: Problem, builder: Builder) -> list[Piece]:
    """Return the offsets' columns, which an expander hands on as they are."""
    return [p for offset in problem.offsets for p in builder.plain([offset.column], [True])]


def with_note(fit: Fit, *notes: str) -> Fit:
    return replace(fit, model=replace(fit.model, notes=(*fit.model.notes, *notes)))


def prior_deviations(fit: Fit) -> dict[int, float]:
    """Return the location's prior deviation on each of its columns."""
    assert isinstance(fit.model, Posterior)
    columns = fit.model.predictor.terms[0].columns.tolist()
    return dict(zip(columns, _coefficients(fit)[1][1:]))


def fit_pieces(
    problem: Problem,
    builder: Builder,
    chosen: list[list[Piece]],
    fit: Callable[[Problem], Fit],
    starts: Mapping[Prior, float] = {},
    inputs: Sequence[list[Piece]] = (),
) -> Fit:
    """Fit each parameter's pieces. ``starts`` has prior deviations for the location's ridges."""
    chosen = problem.monotone.admitted(chosen, builder)
    carried = carried_pieces(problem, builder)
    if any(piece.is_process for piece in chain(*chosen)):
        if fit is not fit_linear:
            raise ValueError("Trend and Autoregressive cannot be used with a lasso or a network.")
        chosen = with_own_paths(chosen, problem.data.response.recorded)
        return _fit_paths(problem, builder, chosen, carried, starts)
    with_ridges = partial(_fit_ridges, problem, builder, chosen, fit, carried, starts, inputs)
    if fit is not fit_linear or not any(piece.is_random for piece in chain(*chosen)):
        return with_ridges()
    others = [[piece for piece in own if not piece.is_random] for own in chosen]
    expander, fixed = builder.expander(chosen, carried), builder.expander(others, carried)
    coded, (counted, n_iter) = problem.data.rows, counting(problem)
    with quiet_blas(coded.n_rows * len(fixed.names)):
        coordinates = Coordinates(expanded(counted, builder, fixed, others, starts))
        if not can_integrate(coordinates):
            return with_ridges()
        mixed = MixedFit(coordinates, Layout(expander, fixed, chosen), coded)
        result, is_doubted = mixed.result(n_iter()), mixed.doubts_mean
        if not _holds(problem.monotone.slopes(result.model.expander, chosen), result):
            return with_ridges()
        # A blend is of ridges, which are the same model unless effects are correlated.
        if is_doubted and any(each.correlated.any() for each in result.model.expander.components):
            result = with_note(result, _NOT_BLENDED)
        elif is_doubted and Guard.BLEND.value in (blend := with_ridges()).model.adjustments:
            return blend
        return with_expander(result, result.model.expander, mixed.rows)


def _fit_paths(
    problem: Problem,
    builder: Builder,
    chosen: list[list[Piece]],
    carried: list[Piece],
    starts: Mapping[Prior, float],
) -> Fit:
    """Fit pieces among which are processes in time."""
    others = [[piece for piece in own if not piece.is_process] for own in chosen]
    expander, fixed = builder.expander(chosen, carried), builder.expander(others, carried)
    coded, (counted, n_iter) = problem.data.rows, counting(problem)
    with quiet_blas(coded.n_rows * len(fixed.names)):
        coordinates = Coordinates(expanded(counted, builder, fixed, others, starts))
        check_integrable(coordinates)
        fit = TimeFit(coordinates, TimeLayout(expander, fixed, chosen), coded)
        result = fit.result(n_iter())
        if not _holds(problem.monotone.slopes(result.model.expander, others), result):
            raise ValueError(_NOT_MONOTONE)
        result = with_expander(result, result.model.expander, fit.rows)
    return with_note(result, *[_NOT_INTEGRATED] * any(p.is_random for p in fixed.pieces))


def _holds(slopes: Sequence[Slope], fit: Fit) -> bool:
    """Return whether a fit that did not know of some monotone slopes has them all the same."""
    model = fit.model
    assert isinstance(model, Posterior)
    for slope in slopes:
        part, term = model.predictor.parts[slope.parameter], model.predictor.terms[slope.parameter]
        if len(slope.violations(np.bincount(term.columns, model.mode[part][1:]))):
            return False
    return True


def _fit_ridges(
    problem: Problem,
    builder: Builder,
    chosen: list[list[Piece]],
    fit: Callable[[Problem], Fit],
    carried: list[Piece],
    starts: Mapping[Prior, float],
    inputs: Sequence[list[Piece]],
) -> Fit:
    """Fit pieces whose priors are all ridges, at the joint mode of their coefficients."""
    large = not inputs and repays_elimination(problem, chosen)
    reported = builder.expander(chosen, [*carried, *chain(*inputs)], large)
    large = large or is_large(reported.pieces)
    alphas = [problem.method.smoothing(alpha, i) for i, alpha in enumerate(problem.smoothings)]
    penalised = [
        list(filter(is_large_category, pieces)) if large and alpha and not inputs else []
        for pieces, alpha in zip(chosen, alphas)
    ]
    shared = {p.key: p for p in chain(*penalised)}.values()
    expander = replace(reported, pieces=(*reported.pieces, *map(shared_part, shared)))
    chosen = [[*own, *map(shared_part, factors)] for own, factors in zip(chosen, penalised)]
    problem = expanded(problem, builder, expander, chosen, starts, inputs, large)
    rows = problem.data.rows
    with quiet_blas(rows.n_rows * rows.n_columns):
        result = fit(problem)
        if shared:
            added = {expander.columns([shared_part(p)])[0]: expander.columns([p]) for p in shared}
            result = with_shared_added(result, added)
        result = with_expander(result, reported, some(rows))
    if any(piece.is_random for piece in expander.pieces):
        result = with_note(result, _NOT_INTEGRATED)
    return as_unpenalised(result, reported.pieces) if large else result


def expanded(
    problem: Problem,
    builder: Builder,
    expander: Expander,
    chosen: list[list[Piece]],
    starts: Mapping[Prior, float],
    inputs: Sequence[list[Piece]] = (),
    large: bool = False,
) -> Problem:
    """Return the problem in an expander's columns, with a group of them for each ridge."""
    columns, groups = list[Array](), list[list[Group]]()
    large = large or is_large(expander.pieces)
    for index, pieces in enumerate(chosen):
        alpha = problem.method.smoothing(problem.smoothings[index], index)
        given = {FREE: 0.0, FACTORS: alpha if alpha == "auto" else alpha * LEVEL_SMOOTHING}
        shared: dict[Prior, list[Piece]] = {PLAIN: []}
        for piece in sorted(pieces, key=expander.place):
            prior = FACTORS if large and is_plain_factor(piece) else piece.prior
            shared.setdefault(prior, []).append(piece)
        plain = expander.columns(shared.pop(PLAIN))
        own = [
            Group(
                expander.columns(members),
                given.get(prior, "auto"),
                # As in lme4, errors take the variance of some levels as known.
                prior != FACTORS and any(piece.random_unit is None for piece in members),
                starts.get(prior),
                prior.role,
            )
            for prior, members in shared.items()
        ]
        columns, groups, starts = [*columns, plain], [*groups, own], {}
    names, rows = list(expander.names), expander.expanded(problem.data.rows, large)
    return replace(
        problem,
        data=replace(problem.data, rows=rows, names=expander.names),
        columns=columns,
        offsets=tuple(
            replace(offset, column=names.index(builder.names[offset.column]))
            for offset in problem.offsets
        ),
        groups=groups,
        slopes=problem.monotone.slopes(expander, chosen),
        factors=[expander.columns([p]) for p in chosen[0] if p.is_plain and len(p.names) > 1],
        contrasts=[
            part for piece, part in zip(expander.pieces, expander.parts) if is_contrast(piece)
        ],
        inputs=[expander.columns([p for p in own if p.prior == INPUT]) for own in inputs],
    )


def with_expander(fit: Fit, expander: Expander, rows: Rows) -> Fit:
    """Attach the expander to a fit of the expanded rows, with what the fit says of each term."""
    linear = fit.start or fit
    assert isinstance(linear.model, Posterior)
    model = describe_terms(linear.model, expander, rows, *_coefficients(linear))
    return replace(fit, model=replace(fit.model, expander=model.expander) if fit.start else model)


def _coefficients(fit: Fit) -> tuple[Array, Array]:
    """Return each raw coefficient's effective df and prior deviation."""
    assert isinstance(fit.model, Posterior)
    status = fit.model.status
    return fit.coefficients or ((status != "aliased") * 1.0, np.zeros(len(status)))
