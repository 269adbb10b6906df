"""Calibrate a deep cascade on held-out scenes, and note what it learnt."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from tsdetect.config import DetectSettings, VerifierName
from tsdetect.detector import Detector
from tsdetect.evaluation import metrics
from tsdetect.evaluation.evaluation import image_scores
from tsdetect.model.deep import DeepCascade, DeepProposer, Ranking
from tsdetect.model.model import FamilyStats, Model
from tsdetect.results import FAMILIES, Scan
from tsdetect.stages import boxes, geometry, windows
from tsdetect.stages.deep.features import LearntFeatures
from tsdetect.stages.deep.refiner import DeepRefiner
from tsdetect.training.deep.proposing import Described, outcomes
from tsdetect.training.deep.scenes import ANY_FAMILY, Scene, sizes

SIGNS_LOST = 0.003  # Of those that the refiner would find, to the verifier's floor.
SURE_SIGNS_LOST = 0.02  # Of those that would score 0.5, when only such are asked for.
PICTURE = 48
COMMON = 0.01  # A family uses the words that have this share of its patches.


def finish(
    features: LearntFeatures,
    proposer: DeepProposer,
    refiner: DeepRefiner,
    training: Sequence[Described],
    held_out: Sequence[Described],
    settings: DetectSettings,
) -> Model:
    """Only real scenes calibrate. Rendered ones fill in the stats of families that they lack."""
    real = [frame for frame in held_out if not frame.scene.source.startswith("rendered")]
    tables = {name: _refined(proposer, refiner, real, name) for name in proposer.rankings}  # type: ignore[arg-type]
    rankings = {name: _blended(proposer.rankings[name], table) for name, table in tables.items()}
    table = tables[settings.verifier]
    alone = LogisticRegression().fit(table[:, :1], table[:, 2])
    cascade = DeepCascade(
        FAMILIES,
        features,
        replace(proposer, rankings=rankings),
        refiner,
        *_word_use(proposer, training),
        calibration=(alone.coef_.item(), alone.intercept_.item()),
    )
    scenes = ([frame.scene for frame in some] for some in (training, held_out))
    return Model((cascade,), settings, _stats(cascade, settings, *scenes))


def _refined(
    proposer: DeepProposer, refiner: DeepRefiner, frames: Sequence[Described], name: VerifierName
) -> np.ndarray:
    """Of each box that is left: the refiner's log-odds, the verifier's, and the truth."""
    rows = []
    for scene, squares, descriptors, *_ in frames:
        proposals = proposer(squares, descriptors, len(scene.image), name, Scan())
        found = refiner.settled(scene.image, proposals.boxes)
        order = np.argsort(-(found.logits + proposals.logits))
        kept = order[boxes.suppress(found.boxes[order])]
        kept = kept[sizes(found.boxes[kept]) >= 16]
        truth = outcomes(found.boxes[kept], scene)
        rows.append(
            np.column_stack([found.logits[kept], proposals.logits[kept], truth])[truth >= 0]
        )
    return np.concatenate(rows)


def _blended(ranking: Ranking, table: np.ndarray) -> Ranking:
    line = LogisticRegression().fit(table[:, :2], table[:, 2])
    floor = float(np.quantile(table[table[:, 2] == 1, 1], SIGNS_LOST))
    sure = table[(table[:, 2] == 1) & (line.decision_function(table[:, :2]) > 0), 1]
    reach = -float(np.quantile(sure, SURE_SIGNS_LOST)) if len(sure) else ranking.reach
    blend = *line.coef_[0].tolist(), line.intercept_.item()
    return replace(ranking, floor=floor, blend=blend, reach=reach)


def _word_use(proposer: DeepProposer, frames: Sequence[Described]) -> tuple[np.ndarray, np.ndarray]:
    """Each selected word's mean picture on signs, and its share of each family's patches."""
    appearance, count = proposer.appearance, len(proposer.appearance.selected)
    looks, usage = np.zeros((count, PICTURE, PICTURE, 3)), np.zeros((len(FAMILIES), count))
    for scene, squares, descriptors, labels, *_ in frames[::3]:
        on_sign = labels == 1
        patches, _ = appearance.filter(
            squares[on_sign], appearance.vocabulary.project(descriptors[on_sign])
        )
        if len(patches.words):
            families = scene.labels[geometry.overlaps(patches.boxes, scene.boxes).argmax(axis=1)]
            known = families >= 0
            np.add.at(usage, (families[known], patches.words[known]), 1)
            pictures = windows.cut(scene.image, windows.box_affines(patches.boxes, 0.3), PICTURE)
            for word, picture in zip(patches.words, pictures, strict=True):
                looks[word] += picture
    usage /= np.maximum(usage.sum(axis=1, keepdims=True), 1)
    return np.array(list(map(_stretched, looks))), (usage * (usage >= COMMON)).astype(np.float32)


def _stats(
    cascade: DeepCascade,
    settings: DetectSettings,
    training: Sequence[Scene],
    held_out: Sequence[Scene],
) -> dict[str, FamilyStats]:
    detector = Detector(Model((cascade,)), replace(settings, threshold=0.0))
    scores = image_scores([detector.detect(scene.image) for scene in held_out], FAMILIES)
    stats = {}
    for index, family in enumerate(FAMILIES):
        shown = [(scene.image, scene.boxes[scene.labels == index]) for scene in training]
        signs = [windows.cut(image, windows.box_affines(own, 0.2), PICTURE) for image, own in shown]
        pixels = np.concatenate(signs)
        # A scene with signs of unknown family says nothing against any.
        labels = np.array([index in scene.labels for scene in held_out])
        known = labels | [not (scene.labels == ANY_FAMILY).any() for scene in held_out]
        ranked = metrics.rank_images(scores[known, index], labels[known])
        stats[family] = FamilyStats(
            images=sum(map(bool, map(len, signs))),
            signs=len(pixels),
            words=cascade.explain(family).word_count,
            validation_images=int(labels.sum()),
            validation_ap=ranked.average_precision() if labels.any() else None,
            validation_recall=ranked.recall(0.5) if labels.any() else None,
            average=_stretched(pixels.mean(axis=0)) if len(pixels) else None,
        )
    return stats


def _stretched(picture: np.ndarray) -> np.ndarray:
    """A mean of many pictures is pale."""
    return (255 * (picture - picture.min()) / (np.ptp(picture) + 1e-9)).astype(np.uint8)
