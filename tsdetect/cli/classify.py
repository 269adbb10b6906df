"""`tsdetect classify`"""

import csv
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np
lazy from msgspec import structs

from tsdetect.cli import options
from tsdetect.cli.options import Config, Only, Quiet, Threads, Verifier, VerifierName, say
from tsdetect.cli.process import claim_process
from tsdetect.errors import TsdetectError, UsageError
lazy from tsdetect.machine import usable_cores
lazy from tsdetect.model import archive, classifier
lazy from tsdetect.model.model import locate_model
lazy from tsdetect.reports.formats import as_text
lazy from tsdetect.runs.classifying import score_files
lazy from tsdetect.runs.sources import find_sources
lazy from tsdetect.scoring import whole_image_scores

type Scorer = Callable[[np.ndarray], np.ndarray]


def classify(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="Images, videos or folders.", readable=False),
    ],
    model: Annotated[
        str, typer.Option(metavar="NAME|PATH", help="A shipped model, or a model or classifier.")
    ] = "default",
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Take one video frame in N.")] = 1,
    only: Only = None,
    config: Config = None,
    verifier: Verifier = None,
    threads: Threads = None,
    quiet: Quiet = False,
) -> None:
    """Print whole-image scores as CSV: a row per image or video, a column per family."""
    claim_process()
    columns, score = _load(model, config, verifier, only, quiet)
    found, errors = find_sources(sources)
    for error in errors:
        say(f"error: {error}", "red")
    table, failed = csv.writer(sys.stdout, lineterminator="\n"), bool(errors)
    table.writerow(["source", *map(as_text, columns)])
    for row in score_files(found, score, every, threads or usable_cores()):
        for warning in row.warnings:
            say(f"warning: {row.path}: {warning}", "yellow")
        if isinstance(row.scores, TsdetectError):
            say(f"error: {row.scores}", "red")
            failed = True
        else:
            table.writerow([as_text(str(row.path)), *(f"{value:.9f}" for value in row.scores)])
            sys.stdout.flush()
    if failed:
        raise typer.Exit(1)


def _load(
    model: str,
    config: str | None,
    verifier: VerifierName | None,
    only: list[str] | None,
    quiet: bool,
) -> tuple[Sequence[str], Scorer]:
    path = locate_model(model)
    if archive.kind_of(path) == classifier.KIND:
        if config or verifier or only:
            raise UsageError(f"{model} is a classifier; drop --config, --verifier and --only")
        learnt = classifier.Classifier.load(path)
        return learnt.classes, learnt.scores
    detector = options.load_detector(
        model, config=config, threshold=0.0, verifier=verifier, only=only, quiet=quiet
    )
    detector.settings = structs.replace(detector.settings, naming=False)
    families = detector.families
    return families, lambda image: whole_image_scores(detector.scan(image), families)
