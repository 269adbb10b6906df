"""The shipped models on real validation frames, so that a change cannot spoil them unnoticed.

Test frames gate nothing: what must pass on them would in time be tuned on them.
"""

import numpy as np
import pytest

from tsdetect import Detector, read_image
from tsdetect.datasets.dataset import read_dataset, restrict, split
from tsdetect.evaluation import metrics
from tsdetect.training.context import Context

COMMON = "danger", "prohibitory", "mandatory"


def held_out(detector, frames):
    """The frames of `gtsdb/train` that the model's training left out."""
    if detector.description == "default":
        return [frame for frame in frames if int(frame.path.stem) % 50 >= 45]
    training = detector.model.training
    rng = Context(training["seed"]).rng("split")
    return split(restrict(frames, detector.families), training["validation_share"], rng)[1]


@pytest.mark.parametrize(("model", "least"), [("weak", 0.93), ("default", 0.95)])
def test_validation_frames_of_gtsdb(shared_data, model, least):
    detector = Detector.load(model, threshold=0)
    frames = held_out(detector, read_dataset(shared_data / "gtsdb/train", boxes=True))
    found = [detector.detect(read_image(frame.path)) for frame in frames]
    precisions = []
    for family in COMMON:
        signs = [[sign for sign in some if sign.family == family] for some in found]
        scored = [
            (np.reshape([s.box for s in some], (-1, 4)), np.array([s.score for s in some]))
            for some in signs
        ]
        truth = [frame.boxes for frame in restrict(frames, [family])]
        precisions.append(metrics.match(scored, truth, 0.5).average_precision())
    assert np.mean(precisions) >= least
    threshold = detector.model.settings.threshold
    alarms = [
        any(sign.score >= threshold and sign.family in COMMON for sign in some)
        for some, frame in zip(found, restrict(frames, COMMON), strict=True)
        if not frame.signs
    ]
    assert len(alarms) >= 10 and sum(alarms) <= 1
