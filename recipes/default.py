"""Rebuild the `default` model. Run it again after an interruption, and it resumes.

python -m recipes.default DATA --out models/default.npz
"""

import shutil
from concurrent.futures import Executor, ProcessPoolExecutor
from copy import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Annotated

import torch
import typer

from recipes.names import learn_names
from recipes.scenes import prepare
from tsdetect.cli.options import progress
from tsdetect.cli.process import claim_process
from tsdetect.config import DetectSettings
from tsdetect.model import archive
from tsdetect.model.deep import DeepProposer
from tsdetect.model.model import Model
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.refiner import DeepRefiner
from tsdetect.training.context import Context
from tsdetect.training.deep import pipeline, proposing, scenes
from tsdetect.training.deep.finishing import finish
from tsdetect.training.deep.fitting import SAVE_EVERY
from tsdetect.training.deep.pipeline import Corpus, Cycle
from tsdetect.training.deep.resnet import PRETRAINED
from tsdetect.training.deep.scenes import Scene

# The second cycle is for small signs in shadow and in poor video, which the first leaves weak.
CYCLES = Cycle(36_000, 6e-3), Cycle(15_000, 2.5e-3, {"gtsdb": 2, "compressed": 2.5}, dimmed=0.12)
SIEVES = CYCLES[1]._replace(steps=12_000, rate=6e-3)
REFINER_STEPS = 17_000
PIXELS = "scenes.bin"
SHARES = {"bdd": 1.0, "gtsdb": 1.3, "compressed": 0.7, "backgrounds": 3.0, "roadsigns": 0.5}
SHARES |= {"rendered": 0.25}
SETTINGS = DetectSettings(threshold=0.5, row_odds=9.0, most_patches=600, most_candidates=32)
SOURCES = (
    "GTSDB's training frames, JAAD frames and Road Sign Detection",
    "Mapillary's pictograms, rendered",
    f"ImageNet, through the weights timm/{PRETRAINED}",
    "GTSRB's training crops, for names",
)
NOT_COMMERCIAL = ("BDD100K, TT100K and LISA, which are not for commercial use",)


def learn_detector(
    data: Path, commercial: bool, effort: float, context: Context, pool: Executor
) -> Model:
    """The refiner learns from the candidates of half-trained features, so that it has a core of
    its own while they finish."""
    index = prepare(data, commercial, context.cache / PIXELS, context)
    corpus, held_out = split(index, context.cache)
    unit = 2 * SAVE_EVERY  # The draft must end on a checkpoint.
    cycles = [cycle._replace(steps=unit * ceil(effort * cycle.steps / unit)) for cycle in CYCLES]
    halfway = partial(pipeline.learn_features, corpus, cycles[:1], context, cycles[0].steps // 2)
    draft = context.cached("draft", [corpus.digest, cycles[0]], LearntFeatures, halfway)
    refining = pool.submit(learn_refiner, index, draft, effort, context.cache)
    features = pipeline.learn_features(corpus, cycles, context)
    training, proposer = propose(corpus, features, context)
    described = [proposing.describe(features, scene) for scene in held_out]
    model = finish(features, proposer, refining.result(), training, described, SETTINGS)
    return with_sieves(model, corpus, effort, context)


def with_sieves(model: Model, corpus: Corpus, effort: float, context: Context) -> Model:
    (cascade,), cycle = model.pipelines, SIEVES._replace(steps=ceil(effort * SIEVES.steps))
    features = pipeline.learn_sieves(corpus, cascade.features, cycle, context)
    return replace(model, pipelines=(replace(cascade, features=features),))


def learn_refiner(
    index: list[Scene], draft: LearntFeatures, effort: float, cache: Path
) -> DeepRefiner:
    claim_core()
    corpus, context = split(index, cache)[0], Context(threads=1, cache=cache)
    frames, proposer = propose(corpus, draft, context)
    return pipeline.learn_refiner(corpus, frames, proposer, round(effort * REFINER_STEPS), context)


def propose(
    corpus: Corpus, features: LearntFeatures, context: Context
) -> tuple[list[proposing.Described], DeepProposer]:
    frames = list(context.map(partial(proposing.describe, features), corpus.scenes, "Describing"))
    learn = partial(proposing.learn_proposer, frames, context)
    return frames, context.cached("proposer", [corpus.digest, features], DeepProposer, learn)


def split(index: list[Scene], cache: Path) -> tuple[Corpus, list[Scene]]:
    everything = scenes.mapped(index, cache / PIXELS)
    parts = [[s for s in everything if s.source.endswith("*") == held] for held in (False, True)]
    return Corpus(parts[0], SHARES, archive.digest([index, SHARES])), parts[1]


def claim_core() -> None:
    claim_process()
    torch.set_num_threads(1)


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds bdd, gtsdb and the rest.")],
    out: Annotated[Path, typer.Option()],
    commercial: Annotated[
        bool, typer.Option("--commercial", help="Leave out BDD100K, TT100K and LISA.")
    ] = False,
    effort: Annotated[float, typer.Option(min=0.001, help="Times the usual steps.")] = 1.0,
    keep: Annotated[bool, typer.Option("--keep", help="Keep OUT.cache at the end.")] = False,
) -> None:
    claim_core()
    cache = out.with_name(f"{out.name}.cache")
    cache.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1) as pool, progress() as bars:
        naming = pool.submit(learn_names, data, commercial, effort, cache)
        model = learn_detector(data, commercial, effort, Context(cache=cache, progress=bars), pool)
        sources = SOURCES + (() if commercial else NOT_COMMERCIAL)
        record = {"commercial": commercial, "effort": effort}
        replace(model, namer=naming.result(), trained_on=sources, training=record).save(out)
    if not keep:
        shutil.rmtree(cache)


if __name__ == "__main__":
    typer.run(main)
