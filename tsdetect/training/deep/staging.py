"""Rendered scenes: drawings, lettered boards and real crops on poles, in real surroundings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from tsdetect.results import FAMILIES
from tsdetect.stages import geometry
from tsdetect.training.deep.scenes import DECOY, IGNORED, Scene, view
from tsdetect.training.synthesis import boards
from tsdetect.training.synthesis.boards import pick
from tsdetect.training.synthesis.damage import through_h264
from tsdetect.training.synthesis.pasting import paste
from tsdetect.training.synthesis.restyling import restyle

SIZE = 640, 384
POLES = 14  # Tried in each scene; those that would cover a sign are left out.
# How often each family is drawn. `plate` also hangs under others.
SHARES = dict.fromkeys(FAMILIES, 2.0) | {"danger": 6, "prohibitory": 8, "mandatory": 5, "decoy": 7}
SHARES |= {"diamond": 4, "regulation": 5, "information": 7, "direction": 8, "plate": 1}
RESTYLED = ("danger", "prohibitory", "mandatory", "yield", "diamond", "information")
LETTERED = {
    "direction": (boards.direction_board, 0.85),
    "plate": (boards.plate, 0.55),
    "regulation": (boards.written_rule, 0.35),
}


@dataclass(frozen=True)
class Artwork:
    """BGRA pictures by family: `drawings`, and `photos` cut out along the sign's outline."""

    drawings: Mapping[str, Sequence[np.ndarray]]
    photos: Mapping[str, Sequence[np.ndarray]]

    def face(self, family: str, rng: np.random.Generator) -> np.ndarray:
        if family in self.photos and rng.random() < 0.4:
            return pick(self.photos[family], rng)
        if family in LETTERED and rng.random() < LETTERED[family][1]:
            return LETTERED[family][0](rng)
        drawing = pick(self.drawings[family], rng)
        return restyle(drawing, rng) if family in RESTYLED and rng.random() < 0.6 else drawing

    def decoy(self, photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chance = rng.random()
        if chance < 0.5:
            return boards.back_of(self.face(pick(FAMILIES, rng), rng), rng)
        return boards.number_plate(rng) if chance < 0.7 else boards.advert(photo, rng)


def cut_out(photo: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """A tight crop as a drawing: fully lit, and clear outside the alpha of `outline`."""
    lit = cv2.convertScaleAbs(photo, alpha=min(245 / (np.percentile(photo, 97) + 1), 3))
    return np.dstack([lit, cv2.resize(outline[..., 3], photo.shape[1::-1])])


def stage(background: Scene, artwork: Artwork, narrowed: bool, rng: np.random.Generator) -> Scene:
    """A part of `background` with more signs in it. `narrowed` frames have half their detail
    across, and so must what is pasted, or sharpness would give it away."""
    centre = background.image.shape[1::-1] * rng.uniform((0.25, 0.27), (0.75, 0.55))
    zoom = rng.uniform(0.95, 1.25)
    scene = view(background, centre, zoom, SIZE, rng)
    clean, boxes, labels = scene.image.copy(), scene.boxes, scene.labels
    for attempt in range(POLES):
        size = math.exp(rng.uniform(math.log(17), math.log(60 if attempt else 150)))
        members = _pole(artwork, clean, size, rng)
        width = max(across for _, _, across in members) * 1.1
        height = sum(len(face) * across / face.shape[1] for face, _, across in members) * 1.15
        if width > SIZE[0] - 8 or height > SIZE[1] - 8:
            continue
        x, y = rng.uniform((width / 2, 0), (SIZE[0] - width / 2, SIZE[1] - height))
        place = np.array([[x - width / 2, y, x + width / 2, y + height]])
        if not geometry.intersections(place, boxes).any():
            placed = _erect(scene.image, members, x, y, rng)
            boxes = np.vstack([boxes, placed], dtype=np.float32)
            labels = np.append(labels, [label for _, label, _ in members])
    image = scene.image
    if narrowed:
        half = cv2.resize(image, None, fx=0.5 / zoom, fy=1, interpolation=cv2.INTER_AREA)
        half = cv2.resize(half, SIZE, interpolation=cv2.INTER_CUBIC)
        pasted = cv2.dilate(cv2.absdiff(image, clean).max(axis=2), np.ones((3, 3))) > 0
        image = np.where(pasted[..., None], half, image)
    return Scene(image, boxes, labels, "rendered")


def compressed(scene: Scene, rng: np.random.Generator, worst: int = 38) -> Scene:
    image = through_h264(scene.image, crf=str(rng.integers(22, worst)), preset="veryfast")
    small = (scene.boxes[:, 2:] - scene.boxes[:, :2]).max(axis=1) < 16
    return replace(scene, image=image, labels=np.where(small, IGNORED, scene.labels))


def _pole(
    artwork: Artwork, photo: np.ndarray, size: float, rng: np.random.Generator
) -> list[tuple[np.ndarray, int, float]]:
    """From the top down, each sign's picture, label and width."""
    shares = np.array(list(SHARES.values()))
    family = str(rng.choice(list(SHARES), p=shares / shares.sum()))
    if family == "decoy":
        face = artwork.decoy(photo, rng)
        return [(face, DECOY, size * (face.shape[1] / len(face)) ** 0.7)]
    if family == "prohibitory" and rng.random() < 0.08:
        return [(boards.lit_limit(rng), FAMILIES.index(family), size)]
    families = [family]
    while len(families) < 3 and rng.random() < 0.35:
        below = pick(("plate", "plate", "plate", "prohibitory", family), rng)
        families.append(family if family == "direction" else below)
    faces = [artwork.face(family, rng) for family in families]
    first = size * (faces[0].shape[1] / len(faces[0])) ** 0.8
    widths = [first, *(first * rng.uniform(0.8, 1.05, len(faces) - 1))]
    return list(zip(faces, map(FAMILIES.index, families), widths, strict=True))


def _erect(
    image: np.ndarray,
    members: Sequence[tuple[np.ndarray, int, float]],
    x: float,
    y: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Paste the signs one under another, and return their boxes."""
    face, label, width = members[0]
    if rng.random() < 0.7:
        half, grey = max(0.03 * min(width, 60), 0.5), image.mean(axis=None) * rng.uniform(0.4, 1.5)
        foot = round(x + half), round(y + width * rng.uniform(2, 4))
        cv2.rectangle(image, (round(x - half), round(y + width / 4)), foot, 3 * [grey], cv2.FILLED)
    oblique = rng.uniform(0.5, 0.9) if rng.random() < 0.15 else 1.0
    seed, boxes = rng.integers(2**32), []
    dark = face[len(face) // 5, face.shape[1] // 2, :3].tolist() == list(boards.BLACK)
    printed = len(members) == 1 and 0 <= label < FAMILIES.index("diamond")
    printed &= dark or rng.random() < 0.15
    for face, _, width in members:
        height = len(face) * width / face.shape[1]
        centre, longer = (x, y + height / 2), max(width * oblique, height)
        layers = [(face, longer)]
        if printed:
            layers.insert(0, (boards.backing(rng, dark), longer * rng.uniform(1.15, 1.5)))
        for layer, side in layers:
            layer = cv2.resize(layer, None, fx=oblique, fy=1, interpolation=cv2.INTER_AREA)
            # One seed gives the signs of a pole one pose and one light.
            box = paste(image, layer, centre, side, np.random.default_rng(seed), mounted=False)
        boxes.append(box)
        y += height * rng.uniform(1, 1.12)
    return np.array(boxes)
