"""The one adapter to scikit-learn's experimental callbacks."""

from collections.abc import Callable
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks


class ProgressMixin(CallbackSupportMixin):
    """Gives an estimator ``set_callbacks``."""

    def _with_progress(self, work: Callable[[Callable[[], bool]], Any]) -> Any:
        """Run ``work(progress)``; each call of ``progress`` ends an iteration, and may say stop."""
        # Reporting to nobody would be a tenth of a small fit.
        return self._report(work) if "callback" in "".join(vars(self)) else work(bool)

    @with_callbacks
    def _report(self, work: Callable[[Callable[[], bool]], Any]) -> Any:
        root = self._init_callback_context(max_subtasks=None)
        root.call_on_fit_task_begin(estimator=self)

        def progress() -> bool:
            iteration = root.subcontext(task_name="iteration")
            return iteration.call_on_fit_task_begin(estimator=self).call_on_fit_task_end(
                estimator=self
            )

        result = work(progress)
        root.call_on_fit_task_end(estimator=self)
        return result
