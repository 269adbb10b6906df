"""Live latency on a clip played as a 30 fps camera, and what timing itself costs.

Usage: python -m benchmarks.live [VIDEO] [--model MODEL] [--threads N]
"""

import argparse
import time
import timeit
from itertools import islice
from unittest import mock

import numpy as np

from tsdetect.cli.options import load_detector
from tsdetect.cli.process import prevent_pauses
from tsdetect.detector import Detector
from tsdetect.live.meter import Meter
from tsdetect.loop.frames import process
from tsdetect.machine import describe_machine
from tsdetect.profiling.measuring import Profiler
from tsdetect.profiling.trace import Trace
from tsdetect.results import Scan, timed
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.feeds import open_feed
from tsdetect.video.reader import VideoReader

FPS, SECONDS, SLOW_SCAN_SECONDS = 30, 10, 0.15


def played(video: str, detector: Detector) -> Trace:
    profiler = Profiler(video, budget_ms=33, frames=FPS * SECONDS, seconds=SECONDS)
    return profiler.paced(detector, open_feed(video, fps=FPS), "")


def as_a_camera(video: str, detector: Detector) -> None:
    paced = played(video, detector).paced()
    print(
        f"Capture to result over {paced.frames} frames: p50 {paced.age.p50:.1f} ms, "
        f"p99 {paced.age.p99:.1f} ms, max {paced.age.max:.1f} ms; {paced.dropped} dropped"
    )


def slower_than_the_camera(video: str, detector: Detector) -> None:
    scan = Detector.scan

    def slow_scan(self: Detector, image: np.ndarray, phase: int | None = None) -> Scan:
        time.sleep(SLOW_SCAN_SECONDS)
        return scan(self, image, phase)

    with mock.patch.object(Detector, "scan", slow_scan):
        trace = played(video, detector)
    thirds = ", ".join(f"{np.median(ages):.0f}" for ages in np.array_split(trace.ages, 3))
    print(
        f"With {1e3 * SLOW_SCAN_SECONDS:.0f} ms added to each scan: median age by thirds of the "
        f"run {thirds} ms; {trace.paced().dropped} dropped"
    )


def cost_of_timing(video: str, detector: Detector) -> None:
    """Each reading of the clock is charged as half a `timed` block, the dearest way."""
    frames = islice(VideoReader(video), 90)
    began = time.process_time()
    with mock.patch("time.perf_counter", wraps=time.perf_counter) as clock:
        for count, result in enumerate(process(frames, detector, Tracker()), 1):  # noqa: B007
            pass
    frame_us = 1e6 * (time.process_time() - began) / count
    readings = clock.call_count / count

    def block() -> None:
        with timed(result.latency_ms, "decode"):
            pass

    meter, trace = Meter(), Trace()

    def keep() -> None:
        meter.add(result)
        trace.add(result.index, 0.0, result.latency_ms, result.funnel)

    block_us, keep_us = (
        1e3 * min(timeit.repeat(job, timer=time.process_time, number=1000)) for job in (block, keep)
    )
    cost_us = readings / 2 * block_us + keep_us
    print(
        f"Timing: {readings:.0f} clock readings and {cost_us:.0f} us a frame, "
        f"{cost_us / frame_us:.2%} of a frame's {frame_us / 1e3:.1f} ms of CPU"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", default="samples/drive.mp4")
    parser.add_argument("--model", default="default")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    detector = load_detector(arguments.model, threads=arguments.threads)
    prevent_pauses()
    print(f"{arguments.video}, {detector.threads} threads, {describe_machine()}")
    as_a_camera(arguments.video, detector)
    slower_than_the_camera(arguments.video, detector)
    cost_of_timing(arguments.video, detector)


if __name__ == "__main__":
    main()
