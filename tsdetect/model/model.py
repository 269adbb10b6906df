"""The learnt arrays and their file."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import field

from tsdetect.config import DetectSettings, locate
from tsdetect.model import archive, upgrades
from tsdetect.model.cascade import Cascade
from tsdetect.model.deep import DeepCascade
from tsdetect.model.paper import Paper
from tsdetect.stages.naming.deep import DeepNamer
from tsdetect.stages.naming.namer import Namer
from tsdetect.stored import Stored, expect, require

KIND, SUFFIX = "model", ".npz"

type AnyPipeline = Paper | Cascade | DeepCascade


class FamilyStats(Stored, frozen=True):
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


class Model(Stored, frozen=True):
    """Families taught later get a pipeline of their own, so the earlier ones cannot change."""

    pipelines: tuple[AnyPipeline, ...]
    settings: DetectSettings = field(default_factory=DetectSettings)
    stats: dict[str, FamilyStats] = field(default_factory=dict)
    namer: Namer | DeepNamer | None = None
    trained_on: tuple[str, ...] = ()
    training: dict[str, Any] = field(default_factory=dict)  # Its settings, for the record only.

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(family for pipeline in self.pipelines for family in pipeline.families)

    @cached_property
    def digest(self) -> str:
        """A hash of all that results depend on."""
        return archive.digest([self.pipelines, self.namer])

    def check(self) -> None:
        require(self.pipelines, "it has no pipeline")
        for pipeline in self.pipelines:
            require(pipeline.families, "a pipeline has no family")
            pipeline.check()
        if self.namer:
            self.namer.check()
        require(sorted(self.families) == sorted(self.stats), "each family needs its stats, once")
        for stats in self.stats.values():
            if stats.average is not None:
                expect("an averaged sign", stats.average, (None, None, 3), np.uint8)

    def save(self, path: Path) -> None:
        archive.save(path, self, KIND, upgrades.MODEL)

    @classmethod
    def load(cls, name: str | Path) -> Model:
        return archive.load(locate_model(name), cls, KIND, upgrades.MODEL, cls.check)


def locate_model(name: str | Path) -> Path:
    return locate(name, "models", SUFFIX)
