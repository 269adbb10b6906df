"""Add families and names to a model that exists, leaving what it has learnt untouched."""

from collections.abc import Mapping, Sequence
from copy import replace
from pathlib import Path

import numpy as np

from tsdetect.config import Config
from tsdetect.datasets.dataset import Example, families_of, restrict
from tsdetect.datasets.pictograms import load_pictogram, sign_name
from tsdetect.detector import Detector
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.model.model import Model
from tsdetect.stages.naming import Namer, unit_rows
from tsdetect.training.context import Context
from tsdetect.training.gathering import Extras
from tsdetect.training.naming.naming import add_name
from tsdetect.training.pipeline import train
from tsdetect.video.images import read_image

NAME_BACKGROUNDS = 20
SAME_LOOK = 0.7  # The cosine above which two windows show one kind of sign.


def teach(
    base: Model,
    examples: Sequence[Example],
    drawings: Mapping[str, Sequence[Path]],
    config: Config,
    context: Context,
) -> Model:
    """A new family gets a pipeline of its own. A drawing of a known family adds its file's name."""
    labelled = [family for family in families_of(examples) if family not in base.families]
    unknown = {family: files for family, files in drawings.items() if family not in base.families}
    if not labelled and not drawings:
        raise UsageError(
            "the model knows all these families; give a new one, --pictogram or --name"
        )
    model = base
    if labelled or unknown:
        taught = train(restrict(examples, labelled), config, context, Extras(unknown))
        model = replace(
            base, pipelines=base.pipelines + taught.pipelines, stats=base.stats | taught.stats
        )
    for family in drawings.keys() - unknown.keys():
        for file in drawings[family]:
            grounds = (read_image(example.path) for example in examples[:NAME_BACKGROUNDS])
            named = sign_name(file.stem), family, load_pictogram(file)
            model = replace(
                model, namer=add_name(_namer(model), *named, grounds, context.rng("name"))
            )
    return model


def teach_name(base: Model, name: str, examples: Sequence[Example], context: Context) -> Model:
    """Give `name` to the look that recurs in the labelled images and not in the others."""
    namer, detector = _namer(base), Detector(base)

    def signs_in(example: Example) -> list[tuple[str, np.ndarray]]:
        image = read_image(example.path)
        signs = detector.detect(image)
        directions = namer.embed(image, np.array([sign.box for sign in signs]))
        return list(zip([sign.family for sign in signs], directions, strict=True))

    found = list(context.map(signs_in, examples, "Finding signs"))
    rows = [(image, *sign) for image, signs in enumerate(found) for sign in signs]
    positive = np.array([bool(example.labels) for example in examples])
    if not any(positive[image] for image, _, _ in rows):
        raise TsdetectError("the model finds no sign in the labelled images; teach it as a family")
    images, families, directions = map(np.array, zip(*rows, strict=True))
    alike = (directions @ directions.T > SAME_LOOK) & (families[:, None] == families)
    seen = np.zeros((len(examples), len(rows)), bool)
    np.logical_or.at(seen, images, alike)
    support = seen[positive].mean(axis=0) - seen[~positive].sum(axis=0) / max((~positive).sum(), 1)
    best = support.argmax()
    if support[best] < 0.5:
        raise TsdetectError(
            "no one sign recurs in half of the labelled images; give frames that show it closer"
        )
    prototype = unit_rows(directions[alike[best] & positive[images]].mean(axis=0))
    return replace(base, namer=namer.with_look(prototype, name, str(families[best])))


def _namer(model: Model) -> Namer:
    if model.namer is None:
        raise UsageError("this model names no signs; add names to one that does, such as `default`")
    return model.namer
