"""One image through the stages, timed."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from tsdetect.config import DetectSettings, load_config, override
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.model.finder import Finder
from tsdetect.model.model import Model, locate_model
from tsdetect.results import Detection, Scan, timed
from tsdetect.stages import boxes, features, geometry, kernel
from tsdetect.stages.boxes import Found

LARGE_FRAME = 1.2e6  # Pixels at the working scale.
SMALLEST_BOX = 8


class Detector:
    """Finds signs in BGR images. It keeps no state, so threads may share it."""

    def __init__(
        self,
        model: Model,
        settings: DetectSettings | None = None,
        threads: int | None = None,
        only: Sequence[str] | None = None,
        description: str = "",
    ) -> None:
        if threads is not None and threads < 1:
            raise UsageError(f"threads must be at least 1, not {threads}")
        wanted = [family.lower() for family in ([only] if isinstance(only, str) else only or [])]
        for family in wanted:
            if family not in model.families:
                known = ", ".join(model.families)
                raise UsageError(f"the model has no family `{family}`; use one of {known}")
        self.model, self.description = model, description
        self.settings = settings or model.config.detect
        self.threads = threads or usable_cores()
        self.families = tuple(f for f in model.families if f in wanted or not wanted)

    @classmethod
    def load(
        cls,
        model: str | Path = "default",
        *,
        config: str | Path | None = None,
        threads: int | None = None,
        threshold: float | None = None,
        verifier: str | None = None,
        only: Sequence[str] | None = None,
    ) -> "Detector":
        """Arguments override the config, which overrides the settings stored in the model."""
        learnt = Model.load(model)
        flags = {"threshold": threshold, "verifier": verifier}
        changes = {"detect": {key: value for key, value in flags.items() if value is not None}}
        chosen = override(load_config(config, learnt.config), changes)
        if chosen.features != learnt.config.features:
            raise UsageError(
                f"{config}: its `features` are not those that {model} was trained with; "
                f"train a model with it first (tsdetect train --config {config})"
            )
        limit_library_threads()
        # Once it has freed so large a block, glibc reuses frames' memory instead of mapping anew.
        np.empty(2**24, np.uint8)
        return cls(learnt, chosen.detect, threads, only, str(model))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the model's content and with every setting that alters results."""
        content = locate_model(self.description).read_bytes()
        settings = msgspec.json.encode([self.settings, self.families])
        return hashlib.sha256(content + settings).hexdigest()[:16]

    @cached_property
    def _shared_settings(self) -> DetectSettings:
        """Video gives a sign many chances, so each frame looks at fewer candidates."""
        half = -(-self.settings.most_candidates // 2)
        return msgspec.structs.replace(self.settings, most_candidates=half)

    def is_compiled(self) -> bool:
        return kernel.is_cached(features.pool_cells)

    def warm_up(self) -> None:
        """Compile or load every kernel, by finding one of the model's own averaged signs."""
        signs = [x.average for x in self.model.lessons.values() if x.average is not None]
        sign = signs[0] if signs else np.zeros((48, 48, 3), np.uint8)
        self.scan(np.pad(sign, ((32, 32), (32, 32), (0, 0)), "edge"))

    def detect(self, image: np.ndarray) -> list[Detection]:
        """The signs in an image, best first."""
        return self.scan(image).detections

    def scan(self, image: np.ndarray, phase: int | None = None) -> Scan:
        """Detections with timings. Video counts its frames in `phase`, to scan a part of each."""
        image, scan = _as_bgr(image), Scan()
        followed = all(finder.networks for finder in self.model.finders)
        with timed(scan.latency_ms, "features"):
            zoom = max(-(-min(image.shape[:2]) // self.settings.working_height), 1)
            chosen, rows = _share(phase if followed else None, image, zoom)
            levels = features.extract(image, self.model.config.features, chosen, zoom, rows)
            scan.funnel["patches"] = sum(level.grid[0] * level.grid[1] for level in levels)
        if levels:
            settings = self.settings if chosen == slice(None) else self._shared_settings
            found = [(f, f.find(image, levels, settings, scan)) for f in self.model.finders]
            self._report(image, found, scan)
        return scan

    def follow(self, image: np.ndarray, scan: Scan, known: Sequence[Detection]) -> None:
        """Look again near each `known` sign that `scan` lacks, and add what is there to `scan`."""
        if not known:
            return
        with timed(scan.latency_ms, "boxes"):
            lost = (geometry.overlaps(_boxes(known), _boxes(scan.detections)) < 0.5).all(axis=1)
            found = []
            for finder in self.model.finders:
                wanted = lost & np.array([sign.family in finder.families for sign in known])
                if finder.networks and wanted.any():
                    found.append((finder, finder.refine(image, _boxes(known)[wanted])))
        self._report(image, found, scan)

    def _report(self, image: np.ndarray, found: list[tuple[Finder, Found]], scan: Scan) -> None:
        """Add the boxes that reach the threshold, overlap nothing better, and are wanted."""
        with timed(scan.latency_ms, "boxes"):
            limits = np.tile(image.shape[1::-1], 2)
            ranked = []
            for turn, (finder, some) in enumerate(found):
                scores = 0.5 + 0.5 * np.tanh(some.logits.astype(float) / 2)
                rows = some.boxes.clip(0, limits).tolist(), scores.tolist(), some.families
                for box, score, family in zip(*rows, strict=True):
                    visible = min(box[2] - box[0], box[3] - box[1]) >= SMALLEST_BOX
                    if visible and score >= self.settings.threshold:
                        # A family taught later never displaces a likely sign of an earlier one.
                        rank = turn if score >= 0.5 else len(found), -score
                        ranked.append((rank, Detection(tuple(box), score, finder.families[family])))
            signs = scan.detections + [sign for _, sign in sorted(ranked, key=lambda row: row[0])]
            kept = boxes.suppress(_boxes(signs)) if len(signs) > 1 else range(len(signs))
            new = [signs[i] for i in kept if i >= len(scan.detections)]
            new = [sign for sign in new if sign.family in self.families]
        if new and self.model.namer and self.settings.naming:
            with timed(scan.latency_ms, "naming"):
                names = self.model.namer.name(image, _boxes(new), [sign.family for sign in new])
                new = [
                    Detection(sign.box, sign.score, sign.family, name, None, score)
                    for sign, (name, score) in zip(new, names, strict=True)
                ]
        scan.detections = sorted(scan.detections + new, key=lambda sign: -sign.score)
        scan.funnel["detections"] = len(scan.detections)


def _share(phase: int | None, image: np.ndarray, zoom: int) -> tuple[slice, slice]:
    """The levels and rows that a frame scans. The finest level is half of a pyramid's work."""
    (height, width), finest, whole = image.shape[:2], slice(0, 1), slice(0, None)
    if phase is None:
        return slice(None), whole
    turns = [(finest, whole), (slice(1, None), whole)]
    if height * width > LARGE_FRAME * zoom**2:
        upper, lower = slice(0, height // 2 + 3 * features.PATCH * zoom), slice(height // 2, None)
        turns = [(finest, upper), (slice(1, 2), whole), (finest, lower), (slice(2, None), whole)]
    return turns[phase % len(turns)]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_library_threads() -> None:
    """Cores are shared out by frame. Pools inside BLAS and OpenCV would only fight over them."""
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")


def _boxes(signs: Sequence[Detection]) -> np.ndarray:
    return np.array([sign.box for sign in signs], np.float32).reshape(-1, 4)


def _as_bgr(image: np.ndarray) -> np.ndarray:
    shaped = isinstance(image, np.ndarray) and image.ndim > 1
    if not shaped or image.dtype != np.uint8 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        given = f"{image.dtype} of {image.shape}" if shaped else type(image).__name__
        raise TsdetectError(f"expected a uint8 BGR image of (height, width, 3), not {given}")
    if image.shape[2:] != (3,) and image.size:
        grey = image.shape[2:] != (4,)
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if grey else cv2.COLOR_BGRA2BGR)
    return np.ascontiguousarray(image)
