"""The shipped model through the readers and the loop."""

from pathlib import Path

import fakes
import media
import numpy as np
import pytest

import tsdetect
from tsdetect.video.reader import VideoReader

SAMPLE = Path(__file__).parents[2] / "samples" / "drive.mp4"
QUICK = {"preset": "ultrafast", "crf": "18"}
COPIES = {
    "h265-10-bit.mp4": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "transport.ts": {"options": QUICK},
    "mjpeg.avi": {
        "codec": "mjpeg",
        "pix_fmt": "yuvj420p",
        "full_range": True,
        "options": {"qmax": "4"},
    },
    "rotated.mp4": {"options": QUICK, "orientation": {"degrees": -90}},
    "interlaced.ts": {"options": QUICK | {"x264-params": "tff=1"}},
    "full-range.mp4": {"options": QUICK, "full_range": True, "matrix": media.BT709},
}


def test_the_sample_gives_the_same_log_on_any_number_of_threads(tmp_path):
    logs = []
    for threads in (1, 3):
        out = tmp_path / str(threads)
        options = "--start", 4, "--end", 4.7, "--threads", threads, "--explain"
        assert fakes.invoke("run", SAMPLE, "--out", out, *options) == 0
        logs.append([line["detections"] for line in media.log(out / "drive")])
    assert logs[0] == logs[1]
    assert {"danger", "prohibitory"} <= {sign["family"] for sign in logs[0][-1]}


@pytest.fixture(scope="module")
def blue_sign(shared_data):
    """Ten frames of a real drive, and the centre of its blue sign in the last."""
    reader = VideoReader(shared_data / "clips" / "hamburg.mp4", start=4.7, end=5.03)
    images = [frame.image for frame in reader]
    found = tsdetect.Detector.load(only=["mandatory"]).detect(images[-1])
    return images, centre(max(found, key=lambda sign: sign.score))


def centre(sign):
    return np.reshape(sign.box, (2, 2)).mean(axis=0)


@pytest.mark.parametrize("name", COPIES)
def test_every_encoding_shows_the_same_sign_at_the_same_time(tmp_path, blue_sign, name):
    images, expected = blue_sign
    if name == "rotated.mp4":
        images = [np.ascontiguousarray(np.rot90(image)) for image in images]
    *_, last = tsdetect.detect_video(media.write(tmp_path / name, images, **COPIES[name]))
    assert last.time == pytest.approx((len(images) - 1) / 25)
    blue = [centre(sign) for sign in last.detections if sign.family == "mandatory"]
    assert any(np.abs(place - expected).max() < 5 for place in blue)
