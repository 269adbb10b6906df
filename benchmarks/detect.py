"""`Detector.detect` side by side with its peers, interleaved frame by frame in one run.

Usage: python -m benchmarks.detect VIDEO... [--avx2] [--threads 1 2] [--frames N]

Needs the `benchmarks` extra. Frames are scaled to 1280x720. The YOLO networks have random weights,
and only the network is timed: no resizing before it and no suppression after it.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, cycle, product

import av
import cv2
import numpy as np
from llvmlite.binding import get_host_cpu_features

from benchmarks import vlfeat, yolo
from benchmarks.tables import hog
from tsdetect import Detector
from tsdetect.machine import describe_machine
from tsdetect.stages import features, geometry
from tsdetect.video.reader import VideoReader

OURS, SLOW_EVERY = "tsdetect default", 8
RUNTIMES = {"ONNX Runtime": yolo.onnx_runtime, "OpenVINO": yolo.openvino}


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


def contestants(videos: list[str], threads: int) -> dict:
    """Name: (a function of a frame, frames it handles a call, how often it takes its turn)."""
    pool, entries = ThreadPoolExecutor(threads), {}
    for model in ("default", "weak"):
        detect = Detector.load(model).detect
        # One call uses one core, so more threads means as many frames at a time.
        spread = partial(lambda detect, frame: list(pool.map(detect, [frame] * threads)), detect)
        entries[f"tsdetect {model}"] = (spread if threads > 1 else detect, threads, 1)
    sizes = ((640, 384), (1280, 736))
    for name, size, runtime in product(("yolo26n", "yolo11n"), sizes, RUNTIMES):
        network = RUNTIMES[runtime](yolo.export(name, *size), threads)
        tensor = np.random.default_rng(0).random((1, 3, *size[::-1]), np.float32)
        every = 1 if (name, size) == ("yolo26n", sizes[0]) else SLOW_EVERY
        entries[f"{name} {size[0]} {runtime}"] = (lambda _, n=network, t=tensor: n(t), 1, every)
    return entries | (single_threaded(videos) if threads == 1 else {})


def single_threaded(videos: list[str]) -> dict:
    settings, window = Detector.load().model.config.features, hog.untrained()
    decoded = chain.from_iterable(av.open(video).decode(video=0) for video in cycle(videos[:1]))

    def our_descriptors(frame: np.ndarray) -> None:
        level = features.extract(frame, settings, slice(1))[0]
        level.describe(level.positions(), colour=False)

    entries = {
        "dlib HOG, one family, from 44 px": (window, 1, SLOW_EVERY),
        "tsdetect feature stage, all levels": (lambda f: features.extract(f, settings), 1, 1),
        "tsdetect SIFT of every 16 px patch": (our_descriptors, 1, SLOW_EVERY),
        "decoding the first video to BGR": (
            lambda _: next(decoded).to_ndarray(format="bgr24"),
            1,
            1,
        ),
    }
    if vlfeat.LIBRARY:
        entries["VLFeat SIFT of every 16 px patch"] = (
            lambda f: vlfeat.dense_sift(cv2.cvtColor(f, cv2.COLOR_BGR2GRAY), 4, 4),
            1,
            SLOW_EVERY,
        )
    return entries


def race(entries: dict, frames: list[np.ndarray]) -> dict[str, list[float]]:
    """Each timed call follows an untimed one on another frame, so all run with warm caches."""
    times = {name: [] for name in entries}
    for (index, frame), (name, (run, batch, every)) in product(enumerate(frames), entries.items()):
        if index % every == 0:
            run(frames[index - 1])
            start = time.perf_counter()
            run(frame)
            times[name].append(1e3 * (time.perf_counter() - start) / batch)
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
        side = int(3 * geometry.sides(box)[0])
        tile = cv2.getRectSubPix(frame, (side, side), geometry.centres(box).tolist())
        made["fifty signs"] = np.tile(cv2.resize(tile, (128, 144)), (5, 10, 1))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+")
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
    for threads in arguments.threads:
        times = race(contestants(arguments.videos, threads), frames)
        print(f"\n{threads} thread(s), ms a frame{'median':>27}{'p99':>8}{'x ours':>8}")
        for name, taken in times.items():
            ratio = np.median(taken) / np.median(times[OURS])
            print(f"{name:42}{np.median(taken):8.2f}{np.quantile(taken, 0.99):8.2f}{ratio:8.2f}")
    detector = Detector.load()
    for name, frame in hostile(detector, frames).items():
        taken = race({name: (detector.detect, 1, 1)}, [frame] * 15)[name]
        print(f"{name}: {np.median(taken):.2f} ms, {len(detector.detect(frame))} detections")


if __name__ == "__main__":
    main()
