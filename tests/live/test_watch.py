"""Events from Python and from the command line."""

import json
import re
import sys
import threading
from importlib import import_module
from io import StringIO
from pathlib import Path

import cv2
import fakes
import numpy as np
import pytest
from fakes import invoke
from rich.console import Console
from streams import pictures, refuse, serve

import tsdetect
from tsdetect.live.sinks import Lines
from tsdetect.live.window import PANEL_HEIGHT, RING
from tsdetect.video.reader import VideoReader

ROOT = Path(__file__).parents[2]
STORY = [
    *(("seen", None), ("named", None), ("seen", None), ("named", None)),
    *(("passed", 50), ("passed", 30)),
]


def story(events):
    return [(event.kind, event.speed_limit and event.speed_limit.value) for event in events]


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("tsdetect")]


def test_on_the_sample_each_limit_starts_when_its_sign_is_passed():
    frames = tsdetect.detect_video(ROOT / "samples" / "drive.mp4", end=5.4)
    starts = {}
    for event in (event for frame in frames for event in frame.events):
        starts.setdefault(event.speed_limit and event.speed_limit.value, event.time)
    assert starts == pytest.approx({None: 0.2, 50: 1.4, 30: 4.8}, abs=0.25)


@pytest.mark.usefixtures("reads_limits")
class TestWithKnownSigns:
    def test_the_display_of_the_docs(self, limits_clip, monkeypatch, capsys):
        manual = (ROOT / "docs" / "python.md").read_text("utf-8")
        code = re.search(r"## A speed-limit display.*?```python\n(.*?)```", manual, re.S)[1]
        assert len(code.splitlines()) <= 10
        monkeypatch.setattr(sys, "argv", ["display.py", str(limits_clip)])
        exec(code, {})
        assert re.findall(r"limit (\w+)", capsys.readouterr().out) == ["50", "30"]

    def test_pushed_frames_give_the_events_of_the_file(self, limits_clip):
        expected = [event for frame in tsdetect.detect_video(limits_clip) for event in frame.events]
        watcher, events, reused = tsdetect.Watcher(), [], np.empty((180, 320, 3), np.uint8)
        for frame in VideoReader(limits_clip):
            reused[:] = frame.image
            events += watcher.push(reused, frame.time).events
        assert events == expected and story(events) == STORY
        assert watcher.speed_limit == tsdetect.SpeedLimit(30, None)

    def test_a_bad_push_is_refused_and_the_watcher_goes_on(self):
        watcher = tsdetect.Watcher()
        assert watcher.push(fakes.scene()).time == 0
        watcher.push(fakes.scene()[..., 0], 5)
        empty = np.empty((0, 0, 3), np.uint8)
        for image, time in ((None, 6), (empty, 6), (fakes.scene(), 4), (fakes.scene(), np.nan)):
            with pytest.raises(tsdetect.TsdetectError):
                watcher.push(image, time)
        assert watcher.push(fakes.scene(fakes.sign_box(0)), 6).detections

    @pytest.mark.parametrize("threads", [1, 2])
    def test_a_consumer_that_sleeps_through_the_drive_loses_nothing(self, limits_clip, threads):
        events = tsdetect.watch(limits_clip, threads=threads)
        first = next(events)
        next(one for one in our_threads() if one.name == "tsdetect-live").join()
        assert story([first, *events]) == STORY

    def test_leaving_the_loop_frees_the_camera(self):
        hung_up = threading.Event()

        def camera(request, closing):
            try:
                pictures(10**5, fakes.sign_box(0))(request, closing)
            except ConnectionError:
                hung_up.set()

        before = set(our_threads())
        with serve(camera) as address:
            for _ in tsdetect.watch(f"http://{address}"):
                break
            assert hung_up.wait(30)
        for thread in set(our_threads()) - before:
            thread.join(30)
        assert set(our_threads()) <= before

    def test_a_lost_stream_raises_after_its_last_event(self, caplog):
        kinds = []
        with serve(pictures(40, fakes.sign_box(0)), refuse(503)) as address:
            events = tsdetect.watch(f"http://me:hunter2@{address}", reconnect=0.1)
            with pytest.raises(tsdetect.TsdetectError, match="gave up"):
                kinds.extend(event.kind for event in events)
        assert kinds == ["seen", "named"]
        assert "trying again" in caplog.text and "hunter2" not in caplog.text

    def test_mistakes_are_raised_by_the_call(self, limits_clip):
        with pytest.raises(tsdetect.TsdetectError, match="not a video file"):
            tsdetect.watch("missing.mp4")
        with pytest.raises(tsdetect.TsdetectError, match="above 0"):
            tsdetect.watch(limits_clip, fps=0)
        with pytest.raises(TypeError, match="Watcher"):
            tsdetect.watch([fakes.scene()])

    def test_events_as_lines_and_the_limit_in_the_dashboard(self, limits_clip, monkeypatch, capsys):
        screen = Console(file=StringIO(), force_terminal=True, _environ={"TERM": "xterm"})
        monkeypatch.setattr(import_module("tsdetect.cli.live"), "console", lambda: screen)
        assert invoke("live", limits_clip, "--headless", "--events", "-") == 0
        out, err = capsys.readouterr()
        lines = [json.loads(line) for line in out.splitlines()]
        assert [(one["kind"], (one["speed_limit"] or {}).get("value")) for one in lines] == STORY
        assert "speed limit 30" in err and "speed limit 50" in screen.file.getvalue()

    def test_the_window_shows_the_limit(self, limits_clip, monkeypatch):
        rings = []
        monkeypatch.setattr(import_module("tsdetect.cli.live"), "why_no_window", lambda: None)
        for name in (
            "namedWindow",
            "resizeWindow",
            "destroyAllWindows",
            "getWindowProperty",
            "waitKey",
        ):
            monkeypatch.setattr(cv2, name, lambda *arguments: 1)
        monkeypatch.setattr(
            cv2,
            "imshow",
            lambda _, image: rings.append((image[-PANEL_HEIGHT:] == RING).all(2).any()),
        )
        assert invoke("live", limits_clip, "--duration", 1.4) == 0
        assert (rings[0], rings[-1]) == (False, True)


def test_a_blocked_reader_holds_up_nothing_and_gets_every_event(limits_clip, monkeypatch):
    awake = threading.Event()

    class Pipe(StringIO):
        def write(self, text):
            assert awake.wait(30)
            return super().write(text)

    monkeypatch.setattr(Lines, "MOST_WAITING", 5)
    pipes = Pipe(), Pipe()
    events, frames = (Lines(pipe, camera=None) for pipe in pipes)
    for result in tsdetect.detect_video(limits_clip, fakes.FakeDetector()):
        events.events(result)
        frames.frame(result)
    awake.set()
    events.close()
    frames.close()
    assert [len(pipe.getvalue().splitlines()) for pipe in pipes] == [6, 5]
    assert frames.left_out == 55
