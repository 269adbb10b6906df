"""The decisions as labelled crops, for a model to learn from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.runs.results import load_results, result_folder
from tsdetect.survey.journal import read_journal

VIEWS_A_SIGN = 3  # More passes of one sign teach little more.


class Crop(NamedTuple):
    """A sign's picture in BGR. A rejected one has no family."""

    image: np.ndarray
    verdict: str
    family: str | None
    name: str | None


def reviewed_crops(folders: Sequence[Path]) -> list[Crop]:
    sources = {one for folder in folders for one in load_results(result_folder(folder)).surveys}
    journal, crops = read_journal(sorted(sources)), []
    for decision in reversed(journal.in_force()):
        facts = decision.facts
        anchors = [one for own in journal.anchors[decision.id].values() for one in own]
        # What could be named looks like a sign: a sticker, or one for another road. Learning to
        # drop that look would drop the real ones.
        if decision.verdict == "rejected" and any(one.name for one in anchors):
            continue
        label = (None, None) if decision.verdict == "rejected" else (facts.family, facts.name)
        pictures = {one.picture for one in anchors}
        for jpeg in sorted(filter(None, pictures), key=len, reverse=True)[:VIEWS_A_SIGN]:
            if (image := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)) is not None:
                crops.append(Crop(image, decision.verdict, *label))
    return crops
