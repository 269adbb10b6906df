"""Live positions, from a pseudo-terminal and from a gpsfake of our own on the loopback address."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import pynmea2
import pytest
from fakes import invoke
from hypothesis import given
from hypothesis import strategies as st

from samples.world import START
from tsdetect.errors import UsageError
from tsdetect.geo.route import Position
from tsdetect.live import receiver as receiver_module
from tsdetect.live.links import find_link
from tsdetect.live.receiver import Receiver, clock_offsets
from tsdetect.live.sinks import Messages
from tsdetect.survey.stored import load_survey

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")


def sentence(seconds, latitude, longitude, status="A"):
    moment = datetime.fromtimestamp(START.timestamp() + seconds, UTC)
    north = f"{int(latitude):02}{latitude % 1 * 60:08.5f}", "N"
    east = f"{int(abs(longitude)):03}{abs(longitude) % 1 * 60:08.5f}", "EW"[longitude < 0]
    fields = (
        f"{moment:%H%M%S.%f}"[:9],
        status,
        *north,
        *east,
        "19",
        "62",
        f"{moment:%d%m%y}",
        "",
        "",
    )
    return f"{pynmea2.RMC('GP', 'RMC', fields)}\r\n".encode()


def eventually(condition):
    for _ in range(600):
        if outcome := condition():
            return outcome
        time.sleep(0.05)
    raise AssertionError("it never happened")


@contextmanager
def terminal(name):
    """The far end of a serial port called `name`."""
    far, near = os.openpty()
    name.symlink_to(os.ttyname(near))
    with os.fdopen(far, "wb", 0) as port, os.fdopen(near, "rb"):
        yield port
    name.unlink()


@pytest.mark.usefixtures("reads_limits")
def test_a_live_drive_gives_the_survey_of_its_file(
    road, limits_clip, tmp_path, monkeypatch, capsys
):
    done, origins = threading.Event(), []

    def send(port):
        eventually(lambda: origins)
        for step in range(-1, 300):
            # Fixes are late by turns, and the machine's clock is nowhere near the satellites'.
            if done.wait(origins[0] + step / 5 + 0.1 * (step % 2) - time.perf_counter()):
                return
            port.write(sentence(max(step / 5, 0), *road.position(max(step / 5, 0))))

    tell = Messages.__call__
    monkeypatch.setattr(
        Messages,
        "__call__",
        lambda self, one: origins.append(one.captured - one.time) or tell(self, one),
    )
    with terminal(tmp_path / "tty") as port:
        sender = threading.Thread(target=send, args=(port,))
        sender.start()
        options = "--headless", "--gps", tmp_path / "tty", "--out", tmp_path / "live"
        status = invoke("live", limits_clip, *options)
        done.set()
        sender.join()
    assert status == 0 and "speed limit 30 km/h" in capsys.readouterr().err
    video = shutil.copy(limits_clip, tmp_path)
    (tmp_path / "limits.gpx").write_text(road.gpx())
    assert invoke("run", video, "--no-video", "--out", tmp_path / "file") == 0
    live, file = (load_survey(tmp_path / kind / "limits") for kind in ("live", "file"))
    assert len(file.signs) == 2 and live.route
    for ours, theirs in zip(live.signs, file.signs, strict=True):
        assert (ours.name, ours.side, ours.unit) == (theirs.name, theirs.side, theirs.unit)
        assert ours.seen == pytest.approx(theirs.seen, abs=0.2)
        here, there = (Position(one.latitude, one.longitude, None) for one in (ours, theirs))
        assert here.metres_to(there) < 2


def test_noise_is_passed_over_and_an_unplugged_port_is_opened_again(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver_module, "SILENCE_SECONDS", 0.3)
    monkeypatch.setattr(receiver_module, "RETRY_SECONDS", 0.05)
    name, told = tmp_path / "tty", []
    first = terminal(name)
    port = first.__enter__()
    with Receiver(find_link(f"{name}@4800"), notify=told.append) as receiver:
        assert "no RMC sentence at 4800 baud" in eventually(lambda: told)[0]
        port.write(b"\xff\x00junk\n" + sentence(0, 1, 1, "V") + sentence(1, 2, 2)[:30] + b"\n")
        port.write(sentence(2, 2, 2).replace(b"N", b"S"))  # The checksum no longer fits.
        eventually(lambda: "satellites" in receiver._link.why_silent)
        assert receiver.fix is None
        port.write(sentence(3, 53.5, 10))
        eventually(lambda: receiver.unit == "km/h")
        first.__exit__(None, None, None)
        eventually(lambda: "the connection broke" in told[-1])
        with terminal(name) as port:
            eventually(lambda: port.write(sentence(4, 53, -1.5)) and receiver.unit == "mph")


@pytest.mark.skipif(not shutil.which("gpsfake"), reason="needs gpsfake, of gpsd-clients")
def test_fixes_come_from_gpsd(tmp_path):
    log = tmp_path / "drive.nmea"
    log.write_bytes(b"".join(sentence(n / 10, 53 + n * 1e-5, -1.5) for n in range(600)))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["gpsfake", "--quiet", "--cycle", "0.1", "--port", str(port), log]
    with subprocess.Popen(
        command, env={"PATH": os.environ["PATH"], "TMPDIR": "."}, cwd=tmp_path
    ) as fake:
        try:
            eventually(is_listening)
            with Receiver(find_link(f"gpsd://127.0.0.1:{port}"), keep=True) as receiver:
                first = eventually(lambda: receiver.fix)
                eventually(lambda: receiver.fix.utc > first.utc + 0.5)
                now = time.perf_counter()
                placed = receiver.placement(now)
        finally:
            fake.terminate()
    subprocess.run(["ipcrm", "-M", f"0x4770{port:04X}"], capture_output=True)  # gpsfake leaves it.
    here = placed.route.at(placed.time_of(-0.2))
    assert receiver.unit == "mph" and here.longitude == pytest.approx(-1.5)
    assert first.latitude < here.latitude < 53.006 and here.heading == pytest.approx(0, abs=1)


@pytest.mark.usefixtures("reads_limits")
def test_a_receiver_that_is_not_there_is_one_line(limits_clip, tmp_path, capsys):
    (tmp_path / "log.nmea").write_text("a log, not a port")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address, cause in (
            (f"gpsd://127.0.0.1:{deaf.getsockname()[1]}", "refused. Start gpsd"),
            (tmp_path / "ttyUSB9", "No such file"),
            (tmp_path / "log.nmea", "Check the port's name"),
        ):
            assert invoke("live", limits_clip, "--gps", address, "--out", tmp_path / "runs") == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert cause in line and not (tmp_path / "runs").exists()


def test_addresses_as_people_type_them():
    labels = {
        "gpsd": "gpsd at localhost:2947",
        "gpsd://[::1]": "gpsd at [::1]:2947",
        " gpsd://:3000/": "gpsd at localhost:3000",
        "127.0.0.1:3000": "gpsd at 127.0.0.1:3000",
        "COM3@4800": "COM3",
    }
    assert {text: find_link(text).label for text in labels} == labels
    for text in ("gpsd://localhost:99999", "http://localhost", "COM3@fast", "gpsd://a..b"):
        with pytest.raises(UsageError, match="gpsd://HOST:PORT"):
            find_link(text)


@given(st.floats(-1e-4, 1e-4), st.lists(st.floats(0, 0.9), min_size=4, max_size=4))
def test_the_clock_follows_drift_and_ignores_late_fixes(drift, delays):
    utc = np.arange(3601.0)
    true_arrivals = 500 + utc * (1 + drift)
    arrived = true_arrivals + np.resize([0, *delays], len(utc))
    assert utc - clock_offsets(arrived, utc) == pytest.approx(true_arrivals, abs=0.002)
