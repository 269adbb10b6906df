"""The deep cascade: learnt features, gate, appearance filter, votes, spatial verifier, refiner."""

from functools import partial
from math import ceil, log
from typing import NamedTuple, get_args

import numpy as np

from tsdetect.config import DetectSettings, VerifierName
from tsdetect.model.explanation import Explanation, explain_words
from tsdetect.model.pipeline import Pipeline
from tsdetect.results import Scan, Turn, timed
from tsdetect.stages import boxes, geometry, windows
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Found
from tsdetect.stages.deep.features import LearntFeatures, Level
from tsdetect.stages.deep.refiner import DeepRefiner
from tsdetect.stages.deep.votes import MEASURES, RectangleVotes, measure
from tsdetect.stages.pyramid import Part
from tsdetect.stages.verifiers import Verifiers
from tsdetect.stored import Stored, expect, require

PATCHES_PER = 19_000  # What the limits in the settings are for: a 720p frame.
MOST_BATCHES = 5
# Of video that is scanned. A finer frame shows a sign from further away, and so for longer.
PIXELS_A_SECOND = 15e6
SEARCHED_PATCHES, SEARCHED_OVERLAP = 100, 0.2
GLANCE, LEAST_CONTRAST = 10, 8  # Pixels across a box, and grey levels in it.
SHARED_ROWS = 64  # Of the finest level, by each half: enough for the signs that it answers for.


class Ranking(Stored, frozen=True):
    """A candidate's log-odds from its measures, under one verifier."""

    weights: np.ndarray
    bias: float
    floor: float = -1e9  # What a candidate needs to reach the refiner.
    blend: tuple[float, float, float] = (1, 0, 0)  # Of the refiner's log-odds, these, and one.
    reach: float = 1e9  # How far under the threshold's log-odds the refiner still saves a sign.

    def least(self, threshold: float) -> float:
        """The log-odds from which a candidate is worth refining."""
        share = min(max(threshold, 1e-9), 0.5)
        return max(self.floor, log(share / (1 - share)) - self.reach)


class Proposals(NamedTuple):
    """Boxes and log-odds, best first; the patches that voted, and the rank of each one's box."""

    boxes: np.ndarray
    logits: np.ndarray
    patches: Patches
    ranks: np.ndarray


class DeepProposer(Stored, frozen=True):
    """The paper's two stages, which all families share."""

    appearance: Appearance
    votes: RectangleVotes
    verifiers: Verifiers
    rankings: dict[str, Ranking]

    def __call__(
        self,
        squares: np.ndarray,
        descriptors: np.ndarray,
        frame_height: int,
        verifier: VerifierName,
        scan: Scan,
        threshold: float = 0.0,
    ) -> Proposals:
        with timed(scan.latency_ms, "appearance"):
            points = self.appearance.vocabulary.project(descriptors)
            patches, selected = self.appearance.filter(squares, points)
            scan.count(past_gate=len(points), selected_words=selected, positive=len(patches.scores))
        if not len(patches.scores):
            return Proposals(patches.boxes, patches.scores, patches, patches.words)
        with timed(scan.latency_ms, "spatial"):
            candidates, ranking = self.votes(patches), self.rankings[verifier]
            measures = measure(verifier, self.verifiers, patches, candidates, frame_height)
            logits = (measures * ranking.weights).sum(axis=1) + ranking.bias
            order = np.argsort(-logits)
            best, ranks = order[: (logits >= ranking.least(threshold)).sum()], order.argsort()
        return Proposals(candidates.boxes[best], logits[best], patches, ranks[candidates.groups])


class DeepCascade(Pipeline, frozen=True, tag="deep"):
    """`looks` has, for each selected word, the mean of its patches; `usage` is (family, word)."""

    families: tuple[str, ...]
    features: LearntFeatures
    proposer: DeepProposer
    refiner: DeepRefiner
    looks: np.ndarray
    usage: np.ndarray

    def part(self, height: int, width: int, zoom: float, turn: Turn | None) -> Part:
        shared = round(SHARED_ROWS * zoom / 2)
        if turn is None or height < 8 * shared:
            return Part(zoom)
        every = max(round(height * width / zoom**2 / PIXELS_A_SECOND / max(turn.gap, 1e-3)), 1)
        number, rests = divmod(turn.number, every)
        if rests:
            return Part(zoom, levels=slice(0))
        halves = slice(0, height // 2 + shared), slice(height // 2 - shared - shared // 2, None)
        return Part(zoom, rows=halves[number % 2])

    def find(
        self,
        image: np.ndarray,
        levels: list[Level],
        part: Part,
        settings: DetectSettings,
        scan: Scan,
    ) -> Found:
        size = max(self.features.count(levels) / PATCHES_PER, 0.5)
        with timed(scan.latency_ms, "features"):
            most = ceil(size * settings.most_patches) if settings.gate else None
            squares, descriptors = self.features.describe(levels, most)
        proposals = self.proposer(
            squares, descriptors, len(image), settings.verifier, scan, settings.threshold
        )
        return self._refined(
            image, proposals, ceil(size * settings.most_candidates), settings, scan
        )

    def search(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        zoom: float,
        settings: DetectSettings,
        scan: Scan,
    ) -> Found:
        with timed(scan.latency_ms, "features"):
            near = [self.features.around(image, box, zoom, SEARCHED_PATCHES) for box in boxes]
        squares, descriptors = map(np.concatenate, zip(*near, strict=True))
        proposals = self.proposer(
            squares, descriptors, len(image), settings.verifier, scan, settings.threshold
        )
        there = (geometry.overlaps(proposals.boxes, boxes) > SEARCHED_OVERLAP).any(axis=1)
        proposals = proposals._replace(boxes=proposals.boxes[there], logits=proposals.logits[there])
        return self._refined(image, proposals, len(boxes), settings, scan)

    def _refined(
        self,
        image: np.ndarray,
        proposals: Proposals,
        batch: int,
        settings: DetectSettings,
        scan: Scan,
    ) -> Found:
        with timed(scan.latency_ms, "boxes"):
            refine = partial(self.refiner.settled, image)
            found, examined = boxes.in_batches(refine, proposals.boxes, batch, MOST_BATCHES * batch)
            scan.note(proposals.patches.boxes, proposals.patches.words, proposals.ranks < examined)
            refined, proposed, offset = self.proposer.rankings[settings.verifier].blend
            logits = refined * found.logits + proposed * proposals.logits[:examined] + offset
        return found._replace(logits=logits)

    def follow(self, image: np.ndarray, boxes: np.ndarray) -> Found:
        # The refiner learnt only from what the gate passes, and may see a sign in a black wiper.
        pixels = windows.cut(image, windows.box_affines(boxes), GLANCE)
        shown = boxes[np.ptp(pixels, axis=(1, 2)).max(axis=1) >= LEAST_CONTRAST]
        return self.calibrated(self.refiner(image, shown))

    def explain(self, family: str) -> Explanation:
        usage = self.usage[self.families.index(family)]
        return explain_words(
            usage, self.proposer.verifiers, lambda word: self.looks[word, ..., ::-1]
        )

    def check(self) -> None:
        stages = self.proposer
        words, size = stages.appearance.check(1, self.features.check())
        expect("vote weights", stages.votes.weights, (words, 4, size))
        expect("vote biases", stages.votes.biases, (words, 4))
        stages.verifiers.check(words)
        require(set(stages.rankings) == set(get_args(VerifierName)), "a verifier has no ranking")
        for ranking in stages.rankings.values():
            expect("ranking weights", ranking.weights, (MEASURES,))
        self.refiner.check(len(self.families))
        expect("the words' looks", self.looks, (words, None, None, 3), np.uint8)
        expect("the words' usage", self.usage, (len(self.families), words))
