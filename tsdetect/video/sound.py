"""Carry a source's sound into the annotated video."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.filter import Graph

from tsdetect.video.reader import open_media, read_only

BROWSER_CODECS = ("aac", "mp3")
AAC_RATE = 48000


class Sound:
    """The main sound track of `source` from its timestamp `origin` (seconds) on.

    It is copied if browsers play its codec in an MP4, and made AAC otherwise.
    """

    def __init__(self, source: Path, origin: float, output: OutputContainer) -> None:
        self._source, self._origin, self._output = open_media(source), origin, output
        self._packets: Iterator[av.Packet] = iter(())
        self._next: av.Packet | None = None
        tracks = [
            track
            for track in self._source.streams.audio
            if track.cctx and track.cctx.sample_rate and track.cctx.channels
        ]
        if not tracks:
            return
        self._track = tracks[0]
        read_only(self._source, self._track)
        # Without extradata (AAC in a transport stream) a fragmented MP4 cannot describe it.
        codec = self._track.cctx
        if codec.codec.canonical_name in BROWSER_CODECS and codec.extradata:
            self._packets = self._copied(output.add_stream_from_template(self._track))
        else:
            layout = "mono" if self._track.cctx.channels == 1 else "stereo"
            encoder = output.add_stream("aac", AAC_RATE, {"aac_coder": "fast"}, layout=layout)
            self._packets = self._encoded(encoder)

    def write_until(self, seconds: float) -> None:
        while packet := self._next or next(self._packets, None):
            if _start(packet) >= seconds:
                self._next = packet
                return
            self._next = None
            self._output.mux(packet)

    def close(self) -> None:
        self._source.close()

    def _shifted(self) -> Iterator[av.Packet]:
        """The source's packets on the output's clock, which never steps back."""
        base = self._track.time_base or Fraction(1, AAC_RATE)
        shift, previous, length = round(self._origin / base), -math.inf, 1
        try:
            for packet in self._source.demux(self._track):
                if packet.pts is None:
                    continue
                if packet.pts - shift <= previous:
                    shift = packet.pts - int(previous) - length
                previous = packet.pts = packet.dts = packet.pts - shift
                length = packet.duration or 1
                if packet.pts >= 0:
                    yield packet
        except av.FFmpegError:
            return

    def _copied(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        for packet in self._shifted():
            packet.stream = stream
            yield packet

    def _encoded(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        # The resampler fills gaps with silence, so that damage does not put the sound early.
        graph = None
        for packet in self._shifted():
            try:
                for sound in packet.decode():
                    assert isinstance(sound, av.AudioFrame)
                    graph = graph or _resampler(sound, stream)
                    graph.push(sound)
                    while True:
                        try:
                            resampled = graph.pull()
                        except BlockingIOError:
                            break
                        assert isinstance(resampled, av.AudioFrame)
                        yield from stream.encode(resampled)
            except av.FFmpegError:
                continue
        yield from stream.encode(None)


def _resampler(sound: av.AudioFrame, stream: av.AudioStream) -> Graph:
    graph = Graph()
    graph.link_nodes(
        graph.add_abuffer(
            sample_rate=sound.sample_rate,
            format=sound.format.name,
            layout=sound.layout.name,
            time_base=sound.time_base,
        ),
        graph.add("aresample", f"{AAC_RATE}:async=1:first_pts=0"),
        graph.add("aformat", f"sample_fmts=fltp:channel_layouts={stream.cctx.layout.name}"),
        graph.add("abuffersink"),
    ).configure()
    return graph


def _start(packet: av.Packet) -> float:
    return float((packet.pts or 0) * packet.time_base)
