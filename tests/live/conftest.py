"""A small drive past two limits, and a detector that reads them."""

from dataclasses import replace

import fakes
import pytest

from samples.world import Drive, RoadSign

NAMES = {
    "stop": "regulatory--maximum-speed-limit-50",
    "mandatory": "regulatory--maximum-speed-limit-30",
}


class LimitDetector(fakes.FakeDetector):
    """Red squares are limits of 50, and blue ones of 30."""

    def scan(self, image, turn=None, named=True):
        scan = super().scan(image, turn)
        scan.detections = [replace(one, name=NAMES[one.family]) for one in scan.detections]
        return scan


@pytest.fixture
def reads_limits(monkeypatch):
    monkeypatch.setattr(
        "tsdetect.detector.Detector.load",
        lambda *_, **options: LimitDetector(options.get("threads") or 2),
    )


@pytest.fixture(scope="session")
def road():
    drawing = "regulatory--maximum-speed-limit-50--g1"
    signs = [RoadSign(drawing, 15, 3, 2.4, 1.0), RoadSign(drawing, 22, -3, 2.4, 1.0)]
    return Drive(signs, seconds=2, speed=10, bend=0, bumps=0, size=(320, 180))


@pytest.fixture(scope="session")
def limits_clip(road, tmp_path_factory):
    """The 50 leaves the picture at 0.95 s, and the 30 at 1.65 s."""
    images = [fakes.scene(size=road.size) for _ in road.times]
    for image, time in zip(images, road.times, strict=True):
        for index, box in road.boxes(time).items():
            left, top, right, bottom = map(round, box)
            image[top:bottom, left:right] = (fakes.RED, fakes.BLUE)[index]
    return fakes.write_video(tmp_path_factory.mktemp("clips") / "limits.mp4", images)
