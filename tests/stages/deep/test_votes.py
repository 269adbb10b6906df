import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.stages import geometry
from tsdetect.stages.appearance import Patches
from tsdetect.stages.deep.votes import RectangleVotes, measure

# A patch's descriptor is its vote.
PLAIN = RectangleVotes(np.eye(4, dtype=np.float32)[None], np.zeros((1, 4), np.float32), 0.45)


class MeanScore:
    def group_scores(self, name, patches, groups):
        return np.bincount(groups, patches.scores) / np.bincount(groups)


def voting_for(signs, rng, noise=0.0):
    targets = np.repeat(np.float32(signs), 5, axis=0)
    places = rng.uniform(targets[:, :2], targets[:, 2:])
    moves = np.hstack(
        [(geometry.centres(targets) - places) / 24, np.log((targets[:, 2:] - targets[:, :2]) / 24)]
    )
    moves = (moves + rng.normal(0, noise, moves.shape)).astype(np.float32)
    words, scores = np.zeros(len(places), int), rng.uniform(1, 6, len(places)).astype(np.float32)
    return Patches(geometry.squares(places, 24), words, words, scores, moves)


def test_a_sign_its_plate_and_a_street_name_stay_apart():
    signs = [[100, 50, 140, 90], [102, 91, 138, 109], [141, 60, 241, 80]]
    found = PLAIN(voting_for(signs, np.random.default_rng(0))).boxes
    np.testing.assert_allclose(found[found[:, 0].argsort()], signs, atol=0.01)


def slow_row(own, patches, candidates, best, frame_height):
    boxes, box, members = candidates.boxes, candidates.boxes[own], candidates.groups == own
    sides, places = box[2:] - box[:2], geometry.centres(patches.boxes)
    inside = ((places > box[:2]) & (places < box[2:])).all(axis=1)
    scores, count = patches.scores[members], members.sum()
    error = (np.abs(candidates.votes[members] - box) / np.tile(sides, 2)).mean(axis=1).sum()
    down, size = geometry.centres(box)[1] / frame_height, min(np.log(sides.prod() ** 0.5 / 30), 1.5)
    grown = box + 0.4 * np.concatenate([-sides, sides])
    near = (geometry.intersections(grown[None], boxes)[0] > 0) & (np.arange(len(boxes)) != own)
    over = geometry.intersections(box[None], boxes)[0] > 0.4 * sides.prod()
    return [
        *(
            scores.max(),
            scores.mean(),
            np.log(count),
            scores.mean(),
            np.log((error + 0.15) / count),
        ),
        np.log(count * 24**2 / sides.prod()),
        np.log(scores.sum() / (patches.scores[inside].sum() + 1)),
        *(np.clip(down - 0.45, 0, 0.25), max(0.45 - down, 0), size, size**2),
        np.log(sides[0] / sides[1]),
        *((best[near & which] - 2).max(initial=0) for which in (~over, over)),
    ]


@given(st.integers(0, 999), st.integers(1, 12))
def test_measures_equal_their_slow_twin(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 200, (count, 2))
    patches = voting_for(np.hstack([corners, corners + rng.uniform(15, 70, (count, 2))]), rng, 0.1)
    candidates = PLAIN(patches)
    rows = measure("ngram", MeanScore(), patches, candidates, 300)
    wanted = [slow_row(own, patches, candidates, rows[:, 0], 300) for own in range(len(rows))]
    np.testing.assert_allclose(rows, wanted, atol=1e-4)
    plain = measure("none", MeanScore(), patches, candidates, 300)
    assert (plain[:, 0] == rows[:, 0]).all() and not plain[:, 1:].any()
