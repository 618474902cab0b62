"""What a model remembers of its training rows, so as to compare another row with them."""

from dataclasses import dataclass

from .._typing import Array


@dataclass(frozen=True)
class Background:
    """Averages over some rows, from which contributions are measured."""

    #: Of each column of X. If the model has an expander, they are instead of what each column adds
    #: to each parameter, with a row for each parameter.
    means: Array
    deviations: Array
    #: For a piece that joins columns: its position, some of those columns, and the mean of the
    #: product of their functions.
    margins: tuple[tuple[int, tuple[int, ...], Array], ...] = ()
