"""What light, weather, lenses and codecs do to a small picture."""

import math
from functools import cache
from typing import Any

import cv2
import numpy as np

from tsdetect.stages.kernel import kernel

NOISE_VALUES = 1 << 18


def damage(image: np.ndarray, rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """A copy of a BGR uint8 crop as another camera might have taken it; mostly a mild change.

    `strength` scales the chance of each fault that destroys detail.
    """
    defocus, motion, sharpen, noise, bleed, codec = (rng.random(6) / max(strength, 1e-9)).tolist()
    if defocus < 0.3:
        image = cv2.GaussianBlur(image, (7, 7), 0.45 + 1.0 * rng.random() ** 2)
    if motion < 0.15:
        image = cv2.filter2D(image, -1, _streak(2 + 4 * rng.random() ** 2, rng.normal(0, 0.7)))
    image = _relight(np.ascontiguousarray(image), rng, 1 + 7 * rng.random() ** 2 * (noise < 0.5))
    if sharpen < 0.15:
        amount = rng.uniform(0.4, 1.5)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 0), -amount, 0)
    if bleed < 0.15:
        planes = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)
        planes[..., 1:] = cv2.blur(planes, (5, 5) if bleed < 0.05 else (3, 3))[..., 1:]
        image = cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR)
    if codec < 0.45:
        image = _compress(image, int(rng.uniform(15, 90)), smooth=codec < 0.2)
    return image


def through_colour_filter(image: np.ndarray) -> np.ndarray:
    """What a Bayer sensor with plain interpolation makes of it: fine lines get coloured fringes."""
    mosaic = image[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = image[::2, ::2, 2], image[1::2, 1::2, 0]
    return cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2BGR)


def through_h264(image: np.ndarray, **options: str) -> np.ndarray:
    """The image as the only frame of a video; `options` go to x264."""
    import av  # After OpenCV, or its windows hang.

    height, width = image.shape[:2]
    even: Any = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    encoder: Any = av.CodecContext.create("libx264", "w")
    decoder: Any = av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = even.shape[:2]
    encoder.pix_fmt, encoder.framerate, encoder.options = "yuv420p", 30, options
    encoder.thread_count = decoder.thread_count = 1
    packets = encoder.encode(av.VideoFrame.from_ndarray(even, "bgr24")) + encoder.encode(None)
    (frame,) = (frame for packet in [*packets, None] for frame in decoder.decode(packet))
    return np.ascontiguousarray(frame.to_ndarray(format="bgr24")[:height, :width])


def _streak(length: float, angle: float) -> np.ndarray:
    ys, xs = np.ogrid[-3:4, -3:4]
    along = xs * math.cos(angle) + ys * math.sin(angle)
    across = ys * math.cos(angle) - xs * math.sin(angle)
    weights = np.maximum(1 - np.abs(across), 0) * np.clip((length + 1) / 2 - np.abs(along), 0, 1)
    return weights / weights.sum()


def _compress(image: np.ndarray, quality: int, smooth: bool) -> np.ndarray:
    """JPEG's blocks and halved chroma; smoothed, they resemble a video codec's deblocking."""
    data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    decoded = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return cv2.GaussianBlur(decoded, (3, 3), 0.5) if smooth else decoded


def _relight(image: np.ndarray, rng: np.random.Generator, noise: float) -> np.ndarray:
    exposure, gamma, warmth, green, colour = rng.standard_normal(5).tolist()
    dark, hazy, veil, place = rng.random(4).tolist()
    gain = math.exp(0.3 * exposure)
    saturation = min(math.exp(0.25 * colour - 0.05), 1.5)
    if dark < 0.1:  # Dusk and night: dim, pale, and lit by blue sky or orange lamps.
        gain, saturation, warmth = gain * (0.25 + 3 * dark), saturation * 0.8, warmth * 1.7
    haze = 0.55 * veil**2 if hazy < 0.2 else 0.0
    cast = np.exp([-0.12 * warmth, 0.04 * green, 0.12 * warmth])
    levels = np.linspace(0, 1, 256, dtype=np.float32) ** math.exp(0.18 * gamma)
    curves = np.outer(255 * gain * cast, (1 - haze) * levels + 0.7 * haze).astype(np.float32)
    result = np.empty_like(image)
    grain, start = _grain(), int(place * NOISE_VALUES)
    _tone(image.reshape(-1, 3), curves, saturation, grain, start, noise - 1, result.reshape(-1, 3))
    return result


@cache
def _grain() -> np.ndarray:
    """Sensor noise, mostly shared by the three channels. Drawing it anew would cost the most."""
    normal = np.random.default_rng(0).standard_normal((NOISE_VALUES, 4), np.float32)
    return 0.8 * normal[:, :1] + 0.6 * normal[:, 1:]


@kernel
def _tone(
    pixels: np.ndarray,
    curves: np.ndarray,
    saturation: float,
    grain: np.ndarray,
    start: int,
    noise: float,
    result: np.ndarray,
) -> None:
    for i in range(len(pixels)):
        grey = (curves[0, pixels[i, 0]] + curves[1, pixels[i, 1]] + curves[2, pixels[i, 2]]) / 3
        # Photon noise grows with the light.
        spread = noise * (0.3 + grey / 255)
        for c in range(3):
            value = grey + saturation * (curves[c, pixels[i, c]] - grey)
            value += spread * grain[(start + i) & (NOISE_VALUES - 1), c]
            result[i, c] = np.uint8(min(max(value + 0.5, 0.0), 255.0))
