"""Files of labels. Each reader yields (image, label, box); an empty label marks a negative."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

import msgspec
import yaml

from tsdetect.errors import TsdetectError
from tsdetect.results import FAMILIES, Box
from tsdetect.video.images import IMAGE_SUFFIXES, find_images, read_image

type Entry = tuple[Path, str, Box | None]

LARGEST_TABLE_MB, LARGEST_COCO_MB = 200, 1000
MOST_PIXELS_A_SIDE = 10**6
# 1,024 and 1.024 are both likely pixels, whether the mark groups thousands or begins decimals.
MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]?([.,])[0-9]{3}")
CLASS_COLUMNS = ("id", "family", "name")
LABEL_HEADING = re.compile(r"(labels?|class(es)?|class-?id|famil(y|ies)|signs?|tags?)-?\d*")
YES, NO = {"1", "yes", "y", "true", "x"}, {"", "0", "no", "n", "false"}


def tidy(label: str) -> str:
    """One spelling for `No Entry` and `no_entry`, and for `07`, `7` and `7.0`."""
    label = re.sub(r"[\s_]+", "-", label.strip().lower())
    number = re.fullmatch(r"(\d+)([.,]0+)?", label)
    return str(int(number[1])) if number else label


def read_table(path: Path) -> list[tuple[int, list[str]]]:
    """The numbered rows that are not blank, split at the separator that most rows hold."""
    text = _text(path)
    lines = text[:100_000].splitlines()

    def evidence(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        split = [row for row in rows if len(row) > 1]
        return sum(any(map(_is_image, row)) for row in split), len(split)

    try:
        separator = max(",;\t|", key=evidence)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise TsdetectError(f"{path}: not a table of labels ({error})") from None
    return [(line, row) for line, row in rows if any(row)]


def read_classes(folder: Path) -> dict[str, tuple[str, str | None]]:
    """The nearest `classes.csv`, whose columns are id, family and, if wanted, name."""
    for parent in (folder, *folder.resolve().parents[:2]):
        if (parent / "classes.csv").is_file():
            rows = [[*row, "", ""] for _, row in read_table(parent / "classes.csv")]
            headers = ([tidy(cell) for cell in row] for row in rows)
            header = next((row for row in headers if {"id", "family"} <= set(row)), None)
            if header:  # Its columns may come in any order.
                columns = [header.index(key) if key in header else -1 for key in CLASS_COLUMNS]
                rows = [[(row + [""] * len(header))[i] for i in columns] for row in rows]
            return {tidy(row[0]): (tidy(row[1]), row[2] or None) for row in rows if row[1]}
    return {}


def read_csv(path: Path) -> Iterator[Entry]:
    """An image and its labels a row, or a column of yes and no for each family."""
    above, rows = _split_at_first_image(path)
    column = next(i for i, cell in enumerate(rows[0][1]) if _is_image(cell))
    header = [tidy(cell) for cell in above[-1]] if above and sum(map(bool, above[-1])) > 1 else []
    named = [i for i, heading in enumerate(header) if LABEL_HEADING.fullmatch(heading)]
    others = [cell for _, row in rows for i, cell in enumerate(row) if i != column]
    flags = bool(header) and not named and all(tidy(cell) in YES | NO for cell in others)
    if not (named or flags) and sum(map(bool, header)) > 2:
        raise TsdetectError(
            f"{path}: several columns could hold labels; head the right one `labels`"
        )
    for line, row in rows:
        image = _image(path, line, row, column)
        cells = {i: cell for i, cell in enumerate(row) if i != column and cell}
        if named:  # Unquoted labels may spill past the last heading.
            cells = {i: cell for i, cell in cells.items() if i in named or i >= len(header)}
        if flags:
            cells = {i: header[i] for i in cells if i < len(header) and tidy(cells[i]) in YES}
        yield image, "", None
        for part in re.split(r"[,;|+\n]", ",".join(cells.values())):
            words = part.split()
            for label in words if all(tidy(word) in FAMILIES for word in words) else [part]:
                yield image, label, None


def read_gt(path: Path) -> Iterator[Entry]:
    """A list of boxes, where the images around it that it does not list are negatives."""
    yield from ((image, "", None) for image in find_images(path.parent))
    yield from read_boxes(path)


def read_boxes(path: Path) -> Iterator[tuple[Path, str, Box]]:
    """Lines of `file;left;top;right;bottom;label`, in inclusive pixels."""
    rows = _split_at_first_image(path)[1]
    plain = (cell for _, row in rows for cell in row[1:5] if not MAYBE_THOUSANDS.fullmatch(cell))
    decimal_marks = {mark for cell in plain for mark in ".," if mark in cell}
    for line, row in rows:
        grouped = [
            found[0]
            for cell in row[1:5]
            if (found := MAYBE_THOUSANDS.fullmatch(cell)) and found[1] not in decimal_marks
        ]
        if any(row[6:]):  # Unquoted, such a number spills into the next column.
            grouped += re.findall(r"(?<=,)[1-9],[0-9]{3}(?=,)", ",".join(row))
        if grouped:
            raise TsdetectError(
                f"{path}, line {line}: {grouped[0]} could be thousands or decimals; "
                "write whole pixels with no separator"
            )
        try:
            left, top, right, bottom = (_number(cell, MOST_PIXELS_A_SIDE) for cell in row[1:5])
            (label,) = filter(None, row[5:6])
        except ValueError:
            raise TsdetectError(
                f"{path}, line {line}: expected file;left;top;right;bottom;label with four "
                f"numbers of pixels, not {';'.join(row)[:80]}"
            ) from None
        yield _image(path, line, row, 0), label, (left, top, right + 1, bottom + 1)


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str


class _CocoCategory(msgspec.Struct):
    id: int
    name: str


class _CocoBox(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: Box


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoBox]


def read_coco(path: Path) -> Iterator[Entry]:
    try:
        coco = msgspec.json.decode(_text(path, LARGEST_COCO_MB), type=_Coco, strict=False)
        folder = path.parent / "images" if (path.parent / "images").is_dir() else path.parent
        images = {
            image.id: beside
            if (beside := path.parent / image.file_name).is_file()
            else folder / image.file_name
            for image in coco.images
        }
        names = {category.id: category.name for category in coco.categories}
        yield from ((image, "", None) for image in images.values())
        for box in coco.annotations:
            x, y, width, height = (_number(str(side), MOST_PIXELS_A_SIDE) for side in box.bbox)
            yield images[box.image_id], names[box.category_id], (x, y, x + width, y + height)
    except (msgspec.MsgspecError, KeyError, ValueError) as error:
        raise TsdetectError(f"{path}: not a valid COCO file ({error!r})") from None


def read_yolo(root: Path, images: Path, labels: Path) -> Iterator[Entry]:
    """`labels/` mirrors `images/`; class names are in `classes.txt` or `data.yaml`."""
    names: list[str] | dict[int, str] = []
    if (root / "classes.txt").is_file():
        names = _text(root / "classes.txt").strip().splitlines()
    elif (root / "data.yaml").is_file():
        try:
            names = yaml.safe_load(_text(root / "data.yaml"))["names"]
        except yaml.YAMLError, KeyError, TypeError:
            raise TsdetectError(
                f"{root / 'data.yaml'}: expected YAML with a list `names`"
            ) from None
    names = dict(enumerate(names)) if isinstance(names, list) else names  # So that -1 is no class.
    for image in find_images(images):
        yield image, "", None
        path = labels / image.relative_to(images).with_suffix(".txt")
        lines = _text(path).splitlines() if path.is_file() else []
        height, width = read_image(image).shape[:2] if lines else (0, 0)
        for number, fields in enumerate(map(str.split, lines), 1):
            try:
                if fields:
                    x, y, w, h = (_number(field, 2) for field in fields[1:])
                    box = (x - w / 2) * width, (y - h / 2) * height
                    label = str(names[int(tidy(fields[0]))]) if names else fields[0]
                    yield image, label, (*box, box[0] + w * width, box[1] + h * height)
            except ValueError, LookupError:
                raise TsdetectError(
                    f"{path}, line {number}: expected a known class, then x y width height "
                    "as shares of the image"
                ) from None


def _text(path: Path, largest_mb: int = LARGEST_TABLE_MB) -> str:
    if path.stat().st_size > largest_mb * 10**6:
        raise TsdetectError(f"{path}: past the limit of {largest_mb} MB for such a file of labels")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise TsdetectError(f"{path}: not UTF-8 text; save it again as UTF-8") from None


def _number(cell: str, most: float) -> float:
    number = float(cell.replace(",", "."))
    if not abs(number) <= most:  # NaN too.
        raise ValueError(cell)
    return number


def _is_image(cell: str) -> bool:
    return PurePath(cell.strip()).suffix.lower() in IMAGE_SUFFIXES


def _split_at_first_image(path: Path) -> tuple[list[list[str]], list[tuple[int, list[str]]]]:
    """The title and header rows, and the numbered rows of data."""
    rows = read_table(path)
    for start, (_, row) in enumerate(rows):
        if any(map(_is_image, row)):
            return [row for _, row in rows[:start]], rows[start:]
    raise TsdetectError(f"{path}: no row names an image file; write rows such as `a.jpg,stop`")


def _image(path: Path, line: int, row: list[str], column: int) -> Path:
    if column >= len(row) or not _is_image(row[column]):
        raise TsdetectError(f"{path}, line {line}: expected an image file in column {column + 1}")
    return path.parent / row[column].replace("\\", "/")
