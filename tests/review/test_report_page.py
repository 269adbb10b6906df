"""What the report and the review page share, from a file and from the server."""

import shutil

import cv2
import fakes
import pytest
from review.browsers import PHONE, TILES, ChromiumTab
from review.streets import NORTH, combine, save, serving, street

from tsdetect.reports import gallery

AWKWARD = '30 "Straße" <img src=x onerror=alert(1)><!--<script> & #?.mp4'
FRAME_IS_UP = "!document.querySelector('#ring').hidden"
TIME = "document.querySelector('video.front').currentTime"


def report(folder):
    return (folder / "report.html").as_uri()


def chosen(tab):
    return tab.get("Number(document.querySelector('.row[aria-current=true]')?.id.slice(4))")


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return save(tmp_path_factory.mktemp("runs") / "ü #1?", street(), video=True)


@pytest.fixture(scope="module", params=["file", "http"])
def page(request, drive):
    if request.param == "file":
        yield report(drive)
    else:
        with serving(drive) as url:
            yield url


def test_signs_on_one_pole_each_have_a_marker_that_picks_them(visit, page):
    tab = visit(page)
    for number in range(1, 9):
        tab.click(f".pin[data-id='{number}']")
        assert chosen(tab) == number
    tab.wait(FRAME_IS_UP)
    assert tab.get(TIME) == pytest.approx(3.5, abs=0.01)
    assert {"on the right", "south, 180°", "±1.5 m"} <= set(tab.texts("#facts dd"))


def test_each_sign_has_an_address_that_back_and_reload_return_to(visit, page):
    tab = visit(page)
    tab.choose("#family", "prohibitory")
    tab.click("#row-1")
    tab.click("#row-3")
    tab.wait("location.hash === '#sign=3&family=prohibitory'")
    tab.reload()
    assert (chosen(tab), tab.text("#count")) == (3, "2 of 8 signs")
    tab.get("history.back()")
    tab.wait("document.querySelector('#name').textContent === 'Speed limit 50 km/h'")
    assert tab.text("#count") == "2 of 8 signs"


def test_on_a_phone_the_video_is_in_view_and_the_map_pinches(visit, page):
    tab = visit(page, PHONE)
    tab.get("document.querySelector('#row-4').scrollIntoView()")
    tab.click("#row-4")
    tab.wait(FRAME_IS_UP)
    assert tab.get(TIME) == pytest.approx(1.5, abs=0.01)
    assert tab.spot("video.front", 0.02, 0.02) and tab.spot("video.front", 0.98, 0.98)
    assert tab.get("document.documentElement.scrollWidth <= innerWidth")
    tab.click("#swap")
    zoom = tab.get("chart.map.getZoom()")
    tab.spread(*tab.spot("#map", 0.5, 0.8))
    tab.wait(f"chart.map.getZoom() >= {zoom + 1}")


def test_keys_alone_reach_the_video_the_map_and_its_markers(visit, drive):
    tab = visit(report(drive))
    tab.press("ArrowDown", "j", "v")
    assert (chosen(tab), tab.get("document.activeElement.tagName")) == (3, "VIDEO")
    tab.press("m")
    assert tab.get("document.activeElement.id") == "map"
    tab.press("Tab")
    assert tab.get("document.activeElement.dataset.id") == "3"
    tab.press("ArrowUp")
    assert chosen(tab) != 3 and tab.get("Number(document.activeElement.dataset.id)") == chosen(tab)
    tab.press("Escape", "End", " ")
    assert chosen(tab) == 8
    tab.wait(f"{TIME} > 3.6")


def test_in_a_long_list_markers_and_rows_follow_each_other(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "EMBEDDED_BYTES", 50_000)
    tab = visit(report(save(tmp_path, street(400))))
    assert tab.text("#count") == "400 signs" and len(tab.texts(".row")) < 40
    tab.click(".cluster[title]")
    tab.wait("chart.map.getZoom() > 13 && !document.querySelector('.leaflet-zoom-anim')")
    tab.open(f"{report(tmp_path)}#sign=301")
    tab.click(".pin[data-id='302']")
    assert chosen(tab) == 302 and tab.spot("#row-302")
    tab.wait("document.querySelector('#crop[src^=crops]').naturalWidth")
    tab.get("document.querySelector('#list').scrollTop = 0")
    tab.click("#row-3")
    assert tab.spot(".pin[data-id='3']")


def test_search_and_sources_tell_signs_and_files_apart(visit, tmp_path):
    paths = "card/Front/a.mp4", "card/Rear/a.mp4", f"card/{AWKWARD}"
    for number, path in enumerate(paths):
        save(tmp_path / str(number), street(source=path, north=NORTH + number / 50, day=number))
    tab = visit(report(combine(tmp_path, "012")))
    for words, found in {
        "speed limit 30": ["Speed limit 30 km/h"] * 3,
        "give way": ["Yield"] * 3,
        "highway=stop": ["Stop"] * 3,
        "speed limit 3": [],
    }.items():
        tab.choose("#q", words)
        assert tab.texts(".row b") == found
    for words, label in ("rear", "Rear/a.mp4"), ("front/a", "Front/a.mp4"), ("straße", AWKWARD):
        tab.choose("#q", words)
        assert {line.partition(" · ")[2] for line in tab.texts(".row div small")} == {label}
    assert "--no-video" in tab.text("#no-frame")


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """Nine clips, some empty or broken; a part of one with a GPX that is refused; and photos."""
    home = tmp_path_factory.mktemp("card")
    for number in range(5):
        frames = fakes.drive(20, size=(160 + 16 * number, 96))
        fakes.write_video(home / "card" / f"signs-{number}.mp4", frames)
    fakes.write_video(home / "card" / "plain.mp4", [fakes.scene()] * 9)
    (home / "card" / "empty.mp4").touch()
    (home / "card" / "text.mp4").write_text("not a video")
    fakes.write_video(home / "whole.mp4", fakes.drive(120))
    cut = fakes.write_video(home / "card/cut.mkv", fakes.drive(150, fakes.BLUE), options={"g": "5"})
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (home / "old.gpx").write_text(
        '<gpx version="1.1"><trk><trkseg>'
        + "".join(
            f'<trkpt lat="53.00{n}" lon="9"><time>2026-01-01T09:00:{n}Z</time></trkpt>'
            for n in range(10, 60)
        )
        + "</trkseg></trk></gpx>"
    )
    (home / "photos").mkdir()
    cv2.imwrite(home / "photos" / "ü #1.png", fakes.scene((90, 20, 114, 44)))
    with pytest.MonkeyPatch.context() as patch:
        fakes.install(patch)
        patch.chdir(home)
        patch.setattr("tsdetect.geo.sources.read_embedded", lambda video: [])
        assert fakes.invoke("run", "card", "--out", "all") == 1
        assert fakes.invoke("run", "whole.mp4", "--start", 3, "--gpx", "old.gpx") == 0
        assert fakes.invoke("run", "photos") == 0
    return home


def test_the_overview_has_every_source_with_its_state_and_a_link(visit, card):
    tab = visit(report(card / "all"))
    assert tab.text("h1") == "Signs in 9 sources"
    assert tab.text("#missing span") == "9 sources: 6 complete, 1 incomplete, 2 failed"
    tab.click("#missing a")
    items = dict(zip(tab.texts("#sources li > a"), tab.texts("#sources li"), strict=True))
    assert sorted(items) == sorted(path.name for path in (card / "card").iterdir())
    assert "No signs found" in items["plain.mp4"] and "cut short" in items["cut.mkv"]
    assert "failed" in items["empty.mp4"] and "failed" in items["text.mp4"]
    tab.click("#sources a[title$='empty.mp4']")
    tab.wait("document.querySelector('#no-frame').textContent.includes('empty')")
    tab.press("s")
    tab.click("#sources a[href='signs-0/report.html']")
    tab.wait("document.title === 'Signs in signs-0.mp4'")


def test_a_partial_run_says_what_is_missing(visit, card):
    tab = visit(report(card / "runs/whole"))
    said = tab.text("#missing")
    assert tab.spot("#missing") and "--start" in said and "has no positions" in said
    tab.wait(FRAME_IS_UP)
    assert tab.get(TIME) < 1


def test_a_photo_is_shown_and_a_report_that_was_moved_says_so(visit, card, drive, tmp_path):
    tab = visit(report(card / "runs/photos"))
    tab.wait(f"document.querySelector('#photo').naturalWidth === 160 && {FRAME_IS_UP}")
    for folder, name in (card / "runs/photos", "ü #1.png.jpg"), (drive, "annotated.mp4"):
        tab.open(shutil.copy(folder / "report.html", tmp_path / f"{len(name)}.html").as_uri())
        tab.wait(f"document.querySelector('#no-frame').textContent.includes('{name} cannot')")
        assert tab.spot("#no-frame")
        tab.wait("document.querySelector('#crop').naturalWidth")


def test_tiles_are_asked_for_only_once_they_are_turned_on(visit, drive):
    tab, asked = visit(report(drive)), []
    if not isinstance(tab, ChromiumTab):
        pytest.skip("only Chromium's requests are answered by the test")
    tile = cv2.imencode(".png", fakes.scene())[1].tobytes()
    tab.page.route(f"{TILES}**", lambda route: (asked.append(1), route.fulfill(body=tile)))
    tab.reload()
    tab.wait(FRAME_IS_UP)
    assert not asked
    tab.click("#tiles")
    tab.wait("document.querySelector('.leaflet-tile-loaded') !== null")
    assert asked and "OpenStreetMap" in tab.text(".leaflet-control-attribution")
