"""The pieces of robust least squares that all the fits here share."""

import numpy as np


def gauss_newton(
    slopes: np.ndarray, errors: np.ndarray, ridge: float = 1e-9
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of a stack of small problems: the changes, the errors left, and the covariances.

    `slopes` is (problems, unknowns, errors), and both it and `errors` are weighted.
    """
    covariance = np.linalg.inv(slopes @ slopes.mT + ridge * np.eye(slopes.shape[1]))
    change = -np.matvec(covariance, np.matvec(slopes, errors))
    return change, errors + np.vecmat(change, slopes), covariance


def trust(errors: np.ndarray) -> np.ndarray:
    """The factor that makes least squares fit Cauchy errors of scale 1."""
    return 1 / np.sqrt(1 + errors * errors)


def turned(angles: np.ndarray) -> np.ndarray:
    """Angles brought within half a turn of zero."""
    return (angles + np.pi) % (2 * np.pi) - np.pi
