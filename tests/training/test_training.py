"""Training end to end, on small drawn scenes, through the command line."""

import json

import cv2
import numpy as np
import pytest
from fakes import invoke
from fixtures.format1.inputs import draw_sign, scene

from tsdetect import Detector
from tsdetect.model.model import Model
from tsdetect.stages import geometry
from tsdetect.training import pipeline, second_round

SMALL = """
train:
  images: {words: 48, dimensions: 24, samples: 6000, salient_patches: 250}
  signs: {words: 32, dimensions: 16, samples: 4000, examples: 900, frames: 24, renders: 200,
          dense_trees: 16, sparse_trees: 32, network_steps: 240, network_width: 8}
"""


def write_dataset(folder, kinds, count=60, move=0):
    folder.mkdir(exist_ok=True)
    rng, lines = np.random.default_rng(0), []
    for index in range(count):
        image, boxes = scene(rng, kinds[index % len(kinds)])
        cv2.imwrite(str(folder / f"{index:02}.png"), image)
        for family, box in boxes.items():
            corners = ";".join(str(value + move * (index + 1)) for value in box)
            lines.append(f"{index:02}.png;{corners};{family}\n")
    (folder / "gt.txt").write_text("".join(lines))
    return folder


KINDS = [["ring"], ["plate"], [], ["ring", "plate"], []]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    (folder / "small.yaml").write_text(SMALL)
    write_dataset(folder / "data", KINDS)
    assert train(folder, folder / "data", folder / "model.npz") == 0
    return folder


def train(home, dataset, out, *options):
    return invoke("train", dataset, "--out", out, "--config", home / "small.yaml", *options)


def share_found(detector, families):
    rng, hits = np.random.default_rng(99), []
    for _ in range(20):
        image, boxes = scene(rng, families)
        signs = detector.detect(image)
        for family, box in boxes.items():
            own = np.array([sign.box for sign in signs if sign.family == family]).reshape(-1, 4)
            hits.append((geometry.overlaps(own, np.array([box])) > 0.5).any())
    return np.mean(hits)


@pytest.mark.parametrize("verifier", ["fisher", "histogram", "ngram", "none"])
def test_image_labels_alone_teach_where_signs_are(home, verifier):
    detector = Detector.load(home / "model.npz", verifier=verifier)
    assert share_found(detector, ["ring", "plate"]) >= 0.85
    rng = np.random.default_rng(5)
    assert sum(len(detector.detect(scene(rng, [])[0])) for _ in range(20)) <= 1


def test_training_leaves_a_picture_and_no_cache(home):
    assert cv2.imread(str(home / "model.npz.png")).shape[0] > 200
    assert not (home / "model.npz.cache").exists()


def test_moving_every_box_changes_nothing_nor_does_an_interruption(home, tmp_path, monkeypatch):
    moved, out = write_dataset(tmp_path / "data", KINDS, move=7), tmp_path / "model.npz"
    assert (moved / "gt.txt").read_text() != (home / "data/gt.txt").read_text()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(second_round, "learn_refiner", interrupt)
        assert train(home, moved, out, "--threads", "1") == 130
    assert not out.exists()
    monkeypatch.setattr(pipeline, "discover", None)  # A second first round would fail.
    assert train(home, moved, out) == 0
    with np.load(out) as first, np.load(home / "model.npz") as second:
        assert first.files == second.files
        for entry in first.files[:-1]:
            np.testing.assert_array_equal(first[entry], second[entry])
        headers = [json.loads(file["header.json"])["content"] for file in (first, second)]
    assert headers[0]["pipelines"] == headers[1]["pipelines"]


def test_boxes_are_used_when_asked_for(home, tmp_path):
    assert train(home, home / "data", tmp_path / "m.npz", "--boxes", "--only", "ring") == 0
    detector = Detector.load(tmp_path / "m.npz")
    assert detector.families == ("ring",)
    assert "24 boxes" in detector.model.trained_on[0]
    assert share_found(detector, ["ring"]) >= 0.9


@pytest.mark.parametrize("source", ["drawing", "frames"])
def test_a_taught_family_leaves_the_others_as_they_were(home, tmp_path, source):
    options = []
    if source == "drawing":
        drawing = np.full((140, 140, 3), 255, np.uint8)
        draw_sign(drawing, "cross", 70, 70, 60)
        cv2.imwrite(str(tmp_path / "cross.png"), drawing)
        options = ["--pictogram", f"cross={tmp_path / 'cross.png'}"]
    frames = write_dataset(tmp_path / "frames", [[], ["cross"] if source == "frames" else []], 30)
    if source == "drawing":
        (frames / "gt.txt").unlink()
    assert train(home, frames, tmp_path / "m.npz", "--model", home / "model.npz", *options) == 0
    before, after = Detector.load(home / "model.npz"), Detector.load(tmp_path / "m.npz")
    assert share_found(after, ["cross"]) >= 0.7
    rng = np.random.default_rng(1)
    for _ in range(10):
        image = scene(rng, ["ring", "plate"])[0]
        assert after.detect(image) == before.detect(image)


def test_a_family_with_nothing_in_common_is_reported(home, tmp_path, capsys):
    data = write_dataset(tmp_path / "data", [["ring"], [], []])
    with (data / "gt.txt").open("a") as labels:
        labels.writelines(f"{index:02}.png;0;0;9;9;ghost\n" for index in range(0, 60, 4))
    assert train(home, data, tmp_path / "m.npz") == 0
    printed = capsys.readouterr().err
    assert "`ghost` did not converge" in printed
    assert "`ring` did not" not in printed


def test_evaluate_and_inspect_write_their_figures_and_pictures(home, tmp_path, capsys):
    assert invoke("evaluate", home / "data", "--model", home / "model.npz", "--out", tmp_path) == 0
    figures = json.loads((tmp_path / "evaluation/figures.json").read_text())
    assert figures["families"]["ring"]["count"] == 24
    assert figures["mean"]["ap50"] > 0.9
    assert (tmp_path / "evaluation/precision-recall.png").is_file()
    assert invoke("inspect", home / "model.npz", "--out", tmp_path) == 0
    assert (tmp_path / "model-model/model.png").is_file()
    assert "60 images, image labels only" in capsys.readouterr().out
    assert Model.load(home / "model.npz").stats["ring"].trouble() is None


def test_bad_data_sets_get_one_line(home, tmp_path, capsys):
    def fails(status, cause, dataset, out=tmp_path / "m.npz"):
        assert train(home, dataset, out) == status
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line

    fails(1, "no negatives", write_dataset(tmp_path / "all", [["ring"]], 6))
    fails(1, "no such data set", tmp_path / "absent")
    broken = write_dataset(tmp_path / "broken", KINDS, 20)
    fails(2, "is no tsdetect model", broken, broken / "gt.txt")
    (broken / "07.png").write_bytes(b"not a picture")
    fails(1, "07.png", broken)
