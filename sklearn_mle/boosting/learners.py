"""Fit each learner on every fold, and predict the rows that the fold holds out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._typing import Array
from ..comparison.fitting import fit_copy, takes_weights
from ..data.rows import Block
from ..data.sample import Sample
from ..meter import stage
from .held_out import HeldOut, out_of_fold
from .inputs import TreeInputs
from .link import is_ratio
from .model import Learner, blaming, predictions_of
from .trees import NOISE_FOREST, RESIDUAL_FOREST, Grow, Trees, boost

#: A learner, and its predictions for each row from the fits that had not seen it.
CrossFit = tuple[Learner, Array]
#: Each learner takes about this share of the time that is left.
_LEARNER_SHARE = 0.5


def _scale(values: Array) -> tuple[float, float]:
    return float(values.mean()), float(values.std()) or 1.0


@dataclass(frozen=True)
class CrossFitter:
    """Holds what all the learners share."""

    held_out: HeldOut
    inputs: TreeInputs
    #: The rows of positive weight, as the user gave them.
    sample: Sample
    seed: int
    n_jobs: int | None

    def _over_folds(
        self, name: str, target: str, fit: Callable[[int], tuple[Any, Array]]
    ) -> CrossFit:
        splits = self.held_out.splits
        jobs = (delayed(fit)(fold) for fold in range(len(splits)))
        done = Parallel(self.n_jobs, prefer="threads", return_as="generator")(jobs)
        results = []
        with stage(_LEARNER_SHARE):
            for left in range(len(splits), 0, -1):
                with stage(1 / left):
                    results.append(next(done))
        fits, predictions = zip(*results, *done)
        unseen = out_of_fold(splits, list(predictions), len(self.sample.y))
        return Learner(name, target, list(fits)), unseen

    def _grow(
        self, grow: Grow, values: Array, weight: Array, target: str, fold: int
    ) -> tuple[Trees, Array]:
        """Fit one fold's trees, beside the readable model as it would be without that fold."""
        held_out, inputs, X = self.held_out, self.inputs, self.held_out.block.X
        (train, test), moves = held_out.splits[fold], held_out.fold_moves[fold]
        location, targets = held_out.fitted[0] + moves, values.copy()
        if target == "residual" and held_out.moments is not None:
            # Otherwise the training rows' residuals would lean against the test rows' own.
            targets[train] -= moves[train]
        elif target == "residual":
            targets[train] += (held_out.eta[0] - location)[train]
        response = inputs.less_offsets(X, held_out.eta[0] + held_out.steps)
        response = (response - response.mean()) / _scale(response)[1]
        means = inputs.level_means(X[train], response[train], weight[train])
        sees = None if target == "location" else _scale(inputs.less_offsets(X, location))
        trees = Trees(None, means, *_scale(targets[train]), sees)
        columns = trees.columns(inputs, X, location)
        standard = (targets - trees.centre) / trees.unit
        rows = Block(columns, standard, weight / weight.mean() if np.ptp(weight) else None)
        signs = np.append(inputs.constraints, np.ones(int(sees is not None), int))
        constraints = signs if inputs.signs.any() and target != "size" else None
        regressor = grow(rows.take(train), rows.take(test), constraints, self.seed + fold)
        trees = replace(trees, regressor=regressor)
        return trees, trees.predict(inputs, X[test], location[test])

    def _trees(self, name: str, grow: Grow, target: str, values: Array) -> CrossFit:
        weight = self.held_out.block.weighted(self.held_out.information)
        return self._over_folds(name, target, partial(self._grow, grow, values, weight, target))

    def built_in(self) -> Iterator[CrossFit]:
        """Yield the boosted trees and the forest."""
        steps, is_constrained = self.held_out.steps, self.inputs.signs.any()
        # Trees could not replace an offset, nor part of a location and leave a ratio monotone.
        if self.inputs.offsets or (is_constrained and is_ratio(self.held_out.model.response)):
            yield self._trees("boosting", boost, "residual", steps)
        else:
            yield self._trees("boosting", boost, "location", self.held_out.eta[0] + steps)
        yield self._trees("forest", RESIDUAL_FOREST, "residual", steps)

    def sizes(self, sizes: Array) -> CrossFit:
        """Return a forest for the sizes of the last residuals."""
        return self._trees("noise", NOISE_FOREST, "size", sizes)

    def _fit_regressor(self, name: str, regressor: Any, fold: int) -> tuple[Any, Array]:
        train, test = map(self.sample.take, self.held_out.splits[fold])
        with blaming(name):
            fitted = fit_copy(regressor, train)
        return fitted, predictions_of(name, fitted, test.X, len(test.y))

    def of_user(self, name: str, regressor: Any) -> CrossFit:
        """Cross-fit a regressor of y, unless it is frozen."""
        sample, is_frozen = self.sample, isinstance(regressor, FrozenEstimator)
        if not (is_frozen or sample.weight is None or takes_weights(regressor)):
            raise ValueError(f"sample_weight was given, but the learner {name!r} does not take it.")
        if is_frozen:
            unseen = predictions_of(name, regressor, sample.X, len(sample.y))
            return Learner(name, "y", [regressor]), unseen
        return self._over_folds(name, "y", partial(self._fit_regressor, name, regressor))
