import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

# For subprocesses. Only built-in classes can be named here: an unused option is a UserWarning.
FATAL = ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning", "UserWarning")
os.environ["PYTHONWARNINGS"] = ",".join(f"error::{category}" for category in FATAL)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder
