"""The shipped models on the rendered sample."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tsdetect
from tsdetect.errors import TsdetectError
from tsdetect.results import FAMILIES, FUNNEL, STAGES, Scan, Turn
from tsdetect.stages import geometry
from tsdetect.tracking.signs import still_signs
from tsdetect.video.reader import VideoReader

SAMPLES = Path(__file__).parent.parent / "samples"


@pytest.fixture(scope="module")
def detector():
    return tsdetect.Detector.load("default", threads=1)


@pytest.fixture(scope="module")
def sample():
    """The first frame with a sign of 48 px in full view, and that sign."""
    lines = map(json.loads, (SAMPLES / "drive.truth.jsonl").read_text().splitlines())
    index, sign = next(
        (line["frame"], sign)
        for line in lines
        for sign in line["detections"]
        if sign["box"][3] - sign["box"][1] >= 48
    )
    return next(islice(VideoReader(SAMPLES / "drive.mp4"), index, None)).image, sign


def best_overlap(signs, box):
    found = np.array([sign.box for sign in signs]).reshape(-1, 4)
    return geometry.overlaps(found, np.array([box])).max(initial=0)


def test_the_default_model_finds_and_names_a_sign(detector, sample):
    image, truth = sample
    (sign,) = [s for s in detector.detect(image) if best_overlap([s], truth["box"]) > 0.7]
    assert (sign.family, sign.name, sign.track) == (truth["family"], truth["name"], None)
    assert set(detector.families) <= set(FAMILIES)


def test_every_stage_is_timed_and_every_filter_drops_patches(detector, sample):
    scan = detector.scan(sample[0])
    assert all(scan.latency_ms[stage] > 0 for stage in STAGES)
    counts = [scan.funnel[step] for step in FUNNEL]
    assert counts == sorted(counts, reverse=True)
    assert counts[1] > counts[2]
    assert counts[3] > counts[4] > counts[5] > 0


@pytest.mark.parametrize("size", [18, 30, 90, 240])
def test_signs_are_found_from_18_px_to_a_third_of_the_frame(detector, sample, size):
    image, truth = sample
    box = np.array(truth["box"])
    zoom = size / (box[3] - box[1])
    shift = np.array([640, 360]) - zoom * geometry.centres(box)
    matrix = np.column_stack([zoom * np.eye(2), shift])
    blurred = cv2.GaussianBlur(image, (0, 0), 0.35 / zoom)
    moved = cv2.warpAffine(blurred, matrix, (1280, 720), borderMode=cv2.BORDER_REPLICATE)
    assert best_overlap(detector.detect(moved), zoom * box + np.tile(shift, 2)) > 0.6


def test_a_4k_frame_gives_boxes_in_its_own_pixels(detector, sample):
    image, truth = sample
    signs = detector.detect(cv2.resize(image, None, fx=3, fy=3))
    assert best_overlap(signs, 3 * np.array(truth["box"])) > 0.7


def test_fifty_signs_in_one_frame_are_all_found(detector, sample):
    image, truth = sample
    x, y = geometry.centres(np.array(truth["box"])).astype(int)
    assert len(detector.detect(np.tile(image[y - 45 : y + 45, x - 45 : x + 45], (5, 10, 1)))) == 50


@pytest.mark.parametrize("model", ["default", "weak"])
def test_following_finds_what_a_turn_lacks(sample, model):
    detector, (image, truth) = tsdetect.Detector.load(model), sample
    image = np.pad(image, ((0, 360), (0, 640), (0, 0)), "edge")
    scan = detector.scan(image, Turn(2 if model == "default" else 0))
    assert best_overlap(scan.detections, truth["box"]) < 0.5
    known = tsdetect.Detection(tuple(np.array(truth["box"]) + 6), 0.9, truth["family"])
    detector.follow(image, scan, [known, known])
    assert sum(best_overlap([sign], truth["box"]) > 0.7 for sign in scan.detections) == 1


@pytest.mark.parametrize("zoom", [1, 3, 6])
def test_a_search_finds_the_sign_at_its_place_and_no_other(detector, sample, zoom):
    image, truth = sample
    image, box = cv2.resize(image, None, fx=zoom, fy=zoom), zoom * np.array(truth["box"])
    for shift, count in (4, 1), (-150, 0), (9000, 0):
        known, scan = tsdetect.Detection(tuple(box + zoom * shift), 0.9, truth["family"]), Scan()
        detector.search(image, scan, [known])
        assert len(scan.detections) == count == (best_overlap(scan.detections, box) > 0.7)


def test_sieves_spare_most_of_a_frame_and_keep_its_sign(detector, sample):
    image, _truth = sample
    (cascade,) = detector.model.pipelines
    scores = cascade.features.extract(image)[0].scores
    assert np.isfinite(scores).mean() < 0.4
    ungated = tsdetect.Detector(detector.model, replace(detector.settings, gate=False)).scan(image)
    assert ungated.funnel["past_gate"] == ungated.funnel["patches"]
    assert best_overlap(detector.detect(image), ungated.detections[0].box) > 0.9


@pytest.mark.parametrize(
    ("size", "gap", "scans"),
    [
        ((360, 640), 1 / 30, 24),
        ((720, 1280), 1 / 30, 12),
        ((720, 1280), 1 / 60, 6),
        ((1080, 1920), 1 / 30, 6),
        ((2160, 3840), 1 / 30, 6),
        ((1080, 1920), 1 / 15, 12),
    ],
)
def test_video_is_scanned_by_its_size_and_real_time(detector, size, gap, scans):
    frame = np.zeros((*size, 3), np.uint8)
    assert (
        sum(bool(detector.scan(frame, Turn(n, gap)).funnel["patches"]) for n in range(24)) == scans
    )


def test_a_sign_is_not_followed_into_the_dark(detector):
    dark = np.random.default_rng(0).integers(2, 6, (720, 1280, 3), np.uint8)
    eager = tsdetect.Detector.load(threshold=0)
    scan = detector.scan(dark)
    eager.follow(dark, scan, [tsdetect.Detection((1063, 243, 1105, 270), 0.9, "plate")])
    assert scan.detections == []


def test_threads_share_one_detector(detector, sample):
    images = [np.roll(sample[0], -shift, axis=1) for shift in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, images)) == [detector.detect(i) for i in images]


@given(st.integers(0, 90), st.integers(0, 90), st.sampled_from([(), (1,), (3,), (4,)]))
def test_any_small_image_is_accepted(detector, height, width, channels):
    image = np.random.default_rng(0).integers(0, 256, (height, width, *channels), np.uint8)
    assert detector.detect(image[:, ::-1]) == []


@pytest.mark.parametrize("image", [None, "a.jpg", np.zeros((9, 9, 3)), np.zeros((3, 9, 9), "u1")])
def test_what_is_no_image_is_refused(detector, image):
    with pytest.raises(TsdetectError, match="uint8 BGR"):
        detector.detect(image)


def test_only_limits_the_families_and_checks_them(sample):
    assert tsdetect.Detector.load(only=["crossing"]).detect(sample[0]) == []
    with pytest.raises(TsdetectError, match="no family `halt`"):
        tsdetect.Detector.load(only=["halt"])


@pytest.mark.parametrize("y", [100, 540, 560, 900])
def test_eight_turns_cover_a_large_frame(detector, sample, y):
    image, truth = sample
    x, middle = geometry.centres(np.array(truth["box"])).astype(int)
    frame = np.full((1080, 1920, 3), 120, np.uint8)
    tile = cv2.resize(image[middle - 48 : middle + 48, x - 48 : x + 48], (36, 36), interpolation=3)
    frame[y - 18 : y + 18, 700:736] = tile
    signs = [sign for turn in range(8) for sign in detector.scan(frame, Turn(turn)).detections]
    assert best_overlap(signs, [709, y - 9, 727, y + 9]) > 0.6


def test_of_photos_the_nearest_view_is_a_signs_best(detector, sample):
    image, truth = sample
    far, near = (
        max(
            sign.quality
            for sign in still_signs(one, "a.jpg", detector.detect(one))
            if sign.family == truth["family"]
        )
        for one in (cv2.resize(image, None, fx=0.6, fy=0.6), image)
    )
    assert near > far > 0
