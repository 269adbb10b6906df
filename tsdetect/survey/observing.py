"""Fill a survey from the frames of one source, as they come."""

from functools import cached_property

import numpy as np

from tsdetect.geo.egomotion import stops_and_turns
from tsdetect.loop.frames import FrameResult
from tsdetect.survey.stored import Survey, stored_name
from tsdetect.tracking.flow import STEP
from tsdetect.tracking.riding import Riders
from tsdetect.tracking.signs import Sign, still_signs


class Observer:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    @cached_property
    def riders(self) -> Riders:
        """Made on first use, when the survey's time-lapse is known."""
        return Riders(self._survey.lapse.factor)

    @property
    def riding(self) -> set[int]:
        """The tracks that travel with the traffic, as far as is known yet."""
        return self.riders.riding

    def add(self, result: FrameResult) -> FrameResult:
        """Enter a frame, before anything is drawn on it."""
        survey, found = self._survey, result.detections
        if result.time is None:
            boxes = enumerate((one.box for one in found), len(survey.signs))
            survey.footage.add(result.image, result.index, boxes)
            survey.footage.photos.append(stored_name(result.source, survey.source))
            survey.signs += still_signs(result.image, result.source, found)
        else:
            if (step := self.riders.add(result.image, result.time, found)) is not None:
                survey.footage.flow += step.tobytes()
            survey.footage.add(result.image, result.time, ((d.track or 0, d.box) for d in found))
        return result

    def finish(self, tracked: list[Sign]) -> None:
        """Enter the signs that the tracker has listed."""
        self._survey.signs = tracked
        self._survey.egomotion = stops_and_turns(np.frombuffer(self._survey.footage.flow, STEP))
        self._survey.footage.keep_only([sign.track or 0 for sign in tracked])
