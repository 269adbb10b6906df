"""How near signs are put to where they stand, and what that costs. No camera file is read.

python -m benchmarks.placing kitti DATA       # real drives, from their boxes and true headings
python -m benchmarks.placing clip DATA        # the real video, from its pixels, boxes and GPX
python -m benchmarks.placing simulated        # made-up drives, without pixels
python -m benchmarks.placing rendered DATA    # the same as video, through `tsdetect run`
python -m benchmarks.placing cost             # the share of a run of the sample
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from samples.mounted import MountedDrive, mounted_drive
from samples.render import render
from samples.simulation import observed
from samples.world import START
from tsdetect import cli
from tsdetect.geo.clip import Placement
from tsdetect.geo.route import Position, Route
from tsdetect.geo.sources import read_track
from tsdetect.placing.bearings import Track
from tsdetect.placing.camera import Camera
from tsdetect.placing.drives import Drive, Spot, place_tracks
from tsdetect.placing.turning import PictureTurns, Turns
from tsdetect.stages.geometry import overlaps
from tsdetect.survey import observing, positions
from tsdetect.survey.footage import SIGHTING
from tsdetect.survey.stored import Survey, load_survey
from tsdetect.survey.tracks import as_track
from tsdetect.tracking.flow import STEP, FlowMeter
from tsdetect.tracking.riding import Riders
from tsdetect.video.lapse import TimeLapse

TUNING, REPORTING = ("00", "02", "05"), ("01", "04", "06", "07", "08", "09", "10")
KITTI_RATE, NEXT_PASS = 10, 50  # frames a second, and frames between two passes of a sign
FEWEST_BOXES = 3
HEADING_NOISE = 0.0004  # radians a frame
# Metres an axis, and seconds in which an error fades.
RECEIVERS = {"exact": (0, 0), "3 m, wandering": (3, 30), "3 m, white": (3, 0)}
NOISY_TRACKS = 3  # for each drive


class KnownTurns(PictureTurns):
    """Stands in for the picture. A step's `advance` holds its turn."""

    def __init__(self, steps: np.ndarray) -> None:
        self._yaw = steps["advance"].astype(float)
        super().__init__(steps.copy())
        self.steps["advance"] = np.nan

    def settle(self, camera: Camera, travel: np.ndarray, scales: tuple[float, ...]) -> Turns:
        return self.fit(camera, travel)[0]

    def fit(self, camera: Camera, travel: np.ndarray) -> tuple[Turns, np.ndarray]:
        none = np.zeros(len(self._yaw))
        times = self.steps["began"], self.steps["ended"]
        return Turns(*times, self._yaw, none, none + HEADING_NOISE**2), none[:0]


def table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def kitti_tracks(folder: Path, start: float, frames: float = np.inf) -> list[tuple[int, Track]]:
    """Each pass of each sign. The boxes have no class."""
    camera, boxes = json.loads((folder / "camera.json").read_text()), defaultdict(list)
    width, height = camera["width"], camera["height"]
    for row in table(folder / "boxes.csv"):
        if row["sign_id"] and int(row["frame"]) < frames:
            keys = "frame", "left", "top", "right", "bottom"
            boxes[int(row["sign_id"])].append([float(row[key]) for key in keys])
    tracks = []
    for sign, rows in ((sign, np.array(rows)) for sign, rows in boxes.items()):
        for part in np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > NEXT_PASS) + 1):
            if len(part) >= FEWEST_BOXES:
                times, edges = start + part[:, 0] / KITTI_RATE, part[:, 1:] / ((width, height) * 2)
                tracks.append((sign, as_track("other", times, edges, height / width)))
    return tracks


def kitti_errors(
    folder: Path, steps: np.ndarray, picture: type[PictureTurns], frames: float = np.inf
) -> list[tuple[float, float]]:
    """Each sign's error and accuracy, from the pass that claims to be the most accurate."""
    route = read_track(folder / "track.gpx")
    steps["began"] += route.first
    steps["ended"] += route.first
    signs, tracks = zip(*kitti_tracks(folder, route.first, frames), strict=True)
    spots = place_tracks(Drive(route, tracks, steps, picture=picture))[0]
    passes: dict[int, list[Spot]] = defaultdict(list)
    for sign, spot in zip(signs, spots, strict=True):
        passes[sign] += [spot] if spot else []
    errors = []
    for row in table(folder / "signs.csv"):
        if int(row["id"]) in passes:
            best = min(passes[int(row["id"])], key=lambda one: one.accuracy, default=Spot(0, 0, 0))
            errors.append((apart(best[:2], (float(row["lat"]), float(row["lon"]))), best.accuracy))
    return errors


def kitti(data: Path, names: tuple[str, ...]) -> None:
    every = []
    for name in names:
        folder = data / "positions" / "kitti" / name
        headings = [float(row["camera_heading_deg"]) for row in table(folder / "poses.csv")]
        steps = np.zeros(len(headings) - 1, STEP)
        times = np.arange(len(headings)) / KITTI_RATE
        steps["began"], steps["ended"] = times[:-1], times[1:]
        steps["advance"] = np.diff(np.unwrap(np.radians(headings)))
        every += (errors := kitti_errors(folder, steps, KnownTurns))
        print(name, summary(errors))
    print("all", summary(every))


def clip_errors(data: Path) -> list[tuple[float, float]]:
    folder, meter = data / "positions" / "kitti" / "00", FlowMeter()
    with av.open(str(folder / "first-200-frames.mp4")) as video:
        flow = [meter.add(f.to_ndarray(format="bgr24"), f.time) for f in video.decode(video=0)]
    steps = np.array([step for step in flow if step is not None], STEP)
    return kitti_errors(folder, steps, PictureTurns, len(flow))


def apart(one: tuple[float, ...], other: tuple[float, ...]) -> float:
    return Position(*one, None).metres_to(Position(*other, None))


def summary(rows: list[tuple]) -> str:
    """Of errors and accuracies, which may be followed by right sides and errors of facing."""
    errors, accuracies, *more = np.transpose(rows)
    text = (
        f"{len(errors)} signs: median {np.median(errors):.2f} m, "
        f"{np.mean(errors <= 1.5):.0%} within 1.5 m; "
        f"accuracy_m {np.median(accuracies):.1f} holds {np.mean(errors <= accuracies):.0%}"
    )
    if more:
        text += (
            f"; side {more[0].mean():.1%}; facing within 20 degrees {np.mean(more[1] <= 20):.0%}"
        )
    return text


def filmed(drive: MountedDrive, data: Path, folder: Path) -> Survey:
    video = folder / f"drive-{drive.seed}.mp4"
    if not video.with_suffix(".gpx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        render(drive, data / "pictograms", video, preset="ultrafast")
    command = [sys.executable, "-m", "tsdetect", "run", video, "--out", folder, "--no-video"]
    subprocess.run([*command, "--quiet"], check=True)
    return load_survey(folder / video.stem)


def true_signs(drive: MountedDrive, survey: Survey) -> dict[int, int | None]:
    """For each track, the sign that most of its boxes lie on."""
    lies_on: dict[int, Counter] = defaultdict(Counter)
    for track, when, box in np.frombuffer(survey.footage.sightings, SIGHTING).tolist():
        truth = drive.boxes(when)
        shared = overlaps(box[None] * (drive.size * 2), np.reshape(list(truth.values()), (-1, 4)))[
            0
        ]
        lies_on[track][list(truth)[shared.argmax()] if shared.max(initial=0) > 0.4 else None] += 1
    return {track: counts.most_common(1)[0][0] for track, counts in lies_on.items()}


def made_up(seeds: range, survey_of: Callable[[MountedDrive], Survey]) -> None:
    """Every fourth drive has a rear camera, and every other one of those is mirrored."""
    rows, lost = defaultdict(list), Counter()
    for seed in seeds:
        drive = mounted_drive(seed, poles=8)
        if seed % 4 == 3:
            drive = replace(drive, rear=True, camera=replace(drive.camera, mirrored=seed % 8 == 7))
        survey = survey_of(drive)
        truth = true_signs(drive, survey)
        for receiver, (noise, memory) in RECEIVERS.items():
            for track in range(NOISY_TRACKS if noise else 1):
                route = Route(drive.fixes(noise, track, memory))
                positions.place_signs(
                    survey, Placement(route, START.timestamp(), "log", TimeLapse())
                )
                found = [
                    (
                        apart((sign.latitude, sign.longitude), drive.sign_position(index)),
                        sign.accuracy_m,
                        sign.side == drive.sign_side(index),
                        abs((sign.facing - drive.sign_facing(index) + 180) % 360 - 180),
                    )
                    for sign in survey.signs
                    if (index := truth[sign.track]) is not None
                ]
                rows[receiver] += found
                lost[receiver] += sum(truth[sign.track] is not None for sign in survey.riders)
                if found and not noise:
                    lens = f"{drive.camera.view:.0f} degree {'fisheye' * drive.camera.fisheye}"
                    print(seed, lens, f"{drive.rate} fps", "rear" * drive.rear, summary(found))
    for receiver, found in rows.items():
        print(f"{receiver}: {summary(found)}; {lost[receiver]} taken for stickers")


def cost() -> None:
    """On one thread, so that the parts add up. The second run counts: the first loads libraries."""
    spent: Counter = Counter()

    def timed(owner: object, name: str) -> None:
        inner = getattr(owner, name)

        def outer(*arguments: object) -> object:
            began = time.thread_time()
            result = inner(*arguments)
            spent[name] += time.thread_time() - began
            return result

        setattr(owner, name, outer)

    for part in ((Riders, "add"), (observing, "stops_and_turns"), (positions, "place_signs")):
        timed(*part)
    sample = Path(__file__).parents[1] / "samples" / "drive.mp4"
    for options in (["--no-video"], ["--no-video"], []):
        with tempfile.TemporaryDirectory() as out:
            is_warm, began = bool(spent), time.process_time()
            spent.clear()
            try:
                cli.main(["run", str(sample), "--out", out, "--quiet", "--threads", "1", *options])
            except SystemExit as ending:
                assert not ending.code
            whole = time.process_time() - began
        if is_warm:
            parts = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in spent.items())
            print(
                *options or ["with video"], f"{spent.total() / whole:.1%} of {whole:.1f} s:", parts
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=["kitti", "clip", "simulated", "rendered", "cost"])
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument(
        "--tuning", action="store_true", help="the drives that settings were chosen on"
    )
    parser.add_argument("--drives", type=int, default=10)
    parser.add_argument("--videos", type=Path, default=Path("runs/placing"), help="kept for reuse")
    given = parser.parse_args()
    first = 0 if given.tuning else 2000
    seeds = range(first, first + given.drives)
    match given.measure:
        case "kitti":
            kitti(given.data, TUNING if given.tuning else REPORTING)
        case "clip":
            for error, accuracy in clip_errors(given.data):
                print(f"error {error:.2f} m, accuracy_m {accuracy:.2f}")
        case "simulated":
            made_up(seeds, observed)
        case "rendered":
            made_up(seeds, lambda drive: filmed(drive, given.data, given.videos))
        case "cost":
            cost()


if __name__ == "__main__":
    main()
