"""Small memory cards: drives with scenery, so that their copies can be told from other drives."""

import csv
from pathlib import Path

import cv2
import fakes
import numpy as np

RATE = 15
PASSES = (3, 27, fakes.RED), (24, 50, fakes.BLUE)  # first and last frame of each sign


def road(seed=0, frames=60, speed=4.0):
    """Scenery that slides by, with two signs."""
    coarse = np.random.default_rng(seed).integers(40, 220, (8, 60), np.uint8)
    scenery = cv2.resize(coarse, (1500, 192), interpolation=cv2.INTER_CUBIC)
    images = []
    for index in range(frames):
        left = round(index * speed)
        image = cv2.cvtColor(scenery[:, left : left + 320], cv2.COLOR_GRAY2BGR)
        for row, (first, last, colour) in enumerate(PASSES):
            if first <= index < last:
                left, top = 190 + 2 * (index - first), 20 + 60 * row
                image[top : top + 40, left : left + 40] = colour
        images.append(image)
    return images


def film(name, images=None, width=320, rate=RATE):
    images = road() if images is None else images
    size = width, width * 3 // 5
    small = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
    written = fakes.write_video(Path("clip.mp4"), small, rate, options={"preset": "ultrafast"})
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return written.rename(name)


def signs(folder="runs"):
    with Path(folder, "signs.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path: path.read_bytes() for path in files}


def is_intact(before):
    return bool(before) and all(path.read_bytes() == data for path, data in before.items())
