"""The likelihood with the effects integrated out, as a function of everything else.

Its arguments are the coefficients, and then the free entries of each prior's Cholesky factor
(Bates et al., 2015). The integral is Laplace's, with the observed curvature, or else quadrature.
Either way, the gradient is the posterior mean of the complete data's score (Fisher's identity),
plus what the approximation gains as the modes and their curvature move, and so it is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array, Values
from ..linalg.blocks import block_diagonal, consecutive
from ..linalg.curvature import inverse_root
from .curvature import Weights
from .modes import Modes, System, find_modes
from .quadrature import Expectations, Quadrature
from .records import Records
from .variances import Logs

#: The modes are found within this squared distance, in standard errors, for each effect.
_TOLERANCE = 1e-12


@dataclass(frozen=True)
class MarginalLikelihood:
    """What the outer solver minimises."""

    records: Records
    #: For each grouping, about the standard errors of one level's effects. For a process, a guess.
    resolutions: Sequence[Any]
    #: The prior precision of each coefficient.
    precision: Array
    #: Which of the location's coefficients are integrated out too, as in REML.
    integrated: Array
    #: Whether those are found together with the effects, and not by their own marginal likelihood.
    joint: bool
    #: The quadrature's nodes for each effect. One is Laplace's method.
    nodes: int = 1
    logs: Logs = field(default_factory=Logs)

    @cached_property
    def parts(self) -> list[slice]:
        """Where the coefficients lie among the arguments, and then each grouping's entries."""
        counts = [grouping.n_entries for grouping in self.records.effects.groupings]
        return consecutive([len(self.precision), *counts])

    def evaluate(self, arguments: Array, effects: Array) -> "Evaluation | None":
        """Search for the modes from some effects. Return None if the likelihood is not finite."""
        each = zip(self.records.effects.groupings, self.parts[1:], self.resolutions)
        priors = [grouping.prior(arguments[part], units) for grouping, part, units in each]
        tolerance = _TOLERANCE * len(effects)
        start = arguments[self.parts[0]], effects
        found = find_modes(self.records, priors, self.precision, start, self.joint, tolerance)
        if found is None:
            return None
        point = Evaluation(self, arguments, priors, *found)
        return point if np.isfinite(point.value + point.gradient.sum()) else None


class Evaluation:
    """Minus the log marginal likelihood at one point, with the coefficients' priors."""

    def __init__(
        self,
        objective: MarginalLikelihood,
        arguments: Array,
        priors: list[Any],
        modes: Modes,
        system: System,
    ) -> None:
        self.objective, self.priors, self.modes, self.system = objective, priors, modes, system
        self.records = records = objective.records
        self.arguments = np.append(modes.coefficients, arguments[objective.parts[0].stop :])
        self.value = modes.value + system.effects.half_log_determinant
        self.value += sum(prior.cost for prior in priors) + objective.logs.cost(self.arguments)
        self._integrate_coefficients()
        self.quadrature = None
        if objective.nodes > 1:
            roots = system.effects.roots
            self.quadrature = rule = Quadrature(records, priors[0], modes, roots, objective.nodes)
            self.value -= rule.gain
            scores, moments, _ = self._with_moving_nodes(rule.expectations())
            #: The posterior mean of the effects, or their mode if that is joint.
            self.means = rule.means.ravel()
        else:
            scores, moments, skewness = self._with_moving_nodes(self._at_modes())
            self.means = modes.effects + (0 if objective.joint else skewness)
        self._moments = moments
        of_coefficients = objective.precision * modes.coefficients - records.gradient(scores)
        self.gradient = np.append(of_coefficients, self._gradient_of_priors())
        #: The part of the gradient that `value` leaves out.
        self.adjustment = np.zeros(len(arguments))
        if objective.joint:
            self.value += self.log_volume
            self.gradient[records.parts[0]] = 0
        elif objective.integrated.any():
            self._adjust()
        self.gradient += objective.logs.gradient(self.arguments)

    @property
    def _shortfalls(self) -> list[Array]:
        return [prior.shortfall(own) for prior, own in zip(self.priors, self._moments)]

    def _gradient_of_priors(self) -> Array:
        return np.concatenate([p.gradient(own) for p, own in zip(self.priors, self._shortfalls)])

    def _integrate_coefficients(self) -> None:
        """Find the columns of a root of the covariance that the integrated coefficients add."""
        chosen, system = self.objective.integrated, self.system
        root = system.root if chosen.all() else inverse_root(system.complement[chosen][:, chosen])
        #: Half the log determinant of their curvature.
        self.log_volume = -float(np.log(np.abs(root.diagonal())).sum())
        self._root = np.eye(len(chosen))[:, chosen] @ root
        self._carried = -system.regression @ self._root

    @cached_property
    def _added_moments(self) -> list[Array]:
        """What the integrated coefficients add to each grouping's second moments."""
        each = zip(self.priors, self.records.effects.split(self._carried))
        return [prior.moments(own, own) for prior, own in each]

    def _added_covariances(self) -> Weights:
        """Return what they add to each row's covariance of its parameters."""
        if self.records.has_constant_noise:  # which needs only the sum of the rows' leverages
            of_priors = sum(p.squares(own) for p, own in zip(self.priors, self._added_moments))
            of_priors += np.sum(self.objective.precision[: len(self._root)] @ self._root**2)
            return {(0, 0): (self._root.shape[1] - of_priors) / self.modes.rows.weights[0, 0].sum()}
        moves = {index: Z @ self._carried for index, Z in self.records.effects.designs.items()}
        moves[0] = moves.get(0, 0.0) + self.records.designs[0] @ self._root
        return {(i, j): np.einsum("ij,ij->i", moves[i], moves[j]) for i in moves for j in moves}

    def _tilt(self, covariances: Weights, parameter: int) -> Values:
        """Return what the log determinant adds to each row's score for one parameter."""
        if not parameter and self.records.is_normal:
            return np.zeros(len(self.records.y))
        slopes = self.records.weight_slopes(self.modes.eta, self.modes.rows.weights, parameter)
        return sum(values * slopes[key] for key, values in covariances.items()) / -2

    def _at_modes(self) -> Expectations:
        """Return those of Laplace's method."""
        curvature, effects = self.system.effects, self.records.effects.split(self.modes.effects)
        covariances = curvature.row_covariances()
        each = zip(self.priors, curvature.level_sums(), effects)
        moments = [total + prior.moments(own, own) for prior, total, own in each]
        if self.objective.joint:
            added = self._added_covariances()
            covariances = {key: value + covariances.get(key, 0.0) for key, value in added.items()}
            moments = list(map(np.add, moments, self._added_moments))
        return Expectations(self.modes.rows.scores, moments, covariances)

    def _with_moving_nodes(self, held: Expectations) -> tuple[list[Array], list[Array], Values]:
        """Return the scores and the moments that give the exact gradient, by the adjoint method.

        The last result is the adjoint. Under Laplace's method it is the mean less the mode.
        """
        records, modes, joint = self.records, self.modes, self.objective.joint
        tilts = [self._tilt(held.covariances, index) for index in range(len(modes.eta))]
        scores = list(map(np.add, held.scores, tilts))
        if records.is_normal:
            return scores, held.moments, 0.0
        first, force = records.designs[0], records.effects.gather(tilts) + held.force
        shift, move = self.system.solve(force, tilts[0] @ first if joint else None)
        moves = records.moved([first @ move if joint else 0.0, *[0.0] * len(tilts)], shift)
        for i, j in modes.rows.weights:
            scores[i] = scores[i] - modes.rows.weights[i, j] * moves[j]
        parts = zip(self.priors, held.moments, *map(records.effects.split, (modes.effects, shift)))
        return (
            scores,
            [total + p.moments(b, d) + p.moments(d, b) for p, total, b, d in parts],
            shift,
        )

    def _adjust(self) -> None:
        """Add the gradient of `log_volume` in the variances and the scale and shape parameters.

        This is Cox and Reid's (1987) adjustment, so the location is held.
        """
        records, later = self.records, range(1, len(self.modes.eta))
        covariances = self._added_covariances() if later else {}
        tilts = [np.zeros(len(records.y)), *(self._tilt(covariances, index) for index in later)]
        self._moments = list(map(np.add, self._moments, self._added_moments))
        of_priors = self._gradient_of_priors() - self.gradient[records.parts[-1].stop :]
        self.adjustment = np.append(-records.gradient(tilts), of_priors)
        self.gradient = self.gradient + self.adjustment

    @cached_property
    def _profile(self) -> tuple[Array, Array, Array]:
        """The joint density's curvature, and what the modes take from it.

        Last is their `regression` on all but the location's coefficients.
        """
        records, weights = self.records, self.modes.rows.weights
        size = len(self.objective.precision)
        first, system = records.parts[0].stop, self.system
        later = [records.border(weights, index) for index in range(1, len(records.parts))]
        border = np.hstack([*later, np.zeros((records.effects.size, len(self.arguments) - size))])
        blocks = [records.gram(weights, system.gram) + np.diag(self.objective.precision)]
        effects, parts = records.effects.split(self.modes.effects), self.objective.parts[1:]
        for prior, own, rows, part in zip(self.priors, effects, records.effects.parts, parts):
            border[rows, part.start - first : part.stop - first], block = prior.profile(own)
            blocks.append(block)
        regression, between = system.effects.solve(border), border.T @ system.regression
        taken = np.block([[system.taken, between.T], [between, border.T @ regression]])
        return block_diagonal(blocks), taken, regression

    @property
    def regression(self) -> Array:
        """How far the effects' modes fall for a unit of each argument."""
        return np.hstack([self.system.regression, self._profile[2]])

    def modes_after(self, step: Array) -> Array:
        """Return about where a step in the arguments takes the effects' modes."""
        first, later = np.split(step, [self.records.parts[0].stop])
        return self.modes.effects - self.system.regression @ first - self._profile[2] @ later

    @cached_property
    def curvature(self) -> Array:
        """About the second derivatives: the average information (Gilmour et al., 1995).

        In a variance, the log determinant takes back about half of the joint density's curvature.
        """
        (direct, taken, _), records = self._profile, self.records
        result, is_variance = direct - taken, np.ones(len(direct), bool)
        for index, part in enumerate(records.parts):
            is_variance[part] = index and index not in records.effects.designs
            if is_variance[part.start]:  # whose own rows' information stays whole
                result[part, part] += direct[part, part]
        means, variances = np.flatnonzero(~is_variance), np.flatnonzero(is_variance)
        carried = result[variances][:, means] @ inverse_root(result[means][:, means])
        own = np.ix_(variances, variances)
        result[own] = (result[own] + carried @ carried.T) / 2
        for prior, shortfall, part in zip(self.priors, self._shortfalls, self.objective.parts[1:]):
            result[part, part] += prior.bending(shortfall)
        return result + np.diag(self.objective.logs.curvature(self.arguments, self.gradient))
