"""Which views of a sign are worth naming. Between them, its last answer stands."""

from collections import Counter
from copy import replace

from tsdetect.results import Detection, Guess
from tsdetect.tracking.motion import box_size

SMALLEST = 14.0  # Pixels: nothing smaller is named.
LARGEST = 96.0  # Pixels, above which the namer sees no more.
GROWTH = 1.2
PATIENCE, LONGEST_WAIT = 6, 60  # Sightings before another look, doubling, while it does not grow.
KEPT_GUESSES = 4


class Views:
    def __init__(self) -> None:
        self.latest: Detection | None = None
        self._family = ""  # What the detector called the latest view.
        self._size = self._weight = 0.0
        self._waited, self._wait = 0, PATIENCE
        self._answers: Counter[tuple] = Counter()
        self._guesses: dict[Guess, float] = {}

    def wants(self, found: Detection, cut_off: bool) -> bool:
        size = float(box_size(found.box))
        if size < SMALLEST or self.latest is None:
            return size >= SMALLEST
        # An answer that has been given only once must not be repeated unseen.
        if self._answers[_answer(self.latest)] < 2 and (self.latest.name or len(self._answers) > 1):
            return True
        return not cut_off and (
            min(size, LARGEST) >= GROWTH * self._size or self._waited >= self._wait
        )

    def take(self, found: Detection, named: Detection | None, weight: float) -> Detection:
        """What this sighting counts as; `named` is None if it was not looked at."""
        if named is None:
            self._waited += 1
            return self._repeated(found)
        if self._waited >= self._wait:
            self._wait = min(2 * self._wait, LONGEST_WAIT)
        self.latest, self._family, self._waited = named, found.family, 0
        self._size = max(self._size, float(box_size(found.box)))
        self._answers[_answer(named)] += 1
        self._weight += weight
        for guess in named.guesses:
            key = guess._replace(chance=0.0)
            self._guesses[key] = self._guesses.get(key, 0.0) + weight * guess.chance
        return named

    def guesses(self) -> list[Guess]:
        """The mean over all views."""
        best = sorted(self._guesses.items(), key=lambda item: -item[1])[:KEPT_GUESSES]
        return [guess._replace(chance=total / self._weight) for guess, total in best]

    def _repeated(self, found: Detection) -> Detection:
        if self.latest is None:
            return found
        is_corrected = self.latest.family != self._family
        family = self.latest.family if is_corrected else found.family
        return replace(self.latest, box=found.box, score=found.score, family=family)


def _answer(sign: Detection) -> tuple:
    return sign.name, sign.value, sign.in_force
