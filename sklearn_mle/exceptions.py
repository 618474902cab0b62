"""Warnings."""

from sklearn.exceptions import ConvergenceWarning


class NoMaximumWarning(ConvergenceWarning):
    """The likelihood has no finite maximum, so the fit stopped at a limit.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", NoMaximumWarning)  # fits in here raise instead
    """


class MisfitWarning(UserWarning):
    """The fit has a maximum, but the family describes the data too badly to give intervals.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", MisfitWarning)  # if only the coefficients are wanted
    """


class DataWarning(UserWarning):
    """The rows may not mean what they seem to, as when a label is misspelt or rows are doubled.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", DataWarning)  # a service refuses such rows instead
    """
