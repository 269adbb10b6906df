"""The suite fails on what a dependency only warns of, in this process and in those it starts."""

import subprocess
import sys

import av
import pytest

UNUSED_OPTION = """
import av, io
with av.open(io.BytesIO(), "w", format="matroska") as container:
    container.add_stream("mpeg4", options={"misspelt": "1"})
    container.start_encoding()
"""
DEPRECATED = "import warnings; warnings.warn_explicit('old', DeprecationWarning, 'library.py', 1)"


@pytest.mark.parametrize(
    ("code", "category"),
    [(UNUSED_OPTION, av.UnusedOptionWarning), (DEPRECATED, DeprecationWarning)],
    ids=["unused option", "deprecation"],
)
def test_it_is_an_error(code, category):
    with pytest.raises(category):
        exec(code)
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.returncode == 1 and category.__name__ in ended.stderr
