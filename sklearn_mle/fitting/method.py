"""What an estimator's ``method`` stands for: a criterion, and the guards against a wrong model."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any


class Guard(Enum):
    """A check of the model against the data. The values are what ``adjustments_`` reports."""

    #: The long tails of the noise's columns are winsorised; see `winsorising`.
    CLIPPING = "clipped_columns"
    #: Soft bounds hold a row's scale, noise or shape; see `Coordinates.ceilings`.
    CEILING = "ceiling"
    #: A wrong mean is moved towards the fit with constant noise; see `protected_mean`.
    BLEND = "blended_mean"
    #: Automatic terms weigh the rows by only a root of their precision; see `tempered_mean`.
    TEMPERING = "tempered_weights"
    #: Errors and intervals widen for counts that vary too much; see `overdispersion`.
    OVERDISPERSION = "overdispersion"
    #: Predictions take the shape of the left-out ranks; see `recalibration`.
    RECALIBRATION = "recalibrated"
    #: A family whose intervals miss the training rows is warned of; see `misfit`.
    MISFIT = "misfit_warning"


@dataclass(frozen=True)
class Method:
    """The criterion that a fit maximises, and the guards that may then change it."""

    name: str
    #: Whether the location's free coefficients are integrated out, as in REML.
    #: Those whose penalty is chosen always are.
    restricted: bool
    #: Whether there are priors that the user did not ask for: on the slopes of the scale and shape
    #: parameters, on the shapes' intercepts, and on a noise that could vanish.
    default_priors: bool = False
    guards: frozenset[Guard] = frozenset()

    def smoothing(self, given: Any, parameter: int) -> Any:
        """Return the penalty (alpha) of the ridge on a parameter's plain columns.

        "auto" is the default for the scale and shape parameters. There it means no penalty, unless
        the method has default priors.
        """
        return 0.0 if given == "auto" and parameter and not self.default_priors else given


MARGINAL = Method("marginal", restricted=True, default_priors=True, guards=frozenset(Guard))
REML = Method("reml", restricted=True)
ML = Method("ml", restricted=False)
METHODS = {method.name: method for method in (MARGINAL, REML, ML)}


#: The guards that act on the coefficients, and so on any model that goes on from them.
LASTING = (Guard.CLIPPING, Guard.CEILING, Guard.BLEND)


def adjustments(acted: Mapping[Guard, object]) -> tuple[str, ...]:
    """Return the names of the guards whose entries are true, always in the same order."""
    return tuple(guard.value for guard in Guard if acted.get(guard))
