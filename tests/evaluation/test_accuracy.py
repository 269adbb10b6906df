"""The shipped models on real test data, so that a change to a stage cannot spoil them unnoticed."""

import numpy as np
import pytest

from tsdetect import Detector, detect_video
from tsdetect.datasets.dataset import read_dataset
from tsdetect.evaluation.evaluation import measure
from tsdetect.training.context import Context


@pytest.mark.parametrize(("model", "least"), [("weak", 0.96), ("default", 0.98)])
def test_mean_ap_on_gtsdb(shared_data, model, least):
    detector = Detector.load(model, only=["danger", "prohibitory", "mandatory"])
    results = measure(detector, read_dataset(shared_data / "gtsdb/test", boxes=True), Context())
    assert np.mean([result.voc.average_precision() for result in results.values()]) >= least


def families_by_frame(clip):
    return [{sign.family for sign in frame.detections} for frame in detect_video(clip)]


@pytest.mark.parametrize(
    ("clip", "first", "last", "wanted"),
    [
        ("hamburg", 100, 165, {"mandatory": 40, "no-parking": 10}),
        ("stop-1080p", 0, 71, {"stop": 40}),
        ("roadworks", 0, 119, {"danger": 10, "crossing": 10}),
    ],
)
def test_the_signs_of_the_clips_are_found(shared_data, clip, first, last, wanted):
    frames = families_by_frame(shared_data / "clips" / f"{clip}.mp4")[first : last + 1]
    for family, least in wanted.items():
        assert sum(family in found for found in frames) >= least


def test_clips_without_signs_stay_nearly_empty(shared_data):
    clips = sorted((shared_data / "clips").glob("no-signs-*.mp4"))
    frames = [found for clip in clips for found in families_by_frame(clip)]
    assert len(frames) == 390
    assert np.mean([bool(found) for found in frames]) <= 0.01
