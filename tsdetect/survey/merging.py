"""The combined sign list, in which a sign that straddles consecutive clips is one row."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from tsdetect.survey.stored import Survey
from tsdetect.tracking.motion import GATE, Motion, best_pairs, measure
from tsdetect.tracking.scene import CONTINUES, likeness
from tsdetect.tracking.signs import Sign, elect
from tsdetect.tracking.tracker import FORGET_CONFIRMED

# Seconds. Dashcams overlap their clips or drop a moment between them, and stamp whole seconds.
LONGEST_OVERLAP, LONGEST_BREAK = 4.0, 2.5
CLOCK_DOUBT, PICTURE_DOUBT = 0.6, 0.1
ANOTHER_DRIVE = 600.0
NEIGHBOURS = 3  # clips of rear and cabin cameras may sort between two of the front camera


@dataclass(slots=True)
class Row:
    """A sign, the source with its best picture, that source's output folder, and other sources."""

    id: int
    sign: Sign
    source: str
    folder: Path
    survey: Survey
    also_in: list[str]


def sign_rows(surveys: Mapping[Path, Survey]) -> list[Row]:
    """One row per physical sign. A single video's ids are its track numbers."""
    clips = sorted(surveys.items(), key=lambda item: _recording_order(item[1]))
    earlier_half: dict[int, int] = {}
    continued: set[int] = set()
    for index, (_, clip) in enumerate(clips):
        for _, following in clips[index + 1 : index + 1 + NEIGHBOURS]:
            for before, after in _straddlers(clip, following):
                if id(before) not in continued and id(after) not in earlier_half:
                    earlier_half[id(after)] = id(before)
                    continued.add(id(before))
    groups: list[list[Row]] = []
    group_of: dict[int, list[Row]] = {}
    for folder, clip in clips:
        for sign in clip.signs:
            group = group_of[earlier_half[id(sign)]] if id(sign) in earlier_half else []
            if not group:
                groups.append(group)
            number = sign.track if len(clips) == 1 and sign.track else len(groups)
            group.append(Row(number, sign, sign.image or clip.source, folder, clip, []))
            group_of[id(sign)] = group
    return [_joined(group) for group in groups]


def _recording_order(survey: Survey) -> tuple[float, str]:
    return survey.recorded or 0.0, re.sub(r"\d+", lambda n: n[0].zfill(20), survey.source)


def _straddlers(first: Survey, second: Survey) -> Iterator[tuple[Sign, Sign]]:
    leaving = [s for s in first.signs if s.ends and s.ends.closing_scene is not None]
    entering = [s for s in second.signs if s.ends and s.ends.opening_scene is not None]
    if leaving and entering and (seam := _seam(first, second, leaving[0], entering[0])):
        costs = [[_cost(before, after, *seam) for after in entering] for before in leaving]
        for row, column in best_pairs(np.array(costs)):
            yield leaving[row], entering[column]


def _seam(first: Survey, second: Survey, before: Sign, after: Sign) -> tuple[float, float] | None:
    """The second clip's time zero on the first's timeline and its doubt, if one follows on."""
    assert before.ends and before.ends.closing_scene is not None
    assert after.ends and after.ends.opening_scene is not None
    if before.ends.frame != after.ends.frame:
        return None
    shift = None
    if first.recorded is not None and second.recorded is not None:
        shift = second.recorded - first.recorded
        if shift - first.end > ANOTHER_DRIVE:
            return None
    if (likeness(before.ends.closing_scene, after.ends.opening_scene) or 0) > CONTINUES:
        return first.end - second.start, PICTURE_DOUBT
    if shift and -LONGEST_OVERLAP <= shift + second.start - first.end <= LONGEST_BREAK:
        return shift, CLOCK_DOUBT
    return None


def _cost(before: Sign, after: Sign, shift: float, doubt: float) -> float:
    assert before.ends and after.ends and after.first_time is not None
    if before.family != after.family or (before.name and after.name and before.name != after.name):
        return math.inf
    ends, time = before.ends, after.first_time + shift
    guesses = [Motion.standing(time, ends.rest_box, ends.frame)] if ends.rest_box else []
    if time - ends.motion.time <= FORGET_CONFIRMED:
        guesses.append(ends.motion.at(time, doubt))
    seen = measure(after.ends.first_box, after.ends.frame)
    surprises = (guess.surprise(*seen) for guess in guesses)
    return min((far + volume for far, volume in surprises if far <= GATE), default=math.inf)


def _joined(parts: list[Row]) -> Row:
    if len(parts) == 1:
        return parts[0]
    best = max(parts, key=lambda part: part.sign.quality)
    last = parts[-1].sign
    family, name = elect([vote for part in parts for vote in part.sign.votes])
    sign = msgspec.structs.replace(
        best.sign,
        family=family,
        name=name,
        score=max(part.sign.score for part in parts),
        latitude=last.latitude,
        longitude=last.longitude,
        heading=last.heading,
    )
    others = [part.source for part in parts if part is not best]
    return Row(parts[0].id, sign, best.source, best.folder, best.survey, others)
