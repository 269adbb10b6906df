"""Take the pictures of the live window, the latency report and the review page again.

Usage, on idle cores and with Xvfb and Chromium installed: python docs/images/refresh.py [OPTION...]
They show the rendered sample. The options, such as --model, go to the commands that detect.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageGrab
from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent
TSDETECT = [sys.executable, "-m", "tsdetect"]
SAMPLE = ["samples/drive.mp4", "--quiet", *sys.argv[1:]]
MOMENT_SECONDS = 4.3


def window() -> None:
    server = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x812x24", "-noreset"]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as xvfb:
        try:
            assert xvfb.stdout
            display = f":{xvfb.stdout.readline().strip()}"
            command = [*TSDETECT, "live", *SAMPLE, "--jsonl", "-"]
            environment = os.environ | {"DISPLAY": display}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as live:
                assert live.stdout
                next(line for line in live.stdout if json.loads(line)["time"] >= MOMENT_SECONDS)
                picture = ImageGrab.grab(xdisplay=display)
        finally:
            xvfb.terminate()
    picture.save(HERE / "live.webp", quality=75)


def report() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        html, png = Path(folder, "report.html"), Path(folder, "report.png")
        subprocess.run([*TSDETECT, "profile", *SAMPLE, "--html", html], check=True)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 800})
        page.goto(html.as_uri())
        page.screenshot(path=png, full_page=True)
        Image.open(png).save(HERE / "profile.webp", quality=75)


def review() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        subprocess.run([*TSDETECT, "run", *SAMPLE, "--out", folder], check=True)
        command = [*TSDETECT, "review", Path(folder, "drive"), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1280, "height": 760})
                page.goto(server.stdout.readline().strip())
                for key in "yy":
                    page.wait_for_timeout(1000)
                    page.keyboard.press(key)
                page.wait_for_timeout(2000)
                page.screenshot(path=Path(folder, "review.png"))
            finally:
                server.terminate()
        Image.open(Path(folder, "review.png")).save(HERE / "review.webp", quality=75)


if __name__ == "__main__":
    os.chdir(HERE.parent.parent)
    window()
    report()
    review()
