import re
from datetime import timedelta, timezone

import numpy as np
import pytest

from tests.geo.drives import clip, gpx, gpx_text, located, nmea_text, second_of
from tsdetect.errors import TsdetectError
from tsdetect.geo.sources import read_track

pytestmark = pytest.mark.usefixtures("no_fixes_inside")
TEXT = gpx_text()
SIXTH = '(<trkpt lat="53.0006745)'
GPX = {
    "plain": TEXT,
    "1.0": gpx_text(version="1.0"),
    "no namespace": re.sub(' xmlns="[^"]*"', "", TEXT),
    "segments": re.sub(SIXTH, r"</trkseg><trkseg>\1", TEXT),
    "tracks": re.sub(SIXTH, r"</trkseg></trk><trk><trkseg>\1", TEXT),
    "zone": gpx_text(zone=timezone(timedelta(hours=5, minutes=30))),
    "west": gpx_text(zone=timezone(-timedelta(hours=3, minutes=30))),
    "no zone": TEXT.replace("Z<", "<"),
    "fractions": gpx_text(np.arange(0, 10, 0.35)),
    "short fractions": gpx_text(np.arange(0.5, 10)).replace(".500000", ".5"),
    "long fractions": gpx_text(np.arange(0.5, 10)).replace(".500000", ".5000000"),
    "out of order": gpx_text([*range(10, -1, -1), 4]),
    "padded": ("\n" + TEXT.replace("<time>", "<time>\n ")).replace("\n", "\r\n"),
    "no fix": TEXT.replace('"53.0005396" lon="10.0000000"', '"0" lon="0"'),
    "bad point": TEXT.replace('"53.0005396"', '"NaN"').replace('"53.0006745"', '""'),
    "bad time": TEXT.replace("2026-06-14T09:30:04Z", "soon"),
    "odd fields": TEXT.replace("</time>", "</time><ele>12,5</ele><fix>3D</fix><x:hr>9</x:hr>"),
    "decimal commas": TEXT.replace('lat="53.', 'lat="53,'),
    "ampersand": TEXT.replace("Straße", "A & B"),
    "unclosed": TEXT.partition("</trkseg>")[0],
    "cut in a point": TEXT[: TEXT.rindex("T09:30") + 6],
    "zeros after": TEXT[:-60] + "\0" * 100,
    "mark": TEXT.encode("utf-8-sig"),
    "latin": TEXT.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "undeclared latin": TEXT.encode("latin-1"),
    "utf-16": TEXT.replace("UTF-8", "UTF-16").encode("utf-16"),
    "utf-16be": TEXT.replace("UTF-8", "UTF-16").encode("utf-16-be"),
    "utf-16be that claims utf-8": ("\ufeff" + TEXT).encode("utf-16-be"),
}
NMEA = {
    "plain": nmea_text(),
    "other talker": nmea_text(talker="GN"),
    "time before each": nmea_text(prefix="[1781436600000]"),
    "other sentences": nmea_text(prefix="$GSENSOR,1,2,3\r\n$GPVTG,0.0,T,,M,29.2,N,54.1,K\r\n\xff"),
    "no checksums": re.sub(r"\*..", "", nmea_text()),
    "damaged": nmea_text().replace("093004.00,A,53", "093004.00,A,43")[:-30],
    "late lock": nmea_text(locked=lambda second: second > 2),
    "utf-16": nmea_text().encode("utf-16"),
}


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("variant", GPX)
def test_gpx_of_other_programs_gives_the_same_position(tmp_path, variant):
    write(tmp_path / "a.GPX", GPX[variant])
    survey, notes = located(clip(tmp_path / "a.mp4"))
    assert (second_of(survey), notes, len(survey.route)) == (4.5, [], 1)


@pytest.mark.parametrize("variant", NMEA)
def test_nmea_is_read_beside_a_clip_whatever_its_clock_or_as_a_track(tmp_path, variant):
    log = write(tmp_path / "a.NMEA", NMEA[variant])
    for survey, notes in (
        located(clip(tmp_path / "a.mp4", header=7200 - 40)),
        located(clip(tmp_path / "b.mp4"), log),
    ):
        assert (second_of(survey), notes) == (4.5, [])


def test_fixes_without_dates_serve_if_they_span_the_clip(tmp_path):
    write(tmp_path / "a.gps", nmea_text(kind="GGA"))
    survey, _ = located(clip(tmp_path / "a.mp4"))
    assert (second_of(survey), survey.timing.start) == (4.5, None)
    survey, (note,) = located(clip(tmp_path / "a.mp4", seconds=30))
    assert second_of(survey) is None and "have no times" in note


@pytest.mark.parametrize("text", ["", "<gpx", "<html/>", re.sub("<time>.*</time>", "", TEXT)])
def test_a_file_without_timed_points_is_named(tmp_path, text):
    with pytest.raises(TsdetectError, match=r"bad\.gpx"):
        read_track(write(tmp_path / "bad.gpx", text))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.gpx").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(TsdetectError, match="limit of 500 MB"):
        read_track(path)


def test_no_position_in_a_gap_or_past_the_end(tmp_path):
    gpx(tmp_path / "a.gpx", [-60, -59, 3, 4, 5])
    survey, (note,) = located(clip(tmp_path / "a.mp4"), times=(1, 4.5, 8))
    assert "2 of 3 signs have no position" in note
    assert [second_of(survey, index) for index in range(3)] == [None, 4.5, None]
