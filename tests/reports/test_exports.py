import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import gpxpy
import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from tsdetect.reports.exports import write_sign_list
from tsdetect.reports.labels import LabelWriter
from tsdetect.results import Detection
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign, to_jpeg

AWKWARD = '=1+1;@x "Straße" <img src=x onerror=alert(1)><!--<script> & #?.mp4'
KINDS = ("prohibitory", "regulatory--maximum-speed-limit-50"), ("stop", None), ("danger", None)
PICTURE = to_jpeg(np.full((30, 30, 3), 99, np.uint8))


def survey(source="drive.mp4", count=3):
    """Every third sign has no position."""
    signs = []
    for n in range(count):
        family, name = KINDS[n % 3]
        times = dict.fromkeys(("first_time", "best_time", "last_time"), 10 + n % 3 * 0.3)
        place = (
            {"latitude": 53 + n / 1e3, "longitude": -9.5, "heading": 359.99} if n % 3 < 2 else {}
        )
        score = 0.5 + n % 3 / 10
        signs.append(
            Sign(
                track=n + 1,
                family=family,
                name=name,
                score=score,
                picture=PICTURE,
                **times,
                **place,
            )
        )
    route = [[(53.0, -9.5), (53.001, -9.5)]]
    return Survey(source=source, signs=signs, start=10, end=11, route=route)


def read_csv(folder):
    return list(csv.DictReader((folder / "signs.csv").read_text("utf-8-sig").splitlines()))


def test_the_three_lists_agree(tmp_path):
    write_sign_list(tmp_path, {tmp_path: survey()})
    rows = read_csv(tmp_path)
    assert (
        (tmp_path / "signs.csv")
        .read_text()
        .startswith(
            "id,family,name,score,source,first_time,best_time,last_time,latitude,longitude,heading,crop"
        )
    )
    assert [(r["latitude"], r["heading"]) for r in rows] == [
        ("53.0", "0.0"),
        ("53.001", "0.0"),
        ("", ""),
    ]
    assert all((tmp_path / row["crop"]).read_bytes() == PICTURE for row in rows)
    limit, stop = json.loads((tmp_path / "signs.geojson").read_text())["features"]
    assert limit["geometry"]["coordinates"] == [-9.5, 53]
    assert (limit["properties"]["maxspeed"], stop["properties"]["highway"]) == ("50", "stop")
    points = gpxpy.parse((tmp_path / "signs.gpx").read_text()).waypoints
    assert [(p.name, p.latitude) for p in points] == [
        ("maximum speed limit 50", 53),
        ("stop", 53.001),
    ]


@pytest.mark.parametrize("odd", ["\uffff", "\ufffe", "\x00\x1b\x85", "\udcff", "]]>&"])
def test_any_file_name_gives_well_formed_gpx(tmp_path, odd):
    write_sign_list(tmp_path, {tmp_path: survey(f"a{odd}.mp4")})
    assert ElementTree.parse(tmp_path / "signs.gpx").findtext(".//{*}src").endswith(".mp4")


def test_file_names_are_not_formulas(tmp_path):
    write_sign_list(tmp_path, {tmp_path: survey(AWKWARD)})
    row = read_csv(tmp_path)[0]
    assert row["source"].startswith("'=1+1;'@x \"Straße\"")
    assert row["longitude"] == "-9.5"


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's ogrinfo")
@pytest.mark.parametrize("name", ["signs.geojson", "signs.gpx"])
def test_gdal_reads_the_points(tmp_path, name):
    write_sign_list(tmp_path, {tmp_path: survey(AWKWARD + "\x01\udcff")})
    read = subprocess.run(
        ["ogrinfo", "-ro", "-al", tmp_path / name], capture_output=True, text=True
    )
    assert (read.returncode, read.stderr) == (0, "")
    assert "POINT (-9.5 53.001)" in read.stdout
    assert "maxspeed=50" in read.stdout


def write_labels(folder, format):
    writer = LabelWriter(folder, format, ["danger", "stop"])
    image = np.zeros((100, 200, 3), np.uint8)
    writer.add(image, "a.png", [Detection((180, 10, 210, 30), 0.9, "stop")])
    writer.add(image, "a.jpg", [])
    writer.close()


def test_coco_labels_load_in_pycocotools(tmp_path):
    write_labels(tmp_path, "coco")
    coco = COCO(tmp_path / "annotations.json")
    (label,) = coco.anns.values()
    assert (label["bbox"], coco.cats[label["category_id"]]["name"]) == ([180, 10, 20, 20], "stop")
    listed = {image["file_name"] for image in coco.imgs.values()}
    assert listed == {path.name for path in (tmp_path / "images").iterdir()} == {"a.jpg", "a-2.jpg"}


def test_yolo_labels_are_clipped_and_normalised(tmp_path):
    write_labels(tmp_path, "yolo")
    assert np.loadtxt(tmp_path / "labels" / "a.txt").tolist() == [1, 0.95, 0.2, 0.1, 0.2]
    assert (tmp_path / "labels" / "a-2.txt").read_text() == ""
    assert yaml.safe_load((tmp_path / "data.yaml").read_text())["names"] == {0: "danger", 1: "stop"}
