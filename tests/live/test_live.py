import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from io import StringIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import RED, drive, install, invoke, write_video
from rich.console import Console
from streams import pictures, refuse, serve

from tsdetect.live.window import PANEL_HEIGHT
from tsdetect.reports.drawing import FAMILY_COLOURS
from tsdetect.runs.folders import read_record
from tsdetect.video.reader import VideoReader

SIGN = (90, 20, 114, 44)
# Imports neither OpenCV nor PyAV itself, so that the command decides their order.
WITH_FAKE = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs start deaf to it.
import sys, types
from tsdetect.cli import main
def load(*model, **options):
    import fakes
    return fakes.FakeDetector()
sys.modules["tsdetect.detector"] = types.SimpleNamespace(Detector=types.SimpleNamespace(load=load))
main()
"""


@pytest.fixture(autouse=True)
def workplace(monkeypatch, tmp_path):
    install(monkeypatch)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "drive.mp4")


@pytest.fixture
def start():
    """Start `tsdetect live` as its own process, on an endless stream that shows one sign."""
    processes = []
    with serve(pictures(10**5, SIGN)) as address:

        def started(*arguments, **environment):
            command = [sys.executable, "-c", WITH_FAKE, "live", f"http://{address}", *arguments]
            tests = Path(__file__).parents[1]
            environment["PYTHONPATH"] = os.pathsep.join(map(str, (tests, tests.parent)))
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            processes.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
            return processes[-1]

        yield started
        for process in processes:
            with process:
                process.kill()


def eventually(condition):
    for _ in range(600):
        if outcome := condition():
            return outcome
        time.sleep(0.05)
    raise AssertionError("it never happened")


def rows(folder):
    with (folder / "signs.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_sign_is_announced_once_and_nothing_is_recorded(clip, capsys):
    assert invoke("live", clip) == 0
    out, err = capsys.readouterr()
    assert sum("stop" in line for line in err.splitlines() if "#" in line) == 1
    assert "160x96 at 30 fps" in err and "there is no display" in err
    assert out == "" and not list(Path().iterdir())


def test_lines_alone_go_to_standard_output(clip, capsys):
    assert invoke("live", clip, "--jsonl", "-", "--duration", 0.5, "--quiet") == 0
    out, err = capsys.readouterr()
    lines = [json.loads(line) for line in out.splitlines()]
    assert err == "" and 0 < len(lines) <= 16
    assert all(line["detections"][0]["family"] == "stop" for line in lines)
    assert all(line["age_ms"] > line["latency_ms"]["features"] for line in lines)


def test_a_recording_is_like_a_run_and_is_never_replaced(clip):
    assert invoke("live", clip, "--out", "runs") == 0
    folder = Path("runs/drive")
    log = (folder / "detections.jsonl").read_text()
    assert len(list(VideoReader(folder / "annotated.mp4"))) == len(log.splitlines())
    assert [row["family"] for row in rows(folder)] == ["stop"]
    assert read_record(folder).finished and (folder / "report.html").exists()
    assert invoke("live", clip, "--out", "runs", "--duration", 0.1) == 0
    assert invoke("run", clip, "--out", "runs") == 0
    assert (folder / "detections.jsonl").read_text() == log


def test_a_slow_detector_drops_frames_and_counts_them(clip, monkeypatch, capsys):
    install(monkeypatch, delay=0.15)
    assert invoke("live", clip, "--jsonl", "-", "--threads", 1) == 0
    out, err = capsys.readouterr()
    frames = [json.loads(line)["frame"] for line in out.splitlines()]
    assert frames[-1] == 29 and len(frames) < 30
    assert f"{30 - len(frames)} dropped" in err


def test_a_lost_stream_ends_with_results_saved_and_no_key_anywhere(capfd):
    with serve(pictures(40, SIGN)) as address:
        url = f"http://admin:hunter2@{address}/live/hunter2?pwd=hunter2"
        assert invoke("live", url, "--out", "runs", "--reconnect", 1, "--jsonl", "-") == 1
    out, err = capfd.readouterr()
    assert "gave up after 1 s" in err and "hunter2" not in out + err
    (folder,) = Path("runs").iterdir()
    assert len(rows(folder)) == 1 and not read_record(folder).finished
    assert list(VideoReader(folder / "annotated.mp4"))
    for path in folder.rglob("*"):
        assert "hunter2" not in str(path)
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def test_a_refused_password_is_one_line_and_leaves_no_folder(capfd):
    with serve(refuse(401)) as address:
        assert invoke("live", f"http://admin:hunter2@{address}/", "--out", "runs") == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "user name and password" in line and "hunter2" not in line
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.mp4"], 1, "not a video file, a camera number"),
        (["mine.txt"], 1, "video"),
        (["mine.txt", "--size", "big"], 2, "1280x720"),
        (["mine.txt", "--duration", "0"], 2, "above 0"),
        (["mine.txt", "--fps", "nan"], 2, "above 0"),
        (["mine.txt", "--jsonl", "mine.txt"], 2, "exists already"),
        (["mine.txt", "--events", "mine.txt"], 2, "give --events a new file"),
        (["mine.txt", "--events", "-", "--jsonl", "-"], 2, "two different files"),
    ],
)
def test_mistakes_get_one_line(arguments, status, cause, capsys):
    Path("mine.txt").write_text("my notes")
    assert invoke("live", *arguments) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and Path("mine.txt").read_text() == "my notes"


def test_the_dashboard_shows_the_stages_and_the_signs_in_view(clip, monkeypatch):
    screen = Console(file=StringIO(), force_terminal=True, _environ={"TERM": "xterm"})
    monkeypatch.setattr(sys.modules["tsdetect.cli.live"], "console", lambda: screen)
    assert invoke("live", clip, "--headless") == 0
    shown = screen.file.getvalue()
    assert all(text in shown for text in ("fps", "dropped", "decode", "features", "in view: stop"))


def test_the_headless_wheel_goes_on_without_a_window(clip, monkeypatch, capsys):
    monkeypatch.setattr(cv2, "currentUIFramework", lambda: "")
    assert invoke("live", clip, "--duration", 0.2) == 0
    assert "opencv-python-headless" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names its display")
def test_a_display_that_is_gone_does_not_abort(clip, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("DISPLAY", str(tmp_path / "gone:0"))
    assert invoke("live", clip, "--duration", 0.2) == 0
    assert "Going on without a window" in capsys.readouterr().err


def test_missing_libgl_names_the_package():
    Path("cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    command = [sys.executable, "-m", "tsdetect", "live", "a.mp4"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    ended = subprocess.run(command, capture_output=True, text=True, env=environment)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and "libgl1" in line and "opencv-python-headless" in line


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_recording_is_whole_but_not_finished(start, stop):
    process = start("--out", "runs", "--jsonl", "-")
    for _ in range(20):
        assert process.stdout.readline()
    process.send_signal(stop)
    process.communicate(timeout=60)
    assert process.returncode == 130
    (folder,) = Path("runs").iterdir()
    record = read_record(folder)
    assert len(list(VideoReader(folder / "annotated.mp4"))) == record.frames >= 20
    assert len(rows(folder)) == 1 and not record.finished


def test_a_reader_that_leaves_ends_it_quietly(start):
    process = start("--jsonl", "-", "--quiet")
    assert json.loads(process.stdout.readline())["detections"]
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool") and cv2.currentUIFramework()):
        pytest.skip("needs Xvfb, xdotool and an OpenCV that can open windows")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "800x300x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_the_window_shows_the_sign_and_obeys_its_keys(start, display):
    from PIL import ImageGrab

    def screenshot():
        return np.array(ImageGrab.grab(xdisplay=display).convert("RGB"))[..., ::-1].astype(int)

    def showing(colour):
        return (np.abs(screenshot() - colour).max(axis=2) < 12).sum()

    def press(key):
        command = ["xdotool", "mousemove", "200", "120", "key", key]
        subprocess.run(command, env=os.environ | {"DISPLAY": display}, check=True)

    process = start(DISPLAY=display)
    eventually(lambda: showing(RED) > 200 and showing(FAMILY_COLOURS["stop"]) > 200)
    assert showing((246, 130, 59)) > 0  # The bar of `features`.
    press("e")
    eventually(lambda: showing(RED) == 0)  # The explain view dims the picture.
    press("space")
    press("e")
    eventually(lambda: showing(RED) > 200)
    press("s")
    (snapshot,) = eventually(lambda: list(Path().glob("snapshot-*.png")))
    press("q")
    assert process.wait(60) == 0
    assert cv2.imread(str(snapshot)).shape == (96, 160, 3)


def test_pausing_holds_the_picture_while_detection_goes_on(tmp_path, monkeypatch):
    """The sign moves in this clip. OpenCV's window is replaced, so that keys land exactly."""
    clip, shown = write_video(tmp_path / "a.mp4", drive(24)), []
    monkeypatch.setattr(sys.modules["tsdetect.cli.live"], "why_no_window", lambda: None)
    for name in ("namedWindow", "resizeWindow", "destroyAllWindows", "getWindowProperty"):
        monkeypatch.setattr(cv2, name, lambda *arguments: 1)
    monkeypatch.setattr(cv2, "imshow", lambda title, image: shown.append(image[:-PANEL_HEIGHT]))
    monkeypatch.setattr(cv2, "waitKey", lambda delay: ord(" ") if len(shown) == 1 else -1)
    assert invoke("live", clip, "--jsonl", "log.jsonl") == 0
    assert len(shown) > 2 and all(np.array_equal(image, shown[0]) for image in shown)
    assert json.loads(Path("log.jsonl").read_text().splitlines()[-1])["frame"] == 23
