"""Learn every stage again from boxed signs, each on what the stages before it let through."""

from copy import replace
from dataclasses import dataclass
from typing import get_args

import numpy as np
from msgspec import structs

from tsdetect.config import DetectSettings, SignSettings, VerifierName
from tsdetect.model.cascade import Cascade, Proposer
from tsdetect.stages import features, geometry
from tsdetect.stages.appearance import Appearance, Patches
from tsdetect.stages.boxes import Refiner, Votes
from tsdetect.stages.gate import Gate
from tsdetect.stages.verifiers import Verifiers
from tsdetect.training.learners import words
from tsdetect.training.learners.boxes import learn_refiner
from tsdetect.training.learners.gate import learn_gate
from tsdetect.training.learners.spatial import Bags, learn_verifiers
from tsdetect.training.learners.votes import learn_votes
from tsdetect.training.training_set import MOSAIC, TrainingImage, TrainingSet

SLACK = 1.6  # How much farther from a sign than the gate's examples a patch may lie and be its own.
UNGATED_PER_FRAME = 20  # So that the vocabulary also covers what the gate would drop.
MOST_NEGATIVE_BAGS = 2.0  # For each positive one.
LOST_SIGNS = 0.002  # The share of validation signs that a filter's threshold may cost.
RARITY = -2.5  # Signs are far rarer in frames than in the network's batches; in log-odds.


@dataclass(frozen=True)
class Survivors:
    """The patches of one picture that passed the gate. `owners` is a sign's index, or -1."""

    boxes: np.ndarray
    descriptors: np.ndarray
    owners: np.ndarray
    clear: np.ndarray
    signs: np.ndarray
    families: np.ndarray

    def filter(self, appearance: Appearance) -> tuple[Patches, np.ndarray]:
        """The positive patches, and which of the survivors each is."""
        numbered = np.column_stack([self.boxes, np.arange(len(self.boxes), dtype=np.float32)])
        patches, _ = appearance.filter(numbered, appearance.vocabulary.project(self.descriptors))
        which = patches.boxes[:, 4].astype(int)
        return patches._replace(boxes=self.boxes[which]), which


def learn_cascade(data: TrainingSet, settings: SignSettings) -> Cascade:
    context, signs = data.context, data.signs
    key = [data.scenes, signs.pixels, signs.families, data.features, data.families]
    early = [*key, settings.examples, settings.frames, settings.dense_trees, settings.sparse_trees]
    gate = context.cached("gate", early, Gate, lambda: learn_gate(data, settings))
    middle = [*early, structs.replace(settings, network_steps=1, network_width=4)]
    middle.append(data.held_out.pixels)
    proposer = context.cached(
        "filters", middle, Proposer, lambda: _learn_filters(data, gate, settings)
    )
    late = [*middle, settings, data.decoys and data.decoys.pixels]
    refiner = context.cached(
        "boxes", late, Refiner, lambda: learn_refiner(data, proposer, settings)
    )
    return Cascade(data.families, data.features, proposer, refiner, calibration=(1.0, RARITY))


def _learn_filters(data: TrainingSet, gate: Gate, settings: SignSettings) -> Proposer:
    colour, most = data.features.colour, DetectSettings().most_patches

    def survive(picture: TrainingImage, mosaic: bool = True) -> Survivors:
        positions = gate(picture.levels, 40 * MOSAIC if mosaic else most)
        if not mosaic and positions:
            extra = picture.rng.permutation(picture.levels[0].positions())[:UNGATED_PER_FRAME]
            positions[0] = np.union1d(positions[0], extra)
        boxes, descriptors = features.gather(picture.levels, positions, colour)
        owners = picture.owners(boxes, SLACK) if mosaic else np.full(len(boxes), -1)
        clear = np.zeros(len(boxes), bool) if mosaic else picture.clear(boxes)
        return Survivors(boxes, descriptors, owners, clear, picture.boxes, picture.families)

    signs = list(data.mosaics(survive, settings.examples, "Patches on signs"))
    held = list(data.mosaics(survive, settings.examples // 4, "Validation signs", True))
    frames = list(data.frames(lambda f: survive(f, False), settings.frames, "Look-alikes"))
    appearance = _learn_appearance(data, signs, frames, settings)
    appearance = replace(appearance, margin=_margin(appearance, held))
    votes = _learn_votes(appearance, signs)
    rng = data.context.rng("candidates")
    positive = [_candidates(appearance, votes, mosaic) for mosaic in signs]
    negative = [_candidates(appearance, votes, frame) for frame in frames]
    counts = [sum(len(bags.labels) for bags in side) for side in (positive, negative)]
    negative = [
        bags for bags in negative if rng.random() * counts[1] < MOST_NEGATIVE_BAGS * counts[0]
    ]
    verifiers = learn_verifiers(
        positive + negative, len(appearance.selected), settings.folds, data.context
    )
    floors = _floors(verifiers, appearance, votes, held)
    return Proposer(gate, appearance, votes, replace(verifiers, floors=floors))


def _learn_appearance(
    data: TrainingSet, signs: list[Survivors], frames: list[Survivors], settings: SignSettings
) -> Appearance:
    """Bags are the patches of one sign, or one cluster of background patches."""
    rng = data.context.rng("sign words")
    sides = [s.descriptors[s.owners >= 0] for s in signs], [f.descriptors[f.clear] for f in frames]
    samples = [rng.permutation(np.concatenate(side))[: settings.samples // 2] for side in sides]
    vocabulary = words.learn_vocabulary(np.concatenate(samples), settings, rng, data.context)
    bags, families = [], []
    for picture in signs + frames:
        members = picture.owners.copy()
        clear = picture.boxes[picture.clear]
        members[picture.clear] = geometry.group(clear, np.zeros(len(clear)), 0.3)
        numbers = np.unique(members[members >= 0])
        if len(clear):
            each = MOST_NEGATIVE_BAGS * settings.examples / len(frames)
            numbers = rng.permutation(numbers)[: int(each) + 1]
        for number in numbers:
            points = vocabulary.project(picture.descriptors[members == number])
            assignment = vocabulary.assign(points, settings.soft)
            bags.append(words.encode_bag(vocabulary, points, assignment, settings.normalisation))
            families.append(-1 if len(clear) else picture.families[number])
    owner = np.array(families)[:, None]
    labels, background = owner == np.arange(len(data.families)), owner < 0
    # Other families are not negatives here: words may be shared, as the network tells them apart.
    importance = background + labels * background.sum() / np.maximum(labels.sum(axis=0), 1)
    blocks = words.stack_bags(bags, len(vocabulary.priors))
    return words.select_words(vocabulary, blocks, labels, settings, data.context, importance)


def _best_per_sign(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    best = np.full(owners.max(initial=-1) + 2, -np.inf)
    np.maximum.at(best, owners, scores)
    return best[:-1][np.isfinite(best[:-1])]


def _low_quantile(scores: list[np.ndarray]) -> float:
    joined = np.concatenate(scores)
    return float(np.quantile(joined, LOST_SIGNS)) if len(joined) else 0.0


def _margin(appearance: Appearance, held: list[Survivors]) -> float:
    """What must be added to patch scores for nearly every validation sign to keep one patch."""
    wide, best = replace(appearance, margin=100.0), []
    for mosaic in held:
        patches, which = mosaic.filter(wide)
        best.append(_best_per_sign(patches.scores - wide.margin, mosaic.owners[which]))
    return max(-_low_quantile(best), 0.0)


def _learn_votes(appearance: Appearance, signs: list[Survivors]) -> Votes:
    def on_signs(mosaic: Survivors) -> tuple[Patches, np.ndarray]:
        patches, which = mosaic.filter(appearance)
        owners = mosaic.owners[which]
        return patches.take(owners >= 0), mosaic.signs[owners[owners >= 0]]

    return learn_votes(map(on_signs, signs), len(appearance.selected))


def _matches(squares: np.ndarray, picture: Survivors) -> np.ndarray:
    """The sign that each candidate lies on, or -1."""
    signs = geometry.squares(geometry.centres(picture.signs), geometry.sides(picture.signs))
    overlap = np.column_stack([np.full(len(squares), 0.45), geometry.overlaps(squares, signs)])
    return overlap.argmax(axis=1) - 1


def _candidates(appearance: Appearance, votes: Votes, picture: Survivors) -> Bags:
    """A mosaic's candidates on signs, or a frame's candidates clear of them."""
    patches, which = picture.filter(appearance)
    groups, squares = votes.group(patches)
    background = picture.clear.any()
    if background:
        used = np.bincount(groups, ~picture.clear[which]) == 0
    else:
        used = _matches(squares, picture) >= 0
    members = np.where(used, np.cumsum(used) - 1, -1)[groups]
    shares = 1 / np.bincount(groups)[groups]
    return Bags(patches, members, shares, np.full(used.sum(), not background))


def _floors(
    verifiers: Verifiers, appearance: Appearance, votes: Votes, held: list[Survivors]
) -> dict[str, float]:
    best: dict[VerifierName, list[np.ndarray]] = {
        name: [] for name in get_args(VerifierName) if name != "none"
    }
    for mosaic in held:
        patches, _ = mosaic.filter(appearance)
        groups, squares = votes.group(patches)
        for name, found in best.items():
            scores = verifiers.group_scores(name, patches, groups)
            found.append(_best_per_sign(scores, _matches(squares, mosaic)))
    return {name: _low_quantile(found) for name, found in best.items()}
