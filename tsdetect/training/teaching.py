"""Add families and names to a model that exists, and say how it does on what was held out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.config import Config
from tsdetect.datasets.dataset import Example, families_of, restrict
from tsdetect.datasets.pictograms import load_pictogram, sign_name
from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.model.model import Model
from tsdetect.results import NO_SIGN, Box, Detection
from tsdetect.stages import geometry
from tsdetect.stages.naming.deep import DeepNamer
from tsdetect.stages.naming.namer import Namer, unit_rows
from tsdetect.stages.naming.reading import kind_of
from tsdetect.tracking.signs import PICTURE_MARGIN
from tsdetect.training.context import Context
from tsdetect.training.gathering import Extras
from tsdetect.training.naming.examples import worn
from tsdetect.training.naming.lessons import Lesson, seen, taught, views
from tsdetect.training.pipeline import train
from tsdetect.training.synthesis.damage import damage
from tsdetect.training.synthesis.pasting import paste
from tsdetect.video.images import read_image

SAME_LOOK = 0.7  # The cosine above which two windows show one kind of sign.
FOLDS = 5
TRIAL_RENDERS, TRIAL_SCENES = 100, 40
SMALLEST_CROP, LARGEST_CROP = 12, 128


class Material(NamedTuple):
    """Files by family. Without a `name`, a drawing has that of its file, and crops have none."""

    drawings: Mapping[str, Sequence[Path]]
    crops: Mapping[str, Sequence[Path]]
    name: str | None = None


def teach(
    base: Model, examples: Sequence[Example], material: Material, config: Config, context: Context
) -> tuple[Model, list[str]]:
    """A new family gets a pipeline of its own; pictures of a known one teach the namer."""
    labelled = [family for family in families_of(examples) if family not in base.families]
    given = list(dict.fromkeys([*material.drawings, *material.crops]))
    unknown = [family for family in given if family not in base.families]
    if not labelled and not given:
        raise UsageError(
            "the model knows all these families; give a new one, --pictogram, --crops or --name"
        )
    if unknown and not examples:
        raise UsageError(
            f"`{unknown[0]}` is a new family, which needs a folder of road frames as the data set; "
            f"to teach a name, give one of {', '.join(base.families)}"
        )
    lessons = [lesson for family in given for lesson in _lessons(material, family)]
    lessons = [lesson for lesson in lessons if material.name or lesson.family not in unknown]
    if lessons:
        _check(base, lessons)
    model, figures, shown, held_out = base, [], {}, {}
    for family in unknown:
        drawings, crops = material.drawings.get(family, []), material.crops.get(family, [])
        held_out[family] = crops[FOLDS - 1 :: FOLDS]
        shown[family] = [*drawings, *(crop for crop in crops if crop not in held_out[family])]
    if labelled or unknown:
        new = train(restrict(examples, labelled), config, context, Extras(shown))
        model = replace(
            base, pipelines=base.pipelines + new.pipelines, stats=base.stats | new.stats
        )
    for family in unknown:
        share = _found(model, family, held_out[family] or shown[family], examples, context)
        source = "held-out crops" if held_out[family] else "fresh renders"
        figures.append(f"{family}: found in {share:.0%} of {TRIAL_SCENES} scenes with {source}.")
    if lessons:
        model, figure = teach_crops(model, lessons, context)
        figures.append(figure)
    return model, figures


def teach_crops(
    base: Model, lessons: Sequence[Lesson], context: Context | None = None
) -> tuple[Model, str]:
    """The taught model, and a sentence on how it does. A picture with no box is a `Sign`'s."""
    context, namer = context or Context(), _check(base, lessons)
    lessons = [_boxed(lesson) for lesson in lessons]

    def look(index: int) -> np.ndarray:
        return seen(namer, lessons[index], context.rng("lesson", index))

    directions = list(context.map(look, range(len(lessons)), "Learning looks"))

    def learn(rows: Sequence[int]) -> Namer | DeepNamer:
        some, known = [lessons[row] for row in rows], [directions[row] for row in rows]
        return taught(namer, some, context.rng("lessons"), known)  # type: ignore[type-var]

    learnt, rows = learn(range(len(lessons))), range(len(lessons))
    labels = Counter(lesson[2:] for lesson in lessons)
    # A crop can be held out only if another teaches its label.
    spare = [row for row in rows if not lessons[row].is_drawing and labels[lessons[row][2:]] > 1]
    spare.sort(key=lambda row: str(lessons[row][2:]))
    tally: Counter[str] = Counter()
    for fold in context.track(range(FOLDS if spare else 0), "Trying held-out crops", FOLDS):
        without = learn([row for row in rows if row not in spare[fold::FOLDS]])
        for lesson in (lessons[row] for row in spare[fold::FOLDS]):
            tally[_outcome(without, lesson, lesson.image, lesson.box)] += 1
    source = "crops, each held out in turn"
    if not spare:
        source, rng = "fresh renders, which are easier than real signs", context.rng("trial")
        for lesson in context.track(lessons, "Trying renders", len(lessons)):
            pictures = worn(views(lesson, max(TRIAL_RENDERS // len(lessons), 4), rng), rng)
            tally.update(_outcome(learnt, lesson, *picture) for picture in pictures)
    names = list(dict.fromkeys(lesson.name for lesson in lessons if lesson.name))
    what = ", ".join(names) if 0 < len(names) <= 3 else f"{len(lessons)} pictures"
    right, wrong = (tally[key] / tally.total() for key in ("right", "wrong"))
    figure = f"Taught {what}: {right:.0%} right and {wrong:.0%} wrong on {tally.total()} {source}."
    if left := [name for name in names if {name, kind_of(name)}.isdisjoint(learnt.names)]:
        figure += f" Left out, as they look the same as a known name: {', '.join(left)}."
    return replace(base, namer=learnt), figure


def teach_name(
    base: Model, name: str, examples: Sequence[Example], context: Context
) -> tuple[Model, list[str]]:
    """Give `name` to the look that recurs in the labelled images and not in the others."""
    namer, detector = _namer(base), Detector(base)

    def signs_in(example: Example) -> list[tuple[Lesson, np.ndarray]]:
        image = read_image(example.path)
        lessons = [Lesson(*_cut(image, s.box), s.family, name) for s in detector.detect(image)]
        return [(one, seen(namer, one, context.rng("name")).mean(axis=0)) for one in lessons]

    found = list(context.map(signs_in, examples, "Finding signs"))
    rows = [(image, *sign) for image, signs in enumerate(found) for sign in signs]
    positive = np.array([bool(example.labels) for example in examples])
    if not any(positive[image] for image, _, _ in rows):
        raise TsdetectError("the model finds no sign in the labelled images; teach it as a family")
    images, families = np.array([row[0] for row in rows]), np.array([row[1].family for row in rows])
    directions = unit_rows(np.array([row[2] for row in rows]))
    alike = (directions @ directions.T > SAME_LOOK) & (families[:, None] == families)
    shown = np.zeros((len(examples), len(rows)), bool)
    np.logical_or.at(shown, images, alike)
    others = shown[~positive].sum(axis=0) / max((~positive).sum(), 1)
    support = shown[positive].mean(axis=0) - others
    if support.max() < 0.5:
        raise TsdetectError(
            "no one sign recurs in half of the labelled images; give frames that show it closer"
        )
    chosen = np.flatnonzero(alike[support.argmax()] & positive[images])
    model, figure = teach_crops(base, [rows[row][1] for row in chosen], context)
    return model, [figure]


def _lessons(material: Material, family: str) -> Iterator[Lesson]:
    for file in material.drawings.get(family, ()):
        name = sign_name(file.stem) if material.name is None else material.name
        yield Lesson(load_pictogram(file), None, family, name)
    for file in material.crops.get(family, ()):
        image = read_image(file)
        if min(image.shape[:2]) < SMALLEST_CROP:
            raise TsdetectError(f"{file} is under {SMALLEST_CROP} px across; give a larger crop")
        yield Lesson(*_cut(image, (0, 0, image.shape[1], len(image))), family, material.name)


def _cut(image: np.ndarray, box: Box) -> tuple[np.ndarray, Box]:
    """A small copy of the sign and its surroundings, with its box in that."""
    margin = PICTURE_MARGIN * max(box[2] - box[0], box[3] - box[1])
    left, top = (max(int(edge - margin), 0) for edge in box[:2])
    part = image[top : int(box[3] + margin), left : int(box[2] + margin)]
    size = np.ceil(np.multiply(part.shape[1::-1], min(LARGEST_CROP / max(part.shape), 1)))
    edges = np.subtract(box, (left, top, left, top)) * np.tile(size / part.shape[1::-1], 2)
    small = cv2.resize(part, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
    return small, tuple(edges.tolist())


def _boxed(lesson: Lesson) -> Lesson:
    if lesson.box or lesson.is_drawing:
        return lesson
    height, width = lesson.image.shape[:2]
    margin = min(height, width) * PICTURE_MARGIN / (1 + 2 * PICTURE_MARGIN)
    return lesson._replace(box=(margin, margin, width - margin, height - margin))


def _outcome(namer: Namer | DeepNamer, lesson: Lesson, image: np.ndarray, box: Box | None) -> str:
    assert box
    [sign] = namer(image, [Detection(box, 1.0, lesson.family or "other")])
    if not lesson.family:
        return "right" if sign.family == NO_SIGN else "null"
    if sign.family != lesson.family or (lesson.name and sign.name not in (None, lesson.name)):
        return "wrong"
    return "right" if sign.name or not lesson.name else "null"


def _found(
    model: Model, family: str, files: Sequence[Path], examples: Sequence[Example], context: Context
) -> float:
    """The share of these signs that are found, each pasted into one of the frames."""
    detector, faces = Detector(model, only=[family]), [load_pictogram(file) for file in files]

    def is_found(index: int) -> bool:
        rng, frame = context.rng("found", index), examples[index * len(examples) // TRIAL_SCENES]
        image = read_image(frame.path).copy()
        x, y = (image.shape[1::-1] * rng.uniform(0.2, (0.8, 0.6))).tolist()
        box = paste(image, faces[index % len(faces)], (x, y), rng.uniform(28, 72), rng)
        boxes = np.reshape([sign.box for sign in detector.detect(damage(image, rng, 0.5))], (-1, 4))
        return bool((geometry.overlaps(boxes, np.array([box])) >= 0.5).any())

    return sum(context.map(is_found, range(TRIAL_SCENES), "Trying the family")) / TRIAL_SCENES


def _check(model: Model, lessons: Sequence[Lesson]) -> Namer | DeepNamer:
    if not lessons:
        raise UsageError("there is nothing to learn from; give a drawing or some crops")
    if any(lesson.name is not None and not lesson.name.strip() for lesson in lessons):
        raise UsageError("a sign's name cannot be empty")
    return _namer(model)


def _namer(model: Model) -> Namer | DeepNamer:
    if model.namer is None:
        raise UsageError("this model names no signs; add names to one that does, such as `default`")
    return model.namer
