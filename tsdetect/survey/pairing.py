"""Which signs of one pass are which known signs.

Two positions of one sign differ by the errors of each, and by a drift that all the signs of a
stretch of road share, because two passes have two GPS errors. A pair gains

    log(1 / (2 pi v STRAYS)) - d^2 / 2v - penalties

where d is their distance and v its variance on each axis: the log odds that they are one sign.
Each sign's drift is estimated from the pairs *around* it, as a Student-t process, which leaves a
smaller v. The best one-to-one pairing then gives the next estimate.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching
lazy from scipy.spatial import KDTree

from tsdetect.geo.route import METRES_PER_DEGREE
from tsdetect.survey.rows import SIGMAS
from tsdetect.tracking.signs import Sign

DRIFT, DRIFT_LENGTH = 4.0, 300.0  # metres an axis between two passes; of road over which it changes
REACH = 50.0  # metres within which pairs are tried
STRAYS = 1e-5  # look-alikes to the square metre that one pass saw and the other did not
NEIGHBOURS, ROUNDS = 6, 3
TRUST, LEAST_SCALE = 4, 0.5  # degrees of freedom in the assumed errors; how far stated ones shrink
LEAST_SIGMA = 0.3  # metres
FACING_SIGMA, MOST_TURN = 25.0, 80.0  # degrees
UNNAMED, OTHER_SIDE = 1.0, 2.0  # penalties
ACROSS_THE_ROAD = 4.0  # metres, which a change of lane does not explain

# `at` is in metres from the Earth's centre. `travel` is the heading of traffic that meets the
# sign's face, and `side` (-1 for left) and `across` (metres) are to the right of that traffic.
# A family or name is a hash, and 0 where unknown; other unknowns are NaN.
SPOT = np.dtype(
    [
        ("at", float, 3),
        *((key, float) for key in ("variance", "facing", "travel", "side", "across", "value")),
        ("height", float),
        *((key, np.int64) for key in ("family", "name")),
    ]
)

type Penalty = Callable[[np.ndarray, np.ndarray], np.ndarray]


def in_space(latitude: np.ndarray | float, longitude: np.ndarray | float) -> np.ndarray:
    north, east = np.radians(latitude), np.radians(longitude)
    ball = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return math.degrees(METRES_PER_DEGREE) * np.stack(ball, axis=-1)


def spots_of(signs: Sequence[Sign]) -> np.ndarray:
    def column(key: str) -> np.ndarray:
        return np.array([getattr(sign, key) for sign in signs], float)

    spots = np.zeros(len(signs), SPOT)
    north, east, heading = column("latitude"), column("longitude"), column("heading")
    spots["at"], spots["value"] = in_space(north, east), column("value")
    spots["variance"] = np.fmax(column("accuracy_m") / SIGMAS, LEAST_SIGMA) ** 2
    spots["facing"] = np.where(np.isnan(facing := column("facing")), heading + 180, facing)
    is_behind = turn(heading, spots["facing"]) < 45  # It was seen by a rear camera.
    spots["travel"] = heading + 180 * is_behind
    spots["side"] = [{"left": -1, "right": 1}.get(sign.side or "", 0) for sign in signs]
    spots["side"] *= np.where(is_behind, -1, 1)
    eastward = ((east - column("camera_longitude") + 180) % 360 - 180) * np.cos(np.radians(north))
    offset = (north - column("camera_latitude") + 1j * eastward) * METRES_PER_DEGREE
    spots["across"] = (offset * np.exp(-1j * np.radians(spots["travel"]))).imag
    spots["family"] = [hash(sign.family) for sign in signs]
    spots["name"] = [hash(sign.name or "") for sign in signs]  # That of "" is 0.
    return spots


def turn(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Degrees between two compass directions."""
    return np.abs((one - other + 180) % 360 - 180)


def stance_penalty(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For facing another way, or standing on the other side of the road."""
    turned = turn(one["facing"], other["facing"])
    penalty = np.where(turned > MOST_TURN, np.inf, np.fmax(turned / FACING_SIGMA, 0) ** 2 / 2)
    is_opposite = one["side"] * other["side"] < 0
    is_twin = (turn(one["travel"], other["travel"]) < 30) & ~(
        np.abs(one["across"] - other["across"]) < ACROSS_THE_ROAD
    )
    return penalty + np.where(is_opposite, np.where(is_twin, np.inf, OTHER_SIDE), 0)


def kind_penalty(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Infinite where they show different things."""
    differ = np.abs(one["value"] - other["value"]) > 0.01
    are_named = (one["name"] != 0) & (other["name"] != 0)
    differ |= np.where(are_named, one["name"] != other["name"], one["family"] != other["family"])
    doubt = UNNAMED * (one["name"] != other["name"])
    return np.where(differ, np.inf, doubt)


def pair(seen: np.ndarray, known: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `seen` and `known`. `penalty` is given two arrays of such indices."""
    near = KDTree(seen["at"]).sparse_distance_matrix(
        KDTree(known["at"]), REACH, output_type="ndarray"
    )
    costs = penalty(near["i"], near["j"])
    new, old, costs = (one[np.isfinite(costs)] for one in (near["i"], near["j"], costs))
    apart = seen["at"][new] - known["at"][old]
    own = seen["variance"][new] + known["variance"][old]

    def gains(basis: np.ndarray) -> np.ndarray:
        """With the drift that the pairs `basis` show."""
        variance, left = own + DRIFT**2, apart
        if len(basis):
            found = _drifts(seen["at"], new[basis], apart[basis], own[basis])
            drift, doubt, scale = (one[new] for one in found)
            variance, left = own * scale.clip(LEAST_SCALE) + doubt * scale, apart - drift
        squared = np.sum(left**2, axis=1)
        return -np.log(math.tau * variance * STRAYS) - squared / (2 * variance) - costs

    # Look-alikes in a row would bear out each other's wrong pairing, so they have no say at first.
    worth = np.flatnonzero(gains(np.empty(0, int)) > 0)
    chosen = worth[_are_alone(new[worth], old[worth])]
    for _ in range(ROUNDS):
        before, chosen = chosen, _best(new, old, gains(chosen))
        if np.array_equal(before, chosen):
            break
    return new[chosen], old[chosen]


def _are_alone(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)


def _best(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The pairs with the largest total gain of which no two share a row or a column."""
    worth = np.flatnonzero(gains > 0)
    rows, columns = rows[worth], columns[worth]
    is_alone = _are_alone(rows, columns)
    if is_alone.all():
        return worth
    rivals = worth[~is_alone]
    rows, columns = (np.unique_inverse(ends[~is_alone]).inverse_indices for ends in (rows, columns))
    height, width = rows.max() + 1, columns.max() + 1
    # Each row has a column of its own, for staying single. The solver takes no weight of zero.
    single = np.arange(height)
    ends = np.append(rows, single), np.append(columns, width + single)
    graph = coo_array((np.append(gains[rivals], np.zeros(height)) + 1, ends))
    _, partners = min_weight_full_bipartite_matching(graph, maximize=True)
    return np.sort(np.append(worth[is_alone], rivals[partners[rows] == columns]))


def _drifts(
    at: np.ndarray, paired: np.ndarray, apart: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The drift at each place and its variance, from the nearest pairs other than its own; and
    how much more those pairs scatter than was assumed."""
    count = min(NEIGHBOURS + 1, len(paired))
    distances, nearest = KDTree(at[paired]).query(at, range(1, count + 1))
    places, is_own = at[paired][nearest], paired[nearest] == np.arange(len(at))[:, None]
    between = np.linalg.norm(places[:, :, None] - places[:, None], axis=3)
    noise = np.where(is_own, 1e12, variances[nearest])[:, :, None] * np.eye(count)
    among, towards = (DRIFT**2 * np.exp(-one / DRIFT_LENGTH) for one in (between, distances))
    solved = np.linalg.solve(among + noise, np.dstack([towards, apart[nearest]]))
    drift = np.sum(solved[:, :, :1] * apart[nearest], axis=1)
    surprise = np.sum(solved[:, :, 1:] * apart[nearest], axis=(1, 2))
    scale = (TRUST + surprise) / (TRUST + 2 * np.sum(~is_own, axis=1))
    return drift, DRIFT**2 - np.sum(solved[:, :, 0] * towards, axis=1), scale
