"""What release 0.1.0 wrote of the sample: a report, a log of `live`, and its report of that log."""

import json
from pathlib import Path

import msgspec
import pytest
from fakes import invoke

from tsdetect.profiling.latency import read_report
from tsdetect.profiling.latency_page import latency_page

FROZEN = Path(__file__).parents[1] / "fixtures" / "format1" / "profile"


def holds(whole, part):
    """Later formats may add keys."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items() if key != "format")
    return whole == part


@pytest.mark.parametrize("name", ["report.json", "report-of-log.json"])
def test_a_report_opens_whole(name):
    report = read_report(FROZEN / name)
    assert holds(json.loads(msgspec.json.encode(report)), json.loads((FROZEN / name).read_bytes()))
    assert report.verdict in latency_page(report)


def test_a_log_gives_the_same_report_and_compares_with_an_old_one(monkeypatch, capsys):
    monkeypatch.chdir(FROZEN)
    assert invoke("profile", "detections.jsonl", "--json", "-", "--compare", "report.json") == 0
    report = json.loads(capsys.readouterr().out)
    assert "total p99" in [change["figure"] for change in report["comparison"]["changes"]]
    assert holds(report | {"comparison": None}, json.loads(Path("report-of-log.json").read_bytes()))
