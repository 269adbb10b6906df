"""Carry a source's sound into the annotated video."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby

import av
from av.container import OutputContainer
from av.filter import Graph

from tsdetect.video.demuxer import Demuxer, reading
from tsdetect.video.reader import VideoReader

BROWSER_CODECS = ("aac", "mp3")
AAC_RATE = 48000


class Sound:
    """The main sound track of `reader`'s file, if it has one, from `start` seconds on.

    It is copied if browsers play its codec in an MP4, and made AAC otherwise.
    """

    def __init__(self, reader: VideoReader, start: float, output: OutputContainer) -> None:
        self._path, self._output = reader.path, output
        self._packets: Iterator[av.Packet] = iter(())
        self._next: av.Packet | None = None
        with reading(self._path):
            demuxer = Demuxer(self._path, reader.stream, sound=True)
            self._source = demuxer.packets()
            packets = self._shifted(reader.origin + start)
            if not demuxer.channels or (first := next(packets, None)) is None:
                return
            track, packets = first.stream, chain([first], packets)
            assert isinstance(track, av.AudioStream)
            # Without extradata (AAC in a transport stream) a fragmented MP4 cannot describe it.
            if track.cctx.codec.canonical_name in BROWSER_CODECS and track.cctx.extradata:
                self._packets = _copied(packets, output.add_stream_from_template(track))
            else:
                layout = "mono" if demuxer.channels == 1 else "stereo"
                encoder = output.add_stream("aac", AAC_RATE, {"aac_coder": "fast"}, layout=layout)
                self._packets = _encoded(packets, encoder)

    def write_until(self, seconds: float) -> None:
        while True:
            with reading(self._path):
                packet = self._next or next(self._packets, None)
            if packet is None or float((packet.pts or 0) * packet.time_base) >= seconds:
                self._next = packet
                return
            self._next = None
            self._output.mux(packet)

    def close(self) -> None:
        self._source.close()

    def _shifted(self, origin: float) -> Iterator[av.Packet]:
        """The sound's packets on the output's clock, which never steps back."""
        previous = -1
        for packet in self._source:
            if packet.pts is not None and isinstance(packet.stream, av.AudioStream):
                packet.pts = packet.dts = packet.pts - round(origin / packet.time_base)
                if packet.pts > previous:
                    previous = packet.pts
                    yield packet


def _copied(packets: Iterator[av.Packet], stream: av.AudioStream) -> Iterator[av.Packet]:
    for packet in packets:
        packet.stream = stream
        yield packet


def _decoded(packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame]:
    for packet in packets:
        with suppress(av.FFmpegError):
            yield from (sound for sound in packet.decode() if isinstance(sound, av.AudioFrame))


def _encoded(packets: Iterator[av.Packet], stream: av.AudioStream) -> Iterator[av.Packet]:
    written = 0
    for (rate, *_), sounds in groupby(
        _decoded(packets), lambda sound: (sound.sample_rate, sound.format.name, sound.layout.name)
    ):
        graph = None
        for sound in sounds:
            graph = graph or _resampler(sound, stream, written * rate // AAC_RATE)
            with suppress(av.FFmpegError):
                graph.push(sound)
                while isinstance(resampled := graph.pull(), av.AudioFrame):
                    written += resampled.samples
                    yield from stream.encode(resampled)
    yield from stream.encode(None)


def _resampler(sound: av.AudioFrame, stream: av.AudioStream, first_sample: int) -> Graph:
    """It fills gaps with silence, so that damage does not put the sound early."""
    graph = Graph()
    graph.link_nodes(
        graph.add_abuffer(
            sample_rate=sound.sample_rate,
            format=sound.format.name,
            layout=sound.layout.name,
            time_base=sound.time_base,
        ),
        graph.add("aresample", f"{AAC_RATE}:async=1:first_pts={first_sample}"),
        graph.add("aformat", f"sample_fmts=fltp:channel_layouts={stream.cctx.layout.name}"),
        graph.add("abuffersink"),
    ).configure()
    return graph
