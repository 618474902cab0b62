"""Test whether counts vary more than their family allows, and measure by how much.

The coefficients stay as they are, since a Poisson or binomial fit of the mean is consistent anyway
(Gourieroux, Monfort and Trognon, 1984). Their covariance and the predictive distribution widen.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from .._typing import Array, Values
from ..data.response import Response
from ..data.rows import Block
from ..data.training import Training
from ..families import differences
from ..families.links import LINKS
from ..fitting.likelihood import Likelihood, Point
from ..fitting.newton import Penalty, newton
from ..posterior.overdispersion import Overdispersion
from ..stopping import Stopping

#: Each of the two score tests is one-sided, at this level.
_CRITICAL = -special.ndtri(0.02)
#: The dispersion's own fit need only come within this squared distance, in standard errors.
_TOLERANCE, _MOST_STEPS = 0.1, 30
#: Outliers can make a moment estimate of the dispersion far too large to start from. From 1
#: up, a beta-binomial's likelihood is flat.
_LARGEST_START = 0.5
#: The difference step in the log dispersion, and a size that keeps the log of an empty row finite.
_STEP, _LEAST_SIZE = 0.01, 1e-100
#: The least deviation of the log sizes, which holds the power while all rows are of one size.
_LEAST_SPREAD = 0.1
#: A row's information on the log of the variance: without overdispersion, and the least that is
#: believed, since a few rows can be concave.
_NULL_INFORMATION, _LEAST_INFORMATION = 0.5, 1e-3
#: The limits of the log multiplier, and of the power.
_BOUNDS = np.array([[-np.inf, 0], [np.inf, 1]])


class _Rows(NamedTuple):
    """A block of counts under the fitted model."""

    linearised: Any
    #: On the family's own links.
    eta: Any
    #: A row is the average of ``trials`` counts, and stands for ``repeats`` such rows.
    trials: Values
    repeats: Array
    #: As in `Overdispersion`.
    size: Array
    #: The number of those rows that are expected to be counts, and not extra zeros.
    counted: Array


@dataclass(frozen=True)
class Counts:
    """A fitted model of counts, and what its weights mean."""

    likelihood: Likelihood
    raw: Array
    weights_are_trials: bool

    @property
    def have_wider_family(self) -> bool:
        """Whether they have an overdispersed form, and so a likelihood for the dispersion."""
        family = self.likelihood.family
        any_eta = [0.0] * len(family.links)
        return family.has_trials or family.plain.overdispersed(any_eta, 1.0)[0] is not family.plain

    def of(self, block: Block) -> _Rows:
        linearised = self.likelihood.predictor.at(block.X, self.raw)
        family, eta = self.likelihood.family.underlying(block.y, linearised.eta)
        trials: Values = 1.0
        repeats = block.weighted(1.0)
        if self.weights_are_trials:
            trials, repeats = repeats, np.ones(len(repeats))
        size = family.count_size(eta, trials) + np.zeros(len(repeats))
        repeats = repeats * (size > 0)
        return _Rows(linearised, eta, trials, repeats, size, repeats * family.counted_share(eta))

    def excess(self, block: Block, rows: _Rows) -> tuple[Array, Values]:
        """Return each row's squared Pearson residual less 1, and its information.

        This is the score for a random mean (Dean, 1992), in which a rare event adds no noise.
        """
        family, eta = self.likelihood.family, rows.linearised.eta
        _, (score, *_), curvature = family.derivatives(block.y, eta)
        link, information = LINKS[family.links[0]], family.first_information(block.y, eta)
        slope, second = link.slopes(eta[0], link.invert(eta[0]))
        excess = (score * (rows.trials * score - second / slope) - curvature[0, 0]) / information
        return np.where(np.isfinite(excess), excess, 0), information


def counts_of(
    likelihood: Likelihood, response: Response, training: Training, coefficients: Array
) -> Counts | None:
    """Return the fitted counts, unless they are single trials, which cannot be overdispersed."""
    family, trials = likelihood.family, training.rates and response.complete
    any_eta = [0.0] * len(family.links)
    if not family.has_trials and family.plain.count_size(any_eta, 1.0 + trials) <= 0:
        return None
    return Counts(likelihood, likelihood.to_raw(coefficients), trials)


def widen(
    counts: Counts,
    response: Response,
    found: Overdispersion,
    sums: Array,
    root: Array,
    sparse_root: Any,
) -> tuple[Overdispersion, Array, Any]:
    """Refine a `moment_estimate`, and return it with the covariance roots that allow for it."""
    likelihood = counts.likelihood
    if counts.have_wider_family:
        found = _maximise(counts, response, found, sums)

    def of_block(block: Block) -> tuple[Any, ...]:
        rows = counts.of(block)
        (excess, information), factor = counts.excess(block, rows), found.factor(rows.size)
        weights = [block.weighted(information) * share for share in (factor, 1.0)]
        meats = (rows.linearised.curvature({(0, 0): weight}, None) for weight in weights)
        return rows.counted @ ((1 + excess) / factor), *meats

    # Intervals follow the likelihood, but errors need the variance, which a long tail raises.
    pearson, widened, plain = likelihood.rows.sum(of_block)
    extra = likelihood.to_raw.curvature(widened * (pearson / found.df) - plain)
    values, vectors = np.linalg.eigh(root.T @ extra @ root)
    effects = values = 1 + np.maximum(values, 0)
    if sparse_root is not None:  # each level has rows of its own, and so a factor of its own
        levels = 1 + np.maximum(sparse_root.multiply(extra @ sparse_root).sum(axis=0), 0)
        found, effects = replace(found, level_effects=levels), np.append(values, levels)
        sparse_root = sparse_root @ sparse.diags_array(np.sqrt(levels))
    found = replace(found, design_effect=float(effects.mean()))
    return found, root @ (vectors * np.sqrt(values)), sparse_root


def score_sums(counts: Counts, training: Training) -> Array:
    """Return the sums behind the score tests at the powers 0 and 1. Those of batches add up.

    With s = size**power, the rows hold the sums of s, of s times the `excess` and of s², and the
    variance of the second sum. Each column is a power.
    """

    def sums(block: Block) -> Array:
        rows = counts.of(block)
        powers = np.ones((2, len(rows.size)))
        powers[1] = rows.size
        weighted = powers * rows.counted
        variances = np.vecdot(weighted, weighted if training.weighting == "relative" else powers)
        products = weighted @ counts.excess(block, rows)[0], np.vecdot(weighted, powers)
        return np.array([weighted.sum(axis=1), *products, 2 * variances])

    return counts.likelihood.rows.sum(sums)


def moment_estimate(
    sums: Array, n_coefficients: float, critical: float = _CRITICAL
) -> Overdispersion | None:
    """Return the overdispersion at the better of the two powers, if it is significant."""
    totals, scores, squares, variances = sums
    if (df := totals[0] - n_coefficients) < 1:
        return None
    scores = scores + totals * n_coefficients / totals[0]  # what fitting the mean has taken away
    power = int(np.argmax(statistics := scores / np.sqrt(variances)))
    if not statistics[power] > critical:
        return None
    multiplier = float(scores[power] / squares[power])
    found = Overdispersion(multiplier, power, float(totals[0] / df), df=float(df))
    # A row's information is in proportion to its size.
    return replace(found, design_effect=float(found.factor(squares[1] / totals[1])))


@dataclass(frozen=True)
class _DispersionLikelihood:
    """The likelihood of the log multiplier and the power, with the mean held at its fit."""

    counts: Counts
    response: Response

    def evaluate(self, coefficients: Array) -> Point:
        def sums(block: Block) -> tuple[Any, ...]:
            rows = self.counts.of(block)
            plain = self.response.family.plain
            eta = [rows.eta[0] + np.log(rows.trials), *rows.eta[1:]]
            design = np.array([np.ones(len(rows.size)), np.log(np.maximum(rows.size, _LEAST_SIZE))])
            y = (block.y.T * rows.trials).T

            def log_density(log_dispersion: Any) -> Array:
                family, wider = plain.overdispersed(eta, np.exp(log_dispersion[0]))
                recorded = replace(self.response, family=family, fixed=()).recorded
                return recorded.derivatives(y, wider[: len(family.links)], 0).value

            # The dispersion is multiplier * size**(power - 1).
            at = [(coefficients - (0, 1)) @ design]
            value, (score,), curvature = differences.expand(log_density, at, lambda: [_STEP])
            weighted = design * rows.repeats
            return -rows.repeats @ value, -weighted @ score, weighted * curvature[0, 0] @ design.T

        value, gradient, curvature = self.counts.likelihood.rows.sum(sums)
        return Point(coefficients, value if np.isfinite(value) else np.inf, gradient, curvature)

    def information(self, coefficients: Array) -> Array:
        return np.diag(np.abs(self.evaluate(coefficients).curvature.diagonal()) + 1)


def _typical_sizes(sums: Array) -> Array:
    """Return the design of two rows, a deviation below and above the mean of lognormal sizes."""
    (count, total), squares = sums[0], sums[2, 1]
    variance = max(np.log(squares * count / total**2), 0) + _LEAST_SPREAD**2
    log_sizes = np.log(total / count) - variance / 2 + np.sqrt(variance) * np.array([-1, 1])
    return np.column_stack([np.ones(2), log_sizes])


def _information(point: Point, design: Array) -> float:
    """Return the curvature in the log of the variance, given that in the log multiplier."""
    slope = special.expit(design @ point.coefficients)
    bend = np.mean(slope * (1 - slope)) / slope.mean()
    return float((point.curvature[0, 0] - bend * point.gradient[0]) / np.mean(slope**2))


def _estimate_at(
    coefficients: Array, information: float, moments: Overdispersion
) -> Overdispersion:
    multiplier, power = float(np.exp(coefficients[0])), float(coefficients[1])
    each = max(information / (moments.df * moments.inflation), _LEAST_INFORMATION)
    return replace(moments, multiplier=multiplier, power=power, information=float(each))


def _start(moments: Overdispersion) -> Array:
    multiplier = min(moments.multiplier, _LARGEST_START) if moments.power else moments.multiplier
    return np.array([np.log(multiplier), moments.power])


def _maximise(
    counts: Counts, response: Response, moments: Overdispersion, sums: Array
) -> Overdispersion:
    """Refine a moment estimate by the negative binomial likelihood (Greene's NB-P, 2008)."""
    objective = _DispersionLikelihood(counts, response)
    # From a squared distance d, a last Newton step on n rows leaves about d² / n.
    stopping = Stopping(np.sqrt(_TOLERANCE * moments.df), _MOST_STEPS)
    start = objective.evaluate(_start(moments))
    best = newton(objective, Penalty(np.zeros(2)), start, stopping, _BOUNDS)
    information = _information(best.evaluated, _typical_sizes(sums))
    return _estimate_at(best.point.coefficients, information, moments)


@dataclass(frozen=True)
class _RenewedLikelihood:
    """A batch's likelihood, and the earlier rows' as a quadratic in the log of the variance.

    On that scale it is near to a quadratic, even where there is no overdispersion at all.
    """

    batch: _DispersionLikelihood
    #: The design of a small and a large row, and the log of the factor on their variances so far.
    design: Array
    centre: Array
    #: The earlier rows' information.
    weight: float

    def earlier(self, coefficients: Array) -> Point:
        """Return the earlier rows' part, with its Gauss-Newton curvature."""
        log_excess, each = self.design @ coefficients, self.weight / len(self.design)
        change = np.logaddexp(0, log_excess) - self.centre
        jacobian = self.design.T * special.expit(log_excess)
        value, gradient = each * change @ change / 2, each * jacobian @ change
        return Point(coefficients, value, gradient, each * jacobian @ jacobian.T)

    def evaluate(self, coefficients: Array) -> Point:
        own, earlier = self.batch.evaluate(coefficients), self.earlier(coefficients)
        return own._replace(
            value=own.value + earlier.value,
            gradient=own.gradient + earlier.gradient,
            curvature=own.curvature + earlier.curvature,
        )

    def information(self, coefficients: Array) -> Array:
        return self.batch.information(coefficients) + self.earlier(coefficients).curvature


class Earlier(NamedTuple):
    """A stream's rows before a batch."""

    #: Their overdispersion, significant or not.
    estimate: Overdispersion | None
    total: float
    #: What their deviance has gained, because the batch has moved the mean.
    misfit: float


def renew(
    counts: Counts,
    response: Response,
    moments: Overdispersion,
    sums: Array,
    earlier: Earlier,
) -> Overdispersion:
    """Refine a stream's moment estimate by a batch's likelihood (Luo and Song, 2020).

    One wild count would dominate the moments. They still give the design effect, as in `widen`.
    """
    old, design = earlier.estimate or Overdispersion(0.0, moments.power), _typical_sizes(sums)
    sizes, weight = np.exp(design[:, 1]), earlier.total * (old.information or _NULL_INFORMATION)
    # To the earlier rows, an error in their mean is an overdispersion at the power 1.
    centre = np.log1p(old.multiplier * sizes**old.power + earlier.misfit * sizes / sums[0, 1])
    objective = _RenewedLikelihood(_DispersionLikelihood(counts, response), design, centre, weight)
    # Near a multiplier of zero, the likelihood is flat in its log. So begin a standard error away.
    least = -np.log(max(weight, 1)) / 2 - old.power * design[:, 1].mean()
    start = np.array([max(np.log(old.multiplier), least), old.power])
    stopping = Stopping(_TOLERANCE, _MOST_STEPS)
    best = newton(objective, Penalty(np.zeros(2)), objective.evaluate(start), stopping, _BOUNDS)
    both, past = best.evaluated, objective.earlier(best.evaluated.coefficients)
    own = both._replace(
        gradient=both.gradient - past.gradient, curvature=both.curvature - past.curvature
    )
    return _estimate_at(best.point.coefficients, weight + _information(own, design), moments)
