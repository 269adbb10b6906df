from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image

from samples.mounted import Camera, MountedDrive
from samples.world import START, RoadSign
from tsdetect.geo.exif import read_exif
from tsdetect.geo.route import Position
from tsdetect.results import Detection
from tsdetect.survey.observing import Observer
from tsdetect.survey.photos import locate_photos
from tsdetect.survey.stored import Survey, load_survey, save_survey

STOP, YIELD = "regulatory--stop--g1", "regulatory--yield--g1"
SIGNS = [
    RoadSign(STOP, 30, 3, 2.3),
    RoadSign(STOP, 30, 3, 3.1),
    RoadSign(STOP, 30, -6.5, 2.3),
    RoadSign(STOP, 55, 3, 2.3),
    RoadSign(YIELD, 70, 3, 2.3),
]
DRIVE = MountedDrive(SIGNS, 6, 12, rate=2, camera=Camera(65))
BASE = ExifTags.Base


def sexagesimal(degrees):
    return int(degrees), int(degrees % 1 * 60), round(degrees * 3600 % 60, 4)


def photograph(folder, drive=DRIVE, geotagged=True, hours=2, zone=None):
    """The survey of a photo at each of the drive's times, and the true sign of each box."""
    survey, truth = Survey(source=str(folder), signs=[], stills=True), []
    observer, image = Observer(survey), np.zeros((72, 128, 3), "u1")
    for index, time in enumerate(drive.times):
        exif, clock = Image.Exif(), START + timedelta(hours=hours, seconds=time)
        exif[ExifTags.IFD.Exif] = {
            BASE.DateTimeOriginal: f"{clock:%Y:%m:%d %H:%M:%S}",
            BASE.SubsecTimeOriginal: f"{clock:%f}",
        } | ({BASE.OffsetTimeOriginal: zone} if zone else {})
        if geotagged:
            north, east = map(sexagesimal, drive.position(time))
            exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: north, 3: "E", 4: east}
        Image.fromarray(image).save(path := folder / f"{99 - index}.jpg", exif=exif)
        boxes = {i: box for i, box in drive.boxes(time).items() if box[3] - box[1] > 14}
        found = [
            Detection(np.divide(box, 10), 0.9, drive.signs[i].family) for i, box in boxes.items()
        ]
        shot = {"image": image, "source": str(path), "index": index, "detections": found}
        observer.add(SimpleNamespace(time=None, **shot))
        truth += boxes
    save_survey(survey, folder)
    return load_survey(folder, folder), truth


def check(survey, truth, drive=DRIVE):
    pairs = {(sign.track, index) for sign, index in zip(survey.signs, truth, strict=True)}
    assert len(pairs) == len({track for track, _ in pairs}) == len(SIGNS)
    for sign, index in zip(survey.signs, truth, strict=True):
        true = Position(*drive.sign_position(index), None)
        assert true.metres_to(Position(sign.latitude, sign.longitude, None)) < sign.accuracy_m < 12
        assert sign.side == drive.sign_side(index) and 0 <= sign.seen - START.timestamp() < 6
    assert len(survey.route[0]) == len(drive.times) and survey.looks_back == drive.rear


@pytest.mark.parametrize("drive", [DRIVE, replace(DRIVE, rear=True)])
def test_the_boxes_of_one_sign_share_a_track_and_a_place(tmp_path, drive):
    survey, truth = photograph(tmp_path, drive)
    assert locate_photos(survey, tmp_path, None, None) == []
    check(survey, truth, drive)


@pytest.mark.parametrize(
    ("hours", "zone", "offset"),
    [(2, None, None), (0, None, None), (-5, "-05:00", None), (1, None, -3600)],
)
def test_a_track_places_photos_without_positions(tmp_path, hours, zone, offset):
    survey, truth = photograph(tmp_path, geotagged=False, hours=hours, zone=zone)
    (tmp_path / "t.gpx").write_text(DRIVE.gpx())
    assert locate_photos(survey, tmp_path, tmp_path / "t.gpx", offset) == []
    check(survey, truth)


def test_photos_off_the_track_name_the_option(tmp_path):
    survey, _ = photograph(tmp_path, geotagged=False, hours=1)
    (tmp_path / "t.gpx").write_text(DRIVE.gpx())
    (note,) = locate_photos(survey, tmp_path, tmp_path / "t.gpx", None)
    assert "12 of 12 photos" in note and "--gpx-offset" in note
    assert {(sign.latitude, sign.track, sign.seen) for sign in survey.signs} == {(None,) * 3}


def test_a_lone_photo_is_placed_by_its_compass_and_lens(tmp_path):
    survey, _ = photograph(tmp_path, replace(DRIVE, signs=SIGNS[:1], seconds=0.5))
    locate_photos(survey, tmp_path, None, None)
    (sign,) = survey.signs
    assert sign.latitude == sign.camera_latitude and sign.accuracy_m > 30 and sign.facing is None
    with Image.open(tmp_path / "99.jpg") as image:
        exif = image.getexif()
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSImgDirection] = 67.0
        exif.get_ifd(ExifTags.IFD.Exif)[BASE.FocalLengthIn35mmFilm] = 30
        image.copy().save(tmp_path / "99.jpg", exif=exif)
    locate_photos(survey, tmp_path, None, None)
    true = Position(*DRIVE.sign_position(0), None)
    assert true.metres_to(Position(sign.latitude, sign.longitude, None)) < 4
    assert (sign.facing, sign.side, sign.heading) == (247, "right", 67)


def test_exif_gives_the_other_hemispheres_and_the_satellites_time(tmp_path):
    exif = Image.Exif()
    place = {1: "S", 2: (33, 30, 36), 3: "W", 4: (70, 15, 0), 17: 45.0}
    exif[ExifTags.IFD.GPSInfo] = place | {7: (9, 30, 0), 29: "2026:06:14"}
    exif[ExifTags.IFD.Exif] = {BASE.DateTimeOriginal: "    :  :     :  :  "}
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    photo = read_exif(tmp_path / "a.jpg")
    assert photo.position == pytest.approx((-33.51, -70.25, 45)) and np.isnan(photo.clock)
    assert photo.utc == START.timestamp() and read_exif(tmp_path / "none.jpg").position is None
