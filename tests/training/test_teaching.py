"""Adding a name to the shipped model. New families are in test_training.py."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import invoke

from tsdetect import Detector
from tsdetect.video.reader import VideoReader

SAMPLE = Path(__file__).parents[2] / "samples" / "drive.mp4"


def drawing():
    """A red ring around a made-up symbol."""
    image = np.zeros((200, 200, 4), np.uint8)
    cv2.circle(image, (100, 100), 98, (30, 20, 210, 255), -1)
    cv2.circle(image, (100, 100), 74, (250, 250, 250, 255), -1)
    for corner in ((55, 55), (108, 55), (55, 108), (108, 108)):
        cv2.rectangle(image, (*corner, 37, 37), (10, 10, 10, 255), -1)
    return image


def with_sign(frame, size):
    sign, frame = cv2.resize(drawing(), (size, size), interpolation=cv2.INTER_AREA), frame.copy()
    place, alpha = frame[150 : 150 + size, 300 : 300 + size], sign[..., 3:] / 255
    place[:] = 0.85 * sign[..., :3] * alpha + place * (1 - alpha)
    return frame


@pytest.mark.parametrize("source", ["drawing", "frames"])
def test_a_name_is_added_and_the_others_stay(tmp_path, source):
    frames = [frame.image for frame in VideoReader(SAMPLE, every=40)]
    for index, frame in enumerate(frames):
        marked = source == "frames" and index % 2
        path = tmp_path / "data" / ("has-it" if marked else "negatives") / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), with_sign(frame, 40 + 4 * index) if marked else frame)
    cv2.imwrite(str(tmp_path / "no-windows--g1.png"), drawing())
    options = {
        "drawing": ["--pictogram", f"prohibitory={tmp_path / 'no-windows--g1.png'}"],
        "frames": ["--name", "no-windows"],
    }
    out = tmp_path / "taught.npz"
    assert (
        invoke("train", tmp_path / "data", "--model", "default", "--out", out, *options[source])
        == 0
    )
    before, after = Detector.load(), Detector.load(out)
    assert "no-windows" in [sign.name for sign in after.detect(with_sign(frames[0], 57))]
    for frame in frames:
        assert [s.name for s in after.detect(frame)] == [s.name for s in before.detect(frame)]
