"""What `compare_models` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..report import Report

_SHOWN = ("model", "r2", "rmse", "log_likelihood", "crps", "coverage", "width", "fit_time")
_VERDICTS = {
    "better": "better than",
    "worse": "worse than",
    "unclear": "not clearly different from",
}


class Comparison(Report):
    """A row for each model: it prints, renders in a notebook, and has ``to_frame()``.

    Attributes
    ----------
    columns : dict of name to ndarray
        - ``model``: the name.
        - ``r2``, ``rmse``, ``log_likelihood``, ``crps``, ``coverage`` and ``width``: over all the
          held-out rows, and NaN where the score does not exist. ``fit_time``: seconds per fit.
        - ``<score>_difference``, ``<score>_lower`` and ``<score>_upper``, for the first four
          scores: the model's score minus the baseline's, and its interval.
        - ``judged_by``: the first of log_likelihood, crps and rmse that has a difference.
        - ``verdict``: "baseline", "better", "worse", "unclear" or "not comparable".
    baseline : name
    confidence : float

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn_mle import GaussianMLERegressor, compare_models, datasets
    >>> models = {"constant": DummyRegressor(), "line": GaussianMLERegressor()}
    >>> comparison = compare_models(models, *datasets.load_engel(return_X_y=True))
    >>> comparison.columns["r2"].round(1)
    array([-0. ,  0.8])
    """

    def __init__(
        self,
        rows: Mapping[Any, Mapping[str, Any]],
        notes: Mapping[Any, Sequence[str]],
        *,
        baseline: Any,
        n_splits: int,
        coverage: float,
        confidence: float,
    ) -> None:
        self.baseline, self.confidence = baseline, confidence
        columns = {"model": np.fromiter(rows, dtype=object)}
        columns |= {name: np.array([row[name] for row in rows.values()]) for name in rows[baseline]}
        header = [
            f"Means over the held-out rows of {n_splits} splits. coverage and width are of "
            f"{100 * coverage:g}% intervals."
        ]
        findings = [
            self._finding(name, row) for name, row in rows.items() if row["verdict"] in _VERDICTS
        ]
        subjects: dict[str, list[str]] = {}
        for name, own in notes.items():
            for note in own:
                subjects.setdefault(note, []).append(str(name))
        remarks = [f"{', '.join(names)}: {note}" for note, names in subjects.items()]
        super().__init__("Comparison of models", header, columns, findings + remarks)

    def _finding(self, name: Any, row: Mapping[str, Any]) -> str:
        score = row["judged_by"]
        return (
            f"{name} is {_VERDICTS[row['verdict']]} {self.baseline}: {score} "
            f"{row[f'{score}_difference']:+.3g} ({100 * self.confidence:g}% interval "
            f"{row[f'{score}_lower']:+.3g} to {row[f'{score}_upper']:+.3g})."
        )

    def _tables(self) -> list[Mapping[str, Any]]:
        shown = {name: self.columns[name] for name in (*_SHOWN, "verdict")}
        return [shown | {name: shown[name].round(3) for name in ("coverage", "fit_time")}]

    def to_frame(self) -> Any:
        """Return all the columns as a pandas data frame, indexed by model name."""
        return super().to_frame().set_index("model")
