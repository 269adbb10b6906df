"""H.264 that plays in a browser, and stays playable however the run ends."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from tsdetect.video.reader import USUAL_RATE, VideoReader
from tsdetect.video.sound import Sound

TICKS_A_SECOND = 90000
MOST_THREADS = 4  # Each holds frames of its own, and four keep up with any decoder.
# A fixed quantiser spares x264 its look ahead, which is a third of its time.
ENCODER = {"preset": "ultrafast", "qp": "26", "g": "60"}
# Written as fragments, each playable at once, and indexed as an ordinary MP4 on closing.
MUXER = {"movflags": "hybrid_fragmented+frag_keyframe+delay_moov", "flush_packets": "1"}
BT601_MATRIX, BT709, LIMITED_RANGE = 6, 1, 1


class VideoWriter:
    """Frames keep their spacing, and the first is shown at 0. Sound comes from `reader`."""

    def __init__(self, path: Path, reader: VideoReader | None = None, threads: int = 1) -> None:
        self._path, self._reader, self._threads = path, reader, min(threads, MOST_THREADS)
        self._open_files = ExitStack()
        self._stream: av.VideoStream | None = None
        self._sound: Sound | None = None
        self._held: av.Packet | None = None
        self._first_time = 0.0
        self._last_tick = -1
        self._gap = round(TICKS_A_SECOND / (reader.rate if reader else USUAL_RATE))

    def write(self, image: np.ndarray, seconds: float) -> None:
        stream = self._stream or self._open(image, seconds)
        height, width = image.shape[:2]
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if image.shape[:2] != (stream.cctx.height, stream.cctx.width):
            image = _letterboxed(image, stream.cctx.width, stream.cctx.height)
        planes: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        tick = max(round((seconds - self._first_time) * TICKS_A_SECOND), self._last_tick + 1)
        if self._last_tick >= 0:
            self._gap = tick - self._last_tick
        frame.pts = self._last_tick = tick
        frame.time_base = Fraction(1, TICKS_A_SECOND)
        for packet in stream.encode(frame):
            self._mux(packet)

    def close(self) -> None:
        with self._open_files:
            stream, self._stream = self._stream, None
            if stream is None:
                return
            for packet in stream.encode(None):
                self._mux(packet)
            end = self._last_tick + self._gap
            if self._reader is not None and self._reader.is_finished:
                end = round((self._reader.end_time - self._first_time) * TICKS_A_SECOND)
            self._release(max(end, self._last_tick + 1))

    def _open(self, image: np.ndarray, seconds: float) -> av.VideoStream:
        self._first_time = seconds
        self._output = self._open_files.enter_context(
            av.open(str(self._path.absolute()), "w", format="mp4", container_options=MUXER)
        )
        rate = Fraction(TICKS_A_SECOND, max(self._gap, 1))
        stream = self._output.add_stream("libx264", rate, ENCODER)
        codec = stream.cctx
        codec.height, codec.width = (side + side % 2 for side in image.shape[:2])
        codec.time_base = stream.time_base = Fraction(1, TICKS_A_SECOND)
        codec.thread_type, codec.thread_count = av.codec.context.ThreadType.FRAME, self._threads
        # OpenCV converts with BT.601's matrix; untagged, players would assume BT.709's.
        codec.colorspace, codec.color_range = BT601_MATRIX, LIMITED_RANGE
        codec.color_primaries = codec.color_trc = BT709
        if self._reader is not None:
            self._sound = Sound(self._reader, seconds, self._output)
            self._open_files.callback(self._sound.close)
        self._stream = stream
        return stream

    def _mux(self, packet: av.Packet) -> None:
        """Hold each packet until the next tells how long it is shown."""
        self._release(packet.pts or 0)
        self._held = packet

    def _release(self, end: int) -> None:
        packet, self._held = self._held, None
        if packet is not None:
            packet.duration = end - (packet.pts or 0)
            self._output.mux(packet)
            if self._sound is not None:
                self._sound.write_until(end / TICKS_A_SECOND)


def _letterboxed(image: np.ndarray, width: int, height: int) -> np.ndarray:
    scale = min(width / image.shape[1], height / image.shape[0])
    across, down = (max(round(side * scale), 1) for side in image.shape[1::-1])
    left, top = (width - across) // 2, (height - down) // 2
    bars = top, height - down - top, left, width - across - left
    return cv2.copyMakeBorder(cv2.resize(image, (across, down)), *bars, cv2.BORDER_CONSTANT)
