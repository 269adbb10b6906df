"""`tsdetect evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli import options
from tsdetect.cli.options import Config, Model, Only, Quiet, Threads, Threshold, Verifier
from tsdetect.cli.train import Dataset, Relabel, pairs
from tsdetect.errors import TsdetectError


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
    """Measure AP, recall and miss rate per family, with precision-recall plots."""
    import json

    from rich.console import Console

    from tsdetect.datasets.dataset import families_of, read_dataset
    from tsdetect.evaluation import evaluation
    from tsdetect.reports import accuracy
    from tsdetect.runs.folders import claim_folder
    from tsdetect.training.context import open_context

    examples = read_dataset(dataset, True, dict(pairs(label, "--label")))
    chosen = {"threads": threads, "threshold": threshold, "verifier": verifier, "only": only}
    detector = options.load_detector(model, config=config, quiet=quiet, **chosen)  # type: ignore[arg-type]
    if not set(families_of(examples)) & set(detector.families):
        raise TsdetectError(
            f"{dataset}: its labels ({', '.join(families_of(examples)[:12]) or 'none'}) are not "
            f"the model's families ({', '.join(detector.families)}); map them with --label"
        )
    with open_context(0, threads, None, options.progress(quiet)) as shop:
        results = evaluation.measure(detector, examples, shop)
    figures = evaluation.summarise(results, detector.settings.threshold)
    folder = claim_folder(out, "evaluation", str(dataset))
    header = {"format": 1, "dataset": str(dataset), "model": model, "images": len(examples)}
    (folder / "figures.json").write_text(json.dumps(header | figures, indent=2) + "\n")
    curves = {family: (result.voc or result.images).curve() for family, result in results.items()}
    accuracy.plot(curves, figures, folder / "precision-recall.png")
    Console(markup=False).print(accuracy.table(figures))
    if not quiet:
        options.say(f"Figures and plots: {folder}")
