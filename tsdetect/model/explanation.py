"""What a pipeline looks for in a family's signs, as small pictures."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.stages import spatial
from tsdetect.stages.appearance import Appearance
from tsdetect.stages.verifiers import Verifiers

WORDS_SHOWN, LAYOUTS_SHOWN = 6, 3
CELL_PIXELS = 32


class Explanation(NamedTuple):
    """By title: RGB pictures of the strongest words, and signed maps of one word around another."""

    word_count: int
    words: dict[str, np.ndarray]
    layouts: dict[str, np.ndarray]


def explain_words(
    strength: np.ndarray, verifiers: Verifiers, draw: Callable[[int], np.ndarray]
) -> Explanation:
    """`strength` has a number for each selected word, zero if unused. `draw` pictures a word."""
    words = np.argsort(-strength)[: np.count_nonzero(strength)]
    pictures = {f"word {word}": draw(word) for word in words[:WORDS_SHOWN]}
    weights = verifiers.fisher.weights[np.ix_(words, words)]
    sizes = np.linalg.norm(weights, axis=2) * (1 - np.eye(len(words)))
    best = np.argsort(-sizes, axis=None)[: min(np.count_nonzero(sizes), LAYOUTS_SHOWN)]
    table = spatial.displacement_table("fisher").reshape(spatial.TABLE_SIDE, spatial.TABLE_SIDE, -1)
    pairs = [divmod(index, len(words)) for index in best]
    layouts = {f"{words[j]} around {words[i]}": table @ weights[i, j] for i, j in pairs}
    return Explanation(len(words), pictures, layouts)


def explain_sift(appearance: Appearance, verifiers: Verifiers, family: int) -> Explanation:
    strength, vocabulary = np.linalg.norm(appearance.weights[family], axis=1), appearance.vocabulary
    means = vocabulary.means[appearance.selected] @ vocabulary.basis.T + vocabulary.centre
    return explain_words(strength, verifiers, lambda word: _glyph(means[word]))


def _glyph(descriptor: np.ndarray) -> np.ndarray:
    """A descriptor as RGB: each cell's colour, and a stroke along each edge in it."""
    red, blue = descriptor[128:].reshape(2, 4, 4) if len(descriptor) > 128 else np.zeros((2, 4, 4))
    colours = 190 + 420 * np.stack([red / 2 - blue / 3, -red / 2 - blue / 3, 2 * blue / 3], axis=2)
    picture = cv2.resize(colours.clip(0, 255).astype(np.uint8), (4 * CELL_PIXELS, 4 * CELL_PIXELS))
    edges = (descriptor[:128].clip(0) ** 2).reshape(4, 4, 2, 4).sum(axis=2)
    edges -= edges.min(axis=2, keepdims=True)  # What all directions share is only texture.
    for (y, x, direction), share in np.ndenumerate(edges / max(edges.max(), 1e-9)):
        angle = direction * np.pi / 4
        reach = 0.5 * CELL_PIXELS * np.sqrt(share) * np.array([-np.sin(angle), np.cos(angle)])
        centre = (np.array([x, y]) + 0.5) * CELL_PIXELS
        if share > 0.15:
            ends = [tuple(np.round(centre + way * reach).astype(int).tolist()) for way in (-1, 1)]
            cv2.line(picture, ends[0], ends[1], (30, 30, 30), 1 + int(share > 0.5), cv2.LINE_AA)
    return picture
