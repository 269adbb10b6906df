"""Gather the second round's signs: real ones, drawn ones and decoys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tsdetect.config import Config
from tsdetect.datasets.dataset import Example
from tsdetect.errors import TsdetectError
from tsdetect.stages.features import Sift
from tsdetect.training.context import Context
from tsdetect.training.synthesis.crops import BACKGROUND, Crops
from tsdetect.training.synthesis.rendered import (
    cut_grounds,
    paint_yellow,
    render_crops,
    render_letters,
)
from tsdetect.training.training_set import TrainingSet, cut_signs
from tsdetect.video.images import read_image

GROUND_FRAMES = 200


@dataclass(frozen=True)
class Extras:
    """What a model may learn from beside its data set."""

    drawings: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    decoys: Sequence[Path] = ()  # Drawings of signs that belong to no family.
    positives: Sequence[Example] = ()  # Boxed signs in images whose background cannot be trusted.
    # Families that some countries paint yellow, each with a drawing of its outline.
    yellow: Mapping[str, Path] = field(default_factory=dict)


def gather(
    scenes: Sequence[Example],
    held: Sequence[Example],
    families: tuple[str, ...],
    config: Config,
    context: Context,
    extras: Extras,
) -> TrainingSet:
    signs = cut_signs([*scenes, *extras.positives], families, context)
    held_out, decoys = cut_signs(held, families, context), None
    if extras.drawings:
        grounds, count = _grounds(scenes, context), config.train.signs.renders
        if not len(grounds):
            raise TsdetectError("no background to draw signs on; add road frames without signs")

        def draw(purpose: str, count: int, grounds: np.ndarray) -> Crops:
            def one(family: str) -> Crops:
                files, rng = extras.drawings[family], context.rng(f"{purpose} {family}")
                index = families.index(family)
                return render_crops(files, index, len(families), count, grounds, rng)

            return Crops.join(context.map(one, list(extras.drawings), "Rendering signs"))

        drawn = draw("draw", count, grounds)
        # Real signs are repeated until they weigh about as much as the drawn ones.
        repeats = [signs] * max(len(drawn) // max(len(signs), 1), 1)
        for family, outline in extras.yellow.items():
            own = signs.take(signs.families == families.index(family))
            copies = range(-(-count // max(2 * len(own), 1)))
            repeats += [paint_yellow(own, outline, context.rng(family, copy)) for copy in copies]
        signs = Crops.join([*repeats, drawn])
        others = _grounds(held or scenes, context)
        unseen = draw("validate", max(count // 10, 20), others if len(others) else grounds)
        held_out = Crops.join([held_out, unseen])
        if extras.decoys:
            rng = context.rng("decoys")
            decoys = render_crops(extras.decoys, BACKGROUND, len(families), 3 * count, grounds, rng)
            decoys = Crops.join([decoys, render_letters(len(families), 2 * count, grounds, rng)])
    if not len(signs):
        raise TsdetectError(
            "no family converged: nothing that looks alike recurs in its images; "
            "label more images, and give each family one shape"
        )
    # A draft holds nothing out, and its filters' margins come from the training signs.
    return TrainingSet(
        families, scenes, signs, held_out or signs, Sift.of(config.features), context, decoys
    )


def _grounds(scenes: Sequence[Example], context: Context) -> np.ndarray:
    def cut(index: int) -> np.ndarray:
        scene = scenes[index]
        return cut_grounds(read_image(scene.path), scene.boxes, context.rng("grounds", index))

    chosen = context.rng("grounds").permutation(len(scenes))[:GROUND_FRAMES].tolist()
    return np.concatenate(list(context.map(cut, chosen, "Cutting backgrounds")))
