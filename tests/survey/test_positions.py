import re
import shutil
from datetime import UTC, datetime, timedelta, timezone

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from tsdetect.errors import TsdetectError
from tsdetect.geo.gps import Route, read_gpx
from tsdetect.survey.positions import locate
from tsdetect.survey.stored import Survey
from tsdetect.tracking.signs import Sign

START = datetime(2026, 6, 14, 9, 30, tzinfo=UTC)
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")


def gpx_text(seconds=range(11), version="1.1", zone=UTC):
    """Due north from 53 N 10 E, at 0.0001 degrees a second."""
    schema = version.replace(".", "/")
    points = "\n".join(
        f'<trkpt lat="{53 + second / 1e4:.7f}" lon="10">'
        f"<time>{(START + timedelta(seconds=second)).astimezone(zone).isoformat()}</time></trkpt>"
        for second in seconds
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<gpx version="{version}" xmlns="http://www.topografix.com/GPX/{schema}">'
        f"<trk><name>Straße</name><trkseg>{points}</trkseg></trk></gpx>"
    ).replace("+00:00", "Z")


def survey_of(path, recorded=START, times=(4.5,)):
    """Ten seconds of video with a sign last seen at each of `times`."""
    with av.open(str(path), "w") as container:
        if recorded:
            container.metadata["creation_time"] = recorded.isoformat()
        stream = container.add_stream("mpeg4", 1, width=16, height=16)
        for _ in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "u1"))))
        container.mux(stream.encode())
    return Survey(source=str(path), signs=[sign(last_time=time) for time in times], end=9)


def sign(**fields):
    return Sign(family="stop", name=None, score=0.9, picture=b"", **fields)


def fix(sign):
    return sign.latitude, sign.longitude, sign.heading


EXPECTED = pytest.approx((53.00045, 10, 0), abs=1e-7)
VARIANTS = {
    "plain": gpx_text().encode(),
    "1.0": gpx_text(version="1.0").encode(),
    "segments": re.sub('(<trkpt lat="53.0005)', r"</trkseg><trkseg>\1", gpx_text()).encode(),
    "tracks": re.sub(
        '(<trkpt lat="53.0005)', r"</trkseg></trk><trk><trkseg>\1", gpx_text()
    ).encode(),
    "zone": gpx_text(zone=timezone(timedelta(hours=5, minutes=30))).encode(),
    "west": gpx_text(zone=timezone(-timedelta(hours=3, minutes=30))).encode(),
    "no zone": gpx_text().replace("Z<", "<").encode(),
    "fractions": gpx_text(np.arange(0, 10, 0.35)).encode(),
    "short fractions": gpx_text(np.arange(0.5, 10)).replace(".500000", ".5").encode(),
    "long fractions": gpx_text(np.arange(0.5, 10)).replace(".500000", ".5000000").encode(),
    "out of order": gpx_text([*range(10, -1, -1), 4]).encode(),
    "padded": ("\n" + gpx_text().replace("<time>", "<time>\n ")).replace("\n", "\r\n").encode(),
    "mark": gpx_text().encode("utf-8-sig"),
    "latin": gpx_text().replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "utf-16": gpx_text().replace("UTF-8", "UTF-16").encode("utf-16"),
    "no fix": gpx_text().replace('"53.0004000" lon="10"', '"0" lon="0"').encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_gpx_of_other_programs_gives_the_same_position(tmp_path, variant, monkeypatch):
    monkeypatch.setenv("PATH", "")  # ExifTool is optional, and slow to start
    (tmp_path / "a.GPX").write_bytes(VARIANTS[variant])
    survey = survey_of(tmp_path / "a.mp4")
    assert locate(survey) == []
    assert fix(survey.signs[0]) == EXPECTED
    assert len(survey.route) == 1


@pytest.mark.parametrize(("hours", "advice"), [(2, -7200), (-5, 18000), (48, -172800)])
def test_a_wrong_clock_gives_no_position_but_the_offset_that_mends_it(tmp_path, hours, advice):
    (track := tmp_path / "track.gpx").write_text(gpx_text(), "utf-8")
    survey = survey_of(tmp_path / "a.mp4", START + timedelta(hours=hours))
    (note,) = locate(survey, track)
    assert str(timedelta(hours=abs(hours), seconds=-10)) in note
    assert note.endswith(f"--gpx-offset {advice}")
    assert survey.signs[0].latitude is None
    assert locate(survey, track, advice) == []
    assert fix(survey.signs[0]) == EXPECTED


def test_a_video_without_a_clock_is_aligned_only_with_a_track_of_its_length(tmp_path):
    survey = survey_of(tmp_path / "a.mp4", recorded=None)
    (short := tmp_path / "short.gpx").write_text(gpx_text(), "utf-8")
    (long := tmp_path / "long.gpx").write_text(gpx_text(range(-60, 60)), "utf-8")
    assert "no recording time" in locate(survey, short)[0]
    assert fix(survey.signs[0]) == EXPECTED
    assert "--gpx-offset" in locate(survey, long)[0]
    assert survey.signs[0].latitude is None
    locate(survey, long, 60)
    assert fix(survey.signs[0]) == EXPECTED


def test_a_time_in_the_name_serves_once_the_offset_is_given(tmp_path):
    survey = survey_of(tmp_path / "2026_0614_113000_F.mp4", recorded=None)
    (track := tmp_path / "track.gpx").write_text(gpx_text(range(-60, 60)), "utf-8")
    assert "in its name" in locate(survey, track)[0]
    locate(survey, track, -7200)
    assert fix(survey.signs[0]) == EXPECTED


def test_no_position_in_a_gap_or_past_the_end(tmp_path):
    (tmp_path / "a.gpx").write_text(gpx_text([-60, -59, 3, 4, 5]), "utf-8")
    survey = survey_of(tmp_path / "a.mp4", times=(1, 4.5, 8))
    assert "2 of 3 signs have no position" in locate(survey)[0]
    assert [sign.latitude is None for sign in survey.signs] == [True, False, True]


@pytest.mark.parametrize("text", ["", "<gpx", "<html/>", re.sub("<time>.*</time>", "", gpx_text())])
def test_a_bad_gpx_is_named(tmp_path, text):
    (path := tmp_path / "bad.gpx").write_text(text, "utf-8")
    with pytest.raises(TsdetectError, match=r"bad\.gpx"):
        read_gpx(path)


def test_a_standing_car_keeps_its_heading_and_place():
    route = Route([(0, 50, 8, 0), (1, 50, 8.0002, 0), (60, 50.000005, 8.0002, 0)])
    assert route.at(30) == pytest.approx((50, 8.0002, 90), abs=3)
    assert Route([(0, 50, 8, 0), (1, 50.000005, 8, 0)]).at(0.5).heading is None


@given(st.floats(-80, 80), st.sampled_from([179.9999, -179.9999, 12.0]), st.floats(0, 1))
def test_positions_lie_between_their_fixes_even_across_the_date_line(latitude, longitude, time):
    onward = (longitude + 0.0002 + 180) % 360 - 180
    found = Route([(0, latitude, longitude, 0), (1, latitude, onward, 0)]).at(time)
    assert (found.longitude - longitude + 180) % 360 - 180 == pytest.approx(0.0002 * time, abs=1e-9)
    assert abs(found.longitude) <= 180


@needs_exiftool
def test_gopro_track_is_read_from_the_video(shared_data):
    video = shared_data / "formats" / "gopro_max_gpmf.mp4"
    survey = Survey(source=str(video), signs=[sign(last_time=t) for t in (5.005, 10.47)], end=10.5)
    assert locate(survey) == []
    assert fix(survey.signs[0])[:2] == pytest.approx((33.1267192, -117.3273), abs=1e-4)
    assert survey.signs[0].latitude == pytest.approx(33.1267192, abs=1e-7)
    assert len(survey.route[0]) >= 11


def test_stills_take_exif_positions(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {
        1: "S",
        2: (33.0, 30.0, 36.0),
        3: "W",
        4: (70.0, 15.0, 0.0),
        17: 45.0,
    }
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    Image.new("RGB", (8, 8)).save(tmp_path / "b.jpg")
    signs = [sign(image=str(tmp_path / name)) for name in ("a.jpg", "b.jpg")]
    locate(Survey(source=str(tmp_path), signs=signs, stills=True))
    assert fix(signs[0]) == pytest.approx((-33.51, -70.25, 45))
    assert fix(signs[1]) == (None, None, None)
