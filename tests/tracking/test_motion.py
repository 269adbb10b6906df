import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsdetect.tracking import motion
from tsdetect.tracking.motion import Motion, measure, predict

FRAME = 1280, 720

boxes = st.builds(
    lambda x, y, width, height: (x, y, x + width, y + height),
    *(st.floats(0, 1200), st.floats(0, 700), st.floats(8, 300), st.floats(8, 300)),
)


@given(boxes)
def test_a_measurement_matches_its_plain_twin(box):
    (point,), (noise,) = measure(box, FRAME)
    low, high = np.reshape(box, (2, 2))
    size = max(high - low)
    wanted = np.append((low + high - FRAME) / 2, FRAME[0]) / size
    across = motion.CENTRE_NOISE * np.maximum((high - low) / size, motion.THINNEST)
    spread = np.outer(wanted, wanted) * motion.SIZE_NOISE**2 + np.diag([*across**2, 0])
    touches = min(*low, *(FRAME - high)) < 1
    np.testing.assert_allclose(point, wanted, atol=1e-9)
    np.testing.assert_allclose(noise, spread * motion.CUT_OFF_NOISE ** (2 * touches), atol=1e-9)


@given(boxes)
def test_a_motion_gives_back_its_box_while_its_centre_is_in_the_picture(box):
    (shown,) = predict([Motion.start(0, box, FRAME)], 0).boxes(FRAME, np.array([box]))
    beyond = max((np.add(box[:2], box[2:]) / 2 - FRAME).tolist())
    if abs(beyond) > 1e-6:
        np.testing.assert_allclose(shown, box if beyond < 0 else np.nan, atol=1e-6)


@given(boxes, st.floats(-3, 3))
def test_a_prediction_matches_its_plain_twin(box, step):
    start = Motion.start(0, box, FRAME).at(0.3)
    depth, span = max(start.mean[2], 1), abs(step)
    advance = np.eye(6) + step * np.eye(6, k=3)
    push = np.diag(motion.ACCELERATION**2 + (motion.STEERING * depth) ** 2)
    noise = np.kron([[span**3 / 3, step * span / 2], [step * span / 2, span]], push)
    noise[:3, :3] += np.diag((motion.SHAKE * depth) ** 2 * span)
    later = start.at(0.3 + step)
    np.testing.assert_allclose(later.mean, advance @ start.mean, atol=1e-7)
    wanted = advance @ start.covariance @ advance.T + noise
    np.testing.assert_allclose(later.covariance, wanted, atol=1e-7)


@given(st.lists(boxes, min_size=1, max_size=4), st.lists(boxes, min_size=1), st.floats(0, 3))
def test_surprise_matches_its_plain_twin(starts, seen, time):
    motions = [Motion.start(-index / 10, start, FRAME) for index, start in enumerate(starts)]
    points, noises = measure(seen, FRAME)
    distances, volumes = predict(motions, time).surprise(points, noises)
    for n, m in np.ndindex(len(starts), len(seen)):
        alone = motions[n].at(time)
        spread, error = alone.covariance[:3, :3] + noises[m], points[m] - alone.mean[:3]
        assert distances[n, m] == pytest.approx(error @ np.linalg.solve(spread, error), 1e-6, 1e-9)
        wanted = np.log(np.linalg.det(spread) / np.linalg.det(noises[m]))
        assert volumes[n, m] == pytest.approx(wanted)
