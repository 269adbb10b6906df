"""What each stage of a deep cascade keeps, and what is lost without it.

Usage: python -m benchmarks.stages FRAMES [--model MODEL]
"""

import argparse
from collections import Counter
from copy import replace
from pathlib import Path

import numpy as np

from tsdetect import Detector, read_image
from tsdetect.cli.process import claim_process
from tsdetect.datasets.dataset import read_dataset
from tsdetect.evaluation import metrics
from tsdetect.evaluation.evaluation import SMALLEST, any_sign
from tsdetect.results import Scan
from tsdetect.stages import geometry


def signs_in_hand(detector, examples):
    (cascade,), settings = detector.model.pipelines, detector.settings
    features, proposer = cascade.features, cascade.proposer
    unranked = replace(proposer.rankings[settings.verifier], floor=-1e9)
    unranked = replace(proposer, rankings={settings.verifier: unranked})
    signs, long_signs, counts = Counter(), Counter(), Counter()
    for example in examples:
        image, sides = read_image(example.path), example.boxes[:, 2:] - example.boxes[:, :2]
        counted = sides.min(axis=1) >= SMALLEST
        truth, long = example.boxes[counted], (sides.max(axis=1) > 1.6 * sides.min(axis=1))[counted]
        squares, descriptors = features.describe(features.extract(image), settings.most_patches)
        every = unranked(squares, descriptors, len(image), settings.verifier, Scan())
        passed = proposer(squares, descriptors, len(image), settings.verifier, Scan()).boxes
        found = detector.detect(image)
        final = np.reshape([sign.box for sign in found], (-1, 4))
        sure = final[[sign.score >= detector.model.settings.threshold for sign in found]]
        steps = {
            "Signs": (truth, 1),
            "A patch on it passes the gate": (squares, None),
            "One passes the appearance filter": (every.patches.boxes, None),
            "Votes form a box on it (overlap 0.3)": (every.boxes, 0.3),
            "That box passes the verifier": (passed, 0.3),
            "Found at any score (overlap 0.5)": (final, 0.5),
            "Found at the default threshold": (sure, 0.5),
        }
        for step, (boxes, overlap) in steps.items():
            if overlap:
                held = (geometry.overlaps(truth, boxes) >= overlap - 1e-6).any(axis=1)
            else:
                places = geometry.centres(boxes)
                held = ((places > truth[:, None, :2]) & (places < truth[:, None, 2:])).all(2).any(1)
            signs[step] += held.sum()
            long_signs[step] += held[long].sum()
            counts[step] += len(boxes) / len(examples)
    print("| | Signs, % | Long ones, % | Patches or boxes a frame |\n|---|---|---|---|")
    for step in signs:
        shares = (100 * some[step] / some["Signs"] for some in (signs, long_signs))
        print(f"| {step} | {' | '.join(f'{x:.0f}' for x in shares)} | {counts[step]:.1f} |")


def unfiltered(proposer):
    """Every patch votes, as the nearest selected word: the others have no votes to give."""
    appearance = proposer.appearance
    words, kept = appearance.vocabulary, appearance.selected
    words = replace(words, **{k: getattr(words, k)[kept] for k in ("priors", "means", "variances")})

    class Everything:
        vocabulary = words

        def filter(self, squares, points):
            own = replace(appearance, vocabulary=words, selected=np.arange(len(kept)))
            patches, count = replace(own, margin=own.margin + 100).filter(squares, points)
            return patches._replace(scores=np.maximum(patches.scores - 100, 0.01)), count

    return replace(proposer, appearance=Everything())


def ablations(detector, examples):
    (cascade,), settings = detector.model.pipelines, detector.settings
    proposer, trunk = cascade.proposer, cascade.features.trunk
    ranking = proposer.rankings[settings.verifier]

    def variant(proposer=proposer, features=cascade.features, **changes):
        changed = replace(cascade, proposer=proposer, features=features)
        model = replace(detector.model, pipelines=(changed,))
        return Detector(model, replace(settings, **changes))

    def ranked(**changes):
        return replace(proposer, rankings={settings.verifier: replace(ranking, **changes)})

    variants = {
        "As shipped": variant(),
        "No sieves": variant(features=replace(cascade.features, trunk=trunk.everywhere())),
        "No sieves and no gate": variant(gate=False),
        "No appearance filter": variant(unfiltered(proposer)),
        **{f"`--verifier {name}`": variant(verifier=name) for name in proposer.rankings},
        "The refiner's score alone": variant(ranked(blend=(1, 0, 0))),
        "The refiner's score alone, on every candidate": variant(
            ranked(blend=(1, 0, 0), floor=-1e9), most_candidates=10**3
        ),
    }
    del variants[f"`--verifier {settings.verifier}`"]
    scans, proposals = {name: [] for name in variants}, []
    for example in examples:  # Variants take turns, so that they meet the same machine.
        image = read_image(example.path)
        for name, one in variants.items():
            scans[name].append(one.scan(image))
        patches = cascade.features.describe(cascade.features.extract(image), settings.most_patches)
        proposals.append(proposer(*patches, len(image), settings.verifier, Scan())[:2])
    print("\n| | AP50 | Mean ms |\n|---|---|---|")
    for name, some in scans.items():
        outcomes = any_sign([s.detections for s in some], examples, len(some) * [False])["all"]
        time = np.mean([sum(scan.latency_ms.values()) for scan in some[1:]])
        print(f"| {name} | {100 * outcomes.average_precision():.1f} | {time:.1f} |")
    alone = metrics.match_by_size(proposals, [e.boxes for e in examples], SMALLEST)
    print(
        f"| No refiner: the verifier's boxes and scores | {100 * alone.average_precision():.1f} | |"
    )
    funnel = {k: np.mean([s.funnel[k] for s in scans["As shipped"]]) for k in Scan().funnel}
    print("\n" + ", ".join(f"{step} {count:.0f}" for step, count in funnel.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="a data set of 720p frames with boxes")
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    claim_process()
    loaded = Detector.load(arguments.model)
    eager = Detector(loaded.model, replace(loaded.settings, threshold=0.0, naming=False))
    frames = read_dataset(arguments.frames, boxes=True)
    signs_in_hand(eager, frames)
    ablations(eager, frames)
