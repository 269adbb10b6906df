"""`tsdetect train`"""

from copy import replace
from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli import options
from tsdetect.cli.options import Config, Quiet, Threads, say
from tsdetect.cli.process import claim_process
from tsdetect.errors import UsageError
lazy from tsdetect.config import load_config, override
lazy from tsdetect.datasets.dataset import choose, describe, read_dataset
lazy from tsdetect.datasets.labels import tidy
lazy from tsdetect.datasets.pictograms import load_pictogram
lazy from tsdetect.model import archive
lazy from tsdetect.model.model import Model
lazy from tsdetect.reports import model_summary
lazy from tsdetect.training import pipeline, teaching
lazy from tsdetect.training.context import open_context
lazy from tsdetect.training.gathering import Extras
lazy from tsdetect.training.learners.classifier import train_classifier
lazy from tsdetect.video.images import find_files

Dataset = Annotated[Path, typer.Argument(help="A folder per family, a CSV, gt.txt, YOLO or COCO.")]
Relabel = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="LABEL=FAMILY", help="Read a label as this family, or `none`."),
]


def train(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    config: Config = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY", help="Learn only these families.")
    ] = None,
    label: Relabel = None,
    boxes: Annotated[bool, typer.Option("--boxes", help="Use the data set's boxes too.")] = False,
    pictogram: Annotated[
        list[str] | None,
        typer.Option(metavar="FAMILY=PATH", help="Learn from a drawing, or a folder of them."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="NAME|PATH", help="Add to this model instead of starting anew."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="With --model: give this name to the labelled images' sign.")
    ] = None,
    classifier: Annotated[
        bool, typer.Option("--classifier", help="Learn a visual n-gram image classifier instead.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="Overrides the config's seed.")] = None,
    threads: Threads = None,
    quiet: Quiet = False,
) -> None:
    """Learn a model from image-wide labels."""
    if name and not base:
        raise UsageError("--name adds to a model; say which with --model")
    _check_destination(out)
    known = Model.load(base) if base else None
    settings = load_config(config)
    settings = override(settings, {} if seed is None else {"train": {"seed": seed}})
    drawings = _drawings(pictogram)
    examples = read_dataset(
        dataset, boxes, dict(pairs(label, "--label")), unlabelled=bool(drawings)
    )
    examples = choose(examples, only, dataset, boxes)
    cache = out.with_name(f"{out.name}.cache")
    claim_process()
    with open_context(settings.train.seed, threads, cache, options.progress(quiet)) as context:
        if classifier:
            if base or boxes or drawings:
                raise UsageError("--classifier takes none of --model, --boxes and --pictogram")
            learnt = train_classifier(examples, settings, context)
            learnt.save(out)
            if not quiet:
                say(f"Classifier: {out} ({learnt.summary()})")
            return
        if known is None:
            model = pipeline.train(examples, settings, context, Extras(drawings))
        elif name:
            model = teaching.teach_name(known, name, examples, context)
        else:
            model = teaching.teach(known, examples, drawings, settings, context)
        sources = [describe(dataset, examples)]
        sources += [f"{family}: {len(files)} drawings" for family, files in drawings.items()]
        model = replace(model, trained_on=(*model.trained_on, *sources))
        model.save(out)
    _report(model, known, out, quiet)


def pairs(values: list[str] | None, option: str) -> list[tuple[str, str]]:
    parts = [value.partition("=") for value in values or []]
    for key, _, value in parts:
        if not key or not value:
            raise UsageError(f"{option} takes two parts joined by `=`, not `{key or value}`")
    return [(key, value) for key, _, value in parts]


def _drawings(values: list[str] | None) -> dict[str, list[Path]]:
    drawings: dict[str, list[Path]] = {}
    for family, place in pairs(values, "--pictogram"):
        path = Path(place).expanduser()
        files = (find_files(path, {".svg", ".png"}) if path.is_dir() else []) or [path]
        for file in files:  # A bad drawing should stop the run now, not minutes into it.
            load_pictogram(file)
        drawings.setdefault(tidy(family), []).extend(files)
    return drawings


def _check_destination(out: Path) -> None:
    if out.exists() and not archive.is_archive(out):
        raise UsageError(f"{out} exists and is no tsdetect model; choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)


def _report(model: Model, known: Model | None, out: Path, quiet: bool) -> None:
    families = [family for family in model.families if not known or family not in known.families]
    if not quiet:
        if families:
            picture = out.with_name(f"{out.name}.png")
            model_summary.draw(model, families, picture)
            options.console().print(model_summary.table(model, families))
            say(f"Averaged signs, words and layouts: {picture}")
        if known and known.namer and model.namer:
            for name in model.namer.names[len(known.namer.names) :]:
                say(f"Added the name {name}.")
        say(f"Model: {out}")
    for family in families:
        if cause := model.stats[family].trouble():
            say(
                f"warning: `{family}` did not converge: {cause}. Label more images, and give each "
                "family one shape and a colour, or add --pictogram.",
                "yellow",
            )
