import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tsdetect.evaluation import metrics
from tsdetect.stages import geometry


def random_case(seed):
    """Signs far enough apart that VOC's pairing and COCO's cannot differ."""
    rng, truths, detections = np.random.default_rng(seed), [], []
    for _ in range(25):
        places = rng.permutation(8)[: rng.integers(4), None] * np.array([100.0, 0]) + 50
        truths.append(geometry.squares(places, np.array([40.0])))
        guesses = np.concatenate([places, places, rng.uniform(0, 800, (2, 2))])
        guesses = guesses + rng.normal(0, 7, guesses.shape)
        detections.append((geometry.squares(guesses, np.array([40.0])), rng.random(len(guesses))))
    return detections, truths


def as_coco(image, box):
    size = (box[2:] - box[:2]).tolist()
    return {
        "image_id": image,
        "category_id": 1,
        "bbox": [*box[:2].tolist(), *size],
        "area": np.prod(size),
    }


def coco_precision(detections, truths, sides=(0, 1e5)):
    boxes = [as_coco(image, box) for image, truth in enumerate(truths) for box in truth]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(truths))],
        "categories": [{"id": 1}],
        "annotations": [box | {"id": n, "iscrowd": 0} for n, box in enumerate(boxes, 1)],
    }
    coco.createIndex()
    results = [
        as_coco(image, box) | {"score": score}
        for image, found in enumerate(detections)
        for box, score in zip(*found, strict=True)
    ]
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    # Sampling once within every step of recall turns COCO's 101 points into VOC's exact area.
    counted = sum(sides[0] ** 2 <= box["area"] <= sides[1] ** 2 for box in boxes)
    reference.params.recThrs = (np.arange(counted) + 0.5) / counted
    reference.params.iouThrs = np.array([0.5])
    reference.params.areaRng = [np.square(sides)]
    reference.evaluate()
    reference.accumulate()
    return reference.eval["precision"][0, :, 0, 0, -1].mean()


@pytest.mark.parametrize("seed", range(4))
def test_signs_of_other_sizes_count_as_in_pycocotools(seed):
    rng, (detections, truths) = np.random.default_rng(seed), random_case(seed)

    def resized(boxes):
        return geometry.squares(geometry.centres(boxes), rng.uniform(34, 46, (len(boxes), 1)))

    detections = [(resized(boxes), scores) for boxes, scores in detections]
    truths = list(map(resized, truths))
    ours = metrics.match_by_size(detections, truths, 38, 44).average_precision()
    assert ours == pytest.approx(coco_precision(detections, truths, (38, 44)))


@pytest.mark.parametrize("seed", range(4))
def test_average_precision_agrees_with_pycocotools(seed):
    detections, truths = random_case(seed)
    expected = coco_precision(detections, truths)
    assert metrics.match(detections, truths).average_precision() == pytest.approx(expected)


def test_a_repeated_hit_is_a_false_alarm_for_voc_and_nothing_for_gtsdb():
    truth = np.array([[0.0, 0, 10, 10], [50, 0, 60, 10]])
    found = [(truth[[0, 0, 1]], np.array([0.9, 0.8, 0.7]))]
    assert metrics.match(found, [truth]).average_precision() == pytest.approx(0.5 + 0.5 * 2 / 3)
    assert metrics.match(found, [truth], 0.6, forgive_repeats=True).area() == 1


def test_tied_scores_gain_nothing_from_their_order():
    ranked = metrics.rank_images(np.zeros(4), np.array([True, False, False, False]))
    assert ranked.average_precision() == 0.25


def test_no_detections_score_zero():
    outcomes = metrics.match([(np.empty((0, 4)), np.empty(0))], [np.array([[0.0, 0, 9, 9]])])
    assert outcomes.average_precision() == outcomes.area() == outcomes.recall() == 0


def test_the_interval_holds_the_estimate_and_narrows_with_more_images():
    detections, truths = random_case(0)
    few, many = metrics.match(detections, truths), metrics.match(detections * 9, truths * 9)
    (wide, _), (narrow, _) = metrics.bootstrap([few], 200), metrics.bootstrap([many], 200)
    assert wide[0] < narrow[0] < few.average_precision() < narrow[1] < wide[1]
