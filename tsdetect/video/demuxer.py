"""A file's packets on one clock, however its streams and timestamps change on the way."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import dropwhile
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition

from tsdetect.errors import TsdetectError
from tsdetect.video.frame import check_size
from tsdetect.video.transport import Span, find_parts

MAX_READ_FAULTS = 1000  # In a row, before the rest of a file is given up.
UNDECODED = {"skip_frame": "all"}  # Or FFmpeg decodes a key frame whenever it opens a file.
INDEXED = ".mp4", ".mov"  # Their headers say all that is asked before reading.


@contextmanager
def reading(path: Path) -> Generator[None]:
    """Whatever PyAV raises for a file becomes an error that names it."""
    try:
        yield
    except TsdetectError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or repr(error)
        raise TsdetectError(f"{path}: reading failed ({cause}).") from error


def open_media(path: Path, span: Span | None = None, decodes: bool = True) -> InputContainer:
    """Open a local file or a span of its bytes, or say in one line why it cannot be read."""
    try:
        if path.stat().st_size == 0:
            raise TsdetectError(f"{path}: the file is empty.")
        # An absolute path cannot be taken for a URL, whatever colons its name holds.
        if span is None:
            return av.open(str(path.absolute()), options={} if decodes else UNDECODED)
        return av.open(f"subfile,,start,{span[0]},end,{span[1]},,:{path.absolute()}", "r", "mpegts")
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


class Demuxer:
    """Reads video stream `number`, by default the main one, and with `sound` the first track too.

    `rate` and `duration` are the header's claims. `channels` is 0 for a file without sound.
    """

    def __init__(self, path: Path, number: int | None = None, *, sound: bool = False) -> None:
        self.path, self._number, self._sound = path, number, sound
        self.faults = self.channels = 0
        self.rate = self.duration = self.unread_share = 0.0
        self._spans: list[Span | None] = []
        self._is_indexed = path.suffix.lower() in INDEXED
        with open_media(path, decodes=not self._is_indexed) as container:
            self.format, self.tags = container.format.name, dict(container.metadata)
            self._may_restart = bool(container.format.flags & Flags.ts_discont.value)
            self._size = path.stat().st_size
            spans = find_parts(path, any_stream=sound) if self.format == "mpegts" else []
            if len(spans) < 2:
                self._add_part(container, None)
                return
        for span in spans:
            try:
                with open_media(path, span) as container:
                    self._add_part(container, span)
            except TsdetectError:
                if span == spans[-1] and not self._spans:
                    raise
                self.faults += 1

    def packets(self) -> Generator[av.Packet]:
        """Where timestamps start again they are moved to follow on, the sound's with the video's.

        Each stream ends with an empty packet, and is closed after it.
        """
        shift, previous, latest, step = 0, None, 0, 1
        for span in self._spans:
            with open_media(self.path, span) as container:
                video = self._video(container)
                for packet in self._read(container, [video, *self._tracks(container)]):
                    if self._may_restart and packet.pts is not None and packet.dts is not None:
                        if packet.stream_index == video.index:
                            if previous is not None and packet.dts <= previous:
                                shift = latest + step - packet.pts
                            elif previous is not None:
                                step = packet.dts - previous
                            previous, latest = packet.dts, max(latest, packet.pts + shift)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    yield packet

    def excerpts(self, count: int) -> Iterator[tuple[Iterator[av.VideoFrame], float]]:
        """Pictures from up to `count` key frames across the longest part, and each one's share."""
        span = max(self._spans, key=lambda span: span[1] - span[0] if span else 0)
        with open_media(self.path, span, decodes=not self._is_indexed) as container:
            video = self._video(container)
            video.cctx.options = {"skip_loop_filter": "all"}  # Only thumbnails are made of them.
            length = video.duration or int(self.duration / (video.time_base or 1))
            entries: dict[int | None, int] = {}
            with suppress(av.FFmpegError, StopIteration):
                for place in range(count if length else 0):
                    stamp = (video.start_time or 0) + length * place // count
                    container.seek(stamp, stream=video)
                    entries.setdefault(next(_from_key(self._read(container, [video]))).pos, stamp)
            for stamp in entries.values():
                container.seek(stamp, stream=video)
                yield _intact(self._read(container, [video])), 1 / len(entries)
        if not entries:
            with closing(self.packets()) as packets:
                yield _intact(packets), 1

    def _add_part(self, container: InputContainer, span: Span | None) -> None:
        video = self._video(container)
        self._spans.append(span)
        self.rate = self.rate or float(video.average_rate or video.guessed_rate or 0)
        if video.duration:
            self.duration += float(video.duration * video.time_base)
        else:
            self.duration += (container.duration or 0) / av.time_base
        self.channels = max(
            [self.channels, *(one.cctx.channels for one in self._tracks(container))]
        )

    def _video(self, container: InputContainer) -> av.VideoStream:
        videos = [
            stream
            for stream in container.streams.video
            if not stream.disposition & Disposition.attached_pic
        ]
        # FFmpeg would play a text file as a scrolling terminal.
        if not videos or self.format == "tty":
            raise TsdetectError(f"{self.path}: the file holds no video.")
        if self._number is not None and not 0 <= self._number < len(videos):
            raise TsdetectError(
                f"{self.path}: there is no video stream {self._number}; "
                f"--stream goes from 0 to {len(videos) - 1} for this file."
            )
        chosen = max(videos, key=_prominence) if self._number is None else videos[self._number]
        if chosen.cctx is None:
            raise TsdetectError(f"{self.path}: unknown video codec. Convert the file to H.264.")
        check_size(chosen.cctx.width, chosen.cctx.height, self.path)
        return chosen

    def _tracks(self, container: InputContainer) -> list[av.AudioStream]:
        tracks = container.streams.audio if self._sound else ()
        return [one for one in tracks if one.cctx and one.cctx.sample_rate and one.cctx.channels][
            :1
        ]

    def _read(
        self, container: InputContainer, wanted: list[av.stream.Stream]
    ) -> Iterator[av.Packet]:
        for stream in container.streams:
            if stream not in wanted:
                stream.discard = Discard.all
        faults = 0
        while faults < MAX_READ_FAULTS:
            try:
                for packet in container.demux(*wanted):
                    if packet.size:
                        faults = 0
                        if packet.pos is not None:
                            self.unread_share = 1 - (packet.pos + packet.size) / self._size
                        yield packet
                break
            except av.FFmpegError as error:
                if isinstance(error, OSError):
                    raise
                self.faults += faults == 0
                faults += 1
        for stream in wanted:
            last = av.Packet()
            last.stream = stream
            yield last


def _from_key(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    return dropwhile(lambda packet: not packet.is_keyframe, packets)


def _intact(packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in _from_key(packets):
        with suppress(av.FFmpegError):
            for picture in packet.decode():
                if isinstance(picture, av.VideoFrame) and not picture.is_corrupt:
                    yield picture


def _prominence(stream: av.VideoStream) -> tuple[int, bool]:
    pixels = stream.cctx.width * stream.cctx.height if stream.cctx else -1
    return pixels, bool(stream.disposition & Disposition.default)
