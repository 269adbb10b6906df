"""The stages that find one set of families, in order, with their time and their counts."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from tsdetect.config import DetectSettings
from tsdetect.results import Evidence, Scan, timed
from tsdetect.stages import boxes, salience
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Found, Networks, Votes
from tsdetect.stages.features import Level
from tsdetect.stages.gate import Gate
from tsdetect.stages.verifiers import Verifiers

MOST_BATCHES, BUSY = 5, 0.15
CANDIDATE_PATCHES = (
    100_000  # `most_candidates` is for this many, as larger frames hold more clutter.
)


@dataclass(frozen=True)
class Finder:
    """Without `votes` and `networks`, boxes are the paper's connected components."""

    families: tuple[str, ...]
    colour: bool
    appearance: Appearance
    verifiers: Verifiers
    gate: Gate | None = None
    votes: Votes | None = None
    networks: Networks | None = None
    calibration: tuple[float, float] = (1.0, 0.0)  # Slope and offset of the log-odds.
    salient_patches: int = 0  # What a paper's model was shown of each image; 0 is every patch.

    def find(
        self, image: np.ndarray, levels: list[Level], settings: DetectSettings, scan: Scan
    ) -> Found:
        with timed(scan.latency_ms, "appearance"):
            patches = self.filter(levels, settings, scan)
        if self.networks is None:
            return self._connect(patches, settings, scan)
        with timed(scan.latency_ms, "spatial"):
            candidates, ranks = self.propose(patches, settings)
        with timed(scan.latency_ms, "boxes"):
            size = max(scan.funnel["patches"] / CANDIDATE_PATCHES, 0.5)
            found, examined = self._examine(
                image, candidates, ceil(size * settings.most_candidates)
            )
            _note(scan, patches, ranks < examined)
            return found

    def filter(self, levels: list[Level], settings: DetectSettings, scan: Scan) -> Patches:
        if self.gate and settings.gate:
            positions = self.gate(levels, settings.most_patches)
        else:
            positions = salience.choose(levels, self.salient_patches)
        patch_boxes, points = self.appearance.vocabulary.gather(levels, positions, self.colour)
        assignment = self.appearance.vocabulary.assign(points, self.appearance.soft)
        patches, selected = self.appearance.filter_assigned(patch_boxes, points, assignment)
        if self.votes is None:
            logits = self.appearance.classify(points, assignment)
            scan.image_logits.update(zip(self.families, logits.tolist(), strict=True))
        scan.funnel["past_gate"] += len(points)
        scan.funnel["selected_words"] += selected
        scan.funnel["positive"] += len(patches.scores)
        if self.votes and len(patches.scores) > settings.most_patches:
            return patches.take(np.argsort(-patches.scores)[: settings.most_patches])
        return patches

    def propose(self, patches: Patches, settings: DetectSettings) -> tuple[np.ndarray, np.ndarray]:
        """Squares that pass the spatial verifier, best first, and the rank of each patch's."""
        assert self.votes
        groups, squares = self.votes.group(patches)
        scores = self.verifiers.group_scores(settings.verifier, patches, groups)
        passed = scores >= self.verifiers.floors.get(settings.verifier, -np.inf)
        if settings.verifier != "none":  # A verifier's mean counts for more over many patches.
            scores = np.where(passed, scores + np.log(np.bincount(groups)), -np.inf)
        order = np.argsort(-scores)
        best = order[: min(passed.sum(), MOST_BATCHES * settings.most_candidates)]
        return squares[best], np.argsort(order)[groups]

    def refine(self, image: np.ndarray, candidates: np.ndarray) -> Found:
        assert self.networks
        return self._calibrate(self.networks.refine(image, candidates))

    def _examine(self, image: np.ndarray, candidates: np.ndarray, batch: int) -> tuple[Found, int]:
        """Refine the best batch, and the next ones only while they keep turning up signs."""
        found = [self.refine(image, candidates[:batch])]
        for start in range(batch, len(candidates), batch):
            if (found[-1].logits > 0).sum() < BUSY * batch:
                break
            found.append(self.refine(image, candidates[start : start + batch]))
        examined = min(batch * len(found), len(candidates))
        return Found(*map(np.concatenate, zip(*found, strict=True))), examined

    def _connect(self, patches: Patches, settings: DetectSettings, scan: Scan) -> Found:
        with timed(scan.latency_ms, "spatial"):
            scores = self.verifiers.patch_scores(settings.verifier, patches)
            if settings.verifier != "none":
                for index, family in enumerate(self.families):
                    own = scores[patches.families == index]
                    scan.image_logits[family] = self.verifiers.image_logit(settings.verifier, own)
            kept = scores > 0
            _note(scan, patches, kept)
        with timed(scan.latency_ms, "boxes"):
            found = boxes.components(patches.take(kept), scores[kept], settings.top_patches)
            return self._calibrate(found)

    def _calibrate(self, found: Found) -> Found:
        slope, offset = self.calibration
        return found._replace(logits=slope * found.logits + offset)


def _note(scan: Scan, patches: Patches, kept: np.ndarray) -> None:
    scan.funnel["past_spatial"] += int(kept.sum())
    scan.evidence.append(Evidence(patches.boxes, patches.words, kept))
