"""Every kind of file gives the frames, times and signs that a plain one gives."""

import struct
from fractions import Fraction

import cv2
import fakes
import media
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tsdetect.errors import TsdetectError
from tsdetect.video import hdr
from tsdetect.video.images import find_images, read_image
from tsdetect.video.reader import VideoReader

PLAIN = fakes.drive()
FORMATS = {
    "iphone6_h264_rotated.mov": (120, (568, 320), 4.002),
    "iphone12_hevc_10bit_rotated.mp4": (9, (1920, 1080), 0.3),
    "phone_hevc_rotated_video_is_stream2.mp4": (3, (1920, 1080), 0.1),
    "sony_avchd_1080i_interlaced.mts": (13, (1080, 1920), 0.52),
    "camera_mjpeg_320x240.avi": (41, (240, 320), 2.733),
    "chrome_vp9_no_duration.webm": (74, (720, 1280), 4.94),
    "screenrec_extreme_vfr.mp4": (63, (1386, 3026), 8.726),
    "gopro_max_gpmf.mp4": (315, (480, 848), 10.511),
}


def each(change):
    return [np.ascontiguousarray(change(image)) for image in PLAIN]


def as_hdr(transfer):
    """ITU-R BT.2408's mapping of ordinary video into PQ (16) or HLG (18), done exactly."""
    to_wide = [[0.8956, 0.0880, 0.0164], [0.0114, 0.9195, 0.0691], [0.0433, 0.3293, 0.6274]]

    def change(image):
        nits = 203 * (image / 255) ** 2.4 @ np.transpose(to_wide)
        if transfer == 16:
            power = (nits / 10000) ** 0.1593017578125
            code = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
        else:
            luminance = (nits @ [0.0593, 0.6780, 0.2627])[..., None] / 1000
            scene = nits / 1000 * luminance ** (-0.2 / 1.2)
            upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-6)) + 0.55991073
            code = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
        return np.round(255 * code).astype(np.uint8)

    return {
        "images": each(change),
        "pix_fmt": "yuv420p10le",
        "matrix": media.BT2020,
        "tags": {"color_trc": transfer, "color_primaries": 9},
    }


KINDS = {
    "h265-10-bit.mp4": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "late-start.ts": {"stamps_ms": [5000 + 40 * index for index in range(30)], "sound": "ac3"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p", "full_range": True},
    "b-frames.avi": {},
    "no-timestamps.h264": {},
    "no-duration.webm": {"codec": "libvpx", "muxer": {"live": "1"}},
    "bt709.mp4": {"matrix": media.BT709},
    "full-range.mp4": {"matrix": media.BT709, "full_range": True},
    "interlaced.ts": {"options": {"x264-params": "tff=1"}},
    "sound-first.mov": {"sound": "aac"},
    "timecode.mov": {"muxer": {"write_tmcd": "1"}, "metadata": {"timecode": "01:00:00:00"}},
    "left.mp4": {"images": each(lambda image: np.rot90(image, -1)), "orientation": {"degrees": 90}},
    "right.mp4": {"images": each(np.rot90), "orientation": {"degrees": -90}},
    "upside-down.mp4": {"images": each(lambda a: a[::-1, ::-1]), "orientation": {"degrees": 180}},
    "mirrored.mp4": {"images": each(np.fliplr), "orientation": {"degrees": 0, "hflip": True}},
    "wide-pixels.mp4": {
        "images": each(lambda image: cv2.resize(image, (80, 96))),
        "tags": {"sample_aspect_ratio": Fraction(2)},
    },
    "pq.mp4": as_hdr(16),
    "hlg.mp4": as_hdr(18),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_shows_the_same_sign_at_the_same_time(tmp_path, name):
    reader = VideoReader(media.write(tmp_path / name, **KINDS[name]), threads=2)
    frames = list(reader)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 25, abs=1e-3)
    assert reader.warnings == []
    tolerance = 20 if name in ("pq.mp4", "hlg.mp4", "mjpeg.avi") else 8
    for frame in frames[::7]:
        (sign,) = fakes.FakeDetector().detect(frame.image)
        assert sign.box == pytest.approx(fakes.sign_box(frame.index), abs=2)
        colours = frame.image[[32, 70], int(sign.box[0]) + 12].astype(int)
        assert np.abs(colours - (fakes.RED, PLAIN[0][70, 0])).max() <= tolerance


def test_tone_mapping_matches_its_plain_twin():
    image = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    light, gain = hdr.light_tables(18)
    scale = gain.take((light[image] @ hdr.LUMINANCE * len(gain)).astype(int), mode="clip")
    light = scale[..., None] * light[image] @ hdr.WIDE_TO_STANDARD_GAMUT.T
    expected = hdr.code_table().take(light.astype(int), mode="clip")
    hdr.tone_map(image, 18)
    assert np.abs(image.astype(int) - expected).max() <= 1


def test_untagged_high_definition_is_taken_for_bt709(tmp_path):
    images = fakes.drive(1, size=(1280, 96))
    path = media.write(tmp_path / "a.mp4", images, matrix=media.BT709, tags={"colorspace": 2})
    assert next(iter(VideoReader(path))).image[32, 102].tolist() == pytest.approx(fakes.RED, abs=6)


def test_interlaced_motion_is_not_combed(tmp_path):
    images = [fakes.scene((8 * index, 20, 8 * index + 24, 44)) for index in range(12)]
    for first, second in zip(images[::2], images[1::2], strict=True):
        first[1::2] = second[1::2]
    path = media.write(tmp_path / "a.ts", images[::2], options={"x264-params": "tff=1"})
    edge = list(VideoReader(path))[3].image[26:38, 52, 1].astype(int)
    assert np.abs(np.diff(edge)).max() < 25


def test_times_go_on_rising_across_joined_recordings(tmp_path):
    part = media.write(tmp_path / "part.ts").read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    assert media.times(tmp_path / "joined.ts") == pytest.approx(np.arange(60) / 25, abs=1e-3)


def test_front_is_read_and_rear_can_be_chosen(tmp_path):
    path = media.write(tmp_path / "both.mp4", rear=fakes.drive(colour=fakes.BLUE), sound="aac")
    for stream, family in ((None, "stop"), (1, "mandatory")):
        frames = list(VideoReader(path, stream=stream))
        assert len(frames) == 30
        assert fakes.FakeDetector().detect(frames[0].image)[0].family == family
    with pytest.raises(TsdetectError, match="from 0 to 1"):
        VideoReader(path, stream=2)


@pytest.mark.parametrize("claim", [3, 3000])
def test_the_headers_frame_count_decides_nothing(tmp_path, claim):
    path = media.write(tmp_path / "a.avi", **KINDS["mjpeg.avi"])
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, claim)
    struct.pack_into("<I", data, data.index(b"strh") + 40, claim)
    path.write_bytes(data)
    assert len(media.times(path)) == 30


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mkv"])
def test_damage_in_the_middle_is_passed_and_told(tmp_path, name, threads):
    path = media.write(tmp_path / name, media.noisy_drive(90), options={"crf": "16", "g": "6"})
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 6000] = bytes(6000)
    path.write_bytes(data)
    reader = VideoReader(path, threads=threads)
    times = [frame.time for frame in reader]
    assert 0.85 * 90 <= len(times) <= 90
    assert times[-1] == pytest.approx(89 / 25)
    assert "damaged" in reader.warnings[0]


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_file_cut_short_gives_what_it_has(tmp_path, threads):
    path = media.write(
        tmp_path / "a.mp4",
        media.noisy_drive(90),
        options={"crf": "16", "bf": "0"},
        muxer={"movflags": "faststart"},
    )
    cut = path.stat().st_size // 2
    with media.av.open(str(path)) as container:
        whole = sum(p.pos + p.size <= cut for p in container.demux() if p.size)
    path.write_bytes(path.read_bytes()[:cut])
    reader = VideoReader(path, threads=threads)
    assert len(list(reader)) == whole
    assert "cut short" in reader.warnings[-1]


def test_an_unreadable_tail_is_told_when_the_header_has_no_duration(tmp_path):
    path = media.write(tmp_path / "a.webm", **KINDS["no-duration.webm"])
    path.write_bytes(path.read_bytes() + bytes(path.stat().st_size))
    reader = VideoReader(path)
    assert len(list(reader)) == 30
    assert "last 50% of the file" in reader.warnings[-1]


def test_unreadable_files_name_the_cause(tmp_path):
    whole = media.write(tmp_path / "whole.mp4").read_bytes()
    for name, content, cause in [
        ("no-index.mp4", whole[: whole.index(b"moov") - 4], "no index"),
        ("empty.mp4", b"", "empty"),
        ("words.mp4", b"not a video\n" * 99, "not a video"),
        ("words.txt", b"not a video\n" * 999, "video"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(TsdetectError, match=f"{name}: .*{cause}"):
            VideoReader(tmp_path / name)
    with pytest.raises(TsdetectError, match="No such file"):
        VideoReader(tmp_path / "missing.mp4")


def test_a_frame_past_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H9000 F25:1 C420\nFRAME\n")
    with pytest.raises(TsdetectError, match="12000x9000 is past the limit"):
        VideoReader(tmp_path / "huge.y4m")


@pytest.fixture(scope="module", params=["a.mp4", "a.ts", "a.mkv"])
def uneven(request, tmp_path_factory):
    stamps = np.cumsum(np.random.default_rng(1).integers(10, 90, 40)).tolist()
    options = {"x264-params": "keyint=8:open-gop=1:scenecut=0"}
    path = tmp_path_factory.mktemp("uneven") / request.param
    media.write(path, fakes.drive(40), stamps_ms=stamps, options=options)
    frames = list(VideoReader(path))
    assert [frame.time for frame in frames] == pytest.approx(np.subtract(stamps, stamps[0]) / 1000)
    return path, frames


@given(start=st.floats(0, 1.5), length=st.floats(0.1, 1), every=st.integers(1, 4))
def test_a_span_is_that_part_of_the_whole(uneven, start, length, every):
    path, whole = uneven
    part = list(VideoReader(path, start=start, end=start + length, every=every))
    expected = [frame for frame in whole if start <= frame.time < start + length][::every]
    assert [(one.index, one.time) for one in part] == [(one.index, one.time) for one in expected]
    assert np.array_equal(part[0].image, expected[0].image)


@pytest.mark.parametrize("name", FORMATS)
def test_real_files_are_whole_and_upright(shared_data, name):
    count, shape, duration = FORMATS[name]
    reader = VideoReader(shared_data / "formats" / name)
    seen = [(frame.time, frame.image.shape[:2]) for frame in reader]
    assert (len(seen), seen[0], reader.warnings) == (count, (0, shape), [])
    assert reader.end_time == pytest.approx(duration, abs=0.005)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PLAIN[0][..., ::-1])).save(tmp_path / "ü.jpg", exif=exif, quality=95)
    (sign,) = fakes.FakeDetector().detect(read_image(tmp_path / "ü.jpg"))
    assert sign.box == pytest.approx(fakes.sign_box(0), abs=2)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "I;16", "CMYK"])
def test_any_kind_of_image_becomes_bgr(tmp_path, mode):
    path = tmp_path / ("a.jpg" if mode == "CMYK" else "a.png")
    Image.new(mode, (5, 3)).save(path)
    image = read_image(path)
    assert (image.shape, image.dtype) == ((3, 5, 3), np.uint8)


@pytest.mark.filterwarnings("ignore:Image size")
def test_bad_images_name_the_cause(tmp_path):
    png = cv2.imencode(".png", PLAIN[0])[1].tobytes()
    for content, cause in [
        (b"", "not an image"),
        (png[: len(png) // 2], "damaged"),
        (b"P5 12000 12000 255 ", "past the limit"),
        (b"P5 90000 90000 255 ", "past the limit"),
    ]:
        (tmp_path / "a.png").write_bytes(content)
        with pytest.raises(TsdetectError, match=cause):
            read_image(tmp_path / "a.png")


def test_hidden_and_stray_files_are_passed_over(tmp_path):
    for name in ("B.JPG", "a b/é.png", "._B.JPG", ".thumbs/c.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [tmp_path / "B.JPG", tmp_path / "a b" / "é.png"]
