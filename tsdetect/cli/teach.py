"""`tsdetect teach`"""

from collections import Counter
from copy import replace
from pathlib import Path
from typing import Annotated

import typer

from tsdetect.cli import options
from tsdetect.cli.options import Quiet, say
from tsdetect.cli.process import claim_process
from tsdetect.cli.train import check_destination
from tsdetect.errors import TsdetectError
lazy from tsdetect.model.model import Model
lazy from tsdetect.review.lessons import reviewed_crops
lazy from tsdetect.training.naming.lessons import Lesson
lazy from tsdetect.training.teaching import teach_crops


def teach(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Result folders that were reviewed.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    model: options.Model = "default",
    quiet: Quiet = False,
) -> None:
    """Teach a model from the decisions made in `review`."""
    base, crops = Model.load(model), reviewed_crops(folders)
    if not crops:
        raise TsdetectError(
            f"There is nothing to learn from yet: run `tsdetect review {folders[0]}`."
        )
    check_destination(out)
    claim_process()
    taught, figure = teach_crops(
        base, [Lesson(one.image, None, one.family, one.name) for one in crops]
    )
    counts = Counter(one.verdict for one in crops)
    source = "reviewed crops: " + ", ".join(f"{n} {verdict}" for verdict, n in counts.items())
    replace(taught, trained_on=(*taught.trained_on, source)).save(out)
    if not quiet:
        say(f"Learnt from {source}. {figure}")
        say(f"Model: {out}. Use it with `tsdetect run --model {out}`; the decisions still hold.")
