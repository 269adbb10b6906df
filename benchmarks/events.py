"""Whether the limit in force is right, and `passed` on time, on drives with known truth.

python -m benchmarks.events --pictograms FOLDER   # rendered frames through the detector
python -m benchmarks.events                       # tracker and events, on simulated detections

A sign counts as passed when it begins to leave the picture. The limit is also scored against the
moment that the car is abreast of its sign, some metres later.
"""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import tsdetect
from benchmarks.drives import visible_boxes
from samples.mounted import MountedDrive, mounted_drive
from samples.painter import MountedPainter, Painter
from samples.world import FAMILY_OF, Drive, RoadSign
from tsdetect.cli.options import load_detector
from tsdetect.results import Detection
from tsdetect.stages.geometry import overlaps
from tsdetect.tracking.events import Announcer, Event
from tsdetect.tracking.tracker import Tracker

LIMIT = "regulatory--maximum-speed-limit-{}--g1"
NUMBERS = (30, 40, 50, 60, 70, 80, 100, 120)
OTHERS = [drawing for drawing in FAMILY_OF if "speed" not in drawing]
ROLES = {
    "limit": 0.3,
    "end": 0.08,
    "for lorries": 0.06,
    "advisory": 0.06,
    "across the way": 0.05,
    "turned away": 0.05,
    "other": 0.4,
}
ON_TIME = 0.5  # seconds

type Told = tuple[list[Detection], list[Event]]


@dataclass(frozen=True, kw_only=True)
class Posted(RoadSign):
    """`shape` is its width over its height, and `sets` the limit after it; 0 ends one."""

    role: str
    kind: str = "prohibitory"
    shape: float = 1.0
    sets: int | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.role}), {self.width:.2f} m wide, {self.side:.1f} m aside"

    @property
    def family(self) -> str:
        return self.kind

    @property
    def tall(self) -> float:
        return self.width / self.shape


def pole(role: str, along: float, random: np.random.Generator) -> list[Posted]:
    side = random.uniform(2.8, 4.5) if random.random() < 0.8 else random.uniform(-7.0, -6.2)
    width, number = random.uniform(0.6, 0.9), int(random.choice(NUMBERS))
    sign = Posted(LIMIT.format(number), along, side, 2.5, width, role=role)
    drawing = str(random.choice(OTHERS))
    other = replace(sign, drawing=drawing, kind=FAMILY_OF[drawing], role="other")
    match role:
        case "limit":
            above = [replace(other, height=2.5 + 1.05 * width)] if random.random() < 0.4 else []
            return [replace(sign, sets=number), *above]
        case "end":
            drawing = f"regulatory--end-of-maximum-speed-limit-{number}--g2"
            return [replace(sign, drawing=drawing, kind="end-of-restriction", sets=0)]
        case "for lorries":
            plate = replace(sign, drawing="complementary--trucks--g1", kind="plate", role="plate")
            return [sign, replace(plate, height=2.5 - 0.83 * width, shape=1.7)]
        case "advisory":
            drawing = f"complementary--maximum-speed-limit-{min(number, 50)}--g1"
            return [replace(sign, drawing=drawing, kind="plate")]
        case "across the way":  # On a road that runs beside ours.
            return [replace(sign, side=random.uniform(12, 20))]
        case "turned away":  # In the mouth of a side road.
            shape = random.uniform(0.35, 0.65)
            return [replace(sign, side=random.uniform(6, 9), width=width * shape, shape=shape)]
    return [other]


def limit_drive(seed: int, poles: int = 10) -> Drive:
    """Successive seeds go through the frame rates, with and without a stop, a lorry or wipers.
    Every other one has a lens of 60 to 140 degrees, on a skewed mount."""
    random = np.random.default_rng(seed)
    speed, places = random.uniform(8, 30), 20 + np.cumsum(random.uniform(25, 55, poles))
    roles = ["limit", *random.choice(list(ROLES), poles - 1, p=list(ROLES.values())).tolist()]
    signs = [sign for pair in zip(roles, places, strict=True) for sign in pole(*pair, random)]
    seconds, stop, lorry = (places[-1] + 20) / speed, None, None
    if seed % 3 == 0:
        arrival = (places[poles // 2] - random.uniform(12, 18)) / speed + speed / 7
        stop, seconds = (arrival, arrival + 6), seconds + 6 + speed / 3.5
        lorry = (arrival + 1.5, arrival + 5) if seed % 2 == 0 else None
    rate, bend, bumps = (
        (10, 30, 20, 15, 25)[seed % 5],
        random.uniform(0, 14),
        random.uniform(0.5, 2),
    )
    fields = signs, seconds, speed, rate, seed, bend, bumps, stop, lorry, seed % 4 == 1
    return MountedDrive(*fields, camera=mounted_drive(seed).camera) if seed % 2 else Drive(*fields)


def with_van(painter: type[Painter]) -> type[Painter]:
    """A van with a sticker of 90 is followed for six seconds, and then overtaken."""

    class VanPainter(painter):
        def frame(self, time: float) -> np.ndarray:
            image = super().frame(time)
            gap, side = (np.interp(time, [6, 8, 10], way) for way in ([9, 9, 0], [0, -3.2, -3.2]))
            along = self.drive.along(time) + gap
            self._upright((along, side - 0.9), (along, side + 0.9), 0.3, 1.9, (215, 215, 212))
            self._sprite(self._sticker, (along, side + 0.6, 1.5), 0.28, 0.28)
            return image

        def __init__(self, drive: Drive, pictograms: Path) -> None:
            sticker = RoadSign(LIMIT.format(90), -99, 0, 0)
            super().__init__(replace(drive, signs=[*drive.signs, sticker]), pictograms)
            self._sticker = self._faces[sticker.drawing]

    return VanPainter


def simulated(drive: Drive) -> Iterator[Told]:
    """A poor detector: it misses, jitters and misreads. A plate is tied once it has been read."""
    random, tracker, announcer = np.random.default_rng(drive.seed), Tracker(), Announcer()
    blank, plates = np.zeros((drive.size[1], drive.size[0], 3), np.uint8), {}
    for time in drive.times:
        found = {}
        for index, box in visible_boxes(drive, time):
            sign, extent = drive.signs[index], np.subtract(box[2:], box[:2])
            if random.random() < np.interp(size := extent.max(), [15, 24], [0, 0.9]):
                centre = np.add(box[:2], extent / 2) + random.normal(0, 0.04, 2) * extent
                half = extent / 2 * np.exp(random.normal(0, 0.06) + random.normal(0, 0.03, 2))
                name = sign.name if random.random() < (size - 16) / 20 else None
                if sign.family == "prohibitory" and random.random() < 0.03:
                    name = LIMIT.format(random.choice(NUMBERS)).removesuffix("--g1")
                found[index] = Detection((*centre - half, *centre + half), 0.9, sign.family, name)
        step = tracker.update(blank, time, list(found.values()))
        tracked = dict(zip(found, step.detections, strict=True))
        for index, plate in tracked.items():
            if drive.signs[index].role == "plate" and plate.name:
                plates[index - 1] = (plate,)
        detections = [replace(one, plates=plates.get(i, ())) for i, one in tracked.items()]
        confirmed = [sign.track for sign in step.confirmed]
        yield detections, announcer.update(time, drive.size, detections, confirmed)


def rendered(drive: Drive, pictograms: Path, detector: tsdetect.Detector) -> Iterator[Told]:
    kind = MountedPainter if isinstance(drive, MountedDrive) else Painter
    painter = (with_van(kind) if drive.seed % 4 == 2 else kind)(drive, pictograms)
    watcher = tsdetect.Watcher(detector)
    for time in drive.times:
        result = watcher.push(painter.frame(time), time)
        yield result.detections, result.events


def true_limits(drive: Drive, passed: list[float]) -> np.ndarray:
    limits = np.zeros(len(drive.times))
    for sign, time in zip(drive.signs, passed, strict=True):
        if sign.sets is not None:
            limits[np.array(drive.times) > time] = sign.sets
    return limits


def score(drive: Drive, told: Iterator[Told]) -> tuple[Counter, list[str]]:
    """Counts, and the faults in words. A track is the sign that most of its boxes lie on."""
    lies_on: dict[int | None, Counter] = defaultdict(Counter)
    left, limits, passes, limit = [math.inf] * len(drive.signs), [], [], None
    for time, (detections, events) in zip(drive.times, told, strict=True):
        truth = drive.boxes(time)
        for index in truth:
            left[index] = time
        for one in detections:
            shared = overlaps(np.array([one.box]), np.reshape(list(truth.values()), (-1, 4)))[0]
            lies_on[one.track][list(truth)[shared.argmax()] if any(shared > 0.3) else None] += 1
        for event in events:
            if event.kind == "passed":
                passes.append((event, event.speed_limit != limit))
            limit = event.speed_limit
        limits.append(limit.value if limit else 0)
    counts, faults, delays = Counter(signs=len(drive.signs)), [], {}
    for event, changed in passes:
        index = lies_on[event.sign.track].most_common(1)[0][0]
        counts["passed twice, or no sign"] += index is None or index in delays
        sign = None if index is None else drive.signs[index]
        if sign is not None:
            delays.setdefault(index, event.time - left[index])
        if changed and (not sign or sign.sets != getattr(event.speed_limit, "value", 0)):
            faults.append(f"{event.time:.1f} s: {event.speed_limit} from {sign}")
    for index, sign in enumerate(drive.signs):
        is_on_time = abs(delays.get(index, math.inf)) <= ON_TIME
        counts.update({"on time": is_on_time, "never passed": index not in delays})
        counts.update({sign.role: 1, f"{sign.role} on time": is_on_time})
        if not is_on_time:
            faults.append(f"{left[index]:.1f} s: delay {delays.get(index)} of {sign}")
    along = [drive.along(time) for time in drive.times]
    metres = np.diff(along, append=along[-1])
    abreast = np.interp([sign.along for sign in drive.signs], along, drive.times).tolist()
    counts["metres"] = metres.sum()
    counts["right"] = metres[true_limits(drive, left) == limits].sum()
    counts["right abreast"] = metres[true_limits(drive, abreast) == limits].sum()
    return counts, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictograms", type=Path, help="folder of Mapillary's sign SVGs")
    parser.add_argument("--model", default="default")
    parser.add_argument("--drives", type=int, default=12)
    parser.add_argument("--seed", type=int, default=3000, help="settings were chosen below 3000")
    parser.add_argument("--faults", action="store_true", help="list each one")
    arguments = parser.parse_args()
    detector = arguments.pictograms and load_detector(arguments.model, threads=1)
    total = Counter()
    for drive in map(limit_drive, range(arguments.seed, arguments.seed + arguments.drives)):
        told = rendered(drive, arguments.pictograms, detector) if detector else simulated(drive)
        counts, faults = score(drive, told)
        total.update(counts)
        hazards = " ".join(name for name in ("stop", "lorry", "wiper") if getattr(drive, name))
        if isinstance(drive, MountedDrive):
            hazards += f" {drive.camera.view:.0f} degrees"
        print(
            f"{drive.seed}: {drive.rate} fps {3.6 * drive.speed:.0f} km/h {hazards}: limit "
            f"{counts['right'] / counts['metres']:.1%}, {counts['on time']} of {counts['signs']}",
            *(faults if arguments.faults else ()),
            sep="\n    ",
            flush=True,
        )
    print(
        f"The limit is right over {total['right'] / total['metres']:.1%} of "
        f"{total['metres'] / 1000:.1f} km; {total['right abreast'] / total['metres']:.1%} "
        "if it should change abreast of its sign"
    )
    for key in ("on time", "never passed", "passed twice, or no sign"):
        print(f"{key}: {total[key]} of {total['signs']} signs ({total[key] / total['signs']:.1%})")
    print(
        ", ".join(f"{role} {total[f'{role} on time']}/{total[role]}" for role in (*ROLES, "plate"))
    )


if __name__ == "__main__":
    main()
