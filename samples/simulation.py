"""A drive's survey without its pixels: boxes and corners are projected, and then spoilt."""

import math
from itertools import pairwise

import numpy as np

from samples.mounted import MountedDrive
from samples.world import START
from tsdetect.geo.clip import Placement
from tsdetect.geo.route import Route
from tsdetect.survey.footage import SIGHTING
from tsdetect.survey.positions import place_signs
from tsdetect.survey.stored import Survey
from tsdetect.tracking.flow import FEWEST_POINTS, INTERVAL, POINTS, ROAD, to_step
from tsdetect.tracking.signs import Sign, Vote
from tsdetect.video.lapse import TimeLapse

SMALLEST = 16  # pixels, of a sign that is found
CENTRE_NOISE, SIZE_NOISE = 0.04, 0.06  # shares of a box
CORNER_NOISE, LOST_CORNERS = 0.4, 0.1  # pixels, and the share that goes astray
DAY = 24 * 3600


def simulated_survey(
    drive: MountedDrive, seed: int = 0, gps_noise: float = 0.0, day: int = 0, memory: float = 30.0
) -> Survey:
    """Observed and placed. `gps_noise` and `memory` are those of `MountedDrive.fixes`."""
    survey, later = observed(drive, seed), day * DAY
    fixes = [fix._replace(utc=fix.utc + later) for fix in drive.fixes(gps_noise, seed, memory)]
    survey.recorded = START.timestamp() + later
    place_signs(survey, Placement(Route(fixes), survey.recorded, "log", TimeLapse()))
    return survey


def observed(drive: MountedDrive, seed: int = 0) -> Survey:
    """A sign's track is its index in `drive.signs`, plus one."""
    random, times = np.random.default_rng([drive.seed, seed, 2]), drive.times
    survey = Survey(source=f"drive-{drive.seed}-{seed}.mp4", signs=[], end=times[-1])
    survey.footage.aspect = drive.size[1] / drive.size[0]
    seen = []
    for time in times:
        for index, box in drive.boxes(time).items():
            centre, sides = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
            if sides.max() >= SMALLEST and random.random() < 0.9:
                centre += random.normal(0, CENTRE_NOISE * sides)
                sides *= np.exp(random.normal(0, SIZE_NOISE, 2))
                edges = np.ravel([centre - sides / 2, centre + sides / 2])
                seen.append((index + 1, time, edges / (drive.size * 2)))
    sightings = np.array(seen, SIGHTING)
    for track, sign in enumerate(drive.signs, 1):
        if len(when := sightings["time"][sightings["sign"] == track].tolist()) >= 2:
            survey.signs.append(
                Sign(
                    family=sign.family,
                    name=sign.name,
                    score=0.9,
                    picture=b"",
                    track=track,
                    first_time=when[0],
                    best_time=when[0 if drive.rear else -1],
                    last_time=when[-1],
                    votes=[Vote(sign.family, sign.name, len(when), len(when))],
                )
            )
    survey.footage.sightings += sightings.tobytes()
    survey.footage.keep_only([sign.track or 0 for sign in survey.signs])
    keyframes = times[:: math.ceil(INTERVAL * drive.rate)]
    for began, ended in pairwise(keyframes):
        if len(points := _corners(drive, began, ended, random)) >= FEWEST_POINTS:
            survey.footage.flow += to_step(began, ended, points).tobytes()
    return survey


def _corners(
    drive: MountedDrive, began: float, ended: float, random: np.random.Generator
) -> np.ndarray:
    scenery = random.uniform([8, 6, 0], [90, 25, 9], (3 * POINTS, 3))
    scenery[:, 0] += drive.along(began)
    scenery[:, 1] *= random.choice([-1, 1], len(scenery))
    points = np.hstack([drive.project(time, scenery)[0] for time in (began, ended)])
    width, height = drive.size
    points = points[((points > 0) & (points < (width, ROAD * height) * 2)).all(1)][:POINTS]
    # Following errs with the distance followed.
    flow = np.hypot(*(points[:, 2:] - points[:, :2]).T)
    noise = np.where(random.random(len(points)) < LOST_CORNERS, 8, 0.1 + 0.02 * flow)
    noise += CORNER_NOISE * (flow > 0.5)
    points[:, 2:] += random.normal(0, noise[:, None], (len(points), 2))
    return (points - (width / 2, height / 2) * 2) / width
