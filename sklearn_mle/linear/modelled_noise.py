"""What a modelled noise does to the errors of the location's coefficients.

Those are as large as the noise of the rows that they rest on. The fit takes that noise as known,
though it was estimated, and by default shrunk. One pass gives the location's covariance as a linear
function of the noise's coefficients, and three corrections follow from that.

- A step of Fisher scoring undoes the shrinkage. For groups, it gives each its own variance.
- Weights that were fitted to the same rows make the estimates vary more, and seem to vary less
  (Kackar and Harville, 1984; Kenward and Roger, 1997).
- The error of the noise gives each test its degrees of freedom. For two groups they are Welch's.
  The noise's own curvature depends on it in the same way, which gives its intervals theirs.
"""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..fitting.coordinates import Coordinates
from ..fitting.likelihood import Likelihood
from ..fitting.search import Found
from ..fitting.unshrinking import weak_precision
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import inverse_root

#: The most derivatives that are kept. A model with more has enough slopes to estimate their spread,
#: so its intervals are right on average as they are.
_MOST_DERIVATIVES = 60_000
#: If the noise of a typical row has more degrees of freedom than this, it is as good as known.
_AMPLE_DF = 200
#: Undoing the shrinkage leaves any combination of the coefficients this share of its variance.
_LEAST_SHARE = 0.1


def matters(coordinates: Coordinates, root: Array, unshrinking: Array | None) -> bool:
    """Return whether to allow for the noise's error, given the fields of a covariance.

    They are in the coordinates, which any random effects of the location follow.
    """
    family, parts = coordinates.family, coordinates.parts
    if not (coordinates.problem.method.restricted and family.sensitivity):
        return False
    part, size = parts[family.noise], len(root) - parts[-1].stop + parts[0].stop
    count = len(root[part])
    if not (size and count > 1 and (size + count) ** 2 * count <= _MOST_DERIVATIVES):
        return False
    moves = root[part] if unshrinking is None else np.hstack([root[part], unshrinking[part, 1:]])
    return bool(family.sensitivity**2 * np.vdot(moves, moves) > 2 / _AMPLE_DF)


class _Sums(NamedTuple):
    """Sums over the rows, where U is the location's weighted design and Z is the noise's."""

    #: U'U, and the same with the rows weighted by the variance of their log noise.
    whole: Array
    by_variance: Array
    #: U'U and Z'Z, with the rows weighted by each of the noise's columns.
    by_column: Array
    noise_by_column: Array
    #: Z'Z, with each row weighted by one less twice its leverage.
    products: Array
    #: The information of all the rows on a constant noise.
    total: float


def _sums(
    likelihood: Likelihood,
    raw: Array,
    location: Array,
    noise: Array,
    errors: Array,
    is_relative: bool,
) -> _Sums:
    """Take U and Z along the columns of ``location`` and ``noise``.

    ``errors`` is a root of the covariance of the log noise's coefficients.
    """
    family, predictor = likelihood.family, likelihood.predictor
    of_location, of_noise = map(likelihood.to_raw.directions, (location, noise))

    def sums(block: Block) -> tuple[Any, ...]:
        rows, weight = predictor.at(block.X, raw), block.weighted(1.0)
        information = family.information(block.y, rows.eta)
        U = (rows.jacobian_times(0, of_location) * np.sqrt(weight * information[0])[:, None]).T
        Z, leverage = rows.jacobian_times(family.noise, of_noise).T, np.square(U).sum(axis=0)
        # A weight that counts rows shares their leverage between them.
        left = weight - leverage * (weight if is_relative else 1)
        return (
            U @ U.T,
            U * np.square(errors.T @ Z).sum(axis=0) @ U.T,
            np.array([U * z @ U.T for z in Z]),
            np.array([Z * (left * z) @ Z.T for z in Z]),
            Z * (left - leverage) @ Z.T,
            np.sum(weight * information[family.noise]),
        )

    return _Sums(*likelihood.rows.sum(sums))


def allow_for_noise(
    coordinates: Coordinates, likelihood: Likelihood, found: Found, root: Array, to_raw: Any
) -> dict[str, Array]:
    """Return the fields of a covariance that allow for the noise, given its root.

    That is in the likelihood's coefficients, among which any random effects are zero at their fit.
    ``to_raw`` converts columns of those.
    """
    family, parts = coordinates.family, coordinates.parts
    training = coordinates.problem.data.training
    part, scale_shape = parts[family.noise], slice(parts[0].stop, parts[-1].stop)
    # The location moves alone along some columns, and follows the scale and shape along the rest.
    axes = np.linalg.qr(root[scale_shape].T, "complete")[0]
    following, alone = np.split(root @ axes, [len(root[scale_shape])], axis=1)
    alone[scale_shape] = 0
    slope, noise = family.sensitivity or 0, np.eye(len(root))[:, part]
    raw = likelihood.to_raw(np.pad(found.coefficients, (0, len(root) - scale_shape.stop)))
    is_relative = training.weighting == "relative"
    sums = _sums(likelihood, raw, alone, noise, slope * following[part], is_relative)
    # Censoring or a blend leaves less information than these rows could give.
    scale = _power(sums.whole, -0.5, least=1)
    slopes = -slope * scale @ sums.by_column @ scale

    # The restricted likelihood's information is that of the squared entries of I - H.
    fitted, per_row = found.penalty.precision, sums.total / training.total
    weak = weak_precision(found.ridges, fitted)
    information = sums.products + np.einsum("aij,bij->ab", sums.by_column, sums.by_column)
    errors = inverse_root(per_row * information + np.diag(weak[part]))
    step = errors @ (((fitted - weak) * found.coefficients)[part] @ errors)
    variance = np.eye(len(scale)) + np.tensordot(step, slopes, 1)
    if coordinates.problem.method.default_priors:
        changes = np.tensordot(following[part].T, slopes, 1)
        variance += 2 * (scale @ sums.by_variance @ scale - (changes @ changes).sum(axis=0))
    alone = alone @ _power(variance, 0.5, least=_LEAST_SHARE)
    of_noise = -slope * per_row * errors.T @ sums.noise_by_column @ errors
    both = np.array([block_diagonal(list(pair)) for pair in zip(slopes, of_noise)])
    return {
        "noise_root": to_raw(np.hstack([alone, following])),
        "noise_axes": to_raw(np.hstack([alone, noise @ errors])),
        "noise_errors": np.tensordot(errors.T, both, 1).astype(np.float32),
    }


def _power(matrix: Array, exponent: float, least: float) -> Array:
    """Return a power of a symmetric matrix, once its eigenvalues are raised to the ``least``."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, least) ** exponent @ vectors.T
