"""A result folder that release 0.1.0 wrote opens whole, and no later run touches it."""

import csv
import json
import shutil
from pathlib import Path

import fakes
import msgspec
import pytest

from tsdetect.errors import TsdetectError
from tsdetect.reports.exports import write_sign_list
from tsdetect.runs.folders import checksums, read_record
from tsdetect.survey.stored import SURVEY_FILE, load_survey

FROZEN = Path(__file__).parents[1] / "fixtures" / "format1" / "result"


@pytest.fixture
def old(workplace):
    return shutil.copytree(FROZEN, Path("runs/drive"))


def rows(folder):
    listed = csv.DictReader((folder / "signs.csv").read_text().splitlines())
    return [row | {"crop": (folder / row["crop"]).read_bytes()} for row in listed]


def test_the_survey_gives_the_same_rows(tmp_path):
    survey = load_survey(FROZEN)
    write_sign_list(tmp_path, {tmp_path: survey})
    assert (
        len(rows(FROZEN)) == 4 and survey.route and survey.signs[0].ends.motion.mean.shape == (6,)
    )
    for now, then in zip(rows(tmp_path), rows(FROZEN), strict=True):
        assert now.items() >= then.items()


def test_the_record_opens_whole():
    record, stored = read_record(FROZEN), json.loads((FROZEN / "run.json").read_text())
    assert (record.finished, record.frames, record.stage_ms) == (True, 25, stored["stage_ms"])
    assert record.files == checksums(FROZEN, list(stored["files"])) == stored["files"]


def test_the_paths_of_images_are_upgraded(tmp_path):
    fields = msgspec.msgpack.decode((FROZEN / SURVEY_FILE).read_bytes())
    fields |= {"source": '"shots"', "stills": True}
    fields["signs"][0]["image"] = json.dumps("shots/deep/caf\udce9.jpg")
    (tmp_path / SURVEY_FILE).write_bytes(msgspec.msgpack.encode(fields))
    assert Path(load_survey(tmp_path).signs[0].image) == Path("shots/deep/caf\udce9.jpg")


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_run_leaves_it_intact(old, options):
    record = json.loads((old / "run.json").read_text())
    video = fakes.write_video(Path("drive.mp4"))
    (old / "run.json").write_text(json.dumps(record | {"source": str(video.resolve())}))
    before = checksums(old, ["**/*"])
    assert fakes.invoke("run", video, *options) == 0
    assert checksums(old, ["**/*"]) == before and len(rows(Path("runs/drive-2"))) == 1


def test_a_newer_format_gets_one_line_and_is_left_alone(old, capsys):
    (old / "run.json").write_text('{"written_by": "tsdetect", "format": 99, "source": {}}')
    fakes.write_video(old / "annotated.mp4", fakes.drive(9))
    with pytest.raises(TsdetectError, match="newer tsdetect"):
        read_record(old)
    fakes.write_video(Path("drive.mp4"))
    before = checksums(old, ["**/*"])
    assert fakes.invoke("run", ".", "--quiet") == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "newer tsdetect" in line and checksums(old, ["**/*"]) == before
