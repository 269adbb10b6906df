import json
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import FakeDetector, drive, install, invoke, scene, write_video
from hypothesis import given
from hypothesis import strategies as st
from streams import pictures, serve

from tsdetect.detector import Detector
from tsdetect.profiling.latency import compare
from tsdetect.profiling.latency_page import axis_ticks, latency_page
from tsdetect.profiling.trace import TIMELINE_COLUMNS, Trace, build_report
from tsdetect.results import FUNNEL, STAGES
from tsdetect.video.feeds import Feed

QUICK = ("--duration", 0.2)
ROOT = Path(__file__).parents[2]
REAL_LOAD = Detector.load


@pytest.fixture(autouse=True)
def workplace(monkeypatch, tmp_path):
    install(monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "drive.mp4", drive(12))


def profiled(*arguments):
    assert invoke("profile", *arguments, *QUICK, "--json", "out.json") == 0
    return json.loads(Path("out.json").read_text())


def traced(rows):
    trace = Trace()
    for index, work in enumerate(rows):
        trace.add(index, index / 30, work, {"patches": 10 * index})
    return trace


def test_figures_of_a_known_trace():
    trace = traced({"encode": 1.0, "decode": float(ms)} for ms in range(101))
    report = build_report("a", trace, None, budget_ms=90, fps=None)
    decode = report.stages["decode"]
    assert (decode.mean, decode.p50, decode.p95, decode.p99, decode.max) == (50, 50, 95, 99, 100)
    assert list(report.stages) == ["decode", "encode", "total"]
    assert decode.share == pytest.approx(50 / 51, abs=1e-4)
    assert (report.budget.missed, report.budget.met, report.funnel) == (11, False, {"patches": 500})
    assert [moment.frame for moment in report.slowest] == [100, 99, 98, 97, 96]
    assert report.cause(report.slowest[0]) == ("decode", 50)


@given(
    st.lists(st.dictionaries(st.sampled_from(STAGES), st.floats(0, 1e4), min_size=1), min_size=1)
)
def test_stages_add_up_and_any_trace_makes_a_page(rows):
    report = build_report("a", traced(rows), None, 33, None)
    page, total = latency_page(report), report.stages.pop("total")
    assert sum(stage.mean for stage in report.stages.values()) == pytest.approx(
        total.mean, abs=1e-3
    )
    assert total.max == pytest.approx(max(sum(row.values()) for row in rows), abs=1e-3)
    assert page.count('class="column"') == len(rows)


@given(st.floats(0, 1e6))
def test_an_axis_covers_its_data_in_a_few_steps(highest):
    ticks = axis_ticks(highest)
    assert 2 <= len(ticks) <= 8 and ticks[-1] >= highest * (1 - 1e-9)


def test_a_long_timeline_is_thinned_without_losing_its_spike():
    trace = traced({"decode": 80.0 if index == 4321 else 2.0} for index in range(10_000))
    timeline = build_report("a", trace, None, 33, None).timeline
    assert len(timeline) == TIMELINE_COLUMNS
    assert [moment.frame for moment in timeline if moment.ms == 80] == [4321]


def test_waiting_and_drops_are_apart_from_work():
    trace = Trace()
    for index in (0, 1, 4, 5):
        trace.add(index, index / 25, {"decode": 10.0}, {})
        trace.add_age(40.0, 30.0)
    report = build_report("a", trace, trace, 33, None)
    assert (report.stages["total"].max, report.paced.waiting.max) == (10, 30)
    assert (report.paced.dropped, report.paced.camera_fps, report.budget.missed) == (2, 25, 4)


def paced_report(indices, lost=0.0, asked=None):
    """At 120 fps, each result 5 ms old. By the last frame, reading is `lost` seconds behind."""
    trace = Trace()
    trace.asked_fps = asked
    for index in indices:
        trace.add(index, index / 120, {"decode": 4.0, "features": 1.0, "encode": 9.0}, {})
        trace.add_age(
            5.0, 0.0, None if lost is None else 70 + index / 120 + lost * index / indices[-1]
        )
    return build_report("a", trace, trace, 500, None)


@pytest.mark.parametrize(
    ("report", "met", "held", "words"),
    [
        (paced_report(range(120)), True, 120, "Meets the 500 ms budget at 120 fps: 0 of 120"),
        (paced_report(range(0, 121, 2)), False, 60.5, "60 of 121 frames dropped"),
        (paced_report(range(49), lost=2.6), False, 16.3, "312 of them because reading fell"),
        (paced_report(range(120), asked=240), False, 120, "the source gave only 120.0 fps"),
        (paced_report(range(120), lost=None), True, 120, "cannot show whether reading fell"),
    ],
)
def test_prompt_results_meet_a_budget_only_if_the_rate_is_held(report, met, held, words):
    assert (report.budget.met, round(report.paced.held_fps, 1)) == (met, held)
    assert words in report.verdict and report.verdict in latency_page(report)
    assert report.slowest_stage == ("decode", 4, 0.8)


def test_a_file_that_cannot_be_read_at_the_rate_misses_any_budget(clip, monkeypatch, capsys):
    monkeypatch.setattr(Feed, "fitted", lambda self, frame: time.sleep(0.04) or frame)
    assert invoke("profile", clip, "--fps", 120, "--budget-ms", 1e6) == 1
    assert invoke("live", clip, "--headless", "--fps", 120, "--jsonl", "log.jsonl") == 0
    assert invoke("profile", "log.jsonl", "--budget-ms", 1e6) == 1
    assert capsys.readouterr().err.count("because reading fell behind") == 2


def test_a_stream_that_falls_silent_misses_any_budget():
    with serve(pictures(30, then_stall=True)) as address:
        assert invoke("profile", f"http://{address}", "--duration", 2.5, "--budget-ms", 1e6) == 1


def test_a_page_of_work_alone_claims_no_rate_and_no_drops():
    page = latency_page(build_report("a", traced([{"decode": 1.0}] * 3), None, 33, None))
    assert "waiting and drops are unknown" in page
    assert not any(claim in page for claim in ("Meets", "dropped", "✓", "Capture to result"))


def test_a_comparison_tells_change_from_noise():
    old = build_report("a", traced([{"decode": 10.0, "boxes": 2.0, "draw": 4.0}]), None, 33, 50)
    new = build_report("b", traced([{"decode": 10.2, "boxes": 4.0, "draw": 3.0}]), None, 33, 60)
    comparison = compare("old.json", old, new)
    verdicts = {change.figure: (change.verdict, change.percent) for change in comparison.changes}
    assert verdicts["decode p50"] == ("same", "+2.0%")
    assert verdicts["boxes p50"] == ("worse", "+100.0%")
    assert verdicts["draw p50"][0] == verdicts["frames a second"][0] == "better"
    assert comparison.differences == ["source was a"]


def test_a_video_gives_the_promised_json_and_leaves_nothing_else(clip, capsys):
    report = profiled(clip)
    assert report["frames"] == 12 and report["fps"] > 0 and report["machine"]["cpu"]
    assert list(report["stages"]) == ["decode", *STAGES, "track", "draw", "encode", "total"]
    assert set(report["stages"]["total"]) == {"mean", "p50", "p95", "p99", "max", "share"}
    assert report["funnel"] == dict.fromkeys(FUNNEL, 1)
    assert list(report["startup_ms"]) == ["load_model", "load_kernels", "warm_up"]
    assert report["paced"]["age"]["p50"] > 0 and 10 < report["peak_memory_mb"] < 1e5
    assert "past the spatial verifier" in capsys.readouterr().out
    assert [path.name for path in Path().iterdir()] == ["out.json"]


def test_only_a_budget_that_was_given_sets_the_status(clip, monkeypatch, capsys):
    install(monkeypatch, delay=0.04)
    assert not profiled(clip, "--frames", 2)["budget"]["met"]
    assert invoke("profile", clip, "--frames", 1, "--budget-ms", 1e6) == 0
    assert invoke("profile", clip, "--frames", 2, "--budget-ms", 33, "--json", "late.json") == 1
    assert "Misses the 33 ms budget" in capsys.readouterr().err
    assert json.loads(Path("late.json").read_text())["budget"]["missed"] == 2


def test_full_scan_gives_no_frame_a_turn(clip, monkeypatch):
    turns, scan = [], FakeDetector.scan
    monkeypatch.setattr(
        FakeDetector,
        "scan",
        lambda self, image, turn, named: turns.append(turn) or scan(self, image),
    )
    assert profiled(clip, "--full-scan")["settings"]["scan"] == "full"
    assert set(turns) == {None}
    assert profiled(clip)["settings"]["scan"] == "shared"
    assert len(set(turns)) > 2


def test_a_sweep_ends_in_the_largest_size_on_the_fewest_threads(tmp_path, capsys):
    clip = write_video(tmp_path / "a.mp4", [scene(size=(480, 400))])
    report = profiled(clip, "--sweep", "--budget-ms", 1e6)
    tried = [(trial["width"], trial["height"], trial["threads"]) for trial in report["sweep"]]
    assert tried == [(480, 400, 1), (480, 400, 2), (432, 360, 1), (432, 360, 2)]
    assert capsys.readouterr().out.split()[-4:] == ["--size", "480x400", "--threads", "1"]
    assert invoke("profile", clip, "--sweep", "--budget-ms", 1e-6) == 1
    assert "No setting tried" in capsys.readouterr().out


def test_images_and_streams(capfd):
    cv2.imwrite("a.png", scene())
    assert (profiled(".")["frames"], profiled("a.png")["paced"]) == (1, None)
    with serve(pictures(10**4)) as address:
        report = profiled(f"http://me:hunter2@{address}/a")
    assert report["paced"]["frames"] == report["frames"]
    assert "hunter2" not in json.dumps(report) + "".join(capfd.readouterr())


@pytest.mark.parametrize("command", ["run", "live"])
def test_the_log_of_a_finished_run(clip, command):
    assert invoke(command, clip, "--out", "runs") == 0
    lines = Path("runs/drive/detections.jsonl").read_text().splitlines()
    decode = [json.loads(line)["latency_ms"]["decode"] for line in lines]
    report = profiled("runs/drive", "--html", "page.html")
    assert report["stages"]["decode"]["mean"] == pytest.approx(np.mean(decode), abs=1e-3)
    assert report["frames"] == len(lines) and report["machine"]["cpu"]
    assert (report["paced"] is not None) == (command == "live")
    Path("cut.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines)[:-30], encoding="utf-8")
    assert profiled("cut.jsonl")["frames"] == len(lines) - 1


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.mp4"], 1, "not a video file"),
        (["mine.jsonl"], 1, "line 1: not a log"),
        (["mine.jsonl", "--sweep"], 2, "needs a video"),
        (["mine.jsonl", "--json", "mine.jsonl"], 2, "not a latency report"),
        (["mine.jsonl", "--html", "mine.jsonl"], 2, "not a latency report"),
        (["mine.jsonl", "--compare", "mine.jsonl"], 2, "not a report"),
        (["mine.jsonl", "--compare", "old.json"], 2, "Cannot read"),
        (["mine.jsonl", "--budget-ms", "0"], 2, "above 0"),
    ],
)
def test_mistakes_get_one_line(arguments, status, cause, capsys):
    Path("mine.jsonl").write_text('{"mine": 1}\n')
    assert invoke("profile", *arguments) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and Path("mine.jsonl").read_text() == '{"mine": 1}\n'


def test_the_home_folder_stays_out_of_reports_and_live_lines(clip, monkeypatch, tmp_path):
    home = tmp_path / "jdoe"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    video = shutil.copy(clip, home)
    assert invoke("live", video, "--headless", *QUICK, "--jsonl", "lines.jsonl") == 0
    assert invoke("profile", video, *QUICK, "--json", home / "old.json") == 0
    report = profiled(video, "--compare", home / "old.json", "--html", "page.html")
    assert report["source"] == "~/drive.mp4" and report["comparison"]["differences"] == []
    for name in ("lines.jsonl", "out.json", "page.html"):
        assert "jdoe" not in Path(name).read_text()


def test_a_huge_file_is_refused_unread(capsys):
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(3 * 10**9)
    assert invoke("profile", "huge.jsonl") == 1
    assert invoke("profile", "huge.jsonl", "--compare", "huge.jsonl") == 2
    as_log, as_report = capsys.readouterr().err.splitlines()
    assert "line 1: not a log" in as_log and "over 20 MB" in as_report


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(clip):
    playwright = pytest.importorskip("playwright.sync_api")
    source = shutil.copy(clip, "<img src=x>.mp4")
    profiled(source, "--html", "page.html")
    report = profiled(source, "--sweep", "--compare", "out.json", "--html", "page.html")
    address, events = Path("page.html").absolute().as_uri(), []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(address)
        assert page.inner_text("h1") == source
        assert f"{report['stages']['total']['p95']:.2f}" in page.inner_text("#stages .total")
        assert page.locator("#timeline .column").count() == 12
        assert page.locator("#timeline .mark").count() == 5
        assert all(page.is_visible(f"#{part}") for part in ("paced", "sweep", "comparison"))
        assert page.locator(".figure h2").all_text_contents()[:2] == ["Rate held", "Slowest stage"]
        page.set_viewport_size({"width": 360, "height": 740})
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.id)"
        assert page.eval_on_selector_all("html, section, .figure", too_wide) == []
    assert events == [address]


@pytest.mark.skipif(not (ROOT / "models" / "default.npz").exists(), reason="needs the model")
def test_the_shipped_model_narrows_the_funnel_and_times_every_stage(monkeypatch):
    monkeypatch.setattr(Detector, "load", REAL_LOAD)
    report = profiled(ROOT / "samples" / "drive.mp4", "--frames", 12, "--full-scan", "--no-video")
    counts = [report["funnel"][step] for step in FUNNEL]
    assert counts == sorted(counts, reverse=True) and counts[-2] > 0
    assert all(report["stages"][stage]["max"] > 0 for stage in STAGES[:4])
    assert "encode" not in report["stages"]
