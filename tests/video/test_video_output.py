"""The annotated video keeps the source's timing and sound, and its marks are legible."""

import json
import shutil
import subprocess

import fakes
import media
import numpy as np
import pytest

from tsdetect.reports.drawing import FAMILY_COLOURS, annotate, label
from tsdetect.results import Detection, Evidence
from tsdetect.video.reader import VideoReader
from tsdetect.video.writer import VideoWriter


def copy(source, target, **span):
    reader = VideoReader(source, **span)
    writer = VideoWriter(target, reader, threads=2)
    for frame in reader:
        writer.write(frame.image, frame.time)
    writer.close()
    return target


def probe(path):
    if not shutil.which("ffprobe"):
        pytest.skip("needs ffprobe")
    command = ["ffprobe", "-v", "error", "-show_format", "-show_streams", "-of", "json", path]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {stream["codec_type"]: stream for stream in found["streams"]} | found


def test_uneven_timing_and_colour_survive(tmp_path):
    stamps = [700, 705, 740, 2300, 2310, 2400]
    source = media.write(tmp_path / "a.mkv", fakes.drive(6), stamps_ms=stamps, matrix=media.BT709)
    frames = list(VideoReader(copy(source, tmp_path / "b.mp4")))
    assert [frame.time for frame in frames] == pytest.approx(np.subtract(stamps, 700) / 1000)
    assert frames[0].image[32, 102].tolist() == pytest.approx(fakes.RED, abs=10)


@pytest.mark.parametrize(
    ("name", "sound"),
    [("a.mp4", "aac"), ("a.ts", "aac"), ("a.ts", "ac3"), ("a.mov", "pcm_s16le"), ("a.mkv", "mp3")],
)
@pytest.mark.parametrize("start", [0, 0.4])
def test_sound_is_kept_in_step(tmp_path, name, sound, start):
    target = copy(media.write(tmp_path / name, sound=sound), tmp_path / "b.mp4", start=start)
    assert media.beep_time(target) == pytest.approx(0.6 - start, abs=0.03)
    assert float(probe(target)["format"]["duration"]) == pytest.approx(1.2 - start, abs=0.05)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_tags_that_are_not_utf8_harm_nothing(tmp_path, name):
    tags = dict.fromkeys(["title", "handler_name", "Kamera"], "Kamera")
    source = media.write(tmp_path / name, sound="aac", metadata=tags)
    source.write_bytes(source.read_bytes().replace(b"Kamera", b"K\xe4m\xff\xfea"))
    with VideoReader(source) as reader:
        assert "\udce4" in reader.tags["title"]
    target = copy(source, tmp_path / "b.mp4")
    assert len(media.times(target)) == 30
    assert media.beep_time(target) == pytest.approx(0.6, abs=0.03)


def test_skipping_frames_keeps_the_duration(tmp_path):
    found = probe(copy(media.write(tmp_path / "a.mp4"), tmp_path / "b.mp4", every=7))
    assert float(found["format"]["duration"]) == pytest.approx(1.2, abs=0.01)
    assert (found["video"]["nb_frames"], "audio" in found) == ("5", False)


@pytest.mark.parametrize("size", [(161, 97), (3, 1)])
def test_odd_tiny_and_grey_frames_can_be_written(tmp_path, size):
    images = fakes.drive(3, size=size)
    source = media.write(tmp_path / "a.mkv", images, codec="ffv1", pix_fmt="gray")
    frames = list(VideoReader(copy(source, tmp_path / "b.mp4")))
    assert [frame.image.shape for frame in frames] == [(size[1] + 1, size[0] + 1, 3)] * 3


def test_a_change_of_size_does_not_end_the_video(tmp_path):
    parts = [
        media.write(tmp_path / "a.ts", fakes.drive(5, size=(w, 96))).read_bytes()
        for w in (160, 320)
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert len(media.times(copy(tmp_path / "a.ts", tmp_path / "b.mp4"))) == 10


def test_real_files_keep_their_duration_and_sound(shared_data, tmp_path):
    for source in sorted((shared_data / "formats").iterdir()):
        before, after = probe(source), probe(copy(source, tmp_path / "b.mp4", every=3))
        assert ("audio" in after) == ("audio" in before), source.name
        duration = float(before["format"].get("duration", 4.94))
        assert float(after["format"]["duration"]) == pytest.approx(duration, abs=0.04), source.name


def test_chromium_plays_and_seeks_it(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    copy(media.write(tmp_path / "a.mov", sound="pcm_s16le"), tmp_path / "b.mp4")
    (tmp_path / "page.html").write_text('<video src="b.mp4" muted></video>')
    play = """async video => {
        video.currentTime = 0.8;
        await video.play();
        await new Promise(done => video.onended = done);
        return [video.videoWidth, video.duration, video.webkitAudioDecodedByteCount > 0];
    }"""
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        assert page.eval_on_selector("video", play) == [160, pytest.approx(1.2, abs=0.05), True]


def test_marks_hide_neither_sign_on_a_pole():
    image = np.zeros((360, 640, 3), np.uint8)
    signs = [
        Detection((590, 40, 630, 80), 0.98, "stop"),
        Detection((590, 90, 630, 130), 0.8, "prohibitory", "regulatory--maximum-speed-limit-50"),
    ]
    annotate(image, signs)
    assert label(signs[1]) == "maximum speed limit 50 (80%)"
    for sign in signs:
        left, top, right, bottom = sign.box
        assert not image[top + 2 : bottom - 2, left + 2 : right - 2].any()
        assert (image == FAMILY_COLOURS[sign.family]).all(axis=2).sum() > 600


def test_explain_colours_by_word_and_marks_what_was_kept():
    image = np.zeros((360, 640, 3), np.uint8)
    boxes = np.array([[10, 10, 40, 40], [60, 10, 90, 40], [110, 10, 140, 40]], float)
    annotate(image, [], [Evidence(boxes, np.array([3, 4, 3]), np.array([True, True, False]))])
    first, second, rejected = (image[25, 25], image[25, 75], image[25, 125])
    assert first.tolist() == rejected.tolist() != second.tolist()
    assert first.any() and image[25, 26].any() and not image[25, 127].any()
