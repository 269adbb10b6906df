"""How well drives with known truth become sign lists.

python -m benchmarks.drives --pictograms FOLDER   # rendered video through `tsdetect run`
python -m benchmarks.drives                       # the tracker alone, on simulated detections
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from samples.render import render
from samples.world import EARTH_RADIUS, FAMILY_OF, Drive, random_drive
from tsdetect.results import Box, Detection
from tsdetect.stages.geometry import overlaps
from tsdetect.tracking.tracker import Tracker

Sightings = list[tuple[float, Box, int]]  # time, box, track


def visible_boxes(drive: Drive, time: float) -> Iterator[tuple[int, Box]]:
    """The signs whose centres are behind no obstacle and no nearer sign."""
    boxes = drive.boxes(time)
    outlines = [outline.astype(np.float32) for outline in drive.obstacles(time).values()]
    for index, box in boxes.items():
        u, v = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        nearer = [b for i, b in boxes.items() if drive.signs[i].along < drive.signs[index].along]
        if not any(cv2.pointPolygonTest(o, (u, v), False) > 0 for o in outlines) and not any(
            b[0] < u < b[2] and b[1] < v < b[3] for b in nearer
        ):
            yield index, box


def simulated_detections(drive: Drive, time: float, random: np.random.Generator) -> list[Detection]:
    """A poor detector: it misses, jitters, misreads small signs and raises false alarms."""
    found = []
    for index, box in visible_boxes(drive, time):
        sign, size = drive.signs[index], box[2] - box[0]
        if random.random() > np.interp(size, [15, 24], [0, 0.9]):
            continue
        centre = np.add(box[:2], box[2:]) / 2 + random.normal(0, 0.04 * size, 2)
        half = np.subtract(box[2:], box[:2]) / 2 * math.exp(random.normal(0, 0.06))
        family, name = sign.family, sign.name if random.random() < (size - 16) / 20 else None
        if random.random() < 0.03:
            drawing = str(random.choice(list(FAMILY_OF)))
            family, name = FAMILY_OF[drawing], drawing.rpartition("--")[0]
        found.append(Detection((*(centre - half), *(centre + half)), 0.9, family, name))
    if random.random() < 0.05:
        left, top, size = random.uniform([0, 0, 18], [1200, 500, 60])
        found.append(Detection((left, top, left + size, top + size), 0.6, "prohibitory"))
    return found


def simulate(drive: Drive, every: int = 1) -> tuple[list[dict], Sightings]:
    random, tracker = np.random.default_rng(drive.seed), Tracker()
    blank = np.zeros((drive.size[1], drive.size[0], 3), np.uint8)
    sightings = [
        (time, found.box, found.track)
        for time in drive.times[::every]
        for found in tracker.update(
            blank, time, simulated_detections(drive, time, random)
        ).detections
    ]
    return [{"track": sign.track, "name": sign.name} for sign in tracker.finish()], sightings


def run_rendered(drive: Drive, video: Path, options: list[str]) -> tuple[list[dict], Sightings]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "tsdetect", "run", video, "--out", out, "--no-video"]
        subprocess.run([*command, "--quiet", *options], check=True)
        folder = Path(out) / video.stem
        rows = list(csv.DictReader((folder / "signs.csv").read_text("utf-8-sig").splitlines()))
        frames = map(json.loads, (folder / "detections.jsonl").read_text().splitlines())
    return rows, [(f["time"], d["box"], d["track"]) for f in frames for d in f["detections"]]


def tally(drive: Drive, rows: list[dict], sightings: Sightings) -> tuple[Counter, list[float]]:
    """Counts, and metres of camera error. A row is the sign that most of its boxes lie on."""
    lies_on: dict[int, Counter] = defaultdict(Counter)
    for time, box, track in sightings:
        truth = drive.boxes(time)
        shared = overlaps(np.array([box]), np.array(list(truth.values())).reshape(-1, 4))[0]
        lies_on[track][list(truth)[shared.argmax()] if shared.max(initial=0) > 0.4 else None] += 1
    counts, errors, listed = Counter(signs=len(drive.signs)), [], set()
    for row in rows:
        index = lies_on[int(row["track"])].most_common(1)[0][0]
        if index is None:
            counts["false rows"] += 1
            continue
        counts["duplicates" if index in listed else "listed"] += 1
        listed.add(index)
        if row["name"]:
            counts["named right" if row["name"] == drive.signs[index].name else "named wrong"] += 1
        if row.get("camera_latitude"):
            latitude, longitude = drive.position(float(row["last_time"]))
            east = (float(row["camera_longitude"]) - longitude) * math.cos(math.radians(latitude))
            apart = math.hypot(east, float(row["camera_latitude"]) - latitude)
            errors.append(EARTH_RADIUS * math.radians(apart))
    return counts, errors


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to tsdetect run."
    )
    parser.add_argument("--pictograms", type=Path, help="folder of Mapillary's sign SVGs")
    parser.add_argument("--videos", type=Path, default=Path("runs/drives"), help="kept for reuse")
    parser.add_argument("--signs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2000, help="settings were chosen below 2000")
    parser.add_argument("--every", type=int, default=1)
    arguments, options = parser.parse_known_args()
    total, errors, seed = Counter(), [], arguments.seed
    while total["signs"] < arguments.signs:
        drive = random_drive(seed)
        if arguments.pictograms:
            video = arguments.videos / f"drive-{seed}.mp4"
            if not video.with_suffix(".gpx").exists():
                arguments.videos.mkdir(parents=True, exist_ok=True)
                render(drive, arguments.pictograms, video, preset="ultrafast")
            result = run_rendered(drive, video, [f"--every={arguments.every}", *options])
        else:
            result = simulate(drive, arguments.every)
        counts, apart = tally(drive, *result)
        events = " ".join(name for name in ("stop", "lorry", "wiper") if getattr(drive, name))
        print(f"{seed}: {drive.rate} fps {3.6 * drive.speed:.0f} km/h {events}", dict(counts))
        total, errors, seed = total + counts, errors + apart, seed + 1
    print(f"{total['signs']} signs")
    for key in ("listed", "duplicates", "false rows", "named right", "named wrong"):
        print(f"{key}: {total[key]} ({total[key] / total['signs']:.1%})")
    if errors:
        print(
            f"{len(errors)} cameras: mean error {np.mean(errors):.2f} m, most {max(errors):.2f} m"
        )


if __name__ == "__main__":
    main()
