"""What every command shares, and the ways of Windows, acted out on any system."""

import errno
import io
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
import typer.core
from fakes import install, invoke, scene, write_video

import tsdetect.cli

ROOT = Path(__file__).parents[2]
LOG = ROOT / "tests" / "fixtures" / "format1" / "profile" / "detections.jsonl"


def command(*arguments, **environment):
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, cwd=ROOT, env=os.environ | environment, capture_output=True)


def test_help_loads_no_heavy_library():
    ended = command("-X", "importtime", "-m", "tsdetect", "--help")
    loaded = {line.rpartition(b"|")[2].strip() for line in ended.stderr.splitlines()}
    assert ended.returncode == 0 and b"typer" in loaded
    assert not loaded & {b"numpy", b"numba", b"cv2", b"av", b"scipy", b"sklearn"}


def test_redirected_output_is_utf8_whatever_the_code_page():
    ended = command("-m", "tsdetect", "profile", LOG, PYTHONIOENCODING="cp1252")
    assert ended.returncode == 0 and "█" in ended.stdout.decode()


def test_wildcards_are_expanded_where_the_shell_leaves_them(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png"):
        cv2.imwrite(name, scene())
    install(monkeypatch)
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["tsdetect", "run", "*.png"])
    with pytest.raises(SystemExit) as ending:
        tsdetect.cli.main()
    assert ending.value.code == 0, capsys.readouterr().err
    log = "".join(path.read_text() for path in Path("runs").rglob("detections.jsonl"))
    assert "a.png" in log and "b.png" in log


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise OSError(errno.EINVAL, "Invalid argument")

    def flush(self):
        pass


def test_live_ends_quietly_when_a_closed_pipe_is_einval(monkeypatch, tmp_path, capsys):
    install(monkeypatch)
    monkeypatch.setattr(sys, "stdout", ClosedPipe())
    clip = write_video(tmp_path / "a.mp4")
    assert invoke("live", clip, "--headless", "--quiet", "--jsonl", "-") == 0
    assert capsys.readouterr().err == ""


def test_other_commands_end_quietly_when_a_closed_pipe_is_einval(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(tsdetect.cli, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    with (tmp_path / "pipe").open("w") as pipe:
        monkeypatch.setattr(ClosedPipe, "fileno", lambda self: pipe.fileno())
        monkeypatch.setattr(sys, "stdout", ClosedPipe())
        assert invoke("profile", LOG, "--json", "-") == 1
    assert capsys.readouterr().err == ""


def test_live_never_waits_where_ctrl_c_cannot_reach(monkeypatch, tmp_path):
    install(monkeypatch)
    monkeypatch.delenv("DISPLAY", raising=False)
    limits = []

    class Watched(threading.Event):
        def wait(self, timeout=None):
            limits.append(timeout)
            return super().wait(timeout)

    watched = SimpleNamespace(**vars(threading) | {"Event": Watched})
    monkeypatch.setattr("tsdetect.live.session.threading", watched)
    assert invoke("live", write_video(tmp_path / "a.mp4"), "--duration", 0.2) == 0
    assert limits and None not in limits


@pytest.mark.parametrize(
    "words",
    [["live", "0"], ["live", "--size"], ["profile", "0"], ["run"], ["classify"], []],
    ids=str,
)
def test_a_url_in_the_wrong_place_keeps_its_key(words, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    assert invoke(*words, "rtsp://me:hunter2@127.0.0.1/live/hunter2") in (1, 2)
    message = capsys.readouterr().err
    assert "error" in message and "hunter2" not in message
