import cv2
import fakes
import numpy as np
from review.streets import Reviewer, save, street

from tsdetect.model.model import Model
from tsdetect.results import Detection
from tsdetect.review.lessons import reviewed_crops
from tsdetect.tracking.signs import cut_out, to_jpeg

BOX = 20, 20, 80, 80
NEW = {"family": "mandatory", "name": "regulatory--chequers"}


def chequered(grey):
    image = np.full((100, 100, 3), grey, np.uint8)
    cv2.circle(image, (50, 50), 30, fakes.BLUE, -1)
    image[32:50, 32:50] = image[50:68, 50:68] = 255
    return image


def test_only_standing_decisions_teach_and_no_nameable_sign_is_unlearnt(tmp_path):
    user = Reviewer(save(tmp_path, street()))
    user.do("confirm", 1, 3)
    user.do("rename", 3, to=NEW)
    user.do("undo", of=user.do("confirm", 4))
    user.do("reject", 2, 6)  # A stop sign, and a triangle with no name.
    assert [crop[1:] for crop in reviewed_crops([tmp_path, tmp_path])] == [
        ("confirmed", "prohibitory", "regulatory--maximum-speed-limit-50"),
        ("corrected", *NEW.values()),
        ("rejected", None, None),
    ]


def test_the_taught_model_names_what_the_user_renamed(tmp_path, capsys):
    survey, out = street(2), tmp_path / "mine.npz"
    for sign, grey in zip(survey.signs, (60, 200), strict=True):
        sign.picture = to_jpeg(cut_out(chequered(grey), BOX))
    user = Reviewer(save(tmp_path / "drive", survey))
    assert fakes.invoke("teach", user.folder, "--out", out) == 1
    assert "nothing to learn from" in capsys.readouterr().err
    user.do("rename", 1, 2, to=NEW)
    assert fakes.invoke("teach", user.folder, "--out", user.folder / "signs.csv") == 2
    assert fakes.invoke("teach", user.folder, "--out", out) == 0
    before, after = (
        Model.load(model).namer(chequered(130), [Detection(BOX, 1.0, "mandatory")])[0].name
        for model in ("default", out)
    )
    assert before != after == NEW["name"]
