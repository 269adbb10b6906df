"""What a recording shows, in 140 bytes a frame: enough to know its copies by.

With the flow, which takes 4 KB a second, it is also enough to place the signs on another track.
"""

from collections.abc import Collection, Iterable

import cv2
import msgspec
import numpy as np

from tsdetect.results import Box

SKETCH_WIDTH, SKETCH_HEIGHT = 16, 8
FRAME = np.dtype(
    [("time", "<f8"), ("pixels", "<u4"), ("sketch", "u1", (SKETCH_HEIGHT, SKETCH_WIDTH))]
)
# A box is in fractions of the frame, so that it is the same in a copy of another size.
SIGHTING = np.dtype([("sign", "<i4"), ("time", "<f8"), ("box", "<f4", 4)])


class Footage(msgspec.Struct):
    """Packed `FRAME`, `SIGHTING` and `flow.STEP` records.

    A sighting names a video's sign by its track, and an image's by its place in the survey. An
    image's time is its number.
    """

    frames: bytearray = bytearray()
    sightings: bytearray = bytearray()
    flow: bytearray = bytearray()
    photos: list[str] = []  # each image's path in its source, as JSON
    aspect: float = 9 / 16  # height over width

    def add(self, image: np.ndarray, time: float, boxes: Iterable[tuple[int, Box]]) -> None:
        height, width = image.shape[:2]
        self.aspect = height / width
        # Averaging a 10x10 sample of each cell costs a small part of averaging every pixel.
        sample = cv2.resize(image, (10 * SKETCH_WIDTH, 10 * SKETCH_HEIGHT))
        grey = cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY)
        sketch = cv2.resize(grey, (SKETCH_WIDTH, SKETCH_HEIGHT), interpolation=cv2.INTER_AREA)
        self.frames += np.array((time, width * height, sketch), FRAME).tobytes()
        seen = [(sign, time, np.divide(box, (width, height) * 2)) for sign, box in boxes]
        self.sightings += np.array(seen, SIGHTING).tobytes()

    def keep_only(self, signs: Collection[int]) -> None:
        seen = np.frombuffer(self.sightings, SIGHTING)
        self.sightings = bytearray(seen[np.isin(seen["sign"], list(signs))].tobytes())
