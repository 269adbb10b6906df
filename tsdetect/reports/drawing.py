"""Boxes, labels and the explain view, drawn in place on BGR images."""

from collections.abc import Sequence

import cv2
import numpy as np

from tsdetect.results import Detection, Evidence
from tsdetect.stages.geometry import overlaps
from tsdetect.stages.naming.reading import number_in

type Colour = tuple[int, int, int]

FONT = cv2.FONT_HERSHEY_SIMPLEX
INK: Colour = (20, 20, 20)
WHITE: Colour = (255, 255, 255)
# Light enough for dark text, and unlike the colour of the family's own signs.
FAMILY_COLOURS: dict[str, Colour] = {
    "danger": (0, 215, 255),
    "prohibitory": (120, 240, 110),
    "mandatory": (70, 175, 255),
    "priority": (255, 170, 220),
    "yield": (255, 225, 90),
    "stop": (200, 255, 70),
    "no-entry": (90, 255, 210),
    "end-of-restriction": (255, 190, 130),
    "no-parking": (140, 245, 255),
    "crossing": (190, 170, 255),
    "diamond": (255, 130, 255),
    "regulation": (255, 255, 0),
    "information": (130, 140, 255),
    "direction": (0, 255, 255),
    "plate": (175, 215, 175),
    "marker": (255, 150, 165),
    "other": (205, 205, 205),
}
GOLDEN_ANGLE_HUES = 68.754  # Of OpenCV's 180, so that consecutive words look far apart.


def annotate(
    image: np.ndarray, detections: Sequence[Detection], evidence: Sequence[Evidence] | None = None
) -> None:
    """Draw the detections, over the explain view if `evidence` is given."""
    if evidence is not None:
        draw_evidence(image, evidence)
    draw_detections(image, detections)


def draw_detections(image: np.ndarray, detections: Sequence[Detection]) -> None:
    """Frame each sign, and put its label where it hides no sign and no other label."""
    scale = _scale(image)
    line = max(round(2 * scale), 1)
    margin = np.array([-line, -line, line, line])
    boxes = [np.rint(detection.box).astype(int) + margin for detection in detections]
    for detection, box in zip(detections, boxes, strict=True):
        left, top, right, bottom = box.tolist()
        cv2.rectangle(image, (left, top), (right, bottom), INK, line + 2)
        cv2.rectangle(image, (left, top), (right, bottom), _colour(detection), line)
    taken = list(boxes)
    for detection, box in zip(detections, boxes, strict=True):
        text = label(detection)
        place = _free_place(image, box, _label_size(text, scale), taken)
        taken.append(place)
        _draw_label(image, text, (int(place[0]), int(place[1])), _colour(detection), scale)


def label(detection: Detection) -> str:
    words = [(detection.name or detection.family).split("--")[-1].replace("-", " ")]
    if detection.value is not None and number_in(detection.name) is None:
        words.append(f"{detection.value:g}")
    words += [detection.unit] if detection.unit else []
    words += [] if detection.in_force else ["TAPED OVER"]
    return f"{' '.join(words)} ({detection.score:.0%})"


def draw_evidence(image: np.ndarray, evidence: Sequence[Evidence]) -> None:
    """Colour each positive patch by its visual word: a dot if the spatial verifier kept it,
    a cross if not."""
    scale = _scale(image)
    cv2.convertScaleAbs(image, image, alpha=0.6)
    for patches in evidence:
        if not len(patches.words):
            continue
        boxes = np.rint(patches.boxes).astype(int).tolist()
        for box, colour, kept in zip(boxes, word_colours(patches.words), patches.kept, strict=True):
            left, top, right, bottom = box
            # Marks at the centres, growing with the patch: whole outlines would bury the sign.
            x, y = (left + right) // 2, (top + bottom) // 2
            reach = round(min(max((right - left) / 14, 2 * scale), 7 * scale))
            if kept:
                cv2.circle(image, (x, y), reach, colour, cv2.FILLED, cv2.LINE_AA)
            else:
                cross = cv2.MARKER_TILTED_CROSS
                cv2.drawMarker(image, (x, y), colour, cross, 2 * reach + 6, round(scale))
    legend = "colour: visual word   dot: kept by the spatial verifier   cross: rejected"
    height = _label_size(legend, scale)[1]
    _draw_label(image, legend, (0, image.shape[0] - height), WHITE, scale)


def word_colours(words: np.ndarray) -> list[list[int]]:
    hsv = np.full((len(words), 1, 3), 255, np.uint8)
    hsv[:, 0, 0] = words * GOLDEN_ANGLE_HUES % 180
    hsv[:, 0, 1] = 210
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[:, 0].tolist()


def _scale(image: np.ndarray) -> float:
    """1 at 720p, so that marks keep their size on the screen."""
    return max(min(image.shape[:2]) / 720, 0.7)


def _colour(detection: Detection) -> Colour:
    return FAMILY_COLOURS.get(detection.family, WHITE)


def _font(scale: float) -> tuple[int, float]:
    return max(round(scale), 1), 0.6 * scale


def _label_size(text: str, scale: float) -> tuple[int, int]:
    thickness, size = _font(scale)
    return cv2.getTextSize(text, FONT, size, thickness)[0][0] + round(10 * scale), round(23 * scale)


def _draw_label(
    image: np.ndarray, text: str, corner: tuple[int, int], colour: Colour, scale: float
) -> None:
    thickness, size = _font(scale)
    cv2.rectangle(image, (*corner, *_label_size(text, scale)), colour, cv2.FILLED)
    baseline = (corner[0] + round(5 * scale), corner[1] + round(17 * scale))
    cv2.putText(image, text, baseline, FONT, size, INK, thickness, cv2.LINE_AA)


def _free_place(
    image: np.ndarray, box: np.ndarray, size: tuple[int, int], taken: list[np.ndarray]
) -> np.ndarray:
    """Above, below, right or left of `box`, inside the image: the first that covers least."""
    left, top, right, bottom = box
    width, height = size
    corners = [
        (left, top - height - 2),
        (left, bottom + 3),
        (right + 3, top),
        (left - width - 2, top),
    ]
    room = np.maximum((image.shape[1] - width, image.shape[0] - height), 0)
    near = np.clip(corners, 0, room)
    places = np.hstack([near, near + size])
    return places[overlaps(places, np.array(taken)).sum(axis=1).argmin()]
