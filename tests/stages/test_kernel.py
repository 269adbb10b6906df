import importlib
import os
import sys

from tsdetect.stages.kernel import is_cached

SOURCE = "from tsdetect.stages.kernel import kernel\n@kernel\ndef add(x):\n    return x + {}\n"


def test_a_kernel_is_cached_until_its_source_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "adding.py"

    def fresh(step, time):
        file.write_text(SOURCE.format(step))
        os.utime(file, (time, time))
        sys.modules.pop("adding", None)
        return importlib.import_module("adding").add

    assert not is_cached(fresh(1, 1e9))
    assert fresh(1, 1e9)(1) == 2
    assert is_cached(fresh(1, 4e9))
    assert not is_cached(fresh(22, 2e9))
