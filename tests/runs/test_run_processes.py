"""Real processes that are interrupted, killed, short of disk, or badly installed."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import fakes
import media
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

TESTS = Path(__file__).parents[1]
# ExifTool is left off the path, being slow to start and not at issue here.
ENVIRONMENT = os.environ | {"PYTHONPATH": f"{TESTS}{os.pathsep}{TESTS.parent}", "PATH": ""}
FAKE = "import fakes, pytest; fakes.install(pytest.MonkeyPatch(), delay={delay})\n"
MAIN = "from tsdetect.cli import main; main()"


@pytest.fixture
def start(tmp_path):
    """Start Python on some code; whatever still runs is killed when the test ends."""
    with ExitStack() as running:

        def launch(code, *arguments, cwd=tmp_path, **environment):
            command = [sys.executable, "-c", code, *map(str, arguments)]
            process = subprocess.Popen(
                command, cwd=cwd, env=ENVIRONMENT | environment, stderr=subprocess.PIPE, text=True
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        yield launch


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def logged(folder):
    path = folder / "detections.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    return media.write(path, media.noisy_drive(600), sound="aac", options={"preset": "ultrafast"})


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_is_readable_and_unfinished(start, tmp_path, long_clip, name):
    folder = tmp_path / "runs" / "long"
    # A shell starts background jobs deaf to SIGINT, and they pass that on.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    process = start(listen + FAKE.format(delay=0.01) + MAIN, "run", long_clip)
    wait_for(lambda: logged(folder) > 80)
    process.send_signal(getattr(signal, name))
    messages = process.communicate()[1]
    frames, shown = len(media.log(folder)), len(media.times(folder / "annotated.mp4"))
    assert not media.record(folder)["finished"]
    if name == "SIGKILL":
        assert shown >= max(frames - 66, 60)
    else:
        assert process.returncode == 130, messages
        assert messages.endswith("to finish.\nInterrupted.\n")
        assert abs(shown - frames) <= 1
        assert "stop" in (folder / "signs.csv").read_text()


def test_clips_that_run_side_by_side_all_stop(start, tmp_path, long_clip):
    for index in range(3):
        (tmp_path / f"{index}.mp4").write_bytes(
            long_clip.read_bytes() + b"\0\0\0\x09free%d" % index
        )
    process = start(FAKE.format(delay=0.01) + MAIN, "run", "0.mp4", "1.mp4", "2.mp4")
    running = [tmp_path / "runs" / name for name in "01"]
    wait_for(lambda: min(map(logged, running)) > 30)
    process.terminate()
    assert process.communicate()[1].endswith("Interrupted.\n") and process.returncode == 130
    for folder in running:
        assert not media.record(folder)["finished"] and "stop" in (folder / "signs.csv").read_text()
    assert not (tmp_path / "runs" / "2").exists()


def test_a_program_may_end_in_the_middle_of_a_video(start, long_clip):
    code = f"import tsdetect; frames = tsdetect.detect_video({str(long_clip)!r}); next(frames)"
    process = start(FAKE.format(delay=0) + code)
    assert (process.communicate()[1], process.returncode) == ("", 0)


@pytest.mark.parametrize("options", [[], ["--no-video"]])
def test_a_full_disk_leaves_readable_files(start, tmp_path, long_clip, options):
    # A limit on file size fails a write part-way, as a full disk does.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))\n"
    process = start(FAKE.format(delay=0) + limit + MAIN, "run", long_clip, *options)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "File too large" in line and "long" in line
    folder = tmp_path / "runs" / "long"
    assert 60 <= len(media.log(folder)) < 600 and not media.record(folder)["finished"]
    assert options or len(media.times(folder / "annotated.mp4")) >= 60


@pytest.fixture
def card(tmp_path, monkeypatch):
    """The sign list of an unbroken run over five clips."""
    for index in range(5):
        images = [fakes.scene()] * 5 + fakes.drive(20, (fakes.RED, fakes.BLUE)[index % 2])
        images = [image.copy() for image in images]
        for image in images:
            image[50:, 10 * index : 10 * index + 20] = 0
        fakes.write_video(tmp_path / "card" / f"{index}.mp4", images)
    fakes.install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    assert fakes.invoke("run", "card", "--out", "unbroken") == 0
    listed = Path("unbroken/signs.csv").read_text()
    assert len(listed.splitlines()) == 6
    return listed


def test_a_killed_batch_resumes_to_the_same_list(start, card, capsys):
    process = start(FAKE.format(delay=0.03) + MAIN, "run", "card")
    wait_for(lambda: logged(Path("runs/3")) > 3)  # Two run at a time, so two have finished.
    process.kill()
    process.wait()
    assert not Path("runs/signs.csv").exists()
    finished = sum(media.record(Path(f"runs/{index}"))["finished"] for index in range(5))
    assert fakes.invoke("run", "card") == 0
    assert f"Skipped {finished} sources" in capsys.readouterr().err
    assert Path("runs/signs.csv").read_text() == card
    assert [logged(Path(f"runs/{index}")) for index in range(5)] == [25] * 5


def test_a_cluster_that_loses_a_worker_gives_the_same_list(start, card, tmp_path):
    distributed = pytest.importorskip("distributed")
    serve = """
import asyncio, sys, distributed
async def serve():
    settings = dict(host="127.0.0.1", nthreads=1, dashboard_address="127.0.0.1:0")
    async with distributed.Worker(sys.argv[1], silence_logs=50, **settings) as worker:
        await worker.finished()
asyncio.run(serve())
"""
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    ) as cluster:
        address = cluster.scheduler_address
        workers = [start(FAKE.format(delay=0.04) + serve, address, cwd=TESTS) for _ in range(2)]
        cluster.wait_for_workers(2, timeout=120)
        client = start(FAKE.format(delay=0) + MAIN, "run", "card", "--scheduler", address)
        wait_for(lambda: sum(0 < logged(Path(f"runs/{i}")) < 18 for i in range(5)) == 2)
        workers[0].kill()
        messages = client.communicate(timeout=120)[1]
        assert client.returncode == 0, messages
    assert Path("runs/signs.csv").read_text() == card
    assert [logged(Path(f"runs/{index}")) for index in range(5)] == [25] * 5
    assert media.log(Path("runs/0"))[0]["source"] == "card/0.mp4"


def test_a_scheduler_that_does_not_answer_is_one_line(tmp_path, monkeypatch, capsys):
    pytest.importorskip("distributed")
    fakes.install(monkeypatch)
    monkeypatch.setattr("tsdetect.runs.cluster.CONNECT_SECONDS", 0.3)
    clip, out = fakes.write_video(tmp_path / "a.mp4"), tmp_path / "out"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert fakes.invoke("run", clip, "--out", out, "--scheduler", address) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "no Dask scheduler answers" in line and not list(out.iterdir())


def test_a_missing_libgl_names_the_package(start, tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    process = start(MAIN, "run", "a.mp4")
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "libgl1" in line and "opencv-python-headless" in line


def test_kernels_run_with_nowhere_to_cache(start, tmp_path):
    # A file in place of each cache folder is as good as no permission, even for root.
    shutil.copy(TESTS.parent / "tsdetect" / "video" / "hdr.py", tmp_path)
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    code = "import hdr, numpy; hdr.tone_map(numpy.zeros((2, 2, 3), 'uint8'), 18)"
    process = start(code, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="")
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_an_error_that_an_interruption_causes_does_not_hide_it(tmp_path, monkeypatch):
    def scan(*arguments):
        try:
            raise KeyboardInterrupt
        finally:
            raise RuntimeError("release unlocked lock")

    monkeypatch.chdir(tmp_path)
    fakes.install(monkeypatch)
    monkeypatch.setattr(fakes.FakeDetector, "scan", scan)
    assert fakes.invoke("run", fakes.write_video(tmp_path / "a.mp4"), "--threads", 1) == 130
