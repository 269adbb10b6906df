"""Teach a namer from a drawing or a few crops. Its network does not change."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from copy import replace
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.errors import UsageError
from tsdetect.results import NO_SIGN, Box
from tsdetect.stages.naming.deep import Correction, DeepNamer
from tsdetect.stages.naming.namer import Namer, unit_rows
from tsdetect.stages.naming.reading import MEASURES, kind_of
from tsdetect.stages.windows import normalise
from tsdetect.training.naming.examples import framed, photograph, worn
from tsdetect.training.naming.looks import LEGIBLE, thumbnail
from tsdetect.training.naming.subjects import Drawing, ways_to_draw
from tsdetect.training.synthesis import faces, symbols
from tsdetect.training.synthesis.rendered import GROUND, BoxedImage

RENDERS, VIEWS = 256, 32  # Of a drawing, and of a crop.
SAME_KIND = 0.6  # The cosine from which crops of one name share a prototype.
# Priors. Real signs lie further from a look that the network never learnt, most from a drawn one.
DRAWN, SEEN = 5.0, 2.0
CORRECTED = 0.85  # The cosine from which a sign gets the family that a crop was given.


class Lesson(NamedTuple):
    """A BGRA drawing, or a BGR picture with the sign's `box`. Without a `name` it teaches only the
    family, and without a `family` that it is no sign."""

    image: np.ndarray
    box: Box | None
    family: str | None
    name: str | None = None

    @property
    def is_drawing(self) -> bool:
        return self.image.shape[2] == 4


def views(lesson: Lesson, count: int, rng: np.random.Generator) -> list[BoxedImage]:
    """The sign as other cameras might show it, and a drawing as other makers would draw it."""
    if not lesson.is_drawing:
        assert lesson.box
        picture = lesson.image, lesson.box
        return [*[picture] * (count - count // 2), *worn([picture] * (count // 2), rng)]
    family, scale = lesson.family or "", faces.SIZE / max(lesson.image.shape)
    face = cv2.resize(lesson.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    symbol = symbols.lift(face, family) if family in symbols.SHAPES else None
    draw = ways_to_draw(Drawing(lesson.name or "", family, face, True), symbol)[family]
    # The namer has learnt to disregard what lies around a sign, so blurs will do.
    blurs = rng.normal(rng.uniform(40, 200, (32, 1, 1, 1)), 30, (32, 8, 8, 3)).clip(0, 255)
    scenes = np.array([cv2.resize(blur.astype(np.uint8), (GROUND, GROUND)) for blur in blurs])
    return [photograph(draw(rng)[0], scenes, rng, LEGIBLE) for _ in range(count)]


def seen(namer: Namer | DeepNamer, lesson: Lesson, rng: np.random.Generator) -> np.ndarray:
    """The directions of a lesson's views."""
    pictures = views(lesson, RENDERS if lesson.is_drawing else VIEWS, rng)
    windows = framed(pictures, namer.window, rng, slack=0.5)
    if isinstance(namer, Namer):
        return unit_rows(namer.network(normalise(windows)))
    return namer.look(windows)[0]


def taught[N: (Namer, DeepNamer)](
    namer: N,
    lessons: Sequence[Lesson],
    rng: np.random.Generator,
    directions: Sequence[np.ndarray] | None = None,
) -> N:
    """`directions` are what `seen` gives for each lesson, if that is known already."""
    if directions is None:
        directions = [seen(namer, lesson, rng) for lesson in lessons]
    looks: dict[tuple[str, str], list[list[int]]] = defaultdict(list)
    means = [unit_rows(some.mean(axis=0)) for some in directions]
    for index, lesson in enumerate(lessons):
        if lesson.name and lesson.family:
            groups = looks[lesson.name, lesson.family]
            alike = (g for g in groups if max(means[i] @ means[index] for i in g) >= SAME_KIND)
            if (group := next(alike, None)) is None:
                groups.append(group := [])
            group.append(index)
    for (name, family), groups in looks.items():
        for group in groups:
            together = np.concatenate([directions[index] for index in group])
            if isinstance(namer, Namer):
                # One look that it cannot tell from another must not cost a whole review.
                with suppress(UsageError) if len(looks) > 1 else nullcontext():
                    namer = namer.with_look(unit_rows(together.mean(axis=0)), name, family)
            else:
                namer = _with_look(namer, together, lessons[group[0]])
    if isinstance(namer, Namer):
        return namer
    corrections = [
        Correction(mean, CORRECTED, lesson.family or NO_SIGN)
        for lesson, mean in zip(lessons, means, strict=True)
        if not lesson.is_drawing
    ]
    return _with_corrections(namer, corrections)


def _with_corrections(namer: DeepNamer, corrections: list[Correction]) -> DeepNamer:
    return replace(namer, corrections=(*namer.corrections, *corrections))


def _with_look(namer: DeepNamer, directions: np.ndarray, lesson: Lesson) -> DeepNamer:
    assert lesson.name and lesson.family
    prototype = unit_rows(directions.mean(axis=0))
    # A look never says which number a sign has, or one correction would claim every limit.
    name = kind_of(lesson.name)
    picture = lesson.image
    if lesson.box and not lesson.is_drawing:
        left, top, right, bottom = (max(round(edge), 0) for edge in lesson.box)
        picture = picture[top : bottom + 1, left : right + 1]
    return replace(
        namer,
        prototypes=np.vstack([namer.prototypes, prototype], dtype=np.float16),
        names=(*namer.names, name),
        families=(*namer.families, lesson.family),
        priors=np.append(namer.priors, np.float32(DRAWN if lesson.is_drawing else SEEN)),
        pictures=({} if name in MEASURES else {name: thumbnail(picture)}) | namer.pictures,
    )
