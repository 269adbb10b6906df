from copy import replace

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tsdetect.errors import TsdetectError, UsageError
from tsdetect.stages.naming import Namer, unit_rows
from tsdetect.stages.network import Network
from tsdetect.training.naming import naming
from tsdetect.training.naming.examples import WINDOW, Crop, read_crops
from tsdetect.training.naming.naming import NamerSettings, add_name, learn_namer
from tsdetect.training.naming.subjects import Subject, mirrored
from tsdetect.training.synthesis.lettering import Digits

AXES = np.eye(6, dtype=np.float32)
TOY = Namer(Network(()), AXES[:5], ("b", "a", "", "b", "c"), tuple("ffffg"), 30.0, 0.6, WINDOW)
BACKGROUNDS = [np.random.default_rng(0).integers(60, 160, (120, 160, 3), np.uint8)]


def test_a_name_must_be_close_unrivalled_and_of_the_family():
    assert TOY.guess(AXES[3], "f") == ("b", pytest.approx(1, abs=1e-3))
    assert TOY.guess(unit_rows(AXES[0] + AXES[3]), "f")[1] > 0.9
    assert TOY.guess(unit_rows(AXES[0] + AXES[1]), "f")[1] < 0.5
    for unnamed_foreign_or_unknown in AXES[[2, 4, 5]]:
        assert TOY.guess(unnamed_foreign_or_unknown, "f")[1] < 0.01
    assert TOY.guess(AXES[0], "another family") == (None, 0)
    assert TOY.names_by_family() == {"f": ["a", "b"], "g": ["c"]}


def test_an_unnamed_look_can_get_a_name_but_a_named_one_no_second():
    assert TOY.with_look(AXES[2], "d", "f").guess(AXES[2], "f") == ("d", pytest.approx(1, abs=1e-3))
    with pytest.raises(UsageError, match="looks the same as a,"):
        TOY.with_look(AXES[1], "d", "f")


def test_mirror_images():
    assert mirrored("warning--curve-left") == "warning--curve-right"
    assert mirrored("warning--children") == "warning--children"
    assert mirrored("regulatory--maximum-speed-limit-80") is None


def test_loss_gradient_matches_finite_differences():
    rng, settings = np.random.default_rng(0), NamerSettings(scale=5.0)
    subjects = [Subject("f", name, True, 1, None) for name in "aab"]
    loss = naming._Loss(subjects, [Crop(None, None, "f", "a")], settings, rng)
    outputs, axes = rng.normal(size=(3, 128)), loss.axes.values.astype(float)
    # A real "a", a rendering of the second "a", and nonsense.
    right = np.array([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    prior = np.array([[settings.real_prior] * 2 + [0, 0], [-np.inf, 0, 0, 0], [0] * 4])

    def value(outputs, axes):
        cosines = np.c_[unit_rows(outputs) @ unit_rows(axes).T, [settings.floor] * 3]
        odds = np.exp(5 * (cosines - settings.margin * right) + prior)
        return -np.log((odds * right).sum(1) / odds.sum(1)).mean()

    gradient = loss.gradient(np.array([0, 1, 3]), np.array([True, False, False]), outputs)
    step, turn = rng.normal(size=(2, 3, 128))
    slope = (value(outputs + 1e-7 * step, axes + 1e-7 * turn) - value(outputs, axes)) / 1e-7
    total = (gradient * step).sum() + (loss.axes.gradient * turn).sum()
    assert total == pytest.approx(slope, rel=1e-3)


def disc(text, colour=(170, 80, 10, 255)):
    image = cv2.circle(np.zeros((128, 128, 4), np.uint8), (64, 64), 63, colour, -1)
    ink = cv2.putText(np.zeros((128, 128), np.uint8), text, (24, 86), 0, 2, 255, 4)
    image[ink > 127] = 255
    return image


def test_digits_are_cut_from_numbered_drawings():
    digits = Digits({"information--minimum-speed-70--g1": disc("70"), "other--g1": disc("12")})
    assert sorted(digits.glyphs) == ["0", "7"]
    assert digits.write("7,5t", np.random.default_rng(0)).any()


def test_crops_are_read_with_their_track_and_without_their_border(tmp_path):
    (tmp_path / "train/00").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "train/00/03_17.png"), np.zeros((30, 40, 3), np.uint8))
    with pytest.raises(TsdetectError, match=r"classes\.csv"):
        read_crops(tmp_path / "train")
    (tmp_path / "classes.csv").write_text("id,family,name\n0,stop,regulatory--stop\n")
    [crop] = read_crops(tmp_path / "train")
    assert (crop.box, crop.name, crop.track) == ((5, 5, 35, 25), "regulatory--stop", "00/03")


def test_learning_names_from_a_drawing_and_a_crop_then_adding_one(tmp_path):
    drawn, real, added = disc("I"), disc("W", (30, 30, 200, 255)), disc("O", (30, 160, 30, 255))
    cv2.imwrite(str(tmp_path / "regulatory--go-straight--g1.png"), drawn)
    box = np.array([[0, 0, 128, 128]])
    crops = [Crop(real[..., :3].copy(), (0, 0, 128, 128), "mandatory", "real")]
    settings = NamerSettings(steps=100, renders_per_prototype=8)
    with threadpool_limits(1):
        namer = learn_namer(crops, tmp_path, BACKGROUNDS, settings)
        rng = np.random.default_rng(0)
        taught = add_name(namer, "added", "mandatory", added, BACKGROUNDS, rng)
        short = NamerSettings(steps=2, renders_per_prototype=1)
        first, second = (learn_namer(crops, tmp_path, BACKGROUNDS, short) for _ in range(2))
    np.testing.assert_array_equal(first.prototypes, second.prototypes)
    np.testing.assert_array_equal(taught.prototypes[:-1], namer.prototypes)
    assert {f"regulatory--maximum-speed-limit-{n}" for n in range(5, 131, 5)} < set(namer.names)
    for sign, name in [(drawn, "regulatory--go-straight"), (real, "real"), (added, "added")]:
        assert taught.name(sign[..., :3], box, ["mandatory"], confidence=0)[0][0] == name
    assert (
        replace(taught, unknown_likeness=1.0).name(real[..., :3], box, ["mandatory"])[0][0] is None
    )
    assert namer.name(real[..., :3], box[:0], []) == []
