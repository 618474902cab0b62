"""The one adapter to scikit-learn's experimental callbacks."""

from collections.abc import Callable
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

from ..fitting.stopping import never_stop

#: Fits, calling its argument after each iteration to ask whether to stop; returns the attributes.
Work = Callable[[Callable[[], bool]], dict[str, Any]]


class ProgressMixin(CallbackSupportMixin):
    """Gives an estimator ``set_callbacks``."""

    def _with_progress(self, work: Work, X: Any, y: Any, weight: Any) -> dict[str, Any]:
        if not any("callback" in name for name in vars(self)):
            return work(never_stop)  # telling nobody would be a tenth of a small fit
        metadata = {} if weight is None else {"sample_weight": weight}
        return self._report(work, {"estimator": self, "X": X, "y": y, "metadata": metadata})

    @with_callbacks
    def _report(self, work: Work, details: dict[str, Any]) -> dict[str, Any]:
        root = self._init_callback_context(max_subtasks=None)
        root.call_on_fit_task_begin(**details)

        def progress() -> bool:
            iteration = root.subcontext(task_name="iteration")
            return iteration.call_on_fit_task_begin(**details).call_on_fit_task_end(**details)

        attributes = work(progress)
        root.call_on_fit_task_end(**details, reconstruction_attributes=attributes)
        return attributes
