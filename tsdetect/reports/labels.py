"""Detections as a COCO or YOLO data set, for training another model."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

# The command line imports LabelFormat, and must start quickly.
lazy import numpy as np
lazy import yaml

lazy from tsdetect.results import Detection
lazy from tsdetect.tracking.signs import to_jpeg

DESCRIPTION = "Traffic signs, model-labelled by tsdetect"


class LabelFormat(StrEnum):
    coco = "coco"
    yolo = "yolo"


class LabelWriter:
    """Writes images/, and annotations.json (COCO) or labels/ and data.yaml (YOLO)."""

    def __init__(self, folder: Path, format: LabelFormat, families: Sequence[str]) -> None:
        self._folder, self._format, self._families = folder, LabelFormat(format), list(families)
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        self._stems: set[str] = set()
        (folder / "images").mkdir(parents=True, exist_ok=True)
        if self._format is LabelFormat.yolo:
            (folder / "labels").mkdir(exist_ok=True)

    def add(self, image: np.ndarray, name: str | Path, detections: Sequence[Detection]) -> None:
        stem = self._unique_stem(Path(name))
        (self._folder / "images" / f"{stem}.jpg").write_bytes(to_jpeg(image, quality=95))
        height, width = image.shape[:2]
        number = len(self._stems)
        lines = []
        for found in detections:
            left, top = max(float(found.box[0]), 0), max(float(found.box[1]), 0)
            across = min(float(found.box[2]), width) - left
            down = min(float(found.box[3]), height) - top
            family = self._families.index(found.family)
            if self._format is LabelFormat.yolo:
                x, y = (left + across / 2) / width, (top + down / 2) / height
                lines.append(f"{family} {x:.6f} {y:.6f} {across / width:.6f} {down / height:.6f}\n")
                continue
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": number,
                    "category_id": family + 1,
                    "bbox": [round(value, 2) for value in (left, top, across, down)],
                    "area": round(across * down, 2),
                    "iscrowd": 0,
                    "score": round(float(found.score), 4),
                    "attributes": {"name": found.name, "track_id": found.track},
                }
            )
        if self._format is LabelFormat.yolo:
            (self._folder / "labels" / f"{stem}.txt").write_text("".join(lines))
        else:
            size = {"width": width, "height": height}
            self._images.append({"id": number, "file_name": f"{stem}.jpg", **size})

    def close(self) -> None:
        if self._format is LabelFormat.yolo:
            index = {"train": "images", "val": "images", "names": dict(enumerate(self._families))}
            (self._folder / "data.yaml").write_text(f"# {DESCRIPTION}\n{yaml.safe_dump(index)}")
            return
        dataset = {
            "info": {"description": DESCRIPTION},
            "licenses": [],
            "images": self._images,
            "annotations": self._annotations,
            "categories": [{"id": n, "name": name} for n, name in enumerate(self._families, 1)],
        }
        (self._folder / "annotations.json").write_text(json.dumps(dataset))

    def _unique_stem(self, name: Path) -> str:
        """a.png and a.jpg, or a/b.jpg and a_b.jpg, must not share a label file."""
        stem = base = "_".join(name.with_suffix("").relative_to(name.anchor).parts)
        copy = 1
        while stem.casefold() in self._stems:
            copy += 1
            stem = f"{base}-{copy}"
        self._stems.add(stem.casefold())
        return stem
