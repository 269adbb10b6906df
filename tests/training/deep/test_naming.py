import cv2
import numpy as np
import pytest

from tsdetect.model import archive
from tsdetect.results import Detection
from tsdetect.stages.naming.deep import DeepNamer
from tsdetect.stages.naming.reading import MEASURES, SPEED
from tsdetect.training.context import Context
from tsdetect.training.naming import looks, subjects
from tsdetect.training.naming.examples import Crop, cut_scenes
from tsdetect.training.naming.subjects import Drawing, mirrored
from tsdetect.training.synthesis import faces, symbols
from tsdetect.training.synthesis.boards import BLACK, BLUE, RED, WHITE
from tsdetect.training.synthesis.lettering import Pen
from tsdetect.training.synthesis.numbered import Signwriter


def disc(text, colour=BLUE):
    face = faces.blank("disc", colour)
    Pen({}).write(face, text, np.random.default_rng(0), 0.5, 0.42, 0.6, WHITE)
    return face


def test_mirror_images():
    assert mirrored("warning--curve-left") == "warning--curve-right"
    assert mirrored("warning--children") == "warning--children"
    assert mirrored("regulatory--maximum-speed-limit-N") is None


def test_digits_are_cut_from_numbered_drawings():
    pen = Pen({"information--minimum-speed-70--g1": disc("70"), "other--g1": disc("12")})
    assert sorted(pen.digits) == ["0", "7"]


def test_every_layout_writes_a_number_that_its_name_can_have():
    rng, written = np.random.default_rng(0), set()
    layouts = list(Signwriter(Pen({}), [np.full((8, 8), 255, np.uint8)], ["50", "3.5"]).layouts())
    for layout in layouts:
        for _, number in (layout.draw(rng) for _ in range(12)):
            if number:
                assert number.unit in MEASURES[layout.name]
                assert len(number.text.replace(".", "")) <= 4
                assert MEASURES[layout.name] != SPEED or number.text.isdigit()
                written.add(number.text if layout.name != "complementary--distance" else "")
    assert len(written) > 60 and not written & {"50", "3.5"}
    assert MEASURES.keys() <= {layout.name for layout in layouts}


@pytest.mark.parametrize("family", ["danger", "diamond", "prohibitory"])
def test_a_symbol_moves_to_another_sign_without_its_bar(family):
    drawing = faces.blank("disc", WHITE, (RED, 0.2))
    faces.box(drawing, (0.5, 0.5), (0.2, 0.5), BLACK)
    faces.bar(drawing, 45, 0.09, RED)
    symbol = symbols.lift(drawing, "prohibitory")
    assert symbol.struck and symbol.ink.shape == pytest.approx((48, 20), abs=4)
    face = symbols.mount(symbol, family, 0, np.random.default_rng(1))
    assert face[round(0.55 * len(face)), face.shape[1] // 2, :3].max() < 60


def test_a_namer_is_learnt_resumed_and_stored(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the extra `train`")
    from tsdetect.training.naming import naming

    monkeypatch.setattr(subjects, "SYMBOL_RANGES", ((0x2600, 0x2601),))
    monkeypatch.setattr(Signwriter, "layouts", lambda writer: [])
    monkeypatch.setattr(looks, "RENDERS", 4)
    monkeypatch.setattr(naming, "REAL", 4)
    monkeypatch.setattr(naming, "RENDERED", 12)
    torch.set_num_threads(1)
    shown = {"regulatory--bar": disc("I"), "regulatory--cross": disc("X", (30, 160, 30))}
    drawings = [Drawing(f"{name}--g1", "mandatory", face, True) for name, face in shown.items()]
    real, box = cv2.cvtColor(disc("I"), cv2.COLOR_BGRA2BGR), (0, 0, 96, 96)
    crops = 4 * [Crop(real, box, "mandatory", ("regulatory--bar",))]
    rng, context = np.random.default_rng(0), Context(threads=1, cache=tmp_path)
    scenes = cut_scenes([rng.integers(60, 160, (120, 160, 3), np.uint8)], rng)

    def learn():
        stages = [naming.Stage(2, 3e-3, [], ["regulatory--bar"]), naming.Stage(30, 3e-3, crops)]
        return naming.learn_namer(drawings, scenes, stages, context, pretrained=False)

    archive.save(tmp_path / "namer.npz", learn(), "namer")
    monkeypatch.setattr(naming.network.Objective, "loss", None)  # No step is left to take.
    namer = archive.load(tmp_path / "namer.npz", DeepNamer, "namer", check=DeepNamer.check)
    assert archive.digest(learn()) == archive.digest(namer)
    [sign] = namer(real, [Detection(box, 1.0, "mandatory")])
    assert sign.guesses[0].name == "regulatory--bar"
    assert cv2.imdecode(np.frombuffer(namer.picture("regulatory--cross"), np.uint8), -1).any()
