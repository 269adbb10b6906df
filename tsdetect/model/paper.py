"""The paper's pipeline: patches, appearance filter, spatial verifier, and boxes with no network."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from tsdetect.config import DetectSettings
from tsdetect.model.explanation import Explanation, explain_sift
from tsdetect.model.pipeline import Pipeline
from tsdetect.results import Scan, timed
from tsdetect.stages import boxes, salience
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Found, Votes
from tsdetect.stages.features import Level, Sift
from tsdetect.stages.pyramid import Part
from tsdetect.stages.verifiers import Verifiers


class Paper(Pipeline, frozen=True, tag="paper"):
    """Unless its words come from `close_ups`, its bags were whole images, and it scores those
    too. Without `votes`, a box is the union of a connected group of patches."""

    families: tuple[str, ...]
    features: Sift
    appearance: Appearance
    verifiers: Verifiers
    salient_patches: Annotated[int, Meta(ge=0)]  # What it was shown of each image; 0 is all.
    close_ups: bool = False
    votes: Votes | None = None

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
            scan.count(past_gate=len(points), selected_words=selected, positive=len(patches.scores))
        with timed(scan.latency_ms, "spatial"):
            scores = self.verifiers.patch_scores(settings.verifier, patches)
            if not self.close_ups:
                owned = (scores[patches.families == index] for index in range(len(self.families)))
                logits = (
                    self.appearance.classify(points, assignment).tolist()
                    if settings.verifier == "none"
                    else [self.verifiers.image_logit(settings.verifier, own) for own in owned]
                )
                scan.image_logits.update(zip(self.families, logits, strict=True))
            scan.note(patches.boxes, patches.words, scores > 0)
        with timed(scan.latency_ms, "boxes"):
            return self.calibrated(self.locate(patches, scores, settings.top_patches))

    def locate(self, patches: Patches, scores: np.ndarray, top: int) -> Found:
        """Boxes from the `top` patches that score above zero."""
        kept = patches.take(scores > 0), scores[scores > 0], top
        return boxes.voted(self.votes, *kept) if self.votes else boxes.components(*kept)

    def explain(self, family: str) -> Explanation:
        return explain_sift(self.appearance, self.verifiers, self.families.index(family))

    def check(self) -> None:
        words, size = self.appearance.check(len(self.families), self.features.check())
        self.verifiers.check(words)
        if self.votes:
            self.votes.check(words, size)
