"""Rebuild the `default` model from all the training data.

python recipes/default.py ../shared/data --out models/default.npz
"""

from collections import defaultdict
from copy import replace
from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli.options import progress
from tsdetect.cli.process import claim_process
from tsdetect.config import load_config
from tsdetect.datasets.dataset import Annotation, Example, describe, read_dataset
from tsdetect.datasets.labels import read_boxes
from tsdetect.datasets.pictograms import load_catalogue
from tsdetect.model.model import Model
from tsdetect.results import FAMILIES
from tsdetect.stages.naming import Namer
from tsdetect.training.context import Context, open_context
from tsdetect.training.gathering import Extras
from tsdetect.training.naming.examples import read_crops
from tsdetect.training.naming.naming import NamerSettings, learn_namer
from tsdetect.training.pipeline import train
from tsdetect.video.images import find_images, read_image

HERE = Path(__file__).parent
# Class C may also hold no-entry signs, but in these frames all of it is red rings.
BELGIUM = {"A": "danger", "B": "yield", "C": "prohibitory", "D": "mandatory", "E": "no-parking"}
BELGIUM |= {"F": "none"}
ROADSIGNS = {"crosswalk": "crossing", "speedlimit": "prohibitory", "trafficlight": "none"}
COMMON = 3  # How many times more often a named drawing is rendered than a rare one.


def read_scenes(data: Path, belgium: bool) -> dict[str, list[Example]]:
    """The sets whose frames serve as background too, with their unboxed signs filled in."""
    extra = defaultdict(list)
    for image, family, box in read_boxes(HERE / "unboxed-signs.txt"):
        extra[data / image.relative_to(HERE)].append(Annotation(box, family))

    def complete(example: Example) -> Example:
        signs = (*example.signs, *extra[example.path])
        return Example(example.path, tuple(sorted({s.family for s in signs} & {*FAMILIES})), signs)

    sets = {
        "gtsdb/train": read_dataset(data / "gtsdb/train", boxes=True),
        "backgrounds": read_dataset(data / "backgrounds", unlabelled=True),
    }
    if belgium:
        sets["belgium"] = read_dataset(data / "belgium", True, BELGIUM)
    return {name: [complete(example) for example in examples] for name, examples in sets.items()}


def whole_signs(example: Example) -> Example:
    """Without the signs that the photo's edge cuts, or that are too small to recognise."""
    height, width = read_image(example.path).shape[:2]

    def whole(left: float, top: float, right: float, bottom: float) -> bool:
        return min(left, top, width - right, height - bottom) > 1 and bottom - top >= 15

    return replace(example, signs=tuple(sign for sign in example.signs if whole(*sign.box)))


def learn_detector(data: Path, belgium: bool, context: Context) -> Model:
    scenes, catalogue = read_scenes(data, belgium), load_catalogue()
    photos = [whole_signs(e) for e in read_dataset(data / "roadsigns", True, ROADSIGNS)]
    drawings = {
        family: files
        + (COMMON - 1) * [f for f in files if f.stem in catalogue.families[family].named]
        for family, files in catalogue.files(data / "pictograms").items()
    }
    # The namer knows the green bus stop as a disc to leave unnamed; to the detector it is a decoy.
    bus_stop = data / "pictograms" / "information--bus-stop--g1.svg"
    drawings["mandatory"].remove(bus_stop)
    yellow = {family: drawings[family][0] for family in ("danger", "prohibitory", "yield")}
    extras = Extras(drawings, [*catalogue.outsiders(data / "pictograms"), bus_stop], photos, yellow)
    examples = [example for some in scenes.values() for example in some]
    model = train(examples, load_config(HERE / "default.yaml"), context, extras)
    sources = [
        describe(data / name, some) for name, some in (scenes | {"roadsigns": photos}).items()
    ]
    return replace(model, trained_on=(*sources, "Mapillary pictograms, rendered"))


def learn_names(data: Path, context: Context) -> Namer:
    frames = find_images(data / "backgrounds") + find_images(data / "gtsdb/train")[::4]
    crops, bars = read_crops(data / "gtsrb/train"), context.progress or progress(quiet=True)
    task = bars.add_task("Naming")
    return learn_namer(
        crops,
        data / "pictograms",
        map(read_image, frames),
        progress=lambda done, total: bars.update(task, completed=done, total=total),
    )


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds gtsdb, gtsrb and the rest.")],
    out: Annotated[Path, typer.Option()],
    belgium: Annotated[bool, typer.Option(help="Leave it out to test on another camera.")] = True,
    naming: bool = True,
) -> None:
    claim_process()
    with open_context(0, None, out.with_name(f"{out.name}.cache"), progress()) as context:
        model = learn_detector(data, belgium, context)
        if naming:
            namer = context.cached(
                "namer", [NamerSettings()], Namer, lambda: learn_names(data, context)
            )
            sources = (*model.trained_on, "gtsrb/train, for names")
            model = replace(model, namer=namer, trained_on=sources)
        model.save(out)


if __name__ == "__main__":
    typer.run(main)
