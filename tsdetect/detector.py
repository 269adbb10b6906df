"""One image through the stages, timed."""

from collections.abc import Iterator, Sequence
from copy import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from msgspec import structs

from tsdetect.config import Config, DetectSettings, FeatureSettings, load_config, override
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.machine import usable_cores
from tsdetect.model import archive
from tsdetect.model.model import AnyPipeline, Model
from tsdetect.results import BROAD_FAMILIES, NO_SIGN, Detection, Scan, Turn, timed
from tsdetect.stages import boxes, geometry, kernel, matrix
from tsdetect.stages.boxes import Found
from tsdetect.stages.naming.plates import tied

SMALLEST_BOX = 8

type Finding = tuple[tuple[str, ...], Found]  # A pipeline's families, and what it found.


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
        self.settings = settings or model.settings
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
    ) -> Detector:
        """Arguments override the config, which overrides the settings stored in the model."""
        learnt = Model.load(model)
        flags = {"threshold": threshold, "verifier": verifier}
        # NumPy's scalars become Python's.
        flags = {key: np.array(value).tolist() for key, value in flags.items() if value is not None}
        chosen = override(load_config(config, Config(detect=learnt.settings)), {"detect": flags})
        if not _has_features(learnt, chosen.features):
            raise UsageError(
                f"{config}: its `features` are not those that {model} was trained with; "
                f"train a model with it first (tsdetect train --config {config})"
            )
        return cls(learnt, chosen.detect, threads, only, str(model))

    @property
    def fingerprint(self) -> str:
        """Changes with the model's content and with every setting that alters results."""
        return archive.digest([self.model.digest, self.settings, self.families])

    def is_compiled(self) -> bool:
        return kernel.is_cached(matrix.multiply)

    def warm_up(self) -> None:
        """Compile or load every kernel, by finding one of each pipeline's own averaged signs."""
        blank = np.zeros((48, 48, 3), np.uint8)
        for pipeline in self.model.pipelines:
            stats = self.model.stats.get(pipeline.families[0])
            sign = blank if stats is None or stats.average is None else stats.average
            self.scan(np.pad(sign, ((32, 32), (32, 32), (0, 0)), "edge"))
        self.name(blank, [Detection((0, 0, 32, 32), 1.0, self.families[0])])

    def detect(self, image: np.ndarray) -> list[Detection]:
        """The signs in an image, best first."""
        return self.scan(image).detections

    def scan(self, image: np.ndarray, turn: Turn | None = None, named: bool = True) -> Scan:
        """Detections with timings. A video's frame is scanned in part or not at all, by its
        `turn`, and leaves the signs to be `named` from their best views."""
        image, scan, found = as_bgr(image), Scan(), []
        (height, width), zoom = image.shape[:2], self._zoom(image)
        extracted: dict[tuple, Any] = {}  # Pipelines with equal extractors share the work.
        for pipeline in self.model.pipelines:
            part = pipeline.part(height, width, zoom, turn)._replace(gated=self.settings.gate)
            key = (features := pipeline.features), part
            if key not in extracted:
                with timed(scan.latency_ms, "features"):
                    extracted[key] = features.extract(image, part)
                    scan.count(patches=features.count(extracted[key]))
            if levels := extracted[key]:
                some = pipeline.find(image, levels, part, self.settings, scan)
                found.append((pipeline.families, some))
            scan.rested |= not levels
        self._report(image, found, scan, named)
        if named:
            scan.detections = tied(scan.detections)
        return scan

    def name(self, image: np.ndarray, signs: Sequence[Detection]) -> list[Detection]:
        """The same signs, named. What the model was taught to pass over gets the family NO_SIGN."""
        if not (signs and self.model.namer and self.settings.naming):
            return list(signs)
        return [
            sign if sign.family in self.families else replace(sign, family=NO_SIGN)
            for sign in self.model.namer(image, signs)
        ]

    def follow(
        self, image: np.ndarray, scan: Scan, known: Sequence[Detection], named: bool = True
    ) -> None:
        """Look again near each `known` sign that `scan` lacks, and add what is there to `scan`."""
        if known:
            with timed(scan.latency_ms, "boxes"):
                found = [(p.families, p.follow(image, at)) for p, at in self._lost(scan, known)]
            self._report(image, found, scan, named)

    def search(self, image: np.ndarray, scan: Scan, known: Sequence[Detection]) -> None:
        """Like `follow`, by all the stages. What they find is as good as scanned, and unnamed."""
        if known:
            rest = self._zoom(image), self.settings, Scan(latency_ms=scan.latency_ms)
            found = [(p.families, p.search(image, at, *rest)) for p, at in self._lost(scan, known)]
            self._report(image, found, scan, named=False)

    def _lost(
        self, scan: Scan, known: Sequence[Detection]
    ) -> Iterator[tuple[AnyPipeline, np.ndarray]]:
        """The boxes of the `known` signs that `scan` lacks, by the pipeline that finds such."""
        lost = (geometry.overlaps(_boxes(known), _boxes(scan.detections)) < 0.5).all(axis=1)
        for pipeline in self.model.pipelines:
            if (wanted := lost & np.array([s.family in pipeline.families for s in known])).any():
                yield pipeline, _boxes(known)[wanted]

    def _zoom(self, image: np.ndarray) -> float:
        return max(min(image.shape[:2]) / self.settings.working_height, 1)

    def _report(self, image: np.ndarray, found: list[Finding], scan: Scan, named: bool) -> None:
        """Add the boxes that reach the threshold, overlap nothing better, and are wanted."""
        with timed(scan.latency_ms, "boxes"):
            signs = scan.detections + _ranked(found, image, self.settings.threshold)
            kept = boxes.suppress(_boxes(signs)) if len(signs) > 1 else range(len(signs))
            new = [signs[i] for i in kept if i >= len(scan.detections)]
            new = [sign for sign in new if sign.family in self.families]
        if new and named:
            with timed(scan.latency_ms, "naming"):
                new = [sign for sign in self.name(image, new) if sign.family != NO_SIGN]
        scan.detections = sorted(scan.detections + new, key=lambda sign: -sign.score)
        scan.funnel["detections"] = len(scan.detections)


def _ranked(found: list[Finding], image: np.ndarray, threshold: float) -> list[Detection]:
    """Best first, but a family taught later displaces only unlikely signs and broad families."""
    limits, ranked = np.tile(image.shape[1::-1], 2), []
    for order, (families, some) in enumerate(found):
        scores = 0.5 + 0.5 * np.tanh(some.logits.astype(float) / 2)
        rows = some.boxes.clip(0, limits).tolist(), scores.tolist(), some.families
        for box, score, family in zip(*rows, strict=True):
            if score >= threshold and min(box[2] - box[0], box[3] - box[1]) >= SMALLEST_BOX:
                broad = families is not found[-1][0] and families[family] in BROAD_FAMILIES
                rank = order if score >= 0.5 and not broad else len(found), -score
                ranked.append((rank, Detection(tuple(box), score, families[family])))
    return [sign for _, sign in sorted(ranked, key=lambda row: row[0])]


def _has_features(model: Model, wanted: FeatureSettings) -> bool:
    """Whether some pipeline agrees with all that a config changes under `features`."""
    changed = structs.asdict(wanted).items() - structs.asdict(FeatureSettings()).items()
    return any(
        all(getattr(p.features, key, None) == value for key, value in changed)
        for p in model.pipelines
    )


def _boxes(signs: Sequence[Detection]) -> np.ndarray:
    return np.array([sign.box for sign in signs], np.float32).reshape(-1, 4)


def as_bgr(image: np.ndarray) -> np.ndarray:
    shaped = isinstance(image, np.ndarray) and image.ndim > 1
    if not shaped or image.dtype != np.uint8 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        given = f"{image.dtype} of {image.shape}" if shaped else type(image).__name__
        raise TsdetectError(f"expected a uint8 BGR image of (height, width, 3), not {given}")
    if image.shape[2:] != (3,) and image.size:
        grey = image.shape[2:] != (4,)
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if grey else cv2.COLOR_BGRA2BGR)
    return np.ascontiguousarray(image)
