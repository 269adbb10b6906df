"""The drawings and real crops that the namer learns from, with this project's labels."""

import csv
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from tsdetect.datasets.pictograms import load_catalogue, load_pictogram
from tsdetect.stages.naming.reading import MEASURES, SPEED, Number, kind_of, number_in
from tsdetect.training.naming.examples import Crop
from tsdetect.training.naming.subjects import Drawing
from tsdetect.training.synthesis.faces import SIZE

LABELS = Path(__file__).with_name("labels")
# The families of the drawings that neither list of families has. The first match counts.
UNLISTED = {
    "--(bus-stop-ahead|camera|stop-ahead--g1|yield-ahead|road-bump-with)": "diamond",
    "^warning": "danger",
    "^information--(pedestrians|bicycles)-crossing": "crossing",
    "^information": "information",
    "--stop--": "stop",
    "--no-parking--": "no-parking",
    "": "regulation",
}
# Beside those that configs/pictograms.yaml names, these are met often. They are shown more, and
# win where two signs look alike.
COMMON = re.compile(
    r"""(regulatory--(one-way-|keep-|go-straight--|turn-(left|right)--|no-turn-on-red|wrong-way
        |do-not-(pass|block)|lane-control|all-way|priority-over|no-parking-or|no-stopping--g1
        |road-closed--g2|reversible|dual-lanes-(turn|go-straight)|stop-here|u-turn|no-straight)
    |information--(parking--g[12]|dead-end--|dead-end-except|motorway--|end-of-motorway|hospital
        |living-street|end-of-living|bus-stop|gas-station|tunnel--|limited-access|road-bump|airport
        |end-of-limited|disabled-persons--g1|pedestrians-crossing|built-up|end-of-built|tram-bus)
    |complementary--(chevron|obstacle|trucks--|buses--|except-bicycles|when-|one-direction|keep-
        |both-directions|priority-route|tow-away|turn-|pass-|go-(left|right)|trailers|snow--)
    |warning--(pedestrians-crossing|traffic-signals|stop-ahead|yield-ahead|curve-(left|right)--
        |turn-(left|right)--|crossroads|traffic-merges-(left|right)--|added-lane-(left|right)
        |road-narrows(-left|-right)?--|school-zone|children|t-roads|roundabout|road-bump--
        |junction-with-a-side-road-perp|double-curve|winding-road-first|two-way|roadworks--
        |bicycles-crossing|wild-animals|slippery-road|railroad-crossing|divided-highway--))""",
    re.VERBOSE,
)
# Three show a number of their own, and one shows a slope that rises.
LEFT_OUT = re.compile("warning--steep-(ascent--g3|descent--g[346])")
# From the draft.
WITHHELD_NUMBERS = ("35", "55", "65", "110", "4.2")
WITHHELD_CLASSES = 8


def read_drawings(data: Path) -> list[Drawing]:
    families = dict(_rows(LABELS / "pictograms.csv"))
    named = set()
    for family, members in load_catalogue().families.items():
        families |= dict.fromkeys(members.named + members.unnamed, family)
        named.update(members.named)
    drawings = []
    for path in sorted((data / "pictograms").glob("*.svg")):
        stem = path.stem
        family = families.get(stem) or next(
            f for key, f in UNLISTED.items() if re.search(key, stem)
        )
        # Arrows in a red ring are Latin America's, and rare beside Europe's prohibitions.
        is_common = stem in named or (family != "prohibitory" and bool(COMMON.match(stem)))
        drawings.append(Drawing(stem, family, load_pictogram(path, SIZE), is_common))
    return [drawing for drawing in drawings if not LEFT_OUT.match(drawing.stem)]


def read_crops(data: Path, part: str) -> list[Crop]:
    """`gtsrb/train`, `gtsrb/test`, `tt100k` or `lisa`, but for classes that no drawing shows."""
    labels = {key: (family, names) for key, family, names in _rows(LABELS / "names.csv")}
    classes = {int(key): (family, name) for key, family, name in _rows(data / "classes.csv")}
    crops = []
    for folder in sorted((data / part).glob("*/")):
        if part.startswith("gtsrb"):
            family, name = classes[int(folder.name)]
            value = number_in(name)
            names, number = kind_of(name), Number(f"{value:g}") if value else None
        elif f"{part}/{folder.name}" in labels:
            (family, names), number = labels[f"{part}/{folder.name}"], None
        elif (found := re.fullmatch(r"(\D+)([1-9][\d.]*)", folder.name)) and (
            label := labels.get(f"{part}/{found[1]}N")
        ):
            family, names = label
            is_speed = MEASURES[names] == SPEED
            number = Number(found[2], "mph" if is_speed and part == "lisa" else MEASURES[names][0])
        else:
            continue
        for path in sorted(folder.glob("*.webp")):
            image = cv2.imread(str(path))
            assert image is not None, path
            height, width = image.shape[:2]
            # GTSRB leaves a tenth of the sign's size around it, and at least five pixels.
            x, y = (
                min(max(5.0, side / 12), side / 4) * part.startswith("gtsrb")
                for side in (width, height)
            )
            track = f"{part}/{folder.name}/{path.stem.split('_')[0]}"
            box, place = (x, y, width - x, height - y), folder.relative_to(data)
            crops.append(Crop(image, box, family, tuple(names.split()), number, track, place))
    return crops


def is_held_out(crop: Crop) -> bool:
    """An eighth of the tracks, on which thresholds are chosen."""
    return zlib.crc32(crop.track.encode()) % 8 == 0


def withheld_classes(crops: Sequence[Crop]) -> tuple[list[str], list[str]]:
    """The names whose crops the draft lacks, and those of which it sees nothing. They are drawn
    at random from GTSRB's classes that have no number and share their family."""
    shared = ("danger", "prohibitory", "mandatory", "end-of-restriction")
    names = sorted({crop.names[0] for crop in crops if not crop.number and crop.family in shared})
    order = np.random.default_rng(0).permutation(names).tolist()
    return order[:WITHHELD_CLASSES], order[WITHHELD_CLASSES : 2 * WITHHELD_CLASSES]


def _rows(file: Path) -> list[list[str]]:
    return list(csv.reader(file.read_text().splitlines()))[1:]
