"""`Detector.detect` side by side with its peers, interleaved frame by frame in one run.

Usage: python -m benchmarks.detect VIDEO... [--only TEXT...] [--avx2] [--threads 1 2] [--frames N]

Needs the `benchmarks` extra, and python3.14 for ONNX Runtime. Frames are scaled to 1280x720. The
YOLO networks have random weights, and only the network is timed: no resizing before it and no
suppression after it.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, cycle, product
from typing import NamedTuple

import av
import cv2
import numpy as np
from llvmlite.binding import get_host_cpu_features

from benchmarks import vlfeat, yolo
from tsdetect import Detector
from tsdetect.cli.process import claim_process
from tsdetect.machine import describe_machine
from tsdetect.stages import geometry
from tsdetect.stages.pyramid import Part
from tsdetect.video.reader import VideoReader
lazy from benchmarks.tables import hog

OURS, SLOW_EVERY = "tsdetect default", 8
HOSTILE = "frames made to be slow"

type Timer = Callable[[np.ndarray], float]  # Milliseconds that a frame took.


class Contestant(NamedTuple):
    prepare: Callable[[], Timer]
    every: int = 1  # It takes its turn on one frame in this many.


def held_to_avx2() -> dict[str, str]:
    """ONNX Runtime has no such switch, so it keeps every instruction that the CPU has."""
    kept = ("avx", "avx2", "fma", "bmi", "bmi2", "popcnt", "lzcnt", "f16c", "ssse3", "64bit", "cx8")
    host = get_host_cpu_features()
    flags = [f"{'+' if n in kept or n.startswith('sse') else '-'}{n}" for n in host if host[n]]
    return {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": ",".join(flags),
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX,AVX512-ICL",
        "OPENCV_IPP": "avx2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }


def real_frames(videos: list[str], count: int) -> list[np.ndarray]:
    frames = [cv2.resize(f.image, (1280, 720)) for v in videos for f in VideoReader(v, every=3)]
    return [frames[i] for i in np.linspace(0, len(frames) - 1, count).astype(int)]


def stopwatch(run: Callable[[np.ndarray], object], frames: int = 1) -> Timer:
    def milliseconds(frame: np.ndarray) -> float:
        start = time.perf_counter()
        run(frame)
        return 1e3 * (time.perf_counter() - start) / frames

    return milliseconds


def ours(model: str, threads: int) -> Timer:
    """One call uses one core, so more threads means as many frames at a time."""
    detect, pool = Detector.load(model).detect, ThreadPoolExecutor(threads)
    if threads == 1:
        return stopwatch(detect)
    return stopwatch(lambda frame: list(pool.map(detect, [frame] * threads)), threads)


def network(name: str, size: tuple[int, int], runtime: str, threads: int) -> Timer:
    path = yolo.export(name, *size)
    if runtime == "OpenVINO":
        return stopwatch(yolo.openvino(path, threads))
    return yolo.onnx_runtime(path, threads)


def decoding(video: str) -> Timer:
    decoded = chain.from_iterable(av.open(path).decode(video=0) for path in cycle([video]))
    return stopwatch(lambda _: next(decoded).to_ndarray(format="bgr24"))


def feature_stage() -> Timer:
    return stopwatch(Detector.load("weak").model.pipelines[0].features.extract)


def our_descriptors() -> Timer:
    settings = Detector.load("weak").model.pipelines[0].features

    def describe(frame: np.ndarray) -> None:
        level = settings.extract(frame, Part(levels=slice(1)))[0]
        level.describe(level.positions(), colour=False)

    return stopwatch(describe)


def their_descriptors() -> Timer:
    return stopwatch(lambda frame: vlfeat.dense_sift(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), 4, 4))


def contestants(video: str, threads: int) -> dict[str, Contestant]:
    entries = {f"tsdetect {m}": Contestant(partial(ours, m, threads)) for m in ("default", "weak")}
    sizes, runtimes = ((640, 384), (1280, 736)), ("ONNX Runtime", "OpenVINO")
    for name, size, runtime in product(("yolo26n", "yolo11n"), sizes, runtimes):
        every = 1 if (name, size) == ("yolo26n", sizes[0]) else SLOW_EVERY
        prepare = partial(network, name, size, runtime, threads)
        entries[f"{name} {size[0]} {runtime}"] = Contestant(prepare, every)
    if threads == 1:
        entries |= {
            "dlib HOG, one family, from 44 px": Contestant(
                lambda: stopwatch(hog.untrained()), SLOW_EVERY
            ),
            "tsdetect feature stage, all levels": Contestant(feature_stage),
            "tsdetect SIFT of every 16 px patch": Contestant(our_descriptors, SLOW_EVERY),
            "decoding the first video to BGR": Contestant(partial(decoding, video)),
        }
        if vlfeat.LIBRARY:
            entries["VLFeat SIFT of every 16 px patch"] = Contestant(their_descriptors, SLOW_EVERY)
    return entries


def race(entries: dict[str, Contestant], frames: list[np.ndarray]) -> dict[str, list[float]]:
    """Each timed call follows an untimed one on another frame, so all run with warm caches."""
    timers = {name: entry.prepare() for name, entry in entries.items()}
    claim_process()  # As the commands do. Importing Ultralytics undoes it.
    times = {name: [] for name in entries}
    for (index, frame), (name, timer) in product(enumerate(frames), timers.items()):
        if index % entries[name].every == 0:
            timer(frames[index - 1])
            times[name].append(timer(frame))
    return times


def hostile(detector: Detector, frames: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Frames made to be slow."""
    rng = np.random.default_rng(0)
    leaves = np.zeros((720, 1280, 3), np.uint8)
    for x, y, radius, *colour in rng.integers(
        0, (1280, 720, 12, 90, 220, 220), (40_000, 6)
    ).tolist():
        cv2.ellipse(leaves, (x, y), (radius, radius // 2), x * y, 0, 360, colour, -1, cv2.LINE_AA)
    made = {"noise": rng.integers(0, 256, leaves.shape, np.uint8), "drawn foliage": leaves}
    found = [(sign, frame) for frame in frames for sign in detector.detect(frame)]
    if found:
        sign, frame = max(found, key=lambda pair: pair[0].score)
        box = np.array(sign.box)
        side = int(1.25 * geometry.sides(box)[0])  # More would bring its neighbours along.
        tile = cv2.getRectSubPix(frame, (side, side), geometry.centres(box).tolist())
        tile = np.pad(cv2.resize(tile, (54, 54)), ((45, 45), (37, 37), (0, 0)), "median")
        made["fifty signs"] = np.tile(tile, (5, 10, 1))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of rows")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--frames", type=int, default=160)
    parser.add_argument("--avx2", action="store_true", help="hold everything to AVX2")
    arguments = parser.parse_args()
    if arguments.avx2 and "ONEDNN_MAX_CPU_ISA" not in os.environ:
        sys.exit(
            subprocess.call([sys.executable, *sys.orig_argv[1:]], env=os.environ | held_to_avx2())
        )
    print(describe_machine(), "held to AVX2" * arguments.avx2)
    frames = real_frames(arguments.videos, arguments.frames)

    def is_wanted(name: str) -> bool:
        return name == OURS or any(text.lower() in name.lower() for text in arguments.only)

    for threads in arguments.threads:
        entries = contestants(arguments.videos[0], threads)
        times = race({name: entries[name] for name in filter(is_wanted, entries)}, frames)
        print(f"\n{threads} thread(s), ms a frame{'median':>27}{'p99':>8}{'x ours':>8}")
        for name, taken in times.items():
            ratio = np.median(taken) / np.median(times[OURS])
            print(f"{name:42}{np.median(taken):8.2f}{np.quantile(taken, 0.99):8.2f}{ratio:8.2f}")
    if not is_wanted(HOSTILE):
        return
    detector = Detector.load()
    print(f"\n{HOSTILE}")
    for name, frame in hostile(detector, frames).items():
        taken = race({name: Contestant(partial(stopwatch, detector.detect))}, [frame] * 15)[name]
        print(f"{name}: {np.median(taken):.2f} ms, {len(detector.detect(frame))} detections")


if __name__ == "__main__":
    main()
