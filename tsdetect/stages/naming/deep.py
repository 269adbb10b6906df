"""Name a sign by its nearest known look, read its number, and see whether it is taped over.

A network maps the sign's window to a direction. Each look is a prototype in that space, and its
odds rise with the cosine to it. The names compete, each by its best look, with one more rival of
fixed likeness, "none of these". So a name needs to be both close and well ahead of the others.
"""

from collections.abc import Sequence
from copy import replace
from functools import cached_property

import numpy as np

from tsdetect.results import Detection, Guess
from tsdetect.stages.deep.integer_network import IntegerNetwork
from tsdetect.stages.deep.refiner import ZERO
from tsdetect.stages.matrix import Matrix
from tsdetect.stages.naming import reading
from tsdetect.stages.naming.namer import unit_rows
from tsdetect.stages.naming.reading import MEASURES, SLOTS
from tsdetect.stages.windows import Window, box_affines, cut, normalise
from tsdetect.stored import Stored, expect, require

LEAST_CHANCE = 0.05  # Of a guess worth keeping.
USUAL_SPEEDS = range(5, 131, 5)


class Scoring(Stored, frozen=True):
    """A look's log-odds are `sharpness` times its cosine over `unknown`, plus its prior, less
    `other_family` unless it is of the family that the detector saw."""

    sharpness: float = 20.0
    unknown: float = 0.55
    other_family: float = 4.0
    confidence: float = 0.85  # The chance that a name or a number needs.
    taped: float = 1.0  # The log-odds from which a sign is not in force.


class Correction(Stored, frozen=True):
    """What looks like this, by a cosine of `likeness`, is of this family, or NO_SIGN."""

    prototype: np.ndarray
    likeness: float
    family: str


class DeepNamer(Stored, frozen=True, tag_field="kind", tag="deep"):
    """`names`, `families` and `priors` have an entry for each row of `prototypes`. An empty name
    marks a sign that is known but never reported. `pictures` are WebP files."""

    network: IntegerNetwork
    window: Window
    prototypes: np.ndarray
    names: tuple[str, ...]
    families: tuple[str, ...]
    priors: np.ndarray
    scoring: Scoring
    pictures: dict[str, bytes]
    corrections: tuple[Correction, ...] = ()

    def check(self) -> None:
        shape = self.network.check((self.window.size, self.window.size, 3), real=True)
        require(shape[:2] == (1, 1), "the namer's network does not fit its window")
        size = shape[2] - sum(SLOTS) - 1
        expect("prototypes", self.prototypes, (len(self.names), size), np.float16)
        expect("priors", self.priors, (len(self.names),))
        require(0 < len(self.names) == len(self.families), "names and families differ in count")
        for correction in self.corrections:
            expect("a correction", correction.prototype, (size,))

    def __call__(self, image: np.ndarray, signs: Sequence[Detection]) -> list[Detection]:
        affines = box_affines(np.array([sign.box for sign in signs]), self.window.margin)
        return self.decide(signs, *self.look(cut(image, affines, self.window.size)))

    def look(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each uint8 window, its direction, the chances in its slots, and the odds of tape."""
        pixels = normalise(windows, self.window.cast_removed, self.window.limit)
        pixels *= (ZERO - 1) / self.window.limit
        pixels += ZERO + 0.5
        outputs = self.network(pixels.astype(np.uint8))[:, 0, 0]
        first = -sum(SLOTS) - 1
        return unit_rows(outputs[:, :first]), reading.chances(outputs[:, first:-1]), outputs[:, -1]

    def decide(
        self,
        signs: Sequence[Detection],
        directions: np.ndarray,
        slots: np.ndarray,
        tape: np.ndarray,
    ) -> list[Detection]:
        rows = signs, directions, self._table[2].apply(directions), slots, tape
        return [self._decided(*row) for row in zip(*rows, strict=True)]

    def _decided(
        self,
        sign: Detection,
        direction: np.ndarray,
        looks: np.ndarray,
        slots: np.ndarray,
        tape: float,
    ) -> Detection:
        if self.corrections:
            excess = self._corrected @ np.append(direction, -1)
            if excess.max() >= 0:  # The latest of equals.
                sign = replace(sign, family=self.corrections[-1 - excess[::-1].argmax()].family)
        guesses = self._guesses(looks, slots, sign.family)
        best = guesses[0] if guesses else Guess("", "", 0.0)
        sign = replace(
            sign, name_score=best.chance, guesses=guesses, in_force=bool(tape < self.scoring.taped)
        )
        if best.chance < self.scoring.confidence:
            return replace(sign, name=None, value=None, unit=None)
        return replace(sign, name=best.name, value=best.value, unit=best.unit)

    def _guesses(self, looks: np.ndarray, slots: np.ndarray, family: str) -> tuple[Guess, ...]:
        """The likely names, best first. One that spells a number is only as sure as the number."""
        if family not in self._offsets:
            return ()
        order, starts, _ = self._table
        logits = looks + self._offsets[family]
        odds = np.exp(np.maximum.reduceat(logits, starts[:-1]), dtype=np.float64)
        shares, guesses = odds / (1 + odds.sum()), []
        for index in np.flatnonzero(shares >= LEAST_CHANCE).tolist():
            row = order[starts[index] + logits[starts[index] : starts[index + 1]].argmax()]
            guess = Guess(self.names[row], self.families[row], float(shares[index]))
            if guess.name in MEASURES:
                number, chance = reading.read(slots, MEASURES[guess.name])
                if guess.name.endswith("-N"):
                    name = reading.spelt(guess.name, number.value) if number else ""
                    guess = guess._replace(name=name, chance=guess.chance * chance)
                if number and (guess.name not in MEASURES or chance >= self.scoring.confidence):
                    guess = guess._replace(value=number.value, unit=number.unit)
            guesses += [guess] * bool(guess.name)
        return tuple(sorted(guesses, key=lambda guess: -guess.chance))

    def names_by_family(self) -> dict[str, list[str]]:
        """The names that can be reported, with the usual speeds spelt out."""
        names: dict[str, dict[str, None]] = {}
        for name, family in sorted(zip(self.names, self.families, strict=True)):
            for speed in USUAL_SPEEDS if name else ():
                names.setdefault(family, {})[reading.spelt(name, speed)] = None
        return {family: list(some) for family, some in names.items()}

    def picture(self, name: str) -> bytes | None:
        return self.pictures.get(name) or self.pictures.get(reading.kind_of(name))

    @cached_property
    def _corrected(self) -> np.ndarray:
        return np.array([(*one.prototype, one.likeness) for one in self.corrections])

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, Matrix]:
        """The looks in order of name, where each name starts, and their scaled prototypes."""
        order = np.argsort(self.names, kind="stable")
        starts = np.append(np.unique(np.array(self.names)[order], return_index=True)[1], len(order))
        scaled = self.scoring.sharpness * self.prototypes[order].astype(np.float32)
        return order, starts, Matrix(scaled.T)

    @cached_property
    def _offsets(self) -> dict[str, np.ndarray]:
        order, scoring = self._table[0], self.scoring
        priors = self.priors[order] - scoring.sharpness * scoring.unknown
        families = np.array(self.families)[order]
        return {
            family: (priors - scoring.other_family * (families != family)).astype(np.float32)
            for family in set(self.families)
        }
