"""The camera's own stops and turns, as the picture shows them, whatever the lens and the mount.

Forward travel moves a point at (x, y) from the picture's centre along its ray, by an amount that
depends on its distance. Turning and pitching add the same (a, b) to every point. So its flow
(u, v) obeys  u y - v x = a y - b x,  whatever its distance, which is linear in a and b.
"""

import numpy as np

from tsdetect.tracking.flow import POINTS, UNIT

# Seconds of the file at its start and end, the turn to the right, and the flow, in frame widths.
type Step = tuple[float, float, float, float]

MISFITS = 0.01, 0.005, 0.0025, 0.0013, 0.0013  # frame widths at which a corner is doubted, in turn
AT_ONCE = 2000  # steps


def stops_and_turns(flow: np.ndarray) -> list[Step]:
    """`flow` holds `flow.STEP`s."""
    parts = (flow[first : first + AT_ONCE] for first in range(0, len(flow), AT_ONCE))
    return [tuple(step) for part in parts for step in _measured(part).tolist()]


def _measured(flow: np.ndarray) -> np.ndarray:
    is_point = np.arange(POINTS) < flow["count"][:, None]
    start, end = flow["points"][..., :2] * UNIT, flow["points"][..., 2:] * UNIT
    (x, y), moves = np.moveaxis(start + end, 2, 0) / 2, end - start
    across = np.stack([y, -x], axis=1) / (np.hypot(x, y) + MISFITS[1])[:, None]
    seen = (across * moves.mT).sum(1)

    def quantile(values: np.ndarray, share: float) -> np.ndarray:
        ordered = np.sort(np.where(is_point, values, np.inf), axis=1)
        return ordered[np.arange(len(flow)), (share * flow["count"]).astype(int)]

    shift = np.column_stack([quantile(moves[..., axis], 0.5) for axis in range(2)])
    for misfit in MISFITS:  # Other traffic fits no such model.
        weighted = across / (1 + ((seen - np.vecmat(shift, across)) / misfit) ** 2)[:, None] ** 2
        inverse = np.linalg.inv(weighted @ across.mT + 1e-3 * np.eye(2))
        shift = np.matvec(inverse, np.matvec(weighted, seen) + 1e-3 * shift)
    # Traffic may cross most of a standing car's view.
    least = quantile(np.linalg.norm(moves, axis=2), 0.25)
    return np.column_stack([flow["began"], flow["ended"], -shift[:, 0], least])
