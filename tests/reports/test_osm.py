"""Tags that OpenStreetMap's mappers would write, and that say no more than the sign does."""

import csv
import json
from pathlib import Path

import pytest
from lxml import etree

from tsdetect.errors import TsdetectError
from tsdetect.reports.exports import write_sign_list
from tsdetect.reports.osm import meanings, node_tags, osm_tags
from tsdetect.reports.osm_extract import read_extract
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

PLACES = {"DE": (53, 10), "FR": (47, 2), "GB": (53, -1.5), "US": (40, -100), "IT": (45, 9)}
LIMIT, HEIGHT = "regulatory--maximum-speed-limit-30", "regulatory--height-limit"
PICTOGRAMS = Path(__file__).parents[3] / "shared" / "data" / "pictograms"


def sign(name, country="DE", family="prohibitory", **more):
    place = dict(zip(("latitude", "longitude"), PLACES[country], strict=True))
    return Sign(family=family, name=name, score=0.9, picture=b"", **place, **more)


def plate(name=None, **more):
    return sign(name, family="plate", **more)


@pytest.mark.parametrize(
    ("seen", "tags"),
    [
        (sign(LIMIT), "traffic_sign=DE:274-30|maxspeed=30"),
        (sign(LIMIT, "FR"), "traffic_sign=FR:B14[30]|maxspeed=30"),
        (sign(LIMIT, "GB"), "traffic_sign=GB:670[30]|maxspeed=30 mph"),
        (sign(LIMIT, "US", unit="mph"), "traffic_sign=US:R2-1[30]|maxspeed=30 mph"),
        (sign(LIMIT, "IT"), "traffic_sign=maxspeed|maxspeed=30"),
        (sign(HEIGHT, value=3.5, unit="m"), "traffic_sign=DE:265[3.5]|maxheight=3.5"),
        (sign(HEIGHT), "traffic_sign=DE:265"),
        (sign(HEIGHT, "US", value=12.5, unit="ft"), "traffic_sign=maxheight|maxheight=12'6\""),
        (
            sign("regulatory--weight-limit", "US", value=10, unit="t"),
            "traffic_sign=maxweight|maxweight=10 st",
        ),
        (sign(None, "US", "stop", facing=359.7), "traffic_sign=US:R1-1|direction=0"),
        (sign(None, "DE", "danger"), "traffic_sign=yes|description=danger"),
        (sign(LIMIT, in_force=False), ""),
    ],
)
def test_a_node_has_its_national_code_and_units(seen, tags):
    assert node_tags(seen) == dict(tag.split("=") for tag in tags.split("|") if tag)


@pytest.mark.parametrize(
    ("plates", "rule"),
    [
        ([None], {}),
        (["complementary--time-restrictions"], {}),
        (["complementary--when-wet", None], {}),
        (["complementary--when-wet"], {"maxspeed:conditional": "30 @ wet"}),
        (["complementary--trucks"], {"maxspeed:hgv": "30"}),
    ],
)
def test_a_plate_leaves_no_unconditional_rule(plates, rule):
    assert osm_tags(sign(LIMIT), list(map(plate, plates))) == rule | {"traffic_sign": "maxspeed"}


def test_no_export_has_a_rule_that_a_plate_or_tape_puts_in_doubt(tmp_path):
    signs = [sign(LIMIT, track=1), plate(track=2, above=1), sign(LIMIT, track=3, in_force=False)]
    signs += [sign(None, family="stop", track=4), plate(track=5, above=4)]
    write_sign_list(tmp_path, {tmp_path: Survey(source="a.mp4", signs=signs)})
    rows = list(csv.DictReader((tmp_path / "signs.csv").read_text().splitlines()))
    assert [(row["plates"], row["unit"]) for row in rows[:3:2]] == [("2", "km/h"), ("", "km/h")]
    for name in ("signs.csv", "signs.gpx"):
        assert not any(rule in (tmp_path / name).read_text() for rule in ("maxspeed=", "highway"))
    for feature in json.loads((tmp_path / "signs.geojson").read_text())["features"]:
        assert not feature["properties"].keys() & {"maxspeed", "highway"}
    root = etree.parse(tmp_path / "signs.osm").getroot()
    assert (root.get("version"), [node.get("id") for node in root]) == ("0.6", ["-1", "-4"])
    assert {tag.get("k") for tag in root.iter("tag")} == {"traffic_sign", "fixme"}


@pytest.mark.parametrize("country", PLACES)
def test_every_code_is_read_back_as_its_sign(tmp_path, country):
    signs = [
        sign(one.name.replace("N", "40"), country, one.family, track=track, facing=10.0)
        for track, one in enumerate(meanings().values(), 1)
        if one.codes.get(country) or one.word
    ]
    write_sign_list(tmp_path, {tmp_path: Survey(source="a.mp4", signs=signs)})
    read = read_extract(tmp_path / "signs.osm")
    for written, known in zip(signs, read, strict=True):
        assert written.name in known.names and known.sign.facing == 10


@pytest.mark.skipif(not PICTOGRAMS.is_dir(), reason="needs the pictograms in ../shared")
def test_the_table_has_only_real_names():
    drawn = {path.stem.rpartition("--")[0] for path in PICTOGRAMS.iterdir()}
    assert {name.replace("N", "40") for name in meanings()} - drawn == set()


def extract(tmp_path, tags, way="", encoding="utf-8"):
    pairs = "".join('<tag k="{}" v="{}"/>'.format(*tag.split("=")) for tag in tags.split("|"))
    text = (
        f'<?xml version="1.0" encoding="{encoding}"?><osm version="0.6">{way}'
        f'<node id="1" lat="53" lon="10">{pairs}</node><node id="2" lat="53" lon="10.001"/>'
        '<node id="3" action="delete" lat="5" lon="1"><tag k="highway" v="stop"/></node></osm>'
    )
    (tmp_path / "map.osm").write_text(text, encoding)
    return read_extract(tmp_path / "map.osm")


@pytest.mark.parametrize(
    ("tags", "signs"),
    [
        ("highway=stop", [("stop", None)]),
        ("traffic_sign=maxspeed|maxspeed=30 mph", [("maximum speed limit 30", 30)]),
        ("traffic_sign=DE:274[70]", [("maximum speed limit 70", 70)]),
        ("traffic_sign=DE:274-53", [("maximum speed limit 30", 30)]),
        ("traffic_sign=DE:274|maxspeed=50", [("maximum speed limit 50", 50)]),
        ("traffic_sign=DE:262-5,5", [("weight limit", 5.5)]),
        ("traffic_sign=DE:265[3,8],1020-30; 205", [("height limit", 3.8), ("yield", None)]),
        ("traffic_sign=DE:136-10;DE:222-20", [("children", None), ("keep right", None)]),
        ("traffic_sign=FR:AB3a,M9c", [("yield", None)]),
        ("traffic_sign=hazard|hazard=slippery", [("slippery road surface", None)]),
        ("traffic_sign=NL:A1", [("", None)]),
        ("traffic_sign=none", []),
        ("highway=crossing", []),
    ],
)
def test_signs_are_read_as_mappers_write_them(tmp_path, tags, signs):
    assert [(k.sign.label, k.sign.value) for k in extract(tmp_path, tags)] == signs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("direction", "facing"), [("forward", 270), ("backward", 90), ("NNE", 22.5), ("both", None)]
)
def test_a_direction_may_be_that_of_a_way(tmp_path, direction, facing, encoding):
    way = '<way id="1"><nd ref="1"/><nd ref="2"/><tag k="highway" v="primary"/></way>'
    (known,) = extract(tmp_path, f"highway=stop|direction={direction}", way, encoding)
    assert (known.sign.facing, known.road) == (facing, 90)


@pytest.mark.parametrize(
    "text",
    ["", "\0\0PBF", "<gpx/>", "<osm><node", '<osm><node id="1"><tag k="highway" v="stop"/></node>'],
)
def test_a_broken_extract_is_named(tmp_path, text):
    (tmp_path / "map.osm").write_text(text)
    with pytest.raises(TsdetectError, match=r"map\.osm|node 1"):
        read_extract(tmp_path / "map.osm")
