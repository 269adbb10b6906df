import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the extra `train`")

from tsdetect.stages import geometry  # noqa: E402
from tsdetect.stages.deep.refiner import surrounded  # noqa: E402
from tsdetect.training.context import Context  # noqa: E402
from tsdetect.training.deep import descriptors, fitting, pipeline, refining, sieving  # noqa: E402
from tsdetect.training.deep.scenes import Scene  # noqa: E402

CYCLES = pipeline.Cycle(5, 6e-3), pipeline.Cycle(2, 1e-3, {"test": 2}, dimmed=0.5)
torch.set_num_threads(1)  # Two threads that spin for each other crawl on a busy machine.

BOX = np.float32([[120, 80, 160, 110]])


@pytest.fixture
def scene():
    image = np.random.default_rng(0).integers(0, 120, (240, 320, 3), np.uint8)
    image[80:110, 120:160] = 40, 40, 230
    return Scene(image, BOX, np.array([1]), "test")


def test_training_resumes_to_the_same_features(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "SAVE_EVERY", 2)
    corpus = pipeline.Corpus([scene], {"test": 1.0}, "digest")

    class Interrupted(Context):
        def track(self, items, *_):
            yield from items[:3]
            raise KeyboardInterrupt

    (whole := tmp_path / "whole").mkdir()
    with pytest.raises(KeyboardInterrupt):
        pipeline.learn_features(corpus, CYCLES, Interrupted(cache=tmp_path))
    assert [torch.load(path)[0] for path in tmp_path.glob("*.pt")] == [2]
    first, second = (
        pipeline.learn_features(corpus, CYCLES, Context(cache=c)) for c in (whole, tmp_path)
    )
    assert first.check() == 32
    np.testing.assert_array_equal(first.trunk(scene.image[None]), second.trunk(scene.image[None]))


def test_integer_descriptors_follow_the_floats(scene, tmp_path):
    torch.manual_seed(0)
    network = descriptors.Describer()
    objective = descriptors.Objective(network, [scene], np.ones(1))
    fitting.fit(
        network, lambda i: objective(np.random.default_rng(i)), 30, 0.01, tmp_path / "f", iter
    )
    with torch.no_grad():
        features = network.export(scene.image[None])
        cells = network.cells(scene.image[None])[-1]
        wanted = network.describe(cells, torch.ones(cells.shape[:3]).nonzero())[-1].flatten(1)
    squares, found = features.describe(features.extract(scene.image)[:1], None)
    assert geometry.centres(squares)[[0, 41]].tolist() == [[4, 4], [12, 12]]
    assert np.corrcoef(found.ravel(), wanted.ravel())[0, 1] > 0.99


def test_sieves_learn_to_pass_a_sign_and_little_else(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(sieving, "PLACES", [place._replace(floor=-1) for place in sieving.PLACES])
    corpus, context = pipeline.Corpus([scene], {"test": 1.0}, "digest"), Context(cache=tmp_path)
    plain = pipeline.learn_features(corpus, [pipeline.Cycle(60, 0.02)], context)
    sieved = pipeline.learn_sieves(corpus, plain, pipeline.Cycle(160, 0.03), context)
    assert sieved.check() == plain.check()
    before, after = (one.extract(scene.image)[0].scores for one in (plain, sieved))
    assert np.isfinite(after[before.argmax()]) and np.isfinite(after).mean() < 0.3
    np.testing.assert_array_equal(sieved.gated.everywhere()(scene.image[None]).ravel(), before)


def test_the_refiner_learns_to_find_a_sign_and_keeps_that_as_integers(scene, tmp_path):
    torch.manual_seed(0)
    rough = np.float32([[126, 84, 168, 116], [112, 76, 152, 104], [20, 150, 60, 180]])
    examples = refining.label_windows(0, scene, rough, np.ones(3), 1.0)
    network = refining.Network(pretrained=False)
    objective = refining.Objective(network, [scene], examples)
    fitting.fit(
        network, lambda i: objective(np.random.default_rng(i)), 40, 0.01, tmp_path / "f", iter
    )
    with torch.no_grad():
        refiner = network.export(objective.batch(np.random.default_rng(0))[0])
        pixels = torch.from_numpy(refiner.window(scene.image, surrounded(rough, refiner.surround)))
        wanted = network.outputs(network.graph(pixels)[-1].flatten(1))[:, 4]
    refiner.check(17)
    found = refiner(scene.image, rough)
    np.testing.assert_allclose(found.logits, wanted, atol=0.3)
    assert found.families[:2].tolist() == [1, 1] and found.logits[2] < 0 < found.logits[:2].min()
    assert (geometry.overlaps(found.boxes, BOX) > geometry.overlaps(rough, BOX) + 0.1)[:2].all()
