"""The namer of format 1's models, which knows whole speeds and reads no number.

A network maps the sign's window to a direction. Each known look of a sign is a prototype in that
space, and a name's likeness is the cosine to its nearest prototype. The family's names compete in
a softmax with one more rival of fixed likeness, "none of these", so a name needs to be both close
and well ahead of the others.
"""

from collections.abc import Sequence
from copy import replace
from functools import cached_property

import numpy as np

from tsdetect.errors import UsageError
from tsdetect.results import Detection
from tsdetect.stages.naming.reading import number_in
from tsdetect.stages.network import Network
from tsdetect.stages.windows import Window
from tsdetect.stored import Stored, expect, require

SAME_LOOK = 0.9


class Namer(Stored, frozen=True, tag_field="kind", tag="small"):
    """`names` and `families` have an entry for each row of `prototypes`.

    An empty name marks a sign that is known but never reported.
    """

    network: Network
    prototypes: np.ndarray
    names: tuple[str, ...]
    families: tuple[str, ...]
    sharpness: float
    unknown_likeness: float
    window: Window
    confidence: float = 0.8  # The score that a name needs.

    def check(self) -> None:
        outputs = self.network.check(self.window.size)
        expect("prototypes", self.prototypes, (len(self.names), outputs))
        require(len(self.names) == len(self.families), "names and their families differ in count")

    def embed(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        return unit_rows(self.network(self.window(image, boxes)))

    def __call__(self, image: np.ndarray, signs: Sequence[Detection]) -> list[Detection]:
        boxes, families = np.array([s.box for s in signs], np.float32), [s.family for s in signs]
        return [
            replace(sign, name=name, name_score=score, value=number_in(name))
            for sign, (name, score) in zip(signs, self.name(image, boxes, families), strict=True)
        ]

    def name(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        families: Sequence[str],
        confidence: float | None = None,
    ) -> list[tuple[str | None, float]]:
        """For each box, its family's best name and that name's score; None under `confidence`."""
        if not len(families):
            return []
        confidence = self.confidence if confidence is None else confidence
        guesses = [
            self.guess(*pair) for pair in zip(self.embed(image, boxes), families, strict=True)
        ]
        return [(name if score >= confidence else None, score) for name, score in guesses]

    def guess(self, direction: np.ndarray, family: str) -> tuple[str | None, float]:
        if family not in self._by_family:
            return None, 0.0
        names, starts, prototypes = self._by_family[family]
        likeness = np.maximum.reduceat(np.einsum("pd,d->p", prototypes, direction), starts)
        odds = np.exp(self.sharpness * (likeness - self.unknown_likeness), dtype=np.float64)
        first = int(names[0] == "")
        best = first + int(odds[first:].argmax())
        return names[best], float(odds[best] / (1 + odds.sum()))

    def with_look(self, prototype: np.ndarray, name: str, family: str) -> Namer:
        """A namer that also calls this look `name`, as it does an unnamed sign that matches."""
        if not name.strip():
            raise UsageError("a sign's name cannot be empty")
        names = list(self.names)
        for row in np.flatnonzero(self.prototypes @ prototype > SAME_LOOK):
            if self.families[row] != family or names[row] == name:
                continue
            # Two names for one look would share its score, and neither would ever be reported.
            if names[row]:
                raise UsageError(
                    f"{name} looks the same as {names[row]}, which the model already names; "
                    "use that name, or a drawing that differs"
                )
            names[row] = name
        prototypes = np.vstack([self.prototypes, prototype]).astype(np.float32)
        return replace(
            self, prototypes=prototypes, names=(*names, name), families=(*self.families, family)
        )

    def names_by_family(self) -> dict[str, list[str]]:
        """The names that can be reported."""
        return {family: list(filter(None, entry[0])) for family, entry in self._by_family.items()}

    def picture(self, name: str) -> bytes | None:
        return None

    @cached_property
    def _by_family(self) -> dict[str, tuple[list[str], np.ndarray, np.ndarray]]:
        """Sorted names, the first row of each, and the prototypes in that order."""
        tables = {}
        names, families = np.array(self.names), np.array(self.families)
        for family in dict.fromkeys(families[names != ""].tolist()):
            rows = np.flatnonzero(families == family)
            rows = rows[np.argsort(names[rows], kind="stable")]
            distinct, starts = np.unique(names[rows], return_index=True)
            tables[family] = distinct.tolist(), starts, self.prototypes[rows]
        return tables


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-12)
