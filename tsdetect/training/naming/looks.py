"""The prototypes of a trained network: one for each look of a sign, rendered or real."""

from collections import defaultdict
from collections.abc import Sequence
from copy import replace

import cv2
import numpy as np

from tsdetect.datasets.pictograms import sign_name
from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.naming.deep import DeepNamer, Scoring
from tsdetect.stages.naming.namer import unit_rows
from tsdetect.training.context import Context
from tsdetect.training.naming.batches import Batches
from tsdetect.training.naming.examples import framed, photograph
from tsdetect.training.naming.subjects import Drawing
from tsdetect.training.synthesis.numbered import Draw
from tsdetect.training.synthesis.rendered import BoxedImage

RENDERS, MOST_CROPS, FEWEST_CROPS = 12, 64, 4  # For one prototype.
LEGIBLE = 28  # Pixels across a sign, at the least, for its prototype.
RARE, BORROWED = -2.0, -1.0  # The priors of a rare sign, and of a shape that no drawing gives it.
PICTURE = 48


def with_looks(
    network: IntegerNetwork, batches: Batches, drawings: Sequence[Drawing], context: Context
) -> DeepNamer:
    nothing, rng = np.empty(0), context.rng("looks")
    namer = DeepNamer(network, batches.window, nothing, (), (), nothing, Scoring(), {})
    looks = []
    subjects = [subject for subject in batches.subjects if subject.share]
    for subject in context.track(subjects, "Looks", len(subjects)):
        for index, (family, draw) in enumerate(subject.draws.items()):
            pictures = renders(draw, RENDERS * (1 + subject.is_common), batches.scenes, rng)
            prior = RARE * (not subject.is_common) + BORROWED * index
            looks.append((directions(namer, pictures, rng).mean(0), subject.name, family, prior))
    drawn = unit_rows(np.array([look[0] for look in looks]))
    names, classes = np.array([look[1] for look in looks]), defaultdict(list)
    for crop in batches.crops:
        classes[crop.folder.parts[:1], crop.family, crop.names].append((crop.image, crop.box))
    for (_, family, choice), pictures in classes.items():
        seen = directions(namer, pictures[:: len(pictures) // MOST_CROPS + 1], rng)
        # Where a class mixes two signs, such as left and right, the drawings sort its crops.
        rows = np.flatnonzero(np.isin(names, choice))
        nearest = names[rows[(seen @ drawn[rows].T).argmax(axis=1)]] if len(rows) else names[:0]
        for name, count in zip(*np.unique(nearest, return_counts=True), strict=True):
            if count >= FEWEST_CROPS:
                looks.append((seen[nearest == name].mean(axis=0), str(name), family, 0.0))
    prototypes, known, families, priors = zip(*looks, strict=True)
    thumbnails: dict[str, bytes] = {}
    for drawing in sorted(drawings, key=lambda drawing: not drawing.is_common):
        if (name := sign_name(drawing.stem)) not in thumbnails and drawing.name in known:
            thumbnails[name] = thumbnail(drawing.face)
    return replace(
        namer,
        prototypes=unit_rows(np.array(prototypes)).astype(np.float16),
        names=known,
        families=families,
        priors=np.array(priors, np.float32),
        pictures=thumbnails,
    )


def renders(
    draw: Draw, count: int, scenes: np.ndarray, rng: np.random.Generator
) -> list[BoxedImage]:
    return [photograph(draw(rng)[0], scenes, rng, LEGIBLE) for _ in range(count)]


def directions(
    namer: DeepNamer, pictures: Sequence[BoxedImage], rng: np.random.Generator
) -> np.ndarray:
    return namer.look(framed(pictures, namer.window, rng, slack=0.5))[0]


def thumbnail(picture: np.ndarray) -> bytes:
    scale = PICTURE / max(picture.shape[:2])
    size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".webp", small, (cv2.IMWRITE_WEBP_QUALITY, 50))[1].tobytes()
