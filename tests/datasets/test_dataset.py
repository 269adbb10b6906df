import json
import shutil

import cv2
import numpy as np
import pytest

from tsdetect.datasets.dataset import Example, label_matrix, read_dataset, split
from tsdetect.errors import TsdetectError

EXPECTED = {"a.png": ("no-entry", "stop"), "b.png": ("stop",), "c.png": ()}


@pytest.fixture
def folder(tmp_path):
    for shade, name in enumerate(EXPECTED):
        cv2.imwrite(str(tmp_path / name), np.full((50, 100, 3), shade, np.uint8))
    return tmp_path


def labels_of(path, **options):
    return {example.path.name: example.labels for example in read_dataset(path, **options)}


@pytest.mark.parametrize(
    "text",
    [
        "image,labels\na.png,stop|no-entry\nb.png,stop\nc.png,\n",
        "a.png,stop,no-entry\nb.png,stop\nc.png\n",
        "a.png,stop no-entry\nb.png,stop\nc.png,none\n",
        "image,labels\na.png,stop;no-entry\nb.png,stop\nc.png,\n",
        '\ufeffImage;Labels\r\na.png;"Stop; No Entry"\r\n;\r\n\r\nb.png; STOP \r\nc.png;\r\n',
        "a.png;stop, no-entry\nb.png;stop\nc.png;\n",
        "Signs, May\n\nlabel;file;note\nstop;a.png;x\nno_entry;a.png;\nstop;b.png;\n;c.png;x\n",
        "file\tstop\tno-entry\na.png\t1\t1\nb.png\tyes\t0\nc.png\t0\t\n",
    ],
)
def test_a_csv_gives_the_same_labels_however_it_was_saved(folder, text):
    (folder / "labels.csv").write_bytes(text.encode())
    assert labels_of(folder) == labels_of(folder / "labels.csv") == EXPECTED


def test_a_folder_per_family_merges_copies(folder):
    for family, names in {"Stop": "ab", "no entry": "a", "negatives": "c"}.items():
        (folder / family).mkdir()
        for name in names:
            shutil.copy(folder / f"{name}.png", folder / family)
    assert labels_of(folder) == EXPECTED


def write_gt(folder):
    (folder / "classes.csv").write_text("id,family,name\n14,stop,\n17,no-entry,\n")
    (folder / "gt.txt").write_text("a.png;10;5;29;24;14\na.png;50;5;69;24;17\nb.png;1;1;20;20;14\n")


def write_coco(folder):
    boxes = [(1, 1, [10, 5, 20, 20]), (1, 2, [50, 5, 20, 20]), (2, 1, [1, 1, 20, 20])]
    coco = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(EXPECTED, 1)],
        "categories": [{"id": 1, "name": "stop"}, {"id": 2, "name": "no-entry"}],
        "annotations": [{"image_id": i, "category_id": c, "bbox": box} for i, c, box in boxes],
    }
    (folder / "annotations.json").write_text(json.dumps(coco))


def write_yolo(folder):
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for name in EXPECTED:
        shutil.move(folder / name, folder / "images")
    (folder / "data.yaml").write_text("names: [stop, no-entry]")
    (folder / "labels/a.txt").write_text("0 .2 .3 .2 .4\n\n1 .6 .3 .2 .4\n")
    (folder / "labels/b.txt").write_text("0 .11 .22 .2 .4\n")


@pytest.mark.parametrize("write", [write_gt, write_coco, write_yolo])
def test_boxes_are_read_only_when_asked_for(folder, write):
    write(folder)
    assert labels_of(folder) == EXPECTED
    assert not any(example.signs for example in read_dataset(folder))
    boxes = read_dataset(folder, boxes=True)[0].boxes
    np.testing.assert_allclose(boxes, [[10, 5, 30, 25], [50, 5, 70, 25]], atol=1e-4)


def test_the_columns_of_classes_may_come_in_any_order(folder):
    write_gt(folder)
    (folder / "classes.csv").write_text("Name,Family,ID\nhalt,stop,14\n,no-entry,17\n")
    assert labels_of(folder) == EXPECTED
    assert read_dataset(folder, boxes=True)[0].signs[0].name == "halt"


def test_labels_can_be_renamed_or_dropped(folder):
    write_gt(folder)
    assert labels_of(folder, renames={"14": "Halt", "17": "none"})["a.png"] == ("halt",)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels.csv", b"a.png,stop\nz.png,stop\n", "z.png: listed in the labels but missing"),
        ("labels.csv", b"a.png,stop\ntotal,1\n", "line 2"),
        ("labels.csv", b"image,kind,note\na.png,stop,dark\n", "several columns"),
        ("labels.csv", "a.png,stop".encode("utf-16"), "UTF-8"),
        ("labels.csv", b"", "no row names an image"),
        ("gt.txt", b"a.png;1;2;3;stop\n", "line 1"),
        ("gt.txt", b"a.png;30;2;3;20;stop\n", "no area"),
        ("gt.txt", b"a.png;1;2;30;20;stop\na.png;1,000;2;1,020;20;stop\n", "line 2: 1,000"),
        ("gt.txt", b"a.png;1.000;2;1.020;20;stop\n", "line 1: 1.000"),
        ("gt.txt", b"a.png,980,2,1,020,20,stop\n", "line 1: 1,020"),
        ("gt.txt", b"a.png;NaN;2;30;20;stop\n", "line 1.*NaN"),
        ("gt.txt", b"a.png;1;2;inf;20;stop\n", "line 1.*inf"),
        ("coco.json", b"{}", "not a valid COCO file"),
    ],
)
def test_bad_labels_name_their_cause(folder, name, content, cause):
    (folder / name).write_bytes(content)
    with pytest.raises(TsdetectError, match=cause):
        read_dataset(folder, boxes=True)


@pytest.mark.parametrize("mark", ".,")
def test_decimals_are_read_where_the_file_shows_its_mark(folder, mark):
    (folder / "gt.txt").write_text("a.png;1_250;2_500;129_000;24_5;stop\n".replace("_", mark))
    assert read_dataset(folder, boxes=True)[0].signs[0].box == (1.25, 2.5, 130, 25.5)


@pytest.mark.parametrize("line", ["0 nan .3 .2 .4", "0 20 15 20 20", "-1 .2 .3 .2 .4"])
def test_a_yolo_line_that_is_no_box_is_named(folder, line):
    write_yolo(folder)
    (folder / "labels/b.txt").write_text(line)
    with pytest.raises(TsdetectError, match=r"b\.txt, line 1"):
        read_dataset(folder)


@pytest.mark.parametrize("name", ["labels.csv", "gt.txt", "coco.json"])
def test_a_huge_file_is_refused_unread(folder, name):
    with (folder / name).open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(TsdetectError, match="past the limit"):
        read_dataset(folder)


def test_a_split_holds_out_its_share_of_a_rare_family(tmp_path):
    examples = [
        Example(tmp_path / f"{i}.png", ("rare",) if i % 30 == 0 else ("common",) * (i % 2))
        for i in range(600)
    ]
    training, validation = split(examples, 0.15, np.random.default_rng(0))
    assert sorted(training + validation, key=examples.index) == examples
    rare, common = label_matrix(validation, ["rare", "common"]).sum(axis=0)
    assert rare == 3
    assert 38 <= common <= 45
