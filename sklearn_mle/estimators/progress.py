"""The one adapter to scikit-learn's experimental callbacks."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from sklearn import get_config
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.metadata_routing import MetadataRouter

from ..meter import RUNNING, STEPS, metered
from ..stopping import never_stop

#: Fits, calling its argument after each iteration to ask whether to stop; returns the attributes.
Work = Callable[[Callable[[], bool]], dict[str, Any]]


class ProgressMixin(CallbackSupportMixin):
    """Gives an estimator ``set_callbacks``."""

    get_metadata_routing: Callable[[], Any]

    #: Whether a fit is made of many, so that it reports equal steps in place of iterations.
    _has_stages: Any = False

    def _with_progress(self, work: Work, X: Any, y: Any, weight: Any) -> dict[str, Any]:
        if not any("callback" in name for name in vars(self)):
            return work(RUNNING.get() or never_stop)  # telling nobody would slow a small fit
        return self._report(work, {"estimator": self, "X": X, "y": y}, weight)

    def _hook_metadata(self, weight: Any) -> list[dict[str, Any]]:
        """Return the metadata for the hooks that begin a task, and for those that end one."""
        metadata = {} if weight is None else {"sample_weight": weight}
        routing = self.get_metadata_routing()
        # From scikit-learn 1.10 an estimator routes to its callbacks, which refuse what they have
        # not requested.
        if get_config()["enable_metadata_routing"] and isinstance(routing, MetadataRouter):
            routed = routing.route_params(caller="fit", params=metadata)["callback"]
            return [routed["on_fit_task_begin"], routed["on_fit_task_end"]]
        return [metadata, metadata]

    @with_callbacks
    def _report(self, work: Work, details: dict[str, Any], weight: Any) -> dict[str, Any]:
        begin, end = (details | {"metadata": each} for each in self._hook_metadata(weight))
        # Despite its underscore, this is the only way in that scikit-learn offers to estimators.
        root = self._init_callback_context(max_subtasks=STEPS if self._has_stages else None)
        root.call_on_fit_task_begin(**begin)

        def progress() -> bool:
            iteration = root.subcontext(task_name="step" if self._has_stages else "iteration")
            return iteration.call_on_fit_task_begin(**begin).call_on_fit_task_end(**end)

        with metered(progress) if self._has_stages else nullcontext(progress) as report:
            attributes = work(report)
        root.call_on_fit_task_end(**end, reconstruction_attributes=attributes)
        return attributes
