"""A model as a value: what an estimator's arguments ask for, and how to fit it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..additive.choice import Guided, fit_terms, guide_terms
from ..additive.detail import fit_in_detail
from ..families import Family, Normal, Ordinal
from ..families.candidates import is_fragile
from ..fitting.limits import NO_RESIDUALS
from ..fitting.method import Guard, Method, adjustments
from ..fitting.outcome import Outcome
from ..fitting.problem import Data, Fit, Problem
from ..fitting.search import MAX_ITER
from ..lasso.fit import fit_lasso
from ..linear.fit import fit_linear
from ..meter import stage
from ..networks.fit import fit_network
from ..posterior.ceiling import Ceiling
from ..posterior.coefficients import Posterior
from ..selection.family import choose_family, modelled_in
from ..selection.sample import for_family, work_shares
from ..stopping import Stopping
from ..streaming.remembering import MOST_REMEMBERED
from ..streaming.update import update
from ..terms.columns import Offset
from .monotonic import as_monotone, constraint
from .selection import Selection, select
from .settings import by_parameter

#: So many of the leading families get guides of their own. With terms, each takes longer.
_FINALISTS, _FINALISTS_WITH_TERMS = 3, 1

_NO_MEMORY = (
    "This model cannot be updated, so call fit with all the rows. An update needs a fit by this "
    f"version with more rows than coefficients and at most {MOST_REMEMBERED:,} of those, with no "
    "Smooth or Random, and with any precisions given as a column and not as weights."
)
_NO_MAXIMUM = (
    "This model cannot be updated, since its fit found no maximum. Call fit with more rows, or "
    "begin with partial_fit, which waits for them."
)
_PENALISED = "With no penalty the fit had no maximum, so alpha='auto' was used."


def read_offsets(data: Data, offset: Any, exposure: Any) -> tuple[Offset, ...]:
    """Return the location's offsets, given the columns that the user named, if any."""
    return tuple(
        Offset(int(data.columns([given], argument)[0]), argument == "exposure")
        for argument, given in (("offset", offset), ("exposure", exposure))
        if given is not None
    )


@dataclass(frozen=True)
class ModelSpecification:
    """A model for the family that the data come with. Most fields are the estimators' arguments."""

    #: What each parameter follows, by its name. By default the location follows all of X.
    features: Mapping[str, Any] | None
    method: Method
    automatic_terms: bool
    alpha: float | str
    l1_ratio: float
    scale_alpha: float | str
    hidden_layer_sizes: tuple[int, ...]
    n_networks: int
    fit_intercept: bool
    extrapolation_limit: float | None
    forgetting: float
    max_iter: int | None
    tol: float | None
    random_state: Any
    monotonic_cst: Any = None
    offset: str | int | None = None
    exposure: str | int | None = None
    #: How messages name the argument that gave a parameter's features.
    features_argument: str = "features[{!r}]"

    def allows(self, family: Family) -> bool:
        """Return whether a family can take any exposure, and the lack of an intercept."""
        if isinstance(family, Ordinal) and not self.fit_intercept:  # its thresholds are intercepts
            return False
        own_link = family.links[0] == family.plain.links[0]
        on_log_scale = family.links[0] == "log" or (family.plain.log_scale and own_link)
        return self.exposure is None or on_log_scale

    def columns(self, data: Data) -> tuple[list[Selection], tuple[Offset, ...]]:
        """Return each parameter's columns and terms, and the location's offsets."""
        family = data.response.family
        location = family.parameters[0]
        if not self.allows(family):
            raise ValueError(
                f"exposure needs a log link, but {location!r} has the {family.links[0]} link. Use "
                "offset instead."
            )
        features = {location: "all", **by_parameter(self.features, family, "features")}
        offsets = read_offsets(data, self.offset, self.exposure)
        if offsets and 0 in data.response.recorded.pinned:
            raise ValueError(
                f"Fixed holds {location!r} at one value, so it takes no offset or exposure. For a "
                "known value in each row, use an offset with no features and fit_intercept=False."
            )
        known = [*(offset.column for offset in offsets), *data.response.columns.values()]
        given = {self.features_argument.format(n): features.get(n, []) for n in family.parameters}
        return select(data, given, known), offsets

    @property
    def _solver(self) -> Callable[[Problem], Fit]:
        if hidden := self.hidden_layer_sizes:
            count, seed = self.n_networks, self.random_state
            return partial(fit_network, hidden=hidden, n_networks=count, random_state=seed)
        return fit_lasso if self.l1_ratio else fit_linear

    def _problem(self, data: Data, progress: Callable[[], bool]) -> tuple[Problem, list[Any]]:
        """Return what the solvers are given, and each parameter's terms."""
        selections, offsets = self.columns(data)
        columns, terms = map(list, zip(*selections))
        monotone = constraint(self.monotonic_cst, data, [offset.column for offset in offsets])
        columns = monotone.columns(columns)
        problem = Problem(
            data=data,
            columns=columns,
            offsets=offsets,
            fit_intercept=self.fit_intercept,
            method=self.method,
            smoothings=[self.alpha] + [self.scale_alpha] * (len(columns) - 1),
            extrapolation_limit=self.extrapolation_limit,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=progress,
            l1_ratio=self.l1_ratio,
            monotone=monotone,
            slopes=monotone.plain_slopes(columns),
        )
        return problem, terms

    def fit(self, data: Data, progress: Callable[[], bool], guided: Guided | None = None) -> Fit:
        """Fit the model. A similar family's ``guided`` fit lends its automatic terms."""
        problem, terms = self._problem(data, progress)
        automatic, networks = self.automatic_terms and not data.blank, bool(self.hidden_layer_sizes)
        _, solver_share = work_shares(data.rows)
        with stage(solver_share):
            fit = fit_in_detail(
                problem,
                terms,
                lambda terms: fit_terms(problem, terms, automatic, self._solver, networks, guided),
            )
        ceiling = Ceiling.of(data.rows, data.response, problem.offsets)
        modelled = [k for k, (own, its) in enumerate(self.columns(data)[0]) if len(own) or its]
        model = as_monotone(fit.model, problem.monotone, data, modelled)
        return replace(fit, model=replace(model, ceiling=ceiling), problem=problem)

    def fit_best_family(self, data: Data, progress: Callable[[], bool]) -> Fit:
        """Choose the family too. The keys of ``features`` are "loc" and "scale"."""

        def fit_guide(data: Data, earlier: Guided | None) -> Guided:
            family = data.response.family
            problem, terms = self._following(family, modelled_in(family))._problem(data, progress)
            return guide_terms(problem, terms, self.automatic_terms and not data.blank, earlier)

        def allows(family: Family) -> bool:
            return self.allows(family) and not (self.automatic_terms and is_fragile(family))

        finalists = _FINALISTS_WITH_TERMS if self.automatic_terms else _FINALISTS
        guides_share, _ = work_shares(data.rows)
        with stage(guides_share):
            choice = choose_family(data, fit_guide, allows, finalists, self.method.default_priors)
        family, guided = choice.best.family, choice.best.guided
        own, notes = self._following(family, choice.modelled), [choice.note]
        fit = own.fit(data := for_family(data, family), progress, guided)
        if self.method.default_priors and self.alpha == 0 and _is_undetermined(fit):
            fit = replace(own, alpha="auto").fit(data, progress, guided)
            notes.append(_PENALISED)
        model = replace(fit.model, notes=(*notes, *fit.model.notes))
        attributes = fit.attributes | {"family_ranking_": choice.ranking}
        return replace(fit, model=model, attributes=attributes)

    def _following(self, family: Family, modelled: list[int]) -> "ModelSpecification":
        """Return the model in which those parameters follow X: the noise as "scale" would."""
        given = by_parameter(self.features, Normal(), "features", "auto")
        noise = family.noise if family.has_noise else None
        features = {
            family.parameters[index]: given.get("scale" if index == noise else "loc", "all")
            for index in modelled
        }
        return replace(self, features=features)

    def update(self, model: Any, data: Data, progress: Callable[[], bool]) -> Fit:
        """Add a batch of rows to a fitted model."""
        if model.memory is None or model.response.weighted or data.response.weighted:
            raise ValueError(_NO_MEMORY if model.converged else _NO_MAXIMUM)
        total = model.training.total + data.training.total
        stopping = Stopping.of(total, self.tol, self.max_iter or MAX_ITER, progress)
        fit = update(model, data, self.forgetting, self.extrapolation_limit, stopping)
        fit = replace(fit, model=_after_update(fit.model))
        if model.ceiling is not None:
            offsets = model.predictor.terms[len(data.response.family.parameters) :]
            ceiling = model.ceiling.raised_to(Ceiling.of(data.rows, data.response, offsets))
            fit = replace(fit, model=replace(fit.model, ceiling=ceiling))
        return fit


def _is_undetermined(fit: Fit) -> bool:
    """Return whether a linear fit runs to infinity, or has a coefficient for every row."""
    model = (fit.start or fit).model
    has_none_left = isinstance(model, Posterior) and model.covariance.withheld == NO_RESIDUALS
    return has_none_left or model.outcome == Outcome.UNBOUNDED.value


def _after_update(model: Any) -> Posterior:
    """Return an updated model with the guards that act on it now, and no stale criterion."""
    acted = {
        Guard.CLIPPING: Guard.CLIPPING.value in model.adjustments,
        Guard.CEILING: Guard.CEILING.value in model.adjustments,
        Guard.BLEND: model.memory.noise is not None,
        Guard.OVERDISPERSION: model.overdispersion,
    }
    return replace(model, adjustments=adjustments(acted), marginal_log_likelihood=np.nan)
