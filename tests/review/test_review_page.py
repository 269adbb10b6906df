"""Deciding in a real browser, checked against what is exported."""

from urllib.parse import urlsplit

import pytest
from review.browsers import PHONE
from review.streets import LIMIT, NORTH, Reviewer, exported, save, serving, street

FRAME_IS_UP = "!document.querySelector('#ring').hidden"


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "drive", street(), video=True)


def saved(tab):
    tab.wait("document.querySelector('#saved').textContent !== 'Saving…'")


def shows(tab, name):
    tab.wait(f"document.querySelector('#name').textContent.startsWith({name!r})")


def reviews(folder):
    return {number: row["review"] for number, row in exported(folder).items()}


def test_one_key_confirms_rejects_or_undoes_from_the_least_sure_on(visit, folder):
    with serving(folder) as url:
        tab = visit(url)
        shows(tab, "No entry")
        tab.type("ynnzz")
        saved(tab)
        shows(tab, "Roundabout")
        tab.type("nn")
        saved(tab)
        tab.reload()
        assert tab.text("#progress span") == "3 of 8"
        tab.press("z")
        shows(tab, "Danger")
        saved(tab)
    assert reviews(folder) == dict.fromkeys(range(1, 7), "") | {8: "confirmed"}


def test_signs_are_renamed_by_everyday_words_and_by_picture(visit, folder):
    with serving(folder) as url:
        tab = visit(url)
        for words in ("give way", "speed 45 mph", "low bridge 3,5 m", "Tractor crossing"):
            tab.type(f"r{words}")
            tab.press("Enter")
        tab.press("r")
        tab.click("#choices img[src^='api/choices']")
        saved(tab)
    rows = exported(folder)
    said = {
        n: (row["name"], row["value"] and float(row["value"]), row["unit"])
        for n, row in rows.items()
    }
    assert [said[number] for number in (8, 7, 6, 5, 4)] == [
        ("regulatory--yield", "", ""),
        (f"{LIMIT}45", 45, "mph"),
        ("regulatory--height-limit", 3.5, "m"),
        ("tractor-crossing", "", ""),
        ("warning--roadworks", "", ""),
    ]


def test_signs_are_moved_turned_merged_and_added(visit, folder):
    with serving(folder) as url:
        tab = visit(f"{url}#sign=1")
        tab.press("p")
        tab.click("#map", 0.8, 0.5)
        saved(tab)
        tab.press("t")
        tab.click("#map", 0.2, 0.5)
        tab.click("#row-3")
        tab.press("u")
        tab.click("#row-4")
        tab.wait("!document.querySelector('#row-4')")
        tab.wait(FRAME_IS_UP)
        tab.press("a")
        tab.drag(tab.spot("#pad", 0.2, 0.2), tab.spot("#pad", 0.35, 0.45))
        tab.type("stop")
        tab.press("Enter")
        tab.wait("document.querySelector('#mode:not([hidden])')?.textContent.includes('Stop')")
        tab.press("Enter")
        saved(tab)
    rows = exported(folder)
    assert float(rows[1]["longitude"]) > float(rows[2]["longitude"]) + 5e-4
    assert float(rows[1]["facing"]) == pytest.approx(270, abs=2)
    assert 4 not in rows and rows[3]["name"] == f"{LIMIT}30"
    added = rows[1_000_001]
    assert (added["family"], float(added["best_time"])) == ("stop", 1.5)
    assert float(added["latitude"]) == pytest.approx(NORTH, abs=0.01)


def test_many_are_decided_at_once_but_none_that_is_hidden(visit, folder):
    with serving(folder) as url:
        tab = visit(url)
        tab.type("x/speed")
        tab.press("Enter", "g", "Control+a")
        assert tab.text("#reject").startswith("Reject 2")
        tab.press("n")
        tab.choose("#q", "")
        tab.click("#row-2 input")
        tab.click("#row-5 input")
        tab.click("#confirm")
        saved(tab)
    assert reviews(folder) == {2: "confirmed", 5: "confirmed"} | dict.fromkeys((4, 6, 7, 8), "")


def test_a_phone_can_review_without_scrolling(visit, folder):
    with serving(folder) as url:
        tab = visit(url, PHONE)
        for button in ("#confirm", "#reject", "#undo"):
            tab.click(button)
        shows(tab, "Roundabout")
        tab.click("#rename")
        tab.click("#choice-1")
        tab.click("#move")
        tab.click("#map", 0.7, 0.7)
        saved(tab)
    assert [reviews(folder)[number] for number in (8, 7, 6)] == ["confirmed", *["corrected"] * 2]


def test_another_tabs_decisions_show_up_and_are_not_overwritten(visit, folder):
    with serving(folder) as url:
        tab = visit(url)
        tab.type("rstop")
        Reviewer(folder).do("reject", 8, 1)
        tab.wait("document.querySelector('#row-1 .badge')?.textContent === 'rejected'")
        tab.press("Enter")
        tab.wait("document.querySelector('#toast').textContent.includes('another tab')")
        shows(tab, "No entry")
    assert list(Reviewer(folder).exports()) == [2, 3, 4, 5, 6, 7]


def test_decisions_wait_for_a_server_that_has_gone(visit, folder):
    with serving(folder) as url:
        tab = visit(url)
        tab.wait(FRAME_IS_UP)
    tab.type("ny")
    tab.wait("document.querySelector('#trouble').textContent.includes('2 decisions not saved')")
    with serving(folder, urlsplit(url).port):
        saved(tab)
    assert reviews(folder) == dict.fromkeys(range(1, 7), "") | {7: "confirmed"}
