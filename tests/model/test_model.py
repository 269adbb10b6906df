import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tsdetect import Detector, read_image
from tsdetect.errors import TsdetectError
from tsdetect.model import archive, upgrades
from tsdetect.model.model import KIND, Model, locate_model

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["weak", "default"])
def test_a_shipped_model_holds_only_arrays_and_json_and_survives_saving(name, tmp_path):
    Model.load(name).save(tmp_path / "copy.npz")
    assert archive.digest(Model.load(tmp_path / "copy.npz")) == archive.digest(Model.load(name))
    with np.load(tmp_path / "copy.npz", allow_pickle=False) as copy:
        assert json.loads(copy["header.json"])["format"] == len(upgrades.MODEL) + 1
        assert all(copy[entry].dtype.kind in "fiu" for entry in copy.files[:-1])
    assert locate_model(name).stat().st_size < 10e6


def test_a_model_of_format_2_finds_what_its_release_found():
    folder = ROOT / "tests" / "fixtures" / "format2"
    signs = Detector.load(folder / "deep.npz").detect(read_image(folder / "../format1/road-1.webp"))
    wanted = json.loads((folder / "results.json").read_text())
    np.testing.assert_allclose([[*sign.box, sign.score] for sign in signs], wanted, atol=0.02)


def test_a_newer_model_asks_for_an_upgrade(tmp_path):
    archive.save(tmp_path / "new.npz", {"anything": 1}, KIND, [*upgrades.MODEL, None])
    with pytest.raises(TsdetectError, match="upgrade tsdetect"):
        Model.load(tmp_path / "new.npz")


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:9000] + bytes(99) + b[9099:]]
)
def test_a_damaged_model_is_called_damaged(tmp_path, damage):
    (tmp_path / "bad.npz").write_bytes(damage(locate_model("weak").read_bytes()))
    with pytest.raises(TsdetectError, match="damaged"):
        Model.load(tmp_path / "bad.npz")


def test_an_oversized_model_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(archive, "LARGEST", 2**16)
    monkeypatch.setattr(zipfile.ZipFile, "read", None)
    with pytest.raises(TsdetectError, match="limit"):
        Model.load("weak")


def test_an_unknown_model_lists_the_shipped_ones():
    with pytest.raises(TsdetectError, match="default, weak"):
        Model.load("best")


def test_the_wheel_carries_the_models_configs_and_templates(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    script = (
        "import tsdetect.config as c, tsdetect; c.load_config('paper'); "
        "print(c.shipped('models'), tsdetect.Detector.load().families[0], sep='|')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split("|")[0] == str(tmp_path / "tsdetect" / "models")
    assert any((tmp_path / "tsdetect/reports/templates").iterdir())
