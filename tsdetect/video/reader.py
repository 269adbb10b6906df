"""Every decodable frame of a video file, with its time."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from copy import copy
from fractions import Fraction
from itertools import chain, dropwhile, groupby
from pathlib import Path
from typing import Self

import av
from av.filter import Graph

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.video.convert import Converter
from tsdetect.video.demuxer import Demuxer, reading
from tsdetect.video.frame import Frame
from tsdetect.video.skipping import Entry, last_key_frame

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "264 265 3gp asf avi flv h264 h265 hevc m2t m2ts m4v mjpeg mjpg mkv mov "  # noqa: SIM905
    "mp4 mpeg mpg mts mxf ogv ts vob webm wmv".split()
)
USUAL_RATE = 30
MOST_THREADS = 16  # FFmpeg advises against more.


class VideoReader:
    """Iterate once for the frames with `start <= time < end`, taking one in `every`.

    `stream` counts the file's video streams from 0; by default the main one is read. `rate`,
    `duration` and `expected_frames` are the header's claims, and decide nothing.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        start: float = 0.0,
        end: float | None = None,
        every: int = 1,
        stream: int | None = None,
        threads: int = 1,
    ) -> None:
        check_span(start, end, every)
        self.path, self.stream = Path(path), stream
        self._start, self._end, self._every = start, math.inf if end is None else end, every
        with reading(self.path):
            self._demuxer = Demuxer(self.path, stream)
        self._packets = self._demuxer.packets()
        self._threads = min(threads, MOST_THREADS)
        self._convert = Converter(source=self.path)
        self.rate = self._demuxer.rate or USUAL_RATE
        self.duration = self._demuxer.duration or None
        self.tags = self._demuxer.tags
        self.origin = 0.0  # The first frame's timestamp, in seconds.
        self.end_time = 0.0  # When the last frame decoded so far leaves the screen.
        self._decoded = self._damaged = 0
        self._reached_end = self.is_finished = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._packets.close()

    @property
    def expected_frames(self) -> int | None:
        if self.duration is None:
            return None
        seconds = max(min(self.duration, self._end) - self._start, 0)
        return math.ceil(round(seconds * self.rate) / self._every)

    @property
    def warnings(self) -> list[str]:
        """What was skipped, once the frames have been read."""
        notes = []
        if damaged := self._damaged + self._demuxer.faults:
            notes.append(
                f"damaged in {damaged} of its packets or frames, which were skipped or "
                f"patched; {self._decoded} frames could be decoded"
            )
        if self._reached_end and self.duration and self.end_time < self.duration - 1:
            notes.append(
                f"the picture ends at {self.end_time:.1f} s of the {self.duration:.1f} s that "
                "the header claims; the file may be cut short"
            )
        elif self._reached_end and not self.duration and self._demuxer.unread_share > 1 / 4:
            notes.append(
                f"the picture ends at {self.end_time:.1f} s, and the last "
                f"{self._demuxer.unread_share:.0%} of the file could not be read"
            )
        return notes

    def __iter__(self) -> Iterator[Frame]:
        in_span = 0
        began = time.perf_counter()
        with self, reading(self.path):
            for index, (seconds, picture) in self._numbered():
                if seconds >= self._end:
                    self.end_time = seconds
                    break
                if seconds < self._start:
                    began = time.perf_counter()
                    continue
                if in_span % self._every == 0:
                    image = self._convert(picture)
                    decode_ms = 1e3 * (time.perf_counter() - began)
                    yield Frame(image, index, seconds, str(self.path), decode_ms, began)
                    began = time.perf_counter()
                in_span += 1
            else:
                self._reached_end = True
        self.is_finished = True
        if not self._decoded:
            raise TsdetectError(f"{self.path}: no frame could be decoded; the file is damaged.")
        if not in_span:
            raise TsdetectError(
                f"{self.path}: no frame lies between --start and --end"
                + (f"; the video lasts {self.end_time:.1f} s." if self._reached_end else ".")
            )

    def _numbered(self) -> Iterator[tuple[int, tuple[float, av.VideoFrame]]]:
        """Index, time and picture, from the last key frame before the start if it can be found."""
        if self._start == 0 or (entry := self._entry()) is None:
            return enumerate(self._timed(self._progressive(self._packets)))
        self.end_time = entry.seconds
        packets = dropwhile(lambda packet: packet.pts != entry.pts, self._packets)
        pictures = dropwhile(
            lambda picture: (picture.time or 0) < entry.stamp - 1e-6, self._progressive(packets)
        )
        return enumerate(self._timed(pictures), entry.frames)

    def _entry(self) -> Entry | None:
        probe = copy(self._demuxer)  # What it meets is not to be counted twice.
        with closing(probe.packets()) as packets:
            counts = self._decoded, self._damaged
            first, _ = next(self._pictures(packets), (None, None))
            self._decoded, self._damaged = counts
        # An interlaced frame may take two packets, so there packets do not count frames.
        if first is None or first.pts is None or first.interlaced_frame or probe.format == "avi":
            return None
        with closing(probe.packets()) as packets:
            return last_key_frame(packets, first.pts, self._start)

    def _pictures(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each picture with the aspect of its pixels."""
        stream = None
        for packet in packets:
            if packet.stream is not stream:
                stream = packet.stream
                assert isinstance(stream, av.VideoStream)
                codec, time_base = stream.cctx, stream.time_base or Fraction(1, USUAL_RATE)
                codec.thread_type, codec.thread_count = "AUTO", self._threads
                aspect = stream.sample_aspect_ratio
                # A container may overrule the codec, which may change its mind at a key frame.
                is_overruled = aspect and aspect != codec.sample_aspect_ratio
            try:
                pictures = []
                if codec.name == "mpeg2video" and packet.is_keyframe and _is_resized(codec, packet):
                    pictures = codec.decode(None)  # The decoder would drop the frame that it holds.
                    codec.flush_buffers()
                pictures += codec.decode(packet if packet.size else None)
            except av.FFmpegError:
                self._damaged += 1
                continue
            for picture in pictures:
                self._decoded += 1
                self._damaged += picture.is_corrupt
                picture.time_base = time_base
                # AVI stores only the order of decoding, from which frames leave in display order.
                if self._demuxer.format == "avi":
                    picture.pts = picture.dts
                if picture.key_frame and not is_overruled:
                    aspect = codec.sample_aspect_ratio
                yield picture, float(aspect or 1)

    def _progressive(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        """The pictures, through a new deinterlacer whenever their shape changes."""
        for (*_, aspect), alike in groupby(
            self._pictures(packets),
            lambda pair: (pair[0].width, pair[0].height, pair[0].format.name, pair[1]),
        ):
            self._convert.pixel_aspect = aspect
            yield from _deinterlaced(picture for picture, _ in alike)

    def _timed(self, pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[float, av.VideoFrame]]:
        """Rising times. Where a timestamp is missing or steps back, time goes on at the rate."""
        shift: float | None = None
        previous = -math.inf
        for picture in pictures:
            base = picture.time_base
            seconds = self.end_time
            if picture.pts is not None:
                stamp = float(picture.pts * base)
                if shift is None:
                    self.origin = stamp - seconds
                if shift is None or stamp - shift <= previous:
                    shift = stamp - seconds
                seconds = stamp - shift
            previous = seconds = round(seconds, 6)
            self.end_time = seconds + (float(picture.duration * base) or 1 / self.rate)
            yield seconds, picture


def check_span(start: float, end: float | None, every: int) -> None:
    if not start >= 0 or every < 1:
        raise UsageError("--start must be 0 or more, and --every 1 or more.")
    if end is not None and not end > start:
        raise UsageError(f"--end ({end:g} s) must come after --start ({start:g} s).")


def _is_resized(codec: av.VideoCodecContext, packet: av.Packet) -> bool:
    """Whether an MPEG-2 packet opens with a sequence header of another width and height."""
    start, size = divmod(int.from_bytes(memoryview(packet)[:7]), 2**24)
    return start == 0x1B3 and size != codec.width << 12 | codec.height


def _deinterlaced(pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    for first in pictures:
        if first.interlaced_frame:
            break
        yield first
    else:
        return
    graph = Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(template=first, time_base=first.time_base),
        graph.add("bwdif", "mode=send_frame:deint=interlaced"),
        graph.add("buffersink"),
    ).configure()
    for picture in chain([first], pictures, [None]):
        graph.vpush(picture)
        with suppress(BlockingIOError, EOFError):
            while True:
                whole = graph.vpull()
                whole.duration = 0  # The filter leaves it in the old time base.
                yield whole
