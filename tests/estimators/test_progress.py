"""A fit that is made of many reports equal steps, so that a progress bar can move."""

import numpy as np
import pytest
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning

from sklearn_mle import BoostedMLERegressor, DistributionalMLERegressor, MLEClassifier
from sklearn_mle.meter import RUNNING, STEPS, metered, stage
from sklearn_mle.selection.guide import Guide

generator = np.random.default_rng(0)
X = generator.normal(size=(400, 3))
y = generator.normal(np.sin(2 * X[:, 0]), np.exp(X[:, 1] / 3))


class Steps(FitCallback):
    def __init__(self, last=np.inf):
        self.count, self.last = 0, last

    def setup(self, estimator, context):
        self.total = context.max_subtasks

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        self.count += context.task_name == "step"
        return self.count >= self.last


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DistributionalMLERegressor("auto", terms="auto"), y),
        (DistributionalMLERegressor(terms="auto"), y),
        (BoostedMLERegressor(), y),
        (MLEClassifier(terms="auto"), y > 0),
    ],
)
def test_a_bar_knows_its_length_and_moves_between_the_guides(model, target, monkeypatch):
    steps, seen, fit = Steps(), [], Guide.of

    def watched(*arguments):
        guide = fit(*arguments)
        seen.append(steps.count)
        return guide

    monkeypatch.setattr(Guide, "of", watched)
    model.set_callbacks(steps).fit(X, target)
    assert steps.total == steps.count == STEPS and RUNNING.get() is None
    assert seen[-1] < 0.7 * STEPS and (len(seen) == 1 or seen[0] < seen[-1])


def test_a_callback_can_stop_an_automatic_fit():
    with pytest.warns(ConvergenceWarning, match="callback"):
        model = DistributionalMLERegressor("auto", terms="auto").set_callbacks(Steps(5)).fit(X, y)
    assert not model.converged_


def test_a_stage_is_a_share_of_what_is_left():
    taken = []
    with metered(lambda: bool(taken.append(1))), stage(0.5):
        with stage(0.5):
            pass
        assert len(taken) == 25
    assert len(taken) == STEPS
