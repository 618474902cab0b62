"""The terms that users write among an estimator's columns."""

from math import isfinite
from numbers import Real
from typing import Any


class Specification:
    """An immutable description of a term, which prints as it was written."""

    columns: tuple[Any, ...]

    def __init_subclass__(cls) -> None:
        cls.__module__ = __package__  # pickles then name the public path

    @property
    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def __repr__(self) -> str:
        options = {name: value for name, value in self._given.items() if name != "columns"}
        arguments = [*map(repr, self.columns), *(f"{k}={v!r}" for k, v in options.items())]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._given == other._given

    def __hash__(self) -> int:
        return hash(self.columns)


class Smooth(Specification):
    """A penalised curve, or a surface, whose smoothness the marginal likelihood chooses.

    It includes its linear part, and sums to zero over the training rows. Past their range it goes
    on in a straight line.

    Parameters
    ----------
    *columns : str or int
        One column of numbers or dates, or two for a surface.
    by : str or int, optional
        A column whose levels each get their own curve, level included.
    period : float, optional
        Makes a curve cyclic. It is in the column's units, or in days for a date.
    n_basis : int, optional
        The number of knots, which bounds the curve's detail. By default 16, and 6 on each side of
        a surface.
    slope : str or int, optional
        A column of numbers that multiplies the curve, which is then that column's slope: a varying
        coefficient (Hastie and Tibshirani, 1993). Such a curve is not centred. It includes a
        constant slope, unless the model has one already.

    Examples
    --------
    >>> Smooth("month", period=12)
    Smooth('month', period=12)
    """

    slope: Any = None  # for smooths that were stored before the argument existed

    def __init__(
        self,
        *columns: Any,
        by: Any = None,
        period: float | None = None,
        n_basis: int | None = None,
        slope: Any = None,
    ) -> None:
        if len(columns) not in (1, 2):
            raise ValueError(f"Smooth takes one column, or two for a surface. Got {columns}.")
        if period is not None and not (len(columns) == 1 and 0 < period < float("inf")):
            raise ValueError(f"period must be positive, and needs one column. Got {period!r}.")
        if n_basis is not None and not (n_basis == int(n_basis) and n_basis >= 3):
            raise ValueError(f"n_basis must be an integer of 3 or more, got {n_basis!r}.")
        self.columns, self.by, self.period, self.n_basis = columns, by, period, n_basis
        self.slope = slope


class Random(Specification):
    """Normal intercepts or slopes for a group's levels, with their variance estimated.

    Parameters
    ----------
    group : str or int
        A column of labels, which may be numbers.
    slope : str or int, optional
        Gives each level a slope on this column, in place of an intercept.
    correlated : bool, default=True
        A group's intercept and slopes in one parameter share a full covariance matrix. False makes
        this term independent of the others, as lme4's ``||`` does.

    Examples
    --------
    >>> [Random("subject"), Random("subject", slope="days")]
    [Random('subject'), Random('subject', slope='days')]
    """

    correlated = True

    def __init__(self, group: Any, slope: Any = None, correlated: bool = True) -> None:
        self.columns, self.slope = (group,), slope
        if not correlated:  # the default is not printed
            self.correlated = False

    @property
    def group(self) -> Any:
        """The column of labels."""
        return self.columns[0]


class Fixed(Specification):
    """In place of a parameter's columns, holds that parameter at a known value.

    The parameter is not estimated, so it has no error and counts in no degrees of freedom.

    Parameters
    ----------
    value : float
        In the parameter's own units, and not on its link. With ``precision``, it is the value at a
        precision of 1.

    Examples
    --------
    >>> {"loc": [Random("study")], "scale": Fixed(1)}  # with precision, a meta-analysis
    {'loc': [Random('study')], 'scale': Fixed(1)}
    """

    columns = ()

    def __init__(self, value: float) -> None:
        if isinstance(value, bool) or not (isinstance(value, Real) and isfinite(value)):
            raise ValueError(f"Fixed takes one finite number. Got {value!r}.")
        self.value: float = value

    def __repr__(self) -> str:
        return f"Fixed({self.value!r})"


class Interaction(Specification):
    """Unpenalised products of columns, as R's ``a:b``.

    A category's first level is left out if the product of the other columns is in the model too.

    Examples
    --------
    >>> Interaction("dose", "sex")
    Interaction('dose', 'sex')
    """

    def __init__(self, *columns: Any) -> None:
        if len(set(columns)) < 2:
            raise ValueError(f"Interaction takes two or more different columns. Got {columns}.")
        self.columns = columns
