"""The detector over pipelines: shared work, large frames, and a host that is left alone."""

import subprocess
import sys
from copy import replace

import cv2
import numpy as np
import pytest
from fixtures.format1.inputs import HERE, draw_sign

from tsdetect import Detector
from tsdetect.config import DetectSettings, load_config
from tsdetect.errors import UsageError
from tsdetect.model.model import Model
from tsdetect.results import Turn
from tsdetect.stages.features import Sift

CASCADE = HERE / "cascade.npz"
SCENE = cv2.imread(str(HERE / "scene.png"))


@pytest.fixture
def extractions(monkeypatch):
    made, extract = [], Sift.extract

    def spy(self, image, part):
        made.append(extract(self, image, part))
        return made[-1]

    monkeypatch.setattr(Sift, "extract", spy)
    return made


def test_equal_extractors_share_their_work_and_others_do_not(extractions):
    model = Model.load(CASCADE)
    assert len(model.pipelines) == 2
    alone = Detector(model).detect(SCENE)
    assert len(extractions) == 1
    mixed = replace(model, pipelines=model.pipelines + Model.load(HERE / "paper.npz").pipelines)
    scan = Detector(mixed).scan(SCENE)
    assert len(extractions) == 3
    assert alone and set(alone) <= set(scan.detections) and scan.image_logits


def test_no_frame_is_scanned_with_fewer_lines_than_a_smaller_one(extractions):
    detector = Detector(Model.load(CASCADE), DetectSettings())
    for height in 720, 1080, 1088, 1200, 1301, 1440, 1520, 1944, 2160, 2161, 2880, 3240:
        detector.scan(np.zeros((height, height + 7, 3), np.uint8))
    rows = [levels[0].cells.shape[1] for levels in extractions]
    assert rows == sorted(rows) and rows[1] == rows[-1] > rows[0]


@pytest.mark.parametrize("height", [1440, 1944, 2880])
def test_a_better_camera_finds_what_1080p_finds(height):
    frame = np.full((1080, 1920, 3), 110, np.uint8)
    truth = [draw_sign(frame, "ring", 150 + 401 * i, 100 + 219 * i, 11) for i in range(5)]
    zoom, detector = height / 1080, Detector.load(CASCADE)
    larger = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    for turns in [None], map(Turn, range(4)):
        signs = [sign for turn in turns for sign in detector.scan(larger, turn).detections]
        for box in truth:
            assert any(np.divide(sign.box, zoom) == pytest.approx(box, abs=5) for sign in signs)


def test_a_large_frame_has_room_for_more_signs():
    frame = np.full((1080, 7680, 3), 110, np.uint8)
    places = [(x, y) for x in range(60, 7680, 160) for y in range(60, 1080, 180)]
    for x, y in places:
        draw_sign(frame, "ring", x, y, 14)
    detector = Detector.load(CASCADE, only="ring")
    assert len(detector.detect(frame)) > 5 * detector.settings.most_candidates


def test_the_fingerprint_follows_content_and_settings_not_the_file(tmp_path):
    model = Model.load(CASCADE)
    model.save(tmp_path / "copy.npz")
    assert Detector(model).fingerprint == Detector.load(tmp_path / "copy.npz").fingerprint
    others = [Detector.load(CASCADE, threshold=0.9), Detector(model, only=["ring"])]
    others += [Detector(model), Detector(replace(model, namer=None))]
    assert len({detector.fingerprint for detector in others}) == 4


@pytest.mark.parametrize("value", [np.float64(0.5), np.float32(0.5), np.array(0.5), np.int64(1)])
def test_numpy_numbers_are_numbers(value):
    assert Detector.load(CASCADE, threshold=value).settings.threshold == value


def test_a_huge_config_is_refused_unread(tmp_path):
    with (tmp_path / "clip.mp4").open("wb") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(UsageError, match="limit for a config"):
        load_config(tmp_path / "clip.mp4")


def test_the_host_keeps_its_threads_and_warning_filters():
    script = f"""
import warnings, cv2, numba, scipy.linalg, threadpoolctl
def state():
    pools = {{pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}}
    return cv2.getNumThreads(), pools, warnings.filters[:]
cv2.setNumThreads(3)
threadpoolctl.threadpool_limits(2)
before = state()
import tsdetect
assert tsdetect.Detector.load({str(CASCADE)!r}).detect(cv2.imread({str(HERE / "scene.png")!r}))
assert state() == before, (before, state())
"""
    subprocess.run([sys.executable, "-c", script], cwd=HERE.parents[2], check=True)
