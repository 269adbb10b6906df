"""One small way to drive a tab in either browser, with real mouse and key events.

Playwright drives Chromium. It cannot drive a stock Firefox, which speaks WebDriver BiDi itself.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Error, sync_playwright
from websockets.sync.client import connect

DESKTOP, PHONE = (1360, 800), (390, 720)
PATIENCE = 30  # seconds
TILES = "https://tile.openstreetmap.org/"
LOCAL = ("file:", "data:", "about:", "http://127.0.0.1:")


class Tab:
    """`faults` are script errors, and requests that would have left the machine."""

    def __init__(self):
        self.faults = []

    def wait(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not (value := self.get(expression)):
            assert time.monotonic() < deadline, f"never true: {expression}; {self.faults}"
            time.sleep(0.02)
        return value

    def texts(self, selector):
        return self.get(f"[...document.querySelectorAll({selector!r})].map((e) => e.textContent)")

    def text(self, selector):
        return self.texts(selector)[0]

    def spot(self, selector, across=0.5, down=0.5):
        """A point of the element, once a finger could reach it there without scrolling."""
        return self.wait(f"""(() => {{
            const element = document.querySelector({selector!r});
            if (!element) return null;
            const box = element.getBoundingClientRect();
            const point = [box.x + box.width * {across}, box.y + box.height * {down}];
            return element.contains(document.elementFromPoint(...point)) && point.map(Math.round);
        }})()""")

    def click(self, selector, *where):
        self.drag(*[self.spot(selector, *where)] * 2)

    def type(self, text):
        self.press(*text)

    def choose(self, selector, value):
        self.get(f"""Object.assign(document.querySelector({selector!r}), {{value: {value!r}}})
            .dispatchEvent(new Event("input"))""")


class ChromiumTab(Tab):
    def __init__(self, browser, size):
        super().__init__()
        viewport = dict(zip(("width", "height"), size, strict=True))
        self.page = browser.new_page(viewport=viewport, has_touch=size == PHONE)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._hear)
        self.page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), self._stop)

    def _hear(self, message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)

    def _stop(self, route):
        self.faults.append(route.request.url)
        route.abort()

    def open(self, url):
        self.page.goto(url)

    def reload(self):
        self.page.reload()

    def get(self, expression):
        try:
            return self.page.evaluate(expression)
        except Error as error:
            if "context was destroyed" not in error.message:
                raise
            return self.get(expression)  # A link was being followed.

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def spread(self, x, y):
        """Two fingers move apart."""
        session = self.page.context.new_cdp_session(self.page)
        for kind, apart in (("Start", 20), ("Move", 40), ("Move", 80), ("End", 0)):
            points = [{"x": x + side * apart, "y": y} for side in (-1, 1) if apart]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

    def screenshot(self):
        return self.page.screenshot()

    def close(self):
        self.page.close()


class FirefoxTab(Tab):
    KEYS = frozendict(
        Backspace="\ue003",
        Tab="\ue004",
        Enter="\ue007",
        Control="\ue009",
        Escape="\ue00c",
        End="\ue010",
        ArrowLeft="\ue012",
        ArrowUp="\ue013",
        ArrowRight="\ue014",
        ArrowDown="\ue015",
    )

    def __init__(self, session, size):
        super().__init__()
        self._session = session
        self._id = session.send("browsingContext.create", type="window")["context"]
        session.faults[self._id] = self.faults
        self._send("browsingContext.setViewport", viewport={"width": size[0], "height": size[1]})

    def _send(self, method, **parameters):
        return self._session.send(method, context=self._id, **parameters)

    def _act(self, *sources):
        self._send("input.performActions", actions=sources)

    def open(self, url):
        self._send("browsingContext.navigate", url=url, wait="interactive")

    def reload(self):
        self._send("browsingContext.reload", wait="interactive")

    def get(self, expression):
        answer = self._session.send(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then((v) => JSON.stringify(v ?? null))",
            target={"context": self._id},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def drag(self, start, end):
        self._act(_pointer("mouse", "mouse", [start, end]))

    def press(self, *keys):
        actions = []
        for chord in keys:
            held = [self.KEYS.get(key, key) for key in re.split(r"(?<=\w)\+", chord)]
            actions += [{"type": "keyDown", "value": key} for key in held]
            actions += [{"type": "keyUp", "value": key} for key in reversed(held)]
        self._act({"type": "key", "id": "keys", "actions": actions})

    def spread(self, x, y):
        paths = {side: [(x + side * apart, y) for apart in (20, 40, 80)] for side in (-1, 1)}
        self._act(*(_pointer(f"finger {side}", "touch", path) for side, path in paths.items()))

    def screenshot(self):
        return base64.b64decode(self._send("browsingContext.captureScreenshot")["data"])

    def close(self):
        self._send("browsingContext.close")


def _pointer(name, kind, path):
    first, *rest = ({"type": "pointerMove", "x": x, "y": y} for x, y in path)
    actions = [first, {"type": "pointerDown", "button": 0}, *rest]
    actions.append({"type": "pointerUp", "button": 0})
    return {"type": "pointer", "id": name, "parameters": {"pointerType": kind}, "actions": actions}


class BidiSession:
    def __init__(self, socket):
        self._socket, self._ids, self.faults = socket, count(), {}
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])

    def send(self, method, **parameters):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(PATIENCE))).get("id") != number:
            event = message["params"]
            if "request" in event and not event["request"]["url"].startswith(LOCAL):
                self.faults.get(event["context"], []).append(event["request"]["url"])
            elif event.get("level") == "error":
                self.faults.get(event["source"].get("context"), []).append(event["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def chromium():
    """Gives a function from a size to a new tab."""
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as browser,
    ):
        yield lambda size=DESKTOP: ChromiumTab(browser, size)


@contextmanager
def firefox():
    with TemporaryDirectory() as profile:
        # Touch events as on a phone; and no name is looked up, so nothing leaves the machine.
        Path(profile, "user.js").write_text(
            'user_pref("dom.w3c_touch_events.enabled", 1); user_pref("network.dns.disabled", true);'
            'user_pref("network.proxy.type", 0);'
        )
        command = [PROGRAMS["firefox"], "--headless", "--no-remote", "--profile", profile]
        log = Path(profile, "log")
        with (
            log.open("w") as output,
            subprocess.Popen(
                [*command, "--remote-debugging-port", "0"],
                stdout=output,
                stderr=output,
                env=os.environ | {"HOME": profile},
            ) as process,
        ):
            try:
                while not (address := re.search(r"ws://\S+(?=\n)", log.read_text())):
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.05)
                with connect(f"{address[0]}/session", max_size=None, proxy=None) as socket:
                    session = BidiSession(socket)
                    yield lambda size=DESKTOP: FirefoxTab(session, size)
            finally:
                process.terminate()


PROGRAMS = {
    "chromium": shutil.which("chromium"),
    "firefox": shutil.which("firefox-esr") or shutil.which("firefox"),
}
BROWSERS = {"chromium": chromium, "firefox": firefox}
