"""The learnt arrays and their file."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tsdetect.config import Config, locate
from tsdetect.model import archive
from tsdetect.model.finder import Finder
from tsdetect.stages.naming import Namer

KIND, FORMAT, SUFFIX = "model", 1, ".npz"


@dataclass(frozen=True)
class Lesson:
    """What training learnt about one family. `average` is its averaged sign, in BGR."""

    images: int
    signs: int
    words: int
    validation_images: int
    validation_ap: float | None
    average: np.ndarray | None
    validation_recall: float | None = None

    def trouble(self) -> str | None:
        """Why the family should not be trusted, if it should not."""
        if not self.words:
            return "no visual word tells its images from the others"
        if self.validation_ap is not None and self.validation_ap < 0.5:
            return f"its validation AP is {100 * self.validation_ap:.0f}"
        # Among a few validation images, chance alone can rank well; it cannot score high too.
        if self.validation_recall is not None and self.validation_recall < 0.3:
            return f"it is found in {self.validation_recall:.0%} of its validation images"
        if self.average is not None and self.signs < self.images / 2:
            return f"only {self.signs} signs were found in its {self.images} images"
        return None


@dataclass(frozen=True)
class Model:
    """Families taught later get a finder of their own, so the earlier ones cannot change."""

    config: Config
    finders: tuple[Finder, ...]
    namer: Namer | None = None
    trained_on: tuple[str, ...] = ()
    lessons: dict[str, Lesson] = field(default_factory=dict)

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(family for finder in self.finders for family in finder.families)

    def save(self, path: Path) -> None:
        archive.save(path, self, KIND, FORMAT)

    @classmethod
    def load(cls, name: str | Path) -> "Model":
        return archive.load(locate_model(name), cls, KIND, FORMAT)


def locate_model(name: str | Path) -> Path:
    return locate(name, "models", SUFFIX)
