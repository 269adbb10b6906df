"""The data sets that `default` learns from, with this project's labels added to their own."""

import csv
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tsdetect.datasets.dataset import read_dataset
from tsdetect.datasets.pictograms import load_catalogue, load_pictogram
from tsdetect.results import FAMILIES
from tsdetect.training.deep.scenes import ANY_FAMILY, DECOY, IGNORED, Scene
from tsdetect.training.deep.staging import Artwork, cut_out
from tsdetect.video.images import find_images, read_image

LABELS = Path(__file__).with_name("labels")
CODES = {family: index for index, family in enumerate(FAMILIES)}
CODES |= {"sign": ANY_FAMILY, "?": IGNORED, "decoy": DECOY}
BDD_SIZE = 1280, 720  # What its boxes describe; the frames are stored square.
ROADSIGNS = {"crosswalk": "sign", "speedlimit": "prohibitory", "trafficlight": "none"}
# The first prefix that a folder of crops starts with gives its family.
CROPS = {
    "tt100k": {"ip": "crossing", "io": None, "i": "mandatory", "pg": "yield", "pne": "no-entry"}
    | {"pn": "no-parking", "po": None, "pr": "end-of-restriction", "ps": "stop"}
    | {"p": "prohibitory", "w": "danger"},
    "lisa": dict.fromkeys(("speedLimit", "keepRight", "rightLane", "truck"), "regulation")
    | dict.fromkeys(("added", "curve", "dip", "laneEnds", "merge", "pedestrian"), "diamond")
    | dict.fromkeys(("signalAhead", "slow", "stopAhead", "turn", "yieldAhead"), "diamond"),
}
CROPS_PER_CLASS = 40


@dataclass(frozen=True)
class Frame:
    path: Path
    source: str
    boxes: list[tuple[float, ...]]
    labels: list[str]

    @property
    def is_held_out(self) -> bool:
        """A tenth of BDD100K's rides, and of GTSDB's frames in runs of five."""
        if self.source == "gtsdb":
            return int(self.path.stem) % 50 >= 45
        return self.source == "bdd" and zlib.crc32(self.path.name[:8].encode()) % 10 == 0

    def read(self) -> Scene:
        image = read_image(self.path)
        if self.source == "bdd":
            image = cv2.resize(image, BDD_SIZE, interpolation=cv2.INTER_CUBIC)
        boxes = np.array(self.boxes, np.float32).reshape(-1, 4)
        labels = np.array([CODES[label] for label in self.labels], int)
        return Scene(image, boxes, labels, self.source, exhaustive=self.source != "roadsigns")


def list_frames(data: Path, commercial: bool) -> list[Frame]:
    added = defaultdict(list)
    for file, *box, family in _table("unboxed.csv"):
        added[data / file].append((tuple(map(float, box)), family))
    examples = {
        "gtsdb": read_dataset(data / "gtsdb/train", boxes=True),
        "backgrounds": read_dataset(data / "backgrounds", unlabelled=True),
        "roadsigns": read_dataset(data / "roadsigns", True, ROADSIGNS),
    }
    frames = []
    for source, some in examples.items():
        for example in some:
            signs = [(sign.box, sign.family) for sign in example.signs] + added[example.path]
            frames.append(Frame(example.path, source, [s[0] for s in signs], [s[1] for s in signs]))
    return frames if commercial else [*frames, *_bdd(data / "bdd/train")]


def read_artwork(data: Path, commercial: bool) -> Artwork:
    files = load_catalogue().files(data / "pictograms")
    # The namer knows the green bus stop as a disc to leave unnamed; it is no `mandatory` sign.
    files["mandatory"].remove(data / "pictograms/information--bus-stop--g1.svg")
    for stem, family in _table("pictograms.csv"):
        files.setdefault(family, []).append(data / "pictograms" / f"{stem}.svg")
    drawings = {family: list(map(load_pictogram, paths)) for family, paths in files.items()}
    photos = defaultdict(list)
    for name, prefixes in {} if commercial else CROPS.items():
        for folder in sorted((data / name).glob("*/")):
            family = next(
                (f for start, f in prefixes.items() if folder.name.startswith(start)), None
            )
            if family:
                outline = drawings[family][0]
                photos[family] += [cut_out(photo, outline) for photo in _clearest(folder)]
    return Artwork(drawings, {family: some for family, some in photos.items() if some})


def _clearest(folder: Path) -> list[np.ndarray]:
    """Crops that are large and face the camera, so that their family's outline fits them."""
    photos = [read_image(path) for path in find_images(folder)]
    facing = [p for p in photos if len(p) >= 30 and 0.72 < p.shape[1] / len(p) < 1.25]
    return facing[:: len(facing) // CROPS_PER_CLASS + 1]


def _bdd(folder: Path) -> Iterator[Frame]:
    families = {(ride, int(index)): family for ride, index, family in _table("bdd.csv")}
    boxes = defaultdict(list)
    for line in (folder / "gt.txt").read_text().splitlines():
        file, left, top, right, bottom, _ = line.split(";")
        boxes[Path(file).stem].append((int(left), int(top), int(right) + 1, int(bottom) + 1))
    for path in find_images(folder):
        labels = [families.get((path.stem, i), "sign") for i in range(len(boxes[path.stem]))]
        yield Frame(path, "bdd", boxes[path.stem], labels)


def _table(name: str) -> list[list[str]]:
    return list(csv.reader((LABELS / name).read_text().splitlines()))[1:]
