import shutil

import pytest


@pytest.fixture
def no_fixes_inside(monkeypatch):
    """ExifTool is slow to start."""
    monkeypatch.setattr("tsdetect.geo.sources.read_embedded", lambda video: [])


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool")
