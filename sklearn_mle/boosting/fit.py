"""Add learners to a fitted readable model."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from .._typing import Array
from ..comparison.fitting import fit_copy
from ..comparison.folds import look_forward
from ..data.rows import Block
from ..data.sample import Sample
from ..exceptions import DataWarning
from ..fitting.outcome import Outcome
from ..networks.fit import FEWEST_ROWS
from ..posterior.model import Model
from .held_out import HeldOut, can_leave_out, distinct_ranks, make_splits
from .inputs import TreeInputs
from .learners import CrossFit, CrossFitter
from .model import Boosted
from .stacking import stack, warn_if_seen

#: The names of the built-in learners.
BUILT_IN = ("boosting", "forest")
_ALONE = "The held-out rows do not support more than the readable model, so that model is used."
_TOO_FEW = (
    f"Under {FEWEST_ROWS} distinct rows cannot weigh a learner, so yours are left out, and the "
    "readable model is used alone."
)


@dataclass(frozen=True)
class Boosting:
    """A fitted readable model, its training rows, and what is to be added to it."""

    estimator: Any
    model: Model
    #: The rows as the user gave them, and those of positive weight as the model read them.
    sample: Sample
    block: Block
    inputs: TreeInputs
    #: A user's regressors by their names, or None for the built-in learners.
    learners: Mapping[str, Any] | None
    cv: Any
    random_state: Any
    n_jobs: int | None

    def _refit(self, sample: Sample, train: Array) -> Array:
        with warnings.catch_warnings():  # the fit of all the rows has said what there is to say
            warnings.simplefilter("ignore")
            return fit_copy(self.estimator, sample.take(train)).predict(sample.X)

    def _cross_fits(self, fitter: CrossFitter) -> Iterator[CrossFit]:
        held_out = fitter.held_out
        if self.learners is None and self.inputs.columns.size:
            yield from fitter.built_in()
        for name, regressor in (self.learners or {}).items():
            learner, unseen = fitter.of_user(name, regressor)
            if isinstance(regressor, FrozenEstimator):
                move = learner.as_step(unseen, self.model.response, held_out.given(held_out.unseen))
                warn_if_seen(held_out, name, move)
            yield learner, unseen

    @np.errstate(all="ignore")
    def fit(self, progress: Callable[[], bool]) -> Boosted:
        """Return the whole model. ``progress`` is called before each learner, and may stop them."""
        model, block, random = self.model, self.block, check_random_state(self.random_state)
        result = Boosted(
            response=model.response,
            training=model.training,
            log_likelihood=np.nan,
            notes=(_ALONE,),
            ceiling=model.ceiling,
            monotone=model.monotone,
            readable=model,
            inputs=self.inputs,
            learners=[],
        )
        splits = make_splits(self.cv, self.sample, ranks := distinct_ranks(block), random)
        is_few = ranks.max() < FEWEST_ROWS - 1
        if is_few and self.learners:
            warnings.warn(_TOO_FEW, DataWarning, stacklevel=2)
        if is_few or model.outcome == Outcome.COLLAPSE.value or progress():
            return result
        sample = self.sample.take(np.flatnonzero(self.sample.weights > 0))
        # A step would keep the choices that all the rows made, and what a row's neighbours showed.
        if isinstance(self.cv, Integral) and sample.groups is None and can_leave_out(model):
            held_out = HeldOut.by_steps(model, block, splits)
        else:
            held_out = HeldOut.by_refits(model, block, splits, partial(self._refit, sample))
        fitter = CrossFitter(held_out, result.inputs, sample, random.randint(2**30), self.n_jobs)
        fits = []
        for fit in self._cross_fits(fitter):
            fits.append(fit)
            if progress():
                break
        given = list((self.learners or {}).values())
        are_frozen = bool(given) and all(isinstance(each, FrozenEstimator) for each in given)
        forecasts, interpolates = are_frozen or look_forward(splits), held_out.moments is not None
        return stack(replace(result, forecasts=forecasts, interpolates=interpolates), fitter, fits)
