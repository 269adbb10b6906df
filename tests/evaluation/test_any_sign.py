import json

import cv2
import numpy as np
import pytest
from fakes import invoke

from tsdetect import Detector
from tsdetect.results import Detection, Scan

BOXES = [(10, 10, 40, 35), (60, 10, 140, 80), (150, 10, 160, 20)]


@pytest.mark.parametrize(("listed", "night_recall"), [(None, 0.5), ("day.png\r\n", 1.0)])
def test_boxes_of_no_known_family_are_scored_by_size_and_by_light(
    tmp_path, monkeypatch, listed, night_recall
):
    def scan(self, image, turn=None):
        """The middle-sized sign is missed in the dark."""
        return Scan([Detection(box, 0.9, "stop") for box in BOXES[int(image.mean() < 50) :]])

    monkeypatch.setattr(Detector, "scan", scan)
    lines = []
    for name, level in ("day.png", 150), ("night.png", 20):
        cv2.imwrite(str(tmp_path / name), np.full((100, 200, 3), level, np.uint8))
        lines += [f"{name};{a};{b};{c - 1};{d - 1};sign\n" for a, b, c, d in BOXES]
    (tmp_path / "gt.txt").write_text("".join(lines))
    if listed:
        (tmp_path / "night.txt").write_text(listed)
    assert invoke("evaluate", tmp_path, "--model", "weak", "--out", tmp_path / "out") == 0
    figures = json.loads((tmp_path / "out/evaluation/figures.json").read_text())
    groups = figures["any_sign"]
    assert figures["families"] == {} and "32-63 px" not in groups
    assert (groups["all"]["count"], groups["all"]["ap50"]) == (4, 0.75)
    assert (groups["20-31 px"]["recall"], groups["64 px or more"]["recall"]) == (0.5, 1)
    assert groups["night"]["recall"] == night_recall
