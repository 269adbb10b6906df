"""Small files of the kinds that cameras write, each showing the same sign at the same time."""

import json
from fractions import Fraction

import fakes
import numpy as np

from tsdetect.video.reader import VideoReader  # isort: skip (OpenCV must load before PyAV)

import av

MILLISECOND = Fraction(1, 1000)
BT709, BT601, BT2020 = 1, 6, 9


def write(
    path,
    images=None,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    stamps_ms=None,
    options=None,
    muxer=None,
    matrix=BT601,
    full_range=False,
    tags=None,
    metadata=None,
    orientation=None,
    sound=None,
    rear=None,
    sound_rate=48000,
):
    """25 frames a second unless `stamps_ms` says otherwise. Sound, if any, is stream 0: silence
    with a beep from 0.6 s. `rear` is the images of a second video stream."""
    images = fakes.drive() if images is None else images
    stamps_ms = stamps_ms or [40 * index for index in range(len(images))]
    if codec == "libx265":
        options = {"x265-params": "log-level=none:pools=none", "preset": "ultrafast"}
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        container.metadata.update(metadata or {})
        audio = container.add_stream(sound, sound_rate, layout="stereo") if sound else None
        streams = []
        for pictures in [images] + ([rear] if rear else []):
            stream = container.add_stream(codec, 25, options=options or {})
            stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
            stream.cctx.pix_fmt, stream.cctx.thread_count = pix_fmt, 1
            if path.suffix != ".avi":
                stream.cctx.time_base = MILLISECOND
            settings = {"colorspace": matrix, "color_range": 1 + full_range} | (tags or {})
            for name, value in settings.items():
                setattr(stream.cctx, name, value)
            if orientation:
                stream.set_display_rotation(**orientation)
            streams.append((stream, pictures))
        for stream in container.streams:
            stream.metadata.update(metadata or {})
        for stream, pictures in streams:
            for image, stamp in zip(pictures, stamps_ms, strict=True):
                frame = av.VideoFrame.from_ndarray(image, format="bgr24").reformat(
                    format=pix_fmt,
                    dst_colorspace={BT709: "ITU709", BT601: "ITU601", BT2020: "BT2020"}[matrix],
                    dst_color_range=1 + full_range,
                )
                frame.pts, frame.time_base = stamp, MILLISECOND
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        if audio:
            seconds = np.arange(48 * (stamps_ms[-1] + 40 - stamps_ms[0])) / 48000
            wave = (0.5 * np.sin(3000 * seconds) * (seconds >= 0.6)).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(np.stack([wave, wave]), "fltp", "stereo")
            frame.sample_rate, frame.pts = 48000, 48 * stamps_ms[0]
            frame.time_base = Fraction(1, 48000)
            container.mux(audio.encode(frame) + audio.encode())
    return path


def noisy_drive(frames, size=(160, 96)):
    """Frames that do not compress away, for files that are to be damaged or to fill a disk."""
    random = np.random.default_rng(0)
    images = fakes.drive(frames, size=size)
    return [image + random.integers(0, 20, (*image.shape[:2], 1), np.uint8) for image in images]


def times(path, **options):
    return [frame.time for frame in VideoReader(path, **options)]


def beep_time(path, after=0):
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            loud = np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.2)
            if len(loud) and frame.time >= after:
                return frame.time + loud[0] / frame.sample_rate
    return None


def log(folder):
    return [json.loads(line) for line in (folder / "detections.jsonl").read_text().splitlines()]


def record(folder):
    return json.loads((folder / "run.json").read_text())
