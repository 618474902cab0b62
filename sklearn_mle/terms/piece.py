"""The unit that terms are made of: some basis functions, with the prior of their coefficients."""

from collections.abc import Hashable
from dataclasses import dataclass

from .._typing import Array, Values
from ..linalg.elimination import FEWEST_LEVELS
from .functions import Functions, Product, width
from .priors import PLAIN, Prior


@dataclass(frozen=True)
class Piece:
    """Some adjacent columns of the expanded matrix. A term is the pieces with its label."""

    label: str
    functions: Functions
    #: The name of each column.
    names: tuple[str, ...]
    prior: Prior = PLAIN
    #: For a plain category: the share of each level, which is the row of one that was not seen.
    shares: Array | None = None
    #: For random effects: what a coefficient is multiplied by to have the user's units.
    random_unit: float | None = None

    @classmethod
    def numbered(cls, label: str, functions: Functions, prior: Prior, part: str = "") -> "Piece":
        """Return a piece whose columns have no meaning of their own, and so are only numbered."""
        names = tuple(f"{label}{part}.{index}" for index in range(1, width(functions) + 1))
        return cls(label, functions, names, prior)

    @property
    def is_plain(self) -> bool:
        return self.prior == PLAIN

    @property
    def is_random(self) -> bool:
        """Whether it is a `Random` term that the user wrote."""
        return self.prior.role == "random"

    @property
    def is_process(self) -> bool:
        """Whether it is a path through time."""
        return self.prior.role == "process"

    @property
    def key(self) -> Hashable:
        """Pieces with equal keys are the same columns."""
        return self.label, self.names

    @property
    def is_factor(self) -> bool:
        """Whether it has enough levels to be eliminated, in a large model."""
        return self.functions.shape[0] > FEWEST_LEVELS

    def multipliers(self, X: Array) -> Values:
        """Return what each row multiplies its level's effect by: for a random slope, its column."""
        if self.random_unit is not None and isinstance(self.functions, Product):
            return self.functions.right.at(X).values[:, 0]
        return 1.0
