import fakes
import pytest


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty current folder, a fake detector, and no ExifTool, which is slow to start."""
    fakes.install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tsdetect.geo.sources.read_embedded", lambda video: [])
    monkeypatch.setattr("tsdetect.geo.timing.find_exiftool", lambda: "exiftool")
