"""`--private`: blur all but the signs, so far that no face, number plate or house is left."""

from collections.abc import Iterable

import cv2
import numpy as np

from tsdetect.results import Box
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import PICTURE_MARGIN, to_jpeg

# The blur is made from this many averages along the longer side. What they lose cannot be undone.
CELLS, CROP_CELLS = 24, 3
_TURNS = np.radians(np.arange(0, 360, 15))
_DISC = 0.5 + 0.5 * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
_TRIANGLE = np.array([(0.42, 0), (0.58, 0), (1, 0.85), (1, 1), (0, 1), (0, 0.85)])
_BOX = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
# In fractions of the box, since its corners show what is behind the sign.
OUTLINES = {
    **dict.fromkeys(("prohibitory", "mandatory", "no-entry", "end-of-restriction"), _DISC),
    **dict.fromkeys(("no-parking", "stop", "priority"), _DISC),
    "danger": _TRIANGLE,
    "yield": 1 - _TRIANGLE,
}


def conceal(image: np.ndarray, signs: Iterable[tuple[str, Box]], cells: int = CELLS) -> np.ndarray:
    """A blurred copy of `image` in which each sign, given by family and box, is left as it was."""
    height, width = image.shape[:2]
    grid = [max(round(cells * side / max(width, height)), 1) for side in (width, height)]
    fine = [12 * side for side in grid]  # Going by way of this size is several times quicker.
    means = cv2.resize(cv2.resize(image, fine), grid, interpolation=cv2.INTER_AREA)
    smooth = cv2.resize(cv2.GaussianBlur(means, (3, 3), 0.7), fine, interpolation=cv2.INTER_CUBIC)
    blurred = cv2.resize(smooth, (width, height))
    sharp = np.zeros((height, width), np.uint8)
    for family, box in signs:
        outline = box[:2] + OUTLINES.get(family, _BOX) * np.subtract(box[2:], box[:2]) - 0.5
        cv2.fillConvexPoly(sharp, np.rint(16 * outline).astype(np.int32), 1, shift=4)
    return cv2.copyTo(image, sharp, blurred)


def conceal_crop(jpeg: bytes, family: str = "") -> bytes:
    """A sign's picture with its margin blurred."""
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    height, width = picture.shape[:2]
    margin = min(width, height) * PICTURE_MARGIN / (1 + 2 * PICTURE_MARGIN)
    box = margin, margin, width - margin, height - margin
    return to_jpeg(conceal(picture, [(family, box)], CROP_CELLS))


def conceal_survey(survey: Survey) -> None:
    survey.private = True
    for sign in (*survey.signs, *survey.riders):
        sign.picture = conceal_crop(sign.picture, sign.family)
        if ends := sign.ends:
            ends.opening_scene, ends.closing_scene = (
                None if scene is None else conceal(scene, [])
                for scene in (ends.opening_scene, ends.closing_scene)
            )
