"""What training may and may not do with its examples, and its cache."""

import cv2
import numpy as np
import pytest
from fakes import invoke
from fixtures.format1.inputs import HERE, draw_sign, scene

from tsdetect import Detector
from tsdetect.config import load_config
from tsdetect.datasets.dataset import Example
from tsdetect.training import context
from tsdetect.training.context import Context
from tsdetect.training.gathering import Extras, gather


def arrow_scene(rng, family):
    image, way = scene(rng, [])[0], {"left": -1, "right": 1}.get(family)
    (x, y), radius = rng.integers(50, (200, 140)).tolist(), int(rng.integers(14, 24))
    if way:
        cv2.circle(image, (x, y), radius, (190, 80, 20), -1, cv2.LINE_AA)
        head = radius * np.array([[0.8 * way, 0], [-0.45 * way, -0.6], [-0.45 * way, 0.6]])
        cv2.fillPoly(image, [np.int32(head + np.array([x, y]))], (235, 235, 235), cv2.LINE_AA)
    return image, (x - radius, y - radius, x + radius, y + radius)


@pytest.mark.parametrize("taught", [["left", "right"], ["left"]])
def test_a_family_does_not_merge_with_its_mirror_image(tmp_path, taught):
    """With one of them taught, the other stands unboxed in the background."""
    rng, lines = np.random.default_rng(0), []
    for index, family in enumerate(["left", "right"] * 20):
        image, box = arrow_scene(rng, family)
        cv2.imwrite(str(tmp_path / f"{index}.png"), image)
        if family in taught:
            lines.append(";".join(map(str, [f"{index}.png", *box, family])))
    (tmp_path / "gt.txt").write_text("\n".join(lines))
    options = "--boxes", "--quiet", "--config", HERE / "config.yaml", "--out", tmp_path / "m.npz"
    assert invoke("train", tmp_path, *options) == 0
    detector = Detector.load(tmp_path / "m.npz", threshold=0.5)
    for family in "left", "right":
        found = [
            [s.family for s in detector.detect(arrow_scene(rng, family)[0])] for _ in range(20)
        ]
        assert found.count([family] if family in taught else []) >= 16


@pytest.fixture
def drawn(tmp_path):
    """Gathers renders of one drawing, on red scenes for training and green ones held out."""
    drawing = np.full((140, 140, 3), 255, np.uint8)
    draw_sign(drawing, "plate", 70, 70, 60)
    cv2.imwrite(str(tmp_path / "sign.png"), drawing)
    sides = []
    for name, colour in ("red", (0, 0, 200)), ("green", (0, 200, 0)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((300, 300, 3), colour, np.uint8))
        sides.append([Example(tmp_path / f"{name}.png", ())])

    def gathered(*families):
        extras = Extras({families[0]: [tmp_path / "sign.png"]})
        return gather(*sides, families, load_config(HERE / "config.yaml"), Context(), extras)

    return gathered


def test_held_out_renders_share_neither_picture_nor_background_with_training(drawn):
    data = drawn("mine")
    assert (data.signs.pixels[:, 0, 0] == (0, 0, 200)).all()
    assert len(data.held_out) and (data.held_out.pixels[:, 0, 0] == (0, 200, 0)).all()


def test_the_standard_families_are_still_mirrored(drawn):
    assert drawn("danger", "mandatory").mirror
    assert not drawn("mandatory", "turn-left").mirror


def test_a_cached_step_is_redone_when_code_that_it_imports_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "ROOT", tmp_path)
    (tmp_path / "tsdetect").mkdir()
    step, runs = tmp_path / "step.py", []
    step.write_text("from tsdetect import near")
    (tmp_path / "tsdetect/near.py").write_text("lazy from tsdetect.far import RATE")
    compute = eval(compile("lambda: runs.append(1) or len(runs)", step, "eval"), {"runs": runs})

    def after(name, text):
        (tmp_path / "tsdetect" / name).write_text(text)
        context.code_version.cache_clear()  # As a new process would.
        return Context(cache=tmp_path / "cache").cached("step", [], int, compute)

    assert after("far.py", "RATE = 1") == 1
    assert after("unrelated.py", "RATE = 2") == after("far.py", "RATE = 1  # A note.") == 1
    assert after("far.py", "RATE = 2") == 2
