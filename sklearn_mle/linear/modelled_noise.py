"""What a modelled noise does to the errors of the location's coefficients.

Those are as large as the noise of the rows that they rest on. The fit takes that noise as known,
though it was estimated, and by default shrunk. One pass gives the location's covariance as a linear
function of the noise's coefficients, and three corrections follow from that.

- A step of Fisher scoring undoes the shrinkage. For groups, it gives each its own variance.
- Weights that were fitted to the same rows make the estimates vary more, and seem to vary less
  (Kackar and Harville, 1984; Kenward and Roger, 1997).
- The error of the noise gives each test its degrees of freedom. For two groups they are Welch's.
"""

from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..fitting.coordinates import Coordinates
from ..fitting.search import Found
from ..linalg.curvature import inverse_root

#: The most derivatives that are kept. A model with more has enough slopes to estimate their spread,
#: so its intervals are right on average as they are.
_MOST_DERIVATIVES = 30_000
#: If the noise of a typical row has more degrees of freedom than this, it is as good as known.
_AMPLE_DF = 200
#: Undoing the shrinkage leaves any combination of the coefficients this share of its variance.
_LEAST_SHARE = 0.1


def matters(coordinates: Coordinates, variances: Array) -> bool:
    """Return whether to allow for the noise's error, given the coefficients' unshrunk variances."""
    family, parts = coordinates.family, coordinates.parts
    if not (coordinates.problem.method.restricted and family.sensitivity):
        return False
    of_noise = variances[parts[family.noise]]
    is_small = len(of_noise) > 1 and 0 < parts[0].stop ** 2 * len(of_noise) <= _MOST_DERIVATIVES
    return is_small and family.sensitivity**2 * of_noise.sum() > 2 / _AMPLE_DF


def _sums(coordinates: Coordinates, found: Found, first: Array, noise: Array) -> tuple[Array, ...]:
    """Sum the information along the columns of ``first``, a root of the location's covariance.

    It comes as it is, with the rows weighted by the variance of their noise under that root, and
    weighted by each of the noise's columns. Last is the information on the noise.
    """
    likelihood, family = coordinates.likelihood, coordinates.family
    predictor, raw = likelihood.predictor, likelihood.to_raw(found.coefficients)
    columns = np.eye(len(first))[:, coordinates.parts[family.noise]]
    of_first, of_noise = map(likelihood.to_raw.directions, (first, columns))
    is_relative = coordinates.problem.data.training.weighting == "relative"

    def sums(block: Block) -> tuple[Any, ...]:
        rows, weight = predictor.at(block.X, raw), block.weighted(1.0)
        information = family.information(block.y, rows.eta)
        U = (rows.jacobian_times(0, of_first) * np.sqrt(weight * information[0])[:, None]).T
        Z = rows.jacobian_times(family.noise, of_noise).T
        # A weight that counts rows shares their leverage between them.
        left = np.maximum(weight - np.square(U).sum(axis=0) * (weight if is_relative else 1), 0)
        return (
            U @ U.T,
            U * np.square(noise.T @ Z).sum(axis=0) @ U.T,
            np.array([U * z @ U.T for z in Z]),
            Z * (left * information[family.noise]) @ Z.T,
        )

    return likelihood.rows.sum(sums)


def allow_for_noise(
    coordinates: Coordinates, found: Found, root: Array, weak: Array
) -> tuple[Array, Array]:
    """Return `Covariance.noise_root` and `Covariance.noise_errors`, in the coordinates.

    ``weak`` is each coefficient's prior precision, once the shrinkage is undone.
    """
    family, size = coordinates.family, coordinates.parts[0].stop
    part, later, slope = coordinates.parts[family.noise], len(root) - size, family.sensitivity or 0
    # The location moves alone along some columns, and follows the scale and shape along the rest.
    axes = np.linalg.qr(root[size:].T, "complete")[0]
    alone, following = root @ axes[:, later:], root @ axes[:, :later]
    alone[size:] = 0
    whole, squares, slopes, information = _sums(coordinates, found, alone, slope * following[part])
    # Censoring or a blend leaves less information than these rows could give.
    scale = _power(whole, -0.5, least=1)
    squares, slopes = scale @ squares @ scale, -slope * scale @ slopes @ scale

    errors = inverse_root(information + np.diag(weak[part]))
    score = (found.penalty.precision - weak)[part] * found.coefficients[part]
    variance = np.eye(len(whole)) + np.tensordot(errors @ (score @ errors), slopes, 1)
    if coordinates.problem.method.default_priors:
        changes = np.tensordot(following[part].T, slopes, 1)
        variance += 2 * (squares - (changes @ changes).sum(axis=0))
    alone = alone @ _power(variance, 0.5, least=_LEAST_SHARE)
    return np.hstack([alone, following]), np.tensordot(errors.T, slopes, 1)


def _power(matrix: Array, exponent: float, least: float) -> Array:
    """Return a power of a symmetric matrix, once its eigenvalues are raised to the ``least``."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, least) ** exponent @ vectors.T
