import pytest

from tsdetect import Detector
from tsdetect.config import Config, load_config
from tsdetect.errors import UsageError


def test_the_shipped_default_is_the_defaults():
    assert load_config("default") == Config()


def test_flags_override_the_config_which_overrides_the_model(tmp_path):
    (tmp_path / "mine.yaml").write_text("detect:\n  threshold: 0.9\n  verifier: histogram\n")
    settings = Detector.load("weak", config=tmp_path / "mine.yaml", threshold=0.2).settings
    assert (settings.threshold, settings.verifier, settings.gate) == (0.2, "histogram", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("detect: {treshold: 0.5}", "did you mean `threshold`"),
        ("threshold: 0.5", "unknown setting `threshold`"),
        ("detect: {threshold: 7}", "detect.threshold"),
        ("detect: {verifier: best}", "detect.verifier"),
        ("detect: 3", "under `detect`"),
        ("features: {patch_sizes: [32, 16]}", "must rise"),
        ("detect: [", "cannot be read as YAML"),
    ],
)
def test_a_bad_config_gets_one_line(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause) as caught:
        load_config(tmp_path / "bad.yaml")
    assert "\n" not in str(caught.value)


def test_a_model_refuses_features_it_was_not_trained_with():
    with pytest.raises(UsageError, match="train a model with it first"):
        Detector.load("weak", config="paper")
