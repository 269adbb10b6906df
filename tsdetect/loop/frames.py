"""The one frame loop. `run`, `live` and `profile` differ only in source, pacing and sinks."""

import json
import time as clock
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tsdetect.detector import Detector
from tsdetect.loop.turns import with_turns
from tsdetect.parallel import ordered_map
from tsdetect.results import Detection, Evidence, Scan, Turn, timed
from tsdetect.tracking.events import Event
from tsdetect.tracking.signs import Sign
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.frame import Frame

MOST_TURNS = 4
AHEAD = 4  # Frames waiting for a thread: enough to reach the next that is scanned.
# Behind a slow sink every frame in flight is one more that a result must wait for.
MOST_LIVE_THREADS = 4


@dataclass(slots=True)
class FrameResult:
    """A frame and what was found in it.

    `latency_ms` holds work only, by stage. `waiting_ms` is the rest of the time from `captured`
    to `done`, which are on the clock of `time.perf_counter`. `steady` holds the boxes to draw,
    and `confirmed` the signs that the tracker became sure of on this frame.
    """

    source: str
    index: int
    time: float | None
    image: np.ndarray = field(repr=False)
    detections: list[Detection]
    latency_ms: dict[str, float]
    waiting_ms: float
    funnel: dict[str, int]
    evidence: list[Evidence] = field(repr=False)
    captured: float
    done: float
    steady: list[Detection] = field(repr=False)
    confirmed: list[Sign] = field(repr=False)
    live: bool = False
    events: list[Event] = field(default_factory=list, repr=False)

    def to_json(self) -> str:
        """This frame's line of `detections.jsonl`, without the newline."""
        record = {
            "source": self.source,
            "frame": self.index,
            "time": None if self.time is None else round(self.time, 4),
            "size": self.image.shape[1::-1],
            "detections": [
                {
                    "box": [round(float(edge), 1) for edge in detection.box],
                    "score": round(float(detection.score), 4),
                    "family": detection.family,
                    "name": detection.name,
                    "track": detection.track,
                    "value": detection.value,
                    "unit": detection.unit,
                    "in_force": detection.in_force,
                    "above": detection.above,
                }
                for detection in self.detections
            ],
            "latency_ms": {stage: round(ms, 3) for stage, ms in self.latency_ms.items()},
            "waiting_ms": round(self.waiting_ms, 3),
            "funnel": self.funnel,
        }
        if self.live:
            record["age_ms"] = round(1e3 * (self.done - self.captured), 3)
            record["captured"] = round(self.captured, 4)
        return json.dumps(record, default=int)


def process(
    frames: Iterable[Frame],
    detector: Detector,
    tracker: Tracker | None,
    *,
    live: bool = False,
    full_scan: bool = False,
) -> Generator[FrameResult]:
    """Scan frames in parallel, then follow and track signs in order.

    What is found does not depend on the number of threads. With `live`, a frame is taken only
    when a thread is free to scan it, so none waits in a queue. Stills are neither followed nor
    tracked; they, and every frame with `full_scan`, get the whole pyramid. Where frames follow
    closely, the tracker chooses which views to name.
    """

    def scan_frame(job: tuple[Frame, Turn | None]) -> tuple[Frame, Turn | None, Scan, bool]:
        frame, turn = job
        named = tracker is None or turn is None
        return *job, detector.scan(frame.image, None if full_scan else turn, named), named

    def name(image: np.ndarray, signs: Sequence[Detection]) -> list[Detection]:
        before = scan.latency_ms["naming"]
        with timed(scan.latency_ms, "naming"):
            signs = detector.name(image, signs)
        tracking_ms["track"] -= scan.latency_ms["naming"] - before  # It happens amid tracking.
        return signs

    recent: deque[Scan] = deque(maxlen=MOST_TURNS)
    threads = min(detector.threads, MOST_LIVE_THREADS) if live else detector.threads
    for frame, turn, scan, named in ordered_map(
        scan_frame,
        with_turns(frames, live, tracker.time_lapse if tracker else 1.0),
        threads,
        ahead=AHEAD if tracker else 1,
        live=live,
    ):
        tracking_ms: dict[str, float] = {}
        detections, steady, confirmed = scan.detections, scan.detections, []
        if tracker is not None and frame.time is not None:
            searches = turn and turn.number % 2 and scan.rested
            with timed(tracking_ms, "track"):
                known = tracker.known
                elusive = tracker.elusive if searches else []
            scanned = list(scan.detections)
            detector.follow(frame.image, scan, known, named)
            followed = [one for one in scan.detections if one not in scanned]
            detector.search(frame.image, scan, elusive)
            scanned = [one for one in scan.detections if one not in followed]
            with timed(tracking_ms, "track"):
                seen = frame.image, frame.time, scan.detections, scanned
                step = tracker.update(
                    *seen, None if named else name, detector.settings.row_threshold
                )
            detections, steady, confirmed = step.detections, step.steady, step.confirmed
        # Frames that take turns at the pyramid each hold part of the evidence; alone it flickers.
        if scan.funnel["patches"]:
            recent.append(scan)
        turns = {one.funnel["patches"]: one for one in ([scan] if frame.time is None else recent)}
        evidence = [part for one in turns.values() for part in one.evidence]
        latency_ms = {"decode": frame.decode_ms, **scan.latency_ms, **tracking_ms}
        done = clock.perf_counter()
        waiting_ms = max(1e3 * (done - frame.captured) - sum(latency_ms.values()), 0.0)
        yield FrameResult(
            frame.source,
            frame.index,
            frame.time,
            frame.image,
            detections,
            latency_ms,
            waiting_ms,
            scan.funnel,
            evidence,
            frame.captured,
            done,
            steady,
            confirmed,
            live,
        )
