"""How well signs are named, and their numbers read.

    python -m benchmarks.naming DATA                         on crops and on US limits
    python -m benchmarks.naming DATA --video                 naming's share of the time on clips
    python -m recipes.names DATA --draft --out draft.npz   and on what a draft never saw:
    python -m benchmarks.naming DATA --draft --model draft.npz

Crops come with their family and box. With `--validation`, crops of gtsrb/train that the namer never
saw stand in for gtsrb/test: that is where thresholds are chosen.
"""

import argparse
import time
from collections import Counter
from copy import replace
from pathlib import Path

import cv2
import numpy as np

from recipes.signs import WITHHELD_NUMBERS, is_held_out, read_crops, read_drawings, withheld_classes
from tsdetect import Detection, Detector, detect_video
from tsdetect.cli.process import claim_process
from tsdetect.model.model import Model
from tsdetect.stages.geometry import overlaps
from tsdetect.stages.naming.reading import MEASURES, SPEED, kind_of
from tsdetect.training.naming.lessons import Lesson, taught


def answers(namer, crops):
    return [namer(crop.image, [Detection(crop.box, 1.0, crop.family)])[0] for crop in crops]


def outcome(crop, sign):
    """A wrong number makes a wrong name. A number left null does not, unless the name spells it."""
    if sign.name is None:
        return "null"
    is_misread = crop.number and sign.value not in (None, crop.number.value)
    return "right" if kind_of(sign.name) in crop.names and not is_misread else "wrong"


def report(title, crops, signs, by_class=False):
    counts = Counter(crop.folder for crop in crops)
    shares, mistakes = Counter(), Counter()
    for crop, sign in zip(crops, signs, strict=True):
        shares[outcome(crop, sign)] += 1 / counts[crop.folder] if by_class else 1
        if outcome(crop, sign) == "wrong":
            mistakes[f"{crop.folder.name} as {sign.name.split('--')[-1]} {sign.value or ''}"] += 1
    figures = (f"{key} {shares[key] / shares.total():6.2%}" for key in ("right", "wrong", "null"))
    print(f"{title:<46} {len(crops):>5} crops", *figures, sep="  ")
    if mistakes:
        print("   ", ", ".join(f"{n} x {what.strip()}" for what, n in mistakes.most_common(5)))


def measure(title, namer, crops, by_class=False):
    report(title, crops, answers(namer, crops), by_class)


def sizes_and_weights(namer, crops):
    crops = [crop for crop in crops if crop.folder.name[:2] in ("ph", "pw", "pm")]
    signs = answers(namer, crops)
    speeds = sum(MEASURES.get(kind_of(sign.name or "")) == SPEED for sign in signs)
    read = Counter(
        "null" if s.value is None else "right" if outcome(c, s) == "right" else "wrong"
        for c, s in zip(crops, signs, strict=True)
    )
    print(
        f"heights, widths and weights: {len(crops)} crops, {speeds} as a speed; the value is "
        f"right on {read['right'] / len(crops):.1%} and wrong on {read['wrong'] / len(crops):.1%}"
    )


def us_limits(model, folder):
    """In the labelled box, and then in the box that the detector finds."""
    detector, given, found = Detector(model, threads=1), Counter(), Counter()
    for line in (folder / "gt.txt").read_text().split():
        file, *edges, mph = line.split(";")
        image, box = cv2.imread(str(folder / file)), np.add(np.array(edges, float), (0, 0, 1, 1))
        there = [s for s in detector.detect(image) if overlaps(np.array([s.box]), box[None]) >= 0.5]
        boxed = model.namer(image, [Detection(tuple(box), 1.0, "regulation")])
        wanted = f"regulatory--maximum-speed-limit-{mph}", float(mph), "mph", True
        for tally, signs in (given, boxed), (found, there):
            said = signs and (signs[0].name, signs[0].value, signs[0].unit, signs[0].in_force)
            if not said or not said[0]:
                tally["null" if said else "not found"] += 1
            elif said[:2] == wanted[:2] and said[2] in (None, "mph"):
                tally["right" if said == wanted else "no unit, or not in force"] += 1
            else:
                tally["wrong"] += 1
    print(f"us-limits, box given: {dict(given)}; detected: {dict(found)}")


def video(model, data):
    total = Counter()
    for clip in sorted(data.glob("clips/*.mp4")):
        spent = Counter()
        for frame in detect_video(clip, model=model, threads=1):
            spent.update(frame.latency_ms if frame.index else {})
        del spent["decode"]
        print(f"{clip.name}: naming takes {spent['naming'] / spent.total():.1%}, decoding aside")
        total += spent
    print(f"all clips: {total['naming'] / total.total():.1%}")


def draft(namer, crops, test, drawings):
    german = crops["gtsrb/train"]
    drawn_only, unknown = withheld_classes(german)
    # Signs whose name was withheld cannot be named rightly; they are counted under "no known name".
    for part in "tt100k", "lisa":
        known = [crop for crop in crops[part] if not set(crop.names) & set(unknown)]
        measure(f"{part}, left out", namer, known)
    sizes_and_weights(namer, crops["tt100k"])
    foreign = crops["tt100k"] + crops["lisa"]
    numbered = [crop for crop in foreign if crop.number and crop.number.text in WITHHELD_NUMBERS]
    signs = [s if s.value else replace(s, name=None) for s in answers(namer, numbered)]
    report("numbers never seen", numbered, signs)
    others = [crop for crop in test if crop.names[0] not in drawn_only + unknown]
    new = [crop for crop in test if crop.names[0] in unknown]
    measure(
        "gtsrb, from drawings alone", namer, [c for c in test if c.names[0] in drawn_only], True
    )
    measure("gtsrb, of no known name", namer, new, True)
    measure("gtsrb, the other classes", namer, others)
    rng, lessons = np.random.default_rng(0), {"one drawing": [], "five crops": []}
    for name in unknown:
        own = [crop for crop in german if crop.names == (name,) and not is_held_out(crop)]
        family, tracks = own[0].family, sorted({crop.track for crop in own})
        face = next(d.face for d in drawings if (d.name, d.family) == (name, family))
        lessons["one drawing"].append(Lesson(face, None, family, name))
        for track in np.resize(rng.permutation(tracks), 5):
            crop = rng.choice([crop for crop in own if crop.track == track])
            lessons["five crops"].append(Lesson(crop.image, crop.box, family, name))
    for title, some in lessons.items():
        start = time.process_time()
        after = taught(namer, some, rng)
        seconds = (time.process_time() - start) / len(unknown)
        measure(f"taught from {title}, {seconds:.1f} s of CPU each", after, new, True)
        measure("  the other classes after that", after, others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--video", action="store_true")
    parser.add_argument("--draft", action="store_true")
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    data, model = options.data, Model.load(options.model)
    claim_process()
    if options.video:
        return video(options.model, data)
    crops = {part: read_crops(data, part) for part in ("gtsrb/train", "tt100k", "lisa")}
    held_out = {part: list(filter(is_held_out, some)) for part, some in crops.items()}
    test = held_out["gtsrb/train"] if options.validation else read_crops(data, "gtsrb/test")
    if options.draft:
        return draft(model.namer, crops, test, read_drawings(data))
    print(len(set().union(*model.namer.names_by_family().values())), "names")
    measure("gtsrb", model.namer, test)
    for part in "tt100k", "lisa":
        measure(f"{part}, held-out crops", model.namer, held_out[part])
    sizes_and_weights(model.namer, held_out["tt100k"])
    return None if options.validation else us_limits(model, data / "us-limits")


if __name__ == "__main__":
    main()
