"""The cascade: gate, appearance filter, votes, spatial verifier, refiner."""

from copy import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from tsdetect.config import DetectSettings
from tsdetect.model.explanation import Explanation, explain_sift
from tsdetect.model.pipeline import Pipeline
from tsdetect.results import Scan, Turn, timed
from tsdetect.stages import boxes, pyramid, salience
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Found, Refiner, Votes
from tsdetect.stages.features import PATCH, Level, Sift
from tsdetect.stages.gate import Gate
from tsdetect.stages.pyramid import WHOLE, Part
from tsdetect.stages.verifiers import Verifiers
from tsdetect.stored import Stored, require

# Larger frames hold more signs and more clutter, so limits grow with the count of patches.
CANDIDATES_PER, PATCHES_PER = 100_000, 260_000  # What each setting is for: about 720p, and 1080p.
MOST_BATCHES = 5


class Proposals(NamedTuple):
    """Squares, best first, and the patches that voted, with the rank of each one's square."""

    squares: np.ndarray
    patches: Patches
    ranks: np.ndarray


class Proposer(Stored, frozen=True):
    """The stages before the refiner, which is trained on what they let through."""

    gate: Gate
    appearance: Appearance
    votes: Votes
    verifiers: Verifiers

    def __call__(
        self, levels: list[Level], colour: bool, settings: DetectSettings, scan: Scan
    ) -> Proposals:
        most = settings.most_patches
        with timed(scan.latency_ms, "appearance"):
            positions = self.gate(levels, most) if settings.gate else salience.choose(levels, 0)
            squares, points = self.appearance.vocabulary.gather(levels, positions, colour)
            patches, selected = self.appearance.filter(squares, points)
            scan.count(past_gate=len(points), selected_words=selected, positive=len(patches.scores))
            if len(patches.scores) > most:
                patches = patches.take(np.argsort(-patches.scores)[:most])
        with timed(scan.latency_ms, "spatial"):
            groups, squares = self.votes.group(patches)
            best, ranks = self.verifiers.rank(settings.verifier, patches, groups)
        return Proposals(squares[best], patches, ranks)


class Cascade(Pipeline, frozen=True, tag="cascade"):
    families: tuple[str, ...]
    features: Sift
    proposer: Proposer
    refiner: Refiner

    def part(self, height: int, width: int, zoom: float, turn: Turn | None) -> Part:
        if turn is None:
            return Part(zoom)
        return pyramid.take_turns(height, width, zoom, turn.number, overlap=3 * PATCH)

    def find(
        self,
        image: np.ndarray,
        levels: list[Level],
        part: Part,
        settings: DetectSettings,
        scan: Scan,
    ) -> Found:
        count = self.features.count(levels)
        if count > PATCHES_PER:
            settings = replace(settings, most_patches=settings.most_patches * count // PATCHES_PER)
        squares, patches, ranks = self.proposer(levels, self.features.colour, settings, scan)
        with timed(scan.latency_ms, "boxes"):
            # Video gives a sign many chances, so each frame looks at half as many candidates.
            each = ceil(settings.most_candidates / (1 if part.levels == WHOLE.levels else 2))
            batch = ceil(max(count / CANDIDATES_PER, 0.5) * each)
            most = MOST_BATCHES * max(batch, each)
            found, examined = boxes.in_batches(partial(self.follow, image), squares, batch, most)
            scan.note(patches.boxes, patches.words, ranks < examined)
        return found

    def follow(self, image: np.ndarray, boxes: np.ndarray) -> Found:
        return self.calibrated(self.refiner(image, boxes))

    def explain(self, family: str) -> Explanation:
        stages, index = self.proposer, self.families.index(family)
        return explain_sift(stages.appearance, stages.verifiers, index)

    def check(self) -> None:
        stages = self.proposer
        require(self.features.stride == 4, "a gate needs features of stride 4")
        stages.gate.dense.check()
        stages.gate.sparse.check()
        words, size = stages.appearance.check(len(self.families), self.features.check())
        stages.votes.check(words, size)
        stages.verifiers.check(words)
        self.refiner.check(len(self.families))
