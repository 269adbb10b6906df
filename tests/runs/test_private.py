"""`--private` leaves nothing but the signs in anything that is written."""

import base64
import re
from pathlib import Path

import av
import cv2
import media
import numpy as np
import pytest
from fakes import RED, invoke, write_video

from tests.runs.cards import contents, film, is_intact, road, signs
from tsdetect.reports.concealing import conceal
from tsdetect.survey.stored import load_survey

pytestmark = pytest.mark.usefixtures("workplace")


def busy():
    """A sign among black and white squares, of which a blur leaves neither."""
    squares = np.indices((192, 320)).__floordiv__(4).sum(axis=0) % 2
    image = np.repeat(255 * squares[:, :, None], 3, axis=2).astype(np.uint8)
    image[60:120, 200:260] = RED
    return image


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def pictures(folder):
    for path, data in contents(folder).items():
        if path.suffix == ".jpg":
            yield decoded(data)
        elif path.suffix == ".mp4":
            with av.open(str(path)) as video:
                yield from (frame.to_ndarray(format="bgr24") for frame in video.decode(video=0))
        elif path.suffix == ".html":
            embedded = re.findall(rb"image/jpeg;base64,([\w+/=]+)", data)
            yield from (decoded(base64.b64decode(one)) for one in embedded)
        elif path.name == "survey.msgpack":
            yield from (decoded(sign.picture) for sign in load_survey(path.parent).signs)


def shows_squares(image):
    grey = (image.astype(int).min(axis=2) > 225).astype(np.uint8)
    black = (image.max(axis=2) < 30).astype(np.uint8)
    return min(grey.mean(), black.mean()) > 0.03


@pytest.mark.parametrize("private", [True, False])
def test_every_picture_is_blurred_but_for_its_sign(private):
    write_video(Path("card/a.mp4"), [busy()] * 12)
    cv2.imwrite("card/b.png", busy()[:, ::-1])
    assert invoke("run", "card", "--labels", "coco", *["--private"] * private) == 0
    shown = list(pictures("runs"))
    assert len(shown) > 30 and {shows_squares(image) for image in shown} == {not private}
    crop = decoded(Path("runs", signs()[0]["crop"]).read_bytes())
    assert np.abs(crop[25:-25, 25:-25].astype(int) - RED).max() < 25


def test_the_sound_is_left_out():
    media.write(Path("a.mp4"), sound="aac")
    assert invoke("run", "a.mp4", "--private") == 0
    with av.open("a.mp4") as original, av.open("runs/a/annotated.mp4") as video:
        assert original.streams.audio and len(video.streams) == 1


def test_the_corners_of_a_round_sign_are_blurred_too():
    image = busy()
    kept = (conceal(image, [("prohibitory", (20, 20, 120, 120))]) == image).all(axis=2)
    assert kept[40:100, 40:100].all() and kept.sum() == pytest.approx(np.pi * 50**2, rel=0.05)


def test_private_and_plain_results_never_stand_for_each_other(capsys):
    for seed in range(2):
        film(f"card/{seed}.mp4", road(seed, 20))
    invoke("run", "card")
    plain = contents("runs")
    assert invoke("run", "card", "--private") == 0
    assert is_intact(plain) and "Do not publish it whole" in capsys.readouterr().err
    links = re.findall(r"[\w./-]+/annotated\.mp4", Path("runs/list-2/report.html").read_text())
    assert sorted(links) == ["../0-2/annotated.mp4", "../1-2/annotated.mp4"]


def test_a_sign_across_two_private_clips_is_one_row():
    film("card/1.MP4", road()[:14])
    film("card/2.MP4", road()[14:])
    assert invoke("run", "card", "--private", "--no-video") == 0
    assert [row["family"] for row in signs()] == ["stop", "mandatory"]
