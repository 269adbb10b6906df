"""The frame loop, and the Python API on it."""

import subprocess
import sys
import time

import fakes
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tsdetect
from tsdetect.loop.frames import process
from tsdetect.parallel import ordered_map
from tsdetect.results import Scan
from tsdetect.tracking.tracker import Tracker
from tsdetect.video.frame import Frame


class Spy(fakes.FakeDetector):
    def __init__(self, threads=1):
        super().__init__(threads)
        self.turns, self.followed = [], []

    def scan(self, image, turn=None, named=True):
        self.turns.append(turn and turn.number)
        time.sleep(0.002 * ((self.turns[-1] or 0) % 3))
        return super().scan(image, turn)

    def follow(self, image, scan, known, named=True):
        self.followed.append([sign.box for sign in known])


def frames(times):
    return (Frame(fakes.scene(fakes.sign_box(i)), i, at) for i, at in enumerate(times))


@given(st.lists(st.integers(0, 2), max_size=12), st.integers(1, 4))
def test_results_come_in_order(delays, threads):
    def work(index):
        time.sleep(delays[index] / 1000)
        return index

    assert list(ordered_map(work, range(len(delays)), threads)) == list(range(len(delays)))


def test_a_workers_error_is_raised_in_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda number: 1 / number, [1, 2, 0, 3], 2))


def test_threads_change_nothing():
    runs = []
    for spy in (Spy(1), Spy(4)):
        results = process(frames(i / 30 for i in range(30)), spy, Tracker())
        runs.append(([(result.index, result.detections) for result in results], spy.followed))
    assert runs[0] == runs[1]
    assert all(runs[0][1][1:])


def test_only_close_frames_share_a_scan():
    spy = Spy()
    list(process(frames([0, 0.03, 0.06, 0.5, 0.53]), spy, Tracker()))
    assert spy.turns == [None, 1, 2, None, 4]


def test_a_cameras_dropped_frames_do_not_force_whole_scans():
    spy = Spy()
    late = [Frame(fakes.scene(), index, index / 30) for index in (0, 5, 10)]
    list(process(late, spy, Tracker(), live=True))
    assert spy.turns == [0, 1, 2]


def test_stills_are_scanned_whole_and_not_tracked():
    spy = Spy()
    results = list(process(frames([None] * 3), spy, Tracker()))
    assert (spy.turns, spy.followed) == ([None] * 3, [])
    assert [result.detections[0].track for result in results] == [None] * 3


@pytest.mark.parametrize(("live", "most"), [(True, 4), (False, 8)])
def test_reading_ahead_is_bounded(live, most):
    taken = []
    source = (taken.append(frame) or frame for frame in frames(i / 30 for i in range(20)))
    for result in process(source, fakes.FakeDetector(4, delay=0.002), Tracker(), live=live):
        assert len(taken) - result.index <= most


def test_work_and_waiting_add_up_to_the_age():
    late = Frame(fakes.scene(), 0, 0.0, captured=time.perf_counter() - 5)
    (result,) = process([late], fakes.FakeDetector(), Tracker())
    assert result.waiting_ms >= 5000
    total = sum(result.latency_ms.values()) + result.waiting_ms
    assert total == pytest.approx(1e3 * (result.done - result.captured))


def test_detect_video(tmp_path, monkeypatch):
    fakes.install(monkeypatch)
    path = fakes.write_video(tmp_path / "drive.mp4")
    results = list(tsdetect.detect_video(path, threads=2, start=0.5))
    assert [result.index for result in results] == list(range(15, 30))
    assert results[0].time == pytest.approx(0.5)
    assert {(sign.family, sign.track) for one in results for sign in one.detections} == {
        ("stop", 1)
    }
    assert sum(len(result.confirmed) for result in results) == 1
    with pytest.raises(tsdetect.TsdetectError, match=r"missing\.mp4"):
        tsdetect.detect_video(tmp_path / "missing.mp4")


def test_help_imports_nothing_heavy():
    code = (
        "import sys, tsdetect.cli\n"
        "tsdetect.cli.app(['run', '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'cv2', 'av'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_sign_that_following_loses_is_searched_for_between_scans():
    class Resting(fakes.FakeDetector):
        def scan(self, image, turn=None, named=True):
            return Scan(rested=True) if turn and turn.number % 4 else super().scan(image)

        def search(self, image, scan, known):
            scan.detections += super().scan(image).detections * bool(known)

    results = process(frames(i / 30 for i in range(12)), Resting(), Tracker())
    assert [result.index for result in results if result.detections] == [0, 4, 5, 7, 8, 9, 11]
