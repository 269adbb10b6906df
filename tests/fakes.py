"""A detector that finds coloured squares exactly, and small videos that show them."""

import time
from fractions import Fraction

import cv2
import numpy as np

from tsdetect.config import DetectSettings
from tsdetect.results import Detection, Evidence, Scan, timed

RED, BLUE = (30, 20, 220), (220, 70, 20)
HUES = {"stop": [(170, 180), (0, 8)], "mandatory": [(100, 130)]}
NAMES = {"stop": "regulatory--stop", "mandatory": "regulatory--go-straight"}


class FakeDetector:
    """Red squares are stop signs and blue ones mandatory. `delay` is seconds a scan."""

    families = tuple(HUES)
    description = "fake"
    settings = DetectSettings(threshold=0.0)

    def __init__(self, threads=1, delay=0.0, fingerprint="fake"):
        self.threads, self.delay, self.fingerprint = threads, delay, fingerprint

    def is_compiled(self):
        return True

    def warm_up(self):
        pass

    def detect(self, image):
        return self.scan(image).detections

    def scan(self, image, turn=None, named=True):
        scan = Scan()
        with timed(scan.latency_ms, "features"):
            time.sleep(self.delay)
            hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
            for family, hues in HUES.items():
                mask = sum(cv2.inRange(hsv, (low, 150, 90), (high, 255, 255)) for low, high in hues)
                for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
                    x, y, width, height = map(float, cv2.boundingRect(outline))
                    if width >= 10 and 0.7 < width / height < 1.4:
                        box = (x, y, x + width, y + height)
                        scan.detections.append(Detection(box, 0.95, family, NAMES[family], None, 1))
        boxes = np.array([found.box for found in scan.detections]).reshape(-1, 4)
        scan.evidence.append(Evidence(boxes, np.arange(len(boxes)), np.ones(len(boxes), bool)))
        scan.funnel = dict.fromkeys(scan.funnel, len(boxes))
        return scan

    def name(self, image, signs):
        return list(signs)

    def search(self, image, scan, known):
        pass

    def follow(self, image, scan, known, named=True):
        pass


def install(monkeypatch, **settings):
    """Make every command load a `FakeDetector`."""

    def load(model="default", *, threads=None, **options):
        return FakeDetector(threads or 2, **settings)

    monkeypatch.setattr("tsdetect.detector.Detector.load", load)


def invoke(*arguments):
    """Run the command line in this process and return its exit status."""
    from tsdetect.cli import main

    try:
        main([str(argument) for argument in arguments])
    except SystemExit as ending:
        return ending.code


def scene(box=None, colour=RED, size=(160, 96)):
    """A grey ramp with one filled box."""
    image = np.empty((size[1], size[0], 3), np.uint8)
    image[:] = np.linspace(170, 90, size[1])[:, None, None]
    if box is not None:
        left, top, right, bottom = map(round, box)
        image[top:bottom, left:right] = colour
    return image


def sign_box(index):
    """Where `drive` shows its sign: it creeps to the right, then stands."""
    left = 90 + 2 * min(index // 4, 15)
    return (left, 20, left + 24, 44)


def drive(frames=30, colour=RED, size=(160, 96)):
    return [scene(sign_box(index), colour, size) for index in range(frames)]


def write_video(path, images=None, rate=30, codec="libx264", pix_fmt="yuv420p", options=None):
    """Encode BGR `images` (by default one second of `drive`) and return `path`."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options=options or {})
        stream.cctx.pix_fmt, stream.cctx.thread_count = pix_fmt, 1
        stream.cctx.colorspace = 6  # BT.601, which the conversion below uses
        for index, image in enumerate(drive() if images is None else images):
            if index == 0:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts, frame.time_base = index, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
