"""How quick the pages are on a large survey.

    python -m benchmarks.review [--signs N] [--browser chromium|firefox] [--keep DIR]

The survey is the sample drive's signs, crops and video, repeated over the streets of a town.
Times in the browser end at the animation frame after the picture is decoded.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from tests.review.browsers import BROWSERS, Tab
from tsdetect.runs.folders import VIDEO, Record, write_record
from tsdetect.runs.results import rewrite_exports
from tsdetect.survey.stored import Survey, load_survey, save_survey

TSDETECT = [sys.executable, "-m", "tsdetect"]
SIGNS_A_CLIP, KEYS, PAUSE = 100, 30, 0.3
METRE = 1 / 111_195
IS_UP = "document.querySelector('#crop')?.naturalWidth > 0"
STOPWATCH = """void addEventListener("keydown", async ({ timeStamp }) => {
    const until = async (isTrue) => {
        do await new Promise(requestAnimationFrame); while (!isTrue());
        return performance.now() - timeStamp;
    };
    const sign = until(() => $("crop").complete);
    const frame = until(() => !$("screen").matches(".waiting"));
    const saved = until(() => !$("saved") || $("saved").textContent === "Saved");
    (window.laps ??= []).push(await Promise.all([sign, frame, saved]));
}, true)"""


def build(out: Path, count: int) -> None:
    subprocess.run([*TSDETECT, "run", "samples/drive.mp4", "--out", out, "--quiet"], check=True)
    sample, rng = load_survey(out / "drive"), np.random.default_rng(0)
    names = [f"clip-{number}" for number in range(max(count // SIGNS_A_CLIP, 1))]
    for street, name in enumerate(names):
        east = 9 + street * 100 * METRE
        signs = [
            replace(
                sample.signs[number % len(sample.signs)],
                track=number + 1,
                score=rng.uniform(0.4, 1),
                latitude=53 + number * 50 * METRE,
                longitude=east,
                camera_latitude=None,
                camera_longitude=None,
                ends=None,
            )
            for number in range(SIGNS_A_CLIP)
        ]
        route = [[(sign.latitude, east) for sign in signs]]
        write_record(out / name, Record(f"{name}.mp4", finished=True))
        survey = Survey(source=f"{name}.mp4", signs=signs, end=sample.end, route=route)
        save_survey(survey, out / name)
        os.link(out / "drive" / VIDEO, out / name / VIDEO)
    write_record(out, Record("", finished=True, listed=[], members=names))
    began = time.perf_counter()
    rewrite_exports(out)
    print(f"Writing every export: {time.perf_counter() - began:.1f} s")


def measure(tab: Tab, name: str, url: str, key: str) -> None:
    tab.open(url)
    print(f"{name} opens in {tab.wait(f'{IS_UP} && performance.now()') / 1e3:.2f} s")
    tab.wait("!$('screen').matches('.waiting')")
    tab.get(STOPWATCH)
    for _ in range(KEYS):
        time.sleep(PAUSE)
        tab.press(key)
    laps = np.array(tab.wait(f"window.laps?.length === {KEYS} && laps"))
    steps = ("next sign", "its frame", "saved") if key == "y" else ("next sign", "its frame")
    for step, times in zip(steps, laps.T, strict=False):
        print(f"  {step}: median {np.median(times):.0f} ms, worst {times.max():.0f} ms")
    tab.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--signs", type=int, default=20_000)
    parser.add_argument("--browser", choices=BROWSERS, default="chromium")
    parser.add_argument("--keep", type=Path, help="build the survey here, or use the one there")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        out = options.keep or Path(scratch)
        if not (out / "report.html").exists():
            build(out, options.signs)
        began = time.perf_counter()
        command = [*TSDETECT, "review", out, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                url = server.stdout.readline().strip()
                print(f"The command prints its address after {time.perf_counter() - began:.1f} s")
                with BROWSERS[options.browser]() as new_tab:
                    report = (out / "report.html").resolve().as_uri()
                    measure(new_tab(), "The report", f"{report}#sort=unsure", "j")
                    measure(new_tab(), "The review page", url, "y")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
