"""Choose a family, at the cost of a few fits.

The candidates come in groups. The first family of each, its guide, is fitted in full. Its linear
predictors then stand in for X while the rest of the group is screened, which takes a few
coefficients each. The leaders are fitted in full, with the guide's terms and smoothing parameters
as their start, and the best of the full fits is kept. One whose mean the data contradict must win
by a wide margin.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from ..data.rows import Rows
from ..families import Family, candidates
from ..families.candidates import Group
from ..families.tails import log_between
from ..fitting.limits import NO_RESIDUALS
from ..fitting.method import MARGINAL, Method
from ..fitting.outcome import Outcome
from ..fitting.problem import Data, Fit
from ..posterior.coefficients import Posterior
from .screening import is_exact, mean_penalty, predictors, rough_fit
from .support import Support

#: A group's leader is fitted in full unless it trails by this much deviance, and this for each row.
_TRAILING, _TRAILING_EACH = 10.0, 0.02
#: A scale or shape whose predictor has a smaller deviation than this is taken to be constant.
_LEAST_VARIATION = 0.02
#: A difference in the criterion that is clear evidence.
_CLEAR_GAP = 10.0
#: Whole numbers are rounded measurements, and not counts, if their mean error is over this.
_WIDEST_COUNT_ERROR = 30.0


class Fitter(Protocol):
    def __call__(self, data: Data, modelled: list[int], earlier: Fit | None, method: Method) -> Fit:
        """Fit the user's model, in which those of the parameters follow X."""


class Choice(NamedTuple):
    """The best fit, with what it was given, and each family's criterion less the best's."""

    fit: Fit
    data: Data
    modelled: list[int]
    ranking: dict[str, float]
    note: str
    #: Whether even the best fit needs a penalty, and the method may add one.
    needs_penalty: bool


def _is_undetermined(fit: Fit) -> bool:
    """Return whether a fit runs to infinity, or has a coefficient for every row."""
    model = fit.model
    assert isinstance(model, Posterior)
    return model.outcome == Outcome.UNBOUNDED.value or model.covariance.withheld == NO_RESIDUALS


def for_family(data: Data, family: Family) -> Data:
    """Return the same records and weights, as those of another family."""
    response, before = replace(data.response, family=family), data.training
    rows, training, response = response.weigh(data.rows, before.weighting)
    training = replace(training, ambiguous=before.ambiguous, weight_unit=before.weight_unit)
    return replace(data, rows=rows, training=training, response=response)


def criterion(log_likelihood: float, df: float, data: Data) -> float:
    """Return the AIC, corrected for few rows (Hurvich and Tsai, 1989).

    Each of the family's parameters is penalised as in the BIC, so that a simple family is kept
    until the data clearly reject it.
    """
    total, family = data.training.total, data.response.family
    if total - df - 1 <= 0:
        return np.inf
    for_coefficients = 2 * df * total / (total - df - 1)
    for_parameters = max(np.log(total) - 2, 0) * len(family.parameters)  # beyond the AIC's 2
    # A top that was read from y is one more parameter, and a wrong one rules out a new record.
    for_top = _CLEAR_GAP if family.has_trials and data.response.trials is None else 0.0
    value = -2 * log_likelihood + for_coefficients + for_parameters + for_top
    return value if np.isfinite(value) else np.inf


@dataclass
class _Entry:
    """A family, with its criterion: that of its full fit, or until then an estimate."""

    family: Family
    value: float
    #: The parameters that follow X.
    modelled: list[int]
    guide: Fit | None = None
    fit: Fit | None = None
    #: What the criterion includes for a mean that the data contradict, once that is known.
    penalty: float | None = None

    @property
    def failed(self) -> bool:
        """Whether its fit has no maximum, other than by passing through every row."""
        return self.fit is not None and not self.fit.model.converged and self.value > -np.inf

    @property
    def rank(self) -> tuple[bool, float, int]:
        """What entries are sorted by: failures come last, and the simpler family wins a tie."""
        return self.failed, self.value, len(self.family.parameters)


_rank = attrgetter("rank")


@dataclass
class _Chooser:
    """The steps of one choice, which share the guides' fits."""

    data: Data
    fitter: Fitter
    method: Method
    allows: Callable[[Family], bool]
    support: Support
    guides: dict[str, _Entry] = field(default_factory=dict)

    def _suits(self, family: Family) -> bool:
        """Return whether the user's model allows a family, and it can take any precisions."""
        return self.allows(family) and (self.data.response.precision is None or family.has_noise)

    def _modelled(self, family: Family, noise: bool = True) -> list[int]:
        """Return the parameters that should follow X."""
        modelled = [0, family.noise] if noise and family.has_noise else [0]
        if self.support.zeros and "zero_prob" in family.parameters:
            modelled.append(family.parameters.index("zero_prob"))
        return modelled

    def _fitted(self, entry: _Entry, method: Method) -> _Entry:
        data = for_family(self.data, entry.family)
        fit = self.fitter(data, entry.modelled, entry.guide, method)
        assert isinstance(fit.model, Posterior)
        value = criterion(fit.model.log_likelihood, fit.model.effective_df, data)
        if fit.model.outcome == Outcome.COLLAPSE.value and is_exact(data, fit):
            value = -np.inf
        return replace(entry, value=value, fit=fit)

    def _guide(self, family: Family) -> _Entry:
        if family.name not in self.guides:
            entry = _Entry(family, np.inf, self._modelled(family))
            self.guides[family.name] = self._fitted(entry, MARGINAL)
        return self.guides[family.name]

    def _when_rounded(self, family: Family) -> tuple[float, float]:
        """Return a guide's criterion for the probabilities of rounding to y, and its mean error."""
        guide = self._guide(family)
        assert guide.fit is not None
        rows, recorded = predictors(self.data, guide.fit), guide.fit.model.response.recorded
        y = recorded.representative(rows.y)
        _, eta = recorded.underlying(rows.y, list(rows.X.T))
        mass = log_between(lambda at, upper: family.tail(at, eta, upper, True), y - 0.5, y + 0.5)
        differences = [family.log_density(y, eta) - mass, np.abs(y - family.quantile(0.5, eta))]
        excess, error = np.average(differences, axis=1, weights=rows.weight)
        return guide.value + 2 * excess * self.data.training.total, error

    def _measurements(self) -> list[Group]:
        """Return the groups for whole numbers, if they are rounded measurements and not counts."""
        support, positive, real = self.support, candidates.POSITIVE[0], candidates.REAL[0]
        if self.data.response.trials is not None:
            return []
        if not (support.whole and 0 < support.low < support.high):
            return []
        value, error = self._when_rounded(positive)
        if error > _WIDEST_COUNT_ERROR:
            return support.measurements()
        if self._suits(real):
            value = min(value, self._when_rounded(real)[0])
        rivals = candidates.COUNTS[:1]
        if support.low == 1:  # where counts that have lost their zeros begin
            rivals += candidates.TWO_PART_COUNTS
        if any(self._suits(f) and value >= self._guide(f).value - _CLEAR_GAP for f in rivals):
            return []
        # A sharper density would be rewarded for the ties that coarse rounding makes.
        return support.measurements() if error > 1 else [(positive,), (real,)]

    def groups(self) -> list[Group]:
        """Return the groups of families that suit y and the other arguments."""
        groups = self._measurements() or self.support.groups(self.data)
        return [kept for group in groups if (kept := tuple(filter(self._suits, group)))]

    def _screen(self, family: Family, data: Data) -> float:
        """Return the criterion of a rough fit to a guide's predictors."""
        with suppress(ValueError):  # y is outside the family's support
            data = for_family(data, family)
            return criterion(*rough_fit(data, self._modelled(family)), data)
        return np.inf

    def screen(self, group: Group) -> list[_Entry]:
        """Return the group's guide, and the estimates for the rest."""
        guide, (first, *others) = self._guide(group[0]), group
        assert guide.fit is not None
        if not others or guide.value == -np.inf:
            return [guide]
        X, y, weight, _ = sample = predictors(self.data, guide.fit)
        varying = np.append(True, X[:, 1:].std(axis=0) > _LEAST_VARIATION)
        noise = not first.has_noise or bool(varying[first.noise])
        rows = Rows(X[:, varying], y, weight, np.finfo(float).eps, 1)
        data = replace(self.data, rows=rows, names=None, schema=None)
        baseline = self._screen(first, data)
        to_all_rows = max(self.data.training.total / sample.weighted(1.0).sum(), 1)
        entries = [guide]
        for family in others:
            gain = np.nan_to_num(baseline - self._screen(family, data), nan=-np.inf, neginf=-np.inf)
            value = guide.value - to_all_rows * gain
            entries.append(_Entry(family, value, self._modelled(family, noise), guide.fit))
        return entries

    def finish(self, entry: _Entry) -> _Entry:
        """Fit in full. With no shrinkage, a modelled spread must earn its coefficients."""
        if self.method == MARGINAL:  # under which the guides were fitted
            return entry if entry.fit else self._fitted(entry, self.method)
        options = [entry, replace(entry, modelled=[0])] if len(entry.modelled) > 1 else [entry]
        return min((self._fitted(each, self.method) for each in options), key=_rank)

    def best(self, finished: list[_Entry], screened: list[_Entry]) -> _Entry:
        """Return the best full fit, after penalising any leader whose mean is wrong.

        Screened families that then come first are fitted in full, and join ``finished``.
        """
        done = {entry.family.name for entry in finished}
        waiting = sorted((e for e in screened if e.family.name not in done), key=_rank)
        while (best := min(finished, key=_rank)).penalty is None and len(screened) > 1:
            assert best.fit is not None
            best.penalty = mean_penalty(self.data, best.fit, self.support)
            best.value += best.penalty
            while best.penalty and waiting and waiting[0].rank < min(map(_rank, finished)):
                finished.append(self.finish(waiting.pop(0)))
        return best


def choose_family(
    data: Data, fitter: Fitter, method: Method, allows: Callable[[Family], bool]
) -> Choice:
    """Return the best of the families that suit y, and that the other arguments allow."""
    chooser = _Chooser(data, fitter, method, allows, Support.of(data))
    if not (groups := [chooser.screen(group) for group in chooser.groups()]):
        raise ValueError(
            "No family suits both this y and the other arguments: exposure needs a y that is never "
            "negative, and precision one that is not binary."
        )
    margin = _TRAILING + _TRAILING_EACH * data.training.total
    screened = [entry for group in groups for entry in group]
    limit = min(entry.value for entry in screened) + margin
    finished = []
    for guide, *others in groups:
        leader = min([guide, *others], key=_rank)
        if leader is not guide and leader.value <= limit:
            finished.append(chooser.finish(leader))
        if method == MARGINAL or leader.value <= limit:
            finished.append(chooser.finish(guide))
    best = chooser.best(finished, screened)
    assert best.fit is not None
    entries = {entry.family.name: entry for entry in [*screened, *finished]}
    ranking, note = _ranking(best, sorted(entries.values(), key=_rank))
    needs_penalty = method.default_priors and _is_undetermined(best.fit)
    return Choice(
        best.fit, for_family(data, best.family), best.modelled, ranking, note, needs_penalty
    )


def _ranking(best: _Entry, entries: list[_Entry]) -> tuple[dict[str, float], str]:
    """Return each family's criterion less the best's, and a note that describes the choice."""
    ranking, words = {best.family.name: 0.0}, [best.family.name]
    for entry in entries:
        comparable = entry.value - best.value < np.inf and not entry.failed
        if comparable and entry.family is not best.family:
            gap = ranking[entry.family.name] = max(float(entry.value - best.value), 0.0)
            words.append(f"{entry.family.name} ({'' if entry.fit else 'about '}+{gap:,.1f})")
    note = (
        "The family was chosen from the data. By a criterion on the scale of the AIC, the ranking "
        f"is: {', '.join(words)}. Errors and tests take that choice as given."
    )
    if penalised := [f"{e.family.name} ({e.penalty:,.0f})" for e in entries if e.penalty]:
        note += (
            " The criterion includes a penalty for a predictive mean far outside the range of y, "
            f"or a total far from y's: {', '.join(penalised)}."
        )
    return ranking, note
