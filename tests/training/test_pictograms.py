import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.datasets.pictograms import load_catalogue, load_pictogram, sign_name
from tsdetect.errors import TsdetectError
from tsdetect.training.synthesis import damage as damaging
from tsdetect.training.synthesis import pasting, restyling

SEEDS = st.integers(0, 10**6)


def ring(ground=(0, 0, 0, 0)):
    image = np.full((140, 160, 4), ground, np.uint8)
    cv2.circle(image, (70, 70), 48, (20, 20, 220, 255), -1)
    cv2.circle(image, (70, 70), 38, (255, 255, 255, 255), -1)
    return cv2.rectangle(image, (60, 55), (80, 85), (0, 0, 0, 255), -1)


SIGN = ring()[22:119, 22:119].copy()


@pytest.mark.parametrize(
    "saved",
    [
        ring(),
        ring((255, 255, 255, 255)),
        ring((255, 255, 255, 255))[..., :3],
        ring((0, 200, 0, 255))[..., :3],
        ring().astype(np.uint16) * 257,
    ],
)
def test_png_is_trimmed_to_the_sign_however_it_was_saved(tmp_path, saved):
    cv2.imwrite(str(tmp_path / "sign.png"), saved)
    loaded = load_pictogram(tmp_path / "sign.png", 97)
    assert ((loaded[..., 3] > 127) != (SIGN[..., 3] > 127)).mean() < 0.02
    assert loaded[48, 20].tolist() == [255] * 4


def test_svg_is_rendered_in_bgra(tmp_path):
    pytest.importorskip("resvg_py")
    (tmp_path / "ü.SVG").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="40mm" height="40mm" viewBox="0 0 40 40">'
        '<rect x="5" y="5" width="30" height="15" fill="red"/></svg>'
    )
    loaded = load_pictogram(tmp_path / "ü.SVG", 64)
    assert loaded.shape == (32, 64, 4)
    assert loaded[16, 32].tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.png", b"", "not a picture"),
        ("a.svg", b"<svg", "SVG|resvg"),
        ("a.png", cv2.imencode(".png", np.zeros((20, 20), np.uint8))[1].tobytes(), "no sign"),
    ],
)
def test_bad_drawings_get_a_message(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TsdetectError, match=message):
        load_pictogram(tmp_path / name)


def test_catalogue_lists_each_drawing_once_with_enough_names():
    catalogue = load_catalogue()
    stems = [stem for m in catalogue.families.values() for stem in m.named + m.unnamed]
    assert len(catalogue.families) == 10
    assert len({*stems, *catalogue.borderline}) == len(stems) + len(catalogue.borderline)
    assert len({sign_name(s) for m in catalogue.families.values() for s in m.named}) >= 120


def test_every_listed_drawing_exists(shared_data):
    catalogue = load_catalogue()
    for family, paths in catalogue.files(shared_data / "pictograms").items():
        members = catalogue.families[family]
        assert len(paths) == len(members.named + members.unnamed)


@given(SEEDS, st.floats(12, 160), st.floats(0, 240))
def test_pasted_box_is_tight(seed, size, x):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pasting, "_mount", lambda *_: None)
        scene = np.zeros((240, 240, 3), np.uint8)
        box = pasting.paste(scene, SIGN, (x, 120), size, np.random.default_rng(seed))
    left, top, width, height = cv2.boundingRect(scene.max(axis=2))
    np.testing.assert_allclose(box, (left, top, left + width, top + height), atol=2.5)


def test_drawing_kernel_matches_a_resize():
    scene, sign = np.full((48, 48, 3), 90, np.uint8), SIGN[:96, :96].copy()
    view, middle = np.diag([2.0, 2, 1]), np.array([48.0, 48])
    pasting._draw(scene, sign, view, middle, 1.0, np.eye(3, 4), np.zeros(6))
    flat = np.where(sign[..., 3:] > 127, sign[..., :3], 90)
    np.testing.assert_allclose(scene, flat.reshape(48, 2, 48, 2, 3).mean((1, 3)), atol=0.6)


@given(SEEDS)
def test_restyling_keeps_outline_border_and_symbol(seed):
    before = SIGN.copy()
    styled = restyling.restyle(SIGN, np.random.default_rng(seed))
    np.testing.assert_array_equal(SIGN, before)
    np.testing.assert_array_equal(styled[..., 3], SIGN[..., 3])
    assert styled[48, 48, :3].max() < 60
    assert styled[48, 4, 2] > styled[48, 4, 1] + 60


def test_some_restylings_have_a_yellow_ground():
    rng = np.random.default_rng(0)
    blues = [restyling.restyle(SIGN, rng)[48, 22, 0] for _ in range(80)]
    assert 4 < sum(blue < 100 for blue in blues) < 30


def test_rearranging_zooms_about_the_centre():
    ys, xs = np.mgrid[:41, :41] - 20
    depth, places = np.maximum(1 - np.hypot(xs, ys) / 21, 0), np.zeros((41, 41, 2), np.float32)
    restyling._rearrange(places, depth, (20.0, 20.0), 0.2, 0.2, np.array([2.0, 1.5]))
    expected = np.where(depth[..., None] < 0.2, np.dstack([xs, ys]), np.dstack([xs / 2, ys / 1.5]))
    np.testing.assert_allclose(places - 20, expected, atol=1e-3)


def test_inks_change_by_their_formula():
    pixels = np.array([[200, 100, 0], [0, 200, 250], [100, 100, 100], [255] * 3], np.uint8)
    restyling._change_inks(pixels, np.array([0.25, 0.125, 0.125, 0.5]))
    assert pixels.tolist() == [[225, 50, 0], [0, 175, 250], [50, 50, 50], [255] * 3]


def test_tone_kernel_matches_numpy():
    rng = np.random.default_rng(0)
    pixels, curves = rng.integers(0, 256, (50, 3), np.uint8), rng.uniform(0, 255, (3, 256))
    result, grain = np.empty_like(pixels), damaging._grain()
    damaging._tone(pixels, curves, 1.3, grain, 7, 4.0, result)
    toned = curves[[0, 1, 2], pixels]
    grey = toned.mean(axis=1, keepdims=True)
    expected = grey + 1.3 * (toned - grey) + 4 * (0.3 + grey / 255) * grain[7:57]
    np.testing.assert_allclose(result, expected.clip(0, 255), atol=0.51)


@given(SEEDS)
def test_damage_is_seeded_and_works_on_a_copy(seed):
    image = ring((90, 90, 90, 255))[..., :3]
    first, second = (damaging.damage(image, np.random.default_rng(seed)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(image, ring((90, 90, 90, 255))[..., :3])
    assert not np.array_equal(first, image)


def test_damage_nearly_always_leaves_the_sign_recognisable():
    image, rng = ring((90, 90, 90, 255))[..., :3], np.random.default_rng(0)
    damaged = [damaging.damage(image, rng).ravel() for _ in range(300)]
    likeness = np.array([np.corrcoef(one, image.ravel())[0, 1] for one in damaged])
    assert (likeness > 0.7).mean() > 0.97


def test_colour_filter_keeps_flat_colours():
    flat = np.full((9, 10, 3), (10, 120, 240), np.uint8)
    np.testing.assert_array_equal(damaging.through_colour_filter(flat), flat)
