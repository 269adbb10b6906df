"""All that the detector, `inspect` and teaching know of a way to find signs.

A new kind is a tagged subclass in a file of its own, and an entry in `model.AnyPipeline`. It has a
field `features`: a hashable extractor with `extract(image, part)` and `count(levels)`.
"""

from typing import Any

import numpy as np

from tsdetect.config import DetectSettings
from tsdetect.model.explanation import Explanation
from tsdetect.results import Scan, Turn
from tsdetect.stages.boxes import Found
from tsdetect.stages.pyramid import Part
from tsdetect.stored import Stored


class Pipeline(Stored, frozen=True, tag_field="kind", kw_only=True):
    calibration: tuple[float, float] = (1.0, 0.0)  # Slope and offset of the log-odds.

    def check(self) -> None:
        """Raise ValueError unless every array has its shape and every index its range."""
        raise NotImplementedError

    def part(self, height: int, width: int, zoom: float, turn: Turn | None) -> Part:
        """What to scan of a video's frame on this `turn`, or of a still if that is None."""
        return Part(zoom)

    def find(
        self, image: np.ndarray, levels: Any, part: Part, settings: DetectSettings, scan: Scan
    ) -> Found:
        """Calibrated boxes from the `levels` of a `part`. Times and counts go into `scan`."""
        raise NotImplementedError

    def follow(self, image: np.ndarray, boxes: np.ndarray) -> Found:
        """The signs near these boxes. It fills in for the parts that a turn leaves out."""
        return Found.nothing()

    def search(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        zoom: float,
        settings: DetectSettings,
        scan: Scan,
    ) -> Found:
        """What a scan would find at these boxes, for a pipeline that rests on some turns."""
        return Found.nothing()

    def explain(self, family: str) -> Explanation:
        raise NotImplementedError

    def calibrated(self, found: Found) -> Found:
        slope, offset = self.calibration
        return found._replace(logits=slope * found.logits + offset)
