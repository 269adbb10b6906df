import numpy as np
import pytest

from tsdetect.errors import UsageError
from tsdetect.stages.naming.namer import Namer, unit_rows
from tsdetect.stages.network import Network
from tsdetect.stages.windows import Window

AXES, WINDOW = np.eye(6, dtype=np.float32), Window(40, 0.0)
TOY = Namer(Network(()), AXES[:5], ("b", "a", "", "b", "c"), tuple("ffffg"), 30.0, 0.6, WINDOW)


def test_a_name_must_be_close_unrivalled_and_of_the_family():
    assert TOY.guess(AXES[3], "f") == ("b", pytest.approx(1, abs=1e-3))
    assert TOY.guess(unit_rows(AXES[0] + AXES[3]), "f")[1] > 0.9
    assert TOY.guess(unit_rows(AXES[0] + AXES[1]), "f")[1] < 0.5
    for unnamed_foreign_or_unknown in AXES[[2, 4, 5]]:
        assert TOY.guess(unnamed_foreign_or_unknown, "f")[1] < 0.01
    assert TOY.guess(AXES[0], "another family") == (None, 0)
    assert TOY.names_by_family() == {"f": ["a", "b"], "g": ["c"]}


def test_an_unnamed_look_can_get_a_name_but_a_named_one_no_second():
    assert TOY.with_look(AXES[2], "d", "f").guess(AXES[2], "f") == ("d", pytest.approx(1, abs=1e-3))
    with pytest.raises(UsageError, match="looks the same as a,"):
        TOY.with_look(AXES[1], "d", "f")
