"""Live latency on a clip played as a 30 fps camera, and what timing itself costs.

python -m benchmarks.live [VIDEO] [--model MODEL] [--threads N]   # on as many cores as threads
python -m benchmarks.live [VIDEO] --memory MINUTES                # `watch` on the clip in a loop
"""

import argparse
import os
import subprocess
import tempfile
import time
import timeit
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np

import tsdetect
from tsdetect.cli.options import load_detector
from tsdetect.cli.process import prevent_pauses
from tsdetect.detector import Detector
from tsdetect.live.meter import Meter
from tsdetect.loop.frames import process
from tsdetect.machine import describe_machine
from tsdetect.profiling.measuring import Profiler
from tsdetect.profiling.trace import Trace
from tsdetect.results import timed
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
        f"p99 {paced.age.p99:.1f} ms, max {paced.age.max:.1f} ms; {paced.losses}"
    )


def slower_than_the_camera(video: str, detector: Detector) -> None:
    scan = Detector.scan

    def slow_scan(*arguments):
        time.sleep(SLOW_SCAN_SECONDS)
        return scan(*arguments)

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


def memory_over(minutes: float, video: str, detector: Detector) -> None:
    """Resident memory, on Linux, at the first event of each tenth of the time."""
    loops = int(60 * minutes / VideoReader(video).duration)
    with tempfile.TemporaryDirectory() as folder:
        looped = Path(folder, "looped.mp4")
        ffmpeg = ["ffmpeg", "-v", "error", "-stream_loop", str(loops), "-i", video]
        subprocess.run([*ffmpeg, "-c", "copy", looped], check=True)
        began, tenths = time.perf_counter(), 0
        for count, _ in enumerate(tsdetect.watch(looped, detector, duration=60 * minutes + 10)):
            if (elapsed := (time.perf_counter() - began) / 60) >= tenths * minutes / 10:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                megabytes, tenths = pages * os.sysconf("SC_PAGE_SIZE") / 1e6, tenths + 1
                print(f"{elapsed:4.1f} min: {megabytes:.1f} MB, {count} events", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", default="samples/drive.mp4")
    parser.add_argument("--model", default="default")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--memory", type=float, metavar="MINUTES")
    arguments = parser.parse_args()
    if not arguments.memory:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-arguments.threads :])
    detector = load_detector(arguments.model, threads=arguments.threads)
    prevent_pauses()
    print(f"{arguments.video}, {detector.threads} threads, {describe_machine()}")
    if arguments.memory:
        memory_over(arguments.memory, arguments.video, detector)
        return
    as_a_camera(arguments.video, detector)
    slower_than_the_camera(arguments.video, detector)
    cost_of_timing(arguments.video, detector)


if __name__ == "__main__":
    main()
