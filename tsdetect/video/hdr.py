"""From PQ or HLG video (ITU-R BT.2100) to the colours that an ordinary camera gives."""

from functools import cache

import numpy as np
from av.video.reformatter import ColorTrc

from tsdetect.stages.kernel import kernel

REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
# ITU-R BT.2407's matrix from BT.2020 to BT.709 primaries, in BGR order.
WIDE_TO_STANDARD_GAMUT = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]], np.float32
)
LUMINANCE = (0.0593, 0.6780, 0.2627)
STEPS_TO_WHITE = 4096
BRIGHTEST = 8  # times reference white


def tone_map(image: np.ndarray, transfer: int) -> None:
    """Convert contiguous 8-bit BGR in place: to linear light, to BT.709 primaries, and back."""
    light, gain = light_tables(transfer)
    _map_pixels(image.reshape(-1, 3), light, gain, WIDE_TO_STANDARD_GAMUT, code_table())


@cache
def light_tables(transfer: int) -> tuple[np.ndarray, np.ndarray]:
    """Linear light in 0..1 for each code, and the gain to `code_table`'s steps by luminance."""
    code = np.linspace(0, 1, 256)
    if transfer == ColorTrc.SMPTE2084:
        root = code ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        light, nits = ratio ** (1 / 0.1593017578125), np.array([10000.0])
    else:
        upper = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(code <= 0.5, code**2 / 3, upper)
        nits = 1000 * ((np.arange(4096) + 0.5) / 4096) ** 0.2
    gain = STEPS_TO_WHITE * nits / REFERENCE_WHITE_NITS
    return light.astype(np.float32), gain.astype(np.float32)


@cache
def code_table() -> np.ndarray:
    """Gamma 2.4, with highlights rolled off from half of reference white."""
    light = np.arange(BRIGHTEST * STEPS_TO_WHITE) / STEPS_TO_WHITE
    rolled_off = np.where(light < 0.5, light, 1 - 0.25 / np.maximum(light, 0.5))
    return np.round(255 * rolled_off ** (1 / 2.4)).astype(np.uint8)


@kernel
def _map_pixels(
    pixels: np.ndarray, light: np.ndarray, gain: np.ndarray, gamut: np.ndarray, code: np.ndarray
) -> None:
    for i in range(len(pixels)):
        blue, green, red = light[pixels[i, 0]], light[pixels[i, 1]], light[pixels[i, 2]]
        luminance = LUMINANCE[0] * blue + LUMINANCE[1] * green + LUMINANCE[2] * red
        scale = gain[min(int(luminance * len(gain)), len(gain) - 1)]
        for channel in range(3):
            mixed = gamut[channel, 0] * blue + gamut[channel, 1] * green + gamut[channel, 2] * red
            pixels[i, channel] = code[min(max(int(scale * mixed), 0), len(code) - 1)]
