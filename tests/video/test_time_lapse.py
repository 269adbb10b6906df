"""Time-lapse is told from ordinary video, and lists each sign once."""

from itertools import islice
from pathlib import Path

import cv2
import fakes
import media
import numpy as np
import pytest

import tsdetect
from tsdetect.errors import UsageError
from tsdetect.video.lapse import TimeLapse, find_time_lapse
from tsdetect.video.reader import VideoReader

SAMPLE = Path(__file__).parents[2] / "samples" / "drive.mp4"
QUICK = {"preset": "ultrafast"}


@pytest.fixture(scope="module")
def drive():
    frames = VideoReader(SAMPLE)
    return [cv2.resize(one.image, (320, 180), interpolation=cv2.INTER_AREA) for one in frames]


def found_in(path, images, rate=30):
    return find_time_lapse(fakes.write_video(path, images, rate, options=QUICK))


@pytest.mark.parametrize(
    ("name", "every", "rate"),
    [("a.mp4", 10, 30), ("a.ts", 15, 25), ("a.mkv", 30, 60), ("a.h264", 20, 25), ("a.mp4", 60, 30)],
)
def test_the_picture_gives_a_rough_factor(tmp_path, drive, name, every, rate):
    lapse = found_in(tmp_path / name, drive[::every], rate)
    assert lapse.witness == "picture"
    assert 1 / 3 < lapse.factor / (every * rate / 30) < 3


def test_a_time_lapse_may_begin_at_a_red_light(tmp_path, drive):
    assert found_in(tmp_path / "a.mp4", [drive[0]] * 30 + drive[::15]).witness == "picture"


def snowing(images):
    random = np.random.default_rng(0)
    for image in map(np.copy, images):
        for x, y in random.integers(0, (320, 180), (60, 2)).tolist():
            cv2.line(image, (x, y), (x + 1, y + 4), (230, 230, 230))
        yield image


def wiped(images):
    for index, image in enumerate(map(np.copy, images)):
        if index % 18 < 11:
            cv2.line(image, (160, 200), (30 * (index % 18), 0), (15, 15, 15), 14)
        yield image


ORDINARY = {
    "plain": lambda drive: drive[:60],
    "motorway": lambda drive: drive[::3],
    "standing": lambda drive: [drive[0]] * 40,
    "sharp turn": lambda drive: [np.roll(one, 9 * i, 1) for i, one in enumerate(drive[:40])],
    "cuts": lambda drive: [one for at in (0, 200, 90, 280, 140) for one in drive[at : at + 5]],
    "snow": lambda drive: list(snowing(drive[:40])),
    "snow, standing": lambda drive: list(snowing([drive[0]] * 40)),
    "wipers": lambda drive: list(wiped(drive[:40])),
    "wipers, standing": lambda drive: list(wiped([drive[0]] * 40)),
    "dark": lambda _: list(np.random.default_rng(0).integers(0, 30, (20, 180, 320, 3), np.uint8)),
    "one frame": lambda drive: drive[:1],
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_video_is_no_time_lapse(tmp_path, drive, kind):
    assert found_in(tmp_path / "a.mp4", ORDINARY[kind](drive)) == TimeLapse()


@pytest.mark.parametrize("rate", [1, 2, 5])
def test_a_low_frame_rate_is_no_time_lapse(tmp_path, drive, rate):
    assert found_in(tmp_path / "a.mp4", drive[:: 30 // rate], rate) == TimeLapse()


def test_real_video_is_no_time_lapse(shared_data):
    paths = [*(shared_data / "clips").iterdir(), *(shared_data / "formats").iterdir()]
    assert [path.name for path in paths if find_time_lapse(path) != TimeLapse()] == []


@pytest.mark.parametrize(
    ("tag", "factor"), [("2.500000", 10), ("25", 1), ("240", 1), ("0", 1), ("nan", 1), ("x", 1)]
)
def test_androids_capture_rate_gives_the_factor(tmp_path, tag, factor):
    tags, muxer = {"com.android.capture.fps": tag}, {"movflags": "use_metadata_tags"}
    path = media.write(tmp_path / "a.mp4", fakes.drive(3), metadata=tags, muxer=muxer)
    assert find_time_lapse(path) == (TimeLapse(factor, "tags") if factor > 1 else TimeLapse())


def test_the_argument_overrides_the_file(tmp_path):
    path = fakes.write_video(tmp_path / "a.mp4", fakes.drive(3))
    for factor, signs in ((None, 0), (15, 1)):
        results = list(tsdetect.detect_video(path, fakes.FakeDetector(), time_lapse=factor))
        assert sum(len(result.confirmed) for result in results) == signs
        assert results[-1].time == pytest.approx(2 / 30, abs=1e-3)
    for factor in (0, 0.5, float("nan"), 1e9):
        with pytest.raises(UsageError, match="from 1 to 1000"):
            tsdetect.detect_video(path, fakes.FakeDetector(), time_lapse=factor)


@pytest.mark.parametrize("every", [15, 60])
def test_the_sample_as_a_time_lapse_lists_its_eight_signs(tmp_path, every):
    images = (frame.image for frame in islice(VideoReader(SAMPLE, every=every), 20))
    path = fakes.write_video(tmp_path / "a.mp4", images, options=QUICK)
    assert sum(len(result.confirmed) for result in tsdetect.detect_video(path, threads=1)) == 8
