"""What release 0.1.0 stored gives the results that it gave then, also once saved anew."""

import hashlib
import json
from functools import cache

import msgspec
import pytest
import yaml
from fixtures.format1.inputs import HERE, cases

from tsdetect import Detector
from tsdetect.config import load_config
from tsdetect.model import archive
from tsdetect.model.classifier import Classifier
from tsdetect.model.model import Model, locate_model
from tsdetect.results import Turn

RESULTS = json.loads((HERE / "results.json").read_text())
CASES = dict(cases())


@cache
def is_of_that_release(name):
    return hashlib.sha256(locate_model(name).read_bytes()).hexdigest() == RESULTS["sha256"][name]


@pytest.mark.parametrize(
    "name",
    [name for name, (model, *_) in CASES.items() if "." in model or is_of_that_release(model)],
)
def test_results_are_those_of_the_release(name):
    (model, options, turn, image), expected = CASES[name], RESULTS[name]
    if model == "classifier.npz":
        # Another processor's rounding sends a patch or two to another word.
        assert Classifier.load(HERE / model).scores(image) == pytest.approx(expected, abs=5e-3)
        return
    turn = None if turn is None else Turn(turn)
    scan = Detector.load(HERE / model if "." in model else model, **options).scan(image, turn)
    assert scan.image_logits == pytest.approx(expected["image_logits"], rel=1e-3, abs=1e-3)
    assert len(scan.detections) == len(expected["signs"])
    for box, score, family, sign_name, _, name_score in expected["signs"]:
        (sign,) = [s for s in scan.detections if s.box == pytest.approx(box, abs=0.05)]
        assert (sign.family, sign.name) == (family, sign_name)
        assert (sign.score, sign.name_score) == pytest.approx((score, name_score), abs=2e-3)


@pytest.mark.parametrize(
    ("kind", "name"), [(Model, "cascade"), (Model, "paper"), (Classifier, "classifier")]
)
def test_saving_in_the_new_format_loses_nothing(kind, name, tmp_path):
    old = kind.load(HERE / f"{name}.npz")
    old.save(tmp_path / "new.npz")
    assert archive.digest(kind.load(tmp_path / "new.npz")) == archive.digest(old)
    assert old.training


def test_a_config_with_every_key_is_read_whole():
    read = json.loads(msgspec.json.encode(load_config(HERE / "config.yaml")))

    def within(part, whole):
        if isinstance(part, dict):
            return all(within(value, whole[key]) for key, value in part.items())
        return part == whole

    assert within(yaml.safe_load((HERE / "config.yaml").read_text()), read)
