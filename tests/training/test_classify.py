"""`tsdetect classify` with an n-gram classifier, a paper's model and a shipped one."""

import csv
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from fakes import invoke, write_video
from sklearn.metrics import average_precision_score, roc_auc_score

from tsdetect import Detector
from tsdetect.config import shipped
from tsdetect.stages import salience

PAIRS = {"words": 32, "spacing": 1.75, "pyramid": 1, "fisher_words": 0, "depth": 2, "trees": 4}


def pair(rng, red_first):
    """A red and a blue dot, too far apart for any patch to see both."""
    image = rng.normal(128, 3, (64, 128, 3)).astype(np.uint8)
    x, y = int(rng.integers(30, 70)), int(rng.integers(24, 40))
    for at, red in (x, red_first), (x + 28, not red_first):
        cv2.circle(image, (at, y), 3, (30, 30, 220) if red else (220, 30, 30), -1)
    return image


def road(rng, sign):
    image = cv2.GaussianBlur(rng.integers(0, 256, (96, 128), np.uint8), (0, 0), 2)
    if sign:
        corners = np.array([[0, -12], [-13, 11], [13, 11]]) + rng.integers([24, 24], [104, 72])
        cv2.fillPoly(image, [corners], 240)
        cv2.polylines(image, [corners], True, 40, 3)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def write_folders(root, draw, names, count, seed):
    rng = np.random.default_rng(seed)
    for name, flag in zip(names, (True, False), strict=True):
        (root / name).mkdir(parents=True)
        for index in range(count):
            cv2.imwrite(str(root / name / f"{index}.png"), draw(rng, flag))


def train(dataset, settings, out, *options):
    out.with_suffix(".yaml").write_text(yaml.safe_dump(settings))
    return invoke("train", dataset, "--config", out.with_suffix(".yaml"), "--out", out, *options)


def train_pairs(home, out, **changes):
    settings = PAIRS | {"features": {"patch_sizes": [16]}} | changes
    return train(home / "train", {"train": {"classifier": settings}}, out, "--classifier")


def table(capsys, *arguments, status=0):
    capsys.readouterr()
    assert invoke("classify", *arguments) == status
    output = capsys.readouterr()
    return list(csv.DictReader(io.StringIO(output.out))), output.err


def against_folder(rows, column):
    return [Path(r["source"]).parent.name == column for r in rows], [float(r[column]) for r in rows]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("pairs")
    write_folders(home / "train", pair, ("red-blue", "blue-red"), 40, 0)
    write_folders(home / "test", pair, ("red-blue", "blue-red"), 40, 1)
    assert train_pairs(home, home / "pairs.npz") == 0
    return home


def test_ngrams_tell_the_same_parts_apart(home, capsys):
    rows, _ = table(capsys, home / "test", "--model", home / "pairs.npz")
    assert list(rows[0]) == ["source", "blue-red", "red-blue"] and len(rows) == 80
    truth, scores = against_folder(rows, "red-blue")
    assert np.mean(np.equal(truth, np.greater(scores, 0.5))) >= 0.95


@pytest.mark.parametrize("changes", [{"trees": 1, "depth": 0}, {"trees": 0, "fisher_words": 16}])
def test_words_and_fisher_vectors_alone_do_not(home, tmp_path, capsys, changes):
    assert train_pairs(home, tmp_path / "alone.npz", **changes) == 0
    rows, _ = table(capsys, home / "test", "--model", tmp_path / "alone.npz")
    assert roc_auc_score(*against_folder(rows, "red-blue")) < 0.7


def test_threads_do_not_change_the_classifier(home, tmp_path):
    settings = yaml.safe_load((home / "pairs.yaml").read_text())
    assert train(home / "train", settings, tmp_path / "a.npz", "--classifier", "--threads", 3) == 0
    assert (tmp_path / "a.npz").read_bytes() == (home / "pairs.npz").read_bytes()


def test_odd_files_stay_text_and_a_bad_one_stops_nothing(home, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", 'a,"ž".png', "dot.png"]
    for name, size in zip(names, [(64, 128), (900, 30), (1, 1)], strict=True):
        Path(name).write_bytes(cv2.imencode(".png", np.zeros(size, np.uint8))[1])
    Path("bad.png").write_text("no picture")
    rows, errors = table(capsys, ".", "gone.png", "--model", home / "pairs.npz", status=1)
    assert [row["source"] for row in rows] == ["'=1+1.png", *names[1:]]
    assert all(0 <= float(row["red-blue"]) <= 1 for row in rows)
    assert len(errors.splitlines()) == 2 and "bad.png" in errors and "gone.png" in errors


def test_a_video_gets_its_best_frame_for_each_class(home, tmp_path, capsys):
    rng = np.random.default_rng(2)
    video = write_video(tmp_path / "both.mp4", [pair(rng, i % 2) for i in range(6)])
    (both,), _ = table(capsys, video, "--model", home / "pairs.npz")
    (even,), _ = table(capsys, video, "--model", home / "pairs.npz", "--every", 2)
    assert float(even["red-blue"]) < 0.5 < min(float(both["red-blue"]), float(both["blue-red"]))


def test_mistakes_get_one_line(home, tmp_path, capsys):
    (tmp_path / "one").mkdir()
    (tmp_path / "one" / "only").symlink_to(home / "train" / "red-blue")
    cut = tmp_path / "cut.npz"
    cut.write_bytes((home / "pairs.npz").read_bytes()[:999])
    mistakes = {
        "another class": ("train", tmp_path / "one", "--classifier", "--out", tmp_path / "x.npz"),
        "is a classifier": ("classify", home, "--model", home / "pairs.npz", "--verifier", "none"),
        "holds a classifier": ("run", home / "test", "--model", home / "pairs.npz"),
        "damaged": ("classify", home, "--model", cut),
    }
    for cause, arguments in mistakes.items():
        assert invoke(*arguments) in (1, 2)
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


def test_a_detectors_image_score_is_its_best_detection(tmp_path, capsys):
    frame = cv2.VideoCapture(str(Path(__file__).parents[2] / "samples" / "drive.mp4")).read()[1]
    cv2.imwrite(str(tmp_path / "frame.png"), frame)
    (row,), _ = table(capsys, tmp_path / "frame.png", "--model", "weak")
    detector = Detector.load("weak", threshold=0)
    found = detector.detect(frame)
    assert found
    for family in detector.families:
        best = max((sign.score for sign in found if sign.family == family), default=0)
        assert float(row[family]) == pytest.approx(best, abs=1e-8)


@pytest.fixture(scope="module")
def roads(tmp_path_factory):
    home = tmp_path_factory.mktemp("roads")
    write_folders(home / "train", road, ("danger", "negatives"), 20, 0)
    write_folders(home / "test", road, ("danger", "negatives"), 8, 1)
    return home


def train_paper(roads, out, config="paper-literal", **changes):
    settings = yaml.safe_load((shipped("configs") / f"{config}.yaml").read_text())
    small = {"words": 24, "dimensions": 16, "samples": 5000, "em_rounds": 2, "folds": 2}
    settings["train"]["images"] |= small | changes
    if "close_ups" in settings["train"]:
        settings["train"]["close_ups"] |= small | {"words": 64, "side": 96}
    assert train(roads / "train", settings, out) == 0


@pytest.mark.parametrize("config", ["paper", "paper-literal"])
def test_the_papers_config_trains_finds_and_classifies(roads, tmp_path, capsys, config):
    model = tmp_path / "paper.npz"
    train_paper(roads, model, config)
    for verifier in "none", "histogram", "ngram", "fisher":
        rows, _ = table(capsys, roads / "test", "--model", model, "--verifier", verifier)
        assert roc_auc_score(*against_folder(rows, "danger")) > 0.95, verifier
    assert invoke("evaluate", roads / "test", "--model", model, "--out", tmp_path) == 0
    figures = json.loads(next(tmp_path.glob("*/figures.json")).read_text())
    expected = average_precision_score(*against_folder(rows, "danger"))
    assert figures["families"]["danger"]["image_ap"] == pytest.approx(expected)

    image = road(np.random.default_rng(5), True)
    y, x = np.argwhere(image[..., 0] == 240).mean(axis=0)
    left, top, right, bottom = Detector.load(model).detect(image)[0].box
    assert left < x < right and top < y < bottom
    assert not Detector.load(model).detect(np.full_like(image, 128))


@pytest.mark.parametrize(
    "changes",
    [
        {"penalty": "l1", "normalisation": "none"},
        {"penalty": "l2", "normalisation": "global", "patch_score": "direct", "soft": False},
    ],
)
def test_the_other_rows_of_the_papers_tables_are_settings(roads, tmp_path, capsys, changes):
    train_paper(roads, tmp_path / "row.npz", **changes)
    rows, _ = table(capsys, roads / "test", "--model", tmp_path / "row.npz", "--verifier", "none")
    assert roc_auc_score(*against_folder(rows, "danger")) > 0.95


def test_picking_counts_through_the_levels():
    positions = [np.array([5, 6, 7]), np.array([], int), np.array([1, 9])]
    picked = salience.pick(positions, np.array([0, 2, 4]))
    assert [at.tolist() for at in picked] == [[5, 7], [], [9]]
