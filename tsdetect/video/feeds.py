"""What can act as a camera: a device, a network stream, or a file played at its own pace."""

import errno
import math
import os
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from threading import Event

import av
import cv2
import numpy as np
from av.container import InputContainer

from tsdetect.errors import TsdetectError, without_secrets
from tsdetect.video.convert import Converter
from tsdetect.video.frame import Frame
from tsdetect.video.reader import USUAL_RATE, VideoReader

type Size = tuple[int, int]

USUAL_SIZE = (1280, 720)
OPEN_SECONDS, STALL_SECONDS = 10.0, 5.0
# FFmpeg would study a stream for five seconds before its first frame. RTSP over UDP loses packets.
# An encoder that restarts may move its video to a new id.
STREAM_OPTIONS = {
    "analyzeduration": "300000",
    "rtsp_flags": "prefer_tcp",
    "merge_pmt_versions": "1",
}
BLOCKED_READ_SECONDS, LONGEST_BACKLOG_SECONDS = 0.002, 1.0
LATEST_FRAME_SECONDS = 0.1


class FeedLost(Exception):
    def __init__(self, cause: str, remedy: str = "Check the address and the network.") -> None:
        super().__init__(cause)
        self.remedy = remedy


class Feed(ABC):
    """`label` is safe to show. `rate` is what the source claims once open, or 0."""

    def __init__(self, label: str, name: str, size: Size | None, fps: float | None) -> None:
        self.label, self.name, self.size, self.fps = label, name, size, fps
        self.rate = 0.0
        self.warnings: list[str] = []
        self.slipped_seconds = 0.0
        self._count = 0
        self._origin: float | None = None

    @abstractmethod
    def frames(self, stopped: Event) -> Generator[Frame]:
        """One connection's frames. Numbers and times go on from the connection before."""

    def ask_permission(self) -> None:  # noqa: B027
        """Called once on the caller's thread, before another thread reads the frames."""

    def _arrived(self, image: np.ndarray, captured: float) -> Frame:
        if self._origin is None:
            self._origin = captured
        self._count += 1
        decode_ms = 1e3 * (time.perf_counter() - captured)
        seconds = captured - self._origin
        return Frame(image, self._count - 1, seconds, self.label, decode_ms, captured)

    def fitted(self, frame: Frame) -> Frame:
        """Scaled down to `size`, for sources that cannot be asked for one."""
        height, width = frame.image.shape[:2]
        scale = min(self.size[0] / width, self.size[1] / height) if self.size else 1
        if scale < 1:
            began = time.perf_counter()
            size = max(round(width * scale), 1), max(round(height * scale), 1)
            smoothing = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
            frame.image = cv2.resize(frame.image, size, interpolation=smoothing)
            frame.decode_ms += 1e3 * (time.perf_counter() - began)
        return frame

    def _paced(self, frames: Iterable[Frame], stopped: Event, fps: float | None) -> Iterator[Frame]:
        """Each frame is captured at its time, or at `fps`, and as with a camera is decoded after
        that. Where decoding cannot hold the pace, the clock slips so that lag does not grow."""
        origin, previous = None, 0.0
        for frame in frames:
            frame.time = frame.index / fps if fps else frame.time or 0.0
            now = time.perf_counter()
            late = 0.0 if origin is None else now - (origin + frame.time)
            if origin is None or late > LATEST_FRAME_SECONDS:
                self.slipped_seconds += late
                origin, previous = now - frame.time, frame.time
            frame.captured = origin + frame.time
            # A frame's time is only known once it is decoded, so that may have happened early.
            if stopped.wait(max(frame.captured + frame.decode_ms / 1e3 - now, 0)):
                return
            gap, previous = min(frame.time - previous, 1 / USUAL_RATE), frame.time
            yield frame
            stopped.wait(max(origin + previous + gap - time.perf_counter(), 0))


class DeviceFeed(Feed):
    def __init__(self, device: int | Path, size: Size | None, fps: float | None) -> None:
        label = f"camera {device}" if isinstance(device, int) else str(device)
        super().__init__(label, Path(label).name.replace(" ", "-"), size, fps)
        self._device = device

    def ask_permission(self) -> None:
        if sys.platform == "darwin":  # It shows its prompt only to the main thread.
            self._open().release()

    def _open(self) -> cv2.VideoCapture:
        backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
        target = self._device if isinstance(self._device, int) else str(self._device)
        return cv2.VideoCapture(target, backend)

    def frames(self, stopped: Event) -> Generator[Frame]:
        capture = self._open()
        try:
            if not capture.isOpened():
                raise self._diagnosis()
            width, height = self.size or USUAL_SIZE
            # Uncompressed, USB 2 carries 720p at only 10 frames a second.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
            capture.set(cv2.CAP_PROP_FPS, self.fps or USUAL_RATE)
            self.rate = max(capture.get(cv2.CAP_PROP_FPS), 0)
            while capture.grab() and not stopped.is_set():
                captured = time.perf_counter()
                is_whole, image = capture.retrieve()
                if not is_whole:
                    break
                yield self._arrived(image, captured)
            raise self._diagnosis()
        finally:
            capture.release()

    def _diagnosis(self) -> FeedLost:
        """OpenCV only says that it failed; on Linux the device file says why."""
        close_others = "Close other programs that use it, or try another number."
        if sys.platform != "linux":
            allow = "Allow this terminal to use cameras in the system's privacy settings."
            return FeedLost("missing, busy or not permitted", f"{allow} {close_others}")
        path = self._device if isinstance(self._device, Path) else Path(f"/dev/video{self._device}")
        if not path.exists():
            present = ", ".join(sorted(map(str, Path("/dev").glob("video*"))))
            remedy = f"Try {present}." if present else "Plug one in, or give a file or stream URL."
            return FeedLost("no such camera is connected", remedy)
        if not os.access(path, os.R_OK | os.W_OK):
            return FeedLost("permission denied", "Join the `video` group and log in again.")
        return FeedLost("it gives no picture, and may be busy", close_others)


class FileFeed(Feed):
    def __init__(self, path: Path, size: Size | None, fps: float | None) -> None:
        super().__init__(str(path), path.stem, size, fps)

    def frames(self, stopped: Event) -> Generator[Frame]:
        with VideoReader(self.label) as reader:
            self.rate = self.fps or reader.rate
            yield from self._paced(map(self.fitted, reader), stopped, self.fps)
            self.warnings = reader.warnings


class StreamFeed(Feed):
    def __init__(self, url: str, size: Size | None, fps: float | None) -> None:
        label = without_secrets(url)
        name = re.sub(r"[^\w.]+", "-", label.partition("://")[2]).strip("-.")[:80]
        super().__init__(label, name or "stream", size, fps)
        self._url = url

    def frames(self, stopped: Event) -> Generator[Frame]:
        timeout = (OPEN_SECONDS, STALL_SECONDS)
        try:
            with av.open(self._url, options=STREAM_OPTIONS, timeout=timeout) as container:
                yield from self._played(container, stopped)
        # FFmpeg's own message quotes the URL, password and all.
        except av.ExitError:
            raise FeedLost("the stream sends nothing") from None
        except av.HTTPUnauthorizedError, av.HTTPForbiddenError:
            raise FeedLost("access was refused", "Check the user name and password.") from None
        except av.InvalidDataError:
            raise FeedLost("no video can be read there", "Give the stream's own URL.") from None
        except av.FFmpegError as error:
            is_cut = error.errno == errno.EIO
            raise FeedLost("the connection broke" if is_cut else str(error.strerror)) from None

    def _played(self, container: InputContainer, stopped: Event) -> Iterator[Frame]:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise FeedLost("no video can be read there", "Give the stream's own URL.")
        stream.cctx.thread_type = "SLICE"  # Frame threads would each hold a frame back.
        packets = container.demux(stream)
        is_file = container.duration or container.size
        if is_file or container.format.name in ("hls", "dash"):
            # Files and segments download faster than they play.
            self.rate = float(stream.guessed_rate or USUAL_RATE)
            yield from self._paced(self._decoded(stream, packets), stopped, self.rate)
        else:
            yield from self._decoded(stream, self._current(packets))
        if not is_file:
            raise FeedLost("the stream ended")

    def _decoded(self, stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[Frame]:
        convert = Converter(stream.sample_aspect_ratio, self.label)
        fruitless_since: float | None = math.inf  # The first key frame may be long in coming.
        for packet in packets:
            captured = time.perf_counter()
            fruitless_since = fruitless_since or captured
            if captured - fruitless_since > STALL_SECONDS:
                raise FeedLost("the stream has changed, and gives no picture")
            try:
                pictures = stream.decode(packet)
            except av.FFmpegError:
                continue  # Damaged in transit, or sent before the first key frame.
            for picture in pictures:
                yield self.fitted(self._arrived(convert(picture), captured))
                captured, fruitless_since = time.perf_counter(), None

    def _current(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Reads that never have to wait mean a backlog in the socket: decoding is slower than
        the camera. Then drop the backlog undecoded, and go on from the next key frame."""
        is_behind = needs_key_frame = False
        asked = last_blocked = time.perf_counter()
        for packet in packets:
            now = time.perf_counter()
            if now - asked > BLOCKED_READ_SECONDS:
                is_behind, last_blocked = False, now
            elif now - last_blocked > LONGEST_BACKLOG_SECONDS:
                is_behind = needs_key_frame = True
            if is_behind or (needs_key_frame and not packet.is_keyframe):
                self._count += 1
            else:
                needs_key_frame = False
                yield packet
            asked = time.perf_counter()


def open_feed(source: str, size: Size | None = None, fps: float | None = None) -> Feed:
    """Nothing is read until the feed's frames are asked for."""
    if "://" in source:
        return StreamFeed(source, size, fps)
    if re.fullmatch(r"[0-9]{1,4}", source):
        return DeviceFeed(int(source), size, fps)
    path = Path(source)
    if path.is_file():
        return FileFeed(path, size, fps)
    if path.is_char_device() or source.startswith("/dev/v"):
        return DeviceFeed(path, size, fps)
    is_address = re.search(r"^..+:|\?", source)  # One letter before a colon is a drive.
    raise TsdetectError(
        f"{without_secrets(source) if is_address else source}: "
        "not a video file, a camera number or a stream URL such as rtsp://host/path."
    )
