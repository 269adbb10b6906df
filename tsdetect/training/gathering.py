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
from tsdetect.training.synthesis.rendered import cut_grounds, paint_yellow, render, render_letters
from tsdetect.training.training_set import TrainingSet, cut_signs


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
        grounds, count = cut_grounds(scenes, context), config.train.signs.renders

        def draw(family: str) -> Crops:
            files = extras.drawings[family]
            index, rng = families.index(family), context.rng(f"draw {family}")
            return render(files, index, len(families), count, grounds, rng)

        drawn = Crops.join(context.map(draw, list(extras.drawings), "Rendering signs"))
        # Real signs are repeated until they weigh about as much as the drawn ones.
        repeats = [signs] * max(len(drawn) // max(len(signs), 1), 1)
        for family, outline in extras.yellow.items():
            own = signs.take(signs.families == families.index(family))
            copies = range(-(-count // max(2 * len(own), 1)))
            repeats += [paint_yellow(own, outline, context.rng(family, copy)) for copy in copies]
        signs = Crops.join([*repeats, drawn])
        held_out = Crops.join([held_out, drawn.take(np.arange(0, len(drawn), 50))])
        if extras.decoys:
            rng = context.rng("decoys")
            decoys = render(extras.decoys, BACKGROUND, len(families), 3 * count, grounds, rng)
            decoys = Crops.join([decoys, render_letters(len(families), 2 * count, grounds, rng)])
    if not len(signs):
        raise TsdetectError(
            "no family converged: nothing that looks alike recurs in its images; "
            "label more images, and give each family one shape"
        )
    return TrainingSet(
        families, scenes, signs, held_out or signs, Sift.of(config.features), context, decoys
    )
