"""A file whose streams change on the way still gives every frame, its sound and one row a sign."""

from fractions import Fraction

import cv2
import fakes
import media
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.errors import TsdetectError
from tsdetect.loop.frames import process
from tsdetect.tracking.tracker import Tracker
from tsdetect.video import transport
from tsdetect.video.reader import VideoReader
from tsdetect.video.writer import VideoWriter

WHOLE = fakes.drive(60)
NEW_ID = {"muxer": {"mpegts_start_pid": "300"}}
INTERLACED = {"options": {"x264-params": "tff=1:keyint=10"}}
MPEG2 = {
    "codec": "mpeg2video",
    "options": {"flags": "+ildct+ilme", "b": "2M"},
    "tags": {"time_base": Fraction(1, 25)},
}
CHANGES = {
    "id": ({}, NEW_ID),
    "program": ({}, {"muxer": {"mpegts_start_pid": "300", "mpegts_service_id": "2"}}),
    "blu-ray": ({"muxer": {"mpegts_m2ts_mode": "1"}}, {"muxer": {"mpegts_m2ts_mode": "1"}}),
    "codec": ({}, {"codec": "libx265"}),
    "h265-size": ({"codec": "libx265"}, {"codec": "libx265", "size": (320, 192)}),
    "smaller": ({}, {"size": (120, 72)}),
    "larger-with-new-id": ({}, {"size": (320, 192)} | NEW_ID),
    "pixel-format": ({}, {"pix_fmt": "yuv444p10le"}),
    "aspect": ({}, {"size": (80, 96), "tags": {"sample_aspect_ratio": Fraction(2)}}),
    "interlaced-size": (INTERLACED, INTERLACED | {"size": (320, 192)}),
    "interlaced-id": (INTERLACED, INTERLACED | NEW_ID),
    "interlaced-mpeg2-size": (MPEG2, MPEG2 | {"size": (320, 192)}),
    "becomes-interlaced": ({}, INTERLACED),
    "sound-appears": ({"sound": None}, {}),
    "sound-codec": ({}, {"sound": "ac3"}),
    "sound-rate": ({}, {"sound_rate": 32000}),
}


def half(path, first, clock_ms, size=(160, 96), **settings):
    images = [cv2.resize(image, size) for image in WHOLE[first : first + 30]]
    settings = {"sound": "aac", "options": {"g": "10"}} | settings
    stamps = [clock_ms + 40 * index for index in range(30)]
    return media.write(path, images, stamps_ms=stamps, **settings).read_bytes()


def joined(folder, change, clock_ms):
    path, (before, after) = folder / "a, b.ts", CHANGES[change]
    path.write_bytes(half(path, 0, 1000, **before) + half(path, 30, clock_ms, **after))
    return path


@pytest.mark.parametrize("clock_ms", [2200, 1000], ids=["running-on", "restarted"])
@pytest.mark.parametrize("change", CHANGES)
def test_every_frame_one_sign_and_the_sound(tmp_path, change, clock_ms):
    path = joined(tmp_path, change, clock_ms)
    for start in (0, 0.9 if clock_ms > 1000 else 1.7):
        reader, tracker, first = VideoReader(path, start=start, threads=2), Tracker(), start * 25
        writer, seen = VideoWriter(tmp_path / "out.mp4", reader), []
        for result in process(reader, fakes.FakeDetector(), tracker):
            (sign,) = result.detections
            box = np.multiply(sign.box, 96 / len(result.image))
            assert box == pytest.approx(fakes.sign_box(result.index), abs=3)
            writer.write(result.image, result.time)
            seen.append((result.index, result.time))
        writer.close()
        indices = np.arange(np.ceil(first), 60)
        assert np.array(seen) == pytest.approx(np.c_[indices, indices / 25], abs=1e-3)
        assert (len(tracker.finish()), reader.warnings) == (1, [])
        assert len(media.times(tmp_path / "out.mp4")) == len(seen)
        beep = 1.8 - seen[0][1]
        assert media.beep_time(tmp_path / "out.mp4", beep - 0.3) == pytest.approx(beep, abs=0.04)


@pytest.mark.parametrize("where", [0.3, 0.55, 1.0])
def test_a_stream_that_appears_in_mid_picture_costs_no_frame(tmp_path, where):
    path = tmp_path / "a.ts"
    muxer = {"mpegts_start_pid": "768", "mpegts_service_id": "2", "mpegts_pmt_start_pid": "4097"}
    with media.av.open(str(path), "w", container_options=muxer) as container:
        stream = container.add_stream("mp2", 48000, layout="mono")
        silence = media.av.AudioFrame.from_ndarray(np.zeros((1, 9600), np.int16), "s16", "mono")
        silence.sample_rate = 48000
        container.mux(stream.encode(silence) + stream.encode())
    extra, video = path.read_bytes(), media.write(path, media.noisy_drive(60)).read_bytes()
    cut = int(where * len(video) / 188) * 188
    path.write_bytes(video[:cut] + extra + video[cut:] + video)
    assert media.times(path) == pytest.approx(np.arange(120) / 25, abs=1e-3)


def test_the_rear_camera_stays_chosen_when_both_ids_change(tmp_path):
    path, rear = tmp_path / "a.ts", fakes.drive(colour=fakes.BLUE)
    path.write_bytes(half(path, 0, 0, rear=rear) + half(path, 30, 0, rear=rear, **NEW_ID))
    frames = VideoReader(path, stream=1)
    families = [fakes.FakeDetector().detect(frame.image)[0].family for frame in frames]
    assert families == ["mandatory"] * 60


def test_another_shape_is_not_stretched_in_the_annotated_video(tmp_path):
    writer = VideoWriter(tmp_path / "a.mp4")
    writer.write(fakes.scene(), 0)
    writer.write(fakes.scene((20, 20, 60, 60), size=(96, 96)), 0.04)
    writer.close()
    (sign,) = fakes.FakeDetector().detect(list(VideoReader(tmp_path / "a.mp4"))[1].image)
    assert sign.box == pytest.approx((52, 20, 92, 60), abs=2)


@pytest.fixture(scope="module")
def two_ids(tmp_path_factory):
    path = joined(tmp_path_factory.mktemp("ids"), "id", 2200)
    return path, path.read_bytes()


@given(chunk=st.integers(100, 5000), damage=st.lists(st.floats(0, 0.999), max_size=20))
def test_damage_makes_no_parts_and_chunks_hide_none(two_ids, chunk, damage):
    path, data = two_ids[0], bytearray(two_ids[1])
    for place in damage:
        data[int(place * len(data))] ^= 0x55
    path.write_bytes(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transport, "CHUNK", chunk)
        assert len(transport.find_parts(path, any_stream=True)) == 2


@pytest.mark.parametrize("error", [IndexError("list index out of range"), MemoryError()])
def test_whatever_the_library_raises_names_the_file(tmp_path, monkeypatch, error):
    def fail(*arguments, **options):
        raise error

    reader = VideoReader(media.write(tmp_path / "a.ts"))
    monkeypatch.setattr("av.open", fail)
    for attempt in (lambda: list(reader), lambda: VideoReader(reader.path)):
        with pytest.raises(TsdetectError, match=r"a\.ts: reading failed \(.+\)"):
            attempt()
