"""The Palmer penguins."""

from importlib.resources import files
from typing import Any

from sklearn.utils import Bunch

from .._extras import require

_DESCRIPTION = """\
The species, island, date of laying, bill, flipper, sex and body mass of 342 nesting penguins in the
Palmer Archipelago, Antarctica, from 2007 to 2009. Two birds that were not weighed are left out.

Collected by Kristen Gorman and the Palmer Station Long Term Ecological Research programme, and
published in Gorman, Williams and Fraser (2014), PLoS ONE 9(3), e90081. Released under CC0; taken
from the R package palmerpenguins, by Horst, Hill and Gorman."""


def load_penguins(*, return_X_y: bool = False) -> Any:
    """Load the body mass of 342 penguins, with a pandas frame of text, dates and NaN.

    ``DESCR`` has the data's credit.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.

    Returns
    -------
    Bunch
        With ``data`` of shape (342, 7), ``target``, ``feature_names``, ``frame`` and ``DESCR``.

    Examples
    --------
    >>> load_penguins().data.shape
    (342, 7)
    """
    with files("sklearn_mle.datasets").joinpath("penguins.csv").open() as lines:
        frame = require("pandas", "pandas").read_csv(lines, parse_dates=["egg_date"])
    X, y = frame.drop(columns="body_mass_g"), frame["body_mass_g"]
    if return_X_y:
        return X, y
    return Bunch(data=X, target=y, feature_names=list(X), frame=frame, DESCR=_DESCRIPTION)
