"""The supervised baseline: dlib's HOG detector, with one round of mined hard negatives."""

from collections.abc import Callable, Sequence

import cv2
import dlib
import numpy as np

from benchmarks.tables.layout import Boxes
from tsdetect.datasets.dataset import Example
from tsdetect.stages import geometry
from tsdetect.training.context import Context
from tsdetect.video.images import read_image

ZOOM = 2  # Frames are enlarged, so that the window fits a sign of 22 px.
WINDOW_AREA = 44 * 40
SIGN, CROP = 54, 128  # The sides of a sign in a training crop, and of the crop.
COST = 20.0
MINED_FRAMES, MINED_EACH = 60, 4
LOWEST_MARGIN = -0.8


def locate(train: Sequence[Example], test: Sequence[Example], context: Context) -> Boxes:
    signs = []
    for example in (example for example in train if example.signs):
        image = read_image(example.path)
        signs += [_positive(image, example.boxes, i) for i in range(len(example.signs))]
    draft = _train(signs, [])
    empty = [example for example in train if not example.signs]
    hard = []
    for index in context.rng("hog").permutation(len(empty))[:MINED_FRAMES]:
        image = read_image(empty[index].path)
        hard += [_crop(image, box)[0] for box in _detect(draft, image)[0][:MINED_EACH]]
    final = _train(signs, hard)
    return [_detect(final, read_image(example.path)) for example in test]


def untrained() -> Callable[[np.ndarray], object]:
    """A detector that knows one drawn triangle, for timing. It scans a frame at its own size."""
    image, box = np.full((CROP, CROP, 3), 128, np.uint8), np.array([37, 40, 91, 88])
    cv2.polylines(image, [np.array([[64, 40], [37, 88], [91, 88]])], True, (0, 0, 0), 4)
    return _train([(image, box)], [])


def _crop(image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The surroundings of a box at the training scale, and the box in them."""
    gain = SIGN / geometry.sides(box)[0]
    shift = CROP / 2 - gain * geometry.centres(box)
    affine = np.column_stack([gain * np.eye(2), shift])
    crop = cv2.warpAffine(image, affine, (CROP, CROP), borderMode=cv2.BORDER_REPLICATE)
    return crop, gain * box + np.tile(shift, 2)


def _positive(image: np.ndarray, boxes: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Other signs are painted over, or dlib would take them for background."""
    image = image.copy()
    for left, top, right, bottom in np.delete(boxes, index, axis=0).astype(int):
        image[top:bottom, left:right] = 128
    return _crop(image, boxes[index])


def _train(signs: list[tuple[np.ndarray, np.ndarray]], hard: list[np.ndarray]) -> Callable:
    options = dlib.simple_object_detector_training_options()
    options.C, options.num_threads, options.epsilon = COST, 1, 0.02
    options.detection_window_size, options.add_left_right_image_flips = WINDOW_AREA, True
    boxes = [[dlib.rectangle(*box.round().astype(int).tolist())] for _, box in signs]
    images = [crop for crop, _ in signs] + hard
    return dlib.train_simple_object_detector(images, boxes + [[]] * len(hard), options)


def _detect(detector: object, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    large = cv2.resize(image, None, fx=ZOOM, fy=ZOOM)
    found, scores, _ = dlib.simple_object_detector.run_multiple([detector], large, 0, LOWEST_MARGIN)
    boxes = [[box.left(), box.top(), box.right() + 1, box.bottom() + 1] for box in found]
    return np.array(boxes, float).reshape(-1, 4) / ZOOM, np.array(scores)
