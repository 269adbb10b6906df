"""The namer of `default`. To learn it alone, and put it into a model:

python -m recipes.names DATA --model default --out named.npz
"""

from copy import replace
from math import ceil
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from recipes.signs import WITHHELD_NUMBERS, is_held_out, read_crops, read_drawings, withheld_classes
from tsdetect.cli.process import claim_process
from tsdetect.model.model import Model
from tsdetect.stages.naming.deep import DeepNamer
from tsdetect.training.context import Context
from tsdetect.training.naming.examples import cut_scenes
from tsdetect.training.naming.naming import Stage, learn_namer
from tsdetect.video.images import find_images, read_image

# The draft sees one country, and not all of its signs. What it makes of the rest shows how the
# namer will do on signs and countries that no set has. The second stage then learns from all.
DRAFT_STEPS, DRAFT_RATE = 2000, 2.5e-3
STEPS, RATE = 3000, 2e-3


def learn_names(
    data: Path, commercial: bool, effort: float, cache: Path, draft: bool = False
) -> DeepNamer:
    claim_process()
    torch.set_num_threads(1)
    german = [crop for crop in read_crops(data, "gtsrb/train") if not is_held_out(crop)]
    drawn_only, unknown = withheld_classes(german)
    shown = [crop for crop in german if crop.names[0] not in drawn_only]
    stages = [Stage(ceil(effort * DRAFT_STEPS), DRAFT_RATE, shown, (*unknown, *WITHHELD_NUMBERS))]
    if not draft:
        others = [] if commercial else read_crops(data, "tt100k") + read_crops(data, "lisa")
        crops = german + [crop for crop in others if not is_held_out(crop)]
        stages.append(Stage(ceil(effort * STEPS), RATE, crops))
    frames = find_images(data / "backgrounds")[::2] + find_images(data / "gtsdb/train")[::12]
    scenes = cut_scenes(map(read_image, frames), np.random.default_rng(0))
    return learn_namer(read_drawings(data), scenes, stages, Context(threads=1, cache=cache))


def main(
    data: Path,
    out: Annotated[Path, typer.Option()],
    model: Annotated[str, typer.Option(help="The model that gets the namer.")] = "default",
    commercial: Annotated[
        bool, typer.Option("--commercial", help="Leave out TT100K and LISA.")
    ] = False,
    effort: Annotated[float, typer.Option(min=0.001, help="Times the usual steps.")] = 1.0,
    draft: Annotated[bool, typer.Option("--draft", help="Stop after the first stage.")] = False,
) -> None:
    base, cache = Model.load(model), out.with_name(f"{out.name}.cache")
    cache.mkdir(parents=True, exist_ok=True)
    replace(base, namer=learn_names(data, commercial, effort, cache, draft)).save(out)


if __name__ == "__main__":
    typer.run(main)
