"""The sign list: one row for a sign, however many consecutive clips and copies show it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import msgspec
import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet

from tsdetect.survey.copies import ANOTHER_DRIVE, Copies, agree, find_copies, name_pattern
from tsdetect.survey.stored import Survey
from tsdetect.tracking.motion import GATE, Motion, best_pairs, measure
from tsdetect.tracking.scene import CONTINUES, likeness
from tsdetect.tracking.signs import Sign, elect
from tsdetect.tracking.tracker import FORGET_CONFIRMED

# Seconds. Dashcams overlap their clips or drop a moment between them, and stamp whole seconds.
LONGEST_OVERLAP, LONGEST_BREAK = 4.0, 2.5
CLOCK_ERROR, PICTURE_ERROR = 0.6, 0.1
NEIGHBOURS = 7  # clips of up to four cameras may sort between two of one camera
REAR = re.compile(r"(?i:(?<![a-z])(rear|back)(?![a-z]))|[\d_-][A-Z]?R[HL]?\.\w+$")


@dataclass(slots=True, eq=False)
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
    ordered = sorted(surveys.items(), key=lambda item: _recording_order(item[1]))
    clips = [clip for _, clip in ordered]
    copies = find_copies(clips)
    parts = {
        id(sign): Row(sign.track or 0, sign, sign.image or clip.source, folder, clip, [])
        for folder, clip in ordered
        for sign in clip.signs
        if id(sign) not in copies.spurious
    }
    rows = list(parts.values())
    if pairs := [*copies.same, *_continued(clips, copies)]:
        same, groups = DisjointSet(parts), defaultdict(list)
        for one, other in pairs:
            if one in parts and other in parts:
                same.merge(one, other)
        for key, part in parts.items():
            groups[same[key]].append(part)
        rows = [_joined(group, copies) for group in groups.values()]
    for number, row in enumerate(rows, 1):
        row.id = row.id if len(clips) == 1 and row.id else number
    return rows


def _recording_order(survey: Survey) -> tuple[bool, float, str]:
    name = re.sub(r"\d+", lambda number: number[0].zfill(20), survey.source)
    return survey.stills, survey.recorded or 0.0, name


def _continued(surveys: Sequence[Survey], copies: Copies) -> Iterator[tuple[int, int]]:
    """The signs that leave the end of one clip and enter the start of the next."""
    clips = [clip for clip in surveys if not clip.stills and id(clip) not in copies.excerpts]
    seams = [
        (first, second, *seam)
        for index, first in enumerate(clips)
        for second in clips[index + 1 : index + 1 + NEIGHBOURS]
        if (seam := _seam(first, second, copies))
    ]
    # Every camera of a car follows on by the clock. The picture, then the name, says which is it.
    seams.sort(key=lambda seam: (seam[3], -_name_likeness(seam[0], seam[1])))
    copied = {key for pair in copies.same for key in pair}
    ended: set[int] = set()
    begun: set[int] = set()
    for first, second, shift, error in seams:
        if id(first) in ended or id(second) in begun:
            continue
        ended.add(id(first))
        begun.add(id(second))
        settled = copied if (id(first), id(second)) in copies.offsets else set()
        leaving = [s for s in first.signs if _is_cut_short(s) and id(s) not in settled]
        entering = [s for s in second.signs if _is_under_way(s) and id(s) not in settled]
        if leaving and entering:
            times = [(shift + (s.first_time or 0.0)) * first.lapse.factor for s in entering]
            costs = [
                [_cost(before, *after, error) for after in zip(entering, times, strict=True)]
                for before in leaving
            ]
            for row, column in best_pairs(np.array(costs)):
                yield id(leaving[row]), id(entering[column])


def _name_likeness(first: Survey, second: Survey) -> float:
    return SequenceMatcher(None, name_pattern(first), name_pattern(second), False).ratio()


def _is_cut_short(sign: Sign) -> bool:
    return sign.ends is not None and sign.ends.closing_scene is not None


def _is_under_way(sign: Sign) -> bool:
    return sign.ends is not None and sign.ends.opening_scene is not None


def _seam(first: Survey, second: Survey, copies: Copies) -> tuple[float, float] | None:
    """The second clip's time zero on the first's timeline and its error, if one follows on."""
    if (offset := copies.offsets.get((id(first), id(second)))) is not None:
        return (offset, PICTURE_ERROR) if offset + second.end > first.end else None
    if bool(REAR.search(first.source)) != bool(REAR.search(second.source)):
        return None
    shift = None
    if first.recorded is not None and second.recorded is not None:
        shift = (second.recorded - first.recorded) / first.lapse.factor
        if (shift - first.end) * first.lapse.factor > ANOTHER_DRIVE:
            return None
    closing = [s.ends.closing_scene for s in first.signs if s.ends and _is_cut_short(s)]
    opening = [s.ends.opening_scene for s in second.signs if s.ends and _is_under_way(s)]
    for last, following in zip(closing[:1], opening[:1], strict=False):
        assert last is not None and following is not None
        if (likeness(last, following) or 0) > CONTINUES:
            return first.end - second.start, PICTURE_ERROR
    if not shift:
        return None
    pause = (shift + second.start - first.end) * first.lapse.factor
    return (shift, CLOCK_ERROR) if -LONGEST_OVERLAP <= pause <= LONGEST_BREAK else None


def _cost(before: Sign, after: Sign, time: float, error: float) -> float:
    """`time` is when `after` was first seen, in real seconds on the timeline of `before`."""
    assert before.ends and after.ends
    ends = before.ends
    shapes = [width / height for width, height in (ends.frame, after.ends.frame)]
    if not math.isclose(*shapes, rel_tol=0.02) or not agree(before, after):
        return math.inf
    guesses = [Motion.standing(time, ends.rest_box, ends.frame)] if ends.rest_box else []
    if time - ends.motion.time <= FORGET_CONFIRMED:
        guesses.append(ends.motion.at(time, error))
    seen = measure(after.ends.first_box, after.ends.frame)
    surprises = (guess.surprise(*seen) for guess in guesses)
    return min((far + volume for far, volume in surprises if far <= GATE), default=math.inf)


def _joined(parts: list[Row], copies: Copies) -> Row:
    """Named and pictured from the sharpest copy, and placed where the sign was last seen."""
    if len(parts) == 1:
        return parts[0]

    def width(part: Row) -> int:
        return part.sign.ends.frame[0] if part.sign.ends else 0

    originals = [part for part in parts if id(part.survey) not in copies.excerpts] or parts
    if originals[0].survey.stills:
        repeats = {one for one, _ in copies.same}
        originals = [part for part in originals if id(part.sign) not in repeats]
    sharp = [part for part in originals if width(part) == max(map(width, originals))]
    best = max(sharp, key=lambda part: part.sign.quality)
    videos = [part for part in originals if part.sign.ends] or [best]
    whole = [part for part in parts if part.sign.ends and not _is_cut_short(part.sign)]
    last = next((part for part in whole[::-1] if part in videos), videos[-1])
    place = next((p for p in (last, *whole) if p.sign.latitude is not None), last).sign
    votes = [vote for part in sharp for vote in part.sign.votes]
    family, name = elect(votes) if votes else (best.sign.family, best.sign.name)
    sign = msgspec.structs.replace(
        best.sign,
        family=family,
        name=name,
        score=max(part.sign.score for part in sharp),
        latitude=place.latitude,
        longitude=place.longitude,
        heading=place.heading,
    )
    others = dict.fromkeys(part.source for part in parts if part.source != best.source)
    return Row(best.id, sign, best.source, best.folder, best.survey, list(others))
