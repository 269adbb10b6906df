"""Every decodable frame of a video file, with its time."""

import math
import time
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.filter import Graph
from av.stream import Discard, Disposition

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.video.convert import Converter
from tsdetect.video.frame import Frame, check_size
from tsdetect.video.skipping import last_key_frame

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "264 265 3gp asf avi flv h264 h265 hevc m2t m2ts m4v mjpeg mjpg mkv mov "  # noqa: SIM905
    "mp4 mpeg mpg mts mxf ogv ts vob webm wmv".split()
)
USUAL_RATE = 30
MOST_THREADS = 16  # FFmpeg advises against more.
MAX_READ_FAULTS = 1000  # In a row, before the rest of a file is given up.


def open_media(path: Path) -> InputContainer:
    """Open a local file, or say in one line why it cannot be read."""
    try:
        if path.stat().st_size == 0:
            raise TsdetectError(f"{path}: the file is empty.")
        # An absolute path cannot be taken for a URL, whatever colons its name holds.
        return av.open(str(path.absolute()))
    except OSError as error:
        raise TsdetectError(f"{path}: {error.strerror}.") from None
    except av.FFmpegError:
        with path.open("rb") as file:
            is_mp4 = file.read(8)[4:] == b"ftyp"
        cause = (
            "the MP4 has no index, as when power is lost while recording. "
            "Let the camera repair it, or use a tool such as untrunc."
            if is_mp4
            else "not a video, or damaged beyond reading."
        )
        raise TsdetectError(f"{path}: {cause}") from None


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
        self.path = Path(path)
        self._start, self._end, self._every = start, math.inf if end is None else end, every
        self._container = open_media(self.path)
        try:
            self._stream = self._choose_stream(stream)
        except TsdetectError:
            self.close()
            raise
        self._stream_number = stream
        self._time_base = self._stream.time_base or Fraction(1, USUAL_RATE)
        self._stream.cctx.thread_type = "AUTO"
        self._stream.cctx.thread_count = min(threads, MOST_THREADS)
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or USUAL_RATE)
        self.duration = self._claimed_duration()
        self.origin = 0.0  # The first frame's timestamp, in seconds.
        self.end_time = 0.0  # When the last frame decoded so far leaves the screen.
        self._decoded = self._damaged = 0
        self._size, self._unread_bytes = self.path.stat().st_size, 0
        self._reached_end = False
        self.is_finished = False
        self.tags = self._container.metadata
        self.has_sound = bool(self._container.streams.audio)

    def __enter__(self) -> VideoReader:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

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
        if self._damaged:
            notes.append(
                f"damaged in {self._damaged} of its packets or frames, which were skipped or "
                f"patched; {self._decoded} frames could be decoded"
            )
        if self._reached_end and self.duration and self.end_time < self.duration - 1:
            notes.append(
                f"the picture ends at {self.end_time:.1f} s of the {self.duration:.1f} s that "
                "the header claims; the file may be cut short"
            )
        elif self._reached_end and not self.duration and self._unread_bytes > self._size / 4:
            notes.append(
                f"the picture ends at {self.end_time:.1f} s, and the last "
                f"{self._unread_bytes / self._size:.0%} of the file could not be read"
            )
        return notes

    def __iter__(self) -> Iterator[Frame]:
        convert = Converter(self._stream.sample_aspect_ratio, self.path)
        in_span = 0
        began = time.perf_counter()
        with self:
            for index, (seconds, picture) in self._numbered():
                if seconds >= self._end:
                    self.end_time = seconds
                    break
                if seconds < self._start:
                    began = time.perf_counter()
                    continue
                if in_span % self._every == 0:
                    image = convert(picture)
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

    def _choose_stream(self, number: int | None) -> av.VideoStream:
        videos = [
            stream
            for stream in self._container.streams.video
            if not stream.disposition & Disposition.attached_pic
        ]
        # FFmpeg would play a text file as a scrolling terminal.
        if not videos or self._container.format.name == "tty":
            raise TsdetectError(f"{self.path}: the file holds no video.")
        if number is None:
            readable = [stream for stream in videos if stream.cctx] or videos
            number = videos.index(max(readable, key=_prominence))
        if not 0 <= number < len(videos):
            raise TsdetectError(
                f"{self.path}: there is no video stream {number}; "
                f"--stream goes from 0 to {len(videos) - 1} for this file."
            )
        chosen = videos[number]
        if chosen.cctx is None:
            raise TsdetectError(f"{self.path}: unknown video codec. Convert the file to H.264.")
        check_size(chosen.cctx.width, chosen.cctx.height, self.path)
        read_only(self._container, chosen)
        return chosen

    def _claimed_duration(self) -> float | None:
        if self._stream.duration:
            return float(self._stream.duration * self._time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    def _packets(self) -> Iterator[av.Packet]:
        faults = 0
        while faults < MAX_READ_FAULTS:
            try:
                for packet in self._container.demux(self._stream):
                    if packet.size:
                        faults = 0
                        if packet.pos is not None:
                            self._unread_bytes = self._size - packet.pos - packet.size
                        yield packet
                return
            except OSError as error:
                raise TsdetectError(f"{self.path}: reading failed ({error.strerror}).") from None
            except av.FFmpegError:
                self._damaged += faults == 0
                faults += 1

    def _pictures(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        # AVI stores only the order of decoding, from which frames leave in display order.
        by_decoding_order = self._container.format.name == "avi"
        for packet in chain(packets, [None]):
            try:
                pictures = self._stream.cctx.decode(packet)
            except av.FFmpegError:
                self._damaged += 1
                continue
            for picture in pictures:
                self._decoded += 1
                self._damaged += picture.is_corrupt
                picture.time_base = self._time_base
                if by_decoding_order:
                    picture.pts = picture.dts
                yield picture

    def _numbered(self) -> Iterator[tuple[int, tuple[float, av.VideoFrame]]]:
        """Index, time and picture, from the last key frame before the start if it can be found."""
        entry = first = None
        if self._start > 0 and self._container.format.name != "avi":
            with self._reopen() as probe:
                first = next(probe._pictures(probe._packets()), None)
        # An interlaced frame may take two packets, so there packets do not count frames.
        if first is not None and first.pts is not None and not first.interlaced_frame:
            with self._reopen() as probe:
                wanted = first.pts + int(min(self._start, 1e9) / self._time_base)
                entry = last_key_frame(probe._packets(), first.pts, wanted)
            if entry is not None:
                self.end_time = float((entry.pts - first.pts) * self._time_base)
        pictures = self._pictures(islice(self._packets(), entry.packets if entry else 0, None))
        if entry is not None:
            pictures = dropwhile(lambda picture: (picture.pts or 0) < entry.pts, pictures)
        return enumerate(self._timed(self._progressive(pictures)), entry.frames if entry else 0)

    def _reopen(self) -> VideoReader:
        return VideoReader(self.path, stream=self._stream_number)

    def _progressive(self, pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """The pictures, deinterlaced if the first is interlaced."""
        first = list(islice(pictures, 1))
        if not first or not first[0].interlaced_frame:
            yield from chain(first, pictures)
            return
        graph = Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_buffer(template=self._stream),
            graph.add("bwdif", "mode=send_frame:deint=interlaced"),
            graph.add("buffersink"),
        ).configure()
        for picture in chain(first, pictures, [None]):
            graph.vpush(picture)
            try:
                while True:
                    whole = graph.vpull()
                    whole.duration = 0  # The filter leaves it in the old time base.
                    yield whole
            except BlockingIOError, EOFError:
                continue

    def _timed(self, pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[float, av.VideoFrame]]:
        """Rising times. Where a timestamp is missing or steps back, time goes on at the rate."""
        shift: float | None = None
        previous = -math.inf
        for picture in pictures:
            base = picture.time_base or self._time_base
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


def read_only(container: InputContainer, wanted: av.stream.Stream) -> None:
    """Have the demuxer pass over every other stream."""
    for stream in container.streams:
        if stream.index != wanted.index:
            stream.discard = Discard.all


def _prominence(stream: av.VideoStream) -> tuple[int, bool]:
    pixels = stream.cctx.width * stream.cctx.height if stream.cctx else 0
    return pixels, bool(stream.disposition & Disposition.default)
