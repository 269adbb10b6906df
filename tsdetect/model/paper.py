"""The paper's pipeline: patches, appearance filter, spatial verifier, connected components."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from tsdetect.config import DetectSettings
from tsdetect.model.explanation import Explanation, explain_sift
from tsdetect.model.pipeline import Pipeline
from tsdetect.results import Scan, timed
from tsdetect.stages import boxes, salience
from tsdetect.stages.appearance import Appearance
from tsdetect.stages.boxes import Found
from tsdetect.stages.features import Level, Sift
from tsdetect.stages.pyramid import Part
from tsdetect.stages.verifiers import Verifiers


class Paper(Pipeline, frozen=True, tag="paper"):
    """Its bags were whole images, so it also scores the whole image."""

    families: tuple[str, ...]
    features: Sift
    appearance: Appearance
    verifiers: Verifiers
    salient_patches: Annotated[int, Meta(ge=0)]  # What it was shown of each image; 0 is all.

    def find(
        self,
        image: np.ndarray,
        levels: list[Level],
        part: Part,
        settings: DetectSettings,
        scan: Scan,
    ) -> Found:
        with timed(scan.latency_ms, "appearance"):
            vocabulary = self.appearance.vocabulary
            positions = salience.choose(levels, self.salient_patches)
            squares, points = vocabulary.gather(levels, positions, self.features.colour)
            assignment = vocabulary.assign(points, self.appearance.soft)
            patches, selected = self.appearance.filter_assigned(squares, points, assignment)
            logits = self.appearance.classify(points, assignment).tolist()
            scan.count(past_gate=len(points), selected_words=selected, positive=len(patches.scores))
        with timed(scan.latency_ms, "spatial"):
            scores = self.verifiers.patch_scores(settings.verifier, patches)
            if settings.verifier != "none":
                owned = (scores[patches.families == index] for index in range(len(self.families)))
                logits = [self.verifiers.image_logit(settings.verifier, own) for own in owned]
            scan.image_logits.update(zip(self.families, logits, strict=True))
            kept = scores > 0
            scan.note(patches.boxes, patches.words, kept)
        with timed(scan.latency_ms, "boxes"):
            found = boxes.components(patches.take(kept), scores[kept], settings.top_patches)
            return self.calibrated(found)

    def explain(self, family: str) -> Explanation:
        return explain_sift(self.appearance, self.verifiers, self.families.index(family))

    def check(self) -> None:
        words, _ = self.appearance.check(len(self.families), self.features.check())
        self.verifiers.check(words)
