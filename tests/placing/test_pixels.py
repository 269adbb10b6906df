"""From pictures to turns, and to the verdict on what rides."""

import cv2
import numpy as np
import pytest

from benchmarks import placing
from tests.geo.drives import flow_of
from tsdetect.placing.camera import Camera
from tsdetect.placing.turning import PictureTurns
from tsdetect.results import Detection
from tsdetect.tracking.riding import Riders

SIZE = 480, 270
CELLS = np.random.default_rng(0).integers(0, 255, (60, 100, 3), "u1")
WORLD = cv2.GaussianBlur(cv2.resize(CELLS, (1000, 600), interpolation=cv2.INTER_NEAREST), (5, 5), 1)


def view(zoom=1.0, turn=0.0, focal=300.0):
    """A wall, from nearer by `zoom`, and with the camera turned to the right."""
    lens = np.array([[focal, 0, 239.5], [0, focal, 134.5], [0, 0, 1]])
    wall = np.array([[zoom, 0, -500 * zoom], [0, zoom, -300 * zoom], [0, 0, focal]])
    return cv2.warpPerspective(WORLD, lens @ cv2.Rodrigues((0, -turn, 0))[0] @ wall, SIZE)


@pytest.mark.parametrize("rate", [0.0, 0.03, -0.2])
def test_a_turn_is_measured_despite_a_caption(rate):
    def frame(time):
        image = view(np.exp(0.25 * time), rate * time)
        return cv2.putText(image, "12:00 50 km/h", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 0, 2)

    steps = flow_of((frame(n / 10), n / 10) for n in range(11))
    camera = Camera(np.log(300 / 480), 0.0, yaw=rate / 2, lever=0.0)
    turns = PictureTurns(steps).settle(camera, np.ones(len(steps)), (30, 15, 8, 4, 2, 1.5))
    assert len(steps) == 10 and turns.yaw.sum() == pytest.approx(rate, abs=0.012)


def verdict(frame, size, seconds=8):
    riders = Riders()
    for time in np.arange(0, seconds, 0.1):
        half = size(time) / 2
        riders.add(
            frame(time),
            time,
            [Detection((300 - half, 99 - half, 300 + half, 99 + half), 1, "stop", track=1)],
        )
    return riders.riding


def driving(time):
    return view(np.exp(0.5 * (time % 1.5)))


def test_what_keeps_its_size_while_the_road_goes_by_rides():
    assert verdict(driving, lambda time: 20 + np.sin(9 * time)) == {1}


def test_what_grows_does_not():
    assert verdict(driving, lambda time: 300 / (70 - 7.5 * time)) == set()


def test_nothing_rides_at_a_red_light_while_traffic_passes():
    def waiting(time):
        return np.vstack([view()[:100], driving(time)[100:]])

    assert verdict(waiting, lambda time: 20) == set()


def test_a_real_drive_needs_no_camera_file(shared_data):
    errors = placing.clip_errors(shared_data)
    assert len(errors) == 3 and all(error < min(accuracy, 1.5) for error, accuracy in errors)
