"""`tsdetect evaluate`"""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console

from tsdetect.cli import options
from tsdetect.cli.options import Config, Model, Only, Quiet, Threads, Threshold, Verifier
from tsdetect.cli.train import Dataset, Relabel, pairs
from tsdetect.errors import TsdetectError
lazy from tsdetect.datasets.dataset import families_of, read_dataset
lazy from tsdetect.evaluation import evaluation
lazy from tsdetect.reports import accuracy
lazy from tsdetect.runs.folders import claim_folder
lazy from tsdetect.survey.sharing import shareable
lazy from tsdetect.training.context import open_context


def evaluate(
    dataset: Dataset,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where a folder with figures and plots is made.")
    ] = Path("runs"),
    label: Relabel = None,
    model: Model = "default",
    config: Config = None,
    threshold: Threshold = None,
    threads: Threads = None,
    verifier: Verifier = None,
    only: Only = None,
    quiet: Quiet = False,
) -> None:
    """Measure AP, recall and miss rate, by family and for any sign, with precision-recall plots."""
    examples = read_dataset(dataset, True, dict(pairs(label, "--label")))
    chosen = {"threads": threads, "threshold": threshold, "verifier": verifier, "only": only}
    detector = options.load_detector(model, config=config, quiet=quiet, **chosen)  # type: ignore[arg-type]
    with open_context(0, threads, None, options.progress(quiet)) as context:
        if not set(families_of(examples)) & set(detector.families):
            mismatch = (
                f"{dataset}: its labels ({', '.join(families_of(examples)[:12]) or 'none'}) are "
                f"not the model's families ({', '.join(detector.families)}); map them with --label"
            )
            if not any(
                (e.boxes[:, 2:] - e.boxes[:, :2] >= evaluation.SMALLEST).all(1).any()
                for e in examples
            ):
                raise TsdetectError(mismatch)
            if not quiet:
                options.say(f"{mismatch} for figures by family")
        detecting = partial(context.map, title="Detecting")
        results, groups = evaluation.measure(detector, examples, detecting, _night(dataset))
    figures = evaluation.summarise(results, groups, detector.settings.threshold)
    folder = claim_folder(out, "evaluation", str(dataset))
    header = {
        "format": 1,
        "dataset": shareable(str(dataset)),
        "model": shareable(model),
        "images": len(examples),
    }
    (folder / "figures.json").write_text(json.dumps(header | figures, indent=2) + "\n")
    kind = "AP50" if "ap50" in figures["mean"] or not results else "image AP"
    shown = {family: result.voc or result.images for family, result in results.items()} or groups
    curves = {
        f"{name} ({kind} {100 * o.average_precision():.1f})": o.curve() for name, o in shown.items()
    }
    accuracy.plot(curves, folder / "precision-recall.png")
    Console(markup=False).print(*accuracy.tables(figures))
    if not quiet:
        options.say(f"Figures and plots: {folder}")


def _night(dataset: Path) -> set[str] | None:
    listing = (dataset if dataset.is_dir() else dataset.parent) / "night.txt"
    if not listing.is_file():
        return None
    return {line.strip() for line in listing.read_text("utf-8-sig", "replace").splitlines()}
