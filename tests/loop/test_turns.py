import cv2
import numpy as np
import pytest

from tsdetect.loop.turns import with_turns
from tsdetect.video.frame import Frame

STREET = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8), (320, 180))


def gaps(images, rate=30, time_lapse=1.0):
    frames = (Frame(image, index, round(index / rate, 3)) for index, image in enumerate(images))
    return [turn and turn.gap for _, turn in with_turns(frames, False, time_lapse)]


def test_a_moving_picture_counts_its_real_seconds():
    drive = [np.roll(STREET, 3 * index, axis=1) for index in range(30)]
    assert gaps(drive)[10:] == pytest.approx(20 * [1 / 30], 0.02)
    assert gaps(drive, 60, time_lapse=3)[10:] == pytest.approx(20 * [3 / 60], 0.03)
    assert set(gaps(drive, time_lapse=3)) == {None}


def test_frames_count_as_closer_while_the_car_stands_and_not_once_it_drives_on():
    drive = [np.roll(STREET, 3 * max(index - 30, 0), axis=1) for index in range(45)]
    assert gaps(drive)[10:30] == pytest.approx(20 * [1 / 120], 0.02)
    assert gaps(drive)[38:] == pytest.approx(7 * [1 / 30], 0.02)


def test_a_dark_road_is_not_taken_for_a_standstill():
    night = np.zeros_like(STREET)
    night[90:100, 150:170] = 255
    assert gaps(30 * [night])[10:] == pytest.approx(20 * [1 / 30], 0.02)
