"""Learn a `Namer` from real crops and rendered drawings, and teach one a further name."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import replace
from functools import partial
from pathlib import Path

import numpy as np

from tsdetect.config import Count, Section, Share
from tsdetect.stages.naming import Namer, unit_rows
from tsdetect.stages.network import Network
from tsdetect.stages.windows import Window, normalise
from tsdetect.training.naming.examples import (
    WINDOW,
    Crop,
    as_crop,
    cut_scenes,
    jittered_windows,
)
from tsdetect.training.naming.subjects import Subject, as_drawn, gather_subjects, mirrored
from tsdetect.training.solvers.network import Parameter, Trainer
from tsdetect.training.synthesis.damage import damage
from tsdetect.training.synthesis.rendered import BoxedImage

LAYERS = ((4, 2, 32), (3, 2, 64), (3, 1, 64), (3, 2, 128), (0, 1, 256), (1, 1, 128))
BATCH = 64
STEPS_PER_ROUND = 192
WINDOWS_PER_PICTURE = 3


class NamerSettings(Section, frozen=True):
    """`scale` to `real_prior` shape the loss; the last two only turn likeness into a score."""

    steps: Count = 30_000
    seed: int = 0
    rate: float = 4e-3
    decay: float = 0.05
    real_share: Share = 0.2
    damage: float = 0.7
    scale: float = 20.0
    margin: float = 0.15
    floor: float = 0.35
    real_prior: float = 6.0
    renders_per_prototype: Count = 48
    sharpness: float = 30.0
    unknown_likeness: float = 0.66


def learn_namer(
    crops: Sequence[Crop],
    pictograms: Path,
    backgrounds: Iterable[np.ndarray],
    settings: NamerSettings | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    without: Collection[str] = (),
) -> Namer:
    """`progress` hears of steps done and steps in all. Names in `without` are left out wholly."""
    settings = settings or NamerSettings()
    rng = np.random.default_rng(settings.seed)
    crops = _with_mirrors([crop for crop in crops if crop.name not in without])
    scenes = cut_scenes(backgrounds, rng)
    subjects, nonsense = gather_subjects(pictograms, crops, without)
    loss = _Loss(subjects, crops, settings, rng)
    trainer = Trainer(
        (WINDOW.size, WINDOW.size, 3),
        LAYERS,
        settings.steps,
        rng,
        settings.rate,
        settings.decay,
        [loss.axes],
    )
    sources = [*subjects, nonsense]
    counts = Counter(crop.name for crop in crops)
    crop_weights = np.array([counts[crop.name] ** -0.5 for crop in crops])
    source_weights = np.array([source.weight for source in sources])

    while trainer.done < settings.steps:
        steps = min(STEPS_PER_ROUND, settings.steps - trainer.done)
        count = math.ceil(steps * BATCH / WINDOWS_PER_PICTURE)
        real = _choose(crop_weights, round(count * settings.real_share), rng)
        drawn = _choose(source_weights, count - len(real), rng)
        pictures = [(crops[i].image, crops[i].box) for i in real]
        pictures += [as_crop(sources[i].drawing(rng), scenes, rng) for i in drawn]
        pictures = [_damaged(picture, settings.damage, rng) for picture in pictures]
        windows = jittered_windows(pictures, WINDOW, WINDOWS_PER_PICTURE, rng)
        targets = np.concatenate([loss.crop_subjects[real], drawn]).repeat(WINDOWS_PER_PICTURE)
        for batch in rng.permutation(len(windows))[: steps * BATCH].reshape(steps, BATCH):
            is_real = batch < len(real) * WINDOWS_PER_PICTURE
            trainer.step(normalise(windows[batch]), partial(loss.gradient, targets[batch], is_real))
        progress(trainer.done, settings.steps)

    network = trainer.freeze()
    rows = []
    for subject in subjects:
        if subject.family and subject.draw:
            rendered = _rendered_prototype(network, WINDOW, subject, scenes, settings, rng)
            rows.append((rendered, subject.name if subject.reported else "", subject.family))
    for family, name in dict.fromkeys((crop.family, crop.name) for crop in crops):
        pictures = [(c.image, c.box) for c in crops if (c.family, c.name) == (family, name)]
        rows.append((_prototype(network, WINDOW, pictures, rng), name, family))
    prototypes, names, families = zip(*rows, strict=True)
    return Namer(
        network,
        np.array(prototypes),
        names,
        families,
        settings.sharpness,
        settings.unknown_likeness,
        WINDOW,
    )


def add_name(
    namer: Namer,
    name: str,
    family: str,
    pictogram: np.ndarray,
    backgrounds: Iterable[np.ndarray],
    rng: np.random.Generator,
) -> Namer:
    """`namer` with one more prototype, from a BGRA drawing. The network does not change."""
    subject = Subject(family, name, True, 1.0, as_drawn(pictogram))
    settings = NamerSettings(renders_per_prototype=256)
    scenes = cut_scenes(backgrounds, rng)
    prototype = _rendered_prototype(namer.network, namer.window, subject, scenes, settings, rng)
    return namer.with_look(prototype, name, family)


class _Loss:
    """Softmax over cosines with a margin (CosFace), with one axis for each subject.

    One more column of fixed cosine is the target of nonsense signs. A rendered sign must match
    its own subject, and a real one any subject of its name.
    """

    def __init__(
        self,
        subjects: Sequence[Subject],
        crops: Sequence[Crop],
        settings: NamerSettings,
        rng: np.random.Generator,
    ) -> None:
        self.settings = settings
        self.axes = Parameter(rng.normal(0, 0.1, (len(subjects), LAYERS[-1][2])), settings.decay)
        keys = [(subject.family, subject.name) for subject in subjects]
        first = {key: keys.index(key) for key in set(keys)}
        self.meanings = np.array([*(first[key] for key in keys), len(keys)])
        self.crop_subjects = np.array([first[crop.family, crop.name] for crop in crops], int)
        # Real crops only ever show a few of the names. Granting them that knowledge here leaves
        # the network nothing to gain from telling a photograph from a rendering.
        has_crops = np.isin(self.meanings, self.crop_subjects)
        self.real_prior = (settings.real_prior * has_crops).astype(np.float32)

    def gradient(self, targets: np.ndarray, is_real: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        settings = self.settings
        directions, axes = unit_rows(outputs), unit_rows(self.axes.values)
        logits = np.full((len(outputs), len(axes) + 1), settings.floor, np.float32)
        logits[:, :-1] = directions @ axes.T
        same_name = self.meanings[targets, None] == self.meanings
        right = same_name & is_real[:, None]
        right[np.arange(len(targets)), targets] = True
        logits[right] -= settings.margin
        logits *= settings.scale
        logits[is_real] += self.real_prior
        # Smaller odds would turn into slow denormal numbers further on.
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
        odds[same_name & ~right] = 0
        wanted = odds * right
        slope = odds / odds.sum(axis=1, keepdims=True) - wanted / wanted.sum(axis=1, keepdims=True)
        slope = slope[:, :-1] * (settings.scale / len(outputs))
        self.axes.gradient = _through_unit(slope.T @ directions, axes, self.axes.values)
        return _through_unit(slope @ axes, directions, outputs)


def _through_unit(gradient: np.ndarray, units: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Carry a gradient back through `unit_rows`."""
    across = gradient - units * np.einsum("ij,ij->i", gradient, units)[:, None]
    return across / (np.einsum("ij,ij->i", vectors, units)[:, None] + 1e-6)


def _damaged(picture: BoxedImage, strength: float, rng: np.random.Generator) -> BoxedImage:
    """Small signs are spared, since little is needed to make them illegible."""
    image, box = picture
    return damage(image, rng, strength * min((box[3] - box[1]) / WINDOW.size, 1.3) ** 1.5), box


def _choose(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    if not len(weights):
        return np.empty(0, int)
    return rng.choice(len(weights), count, p=weights / weights.sum())


def _with_mirrors(crops: list[Crop]) -> list[Crop]:
    """Add the mirror images that show a name which has real crops itself."""
    names = {crop.name for crop in crops}
    mirrors = []
    for crop in crops:
        name = mirrored(crop.name)
        if name is not None and name in names:
            left, top, right, bottom = crop.box
            width = crop.image.shape[1]
            box = width - right, top, width - left, bottom
            mirrors.append(replace(crop, image=crop.image[:, ::-1].copy(), box=box, name=name))
    return crops + mirrors


def _rendered_prototype(
    network: Network,
    window: Window,
    subject: Subject,
    scenes: np.ndarray,
    settings: NamerSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    count = settings.renders_per_prototype
    fresh = replace(subject, uses_per_style=4)
    return _prototype(
        network, window, [as_crop(fresh.drawing(rng), scenes, rng) for _ in range(count)], rng
    )


def _prototype(
    network: Network, window: Window, pictures: Sequence[BoxedImage], rng: np.random.Generator
) -> np.ndarray:
    maps = normalise(jittered_windows(pictures, window, 1, rng), window.cast_removed, window.limit)
    return unit_rows(unit_rows(network(maps)).mean(axis=0))
