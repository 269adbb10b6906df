"""Time `tsdetect run` as a user meets it: whole processes, from start to exit.

    python benchmarks/video.py [ROW...] [--clip FILE]... [--model NAME] [--work DIR]

Long inputs are a clip looped without re-encoding. A clip of the right size and rate is used as it
is; otherwise the first is scaled and encoded as H.264. Inputs are kept in `--work` for next time.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2

ROOT = Path(__file__).parent.parent
DECODE_ONLY = """
import sys, av
with av.open(sys.argv[1]) as container:
    container.streams.video[0].cctx.thread_type = "AUTO"
    for frame in container.decode(video=0):
        frame.to_ndarray(format="bgr24")
"""
FIRST_DETECTION = """
import sys, tsdetect
tsdetect.Detector.load(sys.argv[1]).detect(tsdetect.read_image(sys.argv[2]))
"""
# A child inherits its parent's peak memory, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 1 if sys.platform == "darwin" else 1024
print(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * unit / 1e6)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s (CPU {self.cpu_seconds:.2f} s, {self.megabytes:.0f} MB)"


def python(*arguments: object, **environment: str) -> Cost:
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command, env=os.environ | environment).split()))


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


class Inputs:
    def __init__(self, clips: list[Path], work: Path) -> None:
        self.clips = clips
        self.folder = work / "+".join(clip.stem for clip in clips)
        self.folder.mkdir(parents=True, exist_ok=True)

    def video(self, height: int, rate: int, seconds: float) -> Path:
        path = self.folder / f"{height}p{rate}-{seconds:g}s.mp4"
        if not path.exists():
            _loop(self._clip(height, rate), path.with_suffix(".part"), seconds).rename(path)
        return path

    def picture(self, height: int) -> Path:
        path = self.folder / f"{height}p.jpg"
        cv2.imwrite(str(path), next(self._images(height)))
        return path

    def images(self, number: int) -> Path:
        images = islice(self._images(240), 100)
        contents = [cv2.imencode(".jpg", image)[1].tobytes() for image in images]
        return self._copies(contents, number, "jpg")

    def card(self, number: int) -> Path:
        return self._copies([self.video(720, 30, 1).read_bytes()], number, "mp4")

    def joined(self, number: int) -> Path:
        """The clips of `card` as one file."""
        return _loop(self.video(720, 30, 1), self.folder / f"{number}-joined.mp4", number)

    def _copies(self, contents: list[bytes], number: int, suffix: str) -> Path:
        folder = self.folder / f"{number}-{suffix}"
        folder.mkdir(exist_ok=True)
        for index in range(number):
            # Identical files are read once, so each ends in an empty MP4 box that numbers it.
            mark = b"\0\0\0\x10free%08d" % index
            (folder / f"{index:05d}.{suffix}").write_bytes(contents[index % len(contents)] + mark)
        return folder

    def _images(self, height: int):
        with av.open(str(self.clips[0])) as container:
            for frame in container.decode(video=0):
                yield frame.to_ndarray(format="bgr24", width=height * 8 // 9 * 2, height=height)

    def _clip(self, height: int, rate: int) -> Path:
        for clip in self.clips:
            with av.open(str(clip)) as container:
                stream = container.streams.video[0]
                if (stream.cctx.height, round(float(stream.average_rate))) == (height, rate):
                    return clip
        path = self.folder / f"{height}p{rate}.mp4"
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate, {"preset": "veryfast", "g": str(rate)})
            stream.cctx.width, stream.cctx.height = height * 8 // 9 * 2, height
            stream.cctx.colorspace = 6  # BT.601, which PyAV converts with
            for image in islice(self._images(height), 180):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
            container.mux(stream.encode())
        return path


def _loop(clip: Path, path: Path, seconds: float) -> Path:
    with av.open(str(path), "w", format="mp4") as output:
        with av.open(str(clip)) as source:
            video = source.streams.video[0]
            stream = output.add_stream_from_template(video)
            length, frames = video.duration, round(seconds * float(video.average_rate))
        for packet in islice(_looped_packets(clip, length), frames):
            packet.stream = stream
            output.mux(packet)
    return path


def _looped_packets(clip: Path, length: int):
    for shift in count(0, length):
        with av.open(str(clip)) as source:
            for packet in source.demux(video=0):
                if packet.size:
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    yield packet


class Rows:
    def __init__(self, inputs: Inputs, model: str, scale: float) -> None:
        self.inputs, self.model, self.scale = inputs, model, scale

    def run(self, source: Path, *options: object, **environment: str) -> Cost:
        with tempfile.TemporaryDirectory(dir=self.inputs.folder) as out:
            command = "-m", "tsdetect", "run", source, "--quiet", "--model", self.model
            return python(*command, "--out", out, *options, **environment)

    def play(self, height: int, rate: int, seconds: float, *options: object, runs: int = 1) -> Cost:
        seconds *= self.scale
        video = self.inputs.video(height, rate, seconds)
        cost = median([self.run(video, *options) for _ in range(runs)])
        how = " ".join(map(str, options)) or "annotated"
        print(
            f"{seconds:g} s of {height}p{rate} {how}: {cost}, "
            f"{seconds * rate / cost.seconds:.0f} fps, {seconds / cost.seconds:.2f}x real time"
        )
        return cost

    def row_start(self) -> None:
        print("--help:", median([python("-m", "tsdetect", "--help") for _ in range(5)]))
        first = "-c", FIRST_DETECTION, self.model, self.inputs.picture(720)
        print("first detection, from Python:", median([python(*first) for _ in range(3)]))
        print("run on one image:", median([self.run(first[-1]) for _ in range(3)]))

    def row_cold(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            print("first ever run:", self.run(self.inputs.video(720, 30, 1), NUMBA_CACHE_DIR=empty))

    def row_720p(self) -> None:
        self.play(720, 30, 60)
        self.play(720, 30, 60, "--no-video")

    def row_1080p(self) -> None:
        video = self.inputs.video(1080, 30, 60 * self.scale)
        turns = [
            (python("-c", DECODE_ONLY, video), self.run(video, "--no-video")) for _ in range(3)
        ]
        bare, cost = map(median, zip(*turns, strict=True))
        print("decoding 1080p30 to BGR with PyAV:", bare)
        print(f"--no-video: {cost}, {cost.seconds / bare.seconds:.2f}x the time of decoding")
        self.play(1080, 30, 60, runs=3)

    def row_1440p(self) -> None:
        self.play(1440, 60, 20, "--no-video")

    def row_4k(self) -> None:
        self.play(2160, 30, 20, "--no-video")

    def row_threads(self) -> None:
        one, two = (self.play(1080, 30, 60, "--no-video", "--threads", n, runs=3) for n in (1, 2))
        print(f"two threads give {one.seconds / two.seconds:.2f}x the throughput of one")

    def row_images(self) -> None:
        number = round(10_000 * self.scale)
        cost = self.run(self.inputs.images(number))
        print(f"{number} images of 426x240: {cost}, {number / cost.seconds:.0f} a second")

    def row_clips(self) -> None:
        number = round(500 * self.scale)
        card = self.inputs.card(number)
        with tempfile.TemporaryDirectory(dir=self.inputs.folder) as out:
            clips = self.run(card, "--no-video", "--out", out)
            print(f"{number} one-second 720p clips:", clips)
            print("again, with nothing to do:", self.run(card, "--no-video", "--out", out))
        whole = self.run(self.inputs.joined(number), "--no-video")
        print(f"the same frames in one file: {whole}; {clips.seconds / whole.seconds:.2f}x")

    def row_memory(self) -> None:
        short, long = (self.play(1080, 30, 60 * minutes) for minutes in (3, 30))
        print(f"ten times the video takes {long.megabytes / short.megabytes:.3f}x the memory")

    def row_hour(self) -> None:
        self.play(720, 30, 3600, "--no-video")


def main() -> None:
    names = [name.removeprefix("row_") for name in vars(Rows) if name.startswith("row_")]
    usual = [name for name in names if name not in ("images", "clips", "memory", "hour")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help=f"of {' '.join(names)}; default {' '.join(usual)}")
    parser.add_argument("--clip", type=Path, action="append", help="MP4 footage to build from")
    parser.add_argument("--model", default="default")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "tsdetect-inputs"))
    parser.add_argument("--scale", type=float, default=1, help="shrink the inputs for a quick look")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {' '.join(unknown)}")
    inputs = Inputs(options.clip or [ROOT / "samples" / "drive.mp4"], options.work)
    rows = Rows(inputs, options.model, options.scale)
    compileall.compile_dir(ROOT / "tsdetect", quiet=1)  # As pip does when it installs.
    rows.run(inputs.video(720, 30, 1))  # Compiles, so that only the `cold` row pays for it.
    for name in options.rows or usual:
        getattr(rows, f"row_{name}")()


if __name__ == "__main__":
    main()
