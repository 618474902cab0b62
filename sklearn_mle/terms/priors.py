"""What a term believes of its coefficients before it sees y."""

from dataclasses import dataclass
from typing import Literal

Role = Literal[
    "plain",
    "input",
    "identity",
    "free",
    "smooth",
    "effects",
    "levels",
    "random",
    "factors",
    "process",
]


@dataclass(frozen=True)
class Prior:
    """One parameter's pieces with equal priors share a variance, which the data choose.

    ===========  ==========================================================================
    ``role``     The coefficients
    ===========  ==========================================================================
    plain        Are like any other columns', and so are under ``alpha``
    input        Are a network's, which sees these columns
    identity     Do not exist: the columns only tell a network's rows apart
    free         Are a term's unpenalised part
    smooth       Are a curve's, in the eigenvectors of its roughness
    effects      Are automatic slopes or a few levels, whose shrinkage inference undoes
    levels       Are those of the many levels of an automatic category
    random       Are a `Random` term's, and are integrated out
    process      Are a path's through time, whose states are integrated out
    factors      Are a large plain category's, which ``alpha`` reaches as a group of its own
    ===========  ==========================================================================
    """

    role: Role
    name: str = ""
    #: For a `Random` term: whether it shares a covariance matrix with its group's others.
    correlated: bool = False

    @property
    def has_variance(self) -> bool:
        """Whether the coefficients are shrunk by a variance of their own."""
        return self.role in ("smooth", "effects", "levels", "random")

    @property
    def is_of_columns(self) -> bool:
        """Whether the columns are X's own, and belong to no term."""
        return self.role in ("plain", "input", "identity")


PLAIN, INPUT, IDENTITY, FREE = Prior("plain"), Prior("input"), Prior("identity"), Prior("free")
FACTORS, PROCESS = Prior("factors"), Prior("process")
#: Single coefficients say too little to choose a variance each, so automatic ones share this.
EFFECTS = Prior("effects")
