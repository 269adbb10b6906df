"""Labelled images: a folder per family, a CSV of labels, or boxes in gt.txt, YOLO or COCO form."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tsdetect.datasets import labels as label_files
from tsdetect.datasets.labels import Entry, tidy
from tsdetect.errors import TsdetectError, UsageError
from tsdetect.results import Box
from tsdetect.video.images import find_images

NEGATIVE = frozenset(
    {"", "-", "negative", "negatives", "none", "background", "backgrounds", "no-sign", "no-signs"}
)
NEIGHBOURS = 3  # Consecutive images often show one sign, so they stay on one side of a split.


@dataclass(frozen=True)
class Annotation:
    box: Box
    family: str
    name: str | None = None


@dataclass(frozen=True)
class Example:
    """An image and the families it shows. `signs` is empty unless boxes were asked for."""

    path: Path
    labels: tuple[str, ...] = ()
    signs: tuple[Annotation, ...] = ()

    @property
    def boxes(self) -> np.ndarray:
        return np.array([sign.box for sign in self.signs], np.float32).reshape(-1, 4)


def read_dataset(
    path: Path,
    boxes: bool = False,
    renames: Mapping[str, str] | None = None,
    unlabelled: bool = False,
) -> list[Example]:
    """Every image of the data set, sorted. Without `boxes`, none gets past this function.

    A `classes.csv` in the folder, or up to two above it, turns labels into families and names;
    `renames` does the same and wins. With `unlabelled`, images lying in the folder itself are
    negatives.
    """
    if not path.exists():
        raise TsdetectError(f"{path}: no such data set; give a folder or a file of labels")
    classes = label_files.read_classes(path if path.is_dir() else path.parent)
    classes |= {tidy(label): (tidy(family), None) for label, family in (renames or {}).items()}
    families: dict[Path, set[str]] = defaultdict(set)
    signs: dict[Path, list[Annotation]] = defaultdict(list)
    for image, label, box in _entries(path):
        family, name = classes.get(tidy(label), (tidy(label), None))
        families[image] |= {family} - NEGATIVE
        if boxes and box and family not in NEGATIVE:
            if not (box[0] < box[2] and box[1] < box[3]):
                raise TsdetectError(f"{image}: its box {box} has no area; mend the labels")
            signs[image].append(Annotation(box, family, name))
    if unlabelled and path.is_dir():
        families |= {i: set() for i in find_images(path) if i.parent == path and i not in families}
    if not families:
        raise TsdetectError(
            f"{path}: no labelled images; give a folder per family, or a file of labels"
        )
    for image in families:
        if not image.is_file():
            raise TsdetectError(f"{image}: listed in the labels but missing; restore or unlist it")
    return [Example(p, tuple(sorted(families[p])), tuple(signs[p])) for p in sorted(families)]


def _entries(path: Path) -> Iterable[Entry]:
    if path.is_file():
        readers = {".txt": label_files.read_gt, ".json": label_files.read_coco}
        return readers.get(path.suffix.lower(), label_files.read_csv)(path)
    files = {file.name.lower(): file for file in sorted(path.iterdir()) if file.name[0] != "."}
    if "gt.txt" in files:
        return _entries(files["gt.txt"])
    if "labels" in files and "images" in files:
        return label_files.read_yolo(path, files["images"], files["labels"])
    listed = [
        file
        for name, file in files.items()
        if file.suffix.lower() in (".csv", ".tsv", ".json") and name != "classes.csv"
    ]
    if len(listed) > 1:
        names = ", ".join(file.name for file in listed)
        raise UsageError(f"{path} holds several label files ({names}); give the one to use")
    return _entries(listed[0]) if listed else _read_folders(files.values())


def _read_folders(entries: Iterable[Path]) -> Iterable[Entry]:
    """An image of two families may be copied into both folders: the copies count as one."""
    first: dict[tuple[str, int], list[Path]] = defaultdict(list)
    for folder in filter(Path.is_dir, entries):
        for image in find_images(folder):
            alike = first[image.name, image.stat().st_size]
            same = next(
                (other for other in alike if other.read_bytes() == image.read_bytes()), None
            )
            if same is None:
                alike.append(image)
            yield same or image, folder.name, None


def families_of(examples: Iterable[Example]) -> tuple[str, ...]:
    return tuple(sorted({label for example in examples for label in example.labels}))


def label_matrix(examples: Sequence[Example], families: Sequence[str]) -> np.ndarray:
    """Whether each example (row) shows each family (column)."""
    rows = [[family in example.labels for family in families] for example in examples]
    return np.array(rows, bool).reshape(len(examples), len(families))


def restrict(examples: Iterable[Example], families: Sequence[str]) -> list[Example]:
    """The same images, as if no other family had been labelled."""
    return [
        replace(
            example,
            labels=tuple(label for label in example.labels if label in families),
            signs=tuple(sign for sign in example.signs if sign.family in families),
        )
        for example in examples
    ]


def choose(
    examples: list[Example], families: Sequence[str] | None, path: Path, boxes: bool
) -> list[Example]:
    """`restrict`, after checking that the data set has what was asked of it."""
    present, wanted = (
        families_of(examples),
        [tidy(f) for f in ",".join(families or []).split(",") if f],
    )
    if missing := [family for family in wanted if family not in present]:
        raise UsageError(f"{path} has no family `{missing[0]}`; it has {', '.join(present)}")
    if boxes and not any(example.signs for example in examples):
        raise UsageError(f"{path} has no boxes; leave out --boxes")
    return restrict(examples, wanted) if wanted else examples


def describe(path: Path, examples: Sequence[Example]) -> str:
    """For a model's header. It holds only the end of the path, as models are passed around."""
    boxes = sum(len(example.signs) for example in examples)
    used = f"{boxes} boxes" if boxes else "image labels only"
    return f"{'/'.join(path.resolve().parts[-2:])}: {len(examples)} images, {used}"


def split(
    examples: Sequence[Example], share: float, rng: np.random.Generator
) -> tuple[list[Example], list[Example]]:
    """Training and validation examples, with about `share` of every family held out."""
    size = NEIGHBOURS if len(examples) >= 100 else 1
    runs = [examples[start : start + size] for start in range(0, len(examples), size)]
    families = families_of(examples)
    counts = np.array([label_matrix(run, families).sum(axis=0) for run in runs])
    counts = np.column_stack([counts, [sum(not e.labels for e in run) for run in runs]])
    room = np.round(share * counts.sum(axis=0))
    held = np.zeros(len(runs), bool)
    order = rng.permutation(len(runs))
    for column in np.argsort(room, kind="stable"):  # The rarest families choose first.
        for i in order[counts[order, column] > 0]:
            if not held[i] and (counts[i] <= room).all():
                held[i], room = True, room - counts[i]
    training = [example for i in np.flatnonzero(~held) for example in runs[i]]
    return training, [example for i in np.flatnonzero(held) for example in runs[i]]
