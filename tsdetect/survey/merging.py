"""The sign list: one row for a sign, however many clips, copies, photos and passes show it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet

from tsdetect.survey.copies import ANOTHER_DRIVE, Copies, agree, find_copies, name_pattern
from tsdetect.survey.passes import mend_tracks, merge_passes
from tsdetect.survey.rows import Part, Row, best_placed, numbered_signs, pooled
from tsdetect.survey.stored import Survey
from tsdetect.tracking.motion import GATE, Motion, best_pairs, measure
from tsdetect.tracking.scene import CONTINUES, likeness
from tsdetect.tracking.signs import Sign
from tsdetect.tracking.track import is_unlikely
from tsdetect.tracking.tracker import FORGET_CONFIRMED

# Seconds. Dashcams overlap their clips or drop a moment between them, and stamp whole seconds.
LONGEST_OVERLAP, LONGEST_BREAK = 4.0, 2.5
CLOCK_ERROR, PICTURE_ERROR = 0.6, 0.1
NEIGHBOURS = 7  # clips of up to four cameras may sort between two of one camera
REAR = re.compile(r"(?i:(?<![a-z])(rear|back)(?![a-z]))|[\d_-][A-Z]?R[HL]?\.\w+$")


def sign_rows(surveys: Mapping[Path, Survey]) -> list[Row]:
    """One row per physical sign. A single video's ids are its track numbers."""
    ordered = sorted(surveys.items(), key=lambda item: _recording_order(item[1]))
    clips = [clip for _, clip in ordered]
    copies = find_copies(clips)
    singles = {
        id(sign): _single(Part(folder, clip, sign))
        for folder, clip in ordered
        for sign in clip.signs
        if id(sign) not in copies.spurious
    }
    rows = list(singles.values())
    if pairs := [*copies.same, *_continued(clips, copies), *_in_sequence(clips)]:
        same, groups = DisjointSet(singles), defaultdict(list)
        for one, other in pairs:
            if one in singles and other in singles:
                same.merge(one, other)
        for key, single in singles.items():
            groups[same[key]].append(single)
        repeats = {one for one, _ in copies.same}
        rows = [_of_one_pass(group, copies.excerpts, repeats) for group in groups.values()]
    rows = [row for row in merge_passes(mend_tracks(rows)) if not _is_stray(row)]
    if len(clips) > 1 or not all(row.id for row in rows):
        for number, row in enumerate(rows, 1):
            row.id = number
    _hang_plates(rows)
    return rows


def _single(part: Part) -> Row:
    folder, survey, sign = part
    track = 0 if survey.stills else sign.track or 0
    return Row(track, sign, sign.image or survey.source, folder, survey, [], [part])


def _is_stray(row: Row) -> bool:
    """A sequence of photos, like a video, has had several looks at it."""
    is_in_sequence = row.survey.stills and row.sign.track is not None
    return is_in_sequence and is_unlikely(row.sign.name, row.sign.score, row.survey.row_threshold)


def _in_sequence(surveys: Sequence[Survey]) -> Iterator[tuple[int, int]]:
    """The detections of one sign in a sequence of photos share a track."""
    for survey in surveys:
        first: dict[int, Sign] = {}
        for sign in survey.signs:
            if survey.stills and sign.track is not None:
                yield id(sign), id(first.setdefault(sign.track, sign))


def _hang_plates(rows: Sequence[Row]) -> None:
    row_of = {id(part.sign): row for row in rows for part in row.parts}
    numbered: dict[int, dict[int | None, Sign]] = {}
    for plate in rows:
        for _, survey, sign in plate.parts:
            if sign.above is None:
                continue
            if id(survey) not in numbered:
                numbered[id(survey)] = numbered_signs(survey)
            above = row_of.get(id(numbered[id(survey)].get(sign.above)))
            if above and above is not plate and plate not in above.plates:
                above.plates.append(plate)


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
    costs = ((far + volume).item() for far, volume in surprises if far <= GATE)
    return min(costs, default=math.inf)


def _of_one_pass(rows: list[Row], excerpts: set[int], repeats: set[int]) -> Row:
    """Named and pictured from the sharpest copy, and placed by the part that knows best."""
    if len(rows) == 1:
        return rows[0]

    def width(row: Row) -> int:
        return row.sign.ends.frame[0] if row.sign.ends else 0

    originals = [row for row in rows if id(row.survey) not in excerpts] or rows
    if originals[0].survey.stills:
        originals = [row for row in originals if id(row.sign) not in repeats]
    widest = max(map(width, originals))
    sharp = [row for row in originals if width(row) == widest]
    videos = [row for row in originals if row.sign.ends]
    whole = [row for row in rows if row.sign.ends and not _is_cut_short(row.sign)]
    latest = videos[-1] if videos else max(originals[::-1], key=lambda row: row.sign.seen or 0.0)
    last = next((row for row in whole[::-1] if row in videos), latest)
    signs = [row.sign for row in (last, *whole, *rows)]
    visit = next((sign for sign in signs if sign.latitude is not None), last.sign)
    return pooled(rows, sharp, best_placed(signs), visit)
