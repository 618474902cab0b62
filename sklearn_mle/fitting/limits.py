"""What cannot be fitted or estimated, and the way out."""

from ..data.rows import Rows
from ..linalg.design import WIDE

#: The most coefficients whose square matrices, a dozen of them, fit in about 10 GB.
MOST_COEFFICIENTS = 10_000
_GIGABYTES_PER_VALUE = 8e-9

NO_RESIDUALS = (
    "There are no residual degrees of freedom: the model has a coefficient for every row, so "
    "nothing is left to measure the noise. Use more rows, fewer columns or a penalty (alpha)."
)
TOO_FEW_ROWS = (
    "The likelihood has no maximum: with a coefficient for every row, the data cannot tell noise "
    "from signal, and the noise shrinks towards zero. Intervals then rest on the penalty alone. "
    "Use more rows, fewer columns, or a larger alpha."
)
TOO_WIDE = (
    f"Past {WIDE:,} columns of sparse or short data no columns-squared matrix is formed, so "
    "standard errors, intervals, rank, AIC and BIC are withheld. predict_parameters still works. "
    "If the columns are one-hot, pass the frame with its categories instead."
)


def check_size(rows: Rows, coefficients: int) -> None:
    """Refuse, before any pass over X, a fit whose matrices would not fit in memory."""
    size = max(coefficients, rows.n_columns)
    values = size * min(size, rows.n_rows)
    if not rows.sparse and values > MOST_COEFFICIENTS**2:
        raise ValueError(
            f"Dense X with {rows.n_rows:,} rows and {size:,} coefficients needs matrices of "
            f"{_GIGABYTES_PER_VALUE * values:.1f} GB each. The limit is "
            f"{MOST_COEFFICIENTS:,} coefficients, or as many values for fewer rows. Pass a sparse "
            "matrix, which is solved iteratively, or use fewer columns."
        )
