"""`tsdetect train`"""

from collections.abc import Callable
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
lazy from tsdetect.training.log import logged
lazy from tsdetect.video.images import find_files, read_image

LAYOUTS = "A folder per family, a CSV, gt.txt, YOLO or COCO."
Dataset = Annotated[Path, typer.Argument(help=LAYOUTS)]
Relabel = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="LABEL=FAMILY", help="Read a label as this family, or `none`."),
]


def train(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    dataset: Annotated[Path | None, typer.Argument(help=LAYOUTS)] = None,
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
    crops: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FAMILY=PATH", help="With --model: a folder of tight photos of a sign."
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="NAME|PATH", help="Add to this model instead of starting anew."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="With --model: the name of the sign to learn.")
    ] = None,
    classifier: Annotated[
        bool, typer.Option("--classifier", help="Learn a visual n-gram image classifier instead.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="Overrides the config's seed.")] = None,
    threads: Threads = None,
    quiet: Quiet = False,
) -> None:
    """Learn a model from image-wide labels."""
    if (name is not None or crops) and not base:
        raise UsageError("--name and --crops add to a model; say which with --model")
    if dataset is None and not (base and (pictogram or crops)):
        raise UsageError("give a data set; only a name from --pictogram or --crops needs none")
    if classifier and (base or boxes or pictogram):
        raise UsageError("--classifier takes none of --model, --boxes and --pictogram")
    check_destination(out)
    known = Model.load(base) if base else None
    settings = load_config(config)
    settings = override(settings, {} if seed is None else {"train": {"seed": seed}})
    drawings = _files(pictogram, "--pictogram", {".svg", ".png"}, load_pictogram)
    photos = _files(crops, "--crops", {".png", ".jpg", ".jpeg", ".webp", ".ppm"}, read_image)
    examples, sources = [], []
    if dataset:
        relabelled = dict(pairs(label, "--label"))
        examples = read_dataset(dataset, boxes, relabelled, unlabelled=bool(drawings or photos))
        examples = choose(examples, only, dataset, boxes)
        sources.append(describe(dataset, examples))
    for kind, given in ("drawings", drawings), ("crops", photos):
        sources += [f"{family}: {len(files)} {kind}" for family, files in given.items()]
    cache, figures = out.with_name(f"{out.name}.cache"), list[str]()
    claim_process()
    with (
        open_context(settings.train.seed, threads, cache, options.progress(quiet)) as plain,
        logged(plain, out.with_name(f"{out.name}.log")) as context,
    ):
        if classifier:
            learnt = train_classifier(examples, settings, context)
            learnt.save(out)
            context.note(f"Classifier: {out.name} ({learnt.summary()})")
            if not quiet:
                say(f"Classifier: {out} ({learnt.summary()})")
            return
        if known is None:
            model = pipeline.train(examples, settings, context, Extras(drawings))
        elif name is not None and not (drawings or photos):
            model, figures = teaching.teach_name(known, name, examples, context)
        else:
            material = teaching.Material(drawings, photos, name)
            model, figures = teaching.teach(known, examples, material, settings, context)
        model = replace(model, trained_on=(*model.trained_on, *sources))
        model.save(out)
        for family in model.families[len(known.families) if known else 0 :]:
            if (score := model.stats[family].validation_ap) is not None:
                context.note(f"{family}: an AP of {100 * score:.0f} on held-out images")
        for line in (*figures, f"Model: {out.name}"):
            context.note(line)
    _report(model, known, figures, out, quiet)


def pairs(values: list[str] | None, option: str) -> list[tuple[str, str]]:
    parts = [value.partition("=") for value in values or []]
    for key, _, value in parts:
        if not key or not value:
            raise UsageError(f"{option} takes two parts joined by `=`, not `{key or value}`")
    return [(key, value) for key, _, value in parts]


def _files(
    values: list[str] | None, option: str, suffixes: set[str], read: Callable[[Path], object]
) -> dict[str, list[Path]]:
    by_family: dict[str, list[Path]] = {}
    for family, place in pairs(values, option):
        path = Path(place).expanduser()
        files = (find_files(path, suffixes) if path.is_dir() else []) or [path]
        for file in files:  # A bad picture should stop the run now, not minutes into it.
            read(file)
        by_family.setdefault(tidy(family), []).extend(files)
    return by_family


def check_destination(out: Path) -> None:
    if out.exists() and not archive.is_archive(out):
        raise UsageError(f"{out} exists and is no tsdetect model; choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)


def _report(model: Model, known: Model | None, figures: list[str], out: Path, quiet: bool) -> None:
    families = [family for family in model.families if not known or family not in known.families]
    if not quiet:
        if families:
            picture = out.with_name(f"{out.name}.png")
            model_summary.draw(model, families, picture)
            options.console().print(model_summary.table(model, families))
            say(f"Averaged signs, words and layouts: {picture}")
        for line in figures:
            say(line)
        say(f"Model: {out}")
    for family in families:
        if cause := model.stats[family].trouble():
            say(
                f"warning: `{family}` did not converge: {cause}. Label more images, and give each "
                "family one shape and a colour, or add --pictogram.",
                "yellow",
            )
