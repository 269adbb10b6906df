import threading
import time
from itertools import islice, pairwise
from types import SimpleNamespace

import cv2
import pytest
from fakes import drive, scene, write_video
from hypothesis import given
from hypothesis import strategies as st
from streams import chunks, pictures, refuse, serve

from tests.video.test_changing_streams import CHANGES, half, joined
from tsdetect.cli.process import claim_process
from tsdetect.errors import TsdetectError, without_secrets
from tsdetect.parallel import ordered_map
from tsdetect.video import feeds
from tsdetect.video.camera import Camera
from tsdetect.video.feeds import DeviceFeed, Feed, FeedLost, open_feed

SIGN = (90, 20, 114, 44)


class Shutter(Feed):
    """Delivers frames only when the test says so."""

    def __init__(self):
        super().__init__("shutter", "shutter", None, None)
        self.wanted, self.delivered = threading.Semaphore(0), threading.Semaphore(0)

    def frames(self, stopped):
        while not stopped.is_set():
            if self.wanted.acquire(timeout=0.02):
                yield self._arrived(scene(), time.perf_counter())
                self.delivered.release()

    def deliver(self, count):
        for _ in range(count):
            self.wanted.release()
            self.delivered.acquire()


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5))
def test_a_slow_reader_always_gets_the_newest_frame(bursts):
    feed, delivered = Shutter(), 0
    with Camera(feed) as camera:
        frames = iter(camera)
        for burst in bursts:
            feed.deliver(burst)
            delivered += burst
            assert next(frames).index == delivered - 1


def test_duration_ends_a_stalled_camera():
    feed = Shutter()
    with Camera(feed, duration=0.2) as camera:
        feed.deliver(1)
        assert [frame.index for frame in camera] == [0]


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_eager_map_hands_over_a_result_while_the_next_item_is_awaited(threads):
    answered = threading.Semaphore(0)

    def items():
        for item in range(5):
            yield item
            assert answered.acquire(timeout=10)

    results = []
    for result in ordered_map(lambda item: -item, items(), threads, live=True):
        results.append(result)
        answered.release()
    assert results == [0, -1, -2, -3, -4]


def test_eager_map_takes_no_item_that_must_wait_and_passes_errors_on():
    taken = []

    def items():
        for item in range(20):
            taken.append(item)
            yield item
        raise TsdetectError("unplugged")

    with pytest.raises(TsdetectError, match="unplugged"):
        for result in ordered_map(int, items(), 2, live=True):
            time.sleep(0.002)
            assert len(taken) <= result + 2
    assert len(taken) == 20


def test_a_file_is_never_ahead_of_its_clock(tmp_path):
    feed = open_feed(str(write_video(tmp_path / "a.mp4", drive(10))), size=(80, 80), fps=50)
    began = time.perf_counter()
    for index, frame in enumerate(feed.frames(threading.Event())):
        assert began + frame.time <= frame.captured <= time.perf_counter()
        assert frame.time == index / 50
    assert index == 9 and frame.image.shape == (48, 80, 3)


def test_a_file_too_slow_to_decode_slips_and_says_so(tmp_path):
    feed = open_feed(str(write_video(tmp_path / "a.mp4", drive(3))))
    captures = []
    for frame in feed.frames(threading.Event()):
        captures.append(frame.captured)
        time.sleep(0.2)
    assert all(after - before >= 0.2 for before, after in pairwise(captures))
    assert feed.slipped_seconds > 0.3


def test_a_stream_that_stalls_dies_and_comes_back(monkeypatch):
    monkeypatch.setattr(feeds, "STALL_SECONDS", 0.5)
    script = pictures(20, then_stall=True), pictures(20), refuse(503), pictures(10**4, SIGN)
    messages, frames = [], []
    with serve(*script) as address:
        feed = open_feed(f"http://{address}/video")
        with Camera(feed, reconnect=30, notify=messages.append) as camera:
            for frame in camera:
                frames.append(frame)
                if frame.image[30, 100, 0] < 80:
                    break
    assert camera.outages == ["the stream sends nothing", "the connection broke"]
    assert ["back after" in message for message in messages] == [False, True, False, True]
    assert all(a.index < b.index and a.time < b.time for a, b in pairwise(frames))


def test_h264_joined_between_key_frames(tmp_path):
    options = {"g": "10", "tune": "zerolatency"}
    data = write_video(tmp_path / "a.ts", drive(90), options=options).read_bytes()
    pieces = [data[start : start + 376] for start in range(188 * 14, len(data), 376)]
    with serve(chunks(pieces, "video/mp2t", pause=0.005, then_stall=True)) as address:
        frames = open_feed(f"http://{address}/a.ts").frames(threading.Event())
        images = [frame.image for frame in islice(frames, 30)]
        frames.close()
    assert len(images) == 30
    assert all(image[30, 112, 2] > 180 > 80 > image[30, 112, 0] for image in images)


def test_a_file_on_a_server_is_played_once_at_its_own_pace(tmp_path):
    data = write_video(tmp_path / "a.mkv", drive(12)).read_bytes()
    with serve(chunks([data], "video/x-matroska", sized=True)) as address:
        frames = list(open_feed(f"http://{address}/a.mkv").frames(threading.Event()))
    assert [frame.time for frame in frames] == pytest.approx([n / 30 for n in range(12)], abs=0.01)


def test_a_transport_stream_on_a_server_that_cannot_seek_is_a_file_too(tmp_path):
    data = write_video(tmp_path / "a.ts", drive(12)).read_bytes()
    with serve(chunks([data], "video/mp2t", sized=True)) as address:
        frames = list(open_feed(f"http://{address}/a.ts").frames(threading.Event()))
    assert [frame.time for frame in frames] == pytest.approx([n / 30 for n in range(12)], abs=0.01)


@pytest.mark.parametrize("change", ["id", "smaller", "larger-with-new-id"])
def test_a_stream_that_changes_goes_on(tmp_path, change):
    data = joined(tmp_path, change, 2200).read_bytes()
    pieces, images = [data[at : at + 1880] for at in range(0, len(data), 1880)], []
    with serve(chunks(pieces, "video/mp2t", pause=0.005)) as address, pytest.raises(FeedLost):
        for frame in open_feed(f"http://{address}/a.ts").frames(threading.Event()):
            images.append(frame.image)
    assert len(images) > 55  # The decoder holds the last few when the connection breaks.


@pytest.mark.parametrize("change", ["codec", "sound-appears"])
def test_a_stream_that_can_no_longer_be_decoded_is_lost(tmp_path, monkeypatch, change):
    """So that it is opened again, and not waited on for ever."""
    monkeypatch.setattr(feeds, "STALL_SECONDS", 0.5)
    before, after = CHANGES[change]
    path = tmp_path / "a.ts"
    pieces = [half(path, 0, 1000, **before), *[half(path, 30, 2200, **after)] * 500]
    with serve(chunks(pieces, "video/mp2t")) as address, pytest.raises(FeedLost, match="changed"):
        list(open_feed(f"http://{address}/a.ts").frames(threading.Event()))


def test_a_backlog_in_the_socket_is_skipped_up_to_a_key_frame(monkeypatch):
    """Packets come 100 a second, and take twice that long to decode."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(feeds, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def packets():
        for number in range(3000):
            clock.now = max(clock.now, number / 100)
            yield SimpleNamespace(number=number, is_keyframe=number % 50 == 0)

    lags, previous = [], -1
    for packet in feeds.StreamFeed("rtsp://camera", None, None)._current(packets()):
        assert packet.is_keyframe or packet.number == previous + 1
        lags.append(clock.now - packet.number / 100)
        previous, clock.now = packet.number, clock.now + 0.02
    assert max(lags) < 1 and previous > 2800


class Webcam:
    """Stands in for `cv2.VideoCapture`: gives 160x96 at 15 fps whatever is asked."""

    def __init__(self, frames):
        self.left, self.asked, self.released = frames, {}, False

    def isOpened(self):
        return self.left > 0

    def set(self, key, value):
        self.asked[key] = value

    def get(self, key):
        return {cv2.CAP_PROP_FPS: 15.0}[key]

    def grab(self):
        time.sleep(0.005)
        self.left -= 1
        return self.left >= 0

    def retrieve(self):
        return True, scene()

    def release(self):
        self.released = True


def test_a_device_is_asked_for_a_mode_and_reopened_when_plugged_in_again(monkeypatch, tmp_path):
    webcams = [Webcam(3), Webcam(0), Webcam(10**4)]
    openings = iter(webcams)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *arguments: next(openings))
    feed = DeviceFeed(tmp_path / "video0", (1920, 1080), 60)
    with Camera(feed, reconnect=30) as camera:
        assert next(frame for frame in camera if frame.index > 5).image.shape == (96, 160, 3)
    asked = webcams[0].asked
    assert (asked[cv2.CAP_PROP_FRAME_WIDTH], asked[cv2.CAP_PROP_FPS], feed.rate) == (1920, 60, 15)
    assert len(camera.outages) == 1 and webcams[0].released and webcams[1].released


@pytest.mark.parametrize(("exists", "cause"), [(False, "no such camera"), (True, "may be busy")])
def test_a_device_that_does_not_open_is_explained(tmp_path, capfd, exists, cause):
    claim_process()
    device = tmp_path / "video0"
    if exists:
        device.touch()
    with (
        pytest.raises(TsdetectError, match=cause),
        Camera(DeviceFeed(device, None, None)) as camera,
    ):
        list(camera)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "template",
    [
        "rtsp://admin:{}@camera:554/main",
        "http://camera/video.cgi?user=admin&pwd={}",
        "rtsp://camera/user=admin_password={}_channel=1.sdp",
        "admin:{}@camera/main",
        "rtmp://host/live/{}",
        "rtsps://host:7441/{}?enableSrtp",
        "srt://host:9000?passphrase={}",
        "rtsp:/host/{}",
        "host:554/{}?via=http://relay",
    ],
)
@given(st.text("@:/?#=&;%[] a", max_size=6))
def test_no_part_of_a_password_is_shown(template, middle):
    assert "Z" not in without_secrets(template.format(f"Z{middle}Z"))


def test_the_address_is_kept():
    assert without_secrets("rtsp://me:p@ss@camera:554/a/b?c=1") == "rtsp://camera:554"
    assert without_secrets("http://[fe80::1]:81/a") == "http://[fe80::1]:81"


def test_on_macos_a_camera_is_first_opened_on_the_main_thread(monkeypatch):
    threads = []

    def opened(*arguments):
        threads.append(threading.current_thread())
        return Webcam(10**4)

    monkeypatch.setattr(feeds, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(cv2, "VideoCapture", opened)
    with Camera(DeviceFeed(0, None, None)) as camera:
        assert next(iter(camera)).image.size
    assert threads[0] is threading.main_thread()
