"""A live session in a window. It runs on the main thread, so showing never delays detection."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np

from tsdetect.live.meter import Reading
from tsdetect.live.session import Session
from tsdetect.loop.frames import FrameResult
from tsdetect.reports.drawing import FONT, INK, WHITE, annotate
from tsdetect.reports.palette import stage_colour
from tsdetect.results import timed
from tsdetect.tracking.limits import SpeedLimit

TITLE = "tsdetect"
KEYS = "q quit   space pause   s snapshot   e explain"
ESCAPE = "\x1b"
IDLE_SECONDS = 0.1  # Longer than a frame, so that each is drawn once.
LARGEST_WINDOW = (1280, 800)
PANEL_HEIGHT, NARROWEST = 92, 830
BACKGROUND, TRACK, SOFT = (39, 28, 22), (66, 48, 39), (184, 162, 149)
RING = (45, 30, 210)


class Window:
    """Pausing holds the picture only: detection and recording go on behind it."""

    def __init__(self, session: Session, explain: bool, notify: Callable[[str], None]) -> None:
        self._session, self._explain, self._notify = session, explain, notify
        self._paused = False
        self._shown: FrameResult | None = None
        self._limit: SpeedLimit | None = None
        self._draw_ms = 0.0

    def show(self) -> None:
        """Until the session ends or the user quits."""
        is_open = False
        try:
            while not self._session.ended.is_set():
                self._session.fresh.wait(IDLE_SECONDS)
                self._session.fresh.clear()
                if not self._paused:
                    self._shown, self._limit = self._session.latest, self._session.speed_limit
                reading = self._session.meter.read()
                if self._shown is None or reading is None:
                    continue
                canvas = self._canvas(self._shown, reading)
                if not is_open:
                    cv2.namedWindow(TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
                    cv2.resizeWindow(TITLE, *canvas.shape[1::-1])
                    is_open = True
                cv2.imshow(TITLE, canvas)
                key = chr(cv2.waitKey(1) & 0xFF).lower()
                if key in ("q", ESCAPE) or _was_closed():
                    return
                self._press(key, self._shown)
        finally:
            cv2.destroyAllWindows()

    def _press(self, key: str, result: FrameResult) -> None:
        if key in (" ", "p"):
            self._paused = not self._paused
        elif key == "e":
            self._explain = not self._explain
        elif key == "s":
            recording = self._session.recording
            name = f"snapshot-{datetime.now():%Y%m%d-%H%M%S-%f}.png"
            path = ((recording and recording.folder) or Path()) / name
            try:
                path.write_bytes(cv2.imencode(".png", self._annotated(result))[1].tobytes())
                self._notify(f"Saved {path}")
            except OSError as error:
                self._notify(f"Cannot save {path}: {error.strerror}.")

    def _annotated(self, result: FrameResult) -> np.ndarray:
        image = result.image.copy()
        annotate(image, result.steady, result.evidence if self._explain else None)
        return image

    def _canvas(self, result: FrameResult, reading: Reading) -> np.ndarray:
        """The picture, with the figures below it so that they hide no sign."""
        latency_ms: dict[str, float] = {}
        with timed(latency_ms, "draw"):
            image = self._annotated(result)
        self._draw_ms += 0.1 * (latency_ms["draw"] - self._draw_ms)
        height, width = image.shape[:2]
        scale = min(LARGEST_WINDOW[0] / width, LARGEST_WINDOW[1] / height)
        if scale < 1:
            image = cv2.resize(image, (max(round(width * scale), 1), max(round(height * scale), 1)))
        margin = max(NARROWEST - image.shape[1], 0)
        sides = margin // 2, margin - margin // 2
        canvas = cv2.copyMakeBorder(
            image, 0, PANEL_HEIGHT, *sides, cv2.BORDER_CONSTANT, value=BACKGROUND
        )
        headline = ("paused   " if self._paused else "") + reading.headline
        if (receiver := self._session.receiver) and not receiver.fix:
            headline += "   no GPS"
        limit, figures = np.hsplit(canvas[-PANEL_HEIGHT:], [PANEL_HEIGHT])
        _draw_limit(limit, self._limit)
        _draw_panel(figures, headline, reading.stage_ms | {"draw": self._draw_ms})
        return canvas


def _draw_limit(square: np.ndarray, limit: SpeedLimit | None) -> None:
    """The limit in force as a sign, which is blank and dim while there is none."""
    middle = len(square) // 2
    for radius, colour in ((40, RING if limit else TRACK), (32, WHITE if limit else BACKGROUND)):
        cv2.circle(square, (middle, middle), radius, colour, cv2.FILLED, cv2.LINE_AA)
    number, unit = (f"{limit.value:g}", limit.unit or "") if limit else ("--", "")
    for text, size, weight, below in ((number, 0.85, 2, -5 if unit else 0), (unit, 0.4, 1, 16)):
        width, height = cv2.getTextSize(text, FONT, size, weight)[0]
        corner = middle - width // 2, middle + below + round(0.38 * height)
        cv2.putText(square, text, corner, FONT, size, INK if limit else SOFT, weight, cv2.LINE_AA)


def _draw_panel(panel: np.ndarray, headline: str, stage_ms: dict[str, float]) -> None:
    """A bar per stage, as long as its share of the slowest."""
    width = panel.shape[1]
    cv2.putText(panel, headline, (14, 26), FONT, 0.55, WHITE, 1, cv2.LINE_AA)
    keys_left = width - 14 - cv2.getTextSize(KEYS, FONT, 0.42, 1)[0][0]
    cv2.putText(panel, KEYS, (keys_left, 25), FONT, 0.42, SOFT, 1, cv2.LINE_AA)
    pitch, slowest = (width - 14) // len(stage_ms), max(stage_ms.values()) or 1.0
    for column, (stage, ms) in enumerate(stage_ms.items()):
        left, length = 14 + column * pitch, pitch - 14
        colour = tuple(bytes.fromhex(stage_colour(stage)[1:])[::-1])
        cv2.rectangle(panel, (left, 40, length, 8), TRACK, cv2.FILLED)
        cv2.rectangle(
            panel, (left, 40, max(round(length * ms / slowest), 1), 8), colour, cv2.FILLED
        )
        cv2.putText(panel, stage, (left, 64), FONT, 0.42, SOFT, 1, cv2.LINE_AA)
        cv2.putText(panel, f"{ms:.1f} ms", (left, 82), FONT, 0.42, WHITE, 1, cv2.LINE_AA)


def _was_closed() -> bool:
    try:
        return cv2.getWindowProperty(TITLE, cv2.WND_PROP_VISIBLE) == 0
    except cv2.error:  # Qt raises once its last window is gone.
        return True
