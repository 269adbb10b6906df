import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.results import FAMILIES
from tsdetect.stages import geometry
from tsdetect.training.deep import scenes, staging
from tsdetect.training.deep.proposing import outcomes
from tsdetect.training.deep.scenes import DECOY, IGNORED, Scene
from tsdetect.training.deep.targets import owners

BOX = np.float32([[300, 200, 380, 260]])


def white_board():
    image = np.zeros((480, 640, 3), np.uint8)
    image[200:260, 300:380] = 255
    return Scene(image, BOX, np.array([0]), "test")


@given(st.integers(0, 999), st.floats(0.15, 1.3))
def test_a_view_moves_the_boxes_with_the_picture(seed, zoom):
    rng = np.random.default_rng(seed)
    view = scenes.view(white_board(), rng.uniform((330, 220), (350, 240)), zoom, (200, 160), rng)
    left, top, width, height = cv2.boundingRect(np.uint8(view.image[..., 0] > 127))
    np.testing.assert_allclose(view.boxes[0], [left, top, left + width, top + height], atol=1.2)


def test_stored_scenes_come_back_whole(tmp_path):
    both = [white_board(), Scene(np.ones((5, 7, 3), np.uint8), BOX[:0], np.empty(0, int), "other")]
    index = scenes.store(both, tmp_path / "pixels")
    for before, after in zip(both, scenes.mapped(index, tmp_path / "pixels"), strict=True):
        assert (before.image == after.image).all() and before.source == after.source


@pytest.mark.parametrize(
    ("label", "exhaustive", "on_it", "beside_it"),
    [(0, True, 1, 0), (0, False, 1, -1), (IGNORED, True, -1, 0), (DECOY, True, 0, 0)],
)
def test_what_counts_as_sign_and_as_background(label, exhaustive, on_it, beside_it):
    scene = Scene(np.empty(0), BOX, np.array([label]), "test", exhaustive)
    _, labels = owners(np.float32([[340, 230], [100, 100]]), np.full(2, 2), scene)
    assert labels.tolist() == [on_it, beside_it]
    assert outcomes(np.vstack([BOX, BOX + 200]), scene).tolist() == [on_it, beside_it]


def test_a_sign_belongs_to_the_levels_that_fit_its_size():
    _, labels = owners(np.float32(4 * [[340, 230]]), np.array([0.5, 2, 4, 8]), white_board())
    assert labels.tolist() == [0, 1, 1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_staged_signs_lie_in_their_boxes_and_apart(seed):
    disc = cv2.circle(np.zeros((96, 96, 4), np.uint8), (48, 48), 47, (30, 30, 220, 255), -1)
    artwork = staging.Artwork({family: [disc] for family in FAMILIES}, {})
    ground = Scene(
        np.full((720, 1280, 3), (0, 160, 0), np.uint8), BOX[:0], np.empty(0, int), "test"
    )
    scene = staging.stage(ground, artwork, seed == 0, np.random.default_rng(seed))
    assert len(scene.boxes) == len(scene.labels) >= 5
    assert np.triu(geometry.containments(scene.boxes, scene.boxes), 1).max() < 0.5
    for x, y in geometry.centres(scene.boxes).astype(int):
        assert scene.image[y, x].tolist() != [0, 160, 0]
