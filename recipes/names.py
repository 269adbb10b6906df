"""The namer of `default`."""

from pathlib import Path

from tsdetect.cli.process import claim_process
from tsdetect.stages.naming import Namer
from tsdetect.training.context import Context
from tsdetect.training.naming.examples import read_crops
from tsdetect.training.naming.naming import NamerSettings, learn_namer
from tsdetect.video.images import find_images, read_image


def learn_names(data: Path, effort: float, cache: Path) -> Namer:
    claim_process()
    settings = NamerSettings(steps=round(effort * NamerSettings().steps))
    frames = find_images(data / "backgrounds") + find_images(data / "gtsdb/train")[::4]

    def learn() -> Namer:
        crops = read_crops(data / "gtsrb/train")
        return learn_namer(crops, data / "pictograms", map(read_image, frames), settings)

    return Context(cache=cache).cached("namer", [settings], Namer, learn)
