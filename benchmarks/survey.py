"""How well passes are merged and changes are found, and what a large list costs.

    python -m benchmarks.survey passes|changes [--streets N] [--seed N]
    python -m benchmarks.survey scale [--signs N] [--passes N] [--export]

`simulated` drives go through the real placing, from projected boxes and corners. `streets` have
drawn errors, and more of what is hard: twins across the road, chevrons 8 m apart, misses.
"""

import argparse
import math
import resource
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from samples.mounted import MountedDrive, mounted_drive
from samples.simulation import simulated_survey
from samples.town import Post, Street, random_street, surveyed
from samples.world import FAMILY_OF, RoadSign
from tsdetect.geo.route import Position
from tsdetect.reports.exports import numbered_rows, write_sign_list
from tsdetect.survey.changes import Known, find_changes
from tsdetect.survey.coverage import Coverage
from tsdetect.survey.footage import FRAME, SIGHTING
from tsdetect.survey.merging import sign_rows
from tsdetect.survey.rows import Row
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign, to_jpeg

PASSES = 3
type Road = tuple[list[Survey], Callable[[Sign, int], float]]


def rows_of(*surveys: Survey) -> list[Row]:
    return sign_rows({Path(str(number)): survey for number, survey in enumerate(surveys)})


def simulated(seed: int, noise: float) -> Road:
    drive = mounted_drive(seed)

    def error(sign: Sign, track: int) -> float:
        truth = Position(*drive.sign_position(track - 1), None)
        return truth.metres_to(Position(sign.latitude, sign.longitude, None))

    return [simulated_survey(drive, day, noise, day) for day in range(PASSES)], error


def streets(seed: int, noise: float) -> Road:
    street = random_street(seed)
    faults = {"seed": seed, "gps_noise": noise, "missed": 0.1, "unnamed": 0.1}
    surveys = [surveyed(street, day, rear=day == 2, **faults) for day in range(PASSES)]
    return surveys, lambda sign, track: street.error(sign, street.posts[track - 1])


def passes(seeds: range) -> None:
    print("roads      GPS  signs  duplicates  merged  one pass  three passes  within accuracy_m")
    for make, some in ((simulated, seeds[: len(seeds) // 10]), (streets, seeds)):
        for noise in (0.0, 3.0):
            signs = duplicates = merged = 0
            single, fused, held = [], [], []
            for surveys, error in (make(seed, noise) for seed in some):
                rows = rows_of(*surveys)
                tracks = [{part.sign.track for part in row.parts} for row in rows]
                signs += len(set().union(*tracks))
                duplicates += max(len(rows) - len(set().union(*tracks)), 0)
                merged += sum(len(own) > 1 for own in tracks)
                for row in (row for row in rows if row.sign.passes == PASSES):
                    single += [error(part.sign, part.sign.track) for part in row.parts]
                    fused.append(error(row.sign, row.parts[0].sign.track))
                    held.append(fused[-1] <= row.sign.accuracy_m)
            print(
                f"{make.__name__:9} {noise:2.0f} m {signs:6} {duplicates / signs:11.2%} {merged:7}"
                f" {np.median(single):7.2f} m {np.median(fused):11.2f} m {np.mean(held):18.0%}"
            )


def altered(signs: list, seed: int) -> tuple[list, list, dict[int, str]]:
    """Indices of the signs before and after, and the change of each: a tenth of each kind."""
    draws = np.random.default_rng([seed, 7]).choice(
        ["new", "changed", "missing", "same"], len(signs), p=[0.1, 0.1, 0.1, 0.7]
    )
    truth = dict(enumerate(draws.tolist()))
    before = [index for index in truth if truth[index] != "new"]
    return before, [index for index in truth if truth[index] != "missing"], truth


def replaced(sign: Post | RoadSign, signs: list) -> Post | RoadSign:
    """By a sign unlike its neighbours."""
    near = {one.name for one in signs if abs(one.along - sign.along) < 70}
    other = next(one for one in FAMILY_OF if one.rpartition("--")[0] not in near)
    if isinstance(sign, RoadSign):
        return replace(sign, drawing=other)
    return sign._replace(family=FAMILY_OF[other], name=other.rpartition("--")[0])


def revisits(seeds: range, noise: float, is_simulated: bool) -> Iterator[tuple[Counter, Counter]]:
    """For each pole, what became of its signs and what was reported."""
    for seed in seeds:
        road = mounted_drive(seed) if is_simulated else random_street(seed)
        signs = road.signs if isinstance(road, MountedDrive) else road.posts
        before, after, truth = altered(signs, seed)
        later = [replaced(signs[n], signs) if truth[n] == "changed" else signs[n] for n in after]
        old, new = (
            simulated_survey(replace(road, signs=some), day, noise, day)
            if is_simulated
            else surveyed(Street(some), day, seed=seed, gps_noise=noise, span=(0, length))
            for length in [signs[-1].along + 20]
            for day, some in enumerate(([signs[n] for n in before], later))
        )
        known, coverage = [Known(row.sign, row) for row in rows_of(old)], Coverage([new])
        poles = defaultdict(lambda: ([], []))
        for one in find_changes(known, rows_of(new), lambda k, c=coverage: c.shows(k.sign)):
            index = after[one.new.sign.track - 1] if one.new else before[one.old.sign.track - 1]
            poles[signs[index].along, signs[index].side][1].append(one.kind)
        for index, kind in truth.items():
            poles[signs[index].along, signs[index].side][0].append(kind)
        for real, told in poles.values():
            # One sign taken off a pole and another put on it is a change, or no change if alike.
            if sorted(real) == ["missing", "new"] and len(told) == 1:
                real = told
            yield Counter(real), Counter(told)


def changes(seeds: range) -> None:
    print("roads      GPS  changes  found  reported  false")
    for name, some in (("simulated", seeds[: len(seeds) // 10]), ("streets", seeds)):
        for noise in (0.0, 3.0):
            real = found = told = 0
            for truth, report in revisits(some, noise, name == "simulated"):
                del truth["same"], report["same"], report["not-passed"]
                real, told = real + truth.total(), told + report.total()
                found += (truth & report).total()
            print(f"{name:9} {noise:2.0f} m {real:8} {found:6} {told:9} {told - found:6}")


def filmed(survey: Survey, random: np.random.Generator, crop: bytes) -> Survey:
    """With the sketches of a minute at 30 frames a second, 30 boxes a sign, and crops."""
    frames = np.zeros(1800, FRAME)
    frames["time"], frames["pixels"] = np.linspace(0, survey.end, len(frames)), 1920 * 1080
    frames["sketch"] = random.integers(0, 256, frames["sketch"].shape, np.uint8)
    seen = np.zeros((len(survey.signs), 30), SIGHTING)
    for own, sign in zip(seen, survey.signs, strict=True):
        own["sign"], own["time"] = sign.track, np.linspace(sign.first_time, sign.last_time, 30)
        own["box"], sign.picture = (0.6, 0.3, 0.65, 0.4), crop + b"%d" % sign.track
    survey.footage.frames, survey.footage.sightings = bytearray(frames.data), bytearray(seen.data)
    survey.recording = survey.source
    return survey


def scale(signs: int, visits: int, export: bool) -> None:
    """Clips of 100 signs, on parallel streets 40 m apart."""
    random, surveys = np.random.default_rng(0), {}
    crop = to_jpeg(random.integers(90, 130, (48, 48, 3), np.uint8))
    count = math.ceil(signs / 100 / visits)
    for seed in range(count):
        street = random_street(seed, 100, origin=(52 + seed * 40 / 111_195, 10), bearing=90)
        for visit in range(visits):
            survey = surveyed(street, visit * count + seed, seed=seed)
            surveys[Path(survey.source)] = filmed(survey, random, crop)
    loaded = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with tempfile.TemporaryDirectory() as out:
        began, used = time.perf_counter(), time.process_time()
        rows = (
            write_sign_list(Path(out), surveys) if export else numbered_rows(Path(out), surveys)[0]
        )
        seconds, used = time.perf_counter() - began, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{100 * len(surveys):,} signs of {len(surveys):,} clips, {100 * count:,} in truth,"
        f" gave {len(rows):,} rows in {seconds:.1f} s ({used:.1f} s of CPU)."
        f" Peak memory {peak:.0f} MB, of which {loaded:.0f} MB before merging."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["passes", "changes", "scale"])
    parser.add_argument("--streets", type=int, default=200, help="and a tenth as many drives")
    parser.add_argument("--seed", type=int, default=1000, help="settings were chosen below 1000")
    parser.add_argument("--signs", type=int, default=100_000)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--export", action="store_true", help="also write every file of the list")
    options = parser.parse_args()
    if options.what == "scale":
        scale(options.signs, options.passes, options.export)
    else:
        measure = passes if options.what == "passes" else changes
        measure(range(options.seed, options.seed + options.streets))


if __name__ == "__main__":
    main()
