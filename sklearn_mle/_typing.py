"""Type names shared by every layer."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A value per row, or one number that stands for every row.
Values: TypeAlias = Any
#: A dense array or a SciPy sparse matrix.
Matrix: TypeAlias = Any
#: The values of each of a family's parameters, on the link scale.
Eta: TypeAlias = Sequence[Values] | Array
#: A low and a high limit, infinite where open.
Limits: TypeAlias = tuple[float, float]
