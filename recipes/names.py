"""The namer of `default`. To learn it alone, and put it into a model:

python -m recipes.names DATA --model default --out named.npz
"""

from collections.abc import Callable, Collection
from copy import replace
from math import ceil
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from recipes.signs import is_held_out, read_crops, read_drawings
from tsdetect.cli.process import claim_process
from tsdetect.model.model import Model
from tsdetect.stages.naming.deep import DeepNamer
from tsdetect.training.context import Context
from tsdetect.training.naming.examples import Crop, cut_scenes
from tsdetect.training.naming.naming import learn_namer
from tsdetect.video.images import find_images, read_image

STEPS = 4500


def learn_names(
    data: Path,
    commercial: bool,
    effort: float,
    cache: Path,
    without: Collection[str] = (),
    is_used: Callable[[Crop], bool] = lambda crop: True,
) -> DeepNamer:
    """The last two arguments withhold names, numbers and crops, for the benchmark."""
    claim_process()
    torch.set_num_threads(1)
    parts = ("gtsrb/train",) if commercial else ("gtsrb/train", "tt100k", "lisa")
    crops = [c for p in parts for c in read_crops(data, p) if is_used(c) and not is_held_out(c)]
    frames = find_images(data / "backgrounds")[::2] + find_images(data / "gtsdb/train")[::12]
    scenes = cut_scenes(map(read_image, frames), np.random.default_rng(0))
    context = Context(threads=1, cache=cache)
    return learn_namer(read_drawings(data), crops, scenes, ceil(effort * STEPS), context, without)


def main(
    data: Path,
    out: Annotated[Path, typer.Option()],
    model: Annotated[str, typer.Option(help="The model that gets the namer.")] = "default",
    commercial: Annotated[
        bool, typer.Option("--commercial", help="Leave out TT100K and LISA.")
    ] = False,
    effort: Annotated[float, typer.Option(min=0.001, help="Times the usual steps.")] = 1.0,
) -> None:
    base, cache = Model.load(model), out.with_name(f"{out.name}.cache")
    cache.mkdir(parents=True, exist_ok=True)
    replace(base, namer=learn_names(data, commercial, effort, cache)).save(out)


if __name__ == "__main__":
    typer.run(main)
