import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import fakes
import pytest
from review.streets import Reviewer, exported, save, serving, street

from tsdetect.review.exporting import Exporter
from tsdetect.review.server import listen
from tsdetect.runs.results import load_results
from tsdetect.survey.journal import JOURNAL


def ask(url, path, body=None, **headers):
    """Sends `path` as it is, with no tidying of dots."""
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


def post(url, action):
    return ask(url, "/api/changes/0", json.dumps(action), Origin=url.rstrip("/"))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "secret.txt").write_text("secret")
    (home / "drive-2").mkdir()
    (home / "drive-2" / "secret.txt").write_text("secret")
    folder = save(home / "drive", street(), video=True)
    (folder / "link.txt").symlink_to(home / "secret.txt")
    with serving(folder) as url:
        yield folder, url
    assert not (folder / JOURNAL).exists()


def test_the_video_can_be_sought(served):
    folder, url = served
    response = ask(url, "/annotated.mp4", Range="bytes=100-199")
    assert (response.status, response.body) == (
        206,
        (folder / "annotated.mp4").read_bytes()[100:200],
    )


@pytest.mark.parametrize(
    "path",
    [
        "../secret.txt",
        "%2e%2e/secret.txt",
        "..%2fdrive-2/secret.txt",
        "link.txt",
        "/{home}/secret.txt",
    ],
)
def test_nothing_outside_the_folder_is_served(served, path):
    folder, url = served
    assert ask(url, "/" + path.format(home=folder.parent)).status == 404


def test_only_its_own_page_is_answered(served):
    folder, url = served
    action = json.dumps(Reviewer(folder).action("reject", 1))
    assert ask(url, "/", Host="example.org").status == 400
    assert ask(url, "/", Origin="http://example.org").status == 403
    assert ask(url, "/api/changes/0", action).status == 403
    for origin in ("null", "http://example.org", "http://127.0.0.1:1"):
        assert ask(url, "/api/changes/0", action, Origin=origin).status == 403
    page = ask(url, "/", Host=f"localhost:{urlsplit(url).port}")
    assert (page.status, page.headers["X-Frame-Options"]) == (200, "DENY")
    assert ask(url, "/report.html").headers["Content-Security-Policy"] == "sandbox"


@pytest.mark.parametrize(
    "fields",
    [
        {"do": "burn"},
        {"do": "move", "position": [91, 0]},
        {"do": "rename", "to": {"family": "=1+1"}},
        {"do": "rename", "to": {"family": "stop", "unit": "furlongs"}},
        {"do": "reject", "signs": [[99, 0]]},
        {"do": "reject", "list": "another"},
        {"do": "undo", "of": "nothing"},
        {"do": "add", "to": {"family": "stop"}, "source": 5, "position": [0, 0]},
        {"do": "add", "to": {"family": "stop"}, "source": 0},
        {"do": "add", "to": {"family": "stop"}, "source": 0, "box": [0.5, 0.5, 0.4, 0.4]},
        {"do": "add", "to": {"family": "stop"}, "source": 0, "box": [0, 0, 1, 1], "time": 99},
        {"do": "add", "to": {"family": "stop"}, "source": 0, "box": [0, 0, 1, 1], "photo_of": 1},
    ],
)
def test_a_bad_action_is_refused_with_its_reason(served, fields):
    folder, url = served
    response = post(url, Reviewer(folder).action("confirm", 1) | fields)
    assert response.status in (400, 409) and json.loads(response.body)["refusal"]


def test_exports_follow_while_the_review_is_open(tmp_path):
    folder = save(tmp_path / "drive", street())
    with serving(folder) as url:
        assert post(url, Reviewer(folder).action("reject", 1)).status == 200
        deadline = time.monotonic() + 30
        while 1 in exported(folder):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_exports_that_cannot_be_written_are_told_of_and_made_up_later(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError("signs.csv is open elsewhere")

    folder, warnings = save(tmp_path / "drive", street()), []
    Reviewer(folder).do("reject", 1)
    with monkeypatch.context() as patch:
        patch.setattr("tsdetect.review.exporting.rewrite_exports", refuse)
        with Exporter(folder, load_results(folder), warnings.append):
            pass
    assert "open elsewhere" in warnings[0] and 1 in exported(folder)
    with serving(folder):
        pass
    assert 1 not in exported(folder)


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_the_command_loses_nothing_when_it_is_killed_or_ended(tmp_path):
    folder = save(tmp_path / "drive", street())
    command = [sys.executable, "-m", "tsdetect", "review", folder, "--port", "0"]
    for number, ending in (1, signal.SIGKILL), (2, signal.SIGINT):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().strip()
                assert post(url, Reviewer(folder).action("reject", number)).status == 200
            finally:
                process.send_signal(ending)
    assert process.returncode == 0
    assert list(exported(folder)) == [3, 4, 5, 6, 7, 8]


def test_a_wrong_folder_and_a_busy_port_get_one_line(tmp_path, capsys):
    assert fakes.invoke("review", tmp_path) == 1
    assert "is not a result folder" in capsys.readouterr().err
    with listen(0) as taken:
        port = taken.getsockname()[1]
        assert fakes.invoke("review", save(tmp_path / "drive", street()), "--port", port) == 1
    assert f"--port {port}: " in capsys.readouterr().err
