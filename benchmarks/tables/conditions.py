"""The paper's method in sets like its own, cut from GTSDB, with one thing changed at a time."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property

from benchmarks.tables.layout import LOOSE_OVERLAP, Experiment
from benchmarks.tables.printing import ap, show
from benchmarks.tables.scenes import Shape, cut_scenes
from benchmarks.tables.study import PlainSift, Study, WholePrior
from tsdetect.config import load_config, override
from tsdetect.datasets.dataset import Example
from tsdetect.training.context import Context

POSITIVES, NEGATIVES = 453, 1252  # The paper's.
FEW_POSITIVES, FEW_NEGATIVES = 125, 240
# A quarter of the paper's patches, or the tables would take four times as long.
CONFIG = override(load_config("paper-literal"), {"features": {"stride": 4}})


PAPERS = Shape(720, 576, 64)  # A sign is 1% of the picture.


@dataclass
class Frames:
    """GTSDB's danger signs. Their boxes cut the pictures and score the test; no model sees one."""

    train: Sequence[Example]
    test: Sequence[Example]
    context: Context

    def like_the_papers(self, shape: Shape = PAPERS, study: type[Study] = Study) -> Experiment:
        train = cut_scenes(self.train, shape, POSITIVES, NEGATIVES, self.context)
        test = cut_scenes(self.test, shape, None, None, self.context)
        return Experiment(CONFIG, train, train, test, self.context, study)

    @cached_property
    def whole(self) -> Experiment:
        return Experiment(CONFIG, self.train, fewer(self.train), self.test, self.context)


def fewer(examples: Sequence[Example]) -> list[Example]:
    positives, negatives = ([e for e in examples if bool(e.labels) == is_so] for is_so in (1, 0))
    return positives[:FEW_POSITIVES] + negatives[:FEW_NEGATIVES]


def one_at_a_time(frames: Frames) -> None:
    def experiments() -> Iterator[tuple[str, Experiment]]:
        paper, small = frames.like_the_papers(), Shape(360, 288, 32)
        yield "The paper's conditions", paper
        yield "125 positives and 240 negatives", replace(paper, train=fewer(paper.train))
        for name, change in {
            "Lambda of 0.25": {"lambdas": [0.25]},
            "Patches scored by the weights, not the gradient": {"patch_score": "linear"},
        }.items():
            yield name, replace(paper, config=override(CONFIG, {"train": {"images": change}}))
        yield "The prior's term with its constant", frames.like_the_papers(study=WholePrior)
        yield "Signs of 32 px, still 1% of the picture", frames.like_the_papers(small)
        yield "The same, 4% of the picture", frames.like_the_papers(Shape(180, 144, 32))
        yield "Signs of 32 px and 1%, l2 SIFT", frames.like_the_papers(small, PlainSift)
        yield "GTSDB's frames: 44 px, 0.2%, 125 positives", frames.whole

    def row(name: str, one: Experiment) -> list[object]:
        model = one.model()
        found = one.locate(model)
        located = [ap(one.match(found, overlap)) for overlap in (0.5, LOOSE_OVERLAP)]
        return [name, len(model.selected), ap(one.rank(model, one.test)), *located]

    header = ["Change", "Words", "Image AP", "AP50", "AP20"]
    show("Appearance alone, one change at a time", header, (row(*one) for one in experiments()))
